"""The hidden Markov model whose states emit normally distributed measurements."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np
lazy import networkx as nx

from symml.data.sequences.dataset import Sequences
from symml.data.sequences.numeric import NumericSequences, as_numeric_sequences, to_items
from symml.errors import DataError
from symml.files import PathLike
from symml.jit.interpreter import load_kernels
from symml.logic.distributions import RandomVariable
from symml.logic.schema import NUMBER
from symml.models.hmm.chain import STATE, BaseHiddenMarkovModel
from symml.models.hmm.trellis import Trellis, check_trellis_size
from symml.models.probabilistic import VariableFamily
from symml.models.probability_tables import NORMAL_PARAMETERS
from symml.models.random_variables import Variable
lazy from symml.data.dataset import Dataset
lazy from symml.data.sequences.reader import read_measurements

KERNEL_MODULE = "symml.models.hmm.gaussian_kernels"


class GaussianHiddenMarkovModel(BaseHiddenMarkovModel):
    """An HMM that emits the variables `names`, which are independent given the state.

    `means` and `deviations` have one row per state and one column per variable.
    """

    QUERY_HELP = "ask `decode [1.5, 2]`, `likelihood [1.5, 2]`, `posteriors [1.5]` or `sample 10`"

    def __init__(
        self,
        states: Sequence[Hashable],
        names: Sequence[str],
        start: np.ndarray,
        transition: np.ndarray,
        means: np.ndarray,
        deviations: np.ndarray,
        name: str = "model",
    ) -> None:
        super().__init__(states, start, transition, name)
        self.names, self.means, self.deviations = tuple(names), means, deviations

    @property
    def emission_names(self) -> list[str]:
        return list(self.names)

    @property
    def graph(self) -> nx.DiGraph:
        """A new graph of the states. Each has the `mean` and `deviation` of each variable."""
        graph = self._build_state_graph()
        for state, *parameters in zip(self.states, self.means, self.deviations, strict=True):
            for key, row in zip(NORMAL_PARAMETERS, parameters, strict=True):
                graph.nodes[STATE, state][key] = dict(zip(self.names, row.tolist(), strict=True))
        return graph

    def build_emission_declarations(self) -> list[RandomVariable]:
        return [RandomVariable(name, kind=NUMBER) for name in self.names]

    def _iter_emission_families(self) -> Iterator[VariableFamily]:
        for name, *columns in zip(self.names, self.means.T, self.deviations.T, strict=True):
            yield Variable(name, NORMAL_PARAMETERS), [self.state_variable], np.stack(columns, 1)

    def read_data(
        self, paths: Sequence[PathLike], target: str | None = None, labelled: bool = True
    ) -> tuple[Sequences, None]:
        states = self.state_variable.states
        return self.to_sequences(read_measurements(paths, target, states, self.names)), None

    def parse_sequence(self, words: list[str]) -> Sequences:
        """Return `words` as one sequence, with one word per variable at each position."""
        values = as_numeric_sequences([words]).values
        if len(values) % len(self.names):
            raise DataError(f"each position needs a value for each of {', '.join(self.names)}")
        values = values.reshape(-1, len(self.names))
        return NumericSequences.from_values(values, [len(values)])

    def to_sequences(self, X: Dataset) -> NumericSequences:
        """Convert `X` to measurements. Rows with one number for each variable are one sequence."""
        is_single = len(self.names) > 1 and self._is_single_sequence(X)
        sequences = as_numeric_sequences([X] if is_single else X)
        headers = [*map(str.casefold, sequences.names)]
        expected_headers = [*map(str.casefold, self.names)]
        if len(self.names) > 1 and sorted(headers) == sorted(expected_headers):
            order = [*map(headers.index, expected_headers)]
            return replace(sequences, values=sequences.values.take(order, 1), names=self.names)
        if sequences.values.shape[1] != len(self.names) or len(headers) > 1:
            cause = f"the model emits {', '.join(self.names)}"
            raise DataError(f"{cause}, but the data have {', '.join(sequences.column_names)}")
        return replace(sequences, names=self.names)

    def _is_single_sequence(self, X: Dataset) -> bool:
        if len(self.names) == 1 or isinstance(X, Sequences):
            return super()._is_single_sequence(X)
        try:
            return np.ndim(X) == 2  # type: ignore[arg-type]
        except ValueError:  # sequences of different lengths
            return False

    def _compute_emissions(self, batch: Sequences) -> tuple[Trellis, np.ndarray]:
        assert isinstance(batch, NumericSequences)
        emission, log_scales = allocate_densities(len(batch.values), len(self.states))
        compute_scaled_densities(batch.values, self.means, self.deviations, emission, log_scales)
        sequence_indices = np.repeat(np.arange(len(batch)), batch.lengths)
        log_offsets = np.bincount(sequence_indices, log_scales, len(batch))
        return Trellis(batch.codes, batch.end_offsets, log_offsets), emission

    def _draw_emissions(self, path: np.ndarray, generator: np.random.Generator) -> list[Hashable]:
        return to_items(generator.normal(self.means[path], self.deviations[path]))


def allocate_densities(length: int, state_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the output buffers of `compute_scaled_densities`."""
    check_trellis_size(length, state_count)
    return np.empty((length, state_count)), np.empty(length)


def compute_scaled_densities(
    values: np.ndarray,
    means: np.ndarray,
    deviations: np.ndarray,
    ratios: np.ndarray,
    maxima: np.ndarray,
) -> None:
    """Write each position's highest log density to `maxima`, and the density ratios to `ratios`."""
    deviations = np.ascontiguousarray(deviations)
    constants = -np.log(deviations * np.sqrt(2 * np.pi))
    load_kernels(KERNEL_MODULE, values.size * len(means)).compute_log_density_ratios(
        np.ascontiguousarray(values.T),
        np.array(means, order="C"),
        1 / deviations,
        constants,
        ratios,
        maxima,
    )
    np.exp(ratios, out=ratios)
