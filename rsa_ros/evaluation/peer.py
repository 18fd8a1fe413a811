"""The peer recipe: how the common Depth Anything nodes make a frame. The baseline for speed."""

from __future__ import annotations

import cv2
import numpy as np
import torch
from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation

from rsa_ros.grid import PATCH


class Peer:
    """Eager FP32 Depth Anything V2 Small. Random weights take the same time as trained ones."""

    def __init__(self) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self._model = DepthAnythingForDepthEstimation(DepthAnythingConfig()).eval().to(self.device)

    @staticmethod
    def own_size(width: int, height: int) -> tuple[int, int]:
        factor = 518 / min(width, height) / PATCH
        return round(width * factor) * PATCH, round(height * factor) * PATCH

    @torch.no_grad()
    def __call__(self, rgb: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        picture = cv2.resize(rgb / 255.0, size, interpolation=cv2.INTER_CUBIC)
        picture = (picture - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        pixels = torch.from_numpy(picture.transpose(2, 0, 1)[None].astype(np.float32, order="C"))
        depth = self._model(pixels.to(self.device)).predicted_depth[:, None]
        return (
            torch.nn.functional.interpolate(depth, rgb.shape[:2], mode="bilinear")[0, 0]
            .cpu()
            .numpy()
        )
