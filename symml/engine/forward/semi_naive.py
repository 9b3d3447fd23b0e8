"""Semi-naive evaluation of one stratum (Bancilhon, 1986): each round joins only what is new.

Rounds are vectorized. A long run of small rounds switches to closures, which have less overhead.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from itertools import groupby
from typing import Self

import numpy as np

from symml.engine.backward.closure_compiler import (
    AnswerSink,
    ClosureCompiler,
    Continuation,
    FactSource,
    Slots,
)
from symml.engine.compiler.compiled_program import Stratum
from symml.engine.compiler.ir import CompiledRule, Disjunction, Scan, find_variable_names
from symml.engine.compiler.planner import Plan, plan_body
from symml.engine.forward.batches import UNIT_BATCH, BindingBatch, iter_batches
from symml.engine.forward.bitset_closure import BitsetClosure, find_carriers
from symml.engine.forward.delta_rules import DeltaRule, iter_delta_rules
from symml.engine.forward.join_patterns import reorder_for_semi_joins
from symml.engine.forward.joins import JoinExecutor
from symml.engine.limits import TABLED_COST, compute_row_cost
from symml.engine.storage.hash_tables import IdColumns
from symml.engine.storage.relations import IdRow, Relation, to_rows
from symml.engine.storage.rowsets import DeduplicatingBuffer
from symml.engine.symbol_table import SymbolTable
from symml.logic.clauses import Predicate

type FiringCallback = Callable[[int, CompiledRule, np.ndarray], None]
"""Called with the round number, the rule and the columns of its new facts whenever a rule fires."""

MAX_SMALL_DELTA = 24
"""A round of at most this many new facts is faster one fact at a time."""
MAX_TUPLE_DELTA = 4 * MAX_SMALL_DELTA
"""Rounds of one fact at a time end after a round with more new facts."""
MIN_SMALL_ROUNDS = 8
"""This many consecutive small rounds amortize the cost of compiling closures."""
ROWS_PER_ROUND = 2000
"""Indexing this many rows for closures costs about what one round of bulk joins does."""
ROUNDS_PER_LIMIT_CHECK = 256
MIN_NON_LINEAR_GROWTH = 4
"""Non-linear recursion switches to bitsets as its facts approach this multiple of the first round.
Until then, a state has too few labels to pay for rebuilding the bitsets in each round."""


class Fixpoint:
    """The derived facts of a stratum. `consumed_counts` says how much of each input they reflect.

    If `on_firing` is set, the fast paths are disabled, so that each rule fires in each round.
    """

    def __init__(
        self,
        stratum: Stratum,
        inputs: Mapping[Predicate, Relation],
        symbols: SymbolTable,
        on_firing: FiringCallback | None = None,
    ) -> None:
        self.stratum = stratum
        self.symbols = symbols
        self.budget = symbols.budget
        self.derived = {predicate: Relation(predicate[1]) for predicate in stratum.predicates}
        self.relations = {**inputs, **self.derived}
        self.consumed_counts = {predicate: relation.size for predicate, relation in inputs.items()}
        recursive_rules = stratum.rules if stratum.is_recursive else ()
        self.delta_rules = [
            delta_rule
            for rule in recursive_rules
            for delta_rule in iter_delta_rules(rule, self.derived.keys(), True)
        ]
        self.value_inventing_rule = next(
            (
                delta_rule.rule
                for delta_rule in self.delta_rules
                if delta_rule.rule.can_invent_values
            ),
            None,
        )
        self.on_firing = on_firing
        self.round = self.first_round = self.small_round_count = 0

    def compute_facts(self) -> Self:
        for predicate, group in groupby(self.stratum.rules, lambda rule: rule.predicate):
            target = self.derived[predicate]
            rules = list(group)
            if self.on_firing:
                for rule in rules:
                    self.fire_rule(rule, self.plan_rule(rule), [UNIT_BATCH])
            else:
                target.append_rows(*self.collect_first_round(rules, target.arity))
        self.publish_round()
        is_plain = not self.on_firing and not self.value_inventing_rule
        if is_plain and (carriers := find_carriers(self.delta_rules)):
            if len(carriers) < len(self.delta_rules):
                self.run_rounds(MIN_NON_LINEAR_GROWTH * self.count_delta())
            if self.count_delta():
                BitsetClosure(
                    self.derived, self.delta_rules, carriers, self.join_delta, self.budget
                ).run_rounds()
        self.run_rounds()
        return self

    def collect_first_round(
        self, rules: Sequence[CompiledRule], arity: int
    ) -> tuple[IdColumns, int]:
        """Return the columns and the count of the distinct facts of the first round."""
        buffer = DeduplicatingBuffer(
            arity, may_repeat=len(rules) > 1 or any(map(_may_repeat, rules))
        )
        row_cost = compute_row_cost(arity)
        for rule in rules:
            for batch in self.build_join_executor(rule).run_plan(
                self.plan_rule(rule), [UNIT_BATCH]
            ):
                head = [batch.get_column(arg) for arg in rule.head]
                self.budget.fact_count += row_cost * buffer.add_rows(head, batch.size)
        columns, count = buffer.collect_rows()
        self.budget.fact_count += row_cost * (count - buffer.distinct_count)
        self.budget.check_usage(rules[-1].clause)
        return columns, count

    def join_delta(
        self,
        delta_rule: DeltaRule,
        delta_batches: Iterator[BindingBatch],
        extra_relations: Mapping[Predicate, Relation],
    ) -> Iterator[BindingBatch]:
        """Yield the solutions of the remaining goals, which may also read `extra_relations`."""
        relations = {**self.relations, **extra_relations}

        def estimate_rows(atom: Scan, bound: Set[str]) -> float:
            return relations[atom.predicate].estimate_rows(atom.find_bound_positions(bound))

        rule, bound = delta_rule.rule, delta_rule.delta_atom.variables
        steps = plan_body(
            delta_rule.remaining_goals, bound, find_variable_names(rule.head), estimate_rows
        )
        assert steps is not None
        executor = JoinExecutor(relations.__getitem__, self.symbols, rule.clause)
        return executor.run_plan(steps, delta_batches)

    def find_changed_inputs(self) -> set[Predicate]:
        counts = self.consumed_counts.items()
        return {predicate for predicate, count in counts if self.relations[predicate].size > count}

    def run_rounds(self, max_facts: float = math.inf) -> None:
        """Run rounds from the published delta, until one adds no fact.

        Stop early if another round like the last would exceed `max_facts`.
        """
        self.small_round_count = 0
        while (delta_size := self.count_delta()) and self.delta_rules:
            if sum(relation.size for relation in self.derived.values()) + delta_size > max_facts:
                return
            if self.should_run_tuple_rounds(delta_size):
                relations = self.derived.items()
                self.run_tuple_rounds(
                    {
                        name: relation.get_columns(relation.stable_count)
                        for name, relation in relations
                    }
                )
            for delta_rule in self.delta_rules:
                relation = self.derived[delta_rule.delta_atom.predicate]
                if relation.stable_count < relation.visible_count:
                    delta_columns = relation.get_columns(
                        relation.stable_count, relation.visible_count
                    )
                    delta_batches = iter_batches(delta_rule.delta_atom.args, delta_columns)
                    self.fire_rule(
                        delta_rule.rule, self.plan_rule(delta_rule.rule, delta_rule), delta_batches
                    )
            self.publish_round()

    def should_run_tuple_rounds(self, delta_size: int) -> bool:
        """Count a round, and return whether enough small ones have passed to compile closures."""
        is_small_round = delta_size <= MAX_SMALL_DELTA and not self.on_firing
        self.small_round_count = self.small_round_count + 1 if is_small_round else 0
        excess_count = self.small_round_count - MIN_SMALL_ROUNDS
        return excess_count > 0 and excess_count > self.count_facts() / ROWS_PER_ROUND

    def count_facts(self) -> int:
        return sum(relation.size for relation in self.relations.values())

    def publish_round(self) -> int:
        """End the round, make its facts visible, and return their count."""
        self.advance_round()
        for relation in self.derived.values():
            relation.publish_rows()
        return self.count_delta()

    def count_delta(self) -> int:
        return sum(
            relation.visible_count - relation.stable_count for relation in self.derived.values()
        )

    def advance_round(self) -> None:
        self.round += 1
        if self.value_inventing_rule and self.round - self.first_round > self.budget.limits.rounds:
            raise self.budget.build_limit_error("rounds", self.value_inventing_rule.clause)

    def fire_rule(
        self, rule: CompiledRule, steps: Plan, input_batches: Iterable[BindingBatch]
    ) -> None:
        target = self.derived[rule.predicate]
        start = target.size
        row_cost = compute_row_cost(target.arity)
        for batch in self.build_join_executor(rule).run_plan(steps, input_batches):
            new_count = self.add_facts(rule, list(map(batch.get_column, rule.head)), batch.size)
            self.budget.fact_count += row_cost * (
                batch.size if self.value_inventing_rule else new_count
            )
            self.budget.check_usage(rule.clause)
        if self.on_firing and target.size > start:
            self.on_firing(self.round + 1, rule, target.get_columns(start))

    def add_facts(self, rule: CompiledRule, columns: IdColumns, row_count: int) -> int:
        """Add facts that `rule` derived, and return the number of new ones."""
        return len(self.derived[rule.predicate].add_rows(columns, row_count))

    def build_join_executor(self, rule: CompiledRule) -> JoinExecutor:
        return JoinExecutor(self.relations.__getitem__, self.symbols, rule.clause)

    def estimate_rows(self, atom: Scan, bound: Set[str]) -> float:
        return self.relations[atom.predicate].estimate_rows(atom.find_bound_positions(bound))

    def plan_rule(self, rule: CompiledRule, delta_rule: DeltaRule | None = None) -> Plan:
        """Return the cached plan of `delta_rule` or `rule`; replan when a relation grows 4x."""
        sizes = tuple(
            [
                self.relations[predicate].visible_count.bit_length() // 2
                for predicate in rule.callees
            ]
        )
        plans = (delta_rule or rule).plans
        if sizes not in plans:
            body, bound = (
                (delta_rule.remaining_goals, delta_rule.delta_atom.variables)
                if delta_rule
                else (rule.body, ())
            )
            steps = plan_body(body, bound, find_variable_names(rule.head), self.estimate_rows)
            assert steps is not None
            plans[sizes] = reorder_for_semi_joins(steps, self.estimate_rows)
        return plans[sizes]

    def build_row_inserter(self, predicate: Predicate) -> Callable[[list[IdRow]], list[IdRow]]:
        return self.derived[predicate].build_row_inserter()

    def run_tuple_rounds(self, delta_columns: Mapping[Predicate, np.ndarray]) -> None:
        """Run rounds one fact at a time, until a round's delta is large or empty."""
        self.small_round_count = 0
        delta = {
            name: to_rows(columns, columns.shape[1]) for name, columns in delta_columns.items()
        }
        compiled: dict[Predicate, list[tuple[Continuation, Slots, Predicate]]] = {}
        for delta_rule in self.delta_rules:
            entry = *self.compile_delta_rule(delta_rule), delta_rule.rule.predicate
            compiled.setdefault(delta_rule.delta_atom.predicate, []).append(entry)
        inserters = {predicate: self.build_row_inserter(predicate) for predicate in self.derived}
        delta_size = 1
        clause = (self.value_inventing_rule or self.delta_rules[0].rule).clause
        while 0 < delta_size <= MAX_TUPLE_DELTA:
            derived_rows: dict[Predicate, list[IdRow]] = {}
            for predicate, rows in delta.items():
                if not rows:
                    continue
                for run, initial_slots, head in compiled[predicate]:
                    results = derived_rows.setdefault(head, [])
                    for row in rows:
                        run([results, *row, *initial_slots])
            self.advance_round()
            delta, delta_size = derived_rows, 0
            for predicate, rows in derived_rows.items():
                if self.value_inventing_rule:
                    self.budget.fact_count += len(rows) * TABLED_COST
                derived_rows[predicate] = new_rows = inserters[predicate](rows)
                delta_size += len(new_rows)
            self.budget.fact_count += delta_size
            if self.round % ROUNDS_PER_LIMIT_CHECK == 0:
                self.budget.check_usage(clause)
        for predicate, relation in self.derived.items():
            relation.flush_buffer(len(delta.get(predicate, ())))

    def compile_delta_rule(self, delta_rule: DeltaRule) -> tuple[Continuation, Slots]:
        def build_adder(read_row: Callable[[Slots], IdRow]) -> Continuation:
            return lambda slots: slots[0].append(read_row(slots))

        compiler = ClosureCompiler(
            FactSource(self.relations.get), self.symbols, delta_rule.rule.clause
        )
        steps = self.plan_rule(delta_rule.rule, delta_rule)
        return compiler.compile_rule(
            delta_rule.delta_atom.args, steps, delta_rule.rule.head, AnswerSink(build_adder)
        )


def _may_repeat(rule: CompiledRule) -> bool:
    """Return whether two solutions of the body can give the same head."""
    head_variables = find_variable_names(rule.head)
    return any(
        isinstance(goal, Disjunction) or not goal.variables <= head_variables for goal in rule.body
    )
