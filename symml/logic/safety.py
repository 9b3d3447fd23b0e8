"""Variable safety: which variables a literal needs and binds, and a valid evaluation order.

A variable that occurs only inside `not` or an aggregate's braces is local to it. The others make
up the body's *scope*, and must be bound before a `not` or an aggregate that mentions them runs.
"""

from collections.abc import Iterable, Iterator, Set

from symml.logic.clauses import Aggregate, Atom, Clause, Compare, Literal, Not, Or
from symml.logic.terms import Struct, Term, Var, iter_variables, make_list, split_list

CALL = "call"
"""The operator of a `build_call_proxy` literal."""


def build_call_proxy(atom: Atom, input_alternatives: Iterable[Iterable[Term]]) -> Compare:
    """Return a stand-in for `atom` that can run once one of `input_alternatives` is bound."""
    alternatives = make_list(map(make_list, input_alternatives))
    return Compare(CALL, Struct(atom.name, atom.args), alternatives, atom.span)


def iter_variable_occurrences(*literals: Literal) -> Iterator[Var]:
    """Yield each variable occurrence in `literals`, including local ones, from left to right."""
    for literal in literals:
        if isinstance(literal, Atom):
            yield from iter_variables(*literal.args)
        elif isinstance(literal, Compare):
            yield from iter_variables(literal.left, literal.right)
        elif isinstance(literal, Or):
            for branch in literal.branches:
                yield from iter_variable_occurrences(*branch)
        else:
            if isinstance(literal, Aggregate):
                yield from iter_variables(literal.result, *literal.terms)
            yield from iter_variable_occurrences(*literal.body)


def compute_scope(*literals: Literal) -> set[Var]:
    """Return the variables that occur outside every `not` and every aggregate's braces."""
    scope: set[Var] = set()
    for literal in literals:
        if isinstance(literal, Aggregate):
            scope.update(iter_variables(literal.result))
        elif isinstance(literal, Or):
            scope.update(*(compute_scope(*branch) for branch in literal.branches))
        elif not isinstance(literal, Not):
            scope.update(iter_variable_occurrences(literal))
    return scope


def compute_bound_variables(literal: Literal, bound: Set[Var], scope: Set[Var]) -> set[Var] | None:
    """Return the variables that `literal` is guaranteed to bind, or None if it cannot run yet."""
    if isinstance(literal, Atom):
        return set(iter_variables(*literal.args))
    if isinstance(literal, Compare):
        left, right = set(iter_variables(literal.left)), set(iter_variables(literal.right))
        if literal.op == "=":
            is_ready = left <= bound or right <= bound
        elif literal.op == CALL:
            alternatives = split_list(literal.right)[0]
            is_ready = any(set(iter_variables(inputs)) <= bound for inputs in alternatives)
        elif literal.op == "is":
            is_ready = right <= bound
        else:
            is_ready = left <= bound and right <= bound
        return left | right if is_ready else None
    if isinstance(literal, Or):
        branch_schedules = [schedule_literals(branch, bound, scope) for branch in literal.branches]
        if any(blocked for _, blocked, _ in branch_schedules):
            return None
        if not branch_schedules:
            return set()
        return set.intersection(*(bound_after for _, _, bound_after in branch_schedules))
    terms = set(iter_variables(*literal.terms)) if isinstance(literal, Aggregate) else set()
    if not (terms | set(iter_variable_occurrences(*literal.body))) & scope <= bound:
        return None
    _, blocked, bound_after = schedule_literals(literal.body, bound, scope)
    return None if blocked or not terms <= bound_after else compute_scope(literal)


def schedule_literals(
    body: Iterable[Literal], bound: Iterable[Var] = (), scope: Iterable[Var] = ()
) -> tuple[list[Literal], list[Literal], set[Var]]:
    """Return (runnable literals in order, blocked literals, variables bound at the end).

    The order is the source order, except that a literal is delayed until its inputs are bound.
    `scope` holds variables that occur outside the body, such as the head's.
    """
    body, bound_so_far = list(body), set(bound)
    full_scope = compute_scope(*body).union(scope, bound_so_far)
    scheduled: list[Literal] = []
    delayed: list[Literal] = []
    for literal in body:
        delayed.append(literal)
        index = len(delayed) - 1
        while index < len(delayed):
            newly_bound = compute_bound_variables(delayed[index], bound_so_far, full_scope)
            if newly_bound is None:
                index += 1
                continue
            scheduled.append(delayed.pop(index))
            if not newly_bound <= bound_so_far:
                index = 0  # the new bindings may unblock earlier literals
            bound_so_far |= newly_bound
    return scheduled, delayed, bound_so_far


def can_run_forward(clause: Clause) -> bool:
    """Return whether the body binds every variable when no head argument is bound."""
    head_variables = compute_scope(clause.head)
    _, blocked, bound = schedule_literals(clause.body, (), head_variables)
    return not blocked and head_variables <= bound
