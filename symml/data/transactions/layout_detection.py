"""Detecting whether delimited text is a table, a list of id-item pairs or a list of baskets."""

import re
from collections import Counter
from itertools import chain, pairwise

from symml.data.inference.header_detection import count_nonempty_cells, find_modal_width
from symml.data.transactions.text_format import ItemRows, has_header_words
from symml.errors import DataError, Span
from symml.files import PathLike, format_path

DECIMAL_PATTERN = re.compile(r"[-+]?[0-9]*\.[0-9]+")


def has_id_item_pairs(rows: ItemRows) -> bool:
    """Return whether `rows` are headerless (basket ID, item) pairs."""
    if len(rows) < 4 or any(len(row) != 2 for row in rows):
        return False
    first_cells = [row[0].strip() for row in rows]
    run_count = 1 + sum(previous != current for previous, current in pairwise(first_cells))
    has_numeric_ids = all(re.fullmatch(r"\D{0,3}\d+", first_cell) for first_cell in first_cells)
    has_text_items = not any(row[1].strip().isdecimal() for row in rows)
    return (
        has_numeric_ids
        and len(set(first_cells)) < len(rows)
        and (has_text_items or run_count == len(set(first_cells)) > 2)
    )


def is_positional_table(rows: ItemRows, path: PathLike) -> bool:
    """Return whether a cell's column determines its meaning, as it does not in a basket list."""
    if not rows or len(rows[0]) == 1 == max(map(len, rows)):
        return False
    rows = [[cell.strip() for cell in row] for row in rows]
    width, regular_row_count = find_modal_width(rows)
    header_index = next(i for i, row in enumerate(rows) if len(row) == width)
    header_index = max(
        range(header_index, min(header_index + 3, len(rows))),
        key=lambda i: count_nonempty_cells(rows[i]) > width / 2,
    )
    header = rows[header_index]
    body = [row for row in rows[header_index + 1 :] if len(row) == width]
    numbering = list(map(str, range(width)))  # as pandas writes over a list of baskets
    if not body or regular_row_count < 0.8 * len(rows) - 2 or (width > 2 and header == numbering):
        return False
    columns = [set(column) - {""} for column in zip(*body, strict=True)]
    body_cells = set().union(*columns)
    ragged_row_count = sum(len(row) != width and not body_cells.isdisjoint(row) for row in rows)
    if ragged_row_count > max(1, 0.2 * len(rows)):  # a title or a footer would share no cell
        return False
    has_header = (
        count_nonempty_cells(header) >= width - 1
        and sum(cell in body_cells for cell in header) <= width // 10
    )
    if has_header and len(body) > 1 and not all(map(str.isdecimal, header)):
        _check_header(header, body, path)
        return True
    if all(column <= {cell} for cell, column in zip(header, columns, strict=True)):
        # Each cell is empty or repeats its header. Only a table has empty cells between items.
        return any("" in row[: count_nonempty_cells(row)] for row in body)
    complete_rows = [row for row in body if all(row)]
    has_repeated_cells = sum(len(set(row)) < width for row in complete_rows) * 2 > len(body) > 3
    return has_repeated_cells or any(DECIMAL_PATTERN.fullmatch(cell) for cell in body_cells)


def _check_header(header: list[str], body: ItemRows, path: PathLike) -> None:
    """Raise DataError if `header` may be a basket, because `body` is unordered sets of words."""
    columns = [set(column) for column in zip(*body, strict=True)]
    column_counts = Counter(chain.from_iterable(columns))
    is_mixed = all(any(column_counts[cell] > 1 for cell in column) for column in columns)
    are_sets = all(all(row) and len(set(row)) == len(row) for row in body)
    has_numbers = any(re.fullmatch(r"[-+\d.,]+", cell) for cell in column_counts)
    if is_mixed and are_sets and not has_numbers and not has_header_words(header):
        message = f"the line {', '.join(header)} may be a table's header or a basket"
        raise DataError(message, Span(format_path(path)), "give --layout table or --layout baskets")
