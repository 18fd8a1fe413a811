"""Following features from one small grey picture to another."""

from __future__ import annotations

import cv2
import numpy as np

from rsa_ros.sampling import sample

_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)


def corners(grey: np.ndarray, count: int) -> np.ndarray:
    """N x 2 pixels, spread over the picture. They are found at half size, for speed."""
    found = cv2.goodFeaturesToTrack(cv2.pyrDown(grey), count, 0.004, 5)
    return np.empty((0, 2), np.float32) if found is None else 2 * found.reshape(-1, 2)


def follow(
    source: np.ndarray, target: np.ndarray, pixels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pixels that could be followed, and where each is in `target`."""
    if not len(pixels) or source.shape != target.shape:
        return pixels[:0], pixels[:0]
    moved, found, residue = cv2.calcOpticalFlowPyrLK(  # type: ignore[call-overload]
        source, target, pixels, None, winSize=(16, 16), maxLevel=3, criteria=_STOP
    )
    moved = moved.reshape(-1, 2)
    inside = ((moved > 0) & (moved < np.array(target.shape[::-1]) - 1)).all(1)
    kept = inside & (found.ravel() == 1) & (residue.ravel() < 18)
    return pixels[kept], moved[kept]


def follow_edges(
    source: np.ndarray, target: np.ndarray, places: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The places with the strongest edges in one thumbnail, and where each is in the other.

    Dense flow needs no corners, which bare rooms lack. But it always answers: check `likeness`.
    """
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    search.setFinestScale(0)
    search.setVariationalRefinementIterations(0)
    flow = search.calc(source, target, None)  # type: ignore[call-overload]
    slopes = np.hypot(*cv2.spatialGradient(source))
    places = places[np.argsort(-sample(slopes, places))[:count]]
    return places, places + sample(flow, places) / source.shape[::-1]


def likeness(one: np.ndarray, here: np.ndarray, other: np.ndarray, there: np.ndarray) -> float:
    """The correlation of two thumbnails' detail, each at its own places; 0 if one has none."""
    a, b = (
        sample(cv2.boxFilter(grey, cv2.CV_32F, (3, 3)) - cv2.blur(grey, (15, 15)), spots)
        for grey, spots in ((one, here), (other, there))
    )
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1))


def places(pixels: np.ndarray, grey: np.ndarray) -> np.ndarray:
    return (pixels + 0.5) / grey.shape[::-1]
