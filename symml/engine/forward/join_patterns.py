"""Patterns in a plan that let a join skip matching facts: semi-joins and cycles."""

from collections.abc import Sequence, Set
from dataclasses import replace

from symml.engine.builtins import Equal, InSet, NotEqual, NotMissing
from symml.engine.compiler.ir import Body, Negation, Scan, iter_nested_goals
from symml.engine.compiler.planner import CardinalityEstimator, Plan, PlanStep, mark_live_variables

MAX_PATTERN_LENGTH = 48
"""A pattern covers at most this many steps after its first, which bounds the nesting of calls."""
MIN_FAN_OUT = 8
"""A join with at most this many matches per binding is cheaper to run in full."""
TOTAL_GOAL_TYPES = (Scan, Negation, Equal, NotEqual, InSet, NotMissing)
"""Goals that raise no evaluation error, so that skipping a binding cannot hide one."""


def is_total(body: Body) -> bool:
    """Return whether no goal of `body`, at any depth, can raise an evaluation error."""
    return all(isinstance(goal, TOTAL_GOAL_TYPES) for goal in iter_nested_goals(body))


def are_steps_total(steps: Plan) -> bool:
    return is_total(tuple(step.goal for step in steps))


def is_join(step: PlanStep) -> bool:
    """Return whether `step` is an atom that binds a variable which is needed later."""
    return isinstance(step.goal, Scan) and not step.live <= step.bound


def find_semi_join(step: PlanStep, next_steps: Sequence[PlanStep]) -> Plan:
    """Return the leading `next_steps` that, with the join `step`, only test its input bindings.

    Return [] if there are none, or if nothing could be skipped: a goal that may raise an error
    needs every match, though not for repeated inputs to a second join.
    """
    for index, next_step in enumerate(next_steps):
        if next_step.live <= step.bound:
            steps = list(next_steps[: index + 1])
            can_skip = any(map(is_join, steps)) or are_steps_total(steps)
            return steps if can_skip else []
    return []


def find_cycle(step: PlanStep, next_steps: Plan) -> tuple[Plan, list[int]]:
    """Return the steps from the join `step` to the last that depends on it, and the entry indices.

    An entry is an atom that could run first, through an index. `step` is one. There are others
    only if the atoms form a cycle through the variables that are bound before `step`.
    """
    outputs, computed = step.goal.variables - step.bound, set[str]()
    entry_indices, last_index = [0], 0
    for index, next_step in enumerate(next_steps, 1):
        variables = next_step.goal.variables
        is_atom = isinstance(next_step.goal, Scan)
        if not is_atom:
            computed |= variables - next_step.bound
        if not outputs.isdisjoint(variables):
            outputs, last_index = outputs | (variables - step.bound), index
            if is_atom and variables & step.bound and computed.isdisjoint(variables):
                entry_indices.append(index)
    return [step, *next_steps[:last_index]], entry_indices


def move_step_first(plan: Plan, index: int) -> Plan:
    return _reorder_steps(plan, [plan[index], *plan[:index], *plan[index + 1 :]])


def reorder_for_semi_joins(plan: Plan, estimate_rows: CardinalityEstimator) -> Plan:
    """Return `plan` in an order in which `find_semi_join` applies to more of its joins."""
    if not 3 <= len(plan) <= MAX_PATTERN_LENGTH:
        return plan
    swapped = _reorder_steps(plan, [plan[1], plan[0], *plan[2:]])
    if (
        _starts_with_large_join(plan, estimate_rows)
        and not find_semi_join(plan[1], plan[2:])
        and find_semi_join(swapped[1], swapped[2:])
    ):
        plan = swapped
    for index in range(len(plan) - 2):
        tests, others = _split_dependent_steps(plan[index], plan[index + 1 :], plan[-1].live)
        if tests and others:
            plan = _reorder_steps(plan, [*plan[: index + 1], *tests, *others])
    return plan


def _starts_with_large_join(plan: Plan, estimate_rows: CardinalityEstimator) -> bool:
    first, second, *_ = plan
    if not (isinstance(first.goal, Scan) and isinstance(second.goal, Scan)):
        return False
    join_size = estimate_rows(first.goal, first.bound) * estimate_rows(second.goal, second.bound)
    return join_size > MIN_FAN_OUT * estimate_rows(second.goal, first.bound)


def _split_dependent_steps(
    step: PlanStep, next_steps: Plan, required: Set[str]
) -> tuple[Plan, Plan]:
    """Return the `next_steps` that can form a semi-join with `step`, and the others."""
    outputs, tests, others = step.goal.variables - step.bound, list[PlanStep](), list[PlanStep]()
    for next_step in next_steps:
        if outputs.isdisjoint(next_step.goal.variables):
            others.append(next_step)
        else:
            tests.append(next_step)
            outputs |= next_step.goal.variables - step.bound
    is_local = outputs.isdisjoint({*required, *(*item.goal.variables for item in others)})
    return (tests, others) if is_local and are_steps_total(tests) else ([], next_steps)


def _reorder_steps(plan: Plan, order: Plan) -> Plan:
    """Return the steps of `plan` in `order`, with their bound and live variables updated."""
    steps, bound = [], plan[0].bound
    for step in order:
        steps.append(replace(step, bound=bound))
        bound |= step.goal.variables
    mark_live_variables(steps, plan[-1].live)
    return steps
