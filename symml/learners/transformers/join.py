"""The step that looks up more columns in another table."""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symml.data.dataset import (
    Labels,
    TableLike,
)
from symml.data.frames import as_table
from symml.data.table import Table
from symml.engine.symbol_table import MAX_EXACT_INTEGER
from symml.errors import DataError, ModelError
from symml.learners.base.estimator import ObjectState
from symml.learners.serialization.redaction import TestedValues, collect_all_values
from symml.learners.transformers.base import ColumnSelection, Transformer, resolve_column_indices
from symml.logic.schema import NUMBER, format_category
from symml.progress import log_note
from symml.read_options import ColumnTypes, override_options

type JoinKey = str | tuple[str | None, ...]


class Join(Transformer):
    """Add the columns of another table by a left join. An unmatched row gets missing values.

    A saved model contains the joined columns that it tests.

    Parameters
    ----------
    table : table-like, path or None, default=None
        The lookup table, with one row per key. It is required for `fit`.
    on : str, sequence of str or None, default=None
        The key columns. None means the only column that both tables have.
    to : str, sequence of str or None, default=None
        The key columns in `table`, if their headers differ from `on`.
    types : dict or None, default=None
        The types of the columns of `table`, as in `read_data`.
    sheet : str or None, default=None
        The worksheet to read, if `table` is a workbook.
    encoding : str or None, default=None
        The text encoding, if `table` is a text file.

    Attributes
    ----------
    lookup_table_ : Table
        The non-key columns of `table`, followed by one row of missing values.
    output_sources_ : dict of str to tuple of str
        The source columns of each column that is added or modified.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.
    DataError
        From `fit`, if a key occurs twice in `table`, or no row has a match.

    Examples
    --------
    >>> towns = {"town": ["Ely", "Rye"], "people": [20_000, 4_000]}
    >>> Join(towns).fit_transform({"town": ["Rye"], "age": [30]}).row(0)
    {'town': 'Rye', 'age': 30, 'people': 4000}
    """

    def __init__(
        self,
        table: TableLike | None = None,
        on: ColumnSelection | None = None,
        to: ColumnSelection | None = None,
        types: ColumnTypes = None,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> None:
        self.table, self.on, self.to = table, on, to
        self.types, self.sheet, self.encoding = types, sheet, encoding

    def _fit(self, table: Table, y: Labels | None) -> None:
        if self.table is None:
            raise ModelError("join has no table", fix='write join("towns.csv", on=town)')
        right_table = as_table(override_options(self.table, self.types, self.sheet, self.encoding))
        indices = resolve_column_indices(table, self.on or _find_shared_column(table, right_table))
        keys = [table.attributes[index] for index in indices]
        right_indices = resolve_column_indices(right_table, self.to or [key.column for key in keys])
        if len(right_indices) != len(indices):
            message = f"on names {len(indices)} columns, but to names {len(right_indices)}"
            raise ModelError(message, fix="list the same number of columns in on and to")
        self.key_indices_ = indices[0] if len(indices) == 1 else indices
        self.row_by_key_ = _build_key_index(right_table, right_indices)
        value_columns = right_table.select_columns(
            [j for j in range(right_table.shape[1]) if j not in right_indices]
        )
        joined_attributes = [
            self._create_attributes([attribute.column], replace(attribute, label=""), keys[0])[0]
            for attribute in value_columns.attributes
        ]
        self.output_sources_ = dict.fromkeys(self.output_sources_, tuple(key.name for key in keys))
        self.lookup_table_ = Table(
            tuple(joined_attributes),
            np.vstack([value_columns.values, np.full(len(joined_attributes), np.nan)]),
        )
        headers = " and ".join(key.column for key in keys)
        unmatched_count = int((self._find_matching_rows(table) < 0).sum())
        if unmatched_count == len(table):
            message = f"no {headers} is in the other table"
            raise DataError(message, fix="check that both tables spell the key the same way")
        if unmatched_count:
            log_note(
                f"{unmatched_count} of {len(table)} rows have no match on {headers}, "
                "so they get missing values"
            )

    def apply_to_table(self, table: Table) -> Table:
        joined_block = (
            self.lookup_table_.attributes,
            self.lookup_table_.values[self._find_matching_rows(table)],
        )
        return self._replace_columns(table, {table.shape[1]: joined_block})

    def _find_matching_rows(self, table: Table) -> np.ndarray:
        keys, key_codes = _factorize_keys(table, np.ravel(self.key_indices_).tolist())
        return np.array([self.row_by_key_.get(key, -1) for key in keys], np.intp)[key_codes]

    def _collect_tested_values(self) -> TestedValues:
        return super()._collect_tested_values() | collect_all_values(self.lookup_table_.attributes)

    def _trace_tested_values(self, tested_values: TestedValues) -> TestedValues:
        """Trace `tested_values`, and add every key value if any joined column is tested."""
        traced = super()._trace_tested_values(tested_values)
        if not any(name in tested_values for name in self.output_sources_):
            return traced
        keys = [self.schema_[index] for index in np.ravel(self.key_indices_)]
        return traced | collect_all_values(keys)

    def _redact_state(self, state: ObjectState, tested_values: TestedValues) -> ObjectState:
        """Clear the untested joined columns, and also the keys if no column is tested."""
        if isinstance(state["table"], Table):
            state["table"] = None
        if self.is_fitted:
            is_tested = [
                attribute.name in tested_values for attribute in self.lookup_table_.attributes
            ]
            values = np.where(is_tested, self.lookup_table_.values, np.nan)
            state["lookup_table_"] = replace(self.lookup_table_, values=values)
            state["row_by_key_"] = self.row_by_key_ if any(is_tested) else {}
        return super()._redact_state(state, tested_values)

    def __getstate__(self) -> ObjectState:
        """Return the state with `table` as a string or a `Table`, which an archive can store."""
        if self.table is None or isinstance(self.table, str | os.PathLike):
            return vars(self) | {"table": self.table and os.fspath(self.table)}
        return vars(self) | {"table": as_table(self.table)}


def _find_shared_column(table: Table, right_table: Table) -> str:
    left_headers = {attribute.column for attribute in table.attributes}
    shared_headers = left_headers & {attribute.column for attribute in right_table.attributes}
    if len(shared_headers) != 1:
        header_list = ", ".join(sorted(shared_headers)) or "no column"
        message = f"the tables share {header_list}, so the key is unclear"
        raise ModelError(
            message, fix="name it with on=COLUMN, and to=COLUMN if the other's differs"
        )
    return shared_headers.pop()


def _factorize_keys(
    table: Table, indices: list[int]
) -> tuple[Sequence[JoinKey | None], np.ndarray]:
    """Return the distinct keys, and the index of each row's key.

    A key is text, or for several columns a tuple of texts. It is None if any part is missing.
    """
    texts, codes = zip(*(_encode_key_column(table, index) for index in indices), strict=True)
    if len(indices) == 1:
        return texts[0], codes[0]
    unique_codes, inverse = np.unique(np.column_stack(codes), axis=0, return_inverse=True)
    keys = (tuple(map(list.__getitem__, texts, row, strict=True)) for row in unique_codes.tolist())
    return [None if None in key else key for key in keys], inverse


def _encode_key_column(table: Table, index: int) -> tuple[list[str | None], np.ndarray]:
    attribute = table.attributes[index]
    values, inverse = np.unique(table.values[:, index], return_inverse=True)
    if attribute.kind == NUMBER and (abs(values) >= MAX_EXACT_INTEGER).any():
        message = (
            f"the key {attribute.column} has numbers of 2**53 or more, whose digits are inexact"
        )
        raise DataError(message, fix=f"read it as text: --type {attribute.column}=category")
    texts = [
        format_category(attribute.decode(value)) if value == value else None
        for value in values.tolist()
    ]
    return texts, inverse


def _build_key_index(table: Table, indices: list[int]) -> dict[JoinKey | None, int]:
    keys, key_codes = _factorize_keys(table, indices)
    for duplicate_code in np.flatnonzero(np.bincount(key_codes) > 1).tolist():
        if keys[duplicate_code] is not None:
            header = " and ".join(table.attributes[index].column for index in indices)
            message = f"the other table has several rows with {header} {keys[duplicate_code]}"
            raise DataError(
                message, fix="keep one row for each key, or learn from them as relations"
            )
    return {
        keys[code]: row_index
        for row_index, code in enumerate(key_codes.tolist())
        if keys[code] is not None
    }
