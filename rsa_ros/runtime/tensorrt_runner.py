"""Runs an engine: a frame is one CUDA graph launch and one wait, with no device allocation."""

from __future__ import annotations

import threading
from functools import lru_cache, partial
from typing import Any

import numpy as np

from rsa_ros.errors import BackendError
from rsa_ros.runtime.backend import Chore
from rsa_ros.runtime.cuda_device import Buffer, Device

Shapes = tuple[tuple[str, tuple[int, ...]], ...]


class _Plan:
    """The context, buffers and CUDA graph for one set of input shapes.

    A captured graph holds its context's state, so plans cannot share a context.
    """

    def __init__(self, trt: Any, engine: Any, device: Device, shapes: Shapes) -> None:
        self._device = device
        self._context = engine.create_execution_context(
            trt.ExecutionContextAllocationStrategy.USER_MANAGED
        )
        for name, shape in shapes:
            if not self._context.set_input_shape(name, shape):
                raise BackendError(f"the engine does not take {name} of shape {shape}")
        # Scratch memory for these shapes, not for the largest that the engine allows.
        size = self._context.update_device_memory_size_for_shapes()
        self._context.set_device_memory(device.allocate(self, size), size)
        self.inputs: dict[str, Buffer] = {}
        self.outputs: dict[str, Buffer] = {}
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            dtype = np.dtype(trt.nptype(engine.get_tensor_dtype(name)))
            buffer = Buffer(device, tuple(self._context.get_tensor_shape(name)), dtype)
            self._context.set_tensor_address(name, buffer.address)
            (self.inputs if name in dict(shapes) else self.outputs)[name] = buffer
        self._rays: np.ndarray | None = None
        self._graph: Any = None

    def _enqueue(self) -> None:
        for name, buffer in self.inputs.items():
            if name != "rays":
                buffer.upload()
        if not self._context.execute_async_v3(int(self._device.stream)):
            raise BackendError("TensorRT could not run the engine; see its log")
        for buffer in self.outputs.values():
            buffer.download()

    def run(self, inputs: dict[str, np.ndarray], meanwhile: Chore | None) -> list[np.ndarray]:
        for name, array in inputs.items():
            if array is not self._rays:
                self.inputs[name].host[...] = array
                if name == "rays":
                    self.inputs[name].upload()
                    self._rays = array
        if self._graph is None:  # TensorRT finishes its set-up in the first run.
            self._enqueue()
            self._device.wait()
            self._graph = self._device.capture(self, self._enqueue)
        self._device.call("cudaGraphLaunch", self._graph, self._device.stream)
        if meanwhile:
            meanwhile()
        self._device.wait()
        return [buffer.host.copy() for buffer in self.outputs.values()]


class TensorRtRunner:
    _stream_lock = threading.Lock()  # Runners share a stream, and a capture must have it alone.

    def __init__(self, trt: Any, engine: Any, device: Device) -> None:
        self._plan = lru_cache(maxsize=4)(partial(_Plan, trt, engine, device))

    def __call__(self, meanwhile: Chore | None = None, **inputs: np.ndarray) -> list[np.ndarray]:
        with self._stream_lock:
            plan = self._plan(tuple((name, x.shape) for name, x in inputs.items()))
            return plan.run(inputs, meanwhile)
