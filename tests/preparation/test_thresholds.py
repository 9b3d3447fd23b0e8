import numpy as np

from symml.preparation.thresholds import compute_short_thresholds


def test_short_thresholds_differ_from_bounds_in_float32():
    low, high = np.float32([[0.3, 0.7, 48], [0.4, 0.8, 60]]).astype(float)
    assert compute_short_thresholds(low, high, False).tolist() == [0.35, 0.75, 54]
