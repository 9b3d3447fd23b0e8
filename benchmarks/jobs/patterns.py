"""Clusters, itemsets and association rules, and genetic search."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import symml
from jobs import Job, generate_table, omit_processes

ROW_COUNTS, SMALL_ROW_COUNTS, BASKET_COUNTS = (
    (300, 2_000, 20_000),
    (100, 300, 3_000),
    (500, 10_000, 100_000),
)


def write_table(size: int, **shape: int) -> None:
    generate_table(size, **shape).drop("y").write_csv("data.csv")


def write_wide_table(size: int) -> None:
    write_table(1_000, numbers=size // 2, words=size // 2)


def run_clustering(learner: Any, k: int) -> Any:
    """Perform the same work as `symml cluster`."""
    X = symml.read_table("data.csv")
    model = learner(k).fit(X)
    return model.describe(X), model.scores(X, labels=model.labels_)


def build_cluster_job(
    name: str, learner: Any, shape: str, sizes: Any, write_inputs: Any, k: int = 5
) -> Job:
    command = f"cluster data.csv --with {name} -k {k}"
    return Job(
        f"`{name}`, k = {k}, {shape}",
        sizes,
        write_inputs,
        partial(run_clustering, learner, k),
        command,
    )


def write_baskets(size: int) -> None:
    """Write baskets of up to ten of 10,000 items. Each frequent item has a correlated item."""
    rng = np.random.default_rng(size)
    item_weights = 1 / np.arange(3, 10_003)
    codes = rng.choice(len(item_weights), (size, 10), p=item_weights / item_weights.sum())
    codes[:, 1] = np.where(rng.random(size) < 0.9, codes[:, 0] ^ 1, codes[:, 1])
    names = np.array(
        [f"product {code}".ljust(30, "_") for code in range(len(item_weights))], object
    )
    lines = (",".join(row[: 2 + k % 9]) for k, row in enumerate(names[codes].tolist()))
    Path("data.csv").write_text("\n".join(lines))


def mine_rules(support: float) -> None:
    symml.Apriori(support, 0.5).fit("data.csv").save("rules.kb")


def build_mine_job(shape: str, sizes: Any, write_inputs: Any, support: float) -> Job:
    command = f"mine data.csv --min-support {support} --min-confidence 0.5 -o rules.kb"
    return Job(f"`mine` {shape}", sizes, write_inputs, partial(mine_rules, support), command)


def write_bounds(size: int) -> None:
    np.save("bounds.npy", [(-5, 5)] * size)


def evolve_reals() -> Any:
    genes = symml.Reals(np.load("bounds.npy"))
    return symml.evolve(lambda x: (x * x).sum(axis=1), genes, minimise=True, batch=True)


JOBS = [
    build_cluster_job("conceptual", symml.ConceptualClustering, "rows", ROW_COUNTS, write_table),
    *omit_processes(
        build_cluster_job("kmeans", symml.KMeans, "rows", ROW_COUNTS, write_table, 100),
        build_cluster_job("kmeans", symml.KMeans, "columns", (10, 40, 400), write_wide_table),
        build_cluster_job("fuzzy", symml.FuzzyCMeans, "rows", ROW_COUNTS, write_table),
        build_cluster_job(
            "medoids",
            symml.KMedoids,
            "categories",
            (10, 1_000, 10_000),
            lambda size: write_table(20_000, levels=size),
        ),
        build_cluster_job(
            "agglomerative", symml.Agglomerative, "rows", SMALL_ROW_COUNTS, write_table
        ),
        build_cluster_job("divisive", symml.Divisive, "rows", SMALL_ROW_COUNTS, write_table),
        build_mine_job("a table, rows", ROW_COUNTS, write_table, 0.02),
    ),
    build_mine_job("10,000 long items, baskets", BASKET_COUNTS, write_baskets, 0.005),
    Job(
        "`predict` with association rules, baskets",
        BASKET_COUNTS,
        lambda size: (write_baskets(size), mine_rules(0.005)),
        lambda: symml.load("rules.kb").decide("data.csv"),
    ),
    Job(
        "`genetic` rules, rows",
        (300, 1_000, 10_000),
        lambda size: generate_table(size).write_csv("data.csv"),
        lambda: symml.GeneticRules().fit(*symml.read_data("data.csv")),
    ),
    Job("`evolve` reals, genes", (10, 100, 1_000), write_bounds, evolve_reals),
]
