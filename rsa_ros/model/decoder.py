"""From backbone tokens to maps of log depth, expected error and sky."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rsa_ros.grid import CELLS_PER_PATCH, PATCH


def _resize(x: Tensor, rows: int, columns: int) -> Tensor:
    return F.interpolate(x, (rows, columns), mode="bilinear")


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(F.relu(self.first(x)))


class Concepts(nn.Module):
    """iDisc's internal discretisation: concepts compete for tokens, then every token reads them."""

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.seeds = nn.Parameter(torch.randn(1, count, width))
        self.norm = nn.LayerNorm(width)
        self.offer = nn.Linear(width, 3 * width)
        self.claim = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.digest = self._mlp(width)
        self.answer = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width))
        self.absorb = self._mlp(width)

    @staticmethod
    def _mlp(width: int) -> nn.Module:
        layers = nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width)
        return nn.Sequential(nn.LayerNorm(width), *layers)

    def forward(self, maps: Tensor) -> Tensor:
        x = maps.flatten(2).transpose(1, 2)
        shrink = self.seeds.shape[-1] ** -0.5
        keys, values, questions = self.offer(self.norm(x)).chunk(3, -1)
        concepts = self.seeds.expand(x.shape[0], -1, -1)
        for _ in range(2):
            share = ((self.claim(concepts) * shrink) @ keys.transpose(1, 2)).softmax(1)
            concepts = concepts + (share / (share.sum(2, keepdim=True) + 1e-3)) @ values
            concepts = concepts + self.digest(concepts)
        keys, values = self.answer(concepts).chunk(2, -1)
        x = x + ((questions * shrink) @ keys.transpose(1, 2)).softmax(2) @ values
        return (x + self.absorb(x)).transpose(1, 2).reshape(maps.shape)


class Decoder(nn.Module):
    """Doubles the resolution three times; the picture's own detail places the edges."""

    def __init__(self, features: int, width: int, concepts: int) -> None:
        super().__init__()
        self.gather = nn.Linear(features, width + width // 2)
        self.width = width
        self.context = Concepts(width, concepts) if concepts else Residual(width)
        self.coarse = nn.Sequential(Residual(width), nn.Conv2d(width, width // 2, 1))
        self.middle = nn.Sequential(Residual(width // 2), nn.Conv2d(width // 2, width // 4, 1))
        self.fine = nn.Sequential(Residual(width // 4), nn.Conv2d(width // 4, 16, 1))
        self.detail = nn.Conv2d(3, 16, 3, padding=1)
        self.detail_down = nn.Conv2d(16, width // 4, 3, stride=2, padding=1)
        self.output = nn.Conv2d(16, 3, 3)

    def forward(self, taps: list[Tensor], pixels: Tensor) -> Tensor:
        rows, columns = int(pixels.shape[2]) // PATCH, int(pixels.shape[3]) // PATCH
        dtype = self.gather.weight.dtype
        tokens = self.gather(torch.cat(taps, -1).to(dtype))[:, 1:]
        maps = tokens.reshape(pixels.shape[0], rows, columns, -1).permute(0, 3, 1, 2)
        x, skip = maps.split([self.width, self.width // 2], dim=1)
        size = rows * CELLS_PER_PATCH, columns * CELLS_PER_PATCH
        detail = F.relu(self.detail((_resize(pixels, *size) * 4).to(dtype)))
        x = self.middle(_resize(self.coarse(self.context(x)) + skip, 2 * rows, 2 * columns))
        x = self.fine(_resize(x, 4 * rows, 4 * columns) + self.detail_down(detail))
        maps = self.output(F.leaky_relu(_resize(x, *size) + 0.25 * detail, 0.1).float())
        return F.pad(maps, (1, 1, 1, 1), mode="replicate")  # Zero padding would draw a rim.
