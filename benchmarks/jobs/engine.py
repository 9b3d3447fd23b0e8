"""Loading, querying, explaining and updating knowledge bases."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import symml
from jobs import Job, build_count_job, omit_processes, read_knowledge_base, write_program

CLOSURE_RULES = "path(X, Y) :- edge(X, Y).\npath(X, Z) :- path(X, Y), edge(Y, Z).\n"
SKEWED_RULES = """
far(X) :- edge(X, Y), edge(Y, Z), edge(Z, W), W != X.
triangle(X, Y, Z) :- edge(X, Y), edge(Y, Z), edge(Z, X).
square(X) :- edge(X, Y), edge(Y, Z), edge(Z, W), edge(W, X).
"""
FACT_COUNTS, EDGE_COUNTS = (100, 10_000, 100_000), (100, 3_000, 30_000)
UPDATE_COUNTS = (3, 30, 300)


def write_graph(edge_count: int, name_width: int = 0) -> None:
    """Write edges within groups of 20 nodes, plus two. Names have `width` or more characters."""
    rng = np.random.default_rng(edge_count)
    sources = rng.integers(edge_count // 2, size=edge_count)
    pairs = zip(sources, sources // 20 * 20 + rng.integers(20, size=edge_count), strict=True)
    lines = (
        f"edge(n{source:_>{name_width}}, n{target:_>{name_width}}).\n" for source, target in pairs
    )
    write_program(
        CLOSURE_RULES, lines, "edge(a, b). edge(b, c).\nend(X) :- edge(_, X), not edge(X, _).\n"
    )


def write_sales(row_count: int) -> None:
    rng = np.random.default_rng(row_count)
    shops, prices = rng.integers(row_count // 10, size=row_count), rng.uniform(1, 99, row_count)
    rule = "total(K, S) :- sold(_, K, _), S = sum { round(P * 100), I : sold(I, K, P) }.\n"
    write_program(rule, (f"sold({i}, s{shops[i]}, {prices[i]:.2f}).\n" for i in range(row_count)))


def write_predicate_chain(count: int) -> None:
    """Write a chain of predicates, each defined by the previous one."""
    rules = (f"p{i + 1}(X) :- p{i}(X), known(X, Y), Y != c{i}.\n" for i in range(count))
    write_program("p0(a). known(a, b).\n", rules, f"top(X) :- p{count}(X).\n")


def write_edge_chain(step_count: int) -> None:
    edges = (f"edge({i}, {i + 1}).\n" for i in range(step_count))
    write_program(
        f"reach(0).\nreach(Y) :- reach(X), edge(X, Y).\ntop :- reach({step_count}).\n", edges
    )


def write_observations(count: int) -> None:
    rng = np.random.default_rng(count)
    rules = (f"if sky = s{i % 5} and heat > {40 - i} then c{i % 3}.\n" for i in range(20))
    days = (
        f"observation d{i} {{ sky = s{rng.integers(5)}, heat = {rng.normal(25, 9):.1f} }}.\n"
        for i in range(count)
    )
    write_program("classifier play {\n", rules, "otherwise c0.\n}\n", days)


def write_skewed_graph(edge_count: int) -> None:
    """Write edges whose ends follow a power law, with acyclic and cyclic rules over them."""
    ends = (edge_count ** np.random.default_rng(edge_count).random((edge_count, 2))).astype(int)
    write_program(SKEWED_RULES, (f"edge(n{source}, n{target}).\n" for source, target in ends))


def build_explain_job(
    name: str, sizes: Any, write_inputs: Callable[[int], None], explanation_command: str, goal: str
) -> Job:
    def run_python() -> str:
        return str(getattr(read_knowledge_base(), explanation_command.replace(" ", "_"))(goal))

    command = f'query a.kb -q "{goal}" --{explanation_command.replace(" ", "-")}'
    return Job(
        name, sizes, write_inputs, run_python, command, f"load a.kb\n{explanation_command} {goal}"
    )


def add_and_save() -> None:
    kb = symml.KnowledgeBase.parse(CLOSURE_RULES)
    kb.add_facts("edge", np.load("edges.npy"))
    kb.query("path(0, X)")
    kb.save("b.kb")


def retract_and_save() -> None:
    kb = read_knowledge_base()
    kb.query("path(X, Y)")
    kb.retract("edge(a, b)")
    kb.query("path(a, X)")
    kb.save("b.kb")


def write_updates(template: str, update_count: int) -> None:
    """Write a graph of 100 edges for each update, and the REPL's lines for those updates."""
    write_graph(100 * update_count)
    lines = (template.format(fact=f"edge(n{i}, m{i})") for i in range(update_count))
    Path("updates.txt").write_text("".join(lines))


def run_updates() -> None:
    kb = read_knowledge_base()
    for line in Path("updates.txt").read_text().splitlines():
        match line.split(" ", 1):
            case "add", fact:
                kb.add(f"{fact}.")
            case "retract", fact:
                kb.retract(fact)
            case _:
                len(kb.query(line.removesuffix(" --count")))


def build_update_job(name: str, template: str) -> Job:
    return Job(
        f"{name}, updates of a graph 100 times their number",
        UPDATE_COUNTS,
        partial(write_updates, template),
        run_updates,
        repl_input=lambda: "load a.kb\n" + Path("updates.txt").read_text(),
    )


JOBS = [
    build_count_job("forward query, facts", FACT_COUNTS, write_graph, "path(X, Y), not end(Y)"),
    Job(
        "backward query, facts",
        (100, 1_000, 10_000),
        write_graph,
        lambda: len(read_knowledge_base().query("path(X, Y)", "backward")),
        'query a.kb -q "path(X, Y)" --count --engine backward',
    ),
    build_count_job("skewed path of three, facts", EDGE_COUNTS, write_skewed_graph, "far(X)"),
    build_count_job("skewed cycle of four, facts", EDGE_COUNTS, write_skewed_graph, "square(X)"),
    *omit_processes(
        build_count_job(
            "skewed triangles, facts", EDGE_COUNTS, write_skewed_graph, "triangle(X, Y, Z)"
        ),
        build_count_job("aggregate, facts", FACT_COUNTS, write_sales, "total(K, S)"),
        build_count_job(
            "query, facts of long symbols",
            (100, 1_000, 10_000),
            partial(write_graph, name_width=1000),
            "path(X, Y)",
        ),
        build_count_job("query, predicates", (30, 300, 3_000), write_predicate_chain, "top(X)"),
        build_count_job(
            "classifier, observations", (100, 1_000, 10_000), write_observations, "play(D, C)"
        ),
        build_explain_job("`why_not`, facts", FACT_COUNTS, write_graph, "why not", "path(n1, c)"),
        build_explain_job("`trace`, facts", FACT_COUNTS, write_graph, "trace", "path(X, Y)"),
    ),
    build_explain_job("`why`, steps", (100, 2_000, 20_000), write_edge_chain, "why", "top"),
    Job(
        "`add_facts` and `save`, facts",
        FACT_COUNTS,
        lambda row_count: np.save(
            "edges.npy", np.random.default_rng(0).integers(row_count, size=(row_count, 2))
        ),
        add_and_save,
    ),
    Job(
        "`retract` and `save`, facts",
        FACT_COUNTS,
        write_graph,
        retract_and_save,
        repl_input="load a.kb\npath(_, _)\nretract edge(a, b)\npath(a, X)\nsave --force b.kb",
    ),
    build_update_job("`add` and count a closure", "add {fact}\npath(X, Y) --count\n"),
    build_update_job("`add`, query and `retract`", "add {fact}\npath(n1, Y)\nretract {fact}\n"),
]
