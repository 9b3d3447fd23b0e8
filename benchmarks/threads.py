"""One thread beside two, on forests, folds, database aggregates and scorecards.

polars fixes its thread count when it is imported, so each count has its own process.
"""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from zlib import crc32

import numpy as np
from harness import measure_time, print_heading, report_speedup
from shop_database import TRAINING_CUTOFFS, generate_tables, list_examples

import symml

MIN_SPEEDUP = 1.6
THREAD_VARIABLES = ("OMP_NUM_THREADS", "POLARS_MAX_THREADS")
WARM_UP_DIVISOR = 20


def generate_table(row_count: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, 30))
    return X, X[:, :4].sum(axis=1) + X[:, 4] * X[:, 5] + rng.normal(size=row_count) > 0


def build_forest_job(row_count: int) -> Callable[[], object]:
    X, y = generate_table(row_count)
    return lambda: symml.RandomForest().fit(X, y).predict_proba(X)


def build_folds_job(row_count: int) -> Callable[[], object]:
    X, y = generate_table(row_count)
    return lambda: symml.cross_validate("tree", X, y).score


def build_comparison_job(row_count: int) -> Callable[[], object]:
    X, y = generate_table(row_count)
    learners = ["tree", "naive_bayes", "rules"]
    return lambda: [result.score for result in symml.compare(learners, X, y).results]


def build_aggregates_job(customer_count: int) -> Callable[[], object]:
    tables = generate_tables(customer_count)
    X, _ = symml.read_data(
        tables, examples=list_examples(tables, TRAINING_CUTOFFS), cutoff="cutoff"
    )
    return lambda: replace(X).to_table().values  # a copy has no cached table


def build_scorecard_job(row_count: int) -> Callable[[], object]:
    X, y = generate_table(row_count)
    return lambda: symml.Scorecard().fit(X, y).predict_proba(X)


JOBS = {
    "A forest: fit and predict {:,} x 30": (build_forest_job, 10_000),
    "`cross_validate` of a tree, {:,} x 30": (build_folds_job, 30_000),
    "`compare` of a tree, naive Bayes and rules, {:,} x 30": (build_comparison_job, 6000),
    "Aggregates of {:,} customers at three cutoffs, once read": (build_aggregates_job, 200_000),
    "A scorecard: fit and predict {:,} x 30": (build_scorecard_job, 200_000),
}


def measure_jobs() -> list[tuple[float, int]]:
    """Return the warm seconds of each job, and a checksum of its result."""
    measurements = []
    for build_job, size in JOBS.values():
        build_job(size // WARM_UP_DIVISOR)()
        seconds, result = measure_time(build_job(size), time_budget=2.5)
        measurements.append((seconds, crc32(np.ascontiguousarray(result))))
    return measurements


def run_process(thread_count: int) -> list[tuple[float, int]]:
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(thread_count))
    command = [sys.executable, __file__, "--measure"]
    return json.loads(subprocess.check_output(command, env=environment))


def main() -> None:
    print_heading(
        "The second core",
        "Warm wall time on two threads beside one, with results checked to be identical.",
    )
    rows = zip(JOBS.items(), run_process(1), run_process(2), strict=True)
    for (title, (_, size)), (serial_seconds, expected), (seconds, checksum) in rows:
        assert checksum == expected, title
        report_speedup(title.format(size), seconds, "one thread", serial_seconds, MIN_SPEEDUP)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    if "--measure" in sys.argv:
        print(json.dumps(measure_jobs()))
    else:
        main()
