"""A database without a cutoff as first-order examples, whose facts are its cells and aggregates."""

from collections.abc import Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from symml.data.dataset import Dataset
from symml.data.relational.aggregation import Aggregator
from symml.data.relational.columns import Column, count_table_rows
from symml.data.relational.database import resolve_target, unify_spellings
from symml.data.relational.database_examples import DatabaseExamples
from symml.data.relational.examples import Examples
from symml.data.relational.fact_builder import build_examples, build_fact_table
from symml.data.relational.keys import DatabaseKeys
from symml.data.relational.row_sets import DatabaseView
from symml.data.relational.table_reader import read_tables
from symml.data.table import Table
from symml.errors import DataError
from symml.logic.database_attributes import (
    COUNT,
    NUMERIC_FUNCTIONS,
    detach_definitions,
    find_layout,
)
from symml.logic.program import Directive, Facts, Program
from symml.logic.schema import Attribute
from symml.logic.terms import Struct

MAX_LITERAL_JOIN_COUNT = 2


def convert_database(X: Dataset, attributes: Sequence[Attribute] | None = None) -> Dataset:
    """Return `X` as `Examples` if it is a database whose facts can be shared, or else unchanged.

    Facts are shared by all examples, so they cannot respect a cutoff for each.
    """
    if isinstance(X, DatabaseExamples) and X.is_first_order:
        return build_first_order_examples(X, attributes)
    return X


def build_first_order_examples(
    X: DatabaseExamples, attributes: Sequence[Attribute] | None = None
) -> Examples:
    """Return the facts of `X`, with those of `attributes`: by default, the plain aggregates."""
    database = X.database
    if X.has_cutoff or not database.target:
        fix = "leave out the cutoff and the table of examples, or use a learner of tables"
        raise DataError("these examples cannot share one set of facts", fix=fix)
    examples = build_examples(database.tables, database.keys, database.target, False)[X.rows]
    if attributes is None:
        table, used_names = X.to_table(), {name for name, _ in examples.types}
        indices = [
            j
            for j, attribute in enumerate(table.attributes)
            if attribute.name not in used_names
            and (attribute.name in database.aggregates or _is_plain_aggregate(attribute))
        ]
        table = table.select_columns(indices)
    else:
        table = X.to_table(attributes)
    labels = None if X.target is None else X.target.values
    return replace(_add_attribute_facts(examples, table), labels=labels)


def read_database_with_keys(
    path: Path,
    target: str,
    key_specs: Sequence[str],
    symbols: Set[str],
    attributes: Sequence[Attribute],
    require_labels: bool,
) -> Examples:
    """Read a database with a model's `key_specs`, `attributes` and spellings of `symbols`."""
    tables, _ = read_tables(path)
    keys = DatabaseKeys()
    keys.apply_overrides(key_specs, tables)
    unify_spellings(tables, keys, symbols)
    table, column = resolve_target(target, tables, require_labels)
    examples = build_examples(tables, keys, (table, column), require_labels)
    if (layout := find_layout(attributes)) is None:
        return examples
    rows = np.arange(count_table_rows(tables[table]))
    rows = rows[~np.isnan(tables[table][column].codes)] if require_labels else rows
    view = DatabaseView(tables, layout, rows, np.full(len(rows), np.inf))
    return _add_attribute_facts(examples, Aggregator(view).compute_table(attributes, None))


def _is_plain_aggregate(attribute: Attribute) -> bool:
    """Return whether `attribute` is a short aggregate that a clause cannot express otherwise."""
    assert attribute.definition
    aggregate = attribute.definition.aggregate
    joins, _ = attribute.definition.resolve_path()
    is_numeric = aggregate.function in (COUNT, *NUMERIC_FUNCTIONS)
    return is_numeric and not aggregate.conditions and len(joins) <= MAX_LITERAL_JOIN_COUNT


def _add_attribute_facts(examples: Examples, table: Table) -> Examples:
    """Return `examples` with a fact `attribute(Key, Value)` for each cell of `table`."""
    keys: list[Any] = [key for (key,) in examples.rows]
    fact_tables = tuple(
        build_fact_table(item.name, [keys, Column(item.kind, codes, item.categories).to_cells()])
        for item, codes in zip(table.attributes, table.values.T, strict=True)
    )
    if not fact_tables:
        return examples
    [key_type] = examples.types[examples.name, 1]
    types = {fact_table.predicate: (key_type, "") for fact_table in fact_tables}
    dynamic = Directive("dynamic", tuple(Struct("/", predicate) for predicate in types))
    declarations, _ = detach_definitions(table.attributes, {name for name, _ in types})
    return replace(
        examples,
        background=Program((*examples.background.statements, dynamic, Facts("", fact_tables))),
        types={**examples.types, **types},
        directives=(*examples.directives, *declarations),
    )
