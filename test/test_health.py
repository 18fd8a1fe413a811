"""The node's logic that needs no ROS: threads, diagnostics and launch arguments."""

import threading
import time
from types import SimpleNamespace

import pytest
import scenes
import yaml

from rsa_ros.errors import BackendError, InputError
from rsa_ros.installed import shared_folder
from rsa_ros.messages.outputs import DEPTH, TOPICS
from rsa_ros.ros import worker as worker_module
from rsa_ros.ros.dds import profile_environment
from rsa_ros.ros.health import ERROR, OK, WARN, Health
from rsa_ros.ros.launching import ARGUMENTS, plan, unknown_arguments
from rsa_ros.ros.newest import Newest
from rsa_ros.ros.worker import Worker
from rsa_ros.settings import Settings


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_only_the_newest_item_waits():
    done, gate = [], threading.Event()
    newest = Newest(lambda item: (done.append(item), gate.wait()))
    newest.put(0)
    eventually(lambda: done)
    assert [newest.put(item) for item in (1, 2, 3)] == [False, True, True]
    gate.set()
    eventually(lambda: len(done) == 2)
    newest.stop()
    assert done == [0, 3] and not newest.alive


def test_drops_warn_while_frames_get_through_and_are_errors_when_none_do():
    now = [0.0]
    health = Health(lambda: now[0])
    health.note("output")
    health.drop("malformed", "step is 1")
    assert health.status(True) == (WARN, "step is 1")
    now[0] = 1.5
    assert health.status(True) == (ERROR, "step is 1")
    now[0] = 3
    assert health.status(True)[0] == OK and health.values()["dropped: malformed"] == "1"


@pytest.mark.parametrize(
    ("gaps", "infos", "lost"),
    [
        ([1] * 20, 20, 0),
        ([1, 1, 3] * 7, 35, 0.4),
        ([1, 1, 3] * 7, 0, 0.4),
        ([1, 1, 3] * 7, 21, 0),
        ([1] * 20, 60, 0),
    ],
)
def test_frames_lost_on_the_way_in(gaps, infos, lost):
    health = Health()
    for event, value in [("image", gap / 30) for gap in gaps] + [("info", 0)] * infos:
        health.note(event, value)
    assert health.lost_share() == pytest.approx(lost)


@pytest.fixture
def working(estimator, photo):
    estimator.prepare(photo[1])
    sent, wanted = [], {DEPTH}
    sink = SimpleNamespace(wanted=lambda: wanted, publish=lambda topic, fields: sent.append(fields))
    worker = Worker(estimator, sink, time.time_ns)
    worker.pipeline.rig.add_info(scenes.info(photo[1]))

    def feed():
        worker.take_image(scenes.image(photo[0], stamp=time.time_ns()), "image")
        time.sleep(0.02)

    yield SimpleNamespace(worker=worker, sent=sent, wanted=wanted, feed=feed)
    worker.stop()


def test_a_backend_that_keeps_failing_ends_the_process(working, estimator, monkeypatch):
    def fail(*_):
        raise BackendError("the GPU fell off the bus")

    monkeypatch.setattr(estimator.backend, "encode", fail)
    eventually(lambda: working.feed() or working.worker.failure())
    assert "fell off" in working.worker.failure() and not working.sent


def test_a_stalled_backend_ends_the_process(working, estimator, monkeypatch):
    monkeypatch.setattr(worker_module, "_STALLED", 0.1)
    monkeypatch.setattr(estimator.backend, "encode", lambda *_: time.sleep(1))
    working.feed()
    eventually(working.worker.failure)
    assert "stuck" in working.worker.failure()


def test_a_frame_that_waited_for_an_engine_is_not_published(working, estimator, monkeypatch):
    monkeypatch.setattr(estimator.backend, "ready_since", time.monotonic() + 60)
    working.feed()
    eventually(lambda: "dropped: stale" in working.worker.health.values())
    assert not working.sent


def test_nothing_is_computed_without_a_subscriber(working, estimator, monkeypatch):
    calls = []
    monkeypatch.setattr(estimator.backend, "encode", lambda *_: calls.append(1))
    working.wanted.clear()
    for _ in range(5):
        working.feed()
    assert not calls


def test_frames_go_on_while_a_sentence_is_encoded(working, estimator, monkeypatch):
    gate = threading.Event()
    monkeypatch.setattr(estimator.text, "load", gate.wait)
    for number in range(10000):
        working.worker.take_text(f"room {number}")
    monkeypatch.setattr(estimator.text, "_remembered", lambda sentence: None)
    eventually(lambda: working.feed() or len(working.sent) > 2)
    gate.set()
    eventually(lambda: working.worker.sentence == "room 9999")


def launched(**given):
    return plan({name: default for name, (default, _) in ARGUMENTS.items()} | given, {})


def test_launch_arguments():
    chosen = launched(
        image="/cam/image_raw/compressed", scene_text="kitchen: 12", fov="90", rviz="True"
    )
    assert chosen.remappings == [
        ("image", "/cam/image_raw/compressed"),
        ("camera_info", "/cam/camera_info"),
    ]
    assert (
        chosen.parameters == {"scene_text": "kitchen: 12", "fov": 90.0}
        and chosen.rviz
        and not chosen.player
    )
    assert launched().remappings == [("image", "image"), ("camera_info", "camera_info")]
    for name, value in (("backend", "gpu"), ("fov", "wide"), ("params_file", "nowhere.yaml")):
        with pytest.raises(InputError, match=value):
            launched(**{name: value})


def test_a_misspelt_launch_argument_is_named():
    command = ["ros2", "launch", "rsa_ros", "depth.launch.py", "scene_text:=a:=b", "colour:=red"]
    assert unknown_arguments(command) == ["colour"]
    with pytest.raises(InputError, match="did you mean 'image'"):
        unknown_arguments([*command, "imgae:=/camera"])
    assert not unknown_arguments(["ros2", "launch", "robot", "robot.launch.py", "images:=2"])
    assert launched(auto_caption="true").captions and not launched().captions


def test_a_bag_brings_its_topics_and_simulated_time(tmp_path):
    chosen = launched(bag=str(scenes.write_bag(tmp_path / "bag", 1)))
    assert chosen.parameters == {"image_size": "320x240", "use_sim_time": True} and chosen.player
    assert dict(chosen.remappings) == {"image": "/cam/image_raw", "camera_info": "/cam/camera_info"}


def test_the_dds_profile_never_replaces_the_users_or_widens_their_reach():
    for name in ("FASTRTPS", "FASTDDS"):  # Kilted deprecates the first.
        assert "large" in profile_environment({})[f"{name}_DEFAULT_PROFILES_FILE"]
    assert not profile_environment({"FASTRTPS_DEFAULT_PROFILES_FILE": "mine.xml"})
    for local in ({"ROS_LOCALHOST_ONLY": "1"}, {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}):
        assert "loopback" in str(profile_environment(local))


def config(name):
    return yaml.safe_load((shared_folder("config") / name).read_text())


def test_the_shipped_configurations():
    assert Settings(**config("depth.yaml")["/**"]["ros__parameters"]) == Settings()
    displays = config("depth.rviz")["Visualization Manager"]["Displays"]
    assert {display["Topic"]["Value"] for display in displays[1:]} <= set(TOPICS)
    layer = config("nav2.yaml")["local_costmap"]["local_costmap"]["ros__parameters"]["camera_layer"]
    sources = [layer[name] for name in layer["observation_sources"].split()]
    assert all(
        TOPICS[s["topic"][1:]][0].endswith(s["data_type"]) and s["max_obstacle_height"] > 0
        for s in sources
    )
    assert any(s["clearing"] and s["inf_is_valid"] for s in sources) and any(
        s["marking"] for s in sources
    )
