"""`check` with data finds drift of every kind, and none in stable data."""

from pathlib import Path

import numpy as np
import pytest

import symml
from symml.logic.blocks.checksum import compute_checksum
from symml.models.classifier import Classifier

APPROVAL = """classifier k {{ attribute x: number.
    r1: if x > 0 then bad [bad: 60, good: 40]. otherwise good [good: 1958, bad: 42].
    evidence from {source} checksum "{checksum}". }}"""


def build_model(text, source="training"):
    draft = Classifier.parse(text.format(source=source, checksum=0))

    return Classifier.parse(text.format(source=source, checksum=compute_checksum(draft.rules_)))


def build_rows(*groups):
    """Each group is a value of x, a class and a number of rows."""
    return [{"x": x, "k": label} for x, label, count in groups for _ in range(count)]


def get_messages(model, *data, level="warning"):
    return [
        diagnostic.message for diagnostic in symml.check(model, *data) if diagnostic.level == level
    ]


def sample_risk(rng, row_count, multiplier=1):
    X = rng.random((row_count, 5))
    risk = np.where(X[:, 0] > 0.7, 0.16, 0.03) * multiplier
    return X, np.where(rng.random(row_count) < risk, "bad", "good")


def sample_prices(rng, row_count):
    X = rng.random((row_count, 3))
    return X, (100 + 200 * (X[:, 0] > 0.5) + 50 * X[:, 1]) * rng.lognormal(0, 0.3, row_count)


@pytest.mark.parametrize("source", ["training", "held_out"])
def test_check_finds_rise_in_rare_class(source):
    flagged = (1, "bad", 60), (1, "good", 40)
    model = build_model(APPROVAL, source)
    assert symml.check(model, build_rows(*flagged, (0, "bad", 50), (0, "good", 1950))) == []
    messages = get_messages(model, build_rows(*flagged, (0, "bad", 108), (0, "good", 1892)))
    assert "otherwise has drifted: the share of bad was 2.1%, and is 5.4%" in messages


def test_check_finds_rise_in_coverage_of_rare_rule():
    rows = build_rows((1, "bad", 108), (1, "good", 72), (0, "bad", 40), (0, "good", 1880))
    assert "it decided 4.8% of rows, and decides 8.6%" in str(
        get_messages(build_model(APPROVAL), rows)
    )


def test_check_finds_rare_class_beside_stable_precision():
    model = Classifier.parse("classifier k { otherwise a [a: 3000, b: 1990, c: 10]. }")
    rows = build_rows((0, "a", 3000), (0, "b", 1920), (0, "c", 80))
    assert get_messages(model, rows) == [
        "otherwise has drifted: the share of c was 0.20%, and is 1.6%"
    ]


def test_check_accepts_labels_for_approved_rows_only():
    rows = build_rows((1, None, 100), (0, "bad", 42), (0, "good", 1958))
    assert get_messages(build_model(APPROVAL), rows) == []


@pytest.mark.parametrize("factor", [2, 1.15, 0.8])
def test_check_finds_scaled_numeric_target(factor):
    rng = np.random.default_rng(0)
    model = symml.DecisionTreeRegressor().fit(*sample_prices(rng, 1000))
    X, y = sample_prices(rng, 1000)
    assert get_messages(model, X, y) == []
    assert any("the target has drifted: its mean" in m for m in get_messages(model, X, y * factor))


def test_check_finds_opposite_shifts_in_numeric_target():
    rng = np.random.default_rng(0)
    model = symml.DecisionTreeRegressor(max_depth=1).fit(*sample_prices(rng, 1000))
    X, y = sample_prices(rng, 1000)
    assert len(get_messages(model, X, y + np.where(X[:, 0] > 0.5, -50, 50))) == 2


def test_check_accepts_stable_weighted_model_with_lift():
    rng = np.random.default_rng(0)
    model = symml.RuleList(class_weight="balanced", max_rules=1).fit(*sample_risk(rng, 4000))
    assert model.rules_[0].label != model.rules_[1].label
    assert symml.check(model, *sample_risk(rng, 4000)) == []
    assert get_messages(model, *sample_risk(rng, 4000, multiplier=2))


def test_check_warns_of_minority_rule_without_lift():
    model = Classifier.parse("classifier k { if x > 0 then bad. otherwise good. }")
    rows = build_rows((1, "bad", 5), (1, "good", 195), (0, "bad", 60), (0, "good", 140))
    assert "r1 is weak" in get_messages(model, rows)[0]


@pytest.mark.parametrize(
    ("learner", "sample"),
    [
        (symml.RuleList(class_weight="balanced"), sample_risk),
        (symml.DecisionTree(class_weight="balanced", max_depth=3), sample_risk),
        (symml.DecisionTreeRegressor(), sample_prices),
    ],
)
def test_check_false_alarm_rate_on_stable_data(learner, sample):
    alarm_count = 0
    for rng in map(np.random.default_rng, range(40)):
        diagnostics = symml.check(learner.fit(*sample(rng, 1500)), *sample(rng, 1500))
        alarm_count += any((f.kind, f.level) == ("drift", "warning") for f in diagnostics)
    assert alarm_count <= 4


@pytest.mark.parametrize(
    ("counts", "header", "cause"),
    [
        ("", "k", "it has no counts"),
        ("[y: 9.5]", "k", "sums of weights"),
        ("[y: 9]", "outcome", "no true values"),
    ],
)
def test_check_reports_what_it_could_not_compare(command, counts, header, cause):
    Path("m.kb").write_text(f"classifier k {{ attribute x: number. otherwise y {counts}. }}")
    Path("d.csv").write_text(f"x,{header}\n" + "1,y\n" * 9)
    output = command("check", "m.kb", "--data", "d.csv")[1]
    assert cause in output and "no problems" not in output


def test_check_reports_model_without_rules_as_unchecked():
    [diagnostic] = symml.check(symml.KNN(1).fit([[1], [2]], ["a", "b"]))
    assert diagnostic.kind == "unchecked"
