"""Distances between the rows of tables, with categories and missing values."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from symml.data.column_statistics import ColumnStatistics
from symml.data.table import Table
from symml.errors import ModelError
from symml.jit.decorators import kernel, subkernel

METRICS = ("auto", "euclidean", "manhattan", "minkowski", "chebyshev", "hamming", "mixed")
MINKOWSKI_EXPONENTS = {
    "euclidean": 2,
    "manhattan": 1,
    "chebyshev": np.inf,
    "hamming": 1,
    "mixed": 1,
}
TILE_SIZE = 256


@dataclass(frozen=True, eq=False)
class DistanceMetric:
    """A distance metric, with column scales fitted to training data.

    Two categories differ by 0 or 1. The Minkowski family sums powers of the differences, and a
    missing value differs from a present one by the column's standard deviation (1 for a category).
    `hamming` is the fraction of columns that differ. `mixed` is Gower's (1971) distance: the mean
    range-normalized difference over the columns present in both rows, or 1 if there is none.

    >>> from symml.data.frames import as_table
    >>> table = as_table([[0, 0], [3, 4]])
    >>> DistanceMetric.fit(table).compute_pairwise(table).tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    """

    name: str
    p: float
    column_scales: np.ndarray  # multiplies each difference; 0 for a column compared by equality
    missing_differences: np.ndarray  # between a missing value and a present one

    @classmethod
    def fit(
        cls,
        table: Table,
        name: str = "auto",
        p: float = 2,
        scale: str | None = None,
        weights: np.ndarray | None = None,
    ) -> DistanceMetric:
        """Fit the metric `name` to `table`. "auto" is "euclidean" for numeric data, else "mixed".

        `scale` ("standard" or "range") normalizes the columns for the Minkowski family.
        """
        if name not in METRICS:
            raise ModelError(f"unknown metric {name!r}", fix=f"choose from {', '.join(METRICS)}")
        if not (isinstance(p, Real) and p >= 1):
            raise ModelError(f"p must be a number in [1, inf], got {p!r}")
        is_ordered = np.array([attribute.is_ordered for attribute in table.attributes], bool)
        if name == "hamming":
            is_ordered[:] = False
        elif name == "auto":
            name = "euclidean" if is_ordered.all() else "mixed"
        statistics = ColumnStatistics.from_values(table.values, weights)
        column_scales = is_ordered / statistics.compute_divisors(
            "range" if name == "mixed" else scale
        )
        missing_differences = np.where(
            is_ordered, statistics.standard_deviation * column_scales, 1.0
        )
        return cls(
            name, float(MINKOWSKI_EXPONENTS.get(name, p)), column_scales, missing_differences
        )

    def has_valid_state(self) -> bool:
        return (
            self.column_scales.shape
            == self.missing_differences.shape
            == (len(self.missing_differences),)
        )

    def compute_pairwise(
        self, queries: Table | np.ndarray, references: Table | np.ndarray | None = None
    ) -> np.ndarray:
        """Return the distance from each row of `queries` to each row of `references`.

        `references` defaults to `queries`. An array holds encoded values, as `Table.values` does.
        """
        columns = self.to_column_major(queries if references is None else references)
        return self.to_distances(self.compute_reduced_distances(queries, columns))

    @staticmethod
    def to_column_major(references: Table | np.ndarray) -> np.ndarray:
        """Return `references` transposed, as the `columns` of `compute_reduced_distances`."""
        values = references.values if isinstance(references, Table) else references
        return np.array(values.T, np.float64, order="C")

    def compute_reduced_distances(
        self, queries: Table | np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        """Return values that sort like the distances; `to_distances` converts them."""
        rows = np.array(
            queries.values if isinstance(queries, Table) else queries, np.float64, order="C"
        )
        if rows.shape[1:] != self.column_scales.shape or len(columns) != len(self.column_scales):
            raise ModelError(f"this distance needs rows of {len(self.column_scales)} columns")
        reduced_distances = np.zeros((len(rows), columns.shape[1]))
        present_counts = np.zeros(TILE_SIZE)
        _accumulate_distances(
            rows,
            columns,
            self.column_scales,
            self.missing_differences,
            self.p,
            self.name == "mixed",
            present_counts,
            reduced_distances,
        )
        return reduced_distances

    def to_distances(self, reduced_distances: np.ndarray) -> np.ndarray:
        """Convert `reduced_distances` to distances, in place."""
        if self.name == "hamming":
            reduced_distances /= max(1, len(self.column_scales))
        elif 1 < self.p < np.inf:
            reduced_distances **= 1 / self.p
        return reduced_distances


@subkernel
def _compute_difference(
    x: float, y: float, column_scale: float, missing_difference: float
) -> float:
    """Return the scaled difference of `x` and `y`. `x` must not be missing."""
    if column_scale == 0:
        return 1.0 if x != y else 0.0
    return abs(x - y) * column_scale if y == y else missing_difference


@subkernel
def _accumulate_column(
    x: float,
    reference_values: np.ndarray,
    column_scale: float,
    missing_difference: float,
    p: float,
    out: np.ndarray,
) -> None:
    if x != x:
        missing_term = missing_difference if p == np.inf else missing_difference**p
        for i in range(len(out)):
            difference = missing_term if reference_values[i] == reference_values[i] else 0.0
            out[i] = max(out[i], difference) if p == np.inf else out[i] + difference
    elif p == 2:
        for i in range(len(out)):
            difference = _compute_difference(
                x, reference_values[i], column_scale, missing_difference
            )
            out[i] += difference * difference
    elif p == 1:
        for i in range(len(out)):
            out[i] += _compute_difference(x, reference_values[i], column_scale, missing_difference)
    else:
        for i in range(len(out)):
            difference = _compute_difference(
                x, reference_values[i], column_scale, missing_difference
            )
            out[i] = max(out[i], difference) if p == np.inf else out[i] + difference**p


@kernel(_nrt=False)
def _accumulate_distances(
    rows: np.ndarray,
    columns: np.ndarray,
    column_scales: np.ndarray,
    missing_differences: np.ndarray,
    p: float,
    is_gower: bool,
    present_counts: np.ndarray,
    reduced_distances: np.ndarray,
) -> None:
    """Fill `reduced_distances`, `TILE_SIZE` reference rows at a time for cache locality."""
    for start in range(0, columns.shape[1], TILE_SIZE):
        for row_index in range(len(rows)):
            out = reduced_distances[row_index, start : start + TILE_SIZE]
            for j in range(len(columns)):
                x = rows[row_index, j]
                reference_values = columns[j, start : start + TILE_SIZE]
                column_scale = column_scales[j]
                if not is_gower:
                    _accumulate_column(
                        x, reference_values, column_scale, missing_differences[j], p, out
                    )
                elif x == x:
                    for i in range(len(out)):
                        is_present = reference_values[i] == reference_values[i]
                        out[i] += (
                            _compute_difference(x, reference_values[i], column_scale, 0.0)
                            if is_present
                            else 0.0
                        )
                        present_counts[i] += 1.0 if is_present else 0.0
            if is_gower:
                for i in range(len(out)):
                    out[i] = out[i] / present_counts[i] if present_counts[i] else 1.0
                    present_counts[i] = 0.0
