"""Scale from the camera's own motion: features triangulated against an earlier frame."""

from __future__ import annotations

import math
from collections import deque

import cv2
import numpy as np

from rsa_ros.percept import Percept
from rsa_ros.sampling import remap, sample
from rsa_ros.scale import tracking
from rsa_ros.scale.fit import opinion_from_depths
from rsa_ros.scale.opinion import Opinion, log_depth

# Baselines, as shares of the typical depth.
_SHORTEST, _IDEAL, _LONGEST = 0.05, 0.15, 0.6
_MOST_TURN = math.radians(25)
_TRACK_ERROR = 0.5  # Pixels of the small picture.
_WHEEL_ERROR = 0.03
_LEAST_POINTS = 12


class Odometry:
    def __init__(self) -> None:
        self._keyframes: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=8)

    def opinion(self, percept: Percept, belief: Opinion, pose: np.ndarray) -> Opinion | None:
        # Each takes a point from this frame into a keyframe.
        motions = [np.linalg.solve(then, pose) for _, then in self._keyframes]
        baselines = [np.linalg.norm(motion[:3, 3]) / belief.typical_depth for motion in motions]
        usable = [
            (abs(math.log(baseline / _IDEAL)) + 3 * _turn(motion), index)
            for index, (baseline, motion) in enumerate(zip(baselines, motions, strict=True))
            if _SHORTEST < baseline < _LONGEST and _turn(motion) < _MOST_TURN
        ]
        opinion = None
        if usable:
            index = min(usable)[1]
            opinion = _triangulate(percept, belief, self._keyframes[index][0], motions[index])
        if not motions or baselines[-1] > _SHORTEST / 2 or _turn(motions[-1]) > _MOST_TURN / 2:
            self._keyframes.append((percept.sight.grey, pose))
        return opinion


def _turn(motion: np.ndarray) -> float:
    return math.acos(min(1.0, max(-1.0, (np.trace(motion[:3, :3]) - 1) / 2)))


def _expected_view(percept: Percept, belief: Opinion, motion: np.ndarray) -> np.ndarray:
    """Where each small pixel should be in the keyframe, if the depth is right."""
    height, width = percept.sight.grey.shape
    size = width // 8, height // 8
    depth = np.exp(log_depth(belief.mean, cv2.resize(percept.maps[0].clip(0), size))).ravel()
    x, y = percept.camera.rays(*size).reshape(2, -1)
    points = np.column_stack([x * depth, y * depth, depth]) @ motion[:3, :3].T + motion[:3, 3]
    pixels = (percept.camera.project(points) + 0.5) / percept.camera.size * (width, height) - 0.5
    coarse = np.nan_to_num(pixels, nan=-1e4).astype(np.float32).reshape(*size[::-1], 2)
    return cv2.resize(coarse, (width, height))


def _triangulate(
    percept: Percept, belief: Opinion, keyframe: np.ndarray, motion: np.ndarray
) -> Opinion | None:
    # Warping the keyframe into this view first leaves the tracker only the depth's error to find.
    grey, camera = percept.sight.grey, percept.camera
    expected = _expected_view(percept, belief, motion)
    warped = remap(keyframe, expected, border=cv2.BORDER_CONSTANT)
    now, moved = tracking.follow(grey, warped, tracking.corners(grey, 150))
    if len(now) < _LEAST_POINTS:
        return None
    then = remap(expected, moved[None])[0]
    places = tracking.places(now, grey)
    ray, seen = camera.rays_at(places), camera.rays_at(tracking.places(then, grey))
    ray, step = ray @ motion[:3, :3].T, motion[:3, 3]

    # The keyframe sees `ray + step / depth` along `seen`: linear in the inverse depth.
    gap = seen[:, :2] * ray[:, 2:] - ray[:, :2]
    lever = step[:2] - seen[:, :2] * step[2]
    reach = np.hypot(*lever.T) + 1e-9
    parallax = (gap * lever).sum(1) / reach
    astray = np.abs(gap[:, 0] * lever[:, 1] - gap[:, 1] * lever[:, 0]) / reach
    # What strays from the line that the motion allows shows how wrong the pose's rotation is.
    pixel = 1 / camera.focal_at(*grey.shape[::-1])
    pose_error = float(np.median(np.nan_to_num(astray, nan=1.0)))
    error = math.hypot(_TRACK_ERROR * pixel, 1.5 * pose_error)
    # Moving things stray; slipping wheels, and turning on the spot, give no parallax.
    good = (astray < 3 * error) & (parallax > 4 * error)
    if good.sum() < max(_LEAST_POINTS, 0.3 * len(good)):
        return None
    places, parallax = places[good], parallax[good]
    common = math.hypot(_WHEEL_ERROR, pose_error / np.median(parallax))
    noise = np.hypot(error / parallax, sample(percept.maps[1], places))
    relative, depths = sample(percept.solid, places), reach[good] / parallax
    opinion = opinion_from_depths(relative, depths, noise, places, belief, common)
    # Wheels that slip make everything look farther, and nothing in the picture shows it.
    slipping = opinion and opinion.mean[0] - belief.mean[0] > 0.2 + 2 * belief.sigma
    return None if slipping else opinion
