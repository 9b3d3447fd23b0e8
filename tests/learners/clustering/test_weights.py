"""A clusterer's weight counts a row that many times."""

import numpy as np
import pytest
from sklearn.cluster import KMeans

import symml
from symml.measures.clustering import compute_adjusted_rand, compute_silhouette

RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.normal(size=(40, 2)), RNG.integers(1, 4, 40) ** 3


@pytest.mark.parametrize(
    "learner",
    [
        symml.KMeans(3, init=X[:3], tol=0),
        symml.FuzzyCMeans(3, m=2, init=X[:3]),
        symml.KMedoids(3, n_init=10),
        symml.Agglomerative(4),
        symml.Agglomerative(4, linkage="average"),
        symml.Divisive(2),
    ],
    ids=lambda learner: type(learner).__name__,
)
def test_fit_with_weights_equals_fit_on_repeated_rows(learner):
    weighted = learner.clone().fit(X, sample_weight=WEIGHTS)
    repeated = learner.clone().fit(X.repeat(WEIGHTS, axis=0))
    assert compute_adjusted_rand(weighted.labels_.repeat(WEIGHTS), repeated.labels_) == 1
    expected = repeated.score(X.repeat(WEIGHTS, axis=0))
    assert weighted.score(X, sample_weight=WEIGHTS) == pytest.approx(expected)


def test_kmeans_with_weights_equals_scikit_learn():
    weights = np.r_[1 + RNG.random(38), 0, 0]
    model = symml.KMeans(3, init=X[:3], tol=0).fit(X, sample_weight=weights)
    peer = KMeans(3, init=X[:3], tol=0).fit(X, sample_weight=weights)
    assert model.cluster_centers_ == pytest.approx(peer.cluster_centers_)
    assert model.inertia_ == pytest.approx(peer.inertia_)


def test_silhouette_with_weights_equals_that_of_repeated_rows():
    distances, labels = abs(X[:, :1] - X[:, 0]), X[:, 0] > 0
    row_indices = np.arange(40).repeat(WEIGHTS)
    expected = compute_silhouette(distances[np.ix_(row_indices, row_indices)], labels[row_indices])
    assert compute_silhouette(distances, labels, WEIGHTS * 1.0) == pytest.approx(expected)


def test_conceptual_description_sizes_equal_assigned_sizes():
    model = symml.ConceptualClustering(5, max_conditions=1).fit(X)
    assert (model.labels_ != model.members_).any()
    sizes = np.bincount(model.labels_, minlength=5).tolist()
    assert [description.size for description in model.descriptions_] == sizes
