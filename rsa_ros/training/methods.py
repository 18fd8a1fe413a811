"""The ways to adapt a model to a site. Each says what to train; the loop is the same."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parametrize

from rsa_ros.errors import InputError
from rsa_ros.grid import Grid
from rsa_ros.model.graphs import Text
from rsa_ros.model.hub_network import HubNetwork
from rsa_ros.model.loading import Parts, load_network, stored
from rsa_ros.model.network import Network
from rsa_ros.model.own_network import OwnNetwork
from rsa_ros.model.text_encoders import SentenceEncoder
from rsa_ros.model_folder import Architecture, ModelFolder
from rsa_ros.training.calibration import calibrate
from rsa_ros.training.labels import MEASURED, Labelled
from rsa_ros.training.language import text_loss
from rsa_ros.training.loop import Lesson, fit
from rsa_ros.training.loss import view_loss
from rsa_ros.training.observation import observe, usual_scale_and_shift
from rsa_ros.training.site import SiteBatches
from rsa_ros.training.tokens import DEPTH_WORDS, BinWeights, Sentences, new_tokens

_OBSERVED = 60  # Frames of each part that are measured.
Rates = list[tuple[Sequence[nn.Parameter], float]]


@dataclass(frozen=True)
class Method:
    name: str
    size: int  # Tokens, bins, or the prompt's side in pixels.
    steps: int
    seed: int

    def design(self, base: Architecture) -> Architecture:
        """The architecture of what this makes of `base`."""
        if base.paper:
            raise InputError(
                "a head of the paper's fits its backbone as it is; adapt that backbone"
            )
        if base.context or base.bins or base.prompt:
            raise InputError(
                "this model already has learned tokens or a prompt; adapt its original"
            )
        if base.hub and self.name in ("backbone", "depth-tokens", "depth-words"):
            raise InputError(f"--method {self.name} needs the built-in network; use decoder")
        if self.name == "context":
            return replace(base, context=self.size)
        bins = {"depth-tokens": max(self.size, 2), "depth-words": len(DEPTH_WORDS)}
        prompt = self.size if self.name == "prompt" else 0
        return replace(base, metric=True, bins=bins.get(self.name, 0), prompt=prompt)


def _some(frames: list[Labelled]) -> list[Labelled]:
    return frames[:: len(frames) // (_OBSERVED + 1) + 1]


def _text(base: ModelFolder) -> tuple[Text, SentenceEncoder]:
    text = Text(base).eval()
    assert isinstance(text.encoder, SentenceEncoder)  # Only a head of the paper's takes CLIP.
    return text, text.encoder


def _learn_context(
    base: ModelFolder, method: Method, frames: list[Labelled], tokens: int, checkpoint: Path
) -> Parts:
    (text, encoder), parts = _text(base), stored(base)
    batches = Sentences(observe(load_network(base), _some(frames), tokens), encoder, method.seed)
    text.context = new_tokens(encoder, method.size)

    def loss(words: torch.Tensor, mask: torch.Tensor, *truth: torch.Tensor) -> torch.Tensor:
        return text_loss(text(words, mask), *truth)

    fit(Lesson(text, [([text.context], 0.01)], batches, loss, method.steps), checkpoint)
    return parts | {"text": parts["text"] | {"context": text.context.data}}


def _bin_rates(network: OwnNetwork, base: ModelFolder, words: bool, reach: np.ndarray) -> Rates:
    """Give the network's votes their bins, log-spaced over `reach`, and their embeddings."""
    assert network.votes
    likeness = network.votes.likeness
    network.votes.levels = (
        torch.tensor(np.geomspace(reach[0], reach[1], likeness.out_features)).log().float()
    )
    bins = BinWeights(_text(base)[1], likeness.in_features, likeness.out_features, words)
    parametrize.register_parametrization(likeness, "weight", bins)
    return [([bins.project], 1e-3), ([] if bins.tokens is None else [bins.tokens], 3e-3)]


def _rates(network: Network, method: Method) -> Rates:
    hub = isinstance(network, HubNetwork)
    scale = network.part("scale"), 1e-2 if hub else 3e-4
    if network.prompt is not None:  # A hub model has no metres until its two numbers are fitted.
        return [([network.prompt], 0.03), *[scale] * hub]
    backbone = network.part("backbone") if method.name == "backbone" else []
    return [(network.part("decoder"), 3e-5 if hub else 5e-4), scale, (backbone, 3e-4)]


def learn(
    base: ModelFolder,
    method: Method,
    site: tuple[list[Labelled], list[Labelled]],
    tokens: int,
    checkpoint: Path,
) -> Parts:
    """Learn from the site's first frames; the others only set how unsure the result is."""
    frames, aside = site
    torch.manual_seed(method.seed)
    if method.name == "context":
        return _learn_context(base, method, frames, tokens, checkpoint)
    network = load_network(base, method.design(base.manifest.architecture))
    grid = Grid.fit(frames[0].camera.aspect, tokens)
    focal, hidden = frames[0].camera.focal_at(*grid.size), network.covered(grid).numpy()
    if isinstance(network, HubNetwork) and not base.manifest.architecture.metric:
        start = usual_scale_and_shift(observe(load_network(base), _some(frames)[::6], tokens))
        network.fit.data = torch.tensor(start + np.log(focal), dtype=torch.float32)

    votes = network.votes if isinstance(network, OwnNetwork) else None
    if isinstance(network, OwnNetwork) and votes:
        depths = np.concatenate([one.depth[one.kind == MEASURED][::99] for one in frames])
        reach = np.percentile(depths.astype(float), [0.1, 99.9]) * [0.7, 1.5] / focal
        rates = _bin_rates(network, base, method.name == "depth-words", reach)
    else:
        rates = _rates(network, method)
    batches, loss = SiteBatches(frames, grid, hidden, method.seed), partial(view_loss, network)
    fit(Lesson(network, rates, batches, loss, method.steps), checkpoint)
    if votes:
        parametrize.remove_parametrizations(votes.likeness, "weight")

    seen, unseen = (observe(network, _some(part), tokens) for part in (frames, aside))
    return stored(base) | calibrate(network, seen, unseen, tokens)
