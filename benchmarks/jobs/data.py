"""Reading tables, predicting and scoring, printing results, and the REPL."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import symml
from jobs import Job, generate_table, omit_processes

ROW_COUNTS = (100, 10_000, 100_000)
MODEL_TEXT = """classifier y {
  r1: if x0 > 0.5 and w0 = v1 then c2. r2: if x1 < 0 and x2 < 0 then c0. otherwise c1.
}"""
STUMP_SPEC = "tree(max_depth=1)"
FRAMES: dict[str, object] = {}


def build_read_job(
    name: str, file: str, write_inputs: Callable[[int], object], sizes: tuple = ROW_COUNTS
) -> Job:
    """Build a job that reads a whole file and fits a trivial model."""

    def learn_stump() -> object:
        return symml.from_spec(STUMP_SPEC).fit(*symml.read_data(file))

    return Job(
        f"read {name}", sizes, write_inputs, learn_stump, f'learn {file} --with "{STUMP_SPEC}"'
    )


def write_messy_csv(row_count: int) -> None:
    """Write a table with a title, timestamps, euro amounts with separators, and a total row."""
    frame = generate_table(row_count)
    timestamps = pl.from_epoch(pl.int_range(row_count, eager=True) * 99_991 % 10**8 + 1_500_000_000)
    prices = (frame["x1"] * 10_000 + 0.25).to_list()
    separator_swap = str.maketrans(",.", ".,")
    euros = [f"{price:,.2f} €".translate(separator_swap) for price in [*prices, sum(prices)]]
    frame = frame.with_columns(
        x0=timestamps.dt.strftime("%d/%m/%Y %H:%M"), x1=pl.Series(euros[:-1])
    )
    body = frame.write_csv(separator=";", decimal_comma=True)
    text = f"Report\n\n{body}Total;{euros[-1]}{';' * (frame.width - 2)}\n"
    Path("d.csv").write_text(text, "utf-8-sig", newline="\r\n")


def write_arff(row_count: int) -> None:
    frame = generate_table(row_count)
    attribute_types = (
        "numeric" if column.dtype.is_float() else f"{{{','.join(column.unique())}}}"
        for column in frame
    )
    header = "".join(map("@attribute {} {}\n".format, frame.columns, attribute_types, strict=True))
    Path("d.arff").write_text(
        f"@relation d\n{header}@data\n{frame.write_csv(include_header=False)}"
    )


def write_sparse_arff(row_count: int, column_count: int = 2000) -> None:
    rng = np.random.default_rng(row_count)
    header = "".join(f"@attribute a{j} numeric\n" for j in range(column_count))
    entries = (np.unique(rng.integers(column_count, size=30)) for _ in range(row_count))
    body = "".join("{" + ",".join(f"{j} {j % 4 + 1}" for j in row) + "}\n" for row in entries)
    Path("d.arff").write_text(f"@relation d\n{header}@data\n{body}")


def prepare_frames(row_count: int) -> None:
    FRAMES["polars"] = frame = generate_table(row_count)
    FRAMES["pandas"] = pd.DataFrame(frame.to_dict(as_series=False))
    Path("m.kb").write_text(MODEL_TEXT)


def build_predict_job(
    name: str, command: str, run_python: Callable[[], object] | None = None
) -> Job:
    def write_inputs(row_count: int) -> None:
        generate_table(row_count).write_csv("d.csv")
        Path("m.kb").write_text(MODEL_TEXT)

    return Job(
        name,
        ROW_COUNTS,
        write_inputs,
        run_python or (lambda: symml.load("m.kb").predict("d.csv")),
        command,
    )


def write_knowledge_base(fact_count: int) -> None:
    """Write facts of 100 predicates, one rule per 1,000 facts, and a classifier."""
    targets = np.random.default_rng(fact_count).integers(fact_count, size=fact_count).tolist()
    lines = [f"link{i * 100 // fact_count}(n{i}, n{end})." for i, end in enumerate(targets)]
    lines += [
        f"via{k}(X, Z) :- link{k % 100}(X, Y), link0(Y, Z)." for k in range(fact_count // 1000)
    ]
    lines += [f"link(X, Y) :- link{k}(X, Y)." for k in range(100)]
    Path("k.kb").write_text("\n".join([*lines, MODEL_TEXT]))


def build_repl_job(
    name: str, operation: Callable[[symml.KnowledgeBase], object], repl_input: str
) -> Job:
    def run_python() -> object:
        return operation(symml.KnowledgeBase.parse(Path("k.kb").read_text()))

    return Job(
        f"REPL {name}, facts",
        ROW_COUNTS,
        write_knowledge_base,
        run_python,
        "",
        f"load k.kb\n{repl_input}",
    )


OBSERVATION_TEXT = "x0 = 1, w0 = v1"
JOBS = [
    build_read_job("a messy CSV with dates and money, rows", "d.csv", write_messy_csv),
    *omit_processes(
        build_read_job(
            "CSV of 200 rows, columns",
            "d.csv",
            lambda n: generate_table(200, n).write_csv("d.csv"),
            (50, 500, 5_000),
        ),
        build_read_job(
            "CSV with 10,000 long categories, rows",
            "d.csv",
            lambda n: generate_table(n, levels=10_000, width=40).write_csv("d.csv"),
        ),
        build_read_job(
            "xlsx, rows",
            "d.xlsx",
            lambda n: generate_table(n).write_excel("d.xlsx"),
            (100, 1_000, 10_000),
        ),
        build_read_job(
            "Parquet, rows", "d.parquet", lambda n: generate_table(n).write_parquet("d.parquet")
        ),
        build_read_job(
            "JSON Lines, rows", "d.jsonl", lambda n: generate_table(n).write_ndjson("d.jsonl")
        ),
        build_read_job("ARFF, rows", "d.arff", write_arff),
        build_read_job(
            "sparse ARFF of 2,000 columns, rows", "d.arff", write_sparse_arff, (100, 200, 2_000)
        ),
    ),
    *(
        Job(
            f"predict a {library} frame, rows",
            ROW_COUNTS,
            prepare_frames,
            lambda library=library: symml.load("m.kb").predict(FRAMES[library]),
        )
        for library in ("pandas", "polars")
    ),
    *(
        build_predict_job(
            f"`predict` as {form}, rows", f"predict m.kb d.csv --keep x3 --format {form}"
        )
        for form in ("table", "json")
    ),
    build_predict_job(
        "`score`, rows",
        "score m.kb d.csv",
        lambda: symml.load("m.kb").score(*symml.read_data("d.csv")),
    ),
    build_repl_job(
        "answers as a table, CSV and JSON",
        lambda kb: list(kb.query("link(X, Y)")),
        "link(X, Y) --table\nlink(X, Y) --csv\nlink(X, Y) --json",
    ),
    build_repl_job(
        "classify, list, add and save",
        lambda kb: (kb.classify(symml.parse_observation(OBSERVATION_TEXT), "y"), kb.save("new.kb")),
        f"classify {OBSERVATION_TEXT}\nwhy\nlist all\nadd link0(a, b)\nsave --force new.kb",
    ),
]
