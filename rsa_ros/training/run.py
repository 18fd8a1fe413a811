"""`rsa-depth train`: from an index of frames to a model folder."""

from __future__ import annotations

import hashlib
import logging
from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch
from safetensors.torch import save

from rsa_ros.errors import InputError
from rsa_ros.evaluation.index import read_index
from rsa_ros.files import write_atomically
from rsa_ros.model.graphs import pretrained
from rsa_ros.model.network import Network
from rsa_ros.model_folder import MANIFEST, WEIGHTS, Manifest
from rsa_ros.training.batches import Batches, set_aside
from rsa_ros.training.calibration import best_single_pairs, fit_doubt, measure_ranges, observe
from rsa_ros.training.language import fit_text_head, prior_of
from rsa_ros.training.loop import BATCHES_PER_STEP, fit

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch: int
    seed: int
    rendered: float  # The share of views that are rendered rooms.


def train(data: Path, out: Path, manifest: Manifest, recipe: Recipe, workers: int = 0) -> None:
    entries = [entry for entry in read_index(data) if entry.split == "train"]
    kept, aside = set_aside(entries)
    if not any(entry.metric for entry in aside) or not any(entry.metric for entry in kept):
        raise InputError(f"{data} needs metric frames of at least four scenes with split=train")
    torch.manual_seed(recipe.seed)
    network = Network(pretrained(manifest.backbone, Path()), manifest.architecture)

    # Only the same run resumes from a checkpoint.
    run = repr((recipe, manifest.backbone, manifest.architecture, [entry.name for entry in kept]))
    checkpoint = out / f"checkpoint-{hashlib.sha256(run.encode()).hexdigest()[:8]}.safetensors"
    if (out / MANIFEST).exists() and not checkpoint.exists():
        raise InputError(f"{out} already holds another model; choose another --out")
    count = recipe.steps * BATCHES_PER_STEP
    fit(
        network,
        Batches(kept, count, recipe.batch, recipe.seed, recipe.rendered),
        checkpoint,
        workers,
    )

    network.half().float()  # From here on, the weights are the ones that are stored.
    seen, unseen = observe(network, kept, views=1), observe(network, aside, views=4)
    prior = prior_of(seen)
    encoder = pretrained(manifest.text_encoder, Path(), "tokenizer.json")
    parts = {
        "network": {name: value.half() for name, value in network.state_dict().items()},
        "doubt": fit_doubt(seen, unseen).state_dict(),
        "ranges": measure_ranges(network, kept),
        "text": fit_text_head(encoder, data, seen, unseen, prior, recipe.seed).state_dict(),
    }
    tensors = {f"{p}.{k}": v.contiguous() for p, state in parts.items() for k, v in state.items()}
    write_atomically(out / WEIGHTS, save(tensors))
    replace(
        manifest,
        prior_mean=prior[0].round(4).tolist(),
        prior_sigma=prior[1].round(4).tolist(),
        best_pairs=best_single_pairs(seen + unseen),
        training=asdict(recipe)
        | {"frames": dict(Counter(entry.dataset for entry in kept)), "set_aside": len(aside)},
    ).save(out)
    log.info("wrote the model to %s", out)
