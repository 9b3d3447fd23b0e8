"""Probabilistic logic against ProbLog, and Gaussian HMMs against hmmlearn."""

import json
import logging
from statistics import geometric_mean

import numpy as np
from harness import DATA_DIRECTORY, measure_time, print_heading, report_measurement, report_speedup
from hmmlearn.hmm import GaussianHMM
from problog import get_evaluatable
from problog.program import PrologString
from threadpoolctl import threadpool_limits

import symml
from symml.logic.probabilistic_clauses import ProbabilisticClause
from symml.models.hmm.gaussian import GaussianHiddenMarkovModel

PROGRAM_DIRECTORY = DATA_DIRECTORY / "probabilistic"
INSTALLED_BACK_END = "ddnnf"
CALIBRATION_LOOP_LENGTH = 20_000_000
ITERATION_COUNT = 10
EXAMPLE_COUNT = 5000


def run_problog(text: str) -> dict[str, float]:
    results = get_evaluatable().create_from(PrologString(text)).evaluate()
    return {str(atom): probability for atom, probability in results.items()}


def run_calibration_loop() -> None:
    sum(i * i for i in range(CALIBRATION_LOOP_LENGTH))


def benchmark_programs() -> None:
    reference = json.loads((PROGRAM_DIRECTORY / "expected.json").read_text())
    scale = measure_time(run_calibration_loop, 1)[0] / reference["calibration_s"]
    speedups = []
    for name, entry in reference["programs"].items():
        text = (PROGRAM_DIRECTORY / name).read_text()
        seconds, answers = measure_time(
            lambda text=text: symml.KnowledgeBase.parse(text).probabilities(), 5
        )
        for atom, expected in entry["probabilities"].items():
            assert abs(answers[atom] - expected) < 1e-9
        peer_times = {"ProbLog's record": entry["cpu_s"] * scale}
        if entry["backend"] == INSTALLED_BACK_END:
            peer_times["ProbLog"] = measure_time(lambda text=text: run_problog(text), 2)[0]
        peer_name = min(peer_times, key=peer_times.__getitem__)
        speedups.append(report_speedup(name, seconds, peer_name, peer_times[peer_name], 2))
    mean = geometric_mean(speedups)
    report_measurement("their geometric mean", "", "", f"{mean:.1f}x", "10x", mean >= 10)


def benchmark_learning() -> None:
    """Learn a noisy-or with an unobserved alarm, and report the worst error."""
    expected = np.array([0.1, 0.2, 0.9, 0.3, 0.8, 0.7])
    template = symml.KnowledgeBase.parse(
        "t(_)::burglary. t(_)::quake. t(_)::alarm :- burglary. t(_)::alarm :- quake. "
        "t(_)::calls(ann) :- alarm. t(_)::calls(bob) :- alarm."
    )
    burglary, quake, *works = (np.random.default_rng(0).random((EXAMPLE_COUNT, 6)) < expected).T
    alarm = burglary & works[0] | quake & works[1]
    columns = {
        "burglary": burglary,
        "quake": quake,
        "calls(ann)": alarm & works[2],
        "calls(bob)": alarm & works[3],
    }
    seconds, learned = measure_time(lambda: template.learn_probabilities(columns))
    values = np.ravel([clause.annotations for clause in learned.program.find(ProbabilisticClause)])
    trial_counts = [
        EXAMPLE_COUNT,
        EXAMPLE_COUNT,
        *(int(part.sum()) for part in (burglary, quake, alarm, alarm)),
    ]
    worst = (abs(values - expected) / np.sqrt(expected * (1 - expected) / trial_counts)).max()
    report_measurement(
        f"EM on {EXAMPLE_COUNT:,} examples, worst error in standard errors of a count",
        f"{worst:.1f}, in {seconds:.2f} s", "", "", "under 3", worst < 3,
    )  # fmt: skip


def benchmark_gaussian_training(
    sequence_count: int, length: int, state_count: int, width: int
) -> None:
    rng = np.random.default_rng(0)
    transition = np.eye(state_count) * 0.9 + 0.1 / state_count
    means, deviations = rng.normal(0, 3, (state_count, width)), np.ones((state_count, width))
    start, names = np.full(state_count, 1 / state_count), [f"x{j}" for j in range(width)]
    model = GaussianHiddenMarkovModel(
        range(state_count), names, start, transition, means, deviations
    )
    values = np.reshape(model.sample(sequence_count * length)[0], (-1, width)) * 1.1

    def run_symml() -> np.ndarray:
        learner = symml.HMM(init=model, max_iter=ITERATION_COUNT, tol=0)
        return learner.fit(np.split(values, sequence_count)).means

    def run_peer() -> np.ndarray:
        peer = GaussianHMM(
            state_count,
            n_iter=ITERATION_COUNT,
            tol=-np.inf,
            init_params="",
            covars_prior=0,
            implementation="scaling",
        )
        peer.startprob_, peer.transmat_ = start.copy(), transition.copy()
        peer.means_, peer.covars_ = means.copy(), deviations**2
        return peer.fit(values, [length] * sequence_count).means_

    actual, (peer_seconds, expected) = run_symml(), measure_time(run_peer)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    title = f"Gaussian HMM, {sequence_count:,} x {length:,} x {width} values, {state_count} states"
    report_speedup(title, measure_time(run_symml)[0], "hmmlearn", peer_seconds, 4)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print_heading(
        "Probabilistic logic and Gaussian HMMs",
        "One thread each, warm, from text to checked answers. ProbLog's record is the time of its "
        "faster back end, scaled by a calibration loop. PySDD has no build for Python 3.15, so it "
        "is rerun only where d-DNNF was the faster. Baum-Welch takes ten steps from one start, "
        "against hmmlearn's faster implementation.",
    )
    with threadpool_limits(1):
        benchmark_programs()
        benchmark_learning()
        for shape in (1, 100_000, 3, 1), (500, 100, 4, 1), (10, 5000, 8, 5):
            benchmark_gaussian_training(*shape)
