"""Supervised learners must find nothing in shuffled labels, and must find a planted rule."""

import numpy as np
import pytest

import symml
from symml.learners.base.supervised import SupervisedEstimator
from symml.learners.evaluation import compute_model_size
from symml.measures.split_significance import compute_class_evidence

SUPERVISED_NAMES = [
    name
    for name in symml.__all__
    if isinstance(kind := getattr(symml, name), type) and issubclass(kind, SupervisedEstimator)
    if name != "HMMClassifier"  # it learns from sequences
]
FAST_PARAMETERS = {"n_estimators": 10, "generations": 20, "hidden_layer_sizes": [20], "cv": 2}
FIXED_SIZE = "its size depends on the columns and the parameters, not on the labels"
STORES_ROWS = "it stores training rows"
AVERAGES_MEMBERS = "it combines members that are overfitted by design"
SIZE_EXEMPTIONS = {
    **dict.fromkeys(
        ["NaiveBayes", "NeuralNetwork", "LinearRegression", "LogisticRegression", "AdaBoost"],
        FIXED_SIZE,
    ),
    **dict.fromkeys(["KNN", "SVM", "Voting", "Stacking"], STORES_ROWS),
    **dict.fromkeys(["RandomForest", "Bagging"], AVERAGES_MEMBERS),
}


def make_features(rng, row_count):
    features = {f"x{j}": rng.normal(size=row_count) for j in range(3)}
    return features | {f"c{k}": format_codes(rng.integers(k, size=row_count)) for k in (3, 12)}


def format_codes(codes, prefix="v"):
    return np.array([f"{prefix}{code}" for code in codes], object)


def make_weights(kind, rng, y):
    is_rare = y > np.quantile(y, 0.9) if y.dtype.kind == "f" else y == 0
    choices = {
        "none": None,
        "lognormal": rng.lognormal(size=len(y)),
        "integer": rng.integers(1, 10, len(y)),
        "by_label": np.where(is_rare, 12, 1),
    }
    return choices[kind]


def build_learner(name):
    learner = getattr(symml, name)()
    return learner.set_params(
        **{k: v for k, v in FAST_PARAMETERS.items() if k in learner.get_default_parameters()}
    )


@pytest.mark.parametrize("weighting", ["none", "lognormal", "integer", "by_label"])
@pytest.mark.parametrize("name", SUPERVISED_NAMES)
def test_fit_on_shuffled_labels_scores_near_chance_with_tiny_model(name, weighting):
    rng, learner = np.random.default_rng(0), build_learner(name)
    y, y_test = rng.normal(size=(2, 600)) if learner.regression else rng.integers(2, size=(2, 600))
    model = learner.fit(make_features(rng, 600), y, make_weights(weighting, rng, y))
    score = model.score(make_features(rng, 600), y_test)
    assert score < 0.03 if model.regression else abs(score - 0.5) < 0.07
    if name == "BayesianNetwork":
        assert len(model.markov_blanket("class")) <= 1
    elif name.removesuffix("Regressor") not in SIZE_EXEMPTIONS:
        assert compute_model_size(model) <= 2


@pytest.mark.parametrize("spec", ["rules", "tree"])
@pytest.mark.parametrize("class_count", [2, 5, 100])
def test_fit_on_shuffled_labels_with_balanced_classes_has_no_condition(spec, class_count):
    rng = np.random.default_rng(1)
    y = np.where(rng.random(3000) < 0.9, 0, rng.integers(1, class_count, 3000))
    model = symml.from_spec(f"{spec}(class_weight=balanced)").fit(make_features(rng, 3000), y)
    assert compute_model_size(model) == 0


@pytest.mark.parametrize("spec", ["rules", "tree"])
def test_fit_on_copies_of_noise_has_no_condition(spec):
    rng = np.random.default_rng(2)
    X, y = np.tile(rng.random((300, 5)), (3, 1)), np.tile(rng.integers(2, size=300), 3)
    assert compute_model_size(symml.from_spec(spec).fit(X, y)) == 0


@pytest.mark.parametrize("distribution", ["normal", "lognormal", "standard_cauchy"])
@pytest.mark.parametrize("row_count", [100, 2000])
def test_regression_tree_on_noise_is_one_leaf(distribution, row_count):
    rng = np.random.default_rng(3)
    y = getattr(rng, distribution)(size=row_count)
    assert len(symml.DecisionTreeRegressor().fit(make_features(rng, row_count), y).rules_) == 1


def test_regression_tree_on_noisy_step_has_two_leaves():
    rng = np.random.default_rng(4)
    X = make_features(rng, 2000)
    model = symml.DecisionTreeRegressor().fit(X, 3 * (X["x0"] > 0) + rng.normal(size=2000))
    assert len(model.rules_) == 2


def make_planted_data(kind, class_count, seed):
    rng, row_count = np.random.default_rng(seed), max(400, 20 * class_count)
    X, codes = make_features(rng, row_count), rng.permutation(np.arange(row_count) % class_count)
    planted = {
        "lookup": {"key": format_codes(codes)},
        "intervals": {"key": codes + rng.uniform(0.2, 0.8, row_count)},
        "conjunction": {"key": format_codes(codes // 2), "side": codes % 2 * 1.0},
    }
    labels = np.random.default_rng(0).permutation(class_count)[codes]
    return X | planted[kind], format_codes(labels, "class")


@pytest.mark.parametrize("spec", ["rules", "tree"])
@pytest.mark.parametrize("kind", ["lookup", "intervals", "conjunction"])
@pytest.mark.parametrize("class_count", [2, 20, 300])
def test_fit_recovers_planted_rule_exactly(spec, kind, class_count):
    model = symml.from_spec(spec).fit(*make_planted_data(kind, class_count, 1))
    assert model.score(*make_planted_data(kind, class_count, 2)) == 1
    assert len(model.rules_) == class_count
    assert {test.attribute for rule in model.rules_ for test in rule.body} <= {"key", "side"}


@pytest.mark.parametrize("spec", ["rules", "tree"])
def test_fit_recovers_2000_informative_categories(spec):
    codes, labels = np.arange(20_000) % 2000, np.random.default_rng(0).integers(2, size=2000)
    X = {"key": format_codes(codes)}
    assert symml.from_spec(spec).fit(X, labels[codes]).score(X, labels[codes]) == 1


def test_rule_list_of_lookup_respects_max_conditions():
    X, y = make_planted_data("lookup", 200, 1)
    model = symml.RuleList(max_conditions=120).fit(X, y)
    assert compute_model_size(model) == 120
    assert model.score(X, y) == pytest.approx(121 / 200)


@pytest.mark.parametrize("spec", ["rules", "tree"])
def test_weights_of_frequency_table_count_as_observations(spec):
    keys, y = np.repeat(np.arange(12), 2), np.tile([0, 1], 12)
    weights = np.where(keys % 2 == y, 300, 100)
    model = symml.from_spec(spec).fit({"key": format_codes(keys)}, y, weights)
    assert model.score({"key": format_codes(keys)}, y, weights) == 0.75


def test_class_evidence_has_expected_bayes_factor_of_at_most_one():
    rng, parent = np.random.default_rng(0), np.array([30, 12, 5, 2, 1])
    draws = rng.multivariate_hypergeometric(parent, 6, size=20_000).astype(float)
    evidence = compute_class_evidence(np.tile(parent * 1.0, (len(draws), 1)), draws)
    assert 0.25 < np.exp(evidence).mean() <= 1


@pytest.mark.parametrize("name", ["DecisionTree", "DecisionTreeRegressor"])
def test_min_samples_leaf_under_one_is_fraction_of_rows(name):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 3)), rng.integers(2, size=500)
    fraction, count = (
        getattr(symml, name)(pruning=None, min_samples_leaf=value).fit(X, y) for value in (0.1, 50)
    )
    assert str(fraction) == str(count)
    assert fraction.tree_.weight.min() >= 50


def test_forest_min_samples_under_one_are_fractions_of_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 3)), rng.integers(2, size=500)
    forest = symml.RandomForest(3, min_samples_leaf=0.1, min_samples_split=0.4).fit(X, y)
    for tree in (member.tree_ for member in forest.estimators_):
        assert tree.weight.min() >= 50
        assert tree.weight[tree.child_count > 0].min() >= 200
