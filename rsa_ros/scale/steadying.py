"""The picture's own scale, carried from frame to frame along the camera's motion."""

from __future__ import annotations

import math
from dataclasses import dataclass

from rsa_ros.percept import Percept, Sight
from rsa_ros.scale.change import Forecast, forecast
from rsa_ros.scale.image import FAMILIAR_SIGMA

_SLIDE = 0.3  # Of a picture. A thing's error depends on its place in it, so a link drifts in a pan.
_FLICKER = 0.7  # Of the picture's sigma.
_FRESH = 0.9  # A keyframe serves until its weight has fallen to this.
_FADED = 0.1  # Under this weight, a link is not worth its time.


@dataclass(eq=False)
class _Keyframe:
    percept: Percept
    stamp: float
    correction: float
    _last: tuple[Sight, Forecast | None] | None = None

    def forecast(self, sight: Sight) -> Forecast | None:
        if not self._last or self._last[0] is not sight:
            self._last = sight, forecast(self.percept, sight)
        return self._last[1]


class Steadying:
    """Frames are linked to a keyframe: from one to the next, what moves changes too little to be
    told from what does not."""

    def __init__(self) -> None:
        self._key: _Keyframe | None = None

    def anticipate(self, sight: Sight) -> None:
        """Do the costly part of `correction`, which needs no answer from the network."""
        if self._key and self._key.percept.camera == sight.camera:
            self._key.forecast(sight)

    def correction(self, percept: Percept, stamp: float, smoothing: float) -> float:
        """What to add to the picture's log depth."""
        if not smoothing:
            self._key = None
            return 0.0
        correction, weight, sigma = 0.0, 0.0, percept.opinion.sigma
        if key := self._key:
            # A picture with n times the variance takes n times as long to average out.
            memory = smoothing * max(1.0, sigma / FAMILIAR_SIGMA) ** 2
            weight = math.exp((key.stamp - stamp) / memory)
            found = key.forecast(percept.sight) if weight > _FADED else None
            if found and (change := found.change(percept)) is not None:
                carried = key.correction - change
                # Flicker is a part of the picture's error, so what nears that error is no flicker.
                likely = max(0.0, 1 - abs(carried / (_FLICKER * sigma)) ** 3)
                weight = min(weight * math.exp(-found.shift / _SLIDE), likely)
                correction = weight * carried
            else:
                weight = 0.0
        if weight < _FRESH:
            _ = percept.sight.thumbnail  # Now: the caller may draw its next frame over `rgb`.
            self._key = _Keyframe(percept, stamp, correction)
        return correction
