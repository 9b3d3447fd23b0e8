"""Point sets for clustering: rows, observations or vectors, with a distance measure."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from symml.data.column_statistics import iter_row_blocks
from symml.data.dataset import Dataset
from symml.data.relational_distance import RelationalDistance
from symml.data.table import RowIndex
from symml.errors import DataError
from symml.progress import track_progress

BLOCK_CELL_COUNT = 2**20
SAMPLE_SIZE = 2000  # rows whose distance matrix takes a fraction of a second
FIRST_ORDER_COST = 5  # divides limits on the number of points, since their distances are slower
SYMMETRY_SAMPLE_SIZE = 50  # rows of a precomputed matrix that are compared with its columns
SYMMETRY_RTOL, SYMMETRY_ATOL = 1e-4, 1e-6  # the second is a fraction of the largest distance
MIN_EIGENVALUE = 1e-9  # as a fraction of the mean squared distance; a smaller one is rounding error


@dataclass(eq=False)
class PointSet:
    """Encoded rows with a `DistanceMetric`, or observations with a `RelationalDistance`."""

    data: np.ndarray
    measure: Any

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, rows: RowIndex) -> Self:
        return replace(self, data=self.data[rows])

    @property
    def is_first_order(self) -> bool:
        return isinstance(self.measure, RelationalDistance)

    @property
    def sample_size(self) -> int:
        """The number of points whose distance matrix is fast to compute."""
        return SAMPLE_SIZE // FIRST_ORDER_COST if self.is_first_order else SAMPLE_SIZE

    def sample_points(
        self, size: int | None = None, seed: int | None = 0
    ) -> tuple[np.ndarray, Self]:
        """Return the sorted indices of at most `size` random points, and those points."""
        size = size or self.sample_size
        if len(self) <= size:
            return np.arange(len(self)), self
        sample_indices = np.sort(np.random.default_rng(seed).choice(len(self), size, replace=False))
        return sample_indices, self[sample_indices]

    def compute_distances(self, others: Self) -> np.ndarray:
        """Return the distance matrix, of shape (len(self), len(others))."""
        return self.measure.compute_pairwise(self.data, others.data)

    @cached_property
    def distance_matrix(self) -> np.ndarray:
        return self.compute_distances(self)

    def find_nearest(self, others: Self) -> np.ndarray:
        """Return the index in `others` of each point's nearest point. Ties go to the lowest."""
        nearest_indices = np.empty(len(self), np.intp)
        blocks = list(iter_row_blocks(len(self), len(others), BLOCK_CELL_COUNT))
        for rows in track_progress(blocks, "assigning"):
            nearest_indices[rows] = self[rows].compute_distances(others).argmin(axis=1)
        return nearest_indices


@dataclass(eq=False)
class PrecomputedPoints(PointSet):
    """Points given by their distances to the training points. `measure` holds their indices."""

    @classmethod
    def from_distances(cls, X: Dataset, training_count: int | None = None) -> Self:
        data = np.ascontiguousarray(X, float)
        is_training, training_count = training_count is None, training_count or len(data)
        if data.shape != (len(data), training_count) or not data.size:
            cause = (
                f"precomputed distances need {training_count} columns, but have shape {data.shape}"
            )
            raise DataError(cause, fix="pass each point's distance to each training point")
        # Read as integers, negative numbers, infinity and NaN all come after the finite numbers.
        may_be_invalid = data.view(np.uint64).max() >= np.float64(np.inf).view(np.uint64)
        if may_be_invalid and not 0 <= data.min() <= data.max() < np.inf:
            raise DataError("a precomputed distance is negative, infinite or missing")
        stride = training_count // SYMMETRY_SAMPLE_SIZE + 1
        sample = data[::stride, ::stride]
        if is_training and not np.allclose(
            sample, sample.T, SYMMETRY_RTOL, SYMMETRY_ATOL * sample.max()
        ):
            raise DataError("the precomputed distances are not symmetric", fix="pass (D + D.T) / 2")
        return cls(data, np.arange(len(data)))

    def __getitem__(self, rows: RowIndex) -> Self:
        return replace(self, data=self.data[rows], measure=self.measure[rows])

    def compute_distances(self, others: Self) -> np.ndarray:
        is_all_columns = np.array_equal(others.measure, np.arange(self.data.shape[1]))
        return self.data if is_all_columns else self.data.take(others.measure, axis=1)


@dataclass(frozen=True, eq=False)
class LandmarkEmbedding:
    """Landmark multidimensional scaling (de Silva and Tenenbaum, 2004).

    Classical scaling embeds `landmarks`. Other points are embedded from their distances to them.
    """

    landmarks: PointSet
    mean_squared_distances: np.ndarray
    projection: np.ndarray

    @classmethod
    def from_landmarks(cls, landmarks: PointSet, dimensions: int) -> Self:
        squared_distances = landmarks.distance_matrix**2
        means = squared_distances.mean(axis=0)
        eigenvalues, eigenvectors = np.linalg.eigh(
            (means + means[:, None] - means.mean() - squared_distances) / 2
        )
        eigenvalues = eigenvalues[::-1][:dimensions]
        eigenvectors = eigenvectors[:, ::-1][:, :dimensions]
        eigenvectors = eigenvectors * np.sign(
            eigenvectors[abs(eigenvectors).argmax(axis=0), range(len(eigenvalues))]
        )
        projection = np.zeros((len(means), dimensions))
        positive_indices = np.flatnonzero(eigenvalues > MIN_EIGENVALUE * means.mean())
        projection[:, positive_indices] = eigenvectors[:, positive_indices] / np.sqrt(
            eigenvalues[positive_indices]
        )
        return cls(landmarks, means, projection)

    def embed_points(self, points: PointSet) -> np.ndarray:
        if points is self.landmarks:
            distances = points.distance_matrix
        else:
            distances = points.compute_distances(self.landmarks)
        return (self.mean_squared_distances - distances**2) @ self.projection / 2
