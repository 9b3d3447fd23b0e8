"""Exact nearest-neighbour search. Ties go to the row with the lower index."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from symml.data.column_statistics import iter_row_blocks
from symml.data.distances import DistanceMetric
from symml.learners.neighbours import kernels
from symml.preparation.encoding import MAX_FLOAT32_MAGNITUDE

TILE_ROWS = 256
MAX_BLOCK_SCORES = 2**17
# A k-d tree is fastest from this size. Each further column quadruples the rows that it needs.
KD_TREE_ROWS, KD_TREE_COLUMNS = 2000, 7
MAX_INDICATORS = 8  # per categorical column, in the dot-product lower bound

type NeighbourArrays = tuple[np.ndarray, np.ndarray]
"""Each row's scores in increasing order, and the indices of the corresponding neighbours."""


class NeighbourIndex:
    """Training rows, searched by a k-d tree, dot products or brute force, whichever is fastest."""

    def __init__(self, values: np.ndarray, metric: DistanceMetric) -> None:
        self.values, self.metric = np.require(values, float, ["C", "W"]), metric

    def has_valid_state(self) -> bool:
        return self.values.shape[1:] == self.metric.column_scales.shape

    def find_nearest(self, rows: np.ndarray, k: int) -> NeighbourArrays:
        """Return the distances and indices of each row's `k` nearest neighbours."""
        reduced_distances, indices = _allocate_neighbour_arrays(len(rows), k, len(self.values))
        is_vector_row = ~np.isnan(rows[:, self._is_numeric].sum(axis=1)) & self._is_vector_space
        for row_mask, search in (
            (is_vector_row, self._select_vector_search()),
            (~is_vector_row, self._search_brute_force),
        ):
            if row_mask.any():
                results = reduced_distances[row_mask], indices[row_mask]
                search(np.ascontiguousarray(rows[row_mask]), *results)
                reduced_distances[row_mask], indices[row_mask] = results
        return self.metric.to_distances(reduced_distances), indices

    def _select_vector_search(self) -> Callable[[np.ndarray, np.ndarray, np.ndarray], None]:
        """Return the fastest search for rows that have no missing number."""
        row_count, column_count = self.values.shape
        min_row_count = KD_TREE_ROWS * 4 ** max(column_count - KD_TREE_COLUMNS, 0)
        if row_count >= min_row_count and self._is_numeric.all():
            return self._search_kd_tree
        return self._search_by_dot_products if self.metric.p == 2 else self._search_brute_force

    def _search_brute_force(
        self, rows: np.ndarray, best_scores: np.ndarray, indices: np.ndarray
    ) -> None:
        for tile in iter_row_blocks(len(self.values), 1, TILE_ROWS):
            columns = self.metric.to_column_major(self.values[tile])
            for block in iter_row_blocks(len(rows), TILE_ROWS, MAX_BLOCK_SCORES):
                scores = self.metric.compute_reduced_distances(rows[block], columns)
                kernels.merge_scores(scores, tile.start, best_scores[block], indices[block])

    def _search_by_dot_products(
        self, rows: np.ndarray, best_scores: np.ndarray, indices: np.ndarray
    ) -> None:
        """Compute float32 lower bounds, and exact distances only where a bound is small enough."""
        query_vectors = self._build_vectors(rows)
        norms, query_vectors[:, -1] = query_vectors[:, -1].astype(float), -0.5
        query_vectors *= -2
        arrays = rows, self.values, self.metric.column_scales, best_scores, indices
        for i, tile_vectors in enumerate(self._tiles):
            kernels.merge_by_dot_products(
                query_vectors, norms, tile_vectors, i * TILE_ROWS, *arrays
            )

    def _search_kd_tree(
        self, rows: np.ndarray, best_scores: np.ndarray, indices: np.ndarray
    ) -> None:
        tree, scales = self._kd_tree, self.metric.column_scales
        node_count = len(tree.nodes)
        scratch = np.empty(node_count, np.int64), np.empty(node_count), np.empty(kernels.LEAF_SIZE)
        kernels.search_kd_tree(tree, rows, scales, self.metric.p, *scratch, best_scores, indices)

    def _scale_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the numeric columns, centered and scaled as the metric specifies."""
        numeric_scales = self.metric.column_scales[self._is_numeric]
        scaled = (rows[:, self._is_numeric] - self._centre) * numeric_scales
        return scaled.clip(-MAX_FLOAT32_MAGNITUDE, MAX_FLOAT32_MAGNITUDE)

    def _build_vectors(self, rows: np.ndarray) -> np.ndarray:
        """Return `rows` as vectors, each followed by its squared norm minus a rounding margin.

        Categories are one-hot encoded modulo `MAX_INDICATORS`. A collision only reduces a
        distance, so the result remains a lower bound.
        """
        codes = np.nan_to_num(rows[:, ~self._is_numeric], nan=-1).astype(int)
        indicator_counts = self._indicator_counts
        indicators = np.zeros((len(rows), indicator_counts.sum()), np.float32)
        np.put_along_axis(
            indicators,
            codes % indicator_counts + indicator_counts.cumsum() - indicator_counts,
            0.5**0.5,
            axis=1,
        )
        vectors = np.hstack([self._scale_rows(rows), indicators])
        rounding_margin = (vectors.shape[1] + 8) * 2.0**-22
        norms = np.einsum("ij,ij->i", vectors, vectors) * (1 - rounding_margin) - 1e-30
        return np.hstack([vectors, norms[:, None]], dtype=np.float32)

    @cached_property
    def _is_numeric(self) -> np.ndarray:
        return self.metric.column_scales > 0

    @cached_property
    def _is_vector_space(self) -> bool:
        """Whether the metric is a norm on vectors, which needs every numeric value present."""
        has_missing = np.isnan(self.values.sum(axis=0)[self._is_numeric]).any()
        return self.metric.name != "mixed" and self.values.size > 0 and not has_missing

    @cached_property
    def _indicator_counts(self) -> np.ndarray:
        max_codes = np.fmax.reduce(self.values[:, ~self._is_numeric], initial=0)
        return (max_codes + 1).clip(max=MAX_INDICATORS).astype(int)

    @cached_property
    def _centre(self) -> np.ndarray:
        return np.median(self.values[:: 1 + len(self.values) // 255, self._is_numeric], axis=0)

    @cached_property
    def _tiles(self) -> list[np.ndarray]:
        tiles = iter_row_blocks(len(self.values), 1, TILE_ROWS)
        return [self._build_vectors(self.values[tile]).T.copy() for tile in tiles]

    @cached_property
    def _kd_tree(self) -> kernels.KdTree:
        row_count, column_count = self.values.shape
        columns = np.zeros((column_count, row_count + kernels.LEAF_SIZE))
        columns[:, :row_count] = self.values.T
        # Space for the largest possible tree: pages that are never written use no physical memory.
        nodes = np.empty((2 * row_count, 4), np.int64)
        boxes = np.empty((2 * row_count, 2, column_count))
        nodes[0, [kernels.START, kernels.END]] = 0, row_count
        tree = kernels.KdTree(columns, np.arange(row_count), nodes, boxes)
        node_count = kernels.split_nodes(tree, self.metric.column_scales, np.empty(row_count))
        return tree._replace(nodes=nodes[:node_count].copy(), boxes=boxes[:node_count].copy())


def find_k_smallest(distances: np.ndarray, k: int) -> NeighbourArrays:
    """Return the `k` smallest entries in each row of `distances`, and their column indices."""
    results = _allocate_neighbour_arrays(len(distances), k, distances.shape[1])
    kernels.merge_scores(np.require(distances, float, ["C", "W"]), 0, *results)
    return results


def _allocate_neighbour_arrays(row_count: int, k: int, candidate_count: int) -> NeighbourArrays:
    """Fill the arrays with the last candidate at an infinite distance, which any other precedes."""
    return np.full((row_count, k), np.inf), np.full((row_count, k), candidate_count - 1)
