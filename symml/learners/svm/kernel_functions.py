"""Kernel functions, on whole blocks of dense or sparse rows."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.sparse import csr_array

from symml.data.column_statistics import iter_row_blocks
from symml.jit.decorators import kernel
from symml.learners.svm.smo import MAX_BLOCK_CELLS

TILE_ROWS = 512

type FeatureMatrix = np.ndarray | csr_array
"""Rows of numbers, dense or sparse."""


@dataclass(frozen=True)
class KernelFunction:
    """`linear` is x·y, `poly` is (gamma x·y + coef0)^degree, and `rbf` is exp(-gamma |x - y|²)."""

    name: str
    gamma: float
    degree: int
    coef0: float

    def __call__(self, X: FeatureMatrix, Y: FeatureMatrix) -> np.ndarray:
        """Return the kernel matrix between the rows of `X` and the rows of `Y`."""
        products = np.ascontiguousarray(to_dense(X @ Y.T))
        if self.name == "rbf":
            _apply_rbf_kernel(
                products, compute_squared_norms(X), compute_squared_norms(Y), self.gamma
            )
        elif self.name == "poly":
            _apply_polynomial_kernel(products.ravel(), self.gamma, self.coef0, self.degree)
        return products

    def convert_to_safe_dtype(self, X: FeatureMatrix, max_cost: float, tol: float) -> FeatureMatrix:
        """Return `X` as float32 if the kernel is RBF and the rounding error is below `tol`."""
        if self.name != "rbf":
            return X
        error = 1e-7 * max(1, max_cost) * (1 + self.gamma * compute_squared_norms(X).max())
        return X.astype(np.float32) if error < tol and 1e-20 < self.gamma < 1e20 else X

    def compute_expansion(
        self, X: FeatureMatrix, vectors: FeatureMatrix, coefficients: np.ndarray
    ) -> np.ndarray:
        """Return `coefficients @ self(vectors, X)`, computed in blocks."""
        sums = np.zeros((*coefficients.shape[:-1], X.shape[0]))
        for tile in iter_row_blocks(vectors.shape[0], 1, TILE_ROWS):
            tile_vectors = vectors[tile]
            for rows in iter_row_blocks(X.shape[0], tile_vectors.shape[0], MAX_BLOCK_CELLS):
                sums[..., rows] += coefficients[..., tile] @ self(tile_vectors, X[rows])
        return sums


def to_dense(matrix: FeatureMatrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def compute_squared_norms(rows: FeatureMatrix) -> np.ndarray:
    if isinstance(rows, np.ndarray):
        return np.einsum("ij,ij->i", rows, rows)
    return rows.multiply(rows).sum(axis=1)


@kernel(fastmath={"contract", "nnan", "nsz"}, _nrt=False)
def _apply_rbf_kernel(
    products: np.ndarray, x_norms: np.ndarray, y_norms: np.ndarray, gamma: float
) -> None:
    """Replace the dot `products` with RBF kernel values, in place.

    exp(x) is the Taylor series at x / 32, squared five times in expm1 form, which vectorises.
    """
    float_type = products.dtype.type
    factor, one, two = float_type(gamma / 32), float_type(1), float_type(2)
    for i in range(len(x_norms)):
        row, row_norm = products[i], x_norms[i]
        for j in range(len(y_norms)):
            x = min(max((two * row[j] - row_norm - y_norms[j]) * factor, -one), float_type(0))
            x_squared = x * x
            expm1 = (
                float_type(1 / 24)
                + x * float_type(1 / 120)
                + x_squared * (float_type(1 / 720) + x * float_type(1 / 5040))
            )
            expm1 = x + x_squared * (float_type(1 / 2) + x * float_type(1 / 6) + x_squared * expm1)
            for _ in range(5):
                expm1 *= two + expm1
            row[j] = one + expm1


@kernel
def _apply_polynomial_kernel(products: np.ndarray, gamma: float, coef0: float, degree: int) -> None:
    for i in range(len(products)):
        base, result = gamma * products[i] + coef0, 1.0
        for _ in range(degree):
            result *= base
        products[i] = result
