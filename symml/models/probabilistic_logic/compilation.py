"""Exact inference by compiling a ground program to decision diagrams."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from symml.errors import LimitError
from symml.models.probabilistic_logic.choice_order import ChoiceOrder
from symml.models.probabilistic_logic.circuit import Circuit, compute_log_weights
from symml.models.probabilistic_logic.diagram import EDGES_PER_RULE, MAX_EDGE_COUNT, DecisionDiagram
from symml.models.probabilistic_logic.schedule import Schedule

TRIAL_EDGE_COUNT = 2**17  # diagrams get this many before variable elimination is tried


def choose_method[T](
    schedule: Schedule, compile_program: Callable[[int], T], eliminate: Callable[[], T]
) -> T:
    """Return the result of the first exact method to stay within its limit.

    `compile_program` takes the maximum edge count. `eliminate` needs an acyclic program.
    """
    if not schedule.cyclic_atoms:
        with suppress(LimitError):
            return compile_program(TRIAL_EDGE_COUNT)
        with suppress(LimitError):
            return eliminate()
    return compile_program(MAX_EDGE_COUNT)


def build_diagram(
    schedule: Schedule, max_edge_count: int, arities: Mapping[int, int] = {}
) -> DecisionDiagram:
    """Return an empty diagram for `schedule`. `arities` overrides the outcome count of choices."""
    choices = ChoiceOrder(schedule).list_choices()
    outcome_counts = [
        arities.get(choice) or len(schedule.program.choices[choice].probabilities)
        for choice in choices
    ]
    size_limit = EDGES_PER_RULE * schedule.rule_count
    return DecisionDiagram(choices, outcome_counts, max_edge_count + size_limit)


def compute_by_compilation(
    schedule: Schedule, queries: Sequence[int], observed: Mapping[int, bool], max_edge_count: int
) -> np.ndarray | None:
    """Return the posterior of each of `queries`, or None if `observed` is impossible."""
    diagram = build_diagram(schedule, max_edge_count)
    values, constraints = schedule.evaluate(diagram, observed)
    factors = diagram.factorize(constraints)
    bottoms, tops = [factor.bottom for factor in factors], [factor.top for factor in factors]
    conditions: dict[tuple[int, int], int] = {}
    roots = []
    for query in queries:  # only the factors that share levels with a query can affect it
        bottom, top, node = diagram.to_factor(values[query]) if factors else (0, 0, values[query])
        first, end = bisect_left(tops, bottom), bisect_right(bottoms, top)
        if (first, end) not in conditions:
            conditions[first, end] = diagram.conjoin([factor.node for factor in factors[first:end]])
        roots += [diagram.conjoin([node, conditions[first, end]]), conditions[first, end]]
    circuit = Circuit(diagram, [*roots, *(factor.node for factor in factors)])
    choices = schedule.program.choices
    log_weights = compute_log_weights(choices[choice].probabilities for choice in diagram.choices)
    log_probabilities = circuit.compute_values(log_weights)[circuit.roots]
    if np.isneginf(log_probabilities[len(roots) :]).any():
        return None
    return np.exp(log_probabilities[: len(roots) : 2] - log_probabilities[1 : len(roots) : 2])
