"""The node's output topics."""

from __future__ import annotations

from typing import Any

from rclpy.node import Node
from rclpy.qos_overriding_options import QoSOverridingOptions

from rsa_ros.messages.headers import Fields
from rsa_ros.messages.outputs import TF, TOPICS
from rsa_ros.ros.convert import fill, message_class


class Publishers:
    def __init__(self, node: Node) -> None:
        self._node = node
        overrides = QoSOverridingOptions.with_default_policies()
        self._publishers: dict[str, Any] = {
            topic: node.create_publisher(kind, topic, 2, qos_overriding_options=overrides)
            for topic, (name, _) in TOPICS.items()
            if (kind := message_class(name))
        }

    def wanted(self) -> set[str]:
        return {t for t, p in self._publishers.items() if t != TF and p.get_subscription_count()}

    def publish(self, topic: str, fields: Fields) -> None:
        if publisher := self._publishers.get(topic):
            publisher.publish(fill(publisher.msg_type(), fields))

    def close(self) -> None:
        publishers, self._publishers = self._publishers, {}
        for publisher in publishers.values():
            self._node.destroy_publisher(publisher)
