"""Checks, diffs, plots and exports of trees and lists with many rules."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import symml
from jobs import Job, generate_table, omit_processes
from jobs.scorecards import write_scorecard

RULE_COUNTS = (10, 100, 1_000)
OTHER_FORMATS = ("markdown", "xlsx", "prolog", "python", "pmml", "json", "dot")


def write_model_pair(text: str) -> None:
    """Write a model, and a copy in which one rule's class is changed."""
    Path("m.kb").write_text(text)
    Path("new.kb").write_text(text.replace("then c1", "then c0", 1))


def write_tree(leaf_count: int, **shape: int) -> None:
    """Write an unpruned tree with approximately the given leaf count, and its training rows."""
    rows = generate_table(leaf_count * (2 if "classes" in shape else 7), **shape)
    rows.write_csv("d.csv")
    write_model_pair(str(symml.DecisionTree(criterion="gini", pruning=None).fit(rows, "y").model_))


def write_overlapping_rules(rule_count: int) -> None:
    """Write a list whose rules test six of 40 columns. A fifth of the tests are negated."""
    rng = np.random.default_rng(rule_count)

    def generate_test(j: int) -> str:
        text = f"x{j} {rng.choice(['<=', '>'])} {rng.normal():.2f}"
        return "not " * (rng.random() < 0.2) + text

    bodies = (
        " and ".join(map(generate_test, rng.choice(40, 6, replace=False)))
        for _ in range(rule_count)
    )
    lines = [f"if {body} then c{rng.integers(3)}." for body in bodies]
    write_model_pair("\n".join(["classifier y {", *lines, "otherwise c0. }"]))


def write_category_rules(category_count: int, category_width: int = 2) -> None:
    """Write five rules that partition the categories of one column."""
    groups = np.array_split([f"v{i}".ljust(category_width, "_") for i in range(category_count)], 5)
    lines = [f"if w in {{{', '.join(group)}}} then c{k}." for k, group in enumerate(groups)]
    write_model_pair("\n".join(["classifier y {", *lines, "otherwise c0. }"]))


def build_export_job(
    format_name: str, title: str, sizes: tuple, write_inputs: Callable, data: str | None = None
) -> Job:
    return Job(
        f"`export --to {format_name}`, {title}",
        sizes,
        write_inputs,
        lambda: symml.export(symml.load("m.kb"), format_name, data=data),
        f"export m.kb --to {format_name} -o out" + f" --data {data}" * bool(data),
    )


def build_check_job(title: str, write_inputs: Callable, data: str | None = None) -> Job:
    return Job(
        f"`check`, {title}",
        RULE_COUNTS,
        write_inputs,
        lambda: symml.check(symml.load("m.kb"), data),
        "check m.kb --format csv" + f" --data {data}" * bool(data),
    )


def write_workbook(leaf_count: int) -> None:
    write_tree(leaf_count)
    Path("review.xlsx").write_bytes(symml.export(symml.load("m.kb"), "xlsx"))


def write_scorecard_pair(rule_count: int) -> None:
    write_scorecard(2_000, rule_count)
    Path("new.kb").write_text(Path("m.kb").read_text().replace("then -8", "then -7", 1))


def build_diff_job(title: str, sizes: tuple, write_inputs: Callable) -> Job:
    run_python = lambda: symml.diff(symml.load("m.kb"), symml.load("new.kb"))  # noqa: E731
    return Job(f"`diff`, {title}", sizes, write_inputs, run_python, "diff m.kb new.kb")


JOBS = [
    *(build_export_job(to, "leaves", RULE_COUNTS, write_tree) for to in ("sql", "dmn")),
    build_export_job(
        "html",
        "leaves, with data of 100 classes",
        RULE_COUNTS,
        partial(write_tree, classes=100),
        "d.csv",
    ),
    *omit_processes(
        *(build_export_job(to, "leaves", RULE_COUNTS, write_tree) for to in OTHER_FORMATS),
        build_export_job("svg", "leaves", (10, 70, 700), write_tree),
        build_export_job("html", "categories", (100, 1_000, 10_000), write_category_rules),
        build_export_job(
            "xlsx",
            "categories of 200 letters",
            (100, 1_000, 10_000),
            partial(write_category_rules, category_width=200),
        ),
        build_check_job("leaves, with data", write_tree, "d.csv"),
        build_check_job("overlapping rules", write_overlapping_rules),
        build_diff_job("overlapping rules", RULE_COUNTS, write_overlapping_rules),
    ),
    Job(
        "`export --to sql --verify`, leaves",
        (5, 10, 100),
        write_tree,
        lambda: symml.verify(symml.load("m.kb"), "sql"),
    ),
    build_check_job("a scorecard's rules, with data", write_scorecard_pair, "d.csv"),
    build_diff_job("a scorecard's rules", RULE_COUNTS, write_scorecard_pair),
    build_export_job(
        "html", "a scorecard's rules, with data", (10, 50, 500), write_scorecard_pair, "d.csv"
    ),
    Job(
        "`export --to sql --dialect spark`, leaves",
        (5, 20, 200),
        write_tree,
        lambda: symml.export(symml.load("m.kb"), "sql", dialect="spark"),
        "export m.kb --to sql --dialect spark -o out",
    ),
    Job(
        "`apply`, leaves",
        RULE_COUNTS,
        write_workbook,
        lambda: symml.apply(symml.load("m.kb"), "review.xlsx"),
        "apply m.kb review.xlsx -o new.kb",
    ),
]
