"""Links between frames, and the scale that they carry, in a room whose shape is exact."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scenes import percept_at, pose_at

from rsa_ros import Camera
from rsa_ros.scale.change import fit_motion, forecast
from rsa_ros.scale.steadying import Steadying

BOX = ((1.6, -0.4, 0), (2.4, 0.4, 0.6))


def change_between(before, after):
    found = forecast(before, after.sight)
    return found and found.change(after)


def showing(percept, rgb):
    return replace(percept, sight=replace(percept.sight, rgb=rgb))


def errors_of(percepts, errors, rate=30, smoothing=0.25):
    steadying = Steadying()
    return np.array(
        [
            error + steadying.correction(percept, number / rate, smoothing)
            for number, (percept, error) in enumerate(zip(percepts, errors, strict=True))
        ]
    )


def bare_box(degrees, error):
    """Seen from a circle round it, with no texture on anything."""
    angle = np.radians(degrees)
    pose = pose_at(2 - 1.5 * np.cos(angle), -1.5 * np.sin(angle), 1.3, 35, yaw=degrees)
    percept, empty = percept_at(pose, error, 0.35, boxes=[BOX])[0], percept_at(pose)[0]
    grey = np.where((percept.rgb != empty.rgb).any(2), 50, 200).astype(np.uint8)
    return showing(percept, np.dstack([cv2.medianBlur(grey, 5)] * 3))


@pytest.mark.parametrize("seed", range(8))
def test_any_small_motion_shows_the_change_of_scale(seed):
    rng = np.random.default_rng(seed)
    (x, y), (pitch, roll, yaw) = rng.uniform(-0.1, 0.1, 2), rng.uniform(-2, 2, 3)
    change, pose = rng.normal(0, 0.1), pose_at(x, y, pitch=10 + pitch, roll=roll, yaw=yaw)
    found = change_between(
        percept_at(pose_at(), boxes=[BOX])[0], percept_at(pose, change, boxes=[BOX])[0]
    )
    assert found == pytest.approx(change, abs=0.015)


@pytest.mark.parametrize("seed", range(8))
def test_a_large_turn_is_fitted_exactly(seed):
    rng = np.random.default_rng(seed)
    points = rng.uniform([-1, -1, 2], [1, 1, 4], (60, 3))
    turn, step = cv2.Rodrigues(rng.uniform(-0.25, 0.25, 3))[0], rng.uniform(-0.4, 0.4, 3)
    moved = points @ turn.T + step
    found = fit_motion(points, moved / moved[:, 2:])
    assert np.allclose(found[0], turn, atol=1e-3) and np.allclose(found[1], step, atol=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_a_passing_car_is_not_taken_for_the_cameras_motion(seed):
    rng = np.random.default_rng(seed)
    street = rng.uniform([-25, -8, 20], [25, 1, 60], (36, 3))
    car = rng.uniform([2, 0.3, 5], [3.5, 1.2, 6], (4, 3))
    moved = np.vstack([street - [0, 0, 1], car + np.array([0, 0, 0.4])])
    points = np.vstack([street, car]) * np.exp(rng.normal(0, 0.1, (40, 1)))
    _, step = fit_motion(points, moved / moved[:, 2:])
    assert step == pytest.approx([0, 0, -1], abs=0.15)


@pytest.mark.parametrize("pose", [pose_at(yaw=60), pose_at(x=2, y=1, height=1.5, pitch=-20)])
def test_another_view_does_not_link(pose):
    assert change_between(percept_at(pose_at())[0], percept_at(pose)[0]) is None


def test_blank_pictures_do_not_link():
    blank = showing(percept_at(pose_at())[0], np.full((240, 320, 3), 90, np.uint8))
    assert change_between(blank, blank) is None


@pytest.mark.parametrize("size", [(32, 32), (640, 32), (48, 400)])
def test_a_picture_of_any_shape_links_to_itself(size):
    percept, _ = percept_at(pose_at(), camera=Camera.from_focal(*size, max(size)))
    assert change_between(percept, percept) == pytest.approx(0, abs=0.002)


def test_slow_frames_of_a_bare_room_are_steadied():
    errors = 0.06 * (-1) ** np.arange(8)
    percepts = [bare_box(10 + 8 * number, error) for number, error in enumerate(errors)]
    assert np.abs(np.diff(errors_of(percepts, errors, rate=1.5))).mean() < 0.06


def test_an_unsure_picture_is_steadied_for_longer_than_a_familiar_one():
    errors = [0] + [0.04] * 30
    familiar, unsure = (
        errors_of([percept_at(pose_at(), error, sigma)[0] for error in errors], errors)[-1]
        for sigma in (0.1, 0.35)
    )
    assert familiar > 0.038 and 0.005 < unsure < 0.02


def test_someone_who_walks_up_does_not_push_the_room_away():
    rng, percepts = np.random.default_rng(0), []
    for x in np.linspace(3, 1.2, 60):
        percept, _ = percept_at(pose_at(), 0, 0.35, boxes=[((x, -0.5, 0), (x + 0.3, 0.5, 1.7))])
        percept.maps[0] *= np.exp(cv2.resize(rng.normal(0, 0.02, (9, 12)), (192, 144)))
        percepts.append(percept)
    assert np.abs(errors_of(percepts, np.zeros(60))).max() < 0.04


def test_a_keyframe_outlives_the_callers_picture():
    steadying, (first, _) = Steadying(), percept_at(pose_at())
    steadying.correction(first, 0, 0.25)
    first.rgb[:] = 0
    assert steadying.correction(percept_at(pose_at(), 0.05)[0], 0.03, 0.25) < -0.04


def test_work_done_ahead_is_used_for_its_own_picture_alone(monkeypatch):
    percepts = [percept_at(pose_at(yaw=2 * n), 0.03 * (-1) ** n)[0] for n in range(4)]
    plain, ahead, calls = errors_of(percepts, np.zeros(4)), Steadying(), []
    monkeypatch.setattr(
        "rsa_ros.scale.steadying.forecast", lambda *pair: calls.append(1) or forecast(*pair)
    )
    for number, percept in enumerate(percepts):
        ahead.anticipate(percepts[0].sight if number == 2 else percept.sight)
        assert ahead.correction(percept, number / 30, 0.25) == plain[number]
    assert len(calls) == 4 and np.abs(plain[1:]).min() > 0.005
