"""A model's ONNX graphs, exported when first asked for."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import subprocess
import sys
from functools import cached_property
from pathlib import Path

from rsa_ros.errors import BackendError
from rsa_ros.grid import Grid
from rsa_ros.hub import weights_of
from rsa_ros.model_folder import ModelFolder
from rsa_ros.runtime.cache import cached

log = logging.getLogger(__name__)
_PACKAGE = Path(__file__).resolve().parents[1]
_GRAPH_SOURCES = ("model/*.py", "grid.py", "processor.py", "runtime/check.py", "runtime/probe.jpg")


class Exports:
    def __init__(self, model: ModelFolder) -> None:
        self.model = model
        sources = [path for pattern in _GRAPH_SOURCES for path in sorted(_PACKAGE.glob(pattern))]
        code = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
        self.key, self.common_key = (model.network_digest(), code), (model.text_digest(), code)

    @classmethod
    def in_preset(cls, named: ModelFolder, preset: str) -> Exports:
        """Those of the preset's own model, unless a robot without a network lacks its backbone."""
        model = named.in_preset(preset)
        if model is named:
            return cls(named)
        name = model.manifest.backbone
        try:  # Once it has been had, engines are all that a start needs.
            cached("download", (name, model.path), lambda _: weights_of(name, model.path))
        except BackendError as error:
            log.warning("%s; until then the smaller, less accurate network is used", error)
            return cls(named)
        return cls(model)

    @cached_property
    def common(self) -> Path:
        """Holds the project graphs, the text graph and its tokenizer."""
        return self._export("graphs", self.common_key, {})

    def encode(self, grid: Grid, precision: str, resize: bool) -> Path:
        options = {"grid": grid, "precision": precision, "resize": resize}
        return self._export(f"graph-{grid.rows}x{grid.columns}-{precision}", self.key, options)

    def _export(self, name: str, key: object, options: dict[str, object]) -> Path:
        def build(folder: Path) -> None:
            command = [sys.executable, "-m", "rsa_ros.model.export", self.model.name, folder]
            path = os.pathsep.join(
                [str(_PACKAGE.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
            )
            environment = os.environ | {"PYTHONPATH": path}
            done = subprocess.run(
                [*map(str, command), json.dumps(options)],
                capture_output=True,
                text=True,
                env=environment,
                cwd=folder,
            )
            if done.returncode:
                reason = (done.stderr.strip() or f"exit status {done.returncode}").splitlines()[-1]
                raise BackendError(f"the model could not be prepared: {reason}")

        return cached(name, (key, options), build)
