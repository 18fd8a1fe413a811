"""Obstacle cells, as a costmap fed with the default cloud would mark them."""

from __future__ import annotations

from collections import Counter

import cv2
import numpy as np

from rsa_ros.messages.clouds import thinned_size
from rsa_ros.obstacles import level_axes
from rsa_ros.result import Result
from rsa_ros.settings import Settings

CELL = 0.2  # Metres. A mark counts as right in the true cell or the next.
_FLOOR = 0.06  # True points lower than this are floor.


def obstacle_counts(
    result: Result, truth: np.ndarray, floor: np.ndarray, settings: Settings
) -> Counter[str]:
    """Only pixels with truth take part: elsewhere nobody knows what is right."""
    size = thinned_size(result, 160)
    true_depth = cv2.resize(truth, size, interpolation=cv2.INTER_NEAREST_EXACT)
    if (
        np.count_nonzero(true_depth) < 0.3 * true_depth.size
    ):  # Sampling would miss a LiDAR's points.
        rows, columns = np.nonzero(truth)
        true_depth[rows * size[1] // truth.shape[0], columns * size[0] // truth.shape[1]] = truth[
            rows, columns
        ]
    known = np.flatnonzero(true_depth)
    x, y = result.percept.camera.rays(*size).reshape(2, -1)[:, known]
    directions = level_axes(floor).astype(np.float32) @ np.stack([x, y, np.ones_like(x)])
    side = 2 * int(settings.scan_range / CELL) + 3

    def marks(depth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ahead, left, up = directions * depth.ravel()[known]
        near, height = ahead**2 + left**2 < settings.scan_range**2, up + floor[3]
        marked = near & (height > settings.scan_min_height) & (height < settings.scan_max_height)
        cells = np.zeros((side, side), np.uint8)
        cells[tuple((axis[marked] / CELL + side / 2).astype(int) for axis in (ahead, left))] = 1
        return cells, marked, near & (np.abs(height) < _FLOOR)

    (ours, marked, _), (true, _, on_floor) = (
        marks(result.points_at(*size)[..., 2]),
        marks(true_depth),
    )
    around = np.ones((3, 3), np.uint8)
    found = {
        "marked": ours,
        "marked_rightly": ours & cv2.dilate(true, around),
        "true": true,
        "true_found": true & cv2.dilate(ours, around),
        "floor": on_floor,
        "floor_marked": on_floor & marked,
    }
    return Counter({name: int(np.count_nonzero(mask)) for name, mask in found.items()})


def obstacle_scores(counts: Counter[str]) -> dict[str, float | None]:
    shares = {
        "precision": ("marked_rightly", "marked"),
        "recall": ("true_found", "true"),
        "floor_marked": ("floor_marked", "floor"),
    }
    return {
        name: counts[part] / counts[whole] if counts[whole] else None
        for name, (part, whole) in shares.items()
    }
