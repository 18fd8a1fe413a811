import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
import transformers
from hub_models import ARCHITECTURES, save_model
from safetensors.torch import load_file, save_file

from rsa_ros import DepthEstimator
from rsa_ros.cli.main import main
from rsa_ros.errors import InputError
from rsa_ros.grid import Grid
from rsa_ros.model.export import export_encode
from rsa_ros.model_folder import ModelFolder
from rsa_ros.runtime.tensorrt_builder import build_engine


@pytest.fixture(scope="module", params=ARCHITECTURES)
def folder(request, tmp_path_factory):
    return save_model(request.param, tmp_path_factory.mktemp(request.param))


@pytest.fixture(scope="module")
def anything(tiny_hub_model):
    return DepthEstimator(model=tiny_hub_model, backend="cpu")


def test_the_cpu_runtime_gives_what_transformers_does(folder, photo):
    estimator = DepthEstimator(model=folder, backend="cpu", preset="accurate", precision="fp32")
    percept, grid = estimator.perceive(*photo), Grid.fit(4 / 3, estimator.tokens)
    (low, mean), relative = percept.raw, percept.maps[0]

    # Random weights magnify the difference between two ways of resizing, so it is done our way.
    size = estimator.model.processor.input_size(grid)
    picture = cv2.resize(grid.shrink(photo[0]).astype("f4"), size)
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    if processor.do_resize:
        assert processor(photo[0], return_tensors="pt").pixel_values.shape[2:] == size[::-1]
    inputs = processor(picture, do_resize=False, return_tensors="pt")
    with torch.no_grad():
        output = transformers.AutoModelForDepthEstimation.from_pretrained(folder)(**inputs)
    theirs = cv2.resize(output.predicted_depth[0].numpy(), relative.shape[::-1])
    if "metric" in folder.name or "dinov2" in folder.name:
        theirs = 1 / theirs
    assert np.abs(low + (mean - low) * relative - theirs).mean() < 0.01 * theirs.std()


def test_a_real_engine_builds_in_half_precision(folder, tmp_path):
    trt = pytest.importorskip("tensorrt_rtx")
    export_encode(ModelFolder(folder), tmp_path, Grid(6, 8), "half", resize=True)
    assert len(build_engine(trt, tmp_path / "encode.onnx")) > 10000


def test_without_a_sentence_or_a_source_nothing_is_published(anything, photo):
    result = anything(*photo)
    assert "scene_text" in result.withheld and np.isnan(result.depth).all()
    assert list(result.verdict.opinions) == ["prior"]


def test_a_sentence_gives_the_size(anything, photo):
    room, street = (anything(*photo, text) for text in ("a small bathroom", "a wide city street"))
    assert not room.withheld and np.isfinite(room.depth).all()
    assert 1 < room.typical_depth < 3 and street.typical_depth > 6
    assert 1 / np.mean(1 / room.depth) == pytest.approx(room.typical_depth, rel=0.05)


def test_points_give_the_size_and_it_does_not_outlast_them(anything, photo):
    sized = anything(*photo, "a kitchen")
    points = (
        1.5
        * sized.depth[::40, ::40, None]
        * np.dstack([*photo[1].rays()[:, ::40, ::40], np.ones((12, 16))])
    )
    measured = anything(*photo, points=points, stamp=1.0)
    assert measured.typical_depth == pytest.approx(1.5 * sized.typical_depth, rel=0.05)
    assert not measured.withheld and anything(*photo, stamp=1.5).withheld


def test_a_network_that_sees_nothing_is_withheld(tiny_hub_model, tmp_path, photo):
    folder = shutil.copytree(tiny_hub_model, tmp_path / "dead")
    weights = load_file(folder / "model.safetensors")
    weights["head.conv3.bias"] -= 1e6
    save_file(weights, folder / "model.safetensors")
    estimator = DepthEstimator(model=folder, backend="torch", preset="fast")
    assert "recognises too little" in estimator(*photo, "a kitchen").withheld
    del weights["head.conv3.bias"]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(InputError, match=r"lacks 1 weights, such as head\.conv3\.bias"):
        DepthEstimator(model=folder, backend="torch")(*photo)


def test_what_is_no_depth_model_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    for name in ("models/typo", "/no/such/folder", "typo", "models"):
        with pytest.raises(InputError, match="is no model folder"):
            DepthEstimator(model=name)
    with pytest.raises(InputError, match="dinov2 model, and no Depth Anything"):
        DepthEstimator(model="facebook/dinov2-small")


def test_a_folder_of_format_1_opens_whole(tmp_path, estimator):
    shipped = estimator.model
    shutil.copy(shipped.path / "weights.safetensors", tmp_path)
    design = {"taps": [3, 6, 9, 12], "rank": 16, "frozen_layers": 3, "width": 128, "concepts": 0}
    old = {
        "backbone": "facebook/dinov2-small",
        "text_encoder": "sentence-transformers/all-MiniLM-L6-v2",
        "architecture": design,
        "prior_mean": [1.4, 1.2],
        "prior_sigma": [0.9, 1.7],
        "best_pairs": {"nyu": [0.8, -0.1]},
        "training": {"steps": 7500},
        "scores": {},
        "format_version": 1,
    }
    (tmp_path / "model.json").write_text(json.dumps(old))
    model = ModelFolder(tmp_path)
    assert model.tokens("accurate") == 1000  # Its own finer view, which the shipped one lacks.
    design = replace(model.manifest.architecture, tokens=shipped.tokens("accurate"))
    model.manifest = replace(model.manifest, architecture=design)
    assert model.network_digest() == shipped.network_digest()
    assert (
        model.text_digest() == shipped.text_digest()
        and model.manifest.best_pairs == old["best_pairs"]
    )
    (tmp_path / "model.json").write_text(json.dumps(old | {"format_version": 99}))
    with pytest.raises(InputError, match="upgrade rsa_ros"):
        ModelFolder(tmp_path)


def test_a_packed_model_starts_with_no_network_and_no_cache(
    anything, tiny_hub_model, photo, tmp_path, monkeypatch
):
    expected = anything(*photo, "a kitchen").depth
    assert main(["pack", "--model", str(tiny_hub_model), "--out", str(tmp_path / "packed")]) == 0
    moved = (tmp_path / "packed").rename(tmp_path / "on the robot")
    for name, value in (("RSA_CACHE", tmp_path), ("HF_HUB_CACHE", tmp_path), ("HF_HUB_OFFLINE", 1)):
        monkeypatch.setenv(name, str(value))
    assert np.allclose(
        DepthEstimator(model=moved, backend="cpu")(*photo, "a kitchen").depth, expected
    )
