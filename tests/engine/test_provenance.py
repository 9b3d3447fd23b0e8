"""Proofs, failure explanations and traces."""

import json

import pytest

from symml.engine.knowledge_base import KnowledgeBase
from symml.engine.limits import Limits

FAMILY = """\
parent(ann, bob).
parent(bob, cy).
age(ann, 61). age(bob, 17).
ancestor(X, Y) :- parent(X, Y).
ancestor(X, Z) :- ancestor(X, Y), parent(Y, Z).
adult(X) :- age(X, A), A >= 18.
founder(X) :- parent(X, _), not parent(_, X).
explain ancestor(X, Y) as "{X} is an ancestor of {Y}".
explain parent(X, Y) as "{X} is a parent of {Y}".
"""


@pytest.fixture
def kb():
    return KnowledgeBase.parse(FAMILY)


def test_explanation_formats_as_tree_sentences_and_json(kb):
    proof = kb.why("ancestor(ann, cy)")
    assert str(proof).splitlines() == [
        "ancestor(ann, cy)  [rule, line 5]",
        "├─ ancestor(ann, bob)  [rule, line 4]",
        "│  └─ parent(ann, bob)  [fact, line 1]",
        "└─ parent(bob, cy)  [fact, line 2]",
    ]
    assert proof.sentences() == [
        "ann is an ancestor of bob because ann is a parent of bob.",
        "ann is an ancestor of cy because ann is an ancestor of bob and bob is a parent of cy.",
    ]
    steps = json.loads(proof.to_json())["steps"]
    assert [steps[index]["line"] for index in steps[0]["because"]] == [4, 2]
    assert "61 >= 18" in str(kb.why("adult(X)"))


def test_why_returns_shortest_proof():
    kb = KnowledgeBase.parse("g :- a. g :- (b ; c), c. a :- b. b :- c. c.")
    assert kb.why("g").depth == 1
    kb.add("p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), e(Y, Z).")
    kb.add_facts("e", [(i, i + 1) for i in range(30)])
    assert kb.why("p(0, 30)").depth == 30
    kb.add("e(2, 28).")
    assert kb.why("p(0, 30)").depth == 5


def test_why_not_distinguishes_false_from_missing(kb):
    def find_failures(goal):
        steps = kb.why_not(goal).steps
        return [(step.text, step.kind) for step in steps if step.kind in ("false", "missing")]

    assert find_failures("adult(bob)") == [("17 >= 18", "false")]
    assert find_failures("adult(cy)") == [("age(cy, A)", "missing")]
    assert find_failures("age(bob, 18)") == [("age(bob, 18)", "false")]
    assert find_failures("founder(bob)") == [("not parent(_, bob)", "false")]
    assert kb.why_not("adult(bob)").sentences() == [
        "adult(bob) does not hold: the rule at line 6 fails because 17 >= 18 is false."
    ]
    assert kb.why_not("adult(ann)").holds


def test_why_not_lists_closest_rule_first():
    kb = KnowledgeBase.parse(":- dynamic x/0, y/0.\na. b.\ng :- x, y, a.\ng :- a, x, b.")
    assert [rule.span.line for rule in kb.why_not("g").root.because] == [4, 3]


def test_why_reports_line_numbers_of_bulk_parsed_facts():
    kb = KnowledgeBase.parse("".join(f"p({i}). % n\nq({i}, 'a)').\n" for i in range(50)))
    assert [step.span.line for step in kb.why("p(40), q(2, _)").root.because] == [81, 6]


def test_tree_collapses_deep_proof():
    kb = KnowledgeBase.parse("reach(0). reach(Y) :- reach(X), edge(X, Y).")
    kb.add_facts("edge", [(i, i + 1) for i in range(50_000)])
    proof = kb.why("reach(50000)")
    assert proof.depth == 50_000
    assert "49,984 more levels" in str(proof)
    assert len(str(proof).splitlines()) < 50
    assert len(json.loads(proof.to_json())["steps"]) == 100_001


def test_why_proves_long_arithmetic_recursion_within_timeout():
    kb = KnowledgeBase.parse("n(0). n(N) :- n(M), M < 2000, N is M + 1.", Limits(seconds=20))
    assert kb.why("n(2000)").depth == 2000


def test_trace_records_each_round(kb):
    kb.query("ancestor(X, Y)")
    assert [
        (firing.round, firing.span.line, firing.facts) for firing in kb.trace("ancestor(X, Y)")
    ] == [
        (1, 4, ("ancestor(ann, bob)", "ancestor(bob, cy)")),
        (2, 5, ("ancestor(ann, cy)",)),
    ]
    assert "founder(ann)" in str(kb.trace())
