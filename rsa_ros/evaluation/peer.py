"""How the common Depth Anything nodes make a frame: the baselines for speed.

All run Depth Anything V2 Small. Random weights take the same time as trained ones.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation

from rsa_ros.camera import Camera
from rsa_ros.grid import PATCH
from rsa_ros.model.export import write_onnx
from rsa_ros.processor import IMAGENET
from rsa_ros.runtime.backend import Runner
from rsa_ros.runtime.cuda_device import Device
from rsa_ros.runtime.tensorrt_builder import build_engine, logger
from rsa_ros.runtime.tensorrt_runner import TensorRtRunner
from rsa_ros.runtime.torch_backend import CudaGraphRunner

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
Peer = Callable[[np.ndarray], np.ndarray]


def peer_size(camera: Camera) -> tuple[int, int]:
    factor = 518 / min(camera.size) / PATCH
    return round(camera.width * factor) * PATCH, round(camera.height * factor) * PATCH


class _Network(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = DepthAnythingForDepthEstimation(DepthAnythingConfig()).eval()

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.model(pixels.to(self.model.dtype)).predicted_depth.float()

    @torch.no_grad()
    def fixed_to(self, size: tuple[int, int]) -> _Network:
        """Resize the position embedding once, as a compiler would."""
        embeddings = self.model.backbone.embeddings
        tokens = embeddings.cls_token.expand(1, 1 + size[0] * size[1] // PATCH**2, -1)
        positions = embeddings.interpolate_pos_encoding(tokens, *size[::-1])
        embeddings.interpolate_pos_encoding = lambda *_: positions
        return self


def _pixels(rgb: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    picture = cv2.resize(rgb.astype(np.float32) / 255, size, interpolation=cv2.INTER_CUBIC)
    mean, std = np.array(IMAGENET, np.float32)[..., None, None]
    return ((np.ascontiguousarray(picture.transpose(2, 0, 1)) - mean) / std)[None]


def eager_peer(size: tuple[int, int]) -> Peer:
    """The peer recipe: cubic resize, normalise, eager FP32, bilinear upsample. No cloud."""
    network = _Network().to(DEVICE)

    @torch.no_grad()
    def frame(rgb: np.ndarray) -> np.ndarray:
        depth = network(torch.from_numpy(_pixels(rgb, size)).to(DEVICE))[:, None]
        return torch.nn.functional.interpolate(depth, rgb.shape[:2], mode="bilinear").cpu().numpy()

    return frame


def peer_engine(trt: Any, size: tuple[int, int]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path, inputs = Path(folder) / "peer.onnx", {"pixels": np.zeros((1, 3, *size[::-1]), "f4")}
        write_onnx(_Network().half(), path, inputs, ["depth"], {})
        return build_engine(trt, path)


def compiled_peer(backend: str, size: tuple[int, int], camera: Camera) -> Peer:
    """The fastest peer's way: FP16 in one CUDA graph, with resizing and the cloud on the CPU."""
    run: Runner
    if backend == "tensorrt":
        trt = import_module("tensorrt")
        runtime = trt.Runtime(logger(trt))
        engine = runtime.deserialize_cuda_engine(peer_engine(trt, size))
        run = TensorRtRunner(trt, engine, Device(import_module("cuda.bindings.runtime")))
    else:
        runtime, run = None, CudaGraphRunner(_Network().to(DEVICE).half().fixed_to(size))

    def frame(rgb: np.ndarray, _keep: object = runtime) -> np.ndarray:
        depth = cv2.resize(run(pixels=_pixels(rgb, size))[0][0], camera.size)
        return cv2.merge([*(camera.rays() * depth), depth])

    return frame
