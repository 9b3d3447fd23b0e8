"""What all hidden Markov models share: a chain of states, and inference over it."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from math import exp
from typing import Any

import numpy as np
lazy import networkx as nx
lazy from numpy.typing import ArrayLike

from symml.data.sequences.dataset import Sequences, is_flat, to_object_array
from symml.errors import QueryError
from symml.jit.interpreter import allow_inexact_interpretation, load_kernels
from symml.logic.distributions import HMM, ProbabilityBlock, RandomVariable
from symml.logic.syntax.probability_query import parse_probability_query
from symml.models.bayesian_network.sampling import (
    compute_cumulative,
    validate_sample_count,
)
from symml.models.decisions import Decisions
from symml.models.hmm.trellis import KERNEL_MODULE, HmmParameters, Trellis
from symml.models.probabilistic import BaseProbabilisticModel, QueryResult, VariableFamily
from symml.models.probability_tables import normalize_counts, validate_table
from symml.models.random_variables import Variable, format_state
lazy from symml.data.dataset import Dataset
lazy from symml.models.hmm.block_reader import read_hmm_block

STATE, SYMBOL, START, NEXT = "state", "symbol", "start", "next"
QUERY_VERBS = ("decode", "likelihood", "posteriors", "sample")
MAX_LOG_DENSITY = 709  # the largest whose exponential is a float


class BaseHiddenMarkovModel(BaseProbabilisticModel):
    """A Markov chain of hidden `states`. A subclass defines what they emit."""

    kind = HMM
    QUERY_HELP: str

    def __init__(
        self, states: Sequence[Hashable], start: ArrayLike, transition: ArrayLike, name: str
    ) -> None:
        self.states, self.name = tuple(states), name
        self.state_variable = Variable(STATE, self.states)
        self.state_variable.validate_states()
        start_family, transition_family = build_chain_families(self.state_variable)
        self.start = validate_table(start, *start_family)
        self.transition = validate_table(transition, *transition_family)

    @classmethod
    def from_block(cls, block: ProbabilityBlock) -> Any:
        return read_hmm_block(block)

    @property
    def graph(self) -> nx.DiGraph:
        raise NotImplementedError

    @property
    def emission_names(self) -> list[str]:
        """The names of the emitted variables."""
        raise NotImplementedError

    def build_emission_declarations(self) -> list[RandomVariable]:
        raise NotImplementedError

    def parse_sequence(self, words: list[str]) -> Sequences:
        raise NotImplementedError

    def to_sequences(self, X: Dataset) -> Sequences:
        raise NotImplementedError

    def _iter_emission_families(self) -> Iterator[VariableFamily]:
        raise NotImplementedError

    def _compute_emissions(self, batch: Sequences) -> tuple[Trellis, np.ndarray]:
        """Return the trellis of `batch`, and the emission row for each of its codes."""
        raise NotImplementedError

    def _draw_emissions(self, path: np.ndarray, generator: np.random.Generator) -> list[Hashable]:
        raise NotImplementedError

    def build_declarations(self) -> list[RandomVariable]:
        return [self.state_variable.to_declaration(), *self.build_emission_declarations()]

    def iter_families(self) -> Iterator[VariableFamily]:
        start_family, transition_family = build_chain_families(self.state_variable)
        yield *start_family, self.start
        yield *transition_family, self.transition
        yield from self._iter_emission_families()

    def log_likelihoods(self, sequences: Dataset) -> np.ndarray:
        """Compute the natural log of each sequence's probability.

        Parameters
        ----------
        sequences : sequence of symbols, or list of sequences
            The observed symbols.

        Returns
        -------
        ndarray of shape (n_sequences,)
            -inf for an impossible sequence.
        """
        trellis, parameters = self._build_trellis(self.to_sequences(sequences))
        return trellis.compute_log_likelihoods(parameters)

    def score(self, sequences: Dataset, y: None = None) -> float:
        """Compute the total log likelihood.

        Parameters
        ----------
        sequences : sequence of symbols, or list of sequences
            The observed symbols.
        y : None
            Ignored.

        Returns
        -------
        float
        """
        return float(self.log_likelihoods(sequences).sum())

    def viterbi(self, sequences: Dataset) -> tuple[list[Any], float]:
        """Find the most probable state path and its log probability.

        Parameters
        ----------
        sequences : sequence of symbols, or list of sequences
            The observed symbols.

        Returns
        -------
        path : list
            The result of `decode`.
        log_probability : float
            The joint log probability of the states and symbols, summed over the sequences.
        """
        batch, is_single = self._resolve_sequences(sequences)
        trellis, parameters = self._build_trellis(batch)
        path, log_probabilities = trellis.find_best_paths(parameters)
        paths = [
            state_path.tolist()
            for state_path in batch.split_by_sequence(to_object_array(self.states).take(path))
        ]
        return paths[0] if is_single else paths, float(log_probabilities.sum())

    def decode(self, sequences: Dataset) -> list[Any]:
        """Find the most probable state path.

        Parameters
        ----------
        sequences : sequence of symbols, or list of sequences
            The observed symbols.

        Returns
        -------
        list
            One state per symbol, or a list of such paths for several sequences.
        """
        return self.viterbi(sequences)[0]

    predict = decode

    def posteriors(self, sequences: Dataset) -> np.ndarray | list[np.ndarray]:
        """Compute the posterior distribution of the state at each position.

        Parameters
        ----------
        sequences : sequence of symbols, or list of sequences
            The observed symbols.

        Returns
        -------
        ndarray of shape (sequence_length, n_states), or a list of them for several sequences
        """
        batch, is_single = self._resolve_sequences(sequences)
        trellis, parameters = self._build_trellis(batch)
        trellis.compute_expectations(parameters)
        return trellis.cells if is_single else batch.split_by_sequence(trellis.cells)

    def decide(self, sequences: Dataset) -> Decisions:
        """Return the state on the most probable path at each position, with its posterior.

        Parameters
        ----------
        sequences : sequence of symbols, or list of sequences
            The observed symbols.

        Returns
        -------
        Decisions
            One entry per symbol of the concatenated sequences.
        """
        trellis, parameters = self._build_trellis(self.to_sequences(sequences))
        path = trellis.find_best_paths(parameters)[0]
        trellis.compute_expectations(parameters)
        confidence = trellis.cells[np.arange(len(path)), path]
        states = to_object_array(self.states)[path]
        return Decisions.from_predictions(states, confidence)

    def scores(self, sequences: Dataset) -> dict[str, float]:
        """Evaluate the model on `sequences`.

        Parameters
        ----------
        sequences : sequence of symbols, or list of sequences
            The observed symbols.

        Returns
        -------
        dict of str to float
            `sequences`, `symbols`, `log_likelihood` and `per_symbol`, and the `accuracy` of
            `decode` if the sequences are tagged.
        """
        batch = self.to_sequences(sequences)
        trellis, parameters = self._build_trellis(batch)
        total = trellis.compute_log_likelihoods(parameters).sum().item()
        length = len(batch.codes)
        measures = {"sequences": len(batch), "symbols": length, "log_likelihood": total}
        measures["per_symbol"] = total / length
        if batch.tags is not None and set(batch.tags.symbols) != {None}:
            tags, indices = batch.tags, self.state_variable.state_indices
            is_tagged = np.array([tag is not None for tag in tags.symbols])[tags.codes]
            state_by_tag = np.array([indices.get(format_state(tag), -1) for tag in tags.symbols])
            path, _ = trellis.find_best_paths(parameters)
            measures["accuracy"] = (path == state_by_tag[tags.codes])[is_tagged].mean().item()
        return measures

    def sample(
        self, n: int = 1, random_state: int | None = 0
    ) -> tuple[list[Hashable], list[Hashable]]:
        """Draw one random sequence.

        Parameters
        ----------
        n : int, default=1
            The length of the sequence.
        random_state : int or None, default=0
            The random seed.

        Returns
        -------
        symbols : list
            The emitted symbols.
        states : list
            The state that emitted each symbol.
        """
        validate_sample_count(n)
        kernels = load_kernels(KERNEL_MODULE, n * len(self.states))
        generator = np.random.default_rng(random_state)
        path = np.empty(n, np.intp)
        totals = compute_cumulative(np.vstack([self.transition, self.start]))
        kernels.sample_path(totals, generator.random(n), path)
        return self._draw_emissions(path, generator), to_object_array(self.states)[path].tolist()

    @allow_inexact_interpretation()
    def run_query(self, text: str) -> QueryResult:
        """Answer a query in the REPL's syntax.

        Parameters
        ----------
        text : str
            A query such as `decode [a, b, c]`.

        Returns
        -------
        header : list of str
        rows : list of list
        """
        verb, words = parse_sequence_query(text, QUERY_VERBS, self.QUERY_HELP)
        if verb == "sample":
            if not (len(words) == 1 and words[0].isdecimal()):
                raise QueryError("say how many symbols to draw", fix="write `sample 10`")
            symbols, states = self.sample(int(words[0][:20]))
            return self._build_result(symbols, [STATE], ([state] for state in states))
        batch = self.parse_sequence(words)
        if verb == "likelihood":
            log_likelihood = self.score(batch)
            return ["log_likelihood", "probability"], [
                [log_likelihood, exp(min(log_likelihood, MAX_LOG_DENSITY))]
            ]
        if verb == "posteriors":
            rows = self.posteriors(batch)[0].tolist()
            return self._build_result(batch[0], self.state_variable.states, rows)
        decisions = self.decide(batch)
        rows = zip(decisions.prediction.tolist(), decisions.confidence.tolist(), strict=True)
        return self._build_result(batch[0], [STATE, "probability"], rows)

    def _build_result(
        self, symbols: Sequence[Any], header: Sequence[str], rows: Iterable[Sequence[Any]]
    ) -> QueryResult:
        """Return `rows`, each preceded by the values that its position emits."""
        cells = symbols if len(self.emission_names) > 1 else ([symbol] for symbol in symbols)
        full_rows = [[*values, *row] for values, row in zip(cells, rows, strict=True)]
        return [*self.emission_names, *header], full_rows

    def _resolve_sequences(self, X: Dataset) -> tuple[Sequences, bool]:
        """Return `X` as `Sequences`, and whether it was a single sequence instead of a list."""
        if isinstance(X, Iterator):
            X = list(X)
        batch = self.to_sequences(X)
        return batch, len(batch) == 1 and self._is_single_sequence(X)

    def _is_single_sequence(self, X: Dataset) -> bool:
        return not isinstance(X, Sequences) and isinstance(X, Iterable) and is_flat(X)

    def _build_trellis(self, batch: Sequences) -> tuple[Trellis, HmmParameters]:
        trellis, emission = self._compute_emissions(batch)
        start, transition = normalize_counts(self.start), normalize_counts(self.transition)
        return trellis, HmmParameters(start, transition, emission)

    def _build_state_graph(self) -> nx.DiGraph:
        graph: nx.DiGraph = nx.DiGraph(name=self.name)
        for state, probability in zip(self.states, self.start.tolist(), strict=True):
            graph.add_node((STATE, state), kind=STATE, label=state, start=probability)
        self._add_edges(graph, "transition", self.state_variable, self.transition)
        return graph

    def _add_edges(
        self, graph: nx.DiGraph, edge_type: str, target: Variable, table: np.ndarray
    ) -> None:
        for i, j in np.argwhere(table).tolist():
            endpoints = (STATE, self.states[i]), (target.name, target.values[j])
            graph.add_edge(*endpoints, kind=edge_type, probability=table[i, j].item())


def build_chain_families(state: Variable) -> list[tuple[Variable, list[Variable]]]:
    """Return the variable and parents of `p(start)` and of `p(next | state)`."""
    return [(replace(state, name=START), []), (replace(state, name=NEXT), [state])]


def parse_sequence_query(text: str, verbs: Sequence[str], fix: str) -> tuple[str, list[str]]:
    """Return the verb and symbols of the query `text`, or raise QueryError with `fix`."""
    verb, query_terms, evidence_terms = parse_probability_query(text, verbs, fix)
    if not verb or not query_terms or evidence_terms or any(value for _, value in query_terms):
        raise QueryError("this model cannot answer that question", fix=fix)
    return verb, [word for word, _ in query_terms]
