"""k-means by Lloyd's algorithm, with Hamerly's (2010) bounds to skip distance computations."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from symml.data.dataset import Dataset
from symml.jit.decorators import kernel
from symml.jit.intrinsics import Integer
from symml.learners.clustering.base import OptionalWeights, Solver
from symml.learners.clustering.centroids import CentroidClusterer
from symml.learners.clustering.metric_space import PointSet
from symml.progress import track_progress

TILE_CELL_COUNT = 4096
TILE_ALIGNMENT, MIN_TILE_ROWS = 32, 136  # rows; the inner loops vectorise only on long runs
MAX_LOOP_PRODUCT_COLUMNS = 12
RESTART_CELL_BUDGET = 6_000


@dataclass(eq=False, repr=False)
class KMeans(CentroidClusterer):
    """k-means clustering, which minimises the sum of squared distances to the cluster means.

    Parameters
    ----------
    n_clusters : int or None, default=None
        The number of clusters. None selects the number with the best silhouette.
    init : "k-means++" or table-like, default="k-means++"
        The initialisation method, or one row for each initial center.
    n_init : int or "auto", default="auto"
        The number of runs, of which the best is used. "auto" is 10 on small data and 1 on large.
    max_iter : int, default=300
        The maximum number of iterations in a run.
    tol : float, default=1e-4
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
    cluster_centers_ : ndarray of shape (n_clusters, numeric_column_count)
        The centers, in the units of the numeric columns.
    n_iter_ : int
        The number of iterations run.
    inertia_ : float
        The weighted sum of squared distances from the rows to their centers.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.

    Examples
    --------
    >>> KMeans().fit([[0.0], [1.0], [10.0], [11.0]]).inertia_
    1.0
    """

    n_clusters: int | None = None
    init: str | Dataset = "k-means++"
    n_init: int | str = "auto"
    max_iter: int = 300
    tol: float = 1e-4
    scale: str | None = "auto"
    max_clusters: int = 10
    exclude: Collection[str] = ()
    random_state: int | None = 0

    def _make_solver(self, points: PointSet, weights: OptionalWeights) -> Solver:
        return partial(self._fit_clusters, points.data, weights)

    def _fit_clusters(self, vectors: np.ndarray, weights: OptionalWeights, k: int) -> np.ndarray:
        rng = np.random.default_rng(self.random_state)
        n_init = self._resolve_n_init(RESTART_CELL_BUDGET // max(vectors.size, 1))
        tolerance = self.tol * np.einsum("ij,ij", vectors, vectors) / max(vectors.size, 1)
        runs = (
            _LloydSolver(
                vectors, self._initialize_centers(vectors, k, rng, weights), weights
            ).run_iterations(self.max_iter, tolerance)
            for _ in range(n_init if isinstance(self.init, str) else 1)
        )
        best = min(runs, key=lambda run: run.inertia)
        self.centers_, self.inertia_, self.n_iter_ = best.centers, best.inertia, best.n_iter
        return best.labels

    def _compute_cost(self, points: PointSet, labels: np.ndarray, weights: np.ndarray) -> float:
        return float(np.square(points.data - self.centers_[labels]).sum(axis=1) @ weights)


class _LloydResult(NamedTuple):
    labels: np.ndarray
    centers: np.ndarray
    inertia: float
    n_iter: int


class _LloydSolver:
    """One run of Lloyd's algorithm. The label k marks a point that is not assigned yet.

    Invariant: point i is at most `upper_bounds[i]` from its own center, and at least
    `lower_bounds[i]` from every other center.
    """

    def __init__(self, vectors: np.ndarray, centers: np.ndarray, weights: OptionalWeights) -> None:
        row_count, column_count = vectors.shape
        k = len(centers)
        self.vectors, self.centers, self.weights = vectors, centers, weights
        self.labels = np.full(row_count, k)
        self.upper_bounds = np.ones(row_count)
        self.lower_bounds = np.zeros(row_count)
        self.cluster_sums = np.zeros((k, column_count + 1))  # the last column counts the members
        tile_rows = TILE_CELL_COUNT // (column_count + k + 4) // TILE_ALIGNMENT * TILE_ALIGNMENT
        tile_size = min(row_count, max(tile_rows, MIN_TILE_ROWS))
        self.scratch = (
            np.zeros(tile_size, np.uint64),
            np.zeros(tile_size * column_count),
            np.zeros((4 + k, tile_size)),
        )

    def run_iterations(self, max_iter: int, tolerance: float) -> _LloydResult:
        self._update_assignments(self.centers)
        for n_iter in track_progress(range(1, max_iter + 1), "k-means"):  # noqa: B007
            if self._update_assignments(self._compute_means()) <= tolerance:
                break
        squared_errors = _compute_squared_errors(self.vectors, self.centers, self.labels)
        inertia = float(
            squared_errors.sum() if self.weights is None else squared_errors @ self.weights
        )
        return _LloydResult(self.labels, self.centers, inertia, n_iter)

    def _compute_means(self) -> np.ndarray:
        if self.weights is None:
            return self.cluster_sums[:, :-1] / self.cluster_sums[:, -1:]
        weight_fractions = self.weights / np.bincount(self.labels, self.weights)[self.labels]
        means = np.zeros_like(self.centers)
        np.add.at(means, self.labels, self.vectors * weight_fractions[:, None])
        return means

    def _update_assignments(self, centers: np.ndarray) -> float:
        """Assign each point to the nearest of `centers`, and return the sum of squared shifts."""
        center_bounds, total_shift = _compute_center_shifts(centers, self.centers)
        self.centers = centers
        state = self.labels, self.upper_bounds, self.lower_bounds, self.cluster_sums
        _assign_points(self.vectors, -2 * centers, center_bounds, *self.scratch, *state)
        if np.count_nonzero(self.cluster_sums[:, -1]) < len(centers):
            self._fill_empty_clusters()
        return total_shift

    def _fill_empty_clusters(self) -> None:
        """Give each empty cluster the point farthest from its center, never from a singleton."""
        squared_errors = _compute_squared_errors(self.vectors, self.centers, self.labels)
        for empty_cluster in np.flatnonzero(self.cluster_sums[:, -1] == 0):
            farthest_index = np.where(
                self.cluster_sums[self.labels, -1] > 1, squared_errors, -1
            ).argmax()
            self.cluster_sums[self.labels[farthest_index]] -= [*self.vectors[farthest_index], 1]
            self.cluster_sums[empty_cluster] = [*self.vectors[farthest_index], 1]
            self.labels[farthest_index] = empty_cluster
            self.upper_bounds[farthest_index] = np.inf
            self.lower_bounds[farthest_index] = 0


@kernel(fastmath={"reassoc", "contract"})
def _compute_center_shifts(
    centers: np.ndarray, previous_centers: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return `center_bounds`, with one row per center, and the sum of squared shifts.

    Its columns are the center's shift, the largest shift of any other center, half the distance
    to the nearest other center, and the center's squared norm.
    """
    center_bounds, total_shift = np.zeros((len(centers) + 1, 4)), 0.0
    for cluster in range(len(centers)):
        squared_distance = 0.0
        for j in range(centers.shape[1]):
            squared_distance += (centers[cluster, j] - previous_centers[cluster, j]) ** 2
            center_bounds[cluster, 3] += centers[cluster, j] ** 2
        center_bounds[cluster, 0] = np.sqrt(squared_distance)
        total_shift = total_shift + squared_distance
    for cluster in range(len(centers)):
        max_other_shift, min_squared_distance = 0.0, np.inf
        for other in range(len(centers)):
            squared_distance = 0.0
            for j in range(centers.shape[1]):
                squared_distance += (centers[cluster, j] - centers[other, j]) ** 2
            if other != cluster:
                max_other_shift = max(max_other_shift, center_bounds[other, 0])
                min_squared_distance = min(min_squared_distance, squared_distance)
        center_bounds[cluster, 1] = max_other_shift
        center_bounds[cluster, 2] = np.sqrt(min_squared_distance) / 2
    return center_bounds, total_shift


@kernel(fastmath={"contract"})
def _assign_points(
    vectors: np.ndarray, scaled_centers: np.ndarray, center_bounds: np.ndarray,
    row_indices: np.ndarray, tile: np.ndarray, tile_results: np.ndarray,
    labels: np.ndarray, upper_bounds: np.ndarray, lower_bounds: np.ndarray,
    cluster_sums: np.ndarray,
) -> None:  # fmt: skip
    """Update the bounds, and reassign in tiles the points whose bounds overlap."""
    i = np.uint64(0)  # unsigned, so that numba omits the check for a negative index
    column_count = vectors.shape[1]
    while i < np.uint64(len(vectors)):
        count = np.uint64(0)
        while i < np.uint64(len(vectors)) and count < np.uint64(len(row_indices)):
            cluster = np.uint64(labels[i])
            upper_bound = upper_bounds[i] + center_bounds[cluster, 0]
            lower_bound = lower_bounds[i] - center_bounds[cluster, 1]
            upper_bounds[i], lower_bounds[i], row_indices[count] = upper_bound, lower_bound, i
            count += np.uint64(upper_bound >= max(lower_bound, center_bounds[cluster, 2]))
            i += np.uint64(1)
        if column_count <= MAX_LOOP_PRODUCT_COLUMNS:
            _compute_products_by_loop(
                vectors,
                row_indices[:count],
                scaled_centers,
                tile.reshape(column_count, len(row_indices)),
                tile_results,
            )
        else:
            _compute_products_by_blas(
                vectors,
                row_indices[:count],
                scaled_centers,
                tile.reshape(len(row_indices), column_count),
                tile_results,
            )
        _find_two_nearest(count, center_bounds, tile_results)
        for tile_row in range(count):
            row, new_label = row_indices[tile_row], np.uint64(tile_results[-2, tile_row])
            old_label, labels[row] = np.uint64(labels[row]), new_label
            upper_bounds[row] = tile_results[-4, tile_row]
            lower_bounds[row] = tile_results[-3, tile_row]
            if new_label != old_label:
                for j in range(column_count):
                    cluster_sums[new_label, j] += vectors[row, j]
                cluster_sums[new_label, column_count] += 1
            if new_label != old_label and old_label < np.uint64(len(scaled_centers)):
                for j in range(column_count):
                    cluster_sums[old_label, j] -= vectors[row, j]
                cluster_sums[old_label, column_count] -= 1


@kernel(fastmath={"contract"}, _nrt=False)
def _compute_products_by_loop(
    vectors: np.ndarray,
    row_indices: np.ndarray,
    scaled_centers: np.ndarray,
    tile: np.ndarray,
    tile_results: np.ndarray,
) -> None:
    """Write each point's dot product with `scaled_centers[c]` to `tile_results[c]`.

    The last row of `tile_results` receives each point's squared norm.
    """
    squared_norms, last_column = tile_results[-1], len(tile) - 1
    for j in range(len(tile)):
        for tile_row in range(len(row_indices)):
            tile[j, tile_row] = vectors[row_indices[tile_row], j]
        for tile_row in range(len(row_indices)):
            squared_norms[tile_row] = tile[j, tile_row] ** 2 + (
                squared_norms[tile_row] if j else 0.0
            )
    for cluster in range(len(scaled_centers)):
        products = tile_results[cluster]
        for j in range(0, len(tile), 2):
            first_coefficient = scaled_centers[cluster, j]
            second_coefficient = scaled_centers[cluster, j + 1] if j < last_column else 0.0
            first_values, second_values = tile[j], tile[min(j + 1, last_column)]
            for tile_row in range(len(row_indices)):
                products[tile_row] = (
                    (products[tile_row] if j else 0.0)
                    + first_coefficient * first_values[tile_row]
                    + second_coefficient * second_values[tile_row]
                )


@kernel(fastmath={"reassoc", "contract"})
def _compute_products_by_blas(
    vectors: np.ndarray,
    row_indices: np.ndarray,
    scaled_centers: np.ndarray,
    tile: np.ndarray,
    tile_results: np.ndarray,
) -> None:
    """Do the same as `_compute_products_by_loop` with BLAS, which is faster for many columns."""
    for tile_row in range(len(row_indices)):
        squared_norm, vector, tile_vector = 0.0, vectors[row_indices[tile_row]], tile[tile_row]
        for j in range(len(vector)):
            tile_vector[j] = vector[j]
            squared_norm += vector[j] ** 2
        tile_results[-1, tile_row] = squared_norm
    np.dot(scaled_centers, tile.T, tile_results[: len(scaled_centers)])


@kernel(fastmath={"nnan", "nsz"}, _nrt=False)
def _find_two_nearest(count: Integer, center_bounds: np.ndarray, tile_results: np.ndarray) -> None:
    """Write each point's two smallest distances and its label to `tile_results[-4:-1]`.

    Ties go to the lowest label.
    """
    nearest_distances = tile_results[-4]
    second_distances = tile_results[-3]
    nearest_labels = tile_results[-2]
    squared_norms = tile_results[-1]
    for tile_row in range(count):
        nearest_distances[tile_row], second_distances[tile_row] = np.inf, np.inf
    for cluster in range(len(tile_results) - 4):
        products, center_squared_norm = tile_results[cluster], center_bounds[cluster, 3]
        for tile_row in range(count):
            value = products[tile_row] + center_squared_norm
            best_value = nearest_distances[tile_row]
            best_label = nearest_labels[tile_row]
            second_distances[tile_row] = min(second_distances[tile_row], max(value, best_value))
            nearest_distances[tile_row] = min(value, best_value)
            nearest_labels[tile_row] = cluster if value < best_value else best_label
    for tile_row in range(count):
        nearest_distances[tile_row] = np.sqrt(
            max(nearest_distances[tile_row] + squared_norms[tile_row], 0.0)
        )
        second_distances[tile_row] = np.sqrt(
            max(second_distances[tile_row] + squared_norms[tile_row], 0.0)
        )


@kernel(fastmath={"reassoc", "contract"})
def _compute_squared_errors(
    vectors: np.ndarray, centers: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    squared_errors = np.empty(len(vectors))
    for i in range(len(vectors)):
        cluster, squared_distance = labels[i], 0.0
        for j in range(vectors.shape[1]):
            squared_distance += (vectors[i, j] - centers[cluster, j]) ** 2
        squared_errors[i] = squared_distance
    return squared_errors
