import sys
import threading
from functools import partial

import numpy as np
import pytest

import symml
from symml import parallel
from symml.parallel import count_threads, limit_threads, map_in_threads, map_slices, run_parallel

MANY_STEPS = 10**9
TIMEOUT = 30


def get_thread_id(_=None):
    return threading.get_ident()


@pytest.mark.parametrize("thread_count", [1, 2, 5])
@pytest.mark.parametrize("length", [0, 1, 3, 100])
def test_slices_cover_the_range_in_order(thread_count, length):
    with limit_threads(thread_count):
        parts = map_slices(range(length).__getitem__, length, MANY_STEPS)
    assert [*part for part in parts] == [*range(length)]
    assert len(parts) == max(1, min(thread_count, length))


def test_items_run_concurrently():
    barrier = threading.Barrier(3, timeout=TIMEOUT)
    with limit_threads(3):
        arrivals = map_in_threads(lambda _: barrier.wait(), range(3), MANY_STEPS)
    assert sorted(arrivals) == [0, 1, 2]


def test_small_or_limited_work_stays_on_the_calling_thread(monkeypatch):
    with limit_threads(4):
        assert {*map_in_threads(get_thread_id, range(9), 1000)} == {get_thread_id()}
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert count_threads(MANY_STEPS) == 1
    assert {*run_parallel([get_thread_id] * 9, "")} == {get_thread_id()}


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_nested_work_starts_no_thread_while_the_outer_jobs_use_all(n_jobs):
    barrier = threading.Barrier(n_jobs, timeout=TIMEOUT)

    def run_outer_job():
        barrier.wait()
        thread_ids = map_in_threads(get_thread_id, range(9), MANY_STEPS)
        thread_ids += run_parallel([get_thread_id] * 9, "", n_jobs=4)
        barrier.wait()
        return {*thread_ids} == {get_thread_id()}

    assert all(run_parallel([run_outer_job] * n_jobs, "", n_jobs))


def test_nested_work_uses_idle_threads():
    barrier = threading.Barrier(2, timeout=TIMEOUT)
    job = partial(map_in_threads, lambda _: barrier.wait(), range(2), MANY_STEPS)
    assert sorted(run_parallel([job], "", n_jobs=2)[0]) == [0, 1]


def test_error_of_the_first_failing_item_is_raised():
    second_has_failed = threading.Event()

    def raise_error(index):
        if index:
            second_has_failed.set()
        else:
            second_has_failed.wait(TIMEOUT)
        raise ValueError(index)

    with limit_threads(2), pytest.raises(ValueError, match="0"):
        map_in_threads(raise_error, range(4), MANY_STEPS)


def test_run_parallel_dispatches_only_slow_jobs(monkeypatch):
    monkeypatch.delitem(sys.modules, "distributed", raising=False)
    dispatched_jobs = []
    original_function = parallel.iter_completed

    def record_jobs(jobs):
        dispatched_jobs.extend(jobs)
        return original_function(jobs, 1)

    monkeypatch.setattr(parallel, "iter_completed", record_jobs)
    jobs = [partial(abs, -k) for k in range(6)]
    assert run_parallel(jobs, "", row_count=300) == [*range(6)] and not dispatched_jobs
    monkeypatch.setattr(parallel, "MIN_PARALLEL_SECONDS", -1)
    assert run_parallel(jobs, "", row_count=300) == [*range(6)]
    assert dispatched_jobs == jobs[2:]


def test_forests_and_folds_are_the_same_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr(parallel, "MIN_STEPS_PER_THREAD", 1)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 4)).round(2)
    y = X[:, 0] + rng.normal(size=len(X)) > 0
    X[rng.random(X.shape) < 0.01] = np.nan
    results = []
    for thread_count in (1, 3):
        with limit_threads(thread_count):
            probabilities = symml.RandomForest(7, max_depth=5).fit(X, y).predict_proba(X)
            score = symml.cross_validate("tree(max_depth=3)", X, y, 4).score
            [result] = symml.compare(["tree(max_depth=3)"], X, y, 4).results[-1:]
        results.append((probabilities.tolist(), score, result.score))
    assert results[0] == results[1]
