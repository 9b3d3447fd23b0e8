"""Naive Bayes kernels for a sparse count matrix. Each pass also validates the counts."""

import numpy as np
from numpy import ndarray as Array

from symml.jit.decorators import kernel
from symml.models.naive_bayes.word_counts import validate_counts
lazy from symml.data.dataset import CsrMatrix


def compute_class_totals(counts: CsrMatrix, y: Array, weights: Array, n_classes: int) -> Array:
    """Return the weighted sum of the rows of each class, of shape (n_classes, n_features)."""
    totals = np.zeros((n_classes, counts.shape[1]))
    min_sign = _add_rows(counts.indptr, counts.indices, counts.data, y, weights, totals)
    validate_counts(np.array([min_sign, totals.sum()]))
    return totals


def compute_relative_log_likelihoods(counts: CsrMatrix, log_probabilities: Array) -> Array:
    """Return `counts @ log_probabilities.T` minus its first column, which is never computed."""
    group_count = max(1, -(-(len(log_probabilities) - 1) // 4))  # groups of four classes
    log_ratios = np.zeros((4 * group_count, log_probabilities.shape[1]))
    sums = np.zeros((1 + 4 * group_count, counts.shape[0]))
    log_ratios[: len(log_probabilities) - 1] = log_probabilities[1:] - log_probabilities[0]
    for g in range(0, 4 * group_count, 4):
        interleaved_ratios = np.ascontiguousarray(log_ratios[g : g + 4].T).ravel()
        min_sign = _multiply_four_classes(
            counts.indptr, counts.indices, counts.data, interleaved_ratios, sums[g + 1 : g + 5]
        )
    validate_counts(np.array([min_sign, abs(sums[1].sum())]))
    return sums[: len(log_probabilities)].T


@kernel
def _add_rows(
    indptr: Array, columns: Array, values: Array, y: Array, weights: Array, totals: Array
) -> float:
    """Add each weighted row to its class's `totals`. Return -1 if a value is negative, else 0."""
    has_negative = False
    for i in range(len(y)):
        class_totals, weight = totals[y[i]], weights[i]
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            class_totals[np.uint64(columns[k])] += weight * values[k]
            has_negative |= values[k] < 0
    return -1.0 if has_negative else 0.0


@kernel
def _multiply_four_classes(
    indptr: Array, columns: Array, values: Array, interleaved_ratios: Array, sums: Array
) -> float:
    """Write each row's dot products to `sums`. Return -1 if a value is negative, else 0."""
    has_negative = False
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    for i in range(len(indptr) - 1):
        a = b = c = d = 0.0
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            j, count = np.uint64(columns[k]) << two, np.float64(values[k])
            a, b = a + count * interleaved_ratios[j], b + count * interleaved_ratios[j + one]
            c, d = (
                c + count * interleaved_ratios[j + two],
                d + count * interleaved_ratios[j + three],
            )
            has_negative |= values[k] < 0
        sums[0, i], sums[1, i], sums[2, i], sums[3, i] = a, b, c, d
    return -1.0 if has_negative else 0.0
