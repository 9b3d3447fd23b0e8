"""Cut points that divide a column of numbers into intervals, and the intervals' names.

Cuts are sorted, and bin k holds `cuts[k - 1] < x <= cuts[k]`. NaN is missing, and is in no bin.
"""

from itertools import pairwise

import numpy as np

from symml.logic.schema import CATEGORY, NUMBER, Attribute
from symml.measures.information import compute_prefix_entropies, compute_total_entropy
from symml.preparation.thresholds import compute_short_thresholds

type ValueClassCounts = tuple[np.ndarray, ...]
"""Parallel arrays of value rank, class and weight, sorted, for each (value, class) that occurs."""


def compute_equal_width_cuts(values: np.ndarray, n_bins: int, is_date: bool = False) -> np.ndarray:
    """Return equally spaced cuts, each rounded as far as possible without changing any bin.

    >>> compute_equal_width_cuts(np.array([0, 1, 3.2, 3.4, 10]), 3).tolist()
    [3.3, 6.7]
    """
    present_values = np.sort(values[~np.isnan(values)])
    if not len(present_values) or present_values[0] == present_values[-1]:
        return np.empty(0)
    fractions = np.arange(1, n_bins) / n_bins
    tolerance = (present_values[-1] / 10 - present_values[0] / 10) / n_bins  # a tenth of a bin
    exact_cuts = present_values[0] * (1 - fractions) + present_values[-1] * fractions
    upper_indices = np.searchsorted(present_values, exact_cuts, "right").clip(
        1, len(present_values) - 1
    )
    low = np.maximum(present_values[upper_indices - 1], exact_cuts - tolerance)
    high = np.minimum(present_values[upper_indices], exact_cuts + tolerance)
    return np.unique(
        np.where(low == exact_cuts, exact_cuts, compute_short_thresholds(low, high, is_date))
    )


def compute_equal_frequency_cuts(
    values: np.ndarray, n_bins: int, is_date: bool = False
) -> np.ndarray:
    """Return cuts that make the `n_bins` bins as equal in size as ties allow.

    >>> compute_equal_frequency_cuts(np.array([1, 2, 3, 4, 50, 60.0]), 3).tolist()
    [2.5, 27.0]
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    cumulative_counts = np.cumsum(counts, dtype=float)
    cut_indices: list[int] = []
    for remaining_bins in range(min(n_bins, len(distinct)), 1, -1):
        start = cut_indices[-1] + 1 if cut_indices else 0
        assigned_count = cumulative_counts[cut_indices[-1]] if cut_indices else 0
        if start < len(distinct) - 1:
            target_count = (
                assigned_count + (cumulative_counts[-1] - assigned_count) / remaining_bins
            )
            index = max(start, int(cumulative_counts.searchsorted(target_count)))
            is_previous_nearer = (
                index > start
                and target_count - cumulative_counts[index - 1]
                <= cumulative_counts[index] - target_count
            )
            cut_indices.append(min(index - is_previous_nearer, len(distinct) - 2))
    return _compute_cuts_after(distinct, cut_indices, is_date)


def compute_entropy_cuts(
    values: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray | None = None,
    is_date: bool = False,
    force_cut: bool = False,
) -> np.ndarray:
    """Return Fayyad and Irani's (1993) cuts: split recursively while the MDL criterion accepts.

    `classes` are codes that start at 0. If no cut is accepted, the result is empty or, with
    `force_cut`, the single best cut.

    >>> compute_entropy_cuts(np.arange(20.0), np.repeat([0, 1], 10)).tolist()
    [9.5]
    """
    distinct, cells = _count_value_classes(values, classes, weights)
    cut_indices: list[int] = []
    pending = [cells]
    while pending:
        cells = pending.pop()
        left_size = _find_best_split(cells)
        is_accepted = left_size and _is_mdl_accepted(cells, left_size)
        if is_accepted or (left_size and force_cut and not cut_indices):
            cut_indices.append(int(cells[0][left_size - 1]))
        if is_accepted:
            pending += [tuple(a[:left_size] for a in cells), tuple(a[left_size:] for a in cells)]
    return _compute_cuts_after(distinct, sorted(cut_indices), is_date)


def assign_bins(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Return each value's bin index as a float category code, with NaN for a missing value."""
    return np.where(np.isnan(values), np.nan, np.searchsorted(cuts, values))


def format_interval_names(cuts: np.ndarray, attribute: Attribute | None = None) -> tuple[str, ...]:
    """Return a name for each bin. The cuts are formatted as dates if `attribute` is a date.

    >>> format_interval_names(np.array([2.5, 27]))
    ('up to 2.5', '2.5 to 27', 'over 27')
    """
    edges = [(attribute or Attribute("x", NUMBER)).decode(cut) for cut in cuts.tolist()]
    if not edges:
        return ("any",)
    return (f"up to {edges[0]}", *(f"{a} to {b}" for a, b in pairwise(edges)), f"over {edges[-1]}")


def build_binned_attribute(attribute: Attribute, cuts: np.ndarray) -> Attribute:
    """Return `attribute` as a categorical attribute with one category per bin."""
    return Attribute(
        attribute.name, CATEGORY, format_interval_names(cuts, attribute), attribute.label
    )


def _compute_cuts_after(distinct: np.ndarray, cut_indices: list[int], is_date: bool) -> np.ndarray:
    lower_indices = np.array(cut_indices, np.intp)
    return compute_short_thresholds(distinct[lower_indices], distinct[lower_indices + 1], is_date)


def _count_value_classes(
    values: np.ndarray, classes: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, ValueClassCounts]:
    """Return the sorted distinct non-missing `values`, and their weights by class."""
    is_present = ~np.isnan(values) if weights is None else ~np.isnan(values) & (weights > 0)
    distinct, ranks = np.unique(values[is_present], return_inverse=True)
    class_count = int(classes.max(initial=0)) + 1
    pairs, cells = np.unique(ranks * class_count + classes[is_present], return_inverse=True)
    totals = np.bincount(cells, None if weights is None else weights[is_present]).astype(float)
    return distinct, (
        pairs // class_count,
        (pairs % class_count).astype(np.min_scalar_type(class_count)),
        totals,
    )


def _find_best_split(cells: ValueClassCounts) -> int:
    """Return the number of `cells` left of the cut with the highest gain, or 0 if none exists."""
    ranks, classes, weights = cells
    ends = np.flatnonzero(np.diff(ranks))
    if not len(ends):
        return 0
    left = compute_prefix_entropies(classes, weights)
    right = compute_prefix_entropies(classes[::-1], weights[::-1])[::-1]
    bits = left[ends] + right[ends + 1]
    return int(ends[np.argmax(bits <= bits.min() + 1e-9 * left[-1])]) + 1  # ties go to the first


def _is_mdl_accepted(cells: ValueClassCounts, left_size: int) -> bool:
    _, classes, weights = cells
    total_counts = np.bincount(classes, weights)
    left_counts = np.bincount(classes[:left_size], weights[:left_size], len(total_counts))
    parts = np.array([total_counts, left_counts, total_counts - left_counts])
    bits = compute_total_entropy(parts)
    sizes = parts.sum(axis=1)
    class_counts = (parts > 1e-9).sum(axis=1)
    signs = np.array([1, -1, -1])
    label_set_cost = (
        class_counts[0] * np.log2(3) + np.log2(1 - 2 * 3.0 ** -class_counts[0])
        if class_counts[0] > 1
        else np.inf
    )
    cost = np.log2(max(sizes[0] - 1, 1)) + label_set_cost - signs @ (class_counts * bits / sizes)
    return bool(signs @ bits > cost)
