"""Metrics of how well scores rank the positive rows first, and of their stability.

A ranking metric takes the mask `positive`, `scores` that are higher for rows that are more likely
positive, and optional sample `weights`. Tied rows are never ordered by their position. A metric is
NaN if it needs a class that does not occur.
"""

import numpy as np

from symml.measures.scores import count_above_thresholds, roc_curve


def compute_average_precision(
    positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Return the mean, over the positive rows, of the precision at each one's score."""
    false_positives, true_positives = count_above_thresholds(positive, scores, weights)
    with np.errstate(invalid="ignore"):
        precisions = np.nan_to_num(true_positives / (true_positives + false_positives))
        return float(np.diff(true_positives) @ precisions[1:] / true_positives[-1])


def compute_ks(
    positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Return the Kolmogorov-Smirnov distance between the scores of the two classes."""
    false_positive_rates, true_positive_rates = roc_curve(positive, scores, weights)
    return float(np.abs(true_positive_rates - false_positive_rates).max())


def compute_precision_at(
    positive: np.ndarray, scores: np.ndarray, k: float, weights: np.ndarray | None = None
) -> float:
    """Return the positive fraction of the `k` highest-scored rows, or of all if there are fewer.

    Rows that tie at the boundary count in proportion, as they would on average in a random order.

    >>> compute_precision_at(np.array([True, True, False, False]), np.array([9, 5, 5, 1]), 2)
    0.75
    """
    false_positives, true_positives = count_above_thresholds(positive, scores, weights)
    selected_counts = false_positives + true_positives
    return float(np.interp(k, selected_counts, true_positives) / min(k, selected_counts[-1]))


def compute_lift_at(
    positive: np.ndarray, scores: np.ndarray, k: float, weights: np.ndarray | None = None
) -> float:
    """Return the precision of the `k` highest-scored rows, divided by that of all rows."""
    base_rate = float(np.average(positive, weights=weights))
    return compute_precision_at(positive, scores, k, weights) / base_rate if base_rate else np.nan


def compute_auc_variance(auc: float, positive_count: float, negative_count: float) -> float:
    """Return the sampling variance of `auc`, by the formula of Hanley and McNeil (1982).

    >>> round(compute_auc_variance(0.893, 51, 58) ** 0.5, 3)  # the paper's example
    0.033
    """
    positive_term = (positive_count - 1) * (auc / (2 - auc) - auc**2)
    negative_term = (negative_count - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    variance = (auc * (1 - auc) + positive_term + negative_term) / (positive_count * negative_count)
    return max(float(variance), 0.0)


def compute_psi(old_counts: np.ndarray, new_counts: np.ndarray) -> float:
    """Return the population stability index of two histograms. An empty bin counts as half a row.

    >>> round(compute_psi(np.array([50, 50]), np.array([20, 80])), 3)
    0.416
    """
    old, new = (np.where(counts > 0, counts, 0.5) for counts in (old_counts, new_counts))
    old, new = old / old.sum(), new / new.sum()
    return float((new - old) @ np.log(new / old))
