"""Evaluation of recursive theories by the engine, on the examples of a search."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from symml.engine.knowledge_base import KnowledgeBase
from symml.engine.limits import Limits
from symml.errors import LimitError, QueryError
from symml.learners.relational.deadline import Deadline
from symml.learners.relational.modes import infer_modes
from symml.learners.relational.relation import NULL_ID, BackgroundRelation, deduplicate_rows
from symml.learners.relational.theory_search import TheorySearch
from symml.logic.clauses import Clause
from symml.logic.dependency_graph import iter_calls
from symml.logic.program import Directive, Facts, FactTable, Program, Statement
from symml.logic.terms import MISSING, Struct, Var
from symml.models.clause_coverage import find_first_proving_clause, find_proving_clauses

# A theory that exceeds these limits is dropped.
FIXPOINT_LIMITS = Limits(facts=2_000_000)
MAX_DERIVED_POSITIVES = 50_000  # if base clauses derive more, only the listed positives are used
DERIVATION_LIMITS = Limits(facts=5 * MAX_DERIVED_POSITIVES)


class CostedClause(NamedTuple):
    clause: Clause
    cost: float


def is_recursive(rule: CostedClause) -> bool:
    head = rule.clause.head
    return any(atom.predicate == head.predicate for atom, _ in iter_calls(rule.clause.body))


class FixpointEvaluator:
    """Evaluates theories with the engine, loading only the relations that they call."""

    def __init__(self, search: TheorySearch, deadline: Deadline) -> None:
        self.scorer, self.builder = search.scorer, search.frontier.builder
        self.background = self.builder.background
        self.check_deadline = search.check_deadline
        self.deadline = deadline
        terms = self.builder.terms
        self.example_rows = [
            tuple(terms[term_id] for term_id in row) for row in self.builder.head_values.T.tolist()
        ]
        self.coverage_cache: dict[frozenset[CostedClause], np.ndarray | None] = {}
        self.fact_tables = list(map(self._build_fact_table, self.background.relations))

    def _build_fact_table(self, relation: BackgroundRelation) -> FactTable:
        terms = self.background.terms
        used_ids, inverse_indices = np.unique(relation.columns, return_inverse=True)
        constants = [MISSING if item == NULL_ID else terms[item] for item in used_ids.tolist()]
        columns = list(inverse_indices.reshape(relation.columns.shape))
        return FactTable(relation.predicate, constants, columns)

    def _list_required_statements(self, clauses: Sequence[Clause]) -> list[Statement]:
        """Return the facts that `clauses` call, and a declaration that the target may have none."""
        called = {atom.predicate for clause in clauses for atom, _ in iter_calls(clause.body)}
        return [
            Directive("dynamic", (Struct("/", self.background.target_relation.predicate),)),
            Facts("", tuple(table for table in self.fact_tables if table.predicate in called)),
        ]

    def build_program(self, theory: Sequence[CostedClause]) -> Program:
        clauses = [rule.clause for rule in theory]
        return Program((*self._list_required_statements(clauses), *clauses))

    def build_target_relation(
        self, is_positive: np.ndarray, theory: Sequence[CostedClause]
    ) -> BackgroundRelation:
        """Return the target as a relation: the positives and the facts that `theory` derives."""
        target_relation = self.background.target_relation
        columns = target_relation.columns[:, is_positive]
        goal = target_relation.build_atom([Var(f"A{k}") for k in range(len(columns))])
        try:
            program = self.build_program(theory)
            answers = self.deadline.call_engine(
                lambda limits: KnowledgeBase(program, limits).query(goal), DERIVATION_LIMITS
            )
            if 0 < len(answers) <= MAX_DERIVED_POSITIVES:
                rows = [row for row in answers.to_terms() if MISSING not in row]
                columns = np.hstack(
                    [columns, self.background.encode_rows(rows).reshape(len(columns), -1)]
                )
        except LimitError, QueryError:
            pass

        relation = BackgroundRelation(
            target_relation.name, deduplicate_rows(columns), arguments=target_relation.arguments
        )
        relation.modes = list(infer_modes(relation, self.background))
        return relation

    def get_coverage(self, theory: Sequence[CostedClause]) -> np.ndarray | None:
        if (key := frozenset(theory)) not in self.coverage_cache:
            self.coverage_cache[key] = self._compute_coverage(theory)
        return self.coverage_cache[key]

    def _compute_coverage(self, theory: Sequence[CostedClause]) -> np.ndarray | None:
        """Return a mask of the examples that `theory` proves, or None if a limit is reached."""
        if self.check_deadline(0):
            return None
        goal = self.background.target_relation.build_atom(
            [Var(f"A{k}") for k in range(len(self.example_rows[0]))]
        )
        find_matching_clauses = partial(
            find_first_proving_clause,
            self.build_program(theory),
            [Clause(goal, (goal,))],
            self.example_rows,
        )
        try:
            return self.deadline.call_engine(find_matching_clauses, FIXPOINT_LIMITS) == 0
        except LimitError, QueryError:
            return None

    def compute_description_length(self, theory: Sequence[CostedClause]) -> float:
        is_covered = self.get_coverage(theory)
        if is_covered is None:
            return np.inf
        cost = sum(rule.cost for rule in theory)
        return self.scorer.compute_description_length(is_covered, cost)

    def compute_error_weight(self, theory: Sequence[CostedClause]) -> float:
        is_covered = self.get_coverage(theory)
        return np.inf if is_covered is None else self.scorer.compute_error_weight(is_covered)

    def find_new_examples(
        self, theory: Sequence[CostedClause], rules: Sequence[CostedClause]
    ) -> np.ndarray:
        """Return, per rule, a mask of the examples that one step from `theory` adds to its own."""
        is_new = np.zeros((len(rules), len(self.example_rows)), bool)
        if not rules or (is_covered := self.get_coverage(theory)) is None:
            return is_new
        no_positives = np.zeros(len(self.background.examples), bool)
        derived_facts = self._build_fact_table(self.build_target_relation(no_positives, theory))
        clauses = [rule.clause for rule in rules]
        program = Program((*self._list_required_statements(clauses), Facts("", (derived_facts,))))
        with suppress(LimitError, QueryError):
            find_pairs = partial(find_proving_clauses, program, clauses, self.example_rows)
            example_indices, rule_indices = self.deadline.call_engine(find_pairs, FIXPOINT_LIMITS)
            is_new[rule_indices, example_indices] = True
        return is_new & ~is_covered

    def extend_theory(
        self, theory: list[CostedClause], rules: Sequence[CostedClause]
    ) -> list[CostedClause]:
        """Add each of `rules` that adds no error; to an exact theory, only if shorter than one."""
        error_weight = self.compute_error_weight(theory)
        for rule in rules:
            may_improve = error_weight or any(rule.cost < other_rule.cost for other_rule in theory)
            if not may_improve or self.check_deadline(0):
                continue
            new_error_weight = self.compute_error_weight([*theory, rule])
            if new_error_weight > error_weight:
                continue
            theory = [*theory, rule]
            error_weight = new_error_weight
            if error_weight:
                pruned_theory = self.prune_theory(theory, self.compute_error_weight)
                if not self.compute_error_weight(pruned_theory):
                    theory, error_weight = pruned_theory, 0
        return theory

    def prune_theory(
        self, theory: list[CostedClause], compute_loss: Callable[[list[CostedClause]], float]
    ) -> list[CostedClause]:
        """Remove each rule whose removal does not raise `compute_loss`, longest first."""
        min_loss = compute_loss(theory)
        for rule in sorted(theory, key=lambda rule: rule.cost)[::-1]:
            if self.check_deadline(0) or not any(map(is_recursive, theory)):
                break
            other_rules = [other_rule for other_rule in theory if other_rule is not rule]
            if (new_loss := compute_loss(other_rules)) <= min_loss:
                theory, min_loss = other_rules, new_loss
        return theory
