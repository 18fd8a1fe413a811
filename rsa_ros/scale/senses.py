"""What the robot knows about a frame besides its picture."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rsa_ros.errors import InputError


@dataclass(frozen=True, eq=False)
class Senses:
    points: np.ndarray | None = None  # N x 3 in the optical frame.
    floor: np.ndarray | None = None  # The unit normal, pointing up, and the camera's height.
    pose: np.ndarray | None = None  # 4 x 4, optical frame to odometry frame.
    stamp: float | None = None

    @classmethod
    def checked(
        cls,
        points: ArrayLike | None,
        floor: ArrayLike | None,
        pose: ArrayLike | None,
        stamp: float | None,
    ) -> Senses:
        if points is not None:
            points = np.asarray(points, float)
            if points.size and points.shape[-1:] != (3,):
                raise InputError(f"points must be N x 3, not {points.shape}")
            points = points.reshape(-1, 3)
        if floor is not None:
            floor = np.asarray(floor, float)
            unit = floor.shape == (4,) and abs(np.linalg.norm(floor[:3]) - 1) < 0.02
            if not (unit and 0 < floor[3] < math.inf):
                raise InputError(f"floor must be a unit normal and a height above 0, not {floor}")
        if pose is not None:
            pose = np.asarray(pose, float)
            if (
                pose.shape != (4, 4)
                or not np.isfinite(pose).all()
                or not _is_rotation(pose[:3, :3])
            ):
                raise InputError("pose must be a 4 x 4 matrix of a rotation and a translation")
            if stamp is None:
                raise InputError("pose needs a stamp: without one, a call stands alone")
        if stamp is not None and not math.isfinite(stamp):
            raise InputError(f"stamp must be a time in seconds, not {stamp}")
        return cls(points, floor, pose, stamp)


def _is_rotation(matrix: np.ndarray) -> bool:
    return bool(np.abs(matrix @ matrix.T - np.eye(3)).max() < 0.01 and np.linalg.det(matrix) > 0)
