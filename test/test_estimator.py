"""The shipped model, through the public API."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from rsa_ros import Camera, DepthEstimator, RsaError
from rsa_ros.training.sentences import TABLE_7


def gap(a, b):
    return np.median(np.abs(np.log(a / b)))


def test_a_result_is_metric_aligned_and_outlives_the_next_call(estimator, photo):
    rgb, camera = photo
    result = estimator(rgb, camera)
    estimator(rgb[:, ::-1], camera, text="a highway")
    assert result.depth.dtype == result.points.dtype == np.float32
    assert np.array_equal(result.depth, estimator(rgb, camera).depth)
    assert (
        1.5 < np.median(result.depth) < 5
        and result.interval[0] < result.typical_depth < result.interval[1]
    )
    rows, columns = np.nonzero(np.isfinite(result.points[..., 2]))
    assert len(rows) > 0.5 * result.depth.size
    assert np.allclose(result.points[rows, columns, 2], result.depth[rows, columns], rtol=1e-4)
    assert np.allclose(
        camera.project(result.points[rows, columns]), np.column_stack([columns, rows]), atol=0.01
    )
    assert (
        result.confidence.shape == (480, 640)
        and 0 < result.confidence.min() <= result.confidence.max() <= 1
    )


@pytest.mark.parametrize("size", [(160, 120), (1280, 960), (3840, 2880)])
def test_any_resolution_gives_the_same_metres(photo, size):
    (rgb, camera), estimator = photo, DepthEstimator(backend="cpu", precision="fp32")
    result = estimator(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA), camera.resized(*size))
    assert result.depth.shape == size[::-1]
    assert gap(result.depth_at(640, 480), estimator(rgb, camera).depth) < (
        0.2 if size[0] < 300 else 0.015
    )


def test_portrait(estimator, photo):
    rgb, camera = photo
    depth = estimator(rgb[:, 140:500], replace(camera, width=360, cx=camera.cx - 140)).depth
    assert gap(depth, estimator(rgb, camera).depth[:, 140:500]) < 0.15


@pytest.mark.parametrize("colour", [(200, 195, 185), (240, 240, 244)])
def test_a_plain_wall_is_a_near_obstacle_and_not_sky(estimator, colour):
    result = estimator(np.full((480, 640, 3), colour, np.uint8), Camera.from_fov(640, 480, 65))
    assert result.depth.max() < 3 and result.interval[1] > 2 * result.interval[0]


@pytest.mark.parametrize("colour", [(150, 190, 235), (120, 170, 230), (170, 200, 240)])
@pytest.mark.parametrize("noise", [0, 3])
def test_a_sky_blue_wall_is_never_a_clear_way(estimator, colour, noise):
    rgb = np.random.default_rng(0).normal(colour, noise, (480, 640, 3)).clip(0, 255)
    result = estimator(rgb.astype(np.uint8), Camera.from_fov(640, 480, 65))
    assert result.withheld or result.depth.max() < 3


@pytest.mark.parametrize("seed", range(6))
def test_a_sky_blue_wall_with_a_picture_on_it_is_seen(estimator, photo, seed):
    rng = np.random.default_rng(seed)
    rgb = rng.normal(rng.uniform([100, 160, 215], [170, 200, 250]), 2, (480, 640, 3)).clip(0, 255)
    row, column = rng.integers(50, 350, 2)
    rgb[row : row + 90, column : column + 120] = cv2.resize(photo[0], (120, 90))
    result = estimator(rgb.astype(np.uint8), Camera.from_fov(640, 480, 65))
    assert not result.withheld and np.isfinite(result.depth).all()


def test_the_papers_table_7(estimator, photo):
    estimator.settings = replace(estimator.settings, scale_from="text")
    *rooms, people, van, highway = (np.median(estimator(*photo, text).depth) for text in TABLE_7)
    assert max(rooms) < min(people, van, highway) and people < highway


def test_places_that_the_data_lacks_and_paraphrases(estimator):
    def metres(text):
        return estimator.text(text).typical_depth

    assert (
        metres("bolts in a crate, seen from above")
        < metres("a kitchen")
        < metres("a large storage depot full of pallets")
    )
    assert (
        gap(metres("a small bathroom with a sink"), metres("the sink of a little washroom")) < 0.2
    )


@pytest.mark.parametrize(
    "text", ["", "   ", "the meeting was postponed", "zxqv 77 plk", "\ud800", "ありがとう"]
)
def test_what_is_no_scene_changes_nothing(estimator, photo, text):
    assert estimator(*photo, text).typical_depth == estimator(*photo).typical_depth


def test_sentences_are_remembered_within_bounds(estimator):
    assert estimator.text("a kitchen") is estimator.text(" a  kitchen\n")
    assert estimator.text("a hall " * 10**6) is estimator.text("a hall " * 10**3)


def test_too_unsure_a_scale_is_withheld_with_advice(estimator, photo):
    estimator.settings = replace(estimator.settings, scale_from="text")
    result = estimator(*photo)
    assert "scene_text" in result.withheld
    assert (
        np.isnan(result.depth).all()
        and np.isnan(result.points).all()
        and not result.confidence.any()
    )


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"rgb": np.zeros((480, 640, 3))}, "uint8"),
        ({"camera": Camera.from_fov(320, 240, 60)}, "640x480.*320x240"),
        ({"points": np.zeros((4, 2))}, "N x 3"),
        ({"floor": [0, -2, 0, 1]}, "unit normal"),
        ({"pose": np.zeros((4, 4)), "stamp": 1.0}, "rotation"),
        ({"stamp": np.nan}, "seconds"),
    ],
)
def test_bad_arguments_name_their_cause(estimator, photo, given, cause):
    with pytest.raises(RsaError, match=cause):
        estimator(**{"rgb": photo[0], "camera": photo[1]} | given)


@pytest.mark.parametrize(
    "given",
    [{"preset": "quick"}, {"threads": 1.5}, {"min_depth": 9, "max_depth": 2}, {"model": "nowhere"}],
)
def test_bad_settings_are_refused(given):
    with pytest.raises(RsaError, match=next(iter(given))):
        DepthEstimator(**given)


def test_a_model_from_a_later_release_is_refused(estimator, tmp_path):
    folder = shutil.copytree(estimator.model.path, tmp_path / "model")
    stored = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(stored | {"format_version": 99}))
    with pytest.raises(RsaError, match="format 99"):
        DepthEstimator(model=folder)


def test_a_warm_start_needs_no_network_torch_or_ros(estimator, photo):
    estimator.prepare(photo[1])
    estimator.text.load()
    script = """
import sys
outward = "socket.connect", "socket.getaddr", "subprocess"
sys.addaudithook(lambda event, _: event.startswith(outward) and print(event))
import numpy, rsa_ros
rgb = numpy.random.default_rng(0).integers(256, size=(480, 640, 3), dtype="u1")
rsa_ros.DepthEstimator(backend="cpu")(rgb, rsa_ros.Camera.from_fov(640, 480, 60), "a hall").depth
print(sorted({"torch", "transformers", "rclpy", "openvino_telemetry"} & set(sys.modules)))
"""
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
        == "[]\n"
    )
