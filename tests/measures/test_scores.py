"""Metrics, splits and significance tests, compared with scikit-learn and scipy."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from symml.errors import DataError, ModelError
from symml.measures import scores, significance
from symml.measures.registry import Measure, Predictions
from symml.measures.splits import assign_groups, held_out_rows, split_rows, spread_order


def make_predictions(seed, n_classes):
    rng = np.random.default_rng(seed)
    y_true = np.r_[np.arange(n_classes), rng.integers(n_classes, size=60)]
    counts = rng.integers(1, 4, (len(y_true), n_classes)) + np.eye(n_classes)[y_true]
    predicted = counts.argmax(axis=1) % max(2, n_classes - seed % 2)  # a class may go unpredicted
    return Predictions(y_true, predicted, counts / counts.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("seed", range(4))
def test_class_measures_agree_with_scikit_learn(seed, n_classes):
    predictions = make_predictions(seed, n_classes)
    pair, probabilities = (predictions.y_true, predictions.y_pred), predictions.probabilities
    matrix = metrics.confusion_matrix(*pair)
    (tn, fp), (fn, tp) = metrics.multilabel_confusion_matrix(*pair)[1]
    expected = {
        "accuracy": metrics.accuracy_score(*pair),
        "balanced_accuracy": metrics.balanced_accuracy_score(*pair),
        "log_loss": metrics.log_loss(predictions.y_true, probabilities),
        "roc_auc": metrics.roc_auc_score(predictions.y_true == 1, probabilities[:, 1]),
        "fpr": fp / (fp + tn),
        "fnr": fn / (fn + tp),
    }
    for prefix, average in (("", None), ("macro_", "macro"), ("weighted_", "weighted")):
        for beta in (0.5, 1, 2):
            reference_values = metrics.precision_recall_fscore_support(
                *pair, beta=beta, average=average, zero_division=0
            )
            for name, value in zip(
                ("precision", "recall", f"f{beta}"), reference_values, strict=False
            ):
                expected[prefix + name] = value if average else value[1]
    assert {n: Measure(n, n_classes, 1)(predictions) for n in expected} == pytest.approx(expected)
    assert (scores.confusion(*pair, n_classes) == matrix).all()
    area = metrics.roc_auc_score(np.eye(n_classes)[predictions.y_true], probabilities)
    assert Measure("roc_auc", n_classes)(predictions) == pytest.approx(area)
    curve = metrics.roc_curve(
        predictions.y_true == 1, probabilities[:, 1], drop_intermediate=False
    )[:2]
    assert np.allclose(scores.roc_curve(predictions.y_true == 1, probabilities[:, 1]), curve)


def test_regression_measures_agree_with_scikit_learn():
    pair = np.random.default_rng(0).normal(size=(2, 50))
    reference_metrics = (
        metrics.root_mean_squared_error,
        metrics.mean_absolute_error,
        metrics.r2_score,
    )
    for name, reference_metric in zip(("rmse", "mae", "r2"), reference_metrics, strict=True):
        assert Measure(name)(Predictions(*pair)) == pytest.approx(reference_metric(*pair))


def test_log_loss_clips_zero_probability_like_scikit_learn():
    y_true, probabilities = np.array([0, 1]), np.array([[1.0, 0], [1, 0]])
    assert scores.log_loss(y_true, probabilities) == pytest.approx(
        metrics.log_loss(y_true, probabilities)
    )


def test_measure_rejects_unknown_name():
    with pytest.raises(ModelError, match="did you mean accuracy"):
        Measure("acuracy", 2)
    with pytest.raises(ModelError, match="for numbers"):
        Measure("f1")


@pytest.mark.parametrize("seed", range(3))
def test_statistics_agree_with_scipy(seed):
    a, b = np.random.default_rng(seed).normal(size=(2, 10))
    uncorrected = stats.ttest_rel(a, b)
    assert significance.paired_t(a, b, 0) == pytest.approx(uncorrected.pvalue)
    corrected = abs(uncorrected.statistic) * np.sqrt(0.1 / (0.1 + 1 / 9))
    assert significance.paired_t(a, b) == pytest.approx(2 * stats.t.sf(corrected, 9))
    assert (a - b).mean() + significance.margin(a - b) == pytest.approx(
        uncorrected.confidence_interval().high
    )
    assert significance.wilcoxon(a, b) == stats.wilcoxon(a, b).pvalue
    assert significance.kolmogorov_smirnov(a, b) == stats.ks_2samp(a, b).pvalue
    wilson = stats.binomtest(7 + seed, 20).proportion_ci(method="wilson")
    assert significance.proportion_interval((7 + seed) / 20, 20) == pytest.approx(tuple(wilson))
    assert significance.paired_t(a, a) == significance.wilcoxon(a, a) == 1


def test_holm_adjusts_p_values_monotonically():
    assert significance.holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_repeated_folds_cover_each_row_once_and_are_stratified():
    strata = np.repeat([0, 1], [80, 20])
    test_sets = held_out_rows(strata, 10, repeats=2)
    assert (
        sorted(np.concatenate(test_sets[:10]))
        == sorted(np.concatenate(test_sets[10:]))
        == [*range(100)]
    )
    assert {strata[test].sum() for test in test_sets} == {2}
    assert set(test_sets[0]) != set(test_sets[10])
    assert [len(test) for test in held_out_rows(strata, "loo")] == [1] * 100


@pytest.mark.parametrize("seed", range(5))
def test_assign_groups_splits_no_group_and_fills_every_fold(seed):
    rng = np.random.default_rng(seed)
    groups = np.r_[np.arange(12), rng.integers(12, size=90)]
    strata = groups % 3
    for n_folds in (4, 12):
        folds = assign_groups(strata, groups, n_folds, seed)
        assert len(set(zip(groups, folds, strict=True))) == 12
        assert len(set(folds)) == n_folds
    train, test = split_rows(strata, (2, 1), seed, groups)
    assert not set(groups[train]) & set(groups[test])


def test_three_way_splits_and_prefixes_keep_the_class_balance():
    strata = np.repeat([0, 1], [900, 100])
    parts = split_rows(strata, (60, 20, 20))
    assert [strata[part].sum() for part in parts] == pytest.approx([60, 20, 20], abs=1)
    assert sorted(np.concatenate(parts)) == [*range(1000)]
    assert strata[spread_order(strata)[:50]].sum() == pytest.approx(5, abs=1)


@pytest.mark.parametrize("cv", [0, 1, 2.5, -3, 11, "ten", 0.001, float("nan")])
def test_held_out_rows_rejects_invalid_cv(cv):
    with pytest.raises(DataError):
        held_out_rows(np.zeros(10, int), cv)
