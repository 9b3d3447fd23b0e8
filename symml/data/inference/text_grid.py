"""Grids: the rows under a header, as text, from which summary rows can be removed."""

import re
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from symml.data.inference.header_detection import NumberedRow, TableLayout, count_nonempty_cells
from symml.data.inference.raw_table import RawTable, SourceColumn, TextSource, build_column_getter
from symml.errors import DataError, Span


class Grid(Protocol):
    """Rows of equal length. `RowGrid` holds lists, and `csv_polars.FrameGrid` a polars frame."""

    @property
    def row_count(self) -> int: ...

    @property
    def text_source(self) -> TextSource | None:
        """The value for `RawTable.text_source`."""

    def get_column(self, index: int, kind: str) -> SourceColumn:
        """Return the column at `index`, as `RawTable.get_column` does."""

    def get_row(self, index: int) -> list[str]: ...

    def search_cells(self, pattern: str, columns: Sequence[int]) -> dict[int, str]:
        """Return, by row index, the cell in one of `columns` that matches `pattern`."""

    def select_rows(self, indices: np.ndarray) -> Grid: ...


class RowGrid:
    """The `Grid` of rows that are Python lists."""

    text_source = None

    def __init__(self, rows: Sequence[list[str]], width: int) -> None:
        self.rows = rows
        self.width = width
        self.row_count = len(rows)
        self._get_column = build_column_getter(rows, width)

    def get_column(self, index: int, kind: str) -> SourceColumn:
        return self._get_column(index, kind)

    def get_row(self, index: int) -> list[str]:
        return self.rows[index]

    def search_cells(self, pattern: str, columns: Sequence[int]) -> dict[int, str]:
        matches: dict[int, str] = {}
        for j in columns:
            cells = [row[j] for row in self.rows]
            if matching := set(filter(re.compile(pattern).search, set(cells))):
                matches |= {i: cell for i, cell in enumerate(cells) if cell in matching}
        return matches

    def select_rows(self, indices: np.ndarray) -> RowGrid:
        return RowGrid([self.rows[i] for i in indices.tolist()], self.width)


def build_row_grid(rows: Sequence[NumberedRow], layout: TableLayout, file: str) -> RowGrid:
    """Return the grid of `rows`. Raise DataError for a row whose width does not match `layout`."""
    width = len(layout.headers)
    cells = [
        row_cells if len(row_cells) == width else _pad_row(line, row_cells, layout, file)
        for line, row_cells in rows
    ]
    return RowGrid(cells, width)


def build_raw_table(
    grid: Grid,
    layout: TableLayout,
    file: str,
    get_line: Callable[[int], int],
    removed_rows: list[int],
) -> RawTable:
    """Return the raw table of `grid` without `removed_rows`. `get_line` takes a row of `grid`."""
    if removed_rows:
        indices = np.delete(np.arange(grid.row_count), removed_rows)
        grid = grid.select_rows(indices)

    def get_retained_line(row_index: int) -> int:
        return get_line(indices[row_index] if removed_rows else row_index)

    return RawTable(
        layout.headers,
        grid.get_column,
        grid.row_count,
        file,
        get_retained_line,
        layout.has_header,
        is_text_format=True,
        units=layout.units,
        text_source=grid.text_source,
    )


def _pad_row(line: int, cells: list[str], layout: TableLayout, file: str) -> list[str]:
    width = len(layout.headers)
    if count_nonempty_cells(cells) and (
        count_nonempty_cells(cells[width:]) or count_nonempty_cells(layout.headers[len(cells) :])
    ):
        message = (
            f"the number of cells is {len(cells)} in this row, but {width} in the table's first"
        )
        fix = "quote a cell that contains the separator, or name every column"
        short_row_fix = "add a separator for each empty cell, or delete the line if it is not data"
        raise DataError(message, Span(file, line), fix if len(cells) > width else short_row_fix)
    return (cells + [""] * width)[:width]
