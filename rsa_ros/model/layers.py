"""Layers that are trained in one form and deployed in another."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Norm(nn.Module):
    """LayerNorm with no gain of its own: the next matmul holds it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, (self.width,), eps=1e-6)


class AdaptedLinear(nn.Module):
    """A frozen linear layer plus a trained low-rank change."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor, rank: int) -> None:
        super().__init__()
        self.register_buffer("weight", weight, persistent=False)
        self.register_buffer("bias", bias, persistent=False)
        self.rank = rank
        if rank:
            outputs, inputs = weight.shape
            self.narrow = nn.Parameter(torch.randn(rank, inputs) * inputs**-0.5)
            self.widen = nn.Parameter(torch.zeros(outputs, rank))
            # Rows differ in size by orders of magnitude; each changes in proportion to its own.
            self.row_sizes: Tensor
            self.register_buffer("row_sizes", weight.norm(dim=1, keepdim=True), persistent=False)

    def fold(self) -> None:
        """Move the change into the weights, where it costs nothing."""
        if self.rank:
            self.weight = (self.weight + self.widen * self.row_sizes @ self.narrow).detach()
            self.rank = 0

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.dtype)
        y = F.linear(x, self.weight, self.bias)
        if not self.rank:
            return y
        low = F.linear(x, self.narrow).flatten(0, -2)
        return torch.addmm(y.flatten(0, -2), low, (self.widen * self.row_sizes).T).view(y.shape)
