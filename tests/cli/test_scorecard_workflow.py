"""Scorecards in the commands and meta-estimators that take any model."""

import csv

import numpy as np
import pytest

import symml
from symml.cli import run
from symml.errors import LanguageError

LATE = [0] * 150 + [1] * 50
OUTCOME = ["repaid"] * 145 + ["default"] * 30 + ["repaid"] * 25


def test_sample_reaches_every_rule_of_a_scorecard(examples):
    model = symml.load(examples / "loan_scorecard.kb")
    table = symml.sample(model, 500)
    assert model.score(table, [table.row(i)["outcome"] for i in range(len(table))]) == 1
    assert model.compute_points(table)[:, [1, 2, 3, 5]].any(axis=0).all()


@pytest.mark.parametrize(
    ("learner", "expected"),
    [
        ("scorecard", "late is 1 (+92)"),
        ("tune(scorecard)", "late is 1 (+92)"),
        ("rules(rules_for=default, class_weight=balanced)", "late"),
    ],
)
def test_archived_pipeline_gives_reasons(tmp_path, learner, expected):
    model = symml.from_spec(f"pipeline(impute, {learner})")
    model.fit({"late": LATE}, OUTCOME)
    model.save(tmp_path / "m.npz")
    (tmp_path / "rows.csv").write_text("id,late\na,1\nb,\nc,0.25\n")
    paths = [str(tmp_path / name) for name in ("m.npz", "rows.csv", "out.csv")]
    assert run(["predict", *paths[:2], "--reason", "-o", paths[2]]) == 0
    with open(paths[2]) as file:
        reasons = [row["reason"] for row in csv.DictReader(file)]
    assert expected in reasons[0]
    assert reasons[0] != reasons[1] == reasons[2]


@pytest.mark.parametrize("to", ["sql", "python"])
@pytest.mark.parametrize("estimator", [symml.Scorecard, symml.ScorecardRegressor, symml.RuleList])
def test_model_without_rules_is_verified(estimator, to):
    model = estimator().fit({"x": [0, 0, 1, 1] * 5}, [0, 1] * 10)
    results = symml.verify(model, to)
    assert results
    assert not any(result.mismatches for result in results)


def test_tune_keeps_rules_that_rank_a_rare_class():
    y = np.array([0] * 147 + [1] * 18 + [0] * 35)  # no threshold beats the majority's accuracy
    X = {"late": LATE, "row": range(200)}
    model = symml.from_spec("tune(scorecard(exclude=[row]), max_conditions=[0, 1])").fit(X, y)
    assert (model.measure_.name, model.best_params_) == ("roc_auc", {"max_conditions": 1})


@pytest.mark.parametrize("path", ["old.kb", "../models/old.kb"])
def test_unquoted_path_in_spec_is_named(path):
    with pytest.raises(LanguageError, match=f'quote it, as in "{path}"'):
        symml.from_spec(f"scorecard(pinned={path}, max_conditions=4)")


def test_differently_coded_labels_are_reported_and_not_counted(tmp_path, capsys):
    model_path, data_path = tmp_path / "m.kb", tmp_path / "rows.csv"
    symml.Scorecard().fit({"late": LATE, "outcome": OUTCOME}, "outcome").save(model_path)
    saved_text = model_path.read_text()
    data_path.write_text("late,outcome\n" + "0,0\n" * 9 + "1,1\n")
    assert run(["score", str(model_path), str(data_path)]) == 0
    assert "no true value is a class of the model" in capsys.readouterr().err
    assert run(["check", str(model_path), "--data", str(data_path), "--write"]) == 2
    assert model_path.read_text() == saved_text
