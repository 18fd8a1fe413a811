"""INT8 for the backbone's matmuls, written into the graph as quantise and dequantise steps."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from rsa_ros.model.backbone import Backbone
from rsa_ros.model.layers import AdaptedLinear

_SMOOTHING = 0.7  # The share of the channels' unevenness that the weights take over.
_HUGE = 6.0  # Times the size that 99 % of the channels stay under.


class QuantisedLinear(nn.Module):
    """A few channels are far larger than the rest, and would leave the others no steps.

    So each input channel is first brought towards the common size, and the weights make up for it
    (SmoothQuant, Xiao et al. 2023). The few that are too large even for that stay floats: their
    rounding would move the whole frame's scale.
    """

    def __init__(self, layer: AdaptedLinear, low: Tensor, high: Tensor) -> None:
        super().__init__()
        size = torch.maximum(-low, high)
        size = size.clamp(min=max(float(size.median()), 1e-3))  # Other scenes wake quiet channels.
        rounded = size <= _HUGE * size.quantile(0.99)
        self.huge = (~rounded).nonzero()[:, 0]
        self.huge_weight = layer.weight.T[self.huge]
        strength = layer.weight.norm(dim=0).clamp(min=1e-5)
        self.even = strength ** (1 - _SMOOTHING) / size**_SMOOTHING
        bottom = min(float((low * self.even)[rounded].min()), 0.0)
        self.step = (float((high * self.even)[rounded].max()) - bottom) / 255
        self.zero = round(-bottom / self.step)
        weight = (layer.weight * rounded / self.even).T
        self.steps = weight.abs().amax(0, keepdim=True).clamp(min=1e-12) / 127
        self.bias = layer.bias
        self.weight: Tensor
        self.register_buffer("weight", (weight / self.steps).round().to(torch.int8).contiguous())

    def forward(self, x: Tensor) -> Tensor:
        steps = torch.fake_quantize_per_tensor_affine(x * self.even, self.step, self.zero, 0, 255)
        y = steps @ (self.weight.float() * self.steps) + self.bias
        return y + x.index_select(-1, self.huge) @ self.huge_weight if len(self.huge) else y


def quantise(backbone: Backbone, ranges: Mapping[str, Tensor]) -> None:
    """Replace each layer named in `ranges`, which holds its inputs' lows and highs."""
    for name, ends in ranges.items():
        block, _, part = name.rpartition(".")
        layer = backbone.get_submodule(name)
        assert isinstance(layer, AdaptedLinear)
        setattr(backbone.get_submodule(block), part, QuantisedLinear(layer, *ends.float()))
