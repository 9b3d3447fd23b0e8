import json
import random
from pathlib import Path

import pytest

import symml
from symml.engine.knowledge_base import KnowledgeBase
from symml.review.analysis.lint import check
from tests.review.random_rules import (
    SMALL_COLUMNS,
    build_classifier,
    decide_row,
    evaluate_body,
    list_all_rows,
    sample_rules,
)

ROWS = list_all_rows(SMALL_COLUMNS)


def find_overlaps_by_brute_force(rules):
    decisions = [decide_row(rules, row, SMALL_COLUMNS) for row in ROWS]
    for index, (name, body, label) in enumerate(rules):
        matched_rows = [i for i, row in enumerate(ROWS) if evaluate_body(body, row, SMALL_COLUMNS)]
        decided_rows = [i for i in matched_rows if decisions[i][1] == name]
        if not decided_rows:
            yield "shadowed" if matched_rows else "never-fires", name
        elif name != "otherwise":
            if all(
                decide_row(rules[index + 1 :], ROWS[i], SMALL_COLUMNS)[0] == label
                for i in decided_rows
            ):
                yield "redundant", name
            if any(decisions[i][0] != label for i in matched_rows):
                yield "conflict", name


@pytest.mark.parametrize("seed", range(100))
def test_check_agrees_with_brute_force_and_gives_valid_examples(seed):
    rng = random.Random(seed)
    rules = sample_rules(rng, SMALL_COLUMNS, rng.randint(1, 14), ("a", "b", "c")[: 2 + seed % 2])
    diagnostics = check(build_classifier(rules, SMALL_COLUMNS))
    actual = sorted((diagnostic.kind, diagnostic.rule) for diagnostic in diagnostics)
    assert actual == sorted(find_overlaps_by_brute_force(rules))
    for diagnostic in diagnostics:
        if diagnostic.kind == "never-fires":
            continue
        name, body, label = next(rule for rule in rules if rule[0] == diagnostic.rule)
        prediction, deciding_rule = decide_row(rules, diagnostic.example, SMALL_COLUMNS)
        assert evaluate_body(body, diagnostic.example, SMALL_COLUMNS)
        assert (deciding_rule == name) == (diagnostic.kind == "redundant")
        assert prediction != label or diagnostic.kind != "conflict"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("if x > 1 and x < 1.0000000000000002 then a.", "warning never-fires"),
        ("if d > '2024-01-02' and d < '2024-01-01' then a.", "warning never-fires"),
        ("attribute c: category {red}. if c = zinc then a.", "warning unknown-category"),
        ("predicts k: category {a, z}. if x > 1 then b.", "warning unknown-category"),
        ("if p(this) then a. if p(this) and x > 1 then b.", "warning shadowed; note undefined"),
        ('if x > 1 then a. otherwise z. evidence from training checksum "0".', "warning stale"),
    ],
)
def test_check_reports_classifier_mistakes(text, expected):
    ending = "" if "otherwise" in text else "otherwise z."
    diagnostics = check(KnowledgeBase.parse(f"classifier k {{ {text} {ending} }}"))
    assert "; ".join(f"{item.level} {item.kind}" for item in diagnostics) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("parent(a, b). p(X) :- parent(X, _), parnet(X, _).", "did you mean parent"),
        ("q(a, b). p(X) :- q(X, _), q(X).", "q takes 2 arguments"),
        (
            "q(a, b). p(X) :- q(X, Child), q(Chlid, _).",
            "Child occurs only once; did you mean Chlid",
        ),
        ("q(a). r(b). p(X) :- q(X).", "r/1 is defined, but no rule uses it"),
        ("q(a). classifier k { if x > 1 then a. otherwise b. }", "the model never uses it"),
    ],
)
def test_check_reports_clause_mistakes(text, expected):
    assert expected in str(check(KnowledgeBase.parse(text))[0])


def test_check_accepts_correct_files_and_learned_trees(examples):
    assert check(KnowledgeBase.parse(":- dynamic q/1, r/1. p(X) :- r(X), member(_Y, X).")) == []
    assert check(symml.load(examples / "playtennis.kb")) == []
    assert check(symml.DecisionTree().fit(*symml.read_data(examples / "loans.csv"))) == []


def test_check_exit_status_distinguishes_warnings_notes_and_bad_input(command):
    Path("m.kb").write_text("classifier k { if x > 1 then a. if x > 0 then b. otherwise c. }")
    assert (command("check", "m.kb")[0], command("check", "m.kb", "--strict")[0]) == (0, 1)
    Path("m.kb").write_text("classifier k {\n if x > 1 then a.\n if x > 2 then b. otherwise c. }")
    status, output, _ = command("check", "m.kb", "--format", "json")
    [diagnostic] = json.loads(output)
    assert (status, diagnostic["line"], diagnostic["example"]) == (1, 3, {"x": 3})
    Path("m.kb").write_text("classifier k {")
    assert command("check", "m.kb")[0] == 2


def test_check_reports_drift_and_weak_rules_only_on_later_data(examples):
    tree = symml.DecisionTree().fit(*symml.read_data(examples / "loans.csv"))
    assert check(tree, examples / "loans.csv") == []
    diagnostics = check(tree, examples / "loans_later.csv")
    assert {diagnostic.kind for diagnostic in diagnostics} == {"drift", "weak"}
    drifted = next(rule for rule in tree.rules_ if rule.name == diagnostics[0].rule)
    assert "housing = rent" in str(drifted) and drifted.label == "default"


def test_check_reads_observation_file_for_fitted_relational_learner(examples, tmp_path):
    path = examples / "trains.kb"
    X, y = symml.read_data(path)
    learner = symml.RelationalRules().fit(X, y)
    learner.save(tmp_path / "m.kb")
    assert check(learner, path) == check(learner, X, y)
    assert symml.diff(learner, symml.load(tmp_path / "m.kb"), path).measures["accuracy"] == (1, 1)
    assert "10 rows of training data" in symml.export(learner, "markdown", data=path)


def test_check_reports_coverage_drift_and_new_categories_without_labels(command):
    Path("m.kb").write_text("""classifier k { attribute c: category {a, b}.
        if c = a then y [y: 500]. otherwise n [n: 500]. }""")
    Path("d.csv").write_text("c,id\n" + "a,1\n" * 10 + "q,2\n" * 90)
    status, output, _ = command("check", "m.kb", "--data", "d.csv")
    assert status == 1 and "decided 50.0% of rows, and decides 10.0%" in output
    assert "not listed: q" in output
    assert command("check", "m.kb", "--data", "d.csv", "--write")[0] == 2


def test_check_suggests_category_from_data():
    model = symml.Classifier.parse("classifier k { if town = 'Berlim' then y. otherwise n. }")
    assert "did you mean Berlin" in str(check(model, {"town": ["Berlin", "Rome"]})[0])


def test_check_write_updates_counts_and_preserves_comments(command):
    Path("m.kb").write_text("""% Ours.
classifier k {
  % Agreed in May.
  big: if x > 2 then y [y: 1].  % check this
  otherwise n.
  evidence from training checksum "0".  % old
}""")
    Path("d.csv").write_text("x,k\n" + "3,y\n" * 6 + "4,n\n1,n\n2,\n")
    assert command("check", "m.kb", "--data", "d.csv", "--write", "--evidence", "held-out")[0] == 0
    text, model = Path("m.kb").read_text(), symml.load("m.kb")
    comments = ("% Ours.", "% Agreed in May.", "% check this", "% old")
    assert all(comment in text for comment in comments)
    assert [rule.counts for rule in model.rules_] == [(("y", 6), ("n", 1)), (("n", 1),)]
    assert not model.stale and model.block.evidence.source == "held_out"


def test_check_write_updates_theory_counts(command):
    Path("m.kb").write_text("""% Ours.
:- set(target, f/1).
:- set(checksum, '0').
f(X) :- red(X).  % r1 [pos: 9] agreed in May
f(X) :- big(X).  % check this
f(e).
f(X) :- never(X).
never(z).
% otherwise [neg: 9]
""")
    Path("bk.pl").write_text("red(a). red(b). big(c).")
    Path("ex.pl").write_text("pos(f(a)). neg(f(b)). pos(f(c)). neg(f(d)). pos(f(e)).")
    arguments = "check", "m.kb", "--data", "bk.pl", "--data", "ex.pl", "--write"
    assert symml.load("m.kb").stale and command(*arguments)[0] == 0
    text, model = Path("m.kb").read_text(), symml.load("m.kb")
    assert all(comment in text for comment in ("% Ours.", "] agreed in May", "] check this"))
    counts = [{"pos": 1, "neg": 1}, {"pos": 1}, {"pos": 1}, {}, {"neg": 1}]
    assert [dict(rule.counts) for rule in model.rules_] == counts and not model.stale
    assert command(*arguments)[0] == 0 and Path("m.kb").read_text() == text
    assert "of training data" not in symml.export(model, "markdown")


def test_check_reports_multifile_predicate_as_undefined():
    kb = KnowledgeBase.parse(":- multifile q/1.\np(X) :- q(X).")
    assert "q/1 is not defined" in str(list(check(kb)))
