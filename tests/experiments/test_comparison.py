import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.model_selection import cross_validate
from sklearn.naive_bayes import GaussianNB

import symml
from symml.errors import SymmlError
from symml.experiments import checkpoint, runner
from symml.experiments.learner_selection import resolve_learners
from symml.experiments.survey import Survey
from symml.review.reports.experiment_report import comparison_html


def make_noisy_dataset(seed, n=120):
    """Return `(X, y)` with two equally informative features."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    return y[:, None] + rng.normal(size=(n, 2)), y


def test_cross_validate_matches_scikit_learn_on_same_folds():
    X, y = make_noisy_dataset(0)
    result = symml.cross_validate(GaussianNB(), X, y, 5, repeats=2, positive=1)
    folds = [(np.setdiff1d(np.arange(len(y)), test), test) for test in result.plan.test_indices]
    names = ["accuracy", "f1", "roc_auc", "balanced_accuracy"]
    reference = cross_validate(GaussianNB(), X, y, cv=folds, scoring=names)
    assert result.scores == pytest.approx(reference["test_accuracy"])
    assert [result.measures[n] for n in names] == pytest.approx(
        [reference[f"test_{n}"].mean() for n in names]
    )


def test_cross_validate_scores_feature_selection_on_noise_at_chance():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 1000)), np.arange(100) % 2
    spec = "pipeline(select(10), tune(tree, max_depth=[2, 4], cv=3))"
    result = symml.cross_validate(spec, X, y, 5)
    assert result.interval[0] < 0.5 < result.interval[1] and result.score < 0.6
    leaked = symml.Select(10).fit_transform(X, y)
    assert symml.cross_validate(GaussianNB(), leaked, y, 5).score > 0.65


def test_compare_limits_false_positive_rate():
    learners = {f"x{j}": symml.DecisionTree(max_depth=2, exclude=[f"x{j}"]) for j in (0, 1)}
    comparisons = [
        symml.compare(
            learners, dict(zip(learners, X.T, strict=True)), y, probabilities=False, n_jobs=1
        )
        for X, y in map(make_noisy_dataset, range(60))
    ]
    assert (
        np.mean([comparison.get_p_value("x0", "x1") < 0.05 for comparison in comparisons]) <= 0.05
    )


def test_compare_detects_difference_and_isolates_failure(penguins):
    comparison = symml.compare(
        ["tree(max_depth=1)", "tree", "pipeline(drop(nope), tree)"], *penguins
    )
    assert [result.name for result in comparison.ranking] == [
        "tree",
        "tree(max_depth=1)",
        "baseline (majority)",
    ]
    assert comparison.get_p_value("tree", "tree(max_depth=1)") < 0.001
    assert "no column nope" in comparison.failures[0].error
    assert comparison.baseline.score == pytest.approx(152 / 344, abs=0.001)
    assert comparison.verdict[-1].startswith("Use tree:")


def test_verdict_reports_interpretability_cost_and_no_signal():
    X = np.random.default_rng(0).normal(size=(400, 6))
    comparison = symml.compare(
        {"bayes": GaussianNB(), "stump": "tree(max_depth=1)"}, X, X.sum(1) > 0
    )
    cost = 100 * (comparison["bayes"].score - comparison["stump"].score)
    assert f"Readability costs {cost:.1f} points of accuracy" in comparison.verdict[-2]
    assert symml.compare(["tree"], X, np.arange(400) % 2).verdict[0].startswith("No learner is")


def test_cross_validate_groups_prevent_subject_leakage():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(60), 5)
    X = {"person": person, "height": rng.random(60)[person] + rng.random(300) / 1e6}
    y = person % 2
    assert symml.cross_validate("pipeline(drop(person), knn(1))", X, y).score > 0.85
    assert symml.cross_validate("tune(tree)", X, y, 5, groups="person").score < 0.7


@pytest.mark.parametrize("cv", ["loo", 0.3, 4])
def test_interval_contains_score_for_each_cv(cv):
    X, y = make_noisy_dataset(1, 60)
    for measure, labels in (("f1", y), ("r2", X[:, 0] * 2)):
        result = symml.cross_validate("tree", X, labels, cv, measure=measure)
        assert -np.inf < result.interval[0] < result.score < result.interval[1] <= 1
        assert len(result.pooled_predictions.y_true) == (18 if cv == 0.3 else 60)


def test_interval_of_perfect_score_has_wilson_bound():
    y = np.arange(20) % 2
    assert symml.cross_validate("tree", y[:, None], y, 4).interval == pytest.approx(
        (0.839, 1), abs=1e-3
    )


def test_compare_scores_class_with_fewer_rows_than_folds():
    y = np.arange(200) < 5
    comparison = symml.compare(["rules"], 1.0 * y[:, None], y)
    effective_lower_bound = 0.835  # the Wilson bound for 4 / (1/5 + 1/195) rows
    assert comparison["rules"].interval[0] == pytest.approx(effective_lower_bound, abs=1e-3)
    assert comparison["rules"].measures["precision"] == 1  # although half the folds lack the class
    assert comparison.baseline.measures["balanced_accuracy"] == 0.5


def test_baseline_scores_at_chance_under_leave_one_out():
    X, y = np.random.default_rng(0).normal(size=(40, 2)), np.arange(40) % 2
    comparison = symml.compare([GaussianNB()], X, y, "loo", n_jobs=1)
    assert comparison.baseline.score == 0.5 and comparison.verdict[0].startswith("No learner is")


def test_p_value_is_bounded_by_sign_test():
    y = np.arange(6) % 2
    comparison = symml.compare(["tree"], y[:, None], y, test=(y[:, None], y))
    assert (comparison["tree"].score, comparison.get_p_value("tree", comparison.baseline.name)) == (
        1,
        0.25,
    )


def test_noise_curve_does_not_leak_row_counter():
    X, y = {"id": np.arange(100), "x": np.ones(100)}, np.arange(100) < 50
    assert symml.noise_curve("tree", X, y, [0.2], on="cells").results["tree"][0].score == 0.5


def test_compare_accepts_unseen_class_in_test_set():
    X, test = {"x": [1, 2, 8, 9]}, ({"x": [1, 9, 5]}, ["a", "b", "c"])
    comparison = symml.compare(["tree"], X, list("aabb"), test=test)
    assert comparison["tree"].confusion.tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 0]]


def test_resolve_learners_selects_defaults_for_data():
    rng = np.random.default_rng(0)
    assert "linear" in resolve_learners(None, rng.random((50, 2)), rng.random(50))[1]
    assert "svm" not in resolve_learners(None, rng.random((6000, 1)), np.arange(6000) % 2)[1]
    assert (
        "tree(class_weight=balanced)"
        in resolve_learners(None, rng.random((99, 1)), np.arange(99) < 5)[1]
    )
    texts = {"note": [f"one two three {'x' * k}" for k in range(1, 31)]}
    assert "pipeline(words(note), rules)" in resolve_learners(None, texts, np.arange(30) % 2)[1]


def test_integer_target_is_numeric_and_regressor_rejects_classes():
    X = np.random.default_rng(0).normal(size=(100, 1))
    prices = (100 * X[:, 0]).round().astype(int)
    assert symml.cross_validate("linear", X, prices, 3, random_state=None).score < 0.5
    assert "predicts numbers" in symml.compare(["linear"], X, np.sign(prices), 3).failures[0].error


def test_compare_resumes_after_interrupt_and_deletes_journal(penguins, monkeypatch, tmp_path):
    monkeypatch.setattr(checkpoint, "open_cache_directory", lambda: tmp_path)
    uninterrupted = symml.compare(["tree"], *penguins)
    original_function = runner.run_trial
    calls = []

    def interrupt_thirteenth_trial(*args):
        calls.append(1)
        if len(calls) == 13:
            raise KeyboardInterrupt
        return original_function(*args)

    monkeypatch.setattr(runner, "run_trial", interrupt_thirteenth_trial)
    with pytest.raises(KeyboardInterrupt):
        symml.compare(["tree"], *penguins, n_jobs=1)
    [path] = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    resumed = symml.compare(["tree"], *penguins, n_jobs=1)
    assert len(calls) == 13 + 9
    assert resumed["tree"].measures == uninterrupted["tree"].measures
    assert not any(tmp_path.iterdir())


def test_survey_ranks_learners_over_datasets():
    datasets = [np.random.default_rng(seed).random((80, 2)) for seed in range(7)]
    learners = ["tree(max_depth=1)", "tree"]
    survey = Survey([symml.compare(learners, X, (X > 0.4).all(axis=1), 3) for X in datasets])
    assert survey.to_rows()[1] == {"learner": "tree(max_depth=1)", "mean_rank": 2, "p": 2 / 2**7}
    assert "more than chance explains" in survey.verdict[1]


def test_curves_rise_with_rows_and_fall_with_noise(penguins):
    few, many = symml.learning_curve("tree", *penguins, sizes=[9, 200]).results["tree"]
    assert len(few.plan.build_split(0)[0]) == 9 and few.score < many.score
    for on in ("labels", "cells"):
        clean, noisy = symml.noise_curve("tree", *penguins, np.r_[0, 0.7], on=on).results["tree"]
        assert noisy.score < clean.score - 0.03
        assert (noisy.pooled_predictions.y_true == clean.pooled_predictions.y_true).all()


def test_comparison_html_has_three_plots_and_escapes_text():
    X, y = make_noisy_dataset(0)
    labels, learners = np.array(["<script>", "b&w"])[y], {"<i>": "tree"}
    comparison = symml.compare(learners, X, labels, name="<b>")
    page = comparison_html(comparison, [symml.learning_curve(learners, X, labels, repeats=2)])
    assert page.count("<svg") == 3
    assert not any(tag in page for tag in ("<script>", "<i>", "<b>"))


@pytest.mark.parametrize(
    ("learner", "labels", "cv", "message"),
    [
        ("tree", 20, 2, "40 rows"),
        ("tree", 40, 0.3, "holdout"),
        ("kmeans", 40, 2, "finds clusters"),
        ("scale", 40, 2, "does not predict"),
    ],
)
def test_cross_predict_rejects_invalid_arguments(learner, labels, cv, message):
    with pytest.raises(SymmlError, match=message):
        symml.cross_predict(learner, np.arange(40.0)[:, None], np.arange(labels) % 2, cv)


def test_cross_predict_accepts_sparse_matrix():
    y = np.repeat([0, 1], 20)
    X = (np.arange(40.0) + 100 * y)[:, None]
    assert symml.cross_predict("svm", csr_array(X), y, 4).tolist() == y.tolist()


def test_cross_predict_accepts_scikit_learn_estimator():
    X = np.arange(40.0)[:, None]
    neighbours = pytest.importorskip("sklearn.neighbors")
    sklearn_predictions = symml.cross_predict(
        neighbours.KNeighborsClassifier(1), X**2, X[:, 0] > 19
    )
    assert (
        sklearn_predictions.tolist()
        == symml.cross_predict(symml.KNN(1), X**2, X[:, 0] > 19).tolist()
    )


def test_distil_rejects_transformer():
    X = np.arange(40.0)[:, None]
    with pytest.raises(symml.SymmlError, match="does not predict"):
        symml.distil(symml.KNN(1).fit(X, X[:, 0] > 19), X, "scale")
