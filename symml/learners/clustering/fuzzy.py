"""Fuzzy c-means (Bezdek, 1981), with two matrix products per iteration."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial, reduce
from math import isclose

import numpy as np

from symml.data.column_statistics import iter_row_blocks
from symml.data.dataset import Dataset
from symml.errors import ModelError
from symml.learners.clustering.base import OptionalWeights, Solver
from symml.learners.clustering.centroids import CentroidClusterer
from symml.learners.clustering.metric_space import PointSet
from symml.models.decisions import Decisions
from symml.progress import log_note, track_progress

FUZZINESS_CANDIDATES = (2.0, 1.5, 1.25, 1.1)
MIN_MEMBERSHIP_CONTRAST = 0.05
SAMPLE_SIZE, SAMPLE_SIZE_PER_CLUSTER = 2000, 50  # rows on which `m` is chosen: the larger
MIN_SQUARED_DISTANCE = 1e-300  # avoids dividing by zero for a point on a center
MAX_MULTIPLIED_EXPONENT = 16  # up to this, repeated multiplication is faster than `pow`
BLOCK_CELL_COUNT = 2**15


@dataclass(eq=False, repr=False)
class FuzzyCMeans(CentroidClusterer):
    """Fuzzy c-means clustering, in which each row has a degree of membership in every cluster.

    Parameters
    ----------
    n_clusters : int or None, default=None
        The number of clusters. None selects the number with the best silhouette.
    m : float or None, default=None
        The fuzziness exponent, greater than 1. None means 2, lowered if centers coincide, as they
        can with many columns.
    init : "k-means++" or table-like, default="k-means++"
        The initialisation method, or one row for each initial center.
    max_iter : int, default=300
        The maximum number of iterations in a run.
    tol : float, default=1e-10
        Iteration stops when the sum of squared center shifts is at most `tol` times the mean
        variance of the columns.
    scale : {"auto", "standard", "range", None}, default="auto"
        How numeric columns are scaled. "auto" standardises them only in a table that also has
        categorical columns.
    max_clusters : int, default=10
        The largest number of clusters that is tried if `n_clusters` is None.
    exclude : collection of str, default=()
        The names of the columns to ignore.
    random_state : int or None, default=0
        The seed of the random number generator. None makes each fit differ.

    Attributes
    ----------
    labels_ : ndarray of shape (row_count,)
        The cluster of each training row, numbered from 0.
    n_clusters_ : int
        The number of clusters.
    silhouettes_ : dict of int to float
        The silhouette of each number of clusters that was tried.
    memberships_ : ndarray of shape (row_count, n_clusters)
        The membership degrees of the training rows. Each row sums to 1.
    cluster_centers_ : ndarray of shape (n_clusters, numeric_column_count)
        The centers, in the units of the numeric columns.
    n_iter_ : int
        The number of iterations run.
    m_ : float
        The fuzziness exponent that was used.
    objective_ : float
        The weighted sum of `membership**m * distance**2`.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.

    Examples
    --------
    >>> model = FuzzyCMeans(2).fit([[0.0], [1.0], [10.0], [11.0]])
    >>> model.predict_proba([[5.5]]).round(2).tolist()
    [[0.5, 0.5]]
    """

    m_: float = field(init=False)

    n_clusters: int | None = None
    m: float | None = None
    init: str | Dataset = "k-means++"
    max_iter: int = 300
    tol: float = 1e-10
    scale: str | None = "auto"
    max_clusters: int = 10
    exclude: Collection[str] = ()
    random_state: int | None = 0

    def predict_proba(self, X: Dataset) -> np.ndarray:
        """Compute each row's degree of membership in each cluster.

        Parameters
        ----------
        X : table-like or observations
            The input rows.

        Returns
        -------
        ndarray of shape (row_count, n_clusters)
            The membership degrees. Each row sums to 1.
        """
        squared_distances = self.to_points(X).compute_distances(self.exemplars_).T ** 2
        return _compute_memberships(squared_distances, self.m_).T

    def decide(self, X: Dataset) -> Decisions:
        """Return `Decisions` with each row's cluster, and its membership as the confidence."""
        memberships = self.predict_proba(X)
        return Decisions.from_predictions(memberships.argmax(axis=1), memberships.max(axis=1))

    def _make_solver(self, points: PointSet, weights: OptionalWeights) -> Solver:
        self._validate_numeric_parameter("m", 1, allow_none=True)
        if self.m == 1:
            raise ModelError("m must be greater than 1, got 1", fix="increase m, or use k-means")
        vectors = points.data
        squared_norms = np.einsum("ij,ij->i", vectors, vectors)
        return partial(
            self._fit_clusters,
            np.column_stack([vectors, np.ones(len(vectors)), squared_norms]),
            weights,
        )

    def _fit_clusters(
        self, augmented_vectors: np.ndarray, weights: OptionalWeights, k: int
    ) -> np.ndarray:
        """Fit `k` clusters. A row of `augmented_vectors` is a vector, 1, and its squared norm."""
        initial_centers = self._initialize_centers(
            augmented_vectors[:, :-2], k, np.random.default_rng(self.random_state), weights
        )
        m = self.m or self._choose_fuzziness(augmented_vectors, initial_centers, weights)
        centers, n_iter = self._optimize_centers(augmented_vectors, initial_centers, m, weights)
        squared_distances = _compute_squared_distances(augmented_vectors, centers)
        memberships = _compute_memberships(squared_distances, m)
        if _has_coincident_centers(memberships):
            log_note("some centres coincide: ask for fewer clusters, or a smaller m")
        self.centers_, self.memberships_, self.m_, self.n_iter_ = centers, memberships.T, m, n_iter
        self.objective_ = float(
            np.vdot(
                _compute_fuzzy_weights(squared_distances, m),
                squared_distances if weights is None else squared_distances * weights,
            )
        )
        return memberships.argmax(axis=0)

    def _choose_fuzziness(
        self, augmented_vectors: np.ndarray, initial_centers: np.ndarray, weights: OptionalWeights
    ) -> float:
        """Return the first of `FUZZINESS_CANDIDATES` with distinct centers on a sample."""
        sample_indices = np.random.default_rng(self.random_state).permutation(
            len(augmented_vectors)
        )
        sample_indices = np.sort(
            sample_indices[: max(SAMPLE_SIZE, SAMPLE_SIZE_PER_CLUSTER * len(initial_centers))]
        )
        sample = augmented_vectors[sample_indices]
        weights = None if weights is None else weights[sample_indices]
        for m in FUZZINESS_CANDIDATES:
            centers, _ = self._optimize_centers(sample, initial_centers, m, weights)
            if not _has_coincident_centers(
                _compute_memberships(_compute_squared_distances(sample, centers), m)
            ):
                break
        if m != FUZZINESS_CANDIDATES[0]:
            log_note(f"using m={m}, since centres coincide at m={FUZZINESS_CANDIDATES[0]:g}")
        return m

    def _optimize_centers(
        self,
        augmented_vectors: np.ndarray,
        centers: np.ndarray,
        m: float,
        sample_weight: OptionalWeights,
    ) -> tuple[np.ndarray, int]:
        tolerance = self.tol * augmented_vectors[:, -1].mean() / max(centers.shape[1], 1)
        weighted_vectors = (
            augmented_vectors
            if sample_weight is None
            else augmented_vectors * sample_weight[:, None]
        )
        slices = iter_row_blocks(len(augmented_vectors), len(centers), BLOCK_CELL_COUNT)
        blocks = [(augmented_vectors[rows], weighted_vectors[rows]) for rows in slices]
        for iteration in track_progress(range(1, self.max_iter + 1), "fuzzy c-means"):
            sums = reduce(
                np.add,
                (
                    _compute_fuzzy_weights(_compute_squared_distances(block, centers), m)
                    @ weighted_block
                    for block, weighted_block in blocks
                ),
            )
            weights = sums[:, -2:-1]
            previous_centers = centers
            centers = np.divide(
                sums[:, :-2], weights, out=previous_centers.copy(), where=weights > 0
            )
            if np.square(centers - previous_centers).sum() <= tolerance:
                return centers, iteration
        return centers, self.max_iter

    def _compute_cost(self, points: PointSet, labels: np.ndarray, weights: np.ndarray) -> float:
        squared_distances = points.compute_distances(self.exemplars_).T ** 2
        return float(
            np.vdot(_compute_fuzzy_weights(squared_distances, self.m_), squared_distances * weights)
        )


def _compute_squared_distances(augmented_vectors: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return the squared distances, of shape (center_count, point_count)."""
    squared_norms = np.square(centers).sum(axis=1)
    return (
        np.column_stack([-2 * centers, squared_norms, np.ones(len(centers))]) @ augmented_vectors.T
    )


def _compute_memberships(squared_distances: np.ndarray, m: float) -> np.ndarray:
    """Return the membership degrees. A point on a center has membership 1 in that cluster."""
    unnormalized_memberships = _compute_power(
        _compute_distance_ratios(squared_distances), 1 / (m - 1)
    )
    return unnormalized_memberships / unnormalized_memberships.sum(axis=0)


def _compute_fuzzy_weights(squared_distances: np.ndarray, m: float) -> np.ndarray:
    """Return `memberships**m` with one elementwise power, as ratio**(m/(m-1)) factorises."""
    distance_ratios = _compute_distance_ratios(squared_distances)
    unnormalized_memberships = _compute_power(distance_ratios, 1 / (m - 1))
    scales = (1 / unnormalized_memberships.sum(axis=0)) ** m
    distance_ratios *= unnormalized_memberships
    distance_ratios *= scales
    return distance_ratios


def _compute_distance_ratios(squared_distances: np.ndarray) -> np.ndarray:
    """Return each point's smallest squared distance divided by each of its squared distances."""
    squared_distances = np.maximum(squared_distances, MIN_SQUARED_DISTANCE)
    return np.divide(squared_distances.min(axis=0), squared_distances, out=squared_distances)


def _compute_power(x: np.ndarray, exponent: float) -> np.ndarray:
    """Return `x**exponent`, by multiplication for the small integers that the default `m` gives."""
    integer_exponent = round(exponent)
    is_small = 1 <= integer_exponent <= MAX_MULTIPLIED_EXPONENT
    if not (is_small and isclose(exponent, integer_exponent)):
        return x**exponent
    if integer_exponent % 2 == 0:
        return _compute_power(x * x, integer_exponent / 2)
    return x if integer_exponent == 1 else x * _compute_power(x, integer_exponent - 1)


def _has_coincident_centers(memberships: np.ndarray) -> bool:
    """Return whether, at one cluster's peak point, another has nearly the same membership."""
    peak_memberships = memberships[:, memberships.argmax(axis=1)]
    is_near_peak = peak_memberships > peak_memberships.diagonal() * (1 - MIN_MEMBERSHIP_CONTRAST)
    return bool(is_near_peak.sum() > len(peak_memberships))
