"""A model's attributes as statements whose proofs list the rows behind each value."""

from collections.abc import Iterator, Sequence

import numpy as np

from symml.data.relational.aggregation import Aggregator
from symml.data.relational.columns import Column
from symml.data.relational.database_examples import DatabaseExamples
from symml.data.relational.fact_builder import build_fact_table
from symml.data.relational.row_sets import DatabaseView
from symml.logic.aggregate_text import describe_definition
from symml.logic.clauses import Aggregate, Atom, Clause
from symml.logic.database_attributes import (
    AGE,
    VALUE,
    AttributeDefinition,
    find_layout,
)
from symml.logic.program import Directive, Facts, FactTable, Observation, Statement, Template
from symml.logic.schema import Attribute
from symml.logic.terms import Constant, Struct, Var
from symml.progress import log_note

MAX_LISTED_ROW_COUNT = 2_000_000  # for each attribute, over all examples
EXAMPLE, RESULT, ROW, ROW_COUNT = map(Var, ("Example", "Value", "Row", "Rows"))


def iter_statements(X: DatabaseExamples, attributes: Sequence[Attribute]) -> Iterator[Statement]:
    """Yield an observation for each example, and statements that define `attributes` for them."""
    names = X.list_names()
    aggregator = Aggregator(X.build_view(find_layout(attributes)))
    table = aggregator.compute_table(attributes, None)
    facts_by_name: dict[Constant, dict[Atom, None]] = {name: {} for name in names}
    for attribute, codes in zip(table.attributes, table.values.T, strict=True):
        cells = Column(attribute.kind, codes, attribute.categories).to_cells()
        if attribute.definition:
            yield from _iter_definition(
                attribute.name, attribute.definition, names, cells, aggregator
            )
            continue
        for name, cell in zip(names, cells, strict=True):
            facts_by_name[name] |= (
                {} if cell is None else {Atom(attribute.name, (name, cell)): None}
            )
    yield from (Observation(name, tuple(facts)) for name, facts in facts_by_name.items())


def _iter_definition(
    name: str,
    definition: AttributeDefinition,
    example_names: list[Constant],
    cells: list[Constant | None],
    aggregator: Aggregator,
) -> Iterator[Statement]:
    """Yield the facts of attribute `name`, and a clause whose proof counts the rows behind each."""
    head = Atom(name, (EXAMPLE, RESULT))
    row_facts = _build_row_facts(f"{name}_row", example_names, aggregator, definition)
    value_name = f"{name}_value" if row_facts else name
    tables = [build_fact_table(value_name, [[*example_names], cells]), *filter(None, [row_facts])]
    yield Directive("dynamic", tuple(Struct("/", item.predicate) for item in tables))
    yield Facts("", tuple(tables))
    yield Template(head, f"for {{Example}}, {describe_definition(definition)} is {{Value}}")
    if row_facts:
        row_count = Aggregate(ROW_COUNT, "count", (ROW,), (Atom(f"{name}_row", (EXAMPLE, ROW)),))
        yield Clause(head, (Atom(value_name, head.args), row_count))


def _build_row_facts(
    name: str,
    example_names: list[Constant],
    aggregator: Aggregator,
    definition: AttributeDefinition,
) -> FactTable | None:
    """Return a fact `name(Example, Row)` for each row that a value is computed from."""
    aggregate, (_, column) = definition.aggregate, definition.resolve_path()
    if aggregate.function in (VALUE, AGE):
        return None
    rows = aggregator.get_row_aggregator(aggregate)
    pairs = rows.list_used_rows(aggregate, column, MAX_LISTED_ROW_COUNT)
    if pairs is None:
        log_note(f"there are too many rows to list as {name}; list fewer examples in --examples")
        return None
    example_indices, row_indices = pairs
    distinct_rows, codes = np.unique(row_indices, return_inverse=True)
    shown_columns = [column, *(test.attribute for test in aggregate.conditions)]
    texts = _format_rows(aggregator.view, rows.row_set.table, distinct_rows, shown_columns)
    constants = [*example_names, *texts]
    return FactTable((name, 2), constants, [example_indices, codes + len(example_names)])  # type: ignore[list-item]


def _format_rows(view: DatabaseView, table: str, rows: np.ndarray, names: list[str]) -> list[str]:
    """Return text such as `orders: order_id 17, placed 2024-05-01, amount 120` for each row."""
    key = view.layout.get_primary_key(table)
    names = [*filter(None, dict.fromkeys([*key, view.layout.get_time_column(table), *names]))]
    columns = {} if key else {"row": (rows + 1).tolist()}
    columns |= {name: view.get_column(table, name).select_rows(rows).to_cells() for name in names}
    return [
        f"{table}: "
        + ", ".join(
            f"{name} {'missing' if cell is None else cell}"
            for name, cell in zip(columns, cells, strict=True)
        )
        for cells in zip(*columns.values(), strict=True)
    ]
