"""Splitting large blocks of regular CSV, and parsing their numbers and timestamps, with polars."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
import polars as pl

from symml.data.formats.dataframe import build_polars_column
from symml.data.inference.number_parser import (
    DECIMAL_COMMA,
    DECIMAL_POINT,
    DIGIT_CODE,
    is_missing_cell,
    parse_cell,
)
from symml.data.inference.raw_table import SourceColumn, TextSource
from symml.logic.schema import CATEGORY, DATE, NUMBER

SAMPLE_CELL_COUNT = 50
DATE_FORMATS = ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d")
TIME_FORMATS = ("%H:%M:%S%.f", "%H:%M", "%H:%M:%S%.f%#z", "%I:%M:%S %p", "%I:%M %p")


@dataclass
class PolarsSplitter:
    """Splits the blocks of one file, provided that their rows are regular.

    The columns requested from one block determine how the next is parsed: unused columns are
    skipped, and unformatted numbers are parsed directly unless their text was also requested.
    """

    separator: str
    quote: str
    width: int
    keep_empty: bool
    used_columns: set[int] = field(default_factory=set)
    text_columns: set[int] = field(default_factory=set)
    dtypes: dict[int, type[pl.DataType]] = field(default_factory=dict)
    missing_markers: dict[int, str] = field(default_factory=dict)  # by numeric column
    line_count: int = 0  # in the last block
    may_have_empty_rows: bool = False  # every column of the last block has a blank cell

    def split_block(self, text: str) -> FrameGrid | None:
        """Return the grid of `text`, or None if a row has the wrong width or irregular quotes."""
        frame = self._read_regular_frame(text.encode())
        if frame is None and self.quote not in text and not (self.keep_empty and self.width == 1):
            frame = self._read_regular_frame(
                re.sub(r"\n[ \r\n]*\n", "\n", text).lstrip("\r\n").encode()
            )
            self.line_count = text.count("\n")
        if frame is None:
            return None
        self.may_have_empty_rows = all(map(_has_blank, frame))
        if self.may_have_empty_rows and not self.keep_empty:
            frame = frame.filter(~pl.all_horizontal(pl.all().fill_null("").str.strip_chars() == ""))
        return FrameGrid(frame, self)

    def _read_regular_frame(self, content: bytes) -> pl.DataFrame | None:
        has_quotes = self.quote.encode() in content
        padded_quote = f"{self.separator} {self.quote}".encode()
        if has_quotes and pl.Series([content]).bin.contains(padded_quote)[0]:
            return None  # polars treats a quote after a space as text
        frame = self._parse_frame(content, has_quotes)
        is_regular = (
            frame is not None and frame.height and self._is_regular(frame, content, has_quotes)
        )
        return frame if is_regular else None

    def _parse_frame(self, content: bytes, has_quotes: bool) -> pl.DataFrame | None:
        dtypes = {j: dtype for j, dtype in self.dtypes.items() if j not in self.text_columns}
        columns = None
        if self.used_columns and not has_quotes:
            columns = sorted(self.used_columns | {self.width - 1})
        null_values = {str(j): self.missing_markers[j] for j in dtypes if j in self.missing_markers}
        try:
            return pl.read_csv(
                content,
                has_header=False,
                schema={str(j): dtypes.get(j, pl.String) for j in range(self.width)},
                columns=columns,
                null_values=null_values or None,
                separator=self.separator,
                quote_char=self.quote if has_quotes else None,
            )
        except pl.exceptions.PolarsError:
            self.dtypes.clear()
            return self._parse_frame(content, has_quotes) if dtypes else None

    def _is_regular(self, frame: pl.DataFrame, content: bytes, has_quotes: bool) -> bool:
        """Compare `frame` with the lines and separators in `content`, as polars pads short rows."""
        self.line_count = frame.height
        if has_quotes:
            self.line_count = _count_character(content, "\n") + (not content.endswith(b"\n"))
            if (
                self.line_count != frame.height
                and self.line_count != frame.height + _count_in_cells(frame, "\n")
            ):
                return False
        if self.width == 1:
            return not (frame[:, 0].cast(pl.String).str.strip_chars().fill_null("") == "").any()
        if frame.width == self.width and not frame[:, -1].has_nulls():
            return True
        separator_count = _count_character(content, self.separator)
        quoted_separator_count = _count_in_cells(frame, self.separator) if has_quotes else 0
        return separator_count == frame.height * (self.width - 1) + quoted_separator_count


def _has_blank(series: pl.Series) -> bool:
    # Whitespace and the empty string sort before "!".
    return series.has_nulls() or (series.dtype == pl.String and str(series.min()) < "!")


def _count_character(content: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord(character)))


def _count_in_cells(frame: pl.DataFrame, character: str) -> int:
    texts = (series for series in frame if series.dtype == pl.String)
    return sum(int(series.str.count_matches(character, literal=True).sum()) for series in texts)


@dataclass
class FrameGrid:
    """The `Grid` of a block that polars has split."""

    frame: pl.DataFrame
    splitter: PolarsSplitter
    parsed_columns: dict[int, SourceColumn] = field(default_factory=dict)  # those of inferred kind

    @property
    def row_count(self) -> int:
        return self.frame.height

    @property
    def text_source(self) -> TextSource:
        return self.get_text

    def get_row(self, index: int) -> list[str]:
        return [cell or "" for cell in self.frame.row(index)]

    def search_cells(self, pattern: str, columns: Sequence[int]) -> dict[int, str]:
        matches: dict[int, str] = {}
        for j in columns:
            cells = self.frame[str(j)].fill_null("")
            rows = cells.str.contains(pattern).arg_true()
            matches.update(zip(rows.to_list(), cells.gather(rows).to_list(), strict=True))
        return matches

    def select_rows(self, indices: np.ndarray) -> FrameGrid:
        numeric_columns = {
            j: column for j, column in self.parsed_columns.items() if column.cells is None
        }
        parsed_columns = {
            j: replace(column, values=column.values[indices])
            for j, column in numeric_columns.items()
        }
        is_prefix = len(indices) and indices[0] == 0 and indices[-1] == len(indices) - 1
        frame = self.frame.head(len(indices)) if is_prefix else self.frame[indices]
        return FrameGrid(frame, self.splitter, parsed_columns)

    def get_text(self, j: int) -> pl.Series:
        self.splitter.used_columns.add(j)
        self.splitter.text_columns.add(j)
        return self.frame[str(j)]

    def get_column(self, j: int, kind: str) -> SourceColumn:
        if kind:
            return self._parse_column(j, kind)
        if j not in self.parsed_columns:
            self.parsed_columns[j] = self._parse_column(j, kind)
        return self.parsed_columns[j]

    def _parse_column(self, j: int, kind: str) -> SourceColumn:
        self.splitter.used_columns.add(j)
        series = self.get_text(j) if kind == CATEGORY else self.frame[str(j)]
        if series.dtype != pl.String:
            return SourceColumn(series.to_numpy(), kind=NUMBER)
        column = self._parse_numbers(j, series, kind) if kind in ("", NUMBER) else None
        column = column or (_parse_timestamps(series) if kind in ("", DATE) else None)
        return column or replace(build_polars_column(series), kind="")

    def _parse_numbers(self, j: int, texts: pl.Series, kind: str) -> SourceColumn | None:
        """Return column `j` as numbers, or None unless each cell is missing or unambiguous."""
        if not (sample := _sample_cells(texts, NUMBER)):
            return None
        if not (unambiguous_cell := _find_unambiguous_cell(sample)):
            punctuated = texts.filter(texts.str.contains("[.,]") & (texts != "."))
            unambiguous_cell = _find_unambiguous_cell(_sample_cells(punctuated, NUMBER))
            if not unambiguous_cell and len(punctuated):
                return None
        example = unambiguous_cell or sample[0]
        decimal_mark = (
            DECIMAL_COMMA if _get_interpretations(example)[DECIMAL_POINT] is None else DECIMAL_POINT
        )
        numbers, missing_markers = _cast_to_float(texts, decimal_mark)
        is_unformatted = missing_markers is not None
        if not is_unformatted:
            numbers, missing_markers = _cast_to_float(
                _strip_number_format(texts, example, decimal_mark), decimal_mark
            )
        if missing_markers is None:
            return None
        if not kind and texts.str.contains(DIGIT_CODE.pattern).any():
            return None
        if kind and is_unformatted and decimal_mark == DECIMAL_POINT and len(missing_markers) <= 1:
            self.splitter.dtypes[j] = pl.Float64 if unambiguous_cell else pl.Int64
            if missing_markers:
                self.splitter.missing_markers[j] = missing_markers[0]
        return SourceColumn(numbers.to_numpy(), kind=NUMBER, sample=[*missing_markers, example])


def _sample_cells(texts: pl.Series, kind: str) -> list[str]:
    """Return evenly spaced non-missing cells of `texts`, or [] unless all of them are of `kind`."""
    non_null = texts.drop_nulls()
    cells = non_null.gather_every(len(non_null) // SAMPLE_CELL_COUNT + 1).to_list()
    cells = [cell for cell in cells if not is_missing_cell(cell)]
    return (
        cells
        if all((parsed_cell := parse_cell(cell)) and parsed_cell.kind == kind for cell in cells)
        else []
    )


def _get_interpretations(cell: str) -> tuple[float | None, ...]:
    return parsed_cell.interpretations if (parsed_cell := parse_cell(cell)) else ()


def _find_unambiguous_cell(cells: list[str]) -> str:
    """Return a cell that determines the decimal mark or the day and month order, or ""."""
    return next((cell for cell in cells if None in _get_interpretations(cell)), "")


def _strip_number_format(texts: pl.Series, example: str, decimal_mark: int) -> pl.Series:
    """Remove thousands separators and the unit of `example`; make other numbers unparsable."""
    affixes = re.split(r"-?[0-9][0-9.,]*", example.strip().removeprefix("-"))
    has_unsigned_affixes = len(affixes) == 2 and not re.search(r"[-−–－(]", "".join(affixes))
    prefix, suffix = map(pl.escape_regex, affixes) if has_unsigned_affixes else ("", "")
    decimal_pattern, grouping_pattern = (
        (r"\.", ",") if decimal_mark == DECIMAL_POINT else (",", r"\.")
    )
    integer_pattern = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{grouping_pattern}[0-9]{{3}})+)"
    digits_pattern = rf"{integer_pattern}(?:{decimal_pattern}[0-9]+)?"
    is_match = texts.str.contains(rf"^ *(?:-?{prefix}|{prefix}-){digits_pattern}{suffix} *$")
    invalidated = texts.str.replace("[0-9].*", "!")
    return texts.str.replace_all(rf"[^-0-9{decimal_pattern}]+", "").zip_with(is_match, invalidated)


def _cast_to_float(texts: pl.Series, decimal_mark: int) -> tuple[pl.Series, list[str] | None]:
    """Return the numbers and the missing-value markers; the latter is None if a cell is invalid."""
    normalized = texts
    if decimal_mark == DECIMAL_COMMA:
        normalized = texts.str.replace(".", "!", literal=True).str.replace(",", ".", literal=True)
    for is_padded in (False, True):
        stripped = normalized.str.strip_chars(" ") if is_padded else normalized
        numbers = stripped.cast(pl.Float64, strict=False)
        is_unparsed = ~np.isfinite(numbers.to_numpy())
        if np.count_nonzero(is_unparsed) == texts.null_count():
            return numbers, []
        missing_markers = texts.filter(is_unparsed).drop_nulls().unique()
        if all(map(is_missing_cell, missing_markers)):
            return numbers, missing_markers.to_list()
    return numbers, None


def _parse_timestamps(texts: pl.Series) -> SourceColumn | None:
    """Return `texts` as dates if all have one common date and time format, and otherwise None.

    Dates without a time have few distinct values, so the per-cell parser is fast enough for them.
    """
    sample = _sample_cells(texts, DATE)
    unambiguous_cell = _find_unambiguous_cell(sample) or next(
        (cell for cell in sample if "/" not in cell[:3]), ""
    )
    if ":" not in unambiguous_cell:
        return None
    for datetime_format in map("".join, product(DATE_FORMATS, " T", TIME_FORMATS)):
        if pl.Series([unambiguous_cell]).str.to_datetime(datetime_format, strict=False).has_nulls():
            continue
        timestamps = texts.str.to_datetime(
            datetime_format, strict=False, cache=False, time_unit="us"
        )
        if timestamps.null_count() == texts.null_count() and (timestamps.dt.year() >= 1000).all():
            return replace(build_polars_column(timestamps), sample=[unambiguous_cell])
    return None
