"""Opinions, and each source on a room whose shape is exact and whose scale is off."""

from types import SimpleNamespace

import numpy as np
import pytest
from scenes import CAMERA, percept_at, pose_at, render

from rsa_ros.grid import Grid
from rsa_ros.percept import Percept
from rsa_ros.scale.fit import best_pair
from rsa_ros.scale.floor import floor_opinion
from rsa_ros.scale.history import History
from rsa_ros.scale.image import image_opinion
from rsa_ros.scale.odometry import Odometry
from rsa_ros.scale.opinion import Opinion, combine, log_depth, scale_and_shift
from rsa_ros.scale.points import points_opinion
from rsa_ros.scale.senses import Senses
from rsa_ros.scale.text import text_opinion

BOX = ((2.0, -0.6, 0), (2.6, 0.1, 0.5))


def said(metres, sigma):
    return Opinion.of([np.log(metres), 0], [sigma, 0.5])


def error_with(percept, truth, opinion):
    return combine({"image": percept.opinion, "other": opinion}).estimate.mean[0] - truth[0]


def is_silent_or_wide(opinion):
    return opinion is None or opinion.sigma > 0.2


@pytest.mark.parametrize("seed", range(10))
def test_any_pair_is_positive_and_can_be_recovered(seed):
    rng = np.random.default_rng(seed)
    pair, relative = rng.normal([1, 0.5], [1.5, 0.7]), rng.exponential(1, 500)
    assert min(scale_and_shift(pair)) > 0
    assert np.allclose(
        best_pair(relative, np.exp(log_depth(pair, relative)), [0, 0.5]), pair, atol=0.02
    )


def test_agreement_narrows_and_disagreement_widens():
    alone = said(3, 0.1)
    assert combine({"a": alone, "b": said(3.1, 0.1)}).estimate.sigma < 0.08
    assert combine({"a": alone, "b": said(6, 0.1)}).estimate.sigma > alone.sigma


def test_an_outlier_is_outvoted_and_named():
    verdict = combine({"image": said(3, 0.1), "floor": said(3, 0.08), "text": said(17, 0.25)})
    assert verdict.dissenters == ["text"]
    assert verdict.estimate.typical_depth == pytest.approx(3, rel=0.02)


def test_the_prior_counts_once():
    prior, text = Opinion.of([1.5, 1], [0.9, 1.5]), said(3, 0.3)
    added = text.without(prior)
    assert np.allclose(added.information + prior.information, text.information)
    assert np.allclose(
        added.information @ added.mean + prior.information @ prior.mean,
        text.information @ text.mean,
    )
    assert prior.without(prior) is None


@pytest.mark.parametrize("seed", range(8))
def test_the_floor_gives_the_scale_for_any_mount(seed):
    rng = np.random.default_rng(seed)
    pose = pose_at(
        height=rng.uniform(0.2, 1.2), pitch=rng.uniform(5, 35), roll=rng.uniform(-10, 10)
    )
    percept, truth = percept_at(pose, rng.uniform(-0.25, 0.4), boxes=[BOX])
    assert abs(error_with(percept, truth, floor_opinion(percept, percept.opinion, pose[2]))) < 0.04


def test_a_table_beside_the_floor_is_not_the_floor():
    pose = pose_at(height=1.2, pitch=30)
    percept, truth = percept_at(pose, boxes=[((0.5, -0.2, 0.7), (1.8, 2, 0.75))])
    assert abs(floor_opinion(percept, percept.opinion, pose[2]).mean[0] - truth[0]) < 0.05


@pytest.mark.parametrize(
    ("pose", "believed", "room"),
    [
        (pose_at(pitch=0), pose_at(pitch=0), {"wall": 0.8}),
        (
            pose_at(height=1.3, pitch=40),
            pose_at(height=1.3, pitch=40),
            {"boxes": [((0, -3, 0), (4, 3, 0.75))]},
        ),
        (pose_at(height=0.4, pitch=20), pose_at(height=0.4, pitch=8), {}),
    ],
    ids=["no floor", "only a table", "a ramp, or a pitching robot"],
)
def test_a_false_floor_gives_no_firm_opinion(pose, believed, room):
    percept, _ = percept_at(pose, sigma=0.45, **room)
    assert is_silent_or_wide(floor_opinion(percept, percept.opinion, believed[2]))


def measured(pose, rng, count, **room):
    depth = render(pose, **room)[1].ravel()
    chosen = rng.choice(len(depth), count)
    return (
        np.column_stack([*CAMERA.rays().reshape(2, -1)[:, chosen], np.ones(count)])
        * depth[chosen, None]
    )


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("fault", ["random", "glass", "hidden"])
def test_points_stay_right_when_a_third_are_wrong(seed, fault):
    rng, pose = np.random.default_rng(seed), pose_at()
    percept, truth = percept_at(pose, rng.uniform(-0.4, 0.4), boxes=[BOX])
    points = measured(pose, rng, 51, boxes=[] if fault == "hidden" else [BOX])
    points[:17] *= {"random": 3 ** rng.uniform(-1, 1, (17, 1)), "glass": 1.8, "hidden": 1}[fault]
    assert abs(error_with(percept, truth, points_opinion(percept, percept.opinion, points))) < 0.04


def test_points_that_say_nothing():
    percept, _ = percept_at(pose_at())
    for points in (np.empty((0, 3)), np.full((5, 3), np.nan), np.array([[0, 0, -2.0], [9, 0, 1]])):
        assert points_opinion(percept, percept.opinion, points) is None


def test_one_sonar_echo_helps_but_is_not_taken_as_certain():
    percept, truth = percept_at(pose_at(pitch=0), 0.3)
    opinion = points_opinion(percept, percept.opinion, np.array([[0, 0, 5.0]]))
    assert abs(error_with(percept, truth, opinion)) < 0.15 and opinion.sigma > 0.12


def drive(poses, reported=None, error=0.25, rooms=None):
    odometry = Odometry()
    for pose, told, room in zip(poses, reported or poses, rooms or [{}] * len(poses), strict=True):
        percept, truth = percept_at(pose, error, **room)
        opinion = odometry.opinion(percept, percept.opinion, told)
    return opinion, percept, truth


@pytest.mark.parametrize("end", [pose_at(x=0.4), pose_at(y=0.3, yaw=-8)], ids=["ahead", "sideways"])
def test_odometry_gives_the_scale(end):
    opinion, percept, truth = drive([pose_at(), end])
    assert abs(error_with(percept, truth, opinion)) < 0.04


def test_a_moving_thing_does_not_move_the_scale():
    rooms = [{"boxes": [((1.5, y, 0), (1.8, y + 0.4, 1.7))]} for y in (0.0, -0.3)]
    opinion, percept, truth = drive([pose_at(), pose_at(x=0.4)], rooms=rooms)
    assert is_silent_or_wide(opinion) or abs(error_with(percept, truth, opinion)) < 0.06


@pytest.mark.parametrize(
    ("end", "told"),
    [
        (pose_at(), pose_at()),
        (pose_at(yaw=10), pose_at(yaw=10)),
        (pose_at(), pose_at(x=0.4)),
        (pose_at(x=0.15), pose_at(x=0.45)),
    ],
    ids=["standing", "turning on the spot", "stuck", "slipping"],
)
def test_odometry_without_real_motion_gives_no_firm_opinion(end, told):
    assert is_silent_or_wide(drive([pose_at(), end], [pose_at(), told], error=0)[0])


def run(estimator, frames):
    """Each frame is a pose, the image's error, and perhaps senses; gives the errors at 30 Hz."""
    errors = []
    for number, (pose, error, *senses) in enumerate(frames):
        percept, truth = percept_at(pose, error)
        known = Senses(stamp=number / 30, **(senses[0] if senses else {}))
        errors.append(estimator.resolve(percept, None, known).verdict.estimate.mean[0] - truth[0])
    return np.array(errors)


def test_flicker_is_removed_and_a_changing_view_does_not_lag(estimator):
    noise = np.random.default_rng(0).normal(0, 0.05, 40)
    errors = run(estimator, [(pose_at(x=0.06 * n, yaw=0.5 * n), noise[n]) for n in range(40)])
    assert np.abs(np.diff(errors)).mean() < np.abs(np.diff(noise)).mean() / 4
    assert np.abs(errors[15:]).max() < 0.05


def test_a_new_opinion_is_followed_within_half_a_second(estimator):
    errors = run(estimator, [(pose_at(), 0.3 * (n >= 5)) for n in range(21)])
    assert errors[-1] > 0.25


def test_a_lesson_outlives_its_source_but_not_a_jump_back_in_time(estimator):
    floor = {"floor": pose_at()[2]}
    errors = run(estimator, [(pose_at(), 0.3, floor)] * 5 + [(pose_at(), 0.3)] * 15)
    assert np.abs(errors).max() < 0.06
    assert run(estimator, [(pose_at(), 0.3)])[0] == pytest.approx(0.3)


@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_non_finite_network_output_is_withheld(estimator, fault):
    good, _ = percept_at(pose_at())
    maps = good.maps.copy()
    maps[0, 3, 3] = fault
    result = estimator.resolve(Percept(good.sight, maps, good.opinion), None, Senses())
    assert "not finite" in result.withheld and np.isnan(result.depth).all()


@pytest.mark.parametrize(
    ("sigma", "frames", "kept"), [(0.05, 30, True), (0.05, 1, False), (0.4, 30, False)]
)
def test_only_a_sure_and_repeated_opinion_outlasts_its_source(sigma, frames, kept):
    (percept, truth), history = percept_at(pose_at(), sigma=0.2), History()
    floor = {"floor": Opinion.of(truth + 0.3, [sigma, 1])}
    for number in range(90):
        fresh = floor if 1 <= number <= frames else {}
        opinions = history.remember(history.advance(percept, Senses(stamp=number / 30), 0), fresh)
        assert fresh.keys() <= opinions.keys()
    assert ("floor" in opinions) == kept


def test_a_silent_sources_lesson_weakens_in_a_view_of_another_depth():
    def sigma_later(metres):
        history, far = History(), said(3, 0.3)
        for frame in range(11):
            image = far if frame < 10 else said(metres, 0.3)
            history.advance(
                SimpleNamespace(opinion=image, camera=None),
                Senses.checked(None, None, None, frame / 10),
                0,
            )
            spoken = history.remember(image, {"floor": said(4, 0.05)} if frame < 10 else {})
        return spoken["floor"].sigma

    assert sigma_later(3) < 0.07 and sigma_later(1.5) > 0.3


def test_only_a_strange_picture_is_given_more_spread_and_most_through_a_wide_lens():
    def spread(sigma, focal=290):
        mean, sigmas = np.array([[-5, 0.5], [sigma, 0.4]])
        return image_opinion(mean, sigmas, focal, Grid(18, 24)).mean[1]

    assert spread(0.04) == spread(0.1) == 0.5 < spread(0.2) < spread(0.45) < 0.9
    assert spread(0.3, 150) > spread(0.3) > spread(0.3, 3000) > 0.5


def strange_view(metres, spread, sentence):
    """What a sentence makes of a strange picture's opinion."""
    image = Opinion.of([np.log(metres), spread], [0.45, 0.7])
    text = text_opinion(sentence, said(4, 0.86), image, sighted=True)
    return combine({"image": image, "text": text})


def test_a_sure_sentence_counts_no_more_than_a_strange_picture():
    estimate = strange_view(1, 1.5, said(2, 0.25)).estimate
    assert 1.05 < estimate.typical_depth < 1.42 and estimate.sigma > 0.3


def test_a_large_place_widens_a_view_into_it_but_does_not_push_a_near_thing_away():
    deep, flat = (strange_view(2.5, spread, said(4.5, 0.45)).estimate for spread in (1.5, 0.2))
    assert deep.typical_depth > 3 and flat.typical_depth == pytest.approx(2.5, rel=0.005)


def test_a_small_place_brings_even_a_flat_view_nearer():
    assert strange_view(1.6, 0.2, said(0.9, 0.5)).estimate.typical_depth < 1.35


@pytest.mark.parametrize("metres", [1.5, 2.8])
def test_an_ordinary_view_of_a_known_place_is_left_as_it_is(metres):
    estimate = strange_view(metres, 1.5, said(2, 0.25)).estimate
    assert estimate.typical_depth == pytest.approx(metres, rel=0.005)


def test_a_wrong_sentence_is_named_even_where_it_does_not_count():
    verdict = strange_view(1.5, 0, said(15, 0.25))
    assert verdict.dissenters == ["text"] and verdict.estimate.typical_depth < 1.51
