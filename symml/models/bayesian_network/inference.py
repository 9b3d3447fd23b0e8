"""Exact inference: stores a network as flat arrays and runs the kernels on them."""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from symml.errors import LimitError
from symml.jit.interpreter import load_kernels
from symml.progress import track_progress

KERNEL_MODULE = "symml.models.bayesian_network.kernels"
JOINT, MARGINALS, EXPLANATION, COUNTS = range(4)
MAX_CLIQUE_ENTRIES = 2**26
MAX_JOINT_ENTRIES = MAX_CLIQUE_ENTRIES // 16
MAX_CLIQUE_WIDTH = 40  # variables in a clique; more could never fit in memory
INDEX_BLOCK_SIZE = 128  # table entries whose indices are computed together
NO_TARGETS = np.empty(0, np.int64)
UNIT_WEIGHT = np.ones(1)


class InferenceEngine:
    """Exact inference for `cases`: rows of int32 state indices, with -1 for unobserved.

    Each `compute_` method returns its result and the log probability of each case.
    """

    def __init__(self, parents: Sequence[Sequence[int]], tables: Sequence[np.ndarray]) -> None:
        self.cardinalities = np.array([table.shape[-1] for table in tables], np.int64)
        self.n_states = int(self.cardinalities.sum())
        self.family_offsets = np.cumsum(
            [0, *(len(parent_indices) + 1 for parent_indices in parents)]
        )
        self.family_members = np.array(
            [u for v, parent_indices in enumerate(parents) for u in (*parent_indices, v)], np.int64
        )
        self.table_offsets = np.cumsum([0, *(table.size for table in tables)])
        self.tables = np.concatenate(
            [(table / table.sum(axis=-1, keepdims=True)).ravel() for table in tables]
        )

    def compute_joint(
        self, cases: np.ndarray, targets: Sequence[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute the joint distribution of `targets` in C order. No case may observe a target."""
        target_indices = np.array(targets, np.int64)
        size = prod(map(self.cardinalities.item, targets))
        if size > MAX_JOINT_ENTRIES:
            fix = "ask for fewer variables at once, or for `marginals`"
            raise LimitError(f"this joint table would have {size:,} rows", fix=fix)
        return self._run_inference(cases, JOINT, np.empty((len(cases), size)), target_indices)

    def compute_marginals(self, cases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute the marginals of all variables, concatenated. Observed variables get zeros."""
        return self._run_inference(cases, MARGINALS, np.zeros((len(cases), self.n_states)))

    def compute_mpe(self, cases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute the most probable completion of each case."""
        states, log_probabilities = self._run_inference(cases, EXPLANATION, cases.astype(float))
        return states.astype(np.int32), log_probabilities

    def compute_expected_counts(
        self, cases: np.ndarray, weights: np.ndarray
    ) -> tuple[list, np.ndarray]:
        """Compute each table's flat counts, distributing missing values by their posterior."""
        counts, log_probabilities = np.zeros((1, len(self.tables))), np.empty(len(cases))
        for rows in _group_by_missing_pattern(cases):
            log_probabilities[rows] = self._propagate_evidence(
                cases[rows], weights[rows], COUNTS, counts, NO_TARGETS
            )
        return np.split(counts[0], self.table_offsets[1:-1]), log_probabilities

    def _run_inference(
        self, cases: np.ndarray, mode: int, out: np.ndarray, targets: np.ndarray = NO_TARGETS
    ) -> tuple[np.ndarray, np.ndarray]:
        if len(cases) == 1:
            return out, self._propagate_evidence(cases, UNIT_WEIGHT, mode, out, targets)
        log_probabilities = np.empty(len(cases))
        for rows in track_progress([*_group_by_missing_pattern(cases)], "inferring"):
            group_output = out[rows]
            log_probabilities[rows] = self._propagate_evidence(
                cases[rows], UNIT_WEIGHT, mode, group_output, targets
            )
            out[rows] = group_output
        return out, log_probabilities

    def _propagate_evidence(
        self,
        cases: np.ndarray,
        weights: np.ndarray,
        mode: int,
        out: np.ndarray,
        targets: np.ndarray,
    ) -> np.ndarray:
        scopes, links = self._plan_elimination(cases[0], targets, mode == JOINT)
        network_arrays = (
            self.cardinalities,
            self.family_offsets,
            self.family_members,
            self.table_offsets,
            self.tables,
        )
        size = links.item(0, len(scopes))  # the total number of clique entries
        log_probabilities = np.empty(len(cases))
        float_buffer = np.empty(2 * size + self.n_states)  # cliques, a message and marginals
        integer_buffer = np.empty(
            2 * len(self.cardinalities) + INDEX_BLOCK_SIZE + MAX_CLIQUE_WIDTH + 3, np.int64
        )
        kernels = load_kernels(
            KERNEL_MODULE, len(cases) * (5 * size + len(self.family_members)), is_exact=True
        )
        kernels.propagate_evidence(
            network_arrays,
            scopes,
            links,
            cases,
            weights,
            mode,
            float_buffer,
            integer_buffer,
            out,
            log_probabilities,
        )
        return log_probabilities

    def _plan_elimination(
        self, case: np.ndarray, targets: np.ndarray, prune: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        variable_count = len(case)
        kernels = load_kernels(KERNEL_MODULE, 50 * len(self.family_members), is_exact=True)
        scopes = np.empty((variable_count + 1, MAX_CLIQUE_WIDTH + 2), np.int64)
        links = np.empty((8, variable_count + MAX_CLIQUE_WIDTH), np.int64)
        graph = np.zeros((variable_count + 1, (variable_count + 63) // 64), np.uint64)
        costs = np.empty(variable_count)
        clique_count = kernels.plan_elimination(
            self.cardinalities, self.family_offsets, self.family_members, case, targets, prune,
            MAX_CLIQUE_ENTRIES, graph, costs, scopes, links,
        )  # fmt: skip
        if not clique_count:
            cause = (
                f"the network is too wide to answer exactly within {MAX_CLIQUE_ENTRIES:,} numbers"
            )
            fix = 'use likelihood weighting: `estimate X | ...`, or method="likelihood_weighting"'
            raise LimitError(cause, fix=fix)
        return scopes[:clique_count], links


def _group_by_missing_pattern(cases: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the indices of rows with the same missing variables, which share one plan."""
    if len(cases):
        missing_bits = np.packbits(cases < 0, axis=1)
        order = np.lexsort(missing_bits.T)
        changes = (missing_bits[order[1:]] != missing_bits[order[:-1]]).any(axis=1)
        yield from np.split(order, np.flatnonzero(changes) + 1)
