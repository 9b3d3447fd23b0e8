"""Scorecards beside LightGBM: held-out AUC and R², size, calibration, time and memory."""

import csv
import logging
import os
import resource
import subprocess
import sys
from statistics import geometric_mean
from typing import NamedTuple

import lightgbm
import numpy as np
from harness import (
    DATA_DIRECTORY,
    format_duration,
    measure_time,
    print_heading,
    report_measurement,
    report_speedup,
)
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score
from threadpoolctl import threadpool_limits

import symml
from symml.data.table import Table
from symml.parallel import limit_threads

FOLD_COUNT, SHUFFLE_COUNT = 3, 10
LIGHTGBM_PARAMETERS = {"num_leaves": 15, "learning_rate": 0.05, "num_threads": 1, "verbose": -1}
MAX_ROUNDS, STOPPING_ROUNDS = 2000, 30
MILLION_ROW_SCRIPT = """
import time, numpy as np, symml
rng = np.random.default_rng(0)
X = rng.normal(size=(1_000_000, 50))
log_odds = X[:, :10] @ np.linspace(0.1, 0.6, 10) + (X[:, 10] > 1) * (X[:, 11] < 0) - 3
y = log_odds + rng.logistic(size=len(X)) > 0
start = time.perf_counter()
symml.Scorecard().fit(X, y)
print(time.perf_counter() - start)
"""


class Task(NamedTuple):
    directory: str
    measure_name: str
    min_score: float
    max_conditions: int


class TableResult(NamedTuple):
    score: float
    condition_count: float
    seconds: float
    peer_seconds: float
    calibration_slope: float


RISK, REGRESSION = Task("risk", "AUC", 0.793, 15), Task("regression", "R²", 0.8, 30)


def read_tables(task: Task) -> dict[str, tuple[Table, np.ndarray]]:
    tables = {}
    for path in sorted((DATA_DIRECTORY / task.directory).glob("*.csv.gz")):
        X, labels = symml.read_data(path)
        y = np.asarray(labels)
        tables[path.name.partition(".")[0]] = X, (y == "yes" if task == RISK else y.astype(float))
    return tables


def read_peer_scores(task: Task) -> dict[str, float]:
    with open(DATA_DIRECTORY / task.directory / "baselines.csv") as file:
        rows = [row for row in csv.DictReader(file) if row["system"] == "lightgbm"]
    return {row["table"]: float(row["score"]) for row in rows}


def fit_lightgbm(X: Table, y: np.ndarray) -> lightgbm.Booster:
    """Choose the number of rounds by three-fold early stopping, and fit that many."""
    is_binary = y.dtype == bool
    parameters = LIGHTGBM_PARAMETERS | {"objective": "binary" if is_binary else "l2"}
    categories = [j for j, attribute in enumerate(X.attributes) if not attribute.is_ordered]
    data = lightgbm.Dataset(X.values, y, categorical_feature=categories, free_raw_data=False)
    stopping = lightgbm.early_stopping(STOPPING_ROUNDS, verbose=False)
    history = lightgbm.cv(
        parameters, data, MAX_ROUNDS, nfold=3, stratified=is_binary, callbacks=[stopping]
    )
    return lightgbm.train(parameters, data, len(next(iter(history.values()))))


def compute_calibration_slope(y: np.ndarray, probabilities: np.ndarray) -> float:
    """Return the slope of a logistic regression on the predicted log odds, which is ideally 1."""
    log_odds = np.log(probabilities / (1 - probabilities))
    return float(LogisticRegression(alpha=0).fit(log_odds[:, None], y).coef_[0, 0])


def measure_table(task: Task, X: Table, y: np.ndarray) -> TableResult:
    learner = symml.Scorecard() if task == RISK else symml.ScorecardRegressor()
    folds = np.random.default_rng(0).permutation(len(y)) % FOLD_COUNT
    predictions, scores, sizes = np.empty(len(y)), [], []
    for fold in range(FOLD_COUNT):
        is_test = folds == fold
        model = learner.fit(X[~is_test], y[~is_test])
        if task == RISK:
            predictions[is_test] = model.predict_proba(X[is_test])[:, 1]
            scores.append(roc_auc_score(y[is_test], predictions[is_test]))
        else:
            scores.append(r2_score(y[is_test], model.predict(X[is_test])))
        sizes.append(sum(len(rule.conditions) for rule in model.rules_))
    training_rows = X[folds > 0], y[folds > 0]
    return TableResult(
        float(np.mean(scores)),
        float(np.mean(sizes)),
        measure_time(lambda: learner.fit(*training_rows), 3, 0.5)[0],
        measure_time(lambda: fit_lightgbm(*training_rows), 3, 0.5)[0],
        compute_calibration_slope(y, predictions) if task == RISK else np.nan,
    )


def benchmark_task(task: Task) -> None:
    peer_scores = read_peer_scores(task)
    results = {name: measure_table(task, *table) for name, table in read_tables(task).items()}
    for name, result in results.items():
        report_measurement(
            f"{name}: {task.measure_name}, conditions, fit",
            f"{result.score:.3f}, {result.condition_count:.0f}, {format_duration(result.seconds)}",
            f"LightGBM {peer_scores[name]:.3f}, {format_duration(result.peer_seconds)}",
        )
    scores, sizes, seconds, peer_seconds, slopes = np.array(list(results.values())).T
    report_measurement(
        f"{task.directory}: mean {task.measure_name}",
        f"{scores.mean():.4f}",
        f"LightGBM {np.mean(list(peer_scores.values())):.4f}",
        target=f"{task.min_score:.3f}",
        is_met=scores.mean() >= task.min_score,
    )
    report_measurement(
        f"{task.directory}: conditions, geometric mean",
        f"{geometric_mean(sizes):.1f}",
        target=str(task.max_conditions),
        is_met=geometric_mean(sizes) <= task.max_conditions,
    )
    title = f"{task.directory}: fit, all tables"
    report_speedup(title, seconds.sum(), "LightGBM", peer_seconds.sum(), 5)
    if task == RISK:
        summary = f"{slopes.min():.2f} to {slopes.max():.2f}, median {np.median(slopes):.2f}"
        report_measurement("risk: held-out calibration slope", summary, target="about 1")


def benchmark_shuffled_labels() -> None:
    rng = np.random.default_rng(0)
    for task, learner in ((RISK, symml.Scorecard()), (REGRESSION, symml.ScorecardRegressor())):
        has_rules = [
            len(learner.fit(X, rng.permutation(y)).rules_) > 1
            for X, y in read_tables(task).values()
            for _ in range(SHUFFLE_COUNT)
        ]
        summary = f"{sum(has_rules)} of {len(has_rules)}"
        report_measurement(f"{task.directory}: shuffles with any rule", summary, target="none")


def benchmark_million_rows() -> None:
    command = [sys.executable, "-c", MILLION_ROW_SCRIPT]
    seconds = float(subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"}))
    peak_gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    report_measurement(
        "fit 1,000,000 x 50",
        f"{format_duration(seconds)}, {peak_gigabytes:.2f} GB",
        target="20 s, 2 GB",
        is_met=seconds < 20 and peak_gigabytes < 2,
    )


if __name__ == "__main__":
    logging.disable()
    print_heading(
        "Scorecards",
        "`benchmarks/scorecards.py`. Scores are over three folds, beside LightGBM's recorded ones "
        "on the same folds. The defaults were chosen on other folds of these tables, and on 27 "
        "more tables. Times are warm, on one thread, and LightGBM's include choosing its rounds by "
        "three-fold early stopping.",
    )
    with threadpool_limits(1), limit_threads(1):
        benchmark_task(RISK)
        benchmark_task(REGRESSION)
        benchmark_shuffled_labels()
    benchmark_million_rows()
