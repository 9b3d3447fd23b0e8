"""Copied rows, row counters and numeric targets must not produce misleading scores."""

import numpy as np
import polars as pl
import pytest
from sklearn.neighbors import KNeighborsClassifier

import symml
from symml.cli import run
from symml.data.frames import as_table
from symml.errors import ModelError
from symml.preparation.duplicate_rows import find_copy_groups
from symml.preparation.row_counters import find_row_counters

NEAREST_NEIGHBOR_SPEC = "knn(n_neighbors=1)"


def make_copies(copy_count=3):
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.arange(300).repeat(copy_count))
    return rng.random((300, 5))[rows], rng.integers(2, size=300)[rows]


def make_sorted_file(header="record"):
    noise = np.random.default_rng(0).normal(size=300)
    return {header: np.arange(300) + 1001, "noise": noise}, np.arange(300) // 150


@pytest.mark.parametrize("cv", [10, 0.3, "loo"])
def test_cross_validate_keeps_copies_together(cv):
    assert symml.cross_validate(NEAREST_NEIGHBOR_SPEC, *make_copies(), cv).score < 0.62


def test_other_splitters_keep_copies_together():
    X, y = make_copies()
    assert (symml.cross_predict(NEAREST_NEIGHBOR_SPEC, X, y) == y).mean() < 0.6
    assert (
        symml.learning_curve(NEAREST_NEIGHBOR_SPEC, X, y, repeats=2)
        .results[NEAREST_NEIGHBOR_SPEC][-1]
        .score
        < 0.62
    )
    tuned = symml.from_spec("tune(knn, n_neighbors=[1, 3])").fit(X, y)
    assert max(score for _, score in tuned.results_) < 0.6
    assert symml.RandomForest(oob_score=True).fit(X, y).oob_score_ < 0.6
    assert symml.distil(symml.KNN(1).fit(X, y), X, NEAREST_NEIGHBOR_SPEC).fidelity_ < 0.65
    assert (
        symml.from_spec(f"stacking([{NEAREST_NEIGHBOR_SPEC}])").fit(X, y).predict_proba(X).max()
        < 0.65
    )
    assert symml.SVM(gamma=50, probability=True).fit(X, y).predict_proba(X).max() < 0.95
    assert len(symml.DecisionTree(pruning="validation").fit(X, y).rules_) < 40


@pytest.mark.parametrize("identifiers", [np.arange(900), [f"P{i}" for i in range(900)]])
def test_find_copy_groups_ignores_identifiers(identifiers):
    X, y = make_copies()
    table = as_table({"patient": identifiers, "a": X[:, 0], "b": X[:, 1]})
    assert np.bincount(find_copy_groups(table, y)).tolist() == [3] * 300


@pytest.mark.parametrize("copy_count", [2, 3, 20])
def test_find_copy_groups_finds_copies_of_categorical_rows(copy_count):
    rng = np.random.default_rng(0)
    X, y = rng.choice(list("abcde"), (200, 9)), rng.integers(2, size=200)
    groups = find_copy_groups(as_table(np.tile(X, (copy_count, 1))), np.tile(y, copy_count))
    assert np.bincount(groups).tolist() == [copy_count] * 200


@pytest.mark.parametrize("column_count", [2, 5, 10])
def test_find_copy_groups_accepts_natural_repeats(column_count):
    X = np.random.default_rng(0).choice(["n", "y"], (500, column_count))
    assert find_copy_groups(as_table(X), (X[:, 0] == "y") * 1) is None


def test_cross_validate_scores_lookup_table_fully():
    codes = np.arange(1000) % 50
    X = {"sku": [f"s{c}" for c in codes], "name": [f"n{c}" for c in codes], "price": codes * 1.5}
    assert symml.cross_validate("tree", X, codes % 7, 5).score == 1


@pytest.mark.parametrize("header", ["record", "Patient number", "year"])
@pytest.mark.parametrize("learner", ["rules", "pipeline(scale, tree)", KNeighborsClassifier()])
def test_cross_validate_omits_row_counter(header, learner):
    assert symml.cross_validate(learner, *make_sorted_file(header), cv=2).score < 0.62


def test_small_samples_omit_row_counter():
    X, y = make_sorted_file()
    assert (symml.cross_predict("tree", X, y, cv=2) == y).mean() < 0.62
    curves = symml.learning_curve("tree", X, y), symml.noise_curve("tree", X, y, on="cells")
    assert max(result.score for curve in curves for result in curve.results["tree"]) < 0.62


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.arange(200)[::-1], True),
        (np.r_[1001:1101, 5001:5101], True),
        (np.random.default_rng(0).permutation(270)[:200], True),
        (np.r_[np.nan, 1:200], True),
        (np.sort(np.random.default_rng(0).integers(18, 90, 200)), False),
        (np.random.default_rng(0).integers(1, 50, 200).cumsum(), False),
        (np.arange(200) / 2, False),
    ],
)
def test_find_row_counters_separates_counters_from_sorted_measurements(values, expected):
    table = as_table({"value": values, "noise": np.random.default_rng(1).random(200)})
    assert find_row_counters(table) == ([0] if expected else [])


def test_fit_keeps_years_sole_columns_and_derived_counters():
    X, y = make_sorted_file()
    years = {"Year": np.arange(300) + 1720, "noise": X["noise"]}
    assert symml.RuleList().fit(years, y).score(years, y) == 1
    assert len(symml.RuleList().fit({"record": X["record"]}, y).rules_) == 2
    assert symml.from_spec("pipeline(derive(x = record / 2), rules)").fit(X, y).score(X, y) == 1


def test_learn_group_keeps_subjects_in_one_fold(capsys, tmp_path):
    rng = np.random.default_rng(0)
    subjects = np.arange(100).repeat(5)
    heights = rng.random(100)[subjects] + rng.random(500) / 1e6
    y = rng.choice(["a", "b"], 100)
    path = tmp_path / "visits.csv"
    pl.DataFrame({"subject": subjects, "height": heights, "y": y[subjects]}).write_csv(path)
    arguments = ["learn", str(path), "--with", NEAREST_NEIGHBOR_SPEC, "--cv", "5"]
    assert run(arguments) == 0
    assert "accuracy: 100.0%" in capsys.readouterr().out
    assert run([*arguments, "--group", "subject"]) == 0
    grouped = capsys.readouterr().out
    assert float(grouped.partition("accuracy: ")[2].partition("%")[0]) < 65


@pytest.mark.parametrize("spec", ["rules", "tree_rules", "naive_bayes", "pipeline(scale, svm)"])
@pytest.mark.parametrize("copy_count", [1, 3])
def test_classifier_spec_refuses_prices(spec, copy_count):
    sizes = np.random.default_rng(0).integers(300, 30_000, 60).repeat(copy_count)
    X, prices = {"size": sizes}, sizes * 100
    for evaluate in (symml.cross_validate, symml.cross_predict, symml.prequential):
        with pytest.raises(ModelError, match="predicts classes"):
            evaluate(spec, X, prices)
    with pytest.raises(ModelError, match="predicts classes"):
        symml.trade_off(X, prices, symml.RuleList())
