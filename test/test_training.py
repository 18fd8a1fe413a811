import cv2
import numpy as np
import pytest
import scenes
import torch

from rsa_ros import DepthEstimator
from rsa_ros.cli.main import main
from rsa_ros.evaluation.index import read_index
from rsa_ros.grid import Grid
from rsa_ros.model.graphs import pretrained
from rsa_ros.model.network import Network
from rsa_ros.model_folder import Architecture
from rsa_ros.training import language, loop
from rsa_ros.training.batches import Batches, set_aside
from rsa_ros.training.labels import MEASURED, Labelled
from rsa_ros.training.rooms import render_room
from rsa_ros.training.views import turned_view


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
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


def test_an_interrupted_run_resumes_to_the_same_weights(frames, tmp_path, monkeypatch):
    batches = Batches(set_aside(read_index(frames)[:5])[0], 8, 1, 0, 0.3)

    def trained(checkpoint):
        torch.manual_seed(0)
        network = Network(
            pretrained("facebook/dinov2-small", tmp_path), Architecture([1, 2], 2, 1, 32, 4)
        )
        loop.fit(network, batches, tmp_path / checkpoint)
        return torch.cat([value.ravel() for value in network.state_dict().values()])

    whole, save = trained("whole"), loop._save

    def interrupt(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
        patch.setattr(loop, "_save", interrupt)
        trained("parts")
    assert torch.allclose(
        trained("parts"), whole, atol=1e-6 if not torch.cuda.is_available() else 1e-2
    )


def test_train_writes_a_model_that_runs(frames, tmp_path, photo, monkeypatch, capsys):
    monkeypatch.setattr(language, "_STEPS", 20)
    assert main(["train", str(frames), "--out", str(tmp_path), "--steps", "2"]) == 0
    estimator = DepthEstimator(model=tmp_path, backend="torch", preset="fast")
    assert np.isfinite(estimator(*photo).depth).all()
    assert main(["train", str(frames), "--out", str(tmp_path), "--steps", "3"]) == 2
    assert "another model" in capsys.readouterr().err


def test_table_7_is_never_trained_on(frames):
    entry = read_index(frames)[0]
    entry.captions.extend(language.TABLE_7)
    seen = [scenes.SimpleNamespace(entry=entry, plain=True, truth=np.zeros(2))]
    texts = {one.text for one in language.examples_of(frames, seen, (np.zeros(2), np.ones(2)), 0)}
    assert "room 0" in texts and not texts & set(language.TABLE_7)
