"""The graphs that every backend runs, written once."""

from __future__ import annotations

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from rsa_ros.errors import BackendError, InputError
from rsa_ros.grid import Grid
from rsa_ros.model.heads import Doubt, TextEncoder, TextHead
from rsa_ros.model.layers import AdaptedLinear
from rsa_ros.model.network import Network
from rsa_ros.model.quantise import quantise
from rsa_ros.model_folder import WEIGHTS, ModelFolder

_FARTHEST = 30.0  # Times the typical depth.
_DELTA1 = 0.2231  # log 1.25


def pretrained(name: str, beside: Path, *more_files: str) -> Path:
    """The folder of a backbone or text encoder: a local one, or the hub's."""
    if (beside / name).is_dir():
        return beside / name
    files = ["config.json", "model.safetensors", *more_files]
    try:
        paths = [hf_hub_download(name, file) for file in files]
    except Exception as error:  # The hub's client has many kinds, and changes them.
        raise BackendError(
            f"cannot download {name} ({type(error).__name__}); run `rsa-depth build` once with a "
            "network, or copy the Hugging Face cache from a machine that has"
        ) from error
    return Path(paths[0]).parent


def stored(model: ModelFolder, part: str) -> dict[str, Tensor]:
    try:
        tensors = load_file(model.path / WEIGHTS)
    except SafetensorError as error:
        raise InputError(f"{model.path / WEIGHTS} is damaged: {error}") from error
    prefix = f"{part}."
    return {k.removeprefix(prefix): v.float() for k, v in tensors.items() if k.startswith(prefix)}


def normalise(shape: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Log depth up to a constant, as r (minimum 0, mean 1), log typical depth and spread."""
    inverse = torch.exp(-shape.clamp(-12, 12))
    # Sky has no depth, and would otherwise decide the spread.
    inverse = torch.maximum(inverse, inverse.mean((1, 2), keepdim=True) / _FARTHEST)
    low, mean = inverse.amin((1, 2)) * 0.98, inverse.mean((1, 2))
    relative = (inverse - low.view(-1, 1, 1)) / (mean - low).view(-1, 1, 1)
    return relative, -mean.log(), (mean / low - 1).log()


class Encode(nn.Module):
    """uint8 pixels to maps (r, expected error, sky) and the image's opinion (means, sigmas).

    The opinion's log depth still lacks the log of the focal length.
    """

    def __init__(self, model: ModelFolder, grid: Grid, precision: str, resize: bool) -> None:
        super().__init__()
        network = Network(
            pretrained(model.manifest.backbone, model.path), model.manifest.architecture
        )
        network.load_state_dict(stored(model, "network"))
        self.doubt = Doubt(2 * network.backbone.width)
        self.doubt.load_state_dict(stored(model, "doubt"))
        network.backbone.positions = network.backbone.fit_positions(*grid)
        for layer in network.modules():
            if isinstance(layer, AdaptedLinear):
                layer.fold()
        if precision == "int8":
            quantise(network.backbone, stored(model, "ranges"))
        if precision == "half":
            network.backbone.blocks.half()
            for name, part in network.decoder.named_children():
                part.to(torch.float32 if name == "output" else torch.float16)
        self.network, self.grid, self.resize = network, grid, resize

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        pixels = image.float().permute(0, 3, 1, 2)
        if self.resize:  # As Grid.shrink does; TensorRT has no antialiased resize.
            width, height = self.grid.size
            pixels = F.avg_pool2d(
                F.interpolate(pixels, (2 * height, 2 * width), mode="bilinear"), 2
            )
        seen = self.network(pixels * (1 / 255) - 0.5)
        relative, log_typical, spread = normalise(seen.shape)
        maps = torch.cat([relative, seen.log_error.clamp(max=3).exp(), seen.sky.sigmoid()])
        mean = torch.cat([log_typical + seen.offset, spread])
        return maps, torch.stack([mean, self.doubt(seen.summary, seen.log_sigma)[0]])


class Project(nn.Module):
    """Maps to one output, at the size of `rays`.

    `numbers` holds scale, shift, sigma, min_depth, max_depth, max_pixel_error, and the largest
    ratio of depths in three cells that is still a surface and not a streak between two.
    A cell that the lens does not cover has a negative r.
    """

    def __init__(self, output: str) -> None:
        super().__init__()
        self.output = output

    def forward(self, maps: Tensor, numbers: Tensor, rays: Tensor) -> Tensor:
        relative, error, sky = maps[None].split(1, dim=1)
        scale, shift, sigma, near, far, max_error, max_ratio = numbers.unbind()
        nan, inf = torch.full_like(near, torch.nan), torch.full_like(near, torch.inf)

        def upsample(cells: Tensor) -> Tensor:
            return F.interpolate(cells, rays.shape[1:], mode="bilinear")[0, 0]

        # Flags ride on the values, so that one plane is upsampled: any share of a huge negative
        # number marks a pixel, and leaves its neighbours exact.
        depth, unseen = 1 / (scale * relative + shift), relative < 0
        if self.output == "confidence":
            within = 1 - torch.exp(-_DELTA1 / (error.square() + sigma.square() / 2).sqrt())
            return upsample(torch.where(unseen, -1e9, within)).clamp(min=0)
        if self.output == "depth":
            depth = upsample(torch.where(unseen, -1e9, torch.where(sky > 0.5, 2 * far, depth)))
            ranged = torch.where(depth < near, -inf, torch.where(depth > far, inf, depth))
            return torch.where(depth < 0, nan, ranged)
        farthest, nearest = F.max_pool2d(depth, 3, 1, 1), -F.max_pool2d(-depth, 3, 1, 1)
        unsure = (farthest > max_ratio * nearest) | (error > max_error) | (sky > 0.2)
        depth = upsample(torch.where(unsure | unseen | (depth > far), -1e9, depth))
        depth = torch.where(depth > 0, depth, nan)
        return torch.stack([rays[0] * depth, rays[1] * depth, depth])


class Text(nn.Module):
    """Tokens to the sentence's opinion; see TextHead."""

    def __init__(self, model: ModelFolder) -> None:
        super().__init__()
        self.folder = pretrained(model.manifest.text_encoder, model.path, "tokenizer.json")
        self.encoder = TextEncoder(self.folder)
        self.head = TextHead(self.encoder.features)
        self.head.load_state_dict(stored(model, "text"))

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        return self.head(self.encoder(tokens, mask))[0]
