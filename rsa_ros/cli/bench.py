"""`rsa-depth bench`: contenders take turns in one run, so that a busy machine slows all alike."""

from __future__ import annotations

import itertools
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
from rsa_ros.cli.options import settings_of
from rsa_ros.errors import InputError
from rsa_ros.estimator import DepthEstimator
from rsa_ros.evaluation.peer import DEVICE, compiled_peer, eager_peer, peer_size
from rsa_ros.evaluation.tables import as_text
from rsa_ros.files import write_atomically
from rsa_ros.grid import Grid
from rsa_ros.messages.clouds import cloud_table
from rsa_ros.messages.outputs import DEPTH, POINTS
from rsa_ros.pictures import read_picture
from rsa_ros.runtime.check import PROBE
from rsa_ros.runtime.openvino_runner import processor
from rsa_ros.scale.senses import Senses
from rsa_ros.settings import Settings, parse_size

_OURS = "rsa_ros"
_COMPILED = {"tensorrt": "plain TensorRT", "torch": "plain CUDA graph"}
_TURN = 0.6  # Seconds.
_TEXT = "a small room with a table"


class _Stopwatch:
    def __init__(self) -> None:
        self.times: dict[str, list[float]] = defaultdict(list)

    def __call__(self, name: str, work: Callable[[], Any]) -> Any:
        times, start = self.times[name], time.perf_counter()
        answer = work()
        times.append(1000 * (time.perf_counter() - start))
        return answer


def _frame(
    estimator: DepthEstimator, rgb: np.ndarray, camera: Camera, stamp: float, timed: _Stopwatch
) -> None:
    """One frame of a stream to full-size depth and the default cloud, as in the node."""
    percept = timed("  resize and network", lambda: estimator.perceive(rgb, camera))
    said, senses = estimator.text(_TEXT), Senses(stamp=stamp)
    result = timed("  checks and steady scale", lambda: estimator.resolve(percept, said, senses))
    if result.withheld:
        raise InputError(f"the test picture was withheld: {result.withheld}")
    timed("  depth image", lambda: result.depth)
    timed("  cloud", lambda: cloud_table(result, estimator.settings.cloud_columns, False))


def _race(
    estimator: DepthEstimator, rgb: np.ndarray, camera: Camera, rounds: int
) -> dict[str, Any]:
    timed, clock = _Stopwatch(), itertools.count(step=1 / 30)
    our_size = Grid.fit(camera.width / camera.height, estimator.tokens).size
    reference = DepthEstimator(
        estimator.settings, backend="torch", precision="auto", preset=estimator.preset
    )
    contenders: dict[str, Callable[[], Any]] = {
        _OURS: lambda: _frame(estimator, rgb, camera, next(clock), timed),
        "torch backend": lambda: _frame(reference, rgb, camera, next(clock), _Stopwatch()),
        "peer recipe": partial(eager_peer(peer_size(camera)), rgb),
        "peer recipe at our size": partial(eager_peer(our_size), rgb),
    }
    if estimator.backend.on_gpu:
        name = estimator.backend.name
        for where, size in (("", peer_size(camera)), (" at our size", our_size)):
            contenders[_COMPILED[name] + where] = partial(compiled_peer(name, size, camera), rgb)
    for work in contenders.values():
        work()
    timed.times.clear()
    for number in range(rounds):
        for name, work in contenders.items():
            time.sleep(0.05)  # The last contender's threads are still spinning.
            end = time.perf_counter() + _TURN
            while time.perf_counter() < end:
                timed(name, work)
        timed("a new sentence", partial(estimator.text, f"{_TEXT}, {camera.width} and {number}"))
    figures = {
        n: {"median": np.median(t), "p99": np.percentile(t, 99)} for n, t in timed.times.items()
    }
    ratios = {name: figures[name]["median"] / figures[_OURS]["median"] for name in contenders}
    return {"times_ms": figures, "speedup": {n: ratio for n, ratio in ratios.items() if n != _OURS}}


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
        rate = trial.stream(pictures, camera, 1.05 * own_rate, 5)["rate_hz"]
        return calm | {"rate_hz": rate, "start_up_s": start_up, "peak_mb": trial.memory("VmHWM")}


def run(options: Namespace) -> None:
    cameras = {s: Camera.from_fov(*parse_size(s), 65) for s in options.sizes or ["640x480"]}
    estimator, picture = (
        DepthEstimator(settings_of(options)),
        read_picture(options.picture or PROBE),
    )
    figures: dict[str, Any] = {}
    for size, camera in cameras.items():
        rgb = cv2.resize(picture, camera.size)
        figures[size] = found = _race(estimator, rgb, camera, max(1, options.rounds))
        ratios = {name: f"{ratio:.1f}" for name, ratio in found["speedup"].items()}
        rows = [
            [n, f"{t['median']:.1f}", f"{t['p99']:.1f}", ratios.get(n, "")]
            for n, t in found["times_ms"].items()
        ]
        print("", as_text([[size, "median ms", "p99 ms", "times ours"], *rows]), sep="\n")
        for kind in ("raw", "jpeg") if options.live else ():
            own_rate = 1000 / found["times_ms"][_OURS]["median"]
            live = _time_node(estimator.settings, rgb, camera, own_rate, kind == "jpeg")
            print(
                f"node, {kind}:", ", ".join(f"{name} {value:.1f}" for name, value in live.items())
            )
            found[f"node_{kind}"] = live
    setup = estimator.setup | {"processor": processor(), "peer_on": DEVICE}
    print("\n" + ", ".join(f"{name} {value}" for name, value in setup.items()))
    if options.json:
        write_atomically(options.json, json.dumps(setup | {"sizes": figures}, indent=2).encode())
