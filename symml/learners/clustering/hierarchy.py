"""The base class of agglomerative and divisive clustering, which cut a tree of clusters."""

import numpy as np

from symml.errors import DataError, LimitError, ModelError
from symml.learners.clustering.base import NEGLIGIBLE_WEIGHT, BaseClusterer, OptionalWeights, Solver
from symml.learners.clustering.metric_space import FIRST_ORDER_COST, PointSet


class HierarchicalClusterer(BaseClusterer):
    """A clusterer with a scipy linkage matrix, `linkage_`, and each point's leaf, `leaves_`.

    It is cut into `n_clusters`, or wherever clusters are at least `distance_threshold` apart.
    Clusters are numbered by their first members. A new point joins its nearest training point.
    """

    distance_threshold: float | None
    max_points: int
    selects_n_clusters_on_sample = False
    linkage_: np.ndarray
    leaves_: np.ndarray

    def _build_linkage(
        self, points: PointSet, weights: OptionalWeights
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the linkage matrix in increasing order of height, and each point's leaf."""
        raise NotImplementedError

    def _validate_parameters(self) -> None:
        super()._validate_parameters()
        self._validate_numeric_parameter("distance_threshold", 0, allow_none=True)
        if self.n_clusters and self.distance_threshold is not None:
            raise ModelError("n_clusters and distance_threshold are both set", fix="set only one")

    def _make_solver(self, points: PointSet, weights: OptionalWeights) -> Solver:
        if weights is not None and weights.min() <= NEGLIGIBLE_WEIGHT:
            cause = f"sample_weight has a zero, and every row is a leaf of {type(self).__name__}"
            raise DataError(cause, fix="drop the rows of zero weight")
        max_points = self.max_points // (FIRST_ORDER_COST if points.is_first_order else 1)
        if len(points) > max_points:
            cause = f"{type(self).__name__} takes up to {max_points:,} points, not {len(points):,}"
            raise LimitError(cause, fix="use medoids, conceptual or kmeans, or take a sample")
        self.linkage_, self.leaves_ = self._build_linkage(points, weights)
        self.exemplars_ = points[np.arange(len(points))]
        return lambda k: _renumber_by_first_member(cut_linkage(self.linkage_, k)[self.leaves_])

    def _select_n_clusters(self, points: PointSet, solve: Solver, weights: OptionalWeights) -> int:
        if self.distance_threshold is None:
            return super()._select_n_clusters(points, solve, weights)
        return 1 + int((self.linkage_[:, 2] >= self.distance_threshold).sum())

    def _get_exemplar_labels(self) -> np.ndarray:
        return self.labels_

    def _compute_cost(self, points: PointSet, labels: np.ndarray, weights: np.ndarray) -> float:
        """Return the sum of distances to each cluster's medoid, which is found in a sample."""
        cost = 0.0
        for label in np.unique(labels):
            members, member_weights = points[labels == label], weights[labels == label]
            sample_indices, sample = members.sample_points()
            medoid_index = (member_weights[sample_indices] @ sample.distance_matrix).argmin()
            cost += member_weights @ members.compute_distances(sample[[medoid_index]])[:, 0]
        return float(cost)


def cut_linkage(linkage: np.ndarray, k: int) -> np.ndarray:
    """Return the root node of each leaf after the last `k - 1` merges are undone."""
    leaf_count = len(linkage) + 1
    root_by_node = list(range(2 * leaf_count - k))
    merges = list(enumerate(linkage[: leaf_count - k, :2].tolist(), leaf_count))
    for node, (left, right) in reversed(merges):
        root_by_node[int(left)] = root_by_node[int(right)] = root_by_node[node]
    return np.array(root_by_node[:leaf_count])


def _renumber_by_first_member(groups: np.ndarray) -> np.ndarray:
    _, first_indices, codes = np.unique(groups, return_index=True, return_inverse=True)
    return first_indices.argsort().argsort()[codes]
