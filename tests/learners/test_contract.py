"""The contract of every public learner. Each exemption states its reason."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from sklearn.utils.estimator_checks import check_estimator

import symml
from symml.learners.base.estimator import Estimator
from symml.learners.base.transformer import BaseTransformer
from symml.learners.clustering.base import BaseClusterer
from symml.learners.registry import SPECS, find_spec_name

ESTIMATORS = {
    name: estimator_class
    for name in symml.__all__
    if isinstance(estimator_class := getattr(symml, name), type)
    and issubclass(estimator_class, Estimator)
}
NOT_FOR_TABLES = {
    "HMM": "it learns from sequences",
    "HMMClassifier": "it learns from sequences",
    "Apriori": "it finds itemsets, and predicts nothing",
}
TABULAR_NAMES = [
    name
    for name, estimator_class in ESTIMATORS.items()
    if name not in NOT_FOR_TABLES
    and (estimator_class is symml.Pipeline or not issubclass(estimator_class, BaseTransformer))
]
SUPERVISED_NAMES = [
    name for name in TABULAR_NAMES if not issubclass(ESTIMATORS[name], BaseClusterer)
]
FAST_PARAMETERS = {
    "n_estimators": 4,
    "n_clusters": 3,
    "generations": 5,
    "population_size": 20,
    "cv": 2,
    "effort": 0.02,
    "hidden_layer_sizes": [20],
    "learning_rate_init": 0.02,
    "max_iter": 60,
}

SAMPLING_REASON = (
    "rows are drawn or divided at random, so a weight equals repetition only on average"
)
WEIGHT_CHECK = "check_sample_weight_equivalence_on_dense_data"
EXEMPT_CHECKS = {
    "Tune": {WEIGHT_CHECK: "the check sets cv to a list of splits, and cv here is a number"},
    "LogisticRegression": {WEIGHT_CHECK: "L-BFGS cannot resolve the loss to the check's 1e-7"},
    "SVM": {
        WEIGHT_CHECK: "the solver stops at a tolerance, far above the check's 1e-7",
        WEIGHT_CHECK.replace("dense", "sparse"): "the same tolerance",
    },
    **{
        name + suffix: {WEIGHT_CHECK: SAMPLING_REASON}
        for name in ("NeuralNetwork", "RandomForest", "Bagging", "Stacking")
        for suffix in ("", "Regressor")
    },
}
"""The checks of `check_estimator` that a learner is expected to fail, with the reasons."""


def build_learner(name):
    """Return the learner called `name`, with parameters that make fitting fast."""
    if name == "Pipeline":
        return symml.Pipeline([symml.Impute(), symml.DecisionTree()])
    if name == "Tune":
        return symml.from_spec("tune(tree, max_depth=[2, 3], cv=2)")
    learner = ESTIMATORS[name]()
    return learner.set_params(
        **{
            key: value
            for key, value in FAST_PARAMETERS.items()
            if key in learner.get_params(False) and (key, name) != ("max_iter", "SVM")
        }
    )


def make_data(seed, row_count=90):
    rng = np.random.default_rng(seed)
    size = rng.normal(size=row_count).round(2)
    colour = rng.choice(["red", "green", "O'Neil"], row_count)
    X = pd.DataFrame(
        {"Größe (cm)": size, "colour": colour, "noise": rng.integers(0, 9, row_count) / 2}
    )
    return X.mask(rng.random(X.shape) < 0.05), 2 * size + (colour == "red")


def fit_learner(learner):
    X, target_values = make_data(0)
    if type(learner).__name__ not in SUPERVISED_NAMES:
        return learner.fit(X)
    return learner.fit(
        X, target_values if learner.regression else np.where(target_values > 0.5, "big", "wee")
    )


@cache
def get_fitted(name):
    return fit_learner(build_learner(name))


def predict_list(model, X):
    return np.asarray(model.predict(X)).tolist()


X_TEST = make_data(1, 40)[0]
parametrize_learners = pytest.mark.parametrize("name", TABULAR_NAMES)
parametrize_supervised = pytest.mark.parametrize("name", SUPERVISED_NAMES)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_clone_has_same_parameters_and_is_unfitted(name):
    learner = get_fitted(name) if name in TABULAR_NAMES else ESTIMATORS[name]()
    clone = learner.clone()
    assert (type(clone), repr(clone), clone.is_fitted) == (type(learner), repr(learner), False)
    assert clone.get_params().keys() == learner.get_params().keys()


def test_registry_names_every_public_estimator_once():
    registered = [
        name for entry in SPECS.values() for name in (entry.class_name, entry.regressor_name)
    ]
    assert sorted(filter(None, registered)) == sorted(ESTIMATORS.keys() - {"Apriori"})


@pytest.mark.parametrize("spec_name", SPECS)
def test_registration_loads_the_class_of_each_task(spec_name):
    registration = SPECS[spec_name]
    assert find_spec_name(registration.load_class()) == spec_name
    if registration.regressor_name:
        assert not symml.from_spec(spec_name).regression
        assert symml.from_spec(spec_name, regression=True).regression


@parametrize_learners
def test_refit_is_independent_of_global_seed(name):
    np.random.seed(len(name))
    refitted = fit_learner(get_fitted(name).clone())
    assert (str(refitted), predict_list(refitted, X_TEST)) == (
        str(get_fitted(name)),
        predict_list(get_fitted(name), X_TEST),
    )


@parametrize_learners
def test_saved_and_pickled_models_predict_as_original(name, tmp_path):
    model, path = get_fitted(name), tmp_path / "model"
    model.save(path)
    assert predict_list(symml.load(path), X_TEST) == predict_list(model, X_TEST)
    assert predict_list(pickle.loads(pickle.dumps(model)), X_TEST) == predict_list(model, X_TEST)


@parametrize_learners
def test_predict_matches_columns_by_name(name):
    shuffled = X_TEST[X_TEST.columns[::-1]].assign(extra=1)
    assert predict_list(get_fitted(name), shuffled) == predict_list(get_fitted(name), X_TEST)


@parametrize_learners
def test_predict_handles_unseen_categories_and_missing_values_per_row(name):
    unusual_rows = pd.DataFrame(
        [[0.1, "mauve", 1], [None, None, None], [None, "red", 1]], columns=X_TEST.columns
    )
    predictions = predict_list(get_fitted(name), pd.concat([unusual_rows, X_TEST]))
    assert not pd.isna(predictions).any()
    assert predictions[3:] == pytest.approx(predict_list(get_fitted(name), X_TEST))


@parametrize_supervised
def test_fit_handles_categories_and_missing_values_and_explains_each_row(name):
    model, (X, target_values) = get_fitted(name), make_data(1, 200)
    y_true = target_values if model.regression else np.where(target_values > 0.5, "big", "wee")
    assert model.score(X, y_true) > 0.7
    texts = model.explain(X_TEST)
    assert len(texts) == len(X_TEST)
    assert all(isinstance(text, str) and text for text in texts)
    assert model.decide(X_TEST).prediction.tolist() == predict_list(model, X_TEST)


@parametrize_supervised
@pytest.mark.parametrize("row_count", [1, 6])
def test_fit_on_one_label_and_constant_columns_predicts_that_label(name, row_count):
    X = pd.DataFrame({"a": [1.5] * row_count, "b": ["x"] * row_count, "c": [np.nan] * row_count})
    if (name, row_count) == ("Tune", 1):
        pytest.skip("one row cannot be divided into folds")
    model = build_learner(name).fit(X, [7] * row_count)
    assert predict_list(model, X) == pytest.approx([7] * row_count)
    assert str(model) and len(model.explain(X)) == row_count


@parametrize_supervised
def test_estimator_passes_scikit_learn_checks(name, recwarn):
    exempt_checks = EXEMPT_CHECKS.get(name, {})
    with parallel_config("sequential"):
        results = check_estimator(
            build_learner(name), expected_failed_checks=exempt_checks, on_fail=None
        )
    failed = {
        result["check_name"]: str(result["exception"])[:300]
        for result in results
        if result["status"] == "failed"
    }
    assert not failed, "\n".join(f"{check}: {cause}" for check, cause in failed.items())
    assert sum(result["status"] == "passed" for result in results) > 40
