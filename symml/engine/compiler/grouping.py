"""Aggregates that bind their own keys, as in `total(P, T) :- T = sum { A : income(P, A) }.`

Such an aggregate is marked `is_grouping`: it has one solution for each group that has members.
If the caller binds `P`, an empty group counts too, and its sum is 0. Which case applies must not
depend on the plan, so a predicate like this is inlined into each caller, and decided there.
"""

from collections.abc import Iterator, Mapping, Sequence

from symml.engine.compiler.ir import (
    Aggregation,
    Body,
    CompiledRule,
    find_variable_names,
    iter_nested_goals,
)
from symml.engine.compiler.planner import plan_body
from symml.logic.aggregates import ALWAYS_DEFINED
from symml.logic.clauses import Aggregate, Clause, Literal, Not, Or, Predicate
from symml.logic.dependency_graph import (
    build_call_graph,
    find_callers,
    find_strongly_connected_components,
)
from symml.logic.safety import can_run_forward

MAX_INLINED_GOALS = 500
"""A larger predicate is not inlined, since nested inlining can grow exponentially."""


def iter_aggregations(body: Body) -> Iterator[Aggregation]:
    """Yield the aggregates of `body` at any depth, in source order."""
    return (goal for goal in iter_nested_goals(body) if isinstance(goal, Aggregation))


def mark_grouping(rule: CompiledRule, bound_count: int) -> list[Aggregation] | None:
    """Mark and return the earliest aggregates that must bind their keys for `rule` to run.

    The first `bound_count` arguments are bound. If no marks help, clear them and return None.
    """
    aggregations = list(iter_aggregations(rule.body))
    if not aggregations or _try_marks(rule, bound_count, aggregations, []):
        return []
    marked = aggregations
    if not _try_marks(rule, bound_count, aggregations, marked):
        _try_marks(rule, bound_count, aggregations, [])
        return None
    for aggregation in reversed(aggregations):
        others = [other for other in marked if other is not aggregation]
        if _try_marks(rule, bound_count, aggregations, others):
            marked = others
    _try_marks(rule, bound_count, aggregations, marked)
    return marked


def _try_marks(
    rule: CompiledRule, bound_count: int, aggregations: list[Aggregation], marked: list[Aggregation]
) -> bool:
    """Mark exactly the aggregates in `marked`, and return whether `rule` then has a plan."""
    for aggregation in aggregations:
        aggregation.is_grouping = aggregation in marked
    bound = find_variable_names(rule.head[:bound_count])
    return plan_body(rule.body, bound, find_variable_names(rule.head)) is not None


def mark_rule_grouping(rule: CompiledRule) -> bool:
    """Mark the aggregates of a predicate's rule. Return whether its callers must decide instead.

    They must if a key that only the head supplies could select an empty group that has a value.
    """
    marked = mark_grouping(rule, 0)
    has_empty_value = any(goal.function in ALWAYS_DEFINED for goal in marked or ())
    if marked is not None and (rule.table_mode or not has_empty_value):
        return False
    return mark_grouping(rule, len(rule.head)) != marked and marked is not None


def list_inlining_candidates(clauses: Mapping[Predicate, Sequence[Clause]]) -> list[Predicate]:
    """Return the non-recursive predicates that may need inlining, each after those it calls."""
    rules = [*group for group in clauses.values()]
    roots = {
        rule.head.predicate
        for rule in rules
        if _has_aggregate(rule.body) and not can_run_forward(rule)
    }
    if not roots:
        return []
    candidates = roots | find_callers(rules, roots)
    graph = build_call_graph(rules)
    return [
        predicate
        for predicate, *others in find_strongly_connected_components(graph)
        if predicate in candidates and not others and predicate not in graph[predicate]
    ]


def _has_aggregate(body: Sequence[Literal]) -> bool:
    return any(
        isinstance(literal, Aggregate)
        or (isinstance(literal, Not) and _has_aggregate(literal.body))
        or (isinstance(literal, Or) and any(map(_has_aggregate, literal.branches)))
        for literal in body
    )
