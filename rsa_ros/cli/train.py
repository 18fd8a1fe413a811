"""`rsa-depth train`"""

from __future__ import annotations

from argparse import Namespace

import torch

from rsa_ros.errors import InputError
from rsa_ros.hub import locate
from rsa_ros.model_folder import Architecture, ModelFolder
from rsa_ros.training.batches import Recipe
from rsa_ros.training.paper import train_paper
from rsa_ros.training.run import Start, train
from rsa_ros.training.store import check_free


def run(options: Namespace) -> None:
    data, out, seed = options.data, options.out, options.seed
    check_free(out)
    warm = options.recipe != "paper" and options.model is not None and not options.backbone
    if not options.steps and not warm:
        raise InputError("--steps 0 is for the built-in recipe with --model and no --backbone")
    if options.recipe == "paper":
        base, encoder = ModelFolder(options.model or ""), locate(options.text_encoder)
        checkpoint = train_paper(data, out, base, encoder, options.steps, options.batch or 8, seed)
    else:
        torch.manual_seed(seed)
        if options.backbone:
            start = Start.of(ModelFolder(options.model or ""))
            start = start.on(locate(options.backbone), options.rank)
        elif warm:
            start = Start.of(ModelFolder(options.model))
        else:
            start = Start.new(Architecture(rank=options.rank, concepts=options.concepts))
        shares = options.rendered, options.moved
        recipe = Recipe(options.steps, options.batch or 2, seed, *shares, warm)
        checkpoint = train(data, out, start, recipe, options.workers)
    checkpoint.unlink(missing_ok=True)
    print(f"wrote the model to {out}")
