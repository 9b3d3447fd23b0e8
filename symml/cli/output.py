"""Formatting and writing of results as an aligned table, CSV or JSON."""

import csv
import io
import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import BinaryIO

lazy import numpy as np

from symml.cli.options import OutputFormat
from symml.cli.progress_bar import progress_display
from symml.cli.streams import write_stream
from symml.files import STANDARD_STREAM, write_atomically, write_text
from symml.review.escaping import escape_spreadsheet_cell


def write_output(content: str | bytes, path: Path | None = None) -> None:
    """Write `content` to `path`, or to standard output if `path` is None."""
    if isinstance(content, bytes):
        with open_output(path) as file:
            file.write(content)
    elif path:
        with progress_display.suspend():  # the path may be a device
            write_text(path, content)
    else:
        write_stream(sys.stdout, content)


@contextmanager
def open_output(path: Path | None) -> Iterator[BinaryIO]:
    """Yield a file whose content goes to `path`, or standard output, if the block succeeds."""
    with ExitStack() as copying, write_atomically(path or STANDARD_STREAM) as temporary:
        with temporary.open("wb") as file:
            yield file
        copying.enter_context(progress_display.suspend())


def choose_format(requested_format: OutputFormat | None, path: Path | None = None) -> OutputFormat:
    """Return `requested_format` if given, and otherwise the format for the suffix of `path`."""
    if requested_format or not path:
        return requested_format or OutputFormat.TABLE
    return {".json": OutputFormat.JSON, ".txt": OutputFormat.TABLE}.get(
        path.suffix.lower(), OutputFormat.CSV
    )


def format_rows(
    header: Sequence[str], rows: Iterable[Sequence[object]], output_format: OutputFormat | None
) -> str:
    """Format `rows` in `output_format`, by default a table. None and NaN are missing values."""
    cells = [[None if cell != cell else cell for cell in row] for row in rows]
    if output_format == OutputFormat.JSON:
        return format_json([dict(zip(header, row, strict=True)) for row in cells])
    if output_format == OutputFormat.CSV:
        text = io.StringIO()
        escaped_rows = (map(escape_spreadsheet_cell, row) for row in chain([header], cells))
        csv.writer(text, lineterminator="\n").writerows(escaped_rows)
        return text.getvalue()
    return _format_aligned_table(header, cells)


def format_records(
    records: Sequence[Mapping[str, object]], output_format: OutputFormat | None
) -> str:
    """Format `records` as rows, with one column per distinct key."""
    header = list(dict.fromkeys(key for record in records for key in record))
    return format_rows(
        header, ([record.get(key) for key in header] for record in records), output_format
    )


def format_numeric_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Format a table, right-aligning every column after the first that has a header."""
    columns = zip(header, *rows, strict=True)
    widths = [max(map(len, column)) if column[0] else 0 for column in columns]
    lines = [
        [line[0], *map(str.rjust, line[1:], widths[1:], strict=True)] for line in [header, *rows]
    ]
    return format_rows(lines[0], lines[1:], None)


def format_json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, default=_to_json_value) + "\n"


def replace_non_finite(value: object) -> object:
    """Replace NaN and infinity in `value` with None, recursively, because JSON lacks them."""
    if isinstance(value, dict):
        return {key: replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _to_json_value(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _format_aligned_table(header: Sequence[str], rows: list[list[object]]) -> str:
    """Format a table with padded columns. Numeric columns are right-aligned."""
    columns = []
    for j, title in enumerate(header):
        texts = [_format_cell(title), *(_format_cell(row[j]) for row in rows)]
        is_numeric = all(isinstance(row[j], int | float | None) for row in rows)
        pad = str.rjust if is_numeric else str.ljust
        width = max(map(len, texts))
        columns.append([pad(text, width) for text in texts])
    return "".join("  ".join(line).rstrip() + "\n" for line in zip(*columns, strict=True))


def _format_cell(value: object) -> str:
    text = "" if value is None else str(value)
    return text if text.isprintable() else repr(text)[1:-1]
