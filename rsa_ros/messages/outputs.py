"""The output topics, for the node and for replayed bags alike."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import numpy as np

from rsa_ros.messages.camera_info import camera_info_fields
from rsa_ros.messages.clouds import cloud_fields, cloud_table, thinned_size
from rsa_ros.messages.headers import Fields, header
from rsa_ros.messages.images import image_fields
from rsa_ros.messages.pipeline import Frame
from rsa_ros.messages.transforms import transform_fields
from rsa_ros.obstacles import laser_scan, level_axes
from rsa_ros.pictures import colour_depth
from rsa_ros.settings import Settings

DEPTH, INFO, POINTS = "metric_depth", "metric_depth/camera_info", "metric_depth/points"
SCAN, CONFIDENCE, PREVIEW = "metric_depth/scan", "metric_depth/confidence", "metric_depth/preview"
TF = "/tf"
TOPICS = {
    DEPTH: (
        "sensor_msgs/msg/Image",
        "Depth along the optical axis, pixel for pixel with the input.",
    ),
    INFO: ("sensor_msgs/msg/CameraInfo", "The depth image's calibration, binning and ROI applied."),
    POINTS: (
        "sensor_msgs/msg/PointCloud2",
        "XYZRGB in the optical frame: no sky, streaks or doubt.",
    ),
    SCAN: (
        "sensor_msgs/msg/LaserScan",
        "The nearest obstacles, in a level frame. Needs the mount.",
    ),
    CONFIDENCE: ("sensor_msgs/msg/Image", "32FC1: the chance that a pixel is within 25 %."),
    PREVIEW: ("sensor_msgs/msg/Image", "rgb8, at most 640 wide: red is near, blue far, white sky."),
    TF: ("tf2_msgs/msg/TFMessage", "The scan's frame, `<optical frame>_level`, with each scan."),
}


def _millimetres(depth: np.ndarray) -> np.ndarray:
    return np.where((depth > 0) & (depth < 65.535), depth * 1000 + 0.5, 0).astype(np.uint16)


def outputs(
    frame: Frame, wanted: Collection[str], settings: Settings
) -> Iterator[tuple[str, Fields]]:
    """The wanted topics' messages. A withheld frame has none: silence is what stops a robot."""
    result, head = frame.result, header(frame.stamp, frame.frame_id)
    if result.withheld:
        return
    if INFO in wanted:
        yield INFO, camera_info_fields(head, result.percept.camera)
    if DEPTH in wanted:
        depth = result.depth if settings.depth_encoding == "32FC1" else _millimetres(result.depth)
        yield DEPTH, image_fields(head, depth, settings.depth_encoding)
    if POINTS in wanted:
        layout = settings.cloud_organized, settings.cloud_normals
        yield (
            POINTS,
            cloud_fields(
                head, cloud_table(result, settings.cloud_columns, *layout), not any(layout)
            ),
        )
    if SCAN in wanted and frame.mount is not None and frame.frame_id:
        level, scan = f"{frame.frame_id}_level", laser_scan(result, frame.mount, settings)
        yield TF, transform_fields(head, level, level_axes(frame.mount).T)
        yield (
            SCAN,
            {
                "header": header(frame.stamp, level),
                "angle_min": scan.first_angle,
                "angle_max": scan.first_angle + scan.step * (len(scan.ranges) - 1),
                "angle_increment": scan.step,
                "time_increment": 0.0,
                "scan_time": 0.0,
                "range_min": 0.0,
                "range_max": scan.reach,
                "ranges": scan.ranges,
                "intensities": np.empty(0, np.float32),
            },
        )
    if CONFIDENCE in wanted:
        yield CONFIDENCE, image_fields(head, result.confidence, "32FC1")
    if PREVIEW in wanted:
        # Fixed colours, so that one always means the same distance.
        preview = colour_depth(result.depth_at(*thinned_size(result, 640)), 0.4, 40.0)
        yield PREVIEW, image_fields(head, preview, "rgb8")
