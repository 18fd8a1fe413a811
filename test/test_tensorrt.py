"""Real engines from tensorrt-rtx, which needs no GPU, and the runner against a stand-in."""

import gc
import sys
import uuid
from pathlib import Path
from types import SimpleNamespace

import fake_gpu
import numpy as np
import onnx
import pytest

from rsa_ros import Camera, DepthEstimator
from rsa_ros.errors import BackendError
from rsa_ros.evaluation.peer import compiled_peer, peer_engine
from rsa_ros.grid import Grid
from rsa_ros.runtime import tensorrt_backend
from rsa_ros.runtime.check import OUTPUTS
from rsa_ros.runtime.cuda_device import Device
from rsa_ros.runtime.openvino_runner import OpenVinoRunner
from rsa_ros.runtime.tensorrt_builder import build_engine
from rsa_ros.runtime.tensorrt_runner import TensorRtRunner

GRID = Grid(18, 24)
TRT = SimpleNamespace(
    nptype=np.dtype, ExecutionContextAllocationStrategy=SimpleNamespace(USER_MANAGED=2)
)


@pytest.fixture
def exports(estimator):
    return estimator.backend.exports


@pytest.mark.parametrize("name", ["half", "fp32", *OUTPUTS])
def test_a_real_engine_builds(exports, name):
    trt = pytest.importorskip("tensorrt_rtx")
    if name in OUTPUTS:
        assert len(build_engine(trt, exports.common / f"{name}.onnx")) > 1000
    else:
        megabytes = len(build_engine(trt, exports.encode(GRID, name, True) / "encode.onnx")) / 1e6
        assert 40 < megabytes < 70 if name == "half" else megabytes > 80


def test_the_mixed_graph_keeps_its_norms_in_fp32(exports):
    graph = onnx.shape_inference.infer_shapes(
        onnx.load(exports.encode(GRID, "half", True) / "encode.onnx"), True, True
    ).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    for operation, kind in (
        ("LayerNormalization", onnx.TensorProto.FLOAT),
        ("MatMul", onnx.TensorProto.FLOAT16),
    ):
        nodes = [node for node in graph.node if node.op_type == operation and "blocks" in node.name]
        assert len(nodes) >= 20 and {types[node.output[0]] for node in nodes} == {kind}


@pytest.fixture
def rig():
    runtime = fake_gpu.Runtime()
    types = {"image": "u1", "rays": "f4", "out": "f4"}
    engine = fake_gpu.Engine(runtime, lambda image, rays: [image * rays], types)
    return runtime, TensorRtRunner(TRT, engine, Device(runtime))


def test_a_frame_is_one_upload_one_launch_and_one_wait(rig):
    (runtime, run), rays = rig, np.full((4, 6), 0.5, "f4")
    (first,) = run(image=np.full((4, 6), 2, "u1"), rays=rays)
    runtime.calls.clear()
    runtime.uploaded = 0
    strided = np.arange(48, dtype="u1").reshape(4, 12)[:, ::2]
    assert np.array_equal(run(image=strided, rays=rays)[0], strided / 2)
    assert (
        runtime.calls == {"cudaGraphLaunch": 1, "cudaStreamSynchronize": 1}
        and runtime.uploaded == 24
    )
    assert (first == 1).all()
    assert np.array_equal(run(image=strided, rays=rays * 2)[0], strided)


def test_the_host_does_its_chore_while_the_device_works(rig):
    (runtime, run), pending = rig, []
    inputs = {"image": np.ones(3, "u1"), "rays": np.full(3, 2, "f4")}
    (out,) = run(lambda: pending.append(len(runtime.queue)), **inputs)
    assert pending == [3] and (out == 2).all()  # The upload, the engine and the download.


def test_changing_sizes_stay_right_and_free_their_memory(rig):
    (runtime, run), rng = rig, np.random.default_rng(0)
    for side in rng.integers(1, 12, 60).tolist():
        image, rays = rng.integers(9, size=side, dtype="u1"), rng.random(side, "f4")
        assert np.array_equal(run(image=image, rays=rays)[0], image * rays)
    gc.collect()
    assert len(runtime.memory) <= 4 * 7


def test_a_device_error_is_raised(rig):
    rig[0].failing = "cudaGraphLaunch"
    with pytest.raises(BackendError, match="cudaGraphLaunch"):
        rig[1](image=np.ones(3, "u1"), rays=np.ones(3, "f4"))


def test_the_names_that_the_stand_ins_answer_to_are_real():
    runtime, trt = pytest.importorskip("cuda.bindings.runtime"), pytest.importorskip("tensorrt_rtx")
    calls = [
        f"cuda{name[1:]}" for name in vars(fake_gpu.Runtime) if name[0] == "_" and name[1].isupper()
    ]
    assert all(hasattr(runtime, name) for name in [*calls, "cudaStreamNonBlocking"])
    assert all(
        hasattr(trt.IExecutionContext, name) for name in vars(fake_gpu.Context) if name[0] != "_"
    )


def stand_in_backend(runtime, monkeypatch):
    """Makes `tensorrt` run the GPU's graphs on the CPU. Returns the list of graphs built."""
    built = []

    def load(plan):
        path = Path(plan.decode())
        types = dict.fromkeys(("maps", "numbers", "rays", path.stem), "f4")
        types = {"image": "u1", "maps": "f4", "opinion": "f4"} if path.stem == "encode" else types
        return fake_gpu.Engine(runtime, OpenVinoRunner.compile(path, "f32", 0), types)

    trt = SimpleNamespace(**vars(TRT), __version__=f"10.3.{uuid.uuid4()}")
    trt.Runtime = lambda logger: SimpleNamespace(deserialize_cuda_engine=load)
    monkeypatch.setitem(sys.modules, "tensorrt", trt)
    monkeypatch.setitem(sys.modules, "cuda.bindings.runtime", runtime)
    monkeypatch.setattr(tensorrt_backend, "logger", lambda trt: None)
    monkeypatch.setattr(
        tensorrt_backend, "build_engine", lambda trt, path: built.append(path) or bytes(path)
    )
    return built


def test_the_whole_backend_against_the_stand_in(estimator, photo, monkeypatch):
    built = stand_in_backend(fake_gpu.Runtime(), monkeypatch)
    for _ in range(2):
        on_device = DepthEstimator(backend="tensorrt", preset="fast")
        result = on_device(*photo)
        assert np.abs(result.depth / estimator(*photo).depth - 1).mean() < 0.04
    assert len(built) == 2 and on_device.backend.precision == "half"


def test_the_benchmarks_tensorrt_peer_builds():
    assert len(peer_engine(pytest.importorskip("tensorrt_rtx"), (84, 56))) > 40e6


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["torch", "tensorrt"])
def test_the_benchmarks_compiled_peer_makes_a_cloud(photo, backend):
    pytest.importorskip(backend)
    cloud = compiled_peer(backend, (84, 56), Camera.from_fov(64, 48, 65))(photo[0])
    assert cloud.shape == (48, 64, 3) and np.isfinite(cloud).all()
