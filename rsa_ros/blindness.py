"""Pictures that show nothing. A network would still draw a room in them."""

from __future__ import annotations

import cv2
import numpy as np


def thumbnail(rgb: np.ndarray) -> np.ndarray:
    """32 x 24, each pixel the mean of 16 samples, which takes out sensor noise."""
    samples = cv2.resize(rgb, (128, 96), interpolation=cv2.INTER_NEAREST)
    return cv2.resize(samples, (32, 24), interpolation=cv2.INTER_AREA).astype(np.float32)


def is_featureless(small: np.ndarray) -> bool:
    """Whether a thumbnail holds only noise and smooth shading."""
    grey = cv2.GaussianBlur(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), (3, 3), 0)
    detail = np.abs(grey - cv2.GaussianBlur(grey, (7, 7), 0))
    return bool((detail > 1.0 + 0.02 * grey.mean()).mean() < 0.02)


def blindness(rgb: np.ndarray, taken_for_sky: bool = False) -> str | None:
    """Why nothing can be seen, or None. A plain wall can be, unless it would pass for sky."""
    small = thumbnail(rgb)
    if (small < 14).mean() > 0.99:
        return "the picture is black: uncover the lens, add light or raise the exposure"
    if (small > 245).mean() > 0.98:
        return "the picture is white: lower the exposure"
    red, green, blue = cv2.mean(small)[:3]
    glows_red = max(green, blue) < 0.2 * red  # Light through a finger.
    if (0.3 * red + 0.59 * green + 0.11 * blue < 45 or glows_red) and is_featureless(small):
        return "the picture is dark and has no detail: uncover or clean the lens"
    if taken_for_sky and is_featureless(small):
        return "the picture has no detail, and may be sky or a wall: check the camera's aim"
    return None
