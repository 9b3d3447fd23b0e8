"""Estimate a network's probability tables: by smoothed counts, or by EM if values are missing."""

from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from symml.errors import LimitError
from symml.models.bayesian_network.inference import InferenceEngine
from symml.models.probability_tables import normalize_counts
from symml.progress import log_note, track_progress

MIN_INITIAL_PSEUDOCOUNT = 0.1  # a probability that starts at zero stays zero under EM
IMPUTATION_PSEUDOCOUNT = 0.5  # Jeffreys' prior
MIN_HELD_OUT_PSEUDOCOUNT = 1e-6  # keeps the loss finite for a case that is alone in its cell
MIN_LOG_PROBABILITY = -1e3  # replaces -inf, whose product with a zero count is NaN

type ParentLists = Sequence[Sequence[int]]
type PseudocountFunction = Callable[[np.ndarray], float]
"""Maps a table of counts to the pseudocount that is added to each of its cells."""


class DiscreteData(NamedTuple):
    """Encoded cases. `columns[v, i]` is the state of variable v in case i, or -1 if missing."""

    columns: np.ndarray
    cardinalities: np.ndarray
    weights: np.ndarray

    def select_rows(self, row_index: slice | np.ndarray) -> DiscreteData:
        return DiscreteData(self.columns[:, row_index], self.cardinalities, self.weights[row_index])

    def compute_cell_indices(self, family: Sequence[int]) -> np.ndarray:
        """Return each case's index in the flattened table of `family`; valid if it is complete."""
        cell_indices = np.zeros(len(self.weights), np.intp)
        for v in family:
            cell_indices *= self.cardinalities[v]
            cell_indices += self.columns[v]
        return cell_indices


def count_families(data: DiscreteData, parents: ParentLists) -> list[np.ndarray]:
    """Return each family's table of counts, over the cases in which all its values are present."""
    columns, cardinalities, weights = data
    has_missing = columns.min(axis=1, initial=0) < 0
    counts = []
    for v, parent_indices in enumerate(parents):
        family = [*parent_indices, v]
        is_complete = (
            (columns[family] >= 0).all(axis=0) if has_missing[family].any() else slice(None)
        )
        cell_indices = data.compute_cell_indices(family)[is_complete]
        shape = cardinalities[family].tolist()
        flat_counts = np.bincount(cell_indices, weights[is_complete], prod(shape))
        counts.append(flat_counts.reshape(shape).astype(float))
    return counts


def estimate_tables(
    counts: Sequence[np.ndarray], compute_pseudocount: PseudocountFunction
) -> list[np.ndarray]:
    return [normalize_counts(table + compute_pseudocount(table)) for table in counts]


class EmResult(NamedTuple):
    """`objective` is the penalized log likelihood per case, before the last iteration."""

    tables: list[np.ndarray]
    iteration_count: int
    objective: float = 0.0


def run_expectation_maximization(
    data: DiscreteData,
    parents: ParentLists,
    compute_pseudocount: PseudocountFunction,
    max_iter: int,
    tol: float,
) -> EmResult:
    """Estimate the tables from the complete families, and refine them if values are missing."""
    counts = count_families(data, parents)
    if data.columns.min(initial=0) < 0 and max_iter:
        tables = estimate_tables(
            counts, lambda table: max(compute_pseudocount(table), MIN_INITIAL_PSEUDOCOUNT)
        )
        try:
            return iterate_expectation_maximization(
                data, parents, tables, compute_pseudocount, max_iter, tol
            )
        except LimitError:
            log_note(
                "the network is too wide for EM, "
                "so each table is estimated from the rows that have all of its values"
            )
    return EmResult(estimate_tables(counts, compute_pseudocount), 1)


def iterate_expectation_maximization(
    data: DiscreteData,
    parents: ParentLists,
    tables: list[np.ndarray],
    compute_pseudocount: PseudocountFunction,
    max_iter: int,
    tol: float,
) -> EmResult:
    """Run EM from `tables`, until the gain per case is below `tol`."""
    has_missing = (data.columns < 0).any(axis=0)
    complete_counts = count_families(data.select_rows(~has_missing), parents)
    columns, _, weights = data.select_rows(has_missing)
    rows = np.ascontiguousarray(columns.T)
    previous_objective = -np.inf
    for iteration in track_progress(range(1, max_iter + 1), "running EM"):  # noqa: B007
        inference = InferenceEngine(parents, tables)
        expected_counts, log_likelihoods = inference.compute_expected_counts(rows, weights)
        with np.errstate(divide="ignore"):
            log_parameters = np.log(inference.tables).clip(MIN_LOG_PROBABILITY)
        constant_counts = np.concatenate(
            [(table + compute_pseudocount(table)).ravel() for table in complete_counts]
        )
        objective = (
            log_likelihoods @ weights + constant_counts @ log_parameters
        ) / data.weights.sum()
        counts = [
            observed + expectation.reshape(observed.shape)
            for observed, expectation in zip(complete_counts, expected_counts, strict=True)
        ]
        tables = estimate_tables(counts, compute_pseudocount)
        if objective - previous_objective < tol:
            break
        previous_objective = objective
    return EmResult(tables, iteration, objective)


def impute_most_probable(data: DiscreteData, parents: ParentLists) -> DiscreteData:
    """Return `data` with missing values imputed by each case's most probable explanation."""
    tables = estimate_tables(count_families(data, parents), lambda table: IMPUTATION_PSEUDOCOUNT)
    rows, _ = InferenceEngine(parents, tables).compute_mpe(np.ascontiguousarray(data.columns.T))
    return data._replace(columns=rows.T)


def compute_leave_one_out_losses(
    data: DiscreteData, parents: ParentLists, compute_pseudocount: PseudocountFunction
) -> np.ndarray:
    """Return each complete case's leave-one-out log loss on the target, the last variable."""
    columns, cardinalities, weights = data
    target = len(cardinalities) - 1
    held_out_weights = np.minimum(weights, 1)
    log_scores = np.zeros((len(weights), cardinalities[target]))
    held_out_correction = np.zeros(len(weights))
    for v, parent_indices in enumerate(parents):
        family = [*parent_indices, v]
        if target not in family:
            continue
        cell_indices = data.compute_cell_indices(family)
        shape = cardinalities[family]
        observed_counts = np.bincount(cell_indices, weights, shape.prod()).reshape(shape)
        pseudocount = max(compute_pseudocount(observed_counts), MIN_HELD_OUT_PSEUDOCOUNT)
        counts = observed_counts + pseudocount
        totals = counts.sum(axis=-1, keepdims=True)
        log_table_by_class = np.moveaxis(np.log(counts / totals), family.index(target), -1)
        configuration_indices = data.compute_cell_indices([u for u in family if u != target])
        log_scores += log_table_by_class.reshape(-1, cardinalities[target]).take(
            configuration_indices, axis=0
        )
        held_out_correction += np.log1p(-held_out_weights / counts.take(cell_indices))
        if v != target:  # the target's own total is the same for every class
            held_out_correction -= np.log1p(
                -held_out_weights / totals.take(cell_indices // cardinalities[v])
            )
    true_class_index = np.arange(len(weights)), columns[target]
    log_scores[true_class_index] += held_out_correction
    log_scores -= log_scores.max(axis=1, keepdims=True)
    return np.log(np.exp(log_scores).sum(axis=1)) - log_scores[true_class_index]
