import struct

import cv2
import numpy as np
import pytest
from scenes import compressed, image

from rsa_ros.blindness import blindness
from rsa_ros.errors import InputError
from rsa_ros.messages.images import ImageReader, read_depth
from rsa_ros.pictures import encode_picture


@pytest.fixture(scope="module")
def rgb(photo):
    return cv2.GaussianBlur(cv2.resize(photo[0], (160, 120)), (0, 0), 2)


def mosaic(rgb, order):
    raw = np.empty(rgb.shape[:2], np.uint8)
    for (row, column), colour in zip(np.ndindex(2, 2), order, strict=True):
        raw[row::2, column::2] = rgb[row::2, column::2, "rgb".index(colour)]
    return raw


def encodings(rgb):
    """Each encoding's pixels, laid out by hand from its definition."""
    alpha = np.full_like(rgb[..., :1], 255)
    planar = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420)
    y, (u, v) = planar[:120], planar[120:].reshape(2, 60, 80)
    chroma = np.dstack([u, v]).reshape(60, 160)
    eight = {
        "rgb": rgb,
        "bgr": rgb[..., ::-1],
        "rgba": np.dstack([rgb, alpha]),
        "bgra": np.dstack([rgb[..., ::-1], alpha]),
        **{f"bayer_{order}": mosaic(rgb, order) for order in ("rggb", "bggr", "gbrg", "grbg")},
    }
    return {
        **{f"{name}8": pixels for name, pixels in eight.items()},
        **{f"{name}16": pixels * np.uint16(257) for name, pixels in eight.items()},
        "8UC3": rgb[..., ::-1],
        **dict.fromkeys(("yuv422", "uyvy", "UYVY"), np.dstack([chroma.repeat(2, 0), y])),
        **dict.fromkeys(("yuv422_yuy2", "yuyv"), np.dstack([y, chroma.repeat(2, 0)])),
        "nv12": np.vstack([y, chroma]),
        "nv21": np.vstack([y, np.dstack([v, u]).reshape(60, 160)]),
    }


def difference(message, rgb):
    picture, size = ImageReader()(message)
    assert size == rgb.shape[1::-1] and picture.dtype == np.uint8
    return np.abs(picture.astype(int) - rgb).mean()


@pytest.mark.parametrize("padding", [0, 3, 64])
@pytest.mark.parametrize("big_endian", [False, True])
def test_every_encoding_gives_the_clean_picture(rgb, padding, big_endian):
    for name, pixels in encodings(rgb).items():
        stored = np.ascontiguousarray(pixels.byteswap() if big_endian else pixels)
        rows = np.pad(
            stored.reshape(len(stored), -1).view(np.uint8),
            ((0, 0), (0, padding)),
            constant_values=77,
        )
        assert (
            difference(image(rows, name, width=160, height=120, is_bigendian=big_endian), rgb) < 2
        ), name


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_few_bits_in_a_wide_container_are_not_black(rgb, bits):
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    stored = grey.astype(np.uint16) << bits - 8
    assert difference(image(stored, "mono16"), grey[..., None]) < 1
    assert (
        difference(compressed(encode_picture(stored, ".png"), "mono16; png"), grey[..., None]) < 1
    )


def test_a_covered_16_bit_sensors_noise_is_not_brightened(rgb):
    read = ImageReader()
    read(image(rgb * np.uint16(257), "rgb16"))
    noise = np.random.default_rng(0).normal(500, 10, rgb.shape).astype(np.uint16)
    assert "black" in blindness(read(image(noise, "rgb16"))[0])


def test_compressed_pictures(rgb, photo):
    assert (
        difference(compressed(encode_picture(rgb, ".png"), "rgb8; png compressed bgr8"), rgb) == 0
    )
    assert difference(compressed(encode_picture(rgb, ".jpg"), ""), rgb) < 2
    assert (
        difference(compressed(encode_picture(mosaic(rgb, "rggb"), ".png"), "bayer_rggb8; png"), rgb)
        < 2
    )
    small, size = ImageReader()(compressed(encode_picture(photo[0], ".jpg")), 50000)
    assert size == (640, 480) and small.shape == (240, 320, 3)


def test_malformed_messages_name_their_cause(rgb):
    jpeg, png = encode_picture(rgb, ".jpg"), encode_picture(rgb, ".png")
    for message, cause in [
        (image(rgb, step=100), "step is 100"),
        (image(rgb, data=b"abc"), "3 bytes"),
        (image(rgb, height=60), "60 rows"),
        (image(rgb, "h264"), "h264"),
        (image(rgb, "32FC1"), "depth image"),
        (image(rgb, width=60000, height=60000), "limit"),
        (image(rgb, width=0), "too small"),
        (compressed(b""), "no JPEG"),
        (compressed(jpeg[: len(jpeg) // 2]), "cut short"),
        (compressed(png[: len(png) // 2]), "cut short"),
        (compressed(encode_picture(np.zeros((4000, 4000), np.uint8), ".png")), "limit"),
    ]:
        with pytest.raises(InputError, match=cause):
            ImageReader()(message)


def test_depth_in_every_form():
    metres = np.random.default_rng(0).uniform(0.5, 9, (40, 50)).astype("f4")
    metres[0, 0] = 0
    millimetres = (metres * 1000).round().astype(np.uint16)
    gain, offset = 10100.0, -1009.0
    quantised = (
        np.where(metres > 0, gain / np.maximum(metres, 0.1) + offset, 0).round().astype(np.uint16)
    )
    for message in [
        image(np.where(metres > 0, metres, np.float32("nan")), "32FC1"),
        image(millimetres.byteswap(), "16UC1", is_bigendian=1),
        compressed(bytes(12) + encode_picture(millimetres, ".png"), "16UC1; compressedDepth png"),
        compressed(
            struct.pack("<iff", 0, gain, offset) + encode_picture(quantised, ".png"),
            "32FC1; compressedDepth",
        ),
    ]:
        assert np.abs(read_depth(message) - metres).max() < 0.005


@pytest.mark.parametrize(
    ("colour", "noise", "word"),
    [
        ((0, 0, 0), 0, "black"),
        ((6, 6, 6), 5, "black"),
        ((255, 255, 255), 0, "white"),
        ((28, 24, 22), 8, "uncover"),
        ((170, 20, 12), 3, "uncover"),
        ((200, 195, 185), 2, None),
        ((90, 90, 90), 0, None),
        ((180, 50, 50), 2, None),
    ],
)
def test_a_covered_lens_is_blind_and_a_plain_wall_is_not(colour, noise, word):
    shading = np.linspace(0.985, 1, 320)[None, :, None]
    picture = (colour * shading + np.random.default_rng(0).normal(0, noise, (240, 320, 3))).clip(
        0, 255
    )
    reason = blindness(picture.astype(np.uint8))
    assert word in reason if word else reason is None


def test_a_dim_room_is_not_blind(photo):
    assert blindness(photo[0] // 6) is None
