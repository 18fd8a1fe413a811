"""What the node has been through lately, and what the user should do about it."""

from __future__ import annotations

import statistics
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable

from rsa_ros.messages.pipeline import Frame

OK, WARN, ERROR = range(3)
QUIET = 2.0  # Seconds without a message after which an input counts as missing.
_WINDOW = 4.0
_DISSENT_ADVICE = {
    "text": "the sentence does not match the picture: update scene_text",
    "image": "the picture disagrees with the other sources: check the focal length and the mount",
    "floor": "the floor disagrees with the other sources: check the camera's height and tilt",
    "points": "the measured points disagree with the other sources: check their transform",
    "odometry": "odometry disagrees with the other sources: check the wheels' size and the mount",
}


class Health:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.RLock()
        self._started = clock()
        self._events: dict[str, deque[tuple[float, float]]] = defaultdict(
            lambda: deque(maxlen=2048)
        )
        self._problems: dict[str, tuple[float, int, str]] = {}
        self._drops: Counter[str] = Counter()
        self._scale: dict[str, str] = {}

    def note(self, event: str, value: float = 0.0) -> None:
        with self._lock:
            self._events[event].append((self._clock(), value))

    def report(self, name: str, level: int, advice: str) -> None:
        """A problem that shows for a moment, unless it is reported again."""
        with self._lock:
            self._problems[name] = self._clock(), level, advice

    def drop(self, reason: str, advice: str = "") -> None:
        with self._lock:
            self._drops[reason] += 1
        if advice:
            self.report(f"drop {reason}", WARN, advice)

    def published(self, frame: Frame, latency: float, processing: float) -> None:
        self.note("output", latency)
        self.note("processing", processing)
        result, verdict = frame.result, frame.result.verdict
        low, high = result.interval
        scale = {"typical depth (m)": f"{result.typical_depth:.2f}"}
        scale["typical depth, 90 % interval (m)"] = f"{low:.2f} to {high:.2f}"
        scale["scale uncertainty (%)"] = f"{100 * verdict.estimate.sigma:.1f}"
        for name, opinion in verdict.opinions.items():
            self.note(f"dissent {name}", name in verdict.dissenters)
            scale[f"source {name}"] = (
                f"{opinion.typical_depth:.2f} m, sigma {opinion.sigma:.2f}, "
                f"weight {verdict.weights[name]:.2f}"
            )
        self._scale = scale

    def silence(self, event: str) -> float:
        with self._lock:
            events = self._events[event]
            return self._clock() - (events[-1][0] if events else self._started)

    def rate(self, event: str) -> float:
        return len(self._recent(event)) / min(_WINDOW, max(self._clock() - self._started, 0.5))

    def lost_share(self) -> float:
        """Of the camera's frames, judged by its CameraInfo and by gaps between stamps."""
        gaps = [gap for gap in self._recent("image") if 0 < gap < QUIET]
        if len(gaps) < 8:
            return 0.0
        period = sorted(gaps)[len(gaps) // 5]
        sent = sum(max(1, int(gap / period + 0.25)) for gap in gaps)
        # Small messages get through, so no more was sent than there was CameraInfo for.
        infos = len(self._recent("info"))
        return max(0.0, 1 - len(gaps) / (min(sent, infos) if infos >= 0.9 * len(gaps) else sent))

    def status(self, listened_to: bool) -> tuple[int, str]:
        now = self._clock()
        with self._lock:
            problems = [(n, lv, s) for n, (at, lv, s) in self._problems.items() if now - at < QUIET]
        # Drops are errors when nothing else gets through.
        failing = listened_to and self.silence("output") > 1
        found = [(ERROR if failing and n.startswith("drop") else lv, s) for n, lv, s in problems]
        for name, advice in _DISSENT_ADVICE.items():
            votes = self._recent(f"dissent {name}")
            if len(votes) >= 3 and statistics.fmean(votes) > 0.7:
                found.append((WARN, advice))
        if found:
            found.sort(key=lambda problem: -problem[0])
            return found[0][0], "; ".join(advice for _, advice in found)
        if not listened_to:
            return OK, "idle: no output has a subscriber"
        return OK, "publishing" if self._recent("output") else "waiting for the first frame"

    def values(self) -> dict[str, str]:
        values = {
            f"{n} rate (Hz)": f"{self.rate(e):.1f}"
            for n, e in (("input", "image"), ("output", "output"))
        }
        for label, event in (("latency", "output"), ("processing", "processing")):
            recent = self._recent(event)
            values[f"{label} (ms)"] = (
                f"{1000 * statistics.median(recent):.1f}" if recent else "none"
            )
        values["lost on the way in (%)"] = f"{100 * self.lost_share():.0f}"
        with self._lock:
            values |= {f"dropped: {reason}": str(count) for reason, count in self._drops.items()}
        return values | (self._scale if self._recent("output") else {})

    def _recent(self, event: str) -> list[float]:
        since = self._clock() - _WINDOW
        with self._lock:
            return [value for at, value in self._events[event] if at > since]
