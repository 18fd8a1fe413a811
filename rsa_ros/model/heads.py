"""The heads that turn features into opinions about scale."""

from __future__ import annotations

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

NOVELTY_AXES = 96
_WIDEST_IMAGE_SIGMA = 0.45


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

    def forward(self, summary: Tensor, log_sigma: Tensor) -> Tensor:
        usual, own_gain, novel_gain, spread = self.terms.unbind()
        excess = F.relu(self.novelty(summary) / usual - 1)
        sigma = ((own_gain * log_sigma.exp()).square() + (novel_gain * excess).square()).sqrt()
        sigma = sigma.clamp(0.03, _WIDEST_IMAGE_SIGMA)
        return torch.stack([sigma, spread + sigma], dim=1)


class TextHead(nn.Module):
    """RSA's head: a sentence's embedding to the mean and log sigma of the pair."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Dropout(0.15),
            nn.Linear(features, 256),
            nn.GELU(),
            nn.Dropout(0.2),
            nn.Linear(256, 5),
        )
        self.gain = features**0.5

    def forward(self, embedding: Tensor) -> Tensor:
        """batch x 5: two means, two log sigmas, and the logit that this describes a scene."""
        return self.layers(embedding * self.gain)


class TextEncoder(nn.Module):
    """A frozen sentence encoder: the mean of its tokens, at unit length."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        from transformers import AutoModel  # Slow to import, and only text needs it.

        self.model = AutoModel.from_pretrained(folder, attn_implementation="eager").eval()
        self.features: int = self.model.config.hidden_size

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        padding = (mask[:, None, None, :] - 1) * 1e4
        hidden = self.model.encoder(self.model.embeddings(tokens), attention_mask=padding)[0]
        return F.normalize((hidden * mask[..., None]).sum(1), dim=1)
