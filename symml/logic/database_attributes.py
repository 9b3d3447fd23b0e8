"""Attributes that are computed from the tables of a database, and their declarations in a model."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from symml.errors import ModelError
from symml.logic.classifiers import Test
from symml.logic.clauses import Block
from symml.logic.database_layout import (
    LATEST_CHILD,
    DatabaseLayout,
    Join,
    read_layout,
    split_joins,
)
from symml.logic.program import Program, Statement
from symml.logic.schema import NUMBER, Attribute

VALUE, LAST = "", "last of"
COUNT, SHARE = "count of", "share of"
SUM, MEAN, MIN, MAX = "sum of", "mean of", "min of", "max of"
AGE, SINCE_FIRST, SINCE_LAST = "days since", "days since first", "days since last"
FUNCTIONS = (COUNT, SUM, MEAN, MIN, MAX, LAST, SHARE, SINCE_FIRST, SINCE_LAST, AGE)
NUMERIC_FUNCTIONS = (SUM, MEAN, MIN, MAX)
LOOKUP_FUNCTIONS = (VALUE, LAST)  # their result is one cell, of any type
TIME_FUNCTIONS = (AGE, SINCE_FIRST, SINCE_LAST)
SUM_SCALE = 1_000_000
"""Values are summed as whole multiples of 1 / SUM_SCALE, so that their order has no effect."""


@dataclass(frozen=True, slots=True)
class TableAggregate:
    """`sum of orders.amount in the last 90 days where status = paid`.

    `path` has the names of the joins from the entity, and then any column. `window` is in days,
    and 0 for all history. `conditions` test the columns of the last table.
    """

    function: str
    path: tuple[str, ...]
    window: float = 0
    conditions: tuple[Test, ...] = ()


@dataclass(frozen=True, slots=True)
class AggregateDeclaration(Block):
    """`attribute recent_spend = sum of orders.amount in the last 90 days.`"""

    aggregate: TableAggregate

    @property
    def keyword(self) -> str:
        return "attribute"


@dataclass(frozen=True, slots=True)
class AttributeDefinition:
    """All that is needed to compute an attribute from a database."""

    aggregate: TableAggregate
    layout: DatabaseLayout

    def resolve_path(self) -> tuple[tuple[Join, ...], str]:
        """Return the joins and the column or "". Raise ModelError if the function rejects them."""
        joins, column = self.layout.resolve_path(self.aggregate.path)
        if message := self._find_path_error(joins, column) or self._find_time_error(joins, column):
            raise ModelError(message, fix="correct the declaration of the attribute")
        return joins, column

    def _find_path_error(self, joins: tuple[Join, ...], column: str) -> str:
        function, to_many_joins = self.aggregate.function, split_joins(joins)[1]
        table = self.layout.get_end_table(joins)
        if function in (VALUE, AGE) and to_many_joins:
            return f"an example has many {table}, which need a function such as `last of`"
        if function not in (VALUE, AGE) and not to_many_joins:
            return f"`{function}` needs child rows, and {self.aggregate.path[-1]} leads to none"
        if function in (*NUMERIC_FUNCTIONS, *LOOKUP_FUNCTIONS, AGE) and not column:
            return f"expected a column after {table}"
        if any(join.direction == LATEST_CHILD for join in to_many_joins):
            return "a join to the last row cannot follow a join to many rows"
        return ""

    def _find_time_error(self, joins: tuple[Join, ...], column: str) -> str:
        function = self.aggregate.function
        if not (self.aggregate.window or function in (LAST, *TIME_FUNCTIONS)):
            return ""
        if not self.layout.cutoff:
            return "a window, an age or a last row needs a cutoff"
        if self.has_date_column(column) or self.layout.has_times(split_joins(joins)[1]):
            return ""
        return f"{self.layout.get_end_table(joins)} has no time column"

    def has_date_column(self, column: str) -> bool:
        """Return whether `column` must be a date, by which the rows are then dated too."""
        return bool(column) and self.aggregate.function in (COUNT, SHARE, *TIME_FUNCTIONS)


def find_definitions(program: Program) -> dict[str, AttributeDefinition]:
    """Return the definition of each attribute that `program` declares, by name."""
    declarations = program.find(AggregateDeclaration)
    if not declarations:
        return {}
    if (layout := read_layout(program)) is None:
        fix = "add `:- set(entity, TABLE).` and the keys, as in a model that was learned"
        raise ModelError("this file describes no database", declarations[0].span, fix)
    definitions = {item.name: AttributeDefinition(item.aggregate, layout) for item in declarations}
    for declaration in declarations:
        try:
            definitions[declaration.name].resolve_path()
        except ModelError as error:
            raise ModelError(error.cause, declaration.span, error.fix) from None
    return definitions


def attach_definitions(attributes: Iterable[Attribute], program: Program) -> list[Attribute]:
    """Return `attributes`, each with the definition that `program` declares for it, if any."""
    definitions = find_definitions(program)
    return [
        replace(attribute, kind=_infer_type(attribute, definition), definition=definition)
        if (definition := definitions.get(attribute.name))
        else attribute
        for attribute in attributes
    ]


def _infer_type(attribute: Attribute, definition: AttributeDefinition) -> str:
    return attribute.kind if definition.aggregate.function in LOOKUP_FUNCTIONS else NUMBER


def detach_definitions(
    schema: Sequence[Attribute], used_names: Collection[str]
) -> tuple[list[Statement], tuple[Attribute, ...]]:
    """Return the statements that define the attributes `used_names`, and the remaining schema.

    The schema has no unused database attribute, and none whose function implies its type.
    """
    layout = find_layout(schema)
    statements: list[Statement] = [*layout.to_directives()] if layout else []
    remaining = []
    for attribute in schema:
        if (definition := attribute.definition) is None:
            remaining.append(attribute)
        elif attribute.name in used_names:
            statements.append(AggregateDeclaration(attribute.name, definition.aggregate))
            if definition.aggregate.function in LOOKUP_FUNCTIONS:
                remaining.append(replace(attribute, definition=None))
    return statements, tuple(remaining)


def find_layout(schema: Iterable[Attribute]) -> DatabaseLayout | None:
    """Return the layout of the database from which `schema` is computed, if there is one."""
    return next((attribute.definition.layout for attribute in schema if attribute.definition), None)
