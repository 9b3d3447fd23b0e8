"""Ranking, calibration and cost measures, and splits by time, compared with their references."""

from itertools import permutations

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.model_selection import TimeSeriesSplit

from symml.errors import DataError, ModelError
from symml.measures.registry import Measure, Predictions
from symml.measures.splits import find_earlier_rows, split_by_time


def make_predictions(seed, class_count, row_count=80):
    rng = np.random.default_rng(seed)
    y_true = np.r_[np.arange(class_count), rng.integers(class_count, size=row_count - class_count)]
    counts = rng.integers(1, 4, (row_count, class_count)) + np.eye(class_count)[y_true]
    return Predictions(y_true, counts.argmax(axis=1), counts / counts.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("seed", range(3))
def test_measures_agree_with_scikit_learn_and_scipy(seed, class_count):
    predictions = make_predictions(seed, class_count)
    weights = np.random.default_rng(seed).integers(0, 4, 80)
    is_positive, scores = predictions.y_true == 1, predictions.probabilities[:, 1]
    is_flagged = predictions.y_pred == 1
    row_costs = 7.5 * (is_positive & ~is_flagged) + 2 * (is_flagged & ~is_positive)
    samples = [np.repeat(scores[mask], weights[mask]) for mask in (is_positive, ~is_positive)]
    expected = {
        "average_precision": metrics.average_precision_score(
            is_positive, scores, sample_weight=weights
        ),
        "brier": metrics.brier_score_loss(
            predictions.y_true, predictions.probabilities, sample_weight=weights
        ),
        "ks": stats.ks_2samp(*samples, method="asymp").statistic,
        "cost_7.5_to_2": np.average(row_costs, weights=weights),
    }
    actual = {name: Measure(name, class_count, 1)(predictions, weights) for name in expected}
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_precision_at_k_is_the_mean_over_all_orders_of_tied_rows(seed):
    predictions = make_predictions(seed, 2, row_count=6)
    orders = np.array(list(permutations(range(6))))
    ranks = np.argsort(-predictions.probabilities[orders, 1], axis=1, kind="stable")
    labels = np.take_along_axis(predictions.y_true[orders], ranks, axis=1)
    for name, k in {"1": 1, "2": 2, "50%": 3, "99": 6}.items():
        expected = labels[:, :k].mean()
        assert Measure(f"precision_at_{name}", 2, 1)(predictions) == pytest.approx(expected)
        lift = Measure(f"lift_at_{name}", 2, 1)(predictions)
        assert lift == pytest.approx(expected / labels.mean())


def test_lower_is_better_only_for_losses():
    names = ["brier", "cost_5_to_1", "average_precision", "ks", "lift_at_10%", "precision_at_5"]
    assert [Measure(name, 2).sign for name in names] == [-1, -1, 1, 1, 1, 1]


@pytest.mark.parametrize("name", ["lift_at_0", "precision_at_0.0%", "cost", "lift"])
def test_incomplete_measure_name_is_rejected(name):
    with pytest.raises(ModelError, match="there is no measure"):
        Measure(name, 2)


def test_time_folds_agree_with_scikit_learn():
    times = np.random.default_rng(0).permutation(60)
    actual = [
        (sorted(times[find_earlier_rows(times, fold)]), sorted(times[fold]))
        for fold in split_by_time(times, 4)
    ]
    assert actual == [(list(train), list(test)) for train, test in TimeSeriesSplit(4).split(times)]


def test_equal_times_are_never_separated():
    times = np.repeat([5, 1, 9], [10, 70, 20])
    assert [set(times[fold]) for fold in split_by_time(times, 10)] == [{5}, {9}]
    assert [set(times[fold]) for fold in split_by_time(times, 0.3)] == [{5, 9}]


@pytest.mark.parametrize("times, cv", [([1] * 9, 2), (range(9), "loo"), (range(9), 1), ([1, 2], 5)])
def test_impossible_time_split_is_rejected(times, cv):
    with pytest.raises(DataError, match="by time"):
        split_by_time(np.array(times), cv)
