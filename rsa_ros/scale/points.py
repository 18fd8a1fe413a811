"""Scale from measured points: a laser scan, a sparse cloud, a sonar."""

from __future__ import annotations

import cv2
import numpy as np

from rsa_ros.percept import Percept
from rsa_ros.sampling import sample
from rsa_ros.scale.fit import opinion_from_depths
from rsa_ros.scale.opinion import Opinion, scale_and_shift

_MOST_READ = 8000
_MOST_FITTED = 600
_CALIBRATION_ERROR = 0.015


def points_opinion(percept: Percept, belief: Opinion, points: np.ndarray) -> Opinion | None:
    points = points[:: len(points) // _MOST_READ + 1]
    points = points[np.isfinite(points.sum(1)) & (points[:, 2] > 0.02)]
    places = percept.camera.places(points)
    seen = np.flatnonzero(np.isfinite(places[:, 0]))
    seen = seen[:: len(seen) // _MOST_FITTED + 1]
    places, depths = places[seen], points[seen, 2]
    # Beside an edge, the least error of aim lands a point on the wrong thing.
    scale, shift = scale_and_shift(belief.mean)
    relative = sample(percept.solid, places)
    steps = cv2.morphologyEx(percept.maps[0], cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    noise = scale * sample(steps, places) / (scale * relative + shift)
    noise = np.hypot(noise, sample(percept.maps[1], places))
    return opinion_from_depths(relative, depths, noise, places, belief, _CALIBRATION_ERROR)
