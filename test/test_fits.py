"""The regressions that follow the network's training, on data with a known answer."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from rsa_ros.cli.main import main
from rsa_ros.model.heads import Doubt
from rsa_ros.model.loading import load_network
from rsa_ros.model.text_encoders import open_text_encoder
from rsa_ros.model_folder import ModelFolder
from rsa_ros.scale.opinion import Z90, log_depth
from rsa_ros.training.calibration import calibrate
from rsa_ros.training.gauge import fit_gauge
from rsa_ros.training.graft import graft
from rsa_ros.training.loss import predict
from rsa_ros.training.observation import Observation
from rsa_ros.training.sentences import Example
from rsa_ros.training.words import fit_words


def observed(truth, guess, pooled=None, scene=""):
    frame, relative = SimpleNamespace(dataset="rooms", scene=scene), np.linspace(0, 2, 20)
    truth, guess = np.array([truth, 0]), np.array([guess, 0])
    pixels = relative, np.exp(log_depth(truth, relative)), 0 * relative
    return Observation(frame, True, None, 0, (0, 1), guess, truth, *pixels, pooled, guess[0])


def test_the_gauge_corrects_familiar_pictures_and_leaves_strange_ones():
    features = torch.randn(700, 16, generator=torch.manual_seed(0))
    truths = (0.5 + 0.06 * features[:, 0] - 0.04 * features[:, 5]).numpy()
    seen = [observed(truth, 0.5, one) for truth, one in zip(truths, features, strict=True)]
    gauge, guesses = fit_gauge(seen[:600]), torch.full([100], 0.5)
    familiar, strange = (
        gauge(features[600:], guesses, torch.tensor([x])).numpy() for x in (0, 2.5)
    )
    wanted = truths[600:] - 0.5
    assert np.abs(familiar - wanted).mean() < 0.25 * np.abs(wanted).mean()
    assert np.abs(strange).mean() < 0.05 * np.abs(wanted).mean()
    wild = gauge(20 * features, torch.linspace(-3, 3, 700), torch.zeros(1))
    assert 1.1 < wild.abs().max().exp() < 1.14
    assert fit_gauge(seen[:50]) is None


def test_a_word_that_tells_the_size_is_learnt():
    encoder, examples = open_text_encoder(ModelFolder().manifest.text_encoder, Path()), []
    for number in range(200):
        room, near = ("kitchen", "office", "bedroom")[number % 3], number % 2
        one = observed(1 - 0.6 * near, 0, scene=str(number))
        text = f"the {'corner' if near else 'length'} of a {room}"
        examples.append(Example("caption", text, one.truth, (0, 0), [one]))
    words, known = fit_words(encoder, examples, encoder.embed([one.text for one in examples]))
    texts = ["the corner of a cellar", "the length of a cellar"]
    said = known["rooms"][0] + words(encoder.embed(texts), *encoder.read(texts))[:, 0]
    assert said.tolist() == pytest.approx([0.4, 1.0], abs=0.15)
    assert known["rooms"][2].exp() > 0.2  # However well it fits one camera's frames.


def test_a_scenes_caption_is_labelled_by_the_frame_that_it_describes():
    encoder, examples = open_text_encoder(ModelFolder().manifest.text_encoder, Path()), []
    for scene in map(str, range(30)):
        near, far = observed(0.2, 0, scene=scene), observed(1.2, 0, scene=scene)
        for text, one in (("a sink and a tap", near), ("a long hallway", far)):
            examples.append(Example("caption", text, one.truth, (0, 0), [one]))
        for text in ("The image shows a basin with a faucet.", "The image shows a corridor."):
            examples.append(Example("scene", text, (0.7, 0), (0, 0), [near, far]))
    words, known = fit_words(encoder, examples, encoder.embed([one.text for one in examples]))
    texts = [one.text for one in examples[-2:]]
    said = known["rooms"][0] + words(encoder.embed(texts), *encoder.read(texts))[:, 0]
    assert said.tolist() == pytest.approx([0.2, 1.2], abs=0.15)


@torch.no_grad()
def test_grafted_heads_give_the_donors_shape(photo):
    donor, network = load_network(ModelFolder()), load_network(ModelFolder())
    network.backbone.taps = [5, 8, 10, 12]
    for weight in network.part("decoder"):
        weight.zero_()
    crops = torch.tensor(photo[0]).unfold(0, 168, 78).unfold(1, 224, 83).permute(0, 1, 3, 4, 2)
    graft(donor, network, crops)
    shapes = torch.stack([predict(one, crops[2]).shape.ravel() for one in (donor, network)])
    assert torch.corrcoef(shapes)[0, 1] > 0.9


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--backbone", "sentence-transformers/all-MiniLM-L6-v2"], "no DINOv2"),
        (["--steps", "0"], "--model"),
    ],
)
def test_train_refuses_what_it_cannot_start_from(frames, tmp_path, capsys, options, cause):
    assert main(["train", str(frames), "--out", str(tmp_path), *options]) == 2
    assert cause in capsys.readouterr().err


def test_the_gauge_learns_from_the_scenes_set_aside_once_its_error_is_measured():
    features = torch.randn(400, 16, generator=torch.manual_seed(0))
    truths = [0.5] * 200 + [0.7] * 200
    views = [
        replace(observed(truth, 0.5, one), summary=one, log_sigma=-3.0)
        for truth, one in zip(truths, features, strict=True)
    ]
    network = Mock(trained=dict)
    parts = calibrate(network, views[:200], views[200:], 432, views[:200])
    assert parts["gauge"]["levels"].item() == pytest.approx(0.6, abs=0.01)
    doubt = Doubt(16)
    doubt.load_state_dict(parts["doubt"])
    sigma = doubt(torch.zeros(1), torch.tensor([-3.0]))[0, 0]
    assert Z90 * sigma == pytest.approx(0.2, abs=0.01)  # The whole miss, not the half that is left.
