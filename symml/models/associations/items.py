"""The `item/2` clauses that define items over tables and observations, and their evaluation."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from symml.data.frames import as_table
from symml.data.observations import are_observations, to_observations
from symml.data.table import Table
from symml.data.transactions.dataset import Transactions
from symml.data.transactions.table_format import TransactionLayout, apply_layout
from symml.engine.knowledge_base import KnowledgeBase
from symml.errors import DataError
from symml.logic.classifiers import Test
from symml.logic.clauses import Atom, Clause, Compare, Literal
from symml.logic.program import Observation, Program
from symml.logic.schema import Attribute, format_category
from symml.logic.terms import Constant, Var, iter_variables
from symml.models.block_model import extract_observations
from symml.models.rule_matching import RowFilter
from symml.preparation.relational.patterns import OBSERVATION_VARIABLE
lazy from symml.data.dataset import Dataset

ITEM_PREDICATE, CLASS_PREDICATE = "item", "class"
VALUE_VARIABLE = Var("Value")

type Body = tuple[Literal, ...]


@dataclass(frozen=True)
class ItemDefinitions:
    """Item definitions: `clauses` for `item/2`, and the `schema` of the columns that they test.

    Without clauses, an item is only a name, and `layout` describes how the data lists the names.
    """

    clauses: Sequence[Clause] = ()
    schema: tuple[Attribute, ...] = ()
    layout: TransactionLayout = TransactionLayout()

    def to_baskets(self, X: Dataset) -> Transactions:
        """Convert each basket, row or observation of `X` to the set of items that it contains."""
        X = extract_observations(X)
        if isinstance(X, Transactions):
            return X
        if self.clauses:
            return self._evaluate_items(add_class_facts(X) if are_observations(X) else X)
        if not isinstance(baskets := apply_layout(X, self.layout), Transactions):
            cause = "these rules are about baskets, and the data does not look like any"
            raise DataError(cause, fix="give it in the layout that was mined")
        return baskets

    def _evaluate_items(self, X: Dataset) -> Transactions:
        names = {attribute.name for attribute in self.schema}
        tests = [(clause, _convert_to_tests(clause, names)) for clause in self.clauses]
        table = self._to_table(X, names)
        rows_by_item: dict[Hashable, list[np.ndarray]] = defaultdict(list)
        row_filter, all_rows = RowFilter(table), np.arange(len(table))
        for clause, clause_tests in tests:
            item_rows = rows_by_item[clause.head.args[1]]  # registers the item, even without rows
            if clause_tests:
                item_rows.append(row_filter.apply_tests(clause_tests, all_rows))
        if engine_clauses := [clause for clause, clause_tests in tests if not clause_tests]:
            observations = X if are_observations(X) else to_observations(table)
            for item, rows in _prove_items(engine_clauses, observations).items():
                rows_by_item[item].append(np.array(rows))
        merged = {item: np.concatenate([[], *parts]) for item, parts in rows_by_item.items()}
        ids = [observation.name for observation in X] if are_observations(X) else None
        return replace(Transactions.from_tidsets(merged, len(table)), ids=ids)

    def _to_table(self, X: Dataset, names: set[str]) -> Table:
        if not are_observations(X):
            return as_table(X, self.schema, self.required_names, "the rules")
        if not names:
            return Table((), np.empty((len(X), 0)))
        return as_table(select_attributes(X, names), self.schema)

    @property
    def required_names(self) -> set[str]:
        """The names of the predicates that the item clauses call."""
        return {
            goal.name for clause in self.clauses for goal in clause.body if isinstance(goal, Atom)
        }


def build_item_clause(item: Constant, body: Body) -> Clause:
    """Build the clause `item(This, item) :- body.`"""
    terms = [term for goal in body if isinstance(goal, Atom) for term in goal.args]
    subject = OBSERVATION_VARIABLE if OBSERVATION_VARIABLE in iter_variables(*terms) else Var("_#0")
    return Clause(Atom(ITEM_PREDICATE, (subject, item)), body)


def build_interval_goals(name: str, low: Constant | None, high: Constant | None) -> Body:
    """Build the goals for `low < name <= high`, omitting a bound that is None."""
    bounds = [
        Compare(op, VALUE_VARIABLE, bound)
        for op, bound in ((">", low), ("<=", high))
        if bound is not None
    ]
    return Atom(name, (OBSERVATION_VARIABLE, VALUE_VARIABLE)), *bounds


def add_class_facts(observations: Sequence[Observation]) -> list[Observation]:
    """Return `observations`, each with its label added as a `class/2` fact."""
    return [
        observation
        if observation.label is None
        else replace(
            observation,
            facts=(
                *observation.facts,
                Atom(CLASS_PREDICATE, (observation.name, observation.label)),
            ),
        )
        for observation in observations
    ]


def select_attributes(observations: Sequence[Observation], names: set[str]) -> list[Observation]:
    """Return `observations` with only the binary facts whose name is in `names`."""
    return [
        replace(
            observation,
            facts=tuple(
                fact for fact in observation.facts if fact.name in names and len(fact.args) == 2
            ),
        )
        for observation in observations
    ]


def index_facts(observations: Sequence[Observation]) -> dict[Atom, list[int]]:
    """Map each fact to the indices of its observations, with `This` for the observation's name."""
    rows_by_fact = defaultdict(list)
    for row, observation in enumerate(observations):
        for fact in observation.facts:
            args = tuple(
                OBSERVATION_VARIABLE if term == observation.name else term for term in fact.args[:1]
            )
            rows_by_fact[Atom(fact.name, args + fact.args[1:])].append(row)
    return rows_by_fact


def _convert_to_tests(clause: Clause, names: set[str]) -> list[Test]:
    """Convert `clause` to tests of one column in `names`, or return [] if it needs the engine."""
    first, *bounds = clause.body
    if not (isinstance(first, Atom) and first.name in names and len(first.args) == 2):
        return []
    subject, value = first.args
    if subject != clause.head.args[0] or not isinstance(clause.head.args[1], Constant):
        return []
    if isinstance(value, Constant):
        return [] if bounds else [Test(first.name, "=", (value,))]
    tests = [
        Test(first.name, bound.op, (bound.right,))
        for bound in bounds
        if isinstance(bound, Compare) and bound.op in ("<", "<=", ">", ">=") and bound.left == value
        if isinstance(bound.right, Constant)
    ]
    return tests if len(tests) == len(bounds) else []


def _prove_items(
    clauses: list[Clause], observations: Sequence[Observation]
) -> dict[Hashable, list[int]]:
    """Map each item to the indices of its observations. Single-fact items bypass the engine."""
    rows_by_fact, engine_clauses = index_facts(observations), []
    rows_by_item: dict[Hashable, list[int]] = defaultdict(list)
    for clause in clauses:
        goal, *other_goals = clause.body
        if (
            not other_goals
            and isinstance(goal, Atom)
            and set(iter_variables(*goal.args)) <= {OBSERVATION_VARIABLE}
        ):
            rows_by_item[clause.head.args[1]] += rows_by_fact.get(goal, [])
        else:
            engine_clauses.append(replace(clause, head=Atom("$item", clause.head.args)))
    if engine_clauses:
        answers_by_row = KnowledgeBase(Program(tuple(engine_clauses))).query_each(
            "'$item'(this, I)", observations
        )
        for row, answers in enumerate(answers_by_row):
            for (item,) in answers:
                rows_by_item[item].append(row)
    return rows_by_item


def to_item_constant(item: object) -> Constant:
    """Convert `item` to a constant of the language."""
    if type(item) is str or type(item) is int or type(item) is float:
        return item
    return format_category(item)
