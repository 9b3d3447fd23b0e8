"""Extraction of the columns of Python rows, arrays, data frames and data files."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
lazy import narwhals
lazy import polars as pl

from symml.engine.column_encoding import FactColumn, IndexedColumn, build_fact_table
from symml.engine.fact_types import describe_arity_mismatch, iter_table_mismatches
from symml.engine.storage.date_column import are_dates_in_range
from symml.engine.storage.table_constants import TextSeries
from symml.errors import DataError
from symml.logic.integrity import TypedArgument
from symml.logic.printer import show
from symml.logic.program import FactFile, FactTable
from symml.logic.schema import CATEGORY, DATE, NUMBER
from symml.logic.terms import Struct
from symml.read_options import ReadOptions, attach_options, fact_file_options
lazy from symml.data.dataset import FrameLike, is_frame
lazy from symml.data.inference.exact_values import iter_exact_columns
lazy from symml.data.inference.raw_table import RawTable
lazy from symml.data.inference.schema_matching import index_headers, resolve_types
lazy from symml.data.readers import read_raw_table

type FactRows = FrameLike | Iterable[object]
"""Tuples, single values, an array, a series or a frame."""

_OPTION_FLAG = re.compile(r"--(sheet|encoding)(?: NAME)?")
_COLUMN_TYPES = {"symbol": CATEGORY, "number": NUMBER, "integer": NUMBER, "date": DATE}
_ROW_TYPES = tuple, list, np.ndarray
_MIN_BULK_ROWS = 10_000
"""A shorter series that is not numeric is converted to a list."""


def extract_columns(rows: FactRows) -> list[FactColumn]:
    """Return the columns of `rows`. An iterable of scalars is one column."""
    if is_frame(rows):
        return _split_frame(rows)
    if hasattr(rows, "to_frame"):
        return extract_columns(rows.to_frame())
    if isinstance(rows, np.ndarray) and rows.ndim in (1, 2) and rows.dtype.kind in "iuf":
        return list(rows.T) if rows.ndim == 2 else [rows]
    if isinstance(rows, str | bytes | dict) or not isinstance(rows, Iterable):
        fix = "pass tuples, an array or a data frame"
        raise DataError(f"rows cannot be a {type(rows).__name__}", fix=fix)
    if isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.dtype.kind in "OU":
        return rows.T.tolist()
    if isinstance(rows, np.ndarray) and rows.dtype.kind != "M":
        return _transpose_rows(rows.tolist())
    return _transpose_rows(list(rows))


def _transpose_rows(rows: list) -> list[FactColumn]:
    value_types = set(map(type, rows))
    if value_types and not any(issubclass(value_type, _ROW_TYPES) for value_type in value_types):
        return [rows]
    if not value_types <= {tuple, list}:
        rows = [tuple(row) if isinstance(row, _ROW_TYPES) else (row,) for row in rows]
    row_lengths = set(map(len, rows))
    if len(row_lengths) > 1:
        expected_length = len(rows[0])
        index = next(i for i, row in enumerate(rows) if len(row) != expected_length)
        raise DataError(
            f"row {index + 1} has {len(rows[index])} values, but row 1 has {expected_length}"
        )
    column_count = max(row_lengths, default=0)
    cells = list(chain.from_iterable(rows))
    return [cells[position::column_count] for position in range(column_count)]


def _split_frame(frame: Any) -> list[FactColumn]:
    return list(map(_convert_series, narwhals.from_native(frame, eager_only=True).iter_columns()))


def _convert_series(column: narwhals.Series) -> FactColumn:
    is_numeric = column.dtype.is_float() or column.dtype.is_integer()
    if len(column) < _MIN_BULK_ROWS and (not is_numeric or column.null_count()):
        return column.to_list()
    if column.null_count():
        is_present = ~column.is_null().to_numpy()
        return IndexedColumn.from_present(_convert_series(column.drop_nulls()), is_present)
    if column.dtype in (narwhals.String, narwhals.Categorical, narwhals.Enum):
        return _convert_texts(column)
    if column.dtype == narwhals.Boolean:
        return IndexedColumn([[False, True]], column.to_numpy().astype(np.int32))
    if column.dtype == narwhals.Date:
        return column.to_numpy().astype("M8[D]", copy=False)
    if isinstance(column.dtype, narwhals.Datetime) and not column.dtype.time_zone:
        instants = column.to_numpy()
        dates = instants.astype("M8[us]")
        if are_dates_in_range(dates) and (dates == instants).all():
            return dates
    array = column.to_numpy() if is_numeric else None
    return array if array is not None and array.dtype.kind in "iuf" else column.to_list()


def _convert_texts(column: narwhals.Series) -> FactColumn:
    """Return a column of text without nulls. In pandas, categories and objects may be any type."""
    native = column.to_native()
    if column.implementation.is_polars():
        return TextSeries(native.cast(pl.String))
    is_arrow = column.implementation.is_pyarrow() or hasattr(native.array, "__arrow_array__")
    with suppress(ImportError, UnicodeEncodeError):
        if is_arrow and column.dtype == narwhals.String:
            return TextSeries(pl.Series(column.to_arrow()))
    return column.to_list()


def read_fact_file(file: FactFile) -> FactTable:
    """Read the facts of a statement such as `facts edge from "edges.csv".`"""
    path = attach_options(file.location, _parse_read_options(file))
    try:
        if file.declarations:
            return _read_declared_file(file, read_raw_table(path))
        return _build_file_table(file.name, read_raw_table(path))
    except DataError as error:
        error.fix = _OPTION_FLAG.sub(_format_with_clause, error.fix)
        raise


def _build_file_table(name: str, raw_table: RawTable) -> FactTable:
    columns: list[FactColumn] = []
    for _, column in iter_exact_columns(raw_table, log_spellings=True, allow_bulk=True):
        if column.cells is None and column.kind == NUMBER:
            is_integral = (column.values == np.floor(column.values)).all()
            columns.append(column.values.astype(np.int64) if is_integral else column.values)
        else:
            cells, indices = column.factorize_cells()
            columns.append(IndexedColumn([list(cells)], indices))
    return build_fact_table(name, columns)


def _read_declared_file(file: FactFile, raw_table: RawTable) -> FactTable:
    """Read each column as its declared type, and raise DataError at the first invalid row."""
    column_indices = index_headers(raw_table, lambda note: None)
    declarations = {len(item.arguments): item for item in file.declarations}
    if (declaration := declarations.get(len(column_indices))) is None:
        cause, fix = describe_arity_mismatch(file.declarations[0], len(column_indices))
        raise DataError(cause, file.span, fix)
    explicit_types = resolve_types(raw_table, column_indices, lambda note: None)
    types = {
        header: column_type
        for (header, j), argument in zip(column_indices.items(), declaration.arguments, strict=True)
        if (column_type := explicit_types.get(j) or _choose_column_type(argument))
    }
    typed_table = replace(raw_table, options=replace(raw_table.options, types=types))
    table = _build_file_table(file.name, typed_table)
    for row_index, _, mismatch in iter_table_mismatches(declaration, table):
        raise raw_table.build_error(row_index, *mismatch)
    return table


def _choose_column_type(argument: TypedArgument) -> str | None:
    """Return the column type that gives values of `argument`'s type, or None to infer it."""
    if isinstance(argument.value_type, str):
        return _COLUMN_TYPES.get(argument.value_type)
    return CATEGORY if all(isinstance(value, str) for value in argument.value_type) else None


def _parse_read_options(file: FactFile) -> ReadOptions:
    """Return the options after `with` or, if there are none, those of the command line."""
    if not file.options:
        return fact_file_options.get()
    types = {}
    options: dict[str, Any] = {}
    for option in file.options:
        match option:
            case Struct("type", (str() | int() as column, str(column_type))):
                types[str(column)] = column_type
            case Struct("sheet" | "encoding" as name, (str() | int() as value,)):
                options[name] = str(value)
            case _:
                fix = 'write type(COLUMN, number), sheet("NAME") or encoding("NAME")'
                raise DataError(f"{show(option)} is not an option of a facts file", file.span, fix)
    try:
        return ReadOptions(types, **options)
    except DataError as error:
        raise DataError(error.cause, file.span, error.fix) from None


def _format_with_clause(flag: re.Match[str]) -> str:
    return f"{flag[0]} (in a knowledge base, `with {flag[1]}(NAME)` after the file's name)"
