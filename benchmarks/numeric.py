"""Numeric learners and ensembles beside scikit-learn: time, peak memory and, if asked, accuracy.

    python benchmarks/numeric.py [--accuracy]

scikit-learn-intelex lags behind Python's releases, so it is shown if INTELEX_PYTHON names an
interpreter that has it. Memory is read from Linux's /proc.
"""

import logging
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from harness import (
    DATA_DIRECTORY,
    format_duration,
    measure_time,
    print_heading,
    report_measurement,
    report_speedup,
)
from threadpoolctl import threadpool_limits
lazy from scipy.sparse import csr_array
lazy from sklearn import ensemble, neighbors, neural_network, svm, tree
lazy from sklearn.datasets import make_classification

import symml
lazy from symml.preparation.encoding import MatrixEncoder

DATASET_NAMES = """adult breast-cancer credit-g diabetes glass ionosphere iris labor mushroom
segment-challenge soybean vote"""
MAX_FOLD_ROWS = 2000
FOLD_COUNT = 5
INTELEX_SCRIPT = """
import sys, timeit
import daal4py, numpy, threadpoolctl
from sklearnex import neighbors, svm
X, y, new, _ = numpy.load(sys.argv[2]).values()
learner = {"KNN": neighbors.KNeighborsClassifier, "SVM": svm.SVC}[sys.argv[1]](n_jobs=1)
daal4py.daalinit(1)
with threadpoolctl.threadpool_limits(1):
    print(min(timeit.repeat(lambda: learner.fit(X, y).predict(new), number=1, repeat=3)))
"""


class SpeedBenchmark(NamedTuple):
    name: str
    peer_class: str
    parameters: dict[str, Any]
    row_count: int
    column_count: int
    target_speedup: float


SPEED_BENCHMARKS = [
    SpeedBenchmark("KNN", "neighbors.KNeighborsClassifier", {"n_neighbors": 5}, 20_000, 20, 3),
    SpeedBenchmark("SVM", "svm.SVC", {}, 10_000, 30, 4),
    SpeedBenchmark(
        "NeuralNetwork", "neural_network.MLPClassifier", {"max_iter": 20}, 20_000, 30, 4
    ),
    SpeedBenchmark(
        "RandomForest",
        "ensemble.RandomForestClassifier",
        {"n_estimators": 50, "n_jobs": 1},
        20_000,
        30,
        3,
    ),
    SpeedBenchmark("AdaBoost", "ensemble.AdaBoostClassifier", {"n_estimators": 30}, 20_000, 30, 5),
]


def read_memory_megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure_estimator(
    library: str, name: str, parameters: dict[str, Any], path: Path
) -> tuple[float, ...]:
    """Return the seconds to fit and predict, the accuracy, and the added and peak memory in MB."""
    warnings.simplefilter("ignore")
    module, _, name = f"{library}.{name}".rpartition(".")
    estimator_class = getattr(import_module(module), name)
    X, y, X_test, y_true = np.load(path).values()
    estimator_class(**parameters).fit(X[:1100], y[:1100]).predict(X_test[:100])
    initial_megabytes = read_memory_megabytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # resets this process's peak
    with threadpool_limits(1):
        seconds, predicted = measure_time(
            lambda: estimator_class(**parameters).fit(X, y).predict(X_test)
        )
    return (
        seconds,
        (predicted == y_true).mean(),
        read_memory_megabytes("VmHWM") - initial_megabytes,
        read_memory_megabytes("VmHWM"),
    )


def measure_in_subprocess(*arguments: Any) -> tuple[float, ...]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure_estimator, *arguments).result()


def benchmark_speed(benchmark: SpeedBenchmark, path: Path) -> None:
    X, y = make_classification(
        2 * benchmark.row_count,
        benchmark.column_count,
        n_informative=benchmark.column_count // 2,
        random_state=1,
    )
    X = (X - X[::2].mean(axis=0)) / X[::2].std(axis=0)
    np.savez(path, X[::2], y[::2], X[1::2], y[1::2])
    symml_result = measure_in_subprocess("symml", benchmark.name, benchmark.parameters, path)
    peer_result = measure_in_subprocess("sklearn", benchmark.peer_class, benchmark.parameters, path)
    assert abs(symml_result[1] - peer_result[1]) < 0.01, (symml_result, peer_result)
    label = f"{benchmark.name}, {benchmark.row_count:,} x {benchmark.column_count}"
    report_speedup(label, symml_result[0], "scikit-learn", peer_result[0], benchmark.target_speedup)
    if benchmark.name in ("KNN", "SVM") and (python := os.environ.get("INTELEX_PYTHON")):
        command = [python, "-c", INTELEX_SCRIPT, benchmark.name, path]
        report_speedup(
            label, symml_result[0], "intelex", float(subprocess.check_output(command)), 1
        )
    memory_texts = [
        f"{result[3]:.0f} MB, {result[2]:.0f} of them for the job"
        for result in (symml_result, peer_result)
    ]
    report_measurement(
        f"{benchmark.name}, peak memory",
        *memory_texts,
        f"{symml_result[3] / peer_result[3]:.2f}",
        "1 or less",
        symml_result[3] <= peer_result[3],
    )


def benchmark_large_linear_svm() -> None:
    rng, document_count = np.random.default_rng(0), 200_000
    words = (50_000 ** rng.random(document_count * 40)).astype(int)
    documents = csr_array(
        (np.full(len(words), 40**-0.5), words, np.arange(document_count + 1) * 40)
    )
    for label, X in (
        ("1,000,000 x 20", rng.normal(size=(10**6, 20))),
        ("200,000 sparse texts", documents),
    ):
        scores = X @ rng.normal(size=X.shape[1])
        y = scores + rng.normal(size=len(scores)) * scores.std() / 2 > np.median(scores)
        start = time.perf_counter()
        model = symml.SVM("linear").fit(X, y)
        report_measurement(
            f"linear SVM, {label}",
            format_duration(time.perf_counter() - start),
            result=f"accuracy {model.score(X, y):.1%}",
        )


def build_peer_estimators() -> dict[str, Any]:
    """Return the scikit-learn counterpart of each SPEC, with equal parameters."""
    knn = neighbors.KNeighborsClassifier(5)
    members = [
        ("tree", tree.DecisionTreeClassifier(random_state=0)),
        ("knn", knn),
        ("svm", svm.SVC()),
    ]
    return {
        "knn(n_neighbors=5)": knn,
        "svm": svm.SVC(),
        "neural": neural_network.MLPClassifier(random_state=0),
        "forest": ensemble.RandomForestClassifier(random_state=0),
        "bagging": ensemble.BaggingClassifier(random_state=0),
        "boosting": ensemble.AdaBoostClassifier(random_state=0),
        "voting(tree, knn(n_neighbors=5), svm)": ensemble.VotingClassifier(members),
        "stacking(tree, knn(n_neighbors=5), svm)": ensemble.StackingClassifier(members),
    }


def measure_accuracies(dataset_name: str, fold: int) -> list[tuple[float, float]]:
    """Return the accuracy of each SPEC and of its peer on one fold of a table."""
    warnings.simplefilter("ignore")
    logging.disable()
    X, labels = symml.read_data(DATA_DIRECTORY / "tables" / f"{dataset_name}.arff")
    y, order = np.asarray(labels), np.random.default_rng(0).permutation(len(X))
    is_test = np.arange(len(X)) % FOLD_COUNT == fold
    train, test = order[~is_test][:MAX_FOLD_ROWS], order[is_test][:MAX_FOLD_ROWS]
    encode = MatrixEncoder.fit(X[train]).transform
    train_matrix, test_matrix = encode(X[train]), encode(X[test])
    with threadpool_limits(1):
        return [
            (
                symml.from_spec(spec).fit(X[train], y[train]).score(X[test], y[test]),
                peer.fit(train_matrix, y[train]).score(test_matrix, y[test]),
            )
            for spec, peer in build_peer_estimators().items()
        ]


def benchmark_accuracy() -> None:
    print_heading(
        "Accuracy of the numeric learners",
        "The mean over twelve tables and five folds. scikit-learn gets standardised, one-hot rows. "
        f"Each fold has at most {MAX_FOLD_ROWS:,} training rows, and as many test rows.",
    )
    folds = product(DATASET_NAMES.split(), range(FOLD_COUNT))
    with get_context("spawn").Pool(2) as pool:
        percentages = 100 * np.mean(pool.starmap(measure_accuracies, folds, chunksize=1), axis=0)
    for spec, (accuracy, peer_accuracy) in zip(build_peer_estimators(), percentages, strict=True):
        report_measurement(
            f"`{spec}`",
            f"{accuracy:.1f}%",
            f"{peer_accuracy:.1f}%",
            f"{accuracy - peer_accuracy:+.1f}",
            "-1 or more",
            accuracy >= peer_accuracy - 1,
        )


def benchmark_time_and_memory() -> None:
    method = "Fit, then predict as many rows again, warm, on one thread. Memory is the process's."
    print_heading("Numeric learners and ensembles", method)
    with tempfile.TemporaryDirectory() as directory:
        for benchmark in SPEED_BENCHMARKS:
            benchmark_speed(benchmark, Path(directory) / "data.npz")
    benchmark_large_linear_svm()


if __name__ == "__main__":
    if "--accuracy" in sys.argv:
        benchmark_accuracy()
    else:
        benchmark_time_and_memory()
