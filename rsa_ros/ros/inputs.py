"""The node's subscriptions, kept in step with what is published and what is needed."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import String

from rsa_ros.messages.headers import SECOND, stamp_of
from rsa_ros.messages.rig import POINT_TYPES, Rig
from rsa_ros.ros.convert import message_class
from rsa_ros.ros.health import ERROR, QUIET, WARN, Health
from rsa_ros.settings import Settings

ANY = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
_RELIABLE = QoSProfile(depth=1)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_TF = {"/tf": QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)}
_TF["/tf_static"] = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_PICTURE_TYPES = {"sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"}
_TOO_MANY_LOST = 0.15
_LATE = 3.0  # Seconds in which a new latched publisher is noticed and subscribed to.


def image_topics(image: str, transport: str) -> dict[str, Any]:
    """The topics to try, raw first, and their types. Remapping `image` moves both."""
    raw = image.removesuffix("/compressed")
    if transport == "compressed" or image != raw:
        return {f"{raw}/compressed": CompressedImage}
    return {raw: Image} | ({} if transport == "raw" else {f"{raw}/compressed": CompressedImage})


class _Throttle(CallbackGroup):
    """Leaves its subscriptions unread for a while after each message; DDS keeps the newest."""

    _next = 0.0

    def can_execute(self, entity: Any) -> bool:
        return time.monotonic() >= self._next

    def beginning_execution(self, entity: Any) -> bool:
        return True

    def ending_execution(self, entity: Any) -> None:
        self._next = time.monotonic() + 0.1


class Sentences:
    """A latched sentence can come twice, and its late copy must not undo a newer sentence."""

    def __init__(self, take: Callable[[str], None]) -> None:
        self._take = take
        self._heard: dict[str, float] = {}

    def live(self, message: String) -> None:
        self._heard = self._recent() | {message.data: time.monotonic()}
        self._take(message.data)

    def latched(self, message: String) -> None:
        if message.data not in self._recent():
            self._take(message.data)

    def _recent(self) -> dict[str, float]:
        return {text: at for text, at in self._heard.items() if time.monotonic() - at < _LATE}


class Inputs:
    def __init__(
        self,
        node: Node,
        rig: Rig,
        health: Health,
        on_image: Callable[[Any, str], None],
        on_text: Callable[[str], None],
    ) -> None:
        self._node, self._rig, self._health = node, rig, health
        self._on_image, self._sentences = on_image, Sentences(on_text)
        self._image_name = node.resolve_topic_name("image")
        self._raw = self._image_name.removesuffix("/compressed")
        self._info, self._text = map(node.resolve_topic_name, ("camera_info", "scene_text"))
        self._subscriptions: dict[tuple[str, str], Any] = {}
        self._reliable: set[str] = set()
        self._throttles = {"any": _Throttle(), "latched": _Throttle()}
        self._raw_at, self._last = -QUIET, (0, "")

    def update(self, settings: Settings, scan_wanted: bool) -> None:
        """Subscribe to what is needed now, and say what is missing."""
        wanted: dict[tuple[str, str], tuple[Any, Callable[[Any], None], QoSProfile]] = {}
        # While raw images flow, the driver would compress for nothing.
        flowing = time.monotonic() - self._raw_at < 1
        images = image_topics(self._image_name, "raw" if flowing else settings.transport)
        for topic, kind in images.items():
            qos = ("reliable", _RELIABLE) if self._needs_reliable(topic) else ("any", ANY)
            wanted[topic, qos[0]] = kind, partial(self._image, topic), qos[1]
        for topic, kind, take, take_latched in (
            (self._info, CameraInfo, self._camera_info, self._camera_info),
            (self._text, String, self._sentences.live, self._sentences.latched),
        ):
            wanted[topic, "any"] = kind, take, ANY
            # A latched subscription would refuse plain publishers, with a warning in their log.
            if any(
                qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in self._offers(topic)
            ):
                wanted[topic, "latched"] = kind, take_latched, LATCHED
        measured = [name for name in POINT_TYPES if getattr(settings, name)]
        for name in measured:
            take = partial(self._rig.add_points, name)
            wanted[getattr(settings, name), "any"] = message_class(POINT_TYPES[name]), take, ANY
        if (
            measured
            or settings.floor_frame
            or settings.odom_frame
            or (scan_wanted and not settings.camera_height)
        ):
            if transforms := message_class("tf2_msgs/msg/TFMessage"):
                for topic, profile in _TF.items():
                    take = partial(self._rig.transforms.add, static=topic != "/tf")
                    wanted[topic, "tf"] = transforms, take, profile
            else:
                self._health.report("tf", WARN, "TF cannot be read: install tf2_msgs")

        self.close(keep=set(wanted))
        for topic, flavour in wanted.keys() - self._subscriptions.keys():
            self._subscribe(topic, flavour, *wanted[topic, flavour])
        self._check_images()

    def close(self, keep: set[tuple[str, str]] | None = None) -> None:
        for key in self._subscriptions.keys() - (keep or set()):
            self._node.destroy_subscription(self._subscriptions.pop(key))

    def _subscribe(self, topic: str, flavour: str, kind: Any, take: Any, qos: QoSProfile) -> None:
        self._subscriptions[topic, flavour] = self._node.create_subscription(
            kind,
            topic,
            take,
            QoSProfile(depth=qos.depth, reliability=qos.reliability, durability=qos.durability),
            callback_group=self._throttles[flavour] if topic == self._text else None,
            qos_overriding_options=QoSOverridingOptions.with_default_policies()
            if flavour == "any"
            else None,
        )

    def _offers(self, topic: str) -> list[QoSProfile]:
        return [info.qos_profile for info in self._node.get_publishers_info_by_topic(topic)]

    def _needs_reliable(self, topic: str) -> bool:
        """Best effort matches every driver, but does not ask for lost frames again."""
        offers = self._offers(topic)
        chosen = (
            f"qos_overrides.{topic}.subscription.reliability" in self._node._parameter_overrides
        )
        starved = self._health.silence("image") > QUIET and self._health.rate("info") > 2
        if (
            chosen
            or not offers
            or any(qos.reliability != ReliabilityPolicy.RELIABLE for qos in offers)
        ):
            self._reliable.discard(topic)
        elif starved or self._health.lost_share() > _TOO_MANY_LOST:
            self._reliable.add(topic)
        return topic in self._reliable

    def _image(self, topic: str, message: Any) -> None:
        stamp, (last_stamp, last_topic) = stamp_of(message), self._last
        if topic == self._raw:
            self._raw_at = time.monotonic()
        if stamp == last_stamp and topic != last_topic and self._health.silence("image") < 0.1:
            return  # One frame, both raw and compressed.
        self._health.note("image", (stamp - last_stamp) / SECOND)
        self._last = stamp, topic
        self._on_image(message, topic)

    def _camera_info(self, message: CameraInfo) -> None:
        self._health.note("info")
        self._rig.add_info(message)

    def _check_images(self) -> None:
        cure = (
            "give the camera's driver rsa_ros's config/fastdds_large.xml, or send compressed images"
        )
        if (lost := self._health.lost_share()) > _TOO_MANY_LOST:
            self._health.report(
                "lost", WARN, f"about {lost:.0%} of the frames are lost on the way in: {cure}"
            )
        if self._health.silence("image") < QUIET:
            return
        if self._offers(self._raw) or self._offers(f"{self._raw}/compressed"):
            advice = f"it has a publisher; check that the camera runs, or {cure}"
        else:
            others = [
                name
                for name, kinds in self._node.get_topic_names_and_types()
                if _PICTURE_TYPES & set(kinds) and "metric_depth" not in name and self._offers(name)
            ]
            advice = (
                f"set image:= to one of {', '.join(others[:12])}"
                if others
                else "start the camera's driver"
            )
        self._health.report("image", ERROR, f"no image arrives on {self._raw}: {advice}")
