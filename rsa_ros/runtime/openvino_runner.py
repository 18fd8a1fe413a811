"""Compiles and runs a graph on the CPU with OpenVINO."""

from __future__ import annotations

import io
import sys
import threading
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from rsa_ros.errors import BackendError
from rsa_ros.runtime.cache import cached


@cache
def _openvino() -> Any:
    # Importing OpenVINO imports its model converter, which reports to an analytics service.
    converter = "openvino.tools.ovc"
    blocked = converter not in sys.modules
    sys.modules.setdefault(converter, None)  # type: ignore[arg-type]
    try:
        import openvino
    finally:
        if blocked:
            del sys.modules[converter]
    return openvino


@cache
def _core() -> Any:
    return _openvino().Core()


def capabilities() -> list[str]:
    return _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def processor() -> str:
    return _core().get_property("CPU", "FULL_DEVICE_NAME").strip()


def _options(floats: str, threads: int) -> dict[str, Any]:
    return {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": floats,
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,  # The robot's other nodes need the cores too.
    }


class OpenVinoRunner:
    def __init__(self, compiled: Any, weights: object = None) -> None:
        self._weights = weights  # The compiled model points into it.
        self._request = compiled.create_infer_request()
        self._lock = threading.Lock()

    @classmethod
    def compile(cls, graph: Path, floats: str, threads: int) -> OpenVinoRunner:
        return cls(_core().compile_model(graph, "CPU", _options(floats, threads)))

    @classmethod
    def from_cache(
        cls, key: object, graph: Callable[[], Path], floats: str, threads: int
    ) -> tuple[OpenVinoRunner, Path]:
        """For a large graph: loading its compiled form takes less time and memory."""
        options = _options(floats, threads)

        def build(folder: Path) -> None:
            source = graph()
            model = _core().read_model(source)
            # Folds quantise and dequantise pairs into the form that gets integer kernels.
            import_module("openvino._offline_transformations").apply_moc_transformations(
                model, cf=False
            )
            blob = io.BytesIO()
            _core().compile_model(model, "CPU", options).export_model(blob)
            (folder / "compiled").write_bytes(blob.getbuffer())
            for answers in source.parent.glob(f"{source.stem}.npz"):
                (folder / answers.name).write_bytes(answers.read_bytes())

        machine = _openvino().__version__, processor(), capabilities()
        folder = cached("openvino", (key, machine, options), build)
        # Mapped, so that weights that are never read, like most words', take no memory.
        blob = _openvino().Tensor(np.memmap(folder / "compiled", np.uint8, "c"), shared_memory=True)
        return cls(_core().import_model(blob, "CPU", options), blob), folder

    def __call__(self, **inputs: np.ndarray) -> list[np.ndarray]:
        with self._lock:
            try:
                for name, array in inputs.items():
                    shared = _openvino().Tensor(
                        np.require(array, requirements=["C", "W"]), shared_memory=True
                    )
                    self._request.set_tensor(name, shared)
                self._request.infer(share_outputs=True)
            except RuntimeError as error:
                raise BackendError(f"OpenVINO failed: {' '.join(str(error).split())}") from error
            return [tensor.data.copy() for tensor in self._request.output_tensors]
