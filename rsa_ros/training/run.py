"""`rsa-depth train`: from an index of frames to a model folder."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import torch

from rsa_ros.errors import InputError
from rsa_ros.evaluation.index import Entry, read_index
from rsa_ros.hub import weights_of
from rsa_ros.model.heads import GAUGE_TOKENS
from rsa_ros.model.loading import load_network
from rsa_ros.model.own_network import OwnNetwork
from rsa_ros.model.text_encoders import open_text_encoder
from rsa_ros.model_folder import Architecture, Manifest, ModelFolder
from rsa_ros.training.batches import BATCHES_PER_STEP, Batches, Recipe, set_aside
from rsa_ros.training.calibration import calibrate
from rsa_ros.training.graft import design_for, graft
from rsa_ros.training.labels import Labelled, label
from rsa_ros.training.language import fit_text
from rsa_ros.training.loop import Lesson, fit
from rsa_ros.training.loss import view_loss
from rsa_ros.training.observation import best_single_pairs, observe
from rsa_ros.training.sentences import examples_of, prior_of
from rsa_ros.training.store import checkpoint_of, write_model

_KEPT = 0.25  # Of the model that a run goes on from.
_GRAFT_BATCHES = 400
_SMALL_WIDTH = 384  # The rates were chosen for this backbone; a wider one takes smaller steps.


def training_split(data: Path) -> tuple[list[Entry], list[Entry]]:
    """An index's `train` rows: those to learn from, and those set aside."""
    kept, aside = set_aside([entry for entry in read_index(data) if entry.split == "train"])
    if not any(entry.metric for entry in aside) or not any(entry.metric for entry in kept):
        raise InputError(f"{data} needs metric frames of at least four scenes with split=train")
    return kept, aside


def frame_counts(kept: Sequence[Entry], aside: Sequence[Entry]) -> dict[str, object]:
    return {"frames": dict(Counter(entry.dataset for entry in kept)), "set_aside": len(aside)}


@dataclass(frozen=True, eq=False)
class Start:
    """The network that a run begins with."""

    network: OwnNetwork
    manifest: Manifest
    beside: Path  # The folder that the manifest's relative names are in.
    origin: object  # Tells this start from others, for the checkpoint.
    donor: OwnNetwork | None = None  # Its heads are to be grafted on.

    @classmethod
    def new(cls, design: Architecture) -> Start:
        manifest = Manifest(architecture=design)
        network = OwnNetwork(weights_of(manifest.backbone, Path()).parent, design)
        return cls(network, manifest, Path(), design)

    @classmethod
    def of(cls, model: ModelFolder) -> Start:
        network, design = load_network(model), model.manifest.architecture
        extras = design.paper or design.context or design.bins or design.prompt
        if extras or not isinstance(network, OwnNetwork):
            raise InputError("this recipe trains the built-in network; add --recipe paper")
        return cls(network, model.manifest, model.path, model.network_digest())

    def on(self, backbone: str, rank: int) -> Start:
        design = design_for(backbone, self.manifest.architecture, rank)
        network = OwnNetwork(weights_of(backbone, Path()).parent, design)
        manifest = replace(self.manifest, backbone=backbone, architecture=design)
        return Start(network, manifest, self.beside, (self.origin, backbone, design), self.network)


def _teach(
    start: Start, frames: list[Labelled], recipe: Recipe, checkpoint: Path, workers: int
) -> None:
    network = start.network
    batches, loss = Batches(frames, recipe), partial(view_loss, network)
    if start.donor and not checkpoint.exists():
        count = min(_GRAFT_BATCHES, len(batches))
        graft(start.donor, network, (torch.as_tensor(batches[at].rgb) for at in range(count)))
    heads = network.part("decoder") + network.part("scale")
    pace = (_SMALL_WIDTH / network.backbone.width) ** 0.5
    rates = (heads, 8e-4 * pace), (network.part("backbone"), 3e-4 * pace)
    first = [weight.clone() for weight in network.parameters()]
    fit(Lesson(network, rates, batches, loss, recipe.steps, BATCHES_PER_STEP), checkpoint, workers)
    if recipe.warm:  # A mix of two runs' weights errs less on unseen scenes than the last alone.
        for weight, earlier in zip(network.parameters(), first, strict=True):
            weight.lerp_(earlier.detach(), _KEPT)
        # The mix shifts each kind of scene's scale a little; the heads take that out again.
        short = replace(recipe, steps=recipe.steps // 11 + 1, moved=recipe.moved / 3)
        settle = Batches(frames, replace(short, seed=recipe.seed + 1))
        lesson = Lesson(network, [(heads, 2e-4)], settle, loss, short.steps, BATCHES_PER_STEP)
        fit(lesson, workers=workers)


def train(data: Path, out: Path, start: Start, recipe: Recipe, workers: int = 0) -> Path:
    """With no steps, only what comes after the network is fitted anew. Returns the checkpoint."""
    kept, aside = training_split(data)
    network, manifest, beside = start.network, start.manifest, start.beside
    frames = [label(entry) for entry in kept]
    checkpoint = checkpoint_of(out, recipe, start.origin, [entry.name for entry in kept])
    if recipe.steps:
        _teach(start, frames, recipe, checkpoint, workers)

    views = observe(network, frames, GAUGE_TOKENS, turned=1)
    seen = [one for one in views if one.plain]
    unseen = observe(network, [label(entry) for entry in aside], GAUGE_TOKENS, turned=3)
    parts, prior = calibrate(network, seen, unseen, GAUGE_TOKENS, views), prior_of(seen)
    encoder = open_text_encoder(manifest.text_encoder, beside)
    examples = examples_of(data, seen + unseen, prior, recipe.seed)
    parts |= fit_text(encoder, examples, recipe.seed)
    history = {"after": manifest.training} if manifest.training else {}
    manifest = replace(
        manifest,
        architecture=replace(manifest.architecture, tokens=GAUGE_TOKENS),  # In every preset.
        preset="",
        prior_mean=prior[0].round(4).tolist(),
        prior_sigma=prior[1].round(4).tolist(),
        best_pairs=best_single_pairs(seen + unseen),
        training=asdict(recipe) | frame_counts(kept, aside) | history,
        scores={},
    )
    write_model(out, manifest, parts, beside)
    return checkpoint
