"""How much the image's scale changed between two frames, beyond the camera's own motion."""

from __future__ import annotations

import cv2
import numpy as np

from rsa_ros.percept import Percept
from rsa_ros.sampling import sample
from rsa_ros.scale import tracking
from rsa_ros.scale.opinion import log_depth

_LEAST_TRACKS = 15
_PLACES = np.mgrid[0.02:0.98:32j, 0.02:0.98:24j].reshape(2, -1).T


def _log_depths(percept: Percept, places: np.ndarray) -> np.ndarray:
    return log_depth(percept.opinion.mean, sample(percept.solid, places))


def _points(percept: Percept, places: np.ndarray) -> np.ndarray:
    return percept.camera.rays_at(places) * np.exp(_log_depths(percept, places))[:, None]


def fit_motion(points: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The rotation and translation that put most of the points on their rays."""
    known = np.isfinite(points.sum(1) + rays.sum(1))
    if known.sum() < _LEAST_TRACKS:
        return None
    (x, y, z), (u, v, _) = points[known].T, rays[known].T
    # For a small turn w and a step t, "the moved point lies on its new ray" is linear in both.
    one, zero = np.ones_like(z), np.zeros_like(z)
    across = [-u * y, z + u * x, -y, one, zero, -u, u * z - x]
    down = [-z - v * y, v * x, x, zero, one, -v, v * z - y]
    rows = np.hstack([np.array(across) / z, np.array(down) / z]).T
    # A step shows most in what is near, so a few points on a passing car would outvote the rest.
    # They get their full say only once the rest have shown which of them stand still.
    votes = np.tile(np.minimum(z / np.median(z), 1) ** 2, 2)
    terms, misses = rows[:, :6], np.ones(len(rows))
    for say in (votes, votes, votes, votes, 1, 1):  # Less and less for what moves on its own.
        weighted = terms.T * say / (misses**2 + 0.002**2)
        motion = np.linalg.solve(weighted @ terms + 1e-6 * np.eye(6), weighted @ rows[:, 6])
        misses = np.tile(np.abs(terms @ motion - rows[:, 6]).reshape(2, -1).mean(0), 2)
    return (cv2.Rodrigues(motion[:3])[0], motion[3:]) if misses.mean() < 0.02 else None


def scale_change(before: Percept, after: Percept) -> float | None:
    """The log of how much farther the same things now seem; None if the frames do not link."""
    now, then = tracking.follow(after.grey, before.grey, after.corners[:60])
    rays = after.camera.rays_at(tracking.places(now, after.grey))
    if not (motion := fit_motion(_points(before, tracking.places(then, before.grey)), rays)):
        return None
    points = _points(before, _PLACES) @ motion[0].T + motion[1]
    places = after.camera.places(points)
    seen = np.isfinite(places[:, 0])
    changes = _log_depths(after, places[seen]) - np.log(points[seen, 2])
    changes = np.sort(changes[np.isfinite(changes)])
    if len(changes) < len(_PLACES) // 4:
        return None
    tail = len(changes) // 6  # Edges, and things that move.
    return float(changes[tail:-tail].mean())
