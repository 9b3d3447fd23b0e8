"""Numerically stable range, mean and standard deviation of each column."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

BLOCK_CELL_COUNT = 2**16


def iter_row_blocks(
    row_count: int, column_count: int, block_cell_count: int = BLOCK_CELL_COUNT
) -> Iterator[slice]:
    """Yield row slices of about `block_cell_count` cells each."""
    block_row_count = max(1, block_cell_count // max(1, column_count))
    return (
        slice(start, min(start + block_row_count, row_count))
        for start in range(0, row_count, block_row_count)
    )


@dataclass(frozen=True, eq=False)
class ColumnStatistics:
    """Per-column statistics. Missing values are ignored; an all-missing column has zeros."""

    minimum: np.ndarray
    maximum: np.ndarray
    mean: np.ndarray
    standard_deviation: np.ndarray
    has_missing: np.ndarray  # whether any value is missing

    @classmethod
    def from_values(cls, values: np.ndarray, weights: np.ndarray | None = None) -> ColumnStatistics:
        """Compute the statistics of the rows of `values` that have positive `weights`.

        >>> values = np.array([[1e9], [1e9 + 2], [np.nan]])
        >>> ColumnStatistics.from_values(values).standard_deviation.tolist()
        [1.0]
        """
        weights = np.ones(len(values)) if weights is None else weights
        if not weights.all():
            values, weights = values[weights > 0], weights[weights > 0]
        minimum = np.nan_to_num(np.fmin.reduce(values))
        maximum = np.nan_to_num(np.fmax.reduce(values))
        # Scaling to [-1, 1] avoids overflow, and cancellation in the variance.
        midrange = minimum / 2 + maximum / 2
        half_range = maximum / 2 - minimum / 2
        missing_weight, weighted_sum, weighted_square_sum = np.zeros((3, values.shape[1]))
        for block in iter_row_blocks(*values.shape):
            scaled = values[block] - midrange
            scaled /= np.where(half_range > 0, half_range, 1)
            if (is_missing := np.isnan(scaled)).any():
                scaled[is_missing] = 0
                missing_weight += weights[block] @ is_missing
            weighted_sum += weights[block] @ scaled
            weighted_square_sum += weights[block] @ np.square(scaled, out=scaled)
        present_weight = (weights.sum() - missing_weight).clip(1e-300)
        scaled_mean = weighted_sum / present_weight
        standard_deviation = half_range * np.sqrt(
            (weighted_square_sum / present_weight - scaled_mean**2).clip(0)
        )
        return cls(
            minimum,
            maximum,
            midrange + half_range * scaled_mean,
            standard_deviation,
            missing_weight > 0,
        )

    def compute_divisors(self, scale: str | None) -> np.ndarray:
        """Return each column's divisor for `scale` ("standard", "range" or None); 1 if constant."""
        divisors = {
            "standard": self.standard_deviation,
            "range": self.maximum - self.minimum,
            None: np.ones_like(self.minimum),
        }
        return np.where(divisors[scale] > 0, divisors[scale], 1.0)
