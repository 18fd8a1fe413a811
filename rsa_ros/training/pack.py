"""A model folder that holds all it needs, for a robot without a network."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from rsa_ros.errors import InputError
from rsa_ros.hub import fetch, text_encoder_weights, weights_of
from rsa_ros.model.loading import stored
from rsa_ros.model_folder import ModelFolder
from rsa_ros.training.store import check_free, write_model


def _encoder_of(model: ModelFolder) -> Path:
    return text_encoder_weights(model.manifest.text_encoder, model.path).parent


def _write(model: ModelFolder, out: Path, **links: str) -> None:
    manifest = model.manifest
    fetch(manifest.backbone, model.path, "preprocessor_config.json")
    local = replace(
        manifest,
        backbone=str(weights_of(manifest.backbone, model.path).parent),
        text_encoder=str(_encoder_of(model)),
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
        links = {"partner": larger.manifest.partner}
        if _encoder_of(larger).samefile(_encoder_of(model)):
            links["text_encoder"] = "../text_encoder"
        _write(larger, out / inner, **links)
    _write(model, out, accurate=inner)
