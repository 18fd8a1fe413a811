"""The CPU backend: OpenVINO, in the cheapest precision that the processor is good at."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from rsa_ros.camera import Camera
from rsa_ros.grid import Grid
from rsa_ros.model_folder import ModelFolder
from rsa_ros.runtime.backend import Backend, Runner, read_answers
from rsa_ros.runtime.openvino_runner import OpenVinoRunner, capabilities
from rsa_ros.settings import Settings


def _has_vnni() -> bool:
    """Without these instructions x86 saturates INT8 sums, and is hardly faster for it."""
    info = Path("/proc/cpuinfo")
    return info.exists() and b"_vnni" in info.read_bytes()


class CpuBackend(Backend):
    name = "cpu"
    on_gpu = False

    def __init__(self, model: ModelFolder, settings: Settings) -> None:
        super().__init__(model, settings)
        # BF16 has FP32's range. Arm's FP16 would hold the running sums too, and can overflow.
        self._half = "bf16" if "BF16" in capabilities() else None
        calibrated = not self.exports.model.manifest.architecture.hub
        has = {"int8": calibrated and _has_vnni(), "half": bool(self._half), "fp32": True}
        self.precisions = tuple(name for name, present in has.items() if present)

    def project(
        self,
        output: str,
        maps: np.ndarray,
        numbers: np.ndarray,
        camera: Camera,
        size: tuple[int, int],
    ) -> np.ndarray:
        if output == "points" or size[0] <= maps.shape[2]:
            return super().project(output, maps, numbers, camera, size)
        # OpenCV upsamples several times as fast as the graph does.
        cells = super().project(output, maps, numbers, camera, (maps.shape[2], maps.shape[1]))
        pixels = cv2.resize(cells, size)
        if not np.isfinite(cells).all():  # Inf and NaN do not interpolate.
            nearest = cv2.resize(cells, size, interpolation=cv2.INTER_NEAREST_EXACT)
            np.copyto(pixels, nearest, where=~np.isfinite(pixels))
        return pixels

    def load_encode(self, grid: Grid, precision: str) -> tuple[Runner, Sequence[np.ndarray]]:
        exported = "int8" if precision == "int8" else "fp32"
        runner, folder = OpenVinoRunner.from_cache(
            (self.exports.key, grid, exported),
            lambda: self.exports.encode(grid, exported, resize=False) / "encode.onnx",
            self._half if self._half and precision != "fp32" else "f32",
            self.settings.threads,
        )
        return runner, read_answers(folder / "encode.npz")

    def load_project(self, output: str) -> tuple[Runner, Sequence[np.ndarray]]:
        graph = self.exports.common / f"{output}.onnx"
        runner = OpenVinoRunner.compile(graph, "f32", self.settings.threads)
        return runner, read_answers(graph.with_suffix(".npz"))


BACKEND = CpuBackend
