"""Learning from databases with cutoffs: accuracy and CPU time beside getML, SQL, and scale.

`--accuracy` omits the SQL. `--scale` runs only the test of ten million rows.
"""

import csv
import logging
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

os.environ.update(OMP_NUM_THREADS="1", NUMBA_NUM_THREADS="1", POLARS_MAX_THREADS="1")

import numpy as np
import polars as pl
from harness import DATA_DIRECTORY, format_duration, print_heading, report_measurement
from shop_database import generate_tables, list_examples, write_database
from sklearn.metrics import roc_auc_score

import symml

DATABASES = DATA_DIRECTORY / "databases"
CALIBRATION_SECONDS = 3.4  # of the loop in `measure_machine_speed`, where getML was timed
MIN_MEAN_AUC, MAX_MAE, MAX_CONDITIONS, MIN_SPEEDUP = 0.852, 2.7, 15, 4
CUSTOMER_COUNT, MAX_SECONDS, MAX_GIGABYTES = 1_000_000, 120, 6


def measure_machine_speed() -> float:
    """Return this machine's CPU time as a fraction of that of the recorded results.

    The loop is timed in quarters, and the fastest counts, so that noise does not favour symml.
    """
    durations = []
    for first in range(4):
        start = time.process_time()
        sum(i * i for i in range(first, 20_000_000, 4))
        durations.append(time.process_time() - start)
    return len(durations) * min(durations) / CALIBRATION_SECONDS


def read_peer_results() -> list[dict[str, str]]:
    with (DATABASES / "baselines.csv").open() as file:
        return [row for row in csv.DictReader(file) if row["system"] == "getml+lightgbm"]


def read_frame(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, try_parse_dates=True, infer_schema_length=None)


def run_task(peer: dict[str, str]) -> tuple[float, float, object, symml.DatabaseExamples]:
    """Return the test result, the CPU seconds, the model and the test examples."""
    directory = DATABASES / peer["database"]
    tables = {
        path.name.split(".")[0]: read_frame(path) for path in (directory / "tables").iterdir()
    }
    train, test = (
        read_frame(directory / peer["task"] / f"{name}.csv") for name in ("train", "test")
    )
    is_binary = peer["metric"] == "auc"
    start = time.process_time()
    X, y = symml.read_data(
        dict(sorted(tables.items())), examples=train, target="label", cutoff="cutoff"
    )
    learner_class = symml.Scorecard if is_binary else symml.ScorecardRegressor
    model = learner_class(max_conditions=MAX_CONDITIONS).fit(X, y).model_  # as `learn` does
    X_test, _ = symml.read_data(tables, examples=test, model=model)
    outputs = model.predict_proba(X_test)[:, 1] if is_binary else model.predict(X_test)
    seconds = time.process_time() - start
    labels = test["label"].to_numpy()
    result = roc_auc_score(labels, outputs) if is_binary else np.abs(outputs - labels).mean()
    return float(result), seconds, model, X_test


def report_accuracy(peers: list[dict[str, str]], runs: list[tuple]) -> None:
    scale, aucs, sizes = measure_machine_speed(), [], []
    for peer, (result, seconds, model, _) in zip(peers, runs, strict=True):
        sizes.append(sum(len(rule.conditions) for rule in model.rules_))
        is_binary, metric = peer["metric"] == "auc", peer["metric"].upper()
        aucs += [(result, float(peer["value"]))] if is_binary else []
        report_measurement(
            f"{peer['database']}, {peer['task']}",
            f"{metric} {result:.3f}, {format_duration(seconds)}",
            f"getML {float(peer['value']):.3f}, {format_duration(scale * float(peer['cpu_s']))}",
            f"{sizes[-1]} conditions",
            *(() if is_binary else (f"MAE {MAX_MAE}", result <= MAX_MAE)),
        )
    auc, peer_auc = map(mean, zip(*aucs, strict=True))
    size = max(sizes)
    report_measurement(
        "Mean AUC",
        f"{auc:.3f}",
        f"getML {peer_auc:.3f}",
        "",
        str(MIN_MEAN_AUC),
        auc >= MIN_MEAN_AUC,
    )
    report_measurement(
        "Most conditions", str(size), "", f"mean {mean(sizes):.1f}",
        str(MAX_CONDITIONS), size <= MAX_CONDITIONS,
    )  # fmt: skip
    seconds = sum(run[1] for run in runs)
    peer_seconds = scale * sum(float(peer["cpu_s"]) for peer in peers)
    report_measurement(
        "CPU time of all tasks", format_duration(seconds), f"getML {format_duration(peer_seconds)}",
        f"{peer_seconds / seconds:.1f}x", f"{MIN_SPEEDUP}x", peer_seconds >= MIN_SPEEDUP * seconds,
    )  # fmt: skip


def report_sql(runs: list[tuple]) -> None:
    results = [result for *_, model, X in runs for result in symml.verify(model, "sql", X)]
    for consumer in dict.fromkeys(result.consumer for result in results if not result.skip_reason):
        consumer_results = [result for result in results if result.consumer == consumer]
        row_count = sum(result.row_count for result in consumer_results)
        mismatch_count = sum(len(result.mismatches) for result in consumer_results)
        report_measurement(
            f"SQL in {consumer}", f"{row_count:,} test examples", "", f"{mismatch_count} differ",
            "0", not mismatch_count,
        )  # fmt: skip


def report_scale() -> None:
    tables = generate_tables(CUSTOMER_COUNT)
    child_count = len(tables["orders"]) + len(tables["tickets"])
    with TemporaryDirectory() as directory:
        database, examples = Path(directory, "shop"), Path(directory, "train.csv")
        write_database(database, tables)
        list_examples(tables, ("2024-10-01",)).write_csv(examples)
        del tables
        start = time.perf_counter()
        command = [
            "learn",
            database,
            "--examples",
            examples,
            "--cutoff",
            "cutoff",
        ]
        subprocess.run([sys.executable, "-m", "symml", *command], check=True, capture_output=True)
        seconds = time.perf_counter() - start
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    gigabytes = usage.ru_maxrss * 1024 / 1e9
    report_measurement(
        f"`symml learn`, {child_count:,} child rows in CSV, {CUSTOMER_COUNT:,} examples",
        f"{format_duration(seconds)}, {gigabytes:.1f} GB",
        "",
        f"{format_duration(usage.ru_utime + usage.ru_stime)} of CPU",
        f"{MAX_SECONDS} s, {MAX_GIGABYTES} GB",
        seconds < MAX_SECONDS and gigabytes < MAX_GIGABYTES,
    )


def main() -> None:
    logging.disable(logging.WARNING)
    if "--scale" in sys.argv:
        print_heading("A large database", "The made-up shop of `shop_database.py`, on one thread.")
        report_scale()
        return
    print_heading(
        "Databases with time",
        "Default scorecards, on one thread, tested on later cutoffs. Times are CPU seconds from "
        "frames in memory to test predictions. Those of getML with LightGBM are recorded ones, "
        "scaled by the time of a Python loop on each machine.",
    )
    peers = read_peer_results()
    for peer in (peers[1], peers[2]):  # loads the compiled code of both learners
        run_task(peer)
    runs = [run_task(peer) for peer in peers]
    report_accuracy(peers, runs)
    if "--accuracy" not in sys.argv:
        report_sql(runs)


if __name__ == "__main__":
    main()
