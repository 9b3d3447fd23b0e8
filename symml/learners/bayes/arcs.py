"""Conversion of the graphs and arc lists that users give to adjacency matrices."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import product
from typing import Protocol, runtime_checkable

import numpy as np

from symml.errors import ModelError
from symml.models.bayesian_network.distribution import sort_topologically
from symml.models.bayesian_network.model import Network
from symml.models.protocol import DelegationAwareMeta, HasModel
from symml.models.random_variables import Variable, find_name_index, format_state, suggest_choices

type Arcs = HasArcs | HasEdges | Collection[Sequence[Hashable]] | None
"""A graph, or pairs of a parent and a child."""


@runtime_checkable
class HasArcs(Protocol, metaclass=DelegationAwareMeta):
    """A network, or a fitted `BayesianNetwork`."""

    @property
    def arcs(self) -> Iterable[Sequence[Hashable]]: ...


@runtime_checkable
class HasEdges(Protocol):
    """A directed graph of networkx or pgmpy."""

    @property
    def edges(self) -> Iterable[Sequence[Hashable]]: ...


def to_arc_matrix(graph: Arcs, variables: list[Variable]) -> np.ndarray:
    """Return the matrix `arcs[child, parent]` of `graph`, in which `*` matches every variable."""
    variable_indices = {variable.name: v for v, variable in enumerate(variables)}
    arcs = np.zeros((len(variable_indices), len(variable_indices)), bool)

    def resolve_name(name: str) -> list[int]:
        index = find_name_index(name, variable_indices)
        if index is None and name != "*":
            raise ModelError(
                f"an arc names {name}, which is not a column",
                fix=f"declare it in `hidden`, or: {suggest_choices(name, variable_indices)}",
            )
        return list(variable_indices.values()) if index is None else [index]

    for arc in _get_arc_pairs(graph):
        if not (isinstance(arc, list | tuple) and len(arc) == 2):
            raise ModelError(f"{arc!r} is not an arc", fix="give a list of [parent, child] pairs")
        endpoints = [format_state(endpoint) for endpoint in arc]
        for parent, child in product(*map(resolve_name, endpoints)):
            arcs[child, parent] |= parent != child or "*" not in endpoints
    return arcs


def _get_arc_pairs(graph: Arcs) -> Iterable[Sequence[Hashable]]:
    if isinstance(graph, HasArcs):
        return graph.arcs
    if isinstance(graph, HasEdges):
        return graph.edges
    return graph or ()


def to_parent_lists(arcs: np.ndarray) -> list[list[int]]:
    return [row.nonzero()[0].tolist() for row in arcs]


def validate_acyclic(arcs: np.ndarray, variables: list[Variable]) -> np.ndarray:
    names = [variable.name for variable in variables]
    sort_topologically(
        {
            names[v]: [names[u] for u in parent_indices]
            for v, parent_indices in enumerate(to_parent_lists(arcs))
        }
    )
    return arcs


def list_parent_names(graph: Arcs) -> set[str]:
    """Return the case-folded names that `graph` gives a child. Invalid arcs are skipped."""
    arcs = (arc for arc in _get_arc_pairs(graph) if isinstance(arc, list | tuple) and arc)
    return {format_state(arc[0]).casefold() for arc in arcs}


def get_declared_states(graph: object) -> dict[str, tuple[str, ...]]:
    """Return the states of each variable if `graph` is a network, or else nothing."""
    network = graph.model_ if isinstance(graph, HasModel) else graph
    variables = network.variables if isinstance(network, Network) else ()
    return {variable.name: variable.states for variable in variables}
