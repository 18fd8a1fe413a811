"""Plays any bag that `replay` reads, on simulated time, once the depth node is listening."""

from __future__ import annotations

import argparse
import logging
import sys
import time
from pathlib import Path
from typing import Any

import rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.utilities import remove_ros_args
from rosgraph_msgs.msg import Clock

from rsa_ros.bags.reader import Bag
from rsa_ros.bags.topics import find_camera
from rsa_ros.messages.headers import SECOND, header, stamp_of
from rsa_ros.ros import process
from rsa_ros.ros.convert import fill, message_class

log = logging.getLogger("rsa_ros")
_TICK = 0.02  # Seconds between /clock messages.


def _publishers(node: Any, bag: Bag) -> dict[str, Any]:
    publishers = {}
    for topic, kind in bag.types.items():
        # Recorded outputs would pass for the node's own.
        if "metric_depth" not in topic and (message := message_class(kind)):
            latched = topic.endswith(("tf_static", "camera_info", "scene_text"))
            durability = DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE
            qos = QoSProfile(depth=100 if topic.endswith("tf_static") else 5, durability=durability)
            publishers[topic] = node.create_publisher(message, topic, qos)
    return publishers


def _play() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bag", type=Path)
    parser.add_argument("--image-topic", default="")
    parser.add_argument("--rate", type=float, default=1.0)
    options = parser.parse_args(remove_ros_args()[1:])
    node = rclpy.create_node("bag_player")
    with Bag(options.bag) as bag:
        image, _ = find_camera(bag, options.image_topic)
        publishers, clock = _publishers(node, bag), node.create_publisher(Clock, "/clock", 1)
        # A camera with a clock of its own would otherwise look hours late.
        first = next(bag.records([image]))
        skew = stamp_of(first.message()) - first.time
        skew = skew if abs(skew) > SECOND else 0
        log.info("waiting for a subscriber on %s", image)
        while not publishers[image].get_subscription_count():
            time.sleep(0.05)
        time.sleep(1.5)  # For the subscriptions that follow from seeing these publishers.
        start = None
        for record in bag.records(publishers):
            start = start or (time.monotonic(), record.time)
            due = start[0] + (record.time - start[1]) / SECOND / options.rate
            while True:
                early = max(0.0, due - time.monotonic())
                now = record.time + skew - round(early * options.rate * SECOND)
                clock.publish(fill(Clock(), {"clock": header(now, "")["stamp"]}))
                if not early:
                    break
                time.sleep(min(early, _TICK))
            publishers[record.topic].publish(record.cdr())
        time.sleep(0.5)  # DDS is still delivering.
        log.info("the bag has ended")


def main() -> None:
    sys.exit(process.run(_play))


if __name__ == "__main__":
    main()
