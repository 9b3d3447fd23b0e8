"""Proofs of aggregates and negations."""

import pytest

from symml import KnowledgeBase
from symml.engine.provenance import nested_goals
from symml.review.notebook import html

POLICY = """\
income(ann, wage, 300). income(ann, tips, 300). income(ann, gift, missing()).
savings(ann, 10). savings(ann, 20).
:- dynamic student/1.
excluded(P) :- student(P).
excluded(P) :- savings(P, S), S > 100.
eligible(P) :- savings(P, 10), T = sum { A, K : income(P, K, A) }, T < 1000, not excluded(P).
explain excluded(P) as "{P} is excluded".
"""


def test_proof_shows_members_and_failed_rules():
    proof = KnowledgeBase.parse(POLICY).why("eligible(ann)")
    assert str(proof).splitlines()[2:] == [
        "├─ 600 = sum { A, K : income(ann, K, A) }  [2 members]",
        "│  ├─ income(ann, tips, 300)  [fact, line 1]",
        "│  └─ income(ann, wage, 300)  [fact, line 1]",
        "├─ 600 < 1000",
        "└─ not excluded(ann)",
        "   ├─ excluded(P) :- savings(P, S), S > 100  [fails, line 5]",
        "   │  ├─ savings(ann, 10)  [fact, line 2]",
        "   │  └─ 10 > 100  [false: tried with S = 10; S = 20]",
        "   └─ excluded(P) :- student(P)  [fails, line 4]",
        "      └─ student(ann)  [missing]",
    ]
    assert proof.sentences()[:2] == [
        "600 is the sum of 2 members: income(ann, tips, 300) and income(ann, wage, 300).",
        "it is not the case that ann is excluded: the rule at line 5 fails because 10 > 100 is "
        "false (tried with S = 10; S = 20); the rule at line 4 fails because student(ann) is "
        "missing.",
    ]


@pytest.mark.parametrize(
    ("aggregate", "expected"),
    [
        ("min { C : offer(_, C) }", "offer(b, 2)"),
        ("max { C, S : offer(S, C) }", "offer(c, 9)"),
        ("min { -C, S : offer(S, C) }", "-(9) for c"),
        ("argmin { C, S : offer(S, C) }", "offer(b, 2)"),
    ],
)
def test_proof_of_extreme_shows_only_its_witness(aggregate, expected):
    kb = KnowledgeBase.parse("offer(a, 5). offer(b, 2). offer(c, 9).")
    root = kb.why(f"M = {aggregate}").root
    assert [step.text for step in root.because] == [expected]
    assert root.note.endswith("of 3 members")


def test_negation_shows_every_rule_and_why_not_counts_the_others():
    kb = KnowledgeBase.parse("n(0). " + "".join(f"bad :- n({i})." for i in range(1, 6)))
    assert len(kb.why("not bad").root.because) == 5
    assert str(kb.why_not("bad")).endswith("… 2 more")


def test_failure_shows_proof_of_deciding_value_only():
    kb = KnowledgeBase.parse(
        "a(1). b(2). c(X) :- a(X). d(T) :- T = sum { X : b(X) }. "
        "g :- c(_), d(T), U is T * 2, U > 9."
    )
    texts = [step.text for step in kb.why_not("g").steps]
    assert "b(2)" in texts and "c(1)" in texts and "a(1)" not in texts


def test_long_aggregate_is_folded_in_every_form(monkeypatch):
    monkeypatch.setattr(nested_goals, "MAX_MEMBERS", 200)
    kb = KnowledgeBase.parse("big(X) :- n(X), X >= 0.")
    kb.add_facts("n", range(1000))
    proof = kb.why("N = count { X : big(X) }")
    assert str(proof).endswith("… 988 more")
    assert proof.tree(None, None).endswith("… 800 more")
    assert len(proof.sentences()) == 13
    assert proof.sentences()[-1].endswith("big(11) and 988 more.")
    assert proof.to_dict()["steps"][0]["omitted"] == 800
    assert "… 988 more</summary>" in html(proof)


def test_only_deepest_negations_are_left_unexpanded(monkeypatch):
    monkeypatch.setattr(nested_goals, "MAX_EXPANSIONS", 3)
    kb = KnowledgeBase.parse(
        "bad(X) :- n(X), X < 0. ok(0). ok(Y) :- ok(X), Y is X + 1, n(Y), not bad(Y)."
    )
    kb.add_facts("n", range(10))
    expanded = {step.text for step in kb.why("ok(9)").steps if step.kind == "test" and step.because}
    assert expanded == {"not bad(7)", "not bad(8)", "not bad(9)"}


def test_recursive_failure_has_no_cycle():
    kb = KnowledgeBase.parse("e(a, b). e(b, a). r(X) :- e(X, Y), r(Y). r(z).")
    proof = kb.why("not r(a)")
    assert "r(a)  [does not hold: see above]" in str(proof)
    assert proof.depth == 4


def test_superseded_value_is_explained_by_best_value():
    kb = KnowledgeBase.parse(
        ":- table path(_, min). e(a, b, 1). e(b, c, 2). e(a, c, 5).\n"
        "path(a, 0). path(Y, D) :- path(X, C), e(X, Y, W), D is C + W."
    )
    assert str(kb.why("path(c, 5)")).splitlines()[:2] == [
        "path(c, 5)  [false: the least is 3]",
        "└─ path(c, 3)  [rule: the least, line 2]",
    ]


def test_shared_part_of_recursive_sum_is_proved_once():
    kb = KnowledgeBase.parse(
        "size(0, 1). size(N, S) :- uses(N, _, _), S = sum { T, K : uses(N, K, M), size(M, T) }."
    )
    kb.add_facts("uses", [(n + 1, side, n) for n in range(40) for side in ("left", "right")])
    proof = kb.why("size(40, S)")
    assert proof.root.text == f"size(40, {2**40})"
    assert sum(step.kind == "aggregate" for step in proof.steps) == 40


def test_failed_conditional_shows_only_branch_that_applies():
    kb = KnowledgeBase.parse(
        "age(30). fee(F) :- age(A), (A > 65 -> F = 5 ; A < 16 -> F = 0 ; F = 9)."
    )
    failures = [step.text for step in kb.why("fee(5)").steps if not step.because and not step.holds]
    assert failures == ["5 = 9"]


def test_forall_shows_every_case():
    root = KnowledgeBase.parse("pay(ann, 3). pay(bob, 4).").why("forall(pay(_, X), X > 2)").root
    assert [step.text for step in root.because] == ["pay(ann, 3)", "3 > 2", "pay(bob, 4)", "4 > 2"]
    assert root.note == "all 2 cases"
