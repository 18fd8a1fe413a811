"""From a model folder to PyTorch modules."""

from __future__ import annotations

import torch
from torch import Tensor

from rsa_ros.errors import InputError
from rsa_ros.hub import weights_of
from rsa_ros.model.hub_network import HubNetwork
from rsa_ros.model.network import Network
from rsa_ros.model.own_network import OwnNetwork
from rsa_ros.model_folder import WEIGHTS, Architecture, ModelFolder

Parts = dict[str, dict[str, Tensor]]


def stored(model: ModelFolder) -> Parts:
    """Tensors by part: `text`, and any of `words`, `network`, `gauge`, `doubt` and `ranges`."""
    parts: Parts = {}
    for key, array in model.arrays().items():
        part, _, name = key.partition(".")
        parts.setdefault(part, {})[name] = torch.tensor(array)
    return parts


def load_network(model: ModelFolder, design: Architecture | None = None) -> Network:
    """With another `design`, the parts that the model lacks are left to be trained."""
    new, design = design is not None, design or model.manifest.architecture
    folder = weights_of(model.manifest.backbone, model.path).parent
    network = (
        HubNetwork(folder, model.processor, design) if design.hub else OwnNetwork(folder, design)
    )
    if model.manifest.architecture.metric:
        state, own = stored(model).get("network", {}), network.trained()
        if not (state.keys() == own.keys() or (new and state.keys() < own.keys())):
            raise InputError(f"{model.path / WEIGHTS} does not belong to the model.json beside it")
        network.load_state_dict(state, strict=False)
    return network.eval()
