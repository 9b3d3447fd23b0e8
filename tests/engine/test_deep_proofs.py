"""Proofs that are deep, or whose goal has infinitely many answers."""

import re

import pytest

from symml import KnowledgeBase
from symml.engine.provenance import explainer
from symml.errors import QueryError


def test_unfolded_tree_lists_every_step_with_bounded_indentation():
    depth = 420
    edges = "".join(f"e({node}, {node + 1})." for node in range(depth))
    tree = KnowledgeBase.parse("r(0). r(Y) :- r(X), e(X, Y)." + edges).why(f"r({depth})").tree(None)
    assert max(map(len, tree.splitlines())) < 200
    assert sorted(map(int, re.findall(r"e\((\d+),", tree))) == list(range(depth))
    continued = re.findall(r"(r\(\d+\)).*continued below", tree)
    assert continued == [f"r({node})" for node in range(depth - 50, 0, -50)]
    assert re.findall(r"\n\n(r\(\d+\))", tree) == continued


@pytest.mark.parametrize(
    ("rules", "goal", "expected_step"),
    [
        ("nat(0). nat(s(X)) :- nat(X).", "nat(s(s(X)))", "nat(s(s(0)))"),
        ("m(0). m(N) :- m(M), N is M + 7.", "m(N), N > 20", "m(21)"),
        ("m(0). m(N) :- m(M), N is M + 7.", "m(14)", "m(7)"),
        ("bits([]). bits([B | T]) :- bit(B), bits(T). bit(0). bit(1).", "bits([1 | T])", "bit(1)"),
        ("", "between(1, inf, X), X > 3", "4 > 3"),
    ],
)
def test_goal_with_infinitely_many_answers_has_a_proof(rules, goal, expected_step, monkeypatch):
    monkeypatch.setattr(explainer, "MAX_FINITE_FACTS", 20_000)
    explanation = KnowledgeBase.parse(rules).why(goal)
    assert explanation.holds
    assert expected_step in [step.text for step in explanation.steps]


def test_why_allows_range_beyond_finiteness_threshold(monkeypatch):
    monkeypatch.setattr(explainer, "MAX_FINITE_FACTS", 100)
    monkeypatch.setattr(explainer, "MAX_SEARCH_STEPS", 100)
    kb = KnowledgeBase.parse("last(X) :- between(1, 5000, X), X > 4999.")
    assert "last(5000)" in [step.text for step in kb.why("last(X)").steps]
    with pytest.raises(QueryError, match="zero"):
        kb.why("between(0, 2, X), 1 / X > 5")
