import tracemalloc

import numpy as np
import pytest

import symml


def make_drifting_dataset(row_count, seed=0):
    """Return `(X, y)` with concept drift: the labels are inverted in the second half."""
    X = np.random.default_rng(seed).random((row_count, 2))
    return X, (X[:, 0] > 0.5) ^ (np.arange(row_count) >= row_count // 2)


def test_prequential_matches_manual_refit_for_any_batch_size():
    X, y = make_drifting_dataset(203)
    tree = symml.DecisionTree()
    is_correct = []
    for start in range(10, 203, 10):
        train_rows, test_rows = slice(max(0, start - 40), start), slice(start, start + 10)
        is_correct += (
            tree.fit(X[train_rows], y[train_rows]).predict(X[test_rows]) == y[test_rows]
        ).tolist()
    for batch_size in (7, 203):
        batches = (
            (X[i : i + batch_size], y[i : i + batch_size]) for i in range(0, 203, batch_size)
        )
        result = symml.prequential(tree, batches, step=10, window=40)
        assert (result.tested_count, result.score) == (193, pytest.approx(np.mean(is_correct)))
        assert result.recent_score == pytest.approx(np.mean(is_correct[-40:]))


def test_prequential_on_mistake_tracks_drift_with_fewer_fits():
    result = symml.prequential(
        symml.DecisionTree(), *make_drifting_dataset(300), window=50, on_mistake=True
    )
    assert result.fit_count == 1 + round((1 - result.score) * result.tested_count) < 80
    assert result.recent_score > 0.9


def test_prequential_accepts_new_classes_and_categories():
    batches = [({"pet": [pet] * 10}, [f"{pet} food"] * 10) for pet in ("dog", "cat", "dog", "ant")]
    result = symml.prequential(symml.NaiveBayes(), batches, step=5)
    assert result.score == pytest.approx(25 / 35)


def test_prequential_accepts_spec_and_target_name():
    table = {"x": [0, 1] * 10, "y": ["a", "b"] * 10}
    assert symml.prequential("tree", table, "y", step=10).score == 1


def test_prequential_memory_is_constant_for_incremental_learner():
    def measure_peak_memory(n_batches):
        tracemalloc.start()
        symml.prequential(
            symml.NaiveBayes(),
            (make_drifting_dataset(2000, k) for k in range(n_batches)),
            step=2000,
        )
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    measure_peak_memory(3)
    assert measure_peak_memory(60) < 1.2 * measure_peak_memory(6)


def test_prequential_rejects_table_without_labels():
    with pytest.raises(ValueError, match="no labels"):
        symml.prequential("tree", np.zeros((9, 2)))
