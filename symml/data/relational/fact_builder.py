"""Related tables as examples, with a fact `table_column(Key, Value)` for each cell."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from symml.data.relational.columns import (
    Column,
    DatabaseTables,
    count_table_rows,
    is_unique,
    match_rows,
)
from symml.data.relational.examples import Examples
from symml.data.relational.keys import ColumnReference, DatabaseKeys
from symml.data.table import IDENTIFIER_HEADER
from symml.errors import DataError
from symml.logic.clauses import Predicate
from symml.logic.program import Directive, Facts, FactTable, Program
from symml.logic.schema import format_category, make_attribute_names
from symml.logic.terms import Constant, Struct, make_list
from symml.progress import log_note


def build_examples(
    tables: DatabaseTables, keys: DatabaseKeys, target: ColumnReference, require_labels: bool
) -> Examples:
    """Return an example for each row of the table that has the column `target`."""
    table, column = target
    key_specs = keys.format_specs()
    tables, keys = _merge_composite_links(tables, keys)
    if len(keys.primary.get(table, ())) > 1:
        keys.primary[table] = ()
    if keys.primary.get(table) == (column,):
        raise DataError(f"{table}.{column} is the table's key", fix="name another target")
    relations = list(_iter_relations(tables, keys, target))
    types = {(name, len(cells)): argument_types for name, cells, argument_types in relations}
    facts = Facts("", tuple(build_fact_table(name, cells) for name, cells, _ in relations))
    dynamic_directive = Directive("dynamic", tuple(Struct("/", predicate) for predicate in types))
    directives = (
        Directive("set", ("target", f"{table}.{column}")),
        Directive("set", ("keys", make_list(key_specs))),
    )
    [name] = make_attribute_names([column], reserved_names=[name for name, _ in types])
    key_column = (keys.primary.get(table) or [""])[0]  # "" stands for the row number
    types[name, 1] = (_find_key_type((table, key_column), keys),)
    rows: list[tuple[Any]] = [(key,) for key in _build_row_keys(table, tables, keys)[0]]
    examples = Examples(
        Program((dynamic_directive, facts)), name, rows, None, (), types, directives
    )
    if not require_labels:
        return examples
    return _attach_labels(examples, tables[table][column].to_cells(), column)


def _merge_composite_links(
    tables: DatabaseTables, keys: DatabaseKeys
) -> tuple[DatabaseTables, DatabaseKeys]:
    """Return copies in which each composite link has one column, with values such as `1+17`."""
    tables = {name: dict(columns) for name, columns in tables.items()}
    merged_keys = DatabaseKeys(dict(keys.primary), dict(keys.foreign))
    for link in keys.composite_links:
        for key in (link.child, link.parent):
            rows = zip(*(tables[key.table][name].to_cells() for name in key.columns), strict=True)
            cells = [None if None in row else "+".join(map(str, row)) for row in rows]
            merged_column = Column.from_cells(cells, np.arange(len(cells)))
            tables[key.table]["+".join(key.columns)] = merged_column
        parent = link.parent.table, "+".join(link.parent.columns)
        merged_keys.foreign[link.child.table, "+".join(link.child.columns)] = parent
        if {*keys.primary[parent[0]]} == {*link.parent.columns}:
            merged_keys.primary[parent[0]] = parent[1:]
    return tables, merged_keys


def _attach_labels(examples: Examples, cells: list[Constant | None], column: str) -> Examples:
    labelled_indices = [i for i, cell in enumerate(cells) if cell is not None]
    if not labelled_indices:
        raise DataError(f"the target {column} has no values", fix="name another target")
    if unlabelled_count := len(cells) - len(labelled_indices):
        log_note(f"left out {unlabelled_count} of {len(cells)} rows, which have no {column}")
    labels = [cells[i] for i in labelled_indices]
    if any(isinstance(label, str) for label in labels):
        return replace(
            examples[labelled_indices], labels=np.array([*map(format_category, labels)], object)
        )
    return replace(examples[labelled_indices], labels=np.array(labels))


def _iter_relations(
    tables: DatabaseTables, keys: DatabaseKeys, target: ColumnReference
) -> Iterator[tuple[str, list[list[Constant | None]], tuple[str, ...]]]:
    """Yield the name, columns and argument types of each predicate, except the target column."""
    relations: list[tuple[str, list[list[Constant | None]], tuple[str, ...]]] = []
    for table, columns in tables.items():
        key = keys.primary.get(table, ())
        row_keys = _build_row_keys(table, tables, keys)
        argument_types = tuple(_find_key_type((table, column), keys) for column in key or [""])
        if len(key) > 1 or any((table, column) in keys.links for column in key):
            relations.append((table, row_keys, argument_types))
        for column in columns:
            if column not in key and (table, column) != target:
                cells = _resolve_column((table, column), tables, keys)
                value_type = ""
                if (table, column) in keys.links:
                    value_type = _find_key_type((table, column), keys)
                elif IDENTIFIER_HEADER.search(column):  # an identifier gets no numeric thresholds
                    value_type = column
                relations.append(
                    (f"{table}_{column}", [*row_keys, cells], (*argument_types, value_type))
                )
    names = make_attribute_names(name for name, _, _ in relations)
    return (
        (name, cells, argument_types)
        for name, (_, cells, argument_types) in zip(names, relations, strict=True)
    )


def _build_row_keys(
    table: str, tables: DatabaseTables, keys: DatabaseKeys
) -> list[list[Constant | None]]:
    """Return the columns that identify the rows of `table`: its key, or row numbers from 1."""
    key = keys.primary.get(table)
    if not key:
        return [list(range(1, count_table_rows(tables[table]) + 1))]
    if len(key) == 1 and not is_unique([tables[table][key[0]]]):
        message = f"the key {table}.{key[0]} has missing or repeated values"
        raise DataError(message, fix="correct the table, or choose another key with --key")
    return [_resolve_column((table, column), tables, keys) for column in key]


def _resolve_column(
    column: ColumnReference, tables: DatabaseTables, keys: DatabaseKeys
) -> list[Constant | None]:
    """Return the values of `column`, mapping references to a non-key column to the primary key."""
    cells = tables[column[0]][column[1]]
    parent = keys.links.get(column)
    key = keys.primary.get(parent[0], ()) if parent else ()
    if parent and len(key) == 1 and key[0] != parent[1]:
        parent_table = tables[parent[0]]
        rows = match_rows([cells], [parent_table[parent[1]]])
        cells = parent_table[key[0]].select_rows(rows)
    return cells.to_cells()


def _find_key_type(column: ColumnReference, keys: DatabaseKeys) -> str:
    """Return the table whose rows `column` identifies, or "" if it holds plain values."""
    chain = keys.resolve_references(column)
    is_value = len(chain) == 1 and len(keys.primary.get(column[0], ())) > 1
    return "" if is_value else chain[-1][0]


def build_fact_table(name: str, columns: list[list[Constant | None]]) -> FactTable:
    """Return a fact of `name` for each row of `columns` that has no missing value."""
    rows = [row for row in zip(*columns, strict=True) if None not in row]
    codes: dict[Any, int] = {}
    encoded_columns = [
        [codes.setdefault(row[j], len(codes)) for row in rows] for j in range(len(columns))
    ]
    predicate: Predicate = name, len(columns)
    return FactTable(predicate, list(codes), encoded_columns)
