"""Compiled kernels of structure search. A family is a variable together with its parents."""

from math import lgamma

import numpy as np
from numpy import ndarray as Array

from symml.jit.decorators import kernel, subkernel

ADD, REMOVE, REVERSE = range(3)
MAX_TABLE_SIZE = 2**18
TIE_TOLERANCE = 1e-7  # equivalent moves differ by rounding error, which must not break their tie


@subkernel
def _score_family(
    counts: Array,
    configuration_count: int,
    cardinality: int,
    score_parameters: tuple[float, float, float],
) -> float:
    """Return BDeu if the prior is nonzero, or else log likelihood minus a per-parameter penalty."""
    penalty, prior, weight_unit = score_parameters
    score = -penalty * configuration_count * (cardinality - 1)
    configuration_prior = prior / configuration_count
    cell_prior = configuration_prior / cardinality
    lgamma_configuration_prior, lgamma_cell_prior = (
        (lgamma(configuration_prior), lgamma(cell_prior)) if prior else (0.0, 0.0)
    )
    for configuration in range(configuration_count):
        total = 0.0
        for cell in range(configuration * cardinality, (configuration + 1) * cardinality):
            count = counts[cell] * weight_unit
            if count:
                total += count
                score += (
                    lgamma(cell_prior + count) - lgamma_cell_prior
                    if prior
                    else count * np.log(count)
                )
        if total:
            score -= (
                lgamma(configuration_prior + total) - lgamma_configuration_prior
                if prior
                else total * np.log(total)
            )
    return score


@kernel
def score_parent_toggles(
    family: Array, columns: Array, weights: Array, cardinalities: Array, state_offsets: Array,
    row_offsets: Array, row_indices: Array, score_parameters: tuple[float, float, float],
    cell_indices: Array, counts: Array, scores: Array,
) -> None:  # fmt: skip
    """Set `scores[v]` to the score of `family` with variable v added or removed as a parent.

    The child, `family[-1]`, gets the score of the unchanged family. The rows in state s of variable
    v are `row_indices[row_offsets[k]:row_offsets[k + 1]]`, where `k = state_offsets[v] + s`. The
    modal state of each variable lists no rows: its counts are obtained by subtraction. `weights`
    are fixed-point integers, which makes the subtraction exact and faster.
    """
    table_size, cardinality = 1, cardinalities[family[-1]]
    for i in range(len(cell_indices)):
        cell_indices[i] = 0
    for v in family:
        table_size *= cardinalities[v]
        radix = np.uint32(cardinalities[v])
        column = columns[v]
        for i in range(len(cell_indices)):
            cell_indices[i] = cell_indices[i] * radix + column[i]
    family_counts, toggled_counts = counts[:table_size], counts[table_size:]
    for cell in range(table_size):
        family_counts[cell] = 0
    for i in range(len(cell_indices)):
        family_counts[cell_indices[i]] += weights[i]
    for v in range(len(cardinalities)):
        scores[v] = -np.inf
        if table_size * cardinalities[v] > MAX_TABLE_SIZE:
            continue
        for cell in range(table_size * cardinalities[v]):
            toggled_counts[cell] = family_counts[cell] if cell < table_size else 0
        state = 1
        for k in range(state_offsets[v], state_offsets[v + 1]):
            if row_offsets[k] < row_offsets[k + 1]:
                state_counts = toggled_counts[state * table_size : (state + 1) * table_size]
                for i in row_indices[row_offsets[k] : row_offsets[k + 1]]:
                    state_counts[cell_indices[i]] += weights[i]
                for cell in range(table_size):
                    toggled_counts[cell] -= state_counts[cell]
                state += 1
        scores[v] = _score_family(
            toggled_counts,
            table_size * cardinalities[v] // cardinality,
            cardinality,
            score_parameters,
        )
    stride = table_size
    for v in family[:-1]:
        stride //= cardinalities[v]
        for cell in range(table_size // cardinalities[v]):
            toggled_counts[cell] = 0
            for state in range(cardinalities[v]):
                toggled_counts[cell] += family_counts[
                    (cell // stride * cardinalities[v] + state) * stride + cell % stride
                ]
        scores[v] = _score_family(
            toggled_counts,
            table_size // cardinalities[v] // cardinality,
            cardinality,
            score_parameters,
        )
    scores[family[-1]] = _score_family(
        family_counts, table_size // cardinality, cardinality, score_parameters
    )


@subkernel
def _has_indirect_path(arcs: Array, source: int, target: int, stack: Array, visited: Array) -> bool:
    """Return whether a path of two or more arcs leads from `source` to `target`."""
    for v in range(len(visited)):
        visited[v] = 0
    stack_size, stack[0] = 1, target
    while stack_size:
        stack_size -= 1
        child = stack[stack_size]
        for v in range(len(visited)):
            if arcs[child, v] and not visited[v]:
                if v != source:
                    visited[v], stack[stack_size] = 1, v
                    stack_size += 1
                elif child != target:
                    return True
    return False


@kernel
def find_best_move(
    arcs: Array, gains: Array, tabu_until: Array, step: int, scratch: Array
) -> tuple[int, int, int, float]:
    """Return (move type, parent, child, gain) of the best acyclic move; the type is -1 if none.

    `arcs[child, parent]` marks an arc, and `gains` has the score change from toggling it. A pair
    cannot change before step `tabu_until`. Ties go to the lowest child index, then parent index.
    """
    move = -1, -1, -1, -np.inf
    stack, visited = scratch[0], scratch[1]
    for child in range(len(arcs)):
        for parent in range(len(arcs)):
            gain = gains[child, parent]
            if tabu_until[child, parent] > step or arcs[parent, child]:
                continue
            if arcs[child, parent]:
                if gain > move[3] + TIE_TOLERANCE:
                    move = REMOVE, parent, child, gain
                gain += gains[parent, child]
                if gain > move[3] + TIE_TOLERANCE and not _has_indirect_path(
                    arcs, parent, child, stack, visited
                ):
                    move = REVERSE, parent, child, gain
            elif gain > move[3] + TIE_TOLERANCE and not _has_indirect_path(
                arcs, child, parent, stack, visited
            ):
                move = ADD, parent, child, gain
    return move
