"""The scorecard block and its model, on cases that are computed by hand."""

import pytest

import symml
from symml import ScorecardModel
from symml.errors import LanguageError, ModelError
from symml.logic.parser import parse_program

TEXT = """scorecard risk {
  predicts outcome: category {repaid, default}.
  attribute housing: category {own, rent, free}.
  attribute debt: number.
  % the base rate
  start at -70 [repaid: 90, default: 10].
  s1: if late > 1 then +36.
  s2: if housing in {rent, free} and not late <= 0 then +44.
  s3: debt from 20 to 60 adds -20 to +40.  % flat outside
  s4: if housing = own then debt from 0 to 10 adds 0 to -5.
  every 20 points double the odds of default.
  decide default if score >= -24 otherwise repaid.
}
"""
ROWS = {
    "late": [2, 0, None, 0],
    "housing": ["rent", "own", None, "barge"],
    "debt": [21, 1, None, 1000],
}
DECIDE = "decide a if score >= 0 otherwise b."


@pytest.fixture
def model():
    return ScorecardModel.parse(TEXT)


def test_text_prints_as_written():
    assert str(parse_program(TEXT)) == TEXT


def test_points_round_halves_up_and_are_zero_for_a_missing_value(model):
    assert model.compute_points(ROWS).tolist() == [
        [-70, 36, 44, -18, 0],
        [-70, 0, 0, -20, 0],
        [-70, 0, 0, 0, 0],
        [-70, 0, 0, 40, 0],
    ]


def test_decision_names_the_rule_that_added_most_towards_it(model):
    decisions = model.decide(ROWS)
    assert decisions.prediction.tolist() == ["default", "repaid", "repaid", "repaid"]
    assert decisions.rule.tolist() == ["s2", "s3", "start", "start"]


def test_odds_double_at_the_stated_points():
    model = ScorecardModel.parse(
        f"scorecard s {{ x from -99 to 99 adds -99 to 99."
        f" every 20 points double the odds of a. {DECIDE} }}"
    )
    rows = {"x": [-20, 0, 40]}
    assert model.predict_proba(rows)[:, 0] == pytest.approx([1 / 3, 1 / 2, 4 / 5])
    assert model.decide(rows).confidence == pytest.approx([2 / 3, 1 / 2, 4 / 5])


def test_reasons_for_the_positive_class_are_what_raised_the_score(model):
    assert model.explain(ROWS)[0] == (
        "s2: housing in {rent, free} and not late <= 0 (+44); s1: late > 1 (+36)"
    )
    only_credits = ScorecardModel.parse(f"scorecard s {{ start at 5. if x > 1 then -9. {DECIDE} }}")
    assert only_credits.explain({"x": [0]}) == ["0 of -9 points for s1: x > 1"]


def test_a_slope_or_a_set_is_one_condition(model):
    assert [len(rule.conditions) for rule in model.rules_] == [0, 1, 2, 1, 2]


def test_proof_shows_the_sum_and_each_rule(model):
    model.add("observation ann { late = 2, housing = rent, debt = 21 }")
    proof = str(model.why("risk(ann, default)"))
    assert "score = -70 + 36 + 44 - 18 = -8 >= -24" in proof
    assert "s3: debt from 20 to 60 adds -20 to +40  [holds: adds -18" in proof
    assert "-8 >= -24 gives default" in str(model.why("risk(ann, repaid)"))


def test_first_order_slope_reads_the_largest_value():
    model = ScorecardModel.parse("""
        load(Train, W) :- car(Train, C), weight(C, W).
        scorecard s { load from 0 to 10 adds 0 to +10. if car(this, C) and open(C) then +100.
          each point is worth 0.1. }""")
    train = symml.parse_observation(
        "observation t { car(t, a), car(t, b), weight(a, 3), weight(b, 7), open(a), open(b) }"
    )
    assert model.predict([train]).tolist() == [10.7]


def test_keywords_remain_usable_as_names():
    text = """scorecard(a). start(b).
        scorecard s { every: start from 0 to 1 adds 0 to 1. each point is worth 1. }"""
    assert ScorecardModel.parse(text).predict({"start": [1]}).tolist() == [1]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ("if x > 1 then +5.", "has no `decide`"),
        (f"if x > 1 then +2.5. {DECIDE}", "whole number"),
        (f"x from 5 to 5 adds 0 to +9. {DECIDE}", "must increase"),
        (f"x from 1 to '2024-01-01' adds 0 to +9. {DECIDE}", "a number and a date"),
        (f"attribute x: category. x from 1 to 2 adds 0 to 9. {DECIDE}", "has no slope"),
        (f"attribute debt: number. dept from 1 to 2 adds 0 to 9. {DECIDE}", "did you mean debt"),
        (f"start at 1. start at 2. {DECIDE}", "stated twice"),
        (f"start: if x > 1 then +5. {DECIDE}", "name start is taken"),
        (f"every 20 points double the odds of b. {DECIDE}", "same class"),
        (f"every 0 points double the odds of a. {DECIDE}", "above 0"),
        (f"predicts y: number. {DECIDE}", "does not suit"),
        ("decide a if score >= 0 otherwise a.", "both outcomes"),
        ("decide a if score > 0 otherwise b.", "if score >= -24"),
        (f"if x > 1 then bad. {DECIDE}", "then +36"),
        (f"x from 1 to 2 adds 9. {DECIDE}", "adds 0 to +62"),
    ],
)
def test_mistake_has_a_located_error(items, message):
    with pytest.raises(LanguageError) as error:
        ScorecardModel.parse(f"scorecard s {{\n{items}\n}}")
    assert message.lower() in str(error.value).lower()
    assert error.value.span


def test_classifier_and_scorecard_are_not_confused():
    with pytest.raises(ModelError, match="there is no classifier"):
        symml.Classifier.parse(TEXT)
