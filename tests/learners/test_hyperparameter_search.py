"""`Tune` uses sample weights in its search."""

import numpy as np
import pytest
from sklearn import metrics

import symml
from symml.measures.registry import Measure, Predictions


def test_tune_chooses_by_weighted_score():
    """The high-weight rows need a split that the more numerous low-weight rows contradict."""
    rng = np.random.default_rng(0)
    x, has_high_weight = rng.random(400), np.arange(400) < 100
    y = np.where(has_high_weight, x > 0.5, False)
    tune = symml.Tune(symml.DecisionTree(), {"max_depth": [0, 1]})
    assert tune.fit(x[:, None], y).best_params_ == {"max_depth": 0}
    assert tune.fit(x[:, None], y, 1 + 49 * has_high_weight).best_params_ == {"max_depth": 1}
    assert tune.fit(x[:, None], y, 1 * has_high_weight).results_[1][1] > 0.95


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("accuracy", metrics.accuracy_score),
        ("f1", metrics.f1_score),
        ("balanced_accuracy", metrics.balanced_accuracy_score),
        ("roc_auc", metrics.roc_auc_score),
        ("log_loss", metrics.log_loss),
    ],
)
def test_weighted_measure_equals_scikit_learn(name, reference):
    rng = np.random.default_rng(0)
    y_true, (probabilities, weights) = rng.integers(2, size=50), rng.random((2, 50))
    predictions = Predictions(
        y_true, 1 * (probabilities > 0.5), np.c_[1 - probabilities, probabilities]
    )
    measure = Measure(name, 2, positive=1)
    y_score = probabilities if measure.needs_probabilities else predictions.y_pred
    assert measure(predictions, weights) == pytest.approx(
        reference(y_true, y_score, sample_weight=weights)
    )
