"""Learned text tokens (Auty and Mikolajczyk 2023): vectors in place of words."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import Dataset

from rsa_ros.model.text_encoders import SentenceEncoder
from rsa_ros.training.observation import Observation

DEPTH_WORDS = ("touching", "very close", "close", "not far", "a little far", "far", "very distant")
# A stretch of one drive shows less of a site's variety than the robot will meet.
_UNSEEN_SIGMA = (0.15, 0.3)


def new_tokens(encoder: SentenceEncoder, count: int) -> nn.Parameter:
    """Random vectors of a word's size."""
    size = encoder.words(encoder.read(DEPTH_WORDS)[0]).std()
    return nn.Parameter(torch.randn(count, encoder.features) * size)


class BinWeights(nn.Module):
    """Stands in for the weights of `Votes`: each bin's embedding, seen from the patches' space.

    DINOv2 and the text encoder share no space, as CLIP's halves do, so a projection is learnt too.
    """

    def __init__(self, encoder: SentenceEncoder, features: int, bins: int, words: bool) -> None:
        super().__init__()
        self.encoder = encoder
        self.sentences = [
            f"{word} is this object" for word in (DEPTH_WORDS if words else [""] * bins)
        ]
        self.tokens = None if words else new_tokens(encoder, bins)
        self.project = nn.Parameter(torch.zeros(encoder.features, features))

    def forward(self, _: Tensor) -> Tensor:
        inputs = [part.to(self.project.device) for part in self.encoder.read(self.sentences)]
        bins = self.encoder(*inputs, None if self.tokens is None else self.tokens[:, None])
        # The sentences are nearly alike; only their differences tell the bins apart.
        return F.normalize(bins - bins.mean(0), dim=1) @ self.project


class Sentences(Dataset[tuple[Tensor, ...]]):
    """Frames' true pairs. Half come without their sentence, so that the context stands alone."""

    def __init__(self, seen: Sequence[Observation], encoder: SentenceEncoder, seed: int) -> None:
        self.seen, self.encoder, self.seed = seen, encoder, seed

    def __getitem__(self, number: int) -> tuple[Tensor, ...]:
        rng = np.random.default_rng([self.seed, number])
        chosen = [self.seen[index] for index in rng.integers(len(self.seen), size=8)]
        sentences = ["".join(one.frame.captions[: n % 2]) for n, one in enumerate(chosen)]
        pairs = torch.tensor(np.array([one.truth for one in chosen]), dtype=torch.float32)
        return *self.encoder.read(sentences), pairs, torch.tensor(_UNSEEN_SIGMA), torch.ones(8)
