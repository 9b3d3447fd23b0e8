"""Shortest paths beside tabled SWI-Prolog, and text and date rules beside DuckDB, on one thread."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

os.environ.setdefault("POLARS_MAX_THREADS", "1")

import duckdb
import numpy as np
import polars as pl
from harness import measure_time, print_heading, report_speedup

import symml
from symml.engine.answers import Answers

FACT_COUNT = 1_000_000
PATH_RULES = """\
:- table path(_, _, min).
path(X, Y, D) :- edge(X, Y, D).
path(X, Z, D) :- path(X, Y, E), edge(Y, Z, W), D is E + W.
"""
PROLOG_MAIN = """
main(File) :-
    csv_read_file(File, Rows, [functor(edge)]), maplist(assertz, Rows), once(edge(1, _, _)),
    statistics(cputime, Start), aggregate_all(sum(D), path(0, _, D), Total),
    statistics(cputime, End), Seconds is End - Start, print(Seconds), nl, print(Total).
"""


class Job(NamedTuple):
    """A goal on the relation `invoice`, and SQL for the same distinct rows."""

    title: str
    columns: tuple[str, ...]
    goal: str
    sql: str


JOBS = [
    Job(
        "postcodes that match a regular expression",
        ("id", "postcode"),
        r"invoice(I, _P), re_match('^[A-F]{2}\\d [0-4][A-Z]{2}$', _P)",
        r"select id from invoice where regexp_matches(postcode, '^[A-F]{2}\d [0-4][A-Z]{2}$')",
    ),
    Job(
        "the area of each postcode, in lower case",
        ("id", "postcode"),
        "invoice(I, _P), sub_atom(_P, 0, 2, _, _A), downcase_atom(_A, A)",
        "select id, lower(substr(postcode, 1, 2)) from invoice",
    ),
    Job(
        "a new reference for each row",
        ("id", "postcode"),
        "invoice(I, _P), atomic_list_concat([_P, I], '/', R)",
        "select id, postcode || '/' || id from invoice",
    ),
    Job(
        "days from sending to payment, if over 30",
        ("id", "sent", "paid"),
        "invoice(I, _S, _P), N is _P - _S, N > 30",
        "select id, paid - sent from invoice where paid - sent > 30",
    ),
    Job(
        "due dates, a month and ten days later",
        ("id", "sent"),
        "invoice(I, _S), add_months(_S, 1, _L), D is _L + 10",
        "select id, (sent + interval 1 month)::date + 10 from invoice",
    ),
    Job(
        "ages in whole years",
        ("id", "born", "sent"),
        "invoice(I, _B, _S), years_between(_B, _S, N)",
        "select id, date_sub('year', born, sent) from invoice",
    ),
]


def build_invoices() -> pl.DataFrame:
    """Return invoices with about 600,000 distinct postcodes, and dates over 90 years."""
    rng = np.random.default_rng(0)
    alphabets = ["ABCDEFGHIJKLMNOP", "ABCDEFGH", "1234", " ", "0123456789", *2 * ["ABDEFGHJLNPQRS"]]
    characters = [
        pl.Series(list(item)).gather(rng.integers(len(item), size=FACT_COUNT)) for item in alphabets
    ]
    sent = np.datetime64("2015-01-01") + rng.integers(3650, size=FACT_COUNT)
    return pl.select(
        id=np.arange(FACT_COUNT),
        postcode=pl.concat_str(characters),
        born=np.datetime64("1935-01-01") + rng.integers(25_000, size=FACT_COUNT),
        sent=sent,
        paid=sent + rng.integers(60, size=FACT_COUNT),
    )


def measure_phases(load: Callable[[], Callable[[], int]]) -> tuple[float, float, int]:
    """Return the best times to load and then run once, and the row count of the result."""
    timings = []
    for _ in range(3):
        load_seconds, run = measure_time(load, repeats=1)
        run_seconds, row_count = measure_time(run, repeats=1)
        timings.append((load_seconds, run_seconds))
    return *np.min(timings, axis=0).tolist(), row_count


def compare_with_duckdb(job: Job, invoices: pl.DataFrame) -> None:
    frame = invoices.select(job.columns)

    def load_symml() -> Callable[[], int]:
        kb = symml.KnowledgeBase.parse("")
        kb.add_facts("invoice", frame)
        kb.query("true")  # the first query interns the facts
        return lambda: len(kb.query(job.goal))

    def load_duckdb() -> Callable[[], int]:
        connection = duckdb.connect(config={"threads": 1})
        connection.register("given", frame.to_arrow())
        connection.execute("create table invoice as select * from given")
        query = f"create table result as select distinct * from ({job.sql})"
        return lambda: connection.execute(query).fetchall()[0][0]

    load_seconds, run_seconds, row_count = measure_phases(load_symml)
    peer_load_seconds, peer_run_seconds, expected = measure_phases(load_duckdb)
    assert row_count == expected, job.title
    report_speedup(job.title, run_seconds, "DuckDB", peer_run_seconds, 0.5)
    peer_seconds = peer_load_seconds + peer_run_seconds
    report_speedup("with loading", load_seconds + run_seconds, "DuckDB", peer_seconds, 0.5)


def benchmark_functions() -> None:
    print_heading(
        "Language: text and dates",
        "A million facts from a frame. Both systems store the distinct result rows. Best of three "
        "first queries, each on newly loaded data.",
    )
    invoices = build_invoices()
    for job in JOBS:
        compare_with_duckdb(job, invoices)


def run_prolog(edges: pl.DataFrame) -> tuple[float, int]:
    """Return the CPU time of the query alone, and the sum of the distances."""
    with tempfile.TemporaryDirectory() as directory:
        edges.write_csv(Path(directory, "edges.csv"), include_header=False)
        Path(directory, "path.pl").write_text(PATH_RULES + PROLOG_MAIN, "utf-8")
        limits = ["--stack-limit=4g", "--table-space=4g"]
        command = ["swipl", *limits, "-g", "main('edges.csv')", "-t", "halt", "path.pl"]
        seconds, total = subprocess.check_output(command, cwd=directory).split()
    return float(seconds), int(total)


def find_distances(edges: pl.DataFrame) -> Answers:
    kb = symml.KnowledgeBase.parse(PATH_RULES)
    kb.add_facts("edge", edges)
    return kb.query("path(0, Y, D)")


def benchmark_shortest_paths() -> None:
    print_heading(
        "Language: shortest paths",
        "From one source, over a million random edges between 200,000 nodes, with the same rules. "
        "CPU time of one run, after one on ten edges; only symml's includes loading.",
    )
    rng = np.random.default_rng(0)
    sources, targets = rng.integers(FACT_COUNT // 5, size=(2, FACT_COUNT))
    edges = pl.DataFrame([sources, targets, rng.integers(1, 100, FACT_COUNT)])
    find_distances(edges.head(10))
    start = time.process_time()
    answers = find_distances(edges)
    seconds = time.process_time() - start
    peer_seconds, expected = run_prolog(edges)
    assert answers.to_frame()["D"].sum() == expected
    report_speedup(f"{len(answers):,} distances", seconds, "SWI-Prolog", peer_seconds, 10)


BENCHMARKS = {"paths": benchmark_shortest_paths, "functions": benchmark_functions}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()
