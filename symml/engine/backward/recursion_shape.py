"""A static estimate of whether a program repeats calls, in which case it benefits from tables."""

from collections import Counter
from collections.abc import Iterable

from symml.engine.builtins import CompoundTerm
from symml.engine.compiler.compiled_program import Stratum
from symml.engine.compiler.ir import CompiledRule, iter_goals, iter_scans
from symml.engine.internal_names import LIBRARY, get_role
from symml.logic.clauses import Atom
from symml.logic.terms import Struct


def predict_repeated_calls(strata: Iterable[Stratum]) -> bool | None:
    """Return whether the user's recursions in `strata` repeat calls, or None if that is unclear."""
    predictions = {
        _predict_stratum(stratum)
        for stratum in strata
        if stratum.is_recursive and get_role(stratum.predicates[0][0]) != LIBRARY
    }
    return None if len(predictions) > 1 else next(iter(predictions), False)


def _predict_stratum(stratum: Stratum) -> bool | None:
    rules = stratum.rules
    if not any(rule.can_invent_values for rule in rules) or any(map(_is_left_recursive, rules)):
        return True
    call_counts = Counter(
        rule.predicate
        for rule in rules
        for atom, _ in iter_scans(rule.body)
        if atom.predicate in stratum.predicates
    )
    if max(call_counts.values(), default=0) <= 1:
        return False
    # Branching on numbers overlaps, as in Fibonacci. Branching on terms may not, as in quicksort.
    goals = (*iter_goals(rule.body) for rule in rules)
    return None if any(isinstance(goal, CompoundTerm) for goal in goals) else True


def _is_left_recursive(rule: CompiledRule) -> bool:
    """Return whether `rule` calls its own predicate first, without decomposing an argument."""
    head, body = rule.clause.head, rule.clause.body
    calls_itself = bool(body) and isinstance(body[0], Atom) and body[0].predicate == head.predicate
    return calls_itself and not any(isinstance(arg, Struct) for arg in head.args)
