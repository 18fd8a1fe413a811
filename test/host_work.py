"""Times the host's share of a TensorRT frame with no GPU: `python test/host_work.py`.

The real runner and estimator drive a stand-in device that has stopped doing any work.
"""

import itertools
import time

import cv2
import fake_gpu
import numpy as np
from skimage.data import stereo_motorcycle
from test_tensorrt import stand_in_backend

from rsa_ros import Camera, DepthEstimator
from rsa_ros.messages.clouds import cloud_table
from rsa_ros.tuning import tune_process


def median_ms(estimator, rgb, camera, stamps):
    times = []
    for stamp in stamps:
        start = time.perf_counter()
        result = estimator(rgb, camera, stamp=stamp)
        assert result.depth.size and cloud_table(result, 160, organized=False).size
        times.append(time.perf_counter() - start)
    return 1000 * np.median(times)


if __name__ == "__main__":
    import pytest

    tune_process()
    for size in ((640, 480), (1920, 1080)):
        with pytest.MonkeyPatch.context() as patch:
            runtime = fake_gpu.Runtime()
            stand_in_backend(runtime, patch)
            frame = (
                DepthEstimator(backend="tensorrt"),
                cv2.resize(stereo_motorcycle()[0], size),
                Camera.from_fov(*size, 60),
            )
            median_ms(*frame, [None])
            runtime.cudaGraphLaunch = lambda graph, stream: (0,)
            alone, steady = (
                median_ms(*frame, stamps)
                for stamps in (itertools.repeat(None, 200), np.arange(200) / 30)
            )
            print(f"{size}: {alone:.2f} ms, and {steady:.2f} ms with the scale steadied")
