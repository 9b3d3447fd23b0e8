"""Detecting the titles and the header rows (none, one or two) in a grid of text."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, zip_longest
from types import MappingProxyType
from typing import NamedTuple

from symml.data.inference.annotation_rows import count_annotation_rows, parse_unit
from symml.data.inference.number_parser import is_missing_cell, normalize_name, parse_cell
from symml.data.inference.raw_table import generate_headers
from symml.errors import Span
from symml.logic.schema import CATEGORY, Attribute
from symml.progress import log_note

type NumberedRow = tuple[int, list[str]]
"""A line number and the cells that start on that line."""

SAMPLE_ROW_COUNT = 200
SAMPLE_COLUMN_COUNT = 300
NUMERIC_SAMPLE_ROW_COUNT = 30  # rows that determine whether a column is numeric


class TableLayout(NamedTuple):
    """The headers of a table in a file, and the line at which its data starts."""

    headers: list[str]
    has_header: bool
    first_data_line: int
    units: Mapping[int, str] = MappingProxyType({})  # by column, from a row of units


def count_nonempty_cells(cells: Sequence[str]) -> int:
    """Return the number of `cells` that are not blank."""
    return len(list(filter(str.strip, cells)))


def count_named_columns(headers: Sequence[str]) -> int:
    """Return the number of columns up to the last non-blank header."""
    return max((j + 1 for j, header in enumerate(headers) if header.strip()), default=0)


def find_modal_width(rows: Iterable[Sequence[str]], min_width: int = 0) -> tuple[int, int]:
    """Return the most frequent row length of at least `min_width`, and its count, or two zeros."""
    width_counts = Counter(width for width in map(len, rows) if width >= min_width)
    return width_counts.most_common(1)[0] if width_counts else (0, 0)


def detect_layout(
    sample: Sequence[NumberedRow],
    file: str,
    schema: Sequence[Attribute] | None,
    known_headers: Iterable[str] = (),
) -> TableLayout:
    """Infer the layout from `sample`, the first rows of `file`. At least one must be non-blank."""
    lines, rows = zip(*(row for row in sample if count_nonempty_cells(row[1])), strict=True)
    header_index = _find_first_table_row(rows, lines)
    known_attributes = [
        *(schema or ()),
        *(Attribute(str(name), CATEGORY) for name in known_headers),
    ]
    has_header = _is_header(rows[header_index], rows[header_index + 1 :], known_attributes)
    if (
        not has_header
        and header_index
        and not rows[header_index - 1][0].startswith(("#", "```", "sep="))
    ):
        # The row directly above the data is its header, however sparse.
        header_index -= 1
        has_header = True
    span = Span(file, lines[header_index])
    if header_index:
        log_note(f"{span}: the table starts here, and what is above it is skipped")
    if not has_header:
        log_note(f"{span}: this looks like data, so the file is read without a header")
        return TableLayout(
            _generate_headers(rows[header_index:], len(rows[header_index])),
            False,
            lines[header_index] if header_index else 1,
        )
    if schema is None and _is_possibly_data(rows[header_index], rows[header_index + 1 :]):
        log_note(f"{span}: this is read as the header; if it is data, add a header above it")
    return _parse_header_rows(sample, lines[header_index:], rows[header_index:], file)


def _parse_header_rows(
    sample: Sequence[NumberedRow], lines: Sequence[int], rows: Sequence[list[str]], file: str
) -> TableLayout:
    """Return the layout of `rows`, which are the non-blank ones of `sample` from the header on."""
    header_index, headers, units = 0, rows[0], {}
    if _has_subheadings(headers, rows[1:]):
        headers = _merge_header_rows(headers, rows[1])
        header_index += 1
        log_note(f"{Span(file, lines[header_index])}: this is read as a second row of the header")
    is_data = header_index + 1 < len(rows) and any(map(parse_cell, rows[header_index + 1]))
    numeric_columns = [] if is_data else _find_numeric_columns(headers, rows[header_index + 2 :])
    if annotation_row_count := count_annotation_rows(
        headers, rows[header_index + 1 :], numeric_columns, file
    ):
        cells = enumerate(rows[header_index + 1])
        units = {
            j: unit for j, cell in cells if j in numeric_columns and (unit := parse_unit(cell))
        }
        annotation_span = Span(file, lines[header_index + 1])
        log_note(f"{annotation_span}: this row describes the columns, and is not data")
        header_index += annotation_row_count
    first_data_line = next(
        (line_number for line_number, _ in sample if line_number > lines[header_index]), sys.maxsize
    )
    row_width = max(map(len, rows[1:]), default=len(headers))
    headers = headers[: max(row_width, count_named_columns(headers))]  # or every row is padded
    if len(headers) == 1:  # an empty line may be its first cell
        first_data_line = min(first_data_line, lines[header_index] + 1 + headers[0].count("\n"))
    return TableLayout(headers, True, first_data_line, units)


def _has_subheadings(header: list[str], rows: Sequence[list[str]]) -> bool:
    """Return whether `header` leaves a numeric column unnamed, and `rows[0]` names it."""
    names = [name.strip() for name in header]
    if len(rows) < 3 or any(map(parse_cell, rows[0])):
        return False
    next_row, *following_rows = rows
    numeric_columns = _find_numeric_columns(next_row[: len(names)], following_rows)
    unnamed_columns = [
        j for j in numeric_columns if j and (not names[j] or names.count(names[j]) > 1)
    ]
    if not unnamed_columns or any(is_missing_cell(next_row[j]) for j in unnamed_columns):
        return False
    return not any(
        cell.strip() in _collect_column_values(following_rows, j) for j, cell in enumerate(next_row)
    )


def _merge_header_rows(upper_row: list[str], lower_row: list[str]) -> list[str]:
    """Return the row that names every column, or else join each group name to its subheadings."""
    pairs = [
        (upper_name.strip(), lower_name.strip())
        for upper_name, lower_name in zip_longest(upper_row, lower_row, fillvalue="")
    ]
    for row in (upper_row, lower_row):
        if len({cell.strip() for cell in row} - {""}) == sum(map(any, pairs)):
            return row
    names = [name for name, _ in pairs]
    groups: Iterator[str] = accumulate(names, lambda group, name: name or group)
    return [
        f"{group} {lower_name}".strip() if lower_name else upper_name
        for group, (upper_name, lower_name) in zip(groups, pairs, strict=True)
    ]


def _generate_headers(rows: Sequence[list[str]], width: int) -> list[str]:
    used_width = max(j + 1 for j in range(width) if _collect_column_values(rows, j) or not j)
    return generate_headers(used_width) + [""] * (width - used_width)


def _collect_column_values(rows: Sequence[list[str]], j: int) -> list[str]:
    return [text for row in rows if j < len(row) and (text := row[j].strip())]


def _find_first_table_row(rows: Sequence[list[str]], lines: Sequence[int]) -> int:
    """Return the index of the first row that is neither a title nor a row of group names."""
    width = max(map(count_nonempty_cells, rows))
    header_index = next(
        i
        for i, row in enumerate(rows)
        if count_nonempty_cells(row) > width / 2 or count_nonempty_cells(row[1:]) == width - 1 > 0
    )
    while header_index + 2 < len(rows) and _is_title(
        rows[header_index:], lines[header_index + 1] > lines[header_index] + 1
    ):
        header_index += 1
    return header_index


def _is_title(rows: Sequence[list[str]], is_separated: bool) -> bool:
    """Return whether `rows[0]` is a title, because `rows[1]` is a more plausible header."""
    first_row, second_row = rows[:2]
    if is_separated and len(first_row) < len(second_row):
        return True
    if not (
        is_separated
        or count_nonempty_cells(first_row) < count_nonempty_cells(second_row)
        or first_row[0].startswith("# ")
    ):
        return False
    numeric_columns = _find_numeric_columns(second_row, rows[2:])
    if (
        not (is_separated or first_row[0].strip())
        and count_nonempty_cells(first_row) == len(second_row) - 1 > 1
    ):
        return False  # it names every column but an index
    return bool(numeric_columns) and not any(
        is_missing_cell(second_row[j]) or parse_cell(second_row[j]) for j in numeric_columns
    )


def _select_numeric_column_cells(row: list[str], following_rows: Sequence[list[str]]) -> list[str]:
    """Return the cells of `row` in the columns that hold numbers or dates in `following_rows`."""
    return [row[j] for j in _find_numeric_columns(row, following_rows)]


def _find_numeric_columns(row: list[str], following_rows: Sequence[list[str]]) -> list[int]:
    columns = []
    for j in range(min(len(row), SAMPLE_COLUMN_COUNT)):
        values = [
            value
            for value in _collect_column_values(following_rows[:NUMERIC_SAMPLE_ROW_COUNT], j)
            if not is_missing_cell(value)
        ]
        if sum(parse_cell(value) is not None for value in values) > len(values) / 2:
            columns.append(j)
    return columns


def _is_header(
    row: list[str], following_rows: Sequence[list[str]], schema: Sequence[Attribute]
) -> bool:
    known_names = {
        normalize_name(name) for attribute in schema for name in (attribute.name, attribute.column)
    }
    declared_categories = {category for attribute in schema for category in attribute.categories}
    words = [cell.strip() for cell in row if not is_missing_cell(cell)]
    if any(
        normalize_name(word) in known_names and word not in declared_categories for word in words
    ):
        return True
    if numeric_column_cells := [
        cell
        for cell in _select_numeric_column_cells(row, following_rows or [row])
        if not is_missing_cell(cell)
    ]:
        return (
            not all(map(parse_cell, numeric_column_cells))
            or _is_numbering(numeric_column_cells)
            or _is_category_header(row, following_rows)
        )
    # A column that only repeats its header is a binary indicator, as in a list of purchases.
    other_rows = [other_row for other_row in following_rows if other_row != row]
    columns = [set(_collect_column_values(other_rows, j)) for j in range(len(row))]
    repeated_count = sum(
        not is_missing_cell(cell)
        and (cell.strip() in declared_categories or (len(values) > 1 and cell.strip() in values))
        for cell, values in zip(row, columns, strict=True)
    )
    has_empty_column = any(
        cell.strip() and not column_values for cell, column_values in zip(row, columns, strict=True)
    )
    is_novel = repeated_count < len(words) / 2 or has_empty_column
    return bool(words) and (is_novel or _is_category_header(row, following_rows))


def _is_category_header(row: list[str], following_rows: Sequence[list[str]]) -> bool:
    """Return whether there are low-cardinality text columns, and none repeats its cell of `row`."""
    is_absent = []
    for j, cell in enumerate(row):
        values = _collect_column_values(following_rows, j)
        distinct_values = set(values)
        if (
            1 < len(distinct_values) <= len(values) / 4
            and not any(map(parse_cell, distinct_values))
            and not is_missing_cell(cell)
        ):
            is_absent.append(cell.strip() not in distinct_values)
    return bool(is_absent) and all(is_absent)


def _is_possibly_data(header: list[str], following_rows: Sequence[list[str]]) -> bool:
    """Return whether `header` may be data: numeric above numbers, or above only unique text."""
    if numeric_column_cells := _select_numeric_column_cells(header, following_rows):
        return all(map(parse_cell, numeric_column_cells))
    columns = (_collect_column_values(following_rows, j) for j in range(len(header)))
    return len(following_rows) > 1 and all(len(set(values)) == len(values) for values in columns)


def _is_numbering(cells: list[str]) -> bool:
    """Return whether `cells` are consecutive integer headers, such as years or pandas' 0, 1, 2."""
    if not all(re.fullmatch(r"[0-9]{1,4}", cell.strip()) for cell in cells):
        return False
    numbers = [int(cell) for cell in cells]
    start = numbers[0]
    if start > 1800:  # years
        min_count = 2
    elif start == 0:
        min_count = 3
    else:
        min_count = 5
    return len(numbers) >= min_count and numbers == list(range(start, start + len(numbers)))
