"""Keeps pictures of the best, the worst and a median frame, in bounded memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from rsa_ros.evaluation.samples import Sample
from rsa_ros.evaluation.scoring import Score
from rsa_ros.messages.clouds import thinned_size
from rsa_ros.pictures import colour_bar, colour_depth, depth_range

_KEPT = 24
WORST_ERROR = 0.5  # The end of the error map's colours.


@dataclass(frozen=True, eq=False)
class Exhibit:
    score: Score
    rgb: np.ndarray
    depth: np.ndarray
    truth: np.ndarray

    def panels(self) -> dict[str, np.ndarray]:
        truth = np.where(self.truth > 0, self.truth, np.float32("nan"))
        near, far = depth_range(truth)
        error = np.fmin(np.abs(self.depth / truth - 1), WORST_ERROR) / WORST_ERROR
        heat = cv2.applyColorMap((255 * error).astype(np.uint8), cv2.COLORMAP_VIRIDIS)
        return {
            "picture": self.rgb,
            "prediction": colour_depth(self.depth, near, far),
            "truth": np.hstack([colour_depth(truth, near, far), colour_bar(len(truth), near, far)]),
            "error": heat[..., ::-1] * (self.truth > 0)[..., None],
        }


def _abs_rel(score: Score) -> float:
    return score.methods["all"]["abs_rel"]


class Gallery:
    def __init__(self) -> None:
        self._kept: list[Exhibit] = []

    def add(self, sample: Sample, score: Score) -> None:
        result, truth = sample.result, sample.truth
        size = thinned_size(result, 400)
        if (
            np.count_nonzero(truth) < 0.3 * truth.size
        ):  # A LiDAR's points would be too small to see.
            truth = cv2.dilate(truth, np.ones((5, 5), np.uint8))
        truth = cv2.resize(truth, size, interpolation=cv2.INTER_NEAREST_EXACT)
        self._kept.append(
            Exhibit(score, cv2.resize(result.percept.rgb, size), result.depth_at(*size), truth)
        )
        self._kept.sort(key=lambda exhibit: _abs_rel(exhibit.score))
        if len(self._kept) > _KEPT:  # Thin where the errors lie closest; the two ends always stay.
            errors = np.log([_abs_rel(exhibit.score) + 1e-6 for exhibit in self._kept])
            del self._kept[1 + int(np.argmin(errors[2:] - errors[:-2]))]

    def exhibits(self, scores: Sequence[Score]) -> dict[str, Exhibit]:
        median = np.median([_abs_rel(score) for score in scores])
        middle = min(self._kept, key=lambda exhibit: abs(_abs_rel(exhibit.score) - median))
        return {"Best": self._kept[0], "Median": middle, "Worst": self._kept[-1]}
