import numpy as np
import pytest

from symml.measures.information import (
    candidate_thresholds,
    compute_prefix_entropies,
    entropy,
    gain_ratio,
    information_gain,
)


def test_entropy_matches_play_tennis_value():
    assert entropy([9, 5]) == pytest.approx(0.940, abs=5e-4)


def test_information_gain_matches_known_value():
    assert information_gain([[1, 3], [4, 2]]) == pytest.approx(0.125, abs=5e-4)


def test_gain_ratio_matches_outlook_value():
    assert gain_ratio([[2, 3], [4, 0], [3, 2]]) == pytest.approx(0.156, abs=5e-4)


def test_candidate_thresholds_lie_where_the_class_changes():
    classes = ["no", "no", "yes", "yes", "yes", "no"]
    assert candidate_thresholds([40, 48, 60, 72, 80, 90], classes) == [54, 85]
    assert candidate_thresholds([1, 1, 2, 3], ["a", "b", "b", "b"]) == [1.5]


def test_prefix_entropies_match_naive_computation():
    rng = np.random.default_rng(0)
    classes, weights = rng.integers(7, size=60), rng.random(60)
    prefixes = [np.bincount(classes[:n], weights[:n]) for n in range(1, 61)]
    expected = [entropy(counts) * counts.sum() for counts in prefixes]
    assert compute_prefix_entropies(classes, weights) == pytest.approx(expected)
