"""The tables, keys and time columns of a database, and the ways in which it may leak the future."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from symml.data.dataset import TableLike
from symml.data.relational.columns import Column, DatabaseTables, count_table_rows
from symml.data.relational.database import check_link
from symml.data.relational.database_examples import DatabaseExamples
from symml.data.relational.example_reader import read_training_examples
from symml.data.relational.keys import DatabaseKeys
from symml.data.relational.proposals import is_overwritten_date
from symml.data.relational.table_reader import read_tables
from symml.data.relational.time_columns import (
    OVERWRITTEN_NAME,
    infer_time_column,
    parse_time_overrides,
    split_words,
)
from symml.data.table import Table
from symml.errors import DataError
from symml.experiments.data_profile import describe
from symml.files import PathLike
from symml.logic.aggregate_text import describe_definition
from symml.logic.database_layout import DatabaseLayout, Key
from symml.logic.schema import DATE, NUMBER
from symml.models.labels import factorize_labels
from symml.progress import suppress_notes_and_progress
from symml.read_options import DatabaseOptions, get_options, parse_data_path

MIN_LEAK_GAIN = 0.6
MAX_LEAK_COUNT = 5
SUMMARY_WORDS = frozenset({"total", "lifetime", "current", "cumulative", "status"})


@dataclass(frozen=True)
class DatabaseProfile:
    """The result of `describe_database`.

    Attributes
    ----------
    tables : list of dict
        For each table: its name, rows, key, time column, first and last time, and foreign keys.
    warnings : list of str
        Dangling keys, ambiguous time columns and likely leaks.
    """

    tables: list[dict[str, Any]]
    warnings: list[str]


def describe_database(
    database: PathLike | Mapping[str, TableLike], target: str | None = None, **options: Any
) -> DatabaseProfile:
    """Find the keys and time columns of a database, and its likely leaks.

    Parameters
    ----------
    database : path-like, URL or mapping of str to table-like
        A database, as for `read_data`.
    target : str, optional
        The column to predict. With it, columns that predict it suspiciously well are reported.
    **options
        `examples`, `cutoff`, `times` and `keys`, as for `read_data`.

    Returns
    -------
    DatabaseProfile

    Examples
    --------
    >>> sales = {"shop_id": [1, 1, 3], "day": ["2024-01-05", "2024-02-01", "2024-02-03"]}
    >>> profile = describe_database({"shops": {"shop_id": [1, 2]}, "sales": sales})
    >>> profile.tables[1]["time"], profile.tables[1]["links"]
    ('day', 'shop_id=shops.shop_id')
    """
    source = (
        database if isinstance(database, Mapping | Path) else parse_data_path(os.fspath(database))
    )
    read_options = get_options(source)
    settings = replace(read_options.database or DatabaseOptions(), **options)
    tables, keys = read_tables(source)
    keys.apply_overrides(settings.keys, tables)
    keys.infer_missing(tables, None)
    warnings = [message for link in keys.list_links() if (message := check_link(link, tables))]
    times, time_errors = _infer_times(tables, keys, parse_time_overrides(settings.times, tables))
    layout = DatabaseLayout("", tuple(keys.list_primary_keys()), tuple(keys.list_links()), times)
    warnings += [*time_errors, *_iter_leak_warnings(tables, layout)]
    if (target or settings.examples is not None) and not time_errors:
        settings = replace(settings, cutoff=settings.cutoff or "none")
        with suppress_notes_and_progress():
            X = read_training_examples(source, target, replace(read_options, database=settings))
        warnings += _list_predictive_warnings(X)
    return DatabaseProfile([_summarize_table(name, tables, layout) for name in tables], warnings)


def _infer_times(
    tables: DatabaseTables, keys: DatabaseKeys, overrides: dict[str, str]
) -> tuple[tuple[Key, ...], list[str]]:
    """Return the time columns, and a message for each table in which that is ambiguous."""
    child_tables = {link.child.table for link in keys.list_links()}
    names, errors = dict(overrides), []
    for table in [table for table in tables if table not in overrides]:
        try:
            names[table] = infer_time_column(table, tables[table], table in child_tables)
        except DataError as error:
            errors.append(f"{error.cause}; {error.fix}")
    return tuple(Key(table, (name,)) for table, name in names.items() if name), errors


def _summarize_table(name: str, tables: DatabaseTables, layout: DatabaseLayout) -> dict[str, Any]:
    first = last = None
    time = layout.get_time_column(name)
    if time and len(codes := tables[name][time].distinct_codes):
        first, last = map(tables[name][time].decode, codes[[0, -1]].tolist())
    parents = " and ".join(link.parent.table for link in layout.list_time_links(name))
    links = [link for link in layout.links if link.child.table == name]
    return {
        "table": name,
        "rows": count_table_rows(tables[name]),
        "key": "+".join(layout.get_primary_key(name)),
        "time": time or (parents and f"that of {parents}"),
        "first": first,
        "last": last,
        "links": ", ".join(str(link).removeprefix(f"{name}.") for link in links),
    }


def _iter_leak_warnings(tables: DatabaseTables, layout: DatabaseLayout) -> Iterator[str]:
    """Yield what a cutoff cannot hide: undated child rows, and values that are overwritten."""
    parent_tables = {link.parent.table for link in layout.links}
    child_tables = {link.child.table for link in layout.links}
    for table, columns in tables.items() if layout.times else ():
        if table in child_tables - parent_tables and not layout.get_time_column(table):
            yield f"{table} has no time column, so rows that were added after a cutoff may be seen"
        for name, column in columns.items():
            if is_overwritten_date(name, column) and name != layout.get_time_column(table):
                yield f"{table}.{name} seems to be overwritten by later events, so it is not used"
            elif table in parent_tables and _is_summary(name, column):
                yield f"{table}.{name} may have been updated after a cutoff, and is then a leak"


def _is_summary(name: str, column: Column) -> bool:
    words = split_words(name)
    is_summary = OVERWRITTEN_NAME.search(words) or not SUMMARY_WORDS.isdisjoint(words.split())
    return bool(is_summary) and column.kind != DATE


def _list_predictive_warnings(X: DatabaseExamples) -> list[str]:
    """Return a warning for the attributes that alone explain most of the target."""
    assert X.target is not None
    table, attribute = X.to_table(), X.target.attribute
    codes = X.target.values if attribute.kind == NUMBER else factorize_labels(X.target.values)[1]
    labelled = Table((*table.attributes, attribute), np.column_stack([table.values, codes]))
    gains = [column["gain"] or 0 for column in describe(labelled, attribute.column).columns[:-1]]
    ranked = sorted(zip(gains, table.attributes, strict=True), key=lambda pair: -pair[0])
    return [
        f"{describe_definition(item.definition)} explains {gain:.0%} of {attribute.column}; "
        "it is a leak unless it is known beforehand"
        for gain, item in ranked[:MAX_LEAK_COUNT]
        if gain >= MIN_LEAK_GAIN and item.definition
    ]
