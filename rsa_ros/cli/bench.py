"""`rsa-depth bench`: contenders take turns in one run, so that a busy machine slows all alike."""

from __future__ import annotations

import json
import tempfile
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np

from rsa_ros.camera import Camera
from rsa_ros.cli.main import settings_of
from rsa_ros.errors import InputError
from rsa_ros.estimator import DepthEstimator
from rsa_ros.evaluation.peer import Peer
from rsa_ros.evaluation.tables import as_text
from rsa_ros.files import write_atomically
from rsa_ros.grid import PRESET_TOKENS, Grid
from rsa_ros.messages.clouds import cloud_table
from rsa_ros.messages.outputs import DEPTH, POINTS
from rsa_ros.runtime.check import probe_picture
from rsa_ros.runtime.openvino_runner import processor
from rsa_ros.scale.senses import Senses
from rsa_ros.settings import Settings, parse_size

_OURS, _PEER, _SMALL_PEER = "rsa_ros: depth and cloud", "peer recipe", "peer recipe at our size"
_TURN = 0.6  # Seconds.
_TEXT = "a small room with a table"


def _time_estimator(
    estimator: DepthEstimator, peer: Peer, rgb: np.ndarray, camera: Camera, rounds: int
) -> dict[str, Any]:
    times: dict[str, list[float]] = defaultdict(list)

    def timed(name: str, work: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        answer = work()
        times[name].append(1000 * (time.perf_counter() - start))
        return answer

    def ours() -> None:
        percept = timed("  resize and network", lambda: estimator.perceive(rgb, camera))
        result = timed(
            "  checks and scale",
            lambda: estimator.resolve(percept, estimator.text(_TEXT), Senses()),
        )
        if result.withheld:
            raise InputError(f"the test picture was withheld: {result.withheld}")
        timed("  depth image", lambda: result.depth)
        timed(
            "  cloud",
            lambda: cloud_table(result, estimator.settings.cloud_columns, organized=False),
        )

    our_size = Grid.fit(camera.width / camera.height, PRESET_TOKENS[estimator.preset]).size
    contenders: dict[str, Callable[[], Any]] = {
        _PEER: partial(peer, rgb, Peer.own_size(*camera.size)),
        _SMALL_PEER: partial(peer, rgb, our_size),
        _OURS: ours,
    }
    for work in contenders.values():
        work()
    times.clear()
    times.update({name: [] for name in contenders})
    for number in range(rounds):
        for name, work in contenders.items():
            time.sleep(0.05)  # The last contender's threads are still spinning.
            end = time.perf_counter() + _TURN
            while time.perf_counter() < end:
                timed(name, work)
        timed(
            "a new sentence", partial(estimator.text, f"{_TEXT} and {number + camera.width} chairs")
        )
    return {
        "times_ms": {
            name: {"median": np.median(t), "p99": np.percentile(t, 99)} for name, t in times.items()
        },
        "speedup": {
            name: np.median(times[name]) / np.median(times[_OURS]) for name in (_PEER, _SMALL_PEER)
        },
    }


def _time_node(
    settings: Settings, rgb: np.ndarray, camera: Camera, own_rate: float, jpeg: bool
) -> dict[str, float]:
    from rsa_ros.ros.trial import Trial, picture_message  # Only this needs ROS.

    pictures = [picture_message(np.roll(rgb, shift, 1), jpeg) for shift in (0, 2)]
    parameters = settings.chosen() | {"image_size": f"{camera.width}x{camera.height}"}
    with tempfile.TemporaryFile() as log, Trial(parameters, log) as trial:
        for topic in (DEPTH, POINTS):
            trial.listen(topic)
        trial.until(lambda: trial.received[DEPTH], lambda: trial.send(pictures[0], camera))
        start_up = time.monotonic() - trial.started
        trial.stream(pictures, camera, own_rate / 2, 1)
        calm = trial.stream(pictures, camera, min(own_rate / 2, 30), 4)
        flat_out = trial.stream(pictures, camera, 1.1 * own_rate, 5)
        return calm | {
            "rate_hz": flat_out["rate_hz"],
            "start_up_s": start_up,
            "peak_mb": trial.memory("VmHWM"),
        }


def run(options: Namespace) -> None:
    cameras = {
        size: Camera.from_fov(*parse_size(size), 65) for size in options.sizes or ["640x480"]
    }
    estimator, peer = DepthEstimator(settings_of(options)), Peer()
    figures: dict[str, Any] = {}
    for size, camera in cameras.items():
        rgb = cv2.resize(probe_picture(Grid(1, 1), resize=True)[0], camera.size)
        figures[size] = found = _time_estimator(
            estimator, peer, rgb, camera, max(1, options.rounds)
        )
        rows = [
            [name, f"{t['median']:.1f}", f"{t['p99']:.1f}"] for name, t in found["times_ms"].items()
        ]
        print("", as_text([[size, "median ms", "p99 ms"], *rows]), sep="\n")
        for name, ratio in found["speedup"].items():
            print(f"{ratio:.1f} times as fast as the {name}")
        for kind in ("raw", "jpeg") if options.live else ():
            own_rate = 1000 / found["times_ms"][_OURS]["median"]
            found[f"node_{kind}"] = live = _time_node(
                estimator.settings, rgb, camera, own_rate, kind == "jpeg"
            )
            print(
                f"node, {kind}:", ", ".join(f"{name} {value:.1f}" for name, value in live.items())
            )
    setup = estimator.setup | {"processor": processor(), "peer_on": peer.device}
    print("\n" + ", ".join(f"{name} {value}" for name, value in setup.items()))
    if options.json:
        write_atomically(options.json, json.dumps(setup | {"sizes": figures}, indent=2).encode())
