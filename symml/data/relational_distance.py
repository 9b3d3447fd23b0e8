"""A distance between first-order observations, by optimal matching of their objects.

An object's feature vector counts the facts that mention it and, with a lower weight, those of its
neighbours. The objects of two observations are matched at minimum total cost: in [0, 1] for a pair
and 1 for an unmatched object. The mean cost is a metric (Schuhmacher, Vo and Vo, 2008).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, permutations

import numpy as np
lazy from scipy.optimize import linear_sum_assignment
lazy from scipy.sparse import coo_array

from symml.data.objects import NUMBER, OBJECT, VALUE, ArgumentRoles, ObjectGraph, infer_roles
from symml.logic.clauses import Predicate
from symml.logic.program import Observation
from symml.logic.terms import Term
from symml.progress import track_progress

NEIGHBOUR_WEIGHT = 0.7
MAX_FEATURE_COUNT = 500

type ObjectFeature = tuple[Predicate | Term, ...]
"""(predicate, object argument index), plus the index of a number, or a value's index and term."""


def distances(a: Sequence[Observation], b: Sequence[Observation] | None = None) -> np.ndarray:
    """Compute the pairwise distances between first-order observations.

    Parameters
    ----------
    a : sequence of Observation
        The query observations.
    b : sequence of Observation, default=None
        The reference observations; None uses `a`. Argument roles and scales are fitted to `b`
        alone, so that a row of the result does not depend on the other queries.

    Returns
    -------
    ndarray of shape (len(a), len(b))
        Distances in [0, 1].

    Examples
    --------
    >>> from symml.logic.parser import parse_program
    >>> text = "observation t { car(t, c), short(c) }. observation u { car(u, d), short(d) }."
    >>> distances(parse_program(text).find(Observation)).tolist()
    [[0.0, 0.0], [0.0, 0.0]]
    """
    return RelationalDistance.from_observations(a if b is None else b).compute_pairwise(a, b)


@dataclass(frozen=True, eq=False)
class RelationalDistance:
    """Argument roles and scales fitted to reference observations. Other predicates are ignored."""

    roles: ArgumentRoles
    feature_ranges: dict[ObjectFeature, tuple[float, float]]  # (minimum, range)
    scales: tuple[float, float] = (1.0, 1.0)  # of the observation vectors and the object vectors

    @classmethod
    def from_observations(cls, observations: Sequence[Observation]) -> RelationalDistance:
        roles = infer_roles(observations)
        graph = ObjectGraph(observations, roles)
        features_by_frequency = sorted(_iter_features(graph), key=lambda entry: -len(entry[1]))
        frequent_features = features_by_frequency[:MAX_FEATURE_COUNT]
        ranges = {feature: _compute_range(values) for feature, _, values in frequent_features}
        unscaled = cls(roles, ranges)
        observation_vectors, object_vectors, _ = unscaled._embed_objects(graph)
        scales = _compute_rms_distance(observation_vectors), _compute_rms_distance(object_vectors)
        return replace(unscaled, scales=scales)

    def compute_pairwise(
        self, queries: Sequence[Observation], references: Sequence[Observation] | None = None
    ) -> np.ndarray:
        """Return the distance matrix. An observation's attributes and its objects weigh equally."""
        query_embedding = self._embed_objects(ObjectGraph(queries, self.roles))
        reference_embedding = (
            query_embedding
            if references is None or references is queries
            else self._embed_objects(ObjectGraph(references, self.roles))
        )
        matching_costs = _compute_matching_costs(
            *query_embedding[1:],
            *reference_embedding[1:],
            is_symmetric=reference_embedding is query_embedding,
        )
        if not self.scales[0]:
            return matching_costs
        attribute_costs = _compute_costs(query_embedding[0], reference_embedding[0])
        return (
            (attribute_costs + matching_costs) / 2
            if any(OBJECT in argument_roles for argument_roles in self.roles.values())
            else attribute_costs
        )

    def _embed_objects(self, graph: ObjectGraph) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the observation vectors, the object vectors, and the object offsets."""
        feature_indices = {feature: j for j, feature in enumerate(self.feature_ranges)}
        vectors = np.zeros((len(graph.observation_indices), len(feature_indices)))
        for feature, nodes, values in _iter_features(graph):
            if feature in feature_indices:
                counts = np.bincount(nodes, minlength=len(vectors))
                if values is None:
                    vectors[:, feature_indices[feature]] = np.sqrt(counts)
                else:
                    minimum, value_range = self.feature_ranges[feature]
                    totals = np.bincount(nodes, (values - minimum) / value_range, len(vectors))
                    vectors[:, feature_indices[feature]] = totals / np.maximum(counts, 1)
        node_offsets = graph.node_offsets
        combined_vectors = np.hstack(
            [vectors, NEIGHBOUR_WEIGHT * _compute_neighbour_means(graph, vectors)]
        )
        object_vectors = np.delete(
            combined_vectors, np.r_[node_offsets[:-1], node_offsets[1:] - 1], axis=0
        )
        observation_vectors = vectors[node_offsets[:-1]] / (self.scales[0] or 1)
        return (
            observation_vectors,
            object_vectors / (self.scales[1] or 1),
            node_offsets - 2 * np.arange(len(node_offsets)),
        )


def _iter_features(
    graph: ObjectGraph,
) -> Iterator[tuple[ObjectFeature, np.ndarray, np.ndarray | None]]:
    """Yield each feature, the nodes that have it, and their values if it is numeric."""
    for predicate, relation in graph.relations.items():
        nodes_by_argument = {
            argument_index: relation.arguments[argument_index]
            for argument_index in graph.find_argument_indices(predicate, OBJECT)
        }
        if not nodes_by_argument:  # the fact describes the observation itself
            nodes_by_argument = {-1: graph.node_offsets[relation.observation_indices]}
        for argument_index, nodes in nodes_by_argument.items():
            yield (predicate, argument_index), nodes, None
            for j in graph.find_argument_indices(predicate, NUMBER):
                yield (predicate, argument_index, j), nodes, relation.arguments[j]
            for j in graph.find_argument_indices(predicate, VALUE):
                nodes_by_value: dict[Term, list[int]] = {}
                for value, node in zip(relation.arguments[j], nodes.tolist(), strict=True):
                    nodes_by_value.setdefault(value, []).append(node)
                for value in sorted(nodes_by_value, key=str):
                    yield (
                        (predicate, argument_index, j, value),
                        np.array(nodes_by_value[value]),
                        None,
                    )


def _compute_neighbour_means(graph: ObjectGraph, vectors: np.ndarray) -> np.ndarray:
    """Return, for each node, the mean of `vectors` over the objects that share a fact with it."""
    edges = [
        np.array([relation.arguments[i], relation.arguments[j]])
        for predicate, relation in graph.relations.items()
        for i, j in permutations(graph.find_argument_indices(predicate, OBJECT), 2)
    ]
    if not edges:
        return vectors[:, :0]
    sources, targets = np.hstack(edges)
    edge_weights = 1 / np.bincount(sources)[sources]
    return coo_array((edge_weights, (sources, targets)), (len(vectors), len(vectors))) @ vectors


def _compute_range(values: np.ndarray | None) -> tuple[float, float]:
    return (0.0, 1.0) if values is None else (float(values.min()), float(np.ptp(values)) or 1.0)


def _compute_rms_distance(vectors: np.ndarray) -> float:
    """Return the root mean square distance between two rows of `vectors`."""
    rms_distance = float(np.sqrt(2 * vectors.var(axis=0).sum())) if len(vectors) else 0.0
    return rms_distance if rms_distance > 1e-9 else 0.0


def _compute_costs(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return tanh of the pairwise Euclidean distances, with rounding errors set to 0."""
    squared_norm_sums = (left * left).sum(axis=1)[:, None] + (right * right).sum(axis=1)
    squared_distances = left @ (-2 * right.T) + squared_norm_sums
    squared_distances[squared_distances < 1e-13 * squared_norm_sums] = 0
    return np.tanh(np.sqrt(squared_distances, out=squared_distances), out=squared_distances)


def _compute_matching_costs(
    left: np.ndarray,
    left_offsets: np.ndarray,
    right: np.ndarray,
    right_offsets: np.ndarray,
    is_symmetric: bool,
) -> np.ndarray:
    totals = np.zeros((len(left_offsets) - 1, len(right_offsets) - 1))
    unique_vectors, unique_indices = (
        np.unique(right, axis=0, return_inverse=True)
        if right.size
        else (right, np.arange(len(right)))
    )
    right_ranges = list(pairwise(right_offsets.tolist()))
    for i, (start, end) in enumerate(
        track_progress(list(pairwise(left_offsets)), "matching objects")
    ):
        costs = _compute_costs(unique_vectors, left[start:end])[unique_indices]
        row_totals = []
        for right_start, right_end in right_ranges[i + 1 if is_symmetric else 0 :]:
            cost_matrix = costs[right_start:right_end]
            row_totals.append(sum(cost_matrix[linear_sum_assignment(cost_matrix)].tolist()))
        totals[i, len(right_ranges) - len(row_totals) :] = row_totals
    left_sizes, right_sizes = np.diff(left_offsets)[:, None], np.diff(right_offsets)
    totals = (totals + totals.T if is_symmetric else totals) + abs(left_sizes - right_sizes)
    return totals / np.maximum(left_sizes, right_sizes).clip(1)
