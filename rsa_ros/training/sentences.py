"""What the text head learns from: captions, model-labelled places, and what is no scene."""

from __future__ import annotations

import math
import string
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rsa_ros.files import read_text
from rsa_ros.scale.text import tidy
from rsa_ros.tables import read_table
from rsa_ros.training.observation import Observation

# The sentences of the paper's Table 7 test the head, so it never learns them.
TABLE_7 = (
    "A room with a refrigerator, a table, and a shelf.",
    "A black office chair in a bedroom, next to a white door and a clothes rack.",
    "The image shows a store with a variety of items for sale.",
    "The image shows a classroom with desks and chairs, a bulletin board, and a clock.",
    "A group of people walking down a city street.",
    "A bustling city street with a white van driving down it.",
    "A busy highway filled with cars, with a blue and white sign on the right side.",
)
_PHRASINGS = (
    "{place}",
    "{bare}",
    "{place} with {things}.",
    "The image shows {place} with {things}.",
    "An image with {things}.",
    "The robot is in {place}.",
    "A view of {place}, with {things} in sight.",
)
_PLACE_SIGMA = (0.45, 0.7)  # The places' distances are a model's guesses.
VIEW_SIGMA = (0.25, 0.5)  # Between views that one sentence fits.
_SCENE_WEIGHT = 3.0  # Of all captions of a scene's other views, against one of the frame itself.


class Example(NamedTuple):
    kind: str
    text: str
    mean: Sequence[float] | np.ndarray
    sigma: Sequence[float] | np.ndarray  # Of the label itself.
    about: Sequence[Observation] = ()  # The frames that the label was measured on.
    weight: float = 1.0

    @property
    def dataset(self) -> str | None:
        return self.about[0].frame.dataset if self.about else None


def prior_of(seen: Sequence[Observation]) -> tuple[np.ndarray, np.ndarray]:
    """The mean and sigma of the pair over all scenes, with no data set drowning the others."""
    sizes = Counter(one.frame.dataset for one in seen)
    weights = [sizes[one.frame.dataset] ** -0.5 for one in seen]
    pairs = np.array([one.truth for one in seen])
    mean = np.average(pairs, 0, weights)
    sigma = np.sqrt(np.average((pairs - mean) ** 2, 0, weights))
    return mean, np.maximum(
        sigma, 0.85
    )  # Robots see table tops and fields, even if the data has none.


def _captions(observations: Sequence[Observation]) -> list[Example]:
    return [
        Example("caption", text, one.truth, VIEW_SIGMA, [one])
        for one in observations
        for text in one.frame.captions
    ]


def _scene_captions(data: Path, seen: Sequence[Observation]) -> list[Example]:
    """Captions of other views of a scene are labelled with the scene's mean."""
    path = (data if data.is_dir() else data.parent) / "scene_captions.csv"
    frames, texts = defaultdict(list), defaultdict(list)
    for one in seen:
        frames[one.frame.dataset, one.frame.scene].append(one)
    for row in read_table(path, ("dataset", "scene", "text")) if path.exists() else []:
        texts[row.text("dataset").lower(), row.text("scene")].append(row.text("text"))
    examples = []
    for scene, about in frames.items():
        mean, weight = np.mean([one.truth for one in about], 0), _SCENE_WEIGHT * len(about) ** 0.5
        examples += [
            Example("scene", text, mean, VIEW_SIGMA, about, weight / len(texts[scene]))
            for text in texts[scene]
        ]
    return examples


def _places(rng: np.random.Generator) -> list[Example]:
    examples = []
    for row in read_table(Path(__file__).with_name("places.csv"), ("place", "things")):
        typical, place = row.number("typical_m"), row.text("place")
        pair = math.log(typical), math.log(row.number("farthest_m") / typical - 1)
        for phrasing in _PHRASINGS * 2:
            things = ", ".join(rng.permutation(row.text("things").split("; "))[:3])
            text = phrasing.format(place=place, bare=place.partition(" ")[2], things=things)
            examples.append(Example("place", text, pair, _PLACE_SIGMA))
    return examples


def _not_scenes(prior: tuple[np.ndarray, np.ndarray], rng: np.random.Generator) -> list[Example]:
    letters = list(string.ascii_lowercase + string.digits + " " * 6)
    gibberish = ["".join(rng.choice(letters, rng.integers(3, 40))) for _ in range(30)]
    lines = read_text(Path(__file__).with_name("not_scenes.txt")).splitlines()
    return [Example("other", text, *prior) for text in lines + gibberish]


def examples_of(
    data: Path, seen: Sequence[Observation], prior: tuple[np.ndarray, np.ndarray], seed: int
) -> list[Example]:
    rng, seen = np.random.default_rng(seed), [one for one in seen if one.plain]
    examples = [
        *_captions(seen),
        *_scene_captions(data, seen),
        *_places(rng),
        *_not_scenes(prior, rng),
    ]
    reserved = {sentence.lower().rstrip(".") for sentence in TABLE_7}
    return [one for one in examples if tidy(one.text).lower().rstrip(".") not in reserved]
