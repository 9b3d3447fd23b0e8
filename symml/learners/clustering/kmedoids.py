"""k-medoids by FasterPAM (Schubert and Rousseeuw, 2021)."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from symml.learners.clustering.base import BaseClusterer, OptionalWeights, Solver
from symml.learners.clustering.centroids import sample_weighted_indices
from symml.learners.clustering.faster_pam import run_faster_pam
from symml.learners.clustering.metric_space import PointSet, PrecomputedPoints

RESTART_CELL_BUDGET = 800_000
MAX_FULL_SEARCH = 5  # times `PointSet.sample_size`; with more points, half as many are sampled
SEED_TRIALS = 4  # candidates that are drawn for each initial medoid


@dataclass(eq=False, repr=False)
class KMedoids(BaseClusterer):
    """k-medoids clustering, which minimises the sum of distances to a member of each cluster.

    Parameters
    ----------
    n_clusters : int or None, default=None
        The number of clusters. None selects the number with the best silhouette.
    metric : str, default="auto"
        "auto", "euclidean", "manhattan", "chebyshev", "hamming", "mixed" (Gower's distance), or
        "precomputed" if `X` is a symmetric distance matrix.
    scale : {"auto", "standard", "range", None}, default="auto"
        How numeric columns are scaled. "auto" standardises them only in a table that also has
        categorical columns.
    n_init : int or "auto", default="auto"
        The number of runs, of which the best is used. "auto" is 10 on small data and 1 on large.
    max_samples : int or None, default=None
        The size of the random sample in which medoids are searched. None uses every point up to
        10,000 rows or 2,000 observations, and half that number above the limit.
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
    medoid_indices_ : ndarray of shape (n_clusters,)
        The training row index of each medoid.
    cluster_centers_ : ndarray
        The medoids.
    inertia_ : float
        The weighted sum of distances from the rows to their medoids.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.

    Examples
    --------
    >>> KMedoids(2).fit([[0.0], [1.0], [3.0], [10.0], [11.0], [15.0]]).medoid_indices_.tolist()
    [1, 4]
    """

    exemplars_: PointSet = field(init=False)
    medoid_indices_: np.ndarray = field(init=False)

    n_clusters: int | None = None
    metric: str = "auto"
    scale: str | None = "auto"
    n_init: int | str = "auto"
    max_samples: int | None = None
    max_clusters: int = 10
    exclude: Collection[str] = ()
    random_state: int | None = 0

    @property
    def cluster_centers_(self) -> np.ndarray:
        """The medoids: observations, or rows in which a category is its index in the schema."""
        return self.exemplars_.data

    def _make_solver(self, points: PointSet, weights: OptionalWeights) -> Solver:
        self._validate_numeric_parameter("max_samples", 1, integer=True, allow_none=True)
        return partial(self._fit_clusters, points, weights)

    def _fit_clusters(self, points: PointSet, weights: OptionalWeights, k: int) -> np.ndarray:
        sample_size = max(self.max_samples or _compute_max_samples(points), k)
        sample_indices, sample = points.sample_points(sample_size, self.random_state)
        rng = np.random.default_rng(self.random_state)
        n_init = self._resolve_n_init(RESTART_CELL_BUDGET // len(sample) ** 2)
        costs = (
            sample.distance_matrix
            if weights is None
            else sample.distance_matrix * weights[sample_indices]
        )
        runs = (run_faster_pam(costs, _initialize_medoids(costs, k, rng)) for _ in range(n_init))
        medoids = sample_indices[np.sort(min(runs, key=lambda run: run[0])[1])]
        distances = (
            sample.distance_matrix[medoids].T
            if sample is points
            else points.compute_distances(points[medoids])
        )
        labels, nearest_distances = distances.argmin(axis=1), distances.min(axis=1)
        # Each medoid belongs to its own cluster, even if two medoids are equal.
        labels[medoids] = np.arange(k)
        nearest_distances[medoids] = 0
        self.medoid_indices_, self.exemplars_ = medoids, points[medoids]
        self.inertia_ = float(
            nearest_distances.sum() if weights is None else nearest_distances @ weights
        )
        return labels

    def _compute_cost(self, points: PointSet, labels: np.ndarray, weights: np.ndarray) -> float:
        return float(
            points.compute_distances(self.exemplars_)[np.arange(len(labels)), labels] @ weights
        )


def _compute_max_samples(points: PointSet) -> int:
    """Return the default size of the sample in which medoids are searched."""
    limit = MAX_FULL_SEARCH * points.sample_size
    if isinstance(points, PrecomputedPoints) or len(points) <= limit:
        return len(points)
    return limit // 2


def _initialize_medoids(distances: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Return `k` distinct point indices, chosen by greedy distance-weighted sampling."""
    nearest_distances, medoids = np.full(len(distances), np.inf), []
    weights = is_available = np.ones(len(distances))
    for uniform_samples in rng.random((k, SEED_TRIALS)):
        trial_indices = sample_weighted_indices(
            weights if weights.any() else is_available, uniform_samples
        )
        trial_distances = np.minimum(distances[trial_indices], nearest_distances)
        best_trial = trial_distances.sum(axis=1).argmin()
        medoids.append(trial_indices[best_trial])
        nearest_distances, is_available[trial_indices[best_trial]] = trial_distances[best_trial], 0
        weights = nearest_distances * is_available
    return np.array(medoids)
