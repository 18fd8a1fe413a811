"""Fitting the pair to known depths."""

from __future__ import annotations

import numpy as np

from rsa_ros.scale.opinion import Opinion

SHAPE_ERROR = 0.09  # How far one part of the network's shape is off, in log depth.
_REGIONS = 5  # Across and down the picture. Within a region, errors are much the same.
_BIN = 0.025
_REACH = 2.5  # No source is believed that is further than this from the belief, in log depth.


def misfit(
    pair: np.ndarray, relative: np.ndarray, log_truth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each depth's log error, and its derivatives by the pair (N x 2)."""
    share = 1 / (1 + np.exp(-pair[1]))
    inverse = share * (relative - 1) + 1
    slope = share * (share - 1) * (relative - 1) / inverse
    return log_truth - pair[0] + np.log(inverse), np.column_stack([np.ones_like(slope), slope])


def best_pair(relative: np.ndarray, truth: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The pair with the least absolute log error, where all depths are true."""
    pair, log_truth = np.array(start, float), np.log(truth)
    pair[0] += np.median(misfit(pair, relative, log_truth)[0])
    for _ in range(6):
        errors, slopes = misfit(pair, relative, log_truth)
        weighted = slopes.T / np.maximum(np.abs(errors), 0.03)
        step = np.linalg.solve(weighted @ slopes + 0.01 * len(truth) * np.eye(2), weighted @ errors)
        pair += np.clip(step, -1, 1)
    return pair


def shares(places: np.ndarray) -> np.ndarray:
    """Weights under which a region's many points count as little more than one."""
    across, down = (places * _REGIONS).astype(int).clip(0, _REGIONS - 1).T
    region = down * _REGIONS + across
    return 1.5 / (np.bincount(region)[region] + 0.5)


def agreement(errors: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shifts of the log depth, and the weight of the points that agree with each."""
    count = round(2 * _REACH / _BIN)
    inside = np.abs(errors) < _REACH - _BIN
    votes = np.bincount(((errors[inside] + _REACH) / _BIN).astype(int), weights[inside], count)
    window = np.exp(-0.5 * (np.arange(-12, 13) * _BIN / SHAPE_ERROR) ** 2)
    return (np.arange(count) + 0.5) * _BIN - _REACH, np.convolve(votes, window, "same")


def measured_opinion(
    relative: np.ndarray,
    depths: np.ndarray,
    noise: np.ndarray,
    weights: np.ndarray,
    belief: Opinion,
    shift: float,
    common_error: float,
) -> Opinion | None:
    """What the depths that agree near `belief` moved by `shift` say, and nothing of the belief.

    `noise` is each depth's own log error; `common_error` is shared, and never averages out.
    """
    pair, log_depths = belief.mean + np.array([shift, 0]), np.log(depths)
    variance = SHAPE_ERROR**2 + noise**2
    anchor = np.diag([1e-3, belief.information[1, 1]])  # One wall leaves the spread open.
    for _ in range(4):
        errors, slopes = misfit(pair, relative, log_depths)
        trust = np.maximum(1 - errors**2 / (12 * variance), 0) ** 2
        weighted = slopes.T * (weights * trust / variance)
        information, pull = weighted @ slopes, weighted @ errors
        centre = pair
        pair = pair + np.linalg.solve(information + anchor, pull + anchor @ (belief.mean - pair))
    support = weights @ trust / weights.sum()
    if support < 0.3 or information[0, 0] < 1:
        return None
    information = information + np.diag([0, 0.01])
    mean = centre + np.linalg.solve(information, pull)
    covariance = np.linalg.inv(information) / support + np.diag([common_error**2, 0])
    return Opinion(mean, np.linalg.inv(covariance))


def opinion_from_depths(
    relative: np.ndarray,
    depths: np.ndarray,
    noise: np.ndarray,
    places: np.ndarray,
    belief: Opinion,
    common_error: float,
) -> Opinion | None:
    """`measured_opinion` around the shift that most points agree with; the belief breaks ties."""
    known = np.isfinite(relative)
    if not known.any():
        return None
    relative, depths, noise, weights = (
        relative[known],
        depths[known],
        noise[known],
        shares(places[known]),
    )
    shifts, votes = agreement(misfit(belief.mean, relative, np.log(depths))[0], weights)
    shift = shifts[np.argmax(votes / (1 + (shifts / (0.5 + 2 * belief.sigma)) ** 2))]
    # One sonar echo is far easier to get wrong than a hundred laser returns.
    common_error += 0.12 / len(depths)
    return measured_opinion(relative, depths, noise, weights, belief, shift, common_error)
