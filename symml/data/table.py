"""The encoded table that every table reader returns and every table learner accepts."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
lazy from numpy.typing import DTypeLike

from symml.errors import DataError, suggest_name
from symml.logic.schema import NUMBER, Attribute
from symml.logic.terms import Constant

FLAG_SAMPLE_SIZE = 64  # the rows that rule out most columns before all rows are tested
IDENTIFIER_HEADER = re.compile(
    r"(?i:^(index|row[ _]?(id|names|no|num|number)?|s[lr]?\.? ?no\.?|no\.|nr\.|#)|(^|[\W_])id)$"
    r"|[a-z](Id|ID)$|^(No|Nr)$"
    r"|^(column1|Unnamed: 0(\.\d+)?|\.\.\.1|__index_level_0__)$"  # an index that pandas or R wrote
)

type RowIndex = int | np.integer | slice | Sequence[int] | np.ndarray
"""One row index, a slice, a boolean mask or several row indices."""


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """A table of examples, with every value encoded as a float64.

    Create one with `read_table` or `symml.data.frames.as_table`. Indexing selects rows.

    Parameters
    ----------
    attributes : tuple of Attribute
        The name, type and categories of each column.
    values : ndarray of shape (row_count, column_count)
        Numbers, dates as seconds since 1970, and category indices, with NaN for a missing value
        and no infinity, in either memory order. It may be the caller's array, so symml never
        modifies it.

    Examples
    --------
    >>> from symml.data.frames import as_table
    >>> table = as_table({"age": [30, 41], "job": ["cook", "pilot"]})
    >>> table.drop(["age"])
    <Table of 2 rows: job>
    >>> table.row(1)
    {'age': 41, 'job': 'pilot'}
    """

    attributes: tuple[Attribute, ...]
    values: np.ndarray
    ndim = 2

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        headers = ", ".join(attribute.column for attribute in self.attributes)
        return f"<Table of {len(self)} rows: {headers}>"

    def __getitem__(self, rows: RowIndex) -> Table:
        """Return the rows selected by an index, a slice, a boolean mask or an index array."""
        return Table(self.attributes, np.atleast_2d(self.values[rows]))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype=dtype, copy=copy)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of rows and the number of columns."""
        return self.values.shape

    def detect_flags(self) -> tuple[Attribute, ...]:
        """Return the attributes, with `is_flag` set for the plain numbers that are 0 or 1."""

        def is_binary(codes: np.ndarray) -> bool:
            return bool(((codes == 0) | (codes == 1) | np.isnan(codes)).all())

        return tuple(
            replace(attribute, is_flag=is_binary(codes[:FLAG_SAMPLE_SIZE]) and is_binary(codes))
            if attribute.kind == NUMBER and not attribute.definition
            else attribute
            for attribute, codes in zip(self.attributes, self.values.T, strict=True)
        )

    def get_column_index(self, column: str) -> int:
        """Return the index of a column.

        Parameters
        ----------
        column : str
            A header or, if no header matches, an attribute name.

        Returns
        -------
        int
            The zero-based column index.

        Raises
        ------
        DataError
            If there is no such column.
        """
        headers = [attribute.column for attribute in self.attributes]
        for names in (headers, [attribute.name for attribute in self.attributes]):
            if column in names:
                return names.index(column)
        fix = suggest_name(column, headers) or f"choose from {', '.join(headers[:20])}"
        raise DataError(f"there is no column {column}", fix=fix)

    def select_columns(self, indices: Sequence[int]) -> Table:
        """Select columns by index.

        Parameters
        ----------
        indices : sequence of int
            The zero-based column indices, in the order of the result.

        Returns
        -------
        Table
            A new table with these columns.
        """
        return Table(tuple(self.attributes[j] for j in indices), self.values[:, list(indices)])

    def drop(self, columns: Iterable[str]) -> Table:
        """Remove columns by name.

        Parameters
        ----------
        columns : iterable of str
            Headers or attribute names.

        Returns
        -------
        Table
            A new table with the remaining columns.

        Raises
        ------
        DataError
            If a column does not exist.
        """
        dropped_indices = {self.get_column_index(column) for column in columns}
        return self.select_columns(
            [j for j in range(len(self.attributes)) if j not in dropped_indices]
        )

    def row(self, index: int) -> dict[str, Constant]:
        """Decode one row.

        Parameters
        ----------
        index : int
            The zero-based row index.

        Returns
        -------
        dict
            The values by attribute name. Missing values are omitted.
        """
        cells = zip(self.attributes, self.values[index].tolist(), strict=True)
        return {attribute.name: attribute.decode(code) for attribute, code in cells if code == code}
