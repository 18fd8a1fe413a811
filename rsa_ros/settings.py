"""Every setting, declared once. ROS parameters, options and the reference come from here."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any

from rsa_ros.errors import InputError


@dataclass(frozen=True)
class Spec:
    default: Any
    group: str
    description: str
    choices: tuple[str, ...] = ()
    limits: tuple[float, float] | None = None
    live: bool = False  # May change while the node is active.

    def check(self, name: str, value: Any) -> None:
        kind = type(self.default)
        if not isinstance(value, (int, float) if kind is float else kind) or (
            isinstance(value, bool) and kind is not bool
        ):
            raise InputError(f"{name} must be of type {kind.__name__}, not {value!r}")
        if self.choices and value not in self.choices:
            raise InputError(f"{name} must be one of {', '.join(self.choices)}, not {value!r}")
        if self.limits and not self.limits[0] <= value <= self.limits[1]:
            raise InputError(
                f"{name} must be from {self.limits[0]} to {self.limits[1]}, not {value}"
            )


def _setting(default: Any, group: str, description: str, **rules: Any) -> Any:
    return field(default=default, metadata={"spec": Spec(default, group, description, **rules)})


@dataclass(frozen=True)
class Settings:
    model: str = _setting(
        "",
        "network",
        "A model folder, or a Depth Anything, DPT or MiDaS model's hub name or folder. "
        "Empty: the built-in model.",
    )
    preset: str = _setting(
        "auto",
        "network",
        "accurate adds a larger network or a finer view, if the model has one. auto: the "
        "one that the model was fitted in, or else accurate on a GPU and fast on a CPU.",
        choices=("auto", "fast", "accurate"),
    )
    backend: str = _setting(
        "auto",
        "network",
        "What runs the network. auto: the fastest present. A named one never falls back.",
        choices=("auto", "tensorrt", "cpu", "torch"),
    )
    precision: str = _setting(
        "auto",
        "network",
        "auto: the fastest that this machine has and that agrees with the reference.",
        choices=("auto", "int8", "half", "fp32"),
    )
    threads: int = _setting(
        0, "network", "Threads of the cpu backend. 0: one a core.", limits=(0, 256)
    )

    scene_text: str = _setting("", "depth", "A sentence about the scene.", live=True)
    scale_from: str = _setting(
        "all",
        "depth",
        "all: every source. text: the sentence alone, as in the paper. image: the picture alone.",
        choices=("all", "text", "image"),
        live=True,
    )
    max_scale_error: float = _setting(
        0.75,
        "depth",
        "Output is withheld when one standard deviation of the log scale is larger.",
        limits=(0.01, 5.0),
        live=True,
    )
    min_depth: float = _setting(
        0.05, "depth", "Nearer pixels are -Inf. Metres.", limits=(0.0, 10.0), live=True
    )
    max_depth: float = _setting(
        100.0,
        "depth",
        "Farther pixels are +Inf, as is sky. Metres.",
        limits=(0.1, 1000.0),
        live=True,
    )
    max_pixel_error: float = _setting(
        0.3,
        "depth",
        "Pixels with a larger expected relative error stay out of cloud and scan.",
        limits=(0.01, 10.0),
        live=True,
    )

    calibration_file: str = _setting(
        "", "camera", "A camera_calibration YAML file, used in place of CameraInfo.", live=True
    )
    fov: float = _setting(
        0.0,
        "camera",
        "Horizontal field of view in degrees, used in place of CameraInfo. 0: unset.",
        limits=(0.0, 170.0),
        live=True,
    )
    image_kind: str = _setting(
        "auto",
        "camera",
        "Whether the lens's distortion is still in the picture. auto: rectified if the topic "
        "or file has 'rect' in its name.",
        choices=("auto", "raw", "rectified"),
        live=True,
    )

    frame_id: str = _setting(
        "", "robot", "The camera's optical frame. Empty: the one in the image's header.", live=True
    )
    base_frame: str = _setting(
        "",
        "robot",
        "A TF frame with z up and z = 0 on the floor, for the scan. "
        "Empty: floor_frame, base_footprint or base_link.",
        live=True,
    )
    floor_frame: str = _setting(
        "", "robot", "Take scale from the floor, which is z = 0 of this TF frame."
    )
    camera_height: float = _setting(
        0.0,
        "robot",
        "Metres above the floor, for a robot without TF: gives the scan its mount and takes "
        "scale from the floor. 0: unset.",
        limits=(0.0, 100.0),
        live=True,
    )
    camera_pitch: float = _setting(
        0.0, "robot", "Degrees that the camera looks down.", limits=(-80.0, 85.0), live=True
    )
    camera_roll: float = _setting(
        0.0,
        "robot",
        "Degrees that the camera is turned clockwise, seen from behind.",
        limits=(-45.0, 45.0),
        live=True,
    )
    scan_topic: str = _setting("", "robot", "Take scale from this LaserScan.")
    points_topic: str = _setting("", "robot", "Take scale from this PointCloud2.")
    range_topic: str = _setting("", "robot", "Take scale from this Range.")
    odom_frame: str = _setting("", "robot", "Take scale from the camera's motion in this TF frame.")
    smoothing: float = _setting(
        0.25,
        "robot",
        "Seconds over which the scale is steadied; longer where the picture is unsure. 0: off.",
        limits=(0.0, 5.0),
        live=True,
    )

    depth_encoding: str = _setting(
        "32FC1",
        "output",
        "32FC1: metres. 16UC1: millimetres, 0 where unknown or out of range.",
        choices=("32FC1", "16UC1"),
        live=True,
    )
    cloud_columns: int = _setting(
        160,
        "output",
        "The cloud is thinned to this many columns. 0: a point for every pixel.",
        limits=(0, 8192),
        live=True,
    )
    cloud_organized: bool = _setting(
        False,
        "output",
        "Keep the cloud's rows and columns, with NaN for dropped points.",
        live=True,
    )
    cloud_normals: bool = _setting(False, "output", "Add surface normals to the cloud.", live=True)
    scan_min_height: float = _setting(
        0.12, "output", "Lower things are floor. Metres.", limits=(0.0, 10.0), live=True
    )
    scan_max_height: float = _setting(
        1.5,
        "output",
        "The robot passes under higher things. Metres.",
        limits=(0.01, 20.0),
        live=True,
    )
    scan_range: float = _setting(
        10.0, "output", "The scan's reach. Metres.", limits=(0.2, 200.0), live=True
    )

    caption_model: str = _setting(
        "facebook/detr-resnet-50",
        "caption",
        "The hub name or folder of a detection, panoptic or captioning model.",
    )
    caption_period: float = _setting(
        1.0, "caption", "Seconds between captions.", limits=(0.05, 3600.0)
    )

    transport: str = _setting(
        "auto",
        "node",
        "Which image topic to take. auto: raw when it flows, else compressed.",
        choices=("auto", "raw", "compressed"),
    )
    image_size: str = _setting(
        "640x480",
        "node",
        "The picture size to build engines for ahead. Others are built on arrival.",
    )
    autostart: bool = _setting(True, "node", "Activate without a lifecycle manager.")

    def __post_init__(self) -> None:
        for name, spec in SPECS.items():
            spec.check(name, getattr(self, name))
        for low, high in (("min_depth", "max_depth"), ("scan_min_height", "scan_max_height")):
            if getattr(self, low) >= getattr(self, high):
                raise InputError(f"{low} must be less than {high}, which is {getattr(self, high)}")
        if 0 < self.fov < 5:
            raise InputError(f"fov is in degrees, and {self.fov} is less than 5")
        parse_size(self.image_size)

    def chosen(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        return {name: value for name, value in vars(self).items() if value != SPECS[name].default}


SPECS: dict[str, Spec] = {item.name: item.metadata["spec"] for item in fields(Settings)}


def refuse_misspelt(name: str, known: Iterable[str], kind: str, likeness: float) -> None:
    if near := difflib.get_close_matches(name.lower(), known, 1, likeness):
        raise InputError(f"there is no {kind} {name!r}; did you mean {near[0]!r}?")


def parse_size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([1-9]\d{1,4})[xX]([1-9]\d{1,4})", text.strip())
    if not match:
        raise InputError(f"{text!r} is no picture size; write it as 640x480")
    return int(match[1]), int(match[2])
