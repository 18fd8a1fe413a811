import os
from pathlib import Path

import cv2
import numpy as np
import pytest
import scenes
from skimage.data import stereo_motorcycle

from rsa_ros import Camera, DepthEstimator
from rsa_ros.errors import BackendError
from rsa_ros.hub import weights_of
from rsa_ros.ros.dds import loopback_environment

os.environ.update(loopback_environment())


def pytest_runtest_setup(item):
    if item.get_closest_marker("data") and not os.environ.get("RSA_DATA"):
        pytest.skip("RSA_DATA does not name the data folder")
    if item.get_closest_marker("gpu") and not any(
        map(os.path.exists, ("/dev/nvidiactl", "/dev/nvmap"))
    ):
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session")
def data():
    return Path(os.environ["RSA_DATA"])


@pytest.fixture(scope="session")
def photo():
    """A real 640x480 picture and its camera."""
    rgb = np.ascontiguousarray(stereo_motorcycle()[0][:480, :640])
    return rgb, Camera(640, 480, 995.0, 995.0, 311.2, 254.9)


@pytest.fixture(scope="session")
def base_backbone():
    try:
        weights_of("facebook/dinov2-base", Path())
    except BackendError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def shared_estimator():
    return DepthEstimator(backend="cpu")


@pytest.fixture
def estimator(shared_estimator):
    settings = shared_estimator.settings
    yield shared_estimator
    shared_estimator.settings = settings
    shared_estimator.reset()


@pytest.fixture(scope="session")
def frames(tmp_path_factory):
    """An index of five rendered rooms to train on."""
    folder = tmp_path_factory.mktemp("frames")
    rows = ["split,scene,image,depth,depth_scale,fx,fy,cx,cy,max_depth"]
    for number in range(5):
        rgb, depth = scenes.render(scenes.pose_at(yaw=5 * number), wall=3 + number)
        cv2.imwrite(str(folder / f"{number}.jpg"), rgb)
        cv2.imwrite(str(folder / f"{number}.png"), (depth * 1000).astype(np.uint16))
        rows.append(f"train,{number},{number}.jpg,{number}.png,0.001,228.5,228.5,159.5,119.5,10")
    rows.append("val,9,never-opened.jpg,never-opened.png,0.001,228.5,228.5,159.5,119.5,10")
    (folder / "index.csv").write_text("\n".join(rows))
    (folder / "captions.csv").write_text(
        "image,text\n" + "".join(f"{n}.jpg,room {n}\n" for n in range(5))
    )
    return folder


@pytest.fixture(scope="session")
def tiny_hub_model(tmp_path_factory):
    from hub_models import save_model

    return save_model("depth_anything", tmp_path_factory.mktemp("hub"))
