"""The scores of `learn`, `score` and `compare` for a rare class, by group and in time order."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import symml
from symml.errors import DataError


@pytest.fixture
def claims(tmp_path):
    rng = np.random.default_rng(0)
    amounts = rng.normal(size=400).round(3)
    frame = pl.DataFrame(
        {
            "filed": (np.datetime64("2024-01-01") + rng.permutation(400)).astype(str),
            "region": rng.choice(["north", "south", None], 400).tolist(),
            "amount": amounts,
            "outcome": np.where(amounts + rng.normal(size=400) > 1.7, "fraud", "valid"),
        }
    )
    frame.write_csv(tmp_path / "claims.csv")
    return frame


def test_commands_lead_with_auc_for_a_rare_class(run_symml, claims):
    learned = run_symml("learn", "claims.csv", "--with", "naive_bayes", "--cv", 3, "-o", "m.npz")
    result = symml.cross_validate(
        "naive_bayes", *symml.read_data("claims.csv"), 3, measure="roc_auc"
    )
    assert f"\n\n3-fold cross-validated AUC: {result.score:.3f} (" in learned
    assert run_symml("score", "m.npz", "claims.csv").startswith("AUC: ")
    compared = run_symml("compare", "claims.csv", "--with", "naive_bayes", "--cv", 3)
    assert f"roc_auc {result.score:.3f}" in compared


def test_group_scores_agree_with_scikit_learn(run_symml, claims):
    model = symml.NaiveBayes().fit(claims["amount", "outcome"], "outcome")
    model.save("m.npz")
    output = run_symml("score", "m.npz", "claims.csv", "--by", "region", "--format", "json")
    groups = {group["group"]: group for group in json.loads(output)["groups"]}
    assert set(groups) == {"north", "south", "(missing)"}
    for (region,), rows in claims.group_by("region"):
        group, is_fraud = groups[region or "(missing)"], rows["outcome"] == "fraud"
        expected = {
            "rows": len(rows),
            "positive_rate": is_fraud.mean(),
            "roc_auc": metrics.roc_auc_score(is_fraud, model.predict_proba(rows)[:, 0]),
            "recall": metrics.recall_score(is_fraud, model.predict(rows) == "fraud"),
        }
        assert {name: group[name] for name in expected} == pytest.approx(expected)
    assert "no column area" in run_symml("score", "m.npz", "claims.csv", "--by", "area", status=2)


def test_numeric_group_column_is_divided_into_ranges():
    X = {"x": np.arange(100)}
    scores = symml.score_model(symml.LinearRegression().fit(X, X["x"]), X, X["x"], by="x")
    assert [(group["group"], group["mean"]) for group in scores["groups"]] == [
        (f"{start} to {start + 19}", start + 9.5) for start in range(0, 100, 20)
    ]


def test_time_split_never_trains_on_later_rows(run_symml):
    days = np.random.default_rng(0).permutation(90)
    frame = pl.DataFrame({"day": days, "constant": 1, "price": days + 0.5})
    result = symml.cross_validate("linear", frame, "price", 2, times="day", measure="mae")
    assert result.scores.tolist() == pytest.approx([45 - 15, 75 - 30])  # the periods' mean prices
    frame.write_csv("prices.csv")
    arguments = "prices.csv", "--with", "linear", "--cv", 2, "--time-split", "day"
    assert "MAE 37.5," in run_symml("learn", *arguments)
    assert "37.5 " in run_symml("compare", *arguments, "--measure", "mae")


def test_split_writes_periods_in_order(run_symml, claims):
    run_symml("split", "claims.csv", "--time-split", "filed", "-o", "a.csv", "-o", "b.csv")
    earlier, later = pl.read_csv("a.csv"), pl.read_csv("b.csv")
    assert (len(earlier), len(later)) == (280, 120)
    assert earlier["filed"].max() < later["filed"].min()
    plan = symml.cross_validate("naive_bayes", claims, "outcome", 0.3, times="filed").plan
    assert claims[plan.test_indices[0]].equals(later)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"times": "region"}, "region has categories"),
        ({"times": [None, *range(399)]}, "missing in 1 rows"),
        ({"times": [1, 2]}, "400 rows, but 2 times"),
        ({"times": "filed", "groups": "region"}, "both by time and by group"),
    ],
)
def test_invalid_times_are_rejected(claims, arguments, message):
    with pytest.raises(DataError, match=message):
        symml.cross_validate("naive_bayes", claims, "outcome", **arguments)


def test_trade_off_of_a_scorecard_is_in_auc_or_r2(run_symml, claims):
    header = run_symml("tradeoff", "claims.csv", "--cv", 2, "--format", "csv", "-o", "t.svg")
    assert header.startswith("max_conditions,rules,conditions,training_auc,auc\n")
    X = claims["amount", "outcome"]
    _, point = symml.trade_off(X, "outcome", sizes=[1], cv=2)
    model = symml.Scorecard(max_conditions=1, simplicity=0.4).fit(X, "outcome")
    expected = metrics.roc_auc_score(X["outcome"] == "fraud", model.compute_scores(X))
    assert (point.conditions, point.training_auc) == (1, pytest.approx(expected))
    assert symml.trade_off(X, "amount", sizes=[1], cv=2)[1].r2 > 0.1
