"""Edge cases that the tree and rule list learners must both handle."""

import numpy as np
import pandas as pd
import pytest

import symml


@pytest.fixture(params=["tree", "rules"])
def learner(request):
    return symml.from_spec(request.param)


def test_fit_accepts_text_missing_values_and_three_classes_without_encoding(learner):
    X = pd.DataFrame({"home": ["rent", "own", "own"] * 8, "age": [30, 30, 60] * 7 + [30, 30, None]})
    y = ["a", "b", "c"] * 8
    assert learner.fit(X, y).predict(X[:3]).tolist() == ["a", "b", "c"]


def test_fit_learns_is_missing_condition(learner):
    X, y = {"x": [1, 2, None, None]}, list("aabb")
    assert "is missing" in str(learner.fit(X, y))
    assert learner.predict(X).tolist() == y


def test_fit_omits_split_whose_branches_predict_same_class(learner):
    assert str(learner.fit([[0], [0], [0], [1]], list("aaba"))) == "otherwise a [a: 3, b: 1]."


@pytest.mark.parametrize("copy_count", [1, 5])
def test_small_threshold_keeps_its_precision(learner, copy_count):
    learner.fit([[0.001], [0.002]] * copy_count, ["a", "b"] * copy_count)
    assert learner.rules_[0].body[0].values == (0.0015,)


def test_threshold_separates_adjacent_floats(learner):
    X, y = [[0.1], [np.nextafter(0.1, 1)]] * 3, [0, 1] * 3
    assert learner.fit(X, y).model_.score(X, y) == 1


def test_decide_returns_class_and_rule_for_unseen_category(learner):
    decisions = learner.fit({"c": list("aaabb")}, [1, 1, 1, 2, 2]).decide({"c": ["c"]})
    assert decisions.prediction[0] in (1, 2)
    assert decisions.rule[0] in [rule.name for rule in learner.rules_]


def test_fit_ignores_constant_and_identifier_columns(learner):
    X = {"k": [7] * 20, "name": [f"n{i}" for i in range(20)], "customer_id": range(20)}
    assert str(learner.fit(X, [0] * 8 + [1] * 12)) == "otherwise 1 [1: 12, 0: 8]."


@pytest.mark.parametrize("row_count", [1, 5])
def test_fit_accepts_one_class_or_one_row(learner, row_count):
    assert learner.fit([[i] for i in range(row_count)], ["a"] * row_count).predict(
        [[9]]
    ).tolist() == ["a"]


@pytest.mark.parametrize("column", ["length", "select", "Age", "age", "Größe (cm)", "if", "class"])
def test_save_and_export_preserve_reserved_and_non_ascii_names(learner, column, tmp_path):
    X = {name: ["x"] * 8 for name in ["Age", "age", "class"]} | {column: ["O'Neil", "01"] * 4}
    y = ["it's", "a, b"] * 4
    learner.fit(X, y).save(tmp_path / "m.kb")
    assert symml.load(tmp_path / "m.kb").predict(X).tolist() == y
    assert f'"{column}"' in symml.export(learner, "sql")


@pytest.mark.parametrize("labels", [["1", "2"], [1, 2], [False, True], ["true", "false"]])
def test_predict_preserves_label_type(learner, labels, tmp_path):
    X, y = [[0], [1]] * 3, labels * 3
    learner.fit(X, y).save(tmp_path / "m.kb")
    for model in (learner, symml.load(tmp_path / "m.kb")):
        assert [(type(p), p) for p in model.predict(X).tolist()] == [(type(p), p) for p in y]


def test_balanced_class_weight_recovers_rare_class(learner):
    rng = np.random.default_rng(0)
    X = rng.random((3000, 3))
    y = (X[:, 0] > 0.94) & (rng.random(3000) < 0.33)
    assert learner.set_params(class_weight="balanced").fit(X, y).predict(X)[y].mean() > 0.95


def test_fit_recovers_separable_rare_class_without_weights(learner):
    X = np.random.default_rng(0).random((3000, 3))
    y = (X[:, 0] > 0.9) & (X[:, 1] > 0.8)
    assert learner.fit(X, y).predict(X)[y].mean() > 0.95


def test_date_threshold_prints_as_date(learner):
    X = pd.DataFrame({"day": pd.to_datetime(["2024-03-01", "2024-03-05"] * 3)})
    assert "'2024-03-03'" in str(learner.fit(X, [0, 1] * 3))
