"""What every depth network is to the graphs and to training."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rsa_ros.grid import CELLS_PER_PATCH, PATCH, Grid
from rsa_ros.model_folder import Architecture

_FARTHEST = 30.0  # Times the typical depth.
_LEVEL_REACH = 2.0  # The log of the same, for `level`.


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
    raw: Tensor | None = None  # From a network with no idea of scale: inverse depth, as it gave it.
    pooled: Tensor | None = None  # batch x features: the mean patch of each layer that is read.

    def relative(self) -> tuple[Tensor, Tensor, Tensor]:
        """r, which has minimum 0 and mean 1, and the inverse depths that these two stand for."""
        if self.raw is not None:
            return stretch(self.raw, self.raw.amin((1, 2)))
        inverse = torch.exp(-self.shape.clamp(-12, 12))
        # Sky has no depth, and would otherwise decide the spread.
        inverse = torch.maximum(inverse, inverse.mean((1, 2), keepdim=True) / _FARTHEST)
        return stretch(inverse, inverse.amin((1, 2)) * 0.98)

    def level(self, mean: Tensor) -> Tensor:
        """The mean log depth, with the far distance cut off. `mean` is that of `relative`."""
        farthest = (_LEVEL_REACH - mean.log()).view(-1, 1, 1)
        return torch.minimum(self.shape, farthest).mean((1, 2)) + self.offset

    def pair(self, low: Tensor, mean: Tensor) -> Tensor:
        """batch x 2: log typical depth, still without the log of the focal length, and spread."""
        return torch.stack([self.offset - mean.log(), (mean / low - 1).log()], dim=1)


def stretch(inverse: Tensor, low: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    above = inverse - low.view(-1, 1, 1)
    rise = above.mean((1, 2)).clamp(min=1e-30)
    return above / rise.view(-1, 1, 1), low, low + rise


class Network(nn.Module):
    """Subclasses predict; this pastes the visual prompt, if any, over the top left corner."""

    features: int  # Of `Prediction.summary`.

    def __init__(self, design: Architecture) -> None:
        super().__init__()
        side = design.prompt
        self.prompt = nn.Parameter(torch.zeros(3, side, side)) if side else None

    def forward(self, pixels: Tensor) -> Prediction:
        """`pixels` is batch x 3 x height x width, RGB, from -0.5 to 0.5."""
        if self.prompt is None:
            return self.predict(pixels)
        height, width = int(pixels.shape[2]), int(pixels.shape[3])
        grid, side = Grid(height // PATCH, width // PATCH), len(self.prompt[0])
        padding = 0, max(width - side, 0), 0, max(height - side, 0)
        patch = F.pad(self.prompt, padding)[:, :height, :width]
        pasted = F.pad(torch.ones_like(self.prompt), padding)[:, :height, :width]
        seen = self.predict(pixels * (1 - pasted) + patch)
        # Nothing is learnt under the patch, so what comes out there must not set the range of r.
        free = 1 - self.covered(grid).to(pixels.device).float()
        mean = (seen.shape * free).sum((1, 2), keepdim=True) / free.sum()
        return seen._replace(shape=seen.shape * free + mean * (1 - free))

    def covered(self, grid: Grid) -> Tensor:
        """The maps' cells that the prompt hides."""
        side = 0 if self.prompt is None else int(self.prompt.shape[1]) * CELLS_PER_PATCH / PATCH
        columns, rows = (torch.arange(count) < side for count in grid.map_size)
        return rows[:, None] & columns

    def predict(self, pixels: Tensor) -> Prediction:
        raise NotImplementedError

    def deploy(self, grid: Grid, precision: str, ranges: Mapping[str, Tensor]) -> None:
        """Take the fastest form for one size and precision. It cannot be trained afterwards."""
        raise NotImplementedError

    def part(self, name: str) -> list[nn.Parameter]:
        """The trainable parameters of `backbone`, `decoder` or `scale`."""
        raise NotImplementedError

    def correct_errors(self, gain: float, offset: float) -> None:
        """From now on, predict `gain * log_error + offset` as each cell's log error."""
        raise NotImplementedError

    def trained(self) -> dict[str, Tensor]:
        """What a model folder holds, as it is stored; the rest is pretrained."""
        return {name: value.half() for name, value in self.state_dict().items()}
