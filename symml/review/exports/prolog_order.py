"""Goal ordering for Prolog's left-to-right evaluation."""

from collections.abc import Sequence, Set

from symml.engine.builtins import NATIVE_PREDICATES
from symml.engine.standard_library import MEMBERCHK
from symml.logic.clauses import Aggregate, Atom, Clause, Compare, Literal
from symml.logic.functions.registry import FUNCTIONS, build_function_proxy
from symml.logic.hoisting import BuiltInTest, hoist_tests
from symml.logic.safety import build_call_proxy, can_run_forward, compute_scope, schedule_literals
from symml.logic.terms import Struct, Var
from symml.logic.unification import map_atoms
from symml.review.exports.prolog_grouping import GROUPS


def order_goals(
    body: Sequence[Literal], bound: Set[Var], is_built_in: BuiltInTest
) -> list[Literal]:
    """Return `body` in source order, with each built-in delayed until its inputs are bound."""
    literals = hoist_tests(body, is_built_in)
    proxies = _replace_builtins_by_proxies(literals, is_built_in)
    originals = dict(zip(map(id, proxies), literals, strict=True))
    runnable, blocked, _ = schedule_literals(proxies, bound)
    ordered = [originals[id(proxy)] for proxy in runnable + blocked]
    for index, literal in enumerate(literals):
        if _is_pattern(literal):  # it may bound a later goal's search, and never needs to wait
            later_ids = set(map(id, literals[index:]))
            first = next(position for position, goal in enumerate(ordered) if id(goal) in later_ids)
            ordered = [goal for goal in ordered if goal is not literal]
            ordered.insert(first, literal)
    return ordered


def _is_pattern(literal: Literal) -> bool:
    if not isinstance(literal, Compare) or literal.op != "=":
        return False
    return isinstance(literal.left, Struct) or isinstance(literal.right, Struct)


def find_bound_parameters(clause: Clause, is_built_in: BuiltInTest) -> set[Var]:
    """Return the head's variables if the body needs its caller to bind some, and otherwise none."""
    proxy = Clause(clause.head, _replace_builtins_by_proxies(clause.body, is_built_in))
    return set() if can_run_forward(proxy) else compute_scope(clause.head)


def _replace_builtins_by_proxies(
    body: Sequence[Literal], is_built_in: BuiltInTest
) -> tuple[Literal, ...]:
    """Replace each built-in that needs inputs by a literal that waits for them."""

    def build_proxy(atom: Atom) -> Literal:
        if atom.predicate in FUNCTIONS and is_built_in(atom.predicate):
            return build_function_proxy(atom)
        predicate = ("member", 2) if atom.predicate == MEMBERCHK else atom.predicate
        if predicate not in NATIVE_PREDICATES or not is_built_in(atom.predicate):
            return atom
        input_count = NATIVE_PREDICATES[predicate][0]
        inputs = atom.args[input_count:] if input_count < 0 else atom.args[:input_count]
        return build_call_proxy(atom, [inputs])

    return tuple(
        build_call_proxy(Atom("", (literal.result,)), [literal.terms])
        if isinstance(literal, Aggregate) and literal.function == GROUPS
        else literal
        for literal in map_atoms(body, build_proxy)
    )
