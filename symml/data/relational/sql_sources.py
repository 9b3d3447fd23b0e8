"""Reading the tables and declared keys of SQLite, DuckDB and PostgreSQL, in read-only mode."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any

import polars as pl
lazy import duckdb
lazy import psycopg

from symml.data.relational.keys import DatabaseKeys
from symml.data.relational.reader import SQLITE_HEADER, read_file_header
from symml.errors import DataError, Span
from symml.logic.database_layout import Key, Link
from symml.read_options import get_options

BATCH_ROW_COUNT = 100_000
SQLITE_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
STANDARD_TABLES = """SELECT table_name FROM information_schema.tables
    WHERE table_schema = current_schema() AND table_type = 'BASE TABLE'"""
# Each query of keys returns (table, columns, referenced table or NULL, referenced columns).
DUCKDB_KEYS = """SELECT table_name, constraint_column_names, referenced_table,
    referenced_column_names FROM duckdb_constraints()
    WHERE schema_name = current_schema() AND constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY')"""
POSTGRES_COLUMNS = """ARRAY(SELECT attname::text FROM unnest({0}key) WITH ORDINALITY AS k(n, i)
    JOIN pg_attribute ON attrelid = {0}relid AND attnum = n ORDER BY i)"""
POSTGRES_KEYS = f"""SELECT child.relname, {POSTGRES_COLUMNS.format("con")}, parent.relname,
    {POSTGRES_COLUMNS.format("conf")} FROM pg_constraint
    JOIN pg_class AS child ON child.oid = conrelid
    LEFT JOIN pg_class AS parent ON parent.oid = confrelid
    WHERE contype = 'p' AND child.relnamespace = to_regnamespace(quote_ident(current_schema()))
    OR contype = 'f' AND child.relnamespace = parent.relnamespace
    AND child.relnamespace = to_regnamespace(quote_ident(current_schema())) ORDER BY 1, 2"""

type Frames = dict[str, pl.DataFrame]
type Constraint = tuple[str, Sequence[str], str | None, Sequence[str | None]]


def read_sql_database(path: Path) -> tuple[Frames, DatabaseKeys]:
    """Return the tables of the database's default schema, and the keys that it declares."""
    read: Callable[[str], tuple[Frames, list[Constraint]]]
    error_class: type[Exception]
    if url := get_options(path).url:
        _require_package("psycopg", "postgres")
        read, error_class, location = _read_postgres, psycopg.Error, url
    elif read_file_header(path).startswith(SQLITE_HEADER):
        read, error_class, location = _read_sqlite, sqlite3.Error, path.resolve().as_uri()
    else:
        _require_package("duckdb", "duckdb")
        read, error_class, location = _read_duckdb, duckdb.Error, str(path)
    try:
        frames, constraints = read(location)
    except error_class as error:
        reason = str(error).replace(location, str(path)).strip()
        raise DataError(f"this database cannot be read: {reason}", Span(str(path))) from None
    return frames, _build_keys(frames, constraints)


def _require_package(package: str, extra: str) -> None:
    if not find_spec(package):
        fix = f"pip install 'symml[{extra}]'"
        raise DataError(f"reading this database needs the package {package}", fix=fix)


def _format_select(table: str) -> str:
    return 'SELECT * FROM "{}"'.format(table.replace('"', '""'))


def _fetch_frame(cursor: Any) -> pl.DataFrame:
    """Return the rows of a DB-API cursor, in batches so that few are Python objects at once."""
    headers = [description[0] for description in cursor.description]
    batches = [pl.DataFrame(schema=dict.fromkeys(headers, pl.Null))]
    while rows := cursor.fetchmany(BATCH_ROW_COUNT):
        columns = zip(headers, zip(*rows, strict=True), strict=True)
        batches.append(pl.DataFrame([_build_series(header, cells) for header, cells in columns]))
    return _clear_nested_columns(pl.concat(batches, how="vertical_relaxed"))


def _build_series(header: str, cells: Sequence[object]) -> pl.Series:
    """Return `cells` as a series. Types that polars cannot hold together become text."""
    cell_types = set(map(type, cells)) - {type(None)}
    if cell_types & {bytes, dict, list}:
        return pl.Series(header, [None] * len(cells))
    if cell_types == {int, float}:
        return pl.Series(header, cells, pl.Float64)
    if len(cell_types) > 1 or (series := pl.Series(header, cells)).dtype == pl.Object:
        return pl.Series(header, [None if cell is None else str(cell) for cell in cells], pl.String)
    return series


def _clear_nested_columns(frame: pl.DataFrame) -> pl.DataFrame:
    """Return `frame` with missing values for lists, structures and binary data."""
    names = [
        name for name, dtype in frame.schema.items() if dtype.is_nested() or dtype == pl.Binary
    ]
    return frame.with_columns(pl.lit(None).alias(name) for name in names)


def _read_sqlite(uri: str) -> tuple[Frames, list[Constraint]]:
    frames, constraints = {}, list[Constraint]()
    with closing(sqlite3.connect(f"{uri}?mode=ro", uri=True)) as connection:
        for (table,) in sorted(connection.execute(SQLITE_TABLES)):
            frames[table] = _fetch_frame(connection.execute(_format_select(table)))
            query = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
            key = [name for (name,) in connection.execute(query, [table])]
            constraints.append((table, key, None, ()))
            query = (
                'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq'
            )
            rows = connection.execute(query, [table])
            for (_, parent), group in groupby(rows, lambda row: row[:2]):
                _, _, columns, parent_columns = zip(*group, strict=True)
                constraints.append((table, columns, parent, parent_columns))
    return frames, constraints


def _read_duckdb(path: str) -> tuple[Frames, list[Constraint]]:
    config: dict[str, Any] = {"enable_external_access": False}
    with duckdb.connect(path, read_only=True, config=config) as connection:
        frames = {
            table: _clear_nested_columns(pl.DataFrame(connection.sql(_format_select(table))))
            for (table,) in sorted(connection.execute(STANDARD_TABLES).fetchall())
        }
        return frames, connection.execute(DUCKDB_KEYS).fetchall()


def _read_postgres(url: str) -> tuple[Frames, list[Constraint]]:
    frames = {}
    with psycopg.connect(url) as connection:
        connection.read_only = True
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ  # one snapshot
        connection.execute("SET TIME ZONE 'UTC'")
        for (table,) in sorted(connection.execute(STANDARD_TABLES)):
            with connection.cursor("symml") as cursor:  # a named cursor streams its rows
                frames[table] = _fetch_frame(cursor.execute(_format_select(table).encode()))
        return frames, connection.execute(POSTGRES_KEYS.encode()).fetchall()


def _build_keys(frames: Frames, constraints: Sequence[Constraint]) -> DatabaseKeys:
    """Return the declared keys. A table that declares a foreign key gets no inferred ones."""
    keys = DatabaseKeys()
    for table, columns, parent, _ in constraints:
        if not parent and columns and table in frames:
            keys.primary[table] = tuple(columns)
    for table, columns, parent, parent_columns in constraints:
        if table in frames and (parent_table := _match_name(parent, frames)):
            key = [_match_name(name, frames[parent_table].columns) for name in parent_columns]
            parent_key = tuple(key) if all(key) else keys.primary.get(parent_table, ())
            if len(parent_key) == len(columns):
                keys.add_link(Link(Key(table, tuple(columns)), Key(parent_table, parent_key)))
                keys.declaring_tables.add(table)
    return keys


def _match_name(name: str | None, names: Iterable[str]) -> str:
    """Return the member of `names` that a constraint calls `name`, in any letter case, or ""."""
    matches = [item for item in names if name and item.lower() == name.lower()]
    return min(matches, key=lambda item: item != name, default="")
