"""Information gain of a column about the target, and detection of numeric targets."""

import numpy as np

from symml.logic.schema import Attribute
from symml.measures.information import entropy
from symml.preparation.binning import (
    assign_bins,
    compute_entropy_cuts,
    compute_equal_frequency_cuts,
)

MAX_CATEGORY_COUNT = 20
MIN_CATEGORY_SIZE = 5
TARGET_BIN_COUNT = 5
MAX_IMBALANCE_RATIO = 10
MAX_DISTINCT_FRACTION = 0.75
MIN_SINGLETON_FRACTION = 0.25


def is_continuous_target(labels: np.ndarray) -> bool:
    """Return whether `labels` are non-integers, or integers too rare or imbalanced for classes."""
    if labels.dtype.kind not in "iuf":
        return False
    distinct, counts = np.unique(labels, return_counts=True)
    is_imbalanced = (counts.min() - 1) * MAX_IMBALANCE_RATIO < counts.max()
    is_rare = counts.mean() < MIN_CATEGORY_SIZE
    if len(distinct) > MAX_CATEGORY_COUNT and (is_imbalanced or is_rare):
        return True
    max_distinct_count = max(MAX_CATEGORY_COUNT / 2, MAX_DISTINCT_FRACTION * len(labels))
    return len(distinct) > max_distinct_count or bool((distinct % 1).any())


def is_sparse_integer_target(labels: np.ndarray) -> bool:
    """Return whether integer `labels` are numeric, by a stricter rule than `is_continuous_target`.

    Prices take many values, and at least a quarter of those occur once. Long-tailed classes do
    too, but they are numbered from 0 or 1, or have one class with a tenth of the rows.
    """
    if labels.dtype.kind not in "iuf" or (labels % 1).any():
        return False
    values, counts = np.unique(labels, return_counts=True)
    if len(values) <= MAX_CATEGORY_COUNT or np.mean(counts == 1) < MIN_SINGLETON_FRACTION:
        return False
    is_numbering = values[0] in (0, 1) and values[-1] < 2 * len(values)
    return bool(not is_numbering and counts[values != 0].max() * 10 < len(labels))


def encode_classes(labels: np.ndarray, is_continuous: bool) -> np.ndarray:
    """Return a class code for each label. A continuous target gets equal-frequency bins."""
    if is_continuous:
        return np.searchsorted(
            compute_equal_frequency_cuts(labels.astype(float), TARGET_BIN_COUNT), labels
        )
    return np.unique(labels, return_inverse=True)[1]


def compute_column_gain(attribute: Attribute, values: np.ndarray, classes: np.ndarray) -> float:
    """Return the information gain in bits of a split on a column, with a branch for missing values.

    Numbers are cut by entropy or, if MDL accepts no cut, at the best threshold. If there are many
    categories, the rare ones share a branch; otherwise an identifier column would score highest.
    """
    if attribute.is_ordered:
        values = assign_bins(values, compute_entropy_cuts(values, classes, force_cut=True))
    branches = np.fmax(values, -1).astype(np.intp) + 1
    sizes = np.bincount(branches)
    if np.count_nonzero(sizes) > MAX_CATEGORY_COUNT and not attribute.is_ordered:
        branches[sizes[branches] < MIN_CATEGORY_SIZE] = len(sizes)
    joint_codes = branches * (classes.max(initial=0) + 1) + classes
    _, joint_counts = np.unique(joint_codes, return_counts=True)
    return max(
        0.0, entropy(np.bincount(classes)) + entropy(np.bincount(branches)) - entropy(joint_counts)
    )
