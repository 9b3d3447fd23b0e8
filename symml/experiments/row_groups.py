"""The groups of rows by which `score --by` breaks its results down."""

import numpy as np

from symml.data.dataset import Dataset, Labels, is_database_examples
from symml.data.frames import as_table
from symml.errors import DataError
from symml.learners.evaluation import convert_if_tabular
from symml.logic.schema import Attribute

MAX_DISTINCT_NUMBERS = 30  # a number or date column with more values is divided into ranges
RANGE_COUNT = 5
MISSING_GROUP = "(missing)"


def find_row_groups(X: Dataset, by: Labels, row_count: int) -> dict[str, np.ndarray]:
    """Return the row indices of each group, by its name. `by` is a column of `X`, or its values."""
    if is_database_examples(X) and isinstance(by, str) and by in X.columns:
        by = X.columns[by].to_cells()
    table = convert_if_tabular(X) if isinstance(by, str) else as_table({"by": by})
    if table is None:
        raise DataError(f"there is no column {by}, as the data is not a table")
    if len(table) != row_count:
        raise DataError(f"there are {row_count} rows, but by has {len(table)} values")
    index = table.get_column_index(by) if isinstance(by, str) else 0
    attribute, values = table.attributes[index], table.values[:, index]
    order = np.argsort(values, kind="stable")
    present_rows, missing_rows = np.split(order, [np.count_nonzero(~np.isnan(values))])
    starts = _find_group_starts(values[present_rows], attribute)
    groups = {
        _format_range(attribute, *values[row_indices[[0, -1]]]): row_indices
        for row_indices in np.split(present_rows, starts)[1:]
    }
    return groups | {MISSING_GROUP: missing_rows} if len(missing_rows) else groups


def _find_group_starts(sorted_values: np.ndarray, attribute: Attribute) -> np.ndarray:
    starts = np.unique(sorted_values, return_index=True)[1]
    if not attribute.is_ordered or len(starts) <= MAX_DISTINCT_NUMBERS:
        return starts
    quantiles = sorted_values[np.arange(RANGE_COUNT) * len(sorted_values) // RANGE_COUNT]
    return np.unique(sorted_values.searchsorted(quantiles))


def _format_range(attribute: Attribute, low: float, high: float) -> str:
    return " to ".join(str(attribute.decode(code)) for code in dict.fromkeys([low, high]))
