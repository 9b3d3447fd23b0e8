"""The objective of the scorecard search for each type of target, in units of chi-square."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from symml.learners.scorecard.row_blocks import GRAM_STEPS, compute_moments, sum_row_blocks

MAX_NEWTON_STEPS = 25
LOSS_STEPS = 15  # the approximate work of evaluating a loss on one row
NEWTON_TOLERANCE = 0.05  # of deviance
STEP_FRACTIONS = [2.0**-k for k in range(10)]
# The ridge is weak, because a strong one rewards splitting a large effect among several rules.
LOGISTIC_RIDGE, SQUARED_RIDGE = 0.3, 1.0
HUBER_LOG_ODDS = 2.0
LOGISTIC_ENTRY_RIDGE = 0.7
SQUARED_ENTRY_RIDGE = 45.0
FULL_RIDGE_ROWS = 1000  # fewer rows weaken both ridges, which would hide even an exact line
MIN_SUPPORT_ROWS = 8
MIN_SUPPORT_FRACTION = 0.008  # applies if it is fewer rows
INTERCEPT_RIDGE = 1e-6
LOGISTIC_MIN_COST = 0.002  # per row of the smaller class
SQUARED_MIN_COST = 0.001  # per row
MIN_VARIANCE_FRACTION = 1e-3  # errors below this fraction of the variance are not worth a rule


class Fit(NamedTuple):
    """The coefficients of a design, intercept first, and the loss around them.

    `gradients` (of the log-likelihood) and `hessians` have one entry per row. `deviance` includes
    the ridge penalty. Its strength is `penalties` for each coefficient, and `ridge` for a new one.
    `precision` is the inverse of the coefficients' covariance matrix.
    """

    coefficients: np.ndarray
    deviance: float
    gradients: np.ndarray
    hessians: np.ndarray
    penalties: np.ndarray
    ridge: float
    precision: np.ndarray


class Loss(Protocol):
    """A likelihood of `targets`. The `weights` sum to the number of independent observations."""

    is_numeric: ClassVar[bool]
    targets: np.ndarray
    weights: np.ndarray
    min_cost: float  # of a condition, so that more rows do not justify rules of negligible effect
    entry_ridge: float  # is added when a new term is assessed, and discounts one of few rows
    min_support: float  # the least sum of squares of a term about its mean, in rows

    def __init__(self, targets: np.ndarray, weights: np.ndarray, offsets: np.ndarray) -> None: ...

    def fit(self, design: np.ndarray, start: np.ndarray, shrinkage: np.ndarray | float = 0) -> Fit:
        """Fit `design`, of shape (term_count, row_count), whose first row is all ones.

        `shrinkage` is added to the ridge penalty of each coefficient.
        """

    def compute_row_deviances(self, scores: np.ndarray, rows: np.ndarray, fit: Fit) -> np.ndarray:
        """Return the deviance of each of `rows`, if it had its entry of `scores`."""


def _sum_design_blocks(
    function: Callable[[slice], tuple[np.ndarray, ...]], design: np.ndarray
) -> tuple[np.ndarray, ...]:
    return sum_row_blocks(function, design.shape[1], LOSS_STEPS + GRAM_STEPS * len(design))


def _build_penalties(term_count: int, ridge: float) -> np.ndarray:
    """Return the ridge penalty of each coefficient. The intercept's is negligible."""
    penalties = np.full(term_count, ridge)
    penalties[0] *= INTERCEPT_RIDGE
    return penalties


class LogisticLoss:
    """The Bernoulli likelihood of 0/1 `targets`, whose log odds include the fixed `offsets`."""

    is_numeric: ClassVar[bool] = False

    def __init__(self, targets: np.ndarray, weights: np.ndarray, offsets: np.ndarray) -> None:
        self.entry_ridge = LOGISTIC_ENTRY_RIDGE
        self.min_support = 0.0
        self.min_cost = LOGISTIC_MIN_COST * float(min(weights @ targets, weights @ (1 - targets)))
        self.targets = targets
        self.weights = weights
        self.offsets = offsets

    def fit(self, design: np.ndarray, start: np.ndarray, shrinkage: np.ndarray | float = 0) -> Fit:
        """Run Newton's method from `start`, halving any step that raises the deviance."""
        fit, slope = self._evaluate(design, start, shrinkage)
        for _ in range(MAX_NEWTON_STEPS):
            step = np.linalg.solve(fit.precision, slope)
            if step @ slope < NEWTON_TOLERANCE:
                break
            for fraction in STEP_FRACTIONS:
                coefficients = fit.coefficients + fraction * step
                trial, slope = self._evaluate(design, coefficients, shrinkage)
                if trial.deviance <= fit.deviance:
                    break
            else:
                break
            fit = trial
        return fit

    def compute_row_deviances(self, scores: np.ndarray, rows: np.ndarray, fit: Fit) -> np.ndarray:
        log_odds = scores + self.offsets[rows]
        return 2 * self.weights[rows] * (np.logaddexp(0, log_odds) - self.targets[rows] * log_odds)

    def _evaluate(
        self, design: np.ndarray, coefficients: np.ndarray, shrinkage: np.ndarray | float
    ) -> tuple[Fit, np.ndarray]:
        """Return the fit at `coefficients`, and the gradient of its log-likelihood in them.

        The ridge penalty grows only linearly beyond `HUBER_LOG_ODDS`, as Huber's loss does.
        """
        sizes = abs(coefficients)
        clipped_sizes = np.minimum(sizes, HUBER_LOG_ODDS)
        strengths = _build_penalties(len(design), LOGISTIC_RIDGE)
        penalty = strengths @ (clipped_sizes * (2 * sizes - clipped_sizes)) + np.sum(
            shrinkage * sizes**2
        )
        strengths *= HUBER_LOG_ODDS / np.maximum(sizes, HUBER_LOG_ODDS)
        gradients, hessians = np.empty((2, len(self.targets)), np.float32)

        def evaluate_block(rows: slice) -> tuple[np.ndarray, ...]:
            log_odds = coefficients.astype(np.float32) @ design[:, rows] + self.offsets[rows]
            deviance, gradients[rows], hessians[rows] = self._evaluate_rows(log_odds, rows)
            return deviance, *compute_moments(design[:, rows], gradients[rows], hessians[rows])

        deviance, products, gram = _sum_design_blocks(evaluate_block, design)
        penalties, ridge = strengths + shrinkage, float(strengths[1:].min(initial=LOGISTIC_RIDGE))
        fit = Fit(
            coefficients, float(deviance + penalty), gradients, hessians, penalties, ridge,
            gram + np.diag(penalties),
        )  # fmt: skip
        return fit, products - penalties * coefficients

    def _evaluate_rows(self, log_odds: np.ndarray, rows: slice) -> tuple[np.ndarray, ...]:
        """Return the total deviance of `rows`, and the gradient and the hessian of each."""
        targets, weights = self.targets[rows], self.weights[rows]
        inverse_odds = np.exp(-abs(log_odds))
        losses = np.log1p(inverse_odds) + np.maximum(log_odds, 0) - targets * log_odds
        probabilities = np.where(log_odds > 0, 1, inverse_odds) / (1 + inverse_odds)
        return (
            2 * (weights * losses).sum(dtype=float),
            weights * (targets - probabilities),
            weights * inverse_odds / (1 + inverse_odds) ** 2,
        )


class SquaredLoss:
    """The normal likelihood of standardised `targets` minus `offsets`, with unknown variance."""

    is_numeric: ClassVar[bool] = True

    def __init__(self, targets: np.ndarray, weights: np.ndarray, offsets: np.ndarray) -> None:
        total_weight = float(weights.sum())
        self.ridge = SQUARED_RIDGE * min(total_weight / FULL_RIDGE_ROWS, 1)
        self.entry_ridge = SQUARED_ENTRY_RIDGE * self.ridge
        self.min_support = min(MIN_SUPPORT_ROWS, MIN_SUPPORT_FRACTION * total_weight)
        self.min_cost = SQUARED_MIN_COST * total_weight
        self.targets = targets - offsets
        self.weights = weights

    def fit(self, design: np.ndarray, start: np.ndarray, shrinkage: np.ndarray | float = 0) -> Fit:
        """Solve the normal equations, with the variance that the errors of `start` have."""
        total_weight = float(self.weights.sum(dtype=float))

        def evaluate_block(rows: slice) -> tuple[np.ndarray, ...]:
            values, weights = design[:, rows], self.weights[rows]
            errors = self.targets[rows] - start.astype(np.float32) @ values
            return weights @ errors**2, *compute_moments(values, weights * errors, weights)

        squared_error, products, gram = _sum_design_blocks(evaluate_block, design)
        variance = float(squared_error) / total_weight + MIN_VARIANCE_FRACTION
        penalties = _build_penalties(len(design), self.ridge) + shrinkage
        coefficients = start + np.linalg.solve(
            gram + np.diag(variance * penalties), products - variance * penalties * start
        )
        errors = self.targets - coefficients.astype(np.float32) @ design
        variance = float(self.weights @ errors**2) / total_weight + MIN_VARIANCE_FRACTION
        deviance = total_weight * np.log(variance) + penalties @ coefficients**2
        hessians = self.weights / np.float32(variance)
        return Fit(
            coefficients, float(deviance), hessians * errors, hessians, penalties, self.ridge,
            gram / variance + np.diag(penalties),
        )  # fmt: skip

    def compute_row_deviances(self, scores: np.ndarray, rows: np.ndarray, fit: Fit) -> np.ndarray:
        return fit.hessians[rows] * np.square(self.targets[rows] - scores)
