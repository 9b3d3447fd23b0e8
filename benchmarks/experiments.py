"""`symml compare` against a scikit-learn script, rules on Reuters, and the rate of false findings.

Nearly all of this file's time is the peer's ten forests on adult.
"""

import subprocess
import sys

import numpy as np
from harness import DATA_DIRECTORY, measure_time, print_heading, report_measurement, report_speedup

import symml

TABLE_DIRECTORY, TRIAL_COUNT = DATA_DIRECTORY / "tables", 200
SPECS = ["tree", "naive_bayes", "knn", "forest"]
PEER_SCRIPT = """
import sys
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

X = pd.read_csv(sys.stdin)
y = X.pop(X.columns[-1])
columns = make_column_transformer(
    (StandardScaler(), make_column_selector(dtype_include="number")),
    remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
)
folds = StratifiedKFold(10, shuffle=True, random_state=0)
for kind in DecisionTreeClassifier, GaussianNB, KNeighborsClassifier, RandomForestClassifier:
    print(cross_val_score(make_pipeline(columns, kind()), X, y, cv=folds, n_jobs=-1).mean())
"""


def run_python(*args: str, stdin_text: str = "") -> str:
    command = [sys.executable, *args]
    return subprocess.run(
        command, input=stdin_text, capture_output=True, text=True, check=True
    ).stdout


def benchmark_adult() -> None:
    csv_text = run_python(
        "-m", "symml", "prepare", str(TABLE_DIRECTORY / "adult.arff"), "--with", "drop"
    )
    command = ["-m", "symml", "compare", "-", *(f"--with={spec}" for spec in SPECS)]
    run_python(*command, stdin_text="".join(csv_text.splitlines(keepends=True)[:500]))
    symml_seconds, table = measure_time(lambda: run_python(*command, stdin_text=csv_text), 1)
    peer_seconds, scores = measure_time(
        lambda: run_python("-c", PEER_SCRIPT, stdin_text=csv_text), 1
    )
    report_speedup(
        "adult: tree, naive Bayes, KNN and forest by 10 folds",
        symml_seconds,
        "scikit-learn",
        peer_seconds,
        2,
    )
    accuracies = {cells[0]: cells[1] for cells in map(str.split, table.splitlines()[3:7])}
    for spec, score in zip(SPECS, scores.split(), strict=True):
        report_measurement(
            f"adult: accuracy of {spec}", accuracies[spec], f"scikit-learn {float(score):.1%}"
        )


def benchmark_reuters() -> None:
    train, test = (
        symml.read_data(TABLE_DIRECTORY / f"ReutersGrain-{split_name}.arff")
        for split_name in ("train", "test")
    )
    for spec in ("rules", "tune(rules)"):
        learner = f"pipeline(words(text), {spec})"
        result = symml.cross_validate(learner, *train, test=test, measure="f1")
        summary, is_met = f"{result.score:.3f}, {result.size:g} conditions", result.score >= 0.97
        report_measurement(
            f"Reuters grain: F1 of {learner}", summary, "JRip 0.97, 6 rules", "", "0.97", is_met
        )


def benchmark_false_positive_rate() -> None:
    rng, significant_count = np.random.default_rng(0), 0
    spec = "pipeline(select(10), tune(tree, max_depth=[2, 4], cv=3))"
    result = symml.cross_validate(spec, rng.normal(size=(200, 1000)), np.arange(200) % 2, 5)
    is_met = result.interval[0] < 0.5 < result.interval[1]
    report_measurement(
        "random labels, selecting from 1,000 columns and tuning",
        repr(result),
        "",
        "",
        "50%",
        is_met,
    )
    equivalent_learners = {name: f"tree(max_depth=2, exclude={name})" for name in "ab"}
    for _ in range(TRIAL_COUNT):
        y = rng.integers(2, size=120)
        X = {name: y + rng.normal(size=120) for name in equivalent_learners}
        significant_count += (
            symml.compare(equivalent_learners, X, y, n_jobs=1).get_p_value("a", "b") < 0.05
        )
    title = f"equal trees on 120 rows called different, in {TRIAL_COUNT} trials"
    report_measurement(
        title,
        f"{significant_count / TRIAL_COUNT:.1%}",
        "",
        "",
        "at most 5%",
        significant_count <= 0.05 * TRIAL_COUNT,
    )


if __name__ == "__main__":
    print_heading(
        "Experiments", "Whole processes on every core, reading the same CSV, start-up included."
    )
    benchmark_adult()
    benchmark_reuters()
    benchmark_false_positive_rate()
