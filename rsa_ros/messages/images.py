"""Image and CompressedImage messages to arrays, and back."""

from __future__ import annotations

import io
import struct
from typing import Any

import cv2
import numpy as np
from PIL import JpegImagePlugin, PngImagePlugin
from rosbags.image.image import convert_color

from rsa_ros.blindness import is_featureless, thumbnail
from rsa_ros.camera import check_size
from rsa_ros.errors import InputError
from rsa_ros.messages.headers import Fields

_BAYER = [f"bayer_{order}" for order in ("rggb", "bggr", "gbrg", "grbg")]
_CHANNELS = {"mono": 1, "rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4} | dict.fromkeys(_BAYER, 1)
# Encoding to bytes a value and values a pixel.
_LAYOUTS = {f"{name}{8 * size}": (size, n) for name, n in _CHANNELS.items() for size in (1, 2)}
_LAYOUTS |= dict.fromkeys(("yuv422", "yuv422_yuy2", "uyvy", "yuyv"), (1, 2))
_LAYOUTS |= dict.fromkeys(("nv12", "nv21"), (1, 1))
_ALIASES = {"8uc1": "mono8", "8uc3": "bgr8", "8uc4": "bgra8", "16uc3": "bgr16", "yuy2": "yuyv"}
_DEPTH_TYPES = {"16uc1": "u2", "mono16": "u2", "32fc1": "f4"}
_REDUCED = {4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}
_PNG = b"\x89PNG"


def _rows(message: Any, kind: str, channels: int, rows: int) -> np.ndarray:
    """A view that honours `step` and the byte order."""
    dtype = np.dtype(kind).newbyteorder(">" if message.is_bigendian else "<")
    data, step = np.frombuffer(message.data, np.uint8), message.step
    row = message.width * channels * dtype.itemsize
    if step < row:
        raise InputError(
            f"step is {step}, but a row of {message.width} {message.encoding} needs {row}"
        )
    # Spare bytes mean that the header describes another picture, which would come out sheared.
    if not step * (rows - 1) + row <= len(data) < step * (rows + 1) + 4096:
        raise InputError(
            f"the image has {len(data)} bytes, but {rows} rows of {step} need {rows * step}"
        )
    strides = step, channels * dtype.itemsize, dtype.itemsize
    view = np.ndarray((rows, message.width, channels), dtype, data, strides=strides)
    return np.require(view, kind, ["A"])  # OpenCV misreads 16-bit rows at odd addresses.


def _stored_size(data: np.ndarray) -> tuple[int, int]:
    """From the file's header, so that a small file cannot claim a huge picture."""
    start = data[: 1 << 20].tobytes()
    kind = PngImagePlugin.PngImageFile if start.startswith(_PNG) else JpegImagePlugin.JpegImageFile
    try:
        size = kind(io.BytesIO(start)).size
    except Exception as error:  # Pillow's parsers raise many kinds on damaged files.
        raise InputError("the compressed image is no JPEG or PNG") from error
    check_size(*size)
    return size


def _decompress(data: np.ndarray, flags: int) -> np.ndarray:
    picture = cv2.imdecode(data, flags | cv2.IMREAD_IGNORE_ORIENTATION)
    # A JPEG that is cut short decodes with grey in place of what is missing.
    is_jpeg = data[0] == 0xFF
    if picture is None or (
        is_jpeg and b"\xff\xd9" not in data.tobytes().rpartition(b"\xff\xda")[2]
    ):
        raise InputError("the compressed image is damaged or cut short")
    return picture


class ImageReader:
    """Turns one camera's messages into RGB."""

    def __init__(self) -> None:
        self._bits = 16

    def __call__(self, message: Any, enough_pixels: int = 0) -> tuple[np.ndarray, tuple[int, int]]:
        """The picture and the camera's size. A JPEG may be decoded smaller, to `enough_pixels`."""
        if hasattr(message, "format"):
            return self._compressed(message, enough_pixels)
        size, name = (message.width, message.height), message.encoding.lower()
        check_size(*size)
        encoding = _ALIASES.get(name, name)
        if encoding not in _LAYOUTS:
            hint = "; that is a depth image" if name in _DEPTH_TYPES else ""
            raise InputError(f"the encoding {message.encoding[:40]!r} is not supported{hint}")
        planar, (depth, channels) = encoding.startswith("nv"), _LAYOUTS[encoding]
        if (planar or channels == 2) and (size[0] % 2 or (planar and size[1] % 2)):
            raise InputError(f"a {encoding} image cannot be {size[0]}x{size[1]}")
        pixels = _rows(message, f"u{depth}", channels, size[1] * 3 // 2 if planar else size[1])
        return self._to_rgb(pixels, encoding), size

    def _compressed(self, message: Any, enough_pixels: int) -> tuple[np.ndarray, tuple[int, int]]:
        data, label = np.frombuffer(message.data, np.uint8), message.format.lower()
        original = label.partition(";")[0].strip()
        if "compresseddepth" in label or original in ("16uc1", "32fc1"):
            raise InputError(f"{message.format[:40]!r} is a depth image, not a camera's picture")
        size = _stored_size(data)
        flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
        if enough_pixels and data[0] == 0xFF and not original.startswith("bayer"):
            fits = (n for n in _REDUCED if size[0] % n == size[1] % n == 0)
            factor = next((n for n in fits if size[0] * size[1] >= enough_pixels * n * n), 1)
            flags = _REDUCED.get(factor, flags)
        pixels = _decompress(data, flags)
        if pixels.ndim == 3:
            family = "rgb" if "compressed rgb" in label else "bgr"
        else:
            family = next((name for name in _BAYER if original.startswith(name)), "mono")
        return self._to_rgb(pixels, f"{family}{8 * pixels.itemsize}"), size

    def _to_rgb(self, pixels: np.ndarray, encoding: str) -> np.ndarray:
        if pixels.itemsize == 1:
            return np.asarray(convert_color(pixels, encoding, "rgb8"))
        pixels = np.asarray(convert_color(pixels, encoding, "rgb16"))
        # Sensors put 10 or 12 bits in 16, and do not say so. A picture with nothing in it may be
        # a covered lens's noise, which must stay dark: it keeps the depth of the last real one.
        bits = max(8, (int(pixels.max()).bit_length() + 1) // 2 * 2)
        rgb = cv2.convertScaleAbs(pixels, alpha=255 / (2**bits - 1))
        if bits < self._bits and is_featureless(thumbnail(rgb)):
            return cv2.convertScaleAbs(pixels, alpha=255 / (2**self._bits - 1))
        self._bits = bits
        return rgb


def read_depth(message: Any) -> np.ndarray:
    """Metres from 16UC1, 32FC1 or compressedDepth; 0 where unknown."""
    if hasattr(message, "format"):
        stored = _compressed_depth(message)
    elif kind := _DEPTH_TYPES.get(message.encoding.lower()):
        check_size(message.width, message.height)
        stored = _rows(message, kind, 1, message.height)[..., 0]
    else:
        raise InputError(f"{message.encoding[:40]!r} is no depth encoding; use 16UC1 or 32FC1")
    if stored.dtype == np.uint16:
        return stored * np.float32(0.001)
    return np.where(np.isfinite(stored) & (stored > 0), stored, np.float32(0))


def _compressed_depth(message: Any) -> np.ndarray:
    data = np.frombuffer(message.data, np.uint8)
    start = data[:16].tobytes().find(_PNG)  # After a 12-byte header, if there is one.
    if start < 0:
        raise InputError(f"{message.format[:40]!r} is no PNG depth; record it as png, not rvl")
    _stored_size(data[start:])
    stored = _decompress(data[start:], cv2.IMREAD_ANYDEPTH)
    if stored.dtype != np.uint16:
        raise InputError("the compressed depth does not have 16 bits")
    if not message.format.lower().startswith("32fc1") or start != 12:
        return stored
    gain, offset = struct.unpack("<ff", data[4:12].tobytes())  # Of quantised inverse depth.
    return np.where(stored > 0, gain / np.maximum(stored - np.float32(offset), 1e-9), np.float32(0))


def image_fields(head: Fields, pixels: np.ndarray, encoding: str) -> Fields:
    height, width = pixels.shape[:2]
    size = {"height": height, "width": width, "step": pixels.nbytes // height}
    return {"header": head, "encoding": encoding, "is_bigendian": 0, "data": pixels, **size}
