"""The network's own picture size, from a token budget and a few aspect ratios."""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

PATCH = 14
CELLS_PER_PATCH = 8  # The decoder's maps have this many cells along each side of a patch.
PRESET_TOKENS = {"fast": 432, "accurate": 1000}
ASPECTS = (9 / 16, 3 / 4, 1.0, 4 / 3, 16 / 9, 12 / 5, 10 / 3)


class Grid(NamedTuple):
    """Rows and columns of patches."""

    rows: int
    columns: int

    @classmethod
    def fit(cls, aspect: float, tokens: int) -> Grid:
        """The grid for a picture whose width over height is `aspect`."""
        bucket = min(ASPECTS, key=lambda known: abs(math.log(known / aspect)))
        rows = round(math.sqrt(tokens / bucket))
        return cls(rows, round(rows * bucket))

    @property
    def size(self) -> tuple[int, int]:
        """Width and height in pixels."""
        return self.columns * PATCH, self.rows * PATCH

    @property
    def map_size(self) -> tuple[int, int]:
        """Width and height of the decoder's maps."""
        return self.columns * CELLS_PER_PATCH, self.rows * CELLS_PER_PATCH

    def shrink(self, picture: np.ndarray) -> np.ndarray:
        """Resize with 2 x 2 samples a pixel, at a cost that does not grow with the picture."""
        width, height = self.size
        doubled = cv2.resize(picture, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
        return cv2.resize(doubled, self.size, interpolation=cv2.INTER_AREA)
