"""Calls to rules that form a product, against set comprehensions."""

import random

import pytest

from symml import KnowledgeBase

RULES = """
:- dynamic a/1. :- dynamic b/1. :- dynamic e/2.
left(X) :- a(X).
pair(X, Y) :- left(X), b(Y).
other(X, Y) :- a(X), b(Y), X != Y.
diagonal(X) :- pair(X, X).
linked(X, Y) :- other(Y, X), e(X, Y).
fixed(Y) :- other(2, Y), pair(_, 3).
unlinked(X) :- pair(X, Y), e(X, Y), not other(Y, X).
reach(0). reach(Y) :- reach(X), other(X, Y), e(X, Y).
"""


def compute_expected(a, b, e):
    pair = {(x, y) for x in a for y in b}
    other = {(x, y) for x, y in pair if x != y}
    reach = {0}
    for _ in e:
        reach |= {y for x, y in other & e if x in reach}
    return {
        "diagonal(X)": {(x,) for x, y in pair if x == y},
        "pair(X, X)": {(x,) for x, y in pair if x == y},
        "linked(X, Y)": {(x, y) for x, y in e if (y, x) in other},
        "fixed(Y)": {(y,) for x, y in other if x == 2 and 3 in b},
        "unlinked(X)": {(x,) for x, y in pair & e if (y, x) not in other},
        "reach(X)": {(x,) for x in reach},
        "pair(X, Y)": pair,
    }


@pytest.mark.parametrize("seed", range(4))
def test_answers_agree_with_comprehensions_after_additions_and_retractions(seed):
    rng = random.Random(seed)
    kb = KnowledgeBase.parse(RULES)
    facts = {"a": set(), "b": set(), "e": set()}
    for _ in range(10):
        for name in rng.choices("abee", k=5):
            row = (rng.randrange(4), rng.randrange(4)) if name == "e" else rng.randrange(4)
            text = f"e{row}." if name == "e" else f"{name}({row})."
            (kb.retract if row in facts[name] else kb.add)(text)
            facts[name] ^= {row}
        for goal, expected in rng.sample(list(compute_expected(**facts).items()), 4):
            assert kb.query(goal, "forward").rows() == sorted(expected), goal


def test_large_product_is_not_materialized():
    kb = KnowledgeBase.parse(RULES)
    kb.add_facts("a", [(value,) for value in range(50_000)])
    kb.add_facts("b", [(value,) for value in range(49_998, 100_000)])
    assert kb.query("diagonal(X)").rows() == kb.query("pair(X, X)").rows() == [(49_998,), (49_999,)]
    assert "pair(49998, 49998)" in kb.why("diagonal(49998)").tree()


def test_change_of_the_product_rule_updates_its_callers():
    kb = KnowledgeBase.parse(
        "a(1). a(2). b(1). b(2). q(X) :- pair(X, X). pair(X, Y) :- a(X), b(Y)."
    )
    assert kb.query("q(X)").rows() == [(1,), (2,)]
    kb.add("pair(3, 3).")
    assert kb.query("q(X)").rows() == [(1,), (2,), (3,)]


def test_empty_factor_still_guards_arithmetic():
    kb = KnowledgeBase.parse(RULES + "a(0). inverse(Z) :- pair(X, _), Z is 1 / X.")
    assert kb.query("inverse(Z)", "forward").rows() == []
