"""Conversion of columns of Python values, numbers, dates and text to a fact table."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from itertools import chain, count
from types import NoneType
from typing import Any, Self

import numpy as np
lazy import polars as pl

from symml.engine.storage.date_column import format_dates
from symml.engine.storage.factorization import factorize_array, factorize_texts, take_in_chunks
from symml.engine.storage.table_constants import (
    ConstantPart,
    PartitionedConstants,
    TextSeries,
    to_index_array,
)
from symml.errors import DataError
from symml.logic.program import FactTable
from symml.logic.schema import format_category
from symml.logic.terms import MISSING, Struct, Term, iter_variables, make_list

type FactColumn = list | np.ndarray | TextSeries | IndexedColumn
type EncodedColumn = tuple[list[ConstantPart], np.ndarray | None]
"""A column's constants, and each row's int32 index into them, or None if each row has its own."""

MIN_ARRAY_ROWS = 64
"""A shorter table is converted one value at a time."""
MIN_SERIES_TEXTS = 100_000
"""A list of this many strings repays importing polars."""
_NATIVE_TYPES = {str, int}
_ARRAY_TYPES = {int: np.int64, float: np.float64}
_CARDINALITY_SAMPLE_SIZE = 1000
"""If a sample of about this many values has no duplicates, a list is not deduplicated."""


@dataclass(frozen=True, slots=True)
class IndexedColumn:
    """A column whose row `i` is item `indices[i]` of the concatenation of `segments`."""

    segments: Sequence[FactColumn]
    indices: np.ndarray

    @classmethod
    def from_present(cls, values: FactColumn, is_present: np.ndarray) -> Self:
        """Return the column that has `values` in the rows `is_present`, and None elsewhere."""
        return cls([[None], values], is_present.cumsum(dtype=np.int32) * is_present)

    def __len__(self) -> int:
        return len(self.indices)


def to_term(value: Any) -> Term | None:
    """Return the ground term for a Python value, or None if the value is missing."""
    if type(value) in _NATIVE_TYPES:
        return value
    value = value.astype("datetime64[us]") if isinstance(value, np.datetime64) else value
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bool):
        return format_category(value)
    if isinstance(value, str | int):
        return str.__str__(value) if isinstance(value, str) else int(value)
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == int(value) else to_term(float(value))
    if value is None or type(value).__name__ in ("NAType", "NaTType") or value != value:
        return None
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if isinstance(value, date):
        return format_category(value)
    if isinstance(value, Struct) and not any(iter_variables(value)):
        return value
    if isinstance(value, list | tuple) and None not in (items := list(map(to_term, value))):
        return make_list(items)  # type: ignore[arg-type]
    fix = "pass a string, a finite number or a list"
    raise DataError(f"{value!r} cannot be a value in a fact", fix=fix)


def build_fact_table(name: str, columns: Sequence[FactColumn]) -> FactTable:
    """Return a table with one fact per row of `columns`. An empty cell becomes `MISSING`."""
    predicate = name, len(columns)
    short_lists = [item for item in columns if type(item) is list and len(item) < MIN_ARRAY_ROWS]
    if len(short_lists) < len(columns):
        parts, codes = _encode_columns(columns)
        return FactTable(predicate, PartitionedConstants(parts), codes)
    size = len(columns[0]) if columns else 0
    codes = [range(j * size, (j + 1) * size) for j in range(len(columns))]
    return FactTable(predicate, _to_terms(list(chain.from_iterable(short_lists))), codes)


def _encode_columns(columns: Sequence[FactColumn]) -> tuple[list[ConstantPart], list[Any]]:
    """Return the constants of all `columns`, and each column's indices into them."""
    parts: list[ConstantPart] = []
    code_columns: list[range | np.ndarray] = []
    offset = 0
    for column in columns:
        column_parts, codes = _encode_column(column)
        if codes is None:
            code_columns.append(range(offset, offset + len(column)))
        else:
            code_columns.append(np.add(codes, offset, out=codes) if offset else codes)
        parts += column_parts
        offset += sum(map(len, column_parts))
    return parts, code_columns


def _encode_column(column: FactColumn) -> EncodedColumn:
    if not len(column):
        return [[]], None
    match column:
        case IndexedColumn(segments, indices):
            parts, code_columns = _encode_columns(segments)
            codes = np.concatenate(list(map(to_index_array, code_columns)), dtype=np.int32)
            return parts, take_in_chunks(codes, indices)
        case TextSeries():
            texts, codes = factorize_texts(column.series)
            return [TextSeries(texts)], codes
        case list():
            return _encode_list(column)
    if column.dtype.kind == "M":
        instants, codes = factorize_array(column.view(np.int64))
        return [format_dates(instants.view(column.dtype))], codes.astype(np.int32)
    if column.dtype.kind in "iu":
        return _encode_integers(column)
    return _encode_floats(column.astype(float))


def _encode_integers(column: np.ndarray) -> EncodedColumn:
    """Encode dense integers as offsets into their range, and copy any others."""
    first, last = column.item(0), column.item(-1)
    if last - first + 1 == len(column) and (column[1:] > column[:-1]).all():  # row numbers
        return [range(first, last + 1)], None
    low, high = int(column.min()), int(column.max())
    if high - low >= 2 * len(column):
        return [column.copy()], None
    # The cast wraps around, so it is exact for the small differences.
    codes = np.subtract(column, np.array(low).astype(np.int32), dtype=np.int32, casting="unsafe")
    return [range(low, high + 1)], codes


def _encode_floats(column: np.ndarray) -> EncodedColumn:
    if (is_finite := np.isfinite(column)).all():
        return [column], None
    if np.isinf(column).any():
        return [_to_terms(column.tolist())], None
    return _encode_column(IndexedColumn.from_present(column[is_finite], is_finite))


def _encode_list(values: list) -> EncodedColumn:
    if len(values) < MIN_ARRAY_ROWS:
        return [_to_terms(values)], None
    value_type, *other_types = dict.fromkeys(map(type, values))
    if other_types:
        return _encode_column(_partition_by_type(values, [value_type, *other_types]))
    with suppress(OverflowError, UnicodeEncodeError):  # beyond int64, or a surrogate
        if value_type in _ARRAY_TYPES:
            return _encode_column(np.fromiter(values, _ARRAY_TYPES[value_type], len(values)))
        if value_type is str and len(values) >= MIN_SERIES_TEXTS:
            return _encode_column(TextSeries(pl.Series(values, dtype=pl.String)))
    if value_type not in (str, bool, date, NoneType):
        return [_to_terms(values)], None
    sample = values[:: 1 + len(values) // _CARDINALITY_SAMPLE_SIZE]
    if len(set(sample)) == len(sample):
        return [_to_terms(values)], None
    codes = defaultdict[object, int](count().__next__)
    row_codes = np.fromiter(map(codes.__getitem__, values), np.int32, len(values))
    return [_to_terms(list(codes))], row_codes


def _partition_by_type(values: list, value_types: Sequence[type]) -> IndexedColumn:
    type_codes = dict(zip(value_types, count()))
    row_types = np.fromiter(map(type_codes.__getitem__, map(type, values)), np.int32, len(values))
    order = row_types.argsort(kind="stable")
    indices = np.empty(len(values), np.int32)
    indices[order] = np.arange(len(values))
    ordered = np.fromiter(values, object, len(values)).take(order)
    segments = np.split(ordered, np.bincount(row_types).cumsum()[:-1])
    return IndexedColumn([segment.tolist() for segment in segments], indices)


def _to_terms(values: list) -> list[Term]:
    if set(map(type, values)) <= _NATIVE_TYPES:
        return values
    return [MISSING if term is None else term for term in map(to_term, values)]
