"""Writing a model folder. The manifest comes last, so a folder is a whole model or none."""

from __future__ import annotations

import hashlib
import shutil
from dataclasses import replace
from pathlib import Path

from safetensors.torch import save

from rsa_ros.errors import InputError
from rsa_ros.files import write_atomically
from rsa_ros.model.loading import Parts
from rsa_ros.model_folder import MANIFEST, WEIGHTS, Manifest

_PRETRAINED = ("backbone", "text_encoder")


def check_free(out: Path) -> None:
    """Refuse a folder where a model would overwrite something. An unfinished run's is free."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; --out names a folder")
    unfinished = any(out.glob("checkpoint-*.safetensors"))
    for name in (MANIFEST,) if unfinished else (MANIFEST, WEIGHTS, "config.json", *_PRETRAINED):
        if (out / name).exists():
            raise InputError(f"{out} already holds another model's {name}; choose another --out")


def checkpoint_of(out: Path, *run: object) -> Path:
    """Only the same run resumes from a checkpoint."""
    out.mkdir(parents=True, exist_ok=True)
    return out / f"checkpoint-{hashlib.sha256(repr(run).encode()).hexdigest()[:8]}.safetensors"


def copy_pretrained(source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    weights = "*.safetensors" if any(source.glob("*.safetensors")) else "pytorch_model*.bin"
    for pattern in (weights, "*.json", "*.txt", "*.model"):
        for file in source.glob(pattern):
            shutil.copy2(file, target)


def write_model(out: Path, manifest: Manifest, parts: Parts, beside: Path, **links: str) -> None:
    """A backbone or text encoder in a local folder is copied, so that the model can be moved.

    Other models are not, so the manifest's links to them are dropped. `links` are the manifest's
    fields that name what is already in place.
    """
    for name in _PRETRAINED:
        if name not in links and (source := beside / getattr(manifest, name)).is_dir():
            copy_pretrained(source, out / name)
            links[name] = name
    manifest = replace(manifest, **{"accurate": "", "partner": ""} | links)  # type: ignore[arg-type]
    tensors = {f"{p}.{k}": v.contiguous() for p, state in parts.items() for k, v in state.items()}
    write_atomically(out / WEIGHTS, save(tensors))
    manifest.save(out)
