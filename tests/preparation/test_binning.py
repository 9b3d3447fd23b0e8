import numpy as np
import pytest
from sklearn.datasets import load_iris

from symml.preparation.binning import (
    assign_bins,
    compute_entropy_cuts,
    compute_equal_frequency_cuts,
    compute_equal_width_cuts,
)


def test_entropy_cuts_match_published_iris_cuts():
    X, y = load_iris(return_X_y=True)
    published = [[5.55, 6.15], [2.95, 3.35], [2.45, 4.75], [0.8, 1.75]]
    for values, cuts in zip(X.T, published, strict=True):
        assert (
            assign_bins(values, compute_entropy_cuts(values, y)) == np.searchsorted(cuts, values)
        ).all()


@pytest.mark.parametrize("seed", range(5))
def test_rounded_cuts_preserve_bin_assignment(seed):
    values = np.random.default_rng(seed).lognormal(size=200)
    exact = np.linspace(values.min(), values.max(), 6)[1:-1]
    width_bins = assign_bins(values, compute_equal_width_cuts(values, 5))
    assert (width_bins == np.searchsorted(exact, values)).all()
    frequency_bins = assign_bins(values, compute_equal_frequency_cuts(values, 5))
    assert np.bincount(frequency_bins.astype(int)).tolist() == [40] * 5


def test_equal_frequency_cuts_put_ties_in_one_bin():
    values = np.r_[np.zeros(90), np.arange(1, 11)]
    bins = np.searchsorted(compute_equal_frequency_cuts(values, 3), values)
    assert np.bincount(bins).tolist() == [90, 5, 5]


@pytest.mark.parametrize("values", [[], [np.nan], [3.0, 3.0]])
def test_cuts_are_empty_for_constant_column(values):
    values = np.array(values)
    cuts = compute_equal_width_cuts(values, 3), compute_equal_frequency_cuts(values, 3)
    assert not any(map(len, [*cuts, compute_entropy_cuts(values, np.arange(len(values)))]))
