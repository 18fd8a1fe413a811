"""A thread that works on the newest item and forgets the ones it had no time for."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Newest(Generic[Item]):
    def __init__(self, work: Callable[[Item], None]) -> None:
        self.busy_since: float | None = None
        self._work: Callable[[Item], None] | None = work
        self._waiting: list[Item] = []
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def put(self, item: Item) -> bool:
        """Returns whether an older item was still waiting."""
        with self._changed:
            replaced, self._waiting = bool(self._waiting), [item]
            self._changed.notify()
        return replaced

    def stop(self, patience: float = 3.0) -> None:
        with self._changed:
            self._work = None
            self._changed.notify()
        self._thread.join(patience)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or not self._work)
                if not self._work:
                    return
                work, item = self._work, self._waiting.pop()
            self.busy_since = time.monotonic()
            work(item)
            self.busy_since = None
