"""Splitting delimited text into cells.

The csv module defines the result. Polars, which takes longer to import than a small file takes to
read, replaces it for large blocks of regular rows, unless the rows are few and wide.
"""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from symml.data.inference.footer_detection import FOOTER_SEARCH_ROWS, find_footer_line
from symml.data.inference.header_detection import (
    SAMPLE_ROW_COUNT,
    NumberedRow,
    TableLayout,
    count_named_columns,
    count_nonempty_cells,
)
from symml.data.inference.number_parser import DECIMAL_POINT
from symml.data.inference.raw_table import RawTable
from symml.data.inference.summary_rows import has_summary_label
from symml.data.inference.text_grid import Grid, build_raw_table, build_row_grid
from symml.errors import DataError, Span
lazy from symml.data.formats.csv_polars import PolarsSplitter

SEPARATORS = "\t;,|"  # in tie-breaking order, since commas also occur in numbers and text
# Polars is faster from this many characters, scaled up for tables wider than the reference width.
MIN_POLARS_SIZE = 600_000
POLARS_REFERENCE_WIDTH = 100
SAMPLE_SIZE = 2**20
MAX_CELL_LENGTH = 2**24
type TextBlock = tuple[str, list[list[str]]]
"""The text of complete rows and, for the last block only, the cells of its last rows."""


@dataclass
class CsvSplitter:
    """Splits the successive blocks of one file, tracking the current line number."""

    file: str
    separator: str
    quote: str = '"'
    keep_empty: bool = True
    line_number: int = 1
    width: int = 0  # of the last block
    empty_row_count: int = 0  # retained rows that have only empty cells
    first_empty_line: int = 0  # the line number of the first such row
    polars_splitter: Any = field(default=None, repr=False)

    def sample_rows(self, text: str) -> list[NumberedRow]:
        """Return the first rows of `text`, tolerating malformed quotes."""
        rows = list(islice(self._iter_rows(text[:SAMPLE_SIZE], 1, strict=False), SAMPLE_ROW_COUNT))
        is_truncated = len(text) > SAMPLE_SIZE and len(rows) > 2
        return rows[:-1] if is_truncated else rows

    def strip_footer(self, text: str, layout: TableLayout) -> TextBlock:
        """Return the last block `text` without footnotes, and the cells of its last rows."""
        start = len(text)
        for _ in range(FOOTER_SEARCH_ROWS):
            start = max(0, text.rfind("\n", 0, start))
        if text.count(self.quote, start) % 2:  # `start` is inside a quoted cell
            start = 0
        lines = io.StringIO(text[start:], newline="").readlines()
        first_line = self.line_number + text.count("\n", 0, start)
        tail = list(self._iter_rows(text[start:], first_line, strict=False))[-FOOTER_SEARCH_ROWS:]
        footer_start = find_footer_line(tail, layout.headers, self.file) or first_line + len(lines)
        tail = [
            (line, cells)
            for line, cells in tail
            if line < footer_start and count_nonempty_cells(cells)
        ]
        edited_lines = lines[: footer_start - first_line]
        width = count_named_columns(layout.headers)
        for line, cells in tail:
            if len(cells) < width and has_summary_label(cells):  # a total may omit trailing cells
                padding = self.separator * (len(layout.headers) - len(cells))
                edited_lines[line - first_line] = (
                    edited_lines[line - first_line].rstrip("\r\n") + padding + "\n"
                )
        if len(layout.headers) == 1:
            edited_lines = ["".join(edited_lines).rstrip("\r\n")]
        if edited_lines != lines:
            text = text[:start] + "".join(edited_lines)
        return text, [cells for _, cells in tail] or [[]]

    def read_block(self, text: str, layout: TableLayout) -> RawTable:
        """Return the raw table of the next block, `text`."""
        get_line = partial(self.get_line, text, self.line_number)
        return self.build_raw_table(self.split_block(text, layout), layout, get_line, [])

    def split_block(self, text: str, layout: TableLayout) -> Grid:
        """Return the grid of the next block, `text`, and advance `line_number`."""
        first_line = self.line_number
        self.width = len(layout.headers)
        is_large = len(text) > MIN_POLARS_SIZE * max(1, self.width / POLARS_REFERENCE_WIDTH)
        grid = self._split_with_polars(text) if is_large and self.separator in SEPARATORS else None
        may_have_empty_rows = grid is None or self.polars_splitter.may_have_empty_rows
        if grid is None:
            grid = build_row_grid(self._get_data_rows(text, first_line), layout, self.file)
            self.line_number += text.count("\n")
        else:
            self.line_number += self.polars_splitter.line_count
        if self.keep_empty and may_have_empty_rows:
            self._count_empty_rows("\n" + text, first_line)
        return grid

    def build_raw_table(
        self,
        grid: Grid,
        layout: TableLayout,
        get_line: Callable[[int], int],
        removed_rows: list[int],
    ) -> RawTable:
        raw_table = build_raw_table(grid, layout, self.file, get_line, removed_rows)
        raw_table.separator = self.separator
        raw_table.decimal_mark = None
        raw_table.default_decimal_mark = DECIMAL_POINT if self.separator == "," else None
        return raw_table

    def get_line(self, text: str, first_line: int, row_index: int) -> int:
        """Return the line number at which row `row_index` of the block `text` starts."""
        return self._get_data_rows(text, first_line)[row_index][0]

    def _count_empty_rows(self, text: str, first_line: int) -> None:
        """Count the rows of empty cells. `text` must start with a line feed, for a fast search."""
        empty_cell_pattern = f"{re.escape(self.separator)}|{self.quote * 2}"
        for match in re.finditer(
            rf"(?m)\n *+(?:{empty_cell_pattern})(?:[ \t]|{empty_cell_pattern})*+\r?$", text
        ):
            if not self.first_empty_line:
                self.first_empty_line = first_line + text.count("\n", 0, match.start())
            self.empty_row_count += 1

    def _get_data_rows(self, text: str, first_line: int) -> list[NumberedRow]:
        if not self.keep_empty:
            return [row for row in self.split_rows(text, first_line) if any(map(str.strip, row[1]))]
        if self.width == 1 and self.quote == '"':  # an empty cell and an empty line are the same
            text = re.sub(r'"[^"]*"|(?<![^\n])(?=\r?\n)', lambda match: match[0] or '""', text)
        return self.split_rows(text, first_line)

    def _split_with_polars(self, text: str) -> Grid | None:
        options = self.separator, self.quote, self.width, self.keep_empty
        self.polars_splitter = self.polars_splitter or PolarsSplitter(*options)
        return self.polars_splitter.split_block(text)

    def split_rows(self, text: str, first_line: int) -> list[NumberedRow]:
        """Return the non-blank rows of `text`, whose first line has the number `first_line`."""
        try:
            return list(self._iter_rows(text, first_line))
        except DataError:
            if self.separator == "\t":  # plain TSV has no quoting, so a quote is just text
                return list(self._iter_rows(text, first_line, has_quoting=False))
            padding = rf"(?m)(?<={self.quote}) +(?={re.escape(self.separator)}|\r?$)"
            return list(self._iter_rows(re.sub(padding, "", text), first_line))

    def _iter_rows(
        self, text: str, first_line: int, strict: bool = True, has_quoting: bool = True
    ) -> Iterator[NumberedRow]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
        is_padded = self.separator == " " or bool(
            self.quote in text and re.search(f"{re.escape(self.separator)} +{self.quote}", text)
        )
        reader = csv.reader(
            io.StringIO(text, newline=""),
            delimiter=self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE,
            skipinitialspace=is_padded,
            strict=strict,
        )
        line = first_line
        try:
            for cells in reader:
                if len(cells) > 1 or "".join(cells).strip() or (cells == [""] and not is_padded):
                    yield line, cells
                line = first_line + reader.line_num
        except csv.Error as error:
            message = f"a quoted cell that starts here does not end properly ({error})"
            fix = 'close the quote, and write a quote inside a cell as ""'
            raise DataError(message, Span(self.file, line), fix) from error
