"""Message fields to rclpy messages."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import numpy as np

from rsa_ros.messages.headers import Fields


def message_class(name: str) -> Any | None:
    """The class for `package/msg/Name`, or None where that package is not installed."""
    package, *_, kind = name.split("/")
    try:
        return getattr(import_module(f"{package}.msg"), kind)
    except (ImportError, AttributeError):
        return None


def fill(message: Any, fields: Fields) -> Any:
    for name, value in fields.items():
        target = getattr(message, name)
        if isinstance(value, dict):
            fill(target, value)
        elif isinstance(value, list):  # Of messages, declared as "sequence<package/Name>".
            kind = message_class(message.get_fields_and_field_types()[name][9:-1])
            target.extend(fill(kind(), item) for item in value)  # type: ignore[misc]
        elif isinstance(target, np.ndarray):
            target[:] = value
        elif isinstance(value, np.ndarray):  # Assigning would check every byte in Python.
            target.frombytes(np.ascontiguousarray(value).reshape(-1).view(np.uint8))
        else:
            setattr(message, name, value)
    return message
