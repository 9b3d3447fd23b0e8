"""Quinlan's C4.5 files: a `.names` that declares the columns, and a `.data` with the class last."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, Never

lazy import pyparsing as pp

from symml.data.formats.declarations import ColumnDeclaration, apply_declarations
from symml.data.inference.raw_table import RawTable, build_column_getter
from symml.errors import DataError, Span
from symml.files import PathLike, iter_text_blocks, open_binary, read_text
from symml.logic.schema import CATEGORY, DATE, NUMBER
from symml.progress import log_note
from symml.read_options import attach_options, get_options

_KINDS_BY_KEYWORD = {"continuous": NUMBER, "date": DATE, "timestamp": DATE}
_SELECTIONS = _EXCLUDED, _INCLUDED = "attributes excluded", "attributes included"
_CELL = re.compile(r"((?:[^,|\\]|\\.?)*+)(,|\|.*|$)")


class UnsupportedFeatureError(DataError):
    """A valid names file uses a feature of C5.0 that has no counterpart here."""


def find_companion(path: PathLike, suffix: str) -> Path | None:
    """Return the file with the stem of `path` and with `suffix`, which may be compressed."""
    stem = os.path.splitext(str(path).removesuffix(".gz"))[0]
    names = (stem + suffix, stem + suffix.upper(), f"{stem}{suffix}.gz")
    name = next(filter(os.path.isfile, names), None)
    return attach_options(name, get_options(path)) if name else None


def read_c45_pair(names_path: PathLike, batch_bytes: int | None) -> Iterator[RawTable]:
    """Yield the raw tables of the `.data` file that has the same stem as `names_path`."""
    columns, target_index = read_names(names_path)
    data_path = find_companion(names_path, ".data")
    if data_path is None:
        raise DataError("there is no .data file beside this one", Span(str(names_path)))
    with open_binary(data_path) as stream:
        blocks = iter_text_blocks(
            stream, str(data_path), batch_bytes, get_options(data_path).encoding
        )
        yield from _parse_blocks(blocks, str(data_path), columns, target_index)


def read_c45_data(blocks: Iterator[str], path: PathLike) -> Iterator[RawTable] | None:
    """Return the raw tables of a data file, or None if it has no valid `.names` file."""
    names_path = find_companion(path, ".names")
    if names_path is None:
        return None
    try:
        return _parse_blocks(blocks, str(path), *read_names(names_path))
    except UnsupportedFeatureError:
        raise
    except DataError as error:  # many `.names` files are prose
        log_note(f"{error.span}: {error.cause}, so {path} is read as CSV")
        return None


@cache
def _build_grammar() -> pp.ParserElement:
    # A full stop ends an entry only before a space, so that 0.5 is a value.
    name = pp.Regex(r"(?:[^,:|.\\\n]|\\.|\.(?=[^\s|]))+").set_name("a name")
    values = pp.Group(pp.DelimitedList(name))
    end = pp.Suppress(pp.Opt("."))
    formula = pp.Group(pp.Regex(r"(?s)=.*?\.(?=\s|$)"))
    attribute = pp.Group(name + pp.Suppress(":") - (formula | values + end))
    classes = attribute | values + end
    return (classes + pp.OneOrMore(attribute)).ignore(pp.Regex(r"\|.*"))


def read_names(path: PathLike) -> tuple[list[ColumnDeclaration], int]:
    """Return the columns that the `.names` file declares, and the index of the class column."""
    text = re.sub(r"\r\n?", "\n", read_text(path))
    try:
        classes, *entries = _build_grammar().parse_string(text, parse_all=True).as_list()
    except pp.ParseBaseException as error:
        span = Span(str(path), error.lineno, error.column, text=error.line)
        fix = "list the classes, then write `name: continuous.` or `name: a, b.` for each column"
        raise DataError("this is not in the form of a C4.5 names file", span, fix) from error
    _check_features(classes, entries, text, str(path))
    columns = _select_columns(entries, str(path))
    names = [column.name for column in columns]
    if len(classes) == 1 and _unescape_text(classes[0]) in names:  # C5.0 names the class's column
        return columns, names.index(_unescape_text(classes[0]))
    return [*columns, _build_declaration("class", classes)], len(columns)


def _check_features(
    classes: list[Any], entries: list[tuple[str, list[str]]], text: str, file: str
) -> None:
    """Raise UnsupportedFeatureError for C5.0 features that cannot be ignored safely."""

    def raise_unsupported(name: str, feature: str, fix: str) -> Never:
        match = re.search(rf"(?m)^[ \t]*{re.escape(name)}\s*:", text)
        line = text.count("\n", 0, match.start()) + 1 if match else 0
        raise UnsupportedFeatureError(f"{feature} is not supported", Span(file, line), fix)

    if isinstance(classes[-1], list):
        raise_unsupported(
            classes[0], "a class given by thresholds", "write the classes in the data file"
        )
    for name, values in entries:
        if values[0].startswith("=") and values[0].endswith("."):
            feature = f"an attribute defined by a formula (`{_unescape_text(name)} :=`)"
            raise_unsupported(
                name, feature, "delete it, and compute the column with the step `derive`"
            )
        if _unescape_text(name) == "case weight" and _unescape_text(values[0]) != "ignore":
            raise_unsupported(
                name, "`case weight`", "write `case weight: ignore.` to learn without weights"
            )


def _select_columns(entries: list[tuple[str, list[str]]], file: str) -> list[ColumnDeclaration]:
    """Return the column declarations, applying the `attributes excluded` and `included` lists."""
    values_by_name = {
        _unescape_text(name): set(map(_unescape_text, values)) for name, values in entries
    }
    excluded = values_by_name.get(_EXCLUDED, set())
    included = values_by_name.get(_INCLUDED)
    columns = [
        _build_declaration(*entry)
        for entry in entries
        if _unescape_text(entry[0]) not in _SELECTIONS
    ]
    names = {column.name for column in columns}
    if undeclared := (excluded | (included or set())) - names:
        raise DataError(f"the attribute {min(undeclared)} is listed but not declared", Span(file))
    if included is not None:
        excluded = excluded | (names - included)
    return [
        replace(column, is_excluded=True) if column.name in excluded else column
        for column in columns
    ]


def _parse_time(text: str) -> int:
    """Return the seconds since midnight, which is how C5.0 holds a time."""
    time = datetime.strptime(text.strip(), "%H:%M:%S")
    return time.hour * 3600 + time.minute * 60 + time.second


def _build_declaration(name: str, values: list[str]) -> ColumnDeclaration:
    first_value, *other_values = (_unescape_text(value) for value in values)
    if not other_values and first_value == "time":
        return ColumnDeclaration(_unescape_text(name), NUMBER, (), _parse_time, "HH:MM:SS")
    if not other_values and first_value in ("ignore", "label"):
        return ColumnDeclaration(_unescape_text(name), CATEGORY, is_excluded=True)
    if not other_values and (
        first_value in _KINDS_BY_KEYWORD or re.fullmatch(r"discrete \d+", first_value)
    ):
        return ColumnDeclaration(_unescape_text(name), _KINDS_BY_KEYWORD.get(first_value, CATEGORY))
    categories = tuple(
        dict.fromkeys([first_value.removeprefix("[ordered]").strip(), *other_values])
    )
    return ColumnDeclaration(
        _unescape_text(name), CATEGORY, categories, is_ordinal=first_value.startswith("[ordered]")
    )


def _unescape_text(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", " ".join(text.split()))


def _parse_blocks(
    blocks: Iterator[str], file: str, columns: list[ColumnDeclaration], target_index: int
) -> Iterator[RawTable]:
    """Yield a raw table for each text block of a `.data` file, with the class column last."""
    column_order = [
        j for j, column in enumerate(columns) if not column.is_excluded and j != target_index
    ] + [target_index]
    first_line = 1
    for block in blocks:
        yield apply_declarations(
            _parse_block(block, first_line, len(columns), file), columns, column_order
        )
        first_line += block.count("\n")


def _parse_block(text: str, first_line: int, width: int, file: str) -> RawTable:
    lines, rows = [], []
    for line_number, line in enumerate(re.split(r"\r\n?|\n", text), first_line):
        cells = _split_cells(line)
        if len(cells) == 1 and not cells[0].strip():
            continue
        if len(cells) != width:
            message = f"this row has {len(cells)} values, but the names file declares {width}"
            raise DataError(message, Span(file, line_number, text=line))
        lines.append(line_number)
        rows.append([*cells[:-1], cells[-1].rstrip().removesuffix(".")])
    return RawTable((), build_column_getter(rows, width), len(rows), file, lines.__getitem__)


def _split_cells(line: str) -> list[str]:
    if "\\" not in line:
        return line.partition("|")[0].split(",")
    cells = []
    for cell, terminator in _CELL.findall(line):
        cells.append(_unescape_text(cell))
        if terminator != ",":
            break
    return cells
