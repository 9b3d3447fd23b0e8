"""Encoding of tables as numeric matrices, for learners that require numeric input."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
lazy from numpy.typing import DTypeLike
lazy from scipy.sparse import csr_array, hstack

from symml.data.column_statistics import ColumnStatistics, iter_row_blocks
from symml.data.table import Table
from symml.logic.schema import Attribute
from symml.progress import log_note

MAX_CATEGORY_COUNT = 256
MIN_IDENTIFIER_COUNT = 10
CONSTANT_COLUMN_SCALE = 1e100  # scales any value to nearly 0, and is invertible, unlike infinity
MAX_FLOAT32_MAGNITUDE = 1e12  # sums of squares of such values still fit a float32


@dataclass(frozen=True, eq=False)
class MatrixEncoder:
    """Encodes a table as its number and date columns, followed by one column per indicator.

    Numbers are centred and scaled in float64, so the result is safe in float32. A missing number
    becomes the mean. There is a 0/1 indicator for each training category, and for each column that
    had missing values in training. An unseen category sets no indicator.

    >>> from symml.data.frames import as_table
    >>> table = as_table({"age": [20, 40, None], "job": ["cook", "vet", "cook"]})
    >>> encoder = MatrixEncoder.fit(table)
    >>> encoder.feature_names, encoder.transform(table)[0].tolist()
    (['age', 'age is missing', 'job = cook', 'job = vet'], [-1.0, 0.0, 1.0, 0.0])
    """

    attributes: tuple[Attribute, ...]
    numeric_indices: np.ndarray  # the table indices of the numeric columns
    centre: np.ndarray  # `centre`, `scale` and `mean` have one entry per numeric column
    scale: np.ndarray
    mean: np.ndarray
    indicators: np.ndarray  # rows of (table index, category code or -1 for missing)

    @classmethod
    def fit(
        cls,
        table: Table,
        weights: np.ndarray | None = None,
        scale: str | None = "standard",
        centre: bool = True,
        max_categories: int | None = MAX_CATEGORY_COUNT,
        keep_constant: bool = True,
    ) -> MatrixEncoder:
        """Fit to the rows with positive `weights`. `scale` is "standard", "range" or None.

        Categories beyond the `max_categories` most frequent are treated as unseen, and so are
        singleton categories in an identifier column. If `keep_constant` is false, an all-missing
        column is dropped, and a scaled constant column is encoded as 0.
        """
        weights = np.ones(len(table)) if weights is None else weights
        moments = ColumnStatistics.from_values(table.values, weights)
        indicators = []
        is_numeric = np.array([attribute.is_ordered for attribute in table.attributes], bool)
        for j in range(table.shape[1]):
            if (
                not keep_constant
                and moments.has_missing[j]
                and np.isnan(table.values[weights > 0, j]).all()
            ):
                is_numeric[j] = False
                continue
            if not is_numeric[j]:
                codes = _select_frequent_codes(table, j, weights, max_categories)
                indicators += [(j, code) for code in codes]
            if moments.has_missing[j]:
                indicators.append((j, -1))
        numeric_indices = np.flatnonzero(is_numeric)
        mean = moments.mean[numeric_indices]
        divisors = moments.compute_divisors(scale)[numeric_indices]
        if scale and not keep_constant:
            divisors[moments.standard_deviation[numeric_indices] == 0] = CONSTANT_COLUMN_SCALE
        pairs = np.array(indicators, np.intp).reshape(-1, 2)
        return cls(table.attributes, numeric_indices, mean * centre, divisors, mean, pairs)

    def has_valid_state(self) -> bool:
        """Return whether the arrays are consistent with each other and with `attributes`."""
        sizes = np.array([len(attribute.categories) for attribute in self.attributes], int)
        column_indices, codes = self.indicators.T
        return (
            {array.shape for array in (self.centre, self.scale, self.mean)}
            == {self.numeric_indices.shape}
            and bool(np.isin(self.source_indices, range(len(sizes))).all())
            and bool(((codes >= -1) & (codes < sizes[column_indices])).all())
        )

    @property
    def feature_count(self) -> int:
        return len(self.numeric_indices) + len(self.indicators)

    @property
    def source_indices(self) -> np.ndarray:
        """The index of the table column from which each matrix column is derived."""
        return np.concatenate([self.numeric_indices, self.indicators[:, 0]])

    @property
    def feature_names(self) -> list[str]:
        """The name of each matrix column."""
        indicators = [(self.attributes[j], code) for j, code in self.indicators.tolist()]
        return [self.attributes[j].name for j in self.numeric_indices] + [
            f"{attribute.name} is missing"
            if code < 0
            else f"{attribute.name} = {attribute.categories[code]}"
            for attribute, code in indicators
        ]

    def transform(self, table: Table, dtype: DTypeLike = np.float64) -> np.ndarray:
        """Encode `table`, which has the training columns, as a dense matrix in C order."""
        matrix = np.zeros((len(table), self.feature_count), dtype)
        self._write_numbers(table, matrix[:, : len(self.numeric_indices)])
        for rows, columns in self._iter_active_indicators(table):
            matrix[rows, len(self.numeric_indices) + columns] = 1
        return matrix

    def transform_sparse(self, table: Table, dtype: DTypeLike = np.float64) -> csr_array:
        """Encode `table` as `transform` does, but as a CSR array."""
        numbers = np.empty((len(table), len(self.numeric_indices)), dtype)
        self._write_numbers(table, numbers)
        cells = np.hstack([np.empty((2, 0), np.int32), *self._iter_active_indicators(table)])
        indicators = csr_array(
            (np.ones(cells.shape[1], dtype), cells), (len(table), len(self.indicators))
        )
        return hstack([csr_array(numbers), indicators], format="csr")

    def restore_numeric_columns(self, matrix: np.ndarray) -> np.ndarray:
        """Return the numeric columns of `matrix` in their original units."""
        return matrix[..., : len(self.numeric_indices)] * self.scale + self.centre

    def _write_numbers(self, table: Table, out: np.ndarray) -> None:
        columns = (
            slice(None) if len(self.numeric_indices) == table.shape[1] else self.numeric_indices
        )
        for rows in iter_row_blocks(*out.shape):
            block = table.values[rows, columns] - self.centre
            np.copyto(block, self.mean - self.centre, where=np.isnan(block))
            block /= self.scale
            if out.dtype != np.float64:
                block.clip(-MAX_FLOAT32_MAGNITUDE, MAX_FLOAT32_MAGNITUDE, out=block)
            out[rows] = block

    def _iter_active_indicators(self, table: Table) -> Iterator[np.ndarray]:
        """Yield a (2, n) array of row indices and active indicator indices for each column."""
        for j in np.unique(self.indicators[:, 0]):
            column_indicators = np.flatnonzero(self.indicators[:, 0] == j)
            values = table.values[:, j]
            unseen_code = len(self.attributes[j].categories)
            indicator_by_code = np.full(unseen_code + 2, -1)
            indicator_by_code[self.indicators[column_indicators, 1]] = column_indicators
            active_indicators = indicator_by_code[
                np.where(np.isnan(values), -1, values.clip(0, unseen_code)).astype(np.intp)
            ]
            rows = np.flatnonzero(active_indicators >= 0)
            yield np.array([rows, active_indicators[rows]], np.int32)


def is_identifier_column(table: Table, column_index: int) -> bool:
    """Return whether at least half of the rows have a unique category in the column."""
    if len(table.attributes[column_index].categories) < MIN_IDENTIFIER_COUNT:
        return False
    counts = np.bincount(
        table.values[table.values[:, column_index] >= 0, column_index].astype(np.intp)
    )
    return bool(np.count_nonzero(counts == 1) >= max(MIN_IDENTIFIER_COUNT, counts.sum() / 2))


def _select_frequent_codes(
    table: Table, column_index: int, weights: np.ndarray, max_count: int | None
) -> list[int]:
    """Return the sorted codes of up to `max_count` most frequent categories. Ties go to the first.

    Singleton categories in an identifier column are excluded.
    """
    is_present = ~np.isnan(table.values[:, column_index])
    codes = table.values[is_present, column_index].astype(np.intp)
    counts = np.bincount(codes, weights[is_present])
    category_count = np.count_nonzero(counts)
    if is_identifier_column(table, column_index):
        counts[np.bincount(codes) == 1] = 0
    codes_by_frequency = np.argsort(-counts, kind="stable")[:max_count]
    selected_codes = np.sort(codes_by_frequency[counts[codes_by_frequency] > 0]).tolist()
    if len(selected_codes) < category_count:
        if selected_codes:
            outcome_text = f"only the {len(selected_codes)} most frequent are encoded"
        else:
            outcome_text = "it is left out"
        column = table.attributes[column_index].column
        log_note(f"{column} has {category_count:,} categories, so {outcome_text}")
    return selected_codes
