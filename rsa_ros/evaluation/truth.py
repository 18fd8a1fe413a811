"""Ground truth from a bag, as metres at the camera's own pixels; 0 where unknown."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np

from rsa_ros.camera import Camera
from rsa_ros.errors import InputError
from rsa_ros.messages.camera_info import Calibration
from rsa_ros.messages.clouds import read_points
from rsa_ros.messages.headers import frame_of
from rsa_ros.messages.images import read_depth
from rsa_ros.messages.pipeline import Frame
from rsa_ros.messages.rig import Rig
from rsa_ros.settings import Settings

_HIDDEN = 1.25  # A point this much farther than what surrounds it is seen through a gap.
_GAP = 0.022, 0.006  # Radians up or down, and sideways, to look for what surrounds it.
_MOST_POINTS = 40000


def visible_depth(points: np.ndarray, camera: Camera) -> np.ndarray:
    """Project points, less those that another sensor saw but this camera cannot."""
    places = camera.places(points)
    seen = np.flatnonzero(np.isfinite(places[:, 0]))
    seen = seen[np.argsort(-points[seen, 2])]  # The nearest is written last.
    places, z = places[seen], points[seen, 2].astype(np.float32)

    # Hidden means nearer points both above and below. A road has them only below.
    cells = np.array(camera.size) / (camera.fx, camera.fy) / (_GAP[1] / 2)
    columns, rows = (places * cells).astype(int).T
    nearest = np.full((int(cells[1]) + 1, int(cells[0]) + 1), 1e9, np.float32)
    nearest[rows, columns] = z
    window = np.ones((round(2 * _GAP[0] / _GAP[1]) + 1, 5), np.uint8)
    above, below = (
        cv2.erode(nearest, window, anchor=(2, row))[rows, columns] for row in (len(window) - 1, 0)
    )
    visible = z < _HIDDEN * np.maximum(above, below)

    depth = np.zeros(camera.size[::-1], np.float32)
    columns, rows = (places[visible] * camera.size).astype(int).T
    depth[rows, columns] = z[visible]
    return depth


def truth_for(
    frame: Frame, message: Any, own: Calibration | None, rig: Rig, settings: Settings
) -> np.ndarray:
    """`own` is the calibration of the depth camera, if `message` is another camera's image."""
    camera = frame.result.percept.camera
    if hasattr(message, "point_step"):
        points = read_points(message)
    else:
        depth = read_depth(message)
        size = depth.shape[::-1]
        source = own.camera(size, rectified=False) if own else camera.resized(*size)
        same_frame = frame_of(message) in ("", frame.frame_id)
        same_lens = np.allclose(source.resized(*camera.size).matrix, camera.matrix, atol=1.0)
        if (
            same_frame
            and same_lens
            and abs(size[0] / size[1] * camera.height / camera.width - 1) < 0.012
        ):
            return cv2.resize(depth, camera.size, interpolation=cv2.INTER_NEAREST_EXACT)
        if not own:
            raise InputError(
                f"the depth image ({size[0]}x{size[1]}, frame {frame_of(message)!r}) is another "
                "camera's, and the bag has no CameraInfo for it; record that too"
            )
        known = np.flatnonzero(depth > 0)
        known = known[:: len(known) // _MOST_POINTS + 1]
        z = depth.ravel()[known]
        points = np.column_stack([*(source.rays().reshape(2, -1)[:, known] * z), z])
    return visible_depth(rig.bring(points, message, frame.frame_id, frame.stamp, settings), camera)
