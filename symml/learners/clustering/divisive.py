"""Divisive clustering: DIANA (Kaufman and Rousseeuw, 1990)."""

from collections.abc import Collection
from dataclasses import dataclass
from heapq import heappop, heappush

import numpy as np

from symml.data.column_statistics import iter_row_blocks
from symml.learners.clustering.base import OptionalWeights
from symml.learners.clustering.hierarchy import HierarchicalClusterer
from symml.learners.clustering.metric_space import BLOCK_CELL_COUNT, PointSet

MIN_LEAVES = 50
MIN_DIVISOR = 1e-300


@dataclass(eq=False, repr=False)
class Divisive(HierarchicalClusterer):
    """Hierarchical clustering that repeatedly splits the cluster with the largest diameter.

    A split's height is that diameter. Splitting stops at 50 leaves, unless the cut needs more.

    Parameters
    ----------
    n_clusters : int or None, default=None
        The number of clusters. None selects the number with the best silhouette.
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
    linkage_ : ndarray of shape (leaf_count - 1, 4)
        The splits in reverse order, as a scipy linkage matrix.
    leaves_ : ndarray of shape (row_count,)
        The leaf of each training row.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.
    LimitError
        From `fit`, if there are more than 10,000 rows or 2,000 observations.

    Examples
    --------
    >>> Divisive(2).fit_predict([[0], [2], [4], [9]])
    array([0, 0, 0, 1])
    """

    max_points = 10_000

    n_clusters: int | None = None
    distance_threshold: float | None = None
    metric: str = "auto"
    scale: str | None = "auto"
    max_clusters: int = 10
    exclude: Collection[str] = ()

    def _build_linkage(
        self, points: PointSet, weights: OptionalWeights
    ) -> tuple[np.ndarray, np.ndarray]:
        weights = np.ones(len(points)) if weights is None else weights
        leaf_count = max(MIN_LEAVES, self.n_clusters or self.max_clusters)
        threshold = np.inf if self.distance_threshold is None else self.distance_threshold
        distances, groups = points.distance_matrix, [np.arange(len(points))]
        splits: list[tuple[int, float]] = []  # split s makes groups 2s + 1 and 2s + 2
        heap = [_build_heap_entry(distances, weights, groups[0], 0)] if len(points) > 1 else []
        while heap and (len(splits) + 1 < leaf_count or -heap[0][0] >= threshold):
            negative_diameter, group, total_distances = heappop(heap)
            splits.append((group, -negative_diameter))
            is_splinter = _find_splinter_group(
                distances, weights[groups[group]], groups[group], total_distances
            )
            for subgroup in groups[group][is_splinter], groups[group][~is_splinter]:
                if len(subgroup) > 1:
                    heappush(heap, _build_heap_entry(distances, weights, subgroup, len(groups)))
                groups.append(subgroup)
        return _to_linkage_matrix(splits, groups)


def _build_heap_entry(
    distances: np.ndarray, weights: np.ndarray, member_indices: np.ndarray, group: int
) -> tuple[float, int, np.ndarray]:
    """Return the negated diameter, `group`, and each member's total distance to the others."""
    diameter, total_distances = 0.0, np.empty(len(member_indices))
    for rows in iter_row_blocks(len(member_indices), len(distances), BLOCK_CELL_COUNT):
        block = distances[member_indices[rows]].take(member_indices, axis=1)
        diameter = max(diameter, block.max())
        total_distances[rows] = block @ weights[member_indices]
    self_distances = distances[member_indices, member_indices] * weights[member_indices]
    return -diameter, group, total_distances - self_distances


def _find_splinter_group(
    distances: np.ndarray,
    weights: np.ndarray,
    member_indices: np.ndarray,
    total_distances: np.ndarray,
) -> np.ndarray:
    """Return the mask of the splinter group, which starts with the most distant member.

    Members join it one at a time, while any is nearer on average to it than to the remainder.
    """
    is_splinter = np.zeros(len(member_indices), bool)
    splinter_distances = np.zeros(len(member_indices))
    moved_index, splinter_weight, self_weights = total_distances.argmax(), 0.0, weights.clip(max=1)
    total_weight = weights.sum()
    for splinter_size in range(1, len(member_indices)):
        is_splinter[moved_index] = True
        splinter_distances += (
            distances[member_indices[moved_index]][member_indices] * weights[moved_index]
        )
        splinter_weight += weights[moved_index]
        if splinter_size == len(member_indices) - 1:
            break
        remaining_weights = (total_weight - splinter_weight - self_weights).clip(MIN_DIVISOR)
        remainder_means = (total_distances - splinter_distances) / remaining_weights
        distance_differences = remainder_means - splinter_distances / splinter_weight
        distance_differences[is_splinter] = 0
        moved_index = distance_differences.argmax()
        if distance_differences[moved_index] <= 0:
            break
    return is_splinter


def _to_linkage_matrix(
    splits: list[tuple[int, float]], groups: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return `splits` in reverse order as a linkage matrix, and each point's leaf."""
    internal_groups = [group for group, _ in reversed(splits)]
    leaf_groups = sorted(set(range(len(groups))) - set(internal_groups))
    node_by_group = {
        group: node_index for node_index, group in enumerate(leaf_groups + internal_groups)
    }
    leaves, sizes = np.empty(len(groups[0]), np.intp), dict.fromkeys(leaf_groups, 1)
    for group in leaf_groups:
        leaves[groups[group]] = node_by_group[group]
    merges = []
    for split_index, (group, height) in reversed(list(enumerate(splits))):
        left, right = 2 * split_index + 1, 2 * split_index + 2
        sizes[group] = sizes[left] + sizes[right]
        merges.append((node_by_group[left], node_by_group[right], height, sizes[group]))
    return np.array(merges, float).reshape(-1, 4), leaves
