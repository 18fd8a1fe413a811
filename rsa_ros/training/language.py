"""Training RSA's text head."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import Dataset

from rsa_ros.model.heads import TextHead
from rsa_ros.model.loading import Parts
from rsa_ros.model.text_encoders import TextEncoder
from rsa_ros.training.loop import Lesson, fit
from rsa_ros.training.sentences import Example
from rsa_ros.training.words import fit_words

_SHARES = {"caption": 0.42, "scene": 0.33, "place": 0.18, "other": 0.07}
_STEPS = 1500
_NOISE = 0.025  # Stands in for paraphrase.
_EITHER = -100  # A small data set's captions may well read like a larger one's.


class _Batches(Dataset[tuple[Tensor, ...]]):
    def __init__(self, examples: Sequence[Example], columns: Sequence[Tensor], seed: int) -> None:
        counts = Counter(one.kind for one in examples)
        self.odds = torch.tensor([_SHARES[one.kind] / counts[one.kind] for one in examples])
        self.columns, self.random = columns, torch.Generator().manual_seed(seed)

    def __getitem__(self, number: int) -> tuple[Tensor, ...]:
        chosen = torch.multinomial(self.odds, 256, replacement=True, generator=self.random)
        embeddings, *labels = (column[chosen] for column in self.columns)
        return embeddings + _NOISE * torch.randn(embeddings.shape, generator=self.random), *labels


def text_loss(answer: Tensor, means: Tensor, sigmas: Tensor, is_scene: Tensor) -> Tensor:
    """How unlikely the labels, which have sigmas of their own, are under the head's answer."""
    squares = (answer[:, :2] - means).square() + sigmas.square()
    likelihood = (0.5 * squares * torch.exp(-2 * answer[:, 2:4]) + answer[:, 2:4]).mean()
    return likelihood + F.binary_cross_entropy_with_logits(answer[:, 4], is_scene)


def fit_text(encoder: TextEncoder, examples: Sequence[Example], seed: int) -> Parts:
    """The parts of a model folder that read a sentence: the words, and a head for the rest."""
    texts = [one.text for one in examples]
    embeddings = encoder.embed(texts)
    words, known = fit_words(encoder, examples, embeddings)
    labels = [(one.mean, one.sigma, one.kind != "other") for one in examples]
    means, sigmas, is_scene = (
        torch.tensor(np.array(column, np.float32)) for column in zip(*labels, strict=True)
    )
    means -= words(embeddings, *encoder.read(texts))
    numbers = {name: number for number, name in enumerate([None, *known])}
    sets = torch.tensor([numbers.get(one.dataset, _EITHER) for one in examples])
    torch.manual_seed(seed)
    head = TextHead(encoder.features, len(known))
    for number, answer in enumerate(known.values()):
        head.known[number], own = answer, sets == number + 1
        means[own], sigmas[own] = answer[:2], answer[2:].exp()

    def loss(embeddings: Tensor, sets: Tensor, *labels: Tensor) -> Tensor:
        own, logits = head.parts(embeddings)
        return text_loss(own, *labels) + F.cross_entropy(logits, sets, ignore_index=_EITHER)

    batches = _Batches(examples, (embeddings, sets, means, sigmas, is_scene), seed)
    fit(Lesson(head, [(list(head.parameters()), 2e-3)], batches, loss, _STEPS, weight_decay=0.3))
    return {"text": head.half().state_dict(), "words": words.half().state_dict()}
