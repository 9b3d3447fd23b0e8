"""Output of query answers. Each distinct value is formatted once; rows are joined in batches."""

import csv
import json
import math
import sys
from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np

from symml.cli.options import OutputFormat
from symml.cli.streams import print_result, write_stream
from symml.engine.answers import Answers, to_python_value
from symml.logic.printer import show
from symml.logic.syntax.literals import format_constant
from symml.logic.terms import MISSING, Constant, Term
from symml.review.escaping import escape_spreadsheet_cell

BATCH_SIZE = 2**15


def write_answers(
    answers: Answers, output_format: OutputFormat | None, max_rows: int | None = None
) -> None:
    """Print `answers` in `output_format`. `max_rows` limits only the table format."""
    if output_format == OutputFormat.JSON and not (answers and answers.variables):
        print_result("[{}]" if answers else "[]")
    elif not answers.variables or not (answers or output_format == OutputFormat.CSV):
        print_result("yes" if answers else "no")
    elif output_format == OutputFormat.JSON:
        _write_json(answers)
    elif output_format == OutputFormat.CSV:
        _write_csv(answers)
    else:
        _write_table(answers, max_rows)


def _write_table(answers: Answers, max_rows: int | None) -> None:
    header, columns = [], []
    for name, (values, value_indices) in zip(
        answers.variables, answers.factorize_columns(), strict=True
    ):
        if max_rows is not None:
            visible_indices, value_indices = np.unique(
                value_indices[:max_rows], return_inverse=True
            )
            values = [values[value_index] for value_index in visible_indices]
        texts = [name, *map(_format_value, values)]
        is_last_column = name == answers.variables[-1]
        is_numeric = all(isinstance(value, int | float) or value == MISSING for value in values)
        width = max(map(len, texts)) if is_numeric or not is_last_column else 0
        pad = str.rjust if is_numeric else str.ljust
        end = "\n" if is_last_column else "  "
        title, *cells = [pad(text, width) + end for text in texts]
        header.append(title)
        columns.append((cells, value_indices))
    write_stream(sys.stdout, "".join(header))
    _write_columns(columns)
    if max_rows is not None and len(answers) > max_rows:
        print_result(f"… and {len(answers) - max_rows:,} more; add --all to see them")


def _write_csv(answers: Answers) -> None:
    print_result(",".join(answers.variables))
    columns = []
    for name, (values, value_indices) in zip(
        answers.variables, answers.factorize_columns(), strict=True
    ):
        lines: list[str] = []
        cells = (_build_csv_row(value, len(answers.variables)) for value in values)
        csv.writer(SimpleNamespace(write=lines.append)).writerows(cells)
        end = "\n" if name == answers.variables[-1] else ","
        columns.append(([line.removesuffix("\r\n") + end for line in lines], value_indices))
    _write_columns(columns)


def _build_csv_row(value: Term, column_count: int) -> list[object]:
    """Return one cell as a row. A missing value is empty, and quoted if it is the whole line."""
    if isinstance(value, Constant):
        return [escape_spreadsheet_cell(value)]
    if value == MISSING:
        return [""] if column_count == 1 else []
    return [escape_spreadsheet_cell(show(value))]


def _write_json(answers: Answers) -> None:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    columns = []
    for name, (values, value_indices) in zip(
        answers.variables, answers.factorize_columns(), strict=True
    ):
        start = (",\n  {" if name == answers.variables[0] else ", ") + f"{encode(name)}: "
        end = "}" if name == answers.variables[-1] else ""
        texts = (
            str(value) if type(value) is int else encode(_to_json_value(to_python_value(value)))
            for value in values
        )
        columns.append(([start + text + end for text in texts], value_indices))
    write_stream(sys.stdout, "[")
    _write_columns(columns, skip=len(","))
    print_result("\n]")


def _write_columns(columns: Sequence[tuple[list[str], np.ndarray]], skip: int = 0) -> None:
    """Print `columns` row by row, omitting the first `skip` characters of the output.

    Each column is `(texts, value_indices)`, and each text includes its separators.
    """
    formatted_columns = [
        (np.array(texts, object), value_indices) for texts, value_indices in columns
    ]
    for start in range(0, len(columns[0][1]), BATCH_SIZE):
        cells = np.stack(
            [
                texts.take(value_indices[start : start + BATCH_SIZE])
                for texts, value_indices in formatted_columns
            ],
            1,
        )
        text = "".join(cells.ravel().tolist())
        write_stream(sys.stdout, text[skip:] if start == 0 else text)


def _format_value(value: Term) -> str:
    return format_constant(value) if isinstance(value, Constant) else show(value)


def _to_json_value(value: object) -> object:
    """Convert `value` for JSON. Compound terms and infinities become strings."""
    if isinstance(value, list):
        return list(map(_to_json_value, value))
    is_representable = isinstance(value, str | int) or (
        isinstance(value, float) and math.isfinite(value)
    )
    return value if is_representable or value is None else show(value)
