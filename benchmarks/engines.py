"""The rule engines beside DuckDB, clingo and SWI-Prolog, on one thread each."""

import itertools
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

os.environ.setdefault("POLARS_MAX_THREADS", "1")

import numpy as np
from engine_workloads import (
    BULK_WORKLOADS,
    CLOSURE_RULES,
    VARIED_WORKLOADS,
    Workload,
    build_closure_workload,
    build_hub_triangle_workload,
    build_same_generation_workload,
)
from harness import format_duration, measure_time, print_heading, report_measurement, report_speedup
lazy import clingo
lazy import duckdb
lazy import polars as pl

import symml

SCRIPT_COMMAND = [sys.executable, __file__]
MAX_LINEAR_GROWTH = 1.6
"""A cost counts as linear if it grows by less than this multiple of the input's growth."""


def run_symml(workload: Workload, facts: dict) -> int:
    kb = symml.KnowledgeBase.parse(workload.rules)
    for name, rows in facts.items():
        kb.add_facts(name, rows)
    return len(kb.query(workload.goal))


def run_duckdb(workload: Workload, frames: dict) -> int:
    connection = duckdb.connect(config={"threads": 1})
    connection.execute("set enable_progress_bar = false")
    for name, frame in frames.items():
        connection.register("given", frame.to_arrow())
        connection.execute(f'create table "{name}" as select * from given')
    return connection.execute(workload.sql).fetchall()[0][0]


def run_clingo(text: str) -> int:
    """Ground `text`, which solves a stratified program, and return the number of atoms."""
    control = clingo.Control(["--warn=none"])
    control.add(text)
    control.ground()
    return len(control.symbolic_atoms)


def compare_with_duckdb(name: str, workload: Workload) -> float:
    frames = {
        predicate: pl.DataFrame({f"c{i}": column for i, column in enumerate(columns)})
        for predicate, columns in workload.facts.items()
    }
    symml_seconds, count = measure_time(lambda: run_symml(workload, frames), time_budget=1)
    peer_seconds, expected = measure_time(lambda: run_duckdb(workload, frames), time_budget=0.7)
    assert count == expected, name
    return report_speedup(
        f"{name} ({count:,} facts)", symml_seconds, "DuckDB", peer_seconds, workload.target
    )


def measure_workload(engine: str, name: str) -> None:
    """Print the time, the answer count and the peak memory in MB. Runs in its own process."""
    workload = SCALING_WORKLOADS[name]() if name in SCALING_WORKLOADS else BULK_WORKLOADS[name]()
    if engine == "clingo":
        text = workload.rules + "\n" + workload.format_facts()
        seconds, count = measure_time(lambda: run_clingo(text), repeats=1)
        count -= sum(
            len(np.unique(np.array(columns), axis=1).T) for columns in workload.facts.values()
        )
    else:
        arrays = {
            predicate: np.column_stack(columns) for predicate, columns in workload.facts.items()
        }
        run_symml(build_closure_workload(10, 10, 10), {"edge": [(1, 2)]})
        seconds, count = measure_time(lambda: run_symml(workload, arrays), repeats=1)
    peak_kilobytes = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print(json.dumps([seconds, count, int(peak_kilobytes) / 1024]))


def measure_in_subprocess(engine: str, name: str) -> list:
    return json.loads(
        subprocess.run([*SCRIPT_COMMAND, engine, name], capture_output=True, check=True).stdout
    )


SCALING_WORKLOADS = {
    "start": lambda: build_closure_workload(10, 10, 10),
    "closure 1": lambda: build_closure_workload(30_000, 40, 90_000),
    "closure 10": lambda: build_closure_workload(300_000, 40, 900_000),
    "same generation 1": lambda: build_same_generation_workload(2600),
    "same generation 10": lambda: build_same_generation_workload(8500),
}


def benchmark_bulk_workloads() -> None:
    print_heading(
        "Rule engines: bulk",
        "Frames in, a count out, loading included; best of up to three. The target for points-to "
        "is 2.5 times the 4.25x of symml 0.3.0.",
    )
    speedups = [
        compare_with_duckdb(name, build_workload())
        for name, build_workload in BULK_WORKLOADS.items()
    ]
    mean = math.prod(speedups) ** (1 / len(speedups))
    report_measurement("geometric mean of these six", "", "DuckDB", f"{mean:.2f}x", "2x", mean >= 2)
    for name, build_workload in VARIED_WORKLOADS.items():
        compare_with_duckdb(name, build_workload())


def compare_with_clingo(names: list[str]) -> None:
    print_heading(
        "Rule engines: time and peak memory", "One cold run each, in a process of its own."
    )
    for name in names:
        (symml_seconds, count, symml_megabytes), (peer_seconds, expected, peer_megabytes) = (
            measure_in_subprocess(engine, name) for engine in ("symml", "clingo")
        )
        assert count == expected, name
        report_speedup(name, symml_seconds, "clingo", peer_seconds, 10)
        report_measurement(
            "its peak memory",
            f"{symml_megabytes:.0f} MB",
            f"clingo {peer_megabytes:.0f} MB",
            f"{peer_megabytes / symml_megabytes:.2f}x",
            "1x",
            symml_megabytes <= peer_megabytes,
        )


def benchmark_scaling() -> None:
    print_heading("Rule engines: growth", "Peak memory is counted above that of an idle process.")
    idle_megabytes = measure_in_subprocess("symml", "start")[2]
    for name in ("closure", "same generation"):
        small, large = (measure_in_subprocess("symml", f"{name} {size}") for size in (1, 10))
        fact_ratio, time_ratio = large[1] / small[1], large[0] / small[0]
        memory_ratio = (large[2] - idle_megabytes) / (small[2] - idle_megabytes)
        report_measurement(
            f"{name}, {small[1]:,} to {large[1]:,} facts ({fact_ratio:.1f}x)",
            f"{format_duration(small[0])} to {format_duration(large[0])}",
            result=f"time {time_ratio:.1f}x, memory {memory_ratio:.1f}x",
            target="about 10x",
            is_met=max(time_ratio, memory_ratio) < MAX_LINEAR_GROWTH * fact_ratio,
        )


def benchmark_hub_growth() -> None:
    def measure_triangles(spoke_count: int) -> float:
        workload = build_hub_triangle_workload(spoke_count)
        facts = {"e": np.column_stack(workload.facts["e"])}
        return measure_time(lambda: run_symml(workload, facts))[0]

    small_seconds, large_seconds = map(measure_triangles, (10_000, 100_000))
    report_measurement(
        "triangles at a hub, 21,000 to 210,000 edges",
        f"{format_duration(small_seconds)} to {format_duration(large_seconds)}",
        result=f"time {large_seconds / small_seconds:.1f}x",
        target="about 10x",
        is_met=large_seconds / small_seconds < MAX_LINEAR_GROWTH * 10,
    )


def measure_proof_tree(depth: int) -> tuple[float, float]:
    """Return the seconds to prove a goal, and the peak MB that its unfolded tree allocates."""
    kb = symml.KnowledgeBase.parse("reach(0). reach(Y) :- reach(X), edge(X, Y).")
    kb.add_facts("edge", np.column_stack([np.arange(depth), np.arange(1, depth + 1)]))
    seconds, explanation = measure_time(lambda: kb.why(f"reach({depth})"), repeats=1)
    tracemalloc.start()
    tree = explanation.tree(depth=None)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert tree.count("edge(") == depth
    return seconds, peak_bytes / 2**20


def benchmark_proof_growth() -> None:
    small, large = map(measure_proof_tree, (2000, 20_000))
    time_ratio, memory_ratio = np.divide(large, small)
    report_measurement(
        "`why` and its whole `tree()`, depth 2,000 to 20,000",
        f"{format_duration(small[0])} to {format_duration(large[0])}; "
        f"the tree allocates {small[1]:.1f} to {large[1]:.0f} MB",
        result=f"time {time_ratio:.1f}x, memory {memory_ratio:.1f}x",
        target="about 10x",
        is_met=max(time_ratio, memory_ratio) < MAX_LINEAR_GROWTH * 10,
    )


def benchmark_fact_loading() -> None:
    pairs = np.random.default_rng(0).integers(0, 100_000, (1_000_000, 2)).tolist()
    text = "".join(f"edge(n{a}, {b}).\n" for a, b in pairs)
    symml_seconds, count = measure_time(
        lambda: len(symml.KnowledgeBase.parse(text).query("edge(X, Y)")), repeats=2
    )
    assert count == len(set(map(tuple, pairs)))
    report_speedup(
        "a million facts from text",
        symml_seconds,
        "clingo",
        measure_time(lambda: run_clingo(text), repeats=1)[0],
        5,
    )


def run_prolog(text: str, people: list[str]) -> tuple[float, int]:
    """Return SWI-Prolog's own CPU time and the answer count, excluding index construction."""
    main_program = f"""people([{",".join(people)}]).
    main :- people(Ps), findall(X, parent(p1, X), _), statistics(cputime, A),
        findall(P-X, (member(P, Ps), above(P, X)), L), statistics(cputime, B),
        length(L, N), T is B - A,
        format("[~w, ~w]", [T, N])."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "main.pl").write_text(text + main_program)
        command = ["swipl", "-q", "-g", "main", "-t", "halt", str(Path(directory, "main.pl"))]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def benchmark_point_queries(person_count: int = 100_000, query_count: int = 20_000) -> None:
    rng = np.random.default_rng(0)
    text = "".join(
        f"parent(p{i}, p{rng.integers(i // 8, i // 4 + 1)}).\n" for i in range(1, person_count)
    )
    text += "above(X, Y) :- parent(X, Y).\nabove(X, Z) :- parent(X, Y), above(Y, Z).\n"
    people = [f"p{i}" for i in rng.choice(person_count, query_count, replace=False)]

    def measure_queries(mode: str) -> tuple[float, int]:
        engine = "forward" if mode == "derived" else None
        query = symml.KnowledgeBase.parse(text).prepare("above(P, X)", "P", engine=engine)
        query("p1")
        start = time.process_time()
        count = (
            sum(len(query(person)) for person in people)
            if mode == "singly"
            else len(query.batch(people))
        )
        return time.process_time() - start, count

    for title, mode, table_directive, target in [
        ("a prepared point query, each one new", "singly", ":- table above/2.\n", 1),
        (f"a point query in a batch of {query_count:,}", "batch", "", 5),
        ("the same, with the facts already derived", "derived", "", 5),
    ]:
        (symml_seconds, count), (peer_seconds, expected) = (
            min(measure_queries(mode), measure_queries(mode)),
            run_prolog(table_directive + text, people),
        )
        assert count == expected
        report_speedup(
            title,
            symml_seconds / query_count,
            f"{'tabled' if table_directive else 'plain'} SWI-Prolog",
            peer_seconds / query_count,
            target,
        )


def benchmark_incremental_updates() -> None:
    kb = symml.KnowledgeBase.parse(CLOSURE_RULES)
    kb.add_facts(
        "edge", np.column_stack(build_closure_workload(100_000, 40, 300_000).facts["edge"])
    )
    full_evaluation_seconds, _ = measure_time(lambda: len(kb.query("path(X, Y)")), repeats=1)
    new_nodes, added_nodes = itertools.count(200_000), itertools.count(200_000)

    def add_edge() -> int:
        kb.add_facts("edge", [(7, next(new_nodes))])
        return len(kb.query("path(X, Y)"))

    def retract_edge() -> int:
        kb.retract_facts("edge", [(7, next(added_nodes))])
        return len(kb.query("path(X, Y)"))

    for title, update in [("adding an edge to", add_edge), ("retracting one from", retract_edge)]:
        first_seconds, later_seconds = (measure_time(update, repeats)[0] for repeats in (1, 5))
        report_measurement(
            f"{title} a closure of 3.5M facts",
            format_duration(later_seconds),
            f"afresh {format_duration(full_evaluation_seconds)}",
            f"the first takes {format_duration(first_seconds)}",
        )


def main() -> None:
    """Run all parts. clingo is slow, so it runs three of the six workloads without `--all`."""
    benchmark_bulk_workloads()
    compare_with_clingo(list(BULK_WORKLOADS) if "--all" in sys.argv else list(BULK_WORKLOADS)[2:5])
    benchmark_scaling()
    benchmark_hub_growth()
    benchmark_proof_growth()
    print_heading(
        "Rule engines: loading, point queries and updates", "Through the Python interface."
    )
    benchmark_fact_loading()
    if shutil.which("swipl"):
        benchmark_point_queries()
    benchmark_incremental_updates()


if __name__ == "__main__":
    if len(sys.argv) == 3:
        measure_workload(*sys.argv[1:])
    else:
        main()
