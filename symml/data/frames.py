"""Conversion between tables and in-memory data: arrays, data frames, lists and dicts."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
lazy import polars as pl

from symml.data.dataset import (
    Dataset,
    is_database_examples,
    is_examples,
    is_frame,
    is_pandas,
    is_sparse,
    supports_array,
)
from symml.data.formats.dataframe import build_series_column, convert_frame
from symml.data.inference.converter import TableConverter
from symml.data.inference.raw_table import (
    RawTable,
    SourceColumn,
    build_array_column,
    build_keyed_table,
    build_value_column,
    generate_headers,
)
from symml.data.inference.schema_inference import build_attributes
from symml.data.inference.schema_matching import check_width
from symml.data.inference.units import PERCENT
from symml.data.observations import build_observation_table
from symml.data.table import Table
from symml.errors import DataError
from symml.logic.program import Observation
from symml.logic.schema import CATEGORY, DATE, NUMBER, Attribute
lazy from symml.data.readers import read_table
lazy from symml.data.sequences.dataset import Sequences

MAX_EXACT_INTEGER = 2.0**53
"""A float represents every integer of a smaller magnitude."""


def as_table(
    X: Dataset,
    schema: Sequence[Attribute] | None = None,
    required_names: Collection[str] | None = None,
    model_name: str = "the model",
    only_required: bool = False,
) -> Table:
    """Convert an array, a data frame, rows, columns, observations or a file to a `Table`.

    Parameters
    ----------
    X : array-like, data frame, mapping, list, Table or path-like
        The data. A mapping holds columns by header, or a single row.
    schema : sequence of Attribute, default=None
        The exact columns of the result. Categories that it does not list are appended to the
        listed ones. None infers the schema.
    required_names : collection of str, default=None
        The attributes of `schema` that must be present and valid. None requires all of them.
    model_name : str, default="the model"
        The owner of `schema` in error messages.
    only_required : bool, default=False
        Whether the columns outside `required_names` may be left missing, which saves time.

    Returns
    -------
    Table
        The encoded data, which may share memory with `X`.

    Raises
    ------
    DataError
        If `X` is empty, is not two-dimensional, or does not match `schema`.

    Examples
    --------
    >>> as_table([{"Age": 30, "job": "cook"}, {"Age": None}]).row(0)
    {'age': 30, 'job': 'cook'}
    """
    if isinstance(X, Table) and (schema is None or tuple(schema) == X.attributes):
        return X
    if is_database_examples(X):
        return X.to_table(schema, required_names)
    if isinstance(X, str | os.PathLike):
        return read_table(X, schema=schema, required_names=required_names)
    if (
        type(X) is np.ndarray
        and X.dtype.kind in "fiu"
        and (array_table := _wrap_numeric_array(X, schema, model_name))
    ):
        return array_table
    if is_pandas(X) and (table := _wrap_float_frame(X, schema, model_name)):
        return table
    raw_table = as_raw_table(X)
    if not (raw_table.is_keyed and raw_table.row_count and schema is not None):
        _check_shape((raw_table.row_count, len(raw_table.headers)))
    return TableConverter(schema, required_names, model_name, only_required).to_table(raw_table)


def _wrap_numeric_array(
    X: np.ndarray, schema: Sequence[Attribute] | None, model_name: str
) -> Table | None:
    """Return a table backed by `X`, or None if `X` needs conversion."""
    _check_shape(X.shape)
    if schema is None:
        schema = [Attribute(name, NUMBER) for name in generate_headers(X.shape[1])]
    check_width(X.shape[1], schema, model_name)
    if any(attribute.kind != NUMBER for attribute in schema) or (
        X.dtype.kind == "f" and np.isinf(X).any()
    ):
        return None
    return Table(tuple(schema), X.astype(float, copy=False))


def _wrap_float_frame(X: Any, schema: Sequence[Attribute] | None, model_name: str) -> Table | None:
    """Return a table backed by the all-float pandas frame `X`, or None if it needs conversion."""
    if X.ndim != 2 or X.empty or set(X.dtypes) != {np.dtype(float)}:
        return None
    headers = list(X.columns)
    if headers != list(range(len(headers))):
        are_named = all(type(header) is str and header for header in headers)
        if not are_named or len(set(headers)) < len(headers):
            return None
        schema = build_attributes(dict.fromkeys(headers, NUMBER)) if schema is None else schema
        if [attribute.column for attribute in schema] != headers or any(
            attribute.unit == PERCENT for attribute in schema
        ):
            return None
    return _wrap_numeric_array(X.to_numpy(), schema, model_name)


def _check_shape(shape: tuple[int, ...]) -> None:
    if shape != (0,) and len(shape) != 2:
        fix = "Reshape your data: reshape(-1, 1) makes one column, and reshape(1, -1) one row"
        raise DataError(f"X must have rows and columns, but its shape is {shape}", fix=fix)
    for count, axis_name in zip(shape, ("sample", "feature"), strict=False):
        if not count:
            raise DataError(
                f"X has 0 {axis_name}(s) (shape={shape}) while a minimum of 1 is required."
            )


def as_raw_table(X: Dataset) -> RawTable:
    """Return the columns of `X`, which is any in-memory input of `as_table`."""
    if isinstance(X, Table):
        return _convert_table(X)
    if is_sparse(X):
        raise DataError("sparse matrices are not supported", fix="pass X.toarray()")
    if is_examples(X):
        raise DataError("this is first-order data, not a table", fix="give this model a table")
    if isinstance(X, Observation):
        return build_observation_table([X])
    if isinstance(X, Mapping):
        return _convert_dict(X)
    if isinstance(X, Sequences):
        raise DataError("cannot use a Sequences as a table")
    if is_frame(X):
        return convert_frame(X)
    if supports_array(X) or not isinstance(X, Iterable):
        return _convert_array(X)
    return _convert_rows(list(X))


def _convert_table(table: Table) -> RawTable:
    def get_column(j: int, kind: str) -> SourceColumn:
        attribute, codes = table.attributes[j], table.values[:, j]
        if attribute.is_ordered:
            return SourceColumn(codes, kind=attribute.kind)
        category_codes = np.nan_to_num(codes, nan=len(attribute.categories)).astype(np.intp)
        return SourceColumn(category_codes, [*attribute.categories, None], CATEGORY)

    headers = [attribute.column for attribute in table.attributes]
    indexed_attributes = enumerate(table.attributes)
    units = {
        j: attribute.unit
        for j, attribute in indexed_attributes
        if attribute.recorded_unit and attribute.kind == NUMBER
    }
    has_header = headers != generate_headers(len(headers))
    return RawTable(
        headers, get_column, len(table), has_header=has_header, units=units, frame=table
    )


def _convert_array(X: object) -> RawTable:
    array = np.asarray(X)
    if type(X) is not np.ndarray and isinstance(X, np.ma.MaskedArray):  # `np.ma` is slow to import
        array = np.where(X.mask, np.array(None), array)
    if field_names := array.dtype.names:
        return _convert_dict({name: array[name] for name in field_names})
    if array.dtype == object and array.ndim == 1:
        return _convert_rows(array.tolist())
    _check_shape(array.shape if array.shape != (0,) else (0, 0))
    headers = generate_headers(array.shape[1])
    return RawTable(
        headers, lambda j, _: build_array_column(array[:, j]), len(array), has_header=False
    )


def _is_series(value: object) -> bool:
    is_sized = isinstance(value, Collection) or supports_array(value)
    return is_sized and not isinstance(value, str | bytes | Mapping | np.generic)


def _convert_dict(X: Mapping[str, Any]) -> RawTable:
    series = list(X.values())
    if not any(map(_is_series, series)):
        return build_keyed_table([X])
    lengths = {key: len(values) if _is_series(values) else "no list" for key, values in X.items()}
    if len(set(lengths.values())) > 1:
        raise DataError(f"the columns differ in length: {lengths}")
    return RawTable(list(map(str, X)), lambda j, _: build_series_column(series[j]), len(series[0]))


def _convert_rows(rows: list[Any]) -> RawTable:
    if rows and all(isinstance(row, Observation) for row in rows):
        return build_observation_table(rows)
    if rows and all(isinstance(row, Mapping) for row in rows):
        return build_keyed_table(rows)
    if not rows or not all(type(row) in (list, tuple) or _is_series(row) for row in rows):
        _check_shape((len(rows),))
    width = len(rows[0])
    for i, row in enumerate(rows):
        if len(row) != width:
            raise DataError(f"row {i} has {len(row)} values, but row 0 has {width}")
    columns = [build_value_column(values) for values in zip(*rows, strict=True)]
    return RawTable(generate_headers(width), lambda j, _: columns[j], len(rows), has_header=False)


def to_frame(table: Table) -> pl.DataFrame:
    """Convert a `Table` to a polars data frame.

    Parameters
    ----------
    table : Table
        The table to decode.

    Returns
    -------
    polars.DataFrame
        The decoded columns under their headers, with null for a missing value.

    Examples
    --------
    >>> to_frame(as_table({"Age": [30, None]}))["Age"].to_list()
    [30, None]
    """
    pairs = zip(table.attributes, table.values.T, strict=True)
    return pl.DataFrame([_to_series(attribute, codes) for attribute, codes in pairs])


def _to_series(attribute: Attribute, codes: np.ndarray) -> pl.Series:
    series = pl.Series(attribute.column, codes, nan_to_null=True)
    if not attribute.is_ordered:
        dtype = pl.Enum(attribute.categories) if attribute.is_ordinal else pl.String
        categories = pl.Series(attribute.column, attribute.categories, dtype)
        return categories.gather(series.cast(pl.UInt32))
    if attribute.kind == DATE:
        timestamps = (series * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
        return timestamps.cast(pl.Date) if (series % 86400 == 0).all() else timestamps
    is_integral = ((series == series.round()) & (series.abs() < MAX_EXACT_INTEGER)).all()
    return series.cast(pl.Int64) if is_integral else series
