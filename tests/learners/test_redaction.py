"""A saved model holds no training value that it does not test."""

import zipfile

import numpy as np
import pytest

import symml

SPECS = [
    "rules", "tree", "tree_rules", "naive_bayes", "network", "svm", "neural(max_iter=5)",
    "forest(5)", "boosting", "boosting(tree)", "bagging", "bagging(rules)", "voting(tree, svm)",
    "knn(exclude=[email])", "kmeans(2)", "medoids(2)", "tune(forest(5), max_depth=[1, 2])",
    "pipeline(impute, tree)", "pipeline(scale, forest(5))", "pipeline(ordinal, tree)",
    "pipeline(onehot, tree)", "pipeline(drop(email), knn)", "pipeline(bin, naive_bayes)",
    "pipeline(derive(half = age / 2), scale, rules)",
]  # fmt: skip


def make_patients(row_count, copy_count=1):
    ages = np.random.default_rng(0).integers(20, 80, row_count)
    emails = [f"p{i // copy_count}@clinic.example" for i in range(row_count)]
    return {"email": emails, "age": ages}, np.where(ages > 50, "pos", "neg")


def read_saved_text(model, path):
    model.save(path)
    if not zipfile.is_zipfile(path):
        return path.read_text()
    with np.load(path) as archive:
        return archive["model"].tobytes().decode()


@pytest.mark.parametrize("row_count", [40, 200])
@pytest.mark.parametrize("spec", SPECS)
def test_save_omits_unique_values(spec, row_count, tmp_path):
    X, y = make_patients(row_count)
    model = symml.from_spec(spec).fit(X, y)
    assert "clinic" not in read_saved_text(model, tmp_path / "model")
    assert symml.load(tmp_path / "model").predict(X).tolist() == model.predict(X).tolist()


@pytest.mark.parametrize("spec", ["boosting", "pipeline(onehot, tree)", "pipeline(impute, tree)"])
def test_save_omits_repeated_values_of_untested_column(spec, tmp_path):
    model = symml.from_spec(spec).fit(*make_patients(240, copy_count=3))
    assert "clinic" not in read_saved_text(model, tmp_path / "model")


def test_save_keeps_only_tested_categories_of_large_column(tmp_path):
    X, y = {"shop": [f"shop{i % 80}x" for i in range(800)]}, np.arange(800) % 80 < 3
    model = symml.AdaBoost().fit(X, y)
    text = read_saved_text(model, tmp_path / "model.npz")
    assert [i for i in range(80) if f"shop{i}x" in text] == [0, 1, 2]
    assert symml.load(tmp_path / "model.npz").score(X, y) == 1


def test_save_omits_untested_columns_of_joined_table(tmp_path):
    patients, y = make_patients(200)
    X = {"patient": [f"k{i}" for i in range(200)]}
    model = symml.Pipeline([symml.Join(X | patients), symml.DecisionTree()]).fit(X, y)
    assert "clinic" not in read_saved_text(model, tmp_path / "model.npz")
    assert symml.load(tmp_path / "model.npz").score(X, y) == 1
