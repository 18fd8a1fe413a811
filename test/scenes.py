"""A room whose depth is known exactly, and messages and bags made of it."""

from types import SimpleNamespace

import cv2
import numpy as np

from rsa_ros import Camera
from rsa_ros.bags.writer import BagWriter
from rsa_ros.messages.camera_info import camera_info_fields
from rsa_ros.messages.headers import SECOND, header
from rsa_ros.messages.images import image_fields
from rsa_ros.messages.transforms import transform_fields
from rsa_ros.obstacles import floor_from_angles, level_axes
from rsa_ros.percept import Percept, Sight
from rsa_ros.scale.opinion import Opinion

CAMERA = Camera.from_fov(320, 240, 70)
START = 1_700_000_000 * SECOND
_TEXTURE = cv2.GaussianBlur(
    np.random.default_rng(0).normal(0, 1, (512, 512)).astype("f4"), (0, 0), 2
)


def pose_at(x=0.0, y=0.0, height=0.6, pitch=10.0, roll=0.0, yaw=0.0):
    """Optical frame to the room's: x ahead, y left, z up from the floor."""
    turn = cv2.Rodrigues(np.array([0, 0, np.radians(yaw)]))[0]
    pose = np.eye(4)
    pose[:3, :3] = turn @ level_axes(floor_from_angles(height, pitch, roll))
    pose[:3, 3] = x, y, height
    return pose


def render(pose, camera=CAMERA, boxes=(), wall=5.0, side=2.5, size=None):
    """The picture and its depth. A box is its low and high corner."""
    x, y = camera.rays(*(size or camera.size))
    rays = np.stack([x, y, np.ones_like(x)], -1) @ pose[:3, :3].T + 1e-9
    start = pose[:3, 3]

    def ends(low, high):
        a, b = (np.array(low) - start) / rays, (np.array(high) - start) / rays
        return np.minimum(a, b).max(-1), np.maximum(a, b).min(-1)

    depth = ends((-9, -side, 0), (wall, side, 3))[1]
    for box in boxes:
        enter, leave = ends(*box)
        depth = np.where((enter > 0) & (enter < leave), np.minimum(enter, depth), depth)
    spots = (start + rays * depth[..., None]) @ np.array([[45, 9], [14, 42], [-30, 33]])
    grey = cv2.remap(
        _TEXTURE, spots.astype("f4"), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP
    )
    return np.dstack(
        [(128 + 300 * np.nan_to_num(grey)).clip(0, 255).astype(np.uint8)] * 3
    ), depth.astype("f4")


def maps_of(depth):
    """What a perfect network would give, and the true pair."""
    inverse = 1 / depth
    low, mean = 0.98 * np.nanmin(inverse), np.nanmean(inverse)
    relative = np.nan_to_num((inverse - low) / (mean - low), nan=-1)
    maps = np.stack([relative, np.full_like(depth, 0.05), np.zeros_like(depth)])
    return maps.astype("f4"), np.array([-np.log(mean), np.log(mean / low - 1)])


def percept_at(pose, error=0.0, sigma=0.25, camera=CAMERA, **room):
    """A perfect shape whose log scale is off by `error`, and the true pair."""
    maps, truth = maps_of(render(pose, camera, size=(192, 144), **room)[1])
    opinion = Opinion.of(truth + np.array([error, 0]), [sigma, 0.3])
    return Percept(Sight(render(pose, camera, **room)[0], camera), maps, opinion), truth


def message(fields):
    """Fields as an object with attributes, as a received message has."""
    if isinstance(fields, list):
        return [message(item) for item in fields]
    if not isinstance(fields, dict):
        return fields
    values = {name: message(value) for name, value in fields.items()}
    if isinstance(values.get("data"), np.ndarray):
        values["data"] = values["data"].tobytes()
    return SimpleNamespace(**values)


def image(pixels, encoding="rgb8", stamp=START, **changes):
    return message(image_fields(header(stamp, "optical"), pixels, encoding) | changes)


def compressed(data, label="jpeg", stamp=START):
    return message({"header": header(stamp, "optical"), "format": label, "data": bytes(data)})


def info(camera=CAMERA, stamp=START, **changes):
    return message(camera_info_fields(header(stamp, "optical"), camera) | changes)


def link(parent, child, pose, stamp=START):
    fields = transform_fields(header(stamp, parent), child, pose[:3, :3])
    fields["transforms"][0]["transform"]["translation"] = dict(
        zip("xyz", pose[:3, 3].tolist(), strict=True)
    )
    return fields


def write_bag(folder, frames=6, storage="mcap", extra=lambda stamp, pose, depth: [], truth=True):
    """A drive towards the wall. `extra` gives more (topic, type, fields) for each frame."""
    with BagWriter(folder, storage) as bag:
        bag.write(
            "/tf_static", "tf2_msgs/msg/TFMessage", START, link("base_link", "optical", pose_at())
        )
        for number in range(frames):
            stamp, pose = START + number * SECOND // 10, pose_at(x=0.08 * (number % 20))
            (rgb, depth), head = render(pose), header(stamp, "optical")
            records = [
                (
                    "/tf",
                    "tf2_msgs/msg/TFMessage",
                    link("odom", "base_link", pose @ np.linalg.inv(pose_at()), stamp),
                ),
                ("/cam/image_raw", "sensor_msgs/msg/Image", image_fields(head, rgb, "rgb8")),
                (
                    "/cam/camera_info",
                    "sensor_msgs/msg/CameraInfo",
                    camera_info_fields(head, CAMERA),
                ),
                *[("/cam/depth", "sensor_msgs/msg/Image", image_fields(head, depth, "32FC1"))]
                * truth,
                *extra(stamp, pose, depth),
            ]
            for topic, kind, fields in records:
                bag.write(topic, kind, stamp, fields)
    return folder
