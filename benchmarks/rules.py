"""The rule list and the tree beside Weka, C5.0, scikit-learn and LightGBM."""

import csv
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
import weka
from harness import (
    DATA_DIRECTORY,
    format_duration,
    measure_time,
    print_heading,
    report_measurement,
    report_speedup,
)
from lightgbm import LGBMClassifier
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier

import symml
from symml.data.frames import to_frame
from symml.models.labels import factorize_labels

BASELINES = list(csv.DictReader((DATA_DIRECTORY / "tables" / "baselines.csv").open()))
DATASET_NAMES = sorted({row["dataset"] for row in BASELINES})
MILLION_ROW_SCRIPT = """
import time, numpy as np, symml
rng = np.random.default_rng(0)
X = rng.normal(size=(1_000_000, 30))
y = (X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=len(X)) / 2 > 0).astype(int)
start = time.perf_counter()
symml.RuleList().fit(X, y)
print(time.perf_counter() - start)
"""
C50_SCRIPT = """library(C50); d <- read.csv("{}", stringsAsFactors = TRUE, na.strings = "")
cat(min(replicate(3, system.time(C5.0(d[-ncol(d)], factor(d[[ncol(d)]])))[[3]])))"""


def read_dataset(name: str) -> tuple[Any, np.ndarray]:
    X, y = symml.read_data(DATA_DIRECTORY / "tables" / f"{name}.arff")
    return X, factorize_labels(y)[1]


def iter_folds(X: Any, y: np.ndarray) -> Iterator[tuple[Any, ...]]:
    fold = np.random.default_rng(0).permutation(len(y)) % 5
    return ((X[fold != k], y[fold != k], X[fold == k], y[fold == k]) for k in range(5))


def get_baseline_values(system: str, column: str) -> np.ndarray:
    values = {row["dataset"]: float(row[column]) for row in BASELINES if row["system"] == system}
    return np.array([values[name] for name in DATASET_NAMES])


def measure_accuracy_and_size(learner: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean accuracy and the mean condition count of `learner` on each data set."""
    means = []
    for name in DATASET_NAMES:
        fitted_folds = [
            (learner.clone().fit(*fold[:2]), fold[2:]) for fold in iter_folds(*read_dataset(name))
        ]
        sizes = [sum(len(rule.conditions) for rule in model.rules_) for model, _ in fitted_folds]
        means.append(
            (np.mean([model.score(*test) for model, test in fitted_folds]), np.mean(sizes))
        )
    return np.array(means)[:, 0], np.array(means)[:, 1]


def report_quality(
    title: str, learner: Any, peer: str, min_accuracy: float, max_condition_count: float
) -> np.ndarray:
    accuracy, size = measure_accuracy_and_size(learner)
    symml_value, peer_value = accuracy.mean(), get_baseline_values(peer, "accuracy").mean()
    target_text = f"{min_accuracy:.1%}"
    report_measurement(
        f"{title}: mean accuracy",
        f"{symml_value:.1%}",
        f"{peer} {peer_value:.1%}",
        "",
        target_text,
        symml_value >= min_accuracy,
    )
    symml_value, peer_value = (
        geometric_mean(size),
        geometric_mean(get_baseline_values(peer, "conditions")),
    )
    texts = (
        f"{symml_value:.2f}",
        f"{peer} {peer_value:.2f}",
        f"{symml_value / peer_value:.2f} of them",
        f"{max_condition_count:.3g}",
    )
    report_measurement(
        f"{title}: conditions, geometric mean", *texts, symml_value <= max_condition_count
    )
    return accuracy


def compare_with_weka(learner: Any, peer: str, name: str) -> tuple[float, float]:
    X, y, _, _ = next(iter_folds(*read_dataset(name)))
    data = weka.to_weka_instances(X, y, int(y.max()) + 1)
    symml_seconds = measure_time(lambda: learner.fit(X, y), repeats=20, time_budget=0.5)[0]
    return symml_seconds, measure_time(
        lambda: weka.fit_classifier(peer, data), repeats=20, time_budget=1.5
    )[0]


def benchmark_rule_list() -> None:
    accuracy = report_quality("Rule list", symml.RuleList(), "JRip", 0.853, 4.6)
    accuracy_differences = 100 * (accuracy - get_baseline_values("JRip", "accuracy"))
    worst = (
        f"{accuracy_differences.min():+.1f} points",
        f"JRip on {DATASET_NAMES[accuracy_differences.argmin()]}",
        "",
        "-3",
    )
    report_measurement("Rule list: worst set", *worst, accuracy_differences.min() >= -3)
    symml_seconds, peer_seconds = np.array(
        [compare_with_weka(symml.RuleList(), "JRip", name) for name in DATASET_NAMES]
    ).T
    report_speedup(
        "Rule list: fit, twelve sets in all", symml_seconds.sum(), "JRip", peer_seconds.sum(), 2
    )
    report_speedup(
        "Rule list: fit, geometric mean",
        geometric_mean(symml_seconds),
        "JRip",
        geometric_mean(peer_seconds),
        2,
    )
    slowest_index = (peer_seconds / symml_seconds).argmin()
    report_speedup(
        f"Rule list: fit, worst set ({DATASET_NAMES[slowest_index]})",
        symml_seconds[slowest_index],
        "JRip",
        peer_seconds[slowest_index],
    )


def benchmark_million_rows() -> None:
    seconds = float(subprocess.check_output([sys.executable, "-c", MILLION_ROW_SCRIPT]))
    peak_gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    cost = f"{format_duration(seconds)}, {peak_gigabytes:.2f} GB"
    report_measurement(
        "Rule list: 1,000,000 x 30", cost, "", "", "30 s, 2 GB", seconds < 30 and peak_gigabytes < 2
    )


def benchmark_numeric_tree() -> None:
    X, y = make_classification(200_000, 30, n_informative=10, random_state=0)
    symml_seconds, tree = measure_time(lambda: symml.DecisionTree().fit(X, y))
    peer_seconds, peer = measure_time(lambda: DecisionTreeClassifier(random_state=0).fit(X, y))
    report_speedup("Tree: fit 200,000 x 30", symml_seconds, "scikit-learn", peer_seconds, 10)
    size_parameters = {"num_leaves": len(tree.rules_), "min_child_samples": 2}
    boosted = LGBMClassifier(n_estimators=1, n_jobs=1, verbose=-1, **size_parameters)
    report_speedup(
        "The same, as many leaves",
        symml_seconds,
        "LightGBM",
        measure_time(lambda: boosted.fit(X, y))[0],
        3,
    )
    symml_seconds, peer_seconds = (
        measure_time(lambda: tree.predict(X), 9)[0],
        measure_time(lambda: peer.predict(X), 9)[0],
    )
    report_speedup("Tree: predict 200,000 x 30", symml_seconds, "scikit-learn", peer_seconds, 1)


def benchmark_single_row(column_count: int) -> None:
    X, y = make_classification(1000, column_count, random_state=0)
    columns = {f"column{j}": X[:, j] for j in range(column_count)}
    row = {name: float(values[0]) for name, values in columns.items()}
    peer = DecisionTreeClassifier(random_state=0).fit(X, y)
    for title, learner in [
        ("Tree", symml.DecisionTree),
        ("Rule list", symml.RuleList),
        ("Scorecard", symml.Scorecard),
    ]:
        estimator = learner().fit(columns, y)
        loaded_model = type(estimator.model_).parse(str(estimator.model_))
        seconds = [
            measure_time(partial(model.predict, row), 999)[0] for model in (estimator, loaded_model)
        ]
        report_speedup(
            f"{title}: predict one dict of {column_count:,} columns, fitted or loaded",
            max(seconds),
            "scikit-learn's tree",
            measure_time(lambda: peer.predict(X[:1]), 999)[0],
            2,
        )


def benchmark_adult_tree() -> None:
    symml_seconds, peer_seconds = compare_with_weka(symml.DecisionTree(), "J48", "adult")
    report_speedup("Tree: fit adult", symml_seconds, "J48", peer_seconds, 2)
    X, y, _, _ = next(iter_folds(*read_dataset("adult")))
    frame = to_frame(X)
    one_hot_matrix = frame.to_dummies(
        [attribute.column for attribute in X.attributes if not attribute.is_ordered]
    ).to_numpy()
    peer_seconds = measure_time(
        lambda: DecisionTreeClassifier(random_state=0).fit(one_hot_matrix, y)
    )[0]
    report_speedup("Tree: fit adult", symml_seconds, "scikit-learn", peer_seconds, 2)
    if not shutil.which("Rscript"):
        return report_measurement(
            "Tree: fit adult", format_duration(symml_seconds), "C5.0 is not installed"
        )
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        frame.with_columns(label=y).write_csv(file.name)
        seconds = subprocess.check_output(["Rscript", "-e", C50_SCRIPT.format(file.name)])
    report_speedup("Tree: fit adult", symml_seconds, "C5.0", float(seconds), 2)
    return None


if __name__ == "__main__":
    print_heading(
        "Rule lists and trees",
        "`benchmarks/rules.py`. Accuracy and size are over five folds of twelve UCI tables, beside "
        "the peers' recorded results on the same folds. The defaults were chosen with these tables "
        "in view: the list's on other folds of them and on eleven more tables. Times are warm, on "
        "one thread, from data that each tool has already read.",
    )
    os.environ["OMP_NUM_THREADS"] = "1"  # symml reads it at each call
    benchmark_million_rows()
    benchmark_rule_list()
    max_conditions = geometric_mean(get_baseline_values("J48", "conditions"))
    report_quality(
        "Tree",
        symml.DecisionTree(),
        "J48",
        get_baseline_values("J48", "accuracy").mean(),
        max_conditions,
    )
    benchmark_numeric_tree()
    benchmark_single_row(20)
    benchmark_single_row(1000)
    benchmark_adult_tree()
