"""Clustering against scikit-learn, kmedoids and scikit-fuzzy, each on one thread."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import kmedoids
import numpy as np
import skfuzzy
from harness import (
    DATA_DIRECTORY,
    format_duration,
    measure_time,
    print_heading,
    report_measurement,
    report_speedup,
)
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

import symml
lazy from symml.data.frames import to_frame


def generate_blobs(row_count: int, column_count: int, k: int) -> np.ndarray:
    """Generate `k` overlapping Gaussian clusters, on which every method needs many iterations."""
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(k, column_count)) * 6 / np.sqrt(column_count)
    return centers[rng.integers(k, size=row_count)] + rng.normal(size=(row_count, column_count))


def benchmark_kmeans(row_count: int, column_count: int, k: int) -> None:
    X = generate_blobs(row_count, column_count, k)
    parameters = {"n_clusters": k, "init": X[:k], "n_init": 1, "max_iter": 50}
    symml_seconds, model = measure_time(lambda: symml.KMeans(**parameters).fit(X))
    peer_runs = {
        name: measure_time(lambda name=name: KMeans(**parameters, algorithm=name).fit(X))
        for name in ("lloyd", "elkan")
    }
    name, (peer_seconds, peer_result) = min(peer_runs.items(), key=lambda item: item[1][0])
    assert np.isclose(model.inertia_, peer_result.inertia_, rtol=1e-4)
    title = f"k-means, {row_count:,} x {column_count}, k = {k}"
    report_speedup(title, symml_seconds, f"scikit-learn {name}", peer_seconds, 2.5)


def benchmark_kmedoids(row_count: int, k: int) -> None:
    X = generate_blobs(row_count, 10, k)
    distances = cdist(X, X)
    symml_seconds, model = measure_time(
        lambda: symml.KMedoids(k, metric="precomputed").fit(distances)
    )
    peer_seconds, peer_result = measure_time(
        lambda: kmedoids.fasterpam(distances.T, k, random_state=0, n_cpu=1)
    )
    assert model.inertia_ < peer_result.loss * 1.01
    report_speedup(
        f"medoids, {row_count:,} points, k = {k}", symml_seconds, "kmedoids", peer_seconds, 2
    )


def benchmark_fuzzy_cmeans(row_count: int, column_count: int, k: int) -> None:
    X, iteration_count = generate_blobs(row_count, column_count, k), 30
    inverse_distances = 1 / cdist(X[:k], X, "sqeuclidean").clip(1e-300)
    initial_memberships = inverse_distances / inverse_distances.sum(axis=0)
    symml_seconds, model = measure_time(
        lambda: symml.FuzzyCMeans(k, 2, X[:k], iteration_count, tol=0).fit(X)
    )
    peer_seconds, peer_result = measure_time(
        lambda: skfuzzy.cmeans(X.T, k, 2, 0, iteration_count, init=initial_memberships)
    )
    assert np.allclose(model.cluster_centers_, peer_result[0], atol=1e-6)
    report_speedup(
        f"fuzzy c-means, {row_count:,} x {column_count}, c = {k}",
        symml_seconds,
        "scikit-fuzzy",
        peer_seconds,
        5,
    )


def benchmark_mixed_table(row_count: int) -> None:
    adult = to_frame(symml.read_table(next((DATA_DIRECTORY / "tables").glob("adult.*"))))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "rows.csv"
        adult.sample(row_count, with_replacement=True, seed=0).write_csv(path)
        command = [sys.executable, "-m", "symml", "cluster", str(path)]
        seconds, _ = measure_time(
            lambda: subprocess.run(command, check=True, capture_output=True), 1
        )
    peak_gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    title = f"`symml cluster`, {row_count:,} rows drawn from adult"
    report_measurement(
        title,
        format_duration(seconds),
        result=f"{peak_gigabytes:.2f} GB",
        target="2 GB",
        is_met=peak_gigabytes < 2,
    )


def benchmark_vote_descriptions() -> None:
    X, _ = symml.read_data(DATA_DIRECTORY / "tables" / "vote.arff")
    for description in symml.ConceptualClustering().fit(X).descriptions_:
        is_met = (
            len(description.conditions) <= 3
            and description.precision >= 0.9
            and description.coverage >= 0.8
        )
        percentages = f"precision {description.precision:.0%}, coverage {description.coverage:.0%}"
        report_measurement(
            f"vote, cluster {description.cluster}",
            description.text,
            "",
            percentages,
            "90%, 80%",
            is_met,
        )


def main() -> None:
    method = "Overlapping Gaussian clusters, on one thread. k-means and fuzzy c-means start alike."
    print_heading("Clustering", method)
    for warm_up_estimator in (symml.KMeans(2), symml.KMedoids(2)):
        warm_up_estimator.fit(generate_blobs(50, 2, 2))
    benchmark_mixed_table(100_000)
    benchmark_vote_descriptions()
    with threadpool_limits(1):
        for shape in (5_000, 4, 5), (200_000, 2, 20), (100_000, 10, 10), (50_000, 30, 30):
            benchmark_kmeans(*shape)
        benchmark_kmeans(20_000, 100, 20)
        for shape in (1_000, 5), (5_000, 10), (5_000, 100):
            benchmark_kmedoids(*shape)
        for shape in (5_000, 4, 3), (50_000, 10, 8):
            benchmark_fuzzy_cmeans(*shape)


if __name__ == "__main__":
    main()
