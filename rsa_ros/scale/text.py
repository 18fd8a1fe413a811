"""Scale from a sentence: RSA."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from rsa_ros.runtime.openvino_runner import OpenVinoRunner
from rsa_ros.scale.opinion import Opinion

Describer = Callable[[np.ndarray], str]  # A picture to a sentence.
MAX_CHARACTERS = 1000  # More than an encoder reads; the rest is never looked at.
_NEWS_SIGMA = 0.2  # Below this, sentences did more harm than good on scenes set aside.
_ABROAD_SIGMA = 0.45  # That of a place which the data lacks.
_KNOWN_SIGMA = 0.3  # Places that the data has are surer than this.
_LEEWAY = 0.4  # The log depth by which views of such a place differ from its typical one.
_FLAT, _DEEP = 0.5, 1.2  # Spreads: the farthest thing is 2.6 and 4.3 times as far as the typical.
_LEAST_SHARE = 1e-3  # A sentence that adds nothing is still checked against the picture.
_SENTENCES_KEPT = 1024


def tidy(sentence: str) -> str:
    return " ".join(sentence[:MAX_CHARACTERS].encode(errors="replace").decode().split())


def text_opinion(
    said: Opinion | None, prior: Opinion, image: Opinion, sighted: bool
) -> Opinion | None:
    """What a sentence adds to the picture.

    Both heads learnt the same prior, which must count once. And in a familiar picture the image's
    head has already seen the kind of place: a sentence is news as far as the picture is strange.
    `sighted` is for a network with an opinion of its own, which has seen the spread too.
    """
    if not said or not (added := said.without(prior)):
        return None
    news = max(0.05, 1 - (_NEWS_SIGMA / image.sigma) ** 2)
    if not sighted:
        return replace(added, independence=news)
    # A sentence's sigma was measured on familiar pictures, and it only counts on the others.
    news *= min(1.0, said.sigma / _ABROAD_SIGMA) ** 2
    news *= max(_LEAST_SHARE, _bearing(said, image))
    return Opinion(added.mean, added.information * [1, 1e-4], news)


def _bearing(said: Opinion, image: Opinion) -> float:
    """How far a sentence about the place holds for this view of it, from 0 to 1."""
    gap = said.mean[0] - image.mean[0]
    # An unsure network already leans to the places that it learnt; saying so again doubles that.
    leeway = np.interp(said.sigma, [_KNOWN_SIGMA, _ABROAD_SIGMA], [_LEEWAY, 0])
    beyond = max(0.0, 1 - leeway / (abs(gap) + 1e-9))
    # A flat view is of something in the place, which can be near however large the place is.
    return float(beyond * (np.interp(image.mean[1], [_FLAT, _DEEP], [0, 1]) if gap > 0 else 1))


def from_raw(said: Opinion, low: float, mean: float) -> Opinion:
    """The paper's log scale and log shift as our pair, where r is 0 and 1 at these raw values."""
    scale, shift = np.exp(said.mean.clip(-40, 40))
    farthest = scale * low + shift
    pair = [-np.log(scale * mean + shift), np.log(max(scale * (mean - low) / farthest, 1e-9))]
    return Opinion(np.array(pair), said.information)


def tokenize(tokenizer: Tokenizer, sentences: Sequence[str]) -> dict[str, np.ndarray]:
    encoded = [tokenizer.encode(sentence) for sentence in sentences]
    return {
        "tokens": np.array([one.ids for one in encoded], np.int64),
        "mask": np.array([one.attention_mask for one in encoded], np.float32),
    }


class TextSource:
    """The encoder is loaded with the first sentence; a repeated sentence is a look-up."""

    def __init__(self, graphs: Callable[[], Path], key: object, has_context: bool) -> None:
        self._graphs, self._key, self._has_context = graphs, key, has_context
        self._loaded: tuple[Tokenizer, OpenVinoRunner] | None = None
        self._lock = threading.Lock()
        self._remembered = lru_cache(_SENTENCES_KEPT)(self._read)

    def __call__(self, sentence: str) -> Opinion | None:
        """None for a sentence that describes no scene. Learned context speaks without one."""
        sentence = tidy(sentence)
        return self._remembered(sentence) if sentence or self._has_context else None

    def load(self) -> tuple[Tokenizer, OpenVinoRunner]:
        with self._lock:
            if self._loaded is None:
                # One thread: a new sentence must not take the frames' cores.
                runner, _ = OpenVinoRunner.from_cache(
                    (self._key, "text"), lambda: self._graphs() / "text.onnx", "f32", threads=1
                )
                self._loaded = Tokenizer.from_file(str(self._graphs() / "tokenizer.json")), runner
            return self._loaded

    def _read(self, sentence: str) -> Opinion | None:
        tokenizer, runner = self.load()
        answer = runner(**tokenize(tokenizer, [sentence]))[0][0]
        return Opinion.of(answer[:2], np.exp(answer[2:4])) if answer[4] > 0 else None
