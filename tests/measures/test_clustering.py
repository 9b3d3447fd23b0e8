import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score, silhouette_samples

from symml.measures.clustering import (
    compute_adjusted_rand,
    compute_silhouette,
    compute_silhouette_samples,
)


@pytest.mark.parametrize("seed", range(10))
def test_measures_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    X, (labels, other_labels) = rng.integers(3, size=(14, 2)), rng.integers(5, size=(2, 14))
    expected = silhouette_samples(cdist(X, X), labels, metric="precomputed")
    np.testing.assert_allclose(
        compute_silhouette_samples(cdist(X, X), labels), expected, atol=1e-12
    )
    assert compute_adjusted_rand(labels, other_labels) == pytest.approx(
        adjusted_rand_score(labels, other_labels)
    )


def test_single_cluster_has_silhouette_0_and_adjusted_rand_1():
    assert compute_silhouette(np.ones((3, 3)), np.zeros(3)) == 0
    assert compute_adjusted_rand(np.zeros(3), np.ones(3)) == 1
