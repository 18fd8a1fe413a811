"""Depth, cloud and scan from a perfect percept."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import CAMERA, START, message, percept_at, pose_at, render

from rsa_ros.messages.clouds import cloud_table, ply_bytes, read_points
from rsa_ros.messages.outputs import DEPTH, POINTS, PREVIEW, SCAN, TF, TOPICS, outputs
from rsa_ros.messages.pipeline import Frame
from rsa_ros.messages.transforms import Transforms, moved
from rsa_ros.obstacles import laser_scan
from rsa_ros.scale.senses import Senses

BOX = ((1.5, -0.3, 0), (1.9, 0.3, 0.8))


def result_at(estimator, pose, error=0.0, sky=False, **room):
    percept, _ = percept_at(pose, error, **room)
    percept.maps[2, :20] = sky
    return estimator.resolve(percept, None, Senses())


def published(estimator, result, pose, wanted=TOPICS, **changes):
    frame = Frame(START, "optical", result, pose[2], {})
    return {
        t: message(f) for t, f in outputs(frame, wanted, replace(estimator.settings, **changes))
    }


def test_depth_is_dense_and_follows_rep_117(estimator):
    pose = pose_at(pitch=0)
    truth = render(pose)[1]
    assert np.percentile(np.abs(result_at(estimator, pose).depth / truth - 1), 99) < 0.01
    estimator.settings = replace(estimator.settings, min_depth=1.5, max_depth=4.5)
    depth = result_at(estimator, pose, sky=True).depth
    assert np.isposinf(depth[:30]).all() and np.isposinf(depth[truth > 4.6]).all()
    assert np.isneginf(depth[truth < 1.45]).all() and not np.isnan(depth).any()


def test_millimetres_use_zero_for_what_they_cannot_hold(estimator):
    result = result_at(estimator, pose_at(), sky=True)
    sent = published(estimator, result, pose_at(), depth_encoding="16UC1")[DEPTH]
    stored = np.frombuffer(sent.data, np.uint16).reshape(240, 320)
    assert np.abs(stored - np.where(result.depth < 65, result.depth, 0) * 1000).max() <= 0.51


def test_the_cloud_has_no_streaks_sky_or_doubtful_points(estimator):
    pose = pose_at()
    result = result_at(estimator, pose, sky=True, boxes=[BOX])
    result.percept.maps[1, 100:, :30] = 0.9
    assert np.isnan(result.points[:30]).all() and np.isnan(result.points[170:, :48]).all()
    x, y, z = moved(
        read_points(published(estimator, result, pose, cloud_columns=0)[POINTS]), pose
    ).T
    on_a_surface = (np.abs([x - 5, x - 1.5, np.abs(y) - 2.5, z]) < 0.05).any(0)
    assert on_a_surface.all() and len(x) > 0.6 * 320 * 240


def test_cloud_layouts_colours_and_normals(estimator):
    pose = pose_at()
    result = result_at(estimator, pose)
    result.percept.rgb[:] = 250, 130, 10
    thin = published(estimator, result, pose)[POINTS]
    assert thin.height == 1 and 15000 < thin.width <= 160 * 120 and thin.is_dense
    table = cloud_table(result, 0, organized=True, normals=True)
    assert table.shape == (240, 320, 7) and (table[..., 3].view(np.uint32) == 0xFA820A).all()
    assert np.allclose(table[220, 160, 4:], pose[2, :3], atol=0.01)
    assert ply_bytes(table[-1, :, :4].copy()).endswith(bytes([250, 130, 10]))


def test_only_wanted_outputs_are_computed_and_none_when_withheld(estimator):
    result = result_at(estimator, pose_at())
    assert set(published(estimator, result, pose_at(), {PREVIEW})) == {PREVIEW}
    assert not {"depth", "points", "confidence"} & set(vars(result))
    assert set(published(estimator, result, pose_at())) == set(TOPICS)
    assert not published(estimator, replace(result, withheld="blind"), pose_at())


@pytest.mark.parametrize("seed", range(8))
def test_the_scan_is_right_for_a_tilted_camera(estimator, seed):
    rng = np.random.default_rng(seed)
    pose = pose_at(height=rng.uniform(0.2, 1), pitch=rng.uniform(-3, 20), roll=rng.uniform(-8, 8))
    sent, transforms = (
        published(estimator, result_at(estimator, pose, boxes=[BOX]), pose),
        Transforms(),
    )
    transforms.add(sent[TF], static=False)
    to_room = pose @ transforms.lookup("optical", sent[SCAN].header.frame_id, START)
    assert np.allclose(to_room[:3, :3], np.eye(3), atol=1e-5)
    x, y, _ = moved(read_points(sent[SCAN]), to_room).T
    assert (np.abs([x - 5, x - 1.5, np.abs(y) - 2.5]) < 0.12).any(0).all()
    assert np.abs(x[np.abs(y) < 0.25] - 1.5).max() < 0.05 and len(x) > 0.8 * len(sent[SCAN].ranges)


def test_a_scale_error_does_not_lift_the_floor_into_the_scan(estimator):
    pose = pose_at(height=1.2, pitch=15)
    settings = replace(estimator.settings, scan_range=4)
    scan = laser_scan(result_at(estimator, pose, -0.2, wall=20, side=20), pose[2], settings)
    assert not np.isfinite(scan.ranges).any() and np.isposinf(scan.ranges).mean() > 0.8


def test_the_scan_never_clears_what_it_cannot_see(estimator):
    pose = pose_at(height=0.5, pitch=50)
    assert laser_scan(result_at(estimator, pose), pose[2], estimator.settings).reach < 1.3
    pose = pose_at()
    pole = result_at(estimator, pose, boxes=[((1.5, -0.01, 0), (1.52, 0.01, 2))])
    scan = laser_scan(pole, pose[2], estimator.settings)
    assert not scan.ranges[round(-scan.first_angle / scan.step)] > 1.7


def test_a_wall_taken_for_sky_is_not_free(estimator):
    pose = pose_at()
    result = result_at(estimator, pose, wall=2)
    result.percept.maps[2] = render(pose, wall=2, size=(192, 144))[1] > 1.5
    assert np.isnan(laser_scan(result, pose[2], estimator.settings).ranges).all()


def test_things_overhead_are_not_in_the_scan(estimator):
    pose = pose_at(pitch=-5)
    result = result_at(estimator, pose, boxes=[((3, -3, 1.8), (3.3, 3, 2.2))])
    scan = laser_scan(result, pose[2], estimator.settings)
    assert scan.ranges[len(scan.ranges) // 2] == pytest.approx(5, abs=0.1)


def test_a_cloud_in_another_layout_is_read():
    table = np.zeros((2, 4), [("t", ">u2"), ("z", ">f8"), ("x", ">f8"), ("y", ">f8")])
    table["x"], table["z"] = np.arange(8).reshape(2, 4), [1, np.nan, 1, 1]
    fields = [{"name": n, "offset": table.dtype.fields[n][1], "datatype": 8} for n in "xyz"]
    layout = {"height": 2, "width": 3, "point_step": 26, "row_step": 104, "is_bigendian": True}
    points = read_points(message({"fields": fields, "data": table, **layout}))
    assert points.tolist() == [[0, 0, 1], [2, 0, 1], [4, 0, 1], [6, 0, 1]]
    assert CAMERA.places(points).shape == (4, 2)
