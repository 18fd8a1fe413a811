"""Frames and sentences, each on a thread of its own, from message to published fields."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from rsa_ros.blindness import thumbnail
from rsa_ros.errors import BackendError
from rsa_ros.estimator import DepthEstimator
from rsa_ros.messages.headers import SECOND, Fields
from rsa_ros.messages.outputs import SCAN, outputs
from rsa_ros.messages.pipeline import Dropped, Frame, Pipeline
from rsa_ros.ros.health import WARN, Health
from rsa_ros.ros.newest import Newest
from rsa_ros.scale.text import tidy

log = logging.getLogger(__name__)
_STALE = 0.5  # Seconds that a frame may have waited for an engine.
_STALLED = 20.0
_MOST_FAULTS = 5  # In a row.


class Sink(Protocol):
    def wanted(self) -> set[str]: ...

    def publish(self, topic: str, fields: Fields) -> None: ...


class Worker:
    def __init__(self, estimator: DepthEstimator, sink: Sink, ros_time: Callable[[], int]) -> None:
        self.pipeline, self.health = Pipeline(estimator), Health()
        self._estimator, self._sink, self._ros_time = estimator, sink, ros_time
        self._asked = self.sentence = tidy(estimator.settings.scene_text)
        self._said = estimator.text(self.sentence)
        self._failure: str | None = None
        self._faults = self._repeats = 0
        self._last_picture = np.empty(0)
        self._stopped = False
        self._frames: Newest[tuple[Any, str, float]] = Newest(self._guarded)
        self._sentences: Newest[str] = Newest(self._encode)
        self._sentences.put(self.sentence)  # Loads the encoder before the first sentence comes.

    def take_image(self, message: Any, topic: str) -> None:
        if self._frames.put((message, topic, time.monotonic())):
            self.health.drop("overtaken by a newer frame")

    def take_text(self, sentence: str) -> None:
        if (sentence := tidy(sentence)) != self._asked:
            self._asked = sentence
            self._sentences.put(sentence)

    def failure(self) -> str | None:
        """Why the process must end."""
        busy_since = self._frames.busy_since
        if (
            busy_since
            and time.monotonic() - max(busy_since, self._estimator.backend.ready_since) > _STALLED
        ):
            return f"the backend has been stuck on one frame for {_STALLED:.0f} s"
        if not (self._frames.alive and self._sentences.alive):
            return "a worker thread has died"
        return self._failure

    def stop(self) -> None:
        self._stopped = True
        self._frames.stop()
        self._sentences.stop()

    def _encode(self, sentence: str) -> None:
        try:
            self._estimator.text.load()
            self._said, self.sentence = self._estimator.text(sentence), sentence
        except BackendError as error:
            self._failure = str(error)

    def _guarded(self, item: tuple[Any, str, float]) -> None:
        try:
            self._frame(*item)
            self._faults = 0
        except Dropped as error:
            self.health.drop(error.reason, str(error))
        except Exception as error:  # One odd frame must not end the node; a run of them must.
            log.error("a frame failed: %s", error, exc_info=not isinstance(error, BackendError))
            self.health.drop("fault", f"a frame failed: {error}")
            self._faults += 1
            if self._faults >= _MOST_FAULTS:
                self._failure = f"{self._faults} frames in a row failed: {error}"

    def _frame(self, message: Any, topic: str, arrived: float) -> None:
        if not (wanted := self._sink.wanted()):
            return
        began = time.monotonic()
        frame = self.pipeline(message, topic, self._said)
        if frame.result.withheld:
            raise Dropped("withheld", frame.result.withheld)
        if self._estimator.backend.ready_since - arrived > _STALE or self._stopped:
            return self.health.drop("stale")
        for name, fields in outputs(frame, wanted, self._estimator.settings):
            self._sink.publish(name, fields)
        self.health.published(
            frame, (self._ros_time() - frame.stamp) / SECOND, time.monotonic() - began
        )
        self._warn(frame, wanted)

    def _warn(self, frame: Frame, wanted: set[str]) -> None:
        for name, why in frame.missing.items():
            if name != "mount" or SCAN in wanted:
                self.health.report(
                    name, WARN, f"no scan: {why}" if name == "mount" else f"{name}: {why}"
                )
        if not frame.frame_id:
            self.health.report("frame", WARN, "the image's header names no frame: set frame_id")
        picture = thumbnail(frame.result.percept.rgb)
        self._repeats = self._repeats + 1 if np.array_equal(picture, self._last_picture) else 0
        self._last_picture = picture
        if self._repeats >= 10:
            advice = "the frames are identical: if this is no simulator, the camera has frozen"
            self.health.report("frozen", WARN, advice)
