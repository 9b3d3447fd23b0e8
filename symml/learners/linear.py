"""Least squares regression, with an optional ridge penalty and polynomial terms."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from symml.data.column_statistics import ColumnStatistics, iter_row_blocks
from symml.data.dataset import Dataset
from symml.data.table import Table
from symml.errors import LimitError
from symml.learners.base.supervised import BaseRegressor
from symml.learners.explanation_text import (
    format_top_contributions,
    format_truncated_list,
    format_value,
)
from symml.logic.schema import DATE
from symml.models.decisions import Decisions
from symml.models.linear_equation import LinearEquations, list_factors, list_terms
from symml.preparation.encoding import MatrixEncoder
from symml.progress import log_note, track_progress

MAX_CATEGORIES = 1000
MAX_TERMS = 5000
EPSILON = np.finfo(float).eps
MAX_RANK_TOLERANCE = 1e-4
MIN_FIT_BLOCK_CELLS = 2**17
PREDICT_BLOCK_CELLS = 2**18

# A column is offset if its mean is more than this many standard deviations from zero.
LINEAR_OFFSET_RATIO = 1e6
POLYNOMIAL_OFFSET_RATIO = 20

# The equation is printed in full precision if its terms exceed the mean target by this factor.
CANCELLATION_RATIO = 1e3


@dataclass(eq=False, repr=False)
class LinearRegression(BaseRegressor):
    """Linear regression by least squares, with an optional ridge penalty and polynomial terms.

    Minimises the squared error plus `alpha` times the sum of the squared coefficients. Collinear
    terms get the minimum-norm solution, which divides their effect among them.

    Parameters
    ----------
    alpha : float, default=0.0
        The ridge penalty.
    degree : int, default=1
        The maximum number of numeric columns multiplied in one term, from 1 to 30.
    scale : bool, default=False
        Whether the penalty applies to the coefficients of standardised terms, so that units have no
        effect.
    exclude : collection of str, default=()
        The names of the columns to ignore.
    fit_intercept : bool, default=True
        If False, the prediction is 0 where every term is 0.

    Attributes
    ----------
    terms_ : list of str
        The expression that each coefficient multiplies.
    coef_ : ndarray of shape (term_count,)
        The coefficient of each term.
    intercept_ : float
        The constant term.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.
    LimitError
        From `fit`, if the equation would have more than 5,000 terms.

    Examples
    --------
    >>> print(LinearRegression(degree=2).fit({"x": [0, 1, 2, 3]}, [1, 0, 3, 10]))
    class = 1
      - 3 * x
      + 2 * x^2
    """

    alpha: float = 0.0
    degree: int = 1
    scale: bool = False
    exclude: Collection[str] = ()
    fit_intercept: bool = True

    def has_valid_state(self) -> bool:
        term_count = self.encoder_.feature_count + len(self.interaction_indices_)
        statistic_arrays = vars(self.column_statistics_).values()
        return (
            self.coef_.shape == self.term_means_.shape == (term_count,)
            and self.offsets_.shape == self.encoder_.numeric_indices.shape
            and {array.shape for array in statistic_arrays} == {(len(self.required_attributes_),)}
        )

    def _fit(self, table: Table, y: np.ndarray, weights: np.ndarray) -> None:
        self._validate_numeric_parameter("alpha", 0, 1e100)
        self._validate_choice_parameter("scale", [True, False])
        self._validate_choice_parameter("fit_intercept", [True, False])
        self._validate_numeric_parameter("degree", 1, 30, integer=True)
        self.encoder_ = MatrixEncoder.fit(table, weights, None, False, MAX_CATEGORIES)
        self.column_statistics_ = statistics = ColumnStatistics.from_values(table.values, weights)
        numeric_indices = self.encoder_.numeric_indices
        self.interaction_indices_ = _list_interaction_indices(
            len(numeric_indices), len(self.encoder_.indicators), self.degree
        )
        self.offsets_ = compute_offsets(
            table, statistics, numeric_indices, self.degree, self.fit_intercept
        )
        # Centring a column loses precision in proportion to its mean over its deviation.
        mean_to_deviation_ratios = np.abs(statistics.mean) / statistics.compute_divisors("standard")
        max_ratio = mean_to_deviation_ratios[statistics.standard_deviation > 0].max(initial=100)
        rank_tolerance = min(100 * EPSILON * max_ratio, MAX_RANK_TOLERANCE)
        self._solve_least_squares(table, y, weights, rank_tolerance)

    def _solve_least_squares(
        self, table: Table, y: np.ndarray, weights: np.ndarray, rank_tolerance: float
    ) -> None:
        """Set `coef_` and `intercept_` by blockwise QR of the centred rows, and then SVD of R."""
        term_count = self.encoder_.feature_count + len(self.interaction_indices_)
        block_cells = max(MIN_FIT_BLOCK_CELLS, 4 * term_count**2)
        blocks = list(iter_row_blocks(len(table), term_count, block_cells))
        # Summing differences from one row makes a constant column centre to exactly 0.
        reference_row = self._build_design_matrix(table[[int(weights.argmax())]])[0]
        totals = sum(
            weights[rows] @ (self._build_design_matrix(table[rows]) - reference_row)
            for rows in blocks
        )
        if self.fit_intercept:
            self.term_means_ = reference_row + totals / weights.sum()
            self.target_mean_ = np.average(y, weights=weights)
        else:
            self.term_means_ = np.zeros(term_count)
            self.target_mean_ = 0.0
        r_factor: np.ndarray = np.empty((0, term_count + 1))
        for rows in track_progress(blocks, "solving"):
            block = np.column_stack(
                [
                    self._build_design_matrix(table[rows]) - self.term_means_,
                    y[rows] - self.target_mean_,
                ]
            )
            r_factor = np.linalg.qr(np.vstack([r_factor, block * weights[rows, None] ** 0.5]), "r")
        column_norms = np.hypot.reduce(r_factor[:, :-1], initial=0)
        column_norms[column_norms == 0] = np.inf
        penalty = self.alpha**0.5 / (weights.sum() ** 0.5 if self.scale else column_norms)
        ridge_rows = np.eye(term_count if self.alpha else 0, term_count) * penalty
        system = np.vstack([r_factor[:, :-1] / column_norms, ridge_rows])
        right_hand_side = np.r_[r_factor[:, -1], np.zeros(len(ridge_rows))]
        solution = np.linalg.lstsq(system, right_hand_side, rank_tolerance)[0]
        solution[np.abs(solution) < EPSILON * 10 * np.abs(solution).max(initial=0)] = 0
        self.coef_ = solution / column_norms
        self.intercept_ = float(self.target_mean_ - self.term_means_ @ self.coef_)

    def _build_design_matrix(self, table: Table) -> np.ndarray:
        matrix = self.encoder_.transform(table)
        matrix[:, : len(self.offsets_)] -= self.offsets_
        products = [matrix[:, factors].prod(axis=1) for factors in self.interaction_indices_]
        return np.column_stack([matrix, *products]) if products else matrix

    def _predict(self, table: Table) -> np.ndarray:
        blocks = iter_row_blocks(len(table), len(self.coef_), PREDICT_BLOCK_CELLS)
        parts = [
            (self._build_design_matrix(table[rows]) - self.term_means_) @ self.coef_
            for rows in blocks
        ]
        return self.target_mean_ + np.concatenate([[], *parts])

    def predict(self, X: Dataset) -> np.ndarray:
        """Predict the target of each row, and log a note if any prediction extrapolates.

        Parameters
        ----------
        X : Dataset
            Rows with the training columns, which are matched by name if they have names.

        Returns
        -------
        ndarray of shape (row_count,)
            The predicted values.
        """
        table = self._validate_input(X)
        if extrapolated_count := self._find_out_of_range_cells(table).any(axis=1).sum():
            log_note(
                f"{extrapolated_count} of {len(table)} predictions "
                "extrapolate beyond the training range"
            )
        return self._predict(table)

    def extrapolates(self, X: Dataset) -> np.ndarray:
        """Find the rows that have a number outside its training range, or an unseen category.

        Parameters
        ----------
        X : Dataset
            Rows with the training columns, which are matched by name if they have names.

        Returns
        -------
        ndarray of bool of shape (row_count,)
            Whether each row's prediction extrapolates.
        """
        return self._find_out_of_range_cells(self._validate_input(X)).sum(axis=1) > 0

    def decide(self, X: Dataset) -> Decisions:
        """Predict the target of each row, and name the columns in which it extrapolates.

        Parameters
        ----------
        X : Dataset
            Rows with the training columns, which are matched by name if they have names.

        Returns
        -------
        Decisions
            The predictions. `rule` holds a text such as `extrapolates in age`, or an empty string.
        """
        table = self._validate_input(X)
        return Decisions(
            self._predict(table),
            self._format_extrapolation_warnings(table),
            np.full(len(table), np.nan),
        )

    def explain(self, X: Dataset) -> list[str]:
        """Explain each prediction by the terms that contribute most to its distance from the mean.

        Parameters
        ----------
        X : Dataset
            Rows with the training columns, which are matched by name if they have names.

        Returns
        -------
        list of str
            One explanation for each row.
        """
        table = self._validate_input(X)
        names = self.terms_
        contributions = (self._build_design_matrix(table) - self.term_means_) * self.coef_
        baseline_text = (
            f"the mean {format_value(self.target_mean_)}" if self.fit_intercept else "zero"
        )
        explanations = []
        for row, warning in zip(
            contributions, self._format_extrapolation_warnings(table), strict=True
        ):
            prediction = format_value(self.target_mean_ + row.sum())
            text = f"{prediction}: {baseline_text}, moved by {format_top_contributions(names, row)}"
            explanations.append(f"{text}; {warning}" if warning else text)
        return explanations

    def _find_out_of_range_cells(self, table: Table) -> np.ndarray:
        statistics = self.column_statistics_
        is_out_of_range = (table.values < statistics.minimum) | (table.values > statistics.maximum)
        indicator_columns, codes = self.encoder_.indicators.T
        for j in (j for j, attribute in enumerate(table.attributes) if not attribute.is_ordered):
            values = table.values[:, j]
            is_out_of_range[:, j] = (values >= 0) & ~np.isin(values, codes[indicator_columns == j])
        return is_out_of_range

    def _format_extrapolation_warnings(self, table: Table) -> np.ndarray:
        is_out_of_range = self._find_out_of_range_cells(table)
        warnings = np.full(len(table), "", object)
        for i in np.flatnonzero(is_out_of_range.any(axis=1)):
            names = [table.attributes[j].name for j in np.flatnonzero(is_out_of_range[i])]
            warnings[i] = f"extrapolates in {format_truncated_list(names)}"
        return warnings

    @property
    def terms_(self) -> list[str]:
        """The expression for each coefficient. A bracketed test is 1 or 0; dates are in seconds."""
        names = list_term_names(self.encoder_, self.offsets_)
        products = [
            " * ".join(
                f"{names[j]}^{power}" if power > 1 else names[j]
                for j, power in Counter(indices).items()
            )
            for indices in self.interaction_indices_
        ]
        return names + products

    def build_equations(self) -> LinearEquations:
        """Return the terms and coefficients, from which the exports are written."""
        factors = list_factors(self.encoder_, self.offsets_)
        terms = list_terms(self.encoder_, self.offsets_)
        terms += [tuple(factors[j] for j in indices) for indices in self.interaction_indices_]
        return LinearEquations(terms, self.coef_[None], np.array([self.intercept_]))

    @property
    def size_(self) -> int:
        """The number of non-zero coefficients, plus 1 for the intercept."""
        return int(np.count_nonzero(self.coef_)) + 1

    def __str__(self) -> str:
        if not self.is_fitted:
            return repr(self)
        # Six significant digits are too few if large terms nearly cancel.
        term_magnitude = abs(self.intercept_) + np.abs(self.coef_ * self.term_means_).sum()
        needs_full_precision = term_magnitude > CANCELLATION_RATIO * max(abs(self.target_mean_), 1)
        format_number = (lambda x: f"{x:.15g}") if needs_full_precision else format_value
        equation = format_equation(
            self.target_.name, self.intercept_, self.coef_, self.terms_, format_number
        )
        return "\n".join([equation, *format_missing_values(self.encoder_)])


def list_term_names(encoder: MatrixEncoder, offsets: np.ndarray) -> list[str]:
    """Return the expression for each matrix column of `encoder`."""
    indicator_names = (f"[{name}]" for name in encoder.feature_names[len(offsets) :])
    return [*map(str, list_factors(encoder, offsets)), *indicator_names]


def format_equation(
    name: str,
    intercept: float,
    coefficients: np.ndarray,
    terms: Sequence[str],
    format_number: Callable[[float], str] = format_value,
) -> str:
    """Format an equation, with a line for each of `terms` whose coefficient is not 0."""
    lines = [
        f"  {'-' if coefficient < 0 else '+'} {format_number(abs(coefficient))} * {term}"
        for coefficient, term in zip(coefficients.tolist(), terms, strict=True)
        if coefficient
    ]
    return "\n".join([f"{name} = {format_number(intercept)}", *lines])


def format_missing_values(encoder: MatrixEncoder) -> list[str]:
    """Return a line for each numeric column that had missing values in training."""
    incomplete_names = {encoder.attributes[j].name for j in encoder.indicators[:, 0]}
    return [
        f"a missing {attribute.name} counts as {format_value(attribute.decode(mean))}"
        for attribute, _, mean in list_factors(encoder, encoder.centre)
        if attribute.name in incomplete_names
    ]


def validate_term_count(term_count: int) -> None:
    if term_count > MAX_TERMS:
        message = f"the equation would have {term_count:,} terms, and the limit is {MAX_TERMS:,}"
        raise LimitError(message, fix="exclude some columns, or lower any degree")


def _list_interaction_indices(
    numeric_count: int, indicator_count: int, degree: int
) -> list[list[int]]:
    """Return the indices of the numeric columns multiplied in each term of degree 2 or more."""
    validate_term_count(comb(numeric_count + degree, degree) - 1 + indicator_count)
    degrees = range(2, degree + 1)
    return [
        list(indices)
        for term_degree in degrees
        for indices in combinations_with_replacement(range(numeric_count), term_degree)
    ]


def compute_offsets(
    table: Table,
    statistics: ColumnStatistics,
    numeric_indices: np.ndarray,
    degree: int,
    has_intercept: bool = True,
) -> np.ndarray:
    """Return the value to subtract from each numeric column, so its powers lose no precision.

    It is the minimum for a date, the rounded mean for a column far from zero, and otherwise 0.
    """
    is_date = np.array([table.attributes[j].kind == DATE for j in numeric_indices], bool)
    mean = statistics.mean[numeric_indices]
    deviation = statistics.standard_deviation[numeric_indices]
    rounding_unit = 10.0 ** np.floor(np.log10(np.where(deviation > 0, deviation, 1)))
    max_ratio = LINEAR_OFFSET_RATIO if degree == 1 else POLYNOMIAL_OFFSET_RATIO
    needs_offset = (np.abs(mean) > deviation * max_ratio) & has_intercept
    rounded = np.array([float(f"{x:.15g}") for x in np.round(mean / rounding_unit) * rounding_unit])
    return np.where(is_date, statistics.minimum[numeric_indices], needs_offset * rounded)
