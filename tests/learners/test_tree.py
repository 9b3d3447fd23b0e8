import numpy as np
import pytest
from scipy.stats import chi2_contingency, entropy
from sklearn.tree import DecisionTreeClassifier
from sklearn.tree import DecisionTreeRegressor as PeerRegressor

import symml
from symml import DecisionTree, DecisionTreeRegressor
from symml.errors import ModelError
from symml.measures.information import information_gain


@pytest.fixture
def tennis(examples):
    return symml.read_data(examples / "playtennis.kb")


def generate_noisy_data(seed, n=400, n_classes=3):
    """Return features, class codes, and the noisy numeric target that the classes discretize."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    signal = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=n) / 2
    return X, np.digitize(signal, np.linspace(-1, 1, n_classes + 1)[1:-1]), signal


def test_play_tennis_has_the_textbook_gains_and_tree(tennis):
    tree = DecisionTree().fit(*tennis)
    expected = {"outlook": 0.247, "humidity": 0.152, "wind": 0.048, "temperature": 0.029}
    assert tree.gains() == pytest.approx(expected, abs=5e-4)
    assert sorted(len(rule.conditions) for rule in tree.rules_) == [1, 2, 2, 2, 2]
    assert tree.score(*tennis) == 1


def test_tree_chooses_textbook_temperature_threshold():
    X, y = [[40], [48], [60], [72], [80], [90]], ["no", "no", "yes", "yes", "yes", "no"]
    assert DecisionTree().fit(X, y).tree_.threshold[0] == 54


def test_gains_match_textbook_word_count_example():
    X, y = [[0]] * 4 + [[2]] * 6, [1, 0, 0, 0, 1, 1, 1, 1, 0, 0]
    assert DecisionTree().fit(X, y).gains()["x0"] == pytest.approx(0.125, abs=5e-4)


@pytest.mark.parametrize("seed", range(5))
def test_root_gains_match_naive_search(seed):
    rng = np.random.default_rng(seed)
    X, y, weights = rng.integers(0, 6, (60, 3)), rng.integers(0, 3, 60), rng.uniform(1, 3, 60)
    gains = DecisionTree("entropy", min_samples_leaf=1).fit(X, y, weights).gains()
    for j, column in enumerate(X.T):
        partitions = [(column <= cut, column > cut) for cut in range(5)]
        expected = max(
            information_gain([np.bincount(y[mask], weights[mask], 3) for mask in pair])
            for pair in partitions
        )
        assert gains[f"x{j}"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("criterion", ["entropy", "gini"])
@pytest.mark.parametrize("weighted", [False, True])
def test_unpruned_tree_matches_scikit_learn(criterion, weighted):
    X, y, _ = generate_noisy_data(0)
    weights = np.random.default_rng(1).uniform(1, 2, len(y)) if weighted else None
    model = DecisionTree(criterion, max_depth=3, min_samples_leaf=1, pruning=None).fit(
        X, y, weights
    )
    peer = DecisionTreeClassifier(criterion=criterion, max_depth=3, random_state=0).fit(
        X, y, weights
    )
    assert (model.predict(X) == peer.predict(X)).all()


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1, 1e9)])
def test_regression_tree_matches_scikit_learn_at_any_scale(scale, offset):
    X, _, y = generate_noisy_data(2)
    model = DecisionTreeRegressor(max_depth=4, min_samples_leaf=5, pruning=None)
    peer = PeerRegressor(max_depth=4, min_samples_leaf=5).fit(X, y)
    predictions = (model.fit(X, y * scale + offset).predict(X) - offset) / scale
    assert predictions == pytest.approx(peer.predict(X), abs=1e-4)


def test_missing_values_are_distributed_over_all_branches():
    X = [[1]] * 6 + [[2]] * 2 + [[None]] * 2
    tree = DecisionTree(pruning=None).fit(X, list("aaaaaabbab"))
    assert tree.tree_.sums[1:].tolist() == [[6.75, 0.75], [0.25, 2.25]]
    assert [str(rule) for rule in tree.rules_] == [
        "r1: if not x0 > 1.5 then a [a: 7, b: 1].",
        "r2: if x0 > 1.5 then b [b: 2].",
    ]


def test_children_sum_to_parent_weight_with_missing_values():
    X, y, _ = generate_noisy_data(3)
    X[np.random.default_rng(0).random(X.shape) < 0.4] = np.nan
    tree = DecisionTree("entropy", min_samples_leaf=0.5, pruning=None).fit(X, y).tree_
    assert tree.aggregate_upward(tree.sums * (tree.child_count == 0)[:, None]) == pytest.approx(
        tree.sums
    )


def test_sample_weights_equal_repeated_rows():
    X, y, _ = generate_noisy_data(4, 150)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    assert str(DecisionTree().fit(X, y, weights)) == str(
        DecisionTree().fit(X.repeat(weights, 0), y.repeat(weights))
    )


@pytest.mark.parametrize("pruning", ["pessimistic", "validation", "chi2"])
def test_pruning_shrinks_tree_without_losing_accuracy(pruning):
    X, y, _ = generate_noisy_data(5, 2000, 2)
    X_test, y_test, _ = generate_noisy_data(6, 4000, 2)
    unpruned = DecisionTree("entropy", pruning=None).fit(X, y)
    pruned = DecisionTree("entropy", pruning=pruning, significance=0.001).fit(X, y)
    assert len(pruned.rules_) < len(unpruned.rules_)
    assert pruned.score(X_test, y_test) >= unpruned.score(X_test, y_test)


def test_chi_squared_pruning_switches_at_scipy_p_value():
    X, y = [["p"]] * 20 + [["q"]] * 20, [0] * 13 + [1] * 7 + [0] * 6 + [1] * 14
    p = chi2_contingency([[13, 7], [6, 14]], correction=False).pvalue
    trees = [DecisionTree(pruning="chi2", significance=p * k).fit(X, y) for k in (0.99, 1.01)]
    assert [len(tree.rules_) for tree in trees] == [1, 2]


def test_tree_respects_max_depth_and_min_samples_leaf():
    X, y, _ = generate_noisy_data(7)
    tree = DecisionTree(max_depth=3, min_samples_leaf=20, pruning=None).fit(X, y)
    assert max(len(rule.conditions) for rule in tree.rules_) == 3
    assert min(sum(n for _, n in rule.counts) for rule in tree.rules_) >= 20


def test_many_categories_are_split_into_two_groups():
    codes = np.random.default_rng(0).integers(0, 40, 1000)
    tree = DecisionTree().fit({"town": [f"t{c}" for c in codes]}, codes % 3 == 0)
    assert len(tree.rules_) == 2
    assert tree.predict({"town": ["t3", "t4", "new"]}).tolist() == [True, False, False]


def test_feature_importances_rank_informative_columns_first():
    X, y, _ = generate_noisy_data(8, 1500)
    importances = DecisionTree().fit(X, y).feature_importances_
    assert (importances.argmax(), importances.argmin()) == (0, 3)
    assert importances.sum() == pytest.approx(1)


def test_tree_rejects_non_integer_max_depth():
    with pytest.raises(ModelError, match="max_depth must be an integer .* got 'deep'"):
        DecisionTree(max_depth="deep").fit([[1], [2]], [0, 1])


def test_regression_leaf_keeps_precision_beside_large_mean():
    tree = DecisionTreeRegressor().fit([[0], [1]] * 5, [0.00123, 1e6] * 5)
    assert tree.predict([[0], [1]]).tolist() == [0.00123, 1e6]


@pytest.mark.parametrize("class_count", [2, 5, 8, 9])
def test_root_gains_of_a_large_node_match_naive_search(class_count):
    rng = np.random.default_rng(class_count)
    y = rng.integers(class_count, size=3000)
    noise = rng.normal(size=(len(y), 4))
    X = np.c_[noise[:, 0], y + 9 * noise[:, 1], (y + 9 * noise[:, 2]).round(), noise[:, 3] + 1e11]
    tree = DecisionTree("entropy", max_depth=1, min_samples_leaf=40, pruning=None).fit(X, y)
    for column, gain in zip(X.T, tree.tree_.gains[0], strict=True):
        order = column.argsort()
        left = np.eye(class_count)[y[order]].cumsum(axis=0)
        is_valid = np.diff(column[order]) > 0
        is_valid[:39] = is_valid[len(y) - 40 :] = False
        sides = left[:-1][is_valid], left[-1] - left[:-1][is_valid]
        remainders = sum(side.sum(axis=1) * entropy(side, base=2, axis=1) for side in sides)
        expected = entropy(left[-1], base=2) - remainders.min() / len(y)
        assert gain == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("missing_fraction", [0, 0.3])
def test_size_counts_the_conditions_of_the_rules(missing_fraction):
    X, y, signal = generate_noisy_data(0, n=200)
    X[np.random.default_rng(0).random(X.shape) < missing_fraction] = np.nan
    for tree in (DecisionTree(pruning=None).fit(X, y), DecisionTreeRegressor().fit(X, signal)):
        assert tree.size_ == sum(len(rule.conditions) for rule in tree.rules_)
