"""Writing a ROS 2 bag from message fields."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from rosbags.interfaces import (
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import StoragePlugin, Writer

from rsa_ros.bags.reader import typestore
from rsa_ros.messages.headers import Fields

_FOREVER = QosTime(2**31 - 1, 2**32 - 1)
_LATCHED = Qos(
    QosHistory.KEEP_LAST,
    100,
    QosReliability.RELIABLE,
    QosDurability.TRANSIENT_LOCAL,
    _FOREVER,
    _FOREVER,
    QosLiveliness.AUTOMATIC,
    _FOREVER,
    False,
)


def bag_message(kind: str, fields: Fields) -> Any:
    """The counterpart of `rsa_ros.ros.convert.fill`."""
    values = dict(fields)
    for name, (_, detail) in typestore().fielddefs[kind][1]:
        value = values[name]
        if isinstance(value, dict):
            values[name] = bag_message(detail, value)
        elif isinstance(value, list):
            values[name] = [bag_message(detail[0][1], item) for item in value]
        elif isinstance(value, np.ndarray) and name == "data":
            values[name] = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
    return typestore().types[kind](**values)


class BagWriter:
    """Always closes the bag properly, so that an interrupted run leaves a readable one."""

    def __init__(self, folder: Path, storage: str = "mcap") -> None:
        # Version 8 is the newest whose QoS Humble can read.
        self._writer = Writer(folder, version=8, storage_plugin=StoragePlugin[storage.upper()])
        self._connections: dict[str, Any] = {}

    def __enter__(self) -> BagWriter:
        self._writer.open()
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()

    def write(self, topic: str, kind: str, time: int, message: Fields | bytes) -> None:
        if topic not in self._connections:
            qos = [_LATCHED] if topic.endswith("tf_static") else []
            self._connections[topic] = self._writer.add_connection(
                topic, kind, typestore=typestore(), offered_qos_profiles=qos
            )
        data = (
            typestore().serialize_cdr(bag_message(kind, message), kind)
            if isinstance(message, dict)
            else message
        )
        self._writer.write(self._connections[topic], time, data)
