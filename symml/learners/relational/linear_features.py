"""Weighted sums of two numeric variables, such as `Logp - 2 * Lumo`.

If one variable compensates for another, a threshold on their sum replaces many axis-parallel rules.
Fisher's discriminant selects the pairs, and logistic regression fits the weights of each pair.
"""

from collections.abc import Iterator
from math import floor, log10

import numpy as np

from symml.learners.relational.argument_types import MAX_ENUMERATION_SIZE
from symml.learners.relational.beam_search import WeightedExamples
from symml.learners.relational.binding_table import BindingTable, VariableColumn
from symml.logic.schema import normalize_number
from symml.logic.terms import Struct, Term

MAX_LINEAR_FEATURES = 2  # for one set of examples
MIN_F_STATISTIC = 10
"""The F statistic by which a pair must improve on its better variable alone."""
MAX_SQUARED_CORRELATION = 0.999  # nearer to 1, a pair's Mahalanobis distance divides by about 0
NEWTON_STEPS = 12
RIDGE_PENALTY = 0.01  # keeps the weights finite on separable classes
WEIGHT_DIGITS = 2  # significant digits of the weight that the clause shows
SUM_DIGITS = 12  # significant digits of a sum, so that rounding errors do not become thresholds


def iter_linear_features(
    root_table: BindingTable, examples: WeightedExamples, values_by_id: np.ndarray
) -> Iterator[tuple[Term, int, np.ndarray]]:
    """Yield the term, dependency mask and values of the sums that best separate the classes."""
    columns = [
        column
        for column in root_table.columns
        if column.argument.is_numeric and column.argument.distinct_count > MAX_ENUMERATION_SIZE
    ]
    if (
        len(columns) < 2
        or min(examples.is_positive.sum(), examples.is_negative.sum()) < MAX_ENUMERATION_SIZE
    ):
        return
    values = values_by_id[np.array([root_table.get_column_values(column) for column in columns])]
    for pair in _find_discriminant_pairs(
        values[:, examples.is_positive], values[:, examples.is_negative]
    ):
        has_values = (examples.is_positive | examples.is_negative) & ~np.isnan(values[pair]).any(
            axis=0
        )
        if (
            has_values.sum() < MAX_ENUMERATION_SIZE
            or not values[pair][:, has_values].std(axis=1).all()
        ):
            continue
        weights = _fit_logistic_weights(
            values[pair][:, has_values], examples.is_positive[has_values]
        )
        if weights.all():
            smaller_index, larger_index = np.argsort(abs(weights))
            weight_ratio = float(
                f"{weights[larger_index] / weights[smaller_index]:.{WEIGHT_DIGITS}g}"
            )
            first_column = columns[int(pair[smaller_index])]
            second_column = columns[int(pair[larger_index])]
            feature_values = values[pair[smaller_index]] + weight_ratio * values[pair[larger_index]]
            decimal_places = (
                SUM_DIGITS - 1 - floor(log10(np.nanmax(abs(feature_values), initial=1e-9)))
            )
            yield (
                _build_sum_term(first_column, weight_ratio, second_column),
                first_column.dependency_mask | second_column.dependency_mask,
                feature_values.round(decimal_places),
            )


def _find_discriminant_pairs(
    positive_values: np.ndarray, negative_values: np.ndarray
) -> np.ndarray:
    """Return the pairs of row indices with the largest Mahalanobis distance between class means."""
    p, n = positive_values.shape[1], negative_values.shape[1]
    with np.errstate(all="ignore"):
        means = [
            np.nansum(class_values, axis=1) / np.isfinite(class_values).sum(axis=1)
            for class_values in (positive_values, negative_values)
        ]
        centered_values = np.nan_to_num(
            np.hstack([positive_values - means[0][:, None], negative_values - means[1][:, None]])
        )
        mean_difference = (means[0] - means[1]) / centered_values.std(axis=1)
        correlation = np.corrcoef(centered_values)
        pair_distance = (
            np.add.outer(mean_difference**2, mean_difference**2)
            - 2 * correlation * np.outer(mean_difference, mean_difference)
        ) / (1 - correlation**2)
        single_distance = np.maximum.outer(mean_difference**2, mean_difference**2)
        f_statistic = (
            p * n * (pair_distance - single_distance) / (p + n + p * n / (p + n) * single_distance)
        )
    is_significant = np.triu(
        (f_statistic > MIN_F_STATISTIC) & (correlation**2 < MAX_SQUARED_CORRELATION)
    )
    return np.argwhere(is_significant)[
        np.argsort(-pair_distance[is_significant], kind="stable")[:MAX_LINEAR_FEATURES]
    ]


def _fit_logistic_weights(values: np.ndarray, y_true: np.ndarray) -> np.ndarray:
    """Return the logistic regression weight of each row of `values`, by Newton's method."""
    scale = values.std(axis=1)
    X = np.column_stack([(values.T - values.mean(axis=1)) / scale, np.ones(len(y_true))])
    weights = np.zeros(X.shape[1])
    for _ in range(NEWTON_STEPS):
        probabilities = (1 + np.tanh(X @ weights / 2)) / 2
        hessian = (X.T * probabilities * (1 - probabilities)) @ X + RIDGE_PENALTY * np.eye(
            len(weights)
        )
        weights += np.linalg.solve(
            hessian, X.T @ (y_true - probabilities) - RIDGE_PENALTY * weights
        )
    return weights[:-1] / scale


def _build_sum_term(
    first_column: VariableColumn, weight: float, second_column: VariableColumn
) -> Term:
    scaled_term = Struct("*", (normalize_number(abs(weight)), second_column.variable))
    operator = "+" if weight > 0 else "-"
    return Struct(
        operator,
        (first_column.variable, second_column.variable if abs(weight) == 1 else scaled_term),
    )
