"""The heads that turn features into opinions about scale."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rsa_ros.grid import PRESET_TOKENS

NOVELTY_AXES = 96
GAUGE_TOKENS = PRESET_TOKENS["fast"]  # The one size of picture that a gauge is fitted to.
_WIDEST_IMAGE_SIGMA = 0.45
_GAUGE_SHARE = 0.9
_GAUGE_EXCESS, _GAUGE_GAP = 0.5, 0.25  # The novelty and the disagreement that each halve it.
_GAUGE_SHARPNESS = 12.0  # Of the choice between kinds; a sudden one would flicker.


class Doubt(nn.Module):
    """The image's calibrated uncertainty, which grows on pictures unlike the training data."""

    centre: Tensor
    axes: Tensor
    terms: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("axes", torch.zeros(features, NOVELTY_AXES))
        # Usual novelty; gains of the head's own guess and of novelty; the spread's sigma.
        self.register_buffer("terms", torch.tensor([1.0, 1.0, 0.0, 0.3]))

    def novelty(self, summary: Tensor) -> Tensor:
        """How far the features lie from the subspace that the training pictures span."""
        x = summary - self.centre
        return (x - x @ self.axes @ self.axes.T).square().mean(1).sqrt()

    def excess(self, summary: Tensor) -> Tensor:
        """0 for a picture as familiar as most unseen ones, 1 for one with twice their novelty."""
        return F.relu(self.novelty(summary) / self.terms[0] - 1)

    def forward(self, excess: Tensor, log_sigma: Tensor) -> Tensor:
        _, own_gain, novel_gain, spread = self.terms.unbind()
        sigma = ((own_gain * log_sigma.exp()).square() + (novel_gain * excess).square()).sqrt()
        sigma = sigma.clamp(0.03, _WIDEST_IMAGE_SIGMA)
        return torch.stack([sigma, spread + sigma], dim=1)


class Gauge(nn.Module):
    """A second reading of the frame's mean log depth, linear in the mean features.

    The network learns its few hundred rooms' sizes by heart, which a ridge regression cannot. But
    that one draws a strange picture towards the usual size. So it counts only on familiar pictures,
    and where the two roughly agree: it never changes the metres by more than 14 %.
    """

    centres: Tensor  # One row for each kind of scene, as have the others.
    levels: Tensor
    slopes: Tensor

    def __init__(self, centres: Tensor, levels: Tensor, slopes: Tensor) -> None:
        super().__init__()
        for name, value in {"centres": centres, "levels": levels, "slopes": slopes}.items():
            self.register_buffer(name, value)

    def forward(self, pooled: Tensor, level: Tensor, excess: Tensor) -> Tensor:
        """What to add to the log depth."""
        away = pooled[:, None] - self.centres
        gaps = self.levels + (away * self.slopes).sum(2) - level[:, None]
        nearest = (-_GAUGE_SHARPNESS * away.square().sum(2).log()).softmax(1)
        change = (nearest * gaps / (1 + (gaps / _GAUGE_GAP).square().square())).sum(1)
        return _GAUGE_SHARE * change / (1 + (excess / _GAUGE_EXCESS).square())


class TextHead(nn.Module):
    """Our form of RSA's head: a sentence's embedding to the mean and log sigma of the pair.

    A kind of place that a data set has measured gets that set's row of `known`, and any other
    the network's own guess.
    """

    known: Tensor

    def __init__(self, features: int, sets: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Dropout(0.15),
            nn.Linear(features, 256),
            nn.GELU(),
            nn.Dropout(0.2),
            nn.Linear(256, 5 + sets),
        )
        self.gain = features**0.5
        self.register_buffer("known", torch.zeros(sets, 4), persistent=sets > 0)

    def parts(self, embedding: Tensor) -> tuple[Tensor, Tensor]:
        """The network's own answer, and the logits of no set and of each."""
        outputs = self.layers(embedding * self.gain)
        return outputs[:, :5], torch.cat([0 * outputs[:, :1], outputs[:, 5:]], dim=1)

    def forward(self, embedding: Tensor) -> Tensor:
        """batch x 5: two means, two log sigmas, and the logit that this describes a scene."""
        own, logits = self.parts(embedding)
        if not len(self.known):
            return own
        shares = logits.softmax(1)
        return torch.cat([shares[:, :1] * own[:, :4] + shares[:, 1:] @ self.known, own[:, 4:]], 1)


class Words(nn.Module):
    """The linear part of the text's two means: a term for each token, and one for the topic."""

    table: Tensor
    topic: Tensor

    def __init__(self, vocabulary: int, features: int) -> None:
        super().__init__()
        self.register_buffer("table", torch.zeros(vocabulary, 2))
        self.register_buffer("topic", torch.zeros(features, 2))

    @staticmethod
    def shares(mask: Tensor) -> Tensor:
        """How much each token counts: in a long sentence, less."""
        return mask / mask.sum(1, keepdim=True).sqrt()

    def forward(self, embedding: Tensor, tokens: Tensor, mask: Tensor) -> Tensor:
        return embedding @ self.topic + (self.table[tokens] * self.shares(mask)[..., None]).sum(1)


class PaperHead(nn.Module):
    """The paper's head: a trunk, and a branch each for the log scale and the log shift."""

    log_sigma: Tensor

    def __init__(self, trunk: Sequence[int], scale: Sequence[int], shift: Sequence[int]) -> None:
        super().__init__()

        def stack(widths: Sequence[int]) -> nn.Sequential:
            pairs = [(nn.Linear(*ends), nn.LeakyReLU()) for ends in pairwise(widths)]
            return nn.Sequential(*[layer for pair in pairs for layer in pair][:-1])

        # Named as in the authors' files.
        self.scene_feat_net, self.scale_net, self.shift_net = map(stack, (trunk, scale, shift))
        # It has no doubts of its own: those of the typical depth and spread that it leads to.
        self.register_buffer("log_sigma", torch.tensor([0.3, 0.7]).log())

    @classmethod
    def like(cls, state: Mapping[str, Tensor]) -> PaperHead:
        """A head with the layer sizes of these weights."""

        def widths(part: str) -> list[int]:
            count = sum(name.startswith(part) for name in state) // 2
            shapes = [state[f"{part}.{2 * layer}.weight"].shape for layer in range(count)]
            return [shapes[0][1], *(shape[0] for shape in shapes)]

        return cls(*map(widths, ("scene_feat_net", "scale_net", "shift_net")))

    def forward(self, embedding: Tensor) -> Tensor:
        """batch x 5, as TextHead's; to this head, every sentence is a scene."""
        x = self.scene_feat_net(embedding)
        rest = F.pad(self.log_sigma, (0, 1), value=1.0).expand(len(x), -1)
        return torch.cat([self.scale_net(x), self.shift_net(x), rest], dim=1)
