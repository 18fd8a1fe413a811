import signal

import cv2
import numpy as np
import pytest
import scenes
import torch

from rsa_ros import DepthEstimator
from rsa_ros.cli.main import main
from rsa_ros.evaluation.index import read_index
from rsa_ros.grid import Grid
from rsa_ros.hub import weights_of
from rsa_ros.model.own_network import OwnNetwork
from rsa_ros.model_folder import Architecture
from rsa_ros.training import language, sentences
from rsa_ros.training.batches import Batches, Recipe
from rsa_ros.training.labels import MEASURED, Labelled, label
from rsa_ros.training.loop import Lesson, fit
from rsa_ros.training.loss import view_loss
from rsa_ros.training.parallax import moved_view
from rsa_ros.training.rooms import render_room
from rsa_ros.training.views import turned_view


@pytest.mark.parametrize("seed", range(8))
def test_a_turned_view_keeps_a_walls_distance(seed):
    rgb, depth = scenes.render(scenes.pose_at(pitch=0, height=1.5), wall=1.0)
    kind = np.zeros(depth.shape, np.uint8)
    kind[12:-12, 12:-12] = MEASURED
    view = turned_view(
        Labelled(rgb, scenes.CAMERA, depth, kind, True), Grid(9, 12), np.random.default_rng(seed)
    )
    rays = scenes.Camera.from_focal(168, 126, view.focal).rays(96, 72)
    known = view.kind == MEASURED
    points = np.stack([*rays, np.ones((72, 96))])[:, known].T * view.depth[known, None]
    normal = np.linalg.lstsq(points, np.ones(len(points)), rcond=None)[0]
    assert (
        np.linalg.norm(normal) == pytest.approx(1, abs=0.01)
        and np.abs(points @ normal - 1).max() < 0.01
    )


@pytest.mark.parametrize("seed", range(8))
def test_a_rendered_room_has_depth_everywhere_and_no_scale(photo, seed):
    room = render_room((112, 84), [photo[0]], np.random.default_rng(seed))
    assert np.isfinite(room.depth).all() and room.depth.min() > 0 and not room.metric


@pytest.mark.parametrize("seed", range(8))
def test_a_moved_view_keeps_a_rooms_size(seed):
    rgb, depth = scenes.render(scenes.pose_at(pitch=0, height=1.5), wall=4.0, side=1.5)
    frame = Labelled(rgb, scenes.CAMERA, depth, np.full(depth.shape, MEASURED, np.uint8), True)
    view = moved_view(frame, Grid(9, 12), np.random.default_rng(seed))
    rays = scenes.Camera.from_focal(168, 126, view.focal).rays(96, 72)
    points = np.stack([*rays, np.ones((72, 96))]) * view.depth
    # Whatever the new place, the far wall is flat, and every other surface at right angles to it.
    across, down = (
        points[:, :-4, 4:] - points[:, :-4, :-4],
        points[:, 4:, :-4] - points[:, :-4, :-4],
    )
    normals = np.cross(across, down, axis=0)[:, view.kind[:-4, :-4] == MEASURED]
    normals /= np.linalg.norm(normals, axis=0)
    cosines = np.abs(np.median(normals[:, normals[2] > 0.8], 1) @ normals)
    assert (view.kind == MEASURED).mean() > 0.4
    assert np.mean((cosines > 0.97) | (cosines < 0.2)) > 0.75
    assert not np.allclose(cv2.resize(depth, (96, 72)), view.depth, rtol=0.05)


def test_an_interrupted_run_resumes_to_the_same_weights(frames, tmp_path):
    batches = Batches([label(entry) for entry in read_index(frames)[:4]], Recipe(3, 1, 0, 0.3, 0.3))

    def trained(checkpoint, interrupt=False):
        torch.manual_seed(0)
        folder = weights_of("facebook/dinov2-small", tmp_path).parent
        network = OwnNetwork(folder, Architecture([1, 2], 2, 1, 32, 4))

        def loss(*batch):
            if interrupt:
                signal.raise_signal(signal.SIGTERM)
            return view_loss(network, *batch)

        rates = [(list(network.parameters()), 1e-3)]
        fit(Lesson(network, rates, batches, loss, 3, 2), tmp_path / checkpoint)
        return torch.cat([value.ravel() for value in network.state_dict().values()])

    with pytest.raises(KeyboardInterrupt):
        trained("parts", interrupt=True)
    assert (tmp_path / "parts").exists()
    tolerance = 1e-2 if torch.cuda.is_available() else 1e-6
    assert torch.allclose(trained("parts"), trained("whole"), atol=tolerance)


@pytest.mark.parametrize(
    "options",
    [
        "1",
        "2 --model= --workers 1",
        "0 --model=",
        "1 --model= --backbone facebook/dinov2-small",
    ],
)
def test_train_writes_a_model_that_runs(frames, tmp_path, photo, monkeypatch, capsys, options):
    monkeypatch.setattr(language, "_STEPS", 20)
    command = ["train", str(frames), "--out", str(tmp_path), "--steps"]
    assert main(command + options.split()) == 0
    estimator = DepthEstimator(model=tmp_path, backend="torch", preset="fast")
    assert estimator.model.in_preset("accurate") is estimator.model
    assert estimator.model.tokens("accurate") == estimator.tokens  # Or its gauge goes unread.
    assert np.isfinite(estimator(*photo).depth).all()
    assert main(["train", str(frames), "--out", str(tmp_path), "--steps", "3"]) == 2
    assert "another model" in capsys.readouterr().err


def test_table_7_is_never_trained_on(frames):
    entry = read_index(frames)[0]
    entry.captions.extend(sentences.TABLE_7)
    seen = [scenes.SimpleNamespace(frame=entry, plain=True, truth=np.zeros(2))]
    texts = {one.text for one in sentences.examples_of(frames, seen, (np.zeros(2), np.ones(2)), 0)}
    assert "room 0" in texts and not texts & set(sentences.TABLE_7)
