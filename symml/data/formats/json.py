"""JSON Lines, and a JSON list of objects.

The json module defines the result. Polars replaces it for large blocks of flat objects.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

lazy import polars as pl

from symml.data.formats.dataframe import convert_stored_frame
from symml.data.inference.raw_table import RawTable, build_keyed_table, check_sparse_size
from symml.errors import DataError, Span

MIN_POLARS_SIZE = 2**20
SAMPLE_LINE_COUNT = 20
MAX_SPARSE_DENSITY = 0.1  # the fraction of all keys that the average object of a sparse file has
_NON_STRING_PATTERN = r"^(true|false|-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?|\[.*\])$"


def read_json(blocks: Iterator[str], file: str) -> Iterator[RawTable]:
    """Yield a raw table for each block of JSON Lines, or a single one for a JSON array."""
    first_line = 1
    for block in blocks:
        if first_line == 1 and block.lstrip().startswith("["):
            rows = _parse_json(block + "".join(blocks), file, 1, list)
            yield _build_table(rows, file)
            return
        yield _parse_json_lines(block, file, first_line)
        first_line += block.count("\n")


def _parse_json_lines(block: str, file: str, first_line: int) -> RawTable:
    def list_lines() -> list[tuple[int, str]]:
        return [
            (line_number, line)
            for line_number, line in enumerate(block.split("\n"), first_line)
            if line.strip()
        ]

    raw_table = _parse_with_polars(block) if len(block) > MIN_POLARS_SIZE else None
    if raw_table is None:
        rows = [_parse_json(line, file, line_number, dict) for line_number, line in list_lines()]
        raw_table = _build_table(rows, file)
    return replace(raw_table, file=file, get_line=lambda row: list_lines()[row][0])


def _build_table(rows: list[dict[str, Any]], file: str) -> RawTable:
    raw_table = build_keyed_table(rows, parse_dates=True)
    cell_count = len(rows) * len(raw_table.headers)
    if sum(map(len, rows)) < cell_count * MAX_SPARSE_DENSITY:
        check_sparse_size(cell_count, file)
    return replace(raw_table, file=file)


def _parse_with_polars(block: str) -> RawTable | None:
    """Return the raw table of `block`, or None if polars may have coerced mixed types."""
    lines = block.removesuffix("\n").split("\n")
    if block.count("{") != len(lines):  # nested objects, or blank lines
        return None
    try:
        keys = list(json.loads(lines[0]))  # polars loses their order
        sample = map(json.loads, lines[:: len(lines) // SAMPLE_LINE_COUNT + 1])
        if not all(map(set(keys).issuperset, sample)):
            return None  # polars takes quadratic time in the number of distinct keys
        frame = pl.read_ndjson(block.encode(), infer_schema_length=None)
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        ValueError,
        TypeError,
        RecursionError,
    ):
        return None
    if set(keys) != set(frame.columns):
        return None
    texts = [series for series in frame if series.dtype == pl.String]
    if texts and pl.concat(texts).str.contains(_NON_STRING_PATTERN).any():
        return None
    return replace(convert_stored_frame(frame[keys], ""), is_keyed=True)


def _parse_json(text: str, file: str, line_number: int, expected_type: type) -> Any:
    fix = 'write one object on each line, such as {"age": 30, "job": "cook"}'
    try:
        value = json.loads(text)
        if "\\ud" in text or "\\uD" in text:
            json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError as error:
        message = f"{ascii(error.object[error.start])} is half of a character"
        raise DataError(message, Span(file, line_number), "remove or complete it") from error
    except json.JSONDecodeError as error:
        span = Span(file, line_number + error.lineno - 1)
        raise DataError(f"this is not JSON: {error.msg}", span, fix) from error
    except (ValueError, RecursionError) as error:
        raise DataError(f"this is not JSON: {error}", Span(file, line_number), fix) from error
    rows = value if isinstance(value, list) else [value]
    if not isinstance(value, expected_type) or set(map(type, rows)) - {dict}:
        raise DataError("a row is not a JSON object", Span(file, line_number), fix)
    if (
        expected_type is dict
        and value
        and all(isinstance(cell, dict | list) for cell in rows[0].values())
    ):
        fix += ', as pandas does with orient="records"'
        raise DataError("this object holds whole columns or tables", Span(file, line_number), fix)
    return value
