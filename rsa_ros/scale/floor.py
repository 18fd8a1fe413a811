"""Scale from the floor, whose depth follows from the camera's height and tilt."""

from __future__ import annotations

import math

import numpy as np

from rsa_ros.percept import Percept
from rsa_ros.scale.fit import agreement, measured_opinion, misfit, shares
from rsa_ros.scale.opinion import Opinion, scale_and_shift

_STEP = 4  # Every fourth cell is enough.
_TILT_ERROR = math.radians(0.7)  # Of the mount, and of a robot that pitches as it brakes.
_LEVEL = math.cos(math.radians(17))
_LEAST_DIP = 0.04  # Nearer the horizon, a ray says nothing.
_LEAST_SHARE, _AMPLE_SHARE = 0.025, 0.15  # Of the picture.
_GLIMPSE_ERROR = 0.6
_MOST_FARTHER = 0.4  # In log depth; a table under a camera 2 m up gives 0.47.


def floor_opinion(percept: Percept, belief: Opinion, floor: np.ndarray) -> Opinion | None:
    up, height = floor[:3].astype(np.float32), floor[3]
    relative, (x, y) = percept.solid[2::_STEP, 2::_STEP], percept.rays[:, 2::_STEP, 2::_STEP]
    dip = -(up[0] * x + up[1] * y + up[2])

    # A plane's inverse depth is linear in the ray, and its coefficients are its normal.
    scale, shift = scale_and_shift(belief.mean)
    inverse = scale * relative + shift
    with np.errstate(all="ignore"):
        a = np.gradient(inverse, axis=1) / np.gradient(x, axis=1)
        b = np.gradient(inverse, axis=0) / np.gradient(y, axis=0)
        normal = -np.stack([a, b, inverse - a * x - b * y])
        normal /= np.sqrt((normal**2).sum(0))
    rows, columns = np.nonzero((np.tensordot(up, normal, 1) > _LEVEL) & (dip > _LEAST_DIP))
    least = _LEAST_SHARE * relative.size
    if len(rows) < least:
        return None

    # Level things stand above the floor, never below it: take the lowest that is large enough.
    depths = height / dip[rows, columns]
    errors = misfit(belief.mean, relative[rows, columns], np.log(depths))[0]
    shifts, votes = agreement(errors, np.ones(len(errors)))
    peaks = (votes >= np.roll(votes, 1)) & (votes >= np.roll(votes, -1))
    found = shifts[peaks & (votes > max(least, 0.25 * votes.max()))]
    # With no floor in view the lowest is a table, which would make everything much farther.
    # That is the dangerous mistake, so even an unsure belief is not moved far that way.
    if not len(found) or found[0] > min(0.2 + 1.5 * belief.sigma, _MOST_FARTHER):
        return None
    on_floor = np.abs(errors - found[0]) < 0.3
    rows, columns, depths = rows[on_floor], columns[on_floor], depths[on_floor]

    # A ramp, or a robot that pitches, shows as a floor that is not level.
    mean_normal = normal[:, rows, columns].mean(1)
    slant = math.acos(min(1.0, float(up @ mean_normal / np.linalg.norm(mean_normal))))
    tilt = _TILT_ERROR + max(0.0, slant - math.radians(4))
    noise = tilt * depths / height
    places = np.column_stack([columns, rows]) / relative.shape[::-1]
    # A glimpse of floor behind the furniture says little about the rest of the picture.
    glimpse = _GLIMPSE_ERROR * max(0.0, 1 - len(rows) / relative.size / _AMPLE_SHARE)
    common = math.hypot(0.025, np.median(noise), glimpse, 0.5 * max(0.0, found[0] - 0.2))
    return measured_opinion(
        relative[rows, columns], depths, noise, shares(places), belief, found[0], common
    )
