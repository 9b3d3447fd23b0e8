"""The evaluation order of a recursion through an aggregate: each key after those it needs."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
lazy import networkx

from symml.engine.compiler.key_graph import KeyGraph
from symml.engine.forward.batches import expand_ranges
from symml.engine.internal_names import format_public_indicator, to_public_predicate
from symml.engine.limits import check_limits
from symml.engine.storage.relations import IdRow, Relation, to_rows
from symml.engine.storage.rowsets import RowSet
from symml.engine.symbol_table import SymbolTable
from symml.errors import QueryError
from symml.logic.clauses import Atom, Predicate
from symml.logic.dependency_graph import find_strongly_connected_components
from symml.logic.printer import show
from symml.logic.terms import Term, Var

MAX_DISPLAYED_KEYS = 12
UNSORTED = -1


class KeyCycleError(QueryError):
    """A key has no value, since it depends on a cycle through an aggregate."""


class KeyLevel(NamedTuple):
    """Keys that need only earlier levels or, if `has_cycle`, each other outside any aggregate."""

    key_columns: dict[Predicate, np.ndarray]
    has_cycle: bool


class KeyOrder:
    """The key graph of some data. A node is a predicate's index, then its key, padded with 0.

    `_cycle_edges` maps each node that reaches a cycle through an aggregate to an aggregated edge
    of that cycle. Such a node is undefined, and is in no level.
    """

    def __init__(
        self, graph: KeyGraph, get_relation: Callable[[Predicate], Relation], symbols: SymbolTable
    ) -> None:
        self.graph = graph
        self.symbols = symbols
        self._predicates = list(graph.positions)
        self._nodes = RowSet(1 + max(map(len, graph.positions.values())))
        for predicate in self._predicates:
            self._index_nodes(predicate, get_relation(graph.get_domain(predicate)).get_columns())
        edge_tables = []
        for index, (rule, caller, call, _) in enumerate(graph.edges):
            columns = get_relation(rule.predicate).get_columns()
            caller_keys, callee_keys = np.split(columns, [len(graph.positions[caller])])
            callers = self._index_nodes(caller, caller_keys)
            callees = self._index_nodes(call.predicate, callee_keys)
            edge_tables.append([callers, callees, np.full(len(callers), index)])
        self._callers, self._callees, self._edge_sources = np.concatenate(edge_tables, axis=1)
        self._cycle_edges: dict[int, int] = {}
        self._cyclic_levels: set[int] = set()
        self._levels = self._sort_acyclic_nodes()
        self._sort_remaining_nodes()

    def _index_nodes(self, predicate: Predicate, key_columns: np.ndarray) -> np.ndarray:
        columns = np.zeros((self._nodes.arity, key_columns.shape[1]), np.int32)
        columns[0] = self._predicates.index(predicate)
        columns[1 : 1 + len(key_columns)] = key_columns
        return self._nodes.index_rows(columns, columns.shape[1])

    def find_undefined_keys(self, predicate: Predicate) -> dict[IdRow, int]:
        """Map each key of `predicate` that reaches a cycle to an edge for `build_cycle_error`."""
        nodes = self._nodes.take_rows(np.fromiter(self._cycle_edges, np.intp))
        index, key_length = self._predicates.index(predicate), len(self.graph.positions[predicate])
        return {
            node[1 : 1 + key_length]: edge_index
            for node, edge_index in zip(
                to_rows(nodes, nodes.shape[1]), self._cycle_edges.values(), strict=True
            )
            if node[0] == index
        }

    def check_all_keys(self) -> None:
        """Raise KeyCycleError if a key is undefined."""
        if self._cycle_edges:
            raise self.build_cycle_error(min(self._cycle_edges.values()))

    def iter_levels(self) -> Iterator[KeyLevel]:
        """Yield the levels of the keys that are defined, in order."""
        defined_nodes = np.delete(np.arange(self._nodes.size), list(self._cycle_edges))
        levels = self._levels.take(defined_nodes)
        order = defined_nodes.take(levels.argsort(kind="stable"))
        for level, (start, end) in enumerate(pairwise([0, *np.bincount(levels).cumsum().tolist()])):
            nodes = self._nodes.take_rows(order[start:end])
            key_columns = {
                predicate: nodes[1 : 1 + len(positions)].compress(nodes[0] == index, axis=1)
                for index, (predicate, positions) in enumerate(self.graph.positions.items())
            }
            yield KeyLevel(key_columns, level in self._cyclic_levels)

    def _sort_acyclic_nodes(self) -> np.ndarray:
        """Return each node's level by Kahn's algorithm, or `UNSORTED` if it reaches a cycle."""
        node_count = self._nodes.size
        callers = self._callers.take(self._callees.argsort())
        caller_counts = np.bincount(self._callees, minlength=node_count)
        starts = np.cumsum(caller_counts) - caller_counts
        unsorted_counts = np.bincount(self._callers, minlength=node_count)
        levels = np.full(node_count, UNSORTED)
        ready, level = (unsorted_counts == 0).nonzero()[0], 0
        while len(ready):
            check_limits()
            levels[ready] = level
            ranges = expand_ranges({}, starts.take(ready), caller_counts.take(ready))
            released = np.concatenate([callers[:0], *(callers.take(rows) for _, rows in ranges)])
            np.subtract.at(unsorted_counts, released, 1)
            ready, level = np.unique(released[unsorted_counts.take(released) == 0]), level + 1
        return levels

    def _list_remaining_edges(self, nodes: np.ndarray) -> dict[int, dict[int, int]]:
        """Map each of `nodes` to the indices of its edges within `nodes`, and their callees."""
        edges: dict[int, dict[int, int]] = {node: {} for node in nodes.tolist()}
        is_inside = np.isin(self._callers, nodes) & np.isin(self._callees, nodes)
        for index in is_inside.nonzero()[0].tolist():
            edges[self._callers.item(index)][index] = self._callees.item(index)
        return edges

    def _sort_remaining_nodes(self) -> None:
        """Give each strongly connected component a level, and record the cycles."""
        levels, cycle_edges = self._levels, self._cycle_edges
        edges = self._list_remaining_edges(np.flatnonzero(levels == UNSORTED))
        successors = {node: list(callees.values()) for node, callees in edges.items()}
        first_level = levels.max(initial=UNSORTED) + 1
        for nodes in find_strongly_connected_components(successors):
            check_limits()
            callees = {**edges[node] for node in nodes}
            level = max(first_level, *(levels.item(callee) + 1 for callee in callees.values()))
            inner_edges = [index for index in callees if levels.item(callees[index]) == UNSORTED]
            levels[nodes] = level
            if inner_edges:
                self._cyclic_levels.add(level)
            causes = [
                index
                for index in inner_edges
                if self.graph.edges[self._edge_sources[index]].is_aggregated
            ] or [cycle_edges[callee] for callee in callees.values() if callee in cycle_edges]
            if causes:
                cycle_edges.update(dict.fromkeys(nodes, min(causes)))

    def build_cycle_error(self, edge_index: int) -> KeyCycleError:
        """Return the error that shows a shortest cycle through the edge at `edge_index`."""
        rule, caller, call, _ = self.graph.edges[self._edge_sources[edge_index]]
        edges = self._list_remaining_edges(np.fromiter(self._cycle_edges, np.intp))
        path = networkx.shortest_path(
            networkx.DiGraph({node: list(callees.values()) for node, callees in edges.items()}),
            self._callees.item(edge_index),
            self._callers.item(edge_index),
        )
        steps = list(map(self._format_node, [path[-1], *path]))
        if len(steps) > MAX_DISPLAYED_KEYS:
            steps[MAX_DISPLAYED_KEYS - 2 : -2] = [f"{len(steps) - MAX_DISPLAYED_KEYS:,} more"]
        indicator = format_public_indicator(caller)
        cause = f"{indicator} depends on itself through an aggregate: {' -> '.join(steps)}"
        fix = "remove the cycle from the data; for a best value, use `:- table` with min or max"
        if not self.graph.positions[call.predicate]:
            fix = "bind an argument of the head, and of each recursive call, with another goal"
        span = call.source.span if call.source else None
        return KeyCycleError(cause, span or rule.clause.span, fix)

    def _format_node(self, node: int) -> str:
        index, *key = self._nodes.get_columns()[:, node].tolist()
        predicate = self._predicates[index]
        args: list[Term] = [Var("_")] * predicate[1]
        for position, id_ in zip(self.graph.positions[predicate], key, strict=False):
            args[position] = self.symbols.decode_term(id_)
        name, arity = to_public_predicate(predicate)
        return show(Atom(name, tuple(args[len(args) - arity :])))
