"""A test of whether any single column predicts the target, independent of any fitted model."""

import numpy as np

from symml.data.table import Table
from symml.measures.split_significance import compute_class_evidence
from symml.models.labels import count_by_group

QUARTILES = (0.25, 0.5, 0.75)
MAX_CELL_COUNT = 2**20  # a column with a larger contingency table is skipped
ROUNDING_TOLERANCE = 1e-9


def compute_column_evidence(table: Table, y: np.ndarray, observation_counts: np.ndarray) -> float:
    """Return the evidence of the most informative column, minus the log of the column count.

    The subtraction corrects for multiple comparisons. `y` holds class codes or numeric targets.
    Numeric columns and targets are binned at their quartiles.
    """
    class_codes = y if y.dtype.kind in "iu" else _bin_at_quartiles(y, observation_counts)
    class_totals = np.bincount(class_codes, observation_counts)
    best_evidence = -np.inf
    for attribute, values in zip(table.attributes, table.values.T, strict=True):
        codes = _bin_at_quartiles(values, observation_counts) if attribute.is_ordered else values
        codes = np.fmax(codes, -1).astype(np.intp) + 1  # a missing category gets code 0
        shape = (codes.max() + 1, len(class_totals))
        if shape[0] * shape[1] <= MAX_CELL_COUNT:
            counts = count_by_group(codes, class_codes, shape, observation_counts)
            evidence = compute_class_evidence(np.tile(class_totals, (len(counts), 1)), counts)
            evidence[counts.sum(axis=1).argmax()] = 0  # implied by the other values' counts
            best_evidence = max(best_evidence, evidence @ counts.any(axis=1))
    return float(best_evidence - np.log(max(table.shape[1], 1)))


def _bin_at_quartiles(values: np.ndarray, observation_counts: np.ndarray) -> np.ndarray:
    """Return each value's quartile from 0 to 3, or 4 if it is missing."""
    order = values.argsort()
    cumulative_counts = np.cumsum((observation_counts * ~np.isnan(values))[order])
    quartile_counts = cumulative_counts[-1] * np.array(QUARTILES) - ROUNDING_TOLERANCE
    cut_points = values[order[cumulative_counts.searchsorted(quartile_counts)]]
    return np.where(np.isnan(values), len(cut_points) + 1, cut_points.searchsorted(values))
