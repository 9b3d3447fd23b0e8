"""An uninformative column must not affect predictions or be stored in the model."""

import numpy as np
import pytest

import symml
from symml.errors import DataError
from symml.logic.program import Observation

X = {"x": np.linspace(-1, 1, 60)}
Y = (X["x"] > 0).astype(int)


@pytest.mark.parametrize("name", ["SVM", "NeuralNetwork"])
@pytest.mark.parametrize("training_value", [np.nan, 7.0])
def test_constant_training_column_does_not_affect_predictions(name, training_value):
    X_train, X_test = (X | {"c": np.full(60, value)} for value in (training_value, 5000.0))
    model = getattr(symml, name)().fit(X_train, Y)
    assert model.predict_proba(X_test) == pytest.approx(model.predict_proba(X_train))
    assert model.score(X_test, Y) > 0.9 and len(model.explain(X_test)) == 60


@pytest.mark.parametrize("name", ["SVM", "NeuralNetwork"])
def test_fit_on_empty_columns_predicts_majority_class(name):
    empty = {"c": np.full(9, np.nan)}
    assert set(getattr(symml, name)().fit(empty, list("aaaaaaaab")).predict(empty)) == {"a"}


def test_naive_bayes_omits_identifier_values():
    named = X | {"name": [f"Person{k}" for k in range(60)]}
    model = symml.NaiveBayes().fit(named, Y).partial_fit(named, Y)
    assert "Person" not in str(model) and model.score(X, Y) == 1


def test_hmm_predict_rejects_observations():
    with pytest.raises(DataError, match="not observations"):
        symml.HMM().fit([list("abab")]).predict([Observation("it", ())])
