"""Learning `t(_)` probabilities from interpretations, by EM on decision diagrams.

This follows Gutmann, Thon and De Raedt (2011). A choice that an example leaves irrelevant is not
counted, so EM on fully observed examples is counting, and ends after one step.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from symml.errors import DataError, ModelError, Span
from symml.logic.probabilistic_clauses import (
    ProbabilisticClause,
    evaluate_annotations,
    is_learnable,
)
from symml.logic.program import Include, Program, Statement
from symml.logic.terms import Struct, Term, Var
from symml.models.probabilistic_logic.circuit import Circuit, compute_log_weights
from symml.models.probabilistic_logic.compilation import build_diagram
from symml.models.probabilistic_logic.diagram import (
    EDGES_PER_RULE,
    MAX_EDGE_COUNT,
    allow_deep_recursion,
    suggest_on_limit,
)
from symml.models.probabilistic_logic.examples import Example
from symml.models.probabilistic_logic.model import ProbabilisticProgram
from symml.models.probabilistic_logic.schedule import Schedule
from symml.progress import log_note, track_progress

START_COUNT = 5
TRIAL_ITERATION_COUNT = 20  # for each start; the best then continues
MAX_ITERATION_COUNT = 2000
TOLERANCE = 1e-10  # gain in log likelihood per example
MIN_INITIAL_PROBABILITY = 1e-3  # a probability that starts at zero stays zero
LEARNED_DIGITS = 10


class Parameters:
    """The outcomes of all learnable `clauses` as flat arrays. A clause's last outcome is no head.

    The `is_free` outcomes of a clause share the probability that its numbers leave.
    """

    def __init__(self, clauses: Sequence[ProbabilisticClause]) -> None:
        self.clauses = clauses
        sizes = [len(clause.heads) + 1 for clause in clauses]
        self.groups = np.repeat(np.arange(len(clauses)), sizes)
        self.offsets = dict(zip(map(id, clauses), np.cumsum([0, *sizes]).tolist(), strict=False))
        annotations = [*(*clause.annotations, Struct("t", (Var("_"),))) for clause in clauses]
        self.is_free = np.array([*map(is_learnable, annotations)])
        self.stated = np.array(
            [*(*evaluate_annotations(c.annotations, c.span), 0.0) for c in clauses]
        )
        self.is_random = self.is_free & (self.stated == 0)

    def draw_start(self, generator: np.random.Generator) -> np.ndarray:
        """Return the stated values, with the rest of each clause's probability split at random."""
        start = self._distribute(generator.uniform(1, 4, len(self.stated)), self.is_random)
        return self.maximize(np.maximum(start, MIN_INITIAL_PROBABILITY), start)

    def maximize(self, counts: np.ndarray, previous: np.ndarray) -> np.ndarray:
        """Return the likeliest values for `counts`. A clause with none keeps `previous`."""
        return np.where(
            self.find_informed(counts)[self.groups],
            self._distribute(counts, self.is_free),
            previous,
        )

    def find_informed(self, counts: np.ndarray) -> np.ndarray:
        return np.bincount(self.groups, counts * self.is_free) > 0

    def _distribute(self, weights: np.ndarray, is_open: np.ndarray) -> np.ndarray:
        remainders = (1 - np.bincount(self.groups, self.stated * ~is_open)).clip(0)
        totals = np.bincount(self.groups, weights * is_open).clip(np.finfo(float).tiny)
        return np.where(
            is_open, weights * is_open / totals[self.groups] * remainders[self.groups], self.stated
        )


class Estimate(NamedTuple):
    log_likelihood: float
    values: np.ndarray
    counts: np.ndarray


class Likelihood:
    """The examples as one circuit, whose roots are their distinct independent factors."""

    def __init__(
        self, model: ProbabilisticProgram, examples: Sequence[Example], parameters: Parameters
    ) -> None:
        self.parameters, self.example_count = parameters, len(examples)
        interpretations = _ground_examples(model, examples)
        schedule = Schedule(
            model.ground_program, {*dict(pairs).keys() for pairs in interpretations}
        )
        diagram = build_diagram(schedule, MAX_EDGE_COUNT)
        root_counts: Counter[int] = Counter()
        self._root_spans: dict[int, Span] = {}
        for pairs, spans in track_progress([*interpretations.items()], "compiling examples"):
            diagram.remaining_edge_count += EDGES_PER_RULE * len(schedule.graph)
            for factor in diagram.factorize(schedule.evaluate(diagram, dict(pairs))[1]):
                root_counts[factor.node] += len(spans)
                self._root_spans.setdefault(factor.node, spans[0])
        self.circuit = Circuit(diagram, list(root_counts))
        self.root_counts = np.array([*root_counts.values()], float)
        choices = [model.ground_program.choices[choice] for choice in diagram.choices]
        self.log_weights = compute_log_weights(choice.probabilities for choice in choices)
        indices = np.array(
            [
                parameters.offsets[id(clause)] + outcome if id(clause) in parameters.offsets else -1
                for clause, probabilities, _ in choices
                for outcome in range(len(probabilities))
            ],
            int,
        )
        self.is_learned, self.parameter_indices = indices >= 0, indices[indices >= 0]

    def run_em(self, values: np.ndarray, max_iteration_count: int) -> Estimate:
        previous = -np.inf
        for _ in range(max_iteration_count):
            log_likelihood, counts = self._compute_expectations(values)
            values = self.parameters.maximize(counts, values)
            if log_likelihood - previous < TOLERANCE * self.example_count:
                break
            previous = log_likelihood
        return Estimate(log_likelihood, values, counts)

    def _compute_expectations(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        with np.errstate(divide="ignore"):
            self.log_weights[self.is_learned] = np.log(values)[self.parameter_indices]
        node_values = self.circuit.compute_values(self.log_weights)
        log_probabilities = node_values[self.circuit.roots]
        if np.isneginf(log_probabilities).any():
            raise _build_impossible_error([*self._root_spans.values()][log_probabilities.argmin()])
        counts = self.circuit.count_outcomes(self.log_weights, node_values, self.root_counts)
        return (
            float(log_probabilities @ self.root_counts),
            np.bincount(self.parameter_indices, counts[self.is_learned], len(values)),
        )


@allow_deep_recursion()
def learn_probabilities(
    model: ProbabilisticProgram, examples: Sequence[Example], random_state: int | None
) -> tuple[Program, float]:
    """Return the program with a number for each `t(_)`, and the log likelihood of `examples`."""
    clauses = [c for c in model.program.find(ProbabilisticClause) if c.has_learnable_annotation]
    if not clauses:
        raise ModelError(
            "there is no probability to learn", fix="write t(_) for one, as in `t(_)::rain.`"
        )
    parameters, generator = Parameters(clauses), np.random.default_rng(random_state)
    with suggest_on_limit("observe more atoms in each example, or use fewer examples"):
        likelihood = Likelihood(model, examples, parameters)
    trials = [
        likelihood.run_em(parameters.draw_start(generator), TRIAL_ITERATION_COUNT)
        for _ in track_progress(range(START_COUNT), "running EM")
    ]
    best = max(trials, key=lambda trial: trial.log_likelihood)
    estimate = likelihood.run_em(best.values, MAX_ITERATION_COUNT)
    return _replace_clauses(
        model.program, _build_learned_clauses(parameters, estimate)
    ), estimate.log_likelihood


def _ground_examples(
    model: ProbabilisticProgram, examples: Sequence[Example]
) -> dict[frozenset[tuple[int, bool]], list[Span]]:
    """Return the location of each occurrence of each distinct set of observed atoms."""
    ground_observation = cache(model.ground_observation)
    interpretations: dict[frozenset[tuple[int, bool]], list[Span]] = {}
    for observations, span in examples:
        pairs = frozenset([(ground_observation(item), item.value) for item in observations])
        if len(dict(pairs)) < len(pairs):
            raise _build_impossible_error(span)
        interpretations.setdefault(pairs, []).append(span)
    if not any(interpretations):
        raise DataError("the examples observe nothing", fix="give the truth values of some atoms")
    return interpretations


def _build_impossible_error(span: Span) -> DataError:
    cause = "this example is impossible: it has probability 0 whatever is learned"
    return DataError(
        cause, span, "correct it, or add a clause that explains it, such as `t(_)::alarm.`"
    )


def _build_learned_clauses(
    parameters: Parameters, estimate: Estimate
) -> dict[int, ProbabilisticClause]:
    """Return the learned version of each clause that the examples inform, by the original's id."""
    learned = {}
    for clause, is_informed in zip(
        parameters.clauses, parameters.find_informed(estimate.counts), strict=True
    ):
        if not is_informed:
            log_note(f"no example depends on `{clause}`, so it is not learned")
            continue
        values = estimate.values[parameters.offsets[id(clause)] :].round(LEARNED_DIGITS).tolist()
        annotations: list[Term] = [
            value if is_learnable(annotation) else annotation
            for annotation, value in zip(clause.annotations, values, strict=False)
        ]
        learned[id(clause)] = replace(clause, annotations=tuple(annotations))
    return learned


def _replace_clauses(program: Program, replacements: dict[int, ProbabilisticClause]) -> Program:
    """Return `program` with `replacements`. An included file that has one of them is inlined."""
    statements: list[Statement] = []
    for statement in program.statements:
        included = statement.program if isinstance(statement, Include) else None
        if included and not replacements.keys().isdisjoint(
            map(id, included.find(ProbabilisticClause))
        ):
            statements += _replace_clauses(included, replacements).statements
        else:
            statements.append(replacements.get(id(statement), statement))
    return replace(program, statements=tuple(statements))
