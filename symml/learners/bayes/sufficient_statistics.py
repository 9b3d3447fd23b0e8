"""Sufficient statistics of naive Bayes. They have one row per class, and accumulate by batch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from symml.data.table import Table
from symml.logic.schema import CATEGORY
from symml.models.naive_bayes.model import iter_row_blocks
from symml.models.naive_bayes.word_counts import (
    WORDS,
    build_count_matrix,
    build_word_matrix,
    tokenize_column,
)
from symml.models.probability_tables import normalize_counts
from symml.models.random_variables import Variable
lazy from symml.models.naive_bayes.kernels import compute_class_totals

MAX_MAGNITUDE = 1e150  # values are clipped to this, so that their squares stay finite


@dataclass(frozen=True)
class TrainingBatch:
    """Rows with their class codes `y` and weights. `column_indices` is keyed by header."""

    rows: Any
    y: np.ndarray
    weights: np.ndarray
    n_classes: int
    column_indices: dict[str, int]

    def compute_class_indicators(self, rows: slice = slice(None)) -> np.ndarray:
        """Return an (n_classes, n_rows) one-hot matrix of the classes, scaled by the weights."""
        return (self.y[rows] == np.arange(self.n_classes)[:, None]) * self.weights[rows]


@dataclass(frozen=True)
class FrequencyStatistics:
    """Weighted counts of a column's categories or words, of shape (n_classes, n_values)."""

    variable: Variable
    totals: Any = None

    def accumulate_batch(self, batch: TrainingBatch) -> FrequencyStatistics:
        count_values = (
            self._count_categories if self.variable.kind == CATEGORY else self._count_words
        )
        variable, totals = count_values(batch)
        if self.totals is not None:
            totals[:, : self.totals.shape[1]] += self.totals
        return FrequencyStatistics(variable, totals)

    def _count_categories(self, batch: TrainingBatch) -> tuple[Variable, np.ndarray]:
        column_index = batch.column_indices[self.variable.name]
        categories = batch.rows.attributes[column_index].categories
        category_count = len(categories)
        # fmin maps a missing value (NaN) to an extra code, whose count is discarded below.
        codes = np.fmin(batch.rows.values[:, column_index], category_count).astype(np.intp)
        cell_indices = codes + batch.y * (category_count + 1)
        flat_counts = np.bincount(
            cell_indices, batch.weights, batch.n_classes * (category_count + 1)
        )
        totals = flat_counts.reshape(batch.n_classes, -1)[:, :category_count]
        return replace(self.variable, values=categories), totals

    def _count_words(self, batch: TrainingBatch) -> tuple[Variable, np.ndarray]:
        variable, matrix = self.variable, batch.rows
        if variable.kind == WORDS:
            documents = tokenize_column(batch.rows, batch.column_indices[variable.name])
            new_words = set().union(*documents).difference(variable.values)
            variable = replace(variable, values=(*variable.values, *sorted(new_words)))
            matrix = build_word_matrix(variable, documents)
        elif isinstance(batch.rows, Table):
            count_matrix = build_count_matrix(variable, batch.rows, batch.column_indices)
            return variable, batch.compute_class_indicators() @ count_matrix
        return variable, compute_class_totals(matrix, batch.y, batch.weights, batch.n_classes)

    def estimate_distributions(
        self, alpha: float, var_smoothing: float
    ) -> Iterator[tuple[Variable, np.ndarray]]:
        if self.variable.values:
            yield self.variable, normalize_counts(self.totals + alpha)
        else:  # nothing has been seen yet
            yield replace(self.variable, values=("any",)), np.ones((len(self.totals), 1))


@dataclass(frozen=True)
class GaussianStatistics:
    """Moments of numeric columns about `center`.

    `totals` has shape (n_classes, 3, n_columns): the weight, the sum and the sum of squares.
    """

    variables: tuple[Variable, ...]
    totals: Any = None
    center: Any = None

    def accumulate_batch(self, batch: TrainingBatch) -> GaussianStatistics:
        column_indices = [batch.column_indices[variable.name] for variable in self.variables]
        totals = np.zeros((batch.n_classes, 3, len(column_indices)))
        center = np.full(len(column_indices), np.nan) if self.center is None else self.center.copy()
        for rows, block in iter_row_blocks(batch.rows.values, column_indices):
            if np.isnan(center).any():  # a column's center is its first non-missing value
                first_values = block[np.isnan(block).argmin(axis=0), np.arange(len(column_indices))]
                center = np.where(np.isnan(center), first_values, center)
            class_indicators = batch.compute_class_indicators(rows)
            centered = block - center
            sums = class_indicators @ centered
            if np.isnan(sums).any():
                totals[:, 0] += class_indicators @ ~np.isnan(centered)
                sums = class_indicators @ np.nan_to_num(centered, copy=False)
            else:
                totals[:, 0] += class_indicators.sum(axis=1, keepdims=True)
            totals[:, 1] += sums
            centered.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE, out=centered)
            totals[:, 2] += class_indicators @ np.square(centered, out=centered)
        if self.totals is not None:
            totals += self.totals
        return GaussianStatistics(self.variables, totals, center)

    def estimate_distributions(
        self, alpha: float, var_smoothing: float
    ) -> Iterator[tuple[Variable, np.ndarray]]:
        """Return each column's class means and deviations. An empty class gets the pooled ones."""
        pooled_totals = self.totals.sum(axis=0, keepdims=True)
        means, variances = _compute_mean_and_variance(
            np.where(self.totals[:, :1], self.totals, pooled_totals)
        )
        pooled_variance = _compute_mean_and_variance(pooled_totals)[1]
        deviations = np.where(
            pooled_variance > 0, np.sqrt(variances + var_smoothing * pooled_variance), 1
        )
        arrays = np.stack([means + np.nan_to_num(self.center), deviations], axis=2)
        return zip(self.variables, arrays.transpose(1, 0, 2), strict=True)


def _compute_mean_and_variance(totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weight = np.where(totals[:, 0] > 0, totals[:, 0], 1)
    mean = totals[:, 1] / weight
    return mean, np.maximum(
        totals[:, 2] / weight - mean.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE) ** 2, 0
    )
