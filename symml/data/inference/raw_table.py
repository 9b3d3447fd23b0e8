"""Raw tables: the columns of a file or a data frame, before conversion to a `Table`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
lazy import polars as pl

from symml.data.inference.date_parser import ISO_DATE
from symml.data.inference.number_parser import ALL_MISSING_MARKERS, LITERAL_PREFIX, parse_cell
from symml.errors import DataError, LimitError, Span
from symml.logic.schema import CATEGORY, DATE, NUMBER, Attribute, format_category
from symml.read_options import DEFAULT_OPTIONS, ReadOptions

BOOLEAN_CATEGORIES = ("false", "true")
MAX_SPARSE_CELLS = 50_000_000
_MISSING_CELLS = frozenset({None, *ALL_MISSING_MARKERS})
_UNFORMATTED_NUMBERS = re.compile(r"[-+0-9.eE \n]+")
_LEADING_ZERO = re.compile(r"\n *(?:0[0-9]|\+[0-9]{8})")  # as in the code 007 or a phone number
_UNAMBIGUOUS_DECIMAL = re.compile(r"(?m)^ *-?(?:0\.\d+|\d+\.(?:\d\d?|\d{4,}))$")  # unlike 1.234

type CellValue = str | int | float | Decimal | date | timedelta | None
"""A cell as a reader returns it, with None for a missing value."""


@dataclass(frozen=True, slots=True)
class SourceColumn:
    """One column of a source. `values` holds numbers or, if there are `cells`, indices into them.

    Cells are distinct, so each is parsed once. None is missing. Dates are in epoch seconds.
    """

    values: np.ndarray
    cells: Sequence[CellValue] | None = None
    kind: str = ""  # "" unless the source declares it
    categories: tuple[str, ...] = ()  # empty unless the source declares them
    sample: Sequence[str] = ()  # the source text of some cells, if they were parsed in bulk
    is_literal: bool = False  # the format quotes its text, so only None is missing
    is_ordinal: bool = False  # the source lists `categories` in increasing order

    @property
    def cells_or_sample(self) -> Sequence[CellValue]:
        """`cells`, or `sample` if the column was parsed in bulk."""
        return self.sample if self.cells is None else self.cells

    def factorize_cells(self) -> tuple[Sequence[CellValue], np.ndarray]:
        """Return the distinct cells, and each row's index into them."""
        if self.cells is not None:
            return self.cells, self.values
        numbers, codes = np.unique(self.values, return_inverse=True)
        decode = Attribute("", DATE).decode if self.kind == DATE else lambda number: number
        return [decode(code) if code == code else None for code in numbers.tolist()], codes


type ColumnGetter = Callable[[int, str], SourceColumn]
"""Returns the column at an index, prepared for conversion to a kind ("" for any kind)."""

type TextSource = Callable[[int], pl.Series]
"""Returns the column at an index as unconverted text."""


@dataclass(eq=False)
class RawTable:
    """Lazily parsed columns, under headers that may be blank or repeated."""

    headers: Sequence[str]
    get_column: ColumnGetter
    row_count: int
    file: str = ""  # "" for in-memory data, whose headers are matched exactly
    get_line: Callable[[int], int] | None = None  # maps a row index to its line number
    has_header: bool = True  # false if the headers are generated
    is_keyed: bool = False  # rows are mappings, so an absent column is all missing values
    is_text_format: bool = False  # cells may have padding and missing-value markers
    decimal_mark: int | None = 0  # for a column whose own cells are ambiguous
    default_decimal_mark: int | None = None  # likewise, if other columns do not determine it
    options: ReadOptions = DEFAULT_OPTIONS
    units: Mapping[int, str] = field(default_factory=dict)  # stated outside the cells, by column
    unquoted_missing_markers: frozenset[str] = frozenset()  # text only with `LITERAL_PREFIX`
    separator: str = ""  # of a delimited file
    frame: Any = None  # the source frame; for a file that stores types, a polars frame
    text_source: TextSource | None = None  # a faster source for `get_text_series`

    def read_column(self, j: int, kind: str) -> SourceColumn:
        """Return `get_column(j, kind)`. An error names the header and the file."""
        try:
            return self.get_column(j, kind)
        except DataError as error:
            cause = f"in {self.headers[j]}, {error.cause}"
            raise DataError(cause, error.span or self.span, error.fix) from error

    def get_text_series(self, j: int, keep_prefix: bool = False) -> pl.Series:
        """Return column `j` as unconverted text, without `LITERAL_PREFIX` unless `keep_prefix`."""
        if self.text_source:
            series = self.text_source(j)
        else:
            cells, codes = self.read_column(j, CATEGORY).factorize_cells()
            texts = [None if cell in (None, "") else format_category(cell) for cell in cells]
            series = pl.Series(texts, dtype=pl.String).gather(codes)
        has_prefix = self.unquoted_missing_markers and not keep_prefix
        return series.str.strip_prefix(LITERAL_PREFIX) if has_prefix else series

    def build_error(self, row_index: int, message: str, fix: str = "") -> DataError:
        """Return an error located at the line of `row_index`, or at that index; -1 is unknown."""
        if row_index < 0:
            return DataError(message, self.span, fix)
        if self.get_line:
            return DataError(message, Span(self.file, self.get_line(row_index)), fix)
        return DataError(f"row {row_index}: {message}", self.span, fix)

    @property
    def span(self) -> Span | None:
        return Span(self.file) if self.file else None


def check_sparse_size(cell_count: int, file: str) -> None:
    """Raise LimitError if `cell_count`, the size of a sparse `file` as a table, is too large."""
    if cell_count > MAX_SPARSE_CELLS:
        message = f"as a table, these rows would have over {MAX_SPARSE_CELLS:,} cells"
        raise LimitError(message, Span(file), "keep fewer attributes or rows")


def generate_headers(column_count: int) -> list[str]:
    """Return the default column names `x0`, `x1` and so on."""
    return [f"x{j}" for j in range(column_count)]


def build_text_column(cells: Sequence[CellValue], kind: str = "") -> SourceColumn:
    """Return a column of unparsed `cells`, storing each distinct cell once."""
    codes = {cell: i for i, cell in enumerate(dict.fromkeys(cells))}
    return SourceColumn(np.fromiter(map(codes.get, cells), np.intp, len(cells)), list(codes), kind)


def build_column_getter(rows: Sequence[Sequence[str | None]], width: int) -> ColumnGetter:
    """Return a column getter for `rows`, each of which has `width` cells."""
    columns = list(zip(*rows, strict=True)) if rows else [()] * width

    def get_column(j: int, kind: str) -> SourceColumn:
        if kind in ("", NUMBER) and (numeric_column := _parse_unformatted_numbers(columns[j])):
            return numeric_column
        return build_text_column(columns[j])

    return get_column


def _parse_unformatted_numbers(cells: Sequence[Any]) -> SourceColumn | None:
    """Parse `cells` as numbers in bulk. Return None unless each is missing or unambiguous."""
    missing_cells = _MISSING_CELLS.intersection(cells)
    text = "\n".join(
        [cell for cell in cells if cell not in missing_cells] if missing_cells else cells
    )
    if not _UNFORMATTED_NUMBERS.fullmatch(text) or _LEADING_ZERO.search("\n" + text):
        return None
    decimal_match = _UNAMBIGUOUS_DECIMAL.search(text) if "." in text else None
    if "." in text and not decimal_match:
        return None
    cells = ["nan" if cell in missing_cells else cell for cell in cells] if missing_cells else cells
    try:
        numbers = np.fromiter(map(float, cells), float, len(cells))
    except ValueError:
        return None
    return SourceColumn(
        numbers,
        kind=NUMBER,
        sample=list(filter(None, [*missing_cells, decimal_match and decimal_match[0]])),
    )


def build_array_column(array: np.ndarray) -> SourceColumn:
    """Return the source column of a NumPy `array` of any dtype."""
    dtype_kind = array.dtype.kind
    if dtype_kind in "fiu":
        return SourceColumn(array, kind=NUMBER)
    if dtype_kind == "b":
        return SourceColumn(array.astype(np.intp), [False, True], CATEGORY, BOOLEAN_CATEGORIES)
    if dtype_kind in "Mm":
        if dtype_kind == "M" and np.datetime_data(array.dtype)[0] not in ("D", "s", "ms"):
            array = array.astype("M8[us]")  # which would overflow for a distant date in those units
        duration = array - np.datetime64(0, "s") if dtype_kind == "M" else array
        return SourceColumn(
            duration / np.timedelta64(1, "s"), kind=DATE if dtype_kind == "M" else NUMBER
        )
    if dtype_kind in "US":  # numpy turns the numbers in rows of mixed types into text
        return build_text_column(array.astype(str).tolist())
    return build_value_column(array.tolist())


def build_value_column(values: Sequence[Any]) -> SourceColumn:
    """Return the source column of Python `values`, with its kind inferred from their types."""
    types = set(map(type, values))
    if not types <= {str, int, bool, type(None)} and not types <= {float, type(None)}:
        has_native_types = types <= {str, int, float, bool, type(None)}
        values = (
            [value if value == value else None for value in values]
            if has_native_types
            else list(map(_to_native_value, values))
        )
        types = set(map(type, values))
    types.discard(type(None))
    if types == {float}:
        return SourceColumn(np.array(values, float), kind=NUMBER)
    if types == {int} and (numbers := np.array(values)).dtype.kind == "i":
        return SourceColumn(numbers, kind=NUMBER)
    if types == {bool}:
        codes = [2 if value is None else int(value) for value in values]
        return SourceColumn(np.array(codes), [False, True, None], CATEGORY, BOOLEAN_CATEGORIES)
    if bool in types:  # True would count as the same cell as 1
        values = [format_category(value) if isinstance(value, bool) else value for value in values]
        return build_text_column(values, CATEGORY)
    return build_text_column(values, CATEGORY if types == {str} else "")


def infer_iso_dates(column: SourceColumn) -> SourceColumn:
    """Return `column` as dates if it holds only ISO 8601 text, and otherwise unchanged."""
    cells = column.cells or ()
    has_only_dates = column.kind == CATEGORY and all(
        cell in (None, "") or _is_iso_date(cell) for cell in cells
    )
    return SourceColumn(column.values, cells, DATE) if has_only_dates and any(cells) else column


def _is_iso_date(cell: CellValue) -> bool:
    return bool(type(cell) is str and ISO_DATE.fullmatch(cell) and parse_cell(cell))


def _to_native_value(value: object) -> Any:
    """Convert `value` to a built-in type, with None for every representation of a missing value."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]")
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Real | Decimal | date | timedelta):
        return value if value == value else None
    if isinstance(value, complex):
        raise DataError("Complex data not supported", fix="use the real part or the magnitude")
    if isinstance(value, list | tuple | set | np.ndarray):
        message = f"a cell holds several values, in a {type(value).__name__}"
        raise DataError(message, fix="give each its own column, or leave the column out")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def build_keyed_table(rows: Sequence[Mapping[Any, object]], parse_dates: bool = False) -> RawTable:
    """Return the raw table of `rows`, each a mapping from header to value."""
    keys = list(dict.fromkeys(chain.from_iterable(rows)))

    def get_column(j: int, kind: str) -> SourceColumn:
        key = keys[j]
        column = build_value_column([row.get(key) for row in rows])
        return infer_iso_dates(column) if parse_dates else column

    return RawTable([str(key) for key in keys], get_column, len(rows), is_keyed=True)
