"""Agglomerative clustering, on scipy's linkage."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
lazy from scipy.cluster.hierarchy import linkage

from symml.data.column_statistics import iter_row_blocks
from symml.data.distances import DistanceMetric
from symml.data.table import Table
from symml.learners.clustering.base import OptionalWeights
from symml.learners.clustering.hierarchy import HierarchicalClusterer
from symml.learners.clustering.metric_space import BLOCK_CELL_COUNT, PointSet
from symml.preparation.encoding import MatrixEncoder
from symml.progress import track_progress

LINKAGES = ("ward", "average", "complete", "single")


@dataclass(eq=False, repr=False)
class Agglomerative(HierarchicalClusterer):
    """Hierarchical clustering that repeatedly merges the two nearest clusters.

    Parameters
    ----------
    n_clusters : int or None, default=None
        The number of clusters. None selects the number with the best silhouette.
    linkage : {"ward", "average", "complete", "single"}, default="ward"
        The definition of the distance between two clusters.
    distance_threshold : float or None, default=None
        Clusters at least this far apart stay separate. It cannot be set with `n_clusters`.
    metric : str, default="auto"
        "auto", "euclidean", "manhattan", "chebyshev", "hamming", "mixed" (Gower's distance), or
        "precomputed" if `X` is a symmetric distance matrix.
    scale : {"auto", "standard", "range", None}, default="auto"
        How numeric columns are scaled. "auto" standardises them only in a table that also has
        categorical columns.
    max_clusters : int, default=10
        The largest number of clusters that is tried if `n_clusters` is None.
    exclude : collection of str, default=()
        The names of the columns to ignore.

    Attributes
    ----------
    labels_ : ndarray of shape (row_count,)
        The cluster of each training row, numbered from 0.
    n_clusters_ : int
        The number of clusters.
    silhouettes_ : dict of int to float
        The silhouette of each number of clusters that was tried.
    linkage_ : ndarray of shape (row_count - 1, 4)
        The merges, as a scipy linkage matrix.
    children_ : ndarray of shape (row_count - 1, 2)
        The two nodes of each merge.
    distances_ : ndarray of shape (row_count - 1,)
        The height of each merge.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.
    LimitError
        From `fit`, if there are more than 15,000 rows or 3,000 observations.

    Examples
    --------
    >>> Agglomerative(linkage="single", distance_threshold=3).fit_predict([[0], [2], [4], [9]])
    array([0, 0, 0, 1])
    """

    max_points = 15_000

    n_clusters: int | None = None
    linkage: str = "ward"
    distance_threshold: float | None = None
    metric: str = "auto"
    scale: str | None = "auto"
    max_clusters: int = 10
    exclude: Collection[str] = ()

    @property
    def children_(self) -> np.ndarray:
        return self.linkage_[:, :2].astype(np.intp)

    @property
    def distances_(self) -> np.ndarray:
        """The height of each merge."""
        return self.linkage_[:, 2]

    def _fit_distance_measure(
        self, table: Table, weights: OptionalWeights, mixed_type_metric: str = "manhattan"
    ) -> DistanceMetric | MatrixEncoder:
        return super()._fit_distance_measure(
            table, weights, "euclidean" if self.linkage == "ward" else mixed_type_metric
        )

    def _build_linkage(
        self, points: PointSet, weights: OptionalWeights
    ) -> tuple[np.ndarray, np.ndarray]:
        self._validate_choice_parameter("linkage", LINKAGES)
        if weights is not None and self.linkage in ("ward", "average"):  # the others ignore sizes
            merges = _link_weighted(
                points.compute_distances(points), weights, self.linkage == "ward"
            )
            return merges, np.arange(len(points))
        merges = (
            linkage(_compute_condensed_distances(points), self.linkage)
            if len(points) > 1
            else np.empty((0, 4))
        )
        return merges, np.arange(len(points))


def _link_weighted(distances: np.ndarray, weights: np.ndarray, is_ward: bool) -> np.ndarray:
    """Return the Ward or average linkage of weighted points, which scipy does not compute.

    It follows chains of nearest neighbours, with the Lance-Williams updates (Murtagh, 1983).
    """
    sizes, costs = weights.copy(), np.array(distances, float)
    if is_ward:
        for row, size in zip(costs, sizes, strict=True):
            row *= row * 2 * size * sizes / (size + sizes)
    np.fill_diagonal(costs, np.inf)
    merges, chain = list[tuple[int, int, float]](), list[int]()
    for _ in track_progress(range(len(sizes) - 1), "merging"):
        chain = chain or [int(sizes.argmax())]
        while len(chain) < 2 or costs[chain[-1], chain[-2]] > costs[chain[-1]].min():
            chain.append(int(costs[chain[-1]].argmin()))
        a, b = chain.pop(), chain.pop()
        merges.append((a, b, costs[a, b] ** (0.5 if is_ward else 1)))
        ward_sizes = sizes * is_ward
        weighted_costs = (sizes[a] + ward_sizes) * costs[a] + (sizes[b] + ward_sizes) * costs[b]
        costs[a] = costs[:, a] = (weighted_costs - ward_sizes * costs[a, b]) / (
            sizes[a] + sizes[b] + ward_sizes
        )
        costs[b] = costs[:, b] = np.inf
        sizes[a], sizes[b] = sizes[a] + sizes[b], 0
    return _to_linkage_matrix(merges)


def _to_linkage_matrix(merges: list[tuple[int, int, float]]) -> np.ndarray:
    """Return scipy's linkage matrix for merges that name each cluster by any of its points."""
    point_count = len(merges) + 1
    nodes, rows = np.arange(point_count), []
    for node, (a, b, height) in enumerate(sorted(merges, key=lambda merge: merge[2]), point_count):
        is_member = (nodes == nodes[a]) | (nodes == nodes[b])
        rows.append((*sorted(nodes[[a, b]]), height, is_member.sum()))
        nodes[is_member] = node
    return np.array(rows, float).reshape(-1, 4)


def _compute_condensed_distances(points: PointSet) -> np.ndarray:
    """Return the flattened upper triangle of the distance matrix, computed in blocks if large."""
    point_count = len(points)
    if point_count <= points.sample_size:
        return points.distance_matrix[~np.tri(point_count, dtype=bool)]
    condensed, offset = np.empty(point_count * (point_count - 1) // 2), 0
    blocks = list(iter_row_blocks(point_count, point_count, BLOCK_CELL_COUNT))
    for rows in track_progress(blocks, "measuring distances"):
        for i, row in enumerate(points[rows].compute_distances(points[rows.start :]), 1):
            condensed[offset : offset + len(row) - i] = row[i:]
            offset += len(row) - i
    return condensed
