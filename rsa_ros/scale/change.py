"""How much the image's scale changed between two frames, beyond the camera's own motion."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from rsa_ros.percept import Percept, Sight
from rsa_ros.sampling import sample
from rsa_ros.scale import tracking
from rsa_ros.scale.opinion import log_depth

_LEAST_TRACKS = 15
_PLACES = np.mgrid[0.02:0.98:32j, 0.02:0.98:24j].reshape(2, -1).T
_LEAST_PLACES = len(_PLACES) // 4
_LEAST_LIKENESS = 0.45  # Unrelated pictures reach 0.33, and true links seldom fall under 0.6.


class Forecast(NamedTuple):
    """Where an earlier frame's things should be in a new picture, and how far away."""

    places: np.ndarray
    log_depths: np.ndarray
    shift: float  # How far the view has slid, in pictures.

    def change(self, percept: Percept) -> float | None:
        """The log of how much farther the same things now seem; None if too few have a depth."""
        changes = _log_depths(percept, self.places) - self.log_depths
        changes = changes[np.isfinite(changes)]
        return float(np.median(changes)) if len(changes) >= _LEAST_PLACES else None


def _log_depths(percept: Percept, places: np.ndarray) -> np.ndarray:
    return log_depth(percept.opinion.mean, sample(percept.solid, places))


def _points(percept: Percept, places: np.ndarray) -> np.ndarray:
    return percept.camera.rays_at(places) * np.exp(_log_depths(percept, places))[:, None]


def fit_motion(points: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The rotation and translation that put most of the points on their rays."""
    known = np.isfinite(points.sum(1) + rays.sum(1))
    if known.sum() < _LEAST_TRACKS:
        return None
    points, (u, v, _) = points[known], rays[known].T
    # A step shows most in what is near, so a few points on a passing car would outvote the rest.
    # They get their full say only once the rest have shown which of them stand still.
    votes = np.minimum(points[:, 2] / np.median(points[:, 2]), 1) ** 2
    turn, step, misses = np.eye(3), np.zeros(3), np.ones(len(points))
    one, zero = np.ones(len(points)), np.zeros(len(points))
    for say in (votes, votes, votes, votes, 1, 1):  # Less and less for what moves on its own.
        # For a further small turn and step, "the point lies on its new ray" is linear in both.
        x, y, z = (points @ turn.T + step).T
        across = [-u * y, z + u * x, -y, one, zero, -u, u * z - x]
        down = [-z - v * y, v * x, x, zero, one, -v, v * z - y]
        rows = np.array([across, down]) / points[:, 2]
        sums = ((rows * (say / (misses**2 + 0.002**2))) @ rows.transpose(0, 2, 1)).sum(0)
        motion = np.linalg.solve(sums[:6, :6] + 1e-6 * np.eye(6), sums[:6, 6])
        misses = np.abs(motion @ rows[:, :6] - rows[:, 6]).mean(0)
        further = cv2.Rodrigues(motion[:3])[0]
        turn, step = further @ turn, further @ step + motion[3:]
    return turn, step


def forecast(before: Percept, after: Sight) -> Forecast | None:
    """None if no one motion of the camera leads from the one picture to the other."""
    earlier = before.sight.thumbnail
    now, then = tracking.follow_edges(after.thumbnail, earlier, _PLACES, 150)
    if not (motion := fit_motion(_points(before, then), after.camera.rays_at(now))):
        return None
    points = _points(before, _PLACES) @ motion[0].T + motion[1]
    places = after.camera.places(points)
    seen = np.isfinite(places[:, 0])
    then, now = _PLACES[seen], places[seen]
    if len(now) < _LEAST_PLACES:
        return None
    if tracking.likeness(earlier, then, after.thumbnail, now) < _LEAST_LIKENESS:
        return None
    return Forecast(now, np.log(points[seen, 2]), float(np.linalg.norm((now - then).mean(0))))
