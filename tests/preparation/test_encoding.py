import numpy as np
from sklearn.preprocessing import StandardScaler

from symml.data.frames import as_table
from symml.preparation.encoding import MatrixEncoder


def test_encoder_matches_standard_scaler_at_large_offset():
    rng = np.random.default_rng(0)
    X, weights = rng.integers(0, 3, (50, 3)).astype(float), rng.integers(0, 3, 50).astype(float)
    X[:, 2] = 0.1
    table = as_table(X + 1e9)
    expected = StandardScaler().fit(X, sample_weight=weights).transform(X)
    actual = MatrixEncoder.fit(table, weights).transform(table, np.float32)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_encoder_uses_training_statistics_and_categories():
    table = as_table({"age": [20, 40, 30], "job": ["cook", "vet", None]})
    encoder = MatrixEncoder.fit(table, scale="range")
    test_table = as_table({"age": [None, 70, 30], "job": ["spy", None, "vet"]}, table.attributes)
    assert encoder.feature_names == ["age", "job = cook", "job = vet", "job is missing"]
    expected = [[0, 0, 0, 0], [2, 0, 0, 1], [0, 0, 1, 0]]
    assert (
        encoder.transform(test_table).tolist()
        == encoder.transform_sparse(test_table).toarray().tolist()
        == expected
    )


def test_encoder_limits_categories_unless_max_categories_is_none():
    table = as_table({"code": [f"c{i}" for i in range(10_000)] + ["c7"] * 5})
    assert MatrixEncoder.fit(table).feature_names == ["code = c7"]
    table = as_table({"code": [f"c{i // 2}" for i in range(20_000)]})
    assert MatrixEncoder.fit(table).feature_count == 256
    matrix = MatrixEncoder.fit(table, max_categories=None).transform_sparse(table)
    assert (matrix.shape, matrix.nnz) == ((20_000, 10_000), 20_000)
