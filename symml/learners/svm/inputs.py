"""Encoding of SVM inputs: tables, sparse matrices, kernel matrices and observations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array
lazy from sklearn.utils import Tags

from symml.data.dataset import Dataset, Labels, is_sparse
from symml.data.relational_distance import RelationalDistance
from symml.data.table import Table
from symml.errors import DataError, LimitError, ModelError
from symml.learners.base.relational_input import EstimatorInput, RelationalInputMixin
from symml.learners.svm.kernel_functions import FeatureMatrix, compute_squared_norms, to_dense
from symml.logic.program import Observation
from symml.preparation.encoding import MAX_CATEGORY_COUNT, MatrixEncoder

MAX_OBSERVATIONS = 10_000


@dataclass(frozen=True, eq=False)
class SparseRows:
    """A scipy CSR array, with the `values` and length of a table."""

    values: csr_array

    def __len__(self) -> int:
        return self.values.shape[0]


type SvmInput = EstimatorInput | SparseRows


class SvmInputMixin(RelationalInputMixin):
    """Encodes inputs as feature vectors or, if `_has_kernel_matrix`, as kernel values."""

    kernel: str
    gamma: float | str
    scale: bool
    support_: np.ndarray
    vectors_: Any
    encoder_: MatrixEncoder | None
    sparse_width_: int  # or 0 if the training data was not a sparse matrix

    def _is_relational_input(self, X: Dataset) -> bool:
        return self.kernel == "relational"

    @property
    def _has_kernel_matrix(self) -> bool:
        return self.kernel in ("precomputed", "relational")

    def _fit_schema(self, X: Dataset, y: Labels | None = None) -> Any:
        if is_sparse(X) and not self._has_kernel_matrix:
            super()._fit_schema(Table((), np.empty((1, 0))), y)
            self.sparse_width_ = X.shape[-1]
            return self._validate_sparse_rows(X)
        table = super()._fit_schema(X, y)
        self.sparse_width_ = 0
        return table

    def _validate_input(self, X: Dataset) -> Any:
        self._check_is_fitted()
        if self.sparse_width_:
            return self._validate_sparse_rows(X)
        return super()._validate_input(X.toarray() if is_sparse(X) else X)

    def _validate_sparse_rows(self, X: Dataset) -> SparseRows:
        rows = csr_array(X, dtype=float)
        if rows.ndim != 2 or rows.shape[1] != self.sparse_width_ or not all(rows.shape):
            requirement = f"SVM needs rows of {self.sparse_width_} columns"
            raise DataError(f"X has shape {rows.shape}, but {requirement}")
        if not np.isfinite(rows.data).all():
            raise DataError("a sparse matrix cannot hold NaN or infinity", fix="pass a table")
        return SparseRows(rows)

    @property
    def n_features_in_(self) -> int:
        return super().n_features_in_ or self.sparse_width_

    def _fit_inputs(self, table: SvmInput, weights: np.ndarray) -> FeatureMatrix:
        """Set `encoder_` and `gamma_`, and return the encoded rows or their kernel matrix."""
        self.encoder_, self.gamma_ = None, 0.0
        if isinstance(table, list):
            return self._fit_relational_kernel(table)
        if isinstance(table, Table) and self.kernel == "precomputed":
            if table.shape[0] != table.shape[1]:
                raise DataError(f"a precomputed kernel must be square, not of shape {table.shape}")
            return _validate_kernel_matrix(table)
        if isinstance(table, Table):
            # Centring preserves precision, and does not change a linear or RBF model.
            scale = "standard" if self.scale else None
            centre = self.scale or self.kernel != "poly"
            max_categories = None if self.kernel == "linear" else MAX_CATEGORY_COUNT
            self.encoder_ = MatrixEncoder.fit(
                table, weights, scale, centre, max_categories, keep_constant=False
            )
        X = self._encode_inputs(table)
        self.gamma_ = self._choose_gamma(X, weights)
        return X

    def _choose_gamma(self, X: FeatureMatrix, weights: np.ndarray) -> float:
        """Return `gamma` as a number. "scale" is 1 / (column count * variance of all values)."""
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        if self.gamma == "auto" or self.kernel == "linear" or not X.shape[1]:
            return 1 / max(1, X.shape[1])
        row_fractions = weights / weights.sum()
        means = row_fractions @ X
        column_variance_sum = row_fractions @ compute_squared_norms(X) - means @ means
        if self.encoder_ and not self.scale:
            means[: len(self.encoder_.centre)] += self.encoder_.centre
        total_variance = column_variance_sum + len(means) * means.var()
        return float(1 / total_variance) if total_variance > 0 else 1.0

    def _fit_relational_kernel(self, observations: list[Observation]) -> np.ndarray:
        if len(observations) > MAX_OBSERVATIONS:
            message = f"the relational kernel takes at most {MAX_OBSERVATIONS:,} observations"
            raise LimitError(
                message, fix="use another kernel, which turns their facts into columns"
            )
        self.distance_ = RelationalDistance.from_observations(observations)
        squared_distances = self.distance_.compute_pairwise(observations) ** 2
        self.gamma_ = (
            2 / (squared_distances.mean() or 1) if isinstance(self.gamma, str) else self.gamma
        )
        return np.exp(-self.gamma_ * squared_distances)

    def _store_support_vectors(
        self, table: SvmInput, X: FeatureMatrix, support: np.ndarray
    ) -> None:
        if self.kernel != "precomputed":
            self.vectors_ = [table[i] for i in support] if isinstance(table, list) else X[support]

    def _encode_inputs(self, table: SvmInput) -> FeatureMatrix:
        """Return feature vectors, or the kernel between each row and each support vector."""
        if isinstance(table, list):
            if not self.vectors_:
                return np.empty((len(table), 0))
            return np.exp(-self.gamma_ * self.distance_.compute_pairwise(table, self.vectors_) ** 2)
        if isinstance(table, SparseRows):
            return table.values
        if not self.encoder_:
            return _validate_kernel_matrix(table)[:, self.support_]
        needs_sparse = (
            self.kernel == "linear" and len(self.encoder_.indicators) > MAX_CATEGORY_COUNT
        )
        if needs_sparse:
            return self.encoder_.transform_sparse(table)
        return self.encoder_.transform(table)

    @property
    def support_vectors_(self) -> Any:
        """The support vectors: observations, or encoded rows with numbers in their own units."""
        self._check_is_fitted()
        if self.kernel == "precomputed":
            hint = "see support_ for their rows"
            raise ModelError("a precomputed kernel has no vectors", fix=hint)
        if not self.encoder_:
            return self.vectors_
        rows = to_dense(self.vectors_)
        return np.hstack(
            [
                self.encoder_.restore_numeric_columns(rows),
                rows[:, len(self.encoder_.numeric_indices) :],
            ]
        )

    def _get_input_names(self) -> list[str]:
        if self.encoder_:
            return self.encoder_.feature_names
        return [f"x{j}" for j in range(self.sparse_width_)]

    def _get_support_names(self) -> list[str]:
        if self.has_relational_input_:
            return [str(observation.name) for observation in self.vectors_]
        return [f"row {i + 1}" for i in self.support_.tolist()]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self._has_kernel_matrix
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


def _validate_kernel_matrix(table: Table) -> np.ndarray:
    if np.isnan(table.values).any() or not all(a.is_ordered for a in table.attributes):
        raise DataError("a precomputed kernel must be all numbers, with none missing")
    return table.values
