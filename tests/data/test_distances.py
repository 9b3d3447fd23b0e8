import numpy as np
import pytest
from scipy.spatial.distance import cdist

from symml.data.distances import DistanceMetric
from symml.data.frames import as_table
from symml.errors import ModelError

PEOPLE = as_table({"age": [20, 40, None, None], "job": ["cook", "vet", "cook", None]})


@pytest.mark.parametrize(
    "name", ["auto", "euclidean", "manhattan", "minkowski", "chebyshev", "hamming"]
)
def test_compute_pairwise_matches_scipy_at_large_offset(name):
    X = np.random.default_rng(0).integers(0, 4, (700, 5)).astype(float)
    scipy_name = {"auto": "euclidean", "manhattan": "cityblock"}.get(name, name)
    expected = cdist(X[:450], X, scipy_name, **({"p": 3} if name == "minkowski" else {}))
    table = as_table(X + 1e9)
    metric = DistanceMetric.fit(table, name, p=3)
    np.testing.assert_allclose(metric.compute_pairwise(table[:450], table), expected)


def test_compute_pairwise_uses_gower_distance_for_mixed_data():
    expected = [[0, 1, 0, 1], [1, 0, 1, 1], [0, 1, 0, 1]]
    assert DistanceMetric.fit(PEOPLE).compute_pairwise(PEOPLE)[:3].tolist() == expected


def test_compute_pairwise_uses_standard_deviation_for_missing_value():
    distances = DistanceMetric.fit(PEOPLE, "manhattan", scale="standard").compute_pairwise(PEOPLE)
    assert distances.tolist() == [[0, 3, 1, 2], [3, 0, 2, 2], [1, 2, 0, 1], [2, 2, 1, 0]]


@pytest.mark.parametrize("parameters", [{"name": "cosy"}, {"p": 0.5}])
def test_fit_rejects_invalid_parameters(parameters):
    with pytest.raises(ModelError, match="unknown metric 'cosy'|p must be .* got 0.5"):
        DistanceMetric.fit(PEOPLE, **parameters)
