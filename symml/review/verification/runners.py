"""Execution of exports in their consumers, each returning the outputs of each row."""

import csv
import io
import json
import os
import shutil
import sqlite3
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

lazy import duckdb
lazy from pypmml import Model

from symml.data.inference.number_parser import is_missing_cell
from symml.errors import ModelError
from symml.review.exports.sql import quote_table
from symml.review.exports.sql_expressions import quote_identifier

POSTGRES_ENVIRONMENT_VARIABLE = "SYMML_POSTGRES"
TIMEOUT_SECONDS = 600

type ConsumerAnswers = list[tuple[object, ...]]
"""Each row's values, in the order of `outputs.list_output_names`."""
type SqlRows = Sequence[Sequence[object]]
type QueryRunner = Callable[[str, SqlTables], SqlRows]
type SqlColumn = tuple[str, str, Sequence[object]]
type SqlTables = Mapping[str, Sequence[SqlColumn]]
"""Each table's columns as (header, SQL type, values). Results are ordered by their first column.

Dots in a name separate a database and a schema.
"""

CSV_TEXT, CSV_NUMBER = "CSV TEXT", "CSV NUMBER"
"""Types for the cells of a text file, which each database loads in its own way: SQLite as text
with '' for an empty cell, and DuckDB as the type that its reader detects. PostgreSQL has no
detection, so it gets a number for `CSV_NUMBER`, whose cells are plain numerals or missing value
markers. DuckDB and PostgreSQL get NULL for a marker, as from the options `nullstr` and `NULL`.
"""
POSTGRES_TYPES = {CSV_TEXT: "TEXT", CSV_NUMBER: "DOUBLE PRECISION"}


def find_missing_package(name: str) -> str:
    """Return the command that installs the Python package `name`, or "" if it is installed."""
    return "" if find_spec(name) else f"pip install {name}"


def find_missing_program(name: str) -> str:
    """Return an instruction to install the program `name`, or "" if it is on the path."""
    return "" if shutil.which(name) else f"install {name}"


def _format_create_table(
    name: str, columns: Sequence[SqlColumn], type_overrides: Mapping[str, str]
) -> str:
    """Return a CREATE TABLE statement. It is TEMPORARY unless `name` has a schema."""
    column_definitions = ", ".join(
        f"{quote_identifier(header)} {type_overrides.get(sql_type, sql_type)}"
        for header, sql_type, _ in columns
    )
    table_type = "TABLE" if "." in name else "TEMPORARY TABLE"
    return f"CREATE {table_type} {quote_table(name)} ({column_definitions})"


def _replace_missing_markers(columns: Sequence[SqlColumn]) -> list[SqlColumn]:
    """Return `columns` with None for each missing value marker in a `CSV_NUMBER` column."""
    return [
        (header, sql_type, [None if is_missing_cell(cell) else cell for cell in cells])
        if sql_type == CSV_NUMBER
        else (header, sql_type, cells)
        for header, sql_type, cells in columns
    ]


def _format_create_schema(name: str) -> str:
    return f"CREATE SCHEMA IF NOT EXISTS {quote_table(name.rpartition('.')[0])}"


def _add_order_by(query: str) -> str:
    return f"SELECT * FROM ({query}) AS q ORDER BY 1"


def run_in_sqlite(query: str, tables: SqlTables) -> SqlRows:
    with closing(sqlite3.connect(":memory:")) as database:
        for name, columns in tables.items():
            schema = name.rpartition(".")[0]
            if schema.lower() not in ("", "main", "temp"):
                database.execute(f"ATTACH ':memory:' AS {quote_identifier(schema)}")
            database.execute(
                _format_create_table(name, columns, dict.fromkeys(POSTGRES_TYPES, "TEXT"))
            )
            cells = [
                [value or "" for value in values] if sql_type in POSTGRES_TYPES else values
                for _, sql_type, values in columns
            ]
            insert = f"INSERT INTO {quote_table(name)} VALUES ({', '.join('?' * len(columns))})"
            database.executemany(insert, zip(*cells, strict=True))
        return database.execute(_add_order_by(query)).fetchall()


def run_in_duckdb(query: str, tables: SqlTables) -> SqlRows:
    with duckdb.connect() as database, TemporaryDirectory() as directory:
        for name, columns in tables.items():
            if name.count(".") > 1 and (catalog := name.partition(".")[0]) != "memory":
                database.execute(f"ATTACH ':memory:' AS {quote_identifier(catalog)}")
            if "." in name:
                database.execute(_format_create_schema(name))
            path = Path(directory, "table.csv")
            _load_duckdb_table(database, name, _replace_missing_markers(columns), path)
        return database.execute(_add_order_by(query)).fetchall()


def _load_duckdb_table(
    database: duckdb.DuckDBPyConnection, name: str, columns: Sequence[SqlColumn], path: Path
) -> None:
    """Create the table `name` through a CSV file at `path`, which is faster than row inserts."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NOTNULL)
        writer.writerow(["row", *(f"c{index}" for index in range(len(columns)))])
        writer.writerows(
            [0, *row] for row in zip(*(source_column[2] for source_column in columns), strict=True)
        )
    column_specs = [
        (f"c{index}", quote_identifier(header), sql_type)
        for index, (header, sql_type, _) in enumerate(columns)
    ]
    types = "".join(
        f", '{source_column}': '{sql_type}'"
        for source_column, _, sql_type in column_specs
        if sql_type not in POSTGRES_TYPES
    )
    select_list = ", ".join(f"{column} AS {header}" for column, header, _ in column_specs)
    options = "header = true, delim = ',', quote = '\"', escape = '\"', allow_quoted_nulls = false"
    database.execute(
        f"CREATE TABLE {quote_table(name)} AS SELECT {select_list} "
        f"FROM read_csv(?, {options}, sample_size = -1, types = {{'row': 'INT'{types}}})",
        [str(path)],
    )


def run_in_postgres(query: str, tables: SqlTables) -> SqlRows:
    """Return the rows of `query`. The transaction is rolled back, so the database is unchanged."""
    script = ["SET client_encoding = 'UTF8'; SET jit = off; BEGIN;"]
    for name, columns in tables.items():
        if "." in name:
            name_without_database = ".".join(name.split(".")[-2:])
            script.append(f"{_format_create_schema(name_without_database)};")
        script += [f"{_format_create_table(name, columns, POSTGRES_TYPES)};"]
        script += [f"COPY {quote_table(name)} FROM STDIN;"]
        rows = zip(*(values for *_, values in _replace_missing_markers(columns)), strict=True)
        script += [*("\t".join(map(_format_copy_value, row)) for row in rows), "\\."]
    command = [
        "psql",
        "-Xqtw",
        "--csv",
        "-v",
        "ON_ERROR_STOP=1",
        "-d",
        os.environ[POSTGRES_ENVIRONMENT_VARIABLE],
    ]
    output = _run_command(command, "\n".join([*script, f"{_add_order_by(query)};", "ROLLBACK;\n"]))
    return list(csv.reader(io.StringIO(output, newline="")))


def _format_copy_value(value: object) -> str:
    escapes = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})
    return "\\N" if value is None else str(value).translate(escapes)


QUERY_RUNNERS: dict[str, QueryRunner] = {
    "SQLite": run_in_sqlite,
    "DuckDB": run_in_duckdb,
    "PostgreSQL": run_in_postgres,
}


def run_in_prolog(
    texts: Sequence[str], goal: str, outputs: str = "[Class, Rule]"
) -> ConsumerAnswers:
    """Load each of `texts` as a file, and return the list `outputs` for each answer to `goal`."""
    to_codes = f"lists:member(Output, {outputs}), format(codes(Codes), '~w', [Output])"
    print_goal = f"system:findall(Codes, ({to_codes}), Row), print(Row), nl"
    with TemporaryDirectory() as directory:
        paths: list[Path] = []
        main_text = f":- encoding(utf8).\nsymml_main :- forall(({goal}), ({print_goal}))."
        for text in [*texts, main_text]:
            paths.append(Path(directory, f"{len(paths)}.pl"))
            paths[-1].write_text(text + "\n", encoding="utf-8")
        output = _run_command(
            ["swipl", "-f", "none", "-q", "-g", "symml_main", "-t", "halt", *paths], ""
        )
    rows = map(json.loads, output.splitlines())
    return [tuple("".join(map(chr, codes)) for codes in row) for row in rows]


def run_in_python(text: str, rows: Sequence[Mapping[str, object]]) -> ConsumerAnswers:
    """Return the results of `decide` or `predict`, and of any `score` and `predict_proba`."""
    module: dict[str, Callable] = {}
    exec(compile(text, "<export>", "exec"), module)  # `text` is symml's own export
    decide = module.get("decide", lambda row: (module["predict"](row),))
    answers = list(map(decide, rows))
    for index, row in enumerate(rows):
        if "score" in module:
            answers[index] += (module["score"](row),)
        if "predict_proba" in module:
            answers[index] += tuple(module["predict_proba"](row).values())
    return answers


def run_in_pypmml(
    text: str, rows: Sequence[Mapping[str, object]], outputs: Sequence[str]
) -> ConsumerAnswers:
    try:
        model = Model.fromString(text)
        results = json.loads(model.predict(json.dumps(rows)))
    finally:
        Model.close()
    return [tuple(map(result.get, outputs)) for result in results]


def _run_command(command: Sequence[str | Path], script: str) -> str:
    process = subprocess.run(
        command, input=script.encode(), capture_output=True, timeout=TIMEOUT_SECONDS
    )
    if process.returncode:
        raise ModelError(f"{command[0]} failed: {process.stderr.decode(errors='replace')[-500:]}")
    return process.stdout.decode()
