"""MCAP, SQLite and ROS 1 bags, whole or cut short, as one stream of records."""

from __future__ import annotations

import logging
import re
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import zstandard
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from rsa_ros.bags.salvage import Raw, salvage
from rsa_ros.errors import InputError

log = logging.getLogger(__name__)
TF_TYPE = "tf2_msgs/msg/TFMessage"
_FILE = re.compile(r"\.(mcap|db3|bag|bag\.active)(\.zstd)?$", re.IGNORECASE)
_ZSTD = b"\x28\xb5\x2f\xfd"
_KINDS = ("Image", "CompressedImage", "CameraInfo", "PointCloud2", "LaserScan", "Range")
_USED = {TF_TYPE, "std_msgs/msg/String", *(f"sensor_msgs/msg/{kind}" for kind in _KINDS)}


@cache
def typestore(name: Stores = Stores.ROS2_JAZZY) -> Any:
    store = get_typestore(name)
    if TF_TYPE not in store.types:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF_TYPE))
    return store


def _files(path: Path) -> list[Path]:
    return [f for f in (path.iterdir() if path.is_dir() else [path]) if _FILE.search(f.name)]


def is_bag(path: Path) -> bool:
    return bool(_files(path))


@dataclass(frozen=True)
class Record:
    topic: str
    kind: str
    time: int
    data: bytes
    ros1: bool

    def message(self) -> Any:
        try:
            if self.ros1:
                return typestore(Stores.ROS1_NOETIC).deserialize_ros1(self.data, self.kind)
            if self.kind.endswith("/Range"):  # Jazzy added a field at its end.
                return self._either_range()
            return typestore().deserialize_cdr(self.data, self.kind)
        except Exception as error:  # The deserialiser raises whatever the damage leads to.
            raise InputError(f"a message on {self.topic} is damaged") from error

    def _either_range(self) -> Any:
        try:
            return typestore().deserialize_cdr(self.data, self.kind)
        except Exception:
            return typestore(Stores.ROS2_HUMBLE).deserialize_cdr(self.data, self.kind)

    def cdr(self) -> bytes:
        """The message as ROS 2 sends it."""
        if not self.ros1:
            return bytes(self.data)
        # The converter wants ROS 2's definitions. Humble's have the same fields as ROS 1's.
        return bytes(typestore(Stores.ROS2_HUMBLE).ros1_to_cdr(self.data, self.kind))


class Bag:
    """A bag's folder, or one of its files. Only the types that rsa_ros uses are listed."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"{path} does not exist")
        if not (files := _files(path)):
            raise InputError(
                f"{path} is no bag: expected a .mcap, .db3 or .bag file, or its folder"
            )
        self.path = path
        self.types: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        self._parts: list[tuple[Path, Any]] = []
        self._stack = ExitStack()
        for file in sorted(files, key=lambda f: re.sub(r"\d+", lambda n: n[0].zfill(20), f.name)):
            if not (file.suffix == ".zstd" and file.with_suffix("") in files):
                self._open(self._unpacked(file) if file.suffix == ".zstd" else file)

    def __enter__(self) -> Bag:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def topics_of(self, *kinds: str) -> list[str]:
        return sorted(
            topic for topic, kind in self.types.items() if kind.rpartition("/")[2] in kinds
        )

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        for path, reader in self._parts:
            for topic, _, time, data in self._read(path, reader, topics):
                if topic in topics:
                    if data[:4] == _ZSTD:  # Compressed message by message.
                        data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
                    yield Record(topic, self.types[topic], time, data, _is_ros1(path))

    def first(self, topic: str) -> Any:
        """A topic's first message, or None."""
        return next((record.message() for record in self.records([topic])), None)

    def _unpacked(self, file: Path) -> Path:
        target = Path(self._stack.enter_context(tempfile.TemporaryDirectory())) / file.stem
        with file.open("rb") as packed, target.open("wb") as plain:
            try:
                zstandard.ZstdDecompressor().copy_stream(packed, plain)
            except zstandard.ZstdError as error:
                log.warning("%s is damaged (%s); reading it as far as it goes", file, error)
        return target

    def _open(self, path: Path) -> None:
        reader: Any
        try:
            reader = self._stack.enter_context(
                (rosbag1.Reader if _is_ros1(path) else rosbag2.Reader)(path)
            )
            found = [(c.topic, c.msgtype, c.msgcount) for c in reader.connections]
        except PermissionError:
            raise
        except Exception as error:  # Each storage has errors of its own.
            counted = Counter((topic, kind) for topic, kind, _, _ in salvage(path))
            reader, found = None, [(*key, count) for key, count in counted.items()]
            log.warning(
                "%s is truncated or damaged (%s); reading its first %d messages",
                path,
                error,
                counted.total(),
            )
        self._parts.append((path, reader))
        for topic, kind, count in found:
            kind = TF_TYPE if kind == "tf/msg/tfMessage" else kind
            if kind in _USED and count:
                self.types[absolute(topic)] = kind
                self.counts[absolute(topic)] += count

    @staticmethod
    def _read(path: Path, reader: Any, topics: Collection[str]) -> Iterator[Raw]:
        if reader is None:
            yield from ((absolute(topic), *rest) for topic, *rest in salvage(path))  # type: ignore[misc]
        elif connections := [c for c in reader.connections if absolute(c.topic) in topics]:
            try:
                for connection, time, data in reader.messages(connections):
                    yield absolute(connection.topic), connection.msgtype, time, data
            except Exception as error:
                log.warning("%s is damaged (%s); it was read as far as it goes", path, error)


def absolute(topic: str) -> str:
    return "/" + topic.lstrip("/")


def _is_ros1(path: Path) -> bool:
    return path.suffix.lower() in (".bag", ".active")
