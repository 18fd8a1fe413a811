"""What a trained network makes of frames with known depth, and the pairs that fit them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from tqdm import tqdm

from rsa_ros.errors import InputError
from rsa_ros.grid import PATCH, Grid
from rsa_ros.model.network import Network
from rsa_ros.scale.fit import best_pair
from rsa_ros.scale.opinion import log_depth, scale_and_shift
from rsa_ros.training.labels import MEASURED, Labelled
from rsa_ros.training.loss import predict
from rsa_ros.training.views import View, degrade, plain_view, turned_view

LARGER_SET = 50  # Frames.
_LEAST_PIXELS = 100
_PIXELS_KEPT = 1000


@dataclass(frozen=True, eq=False)
class Observation:
    frame: Labelled
    plain: bool  # The frame as recorded, which is what its captions describe.
    summary: Tensor
    log_sigma: float
    raw: tuple[float, float]  # The network's own inverse depth where r is 0 and 1.
    guess: np.ndarray
    truth: np.ndarray
    relative: np.ndarray  # With `depth` and `log_error`, a sample of the pixels.
    depth: np.ndarray
    log_error: np.ndarray
    pooled: Tensor | None
    level: float

    @property
    def gaps(self) -> np.ndarray:
        """The pixels' true log depth, less the network's."""
        return np.log(self.depth) - log_depth(self.guess, self.relative)


def views_of(frame: Labelled, tokens: int, turned: int, rng: np.random.Generator) -> list[View]:
    """The frame as recorded, and then as other cameras would have seen it."""
    own = frame.camera.aspect
    views = [plain_view(frame, Grid.fit(own, tokens))]
    for _ in range(turned):
        grid = Grid.fit(float(rng.choice([own, 4 / 3, 16 / 9])), tokens)
        views.append(degrade(turned_view(frame, grid, rng), rng))
    return views


@torch.no_grad()
def observe(
    network: Network, frames: Sequence[Labelled], tokens: int, turned: int = 0
) -> list[Observation]:
    rng, observations = np.random.default_rng(0), []
    metric = [frame for frame in frames if frame.metric]
    for frame in tqdm(metric, "measuring", unit="frame", disable=None, leave=False):
        for number, view in enumerate(views_of(frame, tokens, turned, rng)):
            free = ~network.covered(Grid(*(side // PATCH for side in view.rgb.shape[:2]))).numpy()
            known = np.flatnonzero((view.kind == MEASURED) & (view.depth > 0) & free)
            if len(known) < _LEAST_PIXELS:
                continue
            seen = predict(network, torch.from_numpy(view.rgb)[None])
            shape, low, mean = seen.relative()
            # A network with no idea of scale can have no finite spread; any start will do.
            guess = seen.pair(low, mean)[0].numpy().clip(-30, 30) + np.array(
                [np.log(view.focal), 0]
            )
            known = rng.permutation(known)[: 4 * _PIXELS_KEPT]
            pixels = [np.ravel(plane)[known] for plane in (shape, view.depth, seen.log_error)]
            truth = best_pair(pixels[0], pixels[1], guess.clip(-4, 4))
            facts = seen.summary[0], float(seen.log_sigma), (float(low), float(mean)), guess, truth
            relative, depth, log_error = (values[:_PIXELS_KEPT] for values in pixels)
            gauged = None if seen.pooled is None else seen.pooled[0], float(seen.level(mean))
            observations.append(
                Observation(frame, not number, *facts, relative, depth, log_error, *gauged)
            )
    if not any(one.plain for one in observations):
        raise InputError("no frame has enough pixels of known depth to learn from")
    return observations


def usual_scale_and_shift(seen: Sequence[Observation]) -> np.ndarray:
    """Their logs, for the raw output: a place to start, as backbones differ a thousandfold."""
    pairs = []
    for one in seen:
        (scale, shift), (low, mean) = scale_and_shift(one.truth), one.raw
        scale /= max(mean - low, 1e-12)
        pairs.append([scale, max(shift - scale * low, 0.1 * shift)])
    return np.median(np.log(pairs), 0)


def best_offset(observations: Sequence[Observation], pairs: np.ndarray) -> np.ndarray:
    """What to add to each frame's pair for the lowest AbsRel over them all."""

    def abs_rel(offset: np.ndarray) -> float:
        return sum(
            float(np.abs(np.exp(log_depth(pair, one.relative)) / one.depth - 1).mean())
            for pair, one in zip(pairs + offset, observations, strict=True)
        )

    start = np.mean([one.truth for one in observations] - pairs, 0)
    simplex = start + 0.1 * np.eye(3, 2)
    options = {"initial_simplex": simplex, "xatol": 1e-3, "fatol": np.inf}
    return minimize(abs_rel, start, method="Nelder-Mead", options=options).x


def best_single_pairs(observations: Sequence[Observation]) -> dict[str, list[float]]:
    """For each larger data set, the one pair with the lowest AbsRel: what text has to beat."""
    pairs = {}
    for dataset in sorted({one.frame.dataset for one in observations}):
        chosen = [one for one in observations if one.frame.dataset == dataset and one.plain]
        if len(chosen) >= LARGER_SET:
            pairs[dataset] = best_offset(chosen, np.zeros((len(chosen), 2))).round(4).tolist()
    return pairs
