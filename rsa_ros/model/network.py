"""The trained network: a picture to relative depth and the image's view of its scale."""

from __future__ import annotations

import math
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rsa_ros.model.backbone import Backbone
from rsa_ros.model.decoder import Decoder
from rsa_ros.model_folder import Architecture

_USUAL_LOG_DEPTH = math.log(0.012)  # A room, in metres per pixel of focal length.


class Prediction(NamedTuple):
    """Depth is `exp(shape + offset)` times the focal length in the network's pixels.

    The network is never told the focal length: it judges how large things look.
    """

    shape: Tensor  # batch x height x width
    log_error: Tensor  # Log of the expected error of `shape`, for each cell.
    sky: Tensor  # Logits.
    offset: Tensor  # batch
    log_sigma: Tensor  # Log of the expected error of the whole frame's log depth.
    summary: Tensor  # batch x features: what kind of picture this is.


class Network(nn.Module):
    def __init__(self, backbone: Path, design: Architecture) -> None:
        super().__init__()
        self.backbone = Backbone(backbone, design.taps, design.rank, design.frozen_layers)
        width = self.backbone.width
        self.decoder = Decoder(width * len(design.taps), design.width, design.concepts)
        self.scale_head = nn.Sequential(nn.Linear(2 * width, 128), nn.ReLU(), nn.Linear(128, 2))

    def forward(self, pixels: Tensor) -> Prediction:
        """`pixels` is batch x 3 x height x width, RGB, from -0.5 to 0.5."""
        taps = self.backbone(pixels)
        shape, log_error, sky = self.decoder(taps, pixels).float().unbind(1)
        summary = torch.cat([taps[-1][:, 0], taps[-1][:, 1:].mean(1)], dim=1)
        offset, log_sigma = self.scale_head(summary).float().unbind(1)
        return Prediction(
            shape, log_error - 2, sky - 3, offset + _USUAL_LOG_DEPTH, log_sigma - 2, summary.float()
        )
