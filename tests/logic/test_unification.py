import copy

import pytest

from symml.logic.parser import parse_goal, parse_term
from symml.logic.printer import show
from symml.logic.terms import Var, make_list
from symml.logic.unification import match, rename_variables, substitute, unify


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ("f(X, g(Y), Y)", "f(g(Z), X, 1)", "f(g(1), g(1), 1)"),
        ("[H | T]", "[1, 2]", "[1, 2]"),
        ("f(1)", "f(1.0)", "f(1)"),
        ("f(1)", "f('1')", None),
        ("f(X, X)", "f(a, b)", None),
        ("f(X, Y)", "f(Y, g(X))", None),
    ],
)
def test_unify_finds_most_general_unifier(left, right, expected):
    bindings = unify(parse_term(left), parse_term(right))
    assert (None if bindings is None else show(substitute(parse_term(left), bindings))) == expected


def test_match_binds_one_side_only():
    general, swapped = parse_goal("p(X, Y), not X < Y"), parse_goal("p(Y, X), not Y < X")
    assert substitute(general, match(general, swapped), once=True) == swapped
    assert match(parse_goal("p(a)"), parse_goal("p(X)")) is None
    assert show(rename_variables(general, 2)) == "p(X_2, Y_2), not X_2 < Y_2"


def test_unify_handles_long_lists_without_recursion():
    items = list(range(100_000))
    full_list, partial_list = make_list(items), make_list(items[:-1], Var("T"))
    assert len({full_list, copy.copy(full_list), partial_list}) == 2
    assert substitute(partial_list, unify(full_list, partial_list)) == full_list
