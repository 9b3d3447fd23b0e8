"""`ask`, `undo`, `edit`, `test`, constraint notes and argument completion."""

import itertools
import json
import shlex
import sys
from pathlib import Path

import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

import symml
from symml.cli.repl.completion import ReplCompleter
from symml.review.analysis.missing_values import add_values, find_class_changes

POLICY = """\
declare income(person: symbol, source: {wage, pension}, amount: number).
income(ann, pension, 800). income('Mary Ann', wage, 2000).
poor(P) :- income(P, _, A), A < 1000.
constraint no_debt: income(P, _, A), A < 0.
test ann_is_poor: poor(ann).
"""
TRIAGE = """\
classifier triage {
  attribute temp: number.
  attribute pain: category {none, severe}.
  r1: if temp > 39 and pain = severe then emergency.
  r2: if temp > 38 and not cough then doctor.
  r3: if pain is missing and temp < 35 then doctor.
  otherwise home.
}"""
SCORECARD = """\
scorecard risk {
  predicts outcome: category {good, bad}.
  start at -50.
  s1: if late > 1 then +30.
  s2: debt from 20 to 60 adds 0 to +40.
  s3: if owner then -100.
  every 20 points double the odds of bad.
  decide bad if score >= 0 otherwise good.
}"""


@pytest.fixture
def policy_file(shell, run_entries):
    path = Path("policy.kb")
    path.write_text(POLICY)
    run_entries("load policy.kb")
    return path


@pytest.fixture
def set_editor(monkeypatch):
    """A function that makes the editor a script that replaces `old` by `new`."""

    def set_editor(old, new):
        script = (
            "import pathlib, sys; path = pathlib.Path(sys.argv[1]); "
            f"path.write_text(path.read_text().replace({old!r}, {new!r}))"
        )
        monkeypatch.setenv("VISUAL", shlex.join([sys.executable, "-S", "-c", script]))

    return set_editor


def test_change_that_breaks_constraint_is_reported_once(run_entries, policy_file):
    assert "no_debt is now violated by P = bob, A = -1" in run_entries("add income(bob, wage, -1)")
    assert run_entries("add income(cy, wage, 1)") == "added\n"
    assert "no_debt is satisfied again" in run_entries("retract income(bob, _, _)")
    assert "no_debt is now violated" in run_entries("undo")
    assert "satisfied" not in run_entries("retract no_debt")


def test_test_is_both_command_and_statement(run_entries, shell, policy_file):
    assert run_entries("test").startswith("tests: 1 passed; constraints: 1 satisfied")
    run_entries("test ann_is_poor:\n  poor(bob)\n  given { income(bob, wage, 5000) }.")
    assert "5000 < 1000  [false]" in run_entries("test")
    assert shell.exit_status == 1
    rows = json.loads(run_entries("test policy.kb --format json"))
    assert [(row["name"], row["outcome"]) for row in rows] == [
        ("no_debt", "passed"),
        ("ann_is_poor", "passed"),
    ]


def test_undo_takes_back_each_change(run_entries, shell, policy_file):
    texts = []
    for entry in ("add p(1)", "retract income(ann, _, _)", TRIAGE, "retract r1", "load family.kb"):
        texts.append(str(shell.workspace.kb))
        run_entries(entry, "p(X)")
    for expected in reversed(texts):
        run_entries("undo")
        assert str(shell.workspace.kb) == expected
    assert shell.workspace.unsaved_change_count == 0
    assert "nothing to undo" in run_entries("undo", "undo", fails=True)


def test_undo_after_save_is_unsaved_change(run_entries, shell, policy_file):
    run_entries("retract income(ann, _, _)", "save", "undo")
    assert run_entries("poor(ann)") == "yes\n"
    assert "800" not in policy_file.read_text()
    assert shell.workspace.unsaved_change_count == 1
    policy_file.write_text(POLICY + "added_elsewhere.")
    assert "this file has changed" in run_entries("reload", fails=True)


def test_edit_changes_loaded_file(run_entries, policy_file, set_editor):
    set_editor("800", "-800")
    assert "no_debt is now violated" in run_entries("edit income")
    assert "-800" in policy_file.read_text()
    assert run_entries("undo", "income(ann, _, A)") == "  A\n800\n"


def test_edit_of_unsaved_state_resumes_after_error(run_entries, policy_file, set_editor):
    set_editor("p(1).", "p(2")
    run_entries("add p(1)", "edit", fails=True)
    assert run_entries("p(X)") == "X\n1\n"
    set_editor("p(2", "p(2).")
    assert run_entries("edit", "p(X)") == "X\n2\n"
    set_editor("absent", "")
    assert run_entries("edit") == "nothing changed\n"
    assert policy_file.read_text() == POLICY


def test_ask_adds_replies_as_one_change(run_entries, policy_file):
    output = run_entries("ask poor(bob)\nwhy\nWage, 1100; income(bob, pension, 20.5)")
    assert "asking because poor(bob) depends on income(bob, _, A) (policy.kb:3)" in output
    assert "poor(P) :- income(P, _, A), A < 1000." in output
    assert output.endswith("yes\n")
    assert run_entries("income(bob, S, A) --count") == "2\n"
    assert run_entries("undo", "income(bob, S, A) --count") == "0\n"


def test_ask_remembers_denials_and_reports_unknown_facts(run_entries):
    run_entries("flu :- fever, cough.")
    assert "still unknown: fever, cough" in run_entries("ask flu\nunknown\nstop")
    run_entries("ask flu\nno")
    assert run_entries("ask flu") == "no\n"


def test_classify_notes_missing_value_and_ask_requests_it(run_entries):
    output = run_entries(TRIAGE, "classify temp = 40, cough = false")
    assert (
        "pain is missing, and could change the class: pain = severe would give emergency" in output
    )
    assert "triage = emergency" in run_entries("ask\nSevere")
    assert "missing" not in run_entries("classify temp = 36")


def test_classify_notes_missing_values_of_scorecard(run_entries):
    assert "late and debt are missing" in run_entries(SCORECARD, "classify owner = false")
    assert "missing" not in run_entries("classify owner")
    assert "owner? [true/false/unknown] no" in run_entries(
        "classify late = 5, debt = 99", "ask\nno"
    )


def test_classify_notes_missing_input_of_derived_attribute(run_entries):
    run_entries(
        "yearly(P, Y) :- monthly(P, M), Y is M * 12.",
        "classifier band { r1: if yearly > 500 then high. otherwise low. }",
    )
    assert "monthly is missing" in run_entries("classify other = 1")


def test_class_changes_agree_with_enumeration():
    model = symml.Classifier.parse(TRIAGE)
    domains = {"temp": [30, 36, 38.5, 40], "pain": ["none", "severe"], "cough": ["true", "false"]}
    rows = [
        {name: value for name, value in zip(domains, row, strict=True) if value}
        for row in itertools.product(*([None, *values] for values in domains.values()))
    ]
    observations = [add_values(symml.parse_observation(""), row) for row in rows]
    labels = model.predict(observations)
    for row, observation in zip(rows, observations, strict=True):
        reachable = {
            label for other, label in zip(rows, labels, strict=True) if row.items() <= other.items()
        }
        assert bool(find_class_changes(model, observation)) == (len(reachable) > 1), row


@pytest.mark.parametrize(
    ("input_text", "expected"),
    [
        ("why poor(a", ["ann"]),
        ("poor('Mary A", ["'Mary Ann'"]),
        ("add income('Mary Ann', ", ["pension", "wage"]),
        ("poor(ann), not (inc", ["income"]),
        ("edit no_", ["no_debt"]),
    ],
)
def test_completer_offers_arguments(shell, policy_file, input_text, expected):
    completions = ReplCompleter(shell).get_completions(Document(input_text), CompleteEvent())
    assert [completion.text for completion in completions] == expected
