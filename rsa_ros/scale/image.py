"""Scale from the picture: how large things look, and the focal length."""

from __future__ import annotations

import math

import numpy as np

from rsa_ros.grid import Grid
from rsa_ros.scale.opinion import Opinion

# Cropping a picture should change the network's answer by the zoom. On familiar pictures it falls
# 1 % short of that; on the strangest, whose sigma is 0.45, 70 %: a share that goes with sigma².
_UNSEEN_ZOOM = 0.7 / 0.45**2
_MOST_ZOOM = 0.7  # The training views' reach, as the log of the zoom from a 60 degree lens.
FAMILIAR_SIGMA = 0.1  # Most pictures of homes, offices and streets are as sure as this.


def image_opinion(mean: np.ndarray, sigma: np.ndarray, focal: float, grid: Grid) -> Opinion:
    """`mean` is the network's, in units of the focal length, which is in the network's pixels.

    Where the network does not know how large things are, it guesses the usual size in pixels. That
    is no reason to put a room twice as far away because the lens is twice as long. It also draws
    such a scene too flat, and more so through a wide lens, where a wall spans more depth.
    """
    zoom = np.clip(math.log(focal / math.sqrt(math.prod(grid.size))), -_MOST_ZOOM, _MOST_ZOOM)
    unseen = _UNSEEN_ZOOM * sigma[0] ** 2 * zoom
    flattened = max(0.0, sigma[0] - FAMILIAR_SIGMA) * (1 - zoom)  # As on the scenes set aside.
    return Opinion.of(mean + np.array([math.log(focal) - unseen, flattened]), sigma)
