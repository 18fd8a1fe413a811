"""PointCloud2, LaserScan and Range messages to points, and a result to a cloud."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np

from rsa_ros.errors import InputError
from rsa_ros.messages.headers import Fields
from rsa_ros.result import Result

_FLOAT32 = 7
_TYPES = {_FLOAT32: "f4", 8: "f8"}


def read_points(message: Any) -> np.ndarray:
    """The finite N x 3 points of any of the three, in the message's frame."""
    if hasattr(message, "point_step"):
        points = _cloud_points(message)
        return points[np.isfinite(points[:, 0] + points[:, 1] + points[:, 2])]
    if hasattr(message, "ranges"):
        ranges = np.asarray(message.ranges, float)
        angles = message.angle_min + message.angle_increment * np.arange(len(ranges))
        low, high = message.range_min, message.range_max
    else:
        ranges, angles = np.array([message.range], float), np.zeros(1)
        low, high = message.min_range, message.max_range
    valid = (ranges > max(low, 0)) & (ranges < high) & np.isfinite(angles)
    ranges, angles = ranges[valid], angles[valid]
    return np.column_stack(
        [ranges * np.cos(angles), ranges * np.sin(angles), np.zeros(len(ranges))]
    )


def _cloud_points(cloud: Any) -> np.ndarray:
    fields = {field.name.lower(): field for field in cloud.fields}
    if not all(axis in fields and fields[axis].datatype in _TYPES for axis in "xyz"):
        raise InputError("the cloud needs floating-point fields x, y and z")
    if not cloud.width or not cloud.height:
        return np.empty((0, 3), np.float32)
    row, data = cloud.width * cloud.point_step, np.frombuffer(cloud.data, np.uint8)
    strides, order = (
        (max(cloud.row_step, row), cloud.point_step),
        ">" if cloud.is_bigendian else "<",
    )
    if cloud.point_step < 12 or len(data) < strides[0] * (cloud.height - 1) + row:
        raise InputError(
            f"a cloud of {cloud.width}x{cloud.height} points has only {len(data)} bytes"
        )
    axes = []
    for field in map(fields.__getitem__, "xyz"):
        dtype = np.dtype(order + _TYPES[field.datatype])
        if field.offset + dtype.itemsize > cloud.point_step:
            raise InputError(f"the cloud's field {field.name} lies outside its point")
        axes.append(
            np.ndarray((cloud.height, cloud.width), dtype, data, field.offset, strides).ravel()
        )
    return np.column_stack(axes).astype(np.float32, copy=False)


def thinned_size(result: Result, columns: int) -> tuple[int, int]:
    width, height = result.percept.camera.size
    columns = min(columns or width, width)
    return columns, max(1, round(height * columns / width))


def surface_normals(points: np.ndarray) -> np.ndarray:
    """Unit normals of an organised cloud, facing the camera; NaN beside a dropped point."""
    if min(points.shape[:2]) < 2:
        return np.full_like(points, np.nan)
    normals = np.cross(np.gradient(points, axis=0), np.gradient(points, axis=1))
    return normals / np.linalg.norm(normals, axis=2, keepdims=True)


def cloud_table(result: Result, columns: int, organized: bool, normals: bool = False) -> np.ndarray:
    """Rows x columns of x, y, z, packed colour and perhaps normals; one row if not organised."""
    size = thinned_size(result, columns)
    points = result.points_at(*size)
    colours = cv2.cvtColor(cv2.resize(result.percept.rgb, size), cv2.COLOR_RGB2BGRA)
    colours[..., 3] = 0  # An opaque alpha would make the packed float a NaN.
    planes = [*points.transpose(2, 0, 1), colours.view(np.float32)[..., 0]]
    table = cv2.merge(planes)
    if normals:
        table = np.dstack([table, surface_normals(points)])
    if organized:
        return table
    return table.reshape(-1, table.shape[2]).take(np.flatnonzero(planes[2] > 0), axis=0)[None]


def cloud_fields(head: Fields, table: np.ndarray, dense: bool) -> Fields:
    height, width, count = table.shape
    names = ("x", "y", "z", "rgb", "normal_x", "normal_y", "normal_z")[:count]
    return {
        "header": head,
        "height": height,
        "width": width,
        "fields": [
            {"name": name, "offset": 4 * index, "datatype": _FLOAT32, "count": 1}
            for index, name in enumerate(names)
        ],
        "is_bigendian": False,
        "point_step": 4 * count,
        "row_step": 4 * count * width,
        "data": table,
        "is_dense": dense,
    }


def ply_bytes(cloud: np.ndarray) -> bytes:
    """A PLY file of N x 4 points with packed colour."""
    properties = [f"float {axis}" for axis in "xyz"] + [
        f"uchar {c}" for c in ("red", "green", "blue")
    ]
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(cloud)}"]
    lines += [*(f"property {name}" for name in properties), "end_header", ""]
    return "\n".join(lines).encode() + cloud.view(np.uint8)[:, [*range(12), 14, 13, 12]].tobytes()
