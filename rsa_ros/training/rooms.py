"""Rendered rooms, corridors and halls, seen from a robot's height.

They teach what recorded depth cannot: exact edges, flat floors, low and wide views. Textures are
crops of the training pictures at any size, so a room teaches shape and never scale.
"""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from rsa_ros.camera import Camera
from rsa_ros.training.labels import MEASURED, Labelled

_TILE = 64


def _turn(axis: int, angle: float) -> np.ndarray:
    return cv2.Rodrigues(np.eye(3)[axis] * angle)[0].astype(np.float32)


def _texture(pictures: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """The flattest of a few small crops: a surface, and not a photograph of a room."""
    crops = []
    for _ in range(4):
        picture = pictures[int(rng.integers(len(pictures)))]
        side = min(int(rng.integers(20, 70)), *picture.shape[:2])
        row, column = (rng.integers(length - side + 1) for length in picture.shape[:2])
        crops.append(picture[row : row + side, column : column + side])
    crop = sorted(crops, key=lambda crop: crop.std((0, 1)).sum())[rng.integers(3)]
    tile = cv2.resize(crop, (_TILE, _TILE)).astype(np.float32)
    tile *= rng.uniform(70, 210) / (tile.mean() + 10)
    if rng.random() < 0.3:  # Joints between tiles, planks or panels.
        tile[:2] *= 0.6
        tile[:, : rng.choice([0, 2])] *= 0.6
    return tile


def _furniture(
    room: np.ndarray, rng: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Boxes as (rotation, low corner, high corner). x is right, y down, the floor y = 0."""
    boxes = []
    for _ in range(rng.integers(2, 7)):
        turn = _turn(1, rng.uniform(0, np.pi) * (rng.random() < 0.6))
        foot = np.array(
            [rng.uniform(-1, 1) * min(room[0], 3), 0, rng.uniform(0.9, min(room[2], 7))]
        )
        x, height, z = np.exp(rng.uniform(np.log([0.06, 0.2, 0.06]), np.log([0.7, 2.0, 0.6])))
        if np.hypot(foot[0], foot[2]) < np.hypot(x, z) + 0.35:
            continue
        parts = [([-x, -height, -z], [x, 0, z])]
        if min(x, z) > 0.18 and height < 1.1 and rng.random() < 0.6:  # A table on four legs.
            parts = [([-x, -height, -z], [x, 0.05 - height, z])]
            for a, b in ((-x, -z), (-x, z - 0.05), (x - 0.05, -z), (x - 0.05, z - 0.05)):
                parts.append(([a, -height, b], [a + 0.05, 0, b + 0.05]))
        boxes += [(turn, turn @ foot + low, turn @ foot + high) for low, high in parts]
    return boxes


def render_room(
    size: tuple[int, int], pictures: Sequence[np.ndarray], rng: np.random.Generator
) -> Labelled:
    camera = Camera.from_fov(*size, rng.uniform(50, 120))
    room = np.exp(rng.uniform(np.log([0.8, 2.3, 2.0]), np.log([6.0, 5.0, 16.0])))
    eye = np.array([rng.uniform(-0.5, 0.5) * room[0], -np.exp(rng.uniform(-2.2, 0.5)), 0], "f4")
    pitch = rng.uniform(-0.1, 0.15 - 0.55 * eye[1])
    look = _turn(1, rng.normal(0, 0.4)) @ _turn(0, -pitch) @ _turn(2, rng.normal(0, 0.06))
    rays = look @ np.vstack([camera.rays().reshape(2, -1), np.ones((1, size[0] * size[1]), "f4")])

    walls = (
        np.eye(3, dtype="f4"),
        np.array([-room[0], -room[1], -3]),
        np.array([room[0], 0, room[2]]),
    )
    boxes = [walls, *_furniture(room, rng)]
    depth = np.full(rays.shape[1], np.inf, np.float32)
    surface, spot = np.zeros(len(depth), np.intp), np.zeros_like(rays)
    shadow = np.ones_like(depth)
    for index, (turn, low, high) in enumerate(boxes):
        local, start = turn @ rays + 1e-9, turn @ eye
        ends = [(corner - start).astype(np.float32)[:, None] / local for corner in (low, high)]
        enter, leave = np.minimum(*ends), np.maximum(*ends)
        reach = enter.max(0) if index else leave.min(0)
        seen = np.flatnonzero((reach > 0) & (reach <= leave.min(0)) & (reach < depth))
        axis = enter[:, seen].argmax(0) if index else leave[:, seen].argmin(0)
        depth[seen], spot[:, seen] = reach[seen], start[:, None] + local[:, seen] * reach[seen]
        surface[seen] = 6 * index + 2 * axis + (local[axis, seen] > 0)
    floor = np.flatnonzero(surface == 3)
    for turn, low, high in boxes[1:]:  # Contact shadows show where a thing stands.
        x, _, z = turn @ spot[:, floor]
        gap = np.maximum(np.maximum(low[0] - x, x - high[0]), np.maximum(low[2] - z, z - high[2]))
        shadow[floor] *= 1 - 0.35 * np.exp(-8 * np.maximum(gap, 0))

    tiles = np.stack([_texture(pictures, rng) for _ in range(8)])
    paint = np.concatenate([[0, 0, 1, 2, 0, 3], rng.integers(4, 8, len(boxes) - 1).repeat(6)])
    axis = surface % 6 // 2
    plane = np.stack([np.where(axis == 0, spot[2], spot[0]), np.where(axis == 1, spot[2], spot[1])])
    texel = plane * rng.uniform(30, 130, 8).astype("f4")[paint[surface]]
    u, v = np.abs(texel % (2 * _TILE - 2) - (_TILE - 1))
    v += (_TILE * paint[surface]).astype("f4")
    shape = size[::-1]
    colour = cv2.remap(np.vstack(list(tiles)), u.reshape(shape), v.reshape(shape), cv2.INTER_LINEAR)
    light = rng.uniform(0.6, 1.1, len(paint))[surface] * shadow
    light *= 1 + 0.15 * np.sin(rng.normal(0, 0.8, 3) @ spot)
    rgb = cv2.GaussianBlur(colour * light.reshape(*shape, 1).astype("f4"), (3, 3), 0.6)
    kind = np.full(shape, MEASURED, np.uint8)
    return Labelled(rgb.clip(0, 255).astype(np.uint8), camera, depth.reshape(shape), kind, False)
