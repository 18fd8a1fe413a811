"""Stand-ins for the CUDA runtime and for an engine, which keep CUDA's rules.

Work on a stream happens only at a wait, a capture records and does not run, and a copy must stay
inside one live allocation.
"""

import ctypes
from collections import Counter
from types import SimpleNamespace

import numpy as np


class Runtime:
    cudaStreamNonBlocking = 1
    cudaStreamCaptureMode = SimpleNamespace(cudaStreamCaptureModeThreadLocal=1)
    cudaMemcpyKind = SimpleNamespace(
        cudaMemcpyHostToDevice=("host", "device"), cudaMemcpyDeviceToHost=("device", "host")
    )

    def __init__(self):
        self.memory, self.queue, self.calls, self.uploaded = {}, [], Counter(), 0
        self.capturing = self.failing = None

    def __getattr__(self, name):
        action = object.__getattribute__(self, f"_{name[4:]}")

        def call(*arguments):
            self.calls[name] += 1
            return (700,) if name == self.failing else (0, action(*arguments))

        return call

    def enqueue(self, work):
        (self.queue if self.capturing is None else self.capturing).append(work)

    def view(self, address, side, shape, dtype):
        place, block = self.memory[address]
        assert place == side
        return np.ndarray(shape, dtype, block)

    def _allocate(self, side, size):
        assert self.capturing is None
        block = ctypes.create_string_buffer(b"\xff" * size, size)
        self.memory[ctypes.addressof(block)] = side, block
        return ctypes.addressof(block)

    def _Malloc(self, size):
        return self._allocate("device", size)

    def _MallocHost(self, size):
        return self._allocate("host", size)

    def _Free(self, address):
        del self.memory[address]

    _FreeHost = _Free

    def _MemcpyAsync(self, target, source, size, sides, stream):
        def copy():
            self.uploaded += size * (sides[0] == "host")
            self.view(target, sides[1], size, "u1")[:] = self.view(source, sides[0], size, "u1")

        self.enqueue(copy)

    def _StreamSynchronize(self, stream):
        assert self.capturing is None
        while self.queue:
            self.queue.pop(0)()

    def _StreamBeginCapture(self, stream, mode):
        self.capturing = []

    def _StreamEndCapture(self, stream):
        graph, self.capturing = self.capturing, None
        return graph

    def _GraphInstantiate(self, graph, flags):
        return list(graph)

    def _GraphLaunch(self, graph, stream):
        self.queue += graph

    def _GraphDestroy(self, graph):
        graph.clear()

    _GraphExecDestroy = _GraphDestroy

    def _GetDeviceProperties(self, index):
        return SimpleNamespace(name=b"stand-in", major=8, minor=7)

    def _DriverGetVersion(self):
        return 12060

    def _StreamCreateWithFlags(self, flags):
        return 5

    def _StreamDestroy(self, stream):
        pass


class Engine:
    """Runs `function` on the stand-in's memory. `types` names inputs, then outputs."""

    def __init__(self, runtime, function, types):
        self.runtime, self.function, self.types = runtime, function, types
        self.num_io_tensors = len(types)
        self.get_tensor_name, self.get_tensor_dtype = list(types).__getitem__, types.__getitem__

    def create_execution_context(self, strategy):
        return Context(self)


class Context:
    def __init__(self, engine):
        self.engine, self.shapes, self.addresses, self.warm = engine, {}, {}, False
        self.get_tensor_shape, self.set_tensor_address = (
            self.shapes.__getitem__,
            self.addresses.__setitem__,
        )

    def set_input_shape(self, name, shape):
        self.shapes[name] = shape
        return True

    def update_device_memory_size_for_shapes(self):
        self.inputs, types = list(self.shapes), self.engine.types
        answers = self.engine.function(
            **{n: np.ones(self.shapes[n], types[n]) for n in self.inputs}
        )
        self.outputs = [name for name in types if name not in self.inputs]
        self.shapes.update({n: a.shape for n, a in zip(self.outputs, answers, strict=True)})
        return 256

    def set_device_memory(self, address, size):
        self.scratch = address, "device", size, "u1"

    def execute_async_v3(self, stream):
        runtime, types = self.engine.runtime, self.engine.types
        assert self.warm or runtime.capturing is None
        self.warm = True

        def run():
            runtime.view(*self.scratch)
            arrays = {
                n: runtime.view(a, "device", self.shapes[n], types[n])
                for n, a in self.addresses.items()
            }
            answers = self.engine.function(**{name: arrays[name] for name in self.inputs})
            for name, answer in zip(self.outputs, answers, strict=True):
                arrays[name][...] = answer

        runtime.enqueue(run)
        return True
