import cv2
import numpy as np
import pytest
import scenes
from scenes import CAMERA

from rsa_ros import Camera
from rsa_ros.errors import InputError
from rsa_ros.grid import PRESET_TOKENS, Grid
from rsa_ros.lens import pinhole_view
from rsa_ros.messages.camera_info import Calibration, is_rectified

LENSES = {
    "plumb_bob": (400.0, (-0.28, 0.07, 0.001, -0.002, 0.0)),
    "rational_polynomial": (380.0, (0.5, -0.1, 0.0, 0.0, 0.01, 0.8, 0.0, 0.0)),
    "equidistant": (230.0, (0.02, -0.01, 0.003, 0.0)),
}
YAML = """image_width: 640
image_height: 480
camera_matrix: {rows: 3, cols: 3, data: [500, 0, 320, 0, 5.1e2, 240, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.1, 1e-2, 0, 0, 0]}
projection_matrix: {rows: 3, cols: 4, data: [480, 0, 321, 0, 0, 490, 241, 0, 0, 0, 1, 0]}
"""


def lens_camera(lens):
    focal, distortion = LENSES[lens]
    return Camera(640, 480, focal, focal, 322.0, 236.0, distortion, lens)


@pytest.mark.parametrize("lens", LENSES)
@pytest.mark.parametrize("seed", range(3))
def test_a_pixels_ray_projects_back_to_it(lens, seed):
    rng = np.random.default_rng(seed)
    camera = lens_camera(lens).resized(*rng.integers(300, 500, 2).tolist())
    u, v = (rng.integers(side // 8, side * 7 // 8, 200) for side in camera.size)
    points = np.column_stack([*camera.rays()[:, v, u], np.ones(200)]) * rng.uniform(
        0.1, 50, (200, 1)
    )
    assert np.abs(camera.project(points) - np.column_stack([u, v])).max() < 0.2


def test_points_behind_or_far_outside_are_not_folded_into_view():
    camera = Camera(640, 480, 500, 500, 320, 240, (-0.2, 0, 0, 0, 0))
    assert np.isnan(camera.places(np.array([[2.2, 0, 1], [0, 0, -1]]))).all()


@pytest.mark.parametrize("lens", LENSES)
def test_the_network_sees_a_pinhole_and_a_wall_comes_back_flat(lens):
    camera, pose = lens_camera(lens), scenes.pose_at(pitch=0, yaw=15, height=1.5)
    view = pinhole_view(camera, 432)
    # Depth stands in for the picture, so that what comes back can be checked.
    depth = scenes.render(pose, camera, wall=0.5, side=99)[1]
    straight = view.straighten(np.nan_to_num(1 / depth, nan=1.0))
    rows, columns = np.mgrid[60 : -60 + len(straight), 60 : -60 + straight.shape[1]].reshape(2, -1)
    plane = np.column_stack([rows, columns, np.ones_like(rows)])
    assert np.linalg.lstsq(plane, straight[rows, columns], rcond=None)[1][0] / len(rows) < 1e-4

    inverse = view.bend(np.stack([cv2.resize(straight, view.grid.map_size)] * 3))[0]
    seen = inverse > 0
    points = (
        np.stack([*camera.rays(*view.grid.map_size), np.ones_like(inverse)])[:, seen]
        / inverse[seen]
    )
    assert seen.mean() > 0.6
    assert np.percentile(np.abs(pose[0, :3] @ points - 0.5), 98) < 0.01


@pytest.mark.parametrize("tokens", PRESET_TOKENS.values())
def test_every_shape_keeps_the_token_budget(tokens):
    for aspect in np.geomspace(0.5, 3.5, 30):
        grid = Grid.fit(aspect, tokens)
        assert 0.9 < grid.rows * grid.columns / tokens < 1.1
        assert 0.8 < grid.columns / grid.rows / aspect < 1.25


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ((640, 480, 0, 0, 320, 240), "focal"),
        ((640, 480, 3.6, 3.6, 320, 240), "focal"),
        ((640, 480, 500, 500, np.nan, 240), "NaN"),
        ((9000, 9000, 500, 500, 320, 240), "limit"),
        ((640, 480, 500, 500, 320, 240, (0.1, 0.2)), "2 coefficients"),
        ((640, 480, 500, 500, 320, 240, (0.1,), "fov"), "unknown lens"),
    ],
)
def test_an_impossible_camera_is_refused(values, cause):
    with pytest.raises(InputError, match=cause):
        Camera(*values)


def camera_of(size=CAMERA.size, rectified=False, **changes):
    return Calibration.from_message(scenes.info(**changes)).camera(size, rectified)


@pytest.mark.parametrize("blank", [0.0, np.nan])
def test_k_or_p_alone_is_enough_and_neither_is_not(blank):
    assert camera_of(k=[blank] * 9) == camera_of(rectified=True, p=[blank] * 12) == CAMERA
    with pytest.raises(InputError, match="calibration_file or fov"):
        camera_of(k=[blank] * 9, p=[blank] * 12)


def test_binning_roi_and_resizing():
    assert camera_of((160, 120), binning_x=2, binning_y=2) == CAMERA.resized(160, 120)
    assert camera_of((160, 240), binning_x=2) == CAMERA.resized(160, 240)
    assert camera_of((640, 480)) == CAMERA.resized(640, 480)
    roi = {"x_offset": 40, "y_offset": 20, "width": 200, "height": 100}
    cropped = camera_of((100, 50), roi=roi, binning_x=2, binning_y=2)
    assert np.allclose(cropped.rays()[:, 0, 0], CAMERA.rays()[:, 20:22, 40:42].mean((1, 2)))
    with pytest.raises(InputError, match=r"320x240.*1280x720"):
        camera_of((1280, 720))


@pytest.mark.parametrize(
    "text",
    [YAML, "\ufeff" + YAML.replace("\n", "\r\n\r\n"), YAML.upper(), "%YAML:1.0\n---\n" + YAML],
)
def test_a_calibration_file_as_people_save_it(tmp_path, text):
    (tmp_path / "a b.yaml").write_bytes(text.encode())
    calibration = Calibration.from_file(tmp_path / "a b.yaml")
    assert calibration.camera((640, 480), False) == Camera(
        640, 480, 500, 510, 320, 240, (-0.1, 0.01, 0, 0, 0)
    )
    assert calibration.camera((640, 480), True) == Camera(640, 480, 480, 490, 321, 241)


@pytest.mark.parametrize("text", ["", "[1, 2", "image_width: 640", YAML.replace("500", "five")])
def test_a_bad_calibration_file_is_named(tmp_path, text):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(InputError, match=r"bad\.yaml"):
        Calibration.from_file(tmp_path / "bad.yaml")


def test_rectified_by_name_or_by_setting():
    assert is_rectified("/left/image_rect_color/compressed", "auto")
    assert not is_rectified("/direct/corrected/image_raw", "auto")
    assert is_rectified("/image_raw", "rectified") and not is_rectified("/image_rect", "raw")
