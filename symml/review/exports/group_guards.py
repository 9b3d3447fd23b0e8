"""Aggregates that list their own groups, in SQL and Python: a copy of the goals binds the keys."""

from collections.abc import Sequence, Set

from symml.logic.clauses import Aggregate, Literal, Or
from symml.logic.safety import compute_scope, iter_variable_occurrences, schedule_literals
from symml.logic.terms import Var
from symml.logic.unification import map_leaves, rename_variables


def add_group_guards(
    body: Sequence[Literal],
    blocked: Sequence[Literal],
    bound: Set[Var],
    scope: Set[Var],
    suffix: int,
) -> list[tuple[Literal, ...]]:
    """Return `body` after each case of its first `blocked` aggregate, or [] if that binds nothing.

    The aggregate's body is one `Or`. Its local variables are renamed with `suffix`.
    """
    aggregate = next((literal for literal in blocked if isinstance(literal, Aggregate)), None)
    if aggregate is None or not isinstance(cases := aggregate.body[0], Or):
        return []
    keys = (scope & set(iter_variable_occurrences(cases))) - bound
    guards = map_leaves(
        cases.branches, lambda term: term if term in scope else rename_variables(term, suffix)
    )
    binds_keys = all(
        keys <= compute_scope(*guard) and not schedule_literals(guard, bound)[1] for guard in guards
    )
    return [(*guard, *body) for guard in guards] if keys and binds_keys else []
