"""The linear SVM for many rows of few columns, by the method of multipliers with Newton steps.

It reaches the optimum that SMO does, hinge loss and free bias included, in a few dozen passes over
the data. Each outer iteration smooths the hinge around the current multipliers, less each time.
"""

import numpy as np

from symml.learners.svm.kernel_functions import FeatureMatrix, compute_squared_norms, to_dense
from symml.learners.svm.smo import SvmSolution, compute_coefficient_bounds

MAX_COLUMNS = 1000
MAX_OUTER_ITERATIONS = 60
MAX_NEWTON_STEPS = 50
MAX_BISECTION_STEPS = 60


def solve_linear_svm(
    X: FeatureMatrix, signs: np.ndarray, costs: np.ndarray, tol: float
) -> SvmSolution:
    lower_bounds, upper_bounds = compute_coefficient_bounds(signs, costs)
    weights, coefficients, residuals = np.zeros(X.shape[1] + 1), np.zeros(len(signs)), signs.copy()
    penalty = costs.mean() / max(1.0, costs.mean() * compute_squared_norms(X[:1000]).mean()) ** 0.5
    violation, step_count = 1.0, 0
    for _ in range(MAX_OUTER_ITERATIONS):
        for _ in range(MAX_NEWTON_STEPS):
            unclipped = coefficients + penalty * residuals
            clipped = unclipped.clip(lower_bounds, upper_bounds)
            negative_gradient = np.append(clipped @ X - weights[:-1], clipped.sum())
            step = _compute_newton_direction(
                X[np.flatnonzero(clipped == unclipped)], negative_gradient, penalty
            )
            decision_change = X @ step[:-1] + step[-1]
            step_length = _search_step_length(
                weights, step, decision_change, unclipped, lower_bounds, upper_bounds, penalty
            )
            step_count += 1
            weights += step_length * step
            residuals -= step_length * decision_change
            if is_inner_converged := np.abs(decision_change).max() < max(tol, violation / 3) / 3:
                break
        updated = (coefficients + penalty * residuals).clip(lower_bounds, upper_bounds)
        violation, coefficients = np.abs(updated - coefficients).max() / penalty, updated
        if converged := bool(is_inner_converged and violation < tol):
            break
        penalty *= 4 if is_inner_converged else 1
    linear_weights, bias = weights[:-1], float(weights[-1])
    return SvmSolution(coefficients, bias, signs - residuals, converged, step_count, linear_weights)


def _compute_newton_direction(
    margin_rows: FeatureMatrix, negative_gradient: np.ndarray, penalty: float
) -> np.ndarray:
    """Return the Newton step. Only `margin_rows` add curvature, and the bias is eliminated."""
    row_count = margin_rows.shape[0] or 1
    mean = margin_rows.sum(axis=0) / row_count
    right_hand_side = negative_gradient[:-1] - mean * negative_gradient[-1]
    scatter = to_dense(margin_rows.T @ margin_rows) - row_count * np.outer(mean, mean)
    ridge = 1 + 1e-13 * penalty * np.abs(scatter.diagonal())  # rounding must not cancel it
    step = np.linalg.solve(np.diag(ridge) + penalty * scatter, right_hand_side)
    return np.append(step, negative_gradient[-1] / (penalty * row_count) - mean @ step)


def _search_step_length(
    weights: np.ndarray, step: np.ndarray, decision_change: np.ndarray, unclipped: np.ndarray,
    lower_bounds: np.ndarray, upper_bounds: np.ndarray, penalty: float,
) -> float:  # fmt: skip
    """Return a step length in (0, 1]: 1, or an approximate minimiser found by bisection."""
    start = unclipped.clip(lower_bounds, upper_bounds)
    end = (unclipped - penalty * decision_change).clip(lower_bounds, upper_bounds)
    initial_slope = weights[:-1] @ step[:-1] - start @ decision_change
    curvature = step[:-1] @ step[:-1]
    changing_indices = np.flatnonzero(start != end)
    unclipped, decision_change, lower_bounds, upper_bounds, start = (
        array[changing_indices]
        for array in (unclipped, decision_change, lower_bounds, upper_bounds, start)
    )
    step_length, min_length, max_length = 1.0, 0.0, 1.0
    for _ in range(MAX_BISECTION_STEPS):
        clipped = (unclipped - step_length * penalty * decision_change).clip(
            lower_bounds, upper_bounds
        )
        slope = initial_slope + step_length * curvature - (clipped - start) @ decision_change
        if abs(slope) <= abs(initial_slope) / 10 or (slope < 0 and step_length == 1):
            break
        if slope < 0:
            min_length = step_length
        else:
            max_length = step_length
        step_length = (min_length + max_length) / 2
    return step_length
