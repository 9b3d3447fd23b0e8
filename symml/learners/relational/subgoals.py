"""Subgoals: the conditions of a rule, which share only variables that the example determines.

Each is evaluated once, in its own binding table, and then stored as a bitset of covered examples.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from symml.learners.bitsets import pack_bits, unpack_bits
from symml.learners.relational.beam_search import EncodedTests
from symml.learners.relational.binding_table import NEGATION_COST, BindingTable

# Description lengths, in literals.
COUNT_COST = 4.0  # of a count and its bound
HUB_COST = 2.0  # of a join through a common value, which tends to fit by coincidence
COST_TOLERANCE = 1e-6  # costs that differ by less are equal

# The work of computing a subgoal's coverage, in units of about a nanosecond.
SUBGOAL_WORK, SUBGOAL_WORK_PER_ROW = 40_000, 2


@dataclass(frozen=True)
class Subgoal:
    """A condition on the number of an example's rows that pass all of `test_indices`.

    A `count_bound` of k means at least k rows, and -k fewer than k. The subgoal costs `cost`
    literals, plus the root table's literals in `dependency_mask`, which subgoals can share.
    """

    table: BindingTable
    test_indices: tuple[int, ...]
    count_bound: int
    dependency_mask: int
    cost: float
    group_id: int

    @property
    def literal_mask(self) -> int:
        return compute_literal_mask(self.table, self.test_indices, self.count_bound)


def compute_literal_mask(
    table: BindingTable, test_indices: tuple[int, ...], count_bound: int
) -> int:
    dependency_mask = 0
    for test_index in test_indices:
        dependency_mask |= table.tests[test_index].dependency_mask
    return dependency_mask | table.generator_mask if abs(count_bound) > 1 else dependency_mask


class SubgoalStore:
    """All subgoals found so far, starting with the root table's tests, and their coverage."""

    def __init__(self, root_table: BindingTable) -> None:
        self.root_table = root_table
        self.subgoals = [
            Subgoal(
                root_table,
                test_indices=(k,),
                count_bound=1,
                dependency_mask=test.dependency_mask,
                cost=test.cost,
                group_id=test.group_id,
            )
            for k, test in enumerate(root_table.tests)
        ]
        self.coverage_bitsets = list(root_table.test_bitsets)
        self.work = 0
        self._all_examples = pack_bits(np.ones(len(root_table.example_indices), bool))
        self._index_by_definition: dict[tuple[BindingTable, tuple[int, ...], int], int] = {}
        self._index_by_coverage = {
            coverage.tobytes(): k for k, coverage in enumerate(self.coverage_bitsets)
        }
        self._encoded_tests = EncodedTests.from_tests(
            root_table.test_bitsets, self.subgoals, len(root_table.literals)
        )

    def __getitem__(self, subgoal_index: int) -> Subgoal:
        return self.subgoals[subgoal_index]

    @property
    def encoded_tests(self) -> EncodedTests:
        if (encoded_count := len(self._encoded_tests.bitsets)) < len(self.subgoals):
            new_tests = EncodedTests.from_tests(
                np.array(self.coverage_bitsets[encoded_count:]),
                self.subgoals[encoded_count:],
                len(self.root_table.literals),
            )
            self._encoded_tests = EncodedTests(
                *map(np.concatenate, zip(self._encoded_tests, new_tests, strict=True))
            )
        return self._encoded_tests

    def add_subgoal(
        self,
        table: BindingTable,
        test_indices: tuple[int, ...],
        count_bound: int,
        allow_duplicate: bool = False,
    ) -> int:
        """Add a subgoal and return its index.

        Unless `allow_duplicate`, an existing subgoal with the same coverage and no higher cost
        is used instead.
        """
        key = table, tuple(sorted(test_indices)), count_bound
        if key not in self._index_by_definition:
            self.work += SUBGOAL_WORK + SUBGOAL_WORK_PER_ROW * len(table.example_indices)
            subgoal = self._build_subgoal(*key)
            coverage = pack_bits(evaluate_subgoal(table, test_indices, count_bound))
            subgoal_index = self._index_by_coverage.get(coverage.tobytes())
            if (
                subgoal_index is None
                or allow_duplicate
                or self.compute_cost([subgoal])
                < self.compute_cost([self[subgoal_index]]) - COST_TOLERANCE
            ):
                subgoal_index = self._index_by_coverage[coverage.tobytes()] = len(self.subgoals)
                self.subgoals.append(subgoal)
                self.coverage_bitsets.append(coverage)
            self._index_by_definition[key] = subgoal_index
        return self._index_by_definition[key]

    def iter_reductions(self, subgoal_indices: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        """Yield `subgoal_indices` without each subgoal, and without each test of a subgoal."""
        for k, subgoal_index in enumerate(subgoal_indices):
            before, after = subgoal_indices[:k], subgoal_indices[k + 1 :]
            yield before + after
            subgoal = self[subgoal_index]
            for tests in combinations(subgoal.test_indices, len(subgoal.test_indices) - 1):
                if tests:
                    yield (
                        *before,
                        self.add_subgoal(subgoal.table, tests, subgoal.count_bound),
                        *after,
                    )

    def compute_coverage(self, subgoal_indices: tuple[int, ...]) -> np.ndarray:
        """Return the bitset of the examples that satisfy all of `subgoal_indices`."""
        coverage = self._all_examples
        for subgoal_index in subgoal_indices:
            coverage = coverage & self.coverage_bitsets[subgoal_index]
        return coverage

    @staticmethod
    def compute_cost(subgoals: list[Subgoal]) -> float:
        dependency_mask = 0
        for subgoal in subgoals:
            dependency_mask |= subgoal.dependency_mask
        return dependency_mask.bit_count() + sum(subgoal.cost for subgoal in subgoals)

    def _build_subgoal(
        self, table: BindingTable, test_indices: tuple[int, ...], count_bound: int
    ) -> Subgoal:
        literal_mask = compute_literal_mask(table, test_indices, count_bound)
        shared_mask = (
            literal_mask & (1 << len(self.root_table.literals)) - 1 if count_bound == 1 else 0
        )
        cost = (literal_mask ^ shared_mask).bit_count() + sum(
            table.tests[test_index].cost for test_index in test_indices
        )
        cost += HUB_COST * (literal_mask & table.hub_mask).bit_count()
        if count_bound == -1:
            cost += NEGATION_COST
        elif count_bound != 1:
            cost += COUNT_COST
        return Subgoal(
            table,
            test_indices,
            count_bound,
            dependency_mask=shared_mask,
            cost=cost,
            group_id=-len(self.subgoals) - 1,
        )


def evaluate_subgoal(
    table: BindingTable, test_indices: tuple[int, ...], count_bound: int
) -> np.ndarray:
    """Return a boolean mask of the examples that satisfy the subgoal."""
    if abs(count_bound) == 1:
        reaches_bound = np.logical_or.reduceat(table.evaluate_tests(test_indices), table.start_rows)
    else:
        is_counted = table.evaluate_tests(test_indices) & unpack_bits(
            table.joined_rows, len(table.example_indices)
        )
        row_counts = np.add.reduceat(is_counted, table.start_rows, dtype=np.int32)
        reaches_bound = row_counts >= abs(count_bound)
    return reaches_bound if count_bound > 0 else ~reaches_bound
