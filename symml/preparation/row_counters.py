"""Detection of columns that number the rows, which leak the label in a sorted file."""

import re
from dataclasses import dataclass, fields

import numpy as np

from symml.data.table import IDENTIFIER_HEADER, Table
from symml.logic.schema import NUMBER, Attribute

MIN_CONSECUTIVE_ROWS = 10
MIN_UNORDERED_ROWS = 30
MIN_DISTINCT_FRACTION = 0.95
MAX_COPY_COUNT = 5
PREVIEW_ROW_COUNT = 64
YEAR_HEADER = re.compile(r"year|(^|[\W_])yr", re.IGNORECASE)
YEAR_RANGE = (1500, 2200)


@dataclass(frozen=True, slots=True, repr=False)
class RowCounter(Attribute):
    """An attribute that numbers the rows of the full table, which a subset may not reveal."""


def find_row_counters(table: Table) -> list[int]:
    """Return the indices of the row counters.

    A column is a row counter if its header names an id and its integers are distinct. With any
    other header it must be mostly consecutive, and must not be the only column to learn from.

    >>> from symml.data.frames import as_table
    >>> find_row_counters(as_table({"record": range(50), "age": [20 + i // 2 for i in range(50)]}))
    [0]
    """
    has_fractions = (table.values[:PREVIEW_ROW_COUNT] % 1 > 0).any(axis=0).tolist()
    declared, inferred = [], []
    for index, attribute in enumerate(table.attributes):
        if isinstance(attribute, RowCounter):
            declared.append(index)
        elif attribute.kind == NUMBER and not has_fractions[index]:
            if _is_named_identifier(attribute, table.values[:, index]):
                declared.append(index)
            elif _is_consecutive(table, index):
                inferred.append(index)
    if len(declared) + len(inferred) == table.shape[1]:
        return declared
    return sorted(declared + inferred)


def mark_row_counters(table: Table) -> Table:
    """Return the table with its row counters as `RowCounter`, so that every subset omits them."""
    attributes = list(table.attributes)
    for index in find_row_counters(table):
        values = {
            field.name: getattr(attributes[index], field.name)
            for field in fields(Attribute)
            if field.init
        }
        attributes[index] = RowCounter(**values)
    return Table(tuple(attributes), table.values)


def _is_named_identifier(attribute: Attribute, values: np.ndarray) -> bool:
    if not IDENTIFIER_HEADER.search(attribute.column):
        return False
    return not (values % 1 != 0).any() and len(np.unique(values)) == len(values)


def _is_consecutive(table: Table, index: int) -> bool:
    """Return whether a column has distinct integers, at least half with their successor present.

    Measurements this dense would repeat, whether or not they are sorted. The test ignores
    row order, so it also holds after shuffling and after a split.
    """
    values = np.sort(table.values[:, index])
    values = values[: np.searchsorted(values, np.nan)]
    if len(values) < max(MIN_CONSECUTIVE_ROWS, MIN_DISTINCT_FRACTION * len(table)):
        return False
    steps = values[1:] - values[:-1]
    distinct_count = 1 + np.count_nonzero(steps)
    if distinct_count * MAX_COPY_COUNT < len(values) or _is_year(table.attributes[index], values):
        return False
    if 2 * np.count_nonzero(steps == 1) < distinct_count - 1 or (values % 1).any():
        return False
    if distinct_count < MIN_UNORDERED_ROWS:
        row_steps = np.diff(table.values[:, index])
        return bool((row_steps == 1).all() or (row_steps == -1).all())
    if distinct_count >= MIN_DISTINCT_FRACTION * len(values):
        return True
    return _has_repeats_only_in_copies(table, index)


def _is_year(attribute: Attribute, sorted_values: np.ndarray) -> bool:
    in_range = YEAR_RANGE[0] <= sorted_values[0] and sorted_values[-1] <= YEAR_RANGE[1]
    return bool(in_range and YEAR_HEADER.search(attribute.column))


def _has_repeats_only_in_copies(table: Table, index: int) -> bool:
    """Return whether rows that share a value in column `index` are equal in every column."""
    order = table.values[:, index].argsort()
    repeats = np.flatnonzero(np.diff(table.values[order, index]) == 0)
    return all(
        np.array_equal(table.values[order[rows]], table.values[order[rows + 1]], equal_nan=True)
        for rows in np.split(repeats, [PREVIEW_ROW_COUNT])
    )
