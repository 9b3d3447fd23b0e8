"""The stages of fitting a scorecard: binning, search, a test against chance, and refinement."""

from functools import partial
from math import log
from typing import NamedTuple

import numpy as np

from symml.blas_threads import disable_blas_threads
from symml.data.table import Table
from symml.learners.scorecard.binning import BinnedTable
from symml.learners.scorecard.costs import CostModel
from symml.learners.scorecard.layout import DraftRule, build_draft_rules
from symml.learners.scorecard.losses import Fit, Loss
from symml.learners.scorecard.refinement import RuleRefiner
from symml.learners.scorecard.search import ScorecardSearch, SearchState
from symml.learners.scorecard.terms import TermEvaluator
from symml.preparation.duplicate_rows import count_few_distinct_rows

# A numeric target's variance is estimated too, and few rows per condition make it look too small.
MIN_ROWS_PER_CONDITION, PARAMETERS_PER_CONDITION = 8, 2
RETRY_COST_FACTOR = 2.5  # weak rules may make a model fail that would pass without them
MAX_COLUMNS_PER_ROW = 2
MAX_SEARCH_ROWS = 100_000
SAMPLE_SEED = 0x5C0DECA2D  # not a common seed, whose numbers may have generated a column
# Rules are kept only if their net gain exceeds this chi-square, plus 2 ln(columns), plus the second
# constant for each condition. Shuffled labels pass less than once in 100.
CHANCE_MARGIN, CHANCE_MARGIN_PER_CONDITION = 8.0, 4.0


class TrainingRows(NamedTuple):
    """Rows of positive weight. `targets` are 0 or 1, or standardised.

    `offsets` are the scores of the pinned rules, on the scale of the loss.
    """

    table: Table
    targets: np.ndarray
    weights: np.ndarray
    observation_counts: np.ndarray
    offsets: np.ndarray

    def select(self, indices: np.ndarray) -> TrainingRows:
        return TrainingRows(self.table[indices], *(array[indices] for array in self[1:]))


class SearchParameters(NamedTuple):
    """`directions` is +1 or -1 for each column whose effect must be monotonic."""

    loss_class: type[Loss]
    max_conditions: int
    max_rule_length: int
    simplicity: float
    directions: dict[int, int]


def fit_rules(rows: TrainingRows, parameters: SearchParameters) -> tuple[float, list[DraftRule]]:
    """Return the intercept and the rules of a scorecard, on the scale of the loss."""
    loss = _build_loss(rows, parameters)
    mean_score = 0.0
    rules: list[DraftRule] = []
    with disable_blas_threads():
        if rows.table.shape[1] and parameters.max_conditions and np.ptp(rows.targets):
            sample = _sample_rows(rows, parameters.loss_class)
            sample_loss = loss if sample is rows else _build_loss(sample, parameters)
            mean_score, rules = _search_rules(sample, sample_loss, parameters)
        return RuleRefiner(rows.table, loss, rules, mean_score).refine()


def _search_rules(
    rows: TrainingRows, loss: Loss, parameters: SearchParameters
) -> tuple[float, list[DraftRule]]:
    table = BinnedTable(rows.table, rows.targets, loss.weights)
    max_conditions = parameters.max_conditions
    if loss.is_numeric:
        affordable_count = float(loss.weights.sum()) / MIN_ROWS_PER_CONDITION
        max_conditions = min(max_conditions, max(round(affordable_count), 1))
    margin = CHANCE_MARGIN + 2 * log(len(table.columns))
    evaluator = TermEvaluator(table)
    build_costs = partial(CostModel, table, parameters.directions, loss.min_cost)
    costs = build_costs(parameters.simplicity)
    for is_retry in (False, True):
        search_costs = build_costs(RETRY_COST_FACTOR * parameters.simplicity) if is_retry else costs
        search = ScorecardSearch(
            evaluator, loss, search_costs, max_conditions, parameters.max_rule_length
        )
        state = search.run()
        scores = state.fit.coefficients.astype(np.float32) @ state.design
        term_costs = [costs.compute_term_cost(term) for term in state.terms[1:]]
        evidence = _compute_evidence(search.null_state.fit, state, scores, loss, sum(term_costs))
        if evidence >= margin or not parameters.simplicity:
            coefficients = state.fit.coefficients[1:].tolist()
            rules = build_draft_rules(table, state.terms[1:], coefficients, term_costs)
            return float(np.average(scores, weights=loss.weights)), rules
    return 0.0, []


def _compute_evidence(
    null_fit: Fit, state: SearchState, scores: np.ndarray, loss: Loss, cost: float
) -> float:
    """Return the chi-square by which the rules exceed their costs.

    A few outliers can give a numeric target any chi-square, so it is limited to that of the
    correlation between `scores` and the ranks of the targets, less any pinned points.
    """
    condition_count = sum(map(len, state.terms))
    gain = null_fit.deviance - state.fit.deviance
    net_gain = gain - cost - CHANCE_MARGIN_PER_CONDITION * condition_count
    if not loss.is_numeric or net_gain <= 0:
        return net_gain
    used_fraction = PARAMETERS_PER_CONDITION * condition_count / float(loss.weights.sum())
    net_gain -= used_fraction * gain
    _, value_indices = np.unique(loss.targets, return_inverse=True)
    value_weights = np.bincount(value_indices, loss.weights)
    ranks = (value_weights.cumsum() - value_weights / 2)[value_indices]
    covariances = np.cov(ranks, scores, aweights=loss.weights, ddof=0)
    squared_correlation = covariances[0, 1] ** 2 / covariances.diagonal().prod()
    return min(net_gain, -float(loss.weights.sum()) * log(max(1 - squared_correlation, 1e-9)))


def _build_loss(rows: TrainingRows, parameters: SearchParameters) -> Loss:
    """Return the loss, with weights divided by the factor by which they overstate the evidence.

    That is the ratio of the actual variance of the weighted mean target to the nominal one. With
    far more columns than distinct rows, some column fits any labels, so repeats are no evidence.
    """
    squares = np.square(rows.targets - np.average(rows.targets, weights=rows.weights))
    nominal = rows.weights @ squares
    actual = (rows.weights**2 / rows.observation_counts) @ squares
    weights = rows.weights * (nominal / actual if actual else 1)
    if distinct_count := count_few_distinct_rows(rows.table, MAX_COLUMNS_PER_ROW):
        weights *= min(distinct_count / weights.sum(), 1)
    return parameters.loss_class(
        *(array.astype(np.float32) for array in (rows.targets, weights, rows.offsets))
    )


def _sample_rows(rows: TrainingRows, loss_class: type[Loss]) -> TrainingRows:
    """Return about `MAX_SEARCH_ROWS` rows at most. A rare class keeps up to half of them."""
    row_count = len(rows.targets)
    if row_count <= MAX_SEARCH_ROWS:
        return rows
    probabilities = np.full(row_count, MAX_SEARCH_ROWS / row_count)
    if not loss_class.is_numeric:
        classes = rows.targets.astype(np.intp)
        probabilities = np.minimum(MAX_SEARCH_ROWS / 2 / np.bincount(classes), 1)[classes]
    indices = np.flatnonzero(np.random.default_rng(SAMPLE_SEED).random(row_count) < probabilities)
    sample = rows.select(indices)
    return sample._replace(weights=sample.weights / probabilities[indices])
