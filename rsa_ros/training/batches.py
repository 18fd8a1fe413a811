"""The stream of training batches. Each is a function of the seed and its number alone."""

from __future__ import annotations

import math
import zlib
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch.utils.data import Dataset, default_collate

from rsa_ros.evaluation.index import Entry
from rsa_ros.grid import PRESET_TOKENS, Grid
from rsa_ros.training.labels import label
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
    def __init__(
        self, entries: Sequence[Entry], count: int, size: int, seed: int, rendered: float
    ) -> None:
        self.frames = [label(entry) for entry in entries]
        self.count, self.size, self.seed, self.rendered = count, size, seed, rendered
        # Small sets come from other cameras, so each of their frames counts for more.
        sizes = Counter(entry.dataset for entry in entries)
        self.weights = np.array([sizes[entry.dataset] ** -0.25 for entry in entries])
        self.aspects = np.array([frame.camera.width / frame.camera.height for frame in self.frames])

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, number: int) -> View:
        rng = np.random.default_rng([self.seed, number])
        progress = number / self.count
        small, large = max(0.1, 0.8 - progress), 0.2 * progress**2
        budgets = [_SMALL, PRESET_TOKENS["fast"], PRESET_TOKENS["accurate"]]
        tokens = int(rng.choice(budgets, p=[small, 1 - small - large, large]))
        aspect = float(rng.choice(list(_ASPECTS), p=list(_ASPECTS.values())))
        grid = Grid.fit(aspect, tokens)
        return default_collate([self._view(grid, aspect, rng) for _ in range(self.size)])

    def _view(self, grid: Grid, aspect: float, rng: np.random.Generator) -> View:
        if aspect < 2 and rng.random() < self.rendered:
            room = render_room(grid.size, [frame.rgb for frame in self.frames], rng)
            return degrade(plain_view(room, grid), rng)
        mismatch = np.abs(np.log(self.aspects / aspect))
        odds = self.weights * np.where(self.aspects < aspect / 2, 0.03, 1) * np.exp(-0.5 * mismatch)
        index = rng.choice(len(odds), p=odds / odds.sum())
        if mismatch[index] < math.log(1.15) and rng.random() < 0.3:
            return degrade(plain_view(self.frames[index], grid), rng)
        return degrade(turned_view(self.frames[index], grid, rng), rng)


def to_pixels(rgb: torch.Tensor) -> torch.Tensor:
    """A batch of uint8 pictures as the network takes them."""
    return rgb.permute(0, 3, 1, 2).float() / 255 - 0.5
