"""`SVM`: a one-versus-one support vector classifier."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from symml.data.column_statistics import iter_row_blocks
from symml.data.dataset import Dataset
from symml.data.table import Table
from symml.errors import DataError, LimitError
from symml.learners.base.supervised import (
    BaseClassifier,
    ClassWeight,
    are_valid_codes,
    compute_class_factors,
)
from symml.learners.explanation_text import format_count, format_top_contributions, format_value
from symml.learners.svm import coordinate_descent, newton, smo
from symml.learners.svm.calibration import (
    CALIBRATION_FOLDS,
    assign_calibration_folds,
    compute_coupled_probabilities,
    fit_sigmoid_slope,
    is_possibly_overfitted,
    sum_by_class,
)
from symml.learners.svm.inputs import SvmInput, SvmInputMixin
from symml.learners.svm.kernel_functions import (
    TILE_ROWS,
    FeatureMatrix,
    KernelFunction,
    to_dense,
)
from symml.measures.splits import spread_order
from symml.preparation.duplicate_rows import find_copy_groups
from symml.progress import log_note, track_progress

KERNELS = ("rbf", "linear", "poly", "precomputed", "relational")
MAX_CALIBRATION_ROWS = 1000  # without `probability`
MAX_CLASSES = 300
MAX_DISPLAYED_PAIRS = 10
MAX_LINEAR_SMO_ROWS = 500
MAX_DECISION_BLOCK_CELLS = 2**21


class BinarySvm(NamedTuple):
    """The binary SVM of one pair of classes."""

    support: np.ndarray  # indices of training rows
    coefficients: np.ndarray
    bias: float
    slope: float  # of the calibration sigmoid
    linear_weights: np.ndarray | None  # for the linear kernel, the weight of each column


@dataclass(eq=False, repr=False)
class SVM(SvmInputMixin, BaseClassifier):
    """A soft-margin support vector classifier, with one binary SVM for each pair of classes.

    A pair's decision value is `intercept_` plus its row of `dual_coef_` times the kernel with the
    support vectors, and is positive for its second class. A tied vote goes to the first class.

    Parameters
    ----------
    kernel : {"rbf", "linear", "poly", "precomputed", "relational"}, default="rbf"
        The kernel. "relational" is exp(-gamma d²), with d the distance between observations.
    C : float, default=1.0
        The penalty on margin violations.
    gamma : float, "scale" or "auto", default="scale"
        The kernel coefficient. "auto" is 1 / column_count, and "scale" also divides by the
        variance of the encoded values.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=0.0
        The constant term of the polynomial kernel.
    class_weight : "balanced", dict or None, default=None
        The factor on `C` for each class.
    probability : bool, default=False
        Whether to always calibrate probabilities on five held-out folds. `predict_proba` is
        available either way.
    scale : bool, default=True
        Whether to standardise the numeric columns.
    tol : float, default=1e-3
        The tolerance of the optimality conditions.
    max_iter : int or None, default=None
        The maximum number of SMO steps for each pair. None or -1 sets it from the row count.
    exclude : collection of str, default=()
        The names of the columns to ignore.
    random_state : int or None, default=0
        The seed of the calibration folds.

    Attributes
    ----------
    classes_ : ndarray of shape (class_count,)
        The class labels.
    pairs_ : ndarray of shape (pair_count, 2)
        The class indices of each binary SVM.
    support_ : ndarray of shape (vector_count,)
        The training row indices of the support vectors.
    support_vectors_ : ndarray or list of Observation
        The support vectors. A saved model contains them.
    n_support_ : ndarray of shape (class_count,)
        The number of support vectors in each class.
    dual_coef_ : ndarray of shape (pair_count, vector_count)
        The signed Lagrange multipliers.
    coef_ : ndarray of shape (pair_count, feature_count)
        The weights of the encoded columns. Set only for the linear kernel.
    intercept_ : ndarray of shape (pair_count,)
        The bias of each binary SVM.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.
    LimitError
        From `fit`, for over 300 classes, or over 10,000 observations with the relational kernel.

    Examples
    --------
    >>> SVM(kernel="linear").fit([[0], [1], [3], [4]], list("aabb")).support_.tolist()
    [1, 2]
    """

    kernel: str = "rbf"
    C: float = 1.0
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    class_weight: ClassWeight = None
    probability: bool = False
    scale: bool = True
    tol: float = 1e-3
    max_iter: int | None = None
    exclude: Collection[str] = ()
    random_state: int | None = 0

    def has_valid_state(self) -> bool:
        n_pairs, n_vectors, n_classes = len(self.pairs_), len(self.support_), len(self.classes_)
        width = self.encoder_.feature_count if self.encoder_ else self.sparse_width_
        n_rows = len(self.schema_) if self.kernel == "precomputed" else 2**62
        return (
            are_valid_codes(np.append(self.pairs_, self.first_class_), 2 * n_pairs + 1, n_classes)
            and are_valid_codes(self.support_, n_vectors, n_rows)
            and self.intercept_.shape == self.sigmoid_slopes_.shape == (n_pairs,)
            and self.dual_matrix_.shape == (n_vectors, n_pairs)
            and self.n_support_.shape == (n_classes,)
            and (self._has_kernel_matrix or self.vectors_.shape == (n_vectors, width))
            and (self.kernel != "linear" or self.coef_.shape == (n_pairs, width))
        )

    def _validate_parameters(self) -> None:
        self._validate_choice_parameter("kernel", KERNELS)
        self._validate_numeric_parameter("C", 1e-12, 1e12)
        self._validate_numeric_parameter("degree", 1, 30, integer=True)
        self._validate_numeric_parameter("coef0", -1e12, 1e12)
        self._validate_numeric_parameter("tol", 1e-12, 1)
        if self.max_iter != -1:  # scikit-learn's equivalent of None
            self._validate_numeric_parameter("max_iter", 1, integer=True, allow_none=True)
        self._validate_numeric_parameter("random_state", 0, integer=True, allow_none=True)
        self._validate_choice_parameter("scale", [True, False])
        self._validate_choice_parameter("probability", [True, False])
        if len(self.classes_) > MAX_CLASSES:
            message = f"an SVM takes at most {MAX_CLASSES} classes, not {len(self.classes_):,}"
            raise LimitError(message, fix="use knn, neural or forest")
        if isinstance(self.gamma, str):
            self._validate_choice_parameter("gamma", ["scale", "auto"])
        else:
            self._validate_numeric_parameter("gamma", 0, 1e100)

    def _fit(self, table: SvmInput, y: np.ndarray, weights: np.ndarray) -> None:
        self._validate_parameters()
        X = self._fit_inputs(table, weights)
        self.kernel_ = KernelFunction(self.kernel, self.gamma_, int(self.degree), float(self.coef0))
        costs = self.C * self._scale_weights_by_class(y, weights)
        present_classes = np.unique(y[costs > 0])
        self.n_iter_ = 0
        self.pairs_ = np.array(list(combinations(present_classes, 2)), np.intp).reshape(-1, 2)
        self.first_class_ = int(present_classes[0])
        self.converged_ = True
        training_matrix = self.kernel_.convert_to_safe_dtype(X, costs.max(), self.tol)
        has_folds = self.probability or self.kernel == "rbf"
        groups = find_copy_groups(table, y) if has_folds and isinstance(table, Table) else None
        pairs = track_progress(self.pairs_, "learning")
        binary_models = [self._fit_pair(training_matrix, y, costs, pair, groups) for pair in pairs]
        self._merge_binary_models(binary_models, y, X.shape[1])
        self._store_support_vectors(table, X, self.support_)
        if not self.converged_:
            hint = "scale the columns, lower C or raise max_iter"
            log_note(f"the SVM stopped before it converged; {hint}")

    def _scale_weights_by_class(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the row weights times their class factors, without renormalising, as in LIBSVM."""
        balanced = self._apply_class_weight(y, weights)
        if not isinstance(self.class_weight, Mapping):
            return balanced
        factors = compute_class_factors(self.class_weight, self.classes_, self.unseen_classes_)
        return weights * factors[y]

    def _fit_pair(
        self,
        X: FeatureMatrix,
        y: np.ndarray,
        costs: np.ndarray,
        pair: np.ndarray,
        groups: np.ndarray | None,
    ) -> BinarySvm:
        row_indices = np.flatnonzero(((y == pair[0]) | (y == pair[1])) & (costs > 0))
        signs, costs = np.where(y[row_indices] == pair[1], 1.0, -1.0), costs[row_indices]
        solution = self._solve_binary_problem(X, row_indices, signs, costs)
        calibration_indices, decisions = np.arange(len(row_indices)), solution.decisions
        if self.probability or (self.kernel == "rbf" and is_possibly_overfitted(solution, signs)):
            seed, strata = self.random_state or 0, (signs > 0).astype(np.intp)
            sample_size = len(row_indices) if self.probability else MAX_CALIBRATION_ROWS
            sampled_indices = np.sort(spread_order(strata, seed)[:sample_size])
            sampled_groups = None if groups is None else groups[row_indices[sampled_indices]]
            folds = assign_calibration_folds(signs[sampled_indices] > 0, sampled_groups, seed)
            if folds is not None:
                calibration_indices = sampled_indices
                decisions = self._compute_held_out_decisions(
                    X,
                    row_indices[sampled_indices],
                    signs[sampled_indices],
                    costs[sampled_indices],
                    folds,
                )
        is_support = solution.coefficients != 0
        slope = fit_sigmoid_slope(
            decisions, signs[calibration_indices], costs[calibration_indices] / self.C
        )
        return BinarySvm(
            support=row_indices[is_support],
            coefficients=solution.coefficients[is_support],
            bias=solution.bias,
            slope=slope,
            linear_weights=solution.linear_weights,
        )

    def _solve_binary_problem(
        self, X: FeatureMatrix, row_indices: np.ndarray, signs: np.ndarray, costs: np.ndarray
    ) -> smo.SvmSolution:
        pair_matrix = (
            X if self._has_kernel_matrix or len(row_indices) == X.shape[0] else X[row_indices]
        )

        def compute_gram(i: np.ndarray, j: np.ndarray) -> np.ndarray:
            if self._has_kernel_matrix:
                return X[np.ix_(row_indices[i], row_indices[j])]
            return self.kernel_(pair_matrix[i], pair_matrix[j])

        is_linear, is_small = self.kernel == "linear", len(row_indices) <= MAX_LINEAR_SMO_ROWS
        default_max_steps = (
            100 * len(row_indices) if is_linear else max(10**7, 100 * len(row_indices))
        )
        if is_small or not is_linear:
            max_steps = max(self.max_iter or 0, 0) or default_max_steps
            solution = smo.solve_dual(compute_gram, signs, costs, self.tol, max_steps)
        if is_linear and is_small and solution.has_converged:
            solution = solution._replace(linear_weights=solution.coefficients @ pair_matrix)
        elif is_linear:
            solver = newton if pair_matrix.shape[1] <= newton.MAX_COLUMNS else coordinate_descent
            solution = solver.solve_linear_svm(pair_matrix, signs, costs, self.tol)
        if not np.isfinite(solution.decisions).all():
            hint = "scale the columns, or lower the degree"
            raise DataError("the kernel's values overflow", fix=hint)
        self.converged_ &= solution.has_converged
        self.n_iter_ += solution.step_count
        return solution

    def _compute_held_out_decisions(
        self,
        X: FeatureMatrix,
        row_indices: np.ndarray,
        signs: np.ndarray,
        costs: np.ndarray,
        folds: np.ndarray,
    ) -> np.ndarray:
        decisions = 0 * signs
        for fold_mask in (folds == fold for fold in range(CALIBRATION_FOLDS)):
            solution = self._solve_binary_problem(
                X, row_indices[~fold_mask], signs[~fold_mask], costs[~fold_mask]
            )
            is_support = solution.coefficients != 0
            support = row_indices[~fold_mask][is_support]
            coefficients = solution.coefficients[is_support]
            if self._has_kernel_matrix:
                sums = X[np.ix_(row_indices[fold_mask], support)] @ coefficients
            elif self.kernel == "linear":
                sums = X[row_indices[fold_mask]] @ solution.linear_weights
            else:
                sums = self.kernel_.compute_expansion(
                    X[row_indices[fold_mask]], X[support], coefficients
                )
            decisions[fold_mask] = sums + solution.bias
        return decisions

    def _merge_binary_models(
        self, binary_models: list[BinarySvm], y: np.ndarray, column_count: int
    ) -> None:
        support_sets = [binary_model.support for binary_model in binary_models]
        coefficients = [binary_model.coefficients for binary_model in binary_models]
        self.support_ = np.unique(np.concatenate([np.empty(0, np.intp), *support_sets]))
        self.n_support_ = np.bincount(y[self.support_], minlength=len(self.classes_))
        self.intercept_ = np.array([binary_model.bias for binary_model in binary_models])
        self.sigmoid_slopes_ = np.array([binary_model.slope for binary_model in binary_models])
        support_positions = np.searchsorted(self.support_, np.concatenate([[], *support_sets]))
        csr_arrays = (
            np.concatenate([[], *coefficients]),
            support_positions,
            np.cumsum([0, *map(len, support_sets)]),
        )
        self.dual_matrix_ = csr_array(
            csr_arrays, (len(binary_models), len(self.support_))
        ).T.tocsr()
        if self.kernel == "linear":
            self.coef_ = np.array(
                [binary_model.linear_weights for binary_model in binary_models]
            ).reshape(len(binary_models), column_count)
        elif not self._has_kernel_matrix:
            _ = self.support_by_class_  # cached now, as scikit-learn forbids predict to set state

    @cached_property
    def support_by_class_(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each class: its support vectors, the pairs that use them, and their coefficients."""
        row_starts, groups = self.dual_matrix_.indptr[:-1], []
        is_second_class = self.dual_matrix_.data[row_starts] > 0
        pair_indices = self.dual_matrix_.indices[row_starts]
        vector_classes = self.pairs_[pair_indices, is_second_class.astype(np.intp)]
        for class_code in np.unique(vector_classes):
            vector_indices = np.flatnonzero(vector_classes == class_code)
            class_coefficients = self.dual_matrix_[vector_indices]
            pairs = np.unique(class_coefficients.indices)
            groups.append((vector_indices, pairs, class_coefficients[:, pairs].toarray().T))
        return groups

    @property
    def dual_coef_(self) -> np.ndarray:
        return self.dual_matrix_.T.toarray()

    def _compute_decisions(self, X: FeatureMatrix) -> np.ndarray:
        """Return the decision values of encoded rows, of shape (row_count, pair_count)."""
        if self.kernel_.name == "linear":
            return (self.coef_ @ X.T).T + self.intercept_
        if self._has_kernel_matrix:
            return X @ self.dual_matrix_ + self.intercept_
        decisions = np.repeat(self.intercept_[:, None], X.shape[0], axis=1)
        for vector_indices, pairs, coefficients in self.support_by_class_:
            decisions[pairs] += self.kernel_.compute_expansion(
                X, self.vectors_[vector_indices], coefficients
            )
        return decisions.T

    def _map_decision_blocks(
        self, convert_decisions: Callable[[np.ndarray], np.ndarray], table: SvmInput
    ) -> np.ndarray:
        """Apply `convert_decisions` to blocks of decision values, which bounds memory use."""
        X = self._encode_inputs(table)
        width = max(TILE_ROWS, len(self.pairs_))
        blocks = list(iter_row_blocks(X.shape[0], width, MAX_DECISION_BLOCK_CELLS)) or [slice(0)]
        return np.concatenate(
            [
                convert_decisions(self._compute_decisions(X[block]))
                for block in track_progress(blocks, "predicting")
            ]
        )

    def _sum_by_class(
        self, first_class_values: np.ndarray, second_class_values: np.ndarray
    ) -> np.ndarray:
        return sum_by_class(
            first_class_values, second_class_values, self.pairs_, len(self.classes_)
        )

    def _select_majority_classes(self, decisions: np.ndarray) -> np.ndarray:
        if not len(self.pairs_):
            return np.full(len(decisions), self.first_class_)
        return self._sum_by_class(decisions <= 0, decisions > 0).argmax(axis=1)

    def _predict_codes(self, table: Table) -> np.ndarray:
        return self._map_decision_blocks(self._select_majority_classes, table)

    def _proba(self, table: Table) -> np.ndarray:
        return self._map_decision_blocks(self._compute_probabilities, table)

    def _compute_probabilities(self, decisions: np.ndarray) -> np.ndarray:
        """Return coupled probabilities, swapped if needed so that the voted class is highest."""
        rows, predicted_codes = np.arange(len(decisions)), self._select_majority_classes(decisions)
        if not len(self.pairs_):
            return np.eye(len(self.classes_))[predicted_codes]
        probabilities = compute_coupled_probabilities(
            decisions * self.sigmoid_slopes_, self.pairs_, len(self.classes_)
        )
        argmax_codes = probabilities.argmax(axis=1)
        probabilities[rows, argmax_codes], probabilities[rows, predicted_codes] = (
            probabilities[rows, predicted_codes],
            probabilities[rows, argmax_codes],
        )
        return probabilities

    def decision_function(self, X: Dataset) -> np.ndarray:
        """Compute the decision scores of each row.

        Parameters
        ----------
        X : table-like or observations
            The input rows.

        Returns
        -------
        ndarray of shape (row_count,) or (row_count, class_count)
            With two classes, the decision value, which is positive for the second class. With
            more, each class's vote count plus a confidence term in (-1/3, 1/3).
        """
        return self._map_decision_blocks(self._compute_class_scores, self._validate_input(X))

    def _compute_class_scores(self, decisions: np.ndarray) -> np.ndarray:
        if len(self.classes_) == 2 and len(self.pairs_):
            return decisions[:, 0]
        confidence_sums = self._sum_by_class(-decisions, decisions)
        vote_counts = self._sum_by_class(decisions <= 0, decisions > 0)
        return vote_counts + confidence_sums / (3 * (abs(confidence_sums) + 1))

    def explain(self, X: Dataset) -> list[str]:
        """Explain the prediction for each row.

        Parameters
        ----------
        X : table-like or observations
            The input rows.

        Returns
        -------
        list of str
            The margin over the runner-up class, and the columns (for the linear kernel) or
            support vectors that contribute most.
        """
        inputs = self._encode_inputs(self._validate_input(X))
        decisions = self._compute_decisions(inputs)
        is_linear = self.kernel_.name == "linear"
        predicted_codes = self._select_majority_classes(decisions)
        if not len(self.pairs_):
            label = format_value(self.classes_[self.first_class_])
            return [f"{label}, the only class"] * len(predicted_codes)
        names = self._get_input_names() if is_linear else self._get_support_names()
        explanations = []
        for i, predicted_code in enumerate(predicted_codes):
            pair_signs = (self.pairs_ == predicted_code) @ np.array([-1, 1])
            pair_index = np.where(pair_signs, pair_signs * decisions[i], np.inf).argmin()
            row = inputs[i : i + 1]
            row = (
                to_dense(row)
                if is_linear or self._has_kernel_matrix
                else self.kernel_(row, self.vectors_)
            )
            coefficients = (
                self.coef_[pair_index]
                if is_linear
                else to_dense(self.dual_matrix_[:, [pair_index]])[:, 0]
            )
            contributions_text = format_top_contributions(
                names, pair_signs[pair_index] * row[0] * coefficients
            )
            predicted_label, runner_up_label = map(
                format_value, self.classes_[self.pairs_[pair_index][:: -pair_signs[pair_index]]]
            )
            margin = pair_signs[pair_index] * decisions[i, pair_index]
            explanations.append(
                f"{predicted_label} over {runner_up_label} by {margin:.3g}, "
                f"mostly from {contributions_text}"
            )
        return explanations

    @property
    def size_(self) -> int:
        if self.kernel_.name == "linear":
            return self.coef_.size + len(self.pairs_)
        return self.dual_matrix_.nnz + (0 if self._has_kernel_matrix else self.vectors_.size)

    def __str__(self) -> str:
        if not self.is_fitted:
            return repr(self)
        kernel_name, labels = self.kernel_.name, [format_value(label) for label in self.classes_]
        has_gamma = kernel_name in ("rbf", "poly", "relational")
        gamma_text = f", gamma = {self.gamma_:.3g}" if has_gamma else ""
        counts_text = ", ".join(
            f"{class_name}: {count}"
            for class_name, count in zip(labels, self.n_support_, strict=True)
        )
        lines = [f"SVM with the {kernel_name} kernel, C = {self.C:g}{gamma_text}"]
        lines += [f"{format_count(len(self.support_), 'support vector')} ({counts_text})"]
        displayed_count = MAX_DISPLAYED_PAIRS if kernel_name == "linear" else 0
        for k, (first_class, second_class) in enumerate(self.pairs_[:displayed_count]):
            contributions_text = format_top_contributions(self._get_input_names(), self.coef_[k])
            lines += [f"{labels[second_class]} over {labels[first_class]}: {contributions_text}"]
        return "\n".join(lines)
