"""`rsa-depth train`"""

from __future__ import annotations

from argparse import Namespace

from rsa_ros.errors import InputError
from rsa_ros.model_folder import Architecture, Manifest
from rsa_ros.training.run import Recipe, train


def run(options: Namespace) -> None:
    if (
        min(options.steps, options.batch) < 1
        or min(options.rank, options.concepts, options.seed) < 0
    ):
        raise InputError("--steps and --batch must be at least 1, and no number may be negative")
    manifest = Manifest(architecture=Architecture(rank=options.rank, concepts=options.concepts))
    recipe = Recipe(options.steps, options.batch, options.seed, options.rendered)
    train(options.data, options.out, manifest, recipe, options.workers)
