"""Bayesian networks, naive Bayes, hidden Markov models and probabilistic logic."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import symml
from jobs import Job, generate_table, omit_processes, read_knowledge_base, write_program
from symml.models.random_variables import Variable

ROW_COUNTS, SYMBOL_COUNTS = (500, 10_000, 100_000), (1_000, 10_000, 100_000)


def write_table(size: int, **shape: int) -> None:
    generate_table(size, **shape).write_csv("data.csv")


def write_wide_table(size: int) -> None:
    write_table(1_000, numbers=size // 2, words=size // 2)


def learn_model(learner: Any) -> None:
    learner().fit(*symml.read_data("data.csv")).save("model.kb")


def build_learn_job(name: str, learner: Any, shape: str, sizes: Any, write_inputs: Callable) -> Job:
    command = f"learn data.csv --with {name} -o model.kb"
    return Job(f"`{name}`, {shape}", sizes, write_inputs, partial(learn_model, learner), command)


def build_predict_job(name: str, learner: Any) -> Job:
    return Job(
        f"`predict` with `{name}`, rows",
        ROW_COUNTS,
        lambda size: (write_table(size), learn_model(learner)),
        lambda: symml.load("model.kb").predict(symml.read_table("data.csv")),
        "predict model.kb data.csv -o out.csv",
    )


def write_network(size: int) -> None:
    """Write a network of ternary variables, each with up to two parents among the last six."""
    rng = np.random.default_rng(size)
    parents = [rng.permutation(range(max(v - 6, 0), v))[:2].tolist() for v in range(size)]
    tables = [rng.dirichlet(np.ones(3), [3] * len(parent_indices)) for parent_indices in parents]
    variables = [Variable(f"v{v}", ("a", "b", "c")) for v in range(size)]
    for name in ("model.kb", "model.bif"):
        symml.Network(variables, parents, tables).save(name)


def write_tagged_sequences(
    size: int, symbol_count: int = 50, state_count: int = 5, word_width: int = 2
) -> None:
    """Write sequences of 20 symbols, with tags to tagged.tsv and without tags to plain.txt."""
    rng = np.random.default_rng(size)
    tags = rng.integers(state_count, size=size)
    codes = (
        tags * symbol_count // state_count
        + rng.integers(2 * symbol_count // state_count, size=size)
    ) % symbol_count
    words = [f"w{code}".ljust(word_width, "_") for code in codes]
    lines = [f"{word}\tt{tag}\n" for word, tag in zip(words, tags, strict=True)]
    starts = range(0, size, 20)
    Path("tagged.tsv").write_text("\n".join("".join(lines[k : k + 20]) for k in starts))
    Path("plain.txt").write_text("\n".join(" ".join(words[k : k + 20]) for k in starts))


def fit_tagger() -> None:
    symml.HMM().fit(symml.read_sequences("tagged.tsv")).save("model.kb")


def write_tagger_model(size: int) -> None:
    write_tagged_sequences(size, symbol_count=10_000, state_count=100, word_width=30)
    fit_tagger()


def write_measurements(row_count: int) -> None:
    """Write three measurements of four persistent states, in sequences of 200 rows."""
    rng = np.random.default_rng(row_count)
    states = (rng.random(row_count) < 0.05).cumsum() % 4
    columns = {f"x{j}": rng.normal(states * j % 5 + states).round(3) for j in range(3)}
    pl.DataFrame({"sequence": np.arange(row_count) // 200} | columns).write_csv("data.csv")


def write_ladder(rung_count: int) -> None:
    """Write reachability over two rails of uncertain links, with rungs in both directions."""
    links = (
        f"0.99::link({a}{i}, {a}{i + 1}). 0.6::link({a}{i}, {b}{i}).\n"
        for i in range(rung_count)
        for a, b in ("ab", "ba")
    )
    rules = "reach(a0).\nreach(Y) :- reach(X), link(X, Y).\n"
    write_program(rules, links, f"query(reach(a{rung_count})).\n")


def write_sensors(count: int) -> None:
    """Write sensors that share ten uncertain causes. Half are observed, and all are queried."""
    facts = [f"zone(s{i}, z{i % 10}).\n" for i in range(count)]
    facts += [f"evidence(alert(s{i}), {str(i % 3 == 0).lower()}).\n" for i in range(count // 2)]
    rules = "0.7::alert(S) :- zone(S, Z), fire(Z). 0.05::alert(S) :- zone(S, _). query(alert(_)).\n"
    write_program(rules, (f"0.1::fire(z{k}).\n" for k in range(10)), facts)


def write_partial_examples(count: int) -> None:
    """Write a program with unknown probabilities, and examples in which a third is unobserved."""
    rng = np.random.default_rng(count)
    causes = rng.random((8, count)) < 0.2
    values = np.vstack([causes, (causes & (rng.random(causes.shape) < 0.7)).any(axis=0)])
    cells = np.where(rng.random(values.shape) < 1 / 3, "", np.where(values, "true", "false"))
    pl.DataFrame(cells, [*(f"c{k}" for k in range(8)), "effect"], orient="col").write_csv(
        "data.csv"
    )
    write_program(f"t(_)::c{k}. t(_)::effect :- c{k}.\n" for k in range(8))


def build_probability_job(title: str, sizes: Any, write_inputs: Callable) -> Job:
    return Job(
        f"probabilistic logic, {title}",
        sizes,
        write_inputs,
        lambda: read_knowledge_base().probabilities(),
        "query a.kb",
        "load a.kb\nquery",
    )


JOBS = [
    build_learn_job("network", symml.BayesianNetwork, "rows", ROW_COUNTS, write_table),
    *omit_processes(
        build_learn_job(
            "network", symml.BayesianNetwork, "columns", (10, 30, 300), write_wide_table
        ),
        build_learn_job(
            "network",
            symml.BayesianNetwork,
            "classes",
            (2, 10, 100),
            lambda size: write_table(20_000, classes=size),
        ),
        build_predict_job("network", symml.BayesianNetwork),
        build_learn_job("naive_bayes", symml.NaiveBayes, "rows", ROW_COUNTS, write_table),
        build_learn_job(
            "naive_bayes",
            symml.NaiveBayes,
            "categories",
            (10, 1_000, 10_000),
            lambda size: write_table(20_000, levels=size),
        ),
        build_predict_job("naive_bayes", symml.NaiveBayes),
    ),
    Job(
        "`explain` with `naive_bayes`, columns",
        (10, 50, 500),
        lambda size: (write_wide_table(size), learn_model(symml.NaiveBayes)),
        lambda: symml.load("model.kb").explain(symml.read_table("data.csv")),
    ),
    Job(
        "`query` a network, variables",
        (10, 50, 500),
        write_network,
        lambda: symml.load("model.kb").query("v0", {"v9": "a"}),
        'query model.kb -q "v0 | v9 = a"',
        "load model.kb\nv0 | v9 = a",
    ),
    Job(
        "`marginals` of a BIF file, variables",
        (10, 50, 500),
        write_network,
        lambda: symml.load("model.bif").marginals(),
    ),
    Job(
        "`sample` 10,000 rows of a network, variables",
        (10, 30, 300),
        write_network,
        lambda: symml.load("model.kb").sample(10_000).write_csv("out.csv"),
        "sample model.kb -n 10000 -o out.csv",
    ),
    Job(
        "`hmm` by 20 steps of Baum-Welch, symbols",
        SYMBOL_COUNTS,
        write_tagged_sequences,
        lambda: symml.HMM(5, 20, tol=0).fit(symml.read_sequences("plain.txt")).save("model.kb"),
    ),
    Job(
        "`hmm` of 100 tags and 10,000 long words, symbols",
        SYMBOL_COUNTS,
        write_tagger_model,
        fit_tagger,
    ),
    Job(
        "`predict` with that `hmm`, symbols",
        SYMBOL_COUNTS,
        write_tagger_model,
        lambda: symml.load("model.kb").decide(symml.read_sequences("plain.txt")),
        "predict model.kb plain.txt -o out.csv",
    ),
    Job(
        "Gaussian `hmm` by 20 steps, rows",
        (1_000, 5_000, 50_000),
        write_measurements,
        lambda: symml.HMM(4, 20, tol=0).fit(symml.read_sequences("data.csv")).save("model.kb"),
        'learn data.csv --with "hmm(4, max_iter=20, tol=0)" -o model.kb',
    ),
    build_probability_job("rungs of a cyclic ladder", (5, 30, 300), write_ladder),
    build_probability_job("queries under evidence", (20, 100, 1_000), write_sensors),
    Job(
        "`learn_probabilities` by EM, examples",
        (50, 500, 5_000),
        write_partial_examples,
        lambda: read_knowledge_base().learn_probabilities("data.csv"),
        "learn a.kb data.csv -o model.kb",
    ),
]
