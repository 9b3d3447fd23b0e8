"""Decomposable scores of structures over complete data: each family is counted once."""

from copy import copy
from math import ceil, log, log2, prod

import numpy as np

from symml.errors import LimitError
from symml.learners.bayes.kernels import MAX_TABLE_SIZE, score_parent_toggles

BIC, BDEU = "bic", "bdeu"
WEIGHT_BITS = 60  # weights are fixed-point numbers, whose total must fit in an int64


class FamilyScorer:
    """Computes and caches BIC or BDeu family scores. `columns` has shape (n_variables, n_cases)."""

    def __init__(
        self,
        columns: np.ndarray,
        cardinalities: np.ndarray,
        weights: np.ndarray,
        scoring: str,
        equivalent_sample_size: float,
    ) -> None:
        columns = columns.astype(np.uint8 if cardinalities.max() <= 256 else np.uint32)
        self.columns, weights = _deduplicate_rows(columns, cardinalities, weights)
        self.cardinalities = cardinalities
        self.state_offsets = np.cumsum([0, *cardinalities])
        self.total_weight = float(weights.sum())
        self.weight_unit = 2.0 ** (ceil(log2(self.total_weight)) - WEIGHT_BITS)
        self.weights = np.rint(weights / self.weight_unit).astype(np.int64)
        self.penalty = log(max(weights.sum(), 2)) / 2 if scoring == BIC else 0.0
        self.equivalent_sample_size = float(equivalent_sample_size) if scoring == BDEU else 0.0
        state_counts, row_indices = zip(
            *map(_index_non_modal_rows, self.columns, cardinalities, strict=True), strict=True
        )
        self.row_offsets = np.concatenate([[0], *state_counts]).cumsum()
        self.row_indices = np.concatenate(row_indices).astype(np.uint32)
        counts = np.empty(2 * max(MAX_TABLE_SIZE, *cardinalities), np.int64)
        self.scratch = np.empty(len(weights), np.uint32), counts
        self.score_cache: dict[tuple[int, ...], np.ndarray] = {}

    def to_log_likelihood_scorer(self) -> FamilyScorer:
        """Return an unpenalized copy, in which an arc's gain measures its mutual information."""
        scorer = copy(self)
        scorer.penalty = scorer.equivalent_sample_size = 0.0
        scorer.score_cache = {}
        return scorer

    def score_toggles(self, child: int, parents: list[int]) -> np.ndarray:
        """Return the family's score with each variable toggled; index `child` has it unchanged."""
        family = (*parents, child)
        if family not in self.score_cache:
            if parents and prod(self.cardinalities[list(family)].tolist()) > MAX_TABLE_SIZE:
                cause = f"the required arcs make a table of over {MAX_TABLE_SIZE:,} probabilities"
                raise LimitError(cause, fix="require fewer parents for one variable")
            self.score_cache[family] = scores = np.empty(len(self.cardinalities))
            data = (
                self.columns,
                self.weights,
                self.cardinalities,
                self.state_offsets,
                self.row_offsets,
                self.row_indices,
            )
            score_parameters = self.penalty, self.equivalent_sample_size, self.weight_unit
            score_parent_toggles(np.array(family), *data, score_parameters, *self.scratch, scores)
        return self.score_cache[family]


def _deduplicate_rows(
    columns: np.ndarray, cardinalities: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct cases of `columns`, and the total weight of each."""
    keys, key_range = np.zeros(len(weights), np.int64), 1
    for column, cardinality in zip(columns, cardinalities.tolist(), strict=True):
        if key_range * cardinality >= 2**63:
            keys, key_range = np.unique(keys, return_inverse=True)[1], len(keys)
        keys = keys * cardinality + column
        key_range *= cardinality
    distinct_keys, inverse_indices = np.unique(keys, return_inverse=True)
    row_indices = np.empty(len(distinct_keys), np.intp)
    row_indices[inverse_indices] = np.arange(len(keys))
    return np.ascontiguousarray(columns[:, row_indices]), np.bincount(inverse_indices, weights)


def _index_non_modal_rows(column: np.ndarray, cardinality: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the state counts and the row indices sorted by state, omitting the modal state."""
    state_counts = np.bincount(column, minlength=cardinality)
    modal_state = state_counts.argmax()
    state_counts[modal_state] = 0
    row_indices = np.flatnonzero(column != modal_state)
    return state_counts, row_indices[np.argsort(column[row_indices], kind="stable")]
