"""What is fitted to the trained network: its gauge, its doubts and its ranges."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from rsa_ros.model.heads import NOVELTY_AXES, Doubt, Gauge
from rsa_ros.model.layers import AdaptedLinear
from rsa_ros.model.loading import Parts
from rsa_ros.model.network import Network
from rsa_ros.model.own_network import OwnNetwork
from rsa_ros.scale.opinion import Z90
from rsa_ros.training.gauge import fit_gauge, gauged
from rsa_ros.training.labels import Labelled
from rsa_ros.training.loss import predict
from rsa_ros.training.observation import Observation, views_of

# A model trained without the small data sets erred on them by this much per unit of novelty.
_NOVELTY_GAIN = 0.3
_COVERAGE = 0.92  # For 90 %: the scenes set aside are few, and INT8 adds an error of its own.


def _fit_doubt(
    seen: Sequence[Observation], unseen: Sequence[Observation], gauge: Gauge | None
) -> Doubt:
    """Widen the image's sigma until its 90 % interval holds on scenes that it never saw."""
    features = torch.stack([one.summary for one in seen])
    doubt = Doubt(features.shape[1])
    doubt.centre = features.mean(0)
    axes = torch.linalg.svd(features - doubt.centre, full_matrices=False)[2]
    count = min(NOVELTY_AXES, len(seen) // 4, features.shape[1] // 2)
    doubt.axes[:, :count] = axes[:count].T

    summaries = torch.stack([one.summary for one in unseen])
    log_sigmas = torch.tensor([one.log_sigma for one in unseen])
    errors = torch.tensor(np.array([one.truth - one.guess for one in unseen]))
    plain = torch.tensor([one.plain for one in unseen])
    doubt.terms[0] = usual = max(float(doubt.novelty(summaries[plain]).median()), 1e-20)
    excess = doubt.excess(summaries)
    if gauge:
        errors[:, 0] -= gauged(gauge, unseen, excess)
    errors = errors.abs()
    spread = float(errors[:, 1].quantile(0.9)) / Z90
    for gain in np.geomspace(0.3, 10, 120):
        doubt.terms = torch.tensor([usual, gain, _NOVELTY_GAIN, spread], dtype=torch.float32)
        inside = (errors[:, 0] < Z90 * doubt(excess, log_sigmas)[:, 0]).float()
        # The head is surest of pictures as they were recorded, so those must hold on their own.
        if min(inside.mean(), inside[plain].mean()) >= _COVERAGE:
            break
    return doubt


def _fit_errors(unseen: Sequence[Observation]) -> list[float]:
    """The gain and offset of the cells' log error under which unseen scenes are likeliest."""
    errors = np.concatenate([np.abs(one.gaps - np.median(one.gaps)) for one in unseen])
    claimed = np.concatenate([one.log_error for one in unseen])

    def surprise(line: np.ndarray) -> float:
        corrected = line[0] * claimed + line[1]
        return float((errors * np.exp(-corrected) + corrected).mean())

    return minimize(surprise, [1.0, 0.0], bounds=[(0.5, 1.5), (-2, 2)]).x.tolist()


@torch.no_grad()
def _measure_ranges(
    network: OwnNetwork, frames: Sequence[Labelled], tokens: int
) -> dict[str, Tensor]:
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
    for index in rng.permutation(len(frames))[:32]:
        for view in views_of(frames[index], tokens, 1, rng):
            predict(network, torch.from_numpy(view.rgb)[None])
    for hook in hooks:
        hook.remove()
    stacks = {name: torch.stack(ranges) for name, ranges in seen.items()}
    return {
        name: torch.stack([x[:, 0].amin(0), x[:, 1].amax(0)]).half() for name, x in stacks.items()
    }


def calibrate(
    network: Network,
    seen: Sequence[Observation],
    unseen: Sequence[Observation],
    tokens: int,
    views: Sequence[Observation] = (),
) -> Parts:
    """The parts of a model folder that belong to the network. A gauge is fitted to `views`."""
    gauge = fit_gauge(views)
    network.correct_errors(*_fit_errors(unseen))
    parts = {"network": network.trained(), "doubt": _fit_doubt(seen, unseen, gauge).state_dict()}
    # Its error has been measured, so now it may learn from the scenes set aside too.
    gauge = gauge and fit_gauge([*views, *unseen])
    parts["gauge"] = gauge.state_dict() if gauge else {}  # An earlier network's does not hold.
    if isinstance(network, OwnNetwork):
        parts["ranges"] = _measure_ranges(network, [one.frame for one in seen], tokens)
    return parts
