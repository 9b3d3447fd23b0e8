"""Checks, comparisons and reports of scorecards."""

import io
import json
import random
import zipfile
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

import symml
from symml import ScorecardModel
from symml.logic.program import Program
from symml.review.pictures.column_effects import iter_column_effects
from tests.review.random_scorecards import generate_rows, generate_scorecard

DECIDE = "decide bad if score >= 10 otherwise good."
RULES = """attribute c: category {a, b, d}. start at -5.
  s1: x from 0 to 10 adds 0 to +20. s2: if c = a then +7. s3: if c = b and x > 5 then -9."""
DATA = "x,c,risk\n0,a,good\n10,a,bad\n10,b,good\n,d,good\n9,d,bad\n"


def parse_scorecard(rules, outcome=DECIDE):
    return ScorecardModel.parse(f"scorecard risk {{ {rules} {outcome} }}")


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (RULES, []),
        ("if x > 5 and x < 2 then +20.", [("never-fires", "s1")]),
        ("if x is missing then x from 0 to 1 adds 0 to +20.", [("never-fires", "s1")]),
        ("if x > 5 and y = 1 then +20. if y = 1 and x > 5 then +3.", [("duplicate", "s2")]),
        ("x from 0 to 1 adds 0 to +20. x from 1 to 2 adds 0 to +5.", []),
        ("if x > 5 then +20. if x > 6 then 0.", [("redundant", "s2")]),
        ("if x > 5 then +9.", [("one-class", "")]),
        ("predicts y: category {bad, fine}. if x > 5 then +10.", [("unknown-category", "")]),
    ],
)
def test_check_finds_static_faults(rules, expected):
    assert [(item.kind, item.rule) for item in symml.check(parse_scorecard(rules))] == expected


def test_check_writes_counts_and_an_edit_makes_them_stale(command):
    parse_scorecard(RULES).save("m.kb")
    Path("d.csv").write_text(DATA)
    assert command("check", "m.kb", "--data", "d.csv", "--write")[0] == 0
    model = symml.load("m.kb")
    assert [dict(rule.counts) for rule in model.rules_] == [
        {"good": 3, "bad": 2},
        {"good": 1, "bad": 2},
        {"good": 1, "bad": 1},
        {"good": 1},
    ]
    assert sum(count for band in model.block.bands for _, count in band.counts) == 5
    assert "[psi]" in command("check", "m.kb", "--data", "d.csv")[1]
    text = Path("m.kb").read_text()
    assert not model.stale and not ScorecardModel.parse(text.replace(">= 10", ">= 3")).stale
    assert ScorecardModel.parse(text.replace("to +20", "to +21")).stale


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("if x > 1 then +5. if y > 1 then +9.", "if y > 1 then +9. if x > 1 then +5."),
        ("if x > 1 then +5.", "start at 5. if not x > 1 then -5."),
        ("if x > 1 then +5.", "if x > 1 and y = 1 then +5. if x > 1 and not y = 1 then +5."),
        ("x from 0 to 8 adds 0 to +8.", "x from 0 to 4 adds 0 to +4. x from 4 to 8 adds 0 to +4."),
        ("x from 0 to 8 adds 3 to +11.", "x from 0 to 8 adds 0 to 8. if x is not missing then 3."),
        ("if p(this) then +5.", "if p(this) then +2. if p(this) then +3."),
    ],
)
def test_diff_proves_that_rewritten_rules_are_equivalent(old, new):
    assert symml.diff(parse_scorecard(old), parse_scorecard(new)).equivalent is True


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x from 0 to 8 adds 0 to +8.", "x from 0 to 8.000001 adds 0 to +8."),
        ("x from 0 to 8 adds 3 to +11.", "start at 3. x from 0 to 8 adds 0 to +8."),
        ("if x > 1 then +5.", "if x >= 1 then +5."),
        ("start at 1.", "start at 2."),
    ],
)
def test_diff_finds_a_row_with_another_score(old, new):
    result = symml.diff(parse_scorecard(old), parse_scorecard(new))
    assert result.equivalent is False
    assert result.outcome.scores[0] != result.outcome.scores[1]


def test_diff_reports_thresholds_odds_and_what_it_cannot_prove():
    old = parse_scorecard(RULES)
    result = symml.diff(old, parse_scorecard(RULES, DECIDE.replace("10", "11")))
    assert str(result.outcome) == "bad at score 10 becomes good at score 10"
    with_odds = parse_scorecard(RULES + " every 9 points double the odds of bad.")
    assert symml.diff(old, with_odds).equivalent is False
    relational = [parse_scorecard(f"if p(this) then +{points}.") for points in (1, 2)]
    assert symml.diff(*relational).equivalent is None


@pytest.mark.parametrize("seed", range(10))
def test_diff_agrees_with_evaluation_on_random_edits(seed):
    rng = random.Random(seed)
    old = ScorecardModel.parse(generate_scorecard(rng)[0])
    start, *rules = old.rules_
    rng.shuffle(rules)
    shuffled, shortened = (
        ScorecardModel(Program((replace(old.block, rules=(start, *kept)),)))
        for kept in (rules, rules[1:])
    )
    assert symml.diff(old, shuffled).equivalent is True
    result = symml.diff(old, shortened)
    rows = generate_rows(rng, 300) if result.equivalent else [result.case]
    is_same = old.compute_scores(rows) == shortened.compute_scores(rows)
    assert result.equivalent is bool(is_same.all())


def test_reports_show_points_and_rates(tmp_path):
    (tmp_path / "d.csv").write_text(DATA)
    model, data = parse_scorecard(RULES), tmp_path / "d.csv"
    markdown = symml.export(model, "markdown", data=data, examples=True)
    assert "| s1 | x on the scale from 0 to 10 | 0 to +20 | 3 | 66.7% |" in markdown.replace(
        "\\", ""
    )
    with zipfile.ZipFile(io.BytesIO(symml.export(model, "xlsx"))) as workbook:
        assert b"0 to +20" in workbook.read("xl/sharedStrings.xml")
    document = json.loads(symml.export(model, "json"))
    assert document["rules"][1]["slope"] == {"attribute": "x", "values": [0, 10], "points": [0, 20]}
    assert (document["kind"], document["threshold"]) == ("scorecard", 10)


def test_plot_has_each_column_alone_and_under_conditions():
    x_effect, c_effect = iter_column_effects(parse_scorecard(RULES))
    assert x_effect.conditions == ["", "c is b"]
    assert x_effect.points[:, [0, 1, -1]].tolist() == [[0, 0, 20], [0, 0, 11]]
    assert c_effect.points.tolist() == [[0, 7, 0, 0, 0], [0, 7, -9, 0, 0]]


@pytest.mark.parametrize("seed", range(5))
def test_random_scorecard_has_a_well_formed_plot(seed):
    svg = symml.draw(ScorecardModel.parse(generate_scorecard(random.Random(seed))[0]))
    assert ElementTree.fromstring(svg).findall(".//{*}polyline") and "nan" not in svg
