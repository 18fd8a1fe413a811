"""The stream of training batches. Each is a function of the seed and its number alone."""

from __future__ import annotations

import math
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch.utils.data import Dataset, default_collate

from rsa_ros.evaluation.index import Entry
from rsa_ros.grid import Grid
from rsa_ros.model.heads import GAUGE_TOKENS
from rsa_ros.training.labels import Labelled
from rsa_ros.training.parallax import moved_view
from rsa_ros.training.rooms import render_room
from rsa_ros.training.views import View, degrade, plain_view, turned_view

_ASPECTS = {
    4 / 3: 0.58,
    16 / 9: 0.17,
    10 / 3: 0.11,
    1.0: 0.05,
    3 / 4: 0.04,
    12 / 5: 0.03,
    9 / 16: 0.02,
}
_SMALL = 240  # Tokens of the cheap views that most of the early steps use.
BATCHES_PER_STEP = 2  # Each batch has one shape; a step mixes several.


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch: int
    seed: int
    rendered: float  # The share of views that are rendered rooms.
    moved: float  # The share of the others that are seen from another place.
    warm: bool = False  # The run goes on from a trained model, and skips the cheap views.


def set_aside(entries: Sequence[Entry]) -> tuple[list[Entry], list[Entry]]:
    """Frames to train on, and whole scenes, 7 % of each larger set, that calibrate the doubts."""
    aside: set[tuple[str, str]] = set()
    for dataset in {entry.dataset for entry in entries}:
        sizes = Counter(entry.scene for entry in entries if entry.dataset == dataset)
        wanted = 0.07 * sizes.total() if len(sizes) >= 4 else 0
        for scene in sorted(sizes, key=lambda name: zlib.crc32(name.encode())):
            if wanted > 0:
                aside.add((dataset, scene))
                wanted -= sizes[scene]
    kept = [entry for entry in entries if (entry.dataset, entry.scene) not in aside]
    return kept, [entry for entry in entries if (entry.dataset, entry.scene) in aside]


class Batches(Dataset[View]):
    def __init__(self, frames: Sequence[Labelled], recipe: Recipe) -> None:
        self.frames, self.recipe = frames, recipe
        # Small sets come from other cameras, so each of their frames counts for more.
        sizes = Counter(frame.dataset for frame in frames)
        self.weights = np.array([sizes[frame.dataset] ** -0.25 for frame in frames])
        self.aspects = np.array([frame.camera.aspect for frame in frames])

    def __len__(self) -> int:
        return self.recipe.steps * BATCHES_PER_STEP

    def __getitem__(self, number: int) -> View:
        rng = np.random.default_rng([self.recipe.seed, number])
        progress = np.interp(number, [0, len(self)], [0.7 if self.recipe.warm else 0, 1])
        tokens = _SMALL if rng.random() < max(0.1, 0.8 - progress) else GAUGE_TOKENS
        aspect = float(rng.choice(list(_ASPECTS), p=list(_ASPECTS.values())))
        grid = Grid.fit(aspect, tokens)
        return default_collate([self._view(grid, aspect, rng) for _ in range(self.recipe.batch)])

    def _view(self, grid: Grid, aspect: float, rng: np.random.Generator) -> View:
        if aspect < 2 and rng.random() < self.recipe.rendered:
            room = render_room(grid.size, [frame.rgb for frame in self.frames], rng)
            return degrade(plain_view(room, grid), rng)
        mismatch = np.abs(np.log(self.aspects / aspect))
        odds = self.weights * np.where(self.aspects < aspect / 2, 0.03, 1) * np.exp(-0.5 * mismatch)
        index = rng.choice(len(odds), p=odds / odds.sum())
        if rng.random() < self.recipe.moved:
            return degrade(moved_view(self.frames[index], grid, rng), rng)
        if mismatch[index] < math.log(1.15) and rng.random() < 0.3:
            return degrade(plain_view(self.frames[index], grid), rng)
        return degrade(turned_view(self.frames[index], grid, rng), rng)
