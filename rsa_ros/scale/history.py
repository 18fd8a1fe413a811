"""Scale over time. Only corrections are filtered: never the view's own numbers, or pixels."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from rsa_ros.camera import Camera
from rsa_ros.percept import Percept, Sight
from rsa_ros.scale.odometry import Odometry
from rsa_ros.scale.opinion import Opinion
from rsa_ros.scale.senses import Senses
from rsa_ros.scale.steadying import Steadying

_LONGEST_GAP = 5.0  # Seconds between frames; after that, nothing carries over.
_MEMORY = 10.0  # Seconds for which a silent source's correction lasts.
_FADING = 0.08  # Its sigma grows by this much in one second, and as the root of the time.
_ADRIFT = 0.3, 0.6  # The same two, for a network with no idea of scale.
_OUTLASTS = 5.0  # Times as long as it was taught: one frame's may be that view's own error.
_NEW_VIEW = 0.5  # Of a change in the picture's log depth: a nearer view has other errors.


@dataclass(frozen=True, eq=False)
class _Lesson:
    correction: np.ndarray  # A source's mean less the image's.
    information: np.ndarray
    stamp: float
    taught: float  # Seconds for which the source has been saying this.
    view: float  # The image's log typical depth at the time.


class History:
    """Not `anchored` is for a network with no idea of scale: there, a correction is the scale
    itself, and it is out of date as soon as the view changes."""

    def __init__(self, anchored: bool = True) -> None:
        self._anchored = anchored
        self._stamp = -math.inf
        self._camera: Camera | None = None
        self._gain, self._period = 1.0, 0.0
        self._forget()

    def _forget(self) -> None:
        self._steadying = Steadying()
        self._lessons: dict[str, _Lesson] = {}
        self._odometry = Odometry()

    def anticipate(self, sight: Sight) -> None:
        self._steadying.anticipate(sight)

    def advance(self, percept: Percept, senses: Senses, smoothing: float) -> Opinion:
        """The image's opinion, less the part of its change that the scene does not show."""
        assert senses.stamp is not None
        smoothing *= self._anchored
        elapsed, self._stamp = senses.stamp - self._stamp, senses.stamp
        if not 0 < elapsed < _LONGEST_GAP or self._camera != percept.camera:
            self._forget()
        self._camera, self._period = percept.camera, min(abs(elapsed), 1.0)
        self._gain = 1 - math.exp(-abs(elapsed) / smoothing) if smoothing else 1.0
        correction = self._steadying.correction(percept, senses.stamp, smoothing)
        image = percept.opinion
        return Opinion(image.mean + np.array([correction, 0]), image.information)

    def odometry(
        self, percept: Percept, belief: Opinion, pose: np.ndarray | None
    ) -> Opinion | None:
        return None if pose is None else self._odometry.opinion(percept, belief, pose)

    def remember(self, image: Opinion, fresh: dict[str, Opinion]) -> dict[str, Opinion]:
        """Steady each source against the image, and speak for those that have gone quiet."""
        # What is less sure than the picture, like a glimpse of floor, holds for this view alone.
        opinions = {name: opinion for name, opinion in fresh.items() if opinion.sigma > image.sigma}
        for name, opinion in fresh.items():
            if name in opinions:
                continue
            correction, information = opinion.mean - image.mean, opinion.information
            taught = self._period
            if (old := self._lessons.get(name)) and self._stamp - old.stamp < 1:
                gap = correction - old.correction
                if gap @ np.linalg.solve(_covariance(old) + np.linalg.inv(information), gap) < 9:
                    before, now = (1 - self._gain) * old.information, self._gain * information
                    information = before + now
                    correction = old.correction + np.linalg.solve(information, now @ gap)
                    taught += old.taught
            self._lessons[name] = _Lesson(
                correction, information, self._stamp, taught, image.mean[0]
            )
        memory, fading = (_MEMORY, _FADING) if self._anchored else _ADRIFT
        for name, lesson in self._lessons.items():
            if (age := self._stamp - lesson.stamp) <= min(memory, _OUTLASTS * lesson.taught):
                faded = fading**2 * age + (_NEW_VIEW * (image.mean[0] - lesson.view)) ** 2
                covariance = _covariance(lesson) + np.diag([1.0, 25.0]) * faded
                opinions[name] = Opinion(image.mean + lesson.correction, np.linalg.inv(covariance))
        return opinions


def _covariance(lesson: _Lesson) -> np.ndarray:
    return np.linalg.inv(lesson.information)
