"""Proofs that follow forward chaining's rounds are as low as those of the exhaustive search."""

import random
from functools import cache

import pytest

from symml import KnowledgeBase
from symml.engine.provenance import proof_search

RULES = """
link(X, Y) :- e(X, Y).  link(X, Z) :- f(X, Y), link(Y, Z).
blocked(X) :- f(X, X).
path(X, Y) :- link(X, Y), not blocked(Y).
path(X, Z) :- path(X, Y), (link(Y, Z) ; g(Y, Z)).
"""


@cache
def compute_height(node):
    return 1 + max(map(compute_height, node.because), default=0)


@pytest.mark.parametrize("seed", range(3))
def test_rounds_give_the_lowest_proof_across_strata(seed, monkeypatch):
    rng = random.Random(seed)
    facts = [f"{name}({rng.randrange(20)}, {rng.randrange(20)})." for name in "efg" * 18]
    kb = KnowledgeBase.parse(RULES + "".join(facts))
    goals = [f"path{row}" for row in rng.sample(kb.query("path(X, Y)").rows(), 8)]
    expected = [compute_height(kb.why(goal).steps[0]) for goal in goals]
    monkeypatch.setattr(proof_search, "MAX_DERIVATIONS", 0)
    assert [compute_height(kb.why(goal).steps[0]) for goal in goals] == expected
