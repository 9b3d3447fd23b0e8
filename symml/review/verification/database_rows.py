"""Running a query over a database's tables for each of its examples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symml.data.relational.columns import Column
from symml.data.relational.database_examples import DatabaseExamples
from symml.errors import ModelError
from symml.logic.database_layout import DatabaseLayout
from symml.logic.schema import DATE, NUMBER, format_category
from symml.review.exports.sql_aggregates import CUTOFF_PARAMETER, format_example_source
from symml.review.exports.sql_expressions import format_literal, quote_identifier
from symml.review.verification.runners import QueryRunner, SqlColumn, SqlTables

EXAMPLE_TABLE = "symml verified"
LISTED_CUTOFF = "symml cutoff"


def run_on_database(
    query: str, layout: DatabaseLayout, table: str, X: DatabaseExamples, run_query: QueryRunner
) -> list[Sequence[object]]:
    """Return the row of `query` for each example. `table` is the quoted table that may list them.

    The examples of the latest cutoff get the query as it is, with that date as its parameter. The
    others are listed in a table, so that one more evaluation serves all of their cutoffs.
    """
    keys = X.select_key_columns()
    if not layout.get_primary_key(layout.entity):
        raise ModelError(f"{layout.entity} has no key", fix="learn with --key TABLE.COLUMN")
    cutoffs = {LISTED_CUTOFF: Column(DATE, X.cutoffs)} if layout.cutoff else {}
    listing = [_build_sql_column(name, column) for name, column in keys.items()]
    listing += [(name, "TEXT", column.to_cells()) for name, column in cutoffs.items()]
    tables = {**_build_sql_tables(X, query), EXAMPLE_TABLE: listing}
    sources = (format_example_source(layout, name) for name in (None, table))
    source = next(source for source in sources if source in query)
    listed_layout = replace(layout, cutoff=layout.cutoff and LISTED_CUTOFF)
    variants = [format_example_source(listed_layout, quote_identifier(EXAMPLE_TABLE))]
    if source == format_example_source(layout, None):
        latest = format_literal(max(map(str, listing[-1][2])))
        variants.append(source.replace(f"CAST({CUTOFF_PARAMETER} ", f"CAST({latest} "))
    union = "\nUNION ALL\n".join(
        f"SELECT {index} AS symml_variant, q.* FROM ({query.replace(source, variant)}\n) AS q"
        for index, variant in enumerate(variants)
    )
    rows = {_build_key(row[1 : 1 + len(listing)]): row for row in run_query(union, tables)}
    return [rows[_build_key(key)] for key in zip(*(cells for *_, cells in listing), strict=True)]


def _build_key(cells: Sequence[object]) -> tuple[str, ...]:
    return tuple(map(format_category, cells))


def _build_sql_tables(X: DatabaseExamples, query: str) -> SqlTables:
    """Return the tables and columns that `query` names."""
    tables = {
        table: [
            _build_sql_column(name, column)
            for name, column in columns.items()
            if quote_identifier(name).lower() in query.lower()
        ]
        for table, columns in X.database.tables.items()
        if quote_identifier(table).lower() in query.lower()
    }
    return {table: columns for table, columns in tables.items() if columns}


def _build_sql_column(name: str, column: Column) -> SqlColumn:
    cells = column.to_cells()
    if column.kind == NUMBER:
        return name, "DOUBLE PRECISION" if np.any(column.codes % 1 > 0) else "BIGINT", cells
    texts = [None if cell is None else format_category(cell) for cell in cells]
    return name, "TIMESTAMP" if column.kind == DATE else "TEXT", texts
