"""`rsa-depth demo`: Middlebury's motorcycle (Scharstein et al. 2014) through the real node."""

from __future__ import annotations

from argparse import Namespace

import numpy as np
from skimage.data import stereo_motorcycle

from rsa_ros.camera import Camera
from rsa_ros.cli.main import settings_of
from rsa_ros.evaluation.metrics import depth_metrics, in_range
from rsa_ros.files import write_atomically
from rsa_ros.messages.clouds import ply_bytes
from rsa_ros.messages.images import read_depth
from rsa_ros.messages.outputs import DEPTH, POINTS
from rsa_ros.pictures import encode_picture, side_by_side
from rsa_ros.ros.trial import Trial, picture_message

# The calibration that scikit-image gives for its copy; the offset is in pixels.
_FOCAL, _CX, _CY, _OFFSET, _BASELINE = 994.978, 311.193, 254.877, 31.086, 0.193001
_TEXT = "a motorcycle parked in a garage"
_RATE, _SECONDS = 30, 5


def run(options: Namespace) -> None:
    rgb, _, disparity = stereo_motorcycle()
    camera = Camera(rgb.shape[1], rgb.shape[0], _FOCAL, _FOCAL, _CX, _CY)
    # A real sensor never sends the same frame twice, and the node warns of one that does.
    pictures = [picture_message(rgb), picture_message(rgb ^ np.uint8(1))]
    parameters = settings_of(options).chosen() | {"scene_text": _TEXT, "cloud_columns": 320}
    print("Starting the node. The first start downloads two models and builds engines.", flush=True)
    with Trial(parameters | {"image_size": f"{camera.width}x{camera.height}"}) as trial:
        for topic in (DEPTH, POINTS):
            trial.listen(topic)
        trial.until(
            lambda: trial.received[DEPTH] and trial.received[POINTS],
            lambda: trial.send(pictures[0], camera),
        )
        timing = trial.stream(pictures, camera, _RATE, _SECONDS)
        depth, cloud = read_depth(trial.received[DEPTH][-1]), trial.received[POINTS][-1]

    known = np.isfinite(disparity)
    truth = _FOCAL * _BASELINE / (disparity[known] + _OFFSET)
    error = depth_metrics(in_range(depth[known], 0.1, 10), truth)
    picture, points = options.out / "depth.png", options.out / "cloud.ply"
    write_atomically(picture, encode_picture(side_by_side(rgb, depth), ".png"))
    write_atomically(points, ply_bytes(np.frombuffer(cloud.data, np.float32).reshape(-1, 4)))
    print(f"\n{camera.width}x{camera.height} at {_RATE} Hz over DDS, with the sentence {_TEXT!r}")
    print(f"rate     {timing['rate_hz']:.1f} Hz")
    print(f"latency  {timing['latency_ms']:.0f} ms from stamp to arrival (median)")
    print(f"error    AbsRel {error['abs_rel']:.3f}, δ1 {error['delta1']:.3f}")
    print(f"depth    median {np.median(depth[known]):.2f} m; the truth is {np.median(truth):.2f} m")
    print(f"wrote    {picture} and {points}")
