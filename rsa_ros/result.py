"""One frame's depth. Each output is computed when it is first asked for."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rsa_ros.percept import Percept
from rsa_ros.runtime.backend import Backend
from rsa_ros.scale.opinion import Z90, Verdict, scale_and_shift
from rsa_ros.settings import Settings

# A surface seen more obliquely than this is a streak between a near thing and a far one.
_STEEPEST = math.tan(math.radians(83))


@dataclass(frozen=True, eq=False)
class Result:
    percept: Percept
    verdict: Verdict
    withheld: str | None  # Why this frame is not fit to steer by. Its depth is then all NaN.
    _backend: Backend
    _settings: Settings

    @cached_property
    def depth(self) -> np.ndarray:
        """Height x width metres along the optical axis. +Inf is sky or too far, -Inf too near."""
        return self.depth_at(*self.percept.camera.size)

    @cached_property
    def points(self) -> np.ndarray:
        """Height x width x 3 in the optical frame; NaN for sky, streaks and doubtful pixels."""
        return self.points_at(*self.percept.camera.size)

    @cached_property
    def confidence(self) -> np.ndarray:
        """Height x width: the estimated chance that a pixel is within 25 % of the truth."""
        return self._project("confidence", *self.percept.camera.size)

    @property
    def typical_depth(self) -> float:
        """The harmonic mean of the frame's depth, in metres."""
        return self.verdict.estimate.typical_depth

    @property
    def interval(self) -> tuple[float, float]:
        """The 90 % interval of `typical_depth`."""
        factor = math.exp(min(Z90 * self.verdict.estimate.sigma, 50))
        return self.typical_depth / factor, self.typical_depth * factor

    def depth_at(self, width: int, height: int) -> np.ndarray:
        """`depth` over the same view at another size."""
        return self._project("depth", width, height)

    def points_at(self, width: int, height: int) -> np.ndarray:
        """`points` over the same view at another size."""
        return self._project("points", width, height).transpose(1, 2, 0)

    def _project(self, output: str, width: int, height: int) -> np.ndarray:
        if self.withheld:
            shape = (3, height, width) if output == "points" else (height, width)
            return np.full(shape, 0 if output == "confidence" else np.nan, np.float32)
        camera, maps, limits = self.percept.camera, self.percept.maps, self._settings
        estimate = self.verdict.estimate
        numbers = [
            *scale_and_shift(estimate.mean),
            estimate.sigma,
            limits.min_depth,
            limits.max_depth,
            limits.max_pixel_error,
            1 + 2 * _STEEPEST / camera.focal_at(maps.shape[2], maps.shape[1]),
        ]
        view = camera, (width, height)
        return self._backend.project(output, maps, np.array(numbers, np.float32), *view)
