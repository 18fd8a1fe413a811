"""The shipped model on the data that RSA_DATA names."""

import json

import numpy as np
import pytest

from rsa_ros import DepthEstimator
from rsa_ros.bags.reader import Bag
from rsa_ros.cli.main import main
from rsa_ros.training.run import training_split

pytestmark = pytest.mark.data


def evaluate(tmp_path, path, *options):
    assert (
        main(["eval", str(path), "--preset", "fast", "--json", str(tmp_path / "s.json"), *options])
        == 0
    )
    return json.loads((tmp_path / "s.json").read_text())


def test_nyu_and_kitti(data, tmp_path):
    sets = evaluate(tmp_path, data / "frames", "--dataset", "nyu", "--dataset", "kitti")["sets"]
    nyu, kitti = sets["nyu"]["methods"], sets["kitti"]["methods"]
    assert nyu["all"]["delta1"] >= 0.88 and nyu["all"]["abs_rel"] <= 0.11
    assert kitti["all"]["delta1"] >= 0.83
    assert nyu["text"]["abs_rel"] < 0.81 * nyu["global"]["abs_rel"]
    assert nyu["text"]["delta1"] > nyu["global"]["delta1"]
    for scores in (nyu, kitti):
        assert scores["all"]["delta1"] >= scores["image"]["delta1"] - 0.005
    assert 0.85 <= nyu["all"]["coverage"] <= 0.95


@pytest.mark.parametrize(
    ("name", "frames"), [("desk", 120), ("cabinet", 58), ("street", 60), ("marker.bag", 1)]
)
def test_each_bag_replays_with_no_option(data, tmp_path, name, frames):
    assert main(["replay", str(data / "bags" / name), "--out", str(tmp_path / "out")]) == 0
    with Bag(tmp_path / "out") as bag:
        assert bag.counts["/metric_depth"] == bag.counts["/metric_depth/points"] == frames


@pytest.mark.parametrize(("name", "frames"), [("desk", 60), ("cabinet", 58), ("street", 60)])
def test_each_bag_evaluates_with_no_option(data, tmp_path, name, frames):
    summary = evaluate(tmp_path, data / "bags" / name)
    assert summary["frames"] == frames and summary["methods"]["all"]["delta1"] >= 0.75


def test_the_accurate_preset_on_nyu(data, base_backbone, tmp_path):
    summary = evaluate(tmp_path, data / "frames", "--dataset", "nyu", "--preset", "accurate")
    assert summary["methods"]["all"]["delta1"] >= 0.91


@pytest.mark.parametrize("name", ["desk", "cabinet"])
def test_the_accurate_preset_on_other_cameras(data, base_backbone, tmp_path, name):
    summary = evaluate(tmp_path, data / "bags" / name, "--preset", "accurate")
    assert summary["methods"]["all"]["delta1"] >= 0.8


def test_the_cheapest_precision_keeps_a_streets_scale(data, base_backbone):
    streets = [
        entry.load()[:2] for entry in training_split(data / "frames")[1] if entry.dataset == "kitti"
    ]
    cheap, exact = (
        [estimator.perceive(*street).opinion.mean[0] for street in streets]
        for estimator in (
            DepthEstimator(backend="cpu", preset="accurate"),
            DepthEstimator(backend="torch", preset="accurate", precision="fp32"),
        )
    )
    assert abs(np.mean(np.subtract(cheap, exact))) < 0.008
