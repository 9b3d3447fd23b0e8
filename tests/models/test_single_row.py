"""The prediction for one row equals that of the vectorized predictor for the same row."""

from datetime import date, timedelta

import numpy as np
import pytest

import symml
from symml.errors import DataError

ROW_COUNT = 600


def generate_rows(seed):
    generator = np.random.default_rng(seed)
    rows = [
        {
            "Amount": generator.normal(),
            "count": int(generator.integers(9)),
            "region": str(generator.choice(list("abcdefgh"))),
            "member": bool(generator.integers(2)),
            "opened": date(2020, 1, 1) + timedelta(int(generator.integers(900))),
            "constant": 1.5,
        }
        for _ in range(ROW_COUNT)
    ]
    targets = [
        row["Amount"] * (1 + row["member"])
        + row["count"] / 4
        + 2 * (row["region"] in "adg")
        + (row["opened"] - date(2021, 1, 1)).days / 300
        for row in rows
    ]
    for row in rows:
        for header in row:
            if generator.random() < 0.05:
                row[header] = None
    return rows, np.array(targets)


def load_copy(estimator, tmp_path):
    estimator.save(tmp_path / "model.kb")
    return symml.load(tmp_path / "model.kb")


@pytest.mark.parametrize(
    "learner",
    [symml.RuleList, symml.DecisionTree, symml.Scorecard, symml.ScorecardRegressor],
)
def test_one_row_agrees_with_many(learner, tmp_path):
    rows, targets = generate_rows(0)
    estimator = learner()
    estimator.fit(rows, targets if estimator.regression else np.where(targets > 2, "high", "low"))
    assert len(estimator.rules_) > 4
    new_rows = generate_rows(1)[0][:150]
    new_rows += [row | {"region": "unseen"} for row in new_rows[:10]]
    new_rows += [row | {"Amount": np.nan} for row in new_rows[:10]]
    for model in (estimator, load_copy(estimator, tmp_path)):
        assert [model.predict(row).item() for row in new_rows] == model.predict(new_rows).tolist()
        assert [model.explain(row)[0] for row in new_rows] == model.explain(new_rows)


def test_one_row_skips_only_rules_that_share_the_failed_test():
    generator = np.random.default_rng(0)
    tests = ["a > 0", "not a > 0", "b <= 1", "b is missing", "c != x", "c in {x, y}"]
    rows = [{"a": a, "b": b, "c": c} for a in (0, 1, None) for b in (1, 2, None) for c in "xyz"]
    for _ in range(25):
        bodies = sorted(
            " and ".join(generator.choice(tests, generator.integers(1, 4))) for _ in range(12)
        )
        rules = "".join(f"if {body} then {index}. " for index, body in enumerate(bodies[::-1]))
        model = symml.Classifier.parse(
            "classifier label { attribute a: number. attribute b: number. "
            f"attribute c: category {{x, y, z}}. {rules} otherwise 99. }}"
        )
        assert [model.predict(row).item() for row in rows] == model.predict(rows).tolist()


def test_refitted_estimator_predicts_one_row_with_its_new_rules():
    columns = {"a": [0.5, 1.5] * 20, "b": [0.5, 0.5, 1.5, 1.5] * 10}
    estimator, row = symml.RuleList(), {"a": 1.5, "b": 0.5}
    assert estimator.fit(columns, ["no", "yes"] * 20).predict(row) == "yes"
    assert estimator.fit(columns, ["no", "no", "yes", "yes"] * 10).predict(row) == "no"


def test_fitted_and_loaded_models_validate_only_tested_columns(tmp_path):
    columns = {"amount": [0.5, 1.5] * 20, "other": [0.5, 0.5, 1.5, 1.5] * 10}
    estimator = symml.DecisionTree().fit(columns, ["no", "yes"] * 20)
    for model in (estimator, load_copy(estimator, tmp_path)):
        assert model.predict({"amount": 1.5, "other": "text"}) == "yes"
        assert model.predict({"amount": [1.5, 0.5]}).tolist() == ["yes", "no"]
        for row in ({"amount": "text", "other": 1}, {"amount": None, "amuont": 1.5}):
            with pytest.raises(DataError):
                model.predict(row)
