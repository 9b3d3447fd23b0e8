"""Reading text with a basket on each line, and an optional title, header and basket IDs."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from symml.data.formats.csv_splitter import CsvSplitter
from symml.data.formats.separator_detection import detect_list_separator
from symml.data.inference.header_detection import count_nonempty_cells
from symml.data.inference.number_parser import normalize_name
from symml.data.transactions.dataset import Transactions
from symml.data.transactions.table_format import (
    CUSTOMER_HEADER,
    ITEM_HEADER,
    NUMBERED_ITEM_HEADER,
    TRANSACTION_HEADER,
)
from symml.errors import DataError, Span
from symml.files import PathLike, format_path
from symml.gc_control import pause_gc
from symml.progress import log_note

SAMPLE_LINE_COUNT = 2000
ID_PREFIX = re.compile(r"(?m)^[ \t]*([^\W\d]*[ #]?\d+)[ \t]*:[ \t]")
LIST_HEADER = re.compile(
    r"(list of )?(item(set)?|product|basket|transaction|purchase|shopping)s?"
    r"([ _-]?(list|bought|purchased|sold|contents))?"
)
WRAPPER = re.compile(r"\A\s*(```.*|sep=.\r?)$|^```\s*\Z", re.MULTILINE)
COMMENT = re.compile(r"(?m)^#[ #].*$")
LEADING_COMMENTS = re.compile(r"(?:\s*+#[ #].*+\n)++")
TITLE = re.compile(r"\s*+.++\n[\s,;|]*\n(?=.*\w.*\n[ \t,;|]*[^\s,;|])")  # then one blank line only
NUMBERS_ONLY = re.compile(r"[\d\s,;|]*")
RARE_SEPARATOR_RATIO = 10  # lines with a space for each line with the separator

type ItemRows = list[list[str]]


def sample_lines(text: str) -> str:
    """Return up to `SAMPLE_LINE_COUNT` leading lines of `text`, not ending inside quotes."""
    lines = text.split("\n", SAMPLE_LINE_COUNT)
    head = "\n".join(lines[:SAMPLE_LINE_COUNT])
    is_in_quotes = len(lines) > SAMPLE_LINE_COUNT and head.count('"') % 2
    return head[: head.rindex('"')].rpartition("\n")[0] if is_in_quotes else head


def split_preamble(text: str) -> tuple[str, str]:
    """Return the first lines if they may be a title or comments, and the rest of `text`.

    A line that shares an item with the rest is a basket, and so no preamble.
    """
    text = WRAPPER.sub("", text) if "```" in text or "sep=" in text else text
    if "#" in text and NUMBERS_ONLY.fullmatch(uncommented := COMMENT.sub("", text)):
        return "", uncommented
    if not (match := LEADING_COMMENTS.match(text) or TITLE.match(text)):
        return "", text
    preamble, body = match[0], text[match.end() :]
    separator = detect_list_separator(sample_lines(body))
    cells = {cell.strip() for line in preamble.splitlines() for cell in line.split(separator)}
    if separator != " " or not (NUMBERS_ONLY.fullmatch(body) or preamble.lstrip()[0] == "#"):
        other_cells = set(map(str.strip, re.split(f"[\n{separator}]", body[:200_000])))
        if not other_cells.isdisjoint(cells - {""}):
            return "", text
    return ("", text) if NUMBERS_ONLY.fullmatch(preamble) else (preamble, body)


@pause_gc()
def split_rows(text: str, separator: str, path: PathLike) -> ItemRows:
    """Return the cells of each non-empty line of `text`."""
    if '"' in text:
        rows = [cells for _, cells in CsvSplitter(format_path(path), separator).split_rows(text, 1)]
    else:
        rows = [line.split(separator.strip(" ") or None) for line in text.splitlines()]
    return [row for row in rows if row and (row[0].strip() or count_nonempty_cells(row))]


def read_basket_lines(
    paths: Sequence[PathLike], texts: Iterable[str], is_declared: bool
) -> Transactions:
    """Read a basket from each line. With `is_declared`, an ambiguous line is a basket."""
    log_note("read as one basket a line; see --layout")
    rows: ItemRows = []
    ids: list[str] = []
    for path, text in zip(paths, texts, strict=True):
        file_ids, file_rows = _parse_basket_lines(path, text, is_declared)
        rows, ids = rows + file_rows, ids + file_ids
    return replace(Transactions.from_collections(rows), ids=ids if len(ids) == len(rows) else None)


def _parse_basket_lines(path: PathLike, text: str, is_declared: bool) -> tuple[list[str], ItemRows]:
    """Return the basket IDs in `text` (empty if it has none), and the items of each basket."""
    preamble, text = split_preamble(text)
    ids = ID_PREFIX.findall(text) if ":" in text else []
    unlabelled = ID_PREFIX.sub("", text) if ids else text
    separator = detect_list_separator(unlabelled)
    rows = split_rows(unlabelled, separator, path)
    has_title = len(ids) == len(rows) - 1 > 1 and not ID_PREFIX.match(text.lstrip())
    has_header = bool(rows) and (has_title or _has_header(rows, is_first=not preamble))
    if has_header:
        header = rows[0]
        log_note(f"the first line, {_format_preview(header)}, is skipped as a header")
        rows = [row for row in rows if row != header]  # concatenated files repeat it
    if not rows:
        raise DataError("this file has no baskets", Span(format_path(path)))
    if not is_declared:
        _check_separator(rows, separator, path)
    inner_separator = " "
    if max(map(len, rows)) == 1:
        inner_separator = detect_list_separator("\n".join(row[0] for row in rows))
    if inner_separator != " ":  # each basket is quoted as a single cell
        separator = inner_separator
        rows = [row[0].split(separator) for row in rows]
    elif not ids and _has_ids(rows):
        ids, rows = [row[0].strip() for row in rows], [row[1:] for row in rows]
    if preamble and (has_header or ids or NUMBERS_ONLY.fullmatch(text)):
        log_note(f"{preamble.strip().splitlines()[0]!r} is skipped as a title")
    elif preamble:
        rows = _read_preamble(preamble, separator, path, is_declared) + rows
    return ids, rows


def _read_preamble(preamble: str, separator: str, path: PathLike, is_declared: bool) -> ItemRows:
    """Return the lines of `preamble` as baskets. Raise DataError if they may be a title."""
    rows = split_rows(preamble, separator, path)
    is_list = (
        separator != " "
        and count_nonempty_cells(rows[0]) > 1
        and not COMMENT.match(preamble.lstrip())
    )
    if not (is_list or is_declared):
        line = preamble.count("\n", 0, len(preamble) - len(preamble.lstrip())) + 1
        span = Span(format_path(path), line, text=preamble.strip().splitlines()[0])
        fix = "delete the line, or give --layout baskets to read it as a basket"
        raise DataError("this line may be a title or a basket", span, fix)
    log_note(f"the first line, {_format_preview(rows[0])}, is a basket: delete it if it is a title")
    return rows


def _check_separator(rows: ItemRows, separator: str, path: PathLike) -> None:
    """Raise DataError if few lines have `separator`, unless their items also occur alone."""
    separated_rows = [row for row in rows if len(row) > 1] if separator != " " else []
    if not separated_rows or len(separated_rows) * RARE_SEPARATOR_RATIO > len(rows):
        return
    spaced_lines = [row[0].strip() for row in rows if len(row) == 1 and " " in row[0].strip()]
    cells = {cell.strip() for row in separated_rows for cell in row}
    if len(spaced_lines) >= len(separated_rows) * RARE_SEPARATOR_RATIO and cells.isdisjoint(
        spaced_lines
    ):
        span = Span(format_path(path), text=separator.join(separated_rows[0]))
        fix = f"give --layout baskets to split at {separator!r}, or quote the item that has it"
        raise DataError(f"items may be separated by {separator!r} or by spaces", span, fix)


def _has_header(rows: ItemRows, is_first: bool) -> bool:
    """Return whether the first row is a header, which shares no cell with the other rows.

    A header has keywords such as `Items bought` or a numbering such as `V1, V2`, or else lacks
    what all other rows have: an ID, or only numeric cells.
    """
    first_cells = [cell.strip() for cell in rows[0] if cell.strip()]
    if not (body := [row for row in rows[:SAMPLE_LINE_COUNT] if row != rows[0]]):
        return len(rows) == 1 and _has_header_keywords(first_cells)
    body_cells = {cell.strip() for row in body for cell in row} - {""}
    if not body_cells.isdisjoint(first_cells) or _has_ids(rows):
        return False
    if _has_ids(body):
        return True
    if (
        len(body) > 2
        and all(map(str.isdecimal, body_cells))
        and not any(map(str.isdecimal, first_cells))
    ):
        return True
    if set(map(_mask_trailing_digits, first_cells)) <= set(map(_mask_trailing_digits, body_cells)):
        return False
    if has_header_words(first_cells):
        return True
    if is_first and rows[0] not in rows[1:SAMPLE_LINE_COUNT]:
        preview = _format_preview(first_cells)
        log_note(f"the first line, {preview}, is a basket: delete it if it is a header")
    return False


def has_header_words(cells: list[str]) -> bool:
    """Return whether `cells` are column names such as `Items bought` or `V1, V2`."""
    return _is_numbering(cells) or _has_header_keywords(cells)


def _mask_trailing_digits(cell: str) -> str:
    """Replace trailing digits with 0, so that `item7` and `item12` compare equal."""
    return re.sub(r"\d+$", "0", cell)


def _has_header_keywords(cells: list[str]) -> bool:
    words = [normalize_name(cell).replace("(s)", "s") for cell in cells]
    patterns = (ITEM_HEADER, NUMBERED_ITEM_HEADER, TRANSACTION_HEADER, CUSTOMER_HEADER, LIST_HEADER)
    keyword_count = sum(any(pattern.fullmatch(word) for pattern in patterns) for word in words)
    return keyword_count > len(words) / 2


def _is_numbering(cells: list[str]) -> bool:
    """Return whether `cells` are numbered consecutively from 0 or 1, as `V1, V2` are."""
    stem = cells[0].rstrip("01")
    number_ranges = (range(start, start + max(len(cells), 2)) for start in (0, 1))
    return any(cells == [f"{stem}{k}" for k in numbers] for numbers in number_ranges)


def _format_preview(cells: list[str]) -> str:
    preview = ", ".join(cell.strip() for cell in cells[:3])
    return f"{preview}, ..." if len(cells) > 3 else preview


def _has_ids(rows: ItemRows) -> bool:
    """Return whether the first cells increase evenly, like `T1`, `T2`, `T3`, and are not items."""
    matches = [re.fullmatch(r"\D*(\d{1,18})\s*", row[0]) for row in rows[:SAMPLE_LINE_COUNT]]
    ids = [int(match[1]) for match in matches if match]
    steps = {current - previous for previous, current in pairwise(ids)}
    if len(ids) < max(len(matches), 3) or steps not in ({1}, {10}, {100}):
        return False
    item_cells = {cell.strip() for row in rows[:SAMPLE_LINE_COUNT] for cell in row[1:]}
    return len(ids) > 20 or item_cells.isdisjoint(row[0].strip() for row in rows)
