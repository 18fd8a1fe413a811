"""What each word says of a scene's size, by ridge regression.

A sentence's embedding is about its topic, and all but drops "corner", "close" and "long". And a
frame's size is mostly not in its caption, and a network would learn that part by heart. So the
network is left to tell the kind of place, and this fit tells one view of it from another.
"""

from __future__ import annotations

import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from rsa_ros.model.heads import Words
from rsa_ros.model.text_encoders import TextEncoder
from rsa_ros.scale.opinion import Z90
from rsa_ros.training.observation import LARGER_SET, Observation, best_offset
from rsa_ros.training.ridge import solve_ridge
from rsa_ros.training.sentences import VIEW_SIGMA, Example

_PENALTY = 2.5
_WORD_GAIN, _SET_GAIN = 1.3, 30.0  # A larger feature is penalised less.
_MOST_WORDS, _RAREST = 2000, 4
_FOLDS = 5
_LIKENESS = 0.05  # A cosine that is higher by this much makes a frame e times as likely.


def _word_features(encoder: TextEncoder, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
    """The commonest tokens, and each text's share of each."""
    tokens, mask = encoder.read(texts)
    counts = Counter(tokens[mask > 0].tolist()).most_common(_MOST_WORDS)
    common = torch.tensor([token for token, count in counts if count >= _RAREST])
    columns = torch.full((encoder.vocabulary,), len(common))
    columns[common] = torch.arange(len(common))
    shares = torch.zeros(len(texts), len(common) + 1)
    return common, shares.scatter_add_(1, columns[tokens], Words.shares(mask))[:, :-1]


def _pairs(examples: Sequence[Example], embeddings: Tensor) -> Tensor:
    """The labels. A caption of another view takes that of the scene's frames that read like it."""
    topics = defaultdict[Observation, Tensor](lambda: torch.zeros(embeddings.shape[1]))
    for one, embedding in zip(examples, embeddings, strict=True):
        if one.kind == "caption":
            topics[one.about[0]] += embedding
    pairs = []
    for one, embedding in zip(examples, embeddings, strict=True):
        likeness = F.normalize(torch.stack([topics[seen] for seen in one.about])) @ embedding
        truths = torch.tensor(np.array([seen.truth for seen in one.about], np.float32))
        pairs.append((likeness / _LIKENESS).softmax(0) @ truths)
    return torch.stack(pairs)


def _ridge(
    features: Tensor, pairs: Tensor, examples: Sequence[Example]
) -> tuple[Tensor, np.ndarray]:
    """The coefficients, and each example's answer from a fit that left its scene out."""
    weighted = features * torch.tensor([[one.weight] for one in examples])
    scenes = [zlib.crc32(one.about[0].frame.scene.encode()) % _FOLDS for one in examples]
    folds = [torch.tensor(scenes) == fold for fold in range(_FOLDS)]
    sums = torch.stack([weighted[f].T @ torch.cat([pairs[f], features[f]], 1) for f in folds])

    def solve(total: Tensor) -> Tensor:
        return solve_ridge(total[:, 2:], total[:, :2], _PENALTY)

    whole, unseen = sums.sum(0), torch.empty_like(pairs)
    for fold, own in zip(folds, sums, strict=True):
        unseen[fold] = features[fold] @ solve(whole - own)
    return solve(whole), unseen.numpy()


def fit_words(
    encoder: TextEncoder, examples: Sequence[Example], embeddings: Tensor
) -> tuple[Words, dict[str, Tensor]]:
    """The fit, and for each larger data set the pair that it adds to and that sum's log sigmas."""
    words, known = Words(encoder.vocabulary, encoder.features), dict[str, Tensor]()
    frames = {one.about[0] for one in examples if one.kind == "caption"}
    sizes = Counter(seen.frame.dataset for seen in frames)
    larger = sorted(name for name, size in sizes.items() if size >= LARGER_SET)
    rows = [row for row, one in enumerate(examples) if one.dataset in larger]
    if not rows:
        return words, known
    chosen = [examples[row] for row in rows]
    common, shares = _word_features(encoder, [one.text for one in chosen])
    sets = torch.tensor([[one.dataset == name for name in larger] for one in chosen])
    features = torch.cat([_WORD_GAIN * shares, embeddings[rows], _SET_GAIN * sets], 1)
    coefficients, unseen = _ridge(features, _pairs(chosen, embeddings[rows]), chosen)
    table, words.topic, pairs = coefficients.split([len(common), encoder.features, len(larger)])
    words.table[common] = _WORD_GAIN * table

    for name, pair in zip(larger, _SET_GAIN * pairs.numpy(), strict=True):
        own = [at for at, one in enumerate(chosen) if (one.dataset, one.kind) == (name, "caption")]
        # The mean pair is not the one with the least error in metres, which is nearer.
        offset = best_offset([chosen[at].about[0] for at in own], unseen[own])
        errors = unseen[own] + offset - [chosen[at].mean for at in own]
        # A data set is one camera at one height, so a small error on it promises nothing.
        sigma = np.maximum(np.quantile(np.abs(errors), 0.9, axis=0) / Z90, VIEW_SIGMA)
        known[name] = torch.tensor([*(pair + offset), *np.log(sigma)]).float()
    return words, known
