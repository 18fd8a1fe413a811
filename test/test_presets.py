"""The accurate preset's own network, and model folders of earlier formats."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from rsa_ros import DepthEstimator
from rsa_ros.cli.main import main
from rsa_ros.errors import BackendError
from rsa_ros.model_folder import ModelFolder
from rsa_ros.runtime import exports

SMALL, BASE = "facebook/dinov2-small", "facebook/dinov2-base"


def test_the_larger_network_matches_its_reference_and_the_smaller(base_backbone, estimator, photo):
    larger = DepthEstimator(backend="cpu", preset="accurate")
    reference = DepthEstimator(backend="torch", preset="accurate", precision="fp32")(*photo).depth
    assert (larger.setup["backbone"], estimator.setup["backbone"]) == (BASE, SMALL)
    assert np.abs(larger(*photo).depth / reference - 1).mean() < 0.04
    shapes = np.log([reference.ravel(), estimator(*photo).depth.ravel()])
    assert np.corrcoef(shapes)[0, 1] > 0.9


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["torch", "tensorrt"])
def test_a_gpu_follows_the_cpu_through_a_stream(base_backbone, photo, backend):
    pytest.importorskip(backend)
    gpu = DepthEstimator(backend=backend)
    cpu = DepthEstimator(backend="cpu", preset="accurate", precision="fp32")
    for number in range(6):
        rgb = np.roll(photo[0], 9 * number, 1)
        ours, theirs = (each(rgb, photo[1], stamp=number / 30).depth for each in (gpu, cpu))
        assert np.abs(ours / theirs - 1).mean() < 0.01
    assert (gpu.setup["backbone"], gpu.setup["precision"]) == (BASE, "half")


def test_a_robot_that_cannot_download_it_uses_the_smaller(photo, tmp_path, monkeypatch, caplog):
    def download(name, _):
        if not online:
            raise BackendError(f"the model hub did not give {name}")

    def backbone():
        return DepthEstimator(backend="torch", preset="accurate").setup["backbone"]

    monkeypatch.setenv("RSA_CACHE", str(tmp_path))
    monkeypatch.setattr(exports, "weights_of", download)
    online = False
    assert backbone() == SMALL and BASE in caplog.text and "less accurate" in caplog.text
    online = True
    assert backbone() == BASE
    online = False
    assert backbone() == BASE  # A warm cache asks nothing of the hub.


def test_a_gauge_is_not_read_in_a_finer_view_than_it_was_fitted_to(photo, tmp_path):
    model = ModelFolder()
    finer = replace(model.manifest.architecture, tokens=1000)
    replace(model.manifest, architecture=finer, accurate="").save(tmp_path)

    def depths(weights):
        save_file(weights, tmp_path / "weights.safetensors")
        return [
            DepthEstimator(model=tmp_path, backend="torch", preset=preset)(*photo).depth
            for preset in ("fast", "accurate")
        ]

    weights = model.arrays()
    coarse, fine = depths(weights)
    bare_coarse, bare_fine = depths({k: v for k, v in weights.items() if "gauge." not in k})
    assert not np.array_equal(coarse, bare_coarse, equal_nan=True)
    np.testing.assert_array_equal(fine, bare_fine)


def test_a_partner_deepens_the_scene_and_keeps_its_size(photo, tmp_path):
    model = ModelFolder()
    pair = shutil.copytree(model.path, tmp_path / "one", ignore=shutil.ignore_patterns("accurate"))
    shutil.copytree(pair, pair / "twin")
    replace(model.manifest, accurate="").save(pair / "twin")
    replace(model.manifest, accurate="", partner="twin").save(pair)
    alone, paired = (
        np.log(DepthEstimator(model=folder, backend="torch", preset="fast")(*photo).depth)
        for folder in (pair / "twin", pair)
    )
    assert paired.std() / alone.std() == pytest.approx(1.02, abs=0.008)
    assert paired.mean() == pytest.approx(alone.mean(), abs=0.004)


def test_pack_holds_both_networks_unless_told(base_backbone, tmp_path):
    assert main(["pack", "--out", str(tmp_path / "both")]) == 0
    inner = ModelFolder((tmp_path / "both").rename(tmp_path / "moved")).in_preset("accurate")
    assert (inner.path / inner.manifest.backbone / "model.safetensors").stat().st_size > 300e6
    assert inner.partner.path == (tmp_path / "moved").resolve()
    (encoder,) = (tmp_path / "moved").rglob("text_encoder")
    assert (inner.path / inner.manifest.text_encoder).samefile(encoder)
    assert main(["pack", "--out", str(tmp_path / "one"), "--preset", "fast"]) == 0
    one = ModelFolder(tmp_path / "one")
    assert one.in_preset("accurate") is one and not (one.path / "accurate").exists()
    assert one.tokens("accurate") == one.tokens("fast")


def test_a_hub_model_is_itself_in_every_preset(tiny_hub_model):
    model = ModelFolder(tiny_hub_model)
    assert model.in_preset("accurate") is model


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_format_opens(estimator, photo, tmp_path, version):
    folder = shutil.copytree(estimator.model.path, tmp_path / "model")
    manifest = json.loads((folder / "model.json").read_text())
    fields = list(manifest["architecture"].items())[: 5 if version == 1 else -1]
    for name in ("accurate", "preset")[: 3 - version]:
        del manifest[name]
    manifest |= {"architecture": dict(fields), "format_version": version}
    (folder / "model.json").write_text(json.dumps(manifest))
    weights = {
        name: array[:5] if name.startswith("text.layers.4") else array
        for name, array in load_file(folder / "weights.safetensors").items()
        if not name.startswith(("gauge.", "words.", "text.known"))
    }
    save_file(weights, folder / "weights.safetensors")
    old = DepthEstimator(model=folder, backend="torch", preset="accurate")
    assert (old.setup["backbone"], old.tokens) == (SMALL, 1000)
    assert np.median(old(*photo).depth / estimator(*photo).depth) == pytest.approx(1, abs=0.2)
    assert old.text("a kitchen").typical_depth < old.text("a motorway").typical_depth
