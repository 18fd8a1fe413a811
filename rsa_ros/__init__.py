"""Depth in metres from one ordinary camera. Imports without ROS."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rsa_ros.camera import Camera
    from rsa_ros.errors import RsaError
    from rsa_ros.estimator import DepthEstimator
    from rsa_ros.result import Result

__all__ = ["Camera", "DepthEstimator", "Result", "RsaError"]
_MODULES = dict(zip(__all__, ("camera", "estimator", "result", "errors"), strict=True))


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `rsa-depth --help` does not wait for NumPy and OpenCV.
    if name not in _MODULES:
        raise AttributeError(f"module 'rsa_ros' has no attribute {name!r}")
    return getattr(import_module(f"rsa_ros.{_MODULES[name]}"), name)
