"""The real node in a process of its own, fed and timed over DDS: demo, bench and tests."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from rsa_ros.camera import Camera
from rsa_ros.errors import BackendError
from rsa_ros.messages.camera_info import camera_info_fields
from rsa_ros.messages.headers import SECOND, header, stamp_of
from rsa_ros.messages.images import image_fields
from rsa_ros.messages.outputs import DEPTH, TOPICS
from rsa_ros.pictures import encode_picture
from rsa_ros.ros.convert import fill, message_class
from rsa_ros.ros.dds import loopback_environment

FRAME = "camera_optical"


def picture_message(rgb: np.ndarray, jpeg: bool = False) -> Any:
    if not jpeg:
        return fill(Image(), image_fields(header(0, FRAME), rgb, "rgb8"))
    data = np.frombuffer(encode_picture(rgb, ".jpg"), np.uint8)
    return fill(CompressedImage(), {"header": header(0, FRAME), "format": "jpeg", "data": data})


class Trial:
    def __init__(self, parameters: dict[str, Any], log: IO[bytes] | None = None) -> None:
        os.environ.update(loopback_environment())
        self.namespace = f"/trial_{uuid.uuid4().hex[:8]}"
        command = [
            sys.executable,
            "-m",
            "rsa_ros.ros.depth_node",
            "--ros-args",
            "-r",
            f"__ns:={self.namespace}",
        ]
        for name, value in parameters.items():
            command += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
        self.started = time.monotonic()
        self.process = subprocess.Popen(command, stdout=log, stderr=log)
        self._context = rclpy.Context()
        rclpy.init(args=[], context=self._context, signal_handler_options=SignalHandlerOptions.NO)
        self.node = rclpy.create_node(
            "camera",
            namespace=self.namespace,
            context=self._context,
            start_parameter_services=False,
        )
        self.received: dict[str, deque[Any]] = defaultdict(lambda: deque(maxlen=8))
        self.ages: dict[str, list[float]] = defaultdict(list)  # From stamp to arrival, in seconds.
        self._publishers: dict[str, Any] = {}
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._open = True
        self._thread = threading.Thread(target=self._spin, daemon=True)
        self._thread.start()

    def __enter__(self) -> Trial:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(15)
        finally:
            self.process.kill()
            self._open = False
            self._thread.join()
            self.node.destroy_node()
            self._context.try_shutdown()

    def _spin(self) -> None:
        while self._open:
            self._executor.spin_once(timeout_sec=0.05)

    def listen(self, topic: str, kind: Any = None) -> None:
        def take(message: Any) -> None:
            self.ages[topic].append((time.time_ns() - stamp_of(message)) / SECOND)
            self.received[topic].append(message)

        kind = kind or message_class(TOPICS[topic][0])
        self.node.create_subscription(kind, topic, take, 5)

    def publish(self, topic: str, message: Any) -> None:
        if topic not in self._publishers:
            self._publishers[topic] = self.node.create_publisher(type(message), topic, 2)
        self._publishers[topic].publish(message)

    def send(self, picture: Any, camera: Camera | None, stamp: int | None = None) -> int:
        """Publish a picture and its CameraInfo, stamped now unless told otherwise."""
        stamp = time.time_ns() if stamp is None else stamp
        head = header(stamp, FRAME)
        if camera:
            self.publish("camera_info", fill(CameraInfo(), camera_info_fields(head, camera)))
        self.publish(
            "image" if isinstance(picture, Image) else "image/compressed",
            fill(picture, {"header": head}),
        )
        return stamp

    def until(
        self,
        done: Callable[[], object],
        step: Callable[[], object] = lambda: None,
        patience: float = 900,
    ) -> None:
        """Repeat `step` until `done`. The first start builds engines, hence the patience."""
        deadline = time.monotonic() + patience
        while not done():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise BackendError("the node ended or gave no answer; see its log")
            step()
            time.sleep(0.05)

    def stream(
        self, pictures: Sequence[Any], camera: Camera, rate: float, seconds: float
    ) -> dict[str, float]:
        """Feed the node at `rate`, and measure what comes back on the depth topic."""
        self.ages[DEPTH].clear()
        start = time.monotonic()
        for number in range(round(rate * seconds)):
            self.send(pictures[number % len(pictures)], camera)
            time.sleep(max(0.0, start + (number + 1) / rate - time.monotonic()))
        elapsed = time.monotonic() - start
        ages = 1000 * np.array(self.ages[DEPTH] or [np.nan])
        return {
            "rate_hz": len(self.ages[DEPTH]) / elapsed,
            "latency_ms": float(np.median(ages)),
            "latency_p99_ms": float(np.percentile(ages, 99)),
        }

    def memory(self, measure: str = "VmRSS") -> float:
        """The node's megabytes: resident now, or at their peak with VmHWM."""
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(measure)) / 1024
