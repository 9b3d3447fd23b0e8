"""Conversion of a fitted model's input, with the work that depends only on the model done once."""

from collections.abc import Collection, Sequence
from datetime import date
from itertools import compress
from typing import Any, cast

import numpy as np

from symml.data.dataset import Dataset
from symml.data.frames import MAX_EXACT_INTEGER, as_table
from symml.data.table import Table
from symml.logic.schema import DATE, NUMBER, Attribute

NUMBER_TYPES = frozenset({float, int, np.float64, np.int64})
CATEGORY_TYPES = frozenset({str, bool, int})
MISSING_CODE = np.nan  # `in` finds this object by identity
ABSENT = object()


class InputEncoder:
    """Converts input with the columns of `schema` to a table of those in `output_names`.

    Only the columns in `used_names` are read and validated. The others may be left missing.
    """

    def __init__(
        self,
        schema: Sequence[Attribute],
        output_names: Collection[str],
        used_names: Collection[str],
        model_name: str = "the model",
    ) -> None:
        self.schema = schema
        self.used_names = used_names
        self.model_name = model_name
        self._output_indices = [j for j, item in enumerate(schema) if item.name in output_names]
        self.attributes = tuple(schema[j] for j in self._output_indices)
        self._headers = frozenset(attribute.column for attribute in schema)
        is_used = [attribute.name in used_names for attribute in self.attributes]
        self._used_indices = np.flatnonzero(is_used)
        self._used_columns = [(item.column, item) for item in compress(self.attributes, is_used)]
        self._missing_row = np.full((1, len(self.attributes)), np.nan)

    def encode(self, X: Dataset) -> Table:
        """Return `X` as a table of `attributes`. Unseen categories get higher codes."""
        if type(X) is dict and (row_table := self._encode_exact_row(X)):
            return row_table
        table = as_table(X, self.schema, self.used_names, self.model_name, only_required=True)
        if len(self._output_indices) == table.shape[1]:
            return table
        return table.select_columns(self._output_indices)

    def _encode_exact_row(self, row: dict[str, object]) -> Table | None:
        """Return `row` as a table, or None if a key or a value needs matching or parsing."""
        codes = [
            _encode_exact_value(row.get(header, ABSENT), attribute)
            for header, attribute in self._used_columns
        ]
        if not codes or None in codes:
            return None
        may_have_misspelt_key = len(row) != len(self._headers) or MISSING_CODE in codes
        if may_have_misspelt_key and not self._headers.issuperset(row):
            return None
        values = self._missing_row.copy()
        values.put(self._used_indices, cast("list[float]", codes))
        return Table(self.attributes, values)


def _encode_exact_value(value: Any, attribute: Attribute) -> float | None:
    """Return the code of a value that has the type of `attribute`, and None for any other."""
    if type(value) in NUMBER_TYPES and attribute.kind == NUMBER:
        if abs(value) < MAX_EXACT_INTEGER:
            return value
        return MISSING_CODE if value != value else None
    if value is None:
        return MISSING_CODE
    if type(value) in CATEGORY_TYPES and not attribute.is_ordered:
        return code if (code := attribute.encode(value)) >= 0 else None
    if type(value) is date and attribute.kind == DATE:
        return attribute.encode(value.isoformat())
    return None
