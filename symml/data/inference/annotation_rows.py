"""Detecting rows of units, types or horizontal rules under a header. Ambiguous rows are data."""

import re
from collections.abc import Sequence

from symml.data.inference.number_parser import is_missing_cell, normalize_name, parse_cell

_TYPE_NAME = re.compile(
    r"(?i)discrete|continuous|nominal|ordinal|categor(y|ical)|factor|string|str|text|object|chr|fct"
    r"|(var)?char(acter)?(\(\d+\))?|bool(ean)?|logical|lgl|num(eric|ber)?|u?int(eger|\d*)|real"
    r"|float\d*|double|dbl|decimal|date(time)?|time(stamp)?"
)
_ORANGE_TYPE = re.compile(r"[cdst]|discrete|continuous|string|time|\S+( \S+)+")
_ORANGE_FLAG = re.compile(r"((class|meta|ignore|weight|[cmiw]|\w+=\S+) *)+")
_HORIZONTAL_RULE = re.compile(r":?[-=]{3,}:?")
_COMPOUND_UNIT = re.compile(r"[^\W\d]{1,4}/[^\W\d]{1,4}[23]?")

type RowCells = list[str]


def count_annotation_rows(
    header: RowCells, rows: Sequence[RowCells], numeric_columns: Sequence[int], file: str
) -> int:
    """Return the number of leading `rows` (0 to 2) that describe the columns, rather than data."""
    if len(rows) < 2:
        return 0
    cells = {j: cell.strip() for j, cell in enumerate(rows[0]) if not is_missing_cell(cell)}
    if any(map(parse_cell, cells.values())) or any(
        _is_repeated(j, cell, rows) for j, cell in cells.items()
    ):
        return 0
    if all(map(_ORANGE_TYPE.fullmatch, cells.values())) and cells:  # Orange's .tab format
        flags = [cell.strip() for cell in rows[1] if cell.strip()]
        has_flags = all(map(_ORANGE_FLAG.fullmatch, flags))
        is_tab_file = file.lower().removesuffix(".gz").endswith(".tab")
        has_letters = all(len(cell) == 1 or _is_type_name(cell) for cell in cells.values())
        if (is_tab_file and has_letters) or (has_flags and has_letters and "class" in flags):
            return 2 if has_flags else 1
        if is_tab_file and has_flags:
            return 2
    is_full = len(cells) == len(header) > 1 and len(rows) > 3
    if is_full and all(
        _HORIZONTAL_RULE.fullmatch(cell) or _is_type_name(cell) for cell in cells.values()
    ):
        return 1
    return int(_is_numeric_annotation(header, rows, cells, numeric_columns))


def parse_unit(cell: str) -> str:
    """Return the unit in a `cell` such as `kg` or `[%]`, or "" if there is none."""
    parsed_cell = parse_cell(f"1 {_strip_brackets(cell)}")
    return parsed_cell.unit if parsed_cell else ""


def _is_numeric_annotation(
    header: RowCells,
    rows: Sequence[RowCells],
    cells: dict[int, str],
    numeric_columns: Sequence[int],
) -> bool:
    """Return whether `cells` has units or names above numeric columns, or text only above them."""
    labels = [(cells[j], header[j]) for j in numeric_columns if j in cells and j < len(header)]
    recognized_count = sum(
        bool(parse_unit(label) or _COMPOUND_UNIT.fullmatch(_strip_brackets(label)))
        or _is_type_name(label)
        or (len(normalize_name(name)) > 2 and normalize_name(name) in normalize_name(label))
        for label, name in labels
    )
    if not labels or 2 * recognized_count >= len(labels):
        return bool(labels)
    text_columns = {j for j, cell in enumerate(rows[1]) if cell.strip()} - {*numeric_columns}
    return bool(text_columns) and len(labels) == len(cells) > 1


def _is_repeated(index: int, cell: str, rows: Sequence[RowCells]) -> bool:
    return any(index < len(row) and row[index].strip() == cell for row in rows[2:])


def _is_type_name(cell: str) -> bool:
    return bool(_TYPE_NAME.fullmatch(cell) or _TYPE_NAME.fullmatch(_strip_brackets(cell)))


def _strip_brackets(cell: str) -> str:
    return cell.strip().strip("()[]<>").removeprefix("in ")
