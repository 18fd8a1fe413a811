"""What a source believes about a frame's size, and how beliefs are combined.

The relative depth `r` has minimum 0 and mean 1. Two numbers make it metric: the log of the
typical (harmonic mean) depth, and the spread, which is the log of `farthest / typical - 1`.
Any pair gives a positive scale and shift, so depth is always finite.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

Z90 = 1.645  # Standard deviations to each side of a 90 % interval.
_TAIL = 3.0  # Degrees of freedom: now and then, any source is plainly wrong.
_DISSENT = 0.35  # A source with less weight than this is over three deviations off.


def scale_and_shift(pair: np.ndarray) -> tuple[float, float]:
    """The numbers in `depth = 1 / (scale * r + shift)`."""
    shift = math.exp(-pair[0]) / (1 + math.exp(pair[1]))
    return shift * math.exp(pair[1]), shift


def log_depth(pair: np.ndarray, relative: np.ndarray) -> np.ndarray:
    scale, shift = scale_and_shift(pair)
    return -np.log(scale * relative + shift)


@dataclass(frozen=True, eq=False)
class Opinion:
    """A Gaussian over the pair. One wall pins down one direction, hence the full matrix."""

    mean: np.ndarray
    information: np.ndarray
    independence: float = 1.0  # The share of it that the other sources do not already know.

    @classmethod
    def of(cls, mean: ArrayLike, sigma: ArrayLike) -> Opinion:
        return cls(np.asarray(mean, float), np.diag(np.asarray(sigma, float) ** -2))

    @property
    def typical_depth(self) -> float:
        return math.exp(self.mean[0])

    @property
    def sigma(self) -> float:
        """One standard deviation of the log typical depth."""
        (a, b), (_, d) = self.information.tolist()
        return math.sqrt(d / max(a * d - b * b, 1e-18))

    def without(self, prior: Opinion) -> Opinion | None:
        """What this adds to the prior that it was learnt on top of; None if that is nothing."""
        own, shared = self.information.diagonal(), prior.information.diagonal()
        if own[0] < 1.5 * shared[0]:
            return None
        added = np.maximum(own - shared, 0.2 * shared)
        return Opinion(prior.mean + (self.mean - prior.mean) * (1 + shared / added), np.diag(added))


@dataclass(frozen=True, eq=False)
class Verdict:
    estimate: Opinion
    opinions: Mapping[str, Opinion]
    weights: Mapping[str, float]  # 1 for a source in agreement, towards 0 for an outlier.

    @property
    def dissenters(self) -> list[str]:
        return [name for name, weight in self.weights.items() if weight < _DISSENT]


def combine(opinions: Mapping[str, Opinion]) -> Verdict:
    """The likeliest pair if every source has heavy tails, widened by what disagreement is left."""
    if len(opinions) == 1:
        return Verdict(next(iter(opinions.values())), opinions, dict.fromkeys(opinions, 1.0))
    means = np.array([opinion.mean for opinion in opinions.values()])
    information = np.array([opinion.information for opinion in opinions.values()])
    shares = np.array([opinion.independence for opinion in opinions.values()])
    fresh = information * shares[:, None, None]
    pulls = np.einsum("sij,sj->si", fresh, means)
    # Heavy tails give several optima, so start from each source's side, all at once.
    weights = np.eye(len(means)) + 0.01
    for _ in range(6):
        total = np.einsum("cs,sij->cij", weights, fresh)
        pairs = np.linalg.solve(total, (weights @ pulls)[..., None])[..., 0]
        gaps = pairs[:, None] - means
        squares = np.einsum("csi,sij,csj->cs", gaps, information, gaps)
        weights = np.minimum((_TAIL + 1) / (_TAIL + squares), 1)
    best = (np.log1p(squares / _TAIL) @ shares).argmin()
    widening = max(1.0, (shares * weights[best]) @ squares[best] / (2 * len(means) - 2))
    estimate = Opinion(pairs[best], total[best] / widening)
    return Verdict(estimate, opinions, dict(zip(opinions, weights[best].tolist(), strict=True)))
