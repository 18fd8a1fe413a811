"""A trained decoder on another backbone, so that training need not start from nothing."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn
from tqdm import tqdm

from rsa_ros.errors import InputError
from rsa_ros.grid import PATCH
from rsa_ros.hub import read_json, require
from rsa_ros.model.own_network import OwnNetwork
from rsa_ros.model_folder import Architecture
from rsa_ros.training.loss import predict
from rsa_ros.training.ridge import solve_ridge

# The layers that read the backbone, and their ridge penalties for features of unit variance.
# The scale's has one sample a picture, and would learn the pictures by heart.
_JOINTS = {"decoder.gather": 0.02, "scale_head.0": 3.0}
_EVERY = 4  # Neighbouring tokens say much the same.
_TAPS = (5 / 12, 8 / 12, 10 / 12, 1.0)  # Of the layers; later ones know more of depth.


def design_for(backbone: str, donor: Architecture, rank: int) -> Architecture:
    """The donor's heads on this backbone."""
    config = read_json(require(backbone, Path(), "config.json"))
    kind = config.get("model_type"), config.get("patch_size"), bool(config.get("use_swiglu_ffn"))
    if kind != ("dinov2", PATCH, False):
        raise InputError(f"{backbone} is no DINOv2 of the small, base or large kind")
    taps = [round(share * config["num_hidden_layers"]) for share in _TAPS]
    return replace(donor, taps=taps, rank=rank, frozen_layers=taps[0])


class _Regression:
    """Ridge regression from running sums."""

    def __init__(self, layer: nn.Linear) -> None:
        self.squares = torch.zeros(layer.in_features + 1, layer.in_features + 1)
        self.products = torch.zeros(layer.in_features + 1, layer.out_features)

    def add(self, inputs: Tensor, outputs: Tensor) -> None:
        x, y = (side.flatten(0, -2).float() for side in (inputs, outputs))
        if inputs.ndim == 3:
            x, y = x[1::_EVERY], y[1::_EVERY]
        x = nn.functional.pad(x, (0, 1), value=1.0)
        self.squares.addmm_(x.T, x)
        self.products.addmm_(x.T, y)

    def solve(self, penalty: float) -> dict[str, Tensor]:
        penalties = torch.full([len(self.squares)], penalty * float(self.squares[-1, -1]))
        penalties[-1] = 0  # The bias is free.
        solution = solve_ridge(self.squares, self.products, penalties)
        return {"weight": solution[:-1].T, "bias": solution[-1]}


def _at_joints(network: OwnNetwork, rgb: Tensor) -> dict[str, tuple[Tensor, Tensor]]:
    """Each joint's input and output."""
    seen: dict[nn.Module, tuple[Tensor, Tensor]] = {}
    layers = {name: network.get_submodule(name) for name in _JOINTS}
    hooks = [
        layer.register_forward_hook(lambda layer, x, y: seen.update({layer: (x[0], y)}))
        for layer in layers.values()
    ]
    predict(network, rgb)
    for hook in hooks:
        hook.remove()
    return {name: seen[layer] for name, layer in layers.items()}


@torch.no_grad()
def graft(donor: OwnNetwork, network: OwnNetwork, pictures: Iterable[Tensor]) -> None:
    """Copy the heads, and fit their first layers to give what they gave on the donor's backbone."""
    foreign = ("backbone.", *_JOINTS)
    state = {k: v for k, v in donor.state_dict().items() if not k.startswith(foreign)}
    fits = {name: _Regression(network.get_submodule(name)) for name in _JOINTS}  # type: ignore[arg-type]
    for rgb in tqdm(pictures, "grafting", unit="batch", disable=None, leave=False):
        wanted = _at_joints(donor, rgb)
        for name, (features, _) in _at_joints(network, rgb).items():
            fits[name].add(features, wanted[name][1])
    for name, penalty in _JOINTS.items():
        state |= {f"{name}.{part}": value for part, value in fits[name].solve(penalty).items()}
    network.load_state_dict(state, strict=False)
