"""Reading bag files from the front, for those whose index was never written or is cut off."""

from __future__ import annotations

import bz2
import io
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import lz4.frame
from mcap.records import Channel, Message, Schema
from mcap.stream_reader import StreamReader

Raw = tuple[str, str, int, bytes]  # Topic, type, time and the serialised message.


def _mcap(path: Path) -> Iterator[Raw]:
    schemas: dict[int, str] = {}
    channels: dict[int, tuple[str, str]] = {}
    with path.open("rb") as file:
        for record in StreamReader(file).records:
            if isinstance(record, Schema):
                schemas[record.id] = record.name
            elif isinstance(record, Channel):
                channels[record.id] = record.topic, schemas.get(record.schema_id, "")
            elif isinstance(record, Message):
                yield *channels[record.channel_id], record.log_time, record.data


def _sqlite(path: Path) -> Iterator[Raw]:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
        database.execute("PRAGMA writable_schema = ON")  # Accept a file shorter than it claims.
        topics = {
            key: (name, kind)
            for key, name, kind in database.execute("SELECT id, name, type FROM topics")
        }
        for key, time, data in database.execute("SELECT topic_id, timestamp, data FROM messages"):
            yield *topics[key], time, data


def _blocks(file: BinaryIO, whole: bool = True) -> Iterator[bytes]:
    while prefix := file.read(4):
        size = int.from_bytes(prefix, "little")
        block = file.read(size)
        if len(block) == size or not whole:
            yield block


def _fields(block: bytes) -> dict[bytes, bytes]:
    return dict(field.split(b"=", 1) for field in _blocks(io.BytesIO(block)))  # type: ignore[misc]


def _ros1_records(file: BinaryIO, topics: dict[bytes, tuple[str, str]]) -> Iterator[Raw]:
    blocks = _blocks(file, whole=isinstance(file, io.BytesIO))  # Half a chunk holds whole messages.
    for head, data in zip(map(_fields, blocks), blocks, strict=False):
        if head[b"op"] == b"\x05":  # A chunk.
            unpack = {b"bz2": bz2.decompress, b"lz4": lz4.frame.decompress}.get(
                head[b"compression"], bytes
            )
            yield from _ros1_records(io.BytesIO(unpack(data)), topics)  # type: ignore[operator]
        elif head[b"op"] == b"\x07":  # A connection.
            topics[head[b"conn"]] = (
                head[b"topic"].decode(),
                _fields(data)[b"type"].decode().replace("/", "/msg/"),
            )
        elif head[b"op"] == b"\x02":
            seconds, nanoseconds = (
                int.from_bytes(head[b"time"][n : n + 4], "little") for n in (0, 4)
            )
            yield *topics[head[b"conn"]], seconds * 10**9 + nanoseconds, data


def _ros1(path: Path) -> Iterator[Raw]:
    with path.open("rb") as file:
        file.readline(32)
        yield from _ros1_records(file, {})


def salvage(path: Path) -> Iterator[Raw]:
    """Every message up to the damage."""
    try:
        yield from {".mcap": _mcap, ".db3": _sqlite}.get(path.suffix.lower(), _ros1)(path)
    except Exception:  # Whatever a parser makes of the cut, the file ends there.
        return
