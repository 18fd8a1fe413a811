"""INT8 for the backbone's matmuls, written into the graph as quantise and dequantise steps."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from rsa_ros.model.backbone import Backbone
from rsa_ros.model.layers import AdaptedLinear


class QuantisedLinear(nn.Module):
    """A few channels are far larger than the rest, and would leave the others no steps.

    So each input channel is first brought towards the common size, and the weights make up
    for it (SmoothQuant, Xiao et al. 2023).
    """

    def __init__(self, layer: AdaptedLinear, low: Tensor, high: Tensor, smooth: bool) -> None:
        super().__init__()
        size = torch.maximum(-low, high).clamp(min=1e-3)
        self.even = (layer.weight.norm(dim=0).clamp(min=1e-5) / size).sqrt() if smooth else None
        even = torch.ones_like(size) if self.even is None else self.even
        bottom, top = min(float((low * even).min()), 0.0), float((high * even).max())
        self.step = (top - bottom) / 255
        self.zero = round(-bottom / self.step)
        weight = (layer.weight / even).T
        self.steps = weight.abs().amax(0, keepdim=True).clamp(min=1e-12) / 127
        self.bias = layer.bias
        self.weight: Tensor
        self.register_buffer("weight", (weight / self.steps).round().to(torch.int8).contiguous())

    def forward(self, x: Tensor) -> Tensor:
        x = x if self.even is None else x * self.even
        x = torch.fake_quantize_per_tensor_affine(x, self.step, self.zero, 0, 255)
        return x @ (self.weight.float() * self.steps) + self.bias


def quantise(backbone: Backbone, ranges: Mapping[str, Tensor]) -> None:
    """Replace each layer named in `ranges`, which holds its inputs' lows and highs."""
    for name, ends in ranges.items():
        low, high = ends.float()
        block, _, part = name.rpartition(".")
        layer = backbone.get_submodule(name)
        assert isinstance(layer, AdaptedLinear)
        # Only the MLP's second layer has such channels; elsewhere smoothing measured worse.
        quantised = QuantisedLinear(layer, low, high, smooth=part == "down")
        setattr(backbone.get_submodule(block), part, quantised)
