"""Recursion through an aggregate, which has a meaning if the data has no cycle (Ross, 1994).

In `cost(P, C) :- C = sum { X, S : uses(P, S, Q), cost(S, U), X is Q * U }.` the first argument is
the *key*: its values do not depend on any aggregate. The goals that need only keys are made into
rules of their own. They give the *domain*, which has every key that may have a fact, and the
*edges* from a head's key to the key of each recursive call. `engine.key_order` sorts that graph.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

from symml.engine.builtins import Arg
from symml.engine.compiler.ir import (
    Aggregation,
    Body,
    CompiledRule,
    Disjunction,
    Goal,
    Scan,
    build_scan,
    find_variable_names,
    iter_scans,
)
from symml.engine.compiler.planner import plan_body
from symml.engine.internal_names import KEY_DOMAIN, KEY_EDGES
from symml.engine.storage.relations import Positions
from symml.logic.clauses import Predicate


class KeyEdges(NamedTuple):
    """One recursive `call`. Each fact of `rule` is a key of `caller` and then one of the callee."""

    rule: CompiledRule
    caller: Predicate
    call: Scan
    is_aggregated: bool


@dataclass(frozen=True, slots=True)
class KeyGraph:
    """The key positions of a stratum's predicates, and the rules for their domains and edges."""

    positions: dict[Predicate, Positions]
    domain_rules: list[CompiledRule]
    edges: list[KeyEdges]

    def select_key(self, predicate: Predicate, args: Sequence[Arg]) -> tuple[Arg, ...]:
        return tuple(args[position] for position in self.positions[predicate])

    def get_domain(self, predicate: Predicate) -> Predicate:
        name, arity = predicate
        return f"{KEY_DOMAIN}{name}/{arity}", len(self.positions[predicate])

    def list_rules(self) -> list[CompiledRule]:
        return [*self.domain_rules, *(edges.rule for edges in self.edges)]

    def is_recursive(self, goal: Goal) -> bool:
        return any(scan.predicate in self.positions for scan, _ in iter_scans((goal,)))


def build_key_graph(rules: Sequence[CompiledRule], backward_only: Set[Predicate]) -> KeyGraph:
    """Return the graph with the most key positions that `rules`, one stratum, can bind.

    The `backward_only` callees may need any of their arguments to be bound.
    """
    positions = {rule.predicate: tuple(range(len(rule.head))) for rule in rules}
    while True:
        graph = KeyGraph(dict(positions), [], [])
        for rule in rules:
            for predicate, args, bound in _Projector(graph, rule, backward_only).add_rules():
                positions[predicate] = tuple(
                    i for i in positions[predicate] if find_variable_names([args[i]]) <= bound
                )
        if positions == graph.positions:
            return graph


class _Projector:
    """Projects one rule onto the goals that need no value of the stratum but its keys."""

    def __init__(self, graph: KeyGraph, rule: CompiledRule, backward_only: Set[Predicate]) -> None:
        self.graph = graph
        self.backward_only = backward_only
        self.rule = rule

    def add_rules(self) -> Iterator[tuple[Predicate, Sequence[Arg], Set[str]]]:
        """Add the domain and edge rules. Yield each atom whose key they need, and what is bound."""
        graph, rule = self.graph, self.rule
        head_key = graph.select_key(rule.predicate, rule.head)
        goals, bound = self._project_body(rule.body, frozenset())
        domain = graph.get_domain(rule.predicate)
        graph.domain_rules.append(replace(rule, predicate=domain, head=head_key, body=goals))
        yield rule.predicate, rule.head, bound
        for call, context, is_aggregated in self._iter_calls(rule.body, (), False):
            goals, bound = self._project_body(context, frozenset())
            head = *head_key, *graph.select_key(call.predicate, call.args)
            predicate = f"{KEY_EDGES}{rule.predicate} {len(graph.edges)}", len(head)
            edge_rule = replace(rule, predicate=predicate, head=head, body=goals)
            graph.edges.append(KeyEdges(edge_rule, rule.predicate, call, is_aggregated))
            yield rule.predicate, rule.head, bound
            yield call.predicate, call.args, bound

    def _iter_calls(
        self, body: Body, outer_goals: Body, is_aggregated: bool
    ) -> Iterator[tuple[Scan, Body, bool]]:
        """Yield each recursive call, the goals that hold beside it, and if it is aggregated."""
        for goal in filter(self.graph.is_recursive, body):
            context = *outer_goals, *(other for other in body if other is not goal)
            if isinstance(goal, Scan):
                yield goal, (*outer_goals, *body), is_aggregated
            elif isinstance(goal, Aggregation):
                yield from self._iter_calls(goal.body, context, True)
            elif isinstance(goal, Disjunction):
                for branch in goal.branches:
                    yield from self._iter_calls(branch, context, is_aggregated)

    def _project_body(self, body: Body, bound: frozenset[str]) -> tuple[Body, frozenset[str]]:
        """Return goals that every solution of `body` satisfies, and the variables that they bind.

        A recursive goal is used only for variables that nothing else binds, so that a cycle is
        found even where it has no base case.
        """
        projected: dict[Goal, Goal] = {}
        candidates = sorted(body, key=self.graph.is_recursive)
        index = 0
        while index < len(candidates):
            goal = candidates[index]
            projection = self._project_goal(goal, bound)
            if projection is None or self._is_missing_inputs(goal, body, bound):
                index += 1
                continue
            projected[candidates.pop(index)] = projection
            bound |= projection.variables
            index = 0
        return tuple(projected[goal] for goal in body if goal in projected), bound

    def _is_missing_inputs(self, goal: Goal, body: Body, bound: frozenset[str]) -> bool:
        """Return whether `goal` runs left to right, and an earlier goal has yet to bind for it."""
        if self.backward_only.isdisjoint(scan.predicate for scan, _ in iter_scans((goal,))):
            return False
        earlier_goals = body[: body.index(goal)]
        return any(goal.variables & earlier.variables - bound for earlier in earlier_goals)

    def _project_goal(self, goal: Goal, bound: frozenset[str]) -> Goal | None:
        if not self.graph.is_recursive(goal):
            return None if plan_body((goal,), bound, ()) is None else goal
        projection: Goal
        if isinstance(goal, Scan):
            key = self.graph.select_key(goal.predicate, goal.args)
            projection = build_scan(self.graph.get_domain(goal.predicate), key)
        elif isinstance(goal, Disjunction):
            projection = self._project_branches(goal.branches, goal.variables, bound)
        elif isinstance(goal, Aggregation) and goal.is_grouping:
            projection = self._project_branches([goal.body], goal.keys, bound)
        else:
            return None
        return None if projection.variables <= bound else projection

    def _project_branches(
        self, branches: Sequence[Body], shared: frozenset[str], bound: frozenset[str]
    ) -> Disjunction:
        projections = [self._project_body(branch, bound & shared) for branch in branches]
        variables = shared.intersection(*(branch_bound for _, branch_bound in projections))
        return Disjunction(tuple(goals for goals, _ in projections), variables)
