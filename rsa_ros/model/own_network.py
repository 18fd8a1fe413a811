"""The built-in network: DINOv2, our decoder, and the image's view of the scale."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rsa_ros.grid import PATCH, Grid
from rsa_ros.model.backbone import Backbone
from rsa_ros.model.decoder import Decoder
from rsa_ros.model.layers import AdaptedLinear
from rsa_ros.model.network import Network, Prediction
from rsa_ros.model.quantise import quantise
from rsa_ros.model_folder import Architecture

_USUAL_LOG_DEPTH = math.log(0.012)  # A room, in metres per pixel of focal length.
_USUAL_LOG_ERROR = -2.0


class Votes(nn.Module):
    """Each patch's depth is the mean of the bins' log depths, weighted by its likeness to each."""

    levels: Tensor

    def __init__(self, features: int, bins: int) -> None:
        super().__init__()
        self.likeness = nn.Linear(features, bins, bias=False)
        self.register_buffer("levels", torch.zeros(bins))

    def forward(self, taps: list[Tensor], rows: int, size: list[int]) -> Tensor:
        votes = self.likeness(torch.cat(taps, -1)[:, 1:]).float().softmax(-1)
        patches = (votes * self.levels).sum(-1).reshape(votes.shape[0], 1, rows, -1)
        return F.interpolate(patches, size, mode="bilinear")[:, 0]


class OwnNetwork(Network):
    def __init__(self, backbone: Path, design: Architecture) -> None:
        super().__init__(design)
        self.backbone = Backbone(backbone, design.taps, design.rank, design.frozen_layers)
        self.features, tapped = 2 * self.backbone.width, len(design.taps) * self.backbone.width
        self.decoder = Decoder(tapped, design.width, design.concepts)
        self.scale_head = nn.Sequential(nn.Linear(self.features, 128), nn.ReLU(), nn.Linear(128, 2))
        self.votes = Votes(tapped, design.bins) if design.bins else None

    def predict(self, pixels: Tensor) -> Prediction:
        taps = self.backbone(pixels)
        shape, log_error, sky = self.decoder(taps, pixels).float().unbind(1)
        means = [tap[:, 1:].mean(1) for tap in taps]
        summary = torch.cat([taps[-1][:, 0], means[-1]], dim=1)
        offset, log_sigma = self.scale_head(summary).float().unbind(1)
        offset = offset + _USUAL_LOG_DEPTH
        if self.votes:
            size = [int(side) for side in shape.shape[1:]]
            shape, offset = self.votes(taps, int(pixels.shape[2]) // PATCH, size), 0 * offset
        maps, pooled = (shape, log_error + _USUAL_LOG_ERROR, sky - 3), torch.cat(means, 1).float()
        return Prediction(*maps, offset, log_sigma - 2, summary.float(), pooled=pooled)

    def deploy(self, grid: Grid, precision: str, ranges: Mapping[str, Tensor]) -> None:
        self.backbone.positions = self.backbone.fit_positions(*grid)
        for layer in self.modules():
            if isinstance(layer, AdaptedLinear):
                layer.fold()
        if precision == "int8":
            quantise(self.backbone, ranges)
        if precision == "half":
            self.backbone.blocks.half()
            for name, part in self.decoder.named_children():
                part.to(torch.float32 if name == "output" else torch.float16)

    def part(self, name: str) -> list[nn.Parameter]:
        return list(self.get_submodule("scale_head" if name == "scale" else name).parameters())

    @torch.no_grad()
    def correct_errors(self, gain: float, offset: float) -> None:
        weight, bias = self.decoder.output.parameters()
        weight[1] *= gain
        bias[1] = gain * (bias[1] + _USUAL_LOG_ERROR) + offset - _USUAL_LOG_ERROR
