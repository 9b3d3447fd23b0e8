"""Each clustering algorithm against a peer, a naive reference or published values."""

import json
from itertools import product

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import cluster

import symml
from symml.errors import DataError, LimitError
from symml.learners.clustering.centroids import EuclideanPoints
from symml.measures.clustering import compute_adjusted_rand


def make_blobs(rows=90, column_count=2, k=3, spread=0.3, seed=0):
    rng = np.random.default_rng(seed)
    classes = np.arange(rows) % k
    centres = (
        np.resize(5 * np.eye(k + 1)[:k], (k, column_count))
        if column_count >= k
        else 5 * classes[:k, None]
    )
    return centres[classes] + spread * rng.normal(size=(rows, column_count)), classes


def test_iris_clusterings_equal_reference_values(reference_data):
    expected = json.loads((reference_data / "expected.json").read_text())["clustering"]
    X = symml.read_data(reference_data / "tables" / "iris.arff")[0].values
    means = symml.KMeans(3, init=X[expected["kmeans"]["init_rows"]], tol=0).fit(X)
    assert means.inertia_ == pytest.approx(expected["kmeans"]["inertia"], rel=1e-12)
    assert np.bincount(means.labels_).tolist() == expected["kmeans"]["sizes"]
    assert symml.KMeans(3).fit(X).inertia_ == pytest.approx(expected["kmeans"]["inertia"])
    medoids = symml.KMedoids(3).fit(X)
    assert medoids.medoid_indices_.tolist() == expected["pam"]["medoids"]
    assert medoids.inertia_ == pytest.approx(expected["pam"]["loss"], rel=1e-12)
    for linkage in ("single", "complete", "average", "ward"):
        heights = symml.Agglomerative(3, linkage).fit(X).distances_[-3:]
        np.testing.assert_allclose(heights, expected["last_3_merge_heights"][linkage])
    fuzzy = symml.FuzzyCMeans(3).fit(X)
    assert fuzzy.objective_ == pytest.approx(expected["fuzzy_c_means"]["objective"], rel=1e-9)
    centres = sorted(fuzzy.cluster_centers_.tolist())
    np.testing.assert_allclose(centres, expected["fuzzy_c_means"]["centres"], atol=1e-4)


@pytest.mark.parametrize(("column_count", "k"), [(1, 2), (3, 7), (12, 4), (13, 5), (70, 9)])
def test_kmeans_equals_scikit_learn_lloyd(column_count, k):
    X = np.random.default_rng(k).normal(size=(1500, column_count))
    peer = cluster.KMeans(k, init=X[:k], n_init=1, tol=0).fit(X)
    model = symml.KMeans(k, init=X[:k] + 1e6, tol=0).fit(X + 1e6)
    np.testing.assert_array_equal(model.labels_, peer.labels_)
    np.testing.assert_allclose(model.cluster_centers_ - 1e6, peer.cluster_centers_, atol=1e-8)


@pytest.mark.parametrize("seed", range(12))
def test_kmedoids_result_is_swap_optimal(seed):
    rng = np.random.default_rng(seed)
    X, k = rng.integers(8, size=(rng.integers(8, 150), 2)), 1 + seed % 6
    distances = cdist(X, X)
    model = symml.KMedoids(k, metric="precomputed", n_init=1).fit(distances)
    medoids = model.medoid_indices_
    assert model.inertia_ == pytest.approx(distances[medoids].min(axis=0).sum())
    for i, other in product(range(k), range(len(X))):
        swapped = [other, *np.delete(medoids, i)]
        assert distances[swapped].min(axis=0).sum() > model.inertia_ - 1e-7
    np.testing.assert_array_equal(model.predict(distances[:5]), model.labels_[:5])


@pytest.mark.parametrize("outlier_count", [0, 35])  # outliers overfill the neighbour lists
@pytest.mark.parametrize("is_weighted", [False, True])
def test_kmedoids_with_many_medoids_is_swap_optimal(outlier_count, is_weighted):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(300, 3)).round(1)
    X[:outlier_count] *= 1000
    weights = generator.uniform(1, 5, len(X)) if is_weighted else np.ones(len(X))
    model = symml.KMedoids(40, n_init=1).fit(X, sample_weight=weights)
    costs = cdist(X, X) * weights
    for i in range(40):
        remaining_costs = costs[np.delete(model.medoid_indices_, i)].min(axis=0)
        assert np.minimum(costs, remaining_costs).sum(axis=1).min() == pytest.approx(model.inertia_)


def test_kmedoids_on_sample_labels_all_points():
    X, classes = make_blobs(3000)
    model = symml.KMedoids(max_samples=100).fit(X)
    assert compute_adjusted_rand(model.labels_, classes) == 1
    np.testing.assert_array_equal(model.cluster_centers_, X[model.medoid_indices_])


@pytest.mark.parametrize("invalid_distance", [np.nan, np.inf, -1])
def test_fit_rejects_invalid_precomputed_distance(invalid_distance):
    with pytest.raises(DataError, match="negative, infinite or missing"):
        symml.KMedoids(1, metric="precomputed").fit([[0, invalid_distance], [invalid_distance, 0]])


@pytest.mark.parametrize("linkage", ["ward", "average", "complete", "single"])
@pytest.mark.parametrize("rows", [40, 2100])
def test_agglomerative_cuts_equal_scikit_learn(linkage, rows):
    X = np.random.default_rng(0).random((rows, 2))
    for k, threshold in (4, None), (None, 0.2):
        peer = cluster.AgglomerativeClustering(k, linkage=linkage, distance_threshold=threshold)
        labels = symml.Agglomerative(k, linkage, threshold).fit_predict(X)
        assert compute_adjusted_rand(labels, peer.fit_predict(X)) == 1


def test_divisive_reproduces_kaufman_and_rousseeuw_example():
    distances = [
        [0, 2, 6, 10, 9],
        [2, 0, 5, 9, 8],
        [6, 5, 0, 4, 5],
        [10, 9, 4, 0, 3],
        [9, 8, 5, 3, 0],
    ]
    model = symml.Divisive(3, metric="precomputed").fit(distances)
    assert model.labels_.tolist() == [0, 0, 1, 2, 2]
    assert model.linkage_[:, 2].tolist() == [2, 3, 5, 10]


def test_divisive_splits_until_every_diameter_is_below_threshold():
    X = np.random.default_rng(0).random((300, 2))
    model = symml.Divisive(distance_threshold=0.12).fit(X)
    assert model.n_clusters_ == model.labels_.max() + 1 > 50
    assert cdist(X, X)[model.labels_[:, None] == model.labels_].max() < 0.12


def test_agglomerative_rejects_too_many_points():
    with pytest.raises(LimitError, match="use medoids"):
        symml.Agglomerative(2).fit(np.arange(20_000.0)[:, None])


@pytest.mark.parametrize("m", [1.3, 2, 3])
def test_fuzzy_centers_and_memberships_are_fixed_point(m):
    X, _ = make_blobs(spread=1)
    model = symml.FuzzyCMeans(3, m=m, tol=1e-20).fit(X)
    distances = cdist(X, model.cluster_centers_)
    memberships = 1 / ((distances[:, :, None] / distances[:, None]) ** (2 / (m - 1))).sum(axis=2)
    np.testing.assert_allclose(model.memberships_, memberships, atol=1e-9)
    np.testing.assert_allclose(model.predict_proba(X), memberships, atol=1e-9)
    means = (memberships**m).T @ X / (memberships**m).sum(axis=0)[:, None]
    np.testing.assert_allclose(model.cluster_centers_, means, atol=1e-7)


def test_fuzzy_centers_stay_distinct_with_many_columns():
    rng, classes = np.random.default_rng(0), np.arange(300) % 3
    X = rng.normal(size=(3, 80))[classes] * 0.6 + rng.normal(size=(300, 80))
    model = symml.FuzzyCMeans(3).fit(X)
    assert model.m_ < 2 and compute_adjusted_rand(model.labels_, classes) > 0.95


def test_gram_matrix_distances_equal_direct_distances():
    rows = np.random.default_rng(0).normal(size=(20, 300))
    points = EuclideanPoints.from_vectors(np.vstack([rows, rows[:5]]))
    assert np.allclose(points.distance_matrix, exact := points.compute_distances(points))
    assert ((points.distance_matrix == 0) == (exact == 0)).all()


@pytest.mark.parametrize("m", [1.1, 1.25, 4 / 3, 1.5, 1.7, 2, 3])
def test_fuzzy_objective_equals_definition(m):
    X = np.random.default_rng(0).normal(size=(60, 3))
    model = symml.FuzzyCMeans(3, m).fit(X)
    squared_distances = np.square(X[:, None] - model.cluster_centers_).sum(axis=2)
    memberships = 1 / (
        (squared_distances[:, :, None] / squared_distances[:, None]) ** (1 / (m - 1))
    ).sum(axis=2)
    assert np.allclose(model.memberships_, memberships)
    assert np.isclose(model.objective_, (memberships**m * squared_distances).sum())


def test_invalid_labels_and_asymmetric_distances_are_rejected():
    X = np.random.default_rng(0).normal(size=(9, 2))
    for labels in (np.full(9, 7), np.full(9, -1), np.zeros(3, int)):
        with pytest.raises(DataError, match=r"one integer in \[0, 1\]"):
            symml.KMeans(2).fit(X).scores(X, labels=labels)
    with pytest.raises(DataError, match="not symmetric"):
        symml.KMedoids(2, metric="precomputed").fit(np.triu(cdist(X, X)))
