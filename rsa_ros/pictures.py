"""Picture files in, and depth out as colours."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from rsa_ros.errors import InputError

_BAR_WIDTH = 76


def read_picture(path: Path, flags: int = cv2.IMREAD_COLOR) -> np.ndarray:
    """RGB by default; with `cv2.IMREAD_ANYDEPTH`, one channel as it is stored."""
    data = np.fromfile(path, np.uint8)
    picture = cv2.imdecode(data, flags) if data.size else None
    if picture is None:
        raise InputError(f"{path} is no picture that can be read; use JPEG or PNG")
    return cv2.cvtColor(picture, cv2.COLOR_BGR2RGB) if picture.ndim == 3 else picture


def encode_picture(picture: np.ndarray, suffix: str) -> bytes:
    """The bytes of a `.png` or `.jpg` file, from RGB or one channel."""
    stored = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR) if picture.ndim == 3 else picture
    return cv2.imencode(suffix, stored)[1].tobytes()


def depth_range(depth: np.ndarray) -> tuple[float, float]:
    """Near and far ends for a colour scale, ignoring stray pixels."""
    known = depth[np.isfinite(depth) & (depth > 0)]
    near, far = np.percentile(known, [1, 99]) if known.size else (1.0, 10.0)
    return float(near), float(max(far, near * 1.2))


def colour_depth(depth: np.ndarray, near: float, far: float) -> np.ndarray:
    """Near is red and far is blue, on a log scale; beyond range is white, unknown is black."""
    level = np.log(np.fmin(np.fmax(depth, near), far) * np.float32(1 / far))
    index = cv2.convertScaleAbs(level, alpha=235 / np.log(far / near)) + np.uint8(20)
    index[np.isposinf(depth)] = 1
    index[np.isnan(depth) | (depth == 0)] = 0
    palette = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_TURBO)
    palette = palette.reshape(256, 1, 3)[..., ::-1].copy()
    palette[0], palette[1] = 0, 255
    return cv2.applyColorMap(index, palette)


def colour_bar(height: int, near: float, far: float) -> np.ndarray:
    """The key to `colour_depth`, in metres."""
    bar = np.full((height, _BAR_WIDTH, 3), 255, np.uint8)
    ramp = np.geomspace(far, near, height, dtype=np.float32)
    bar[:, 4:18] = colour_depth(ramp[:, None], near, far)
    for row in np.linspace(7, height - 8, 6).astype(int):
        label = f"{ramp[row]:.{2 if ramp[row] < 10 else 1}f} m"
        cv2.putText(
            bar, label, (21, row + 4), cv2.FONT_HERSHEY_SIMPLEX, 0.42, (0, 0, 0), 1, cv2.LINE_AA
        )
    return bar


def side_by_side(
    rgb: np.ndarray, depth: np.ndarray, limits: tuple[float, float] | None = None
) -> np.ndarray:
    """The picture, its depth and a colour bar."""
    near, far = limits or depth_range(depth)
    return np.hstack([rgb, colour_depth(depth, near, far), colour_bar(len(rgb), near, far)])
