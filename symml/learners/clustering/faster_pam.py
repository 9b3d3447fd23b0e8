"""The swap search of FasterPAM (Schubert and Rousseeuw, 2021).

A candidate changes the cost of a point only if it is nearer than the point's second medoid. With
many medoids few points are, so each candidate's neighbours are listed once, and later passes do not
read the distance matrix. `distances[c, p]` is the cost of assigning point p to a medoid c.
"""

from typing import NamedTuple

import numpy as np

from symml.jit.decorators import kernel, subkernel
from symml.jit.intrinsics import Integer, count_set_bits

# A swap must lower the cost by more than rounding error, or the search could cycle.
MEDOID_LOSS_RTOL, TOTAL_COST_RTOL = 1e-9, 1e-12
WORD_BITS = 64
RADIUS_RANK = 7  # a point's radius is its distance to the initial medoid of this rank
MAX_LISTED_FRACTION = 0.25  # of the cells of the distance matrix


class _Assignment(NamedTuple):
    """Each point's two nearest medoids, and the cost of removing each medoid."""

    medoid_distances: np.ndarray  # of shape (point_count, k)
    labels: np.ndarray
    nearest_distances: np.ndarray
    second_distances: np.ndarray
    removal_losses: np.ndarray


class _NeighbourLists(NamedTuple):
    """For each candidate, the points that have it within their radius, and their distances.

    A point whose second medoid moves beyond its radius is *unlisted*, and its distances are read
    from the matrix. `limits` is 0 for such a point, and otherwise its second distance.
    """

    offsets: np.ndarray
    points: np.ndarray
    distances: np.ndarray
    radii: np.ndarray
    limits: np.ndarray
    unlisted_points: np.ndarray


def run_faster_pam(distances: np.ndarray, medoids: np.ndarray) -> tuple[float, np.ndarray]:
    """Swap medoids until no single swap lowers the cost, and return the cost and the medoids."""
    point_count, k = len(distances), len(medoids)
    if k == 1:
        costs = distances.sum(axis=1)
        return costs.min(), costs.argmin(keepdims=True)
    medoid_distances = distances[medoids].T.copy()
    ranked_distances = np.sort(medoid_distances)[:, :RADIUS_RANK].T.copy()
    labels = medoid_distances.argmin(axis=1).astype(np.uint32)
    nearest, second = ranked_distances[:2]
    assignment = _Assignment(medoid_distances, labels, nearest, second, np.zeros(k))
    is_sparse = RADIUS_RANK / k < MAX_LISTED_FRACTION
    capacity = int(MAX_LISTED_FRACTION * point_count**2) if is_sparse else 0
    lists = _NeighbourLists(
        np.zeros(point_count + 1, np.uint64),
        np.empty(capacity, np.uint32),
        np.empty(capacity),
        ranked_distances[-1].copy(),
        np.empty(point_count),
        np.empty(point_count, np.uint32),
    )
    _swap_eagerly(distances, medoids, assignment, lists, np.zeros(k))
    return assignment.nearest_distances.sum(), medoids


@kernel(_nrt=False)
def _swap_eagerly(
    distances: np.ndarray, medoids: np.ndarray, assignment: _Assignment, lists: _NeighbourLists,
    cost_changes: np.ndarray,
) -> None:  # fmt: skip
    """Try each point as a medoid, updating `medoids` in place, until a full pass makes no swap."""
    listed_count = _list_neighbours(distances, lists)
    first_row = distances[medoids[0]]
    cost = _update_assignment(assignment, first_row, first_row, np.intp(0))
    unlisted_count = _find_unlisted_points(lists, assignment.second_distances)
    candidate, steps_since_swap = 0, 0
    while steps_since_swap < len(distances):
        row = distances[candidate]
        shared_change = _evaluate_swaps(
            row, candidate, listed_count, unlisted_count, assignment, lists, cost_changes
        )
        best_medoid, best_change = np.intp(0), -shared_change
        for medoid in range(len(medoids)):
            if cost_changes[medoid] < best_change:
                best_medoid, best_change = np.intp(medoid), cost_changes[medoid]
        tolerance = MEDOID_LOSS_RTOL * assignment.removal_losses[best_medoid]
        is_improvement = best_change + shared_change < -tolerance - TOTAL_COST_RTOL * cost
        if is_improvement:
            for medoid in range(len(medoids)):
                is_improvement &= medoids[medoid] != candidate
        if is_improvement:
            cost = _update_assignment(assignment, distances[medoids[best_medoid]], row, best_medoid)
            medoids[best_medoid], steps_since_swap = candidate, 0
            if listed_count:
                unlisted_count = _find_unlisted_points(lists, assignment.second_distances)
        candidate, steps_since_swap = (candidate + 1) % len(distances), steps_since_swap + 1


@subkernel
def _list_neighbours(distances: np.ndarray, lists: _NeighbourLists) -> int:
    """List the neighbours of as many candidates as `lists` can hold, and return that number."""
    end = np.uint64(0)
    for candidate in range(len(distances)):
        if end + np.uint64(len(distances)) > np.uint64(len(lists.points)):
            return candidate
        row = distances[candidate]
        for first in range(0, len(row), WORD_BITS):
            word = _find_near_points(row, lists.radii, first)
            while word:
                point, word = _pop_lowest_bit(word, first)
                lists.points[end], lists.distances[end] = point, row[point]
                end += np.uint64(1)
        lists.offsets[candidate + 1] = end
    return len(distances)


@subkernel
def _find_near_points(row: np.ndarray, limits: np.ndarray, first: int) -> np.uint64:
    """Return a word whose bit j is set if `row[first + j] < limits[first + j]`. This vectorises."""
    word, start = np.uint64(0), np.uint64(first)
    for j in range(np.uint64(min(WORD_BITS, len(row) - first))):
        word |= np.uint64(row[start + j] < limits[start + j]) << j
    return word


@subkernel
def _pop_lowest_bit(word: np.uint64, first: int) -> tuple[np.uint64, np.uint64]:
    """Return `first` plus the index of the lowest set bit of `word`, and the remaining bits."""
    predecessor = word - np.uint64(1)
    return np.uint64(first) + count_set_bits(predecessor & ~word), word & predecessor


@subkernel
def _find_unlisted_points(lists: _NeighbourLists, second_distances: np.ndarray) -> int:
    """Update `lists.limits` and `lists.unlisted_points`, and return the number of such points."""
    count = 0
    for point in range(len(second_distances)):
        lists.limits[point] = second_distances[point]
        if second_distances[point] > lists.radii[point]:
            lists.limits[point], lists.unlisted_points[count] = 0, point
            count += 1
    return count


@subkernel
def _evaluate_swaps(
    row: np.ndarray, candidate: int, listed_count: int, unlisted_count: int,
    assignment: _Assignment, lists: _NeighbourLists, cost_changes: np.ndarray,
) -> float:  # fmt: skip
    """Write each medoid's swap cost to `cost_changes`; return the change common to all swaps."""
    for medoid in range(len(cost_changes)):
        cost_changes[medoid] = assignment.removal_losses[medoid]
    shared_change, second_distances = 0.0, assignment.second_distances
    if candidate >= listed_count:
        for first in range(0, len(row), WORD_BITS):
            word = _find_near_points(row, second_distances, first)
            while word:
                point, word = _pop_lowest_bit(word, first)
                shared_change += _add_cost_change(
                    point, row[point], second_distances[point], assignment, cost_changes
                )
        return shared_change
    for i in range(unlisted_count):
        point = np.uint64(lists.unlisted_points[i])
        shared_change += _add_cost_change(
            point, row[point], second_distances[point], assignment, cost_changes
        )
    for position in range(lists.offsets[candidate], lists.offsets[candidate + 1]):
        point = np.uint64(lists.points[position])
        shared_change += _add_cost_change(
            point, lists.distances[position], lists.limits[point], assignment, cost_changes
        )
    return shared_change


@subkernel
def _add_cost_change(
    point: np.uint64, distance: float, limit: float, assignment: _Assignment,
    cost_changes: np.ndarray,
) -> float:  # fmt: skip
    """Count `point` in its medoid's swap cost, and return its change common to all swaps.

    Both are 0 unless its `distance` to the candidate is below `limit`.
    """
    distance, nearest = min(distance, limit), min(assignment.nearest_distances[point], limit)
    cost_changes[assignment.labels[point]] += max(distance, nearest) - limit
    return min(distance, nearest) - nearest


@subkernel
def _update_assignment(
    assignment: _Assignment, old_row: np.ndarray, new_row: np.ndarray, swapped_medoid: Integer
) -> float:
    """Update `assignment` for a medoid whose distances were `old_row`, and return the cost."""
    medoid_distances, labels, nearest_distances, second_distances, removal_losses = assignment
    cost = 0.0
    for medoid in range(len(removal_losses)):
        removal_losses[medoid] = 0
    for point in range(len(old_row)):
        medoid_distances[point, swapped_medoid] = new_row[point]
        label, nearest, second = (
            labels[point] + 0,
            nearest_distances[point],
            second_distances[point],
        )
        if min(old_row[point], new_row[point]) <= second:
            low, high = swapped_medoid, swapped_medoid + 1
            if new_row[point] > second:  # any medoid may be the new second
                low, high, nearest, second = 0, len(removal_losses), np.inf, np.inf
            elif label == swapped_medoid:
                nearest = second
            for medoid in range(low, high):
                distance = medoid_distances[point, np.uint64(medoid)]
                label = medoid if distance < nearest else label
                nearest, second = min(nearest, distance), min(second, max(nearest, distance))
            labels[point], nearest_distances[point], second_distances[point] = (
                label,
                nearest,
                second,
            )
        removal_losses[np.uint64(label)] += second - nearest
        cost += nearest
    return cost
