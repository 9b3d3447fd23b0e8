"""Finding a shortest proof. The engines do not record how a fact was derived.

The search goes breadth-first from the goal, enumerating every derivation of each fact from true
facts, and selects the lowest trees with Knuth's (1977) generalisation of Dijkstra's algorithm. If
there are many derivations per level, it computes the heights by forward chaining instead.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

import numpy as np

from symml.engine.backward.evaluator import BackwardEvaluator, Solver
from symml.engine.builtins import Arg
from symml.engine.compiler.compiled_program import Stratum
from symml.engine.compiler.ir import (
    Body,
    CompiledRule,
    Disjunction,
    Scan,
    build_scan_with_equalities,
)
from symml.engine.forward.magic_sets import MagicSetRewriter
from symml.engine.forward.semi_naive import Fixpoint
from symml.engine.internal_names import FIRST_MATCH, LIBRARY, QUERY, RANKED, get_role
from symml.engine.key_order import KeyCycleError
from symml.engine.limits import StepLimitExceeded, check_limits
from symml.engine.query_executor import QueryExecutor
from symml.engine.storage.relations import IdRow, Relation, to_columns
from symml.logic.clauses import Clause, Predicate

type Subgoal = tuple[Predicate | Disjunction, IdRow]
"""A true fact, or a disjunction that holds for these values of its variables."""
MAX_DERIVATIONS = 120_000
DERIVATIONS_PER_ROUND = 16
"""A vectorized round costs about as much as listing this many derivations."""
FACTS_PER_DERIVATION = 50
"""Listing one derivation costs about as much as deriving this many facts in bulk."""
MAX_UNINDEXED_CALLS = 16
"""After this many calls, a rule that needs a full scan is solved once for all heads."""
STEPS_PER_DERIVATION = 12
"""The backward chaining steps that a search may use for each derivation that it is allowed."""


class Derivation(NamedTuple):
    """A ground instance of a rule body that holds.

    `values` maps its variables to ids. `subgoals` has one entry per goal, which is None for a test.
    `premises` are the subgoals that need a proof of their own.
    """

    clause: Clause
    body: Body
    values: dict[str, int]
    subgoals: list[Subgoal | None]
    premises: list[Subgoal]


class ProofSearch:
    """The search for one proof."""

    def __init__(self, executor: QueryExecutor) -> None:
        self.executor = executor
        self.compiled_program = executor.compiled_program
        self._goal_rows: Sequence[IdRow] = ()
        self._clauses: dict[Disjunction, Clause] = {}
        self._solvers: dict[object, list[tuple[CompiledRule, list[str], Solver]]] = {}
        self._build_rule_solver: Callable[[CompiledRule, int], Solver] = lambda rule, bound_count: (
            executor.build_solver([rule], bound_count)
        )

    def _is_derived(self, source: Predicate | Disjunction) -> bool:
        """Return whether a proof expands `source`. Classifiers and procedures are separate."""
        if isinstance(source, Disjunction):
            return True
        if self.compiled_program.is_procedural(source):
            return False
        return source in self.compiled_program.clauses and get_role(source[0]) not in (
            FIRST_MATCH,
            LIBRARY,
        )

    def find_shortest_proofs(
        self, rule: CompiledRule, rows: Sequence[IdRow]
    ) -> dict[Subgoal, Derivation]:
        """Return the best derivation of each subgoal in the proofs of `rows`, answers of `rule`."""
        self._goal_rows = rows
        if self.compiled_program.find_backward_only_rule(rule):
            return self._search_by_levels(rule, math.inf)
        if (best := self._search_with_limit(rule, MAX_DERIVATIONS // 20 + len(rows))) is not None:
            return best
        try:
            facts = self._use_derived_facts(_derive_relevant_facts(self.executor, rule))
        except KeyCycleError:  # forward chaining computes every key, and the proof needs only some
            return self._search_by_levels(rule, math.inf)
        fact_count = sum(relation.size for relation in facts.values())
        rounds_cost = MAX_DERIVATIONS // 40 + len(rows) + fact_count // FACTS_PER_DERIVATION
        if (best := self._search_with_limit(rule, MAX_DERIVATIONS, rounds_cost)) is not None:
            return best
        rounds = _DerivationRounds(self.executor, facts, set(filter(self._is_derived, facts)))
        self._use_derived_facts(facts | rounds.facts)
        return self._search_by_rounds(rule, rounds)

    def _search_with_limit(
        self, rule: CompiledRule, max_derivations: int, rounds_cost: float = math.inf
    ) -> dict[Subgoal, Derivation] | None:
        return self.executor.run_with_step_limit(
            lambda: self._search_by_levels(rule, max_derivations, rounds_cost),
            STEPS_PER_DERIVATION * max_derivations,
        )

    def _use_derived_facts(self, facts: dict[Predicate, Relation]) -> dict[Predicate, Relation]:
        """Treat `facts` as materialized in subsequent searches, and return them."""
        get_asserted = self.executor.store.get_relation
        self._build_rule_solver = BackwardEvaluator(
            self.compiled_program, lambda predicate: facts.get(predicate) or get_asserted(predicate)
        ).build_solver
        return facts

    def _start_search(self, rule: CompiledRule) -> list[Subgoal]:
        self._solvers = {rule.predicate: [self._build_solver(rule.head, rule.body, rule.clause)]}
        return [(rule.predicate, row) for row in self._goal_rows]

    def _search_by_levels(
        self, rule: CompiledRule, max_derivations: float, rounds_cost: float = math.inf
    ) -> dict[Subgoal, Derivation]:
        """Search breadth-first for the lowest proof.

        Raise StepLimitExceeded after more than `max_derivations` derivations, or once forward
        chaining would have been cheaper: it costs `rounds_cost` derivations, and a round a level.
        """
        goals = self._start_search(rule)
        derivations = dict[Subgoal, list[Derivation]]()
        frontier = goals.copy()
        depth = 0
        derivation_count = 0
        checked_count = 0
        while frontier:
            next_frontier: list[Subgoal] = []
            for subgoal in frontier:
                if subgoal not in derivations:
                    derivations[subgoal] = self.find_derivations(subgoal)
                    derivation_count += len(derivations[subgoal])
                    for premise in (*derivation.premises for derivation in derivations[subgoal]):
                        # A disjunction adds no height, so it belongs to the current level.
                        queue = frontier if isinstance(premise[0], Disjunction) else next_frontier
                        queue.append(premise)
                    if derivation_count > min(max_derivations, rounds_cost):
                        raise StepLimitExceeded
            frontier = [
                subgoal for subgoal in dict.fromkeys(next_frontier) if subgoal not in derivations
            ]
            depth += 1
            rounds_cost += DERIVATIONS_PER_ROUND
            if derivation_count > 4 * checked_count:
                checked_count = derivation_count
                heights, best = _find_min_heights(derivations)
                if all(heights.get(goal, math.inf) <= depth + 1 for goal in goals):
                    return best
        return _find_min_heights(derivations)[1]

    def _search_by_rounds(
        self, rule: CompiledRule, rounds: _DerivationRounds
    ) -> dict[Subgoal, Derivation]:
        """Prove each fact from the premises that forward chaining derives earliest."""
        best: dict[Subgoal, Derivation] = {}
        pending = self._start_search(rule)
        while pending:
            subgoal = pending.pop()
            if subgoal not in best and (derivations := self.find_derivations(subgoal)):
                best[subgoal] = min(
                    derivations, key=lambda derivation: self._find_latest_round(derivation, rounds)
                )
                pending += best[subgoal].premises
        return best

    def _find_latest_round(self, derivation: Derivation, rounds: _DerivationRounds) -> int:
        """Return the maximum round over the premises of `derivation`."""
        ranks = [0]
        for source, row in derivation.premises:
            if isinstance(source, Disjunction) or source not in rounds.facts:  # an inlined call
                ranks.append(
                    min(
                        self._find_latest_round(inner, rounds)
                        for inner in self.find_derivations((source, row))
                    )
                )
            else:
                ranks.append(rounds.find_round(source, row))
        return max(ranks)

    def find_derivations(self, subgoal: Subgoal) -> list[Derivation]:
        """Return every derivation of `subgoal` from true facts."""
        source, row = subgoal
        if source not in self._solvers:
            self._solvers[source] = [self._build_solver(*rule) for rule in self._list_rules(source)]
        derivations = []
        for rule, variables, solve in self._solvers[source]:
            rows = solve(row)
            if len(rows) > 1:
                rows = sorted(rows, key=self.executor.symbols.build_row_sort_key)
            for ids in rows:
                check_limits()
                values = dict(zip(variables, ids, strict=True))
                subgoals = _build_subgoals(rule.body, values)
                premises = [
                    subgoal for subgoal in subgoals if subgoal and self._is_derived(subgoal[0])
                ]
                derivations.append(Derivation(rule.clause, rule.body, values, subgoals, premises))
        return derivations

    def _list_rules(
        self, source: Predicate | Disjunction
    ) -> list[tuple[tuple[Arg, ...], Body, Clause]]:
        """Return (head, body, clause) for each rule of a predicate or branch of a disjunction."""
        if isinstance(source, Disjunction):
            return [
                (tuple(sorted(source.variables)), branch, self._clauses[source])
                for branch in source.branches
            ]
        return [
            (rule.head, rule.body, rule.clause) for rule in self.compiled_program.get_rules(source)
        ]

    def _build_solver(
        self, head: tuple[Arg, ...], body: Body, clause: Clause
    ) -> tuple[CompiledRule, list[str], Solver]:
        self._clauses.update((goal, clause) for goal in body if isinstance(goal, Disjunction))
        variables = sorted(frozenset().union(*(goal.variables for goal in body)))
        rule = CompiledRule((QUERY, -1), (*head, *variables), body, clause)
        solve = self._build_rule_solver(rule, len(head))
        if (
            head
            and not self.compiled_program.find_backward_only_rule(rule)
            and self._needs_full_scan(rule, len(head))
        ):
            solve = _build_indexing_solver(solve, self._build_rule_solver(rule, 0), len(head))
        return rule, variables, solve

    def _needs_full_scan(self, rule: CompiledRule, bound_count: int) -> bool:
        """Return whether the first atom has no bound variable, as in `n(M), N is M + 1`."""
        steps = self.executor.get_backward_evaluator(True).plan_rule(
            rule, tuple(range(bound_count))
        )
        atoms = [(step.goal.variables, step.bound) for step in steps if isinstance(step.goal, Scan)]
        return any(variables and not variables & bound for variables, bound in atoms[:1])


def _build_indexing_solver(solve_one: Solver, solve_all: Solver, bound_count: int) -> Solver:
    """Return a solver that, after a few calls, finds the solutions for every head at once."""
    call_numbers = count()
    index = defaultdict[IdRow, list[IdRow]](list)

    def solve(key: IdRow) -> Sequence[IdRow]:
        call_number = next(call_numbers)
        if call_number < MAX_UNINDEXED_CALLS:
            return solve_one(key)
        if call_number == MAX_UNINDEXED_CALLS:
            for row in solve_all(()):
                index[row[:bound_count]].append(row[bound_count:])
        return index[key]

    return solve


def _find_min_heights(
    derivations: dict[Subgoal, list[Derivation]],
) -> tuple[dict[Subgoal, int], dict[Subgoal, Derivation]]:
    """Return each subgoal's minimum proof height and its derivation. Ties go to the first rule."""
    candidates = [
        (subgoal, derivation)
        for subgoal, alternatives in derivations.items()
        for derivation in alternatives
    ]
    step_costs = [int(not isinstance(subgoal[0], Disjunction)) for subgoal, _ in candidates]
    unproved_counts = [len(derivation.premises) for _, derivation in candidates]
    dependents = defaultdict(list)
    for index, (_, derivation) in enumerate(candidates):
        for premise in derivation.premises:
            dependents[premise].append(index)
    queue = sorted(
        (step_costs[index], index)
        for index, unproved_count in enumerate(unproved_counts)
        if not unproved_count
    )
    heights, best = {}, {}
    while queue:
        height, index = heappop(queue)
        subgoal, derivation = candidates[index]
        if subgoal not in best:
            heights[subgoal], best[subgoal] = height, derivation
            for dependent in dependents[subgoal]:
                unproved_counts[dependent] -= 1
                if not unproved_counts[dependent]:
                    heappush(queue, (height + step_costs[dependent], dependent))
    return heights, best


def _build_subgoals(body: Body, values: dict[str, int]) -> list[Subgoal | None]:
    subgoals: list[Subgoal | None] = []
    for goal in body:
        if isinstance(goal, Disjunction) and goal.call:
            goal = goal.call
        if isinstance(goal, Scan):
            row = [values[arg] if isinstance(arg, str) else arg for arg in goal.args]
            subgoals.append((goal.predicate, tuple(row)))
        elif isinstance(goal, Disjunction):
            subgoals.append((goal, tuple([values[name] for name in sorted(goal.variables)])))
        else:
            subgoals.append(None)
    return subgoals


def _derive_relevant_facts(
    executor: QueryExecutor, query: CompiledRule
) -> dict[Predicate, Relation]:
    """Return true facts of each derived predicate, including all in any proof of `query`."""
    forward = executor.forward
    rewriter = MagicSetRewriter(executor.get_backward_evaluator(True), use_factoring=False)
    relations = forward.evaluate_strata(rewriter.rewrite_query([query]))
    return {
        predicate: forward.current_relations.get(predicate)
        or _union_relations(
            [relations[adorned] for adorned in rewriter.adorned_predicates[predicate]], predicate[1]
        )
        for stratum in executor.compiled_program.find_required_strata(query.callees)
        for predicate in stratum.predicates
    }


def _union_relations(relations: list[Relation], arity: int) -> Relation:
    union = Relation(arity)
    for relation in relations:
        union.insert_rows(relation.get_columns(), relation.size)
    return union


class _DerivationRounds:
    """Re-derives the `facts` of `predicates` in one fixpoint, where a fact's round is its height.

    Negations and aggregates add no height, and read the complete `facts`.
    """

    def __init__(
        self, executor: QueryExecutor, facts: dict[Predicate, Relation], predicates: set[Predicate]
    ) -> None:
        self._copies = {(name, arity): (RANKED + name, arity) for name, arity in sorted(predicates)}
        self._rounds: dict[Predicate, list[int]] = defaultdict(list)
        rules = [
            replace(
                rule,
                predicate=copy,
                body=self._rename_atoms(rule.body)
                + build_scan_with_equalities(predicate, rule.head),
            )
            for predicate, copy in self._copies.items()
            for rule in executor.compiled_program.get_rules(predicate)
        ]
        stratum = Stratum(list(self._copies.values()), rules)
        inputs = {
            predicate: facts.get(predicate) or executor.store.get_relation(predicate)
            for predicate in stratum.inputs
        }
        fixpoint = Fixpoint(stratum, inputs, executor.symbols, self._record_round)
        fixpoint.value_inventing_rule = None  # `facts` bounds the result, so no round limit applies
        derived = fixpoint.compute_facts().derived
        self.facts = {predicate: derived[copy] for predicate, copy in self._copies.items()}

    def _rename_atoms(self, body: Body) -> Body:
        goals = list(body)
        for index, goal in enumerate(body):
            if isinstance(goal, Scan) and goal.predicate in self._copies:
                goals[index] = replace(goal, predicate=self._copies[goal.predicate])
            elif isinstance(goal, Disjunction):
                goals[index] = replace(goal, branches=tuple(map(self._rename_atoms, goal.branches)))
        return tuple(goals)

    def _record_round(self, round_number: int, rule: CompiledRule, columns: np.ndarray) -> None:
        self._rounds[rule.predicate] += [round_number] * columns.shape[1]

    def find_round(self, predicate: Predicate, row: IdRow) -> int:
        (row_number,) = self.facts[predicate].find_rows(to_columns([row], len(row)), 1)
        return self._rounds[self._copies[predicate]][row_number]
