"""A model on disk: one JSON manifest and one safetensors file."""

from __future__ import annotations

import hashlib
import json
import os
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rsa_ros.errors import InputError
from rsa_ros.files import write_atomically
from rsa_ros.tables import read_text

FORMAT_VERSION = 1
MANIFEST = "model.json"
WEIGHTS = "weights.safetensors"


@dataclass(frozen=True)
class Architecture:
    taps: list[int] = field(default_factory=lambda: [3, 6, 9, 12])  # Layers the decoder reads.
    rank: int = 16  # Of the change to the backbone's weights.
    frozen_layers: int = 3
    width: int = 128
    concepts: int = 0  # How many of iDisc's concepts; 0 for a plain convolutional decoder.


@dataclass(frozen=True)
class Manifest:
    backbone: str = "facebook/dinov2-small"  # A hub name, or a folder.
    text_encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    architecture: Architecture = field(default_factory=Architecture)
    # Log typical depth and spread: over all scenes, and the best single pair for each data set.
    prior_mean: list[float] = field(default_factory=list)
    prior_sigma: list[float] = field(default_factory=list)
    best_pairs: dict[str, list[float]] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Any] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    def save(self, folder: Path) -> None:
        write_atomically(folder / MANIFEST, json.dumps(asdict(self), indent=2).encode() + b"\n")


def shared_folder(name: str) -> Path:
    """`models` or `config`: in a checkout, or under the prefix that pip or colcon installed to."""
    package = Path(__file__).resolve().parent
    prefixes = [*package.parents, Path(sys.prefix)]
    prefixes += map(Path, filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)))
    for root in [package.parent, *(prefix / "share/rsa_ros" for prefix in prefixes)]:
        if (root / "package.xml").is_file() and (root / name).is_dir():
            return root / name
    raise InputError(f"this installation of rsa_ros has no {name} folder; install it again")


class ModelFolder:
    def __init__(self, name: str | Path = "") -> None:
        self.path = Path(name).expanduser().resolve() if name else shared_folder("models")
        for file in (MANIFEST, WEIGHTS):
            if not (self.path / file).is_file():
                raise InputError(f"{name} is no model folder: {self.path / file} is missing")
        try:
            stored = json.loads(read_text(self.path / MANIFEST))
            if stored["format_version"] != FORMAT_VERSION:
                raise ValueError(f"it has format {stored['format_version']}; upgrade rsa_ros")
            stored["architecture"] = Architecture(**stored["architecture"])
            self.manifest = Manifest(**stored)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.path / MANIFEST} cannot be read: {error}") from error

    def digest(self) -> str:
        """Changes whenever the model's graphs would."""
        names = self.manifest.backbone, self.manifest.text_encoder
        local = [file for name in names for file in sorted((self.path / name).glob("*.*"))]
        stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in local]
        described = repr((names, stamps, self.manifest.architecture)).encode()
        return hashlib.sha256(described + (self.path / WEIGHTS).read_bytes()).hexdigest()
