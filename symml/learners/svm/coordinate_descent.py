"""The linear SVM for high-dimensional data, by dual coordinate descent (Hsieh et al., 2008).

The paper regularises the bias like a weight. Here each pass penalises only its change in the bias.
"""

import numpy as np
lazy from scipy.sparse import csr_array

from symml.jit.decorators import kernel
from symml.learners.svm.kernel_functions import FeatureMatrix, compute_squared_norms
from symml.learners.svm.smo import SvmSolution, compute_coefficient_bounds

MAX_PASSES = 1000  # counted in full passes; shrinking makes most passes much shorter


def solve_linear_svm(
    X: FeatureMatrix, signs: np.ndarray, costs: np.ndarray, tol: float
) -> SvmSolution:
    X = csr_array(X)
    lower_bounds, upper_bounds = compute_coefficient_bounds(signs, costs)
    norms = compute_squared_norms(X)
    problem_arrays = (
        X.data,
        X.indices.astype(np.uint32),
        X.indptr.astype(np.int64),
        norms,
        signs,
        lower_bounds,
        upper_bounds,
    )
    weights, coefficients, bias = np.zeros(X.shape[1]), np.zeros(len(signs)), 0.0
    active, rng = np.arange(len(signs)), np.random.default_rng(0)
    shrinking_threshold, step_count, bias_penalty = np.inf, 0, (norms.mean() or 1) / 10
    while step_count < MAX_PASSES * max(len(signs), 10_000):
        is_full_pass = len(active) == len(signs)
        step_count += len(active) + 100
        rng.shuffle(active)
        active_count, max_violation, bias = _run_pass(
            active,
            *problem_arrays,
            coefficients,
            weights,
            coefficients.sum(),
            bias,
            bias_penalty,
            shrinking_threshold,
        )
        if is_full_pass:
            inner_tolerance = max(tol / 2, max_violation / 10)
        if converged := bool(is_full_pass and max_violation < tol):
            break
        if max_violation < inner_tolerance or not active_count:
            active = np.arange(len(signs))
        else:
            active = active[:active_count]
        shrinking_threshold = max_violation
    return SvmSolution(coefficients, bias, X @ weights + bias, converged, step_count, weights)


@kernel(fastmath={"reassoc", "contract"}, _nrt=False)
def _run_pass(
    active: np.ndarray, values: np.ndarray, columns: np.ndarray, indptr: np.ndarray,
    norms: np.ndarray, signs: np.ndarray, lower_bounds: np.ndarray, upper_bounds: np.ndarray,
    coefficients: np.ndarray, weights: np.ndarray, coefficient_sum: float, bias: float,
    bias_penalty: float, shrinking_threshold: float,
) -> tuple[int, float, float]:  # fmt: skip
    """Optimise each active coefficient, and return the active count, maximum violation and bias.

    A row leaves `active` if it stays at a bound and its residual exceeds `shrinking_threshold`.
    """
    active_count, max_violation = 0, 0.0
    for i in active:
        residual = signs[i] - bias - bias_penalty * coefficient_sum
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            residual -= values[k] * weights[columns[k]]
        new_coefficient = min(
            max(coefficients[i] + residual / (norms[i] + bias_penalty), lower_bounds[i]),
            upper_bounds[i],
        )
        delta, coefficients[i] = new_coefficient - coefficients[i], new_coefficient
        if delta:
            max_violation = max(max_violation, abs(residual))
            coefficient_sum = coefficient_sum + delta
            for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                weights[columns[k]] += delta * values[k]
        if delta or abs(residual) <= shrinking_threshold:
            active[active_count], active_count = i, active_count + 1
    return (
        active_count,
        max(max_violation, abs(bias_penalty * coefficient_sum)),
        bias + bias_penalty * coefficient_sum,
    )
