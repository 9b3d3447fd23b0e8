"""Logistic regression with a ridge penalty, for two classes or more."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.linalg import solve_triangular
lazy from scipy.optimize import minimize
lazy from scipy.sparse import csr_array, hstack

from symml.data.column_statistics import ColumnStatistics, iter_row_blocks
from symml.data.dataset import Dataset
from symml.data.table import Table
from symml.learners.base.supervised import BaseClassifier, ClassWeight
from symml.learners.explanation_text import format_top_contributions, format_value
from symml.learners.linear import (
    PREDICT_BLOCK_CELLS,
    compute_offsets,
    format_equation,
    format_missing_values,
    list_term_names,
    validate_term_count,
)
from symml.models.linear_equation import LinearEquations, list_terms
from symml.preparation.encoding import MatrixEncoder
from symml.progress import log_note

MAX_ITERATIONS = 1000
GRADIENT_TOLERANCE = 1e-7  # of the mean loss, in whitened coordinates
MAX_DENSE_EXPANSION = 4  # with more terms than this for each column, the matrix is sparse
RELATIVE_RIDGE = 1e-10  # keeps the Gram matrix of collinear terms positive definite


@dataclass(eq=False, repr=False)
class LogisticRegression(BaseClassifier):
    """Logistic regression on standardised numbers and on an indicator for each category.

    Minimises the log loss plus the sum of the squared standardised coefficients over `2 * C`. With
    over two classes it is multinomial.

    Parameters
    ----------
    C : float, default=1.0
        The inverse strength of the penalty.
    class_weight : "balanced", dict or None, default=None
        The weight of each class in the loss.
    exclude : collection of str, default=()
        The names of the columns to ignore.

    Attributes
    ----------
    terms_ : list of str
        The expression that each coefficient multiplies.
    coef_ : ndarray of shape (equation_count, term_count)
        The coefficients, in the columns' own units. Two classes have one equation, for the log odds
        of the second; more have one each.
    intercept_ : ndarray of shape (equation_count,)
        The constant terms.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.
    LimitError
        From `fit`, if an equation would have more than 5,000 terms.

    Examples
    --------
    >>> model = LogisticRegression().fit({"debt": [1, 2, 8, 9]}, ["no", "no", "yes", "yes"])
    >>> model.predict({"debt": [3, 7]}).tolist()
    ['no', 'yes']
    """

    C: float = 1.0
    class_weight: ClassWeight = None
    exclude: Collection[str] = ()

    def has_valid_state(self) -> bool:
        shape = _count_equations(len(self.classes_)), self.encoder_.feature_count
        return self.coef_.shape == shape == (*self.intercept_.shape, *self.term_means_.shape)

    def _fit(self, table: Table, y: np.ndarray, weights: np.ndarray) -> None:
        self._validate_numeric_parameter("C", 1e-12, 1e12)
        encoder = MatrixEncoder.fit(table, weights, keep_constant=False)
        validate_term_count(encoder.feature_count)
        matrix = _build_design_matrix(encoder, table)
        solution = _minimize_log_loss(
            matrix, y, len(self.classes_), self._apply_class_weight(y, weights), self.C
        )
        statistics = ColumnStatistics.from_values(table.values, weights)
        offsets = compute_offsets(table, statistics, encoder.numeric_indices, degree=1)
        self.encoder_ = replace(encoder, centre=offsets, scale=np.ones(len(offsets)))
        self.coef_ = solution[:-1].T.copy()
        self.coef_[:, : len(offsets)] /= encoder.scale
        self.term_means_ = (weights @ matrix)[:-1] / weights.sum()
        self.term_means_[: len(offsets)] = numeric_means = encoder.mean - offsets
        self.intercept_ = solution[-1] - self.coef_[:, : len(offsets)] @ numeric_means

    def _proba(self, table: Table) -> np.ndarray:
        outputs = np.empty((len(self.coef_), len(table)))
        for rows in iter_row_blocks(len(table), self.coef_.shape[1], PREDICT_BLOCK_CELLS):
            outputs[:, rows] = self.coef_ @ self.encoder_.transform(table[rows]).T
        return _apply_softmax(outputs + self.intercept_[:, None], len(self.classes_))[0].T

    def explain(self, X: Dataset) -> list[str]:
        """Explain each prediction by the terms that move its log odds most, against the runner-up.

        Parameters
        ----------
        X : Dataset
            Rows with the training columns, which are matched by name if they have names.

        Returns
        -------
        list of str
            One explanation for each row. Terms are measured from their training means.
        """
        table, names = self._validate_input(X), self.terms_
        coefficients = _pad_equations(self.coef_, len(self.classes_))
        deviations = self.encoder_.transform(table) - self.term_means_
        explanations = []
        for probabilities, row in zip(self._proba(table), deviations, strict=True):
            leading_codes = np.argsort(-probabilities, kind="stable")[:2]
            best, runner_up = leading_codes[[0, -1]]
            contributions = row * (coefficients[best] - coefficients[runner_up])
            explanations.append(
                f"{format_value(self.classes_[best])}: probability {probabilities[best]:.1%}, "
                f"with log odds moved by {format_top_contributions(names, contributions)}"
            )
        return explanations

    def build_equations(self) -> LinearEquations:
        """Return the terms and coefficients, from which the exports are written."""
        terms = list_terms(self.encoder_, self.encoder_.centre)
        return LinearEquations(terms, self.coef_, self.intercept_, self.classes_)

    @property
    def terms_(self) -> list[str]:
        """The expression for each coefficient. A bracketed test is 1 or 0; dates are in seconds."""
        return list_term_names(self.encoder_, self.encoder_.centre)

    @property
    def size_(self) -> int:
        """The number of non-zero coefficients and of intercepts."""
        return int(np.count_nonzero(self.coef_)) + len(self.intercept_)

    def __str__(self) -> str:
        if not self.is_fitted:
            return repr(self)
        title = "log odds of" if len(self.classes_) == 2 else "softmax input for"
        labels = self.classes_[-len(self.coef_) :]
        equations = [
            format_equation(f"{title} {format_value(label)}", intercept, row, self.terms_)
            for label, intercept, row in zip(labels, self.intercept_, self.coef_, strict=True)
        ]
        return "\n".join([*equations, *format_missing_values(self.encoder_)])


def _count_equations(class_count: int) -> int:
    return 1 if class_count == 2 else class_count


def _pad_equations(rows: np.ndarray, class_count: int) -> np.ndarray:
    """Return a row for each class. That of the first of two classes is 0."""
    return np.vstack([np.zeros_like(rows), rows]) if class_count == 2 else rows


def _apply_softmax(outputs: np.ndarray, class_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the probabilities and their logarithms, from `outputs` with a row per equation."""
    shifted = _pad_equations(outputs, class_count)
    shifted = shifted - shifted.max(axis=0)
    exponentials = np.exp(shifted)
    totals = exponentials.sum(axis=0)
    return exponentials / totals, shifted - np.log(totals)


def _build_design_matrix(encoder: MatrixEncoder, table: Table) -> np.ndarray | csr_array:
    """Return the encoded `table`, followed by a column of ones."""
    ones = np.ones((len(table), 1))
    if encoder.feature_count > MAX_DENSE_EXPANSION * table.shape[1]:
        return hstack([encoder.transform_sparse(table), csr_array(ones)], format="csr")
    return np.hstack([encoder.transform(table), ones])


def _minimize_log_loss(
    matrix: np.ndarray | csr_array, y: np.ndarray, class_count: int, weights: np.ndarray, C: float
) -> np.ndarray:
    """Return the optimal coefficients, with a column per equation. The last row has no penalty.

    L-BFGS runs in coordinates that whiten an estimate of the Hessian, so that correlated columns
    do not slow it.
    """
    equation_count = _count_equations(class_count)
    penalties = np.r_[np.full(matrix.shape[1] - 1, 1 / (C * weights.sum())), 0]
    weights = weights / weights.sum()
    targets = (y == np.arange(class_count)[:, None]) * weights
    whitening = _compute_whitening(matrix, weights, targets.sum(axis=1), penalties)

    def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = whitening.T @ parameters.reshape(-1, equation_count)
        outputs = np.ascontiguousarray((matrix @ coefficients).T)
        probabilities, log_probabilities = _apply_softmax(outputs, class_count)
        residuals = probabilities[-equation_count:] * weights - targets[-equation_count:]
        penalty_gradient = penalties[:, None] * coefficients
        loss = np.vdot(penalty_gradient, coefficients) / 2 - np.vdot(targets, log_probabilities)
        return float(loss), (whitening @ ((residuals @ matrix).T + penalty_gradient)).ravel()

    options = {"maxiter": MAX_ITERATIONS, "gtol": GRADIENT_TOLERANCE, "ftol": 0}
    start = np.zeros(matrix.shape[1] * equation_count)
    result = minimize(
        compute_loss_and_gradient, start, method="L-BFGS-B", jac=True, options=options
    )
    if result.nit >= MAX_ITERATIONS:
        log_note(f"logistic regression did not converge in {MAX_ITERATIONS} iterations; lower C")
    return whitening.T @ result.x.reshape(-1, equation_count)


def _compute_whitening(
    matrix: np.ndarray | csr_array,
    weights: np.ndarray,
    class_fractions: np.ndarray,
    penalties: np.ndarray,
) -> np.ndarray:
    """Return the inverse Cholesky factor of the mean Hessian at the class frequencies."""
    curvature = float(np.mean(class_fractions * (1 - class_fractions))) or 1.0
    scaled = matrix * np.sqrt(curvature * weights)[:, None]
    gram = scaled.T @ scaled
    hessian = np.diag(penalties + RELATIVE_RIDGE * gram.diagonal()) + gram
    return solve_triangular(np.linalg.cholesky(hessian), np.eye(len(hessian)), lower=True)
