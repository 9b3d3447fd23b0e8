"""The interned contents of a knowledge base: facts, observations, clauses and classifiers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from symml.engine.change_log import KnowledgeBaseChange, Retraction
from symml.engine.dates import has_nonstandard_date
from symml.engine.fact_import import read_fact_file
from symml.engine.internal_names import (
    ASSERTED,
    CONTEXT,
    GLOBAL_CONTEXT,
    LOCAL_FACTS,
    OBSERVED,
    RULE_LABELS,
    to_public_predicate,
)
from symml.engine.storage.factorization import take_in_chunks
from symml.engine.storage.relations import Relation
from symml.engine.storage.table_constants import get_parts
from symml.engine.symbol_table import MISSING_CELL, SymbolTable
from symml.logic.classifiers import ClassifierBlock
from symml.logic.clauses import Atom, Clause, Predicate
from symml.logic.dependency_graph import iter_terms
from symml.logic.distributions import ProbabilityBlock
from symml.logic.facts import is_ground_fact
from symml.logic.functions.modes import Function
from symml.logic.integrity import Declaration
from symml.logic.probabilistic_clauses import ProbabilisticClause
from symml.logic.program import Directive, FactFile, Facts, FactTable, Observation
from symml.logic.table_modes import TableMode, iter_table_modes
from symml.logic.terms import Constant, Term


class StatedRows(NamedTuple):
    """The ids of a table of facts as it was added or retracted, in order and with duplicates."""

    predicate: Predicate
    columns: Sequence[np.ndarray]
    row_count: int
    is_retracted: bool = False


class FactStore:
    """`asserted` holds each predicate's global facts, and `local` those of the observations.

    `nullable` holds the predicates that have had a missing value in a fact of either kind.
    `has_nonstandard_date` is whether a fact or a clause has a date in a non-canonical format.
    `history` has the clauses, directives and facts in source order.
    """

    def __init__(
        self, symbols: SymbolTable, python_functions: Mapping[Predicate, Function] | None = None
    ) -> None:
        self.symbols = symbols
        self.python_functions = python_functions or {}
        self.asserted: dict[Predicate, Relation] = {}
        self.local: dict[Predicate, Relation] = {}
        self.nullable: frozenset[Predicate] = frozenset()
        self.has_nonstandard_date = False
        self.table_modes: dict[Predicate, TableMode] = {}
        self.clauses: list[Clause] = []
        self.history: list[Clause | Directive | StatedRows] = []
        self.blocks: list[ClassifierBlock] = []
        self.uncertain: set[Predicate] = set()  # the heads of probabilistic clauses
        self.network_predicates: set[Predicate] = set()  # uncertain, unless they are defined
        self.observations: list[Observation] = []
        self.contexts: dict[Constant, int] = {}
        self._internal_relations: dict[Predicate, Relation] = {}

    @property
    def observed_predicates(self) -> frozenset[Predicate]:
        """The predicates of which some observation has facts."""
        return frozenset(
            (name.removeprefix(LOCAL_FACTS), arity - 1)
            for name, arity in self.local
            if name.startswith(LOCAL_FACTS)
        )

    def get_relation(self, predicate: Predicate) -> Relation:
        """Return the stored facts of a user-defined or internal predicate, which may be empty."""
        name, arity = predicate
        asserted = self.asserted.get((name.removeprefix(ASSERTED), arity))
        relation = asserted or self.local.get(predicate)
        if not relation and predicate not in self._internal_relations:
            self._internal_relations[predicate] = Relation(arity)
        return relation or self._internal_relations[predicate]

    def apply_change(self, change: KnowledgeBaseChange) -> None:
        """Add a program's statements, or remove a retraction's facts."""
        if isinstance(change, Retraction):
            for table in change.tables:
                row_numbers = self.find_facts(table)
                if len(row_numbers):
                    relation = self.asserted[table.predicate]
                    self.asserted[table.predicate] = relation.exclude_rows(row_numbers)
                    columns = list(relation.get_columns()[:, row_numbers])
                    self.history.append(
                        StatedRows(table.predicate, columns, len(row_numbers), True)
                    )
        else:
            self.add_statements(change.find(object))

    def add_statements(self, statements: Iterable[object]) -> None:
        facts: defaultdict[Predicate, list[Sequence[Term]]] = defaultdict(list)
        observations = []
        for statement in statements:
            if isinstance(statement, Clause | Directive):
                self.history.append(statement)
            if is_ground_fact(statement):
                facts[statement.head.predicate].append(statement.head.args)
            elif isinstance(statement, Clause):
                self.clauses.append(statement)
                self._record_dates(list(iter_terms((statement.head, *statement.body))))
            elif isinstance(statement, Facts):
                self._add_tables(statement.tables)
            elif isinstance(statement, FactFile):
                self._add_tables([read_fact_file(statement)])
            elif isinstance(statement, Observation):
                observations.append(statement)
            elif isinstance(statement, ClassifierBlock):
                self._add_block(statement)
            elif isinstance(statement, ProbabilisticClause):
                self.uncertain.update(head.predicate for head in statement.heads)
            elif isinstance(statement, ProbabilityBlock):
                for name in statement.list_network_variables():
                    self.network_predicates |= {(name, 1), (f"{statement.name}.{name}", 1)}
            elif isinstance(statement, Directive):
                self.table_modes.update(iter_table_modes(statement))
                for predicate in statement.iter_dynamic_predicates():
                    facts.setdefault(predicate, [])
            elif isinstance(statement, Declaration):
                facts.setdefault(statement.predicate, [])
        for predicate, rows in facts.items():
            self._insert_rows(self.asserted, predicate, rows)
        self.add_observations(observations, merge=True)

    def _add_tables(self, tables: Sequence[FactTable]) -> None:
        interned: dict[int, np.ndarray] = {}  # the tables of one run share their constants
        for table in tables:
            if id(table.constants) not in interned:
                interned[id(table.constants)] = self.symbols.intern_terms(table.constants)
                self._record_dates(table.constants)
            columns = _map_columns(table, interned[id(table.constants)])
            _ensure_relation(self.asserted, table.predicate).insert_rows(columns, table.size)
            self._record_missing(table.predicate, columns)
            self.history.append(StatedRows(table.predicate, columns, table.size))

    def _record_dates(self, terms: Sequence[Term]) -> None:
        for part in get_parts(terms):
            if not self.has_nonstandard_date and not isinstance(part, range | np.ndarray):
                self.has_nonstandard_date = has_nonstandard_date(part)

    def _record_missing(self, predicate: Predicate, columns: Sequence[np.ndarray]) -> None:
        incomplete = [] if predicate in self.nullable else list(self.symbols.incomplete_ids)
        if incomplete and any(np.isin(column, incomplete).any() for column in columns):
            self.nullable |= {predicate}

    def _add_block(self, block: ClassifierBlock) -> None:
        self.blocks.append(block)
        self._internal_relations.pop((RULE_LABELS + block.name, 2), None)
        rows = [(rule_index, rule.label) for rule_index, rule in enumerate(block.rules)]
        self._insert_rows(self._internal_relations, (RULE_LABELS + block.name, 2), rows)

    def _insert_rows(
        self, relations: dict[Predicate, Relation], predicate: Predicate, rows: Sequence[Sequence]
    ) -> None:
        terms = list(chain.from_iterable(rows))
        ids = self.symbols.intern_terms(terms)
        self._record_dates(terms)
        _ensure_relation(relations, predicate).insert_rows(
            ids.reshape(len(rows), predicate[1]).T, len(rows)
        )
        self._record_missing(to_public_predicate(predicate), [ids])

    def add_observations(self, observations: Sequence[Observation], merge: bool = False) -> None:
        """Assign each observation a new context. With `merge`, equal names share a context."""
        facts: defaultdict[Predicate, list[Sequence[Term]]] = defaultdict(list)
        names = []
        for observation in observations:
            if merge and (context := self.contexts.get(observation.name)) is not None:
                existing = self.observations[context]
                self.observations[context] = replace(
                    existing, facts=existing.facts + observation.facts
                )
            else:
                context = self.contexts[observation.name] = len(self.observations)
                self.observations.append(observation)
                names.append((context, observation.name))
            for fact in observation.facts:
                facts[fact.name, len(fact.args)].append((context, *fact.args))
        for (name, arity), rows in facts.items():
            self._insert_rows(self.local, (LOCAL_FACTS + name, arity + 1), rows)
        if names:
            self._insert_rows(self.local, (OBSERVED, 2), names)
            self._insert_rows(
                self.local, (CONTEXT, 1), [(GLOBAL_CONTEXT,), *(row[:1] for row in names)]
            )

    def with_observations(
        self, observations: Sequence[Observation], replace_existing: bool
    ) -> FactStore:
        """Return a copy with `observations` added.

        They replace the existing observations of the same names, or all if `replace_existing`.
        """
        child = copy(self)
        child.local = {}
        child.observations = []
        child.contexts = {}
        if not replace_existing:
            child.observations, child.contexts = self.observations.copy(), self.contexts.copy()
            names = {observation.name for observation in observations} & self.contexts.keys()
            hidden_contexts = self.symbols.intern_terms([self.contexts[name] for name in names])
            for predicate, relation in self.local.items():
                remaining = relation.exclude_rows(
                    np.isin(relation.get_columns()[0], hidden_contexts).nonzero()[0]
                )
                if remaining.size:
                    child.local[predicate] = remaining
        child.add_observations(observations)
        return child

    def with_facts(self, added: Sequence[Atom], removed: Sequence[FactTable]) -> FactStore:
        """Return a copy without `removed` and with `added`. It shares the unchanged relations."""
        child = copy(self)
        child.asserted, child.history = self.asserted.copy(), self.history.copy()
        for predicate in {atom.predicate for atom in added} & self.asserted.keys():
            child.asserted[predicate] = self.asserted[predicate].exclude_rows(np.empty(0, np.intp))
        child.apply_change(Retraction(removed))
        child.add_statements(map(Clause, added))
        return child

    def find_facts(self, table: FactTable) -> np.ndarray:
        """Return the row numbers of the asserted facts that occur in `table`."""
        columns = _map_columns(table, self.symbols.intern_terms(table.constants))
        row_numbers = self.get_relation(table.predicate).find_rows(columns, table.size)
        return np.unique(row_numbers[row_numbers >= 0])

    def build_input_relation(self, table: FactTable) -> Relation:
        """Return `table` as a standalone relation, without the rows that have a missing value."""
        relation = Relation(len(table.columns))
        relation.insert_rows(
            _map_columns(table, self.symbols.intern_terms(table.constants)), table.size
        )
        if (missing_id := self.symbols.ids.get(MISSING_CELL)) is None:
            return relation
        return relation.exclude_rows(
            (relation.get_columns() == missing_id).any(axis=0).nonzero()[0]
        )


def _map_columns(table: FactTable, ids: np.ndarray) -> list[np.ndarray]:
    """Return the columns of `table` as ids, given the `ids` of its constants."""
    return [
        ids[codes.start : codes.stop : codes.step]
        if isinstance(codes, range)
        else take_in_chunks(ids, np.asarray(codes, getattr(codes, "dtype", np.intp)))
        for codes in table.columns
    ]


def _ensure_relation(relations: dict[Predicate, Relation], predicate: Predicate) -> Relation:
    if predicate not in relations:
        relations[predicate] = Relation(predicate[1])
    return relations[predicate]
