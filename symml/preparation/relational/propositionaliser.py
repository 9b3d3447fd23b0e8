"""Conversion of first-order observations to a table, for use with any tabular learner."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha1
from itertools import product
from math import ceil
from typing import Self

import numpy as np

from symml.data.frames import as_table
from symml.data.objects import NUMBER, THIS, VALUE, ArgumentRoles, ObjectGraph, infer_roles
from symml.data.table import Table
from symml.errors import DataError
from symml.gc_control import pause_gc
from symml.logic import classifiers
from symml.logic.classifiers import Condition, Test
from symml.logic.clauses import Atom, Clause, Literal, Predicate
from symml.logic.program import Observation
from symml.logic.safety import iter_variable_occurrences
from symml.logic.schema import Attribute, make_attribute_names
from symml.logic.terms import Var
from symml.logic.unification import substitute
from symml.preparation.relational.columns import AggregateFeature
from symml.preparation.relational.mining import Pattern, PatternMiner
from symml.preparation.relational.patterns import (
    NO_ARGUMENT,
    OBSERVATION_VARIABLE,
    PatternAtom,
    count_atoms,
    find_satisfying_nodes,
    iter_atoms,
    iter_variables,
)
lazy from symml.data.dataset import Labels

BEAM_WIDTH = 1000
MAX_AGGREGATE_COUNT = 1500
SCORING_BATCH_SIZE = 100  # the candidates that are scored at once
MAX_INTEGER_CLASS_COUNT = 20  # numeric labels with more distinct values are a numeric target
MAX_SCORED_CLASS_COUNT = 100
RESULT_VARIABLE = Var("Value")


@dataclass(eq=False)
class Propositionaliser:
    """Builds columns that count the objects in frequent patterns and aggregate their numbers.

    A pattern has up to `max_length` atoms, and holds in at least the fraction `min_support` of the
    observations. Up to `max_columns` are selected: those most correlated with the labels or,
    without labels, the shortest. A single-valued attribute becomes a column unchanged.
    """

    min_support: float = 0.05
    max_length: int = 4
    max_columns: int = 200
    roles_: ArgumentRoles = field(default_factory=dict, repr=False)
    attributes_: tuple[Attribute, ...] = field(default=(), repr=False)
    columns_: dict[str, AggregateFeature] = field(default_factory=dict, repr=False)
    domain_atoms_: tuple[PatternAtom, ...] = field(default=(), repr=False)

    @pause_gc()
    def fit(self, observations: Sequence[Observation], y: Labels | None = None) -> Self:
        self.roles_ = infer_roles(observations)
        objects = ObjectGraph(observations, self.roles_)
        attribute_predicates = {p for p in self.roles_ if _is_attribute(p, objects)}
        self.attributes_ = (
            _build_attribute_table(observations, attribute_predicates).attributes
            if attribute_predicates
            else ()
        )
        min_count = max(ceil(self.min_support * len(observations)), min(2, len(observations) - 1))
        miner = PatternMiner(objects, min_count, BEAM_WIDTH)
        patterns = [
            p
            for p in miner.mine_patterns(self.max_length)
            if p.steps[0].predicate not in attribute_predicates
        ]
        candidates = {
            AggregateFeature("count", pattern.steps): pattern.counts for pattern in patterns
        }
        steps = [step for step in miner.steps if step.predicate not in attribute_predicates]
        aggregates = sorted(_iter_aggregates(steps, patterns, objects), key=lambda c: len(c.steps))
        candidates |= {
            column: column.compute_values(objects) for column in aggregates[:MAX_AGGREGATE_COUNT]
        }
        selected = _select_columns(candidates, y, self.max_columns)
        reserved_names = [name for name, _ in self.roles_]
        names = make_attribute_names([column.name for column in selected], reserved_names)
        self.columns_ = dict(zip(names, selected, strict=True))
        self.domain_atoms_ = _find_domain_atoms(objects)
        if not (self.columns_ or self.attributes_):
            cause = "no frequent pattern tells these observations apart"
            raise DataError(cause, fix="give more observations, or more facts about them")
        return self

    @pause_gc()
    def transform(self, observations: Sequence[Observation]) -> Table:
        """Return one row per observation, with the values that `build_clauses` defines."""
        objects = ObjectGraph(observations, self.roles_)
        values = np.empty((len(observations), len(self.columns_)), order="F")
        for j, column in enumerate(self.columns_.values()):
            values[:, j] = column.compute_values(objects)
        is_in_domain = find_satisfying_nodes(self.domain_atoms_, objects)[objects.node_offsets[:-1]]
        values[~is_in_domain] = np.nan
        aggregate_attributes = tuple(Attribute(name, "number") for name in self.columns_)
        if not self.attributes_:
            return Table(aggregate_attributes, values)
        attribute_predicates = {(attribute.column, 2) for attribute in self.attributes_}
        attribute_table = _build_attribute_table(
            observations, attribute_predicates, self.attributes_
        )
        return Table(
            attribute_table.attributes + aggregate_attributes,
            np.hstack([attribute_table.values, values]),
        )

    def build_clauses(self, names: Iterable[str] | None = None) -> list[Clause]:
        """Build the clauses that define the columns `names`, or all. Plain attributes have none."""
        requested_names = self.columns_.keys() if names is None else set(names)
        return [self._build_clause(name) for name in self.columns_ if name in requested_names]

    def build_conditions(self, tests: Sequence[Test]) -> tuple[Condition, ...]:
        """Convert column `tests` (`>`, `<=`, `missing`) to a rule body that needs no clauses."""
        new_variables = iter_variables()
        body: list[Condition] = []
        for test in tests:
            column = self.columns_.get(test.attribute)
            body += column.build_test_goals(test, new_variables) if column else [test]
        occurrence_counts = Counter(
            iter_variable_occurrences(*(part for part in body if not isinstance(part, Test)))
        )
        singletons = {v: Var(f"_#{v.name}") for v in occurrence_counts if occurrence_counts[v] == 1}
        return tuple(
            substitute(body, singletons | {OBSERVATION_VARIABLE: classifiers.THIS}, once=True)
        )

    def _build_clause(self, name: str) -> Clause:
        goal = self.columns_[name].build_aggregate(RESULT_VARIABLE, iter_variables())
        body: tuple[Literal, ...] = (
            *iter_atoms(self.domain_atoms_, OBSERVATION_VARIABLE, iter_variables()),
            goal,
        )
        uses_observation = self.domain_atoms_ or any(
            isinstance(literal, Atom) and OBSERVATION_VARIABLE in literal.args
            for literal in goal.body
        )
        subject = OBSERVATION_VARIABLE if uses_observation else Var("_#this")
        return Clause(Atom(name, (subject, RESULT_VARIABLE)), body)


def _is_attribute(predicate: Predicate, objects: ObjectGraph) -> bool:
    relation = objects.relations[predicate]
    return (
        objects.roles[predicate] in ((THIS, NUMBER), (THIS, VALUE))
        and make_attribute_names(predicate[:1]) == [predicate[0]]
        and len(np.unique(relation.observation_indices)) == len(relation.observation_indices)
        and all(isinstance(value, str | int | float) for value in relation.arguments[1])
    )


def _build_attribute_table(
    observations: Sequence[Observation],
    attribute_predicates: set[Predicate],
    schema: Sequence[Attribute] | None = None,
) -> Table:
    rows = [
        replace(
            observation,
            facts=tuple(
                fact
                for fact in observation.facts
                if fact.predicate in attribute_predicates and fact.args[0] == observation.name
            ),
        )
        for observation in observations
    ]
    return as_table(rows, schema)


def _find_domain_atoms(objects: ObjectGraph) -> tuple[PatternAtom, ...]:
    """Return an atom that all observations satisfy, if any, which allows forward chaining."""
    for predicate in sorted(objects.roles, key=lambda predicate: predicate[1]):
        observation_indices = tuple(objects.find_argument_indices(predicate, THIS))
        if not observation_indices:
            continue
        covered_count = len(np.unique(objects.relations[predicate].observation_indices))
        if covered_count == len(objects.observations):
            return (PatternAtom(predicate, NO_ARGUMENT, observation_indices),)
    return ()


def _iter_aggregates(
    steps: list[PatternAtom], patterns: list[Pattern], objects: ObjectGraph
) -> Iterator[AggregateFeature]:
    """Yield the min, max and mean of each number, over all objects and over each object type."""
    type_patterns = [
        pattern.steps
        for pattern in patterns
        if pattern.steps[0].subject_index != NO_ARGUMENT and count_atoms(pattern.steps) <= 2
    ]
    masks = [find_satisfying_nodes(type_pattern, objects) for type_pattern in type_patterns]
    for step in steps:
        contexts: list[tuple[PatternAtom, ...]] = (
            [()] if step.observation_indices or step.subject_index == NO_ARGUMENT else []
        )
        numeric_indices = [
            j
            for j in objects.find_argument_indices(step.predicate, NUMBER)
            if j not in dict(step.constants)
        ]
        if numeric_indices and not contexts and not step.constants:
            subject_nodes = step.find_facts(objects)[1]
            contexts = [
                type_pattern
                for type_pattern, mask in zip(type_patterns, masks, strict=True)
                if mask[subject_nodes].any()
            ]
        for context, j in product(contexts, numeric_indices):
            functions = ("min", "max", "mean") if len(context) < 2 else ("min", "max")
            yield from (
                AggregateFeature(function, (*context, replace(step, target_index=j)))
                for function in functions
            )


def _select_columns(
    candidates: dict[AggregateFeature, np.ndarray], y: Labels | None, max_count: int
) -> list[AggregateFeature]:
    """Return up to `max_count` best non-constant, non-duplicate `candidates`, shortest first."""
    lengths = {column: count_atoms(column.steps) for column in candidates}
    distinct: dict[bytes, AggregateFeature] = {}  # by a digest of the values
    for column in sorted(candidates, key=lengths.__getitem__):
        values = candidates[column].astype(float)
        if not np.array_equal(values[1:], values[:-1], equal_nan=True):
            distinct.setdefault(sha1(values.tobytes()).digest(), column)
    columns = list(distinct.values())
    if y is None or len(columns) <= max_count or np.asarray(y).size != len(candidates[columns[0]]):
        return columns[:max_count]
    targets, arrays = _encode_targets(y), [candidates[column] for column in columns]
    blocks = (
        np.array(arrays[k : k + SCORING_BATCH_SIZE], float)
        for k in range(0, len(arrays), SCORING_BATCH_SIZE)
    )
    scores = np.concatenate([_score_columns(block, targets) for block in blocks])
    scores /= np.array([lengths[column] for column in columns]) ** 0.5
    return [columns[j] for j in np.sort(np.argsort(-scores, kind="stable")[:max_count])]


def _encode_targets(y: Labels) -> np.ndarray:
    """Return one normalized indicator row per class, or one normalized row for a numeric `y`."""
    labels = np.asarray(y).ravel()
    if labels.dtype.kind not in "iuf" or len(np.unique(labels)) <= MAX_INTEGER_CLASS_COUNT:
        codes = np.unique(labels.astype(str), return_inverse=True)[1]
        labels = codes == np.arange(min(int(codes.max()) + 1, MAX_SCORED_CLASS_COUNT))[:, None]
    return _normalize_rows(np.atleast_2d(labels).astype(float))


def _score_columns(columns: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the highest squared correlation of each column, or of `column > 0`, with a target."""
    views = _normalize_rows(columns), _normalize_rows((columns > 0).astype(float))
    return np.max([(view @ targets.T) ** 2 for view in views], axis=(0, 2))


def _normalize_rows(rows: np.ndarray) -> np.ndarray:
    rows = np.nan_to_num(rows - np.nanmean(rows, axis=1, keepdims=True))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-300)
