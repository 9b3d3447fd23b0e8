"""Votes and probabilities from the decision values of pairs of classes."""

import numpy as np
lazy from scipy.sparse import csr_array

from symml.learners.svm.smo import SvmSolution
from symml.measures.splits import assign_folds

CALIBRATION_FOLDS = 5
MAX_MEMORISED_FRACTION = 0.2
MAX_NEWTON_STEPS = 50
MAX_LOG_ODDS = 30


def is_possibly_overfitted(solution: SvmSolution, signs: np.ndarray) -> bool:
    """Return whether many rows are classified correctly only through their own RBF coefficient.

    Removing that term bounds the leave-one-out error (Jaakkola and Haussler, 1999).
    """
    margins = solution.decisions * signs
    is_memorised = (margins > 0) & (margins <= abs(solution.coefficients))
    return bool(is_memorised.mean() > MAX_MEMORISED_FRACTION)


def assign_calibration_folds(
    is_second: np.ndarray, groups: np.ndarray | None, seed: int
) -> np.ndarray | None:
    """Return each row's fold, or None if a class has too few rows that are not copies."""
    group_codes = (
        np.arange(len(is_second)) if groups is None else np.unique(groups, return_inverse=True)[1]
    )
    group_counts = [len(np.unique(group_codes[mask])) for mask in (is_second, ~is_second)]
    if min(group_counts) < CALIBRATION_FOLDS:
        return None
    strata = is_second.astype(np.intp)
    return assign_folds(strata, CALIBRATION_FOLDS, seed, None if groups is None else group_codes)


def fit_sigmoid_slope(decisions: np.ndarray, signs: np.ndarray, weights: np.ndarray) -> float:
    """Return the slope of Platt's (1999) sigmoid, by Newton's method on his smoothed targets.

    The sigmoid has no offset, so the probability is 0.5 exactly where the decision value is 0.
    """
    positive_weight, negative_weight = weights[signs > 0].sum(), weights[signs < 0].sum()
    positive_target = (positive_weight + 1) / (positive_weight + 2)
    targets = np.where(signs > 0, positive_target, 1 / (negative_weight + 2))
    slope = 0.0
    weighted_decisions = weights * decisions
    for _ in range(MAX_NEWTON_STEPS):
        probabilities = 0.5 + 0.5 * np.tanh(slope / 2 * decisions)
        curvature = weighted_decisions @ (decisions * probabilities * (1 - probabilities)) + 1e-12
        step = weighted_decisions @ (targets - probabilities) / curvature
        slope += step
        if abs(step) < 1e-3 * abs(slope) + 1e-9:
            break
    return max(float(slope), 1e-6)


def sum_by_class(
    first_class_values: np.ndarray,
    second_class_values: np.ndarray,
    pairs: np.ndarray,
    n_classes: int,
) -> np.ndarray:
    """Return the per-pair values summed by class, of shape (row_count, n_classes)."""
    ones, indptr, shape = np.ones(len(pairs)), np.arange(len(pairs) + 1), (len(pairs), n_classes)
    first_incidence, second_incidence = (
        csr_array((ones, classes.copy(), indptr), shape) for classes in pairs.T
    )
    return first_class_values @ first_incidence + second_class_values @ second_incidence


def compute_coupled_probabilities(
    log_odds: np.ndarray, pairs: np.ndarray, n_classes: int
) -> np.ndarray:
    """Return class probabilities from each pair's second-class log odds (Price et al., 1995)."""
    odds = np.exp(log_odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS))
    probabilities = np.isin(np.arange(n_classes), pairs) / (
        1 + sum_by_class(odds, 1 / odds, pairs, n_classes)
    )
    return probabilities / probabilities.sum(axis=1, keepdims=True)
