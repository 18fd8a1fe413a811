"""Fitting the gauge, on the finished network's features."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rsa_ros.model.heads import Gauge
from rsa_ros.training.observation import Observation
from rsa_ros.training.ridge import solve_ridge

_PENALTY = 0.4  # Of the features' whole variance, over the number of views.
_TURNED = 0.5  # The weight of a turned view, against a frame as recorded.
_LEAST_VIEWS = 150
_OUTDOORS = math.log(6.0)  # A typical depth. One line through rooms and streets fits neither.


def _columns(seen: Sequence[Observation]) -> tuple[Tensor, ...]:
    """Each view's mean features, its level, what that level lacks, and its weight."""
    features = torch.stack([one.pooled for one in seen if one.pooled is not None]).double()
    rows = [(one.level, np.median(one.gaps), 1.0 if one.plain else _TURNED) for one in seen]
    levels, gaps, weights = torch.tensor(rows, dtype=torch.float64).T
    return features, levels, gaps, weights / weights.sum()


def _ridge(seen: Sequence[Observation]) -> tuple[Tensor, Tensor, Tensor]:
    """The mean features, the true level there, and its slope."""
    features, levels, gaps, weights = _columns(seen)
    levels = levels + gaps
    centre, usual = weights @ features, weights @ levels
    weighted = (features - centre).T * weights
    squares = weighted @ (features - centre)
    penalty = _PENALTY * squares.trace() / len(seen)
    return centre, usual, solve_ridge(squares, weighted @ (levels - usual), penalty)


def fit_gauge(seen: Sequence[Observation]) -> Gauge | None:
    """A line for indoors and one for outdoors, where there are views enough."""
    kinds = [[one for one in seen if (one.truth[0] > _OUTDOORS) == far] for far in (False, True)]
    lines = [_ridge(views) for views in kinds if len(views) >= _LEAST_VIEWS]
    if not lines:
        return None
    return Gauge(*(torch.stack(part).float() for part in zip(*lines, strict=True)))


def gauged(gauge: Gauge, seen: Sequence[Observation], excess: Tensor) -> Tensor:
    """What it adds to each view's log depth."""
    features, levels, *_ = _columns(seen)
    return gauge(features.float(), levels.float(), excess)
