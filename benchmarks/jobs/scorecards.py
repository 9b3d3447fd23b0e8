"""Scorecards: learning, and predicting with probabilities and reasons."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import symml
from jobs import Job, generate_table

ROW_COUNTS, COLUMN_COUNTS = (300, 3_000, 30_000), (5, 30, 300)


def write_table(row_count: int, **shape: int) -> None:
    generate_table(row_count, classes=2, **shape).write_csv("d.csv")


def write_sparse_table(column_count: int, row_count: int = 3_000) -> None:
    """Write counts of which 98% are zero, and a rare class that depends on ten columns."""
    rng = np.random.default_rng(column_count)
    counts = rng.poisson(0.02, (column_count, row_count))
    is_event = rng.random(row_count) < 0.03 + 0.5 * counts[:10].any(axis=0)
    columns = {f"x{j}": column for j, column in enumerate(counts)}
    pl.DataFrame(columns | {"y": np.where(is_event, "yes", "no")}).write_csv("d.csv")


def write_regression_table(row_count: int) -> None:
    target = pl.col("x0").abs() * 3 + pl.col("x1").exp() + (pl.col("w0") == "v1") * pl.col("x2")
    generate_table(row_count).with_columns(y=target + pl.col("x7")).drop("x7").write_csv("d.csv")


def write_scorecard(row_count: int, rule_count: int = 30) -> None:
    """Write a table, and a scorecard for it in which a third of the rules are slopes."""
    write_table(row_count)
    rules = (
        f"if w{i % 4} = v{i % 5} and x{i % 8} > {i / rule_count - 0.5:.4f} then {i % 19 - 9:+}.\n"
        if i % 3
        else f"x{i % 8} from {i / rule_count - 1:.4f} to 1 adds 0 to {i % 7 + 1:+}.\n"
        for i in range(rule_count)
    )
    decision = "every 20 points double the odds of c1.\ndecide c1 if score >= 0 otherwise c0."
    Path("m.kb").write_text(f"scorecard y {{\n{''.join(rules)}{decision}\n}}")


def build_learn_job(
    title: str, sizes: Any, write_inputs: Callable, learner: Any = symml.Scorecard
) -> Job:
    return Job(
        f"`scorecard`, {title}",
        sizes,
        write_inputs,
        lambda: learner().fit(*symml.read_data("d.csv")).save("m.kb"),
        "learn d.csv --with scorecard -o m.kb",
    )


def predict_with_reasons() -> Any:
    model, table = symml.load("m.kb"), symml.read_table("d.csv")
    return model.predict_proba(table), model.explain(table)


def build_predict_job(title: str, sizes: Any, write_inputs: Callable) -> Job:
    name = f"a scorecard's probabilities and reasons, {title}"
    command = "predict m.kb d.csv --probabilities --reason -o out.csv"
    return Job(name, sizes, write_inputs, predict_with_reasons, command)


JOBS = [
    build_learn_job("rows", ROW_COUNTS, write_table),
    build_learn_job("columns", COLUMN_COUNTS, lambda n: write_table(1_000, numbers=n)),
    build_learn_job("sparse columns", COLUMN_COUNTS, write_sparse_table),
    build_learn_job("categories", (10, 1_000, 10_000), lambda n: write_table(10_000, levels=n)),
    build_learn_job(
        "rows with a numeric target", ROW_COUNTS, write_regression_table, symml.ScorecardRegressor
    ),
    build_predict_job("rows", ROW_COUNTS, write_scorecard),
    build_predict_job("rules", (10, 100, 1_000), partial(write_scorecard, 5_000)),
]
