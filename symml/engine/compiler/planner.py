"""Join ordering: tests run as early as possible, then the most selective join."""

import math
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field

from symml.engine.builtins import Builtin, CompoundTerm, Equal, NativeCall
from symml.engine.compiler.ir import (
    Aggregation,
    Body,
    Disjunction,
    Goal,
    Negation,
    Scan,
    find_variable_names,
    iter_nested_goals,
)
from symml.engine.function_calls import FunctionCall
from symml.engine.limits import check_limits

type CardinalityEstimator = Callable[[Scan, Set[str]], float]
"""How many facts an atom is expected to match for one value of its bound variables."""

MAX_LOOKAHEAD = 12
"""After scanning this many goals, accept the first that does not increase the row count."""
CROSS_PRODUCT_PENALTY = 8
"""The penalty for an atom that shares no variable with those before it."""

# Estimated output rows per input row, for goals that have no statistics. The lowest runs first.
SCAN_FILTER_ROWS = 0.5
NEGATION_ROWS = 0.6
DISJUNCTION_FILTER_ROWS = 0.7
FUNCTION_ROWS = 0.9
NATIVE_CALL_ROWS = 4


@dataclass(slots=True)
class PlanStep:
    """A goal, the variables bound before it, those needed after it, and its inner bodies' plans."""

    goal: Goal
    bound: frozenset[str]
    live: frozenset[str]
    inner_plans: Sequence[Plan]


type Plan = list[PlanStep]
type GoalCost = tuple[float, Sequence[Plan]] | None


def plan_body(
    body: Body,
    bound: Iterable[str],
    required: Iterable[str],
    estimate_rows: CardinalityEstimator = lambda atom, bound: 1,
    is_recursive: Callable[[Scan], bool] = lambda atom: False,
) -> Plan | None:
    """Return a plan that binds `required`, or None if `body` needs more variables in `bound`.

    Arithmetic never moves before an earlier goal that shares a variable with it, which may be its
    guard. No term is constructed before an atom that `is_recursive`, which might not terminate.
    """
    result = _Planner(estimate_rows, is_recursive).build_plan(
        body, frozenset(bound), frozenset(required)
    )
    return result and result[0]


def mark_live_variables(steps: Plan, required: frozenset[str]) -> None:
    """Set the `live` variables of each of `steps`, of which the last must provide `required`."""
    for step in reversed(steps):
        step.live = required & (step.bound | step.goal.variables)
        required |= step.goal.variables


@dataclass(slots=True)
class _Planner:
    estimate_rows: CardinalityEstimator
    is_recursive: Callable[[Scan], bool]
    nested_costs: dict[tuple[Goal, frozenset[str]], GoalCost] = field(default_factory=dict)

    def build_plan(
        self, body: Body, bound: frozenset[str], required: frozenset[str]
    ) -> tuple[Plan, float] | None:
        remaining = list(body)
        steps = []
        row_estimate = 1.0
        while remaining:
            if len(remaining) > MAX_LOOKAHEAD:
                check_limits()
            best = None
            for index, goal in enumerate(remaining):
                if cost := self.estimate_goal(goal, bound):
                    rank = self.should_defer(index, remaining, bound), cost[0]
                    if best is None or rank < best[0]:
                        best = rank, index, cost[1]
                    if best[0] <= (False, 0 if index < MAX_LOOKAHEAD else 1):
                        break
            if best is None:
                return None
            (_, goal_rows), best_index, inner_plans = best
            goal = remaining.pop(best_index)
            steps.append(PlanStep(goal, bound, required, inner_plans))
            bound |= goal.variables
            if isinstance(goal, Scan | Disjunction):
                row_estimate *= goal_rows
        mark_live_variables(steps, required)
        return (steps, row_estimate) if required <= bound else None

    def estimate_goal(self, goal: Goal, bound: frozenset[str]) -> GoalCost:
        """Return (output rows per input row, inner plans), or None if `goal` cannot run yet."""
        is_filter = goal.variables <= bound
        if isinstance(goal, Builtin):
            if not goal.is_ready(bound):
                return None
            if is_filter or isinstance(goal, Equal):
                return 0, ()
            if goal.is_partial(bound):
                return math.inf, ()
            return (NATIVE_CALL_ROWS if isinstance(goal, NativeCall) else FUNCTION_ROWS), ()
        if isinstance(goal, Scan):
            row_estimate = self.estimate_rows(goal, bound)
            if is_filter:
                return min(row_estimate, SCAN_FILTER_ROWS), ()
            if bound and not goal.variables & bound:
                row_estimate *= CROSS_PRODUCT_PENALTY
            return row_estimate, ()
        key = goal, bound & goal.variables
        if key not in self.nested_costs:
            self.nested_costs[key] = self.estimate_nested_goal(goal, key[1])
        return self.nested_costs[key]

    def estimate_nested_goal(
        self, goal: Disjunction | Negation | Aggregation, bound: frozenset[str]
    ) -> GoalCost:
        if isinstance(goal, Disjunction):
            branch_results = [
                self.build_plan(branch, bound, goal.variables) for branch in goal.branches
            ]
            plans = [branch for branch in branch_results if branch]
            if len(plans) < len(branch_results):
                return None
            row_estimate = (
                DISJUNCTION_FILTER_ROWS
                if goal.variables <= bound
                else 1 + sum(row_estimate for _, row_estimate in plans)
            )
            return row_estimate, [steps for steps, _ in plans]
        if isinstance(goal, Aggregation) and goal.is_grouping and not goal.keys <= bound:
            required = goal.keys | find_variable_names(goal.terms)
            members = self.build_plan(goal.body, goal.keys & bound, required)
            return members and (1 + members[1], [members[0]])
        keys = goal.keys if isinstance(goal, Aggregation) else goal.variables
        required = find_variable_names(goal.terms) if isinstance(goal, Aggregation) else frozenset()
        inner_result = self.build_plan(goal.body, keys, required) if keys <= bound else None
        if inner_result is None:
            return None
        return (NEGATION_ROWS if isinstance(goal, Negation) else 1), [inner_result[0]]

    def should_defer(self, index: int, remaining: list[Goal], bound: frozenset[str]) -> bool:
        """Return whether `remaining[index]` should run only if no other goal can."""
        goal = remaining[index]
        if isinstance(goal, CompoundTerm):
            return goal.args[0] not in bound and any(map(self.has_recursive_call, remaining))
        if isinstance(goal, Builtin) and goal.is_partial(bound):
            return True
        inputs = goal.variables & bound
        if isinstance(goal, Scan):
            return not inputs and _awaits_function(goal, remaining[:index])
        if index and _follows_condition(goal):
            return True
        return any(inputs & earlier.variables for earlier in remaining[:index]) and _may_raise(goal)

    def has_recursive_call(self, goal: Goal) -> bool:
        if isinstance(goal, Disjunction):
            return any(
                self.has_recursive_call(inner_goal) for body in goal.branches for inner_goal in body
            )
        return isinstance(goal, Scan) and self.is_recursive(goal)


def _awaits_function(atom: Scan, earlier_goals: Sequence[Goal]) -> bool:
    """Return whether an earlier function computes a key of `atom`, which avoids a cross product."""
    for index, goal in enumerate(earlier_goals):
        if isinstance(goal, FunctionCall) and not goal.variables.isdisjoint(atom.variables):
            available = frozenset().union(*(other.variables for other in earlier_goals[:index]))
            if goal.is_ready(available) and goal.variables & atom.variables - available:
                return True
    return False


def _follows_condition(goal: Goal) -> bool:
    """Return whether `goal` may raise, and so must wait for the condition of its if-then-else."""
    return any(
        isinstance(inner, Builtin) and inner.may_raise and inner.follows_condition
        for inner in iter_nested_goals((goal,))
    )


def _may_raise(goal: Goal) -> bool:
    if isinstance(goal, Disjunction):
        return any(_may_raise(inner_goal) for branch in goal.branches for inner_goal in branch)
    if isinstance(goal, Negation | Aggregation):
        return any(map(_may_raise, goal.body))
    return isinstance(goal, Builtin) and goal.may_raise
