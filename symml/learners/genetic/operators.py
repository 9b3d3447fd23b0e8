"""Vectorized selection and crossover operators. A higher score is better."""

from functools import lru_cache
from math import log1p

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

SELECTION_METHODS = ("tournament", "roulette", "rank")
MAX_SPARSE_RATE = 0.1  # above this probability, one draw for each index is faster


def sample_integers(stop: int, shape: int | tuple[int, ...], rng: Generator) -> np.ndarray:
    """Return uniform integers below `stop`. On small arrays, `rng.integers` takes twice as long."""
    return (rng.random(shape) * stop).astype(np.intp)


def sample_indices(size: int, rate: float, rng: Generator) -> np.ndarray:
    """Select each index below `size` independently with probability `rate`.

    At a low rate the indices are the points of a Poisson process, so one may be repeated.
    """
    if rate > MAX_SPARSE_RATE:
        return (rng.random(size) < rate).nonzero()[0]
    return sample_integers(size, rng.poisson(-size * log1p(-rate)), rng)


def select_parents(
    method: str, scores: np.ndarray, parent_count: int, tournament_size: int, rng: Generator
) -> np.ndarray:
    """Return the indices in `scores` of `parent_count` parents, selected by `method`."""
    if method == "tournament":
        entrants = sample_integers(len(scores), (parent_count, tournament_size), rng)
        return entrants[np.arange(parent_count), scores[entrants].argmax(axis=1)]
    weights = _compute_ranks(scores) if method == "rank" else _compute_roulette_weights(scores)
    cumulative_weights = np.cumsum(weights)
    draws = rng.random(parent_count) * cumulative_weights[-1]
    return cumulative_weights.searchsorted(draws, "right").clip(max=len(scores) - 1)


def _compute_ranks(scores: np.ndarray) -> np.ndarray:
    """Return each score's rank, from 1 for the lowest. Tied scores get their mean rank."""
    sorted_scores = np.sort(scores)
    return (
        sorted_scores.searchsorted(scores) + sorted_scores.searchsorted(scores, "right") + 1
    ) / 2


def _compute_roulette_weights(scores: np.ndarray) -> np.ndarray:
    """Return `scores` as selection weights, shifted so that none is negative."""
    is_finite = np.isfinite(scores)
    if not is_finite.any() or scores.max() == np.inf:
        return scores == scores.max()
    weights = np.where(is_finite, scores - min(scores[is_finite].min(), 0), 0)
    return weights if weights.any() else is_finite


def sample_crossover_mask(method: str, child_count: int, length: int, rng: Generator) -> np.ndarray:
    """Return the first parent's weight in each gene, with shape (`child_count`, `length`)."""
    if method == "arithmetic":
        return rng.random((child_count, length))
    if method == "uniform":
        return rng.integers(2, size=(child_count, length), dtype=bool)
    point_count = 1 if method == "one_point" else 2
    points = sample_integers(length - 1, (point_count, child_count), rng)
    masks = _build_prefix_masks(length)[points]
    return masks[0] if method == "one_point" else masks[0] == masks[1]


@lru_cache(maxsize=1)
def _build_prefix_masks(length: int) -> np.ndarray:
    """Return a square view whose row i is true up to column i, in memory linear in `length`."""
    return sliding_window_view(np.arange(2 * length - 1) < length, length)[::-1]
