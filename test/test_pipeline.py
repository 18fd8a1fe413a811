import contextlib
from dataclasses import replace

import cv2
import numpy as np
import pytest
import scenes
from scenes import CAMERA, START, compressed, image, info, link, message, pose_at

from rsa_ros.errors import InputError
from rsa_ros.messages.clouds import read_points
from rsa_ros.messages.headers import SECOND, header
from rsa_ros.messages.outputs import DEPTH, TOPICS, outputs
from rsa_ros.messages.pipeline import Dropped, Pipeline
from rsa_ros.pictures import encode_picture

RGB, TRUTH = scenes.render(pose_at())


@pytest.fixture
def pipeline(estimator, monkeypatch):
    """The real one, but for a network that always sees the same room, 30 % too large."""
    maps, pair = scenes.maps_of(cv2.resize(TRUTH, (64, 48)))

    def encode(rgb, grid, meanwhile):
        mean = pair + np.array([0.3 - np.log(CAMERA.focal_at(*grid.size)), 0])
        return np.stack([cv2.resize(m, grid.map_size) for m in maps]), np.array(
            [mean, [0.25, 0.3], [0, 1]]
        )

    monkeypatch.setattr(estimator.backend, "encode", encode)
    return Pipeline(estimator)


def error_of(frame):
    return np.median(np.log(frame.result.depth / TRUTH))


def configure(pipeline, **changes):
    pipeline.estimator.settings = replace(pipeline.estimator.settings, **changes)


def test_no_calibration_is_never_guessed(pipeline):
    with pytest.raises(Dropped, match="no CameraInfo"):
        pipeline(image(RGB), "image", None)
    configure(pipeline, fov=70)
    assert pipeline(image(RGB), "image", None).result.percept.camera == CAMERA


def test_each_image_gets_the_calibration_of_its_time(pipeline):
    other = replace(CAMERA, fx=300.0, fy=300.0)
    pipeline.rig.add_info(info(stamp=0))
    pipeline.rig.add_info(info(other, START + SECOND))
    assert pipeline(image(RGB), "image", None).result.percept.camera == CAMERA
    assert pipeline(image(RGB, stamp=START + SECOND), "image", None).result.percept.camera == other


def test_old_frames_are_dropped_and_a_looping_bag_goes_on(pipeline):
    pipeline.rig.add_info(info())
    pipeline(image(RGB), "image", None)
    for stamp in (START, START - SECOND // 10, START - SECOND // 20):
        with pytest.raises(Dropped, match="does not advance"):
            pipeline(image(RGB, stamp=stamp), "image", None)
    assert not pipeline(image(RGB, stamp=START - 9 * SECOND), "image", None).result.withheld


def test_the_optical_frame_is_kept_unless_overridden(pipeline):
    configure(pipeline, fov=70)
    assert pipeline(image(RGB), "image", None).frame_id == "optical"
    configure(pipeline, frame_id="other")
    assert pipeline(image(RGB, stamp=START + 1), "image", None).frame_id == "other"


@pytest.mark.parametrize(
    "setting",
    [{"floor_frame": "base"}, {"camera_height": 0.6, "camera_pitch": 10}, {"scan_topic": "/scan"}],
)
def test_one_setting_switches_a_source_on(pipeline, setting):
    configure(pipeline, fov=70, **setting)
    laser = np.eye(4)
    laser[2, 3] = 0.2
    for child, pose in (("optical", pose_at()), ("laser", laser)):
        pipeline.rig.transforms.add(message(link("base", child, pose)), static=True)
    angles = np.linspace(-0.4, 0.4, 81)
    scan = {"angle_min": -0.4, "angle_increment": 0.01, "range_min": 0.1, "range_max": 30}
    pipeline.rig.add_points(
        "scan_topic",
        message(scan | {"header": header(START, "laser"), "ranges": 5 / np.cos(angles)}),
    )
    assert abs(error_of(pipeline(image(RGB), "image", None))) < 0.07


def test_what_is_missing_is_named_and_depth_goes_on(pipeline):
    configure(pipeline, fov=70, floor_frame="base", scan_topic="/scan", odom_frame="odom")
    frame = pipeline(image(RGB), "image", None)
    assert set(frame.missing) == {"mount", "floor_frame", "scan_topic", "odom_frame"}
    assert np.log(frame.result.typical_depth * np.mean(1 / TRUTH)) == pytest.approx(0.3, abs=0.05)
    body = np.eye(4)
    body[2, 3] = 0.5
    pipeline.rig.transforms.add(message(link("base", "optical", body)), static=True)
    assert (
        "no optical frame" in pipeline(image(RGB, stamp=START + 1), "image", None).missing["mount"]
    )


def odd_value(rng, old):
    if isinstance(old, bytes):
        flipped = np.frombuffer(old, np.uint8).copy()
        flipped[rng.integers(len(old), size=3)] ^= 255
        return [b"", old[: rng.integers(len(old))], old + old, flipped.tobytes()][rng.integers(4)]
    if isinstance(old, str):
        names = [
            "rgb8",
            "BGRA8",
            "mono16",
            "nv12",
            "yuyv",
            "bayer_rggb16",
            "32FC1",
            "equidistant",
            "png",
            "é",
            "%s",
        ]
        return str(rng.choice([*names, "equidistant", "é %s", "", "x" * 5000]))
    if isinstance(old, np.ndarray):
        values = old.copy()
        values[rng.integers(len(old))] = rng.choice(
            [0, -1, np.nan, np.inf, 1e30, 1e-30, rng.normal()]
        )
        return values[: rng.integers(15)] if len(old) == 5 else values
    return int(rng.choice([0, 1, old + 1, max(old - 1, 0), 2 * old, old // 2, 2**32 - 1]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_ten_thousand_odd_messages_give_a_reason_or_sound_output(pipeline):
    rng, small = np.random.default_rng(0), cv2.resize(RGB, (64, 48))
    camera, files = CAMERA.resized(64, 48), [encode_picture(small, s) for s in (".jpg", ".png")]
    configure(pipeline, camera_height=0.6, camera_pitch=10, smoothing=0)
    served = 0
    for number in range(10000):
        stamp = START + number * SECOND
        picture = (
            image(small, stamp=stamp) if number % 3 else compressed(files[number % 2], stamp=stamp)
        )
        calibration = info(camera, stamp)
        target = picture if number % 8 else calibration
        for name in rng.choice(
            sorted(vars(target).keys() - {"header", "roi"}), rng.integers(1, 3), replace=False
        ):
            setattr(target, name, odd_value(rng, getattr(target, name)))
        pipeline.rig.add_info(calibration)
        try:
            frame = pipeline(picture, "image", None)
        except Dropped as error:
            assert error.reason in ("malformed", "calibration") and 10 < len(str(error)) < 300
            continue
        sent = dict(
            outputs(frame, TOPICS if number % 4 == 0 else {DEPTH}, pipeline.estimator.settings)
        )
        if sent:
            served += 1
            depth = sent[DEPTH]["data"]
            assert sent[DEPTH]["header"] == header(stamp, "optical")
            assert depth.shape == frame.result.percept.rgb.shape[:2]
            assert not (depth[np.isfinite(depth)] <= 0).any()
            if frame.result.percept.camera == camera:
                assert abs(np.median(np.log(depth / cv2.resize(TRUTH, (64, 48))))) < 0.05
    assert 500 < served < 5000


def test_odd_clouds_give_points_or_a_reason():
    rng = np.random.default_rng(0)
    for _ in range(1000):
        fields = [
            {"name": name, "offset": 4 * index, "datatype": 7} for index, name in enumerate("xyz")
        ]
        layout = {"height": 2, "width": 5, "point_step": 12, "row_step": 60, "is_bigendian": 0}
        cloud = message({"fields": fields, "data": rng.normal(size=30).astype("f4"), **layout})
        target = rng.choice([cloud, cloud, *cloud.fields])
        name = rng.choice(sorted(vars(target).keys() - {"fields"}))
        setattr(target, name, odd_value(rng, getattr(target, name)))
        with contextlib.suppress(InputError), np.errstate(all="ignore"):
            points = read_points(cloud)
            assert points.shape[1] == 3 and len(points) <= 10 and np.isfinite(points).all()
