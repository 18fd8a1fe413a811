"""Stamps and headers.

Messages are read by attribute, so rclpy's and a bag's both serve. They are written as plain
dictionaries, which the node and the bag writer each turn into their own kind.
"""

from __future__ import annotations

from typing import Any

Fields = dict[str, Any]
SECOND = 1_000_000_000


def stamp_of(message: Any) -> int:
    """Nanoseconds."""
    return int(message.header.stamp.sec) * SECOND + int(message.header.stamp.nanosec)


def frame_of(message: Any) -> str:
    return message.header.frame_id.lstrip("/")  # ROS 1 allowed a slash, which tf2 refuses.


def header(stamp: int, frame: str) -> Fields:
    return {"stamp": {"sec": stamp // SECOND, "nanosec": stamp % SECOND}, "frame_id": frame}
