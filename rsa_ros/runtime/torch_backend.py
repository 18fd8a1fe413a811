"""The reference backend. On a GPU it runs in FP16 and replays CUDA graphs."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from rsa_ros.errors import BackendError
from rsa_ros.grid import Grid
from rsa_ros.model.graphs import Encode, Project
from rsa_ros.model_folder import ModelFolder
from rsa_ros.runtime import check
from rsa_ros.runtime.backend import Backend, Chore, Runner
from rsa_ros.settings import Settings


def _run(graph: nn.Module, inputs: dict[str, Tensor]) -> tuple[Tensor, ...]:
    with torch.no_grad():
        outputs = graph(**inputs)
    return outputs if isinstance(outputs, tuple) else (outputs,)


class EagerRunner:
    def __init__(self, graph: nn.Module) -> None:
        self._graph = graph.eval()

    def __call__(self, **inputs: np.ndarray) -> list[np.ndarray]:
        tensors = {name: torch.tensor(np.ascontiguousarray(x)) for name, x in inputs.items()}
        return [output.numpy() for output in _run(self._graph, tensors)]


class _Capture:
    """One CUDA graph, for one set of input shapes."""

    def __init__(
        self, graph: nn.Module, shapes: tuple[tuple[str, tuple[int, ...], str], ...]
    ) -> None:
        self.pinned = {
            name: torch.from_numpy(np.zeros(shape, dtype)).pin_memory()
            for name, shape, dtype in shapes
        }
        self.inputs = {name: tensor.cuda() for name, tensor in self.pinned.items()}
        self.rays: np.ndarray | None = None
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):  # Libraries allocate on first use, which a capture forbids.
            for _ in range(3):
                answers = _run(graph, self.inputs)
        torch.cuda.current_stream().wait_stream(side)
        self.outputs = [torch.empty(x.shape, dtype=x.dtype, pin_memory=True) for x in answers]
        self.replay = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.replay, capture_error_mode="thread_local"):
            for name in self.inputs.keys() - {"rays"}:
                self._upload(name)
            for output, answer in zip(self.outputs, _run(graph, self.inputs), strict=True):
                output.copy_(answer, non_blocking=True)

    def _upload(self, name: str) -> None:
        self.inputs[name].copy_(self.pinned[name], non_blocking=True)

    def run(self, inputs: dict[str, np.ndarray], meanwhile: Chore | None) -> list[np.ndarray]:
        for name, array in inputs.items():
            if array is not self.rays:
                self.pinned[name].numpy()[...] = array
                if name == "rays":
                    self._upload(name)
                    self.rays = array
        self.replay.replay()
        if meanwhile:
            meanwhile()
        torch.cuda.current_stream().synchronize()
        return [output.numpy().copy() for output in self.outputs]


class CudaGraphRunner:
    def __init__(self, graph: nn.Module) -> None:
        graph = graph.eval().cuda()
        self._capture = lru_cache(maxsize=4)(lambda shapes: _Capture(graph, shapes))
        self._lock = threading.Lock()

    def __call__(self, meanwhile: Chore | None = None, **inputs: np.ndarray) -> list[np.ndarray]:
        with self._lock:
            try:
                capture = self._capture(tuple((k, x.shape, x.dtype.str) for k, x in inputs.items()))
                return capture.run(inputs, meanwhile)
            except RuntimeError as error:
                raise BackendError(f"PyTorch failed on the GPU: {error}") from error


class TorchBackend(Backend):
    name = "torch"

    def __init__(self, model: ModelFolder, settings: Settings) -> None:
        super().__init__(model, settings)
        self.on_gpu = torch.cuda.is_available()
        self.precisions = ("half", "fp32") if self.on_gpu else ("fp32",)
        self._runner = CudaGraphRunner if self.on_gpu else EagerRunner

    def load_encode(self, grid: Grid, precision: str) -> tuple[Runner, Sequence[np.ndarray]]:
        reference = EagerRunner(Encode(self.exports.model, grid, "fp32", self.on_gpu))
        answers = reference(image=check.probe_picture(grid, self.on_gpu))
        return self._runner(Encode(self.exports.model, grid, precision, self.on_gpu)), answers

    def load_project(self, output: str) -> tuple[Runner, Sequence[np.ndarray]]:
        return self._runner(Project(output)), EagerRunner(Project(output))(**check.project_probe())


BACKEND = TorchBackend
