"""Reduced ordered decision diagrams (Bryant 1986) whose variables are many-valued choices."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import NamedTuple

from symml.errors import LimitError
from symml.gc_control import pause_gc

FALSE, TRUE = 0, 1
TERMINAL_LEVEL = -1
BINARY_NODE_SIZE = 3
MAX_EDGE_COUNT = 2**21  # that operations may compute; about 250 MB with their caches
EDGES_PER_RULE = 20  # added to the limit, so that the limit is on growth and not on size
MAX_RECURSION_DEPTH = 2**22  # calls between Python functions use no C stack
SAMPLING_FIX = 'estimate it by sampling: `estimate GOAL`, or method="sampling"'


class Factor(NamedTuple):
    """A diagram that tests no level outside `bottom` to `top`."""

    bottom: int
    top: int
    node: int


class DecisionDiagram:
    """An `Algebra` of shared diagrams. `nodes[k]` is a level, and a child for each outcome.

    Level k tests `choices[k]`, which has `arities[k]` outcomes. A node's children have lower
    levels and lower indices than it has. Use it within `allow_deep_recursion`.
    """

    true = TRUE

    def __init__(self, choices: Sequence[int], arities: Sequence[int], max_edge_count: int) -> None:
        self.choices, self.arities = choices, arities
        self.levels = {choice: level for level, choice in enumerate(choices)}
        self.nodes: list[tuple[int, ...]] = [(TERMINAL_LEVEL,), (TERMINAL_LEVEL,)]
        self.remaining_edge_count = max_edge_count
        self._node_indices: dict[tuple[int, ...], int] = {}
        self._negations = {FALSE: TRUE, TRUE: FALSE}
        self._bottom_levels = {FALSE: len(choices), TRUE: len(choices)}
        self._conjoin, self._disjoin = self._build_operation(FALSE), self._build_operation(TRUE)

    def select_outcome(self, choice: int, outcome: int) -> int:
        level = self.levels[choice]
        children = [FALSE] * self.arities[level]
        children[outcome] = TRUE
        return self._make_node((level, *children))

    def conjoin(self, operands: list[int]) -> int:
        return self._combine(self._conjoin, operands) if operands else TRUE

    def disjoin(self, operands: list[int]) -> int:
        return self._combine(self._disjoin, operands) if operands else FALSE

    def negate(self, operand: int) -> int:
        if operand not in self._negations:
            level, *children = self.nodes[operand]
            negation = self._make_node((level, *[self.negate(child) for child in children]))
            self._negations[operand], self._negations[negation] = negation, operand
        return self._negations[operand]

    def factorize(self, operands: Iterable[int]) -> list[Factor]:
        """Split the conjunction of `operands` into independent factors, by ascending level."""
        groups: list[tuple[int, int, list[int]]] = []
        for bottom, top, node in sorted(self.to_factor(node) for node in operands if node != TRUE):
            if groups and bottom <= groups[-1][1]:
                groups[-1][2].append(node)
                groups[-1] = groups[-1][0], max(top, groups[-1][1]), groups[-1][2]
            else:
                groups.append((bottom, top, [node]))
        return [Factor(bottom, top, self.conjoin(nodes)) for bottom, top, nodes in groups]

    def to_factor(self, node: int) -> Factor:
        return Factor(self._find_bottom_level(node), self.nodes[node][0], node)

    def _combine(self, operation: Callable[[int, int], int], operands: list[int]) -> int:
        """Combine from the lowest level up, so that each operand is copied only once."""
        if len(operands) > 2:
            operands = sorted(operands, key=self.nodes.__getitem__)
        return reduce(operation, operands)

    def _find_bottom_level(self, node: int) -> int:
        if node not in self._bottom_levels:
            level, *children = self.nodes[node]
            bottom_levels = [self._find_bottom_level(child) for child in children]
            self._bottom_levels[node] = min(level, *bottom_levels)
        return self._bottom_levels[node]

    def _make_node(self, node: tuple[int, ...]) -> int:
        """Return the index of `node`, or of its child if all its children are the same."""
        self.remaining_edge_count -= len(node) - 1
        if self.remaining_edge_count < 0:
            raise LimitError("the program is too large for exact inference", fix=SAMPLING_FIX)
        if node[1] == node[-1] and node[1:].count(node[1]) == len(node) - 1:
            return node[1]
        node_count = len(self.nodes)
        index = self._node_indices.setdefault(node, node_count)
        if index == node_count:
            self.nodes.append(node)
        return index

    def _build_operation(self, absorbing: int) -> Callable[[int, int], int]:
        """Return conjunction if `absorbing` is `FALSE`, and disjunction if it is `TRUE`."""
        nodes, make_node = self.nodes, self._make_node
        cache: dict[int, int] = {}

        def apply(first: int, second: int) -> int:
            if first > second:
                first, second = second, first
            if first <= TRUE:
                return absorbing if first == absorbing or second == absorbing else second
            if first == second:
                return first
            result = cache.get(key := first << 32 | second)
            if result is not None:
                return result
            left, right = nodes[first], nodes[second]
            if left[0] < right[0]:
                left, right, second = right, left, first
            if len(left) == BINARY_NODE_SIZE:  # unrolled, since it takes most of the time
                level, low, high = left
                if level == right[0]:
                    low, high = apply(low, right[1]), apply(high, right[2])
                else:
                    low, high = apply(low, second), apply(high, second)
                result = make_node((level, low, high))
            else:
                others = right[1:] if left[0] == right[0] else [second] * (len(left) - 1)
                pairs = zip(left[1:], others, strict=True)
                result = make_node((left[0], *[apply(child, other) for child, other in pairs]))
            cache[key] = result
            return result

        return apply


@contextmanager
def allow_deep_recursion() -> Iterator[None]:
    """Allow one nested call for each level of a diagram, and pause the garbage collector."""
    previous_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(MAX_RECURSION_DEPTH)
    try:
        with pause_gc():
            yield
    finally:
        sys.setrecursionlimit(previous_limit)


@contextmanager
def suggest_on_limit(fix: str) -> Iterator[None]:
    """Replace `SAMPLING_FIX` with `fix`, for a task that sampling cannot do."""
    try:
        yield
    except LimitError as error:
        raise LimitError(
            error.cause, error.span, fix if error.fix == SAMPLING_FIX else error.fix
        ) from None
