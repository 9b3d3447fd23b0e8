"""Experiments, transformers and propositionalization."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import symml
from jobs import Job, generate_table, omit_processes
from symml.cli import run
from symml.data.relational_distance import distances

ROW_COUNTS, LARGE_ROW_COUNTS = (200, 1_000, 10_000), (500, 10_000, 100_000)
COMPARED_SPECS = ["tree(max_depth=4)", "naive_bayes"]
TRANSFORMER_SPECS = [
    "pipeline(impute, outliers, scale, onehot)",
    "pipeline(bin(method=entropy), ordinal, select(3))",
    "pipeline(drop_rows(duplicates), derive(a = x0 * x1 + log(x2)))",
    "derive('big(R) :- x0(R, X), w0(R, v1), X > 0.')",
]


def write_table(size: int, **shape: int) -> None:
    generate_table(size, **shape).write_csv("d.csv")


def write_wide_table(size: int) -> None:
    write_table(1_000, numbers=size * 4 // 5, words=size // 5)


def write_documents(size: int) -> None:
    word_codes = np.random.default_rng(size).zipf(1.3, (size, 30)) % 5_000
    vocabulary = np.array(["".join(chr(97 + int(digit)) for digit in str(n)) for n in range(5_000)])
    lines = (f"{' '.join(vocabulary[row])},c{int(7 in row)}" for row in word_codes)
    Path("d.csv").write_text("\n".join(["text,y", *lines]))


def write_trains(size: int) -> None:
    rng, lines = np.random.default_rng(size), []
    for train in range(size):
        cars = [
            f"car(this, {k}), shape({k}, s{rng.integers(6)}), load({k}, {rng.random():.2f})"
            for k in "abcdef"[: rng.integers(2, 7)]
        ]
        facts = ", ".join(cars)
        lines.append(
            f"observation t{train} is {'east' if 's0' in facts else 'west'} {{ {facts} }}."
        )
    Path("d.kb").write_text("\n".join(lines))


def write_teacher_model(size: int) -> None:
    write_table(size)
    symml.NaiveBayes().fit(*read_dataset()).save("m.kb")


def read_dataset(path: str = "d.csv") -> tuple:
    return symml.read_data(path)


def build_compare_job(title: str, write_inputs: Callable) -> Job:
    return Job(
        f"`compare`, {title}",
        ROW_COUNTS,
        write_inputs,
        lambda: symml.comparison_html(symml.compare(COMPARED_SPECS, *read_dataset())),
        f"compare d.csv --with '{COMPARED_SPECS[0]}' --with {COMPARED_SPECS[1]} "
        "--no-curves -o out.html",
    )


def build_describe_job(title: str, sizes: tuple, write_inputs: Callable) -> Job:
    run_python = lambda: symml.describe(symml.read_table("d.csv"), "y")  # noqa: E731
    return Job(f"`describe`, {title}", sizes, write_inputs, run_python, "describe d.csv")


def build_prepare_job(
    spec: str,
    sizes: tuple = LARGE_ROW_COUNTS,
    write_inputs: Callable = write_table,
    path: str = "d.csv",
) -> Job:
    run_python = lambda: symml.from_spec(spec).fit_transform(*read_dataset(path))  # noqa: E731
    return Job(
        f"`{spec}`",
        sizes,
        write_inputs,
        run_python,
        f'prepare {path} --with "{spec}" -o out.csv',
    )


JOBS = [
    build_compare_job("rows of 100 classes", partial(write_table, classes=100)),
    Job(
        "`tune(tree)` in 5 folds, rows",
        (100, 500, 5_000),
        write_table,
        lambda: symml.cross_validate("tune(tree)", *read_dataset(), cv=5),
    ),
    Job(
        "`curve`, rows",
        ROW_COUNTS,
        write_table,
        lambda: symml.learning_curve("tree", *read_dataset()),
        "curve d.csv --with tree -o out.svg",
    ),
    Job(
        "`stream`, rows",
        ROW_COUNTS,
        write_table,
        lambda: symml.prequential("naive_bayes", *read_dataset(), step=10),
        "stream d.csv",
    ),
    Job(
        "`tradeoff`, rows",
        (50, 100, 1_000),
        write_table,
        lambda: symml.trade_off(*read_dataset(), cv=2),
        "tradeoff d.csv --cv 2 -o out.svg",
    ),
    Job(
        "`distil`, rows",
        ROW_COUNTS,
        write_teacher_model,
        lambda: symml.distil(symml.load("m.kb"), read_dataset()[0]),
        "distil m.kb d.csv",
    ),
    Job(
        "`split`, rows",
        LARGE_ROW_COUNTS,
        write_table,
        lambda: run(["split", "d.csv", "-o", "a.csv", "-o", "b.csv"]),
        "split d.csv -o a.csv -o b.csv",
    ),
    build_describe_job(
        "rows of 100 classes and 10,000 categories",
        LARGE_ROW_COUNTS,
        partial(write_table, classes=100, levels=10_000),
    ),
    build_prepare_job(TRANSFORMER_SPECS[0]),
    *omit_processes(
        *map(build_prepare_job, TRANSFORMER_SPECS[1:]),
        build_prepare_job("words", (200, 5_000, 50_000), write_documents),
        build_prepare_job("patterns", (50, 500, 5_000), write_trains, "d.kb"),
        build_describe_job("columns", (20, 50, 500), write_wide_table),
    ),
    Job(
        "the first-order distance, observations",
        (20, 50, 500),
        write_trains,
        lambda: distances(read_dataset("d.kb")[0]),
    ),
]
