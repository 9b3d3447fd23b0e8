"""Weighted evaluation of decision diagrams: one array operation for each layer, in log space."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from symml.models.probabilistic_logic.diagram import FALSE, TRUE, DecisionDiagram


class Circuit:
    """The nodes under `roots`, renumbered by height. The terminals keep their numbers.

    Weights are flat arrays, in which the outcomes of level k start at `offsets[k]`. Each edge has
    a parent, a child and the index of its weight.
    """

    def __init__(self, diagram: DecisionDiagram, roots: Sequence[int]) -> None:
        heights = _compute_heights(diagram, roots)
        nodes = sorted(heights, key=heights.__getitem__)
        indices = dict(zip(nodes, range(len(nodes)), strict=True))
        records = [diagram.nodes[node] for node in nodes]
        arities = np.fromiter(map(len, records), np.intp) - 1
        self.offsets = np.cumsum([0, *diagram.arities])
        self.roots = np.array([indices[root] for root in roots], np.intp)
        self.starts = np.concatenate([[0], arities.cumsum()])
        self.parents = np.repeat(np.arange(len(nodes)), arities)
        children = chain.from_iterable([record[1:] for record in records])
        self.children = np.fromiter(map(indices.__getitem__, children), np.intp)
        first_weights = self.offsets[[record[0] for record in records]] - self.starts[:-1]
        self.weight_indices = first_weights[self.parents] + np.arange(len(self.parents))
        bounds = np.flatnonzero(np.diff(sorted(heights.values()), append=-1)) + 1
        self.layers = [
            (
                slice(first, end),
                slice(self.starts[first], self.starts[end]),
                self.starts[first:end] - self.starts[first],
            )
            for first, end in zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True)
        ]

    def compute_values(
        self, log_weights: np.ndarray, combine: np.ufunc = np.logaddexp
    ) -> np.ndarray:
        """Return each node's log probability or, with `np.maximum`, that of its best path."""
        values, edge_weights = np.zeros(len(self.starts) - 1), log_weights[self.weight_indices]
        values[FALSE] = -np.inf
        for nodes, edges, starts in self.layers:
            values[nodes] = combine.reduceat(
                edge_weights[edges] + values[self.children[edges]], starts
            )
        return values

    def count_outcomes(
        self, log_weights: np.ndarray, values: np.ndarray, root_counts: np.ndarray
    ) -> np.ndarray:
        """Return how often each outcome is expected on paths to `TRUE`, `root_counts` per root."""
        parent_values = np.where(values > -np.inf, values, np.inf)[self.parents]
        edge_flows = np.exp(
            log_weights[self.weight_indices] + values[self.children] - parent_values
        )
        flows = np.bincount(self.roots, root_counts, len(values)).astype(float)
        for _, edges, _ in reversed(self.layers):
            edge_flows[edges] *= flows[self.parents[edges]]
            np.add.at(flows, self.children[edges], edge_flows[edges])
        return np.bincount(self.weight_indices, edge_flows, len(log_weights))

    def find_best_outcomes(self, log_weights: np.ndarray) -> list[int]:
        """Return the likeliest outcome of each level, given independent roots that all hold."""
        parts = np.split(log_weights, self.offsets[1:-1]) if len(log_weights) else []
        outcomes = [int(part.argmax()) for part in parts]
        # A path that skips a level takes its best outcome, which must therefore cost nothing.
        costs = np.concatenate([[], *(part - part.max() for part in parts)])
        scores = costs[self.weight_indices] + self.compute_values(costs, np.maximum)[self.children]
        for node in self.roots.tolist():
            while node > TRUE:
                start, end = self.starts[node : node + 2]
                level = np.searchsorted(self.offsets, self.weight_indices[start])
                outcomes[level] = int(scores[start:end].argmax())
                node = self.children[start + outcomes[level]]
        return outcomes


def compute_log_weights(distributions: Iterable[Sequence[float]]) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(np.fromiter(chain.from_iterable(distributions), float))


def _compute_heights(diagram: DecisionDiagram, roots: Sequence[int]) -> dict[int, int]:
    """Return the length of the longest path to a terminal from each node under `roots`."""
    nodes, heights = diagram.nodes, {FALSE: 0, TRUE: 0}

    def compute_height(node: int) -> int:
        heights[node] = height = 1 + max(
            [
                heights[child] if child in heights else compute_height(child)
                for child in nodes[node][1:]
            ]
        )
        return height

    for root in roots:
        if root not in heights:
            compute_height(root)
    return heights
