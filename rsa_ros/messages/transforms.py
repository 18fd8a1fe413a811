"""A TF buffer that needs no ROS, so that the node and bags share it."""

from __future__ import annotations

import math
import threading
from bisect import bisect_left, insort
from operator import itemgetter
from typing import Any

import cv2
import numpy as np

from rsa_ros.errors import InputError
from rsa_ros.messages.headers import SECOND, Fields, frame_of, stamp_of

_KEPT = 10 * SECOND
_MOST_SAMPLES = 4000
_MOST_FRAMES = 2000
_REACH = SECOND // 5  # How far past its newest sample a transform is trusted.
_Sample = tuple[int, np.ndarray]  # Stamp; x, y, z and the quaternion's x, y, z, w.


class MissingTransform(InputError):
    pass


def _matrix(pose: np.ndarray) -> np.ndarray:
    sine = np.linalg.norm(pose[3:6])
    matrix = np.eye(4)
    matrix[:3, :3] = cv2.Rodrigues(pose[3:6] * 2 * math.atan2(sine, pose[6]) / max(sine, 1e-12))[0]
    matrix[:3, 3] = pose[:3]
    return matrix


def moved(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def transform_fields(head: Fields, child: str, rotation: np.ndarray) -> Fields:
    """A TFMessage for a child frame that is only turned."""
    vector = cv2.Rodrigues(rotation)[0].ravel()
    angle = float(np.linalg.norm(vector))
    quaternion = [*(vector * math.sin(angle / 2) / max(angle, 1e-12)).tolist(), math.cos(angle / 2)]
    pose = {
        "translation": dict.fromkeys("xyz", 0.0),
        "rotation": dict(zip("xyzw", quaternion, strict=True)),
    }
    return {"transforms": [{"header": head, "child_frame_id": child, "transform": pose}]}


class Transforms:
    def __init__(self) -> None:
        self._links: dict[
            str, tuple[str, bool, list[_Sample]]
        ] = {}  # By child: parent, static, samples.
        self._lock = threading.Lock()

    def add(self, message: Any, static: bool) -> None:
        """Take a TFMessage. Like tf2, ignore a transform that is not a number or not a rotation."""
        with self._lock:
            for one in message.transforms:
                t, q = one.transform.translation, one.transform.rotation
                pose = np.array([t.x, t.y, t.z, q.x, q.y, q.z, q.w], float)
                child, parent, stamp = one.child_frame_id.lstrip("/"), frame_of(one), stamp_of(one)
                full = child not in self._links and len(self._links) >= _MOST_FRAMES
                if full or not (np.isfinite(pose).all() and abs(math.hypot(*pose[3:]) - 1) < 0.05):
                    continue
                known, was_static, samples = self._links.get(child, (parent, static, []))
                rewound = samples and stamp < samples[-1][0] - SECOND
                if static or was_static or known != parent or rewound:
                    samples = []
                insort(samples, (stamp, pose), key=itemgetter(0))
                while samples[0][0] < stamp - _KEPT or len(samples) > _MOST_SAMPLES:
                    del samples[0]
                self._links[child] = parent, static, samples

    def frames(self) -> list[str]:
        with self._lock:
            return sorted({*self._links, *(link[0] for link in self._links.values())})

    def lookup(self, target: str, source: str, stamp: int) -> np.ndarray:
        """The 4 x 4 matrix that takes points from `source` to `target`."""
        with self._lock:
            up, down = self._ancestry(source), self._ancestry(target)
            if (common := next((frame for frame in up if frame in down), None)) is not None:
                climbs = [self._climb(chain[: chain.index(common)], stamp) for chain in (down, up)]
                return np.linalg.solve(*climbs)
        known = ", ".join(self.frames()[:12]) or "none"
        raise MissingTransform(
            f"no transform links {source!r} to {target!r} (frames in TF: {known}); publish it, "
            "for example with static_transform_publisher"
        )

    def _ancestry(self, frame: str) -> list[str]:
        chain = [frame.lstrip("/")]
        while chain[-1] in self._links and self._links[chain[-1]][0] not in chain:
            chain.append(self._links[chain[-1]][0])
        return chain

    def _climb(self, children: list[str], stamp: int) -> np.ndarray:
        matrix = np.eye(4)
        for child in children:
            matrix = _matrix(self._pose(child, stamp)) @ matrix
        return matrix

    def _pose(self, child: str, stamp: int) -> np.ndarray:
        parent, static, samples = self._links[child]
        gap = max(samples[0][0] - stamp, stamp - samples[-1][0])
        if not static and gap > _REACH:
            raise MissingTransform(
                f"the transform from {parent!r} to {child!r} is {gap / SECOND:.1f} s from the "
                "image's time; check its publisher, the clocks and use_sim_time"
            )
        if len(samples) == 1:
            return samples[0][1]
        index = min(max(bisect_left(samples, stamp, key=itemgetter(0)), 1), len(samples) - 1)
        (start, before), (end, after) = samples[index - 1 : index + 1]
        if before[3:] @ after[3:] < 0:  # The same rotation, the short way round.
            after = after * [1, 1, 1, -1, -1, -1, -1]
        return before + (after - before) * min(max((stamp - start) / max(end - start, 1), -2), 3)
