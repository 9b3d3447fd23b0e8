import numpy as np
import pytest

import symml
from symml.errors import DataError

X = [[1], [2], [3], [4]]
DAYS = np.array(["2024-01-01"] * 2 + ["2024-02-01"] * 2, "datetime64[ns]")


@pytest.mark.parametrize(
    "y", [["a", "a", np.nan, "b"], np.array([1, 1, "NaT", 2], "datetime64[D]"), [1, None, 2, 2]]
)
def test_fit_rejects_missing_labels(y):
    with pytest.raises(DataError, match="missing"):
        symml.RuleList().fit(X, y)


@pytest.mark.parametrize(
    ("y", "texts"),
    [(DAYS, ["2024-01-01", "2024-02-01"]), (np.array([b"a", b"a", b"b", b"b"]), ["a", "b"])],
)
def test_date_and_bytes_labels_are_stored_as_text(y, texts):
    model = symml.DecisionTree().fit(X, y)
    assert model.model_.classes_.tolist() == texts
    assert (model.predict(X) == y).all()
    assert model.model_.score(X, y) == 1


@pytest.mark.parametrize("y", [DAYS, [1e300, 1e300, 0, 0]])
def test_regressor_rejects_dates_and_huge_targets(y):
    with pytest.raises(DataError, match="label"):
        symml.DecisionTreeRegressor().fit(X, y)


def test_model_score_matches_estimator_score():
    data = {"x": [1, 2, 3, 4], "y": list("aabb")}
    learner = symml.DecisionTree().fit(data, "y")
    for model in (learner, learner.model_):
        assert model.score(data | {"y": list("abbb")}, "y", [1, 5, 1, 1]) == 3 / 8
        with pytest.raises(DataError, match="weights"):
            model.score(data, "y", [1, 2])


def test_predict_before_fit_raises_model_error_and_not_fitted_error():
    from sklearn.exceptions import NotFittedError

    for error_class in (symml.errors.ModelError, NotFittedError):
        with pytest.raises(error_class, match="not fitted"):
            symml.RuleList().predict(X)


def test_class_weight_integer_keys_match_boolean_labels():
    model = symml.RuleList(class_weight={0: 1, 1: 9}).fit([[0]] * 4, [False] * 3 + [True])
    assert model.predict([[0]]).tolist() == [True]


def test_predict_rejects_named_columns_after_fit_without_names():
    model = symml.DecisionTree().fit(X, list("aabb"))
    assert model.predict([{"x0": 4}]).tolist() == ["b"]
    with pytest.raises(DataError, match="without names"):
        model.predict([{"age": 4}])


def test_tree_rules_have_no_contradictory_tests(reference_data):
    X, y = symml.read_data(reference_data / "tables" / "vote.arff")
    tree = symml.DecisionTree().fit(X, y)
    for rule in tree.rules_:
        missing_attributes = [t.attribute for t in rule.path if t.op == "missing" and not t.negated]
        assert not [
            t
            for t in rule.path
            if t.attribute in missing_attributes and t.op == "=" and not t.negated
        ]
    assert (tree.model_.predict(X) == tree.predict(X)).all()
