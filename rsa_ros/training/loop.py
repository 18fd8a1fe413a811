"""The training loop: seeded, and resumable from its last checkpoint."""

from __future__ import annotations

import time
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch.utils.data import DataLoader, Subset
from tqdm import tqdm

from rsa_ros.files import write_atomically
from rsa_ros.model.network import Network
from rsa_ros.training.batches import Batches, to_pixels
from rsa_ros.training.loss import depth_loss

BATCHES_PER_STEP = 2  # Each batch has one shape; a step mixes several.
_CHECKPOINT_SECONDS = 60


def _rate(step: int, steps: int) -> float:
    """A short warm-up, a plateau, and a straight line down to zero."""
    return min((step + 1) / min(100, 0.1 * steps + 1), 1.0, (1 - step / steps) / 0.7)


def _save(path: Path, network: Network, optimiser: torch.optim.Optimizer, step: int) -> None:
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in state.items()}
    tensors["loop/step"] = torch.tensor(step)
    write_atomically(path, save({name: value.contiguous() for name, value in tensors.items()}))


def _resume(path: Path, network: Network, optimiser: torch.optim.Optimizer) -> int:
    groups: dict[str, dict[str, torch.Tensor]] = {}
    for key, value in load_file(path).items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = value
    network.load_state_dict(groups.pop("network"))
    step = int(groups.pop("loop")["step"])
    state = {int(index): values for index, values in groups.items()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return step


def fit(network: Network, batches: Batches, checkpoint: Path, workers: int = 0) -> None:
    """Train `network` in place, going on from `checkpoint` if it exists."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    half = device == "cuda" or torch.cpu._is_avx512_bf16_supported()
    network.to(device)
    heads = [*network.decoder.parameters(), *network.scale_head.parameters()]
    groups = [(heads, 8e-4), (list(network.backbone.parameters()), 3e-4)]
    optimiser = torch.optim.AdamW(
        [{"params": parameters} for parameters, _ in groups],
        betas=(0.9, 0.98),
        weight_decay=0.05,
        fused=True,
    )
    steps = len(batches) // BATCHES_PER_STEP
    first = _resume(checkpoint, network, optimiser) if checkpoint.exists() else 0
    remaining = Subset(batches, range(first * BATCHES_PER_STEP, len(batches)))
    loader = iter(DataLoader(remaining, batch_size=None, num_workers=workers))
    saved, mean_loss = time.monotonic(), 0.0
    progress = tqdm(
        range(first, steps), "training", steps, initial=first, unit="step", mininterval=1
    )
    for step in progress:
        for group, (_, rate) in zip(optimiser.param_groups, groups, strict=True):
            group["lr"] = rate * _rate(step, steps)
        for _ in range(BATCHES_PER_STEP):
            rgb, *truth = (tensor.to(device) for tensor in next(loader))
            with torch.autocast(device, torch.bfloat16, enabled=half):
                prediction = network(to_pixels(rgb))
            loss = depth_loss(prediction, *truth)
            loss.backward()
            mean_loss += (loss.item() - mean_loss) / min(200, step - first + 1)
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, error_if_nonfinite=True)
        optimiser.step()
        optimiser.zero_grad()
        progress.set_postfix(loss=f"{mean_loss:.3f}", refresh=False)
        if step == steps - 1 or time.monotonic() - saved > _CHECKPOINT_SECONDS:
            _save(checkpoint, network, optimiser, step + 1)
            saved = time.monotonic()
    network.cpu()
