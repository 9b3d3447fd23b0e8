"""Move tests that cannot raise ahead of the arithmetic that they guard.

`v(X), X > 2, number(X)` then has the same answers as `v(X), number(X), X > 2`.
"""

from collections.abc import Callable, Sequence

from symml.logic.clauses import Aggregate, Atom, Compare, Literal, Not, Or, Predicate
from symml.logic.missing import is_guard
from symml.logic.safety import iter_variable_occurrences
from symml.logic.terms import Var, iter_variables

TYPE_TESTS = frozenset(
    (name, 1) for name in ("number", "integer", "float", "atom", "atomic", "compound", "is_list")
)
SAFE_BUILT_INS = TYPE_TESTS | {("dif", 2)}
EQUALITIES = ("=", "==", "!=", "\\==")
type BuiltInTest = Callable[[Predicate], bool]


def hoist_tests(body: Sequence[Literal], is_built_in: BuiltInTest) -> list[Literal]:
    """Return the body with each test of one variable before the first goal that may raise on it."""
    if len(body) < 2 or not any(_is_safe_test(literal, is_built_in) for literal in body):
        return list(body)
    ordered: list[Literal] = []
    first_consumers: dict[Var, Literal] = {}
    preceding: set[Var] = set()
    for literal in body:
        is_test = _is_safe_test(literal, is_built_in)
        literal_variables = set(iter_variable_occurrences(literal))
        consumer = None
        if is_test and len(literal_variables) == 1:
            consumer = first_consumers.get(next(iter(literal_variables)))
        if consumer:
            ordered.insert(ordered.index(consumer), literal)
            continue
        ordered.append(literal)
        if not is_test:
            for variable in _find_operands(literal, preceding, is_built_in):
                first_consumers.setdefault(variable, literal)
        preceding |= literal_variables
    return ordered


def _is_safe_test(literal: Literal, is_built_in: BuiltInTest) -> bool:
    """Return whether `literal` consists only of type tests and equalities."""
    if isinstance(literal, Atom):
        return literal.predicate in SAFE_BUILT_INS and is_built_in(literal.predicate)
    if isinstance(literal, Compare):
        return literal.op in EQUALITIES or is_guard(literal)
    if isinstance(literal, Aggregate):
        return False
    bodies = literal.branches if isinstance(literal, Or) else [literal.body]
    return all(_is_safe_test(part, is_built_in) for inner in bodies for part in inner)


def _find_operands(literal: Literal, preceding: set[Var], is_built_in: BuiltInTest) -> set[Var]:
    """Return the variables on whose values a literal may raise."""
    if isinstance(literal, Compare):
        return set(
            iter_variables(literal.right)
            if literal.op == "is"
            else iter_variable_occurrences(literal)
        )
    if isinstance(literal, Atom) and not is_built_in(literal.predicate):
        return set()
    if isinstance(literal, Not):
        return set(iter_variable_occurrences(literal))
    return preceding.intersection(iter_variable_occurrences(literal))
