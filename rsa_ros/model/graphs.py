"""The graphs that every backend runs, written once."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rsa_ros.grid import Grid
from rsa_ros.model.heads import GAUGE_TOKENS, Doubt, Gauge, PaperHead, TextHead, Words
from rsa_ros.model.loading import load_network, stored
from rsa_ros.model.network import Prediction
from rsa_ros.model.text_encoders import open_text_encoder
from rsa_ros.model_folder import ModelFolder

_DELTA1 = 0.2231  # log 1.25
_PARTNERS_SHARE = 0.25  # On scenes set aside, 0.2 and 0.3 are much the same.
_DEEPER = 1.02  # The mean of two networks is a little too flat on those scenes.
_UNSEEN = -1e4  # Negative still where a lens's resampling mixes it with its neighbours.


class _Reader(nn.Module):
    """One model's network, gauge and doubt."""

    def __init__(self, model: ModelFolder, grid: Grid, precision: str) -> None:
        super().__init__()
        parts, self.network = stored(model), load_network(model)
        self.network.deploy(grid, precision, parts.get("ranges", {}))
        self.doubt = Doubt(self.network.features) if model.manifest.architecture.metric else None
        if self.doubt:
            self.doubt.load_state_dict(parts["doubt"])
        # The same features in a larger picture stand for another depth, per pixel of focal length.
        fitted = grid == Grid.fit(grid.columns / grid.rows, GAUGE_TOKENS)
        self.gauge = Gauge(**parts["gauge"]) if fitted and "gauge" in parts else None

    def forward(self, pixels: Tensor) -> tuple[Prediction, Tensor | None]:
        """With the prediction come the pair's sigmas, if the network has an idea of scale."""
        seen = self.network(pixels)
        if not self.doubt:
            return seen, None
        excess = self.doubt.excess(seen.summary)
        if self.gauge:
            level = seen.level(seen.relative()[2])
            seen = seen._replace(offset=seen.offset + self.gauge(seen.pooled, level, excess))
        return seen, self.doubt(excess, seen.log_sigma)


class Encode(nn.Module):
    """uint8 pixels to maps (r, expected error, sky) and three pairs of numbers.

    They are the image's opinion (means, sigmas), whose log depth still lacks the log of the focal
    length, and the network's raw inverse depth where r is 0 and 1. A network with no idea of
    scale gives the prior as its opinion.
    """

    prior: Tensor
    covered: Tensor

    def __init__(self, model: ModelFolder, grid: Grid, precision: str, resize: bool) -> None:
        super().__init__()
        manifest, self.grid, self.resize = model.manifest, grid, resize
        self.own = _Reader(model, grid, precision)
        self.partner = _Reader(model.partner, grid, precision) if model.partner else None
        self.register_buffer("prior", torch.tensor([manifest.prior_mean, manifest.prior_sigma]))
        self.register_buffer("covered", self.own.network.covered(grid))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        pixels = image.float().permute(0, 3, 1, 2)
        if self.resize:  # As Grid.shrink does; TensorRT has no antialiased resize.
            width, height = self.grid.size
            pixels = F.avg_pool2d(
                F.interpolate(pixels, (2 * height, 2 * width), mode="bilinear"), 2
            )
        pixels = pixels * (1 / 255) - 0.5
        seen, sigmas = self.own(pixels)
        if self.partner:
            other, its_sigmas = self.partner(pixels)
            names = "shape", "log_error", "sky", "offset"
            mixed = {name: _mix(getattr(seen, name), getattr(other, name)) for name in names}
            seen, sigmas = _deepen(seen._replace(**mixed)), _mix(sigmas, its_sigmas)
        relative, low, mean = seen.relative()
        if self.own.network.prompt is not None:
            relative = torch.where(self.covered, _UNSEEN, relative)
        maps = torch.cat([relative, seen.log_error.clamp(max=3).exp(), seen.sky.sigmoid()])
        opinion = self.prior if sigmas is None else torch.cat([seen.pair(low, mean), sigmas])
        return maps, torch.cat([opinion, torch.stack([low, mean], dim=1)])


def _mix(own: Tensor, partners: Tensor) -> Tensor:
    return own + _PARTNERS_SHARE * (partners - own)


def _deepen(seen: Prediction) -> Prediction:
    middle = (seen.level(seen.relative()[2]) - seen.offset).view(-1, 1, 1)
    return seen._replace(shape=middle + _DEEPER * (seen.shape - middle))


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
    """Tokens to the sentence's opinion; see TextHead and PaperHead."""

    def __init__(self, model: ModelFolder) -> None:
        super().__init__()
        design, parts = model.manifest.architecture, stored(model)
        state = parts["text"]
        self.encoder = open_text_encoder(model.manifest.text_encoder, model.path)
        self.context = nn.Parameter(state.pop("context")) if design.context else None
        features, sets = self.encoder.features, len(state.get("known", ()))
        self.head = PaperHead.like(state) if design.paper else TextHead(features, sets)
        self.head.load_state_dict(state)
        self.words = Words(self.encoder.vocabulary, features)
        if "words" in parts:
            self.words.load_state_dict(parts["words"])

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        learned = [] if self.context is None else [self.context.expand(len(tokens), -1, -1)]
        embedding = self.encoder(tokens, mask, *learned)
        return self.head(embedding) + F.pad(self.words(embedding, tokens, mask), (0, 3))
