"""Detecting footnotes under a table. A line is a footnote only if it cannot be a data row."""

import re
from collections.abc import Sequence

from symml.data.inference.header_detection import (
    NumberedRow,
    count_named_columns,
    count_nonempty_cells,
)
from symml.data.inference.number_parser import parse_cell
from symml.errors import Span
from symml.progress import log_note

FOOTER_SEARCH_ROWS = 40
_NOTE_PREFIX = re.compile(r"(?i)[#*†]+ |```|\w+: |\(\d+ rows?\b|\x1a")


def find_footer_line(tail: Sequence[NumberedRow], headers: Sequence[str], file: str) -> int:
    """Return the line number at which the footnotes in `tail` start, or 0 if there are none."""
    width = count_named_columns(headers)
    rows = [row for row in tail if count_nonempty_cells(row[1])]
    start = len(rows)
    while start and count_nonempty_cells(headers) > 1 and _is_incomplete(rows[start - 1][1], width):
        start -= 1
    for index in range(max(start, 1), len(rows)):
        if _is_note(rows, index, width):
            log_note(f"{Span(file, rows[index][0])}: notes start here, and are skipped")
            return next(line for line, _ in tail if line > rows[index - 1][0])
    return 0


def _is_incomplete(cells: list[str], width: int) -> bool:
    return len(cells) < width or count_nonempty_cells(cells) == 1


def _is_note(rows: Sequence[NumberedRow], index: int, width: int) -> bool:
    cells = rows[index][1]
    previous_rows = [row_cells for _, row_cells in rows[:index]]
    column_index, text = next((j, cell.strip()) for j, cell in enumerate(cells) if cell.strip())
    has_note_prefix = bool(_NOTE_PREFIX.match(text))
    is_separate = _is_after_blank_line(rows, index) and not _is_after_blank_line(rows, index - 1)
    if len(cells) < width:  # it lacks separators that every row has
        return has_note_prefix or (is_separate and not any(map(parse_cell, cells)))
    has_single_cell_data_rows = any(count_nonempty_cells(row) == 1 for row in previous_rows)
    if parse_cell(text) or has_single_cell_data_rows:
        return False
    values = [
        previous_row[column_index]
        for previous_row in previous_rows
        if column_index < len(previous_row) and previous_row[column_index].strip()
    ]
    if sum(parse_cell(value) is not None for value in values) > len(values) / 2:
        return has_note_prefix or is_separate  # it is text in a column of numbers or dates
    return (
        is_separate
        and " " in text
        and not any(_is_after_blank_line(rows, i) for i in range(index - 1))
    )


def _is_after_blank_line(rows: Sequence[NumberedRow], index: int) -> bool:
    if not index:
        return False
    line, cells = rows[index - 1]
    return rows[index][0] > line + 1 + "".join(cells).count("\n")
