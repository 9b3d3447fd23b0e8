import numpy as np
import pytest
from joblib import parallel_config
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import AdaBoostClassifier

import symml
from symml import KNN, SVM, AdaBoost, Bagging, DecisionTree, RandomForest, Stacking, Voting
from symml.data.frames import as_table
from symml.errors import ModelError
from symml.learners.tree.builder import TreeBuilder, build_tree_parameters
from symml.logic.parser import parse_program
from symml.logic.program import Observation

X, Y = make_classification(
    1500, 8, n_informative=3, n_redundant=0, n_classes=3, shuffle=False, random_state=0
)
TRAIN, TEST = np.arange(1500) % 3 == 0, np.arange(1500) % 3 > 0


def test_adaboost_fits_concept_that_one_stump_cannot():
    rows = np.random.default_rng(0).uniform(-1, 1, (100, 2))
    is_inside = (abs(rows) < 0.7).all(axis=1)
    assert AdaBoost(n_estimators=1).fit(rows, is_inside).score(rows, is_inside) < 0.8
    assert AdaBoost().fit(rows, is_inside).score(rows, is_inside) == 1


@pytest.mark.parametrize("learning_rate", [1, 0.5])
def test_adaboost_multiclass_equals_scikit_learn_samme(learning_rate):
    model = AdaBoost(n_estimators=20, learning_rate=learning_rate).fit(X, Y)
    peer = AdaBoostClassifier(n_estimators=20, learning_rate=learning_rate, random_state=0).fit(
        X, Y
    )
    assert model.estimator_weights_ == pytest.approx(peer.estimator_weights_)
    assert (model.predict(X) == peer.predict(X)).all()


def test_adaboost_resamples_for_knn_and_reweights_for_tree():
    neighbours, trees = (AdaBoost(m, 3).fit(X, Y) for m in (KNN(), DecisionTree(max_depth=2)))
    assert all(
        len(m.y_) < 0.7 * len(Y) and m.example_weights_.sum() == len(Y)
        for m in neighbours.estimators_
    )
    assert (trees.estimators_[1].counts_ % 1).any()


def test_adaboost_stops_at_perfect_or_chance_level_member():
    assert len(AdaBoost().fit([[0], [1]], [0, 1]).estimators_) == 1
    assert AdaBoost().fit([[0], [0]], [0, 1]).predict([[0]]).tolist() == [0]


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_tree_builder_grows_same_tree_with_and_without_presorting(criterion):
    rng = np.random.default_rng(0)
    table = as_table(np.where(rng.random(X.shape) < 0.1, np.nan, np.c_[X[:, :4], X[:, 4:].round()]))
    parameters = build_tree_parameters(criterion, 8, max_features=3)
    weights = rng.integers(0, 3, len(Y)).astype(float)
    a, b = (
        TreeBuilder(table, Y, 3, presorted).grow_tree(weights, parameters)
        for presorted in (True, False)
    )
    assert (a.column.tolist(), a.threshold.tolist()) == (b.column.tolist(), b.threshold.tolist())


def test_forest_oob_score_estimates_test_score_and_importances_rank_signal():
    forest = RandomForest(60, oob_score=True).fit(X[TRAIN], Y[TRAIN])
    assert forest.oob_score_ == pytest.approx(forest.score(X[TEST], Y[TEST]), abs=0.04)
    assert set(forest.feature_importances_.argsort()[-3:]) == {0, 1, 2}
    members = [member.predict_proba(X) for member in forest.estimators_]
    assert forest.predict_proba(X) == pytest.approx(np.mean(members, axis=0))


def test_forest_does_not_split_on_identifier_column():
    rows = {"name": [f"n{i}" for i in range(len(Y))], "x": X[:, 0]}
    assert RandomForest(5).fit(rows, Y).feature_importances_.tolist() == [0, 1]


@pytest.mark.parametrize(
    "spec", ["forest(oob_score=true)", "bagging(tree, n_estimators=30)", "stacking"]
)
def test_ensemble_regressor_outperforms_single_tree(spec):
    rows, y = make_friedman1(900, noise=1, random_state=0)
    tree, model = (symml.from_spec(s, True).fit(rows[:400], y[:400]) for s in ("tree", spec))
    assert model.score(rows[400:], y[400:]) > tree.score(rows[400:], y[400:]) + 0.08


@pytest.mark.parametrize("model", [RandomForest(6), Bagging(KNN(), 4), Stacking([KNN(), SVM()])])
def test_fit_is_independent_of_parallel_backend(model):
    sequential = model.clone().set_params(n_jobs=1).fit(X[TRAIN], Y[TRAIN]).predict_proba(X)
    with parallel_config("loky"):
        parallel = model.clone().set_params(n_jobs=2).fit(X[TRAIN], Y[TRAIN]).predict_proba(X)
    assert parallel == pytest.approx(sequential, abs=1e-3)


def test_voting_equals_weighted_majority_or_mean_probability():
    members = [("stump", DecisionTree(max_depth=1)), ("near", KNN(3)), ("svm", SVM())]
    fitted = [member.clone().fit(X, Y) for _, member in members]
    votes = sum(w * np.eye(3)[m.predict(X)] for w, m in zip([2, 1, 1], fitted, strict=True))
    assert (Voting(members, weights=[2, 1, 1]).fit(X, Y).predict(X) == votes.argmax(axis=1)).all()
    mean = np.mean([member.predict_proba(X) for member in fitted], axis=0)
    assert Voting(members, "soft").fit(X, Y).predict_proba(X) == pytest.approx(mean)


def test_stacking_discounts_overfitted_member():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1200, 30))
    y = rows[:, 0] + rng.normal(size=1200) / 2 > 0
    model = Stacking([KNN(1), DecisionTree(max_depth=1)]).fit(rows[:400], y[:400])
    assert model.score(rows[400:], y[400:]) > 0.8


def test_bagging_aligns_classes_of_member_without_rare_class():
    rows, y = [[0]] + [[5]] * 6 + [[9]] * 6, ["a"] + ["b"] * 6 + ["c"] * 6
    model = Bagging(KNN(1), 20).fit(rows, y)
    assert min(len(member.classes_) for member in model.estimators_) == 2
    assert model.predict_proba([[5], [9]]).tolist() == [[0, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    "spec", ["bagging(kmeans)", "voting(tree, linear)", "voting(tree, weights=[1, 2])"]
)
def test_fit_rejects_invalid_members_and_weights(spec):
    with pytest.raises(
        ModelError, match="cannot be a member|one per member|non-empty list|predicts numbers"
    ):
        symml.from_spec(spec).fit(X, Y)


def make_trains(seed):
    rng, lines = np.random.default_rng(seed), []
    for t in range(40):
        cars = rng.integers(0, 2, (rng.integers(1, 4), 2))
        facts = [
            f"has_car(t{t}, c{c}), {['long', 'short'][a]}(c{c}), {['open', 'closed'][b]}(c{c})"
            for c, (a, b) in enumerate(cars)
        ]
        label = "east" if cars.all(axis=1).any() else "west"
        lines.append(f"observation t{t} is {label} {{ {', '.join(facts)} }}.")
    return parse_program("\n".join(lines)).find(Observation)


@pytest.mark.parametrize(
    "spec",
    [
        "knn(n_neighbors=1)", "knn(metric=relational, n_neighbors=1)", "svm", "neural", "boosting",
        "svm(kernel=relational, C=10)", "forest(n_estimators=20)",
        "bagging(relational, n_estimators=3)",
        "voting(tree, svm(kernel=relational), relational)", "stacking(tree, knn, cv=2)",
    ],
)  # fmt: skip
def test_fit_save_and_explain_accept_observations(spec, tmp_path):
    symml.from_spec(spec).fit(make_trains(0)).save(tmp_path / "model.npz")
    model, test_observations = symml.load(tmp_path / "model.npz"), make_trains(1)
    assert (
        model.score(test_observations, [observation.label for observation in test_observations])
        >= 0.85
    )
    assert model.explain(test_observations[:1])[0].startswith(
        model.predict(test_observations[:1])[0]
    )


@pytest.mark.parametrize(
    "spec", ["knn", "svm", "svm(kernel=linear)", "forest", "boosting", "bagging"]
)
def test_fit_separates_values_near_1e9_that_differ_by_1(spec):
    x = np.arange(40) % 2
    assert symml.from_spec(spec).fit(x[:, None] + 1e9, x).score(x[:, None] + 1e9, x) == 1


@pytest.mark.parametrize(
    ("max_samples", "expected_size"), [(None, 1500), (1, 1500), (0.5, 750), (40, 40)]
)
@pytest.mark.parametrize("bootstrap", [True, False])
def test_max_samples_is_fraction_or_row_count(max_samples, expected_size, bootstrap):
    [member] = Bagging(KNN(), 1, max_samples, bootstrap=bootstrap).fit(X, Y).estimators_
    assert member.example_weights_.sum() == expected_size
    assert bootstrap or member.example_weights_.max() == 1


def test_forest_of_one_unsampled_tree_equals_decision_tree():
    forest = RandomForest(1, max_depth=3, max_features=None, bootstrap=False).fit(X, Y)
    tree = DecisionTree("gini", 3, min_samples_leaf=1, pruning=None).fit(X, Y)
    assert (forest.predict(X) == tree.predict(X)).all()


def test_tree_with_one_feature_per_split_depends_on_seed():
    stumps = [DecisionTree(max_depth=1, max_features=1, random_state=k) for k in range(6)]
    assert len({str(stump.fit(X[:, :3], Y)) for stump in stumps}) > 1


def test_unknown_parameter_error_lists_valid_parameters():
    with pytest.raises(
        ModelError, match="no parameter warm_start\n.* parameters are n_estimators, "
    ):
        RandomForest(warm_start=True)


def test_named_estimators_keeps_identical_members():
    model = symml.Voting([symml.KNN(), symml.KNN()]).fit([[0], [1]], ["a", "b"])
    assert list(model.named_estimators_) == ["KNN()", "KNN() #2"]
