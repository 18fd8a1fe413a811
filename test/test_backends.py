import os
import sys
import threading
import time

import numpy as np
import pytest
import torch

from rsa_ros import DepthEstimator
from rsa_ros.errors import BackendError
from rsa_ros.grid import Grid
from rsa_ros.hub import weights_of
from rsa_ros.model.backbone import Backbone
from rsa_ros.model.graphs import Encode
from rsa_ros.model.layers import AdaptedLinear
from rsa_ros.model.quantise import QuantisedLinear
from rsa_ros.runtime import check
from rsa_ros.runtime.cache import cached


@pytest.fixture(scope="module")
def reference(photo):
    return DepthEstimator(backend="torch", preset="fast", precision="fp32")(*photo)


def test_the_folded_backbone_is_dinov2(tmp_path):
    from transformers import AutoModel

    folder = weights_of("facebook/dinov2-small", tmp_path).parent
    pixels = torch.rand(1, 3, 518, 518, generator=torch.manual_seed(0))
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    with torch.no_grad():
        theirs = AutoModel.from_pretrained(folder)((pixels - mean) / std, output_hidden_states=True)
        (ours,) = Backbone(folder, [12], 4, 0)(pixels - 0.5)
    assert torch.allclose(
        ours, torch.nn.functional.layer_norm(theirs.hidden_states[-1], (384,)), atol=0.01
    )


@pytest.mark.parametrize("largest", [1, 5, 100])
def test_a_few_large_channels_do_not_coarsen_int8(largest):
    torch.manual_seed(0)
    layer, x = AdaptedLinear(torch.randn(64, 512), torch.randn(64), 0), torch.randn(1, 400, 512)
    x[0, :4, :3] = 3 * largest  # As in DINOv2, a few tokens hold them.
    error = QuantisedLinear(layer, *x[0].aminmax(dim=0))(x) - layer(x)
    assert error.std() < 0.02 * layer(x)[0, 4:].std()


@pytest.mark.parametrize(
    ("backend", "precision", "tolerance"),
    [
        ("cpu", "fp32", 0.002),
        ("cpu", "auto", 0.04),
        pytest.param("torch", "half", 0.01, marks=pytest.mark.gpu),
        pytest.param("tensorrt", "half", 0.01, marks=pytest.mark.gpu),
        pytest.param("tensorrt", "fp32", 0.003, marks=pytest.mark.gpu),
    ],
)
def test_each_backend_matches_the_reference(photo, reference, backend, precision, tolerance):
    if backend == "tensorrt":
        pytest.importorskip(backend)
    estimator = DepthEstimator(backend=backend, preset="fast", precision=precision)
    estimator(photo[0][::-1], photo[1])  # A replayed graph must not repeat its first frame.
    result = estimator(*photo)
    assert np.abs(result.depth / reference.depth - 1).mean() < tolerance
    assert np.nanmean(np.abs(result.points - reference.points)) < 3 * tolerance
    assert np.abs(result.confidence - reference.confidence).mean() < 0.02


def test_the_gpu_graph_agrees_with_the_cpus_in_mixed_precision(estimator, photo):
    grid = Grid(6, 8)
    with torch.no_grad():
        mixed = Encode(estimator.model, grid, "half", True)(torch.tensor(photo[0])[None])
        full = Encode(estimator.model, grid, "fp32", False)(
            torch.tensor(grid.shrink(photo[0]))[None]
        )
    assert (
        check.encode_error(*([part.numpy() for part in answers] for answers in (mixed, full)))
        < 0.01
    )


@pytest.mark.parametrize("fault", [1.3, np.nan])
def test_a_wrong_engine_is_replaced_in_fp32_or_refused(photo, monkeypatch, fault):
    backend, grid = DepthEstimator(backend="cpu").backend, Grid(18, 24)
    runner, answers = backend.load_encode(grid, "fp32")
    wrong = {"half"}

    def load(grid, precision):
        factor = fault if precision in wrong else 1
        return lambda image: [part * factor for part in runner(image=image)], answers

    monkeypatch.setattr(backend, "load_encode", load)
    backend.precisions = ("half", "fp32")
    backend.encoder(grid)
    assert backend.precision == "fp32"
    wrong.add("fp32")
    backend._encoders.clear()
    with pytest.raises(BackendError, match="does not match"):
        backend.encoder(grid)


def test_a_named_backend_never_falls_back(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    with pytest.raises(BackendError, match=r"\[tensorrt\]"):
        DepthEstimator(backend="tensorrt")


@pytest.fixture
def builds(tmp_path, monkeypatch):
    monkeypatch.setenv("RSA_CACHE", str(tmp_path / "cache"))
    count = []

    def build(folder):
        count.append(1)
        time.sleep(0.05)
        (folder / "engine").write_bytes(b"engine")

    return count, build


def test_the_cache_builds_once_for_each_key(builds):
    count, build = builds
    threads = [threading.Thread(target=cached, args=("e", 1, build)) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert len(count) == 1
    assert cached("e", 2, build) != cached("e", 1, build) and len(count) == 2


@pytest.mark.parametrize("damage", [os.remove, lambda path: path.write_bytes(b"enginE")])
@pytest.mark.parametrize("name", ["engine", "checksums"])
def test_a_damaged_cache_is_rebuilt(builds, damage, name):
    count, build = builds
    damage(cached("e", 1, build) / name)
    assert (cached("e", 1, build) / "engine").read_bytes() == b"engine" and len(count) == 2


def test_an_interrupted_build_leaves_nothing_to_trust(builds, tmp_path):
    def interrupted(folder):
        builds[1](folder)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("e", 1, interrupted)
    assert not list(tmp_path.rglob("engine"))


def test_an_unwritable_cache_still_works(builds, tmp_path):
    (tmp_path / "cache").touch()
    assert (cached("e", 1, builds[1]) / "engine").exists()


def test_no_network_and_no_cache_is_one_sentence(tmp_path, monkeypatch, photo):
    for name, value in (("RSA_CACHE", tmp_path), ("HF_HUB_CACHE", tmp_path), ("HF_HUB_OFFLINE", 1)):
        monkeypatch.setenv(name, str(value))
    with pytest.raises(BackendError, match=r"facebook/dinov2-small is no folder.*rsa-depth pack"):
        DepthEstimator(backend="cpu")(*photo)
