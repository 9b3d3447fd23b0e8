"""The hidden Markov model: a chain of states, each of which emits one symbol."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property

import numpy as np
lazy import networkx as nx
lazy from numpy.typing import ArrayLike

from symml.data.sequences.dataset import Sequences, as_sequences, is_flat, to_object_array
from symml.data.sequences.numeric import CATEGORICAL, NumericSequences, as_training_sequences
from symml.errors import ModelError
from symml.files import PathLike
from symml.logic.distributions import RandomVariable
from symml.models.bayesian_network.sampling import (
    draw_states,
)
from symml.models.hmm.chain import SYMBOL, BaseHiddenMarkovModel
from symml.models.hmm.trellis import Trellis
from symml.models.hmm.unknown_words import find_symbol_index
from symml.models.probabilistic import VariableFamily
from symml.models.probability_tables import normalize_counts, validate_table
from symml.models.random_variables import Variable, format_state
from symml.progress import log_note
lazy from symml.data.dataset import Dataset
lazy from symml.data.sequences.reader import read_sequences

MISSING_WORD = "?"
MAX_DECLARED_SYMBOLS = 50


class HiddenMarkovModel(BaseHiddenMarkovModel):
    """A hidden Markov model with discrete states and symbols.

    Parameters
    ----------
    states : sequence of hashable
        The names of the hidden states.
    symbols : sequence of hashable
        The names of the symbols that the states emit.
    start : array-like of shape (n_states,)
        The distribution of the first state.
    transition : array-like of shape (n_states, n_states)
        Row i is the distribution of the state that follows state i.
    emission : array-like of shape (n_states, n_symbols)
        Row i is the distribution of the symbol that state i emits.
    name : str, default="model"
        The name of the block when the model is saved.

    Attributes
    ----------
    states, symbols : tuple
        The state and symbol names.
    start, transition, emission : ndarray
        The validated probability tables.

    Raises
    ------
    ModelError
        If a name is repeated, or a table has the wrong shape or a row that is not a distribution.

    Examples
    --------
    >>> coins = HiddenMarkovModel("FB", "ht", [1, 0], [[0.8, 0.2], [0, 1]], [[0.5, 0.5], [1, 0]])
    >>> "".join(coins.decode("hthhhh"))
    'FFBBBB'
    """

    QUERY_HELP = "ask `decode [a, b]`, `likelihood [a, b]`, `posteriors [a, b]` or `sample 10`"

    def __init__(
        self,
        states: Sequence[Hashable],
        symbols: Sequence[Hashable],
        start: ArrayLike,
        transition: ArrayLike,
        emission: ArrayLike,
        name: str = "model",
    ) -> None:
        super().__init__(states, start, transition, name)
        self.symbols = tuple(symbols)
        self.symbol_variable = Variable(SYMBOL, self.symbols)
        self.symbol_variable.validate_states()
        self.emission = validate_table(emission, self.symbol_variable, [self.state_variable])

    @classmethod
    def from_graph(cls, graph: nx.DiGraph) -> HiddenMarkovModel:
        """Build a model from a directed graph.

        Parameters
        ----------
        graph : networkx.DiGraph
            Every edge has a `probability`. Nodes with outgoing edges are states, with a `start`
            probability that defaults to 0. The other nodes are symbols.

        Returns
        -------
        HiddenMarkovModel
        """
        states = [node for node in graph if graph.out_degree(node)]
        symbols = [node for node in graph if not graph.out_degree(node)]
        for source, target, data in graph.edges(data=True):
            if "probability" not in data:
                raise ModelError(f"the arc from {source} to {target} has no `probability`")
        transition, emission = (
            [
                [graph[u][v]["probability"] if v in graph[u] else 0 for v in successors]
                for u in states
            ]
            for successors in (states, symbols)
        )
        start = [graph.nodes[node].get("start", 0) for node in states]
        state_labels = [graph.nodes[node].get("label", node) for node in states]
        symbol_labels = [graph.nodes[node].get("label", node) for node in symbols]
        return cls(state_labels, symbol_labels, start, transition, emission, graph.name or "model")

    @property
    def graph(self) -> nx.DiGraph:
        """A new graph of `("state", name)` and `("symbol", name)` nodes, without zero edges."""
        graph = self._build_state_graph()
        graph.add_nodes_from(((SYMBOL, s), {"kind": SYMBOL, "label": s}) for s in self.symbols)
        self._add_edges(graph, "emission", self.symbol_variable, self.emission)
        return graph

    @property
    def emission_names(self) -> list[str]:
        return [SYMBOL]

    def build_emission_declarations(self) -> list[RandomVariable]:
        return [self.symbol_variable.to_declaration()]

    def build_declarations(self) -> list[RandomVariable]:
        """Return the variable declarations, omitting many symbols if the emission rows name all."""
        if len(self.symbols) > MAX_DECLARED_SYMBOLS and self.emission.any(axis=0).all():
            return [self.state_variable.to_declaration()]
        return super().build_declarations()

    def _iter_emission_families(self) -> Iterator[VariableFamily]:
        yield self.symbol_variable, [self.state_variable], self.emission

    def read_data(
        self, paths: Sequence[PathLike], target: str | None = None, labelled: bool = True
    ) -> tuple[Sequences, None]:
        return read_sequences(*paths, target=target, states=self.state_variable.states), None

    def parse_sequence(self, words: list[str]) -> Sequences:
        """Return `words` as one sequence, split into characters if all symbols are characters."""
        symbols = [*"".join(words)] if self._has_character_symbols else words
        if MISSING_WORD in self.symbol_variable.state_indices:
            return as_sequences([symbols])
        return as_sequences([[None if word == MISSING_WORD else word for word in symbols]])

    def to_sequences(self, X: Dataset) -> Sequences:
        """Convert `X` to `Sequences`. A flat list is one sequence, or several if it holds lines."""
        if isinstance(X, Iterator):
            X = list(X)
        if isinstance(X, NumericSequences):
            return as_training_sequences(X, None, CATEGORICAL)
        if isinstance(X, list | tuple) and X and is_flat(X) and not self._has_character_symbols:
            words = (
                word
                for word in X
                if isinstance(word, str) and word not in self.symbol_variable.state_indices
            )
            X = X if any(" " in word for word in words) else [X]
        return as_sequences(X, split_letters=self._has_character_symbols)

    @cached_property
    def _has_character_symbols(self) -> bool:
        return all(len(text) == 1 for text in self.symbol_variable.states)

    def get_emission_rows(self, symbols: Sequence[Hashable]) -> np.ndarray:
        """Return each symbol's probability in each state: uniform if unknown, and 1 if missing."""
        indices = [
            len(self.symbols)
            if symbol is None
            else find_symbol_index(format_state(symbol), self.symbol_variable.state_indices)
            for symbol in symbols
        ]
        if -1 in indices:
            first_unknown = format_state(symbols[indices.index(-1)])
            count = indices.count(-1)
            log_note(f"the model does not know {count} of the symbols, such as {first_unknown}")
        return self._emission_by_symbol[indices]

    @cached_property
    def _emission_by_symbol(self) -> np.ndarray:
        unknown = np.full(len(self.states), 1 / (len(self.symbols) + 1))
        return np.vstack([normalize_counts(self.emission).T, np.ones(len(self.states)), unknown])

    def _compute_emissions(self, batch: Sequences) -> tuple[Trellis, np.ndarray]:
        return Trellis(batch.codes, batch.end_offsets), self.get_emission_rows(batch.symbols)

    def _draw_emissions(self, path: np.ndarray, generator: np.random.Generator) -> list[Hashable]:
        return to_object_array(self.symbols)[draw_states(self.emission, path, generator)].tolist()
