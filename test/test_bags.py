"""Reading bags in every form, and `rsa-depth replay`."""

import os
import shutil
import signal

import cv2
import numpy as np
import pytest
from rosbags.convert import convert
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from scenes import write_bag

from rsa_ros.bags import replay as replay_module
from rsa_ros.bags.reader import Bag, typestore
from rsa_ros.cli.main import main
from rsa_ros.messages.headers import header, stamp_of
from rsa_ros.messages.images import image_fields
from rsa_ros.messages.outputs import TOPICS

IMAGE = "/cam/image_raw"


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return write_bag(tmp_path_factory.mktemp("bags") / "a drive", 12)


def pictures(path):
    with Bag(path) as opened:
        return [(stamp_of(r.message()), r.message().data.sum()) for r in opened.records([IMAGE])]


def rewritten(source, target, storage="mcap", mode="none", start=None, stop=None):
    if storage == "ros1":
        compress = None if mode == "none" else mode
        convert(
            [source],
            target.with_suffix(".bag"),
            None,
            8,
            compress,
            "file",
            None,
            None,
            (),
            (),
            (),
            (),
        )
        return target.with_suffix(".bag")
    writer = Writer(target, version=8, storage_plugin=StoragePlugin[storage.upper()])
    writer.set_compression(CompressionMode[mode.upper()], CompressionFormat.ZSTD)
    with AnyReader([source]) as reader, writer:
        made = {
            c.id: writer.add_connection(c.topic, c.msgtype, typestore=typestore())
            for c in reader.connections
        }
        for connection, time, data in reader.messages(start=start, stop=stop):
            writer.write(made[connection.id], time, data)
    return target


def storage_file(path):
    return path if path.is_file() else next(f for f in path.iterdir() if f.suffix != ".yaml")


FORMS = [
    ("mcap", "none"),
    ("mcap", "storage"),
    ("sqlite3", "none"),
    ("ros1", "none"),
    ("ros1", "lz4"),
]


@pytest.mark.parametrize(
    "form", [*FORMS, ("sqlite3", "file"), ("sqlite3", "message"), ("ros1", "bz2")]
)
def test_every_form_reads_alike_as_folder_or_file(bag, tmp_path, form):
    path = rewritten(bag, tmp_path / "copy", *form)
    assert pictures(path) == pictures(storage_file(path)) == pictures(bag)


def test_a_split_bag_reads_in_order(bag, tmp_path):
    stamps = [stamp for stamp, _ in pictures(bag)]
    (tmp_path / "split").mkdir()
    for number, stamp in enumerate(stamps):
        part = rewritten(bag, tmp_path / f"run_{number}", start=stamp, stop=stamp + 1)
        shutil.move(storage_file(part), tmp_path / "split")
    assert pictures(tmp_path / "split") == pictures(bag)


@pytest.mark.parametrize("form", FORMS)
def test_a_truncated_bag_is_read_as_far_as_it_goes(bag, tmp_path, form, caplog):
    path = rewritten(bag, tmp_path / "copy", *form)
    os.truncate(storage_file(path), storage_file(path).stat().st_size * 2 // 3)
    found = pictures(path)
    assert 4 <= len(found) < 12 and found == pictures(bag)[: len(found)]
    assert "truncated" in caplog.text


def replay(bag, out, *options):
    return main(["replay", str(bag), "--out", str(out), "--backend", "cpu", *options])


def test_replay_writes_every_output_for_every_frame_to_the_bit(bag, tmp_path):
    assert replay(bag, tmp_path / "1/out", "--video") == replay(bag, tmp_path / "2/out") == 0
    assert (tmp_path / "1/out/out.mcap").read_bytes() == (tmp_path / "2/out/out.mcap").read_bytes()
    with AnyReader([tmp_path / "1/out"]) as reader:
        counts = {name: topic.msgcount for name, topic in reader.topics.items()}
        assert counts == {f"/{topic}": 12 for topic in TOPICS if topic != "/tf"} | {
            "/tf": 24,
            "/tf_static": 1,
        }
        heads = [
            reader.deserialize(d, c.msgtype)
            for c, _, d in reader.messages(reader.topics["/metric_depth"].connections)
        ]
    assert [(stamp_of(m), m.header.frame_id) for m in heads] == [
        (stamp, "optical") for stamp, _ in pictures(bag)
    ]
    video = cv2.VideoCapture(str(tmp_path / "1/out/depth.mp4"))
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) == 34 and video.read()[1].shape[1] > 640


def test_a_ros_1_bag_converts_to_ros_2_and_replays_with_its_transforms(bag, tmp_path):
    old = rewritten(bag, tmp_path / "old", "ros1")
    with Bag(old) as converted, Bag(bag) as original:
        for topic in original.types:
            ours, theirs = (
                [r.cdr() for r in one.records([topic])] for one in (converted, original)
            )
            assert ours == theirs, topic
    assert replay(old, tmp_path / "out", "--outputs", "scan") == 0
    with Bag(tmp_path / "out") as replayed:
        assert replayed.counts["/metric_depth/scan"] == 12 and replayed.counts["/tf"] == 24


def test_overwrite_spares_a_folder_of_other_videos(bag, tmp_path):
    (tmp_path / "holiday.mp4").touch()
    assert replay(bag, tmp_path, "--overwrite") == 2 and (tmp_path / "holiday.mp4").exists()


def test_replay_never_overwrites_unless_told_and_only_a_bag(bag, tmp_path, capsys):
    out = tmp_path / "out"
    assert replay(bag, out, "--outputs", "depth", "--storage", "sqlite3") == 0
    assert replay(bag, out) == 2 and "--overwrite" in capsys.readouterr().err
    assert replay(bag, out, "--overwrite", "--floor-frame", "nowhere") == 2
    assert (out / "out.db3").exists() and "nowhere" in capsys.readouterr().err
    assert replay(bag, out, "--overwrite") == 0 and not (out / "out.db3").exists()
    (out / "thesis.tex").touch()
    assert replay(bag, out, "--overwrite") == replay(bag, bag, "--overwrite") == 2
    assert (out / "thesis.tex").exists() and os.listdir(tmp_path) == ["out"]


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_an_interrupted_replay_leaves_a_whole_bag(bag, tmp_path, monkeypatch, storage):
    real, seen = replay_module.outputs, []

    def interrupting(*arguments):
        seen.append(1)
        if len(seen) == 3:
            signal.raise_signal(signal.SIGINT)
        return real(*arguments)

    monkeypatch.setattr(replay_module, "outputs", interrupting)
    assert replay(bag, tmp_path / "out", "--storage", storage) == 130
    with AnyReader([tmp_path / "out"]) as reader:
        assert reader.topics["/metric_depth"].msgcount == 3


def test_several_cameras_are_listed(tmp_path, capsys):
    def rear(stamp, pose, depth):
        return [
            (
                "/rear/image",
                "sensor_msgs/msg/Image",
                image_fields(header(stamp, "rear"), np.zeros((48, 64), "u1"), "mono8"),
            )
        ]

    bag = write_bag(tmp_path / "bag", 2, extra=rear)
    assert replay(bag, tmp_path / "out") == 2
    assert "--image-topic: /cam/image_raw, /rear/image" in capsys.readouterr().err
    assert replay(bag, tmp_path / "out", "--image-topic", "rear/image") == 2
    assert "no CameraInfo" in capsys.readouterr().err
    assert replay(bag, tmp_path / "out", "--image-topic", "cam/image_raw") == 0


@pytest.mark.parametrize("name", ["missing", "empty.mcap", "noise.db3", "noise.bag", "notes.txt"])
def test_what_is_no_bag_gives_a_sentence(tmp_path, name, capsys):
    if name != "missing":
        (tmp_path / name).write_bytes(b"" if "empty" in name else bytes(range(256)))
    assert replay(tmp_path / name, tmp_path / "out") == 2
    assert name in capsys.readouterr().err and not (tmp_path / "out").exists()
