"""What a CUDA graph cannot record, looked for with no GPU: the `meta` device stands in."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rsa_ros.evaluation import peer
from rsa_ros.grid import Grid
from rsa_ros.model.graphs import Encode, Project
from rsa_ros.model_folder import ModelFolder
from rsa_ros.runtime import check


class Copies(TorchDispatchMode):
    """Notes each step that reads host memory. One that waits for a value fails on `meta`."""

    def __init__(self):
        super().__init__()
        self.steps = []

    def __torch_dispatch__(self, step, types, args=(), kwargs=None):
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        if any(x.is_cpu and (x.ndim or "copy" in str(step)) for x in tensors):
            self.steps.append(str(step))
        return step(*args, **kwargs or {})


def host_reads(graph, **inputs):
    tensors = {name: torch.tensor(x).to("meta") for name, x in inputs.items()}
    with torch.no_grad(), Copies() as copies:
        graph(**tensors)
    return copies.steps


def test_a_copy_from_the_host_and_a_wait_are_both_found():
    assert host_reads(lambda x: x + torch.ones(1).to(x.device), x=[1.0])
    with pytest.raises(RuntimeError, match="meta"):
        host_reads(lambda x: float(x), x=[1.0])


@pytest.mark.parametrize("preset", ["fast", "accurate"])
def test_the_network_stays_on_its_device(base_backbone, preset):
    grid = Grid(18, 24)
    graph = Encode(ModelFolder().in_preset(preset), grid, "half", True).to("meta")
    assert host_reads(graph, image=check.probe_picture(grid, True)) == []


@pytest.mark.parametrize("output", check.OUTPUTS)
def test_each_output_stays_on_its_device(output):
    assert host_reads(Project(output), **check.project_probe()) == []


def test_the_benchmarks_peer_stays_on_its_device():
    graph = peer._Network().to("meta").half().fixed_to((84, 56))
    assert host_reads(graph, pixels=torch.zeros(1, 3, 56, 84).numpy()) == []
