"""Converting pandas, polars, Arrow and other data frames to raw tables and columns."""

from dataclasses import replace
from typing import Any

import numpy as np
lazy import narwhals as nw
lazy import polars as pl

from symml.data.dataset import is_pandas, supports_array
from symml.data.inference.raw_table import (
    RawTable,
    SourceColumn,
    build_array_column,
    build_text_column,
    build_value_column,
    generate_headers,
    infer_iso_dates,
)
from symml.errors import DataError
from symml.logic.schema import CATEGORY, format_category

MIN_POLARS_ROWS = 2000  # below this, the call overhead of polars exceeds the time in pure Python


def convert_frame(frame: Any) -> RawTable:
    if is_pandas(frame):  # narwhals rejects duplicate headers
        series = [values for _, values in frame.items()]
    else:
        native_frame, frame = frame, _to_polars(frame)
        series = frame.get_columns()
        if _is_arrow(native_frame):  # polars drops the order of a dictionary
            column_pairs = zip(native_frame.columns, series, strict=True)
            series = [
                arrow_column if _get_levels(arrow_column) else polars_series
                for arrow_column, polars_series in column_pairs
            ]
    headers = list(frame.columns)
    column_count = len(series)
    has_header = headers != list(range(column_count))
    headers = [str(header) for header in headers] if has_header else generate_headers(column_count)
    return RawTable(
        headers,
        lambda j, _: build_series_column(series[j]),
        len(frame),
        has_header=has_header,
        frame=frame,
    )


def _to_polars(native: object) -> pl.DataFrame:
    frame = nw.from_native(native, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        raise DataError(f"cannot use a {type(native).__name__} as a table")
    return (frame.collect() if isinstance(frame, nw.LazyFrame) else frame).to_polars()


def _is_arrow(value: object) -> bool:
    return type(value).__module__.startswith("pyarrow")


def _get_levels(values: Any) -> list[object]:
    """Return the levels of an ordered pandas category or Arrow dictionary, or an empty list."""
    if is_pandas(values) and hasattr(values.dtype, "pyarrow_dtype"):
        values = values.array.__arrow_array__()
    if is_pandas(values) and getattr(values.dtype, "ordered", False):
        return values.dtype.categories.tolist()
    if _is_arrow(values) and getattr(values.type, "ordered", False):
        array = values.combine_chunks() if hasattr(values, "combine_chunks") else values
        return array.dictionary.to_pylist()
    return []


def _add_levels(column: SourceColumn, levels: list[object]) -> SourceColumn:
    """Return the column as an ordinal with these levels, whether or not a row has each."""
    level_cells, level_indices = build_value_column(levels).factorize_cells()
    ordered_cells = (level_cells[index] for index in level_indices.tolist())
    texts = dict.fromkeys(format_category(cell) for cell in ordered_cells if cell is not None)
    cells, indices = column.factorize_cells()
    return SourceColumn(indices, cells, CATEGORY, tuple(texts), is_ordinal=True)


def build_series_column(values: Any) -> SourceColumn:
    if levels := _get_levels(values):
        column = (
            _build_pandas_column(values)
            if is_pandas(values)
            else build_value_column(values.to_pylist())
        )
        return _add_levels(column, levels)
    if is_pandas(values):
        return _build_pandas_column(values)
    if type(values).__module__.startswith("polars"):
        return build_polars_column(values)
    if supports_array(values) and np.ndim(values) == 1:
        array = np.asarray(values)
        return (
            build_value_column(array.tolist())
            if array.dtype.kind == "U"
            else build_array_column(array)
        )
    return build_value_column(list(values))


def _build_pandas_column(series: Any) -> SourceColumn:
    if getattr(series.dtype, "tz", None):
        series = series.dt.tz_convert(None)
    is_numpy_dtype = isinstance(series.dtype, np.dtype)
    if is_numpy_dtype and series.dtype.kind != "O":
        return build_array_column(series.to_numpy())
    if is_numpy_dtype and set(map(type, series.to_numpy())) != {str}:
        return build_value_column(series.tolist())
    codes, uniques = series.factorize()  # a missing value is -1, which selects the appended None
    unique_column = build_value_column([*uniques.tolist(), None])
    column = replace(unique_column, values=unique_column.values[codes])
    if series.dtype.name == "category":
        values, codes = column.factorize_cells()
        return SourceColumn(codes, values, CATEGORY, column.categories)
    return column


def convert_stored_frame(frame: pl.DataFrame, file: str) -> RawTable:
    """Return the raw table of a `frame` read from `file`, with ISO 8601 text parsed as dates."""

    def get_column(j: int, kind: str) -> SourceColumn:
        return infer_iso_dates(build_polars_column(frame.to_series(j)))

    return RawTable(frame.columns, get_column, frame.height, file, frame=frame)


def _factorize_texts(texts: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """Return the sorted distinct `texts`, and each row's index in them. Nulls come last."""
    if 2 * (texts.approx_n_unique() or 0) < len(texts):  # type: ignore[operator]
        cells = texts.unique().drop_nulls().sort()
        codes = texts.cast(pl.Enum(cells)).to_physical().cast(pl.Int64)
    else:  # hashing would leave most rows still to be sorted
        codes = texts.rank("dense").cast(pl.Int64) - 1
        indices = codes.drop_nulls().to_numpy()
        rows = np.empty(indices.max(initial=-1) + 1, np.intp)
        rows[indices] = np.arange(len(indices))
        cells = texts.drop_nulls().gather(rows)
    return cells, codes.fill_null(len(cells)).to_numpy()


def build_polars_column(series: pl.Series) -> SourceColumn:
    """Return the source column of a polars `series` of any dtype."""
    dtype = series.dtype
    if isinstance(dtype, pl.Enum):
        return _add_levels(build_polars_column(series.cast(pl.String)), dtype.categories.to_list())
    if dtype in (pl.String, pl.Categorical):
        if len(series) < MIN_POLARS_ROWS:
            return build_text_column(series.to_list(), CATEGORY)
        texts = series.cast(pl.String)
        cells, codes = _factorize_texts(texts)
        missing_cells = [None] if texts.has_nulls() else []
        return SourceColumn(codes, cells.to_list() + missing_cells, CATEGORY)
    if dtype.is_integer() and max(-(series.min() or 0), series.max() or 0) < 2**53:  # type: ignore
        return build_array_column(series.cast(pl.Int64).to_numpy())  # as floats, if there are nulls
    if dtype in (pl.Date, pl.Datetime, pl.Duration) or dtype.is_float():
        return build_array_column(series.to_numpy())
    if dtype == pl.Boolean and not series.has_nulls():
        return build_array_column(series.to_numpy())
    return build_value_column(series.to_list())
