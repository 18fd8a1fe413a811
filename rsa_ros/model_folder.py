"""A model on disk: one JSON manifest and one safetensors file."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from rsa_ros.errors import InputError
from rsa_ros.files import write_atomically
from rsa_ros.grid import PRESET_TOKENS
from rsa_ros.hub import locate, read_json, weights_of
from rsa_ros.installed import shared_folder
from rsa_ros.processor import Processor

# Each format only adds to the last. 2: `preset`, and `hub` to `prompt`. 3: `accurate`, `partner`,
# `tokens`, and the weights of `gauge`, `words` and `text.known`.
FORMAT_VERSION = 3
MANIFEST = "model.json"
WEIGHTS = "weights.safetensors"
_TEXT_PARTS = ("text.", "words.")


@dataclass(frozen=True)
class Architecture:
    taps: list[int] = field(default_factory=lambda: [3, 6, 9, 12])  # Layers the decoder reads.
    rank: int = 16  # Of the change to the backbone's weights.
    frozen_layers: int = 3
    width: int = 128
    concepts: int = 0  # How many of iDisc's concepts; 0 for a plain convolutional decoder.
    hub: bool = False  # The backbone is a whole depth model, and the fields above do not apply.
    metric: bool = True  # The network has an opinion about scale.
    imagenet: bool = False  # A hub model takes ImageNet's normalisation in place of its own.
    paper: bool = False  # The text head gives scale and shift for the network's raw output.
    context: int = 0  # Learned tokens before each sentence.
    bins: int = 0  # Depths that patches vote for, in place of the decoder's depth.
    prompt: int = 0  # The side of a learned patch of pixels.
    tokens: int = PRESET_TOKENS["accurate"]  # In that preset.


@dataclass(frozen=True)
class Manifest:
    backbone: str = "facebook/dinov2-small"  # A hub name, or a folder.
    text_encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    architecture: Architecture = field(default_factory=Architecture)
    preset: str = ""  # The one that it was fitted in, if only one.
    accurate: str = ""  # The folder, inside this one, of the model to run in that preset.
    partner: str = ""  # The folder of a model whose answer is averaged with this one's.
    # Log typical depth and spread: over all scenes, and the best single pair for each data set.
    prior_mean: list[float] = field(default_factory=list)
    prior_sigma: list[float] = field(default_factory=list)
    best_pairs: dict[str, list[float]] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Any] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, folder: Path) -> Manifest:
        if not (folder / WEIGHTS).is_file():
            raise InputError(f"{folder} is no whole model: {folder / WEIGHTS} is missing")
        stored = read_json(folder / MANIFEST)
        try:
            if (version := stored.pop("format_version")) not in range(1, FORMAT_VERSION + 1):
                raise ValueError(f"it has format {version}; upgrade rsa_ros")
            return cls(architecture=Architecture(**stored.pop("architecture")), **stored)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{folder / MANIFEST} cannot be read: {error}") from error

    def save(self, folder: Path) -> None:
        write_atomically(folder / MANIFEST, json.dumps(asdict(self), indent=2).encode() + b"\n")


class ModelFolder:
    """One of ours, or a `transformers` depth model with the built-in model's text head."""

    def __init__(self, name: str | Path = "") -> None:
        self.name = locate(name or shared_folder("models"))
        self.path = Path(self.name)
        if (self.path / MANIFEST).is_file():
            self.manifest = Manifest.read(self.path)
            return
        if self.path.is_dir() and not (self.path / "config.json").is_file():
            raise InputError(f"{name} is no model folder: {self.path / MANIFEST} is missing")
        self.path = shared_folder("models")
        self.manifest = replace(
            Manifest.read(self.path),
            backbone=self.name,
            architecture=Architecture(hub=True, metric=False),
            accurate="",
            training={},
            scores={},
        )

    def in_preset(self, preset: str) -> ModelFolder:
        inner = self.manifest.accurate if preset == "accurate" else ""
        return ModelFolder(self.path / inner) if inner else self

    @cached_property
    def partner(self) -> ModelFolder | None:
        if not self.manifest.partner:
            return None
        partner = ModelFolder(self.path / self.manifest.partner)
        if partner.manifest.partner or not partner.manifest.architecture.metric:
            raise InputError(f"{partner.name} is no partner: it has one, or no scale of its own")
        return partner

    @cached_property
    def processor(self) -> Processor:
        return Processor.of(self.manifest.backbone, self.path)

    def tokens(self, preset: str) -> int:
        design = self.manifest.architecture
        if design.hub:
            return self.processor.tokens(preset)
        return design.tokens if preset == "accurate" else PRESET_TOKENS[preset]

    def network_digest(self) -> str:
        """Changes whenever the network's graph would."""
        manifest = self.manifest
        facts: list[object] = [self.partner.network_digest()] if self.partner else []
        design = replace(manifest.architecture, paper=False, context=0)
        if design.hub:
            facts = [self.processor, manifest.prior_mean, manifest.prior_sigma]
            facts.append(weights_of(manifest.backbone, self.path).stat().st_mtime_ns)
        return self._digest(
            ("network.", "gauge.", "doubt.", "ranges."), manifest.backbone, design, *facts
        )

    def text_digest(self) -> str:
        """Changes whenever the text's graph would."""
        return self._digest(_TEXT_PARTS, self.manifest.text_encoder)

    def _digest(self, parts: tuple[str, ...], pretrained: str, *facts: object) -> str:
        files = sorted((self.path / pretrained).glob("*.*"))
        stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        digest = hashlib.sha256(repr((pretrained, stamps, facts)).encode())
        for key, array in sorted(self.arrays().items()):
            if key.startswith(parts):
                digest.update(key.encode() + array.tobytes())
        return digest.hexdigest()

    def arrays(self) -> dict[str, np.ndarray]:
        """The stored weights, each under its part's name. A bare hub model has the text's alone."""
        try:
            arrays = load_file(self.path / WEIGHTS)
        except SafetensorError as error:
            raise InputError(f"{self.path / WEIGHTS} is damaged: {error}") from error
        metric = self.manifest.architecture.metric
        return {
            key: array for key, array in arrays.items() if metric or key.startswith(_TEXT_PARTS)
        }
