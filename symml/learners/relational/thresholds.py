"""Thresholds on numbers and dates: the quantiles that the search tries, and their refinement."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from symml.learners.bitsets import unpack_bits
from symml.learners.relational.background import DATE_ATTRIBUTE
from symml.learners.relational.beam_search import WeightedExamples
from symml.learners.relational.binding_table import BindingTest
from symml.learners.relational.subgoals import Subgoal, SubgoalStore
from symml.logic.clauses import Compare
from symml.logic.schema import normalize_number
from symml.logic.terms import Term, Var
from symml.preparation.thresholds import compute_short_thresholds

MAX_THRESHOLDS = 16  # quantiles that the search tries; a selected threshold is then refined
GAIN_DECIMALS, GAIN_TOLERANCE = 6, 1e-6  # gains that agree to this precision are tied


def iter_threshold_tests(
    term: Term, values: np.ndarray, start_rows: np.ndarray, is_date: bool = False
) -> Iterator[tuple[Compare, np.ndarray]]:
    """Yield threshold tests on `term`, each with the mask of rows that pass it.

    Thresholds lie at quantiles of `values` and of each example's maximum or minimum, which
    determines whether any of the example's rows passes.
    """
    distinct_values = np.unique(values[~np.isnan(values)])
    cut_points = compute_short_thresholds(distinct_values[:-1], distinct_values[1:], is_date)
    if len(cut_points) < 2:
        return
    for operator, extremum in ((">", np.fmax), ("<=", np.fmin)):
        cut_indices = np.arange(len(cut_points))
        if len(cut_points) > MAX_THRESHOLDS:
            quantile_levels = np.arange(1, MAX_THRESHOLDS) / MAX_THRESHOLDS
            quantiles = _compute_quantiles(extremum.reduceat(values, start_rows), quantile_levels)
            quantiles = np.append(quantiles, _compute_quantiles(values, quantile_levels[1::2]))
            cut_indices = np.unique(
                np.searchsorted(distinct_values, quantiles).clip(0, len(cut_points) - 1)
            )
        yield from (
            build_threshold_test(operator, term, cut_point, values, is_date)
            for cut_point in cut_points[cut_indices].tolist()
        )


def build_threshold_test(
    operator: str, term: Term, cut_point: float, values: np.ndarray, is_date: bool
) -> tuple[Compare, np.ndarray]:
    """Return the comparison of `term` with `cut_point`, and a mask of the `values` that pass."""
    constant = DATE_ATTRIBUTE.decode(cut_point) if is_date else normalize_number(cut_point)
    is_satisfied = values > cut_point if operator == ">" else values <= cut_point
    return Compare(operator, term, constant), is_satisfied


def _compute_quantiles(values: np.ndarray, quantile_levels: np.ndarray) -> np.ndarray:
    sorted_values = np.sort(values[~np.isnan(values)])
    return sorted_values[(quantile_levels * len(sorted_values)).astype(int)]


def refine_thresholds(
    subgoal_indices: tuple[int, ...],
    examples: WeightedExamples,
    subgoals: SubgoalStore,
    values_by_id: np.ndarray,
) -> tuple[int, ...]:
    """Return `subgoal_indices` with each threshold in turn moved to its best midpoint."""
    refined_indices = list(subgoal_indices)
    for k in range(len(refined_indices)):
        other_coverage = subgoals.compute_coverage(
            (*refined_indices[:k], *refined_indices[k + 1 :])
        )
        covered_examples = examples.restrict_to(
            unpack_bits(other_coverage, len(examples.is_positive))
        )
        for test_index in subgoals[refined_indices[k]].test_indices:
            subgoal = subgoals[refined_indices[k]]
            refinement = _find_best_threshold(subgoal, test_index, covered_examples, values_by_id)
            if refinement is not None:
                new_test_index = subgoal.table.add_test(*refinement)
                test_indices = tuple(
                    new_test_index if other_index == test_index else other_index
                    for other_index in subgoal.test_indices
                )
                refined_indices[k] = subgoals.add_subgoal(
                    subgoal.table, test_indices, subgoal.count_bound, allow_duplicate=True
                )
    return tuple(refined_indices)


def _find_best_threshold(
    subgoal: Subgoal, test_index: int, examples: WeightedExamples, values_by_id: np.ndarray
) -> tuple[BindingTest, np.ndarray] | None:
    """Return the test with a better threshold and its row mask, or None if there is none.

    Ties go to the widest margin between adjacent values.
    """
    table = subgoal.table
    literal = subgoal.table.tests[test_index].literal
    if not isinstance(literal, Compare) or literal.op not in (">", "<="):
        return None
    if isinstance(literal.right, Var):
        return None
    sign = 1 if literal.op == ">" else -1
    is_date = isinstance(literal.right, str)
    current_threshold = (
        DATE_ATTRIBUTE.encode(str(literal.right)) if is_date else cast("float", literal.right)
    )
    values = sign * table.get_numeric_values(literal.left, values_by_id)
    is_candidate_row = table.evaluate_tests(
        [other_index for other_index in subgoal.test_indices if other_index != test_index]
    ) & ~np.isnan(values)
    if abs(subgoal.count_bound) > 1:
        is_candidate_row &= unpack_bits(table.joined_rows, len(is_candidate_row))
    example_values = _find_kth_largest(
        values[is_candidate_row],
        table.example_indices[is_candidate_row],
        abs(subgoal.count_bound),
        len(examples.is_positive),
    )
    has_value = (examples.is_positive | examples.is_negative) & ~np.isnan(example_values)
    distinct_values, inverse_indices = np.unique(example_values[has_value], return_inverse=True)
    if len(distinct_values) < 2:
        return None
    positive_weight, negative_weight = examples.class_weights
    signed_weights = np.where(examples.is_positive, positive_weight, -negative_weight)
    signed_weights = np.sign(subgoal.count_bound) * signed_weights[has_value]
    value_weights = np.bincount(inverse_indices, signed_weights)
    suffix_sums = np.cumsum(value_weights[::-1])[::-1]
    gains = suffix_sums[1:].round(GAIN_DECIMALS)
    current_gain = signed_weights[example_values[has_value] > sign * current_threshold].sum()
    best_index = np.lexsort([np.diff(distinct_values), gains])[-1]
    low, high = np.sort(sign * distinct_values[best_index : best_index + 2])[:, None]
    cut_point = float(compute_short_thresholds(low, high, is_date)[0])
    if cut_point == current_threshold or gains[best_index] <= current_gain - GAIN_TOLERANCE:
        return None
    new_literal, is_satisfied = build_threshold_test(
        literal.op, literal.left, cut_point, sign * values, is_date
    )
    return table.tests[test_index]._replace(literal=new_literal), is_satisfied


def _find_kth_largest(
    values: np.ndarray, example_indices: np.ndarray, k: int, example_count: int
) -> np.ndarray:
    """Return each example's `k`th largest value, or NaN if it has fewer than `k`."""
    order = np.lexsort([-values, example_indices])
    row_counts = np.bincount(example_indices, minlength=example_count)
    sorted_indices = np.where(row_counts >= k, np.cumsum(row_counts) - row_counts + k - 1, -1)
    return np.append(values[order], np.nan)[sorted_indices]
