"""What is measured on the trained network: its doubts, its ranges, and each frame's true pair."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from rsa_ros.evaluation.index import Entry
from rsa_ros.grid import PRESET_TOKENS, Grid
from rsa_ros.model.graphs import normalise
from rsa_ros.model.heads import NOVELTY_AXES, Doubt
from rsa_ros.model.layers import AdaptedLinear
from rsa_ros.model.network import Network
from rsa_ros.scale.fit import best_pair
from rsa_ros.scale.opinion import Z90, log_depth
from rsa_ros.training.batches import to_pixels
from rsa_ros.training.labels import MEASURED, label
from rsa_ros.training.views import View, degrade, plain_view, turned_view

# A model trained without the small data sets erred on them by this much per unit of novelty.
_NOVELTY_GAIN = 0.3
_PIXELS_KEPT = 400


@dataclass(frozen=True, eq=False)
class Observation:
    entry: Entry
    plain: bool  # The frame as recorded, which is what its captions describe.
    summary: Tensor
    log_sigma: float
    guess: np.ndarray
    truth: np.ndarray
    relative: np.ndarray  # With `depth`, a sample of the pixels.
    depth: np.ndarray


def _views(entry: Entry, count: int, rng: np.random.Generator) -> list[View]:
    frame = label(entry)
    grid = Grid.fit(frame.camera.width / frame.camera.height, PRESET_TOKENS["fast"])
    turned = [degrade(turned_view(frame, grid, rng), rng) for _ in range(count - 1)]
    return [plain_view(frame, grid), *turned]


@torch.no_grad()
def observe(network: Network, entries: Sequence[Entry], views: int) -> list[Observation]:
    rng, observations = np.random.default_rng(0), []
    for entry in tqdm([entry for entry in entries if entry.metric], "measuring", unit="frame"):
        for number, view in enumerate(_views(entry, views, rng)):
            known = np.flatnonzero((view.kind == MEASURED) & (view.depth > 0))
            if len(known) < _PIXELS_KEPT:
                continue
            seen = network(to_pixels(torch.from_numpy(view.rgb)[None]))
            shape, typical, spread = normalise(seen.shape)
            guess = np.array([float(typical + seen.offset) + np.log(view.focal), float(spread)])
            known = rng.permutation(known)[: 10 * _PIXELS_KEPT]
            relative, depth = shape.numpy().ravel()[known], view.depth.ravel()[known]
            truth, sample = best_pair(relative, depth, guess), slice(_PIXELS_KEPT)
            facts = seen.summary[0], float(seen.log_sigma), guess, truth
            observations.append(
                Observation(entry, not number, *facts, relative[sample], depth[sample])
            )
    return observations


def fit_doubt(seen: Sequence[Observation], unseen: Sequence[Observation]) -> Doubt:
    """Widen the image's sigma until its 90 % interval holds on scenes that it never saw."""
    features = torch.stack([one.summary for one in seen])
    doubt = Doubt(features.shape[1])
    doubt.centre = features.mean(0)
    axes = torch.linalg.svd(features - doubt.centre, full_matrices=False)[2]
    count = min(NOVELTY_AXES, len(seen) // 4)
    doubt.axes[:, :count] = axes[:count].T

    summaries = torch.stack([one.summary for one in unseen])
    log_sigmas = torch.tensor([one.log_sigma for one in unseen])
    errors = torch.tensor(np.array([one.truth - one.guess for one in unseen])).abs()
    usual = float(doubt.novelty(summaries[[one.plain for one in unseen]]).median())
    spread = float(errors[:, 1].quantile(0.9)) / Z90
    for gain in np.geomspace(0.3, 10, 120):
        doubt.terms = torch.tensor([usual, gain, _NOVELTY_GAIN, spread], dtype=torch.float32)
        if (errors[:, 0] < Z90 * doubt(summaries, log_sigmas)[:, 0]).float().mean() >= 0.9:
            break
    return doubt


@torch.no_grad()
def measure_ranges(network: Network, entries: Sequence[Entry]) -> dict[str, Tensor]:
    """The lowest and highest input of each backbone matmul, by channel, for INT8."""
    seen: dict[str, list[Tensor]] = {}
    hooks = [
        layer.register_forward_pre_hook(
            lambda _, inputs, name=name: seen.setdefault(name, []).append(  # type: ignore[misc]
                torch.stack(inputs[0][0].aminmax(dim=0))
            )
        )
        for name, layer in network.backbone.named_modules()
        if isinstance(layer, AdaptedLinear)
    ]
    rng = np.random.default_rng(0)
    for index in rng.permutation(len(entries))[:32]:
        for view in _views(entries[index], 2, rng):
            network.backbone(to_pixels(torch.from_numpy(view.rgb)[None]))
    for hook in hooks:
        hook.remove()
    stacks = {name: torch.stack(ranges) for name, ranges in seen.items()}
    return {
        name: torch.stack([x[:, 0].amin(0), x[:, 1].amax(0)]).half() for name, x in stacks.items()
    }


def best_single_pairs(observations: Sequence[Observation]) -> dict[str, list[float]]:
    """For each larger data set, the one pair with the lowest AbsRel: what text has to beat."""
    from scipy.optimize import minimize

    pairs = {}
    for dataset in sorted({one.entry.dataset for one in observations}):
        chosen = [one for one in observations if one.entry.dataset == dataset and one.plain]
        if len(chosen) >= 50:
            pixels = np.array([(one.relative, one.depth) for one in chosen]).transpose(1, 0, 2)
            start = np.mean([one.truth for one in chosen], 0)
            best = minimize(_abs_rel, start, tuple(pixels), method="Nelder-Mead")
            pairs[dataset] = best.x.round(4).tolist()
    return pairs


def _abs_rel(pair: np.ndarray, relative: np.ndarray, depth: np.ndarray) -> float:
    return float(np.abs(np.exp(log_depth(pair, relative)) / depth - 1).mean())
