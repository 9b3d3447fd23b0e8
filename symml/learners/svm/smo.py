"""Sequential minimal optimisation, with the second-order choice of Fan, Chen and Lin (2005).

SMO runs on a working set of the largest violators, whose kernel matrix fits the processor's cache.
The other residuals are then updated by matrix products, so no cache of kernel rows is needed. Once
many rows satisfy the optimality conditions, the violators are solved recursively as a subproblem.

A row's coefficient is its Lagrange multiplier times its sign, and lies between its lower and upper
bounds. Its residual is its sign minus its decision value without the bias. At the optimum, no row
whose coefficient can increase has a larger residual than one whose coefficient can decrease.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symml.data.column_statistics import iter_row_blocks
from symml.jit.decorators import kernel, subkernel

WORKING_SET_SIZE = 1024
MAX_BLOCK_CELLS = 2**17
MAX_SUBPROBLEM_FRACTION = 0.7  # of the rows; with more violators, a working set is selected
INT64_MAX = 2**63 - 1

type GramFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A function that returns the block of the kernel matrix for two arrays of row indices."""


class SvmSolution(NamedTuple):
    coefficients: np.ndarray
    bias: float
    decisions: np.ndarray  # on the training rows
    has_converged: bool
    step_count: int
    linear_weights: np.ndarray | None = None  # for the linear kernel, the weight of each column


def solve_dual(
    gram: GramFunction,
    signs: np.ndarray,
    costs: np.ndarray,
    tol: float,
    max_steps: int,
) -> SvmSolution:
    """Solve the dual problem for labels `signs` in {-1, 1} and per-row penalties `costs`."""
    problem, row_indices = _DualProblem(gram, signs, costs, max_steps), np.arange(len(signs))
    problem.optimize_subset(row_indices, tol)
    up_residuals, down_residuals = problem.compute_feasible_residuals(row_indices)
    max_up_residual = up_residuals.max()
    min_down_residual = down_residuals.min()
    is_free = up_residuals == down_residuals
    bias = float(
        up_residuals[is_free].mean() if is_free.any() else (max_up_residual + min_down_residual) / 2
    )
    decisions, step_count = signs - problem.residuals + bias, max_steps - problem.remaining_steps
    return SvmSolution(
        problem.coefficients,
        bias,
        decisions,
        bool(max_up_residual - min_down_residual < tol),
        step_count,
    )


def compute_coefficient_bounds(
    signs: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper bound of each row's coefficient."""
    return np.minimum(signs * costs, 0), np.maximum(signs * costs, 0)


class _DualProblem:
    def __init__(
        self, gram: GramFunction, signs: np.ndarray, costs: np.ndarray, max_steps: int
    ) -> None:
        self.gram, self.remaining_steps = gram, max_steps
        self.lower_bounds, self.upper_bounds = compute_coefficient_bounds(signs, costs)
        self.coefficients, self.residuals = np.zeros(len(signs)), signs.copy()

    def compute_feasible_residuals(self, row_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the residuals of coefficients that can increase, and of those that can decrease.

        The other entries are -inf in the first array and inf in the second.
        """
        coefficients, residuals = self.coefficients[row_indices], self.residuals[row_indices]
        up_residuals = np.where(coefficients < self.upper_bounds[row_indices], residuals, -np.inf)
        down_residuals = np.where(coefficients > self.lower_bounds[row_indices], residuals, np.inf)
        return up_residuals, down_residuals

    def optimize_subset(self, row_indices: np.ndarray, tol: float) -> None:
        """Optimise the coefficients of `row_indices`, and update only their residuals."""
        if len(row_indices) <= WORKING_SET_SIZE:
            return self._optimize_working_set(row_indices, tol)
        working_set = row_indices[:0]
        while self.remaining_steps > 0:
            up_residuals, down_residuals = self.compute_feasible_residuals(row_indices)
            max_up_residual, min_down_residual = up_residuals.max(), down_residuals.min()
            if not max_up_residual - min_down_residual >= tol:
                break
            violators = np.flatnonzero(
                (up_residuals >= min_down_residual) | (down_residuals <= max_up_residual)
            )
            if len(violators) <= max(WORKING_SET_SIZE, MAX_SUBPROBLEM_FRACTION * len(row_indices)):
                working_set = violators
                inner_tolerance = max(tol / 2, (max_up_residual - min_down_residual) / 100)
            else:
                working_set = _select_working_set(
                    up_residuals,
                    down_residuals,
                    working_set[(up_residuals == down_residuals)[working_set]],
                )
                inner_tolerance = max(tol / 2, (max_up_residual - min_down_residual) / 10)
            previous_coefficients = self.coefficients[row_indices[working_set]]
            self.optimize_subset(row_indices[working_set], inner_tolerance)
            self._update_residuals(
                np.delete(row_indices, working_set), row_indices[working_set], previous_coefficients
            )
        return None

    def _update_residuals(
        self, other_indices: np.ndarray, row_indices: np.ndarray, previous_coefficients: np.ndarray
    ) -> None:
        deltas = self.coefficients[row_indices] - previous_coefficients
        changed_indices, deltas = row_indices[deltas != 0], deltas[deltas != 0]
        for changed_block in iter_row_blocks(len(changed_indices), 1, WORKING_SET_SIZE // 2):
            for tile in iter_row_blocks(
                len(other_indices), len(changed_indices[changed_block]), MAX_BLOCK_CELLS
            ):
                block = self.gram(changed_indices[changed_block], other_indices[tile])
                self.residuals[other_indices[tile]] -= (
                    deltas[changed_block].astype(block.dtype) @ block
                )

    def _optimize_working_set(self, row_indices: np.ndarray, tol: float) -> None:
        block = self.gram(row_indices, row_indices)
        coefficients = self.coefficients[row_indices]
        residuals = self.residuals[row_indices]
        coefficient_bounds = (self.lower_bounds[row_indices], self.upper_bounds[row_indices])
        diagonal = block.diagonal().astype(float)
        self.remaining_steps -= 1 + _run_smo(
            block, diagonal, coefficients, residuals, *coefficient_bounds, tol, self.remaining_steps
        )
        self.coefficients[row_indices], self.residuals[row_indices] = coefficients, residuals


def _select_working_set(
    up_residuals: np.ndarray, down_residuals: np.ndarray, free_indices: np.ndarray
) -> np.ndarray:
    """Return the largest violators on each side, plus `free_indices` to prevent oscillation."""
    retained_indices = free_indices[: WORKING_SET_SIZE // 2]
    count_per_side = (WORKING_SET_SIZE - len(retained_indices)) // 2
    violators = np.union1d(
        np.argpartition(-up_residuals, count_per_side)[:count_per_side],
        np.argpartition(down_residuals, count_per_side)[:count_per_side],
    )
    return np.concatenate(
        [np.setdiff1d(violators, retained_indices, assume_unique=True), retained_indices]
    )


@kernel
def _run_smo(
    gram: np.ndarray, diagonal: np.ndarray, coefficients: np.ndarray, residuals: np.ndarray,
    lower_bounds: np.ndarray, upper_bounds: np.ndarray, tol: float, max_steps: int,
) -> int:  # fmt: skip
    """Update one pair per step until every violation is below `tol`, and return the step count."""
    n, scores = len(gram), np.empty(len(gram))
    for step_count in range(max_steps):
        for k in range(n):
            scores[k] = residuals[k] if coefficients[k] < upper_bounds[k] else -np.inf
        i, violator_count = _find_argmax(scores), 0
        max_up_residual, diagonal_i, row_i = scores[i], diagonal[i], gram[i]
        for k in range(n):
            violation = (
                max(max_up_residual - residuals[k], 0.0)
                if coefficients[k] > lower_bounds[k]
                else 0.0
            )
            scores[k] = violation * violation / max(diagonal_i + diagonal[k] - 2 * row_i[k], 1e-12)
            violator_count += violation >= tol
        if not violator_count:
            return step_count
        j = _find_argmax(scores)
        max_increase = upper_bounds[i] - coefficients[i]
        max_decrease = coefficients[j] - lower_bounds[j]
        step = min(
            (max_up_residual - residuals[j]) / max(diagonal_i + diagonal[j] - 2 * row_i[j], 1e-12),
            min(max_increase, max_decrease),
        )
        coefficients[i] = upper_bounds[i] if step == max_increase else coefficients[i] + step
        coefficients[j] = lower_bounds[j] if step == max_decrease else coefficients[j] - step
        row_j = gram[j]
        for k in range(n):
            residuals[k] -= step * (np.float64(row_i[k]) - row_j[k])
    return max_steps


@subkernel
def _find_argmax(scores: np.ndarray) -> int:
    """Return the first index of the maximum. Unlike floats, integer comparisons vectorise."""
    bits, maximum = scores.view(np.int64), -INT64_MAX
    for k in range(len(bits)):
        maximum = max(maximum, bits[k] ^ (INT64_MAX if bits[k] < 0 else 0))
    maximum ^= INT64_MAX if maximum < 0 else 0
    for k in range(len(bits)):
        if bits[k] == maximum:
            return k
    return 0
