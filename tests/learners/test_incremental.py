import pytest

import symml
from symml.errors import DataError

ROWS = {"size": [1.0, 2.0, 8.0, 9.0], "kind": [0, 0, 1, 1]}
SIZES = {"size": ROWS["size"]}
pytestmark = pytest.mark.parametrize(
    "estimator_class", [symml.KNN, symml.NaiveBayes, symml.NeuralNetwork]
)


def test_partial_fit_accepts_target_column_name_in_every_batch(estimator_class):
    by_name, by_values = estimator_class(), estimator_class()
    for _ in range(2):
        by_name.partial_fit(ROWS, "kind")
        by_values.partial_fit(SIZES, ROWS["kind"])
    assert by_name.predict_proba(SIZES) == pytest.approx(by_values.predict_proba(SIZES))


def test_failed_partial_fit_leaves_model_unchanged(estimator_class):
    model = estimator_class().partial_fit(SIZES, ROWS["kind"])
    expected = model.predict(SIZES).tolist()
    with pytest.raises(DataError):
        model.partial_fit({"size": [3.0, 4.0]}, [-0.5, -1.5])
    assert model.predict(SIZES).tolist() == expected
