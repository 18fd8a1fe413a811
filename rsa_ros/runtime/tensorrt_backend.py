"""The TensorRT backend, for Jetson and desktop GPUs."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

import numpy as np

from rsa_ros.errors import BackendError
from rsa_ros.grid import Grid
from rsa_ros.model_folder import ModelFolder
from rsa_ros.runtime.backend import Backend, Chore, Runner, read_answers
from rsa_ros.runtime.cache import cached
from rsa_ros.runtime.cuda_device import Device
from rsa_ros.runtime.tensorrt_builder import MAX_IMAGE_SIDE, build_engine, logger
from rsa_ros.runtime.tensorrt_runner import TensorRtRunner
from rsa_ros.settings import Settings


class TensorRtBackend(Backend):
    name = "tensorrt"
    on_gpu = True
    precisions = ("half", "fp32")

    def __init__(self, model: ModelFolder, settings: Settings) -> None:
        super().__init__(model, settings)
        self._trt = import_module("tensorrt")
        if tuple(map(int, self._trt.__version__.split(".")[:2])) < (10, 3):
            raise BackendError(
                f"TensorRT {self._trt.__version__} is too old; install 10.3 or later"
            )
        self._device = Device(import_module("cuda.bindings.runtime"))
        self._runtime = self._trt.Runtime(logger(self._trt))

    def encode(self, rgb: np.ndarray, grid: Grid, meanwhile: Chore) -> Sequence[np.ndarray]:
        fitting = grid.shrink(rgb) if max(rgb.shape) > MAX_IMAGE_SIDE else rgb
        return super().encode(fitting, grid, meanwhile)

    def load_encode(self, grid: Grid, precision: str) -> tuple[Runner, Sequence[np.ndarray]]:
        name = f"{grid.rows}x{grid.columns}-{precision}"
        return self._load(name, lambda: self.exports.encode(grid, precision, True) / "encode.onnx")

    def load_project(self, output: str) -> tuple[Runner, Sequence[np.ndarray]]:
        return self._load(output, lambda: self.exports.common / f"{output}.onnx")

    def _load(self, name: str, graph: Callable[[], Path]) -> tuple[Runner, Sequence[np.ndarray]]:
        def build(folder: Path) -> None:
            source = graph()
            (folder / "engine").write_bytes(build_engine(self._trt, source))
            shutil.copyfile(source.with_suffix(".npz"), folder / "answers.npz")

        recipe = Path(__file__).with_name("tensorrt_builder.py").read_bytes()
        key = self.exports.key, recipe, self._trt.__version__, self._device.identity
        for _ in range(2):
            folder = cached(f"engine-{name}", key, build)
            engine = self._runtime.deserialize_cuda_engine((folder / "engine").read_bytes())
            if engine is not None:
                runner = TensorRtRunner(self._trt, engine, self._device)
                return runner, read_answers(folder / "answers.npz")
            shutil.rmtree(folder, ignore_errors=True)
        raise BackendError(
            "TensorRT cannot load the engine that it built; is the GPU's memory full?"
        )


BACKEND = TensorRtBackend
