import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import StandardScaler

from symml import KNN, KNNRegressor
from symml.data.frames import as_table

rng = np.random.default_rng(0)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "minkowski", "chebyshev"])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("shape", [(700, 9), (2500, 3)])
def test_predictions_equal_scikit_learn(metric, weights, shape):
    X = rng.normal(size=shape) * np.arange(1, shape[1] + 1)
    new_rows = rng.normal(size=(150, shape[1]))
    y, scaler = rng.integers(0, 3, len(X)), StandardScaler().fit(X)
    parameters = {"weights": weights, "metric": metric, "p": 3}
    peer = KNeighborsClassifier(6, **parameters).fit(scaler.transform(X), y)
    model = KNN(6, **parameters).fit(X, y)
    assert model.predict_proba(new_rows) == pytest.approx(
        peer.predict_proba(scaler.transform(new_rows))
    )
    assert (model.predict(new_rows) == peer.predict(scaler.transform(new_rows))).all()
    expected = KNeighborsRegressor(6, **parameters).fit(X, y).predict(new_rows)
    assert KNNRegressor(6, scale=False, **parameters).fit(X, y).predict(new_rows) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("shape", [(1100, 9), (2500, 3)])
def test_kneighbors_is_exact_with_ties_and_clusters_1e9_apart(shape):
    X = rng.integers(0, 4, shape) + 1e9 * rng.integers(0, 2, (shape[0], 1))
    distances, indices = KNN(7, scale=False).fit(X, X[:, 0] % 2).kneighbors(X[:200])
    expected_distances = cdist(X[:200], X)
    assert (indices == expected_distances.argsort(axis=1, kind="stable")[:, :7]).all()
    assert distances == pytest.approx(np.sort(expected_distances)[:, :7])


@pytest.mark.parametrize(("row_count", "k"), [(1, 1), (9, 3), (50, 7), (100, 11), (5000, 15)])
def test_default_k_is_odd_near_square_root_of_row_count_and_capped(row_count, k):
    assert KNN().fit(np.arange(row_count)[:, None], np.zeros(row_count)).k_ == k


def test_partial_fit_equals_one_fit_with_new_classes_and_categories():
    rows = [
        {"x": float(x), "c": c}
        for x, c in zip(rng.normal(size=30), "ab" * 10 + "cd" * 5, strict=True)
    ]
    y = list("qr" * 10 + "ps" * 5)
    incremental = KNN().partial_fit(rows[:20], y[:20])
    incremental.predict(rows)
    incremental.partial_fit(rows[20:], y[20:])
    assert incremental.explain(rows) == KNN().fit(rows, y).explain(rows)


def test_predict_accepts_row_with_missing_value():
    model = KNN(1).fit([[0, 0], [0, 10], [9, 5]], list("abc"))
    assert model.predict([[None, 9], [8, 5], [1e300, 0]])[:2].tolist() == ["b", "c"]


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_kneighbors_is_exact_with_many_missing_and_unseen_categories(n_jobs):
    def make_rows(row_count, category_count):
        words = [
            [f"v{c}" if c else None for c in rng.integers(0, k, row_count)]
            for k in (3, category_count)
        ]
        return {"x": rng.integers(0, 9, row_count), "few": words[0], "many": words[1]}

    model = KNN(5, n_jobs=n_jobs).fit(make_rows(900, 20), np.arange(900) % 2)
    new_rows = make_rows(4200, 24)
    expected_distances = model.metric_.compute_pairwise(
        as_table(new_rows, model.schema_), model.examples_
    )
    distances, indices = model.kneighbors(new_rows)
    assert distances == pytest.approx(np.sort(expected_distances)[:, :5])
    assert (indices == expected_distances.round(9).argsort(axis=1, kind="stable")[:, :5]).all()


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev"])
def test_kd_tree_equals_brute_force_on_skewed_duplicated_and_overflowing_values(metric):
    generator = np.random.default_rng(1)
    X = np.column_stack([2.0 ** generator.integers(0, 40, 2200), generator.integers(0, 2, 2200)])
    queries = np.vstack([X[:40], X[:40] + 0.5, [[1e300, 0]]])
    model = KNN(90, metric=metric.replace("cityblock", "manhattan"), scale=False).fit(X, X[:, 1])
    expected_indices = cdist(queries, X, metric).argsort(axis=1, kind="stable")[:, :90]
    assert (model.kneighbors(queries)[1] == expected_indices).all()
