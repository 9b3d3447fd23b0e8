"""Detecting the separator of delimited text.

The rows of a table have one width, which identifies its separator. Lists of items or symbols vary
in length, so for them only the number of lines with each separator counts.
"""

import re
from collections.abc import Sequence

from symml.data.formats.csv_splitter import SEPARATORS, CsvSplitter
from symml.data.inference.header_detection import SAMPLE_ROW_COUNT, find_modal_width
from symml.data.inference.number_parser import parse_cell


def detect_table_separator(text: str, file: str) -> str:
    """Return the separator that splits the most rows of `text` into the same number of cells."""
    if declaration := re.match(r'"?sep=([^"\r\n])"?\s', text):
        return declaration[1]
    scores = {}
    for separator in SEPARATORS:
        rows = CsvSplitter(file, separator).sample_rows(text) if separator in text else []
        _, regular_row_count = find_modal_width((cells for _, cells in rows), min_width=2)
        splits_first_row = bool(rows) and len(rows[0][1]) > 1
        if splits_first_row or regular_row_count > len(rows) / 3:
            scores[separator] = regular_row_count
    if scores:
        return max(scores, key=scores.__getitem__)
    return " " if _is_space_separated(text) else ","


def _is_space_separated(text: str) -> bool:
    """Return whether spaces separate columns, rather than the words of a single column."""
    rows = [line.split() for line in text.splitlines()[:SAMPLE_ROW_COUNT] if line.strip()]
    if len(rows) < 2 or len(set(map(len, rows))) > 1:
        return False
    numeric_column_count = sum(all(map(parse_cell, cells)) for cells in zip(*rows[1:], strict=True))
    return numeric_column_count > 1 or (numeric_column_count == 1 and len(rows[0]) > 2)


def count_lines_by_separator(lines: Sequence[str]) -> dict[str, int]:
    """Return the number of `lines` that contain each of `SEPARATORS`, in that order."""
    text = "".join(lines)  # one search rules out a separator faster than a search of each line
    return {
        separator: sum(separator in line for line in lines) if separator in text else 0
        for separator in SEPARATORS
    }


def detect_list_separator(text: str) -> str:
    """Return the separator that the most lines have outside quotes, or a space if none has one."""
    if not any(separator in text for separator in SEPARATORS):
        return " "
    unquoted = re.sub(r'"[^"]*"', "", text) if '"' in text else text
    counts = count_lines_by_separator([line.strip() for line in unquoted.splitlines()])
    return max(counts, key=counts.__getitem__) if any(counts.values()) else " "
