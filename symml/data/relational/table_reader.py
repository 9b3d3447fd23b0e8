"""Reading the tables and declared keys of a database, from any of its sources."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from symml.data.dataset import TableLike
from symml.data.frames import as_raw_table, as_table
from symml.data.inference.exact_values import iter_exact_columns
from symml.data.inference.raw_table import RawTable
from symml.data.inference.schema_matching import match_type_keys
from symml.data.readers import C45_SUFFIXES, TABLE_SUFFIXES, read_raw_table
from symml.data.relational.columns import Column, DatabaseTables, gather
from symml.data.relational.keys import DatabaseKeys
from symml.errors import DataError, Span
from symml.files import PathLike
from symml.logic.schema import CATEGORY, DATE, Attribute, format_category
from symml.logic.terms import Constant
from symml.progress import track_progress
from symml.read_options import TEXT, ReadOptions, attach_options, get_options
lazy from symml.data.relational.sql_sources import read_sql_database

TABLE_FILE_SUFFIXES = TABLE_SUFFIXES - C45_SUFFIXES
INTEGER_PATTERN = re.compile(r"0|-?[1-9][0-9]{0,17}")

type DatabaseSource = Path | Mapping[str, TableLike]
"""A directory of tables, a SQLite or DuckDB file, a PostgreSQL URL, or tables by name."""


def read_tables(
    source: DatabaseSource, options: ReadOptions | None = None
) -> tuple[DatabaseTables, DatabaseKeys]:
    """Return the tables of `source`, and the keys that it declares."""
    options = replace(options or get_options(source), is_strict=False)
    inputs: Mapping[str, TableLike]
    keys = DatabaseKeys()
    if isinstance(source, Mapping):
        inputs = source
    elif source.is_dir():
        inputs = dict(_iter_table_files(source))
    else:
        inputs, keys = read_sql_database(source)
    if not inputs:
        raise _build_empty_error(source)
    tables: DatabaseTables = {}
    unused_types = dict(options.types)
    for name, data in track_progress(inputs.items(), "reading tables"):
        tables[name] = read_columns(data, options, name)
        for key in match_type_keys(options.types, list(tables[name]), name):
            unused_types.pop(key, None)
    if unused_types:
        message = f"no table has a column {next(iter(unused_types))}, which --type names"
        raise DataError(message, fix="write --type TABLE.COLUMN=TYPE")
    return tables, keys


def read_columns(data: TableLike | PathLike, options: ReadOptions, name: str) -> dict[str, Column]:
    """Return the columns of one file or frame, by header. `name` qualifies `options.types`."""
    raw_table = _read_raw_table(data, options, name)
    typed_headers = match_type_keys(options.types, list(raw_table.headers), name)
    types = {header: options.types[key] for key, header in typed_headers.items()}
    columns = _convert_columns(raw_table, types)
    for header in columns:
        if header not in types and columns[header].has_date_text:  # only files infer dates
            columns[header] = _parse_date_text(header, columns[header])
    return columns


def _parse_date_text(header: str, column: Column) -> Column:
    """Return `column` as dates, or unchanged if a value is not certainly one."""
    try:
        table = as_table({header: [*map(str, column.categories)]}, [Attribute(header, DATE)])
    except DataError:
        return column
    return Column(DATE, gather(table.values[:, 0], column.get_indices(), np.nan))


def _convert_columns(raw_table: RawTable, types: dict[str, str]) -> dict[str, Column]:
    raw_table.options = replace(raw_table.options, types=types)
    columns = {}
    for header, exact in iter_exact_columns(raw_table, log_spellings=False, allow_bulk=True):
        if exact.cells is None:
            columns[header] = Column(
                exact.kind, np.where(np.isinf(exact.values), np.nan, exact.values)
            )
        elif exact.kind == CATEGORY:
            texts: list[Any] = [*filter(None, exact.cells)]
            codes = np.where(exact.values < len(texts), exact.values, np.nan)
            columns[header] = Column(CATEGORY, codes, texts)
        else:
            is_text = types.get(header) in (CATEGORY, TEXT)
            cells: list[Any] = [cell if is_text else _normalize_cell(cell) for cell in exact.cells]
            columns[header] = Column.from_cells(cells, exact.values)
    return columns


def _read_raw_table(data: TableLike | PathLike, options: ReadOptions, name: str) -> RawTable:
    if isinstance(data, str | Path):
        return read_raw_table(attach_options(data, options))
    try:
        return as_raw_table(data)
    except DataError as error:
        raise DataError(f"table {name}: {error.cause}", fix=error.fix) from None


def _normalize_cell(cell: Any) -> Constant | None:
    """Normalize `cell` independently of other rows, so that equal keys have equal values."""
    if isinstance(cell, str):
        return int(cell) if INTEGER_PATTERN.fullmatch(cell) else cell or None
    if isinstance(cell, float):
        if cell.is_integer():
            return int(cell)
        return cell if np.isfinite(cell) else None
    return format_category(cell) if type(cell) is bool else cell


def _iter_table_files(directory: Path) -> Iterator[tuple[str, Path]]:
    names = set()
    for file in sorted(directory.iterdir()):
        uncompressed_path = Path(file.name.removesuffix(".gz"))
        is_hidden = file.name.startswith((".", "~$"))  # `~$` marks Excel's lock files
        if uncompressed_path.suffix.lower() in TABLE_FILE_SUFFIXES and not is_hidden:
            if (name := uncompressed_path.stem) in names:
                raise DataError(f"two files hold {name}", Span(str(file)), "keep one of them")
            names.add(name)
            yield name, file


def _build_empty_error(source: DatabaseSource) -> DataError:
    fix = "give a directory with a CSV file for each table, or name the files themselves"
    if isinstance(source, Mapping):
        return DataError("there are no tables here", fix="give a dict of frames, by table name")
    if logic_files := [file for file in sorted(source.glob("*")) if file.suffix in (".pl", ".b")]:
        fix = f"name the files of background and examples, such as {logic_files[0]}"
    return DataError("there are no tables here", Span(str(source)), fix)
