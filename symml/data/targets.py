"""Splitting a table into features and target."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from numpy.typing import DTypeLike

from symml.data.inference.number_parser import normalize_name
from symml.data.inference.schema_matching import index_by_unique_key
from symml.data.table import RowIndex, Table
from symml.errors import DataError
from symml.logic.schema import NUMBER, Attribute
from symml.logic.terms import Constant
from symml.progress import log_note


@dataclass(frozen=True, eq=False)
class Target:
    """Labels with the metadata of their column, accepted as `y` wherever an array is.

    Attributes
    ----------
    attribute : Attribute
        The target column.
    values : ndarray of shape (row_count,)
        `str` objects for categories and dates, int64 if all are integers, and float64 otherwise.
    source_values : ndarray or None
        The labels before any row selection, or None if there was no selection.
    """

    attribute: Attribute
    values: np.ndarray
    source_values: np.ndarray | None = None

    @property
    def name(self) -> str:
        """The column's header."""
        return self.attribute.column

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: RowIndex) -> Any:
        """Return one label for an index, or a `Target` for a slice, a mask or an index array."""
        selected = self.values[rows]
        if not isinstance(selected, np.ndarray):
            return selected
        source_values = self.values if self.source_values is None else self.source_values
        return Target(self.attribute, selected, source_values)

    def find_absent_classes(self) -> tuple[Constant, ...]:
        """Return the classes that are declared or in `source_values`, but not in `values`."""
        all_classes = self.attribute.categories or (
            () if self.source_values is None else self.source_values.tolist()
        )
        return tuple(sorted(set(all_classes) - set(self.values.tolist()), key=str))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype=dtype, copy=copy)


def split_target(table: Table, target: str | None = None) -> tuple[Table, Target]:
    """Split a table into features and labels, dropping the rows whose label is missing.

    Parameters
    ----------
    table : Table
        The features and the target column.
    target : str, default=None
        The header or attribute name of the target. None selects the last column.

    Returns
    -------
    X : Table
        The other columns.
    y : Target
        The decoded labels.

    Raises
    ------
    DataError
        If the target column does not exist or has only missing values.

    Examples
    --------
    >>> from symml.data.frames import as_table
    >>> X, y = split_target(as_table({"age": [30, 41], "job": ["cook", "pilot"]}))
    >>> X, y.values.tolist()
    (<Table of 2 rows: age>, ['cook', 'pilot'])
    """
    target_index = (
        len(table.attributes) - 1 if target is None else _find_target_index(table, target)
    )
    attribute = table.attributes[target_index]
    has_label = ~np.isnan(table.values[:, target_index])
    if not has_label.any():
        raise DataError(f"the target {attribute.column} has no values", fix="name another target")
    if not has_label.all():
        log_note(
            f"left out {(~has_label).sum()} of {len(table)} rows, which have no {attribute.column}"
        )
        table = table[has_label]
    features = table.select_columns([k for k in range(len(table.attributes)) if k != target_index])
    return features, Target(attribute, _decode_labels(attribute, table.values[:, target_index]))


def _find_target_index(table: Table, target: str) -> int:
    if not any(target in (attribute.column, attribute.name) for attribute in table.attributes):
        headers = (attribute.column for attribute in table.attributes)
        target = index_by_unique_key(headers, normalize_name).get(normalize_name(target), target)
    return table.get_column_index(target)


def _decode_labels(attribute: Attribute, codes: np.ndarray) -> np.ndarray:
    if attribute.kind == NUMBER:
        is_integral = np.all((codes == np.round(codes)) & (np.abs(codes) <= 2**53))
        return codes.astype(np.int64 if is_integral else float)
    unique_codes, inverse = np.unique(codes, return_inverse=True)
    return np.array([attribute.decode(code) for code in unique_codes], object)[inverse]
