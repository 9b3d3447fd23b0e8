"""Approximate inference: evaluating a ground program in many sampled worlds at once."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce

import numpy as np

from symml.models.bayesian_network.sampling import (
    check_effective_sample_size,
    validate_sample_count,
)
from symml.models.probabilistic_logic.schedule import FALSE, Schedule
from symml.progress import track_progress

BATCH_SIZE = 2**14


class WorldSet:
    """An `Algebra` of bit sets over `count` worlds. `get_outcomes` maps a choice to an array."""

    def __init__(self, count: int, get_outcomes: Callable[[int], np.ndarray]) -> None:
        self.true = (1 << count) - 1
        self._get_outcomes = get_outcomes
        self._list_bit_sets = cache(self._compute_bit_sets)

    def select_outcome(self, choice: int, outcome: int) -> int:
        bit_sets = self._list_bit_sets(choice)
        return bit_sets[outcome] if outcome < len(bit_sets) else FALSE

    def conjoin(self, operands: list[int]) -> int:
        return reduce(operator.and_, operands, self.true)

    def disjoin(self, operands: list[int]) -> int:
        return reduce(operator.or_, operands, FALSE)

    def negate(self, operand: int) -> int:
        return self.true ^ operand

    def _compute_bit_sets(self, choice: int) -> list[int]:
        outcomes = self._get_outcomes(choice)
        masks = (outcomes == outcome for outcome in range(int(outcomes.max()) + 1))
        return [int.from_bytes(np.packbits(mask, bitorder="little"), "little") for mask in masks]


def estimate_by_sampling(
    schedule: Schedule,
    queries: Sequence[int],
    observed: Mapping[int, bool],
    sample_count: int,
    random_state: int | None,
) -> np.ndarray:
    """Return how often each of `queries` holds in the sampled worlds that match `observed`."""
    validate_sample_count(sample_count)
    generator = np.random.default_rng(random_state)
    counts, accepted_count = np.zeros(len(queries)), 0
    for start in track_progress(range(0, sample_count, BATCH_SIZE), "sampling"):
        worlds = _sample_worlds(schedule, min(BATCH_SIZE, sample_count - start), generator)
        values, constraints = schedule.evaluate(worlds, observed)
        accepted = worlds.conjoin(constraints)
        counts += [(values[query] & accepted).bit_count() for query in queries]
        accepted_count += accepted.bit_count()
    check_effective_sample_size(accepted_count, sample_count)
    return counts / accepted_count


def _sample_worlds(schedule: Schedule, count: int, generator: np.random.Generator) -> WorldSet:
    def draw_outcomes(choice: int) -> np.ndarray:
        thresholds = np.cumsum(schedule.program.choices[choice].probabilities[:-1])
        return (generator.random(count) >= thresholds[:, None]).sum(axis=0, dtype=np.int32)

    return WorldSet(count, draw_outcomes)
