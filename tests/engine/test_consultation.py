"""Asking for missing facts."""

import itertools
import random

import pytest

from symml import Consultation, KnowledgeBase
from symml.errors import SymmlError

POLICY = """\
declare income(person: symbol, source: {wage, tips}, amount: number).
disregarded(tips). tenant(ann). income(ann, wage, 5000). tenure(ann, own).
constraint one_tenure: tenure(P, A), tenure(P, B), A != B.
total(P, T) :- tenant(P), T = sum { A, K : income(P, K, A), not disregarded(K) }.
excluded(P) :- student(P), not parent(P).
excluded(P) :- tenure(P, own).
excluded(P) :- tenure(P, shared).
parent(P) :- child(P, C), age(C, A), A < 18.
eligible(P) :- total(P, T), T < 1000, not excluded(P).
"""


def run_consultation(kb, goal, replies):
    """Return the consultation after `replies`, which must match its questions in order."""
    consultation = Consultation(kb, goal)
    for expected_text, reply in replies.items():
        assert consultation.question.text == expected_text
        consultation.answer_question(reply)
    assert consultation.question is None
    return consultation


def test_asks_about_subjects_but_not_reference_facts():
    kb = KnowledgeBase.parse(POLICY)
    consultation = run_consultation(
        kb,
        "eligible(di)",
        {
            "tenant(di)": True,
            "income(di, Source, Amount)": [("wage", 900), ("tips", 500)],
            "student(di)": True,
            "child(di, C)": [("tim",)],
            "age(tim, A)": [(4,)],
            "tenure(di, own)": False,
            "tenure(di, shared)": None,
        },
    )
    assert consultation.knowledge_base.query("eligible(di)")
    assert [question.text for question in consultation.open_questions] == ["tenure(di, shared)"]
    assert not kb.query("tenant(di)")


def test_asks_nothing_if_known_facts_decide():
    run_consultation(KnowledgeBase.parse(POLICY), "eligible(ann)", {})


def test_skips_fact_that_constraint_rules_out():
    kb = KnowledgeBase.parse(POLICY + "tenure(di, rent).")
    run_consultation(kb, "excluded(di)", {"student(di)": False})


def test_reason_names_chain_of_rules():
    question = Consultation(KnowledgeBase.parse(POLICY), "excluded(di)").open_questions[1]
    assert question.reason == (
        "excluded(di) depends on parent(di), which depends on child(di, C) (line 8)"
    )


@pytest.mark.parametrize("reply", [True, [("old",)], [(1, 2)]])
def test_invalid_reply_leaves_question_open(reply):
    consultation = Consultation(KnowledgeBase.parse("adult :- age(A), A > 17."), "adult")
    with pytest.raises(SymmlError):
        consultation.answer_question(reply)
    consultation.answer_question([(20,)])
    assert consultation.knowledge_base.query("age(A), adult").rows() == [(20,)]


def test_follows_left_recursion_and_asks_for_missing_value():
    kb = KnowledgeBase.parse(
        "up(X, Y) :- boss(X, Y). up(X, Z) :- up(X, Y), boss(Y, Z). boss(di, missing())."
    )
    replies = {"boss(di, Y)": [("ed",)], "boss(ed, Z)": [("flo",)], "boss(flo, Z)": False}
    consultation = run_consultation(kb, "up(di, X)", replies)
    assert consultation.knowledge_base.query("up(di, flo)")


@pytest.mark.parametrize("seed", range(15))
def test_no_unasked_fact_could_change_answer(seed):
    generator = random.Random(seed)
    inputs, names, rules = list("abcd"), list("abcd"), []
    for head in "pqg":
        for _ in range(2):
            body = [generator.choice(["", "not "]) + name for name in generator.sample(names, 2)]
            rules.append(f"{head} :- {', '.join(body)}.")
        names.append(head)
    text = ":- dynamic a/0, b/0, c/0, d/0. " + " ".join(rules)
    consultation = Consultation(KnowledgeBase.parse(text), "g")
    true_names = []
    while question := consultation.question:
        inputs.remove(question.text)
        reply = generator.random() < 0.5
        true_names += [question.text] * reply
        consultation.answer_question(reply)
    expected = bool(consultation.knowledge_base.query("g"))
    for flags in itertools.product([False, True], repeat=len(inputs)):
        facts = "".join(f" {name}." for name in [*true_names, *itertools.compress(inputs, flags)])
        assert bool(KnowledgeBase.parse(text + facts).query("g")) == expected


@pytest.mark.parametrize(
    "rules",
    [
        "ok(P) :- banned(P), !, fail. ok(_).",
        "ok(di) :- banned(di), !, fail. ok(di).",
        "ok(P) :- ( banned(P) -> Fee = 9 ; Fee = 0 ), Fee < 5.",
        "ok(P) :- forall(member(X, [P]), not banned(X)).",
        "ok(P) :- findall(P, banned(P), []).",
        "ok(P) :- not once(banned(P)).",
    ],
)
def test_asks_through_prolog_control(rules):
    kb = KnowledgeBase.parse(f"banned(ann). {rules}")
    assert kb.query("ok(di)")
    consultation = run_consultation(kb, "ok(di)", {"banned(di)": True})
    assert not consultation.knowledge_base.query("ok(di)")
