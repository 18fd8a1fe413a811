"""A training frame as another camera would have seen it."""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

from rsa_ros.camera import Camera
from rsa_ros.grid import Grid
from rsa_ros.training.labels import UNKNOWN, Labelled

BORDER = 9  # Rectified pictures often have a blank rim.


class View(NamedTuple):
    rgb: np.ndarray  # At the network's size.
    depth: np.ndarray  # At the size of the decoder's maps, as is `kind`.
    kind: np.ndarray
    focal: float
    metric: bool


def plain_view(frame: Labelled, grid: Grid) -> View:
    """The frame as the estimator would see it."""
    depth, kind = (
        cv2.resize(layer, grid.map_size, interpolation=cv2.INTER_NEAREST_EXACT)
        for layer in (frame.depth.astype(np.float32), frame.kind)
    )
    return View(
        grid.shrink(frame.rgb), depth, kind, frame.camera.focal_at(*grid.size), frame.metric
    )


def turned_view(frame: Labelled, grid: Grid, rng: np.random.Generator) -> View:
    """The frame through another lens, turned about the camera's centre, which is exact."""
    source, (width, height) = frame.camera, grid.size
    half = np.array([source.width / source.fx, source.height / source.fy]) / 2
    # A tall view cut from a car's flat picture is a long lens, and robots have wide ones.
    wider = rng.random() < (0.65 if source.aspect > 1.5 * width / height else 0.2)
    zoom = math.exp(rng.uniform(-0.55, 0) if wider else rng.uniform(0.03, 0.6))
    focal = zoom * max(width / half[0], height / half[1]) / 2
    stretch = math.exp(rng.normal(0, 0.03))
    view = Camera(
        width, height, focal * stretch, focal / stretch, width / 2 - 0.5, height / 2 - 0.5
    )
    slack = np.abs(np.arctan(half) - np.arctan(np.array([width, height]) / 2 / focal))
    yaw, pitch = rng.uniform(-1, 1, 2) * slack
    roll = rng.normal(0, 0.25 if rng.random() < 0.15 else 0.04)
    turn = cv2.Rodrigues(np.array([pitch, yaw, 0]))[0] @ cv2.Rodrigues(np.array([0, 0, roll]))[0]
    trimmed = source.matrix - [[0, 0, BORDER], [0, 0, BORDER], [0, 0, 0]]

    def warp(layer: np.ndarray, size: tuple[int, int], mode: int, border: int) -> np.ndarray:
        to_source = trimmed @ turn @ np.linalg.inv(view.resized(*size).matrix)
        inner = np.ascontiguousarray(layer[BORDER:-BORDER, BORDER:-BORDER])
        flags = mode | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(inner, to_source, size, flags=flags, borderMode=border)

    # A scene mirrored at its sides is still a scene, with things of the right size. One mirrored
    # at its top or bottom is not, so nothing is learnt there.
    outside = cv2.BORDER_REFLECT if rng.random() < 0.7 else cv2.BORDER_CONSTANT
    rgb = grid.shrink(warp(frame.rgb, (2 * width, 2 * height), cv2.INTER_LINEAR, outside))
    depth = warp(frame.depth.astype(np.float32), grid.map_size, cv2.INTER_NEAREST, outside)
    kind = warp(frame.kind, grid.map_size, cv2.INTER_NEAREST, outside)
    x, y = view.rays(*grid.map_size)
    down, ahead = (turn[row, 0] * x + turn[row, 1] * y + turn[row, 2] for row in (1, 2))
    row = down / np.maximum(ahead, 0.05) * source.fy + source.cy
    kind[(row < BORDER) | (row > source.height - BORDER) | (ahead < 0.2)] = UNKNOWN
    return View(rgb, (depth / np.maximum(ahead, 0.2)).astype(np.float32), kind, focal, frame.metric)


def degrade(view: View, rng: np.random.Generator) -> View:
    """Mirror the view at random, and give it a cheap camera's colour, blur and noise."""
    if rng.random() < 0.5:
        rgb, depth, kind = (cv2.flip(layer, 1) for layer in view[:3])
        view = view._replace(rgb=rgb, depth=depth, kind=kind)
    gain = np.exp(rng.normal(0, 0.06, 3) + rng.normal(0, 0.15) - 1.1 * (rng.random() < 0.08))
    curve = (np.arange(256)[:, None] / 255) ** math.exp(rng.normal(0, 0.2)) * gain * 255
    rgb = cv2.LUT(view.rgb, curve.clip(0, 255).astype(np.uint8)[:, None])
    saturation = 0.0 if rng.random() < 0.1 else rng.uniform(0.6, 1.3)
    rgb = cv2.transform(rgb, saturation * np.eye(3) + (1 - saturation) / 3)
    if rng.random() < 0.2:
        rgb = cv2.GaussianBlur(rgb, (7, 7), rng.uniform(0.3, 1.6), sigmaY=rng.uniform(0.3, 1.2))
    if rng.random() < 0.15:
        noise = rng.standard_normal(rgb.shape, np.float32) * rng.uniform(2, 9)
        rgb = (rgb + noise).clip(0, 255).astype(np.uint8)
    return view._replace(rgb=rgb)
