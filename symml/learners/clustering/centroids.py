"""The base class of k-means and fuzzy c-means, which encode data as Euclidean vectors."""

from functools import cached_property
from typing import Self

import numpy as np

from symml.data.dataset import Dataset, SampleWeight
from symml.data.distances import DistanceMetric
from symml.data.table import Table
from symml.errors import ModelError
from symml.learners.clustering.base import BaseClusterer, OptionalWeights, is_numeric
from symml.learners.clustering.metric_space import LandmarkEmbedding, PointSet
from symml.preparation.encoding import MatrixEncoder

EMBEDDING_DIMENSIONS, MIN_COLUMNS_FOR_GRAM_MATRIX = 16, 50
MAX_SEED_CANDIDATES = 20_000
SEED_CANDIDATES_PER_CLUSTER = 20  # raises that limit where there are over 1,000 clusters
CENTERING_SAMPLE_SIZE = 1000  # rows; centering only limits rounding error, so it may be approximate
ROUNDING_ERROR = 1e-14  # of a squared distance, as a fraction of the two squared norms


class CentroidClusterer(BaseClusterer):
    """A clusterer with `centers_` in the space of the encoded, approximately centered vectors.

    Categories are one-hot encoded. First-order observations are embedded from their distances.
    """

    init: str | Dataset = "k-means++"
    max_iter: int
    tol: float
    centers_: np.ndarray
    embedding_: LandmarkEmbedding | None = None

    @property
    def cluster_centers_(self) -> np.ndarray:
        """The centers in the units of the numeric columns, or in embedding coordinates."""
        if self.embedding_:
            return self.centers_
        return self.distance_measure_.restore_numeric_columns(self.centers_)

    @property
    def exemplars_(self) -> PointSet:
        return EuclideanPoints.from_vectors(self.centers_)

    def to_points(self, X: Dataset) -> PointSet:
        points = super().to_points(X)
        if self.embedding_:
            return EuclideanPoints.from_vectors(self.embedding_.embed_points(points))
        return points

    def has_valid_state(self) -> bool:
        dimension_count = (
            EMBEDDING_DIMENSIONS if self.embedding_ else self.distance_measure_.feature_count
        )
        return self.centers_.shape == (self.n_clusters_, dimension_count)

    def _validate_parameters(self) -> None:
        super()._validate_parameters()
        self._validate_numeric_parameter("max_iter", 1, integer=True)
        self._validate_numeric_parameter("tol", 0)

    def _fit_points(self, X: Dataset, sample_weight: SampleWeight | None) -> PointSet:
        points = super()._fit_points(X, sample_weight)
        if not points.is_first_order:
            return points
        self.embedding_ = LandmarkEmbedding.from_landmarks(
            points.sample_points(seed=self.random_state)[1], EMBEDDING_DIMENSIONS
        )
        return EuclideanPoints.from_vectors(self.embedding_.embed_points(points))

    def _fit_distance_measure(
        self, table: Table, weights: OptionalWeights, mixed_type_metric: str = ""
    ) -> MatrixEncoder:
        scale = self._resolve_scale(table)
        if weights is None and not scale and is_numeric(table) and not np.isnan(table.values.min()):
            sample = table.values[:: len(table) // CENTERING_SAMPLE_SIZE + 1]
            table = Table(table.attributes, np.asfortranarray(sample))  # for fast column sums
        return MatrixEncoder.fit(table, weights, scale=scale)

    def _convert_table_to_points(self, table: Table) -> PointSet:
        encoder = self.distance_measure_
        if len(encoder.indicators) or (encoder.scale != 1).any() or np.isnan(table.values.min()):
            return EuclideanPoints.from_vectors(encoder.transform(table))
        return EuclideanPoints.from_vectors(np.subtract(table.values, encoder.centre, order="C"))

    def _initialize_centers(
        self, vectors: np.ndarray, k: int, rng: np.random.Generator, weights: OptionalWeights
    ) -> np.ndarray:
        """Return the rows of `init` as vectors, or `k` centers chosen by k-means++."""
        if isinstance(self.init, str):
            self._validate_choice_parameter("init", ["k-means++", "a row for each centre"])
            if weights is not None:  # seed from a sample that is drawn by the weights
                vectors = vectors[sample_weighted_indices(weights, rng.random(MAX_SEED_CANDIDATES))]
            return seed_kmeans_plus_plus(vectors, k, rng)
        centers = self.to_points(self.init).data
        if len(centers) != k:
            cause = f"init has {len(centers)} centres for {k} clusters"
            raise ModelError(cause, fix=f"set n_clusters={len(centers)}")
        return centers


class EuclideanPoints(PointSet):
    """Vectors near the origin, with the Euclidean distance."""

    @classmethod
    def from_vectors(cls, data: np.ndarray) -> Self:
        dimension_count = data.shape[1]
        return cls(
            data,
            DistanceMetric("euclidean", 2.0, np.ones(dimension_count), np.zeros(dimension_count)),
        )

    @cached_property
    def distance_matrix(self) -> np.ndarray:
        """All pairwise distances. With many columns, those within rounding error of 0 are 0."""
        if self.data.shape[1] < MIN_COLUMNS_FOR_GRAM_MATRIX:
            return self.compute_distances(self)
        gram_matrix = self.data @ self.data.T
        squared_norm_sums = np.add.outer(gram_matrix.diagonal(), gram_matrix.diagonal())
        squared_distances = squared_norm_sums - 2 * gram_matrix
        return np.sqrt(
            np.where(squared_distances > ROUNDING_ERROR * squared_norm_sums, squared_distances, 0)
        )


def seed_kmeans_plus_plus(vectors: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Return `k` initial centers by greedy k-means++ (Arthur and Vassilvitskii, 2007)."""
    candidate_count = max(MAX_SEED_CANDIDATES, SEED_CANDIDATES_PER_CLUSTER * k)
    if len(vectors) > candidate_count:
        vectors = vectors[rng.integers(len(vectors), size=candidate_count)]
    squared_norms = np.einsum("ij,ij->i", vectors, vectors)
    min_squared_distances, seed_indices = np.full(len(vectors), np.inf), []
    trial_indices = rng.integers(len(vectors), size=1)
    for uniform_samples in rng.random((k, 2 + int(np.log(k)))):
        squared_distances = (-2 * vectors[trial_indices]) @ vectors.T
        squared_distances += squared_norms
        squared_distances += squared_norms[trial_indices, None]
        best_trial = (
            np.minimum(squared_distances, min_squared_distances, out=squared_distances)
            .sum(axis=1)
            .argmin()
        )
        min_squared_distances = np.maximum(squared_distances[best_trial], 0)
        seed_indices.append(trial_indices[best_trial])
        trial_indices = sample_weighted_indices(min_squared_distances, uniform_samples)
    return vectors[seed_indices]


def sample_weighted_indices(weights: np.ndarray, uniform_samples: np.ndarray) -> np.ndarray:
    """Map `uniform_samples` in [0, 1) to indices with probability proportional to `weights`."""
    cumulative_weights = weights.cumsum()
    return cumulative_weights[:-1].searchsorted(uniform_samples * cumulative_weights[-1], "right")
