"""Entropy and information gain in bits, as in Mitchell's Machine Learning (1997), chapter 3."""

from collections.abc import Hashable, Iterable
from itertools import pairwise

import numpy as np
lazy from numpy.typing import ArrayLike


def entropy(counts: ArrayLike) -> float:
    """Compute the entropy of a class distribution.

    Parameters
    ----------
    counts : array-like of shape (n_classes,)
        The number of examples in each class.

    Returns
    -------
    float
        The entropy in bits.

    Examples
    --------
    >>> round(entropy([9, 5]), 3)
    0.94
    """
    counts = np.asarray(counts, float)
    probabilities = counts / counts.sum()
    probabilities = probabilities[probabilities > 0]
    return float(np.sum(probabilities * np.log2(1 / probabilities)))


def compute_total_entropy(counts: np.ndarray) -> np.ndarray:
    """Return entropy times size for each set. The last axis of `counts` is the class."""
    return _compute_n_log_n(counts.sum(axis=-1)) - _compute_n_log_n(counts).sum(axis=-1)


def compute_prefix_entropies(classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `compute_total_entropy` of every prefix of `classes`, without a count matrix.

    >>> compute_prefix_entropies(np.array([0, 1, 1, 0]), np.ones(4)).round(2).tolist()
    [0.0, 2.0, 2.75, 4.0]
    """
    order = np.argsort(classes, kind="stable")
    totals = np.bincount(classes, weights)
    running_weights = np.empty(len(order))  # the cumulative weight of each item's class
    running_weights[order] = weights[order].cumsum() - (totals.cumsum() - totals)[classes[order]]
    increments = _compute_n_log_n(running_weights) - _compute_n_log_n(running_weights - weights)
    return _compute_n_log_n(weights.cumsum()) - increments.cumsum()


def _compute_n_log_n(counts: np.ndarray) -> np.ndarray:
    return counts * np.log2(np.maximum(counts, 1e-300))


def information_gain(branches: ArrayLike) -> float:
    """Compute the decrease in entropy that a split achieves.

    Parameters
    ----------
    branches : array-like of shape (n_branches, n_classes)
        The class counts in each branch.

    Returns
    -------
    float
        The information gain in bits.

    Examples
    --------
    >>> round(information_gain([[1, 3], [4, 2]]), 3)
    0.125
    """
    branches = np.asarray(branches, float)
    return float(
        (compute_total_entropy(branches.sum(axis=0)) - compute_total_entropy(branches).sum())
        / branches.sum()
    )


def gain_ratio(branches: ArrayLike) -> float:
    """Compute information gain divided by the split's own entropy, which penalizes many branches.

    Parameters
    ----------
    branches : array-like of shape (n_branches, n_classes)
        The class counts in each branch.

    Returns
    -------
    float
        The gain ratio, or 0 if all examples are in one branch.

    Examples
    --------
    >>> round(gain_ratio([[1, 3], [4, 2]]), 3)
    0.128
    """
    split_information = entropy(np.asarray(branches).sum(axis=1))
    return information_gain(branches) / split_information if split_information else 0.0


def candidate_thresholds(values: Iterable[float], classes: Iterable[Hashable]) -> list[float]:
    """Find the midpoints at which the class changes. The best threshold is always one of them.

    Parameters
    ----------
    values : iterable of float
        The value of a numeric attribute in each example. NaN is ignored.
    classes : iterable of hashable
        The class of each example.

    Returns
    -------
    list of float
        The thresholds in ascending order.

    Examples
    --------
    >>> candidate_thresholds([40, 48, 60, 72, 80, 90], ["no", "no", "yes", "yes", "yes", "no"])
    [54.0, 85.0]
    """
    labels_by_value: dict[float, set[Hashable]] = {}
    for value, label in zip(values, classes, strict=True):
        labels_by_value.setdefault(value, set()).add(label)
    ordered = sorted(value for value in labels_by_value if value == value)
    pairs = pairwise(ordered)
    return [
        float(low + high) / 2
        for low, high in pairs
        if len(labels_by_value[low] | labels_by_value[high]) > 1
    ]
