"""Networks against pyAgrum, HMMs against hmmlearn, and naive Bayes against scikit-learn."""

import logging
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import pyagrum as gum
from harness import DATA_DIRECTORY, measure_time, print_heading, report_measurement, report_speedup
from hmmlearn.hmm import CategoricalHMM
from scipy import sparse
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB
from threadpoolctl import threadpool_limits

import symml
from symml.data.frames import as_table
from symml.data.sequences.reader import read_sequences
from symml.models.bayesian_network.formats import read_network
from symml.models.hmm.model import HiddenMarkovModel

NETWORKS = ("asia", "child", "alarm", "insurance", "hepar2", "win95pts", "andes", "pigs")
QUERY_COUNT = 20


def compare_with_peer(
    title: str,
    run_symml: Callable[[], Any],
    peer_name: str,
    run_peer: Callable[[], Any],
    target_speedup: float,
) -> None:
    """Assert that both functions return the same values, and report their times."""
    np.testing.assert_allclose(run_symml(), run_peer(), rtol=1e-6, atol=1e-5)
    report_speedup(
        title,
        measure_time(run_symml, 5, 1)[0],
        peer_name,
        measure_time(run_peer, 5, 1)[0],
        target_speedup,
    )


def convert_to_agrum(network: Any) -> Any:
    agrum_network = gum.BayesNet()
    for variable in network.variables:
        agrum_network.add(gum.LabelizedVariable(variable.name, "", list(variable.states)))
    for child, parents, table in network.iter_families():
        for parent in reversed(parents):
            agrum_network.addArc(parent.name, child.name)
        agrum_network.cpt(child.name).fillWith(table.ravel().tolist())
    return agrum_network


def run_agrum_queries(
    engine: Any, questions: list[Any], includes_all_marginals: bool
) -> list[float]:
    probabilities = []
    for target, evidence in questions:
        engine.setEvidence(evidence)
        targets = engine.names if includes_all_marginals else [target]
        if not includes_all_marginals:
            engine.setTargets({target})
        engine.makeInference()
        probabilities += [p for name in targets for p in engine.posterior(name).toarray().tolist()]
    return probabilities


def benchmark_inference(name: str) -> None:
    network, rng = (
        read_network(DATA_DIRECTORY / "networks" / f"{name}.bif.gz"),
        np.random.default_rng(0),
    )
    agrum_network, names, questions = convert_to_agrum(network), list(network.variable_indices), []
    for case in network.sample(QUERY_COUNT).to_dicts():
        target, *observed_names = rng.choice(
            names, 1 + max(2, len(names) // 10), replace=False
        ).tolist()
        questions.append(
            (target, {variable_name: case[variable_name] for variable_name in observed_names})
        )

    def run_queries() -> list[float]:
        return [
            p for target, evidence in questions for p in network.query(target, evidence).values()
        ]

    def run_marginals() -> list[float]:
        answers = (network.marginals(evidence) for _, evidence in questions[:5])
        return [
            p
            for answer in answers
            for distribution in answer.values()
            for p in distribution.values()
        ]

    engines = [
        gum.LazyPropagation(agrum_network),
        gum.VariableElimination(agrum_network),
        gum.LazyPropagation(agrum_network),
    ]
    engines[2].names = names
    fastest_engine = min(
        engines[:2],
        key=lambda engine: measure_time(lambda: run_agrum_queries(engine, questions, False), 2)[0],
    )
    compare_with_peer(
        f"{name}, {QUERY_COUNT} queries",
        run_queries,
        "pyAgrum",
        lambda: run_agrum_queries(fastest_engine, questions, False),
        5,
    )
    compare_with_peer(
        f"{name}, all marginals 5 times",
        run_marginals,
        "pyAgrum",
        lambda: run_agrum_queries(engines[2], questions[:5], True),
        3,
    )


def build_essential_graph(arcs: set[tuple[str, str]]) -> set[tuple[str, str]]:
    """Return `arcs`, with both directions of those that no data can orient (Meek 1995)."""
    neighbors: dict[str, set[str]] = defaultdict(set)
    for a, b in arcs:
        neighbors[a].add(b)
        neighbors[b].add(a)
    compelled_arcs = {
        (a, b) for a, b in arcs for c in neighbors[b] - neighbors[a] - {a} if (c, b) in arcs
    }

    def is_compelled(a: str, b: str) -> bool:
        undirected_neighbors = [
            c
            for c in neighbors[a]
            if (c, b) in compelled_arcs and not {(a, c), (c, a)} & compelled_arcs
        ]
        return (
            any((c, a) in compelled_arcs for c in neighbors[a] - neighbors[b] - {b})
            or any({(a, c), (c, b)} <= compelled_arcs for c in neighbors[a])
            or any(c not in neighbors[d] for c, d in combinations(undirected_neighbors, 2))
        )

    while new_arcs := {arc for arc in arcs - compelled_arcs if is_compelled(*arc)}:
        compelled_arcs |= new_arcs
    return arcs | {(b, a) for a, b in arcs - compelled_arcs}


def compute_structural_hamming_distance(learned_arcs: Any, true_arcs: Any) -> int:
    return len(
        {
            frozenset(arc)
            for arc in build_essential_graph(set(learned_arcs))
            ^ build_essential_graph(set(true_arcs))
        }
    )


def run_agrum_search(learner: Any) -> list[tuple[str, str]]:
    graph = learner.useGreedyHillClimbing().useScoreBIC().learnDAG()
    return [(learner.nameFromId(a), learner.nameFromId(b)) for a, b in graph.arcs()]


def time_structure_search(frame: pd.DataFrame) -> tuple[Any, ...]:
    """Return the load time, the search time and the arcs for symml, and then for pyAgrum."""
    (load_seconds, table), (peer_load_seconds, peer_learner) = (
        measure_time(lambda: as_table(frame)),
        measure_time(lambda: gum.BNLearner(frame), 1),
    )
    symml_result = measure_time(lambda: symml.BayesianNetwork().fit(table).arcs, 2)
    return (
        load_seconds,
        *symml_result,
        peer_load_seconds,
        *measure_time(lambda: run_agrum_search(peer_learner), 2),
    )


def benchmark_structure_search() -> None:
    frame = pd.read_csv(DATA_DIRECTORY / "networks" / "alarm-20k.csv.gz", dtype=str)
    true_arcs = read_network(DATA_DIRECTORY / "networks" / "alarm.bif.gz").arcs
    orders = (np.random.default_rng(seed).permutation(frame.columns) for seed in range(10))
    runs = [time_structure_search(frame[order]) for order in orders]
    load_times, times, arcs, peer_load_times, peer_times, peer_arcs = zip(*runs, strict=True)
    total_times = (
        np.median(np.add(load_times, times)),
        np.median(np.add(peer_load_times, peer_times)),
    )
    report_speedup(
        "structure of alarm-20k, from a frame", total_times[0], "pyAgrum", total_times[1], 5
    )
    report_speedup(
        "the same, from loaded data", np.median(times), "pyAgrum", np.median(peer_times), 5
    )
    symml_distances, peer_distances = (
        [compute_structural_hamming_distance(values, true_arcs) for values in arc_sets]
        for arc_sets in (arcs, peer_arcs)
    )
    range_texts = [
        f"{min(values)} to {max(values)}, mean {np.mean(values):.1f}"
        for values in (symml_distances, peer_distances)
    ]
    title = "its structural Hamming distance, ten column orders"
    report_measurement(
        title,
        range_texts[0],
        f"pyAgrum {range_texts[1]}",
        "",
        "lower",
        max(symml_distances) < min(peer_distances),
    )


def benchmark_hmm(title: str, symbol_sequences: list[np.ndarray], state_count: int) -> None:
    rng, symbol_count = (
        np.random.default_rng(0),
        int(max(sequence.max() for sequence in symbol_sequences)) + 1,
    )
    tables = [
        rng.dirichlet(np.ones(k), rows)
        for k, rows in (
            (state_count, None),
            (state_count, state_count),
            (symbol_count, state_count),
        )
    ]
    model = HiddenMarkovModel(range(state_count), range(symbol_count), *tables)
    concatenated, lengths = (
        np.concatenate(symbol_sequences)[:, None],
        [len(sequence) for sequence in symbol_sequences],
    )

    def build_peer() -> Any:
        peer_model = CategoricalHMM(
            state_count, n_iter=10, tol=-np.inf, init_params="", implementation="scaling"
        )
        peer_model.startprob_, peer_model.transmat_, peer_model.emissionprob_ = tables
        return peer_model

    def train_model() -> np.ndarray:
        return symml.HMM(init=model, max_iter=10, tol=0).fit(symbol_sequences).transition

    compare_with_peer(
        f"Baum-Welch, {title}",
        train_model,
        "hmmlearn",
        lambda: build_peer().fit(concatenated, lengths).transmat_,
        4,
    )
    compare_with_peer(
        f"Viterbi, {title}",
        lambda: model.viterbi(symbol_sequences)[1],
        "hmmlearn",
        lambda: build_peer().decode(concatenated, lengths)[0],
        2,
    )


def benchmark_sequences() -> None:
    files = [DATA_DIRECTORY / "sequences" / f"ewt-{part}.tsv.gz" for part in ("dev", "test")]
    train, test = (read_sequences(path, target=2) for path in files)
    tags, rng = train.tags, np.random.default_rng(0)
    benchmark_hmm("2,001 sentences, 4 states", tags.split_by_sequence(tags.codes), 4)
    benchmark_hmm("200,000 symbols, 4 states", [rng.integers(8, size=200_000)], 4)
    benchmark_hmm("100 x 500 symbols, 32 states", list(rng.integers(50, size=(100, 500))), 32)
    tag_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for word, tag in zip(sum(train, []), sum(tags, []), strict=True):
        tag_counts[word][tag] += 1
    most_frequent_tag = Counter(sum(tags, [])).most_common(1)[0][0]
    baseline_predictions = [
        tag_counts[word].most_common(1)[0][0] if word in tag_counts else most_frequent_tag
        for word in sum(test, [])
    ]
    baseline = np.mean(np.array(baseline_predictions) == np.array(sum(test.tags, [])))
    accuracy = symml.HMM().fit(train).scores(test)["accuracy"]
    peer = f"commonest tag {baseline:.1%}"
    report_measurement(
        "tagging ewt-test (UPOS)", f"{accuracy:.1%}", peer, "", "higher", accuracy > baseline
    )


def benchmark_naive_bayes() -> None:
    rng = np.random.default_rng(0)
    y = rng.integers(5, size=200_000)
    numbers = rng.normal(size=(len(y), 30)) + y[:, None] / 5
    codes = (rng.integers(6, size=(len(y), 20)) + y[:, None]) // 2
    categories = pd.DataFrame(codes).astype("category")
    words = np.minimum(rng.zipf(1.2, (50_000, 150)), 30_000).ravel() - 1
    counts = sparse.csr_array((np.ones(len(words), int), (np.arange(len(words)) // 150, words)))
    for title, X, peer, labels in (
        ("200,000 x 30 numbers", numbers, GaussianNB(), y),
        ("200,000 x 20 categories", categories, CategoricalNB(), y),
        ("50,000 texts x 30,000 words", counts, MultinomialNB(), y[:50_000]),
    ):
        run_symml, run_peer = (
            lambda learner=learner, X=X, labels=labels: learner.fit(X, labels).predict_proba(X)
            for learner in (symml.NaiveBayes(var_smoothing=1e-9), peer)
        )
        compare_with_peer(
            f"naive Bayes, fit and predict, {title}", run_symml, "scikit-learn", run_peer, 2
        )


def benchmark_networks() -> None:
    # Kernels are compiled only for a large network, so query one first.
    read_network(DATA_DIRECTORY / "networks" / "pigs.bif.gz").marginals()
    for name in NETWORKS:
        benchmark_inference(name)


PARTS = {
    "networks": benchmark_networks,
    "structure": benchmark_structure_search,
    "sequences": benchmark_sequences,
    "naive_bayes": benchmark_naive_bayes,
}

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    gum.setNumberOfThreads(1)
    print_heading(
        "Networks, naive Bayes and HMMs",
        "One thread each, warm, answers checked equal. A tenth of a network's variables are "
        "observed, and pyAgrum reuses the faster of its two engines. Baum-Welch takes ten steps.",
    )
    with threadpool_limits(1):
        for name, run_part in PARTS.items():
            if name in sys.argv[1:] or not sys.argv[1:]:
                run_part()
