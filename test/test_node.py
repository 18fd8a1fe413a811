"""The node in its own process, over real DDS."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest
import scenes

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import String

from rsa_ros.bags.reader import Bag
from rsa_ros.cli.main import main
from rsa_ros.messages.camera_info import camera_info_fields
from rsa_ros.messages.clouds import read_points
from rsa_ros.messages.headers import header, stamp_of
from rsa_ros.messages.images import read_depth
from rsa_ros.messages.outputs import CONFIDENCE, DEPTH, INFO, POINTS, PREVIEW, SCAN
from rsa_ros.ros.convert import fill
from rsa_ros.ros.inputs import Sentences
from rsa_ros.ros.trial import FRAME, Trial, picture_message

OK, WARN, ERROR = (bytes([level]) for level in range(3))
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
OUTPUTS = (DEPTH, INFO, POINTS, SCAN, CONFIDENCE, PREVIEW)


@contextmanager
def started(topics=(DEPTH,), **parameters):
    with Trial({"backend": "cpu"} | parameters) as trial:
        for topic in topics:
            trial.listen(topic)
        trial.listen("/diagnostics", DiagnosticArray)
        trial.until(lambda: status(trial))
        yield trial


def status(trial):
    statuses = [s for array in list(trial.received["/diagnostics"]) for s in array.status]
    return next((s for s in reversed(statuses) if trial.namespace[1:] in s.name), None)


def values(trial):
    return {pair.key: pair.value for pair in status(trial).values}


def diagnosed(trial, level, words, step=lambda: None):
    trial.until(lambda: status(trial).level == level and words in status(trial).message, step, 20)


def answer(trial, picture, camera, topic=DEPTH):
    """The output for this very picture."""
    stamps = set()

    def found():
        return [m for m in list(trial.received[topic]) if stamp_of(m) in stamps]

    trial.until(found, lambda: stamps.add(trial.send(picture, camera)), 120)
    return found()[-1]


def call(trial, kind, name, **request):
    client = trial.node.create_client(kind, f"depth_node/{name}")
    assert client.wait_for_service(20)
    future = client.call_async(kind.Request(**request))
    trial.until(future.done, patience=60)
    return future.result()


def set_parameter(trial, name, value):
    parameters = [Parameter(name, value=value).to_parameter_msg()]
    return call(trial, SetParameters, "set_parameters", parameters=parameters).results[0]


@pytest.fixture(scope="module")
def node():
    with started(OUTPUTS, smoothing=0) as trial:
        yield trial


@pytest.mark.parametrize("jpeg", [False, True])
def test_a_picture_in_gives_the_estimators_metres_out(node, estimator, photo, jpeg):
    picture = picture_message(photo[0], jpeg)
    depth, info, cloud = (answer(node, picture, photo[1], topic) for topic in (DEPTH, INFO, POINTS))
    assert (depth.encoding, depth.width, depth.height, depth.header.frame_id) == (
        "32FC1",
        640,
        480,
        FRAME,
    )
    assert np.abs(read_depth(depth) / estimator(*photo).depth - 1).mean() < (0.05 if jpeg else 1e-6)
    assert np.array_equal(info.k, photo[1].matrix.ravel())
    assert [field.name for field in cloud.fields] == ["x", "y", "z", "rgb"]
    assert np.median(read_points(cloud)[:, 2]) == pytest.approx(
        np.median(read_depth(depth)), rel=0.1
    )


def test_sensor_msgs_py_reads_the_cloud(node, photo):
    point_cloud2 = pytest.importorskip("sensor_msgs_py.point_cloud2")
    cloud = answer(node, picture_message(photo[0]), photo[1], POINTS)
    assert np.array_equal(point_cloud2.read_points(cloud)["z"], read_points(cloud)[:, 2])


def test_cv_bridge_reads_the_images(node, photo):
    bridge = pytest.importorskip("cv_bridge", exc_type=ImportError).CvBridge()
    depth, preview = (
        answer(node, picture_message(photo[0]), photo[1], t) for t in (DEPTH, PREVIEW)
    )
    assert np.array_equal(bridge.imgmsg_to_cv2(depth), read_depth(depth))
    assert bridge.imgmsg_to_cv2(preview).shape == (480, 640, 3)


def test_faults_give_silence_and_a_reason_and_the_node_lives_on(node, photo):
    good, torn = picture_message(photo[0]), picture_message(photo[0])
    torn.step = 10
    stamp = stamp_of(answer(node, good, photo[1]))
    for step, words in [
        (lambda: node.send(good, photo[1], stamp), "does not advance"),
        (lambda: node.send(torn, photo[1]), "step is 10"),
        (lambda: node.send(picture_message(photo[0] // 40), photo[1]), "black"),
    ]:
        diagnosed(node, ERROR, words, step)
    assert all(stamp_of(m) < stamp + 10**9 for topic in OUTPUTS for m in list(node.received[topic]))
    assert int(values(node)["dropped: malformed"]) > 0
    diagnosed(node, WARN, "identical", lambda: node.send(good, photo[1]))
    assert float(values(node)["output rate (Hz)"]) > 0 and values(node)["backend"] == "cpu"
    assert "source image" in values(node)


def test_the_mount_comes_from_tf_and_the_scans_frame_goes_to_it(photo):
    kind = pytest.importorskip("tf2_msgs.msg").TFMessage
    with started((SCAN,), floor_frame="base") as trial:
        mount = scenes.link("base", FRAME, scenes.pose_at(height=1.06, pitch=14))
        trial.node.create_publisher(kind, "/tf_static", LATCHED).publish(fill(kind(), mount))
        links = []
        trial.node.create_subscription(kind, "/tf", lambda m: links.extend(m.transforms), 10)
        picture = picture_message(photo[0])
        scan = answer(trial, picture, photo[1], SCAN)
        trial.until(
            lambda: links and "source floor" in values(trial),
            lambda: trial.send(picture, photo[1]),
            20,
        )
        assert (links[0].header.frame_id, links[0].child_frame_id) == (FRAME, scan.header.frame_id)


def test_the_size_may_change(node, photo):
    depth = answer(node, picture_message(photo[0][::4, ::4]), photo[1].resized(160, 120))
    assert (depth.width, depth.height) == (160, 120)


def test_parameters_are_described_checked_and_live(node, photo):
    (described,) = call(node, DescribeParameters, "describe_parameters", names=["fov"]).descriptors
    assert described.description and described.floating_point_range[0].to_value == 170
    for name, value, reason in [
        ("scale_from", "magic", "one of"),
        ("backend", "torch", "unconfigured"),
        ("calibration_file", "/nowhere.yaml", "nowhere"),
        ("scan_max_height", 0.05, "less than"),
    ]:
        refusal = set_parameter(node, name, value)
        assert not refusal.successful and reason in refusal.reason
    picture = picture_message(photo[0])
    diagnosed(node, WARN, "no scan", lambda: node.send(picture, photo[1]))
    assert set_parameter(node, "camera_height", 1).successful
    assert answer(node, picture, photo[1], SCAN).header.frame_id == f"{FRAME}_level"
    assert set_parameter(node, "camera_height", 0).successful


def test_a_flood_leaves_no_queue(node, photo):
    picture = picture_message(photo[0])
    answer(node, picture, photo[1])
    for _ in range(300):
        last = node.send(picture, photo[1])
        time.sleep(0.001)
    node.until(
        lambda: int(values(node).get("dropped: overtaken by a newer frame", 0)) > 50, patience=20
    )
    node.until(lambda: stamp_of(node.received[DEPTH][-1]) == last, patience=20)


def test_first_contact_latched_inputs_and_the_lifecycle(photo):
    picture = picture_message(photo[0])
    with started(scale_from="text") as trial:
        trial.node.create_publisher(Image, "elsewhere/image_raw", 1)
        diagnosed(trial, ERROR, "elsewhere/image_raw")
        diagnosed(trial, ERROR, "no CameraInfo", lambda: trial.send(picture, None))
        info = fill(CameraInfo(), camera_info_fields(header(0, FRAME), photo[1]))
        trial.node.create_publisher(CameraInfo, "camera_info", LATCHED).publish(info)
        diagnosed(trial, ERROR, "scene_text", lambda: trial.send(picture, None))
        trial.node.create_publisher(String, "scene_text", LATCHED).publish(String(data="a highway"))
        far = np.median(read_depth(answer(trial, picture, None)))
        trial.until(
            lambda: values(trial)["scene text"] == "a bathroom",
            lambda: trial.publish("scene_text", String(data="a bathroom")),
            20,
        )
        assert np.median(read_depth(answer(trial, picture, None))) < far / 3

        def change(name):
            transition = Transition(id=getattr(Transition, f"TRANSITION_{name}"))
            assert call(trial, ChangeState, "change_state", transition=transition).success

        for name in ("DEACTIVATE", "CLEANUP"):
            change(name)
        trial.until(lambda: not trial.node.count_publishers(DEPTH), patience=20)
        assert (
            set_parameter(trial, "threads", 0).successful
            and set_parameter(trial, "scale_from", "all").successful
        )
        for name in ("CONFIGURE", "ACTIVATE"):
            change(name)
        assert answer(trial, picture, photo[1]).width == 640


def test_the_late_copy_of_a_latched_sentence_does_not_undo_a_newer_one(monkeypatch):
    taken = []
    sentences = Sentences(taken.append)
    sentences.live(String(data="a highway"))
    sentences.live(String(data="a bathroom"))
    sentences.latched(String(data="a highway"))
    assert taken[-1] == "a bathroom"
    sentences.latched(String(data="a hall"))
    monkeypatch.setattr("rsa_ros.ros.inputs._LATE", 0)
    sentences.latched(String(data="a highway"))
    assert taken[-2:] == ["a hall", "a highway"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_second_camera_has_its_own_topics_and_stops_cleanly(node, photo, number, capfd):
    with started() as other:
        stamp = stamp_of(answer(other, picture_message(photo[0]), photo[1]))
        assert stamp not in map(stamp_of, list(node.received[DEPTH]))
        other.process.send_signal(number)
        assert other.process.wait(15) == 0
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("bakend:=cpu", "'backend'"),
        ("fov:=500", "fov must"),
        ("model:=/nowhere", "no model folder"),
    ],
)
def test_a_bad_start_is_one_sentence_and_a_failure_status(given, words):
    command = [sys.executable, "-m", "rsa_ros.ros.depth_node", "--ros-args", "-p", given]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and words in done.stderr and "Traceback" not in done.stderr


def test_the_live_node_agrees_with_replay(tmp_path, photo):
    bag = scenes.write_bag(tmp_path / "bag", 5)
    assert main(["replay", str(bag), "--out", str(tmp_path / "out"), "--backend", "cpu"]) == 0
    with started() as trial, Bag(bag) as source, Bag(tmp_path / "out") as replayed:
        answer(trial, picture_message(photo[0]), photo[1])
        for seen, made in zip(
            source.records(["/cam/image_raw"]), replayed.records(["/metric_depth"]), strict=True
        ):
            trial.publish(
                "camera_info",
                fill(CameraInfo(), camera_info_fields(header(seen.time, FRAME), scenes.CAMERA)),
            )
            time.sleep(0.1)
            trial.send(picture_message(seen.message().data.reshape(240, 320, 3)), None, seen.time)
            trial.until(
                lambda stamp=seen.time: stamp_of(trial.received[DEPTH][-1]) == stamp, patience=20
            )
            assert bytes(trial.received[DEPTH][-1].data) == made.message().data.tobytes()


def test_the_player_feeds_the_node_on_simulated_time(tmp_path):
    bag = scenes.write_bag(tmp_path / "bag", 12)
    with started(use_sim_time=True) as trial:
        remaps = [
            f"-r /cam/{a}:={trial.namespace}/{b}".split()
            for a, b in (("image_raw", "image"), ("camera_info",) * 2)
        ]
        subprocess.run(
            [
                sys.executable,
                "-m",
                "rsa_ros.ros.play_bag",
                bag,
                "--ros-args",
                *remaps[0],
                *remaps[1],
            ],
            check=True,
            timeout=60,
        )
        assert len(trial.ages[DEPTH]) >= 3 and abs(float(values(trial)["latency (ms)"])) < 5000


CAMERA_SCRIPT = """
import sys, time, numpy, rclpy
from rsa_ros import Camera
from rsa_ros.messages.camera_info import camera_info_fields
from rsa_ros.messages.headers import header
from rsa_ros.ros.trial import CameraInfo, Image, fill, picture_message
from skimage.data import coffee
rclpy.init()
node = rclpy.create_node("plain_camera", namespace=sys.argv[1])
images = node.create_publisher(Image, "image", 5)
infos = node.create_publisher(CameraInfo, "camera_info", 5)
picture = picture_message(coffee()[:360, :480].repeat(3, 0).repeat(3, 1))
for _ in range(900):
    head = header(time.time_ns(), "optical")
    infos.publish(fill(CameraInfo(), camera_info_fields(head, Camera.from_fov(1440, 1080, 60))))
    images.publish(fill(picture, {"header": head}))
    time.sleep(1 / 15)
"""


def test_large_frames_arrive_from_a_camera_with_default_buffers(tmp_path):
    profile = tmp_path / "default_buffers.xml"
    with open(os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"]) as ours:
        profile.write_text(
            "".join(
                line for line in ours if "segment_size" not in line and "port_queue" not in line
            )
        )
    environment = os.environ | {
        f"{name}_DEFAULT_PROFILES_FILE": str(profile) for name in ("FASTRTPS", "FASTDDS")
    }
    with started((POINTS,)) as trial:
        camera = subprocess.Popen(
            [sys.executable, "-c", CAMERA_SCRIPT, trial.namespace], env=environment
        )
        try:
            trial.until(
                lambda: (
                    len(trial.ages[POINTS]) > 30 and values(trial)["lost on the way in (%)"] == "0"
                ),
                patience=55,
            )
        finally:
            camera.kill()
            camera.wait()
        assert float(values(trial)["input rate (Hz)"]) > 3


def test_the_demo_and_the_benchmark(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path), "--backend", "cpu"]) == 0
    rows = capsys.readouterr().out.splitlines()
    alone, mounted = (float(row.split()[-3]) for row in rows if row.startswith(("picture", "and")))
    assert mounted < 0.7 * alone < 0.35  # AbsRel.
    assert (tmp_path / "cloud.ply").stat().st_size > 10**5 < (tmp_path / "depth.png").stat().st_size
    assert (
        main(["bench", "--rounds", "1", "--backend", "cpu", "--json", str(tmp_path / "b.json")])
        == 0
    )
    figures = json.loads((tmp_path / "b.json").read_text())["sizes"]["640x480"]
    assert figures["speedup"]["peer recipe"] > 0 and len(figures["times_ms"]) == 9


def test_the_caption_node_speaks_when_the_sentence_changes(photo):
    with started() as trial:
        arguments = "-r", f"__ns:={trial.namespace}", "-p", "caption_period:=0.1"
        module = "-m", "rsa_ros.ros.caption_node"
        captions = subprocess.Popen([sys.executable, *module, "--ros-args", *arguments])
        heard = []
        trial.node.create_subscription(
            String, "scene_text", lambda m: heard.append(m.data), LATCHED
        )
        try:
            picture, torn = picture_message(photo[0], jpeg=True), picture_message(photo[0], True)
            torn.data = torn.data[:20]

            def sending(message):
                return lambda: (trial.send(message, photo[1]), time.sleep(0.2))

            trial.until(lambda: "motorcycle" in values(trial)["scene text"], sending(picture), 180)
            for message in [picture] * 6 + [torn] * 3:
                sending(message)()
            assert len(heard) == 1 and heard[0].startswith("An image with ")
            black = picture_message(np.zeros_like(photo[0]), jpeg=True)
            trial.until(lambda: not values(trial)["scene text"], sending(black), 30)
        finally:
            captions.send_signal(signal.SIGINT)
            assert captions.wait(20) == 0
