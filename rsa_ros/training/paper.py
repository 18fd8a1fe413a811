"""The paper's recipe: a frozen depth model, a frozen text encoder, and a head between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from rsa_ros.errors import InputError
from rsa_ros.model.heads import PaperHead
from rsa_ros.model.loading import load_network, stored
from rsa_ros.model.text_encoders import TextEncoder, open_text_encoder
from rsa_ros.model_folder import ModelFolder
from rsa_ros.scale.opinion import Z90, Opinion
from rsa_ros.scale.text import from_raw
from rsa_ros.training.labels import label
from rsa_ros.training.loop import Lesson, fit
from rsa_ros.training.observation import (
    Observation,
    best_single_pairs,
    observe,
    usual_scale_and_shift,
)
from rsa_ros.training.run import frame_counts, training_split
from rsa_ros.training.store import checkpoint_of, write_model

_TRUNK, _BRANCH = (512, 512, 512, 256, 256), (256, 256, 128, 128, 64, 1)
_RATE = 3e-5
_PIXELS = 400  # Of each frame in each step.


def _schedule(step: int, steps: int) -> float:
    return (1 + 2 * (1 - step / steps) ** 0.9) / 3


def _raw(one: Observation) -> np.ndarray:
    low, mean = one.raw
    return low + (mean - low) * one.relative


class _Captioned(Dataset[tuple[Tensor, ...]]):
    """Each batch has `size` frames of one data set, each with one of its captions at random."""

    def __init__(
        self, seen: Sequence[Observation], encoder: TextEncoder, size: int, seed: int
    ) -> None:
        sentences = sorted({text for one in seen for text in one.frame.captions})
        self.embeddings = dict(zip(sentences, encoder.embed(sentences), strict=True))
        names = sorted({one.frame.dataset for one in seen})
        sets = [[one for one in seen if one.frame.dataset == name] for name in names]
        # Every set counts alike, so a few stray frames must not pass for one.
        self.sets = [frames for frames in sets if len(frames) >= 0.05 * max(map(len, sets))]
        self.size, self.seed = size, seed

    def __getitem__(self, number: int) -> tuple[Tensor, ...]:
        rng, frames = np.random.default_rng([self.seed, number]), self.sets[number % len(self.sets)]
        chosen = [frames[index] for index in rng.integers(len(frames), size=self.size)]
        embeddings = [self.embeddings[rng.choice(one.frame.captions)] for one in chosen]
        pixels = [rng.choice([_raw(one), one.depth], _PIXELS, axis=1) for one in chosen]
        return torch.stack(embeddings), *torch.tensor(np.array(pixels)).unbind(1)


def _doubts(head: PaperHead, encoder: TextEncoder, unseen: Sequence[Observation]) -> Tensor:
    """The log sigmas under which the 90 % interval holds on scenes set aside."""
    answers = head(encoder.embed([one.frame.captions[0] for one in unseen])).numpy()
    errors = [
        from_raw(Opinion.of(answer[:2], [1, 1]), *one.raw).mean - one.truth
        for answer, one in zip(answers, unseen, strict=True)
    ]
    return torch.tensor(np.quantile(np.abs(errors), 0.9, axis=0) / Z90).float().clamp(min=0.1).log()


def train_paper(
    data: Path, out: Path, base: ModelFolder, text_encoder: str, steps: int, batch: int, seed: int
) -> Path:
    """Returns the checkpoint."""
    kept, aside = (
        [entry for entry in entries if entry.metric and entry.captions]
        for entries in training_split(data)
    )
    if not (kept and aside):
        raise InputError(f"the paper's recipe needs a captions.csv that describes {data}'s frames")
    encoder, network = open_text_encoder(text_encoder, Path()), load_network(base)
    # The raw output changes with the size, so the head holds for one preset.
    preset = "accurate" if base.manifest.architecture.hub else "fast"
    seen, unseen = (
        observe(network, [label(entry) for entry in entries], base.tokens(preset))
        for entries in (kept, aside)
    )
    torch.manual_seed(seed)
    head = PaperHead((encoder.features, *_TRUNK), _BRANCH, _BRANCH)
    for branch, start in zip(
        (head.scale_net, head.shift_net), usual_scale_and_shift(seen), strict=True
    ):
        torch.nn.init.constant_(list(branch.parameters())[-1], start)

    def loss(embeddings: Tensor, raw: Tensor, depth: Tensor) -> Tensor:
        scale, shift = head(embeddings)[:, :2].exp().split(1, dim=1)
        return (1 / (scale * raw + shift) - depth).abs().mean()

    batches, rates = _Captioned(seen, encoder, batch, seed), [(list(head.parameters()), _RATE)]
    recipe = {"recipe": "paper", "steps": steps, "batch": batch, "seed": seed}
    checkpoint = checkpoint_of(
        out, recipe, base.network_digest(), text_encoder, [e.name for e in kept]
    )
    fit(Lesson(head, rates, batches, loss, steps, len(batches.sets), _schedule, 0.0), checkpoint)
    head.log_sigma = _doubts(head, encoder, unseen)

    manifest = replace(
        base.manifest,
        text_encoder=text_encoder,
        architecture=replace(base.manifest.architecture, paper=True, context=0),
        preset=preset,
        best_pairs=best_single_pairs(seen + unseen),
        training=recipe | frame_counts(kept, aside),
        scores={},
    )
    parts = stored(base) | {"text": head.state_dict(), "words": {}}
    write_model(out, manifest, parts, base.path)
    return checkpoint
