"""Cached facts after additions and retractions, against a knowledge base that is built anew."""

import random

import pytest

from symml import KnowledgeBase, Limits
from symml.engine.forward import incremental

RULES = """
path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), path(Y, Z).
odd(X, Y) :- edge(X, Y) ; link(X, Y). odd(X, Z) :- even(X, Y), edge(Y, Z).
even(X, Z) :- odd(X, Y), edge(Y, Z), not link(Z, Z).
loop(X, X, 1) :- path(X, X), even(X, _). has_loop :- loop(_, _, _).
total(S) :- link(X, Y), edge(Y, Z), S is X + Z.
degree(X, N) :- link(X, _), N = count { Y : path(X, Y) }.
link(X, Y) :- edge(Y, X), edge(X, Y).
"""
GOALS = ["path(X, Y)", "even(X, Y)", "loop(X, Y, Z)", "has_loop", "total(S)", "degree(X, N)"]


@pytest.mark.parametrize("seed", range(2))
def test_updates_match_a_new_knowledge_base(seed, monkeypatch):
    if seed:
        monkeypatch.setattr(incremental, "MIN_DELETION_BUDGET", 10**6)
    rng = random.Random(seed)

    def generate_fact():
        return f"{rng.choice(['edge', 'edge', 'link'])}({rng.randrange(8)}, {rng.randrange(8)})."

    facts = {generate_fact() for _ in range(14)}
    kb = KnowledgeBase.parse(RULES + "".join(sorted(facts)))
    for _ in range(12):
        expected = kb.with_program(kb.program)
        for goal in rng.sample(GOALS, 4):
            assert kb.query(goal, "forward").rows() == expected.query(goal).rows(), (goal, facts)
        for _ in range(rng.randint(1, 3)):
            fact = rng.choice([generate_fact(), rng.choice(sorted(facts))])
            (kb.retract if fact in facts else kb.add)(fact)
            facts ^= {fact}


def test_retraction_does_not_derive_unaffected_facts_again():
    kb = KnowledgeBase.parse("""path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z).
        far(X, Y) :- path(X, Y), X + 1 < Y.""")
    kb.add_facts("edge", [(node, node + 1) for node in range(5000) if node % 5 < 4])
    assert len(kb.query("far(X, Y)")) == 6000
    kb.limits = Limits(facts=500)
    kb.retract("edge(3, 4).")
    assert len(kb.query("far(X, Y)")) == 5997
