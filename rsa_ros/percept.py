"""What the network made of one picture, before it has a size."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from rsa_ros.camera import Camera
from rsa_ros.grid import Grid
from rsa_ros.scale.opinion import Opinion

_TRACKING_PIXELS = 320 * 240
_THUMBNAIL_TOKENS = 75


@dataclass(frozen=True, eq=False)
class Sight:
    """What is known of a frame before the network has answered."""

    rgb: np.ndarray  # The camera's whole view, perhaps at a lower resolution.
    camera: Camera

    @cached_property
    def grey(self) -> np.ndarray:
        """A small picture to track features in."""
        height, width = self.rgb.shape[:2]
        shrink = min(1.0, (_TRACKING_PIXELS / (width * height)) ** 0.5)
        size = round(width * shrink), round(height * shrink)
        return cv2.cvtColor(cv2.resize(self.rgb, size), cv2.COLOR_RGB2GRAY)

    @cached_property
    def thumbnail(self) -> np.ndarray:
        """`grey` at about 88 x 64, and never so thin that there is no flow to find."""
        size = Grid.fit(self.camera.aspect, _THUMBNAIL_TOKENS).map_size
        return cv2.resize(self.grey, size, interpolation=cv2.INTER_AREA)


@dataclass(frozen=True, eq=False)
class Percept:
    sight: Sight
    maps: np.ndarray  # r, expected error and sky, over the same view; r < 0 where unseen.
    opinion: Opinion  # The prior, if the network has no idea of scale.
    raw: tuple[float, float] = (0.0, 1.0)  # The network's own inverse depth where r is 0 and 1.

    @property
    def rgb(self) -> np.ndarray:
        return self.sight.rgb

    @property
    def camera(self) -> Camera:
        return self.sight.camera

    @property
    def rays(self) -> np.ndarray:
        """The rays of the maps' cells."""
        return self.camera.rays(self.maps.shape[2], self.maps.shape[1])

    @cached_property
    def solid(self) -> np.ndarray:
        """r, with NaN for sky and unseen cells."""
        relative, _, sky = self.maps
        return np.where((relative < 0) | (sky > 0.5), np.float32("nan"), relative)

    def relative_at(self, width: int, height: int) -> np.ndarray:
        """`solid` at another size."""
        return cv2.resize(self.solid, (width, height))
