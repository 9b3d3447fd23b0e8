import json
import random
from pathlib import Path

import pytest

import symml
from symml.engine.knowledge_base import KnowledgeBase
from symml.models.classifier import Classifier
from symml.review.analysis.diff import diff
from tests.review.random_rules import (
    SMALL_COLUMNS,
    build_classifier,
    decide_row,
    list_all_rows,
    sample_rules,
)

ROWS = list_all_rows(SMALL_COLUMNS)


def parse_classifier(text, before=""):
    return Classifier.parse(f"{before} classifier k {{ {text} }}")


def edit_rules(rng, rules):
    """Return `rules` with one or two of them removed, moved or replaced."""
    *rules, last = rules
    for _ in range(rng.randint(1, 2)):
        removed_rule = rules.pop(rng.randrange(len(rules)))
        replacement = (removed_rule[0], *sample_rules(rng, SMALL_COLUMNS, 1)[0][1:])
        for rule in rng.choice([[], [removed_rule], [replacement]]):
            rules.insert(rng.randint(0, len(rules)), rule)
    return [*rules, last]


def test_diff_agrees_with_brute_force():
    equivalences = []
    for rng in map(random.Random, range(120)):
        old = sample_rules(rng, SMALL_COLUMNS, rng.randint(3, 10))
        new = edit_rules(rng, old)
        result = diff(
            build_classifier(old, SMALL_COLUMNS), build_classifier(new, SMALL_COLUMNS), ROWS
        )
        answers = [
            (*decide_row(old, row, SMALL_COLUMNS), *decide_row(new, row, SMALL_COLUMNS))
            for row in ROWS
        ]
        flipped = {n: answer for n, answer in enumerate(answers, 1) if answer[0] != answer[2]}
        assert result.equivalent == (not flipped) == (result.case is None)
        assert flipped == {
            row: (flip.old, flip.old_rule, flip.new, flip.new_rule)
            for flip in result.flips
            for row in flip.rows
        }
        if flipped:
            old_decision = decide_row(old, result.case, SMALL_COLUMNS)
            new_decision = decide_row(new, result.case, SMALL_COLUMNS)
            assert old_decision[0] != new_decision[0]
            assert old_decision == (result.outcome.old, result.outcome.old_rule)
            assert new_decision == (result.outcome.new, result.outcome.new_rule)
        equivalences.append(result.equivalent)
    assert 25 < sum(equivalences) < 95


def test_diff_pairs_rules_by_semantics():
    old = (
        "a: if x > 1 and y = p then u. b: if x < 0 then v. c: if y = q then v. d: if z = 1 then u."
    )
    new = "f: if z = 1 then u. a: if y in {p} and x > 1.0 then u. g: if x < 0 then v. "
    new += "c: if y = r then v."
    result = diff(
        parse_classifier(old + " h: if w = 1 then u. otherwise v."),
        parse_classifier(new + " e: if w = 2 then v. otherwise v."),
    )
    kinds = [(change.kind, (change.old or change.new)[0]) for change in result.changes]
    assert kinds == [
        ("renamed", "b"),
        ("changed", "c"),
        ("moved", "d"),
        ("removed", "h"),
        ("added", "e"),
    ]


def test_diff_finds_difference_on_missing_values_only():
    result = diff(
        parse_classifier("if x > 5 then a. otherwise b."),
        parse_classifier("if x <= 5 then b. otherwise a."),
    )
    assert (result.equivalent, result.case) == (False, {"x": None})
    assert diff(
        parse_classifier("if x > 5 then a. otherwise b."),
        parse_classifier("if not x > 5 then b. otherwise a."),
    ).equivalent


def test_diff_matches_columns_by_header():
    old = parse_classifier('attribute a "Age": number. if a > 5 then y. otherwise n.')
    assert diff(
        old, parse_classifier('attribute b "Age": number. if b > 5 then y. otherwise n.')
    ).equivalent
    assert (
        diff(
            old, parse_classifier('attribute a "Pay": number. if a > 5 then y. otherwise n.')
        ).equivalent
        is False
    )


def test_diff_never_calls_changed_definition_equivalent():
    old, new = (
        parse_classifier("if big(this) then y. otherwise n.", f"big(X) :- x(X, V), V > {n}.")
        for n in (1, 2)
    )
    assert diff(old, old).equivalent and diff(old, new).equivalent is None
    assert [change.kind for change in diff(old, new).changes] == ["removed", "added"]
    assert diff(old, new, {"x": [0, 2]}).flips[0].rows == [2]


@pytest.mark.parametrize(("other", "changes"), [("p(A) :- r(A), q(A).", 0), ("p(a).", 2)])
def test_diff_ignores_variable_names_and_goal_order(other, changes):
    result = diff(KnowledgeBase.parse("p(X) :- q(X), r(X)."), KnowledgeBase.parse(other))
    assert len(result.changes) == changes


def test_diff_command_formats_and_exit_status(command):
    parse_classifier("if x > 2 then y. otherwise n.").save("a.kb")
    parse_classifier("if x > 4 then y. otherwise n.").save("b.kb")
    Path("d.csv").write_text("x,k\n1,\n1,n\n3,n\n5,y\n")
    args = "diff", "a.kb", "b.kb", "--data", "d.csv"
    assert "y by r1 becomes n by otherwise: row 3" in command(*args)[1]
    assert command(*args, "--format", "csv")[1].splitlines()[1:] == ["3,y,r1,n,otherwise"]
    assert json.loads(command(*args, "--format", "json")[1])["measures"]["accuracy"] == [2 / 3, 1]
    assert [command("diff", "a.kb", new, "--exit-code")[0] for new in ("a.kb", "b.kb")] == [0, 1]


CLASSIFIER = "classifier k { if x > 1 then y. otherwise n. }"
NETWORK = """network n { variable a: {t, f}. variable b: {t, f}. p(a) = [t: 0.5, f: 0.5].
    p(b | a = t) = [t: 1]. p(b) = [f: 1]. }"""
DERIVED = """big(R) :- x(R, V), V > 1.
    classifier k { attribute x "A": number. if big(this) then y. otherwise n. }"""
OVERLAPPING = """network n { variable a: {t, f}. variable c: {t, f}. variable b: {t, f}.
    p(a) = [t: 1]. p(c) = [t: 1]. p(b | a = t) = [t: 1]. p(b | c = t) = [f: 1]. p(b) = [f: 1]. }"""
LISTED = "classifier k { attribute c: category {gov, self}. if c != gov then y. otherwise n. }"


def diff_texts(command, old, new, *options):
    Path("old.kb").write_text(old)
    Path("new.kb").write_text(new)
    return command("diff", "old.kb", "new.kb", "--exit-code", *options)


@pytest.mark.parametrize("model", [CLASSIFIER, NETWORK, CLASSIFIER + NETWORK, ""])
def test_diff_proves_changed_clause_differs_beside_any_model(command, model):
    old = f"savings(ann, 20). eligible(P) :- savings(P, S), S <= 16. {model}"
    status, output, _ = diff_texts(command, old, old.replace("16", "25"))
    assert status == 1 and "differ. For example: eligible(ann) holds only in the new" in output
    assert diff_texts(command, old, f"% A comment.\n{old.replace('P', 'Who')}")[0] == 0


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        (f"limit(5). {CLASSIFIER}", "5", "6"),
        (f"observation o {{ x = 5 }}. {CLASSIFIER}", "5", "0"),
        (f"p(O) :- k(O, y). {CLASSIFIER}", "classifier k", "classifier j"),
        (f'p(a). explain p(X) as "{{X}} is in". {CLASSIFIER}', "is in", "is out"),
        (":- set(target, f/1). f(a). g(b).", "f/1", "g/1"),
        (CLASSIFIER + NETWORK, "t: 0.5, f: 0.5", "t: 0.1, f: 0.9"),
        (DERIVED + NETWORK, '"A"', '"B"'),
        (DERIVED, '"A"', '"B"'),
        (DERIVED, "number", 'number in "kg"'),
        ('classifier k { attribute x: number in "kg". if x > 1 then y. otherwise n. }', "kg", "g"),
        ('classifier k { predicts k: number in "kg". otherwise 5. }', "kg", "g"),
        (LISTED, "self", "self, 'NA'"),
        (OVERLAPPING, "a = t) = [t: 1]. p(b | c = t) = [f", "c = t) = [f: 1]. p(b | a = t) = [t"),
    ],
)
def test_diff_never_calls_changed_statement_equivalent(command, text, old, new):
    assert diff_texts(command, text, text)[0] == 0
    status, output, _ = diff_texts(command, text, text.replace(old, new))
    assert status == 1 and "equivalent" not in output and "No rule changed" not in output


def test_diff_ignores_counts_and_unrelated_categories(command):
    assert diff_texts(command, LISTED, LISTED.replace("self", "self, private"))[0] == 0
    assert diff_texts(command, CLASSIFIER, CLASSIFIER.replace("then y", "then y [y: 3]"))[0] == 0


def test_diff_claims_nothing_about_models_without_text():
    X, labels = {"x": [1, 2, 3, 4]}, (list("aabb"), list("bbaa"))
    result = diff(*(symml.KNN(1).fit(X, y) for y in labels))
    assert result.equivalent is None and "No rule changed" not in str(result)
