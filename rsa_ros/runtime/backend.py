"""What every backend does: hand out checked runners for the graphs."""

from __future__ import annotations

import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from rsa_ros.camera import Camera
from rsa_ros.errors import BackendError
from rsa_ros.grid import Grid
from rsa_ros.model_folder import ModelFolder
from rsa_ros.runtime import check
from rsa_ros.runtime.exports import Exports
from rsa_ros.settings import Settings

log = logging.getLogger(__name__)

# Named inputs to outputs, which belong to the caller. An input named `rays` is never changed in
# place, so a runner may keep its copy while it is handed the same array. A GPU's runner also takes
# a chore, which it does while the device works.
Runner = Callable[..., Sequence[np.ndarray]]
Chore = Callable[[], None]
_ENCODERS_KEPT = 2


class Backend(ABC):
    name: str
    on_gpu: bool  # A GPU resizes the picture in its graph; a CPU does so faster outside.
    precisions: tuple[str, ...]  # The fastest first.

    def __init__(self, model: ModelFolder, settings: Settings) -> None:
        self._named, self.settings = model, settings
        self.precision = settings.precision
        self.ready_since = 0.0  # On the monotonic clock; Inf while an encoder is being built.
        self._encoders: dict[Grid, Runner] = {}
        self._projectors: dict[str, Runner] = {}

    @cached_property
    def preset(self) -> str:
        usual = self._named.manifest.preset or ("accurate" if self.on_gpu else "fast")
        return usual if self.settings.preset == "auto" else self.settings.preset

    @cached_property
    def exports(self) -> Exports:
        """Not found in advance: a backend that is passed over must not download its model."""
        return Exports.in_preset(self._named, self.preset)

    @abstractmethod
    def load_encode(self, grid: Grid, precision: str) -> tuple[Runner, Sequence[np.ndarray]]:
        """A runner, and the reference's answers on the probe picture."""

    @abstractmethod
    def load_project(self, output: str) -> tuple[Runner, Sequence[np.ndarray]]:
        """A runner, and the reference's answers on the probe maps."""

    def encode(self, rgb: np.ndarray, grid: Grid, meanwhile: Chore) -> Sequence[np.ndarray]:
        """`meanwhile` is work for the host, which is called only if that would be idle."""
        if self.on_gpu:
            return self.encoder(grid)(meanwhile, image=rgb[None])
        return self.encoder(grid)(image=grid.shrink(rgb)[None])

    def project(
        self,
        output: str,
        maps: np.ndarray,
        numbers: np.ndarray,
        camera: Camera,
        size: tuple[int, int],
    ) -> np.ndarray:
        return self.projector(output)(maps=maps, numbers=numbers, rays=camera.rays(*size))[0]

    def encoder(self, grid: Grid) -> Runner:
        if grid not in self._encoders:
            if len(self._encoders) == _ENCODERS_KEPT:
                del self._encoders[next(iter(self._encoders))]
            self.ready_since = math.inf
            try:
                self._encoders[grid] = self._checked_encoder(grid)
            finally:
                self.ready_since = time.monotonic()
        return self._encoders[grid]

    def projector(self, output: str) -> Runner:
        if output not in self._projectors:
            runner, reference = self.load_project(output)
            if not check.project_error(runner(**check.project_probe()), reference) < 0.01:
                raise BackendError(
                    f"{self.name} miscomputes the {output} graph; use another backend"
                )
            self._projectors[output] = runner
        return self._projectors[output]

    def _checked_encoder(self, grid: Grid) -> Runner:
        asked = self.settings.precision
        if asked not in ("auto", *self.precisions):
            raise BackendError(
                f"{self.name} has no {asked} here; use {' or '.join(self.precisions)}"
            )
        for precision in self.precisions if asked == "auto" else (asked,):
            runner, reference = self.load_encode(grid, precision)
            error = check.encode_error(
                runner(image=check.probe_picture(grid, self.on_gpu)), reference
            )
            if error <= check.TOLERANCE[precision]:
                self.precision = precision
                return runner
            log.warning("%s in %s is %.1f %% off the reference", self.name, precision, 100 * error)
        raise BackendError(
            f"{self.name} does not match the reference; use another backend or version"
        )


def read_answers(path: Path) -> list[np.ndarray]:
    with np.load(path) as stored:
        return list(stored.values())


def _has_gpu() -> bool:
    """Asks the driver, which is far cheaper than importing PyTorch."""
    return any(Path(device).exists() for device in ("/dev/nvidiactl", "/dev/nvmap", "/dev/dxg"))


def open_backend(model: ModelFolder, settings: Settings) -> Backend:
    def start(name: str) -> Backend:
        try:
            return import_module(f"rsa_ros.runtime.{name}_backend").BACKEND(model, settings)
        except ImportError as error:
            extra = "[tensorrt]" if name == "tensorrt" else ""
            raise BackendError(
                f"the {name} backend cannot start ({error}); run `pip install '.{extra}'` "
                "in the rsa_ros folder, or use backend auto"
            ) from error

    if settings.backend != "auto":
        return start(settings.backend)
    for name in ("tensorrt", "torch") if _has_gpu() else ():
        try:
            if find_spec(name) and (backend := start(name)).on_gpu:
                return backend
        except BackendError as error:
            log.warning("%s", error)
    return start("cpu")
