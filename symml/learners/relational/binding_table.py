"""Binding tables: each example's variable bindings for a few literals, and the tests on them.

The root table has one row per example. A child table joins one more *generator*, a literal with
several solutions. A *determinate* literal, with at most one solution, adds columns but no rows, so
each table includes all that it can reach. Joins are outer joins, so a literal affects only the
tests that depend on it. A *dependency mask* has bit k set if `BindingTable.literals[k]` is needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from symml.learners.bitsets import pack_bits, unpack_bits
from symml.learners.relational.argument_types import MAX_CATEGORY_COUNT
from symml.learners.relational.relation import NULL_ID, ArgumentProfile, BackgroundRelation
from symml.logic.clauses import Atom, Literal
from symml.logic.terms import Term, Var

# The description length of a test, in literals, beyond the literals that bind its variables.
UNIFICATION_COST = 0.1  # `=` between variables, which the clause writes as one variable
CONSTANT_BIT_COST = 0.25  # for each bit that identifies a constant among an argument's values
NEGATION_COST = 0.8  # also charged for comparing numbers of different types
IDENTIFIER_CONSTANT_COST = 2.5  # a constant that identifies an object
THRESHOLD_COST = 2.0
COMPARISON_COST = 1.3  # `!=` or an order between two variables
LINEAR_FEATURE_COST = 0.5  # a threshold on a weighted sum, beyond THRESHOLD_COST

# A join through a categorical value is a hub if it has this many outputs for each input value.
MIN_HUB_FAN_OUT = 3


@dataclass(eq=False)
class VariableColumn:
    """A variable of a binding table. `dependency_mask` has the literals that bind it."""

    variable: Var
    argument: ArgumentProfile
    dependency_mask: int = 0
    # The literal that binds it and that literal's input mask, if the literal is determinate.
    determinate_source: tuple[Atom, int] | None = None


class BindingTest(NamedTuple):
    """A test on the rows of a binding table.

    If `literal` is None, the test is that the literals in `dependency_mask` have a solution.
    Thresholds on one column in one direction have the same `group_id`.
    """

    literal: Literal | None
    dependency_mask: int
    cost: float
    group_id: int


class GeneratorLiteral(NamedTuple):
    """A literal with several solutions.

    `match_fraction` is the fraction of a table's rows in which it has a solution, and `fan_out`
    is the mean number of solutions in those rows.
    """

    relation: BackgroundRelation
    mode: tuple[int, ...]
    inputs: tuple[VariableColumn, ...]
    match_fraction: float
    fan_out: float

    @property
    def dependency_mask(self) -> int:
        return merge_dependency_masks(self.inputs)

    @property
    def outputs(self) -> list[ArgumentProfile]:
        return [
            argument
            for position, argument in enumerate(self.relation.arguments)
            if position not in self.mode
        ]

    @property
    def is_hub_join(self) -> bool:
        """Whether it joins a categorical input to the many objects that have the same value."""
        head_arguments = (column.argument for column in self.inputs if not column.dependency_mask)
        if any(
            head_argument.is_identifier or not head_argument.allows_constants
            for head_argument in head_arguments
        ):
            return False
        distinct_count = max(column.argument.distinct_count for column in self.inputs)
        if distinct_count > MAX_CATEGORY_COUNT:
            return False
        return (
            max(output.distinct_count for output in self.outputs) > MIN_HUB_FAN_OUT * distinct_count
        )


@dataclass(eq=False)
class BindingTable:
    """Rows of variable bindings, grouped by example.

    `example_indices` holds each row's example, or `NULL_ID` in the guard row that ends each group.
    `literals` bind the columns, starting with the parent's. `test_bitsets[t]` holds the rows that
    pass `tests[t]`. Tests from `first_new_test` on depend on the newest generator.
    """

    example_indices: np.ndarray
    parent: BindingTable | None = None
    parent_rows: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    columns: list[VariableColumn] = field(default_factory=list)
    literals: list[Atom] = field(default_factory=list)
    tests: list[BindingTest] = field(default_factory=list)
    test_bitsets: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.uint64))
    first_new_test: int = 0
    candidate_generators: list[GeneratorLiteral] = field(default_factory=list)
    generator_indices: tuple[int, ...] = ()  # the generators' indices in `literals`
    generator_mask: int = 0
    hub_mask: int = 0  # the generators that are hub joins
    counted_variables: tuple[Var, ...] = ()  # variables that distinguish the generators' solutions
    joined_rows: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    type_literals: list[Atom] = field(default_factory=list)  # unary atoms true of every example
    column_values: dict[VariableColumn, np.ndarray] = field(default_factory=dict)
    linear_features: dict[Term, np.ndarray] = field(default_factory=dict)
    is_chain: bool = True  # whether each generator depends on all the earlier ones
    work: int = 0

    def get_column_values(self, column: VariableColumn) -> np.ndarray:
        if column not in self.column_values and self.parent:
            parent_values = np.append(self.parent.get_column_values(column), np.int32(NULL_ID))
            self.column_values[column] = parent_values[self.parent_rows]
        return self.column_values[column]

    @cached_property
    def end_rows(self) -> np.ndarray:
        """The index of each example's guard row or, in the root table, of its only row."""
        return (
            np.flatnonzero(self.example_indices == NULL_ID) if self.parent else self.example_indices
        )

    @cached_property
    def start_rows(self) -> np.ndarray:
        return np.append(0, self.end_rows[:-1] + 1)

    @cached_property
    def binding_row_mask(self) -> np.ndarray:
        return pack_bits((self.example_indices != NULL_ID) & (self.parent is not None))

    def evaluate_tests(self, test_indices: Sequence[int]) -> np.ndarray:
        """Return a mask of the rows that pass all the tests at `test_indices`."""
        return unpack_bits(
            np.bitwise_and.reduce(self.test_bitsets[list(test_indices)]), len(self.example_indices)
        )

    def add_test(self, test: BindingTest, is_satisfied: np.ndarray) -> int:
        """Append `test`, which passes the rows in `is_satisfied`, and return its index."""
        self.tests.append(test)
        self.test_bitsets = np.vstack([self.test_bitsets, pack_bits(is_satisfied)])
        return len(self.tests) - 1

    def get_numeric_values(self, term: Term, values_by_id: np.ndarray) -> np.ndarray:
        """Return each row's value of `term`, a variable or a key of `linear_features`."""
        if term in self.linear_features:
            return self.linear_features[term]
        column = next(column for column in self.columns if column.variable == term)
        return values_by_id[self.get_column_values(column)]


def merge_dependency_masks(columns: Sequence[VariableColumn]) -> int:
    dependency_mask = 0
    for column in columns:
        dependency_mask |= column.dependency_mask
    return dependency_mask
