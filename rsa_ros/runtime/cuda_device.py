"""The few CUDA runtime calls that running an engine needs."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from rsa_ros.errors import BackendError


class Device:
    """GPU 0 and one stream on it. `runtime` is `cuda.bindings.runtime`."""

    def __init__(self, runtime: Any) -> None:
        self.runtime = runtime
        try:
            found = self.call("cudaGetDeviceProperties", 0)
        except RuntimeError as error:  # The bindings raise their own when there is no driver.
            raise BackendError(f"no usable NVIDIA GPU: {error}") from error
        self.identity = found.name, found.major, found.minor, self.call("cudaDriverGetVersion")
        self.stream = self.call("cudaStreamCreateWithFlags", runtime.cudaStreamNonBlocking)
        weakref.finalize(self, runtime.cudaStreamDestroy, self.stream)

    def call(self, name: str, *arguments: Any) -> Any:
        status, *results = getattr(self.runtime, name)(*arguments)
        if int(status):
            raise BackendError(f"{name} failed with {status!r}")
        return results[0] if results else None

    def allocate(self, owner: object, size: int) -> int:
        """Device memory that lives as long as `owner`."""
        address = self.call("cudaMalloc", max(size, 1))
        weakref.finalize(owner, self.runtime.cudaFree, address)
        return int(address)

    def capture(self, owner: object, work: Callable[[], None]) -> Any:
        """Record what `work` enqueues as a CUDA graph that lives as long as `owner`."""
        mode = self.runtime.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        self.call("cudaStreamBeginCapture", self.stream, mode)
        try:
            work()
        finally:
            graph = self.call("cudaStreamEndCapture", self.stream)
        executable = self.call("cudaGraphInstantiate", graph, 0)
        self.call("cudaGraphDestroy", graph)
        weakref.finalize(owner, self.runtime.cudaGraphExecDestroy, executable)
        return executable

    def wait(self) -> None:
        self.call("cudaStreamSynchronize", self.stream)


class Buffer:
    """A pinned array and its twin on the device."""

    def __init__(self, device: Device, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._device, self._size = device, int(np.prod(shape)) * dtype.itemsize
        self._pinned = int(device.call("cudaMallocHost", self._size))
        weakref.finalize(self, device.runtime.cudaFreeHost, self._pinned)
        memory = (ctypes.c_char * self._size).from_address(self._pinned)
        self.host = np.frombuffer(memoryview(memory), dtype).reshape(shape)
        self.address = device.allocate(self, self._size)

    def upload(self) -> None:
        self._copy(self.address, self._pinned, "cudaMemcpyHostToDevice")

    def download(self) -> None:
        self._copy(self._pinned, self.address, "cudaMemcpyDeviceToHost")

    def _copy(self, target: int, source: int, direction: str) -> None:
        kind = getattr(self._device.runtime.cudaMemcpyKind, direction)
        self._device.call("cudaMemcpyAsync", target, source, self._size, kind, self._device.stream)
