"""A model folder that holds all it needs, for a robot without a network."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from rsa_ros.errors import InputError
from rsa_ros.hub import fetch, text_encoder_weights, weights_of
from rsa_ros.model.loading import stored
from rsa_ros.model_folder import ModelFolder
from rsa_ros.training.store import check_free, write_model


def _write(model: ModelFolder, out: Path, **links: str) -> None:
    manifest = model.manifest
    fetch(manifest.backbone, model.path, "preprocessor_config.json")
    local = replace(
        manifest,
        backbone=str(weights_of(manifest.backbone, model.path).parent),
        text_encoder=str(text_encoder_weights(manifest.text_encoder, model.path).parent),
    )
    write_model(out, local, stored(model), model.path, **links)


def pack(model: ModelFolder, out: Path, preset: str) -> None:
    """With the `fast` preset, a model for `accurate` is left out."""
    if model.partner:
        raise InputError(f"{model.path} is a part of {model.partner.path}; pack that")
    inner = "accurate" if model.manifest.accurate and preset != "fast" else ""
    if inner:
        check_free(out / inner)
        larger = model.in_preset("accurate")
        _write(larger, out / inner, partner=larger.manifest.partner)
    _write(model, out, accurate=inner)
