import os
from pathlib import Path

import numpy as np
import pytest
from skimage.data import stereo_motorcycle

from rsa_ros import Camera, DepthEstimator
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
def shared_estimator():
    return DepthEstimator(backend="cpu")


@pytest.fixture
def estimator(shared_estimator):
    settings = shared_estimator.settings
    yield shared_estimator
    shared_estimator.settings = settings
    shared_estimator.reset()
