"""Runs the HMM kernels on encoded sequences, and owns their buffers."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from symml.errors import LimitError
from symml.jit.interpreter import load_kernels
from symml.models.probabilistic import check_nonzero_probability

KERNEL_MODULE = "symml.models.hmm.kernels"
MAX_TRELLIS_SIZE = 2**28
MAX_UNROLLED_STATES = 8
MIN_UNROLLED_LENGTH = 30_000  # shorter data does not repay another compilation
STATE_BLOCK_SIZE = 4  # the Viterbi kernel processes this many states at once


class HmmParameters(NamedTuple):
    """Probabilities, or counts of the same shapes. `emission` has a row for each *symbol*."""

    start: np.ndarray
    transition: np.ndarray
    emission: np.ndarray


class Trellis:
    """Sequences concatenated in `codes`, with end offsets `ends`. Passes reuse the buffers.

    `log_offsets` is added to each sequence's log probability, to undo a scaling of the emissions.
    """

    def __init__(
        self, codes: np.ndarray, ends: np.ndarray, log_offsets: np.ndarray | float = 0.0
    ) -> None:
        self.codes, self.ends, self.log_offsets = codes, ends, log_offsets
        self.cells = np.empty((0, 0))  # one row per position, one column per state
        self.scales = np.empty(0)

    def compute_log_likelihoods(
        self, parameters: HmmParameters, store_alpha: bool = False
    ) -> np.ndarray:
        self._allocate_buffers(len(self.codes) if store_alpha else 2, len(parameters.start))
        start, transition, emission = _to_writable_arrays(*parameters)
        log_probabilities = np.empty(len(self.ends))
        transition_transposed = transition.T.copy()
        self._get_kernels().run_forward_pass(
            start,
            transition_transposed,
            emission,
            self.codes,
            self.ends,
            self.cells,
            self.scales,
            log_probabilities,
            self._get_unrolled_states(),
        )
        return log_probabilities + self.log_offsets

    def compute_expectations(
        self, parameters: HmmParameters, count_emissions: bool = True
    ) -> tuple[float, HmmParameters]:
        """Return the log likelihood and expected counts, and leave the posteriors in `cells`.

        Without `count_emissions`, the posteriors stand in for the emission counts.
        """
        log_probabilities = self.compute_log_likelihoods(parameters, store_alpha=True)
        check_nonzero_probability(log_probabilities, "sequence")
        _, transition, emission = _to_writable_arrays(*parameters)
        transition_counts = np.zeros(transition.shape)
        emission_counts = np.zeros(emission.shape if count_emissions else (0, 0))
        self._get_kernels().run_backward_pass(
            transition,
            emission,
            self.codes,
            self.ends,
            self.cells,
            self.scales,
            transition_counts,
            emission_counts,
            self._get_unrolled_states(),
        )
        starts = self.cells[self.sequence_starts].sum(axis=0)
        return float(log_probabilities.sum()), HmmParameters(
            starts,
            transition_counts * transition,
            emission_counts if count_emissions else self.cells,
        )

    def find_best_paths(self, parameters: HmmParameters) -> tuple[np.ndarray, np.ndarray]:
        """Return the concatenated most probable paths, and the log probability of each."""
        width = -(-len(parameters.start) // STATE_BLOCK_SIZE) * STATE_BLOCK_SIZE
        self._allocate_buffers(int(np.diff(self.ends, prepend=0).max()), width)
        path, log_probabilities = np.empty(len(self.codes), np.intp), np.empty(len(self.ends))
        start = _compute_padded_logs(parameters.start[None], 1, width)[0]
        transition_transposed = _compute_padded_logs(parameters.transition.T, width, width)
        emission = _compute_padded_logs(parameters.emission, len(parameters.emission), width)
        self._get_kernels().run_viterbi(
            start,
            transition_transposed,
            emission,
            self.codes,
            self.ends,
            self.cells,
            path,
            log_probabilities,
        )
        check_nonzero_probability(log_probabilities, "sequence")
        return path, log_probabilities + self.log_offsets

    @property
    def sequence_starts(self) -> np.ndarray:
        """The start offset of each non-empty sequence."""
        starts = np.concatenate([[0], self.ends[:-1]])
        return starts[starts < self.ends]

    def _get_unrolled_states(self) -> tuple[int, ...]:
        state_count = self.cells.shape[1]
        is_unrolled = state_count <= MAX_UNROLLED_STATES and len(self.codes) >= MIN_UNROLLED_LENGTH
        return (0,) * state_count if is_unrolled else ()

    def _get_kernels(self) -> ModuleType:
        return load_kernels(KERNEL_MODULE, len(self.codes) * self.cells.shape[1] ** 2)

    def _allocate_buffers(self, length: int, state_count: int) -> None:
        check_trellis_size(length, state_count)
        if self.cells.shape != (length, state_count):
            self.cells, self.scales = np.empty((length, state_count)), np.empty(length)


def check_trellis_size(length: int, state_count: int) -> None:
    if length * state_count > MAX_TRELLIS_SIZE:
        cause = (
            f"{length:,} symbols in {state_count:,} states exceed "
            f"the limit of {MAX_TRELLIS_SIZE:,} trellis entries"
        )
        raise LimitError(cause, fix="use fewer states, or less data at a time")


def _compute_padded_logs(table: np.ndarray, row_count: int, width: int) -> np.ndarray:
    log_probabilities = np.full((row_count, width), -np.inf)
    np.log(table, out=log_probabilities[: len(table), : table.shape[1]], where=table > 0)
    return log_probabilities


def _to_writable_arrays(*arrays: np.ndarray) -> list[np.ndarray]:
    """Return `arrays` as writable and C-contiguous, so each kernel compiles for one type only."""
    return [np.require(array, float, ["C", "W"]) for array in arrays]
