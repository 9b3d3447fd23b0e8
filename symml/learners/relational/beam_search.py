"""Beam search for conjunctions of tests, and for counts of the rows that pass them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from symml.learners.bitsets import pack_bits
from symml.learners.relational.binding_table import BindingTable, BindingTest
from symml.learners.relational.kernels import (
    BINDING_ROWS,
    LITERAL_WEIGHT,
    MASK_COUNT,
    MIN_SCORE,
    NEGATIVE_COUNT,
    NEGATIVE_GUARDS,
    NEGATIVE_ROWS,
    POSITIVE_GUARDS,
    POSITIVE_ROWS,
    SCORE,
    STATISTIC_COUNT,
    expand_beam,
    find_best_count_bounds,
)
lazy from symml.learners.relational.subgoals import Subgoal

GAIN_PER_LITERAL = 1.5  # the bits of FOIL gain that each literal costs

MAX_BEAM_WIDTH = 40
# A parent may have this many children, 1/5 of the beam or an equal part, whichever is largest.
MIN_CHILDREN_PER_PARENT, BEAM_WIDTH_PER_CHILD = 2, 5
MIN_STOPPING_LEVEL = 2  # from this level on, the search stops if its best score falls

MAX_COUNT_TESTS = 3  # tests inside a count
COUNTS_PER_LEVEL = 3  # the best counts that are returned at each length

# Estimates of work, in units of about a nanosecond, which keep the search deterministic.
LEVEL_WORK = 40_000  # the fixed work of one level of the search
TEST_WORK_PER_PARENT = 24  # the fixed work of trying one test, beyond the words that it reads
EXPECTED_LEVEL_COUNT = 3
COUNT_WORK_PER_EXAMPLE = 6  # for each test


@dataclass(frozen=True, eq=False)
class WeightedExamples:
    """Masks of the positive and negative examples, and the weight of one example of each."""

    is_positive: np.ndarray
    is_negative: np.ndarray
    class_weights: tuple[float, float]

    def restrict_to(self, is_included: np.ndarray) -> WeightedExamples:
        return WeightedExamples(
            self.is_positive & is_included, self.is_negative & is_included, self.class_weights
        )

    def swap_classes(self) -> WeightedExamples:
        return WeightedExamples(self.is_negative, self.is_positive, self.class_weights[::-1])

    def build_gain_parameters(self, negative_penalty: float) -> np.ndarray:
        """Return the kernels' scoring parameters for FOIL gain.

        The negatives' total weight is raised to at least that of the positives, and multiplied by
        `negative_penalty`. Otherwise precision would gain little when most examples are positive.
        """
        p = int(self.is_positive.sum())
        n = max(1, int(self.is_negative.sum()))
        negative_weight = negative_penalty * max(
            self.class_weights[1] / self.class_weights[0], p / n
        )
        return np.array([1, negative_weight, GAIN_PER_LITERAL, p / (p + negative_weight * n)])

    def build_compression_parameters(self, literal_cost: float) -> np.ndarray:
        """Return scoring parameters for the errors removed minus `literal_cost` per literal."""
        return np.array([*self.class_weights, literal_cost, 0.0])


class EncodedTests(NamedTuple):
    """Tests or subgoals as the arrays that the kernels take, with one row for each."""

    bitsets: np.ndarray
    dependency_masks: np.ndarray
    costs: np.ndarray
    group_ids: np.ndarray

    @classmethod
    def from_tests(
        cls, bitsets: np.ndarray, tests: Sequence[BindingTest | Subgoal], literal_count: int
    ) -> EncodedTests:
        byte_count = 8 * (literal_count // 64 + 1)
        dependency_masks = bytearray().join(
            test.dependency_mask.to_bytes(byte_count, "little") for test in tests
        )
        costs = np.array([test.cost for test in tests], float)
        group_ids = np.array([test.group_id for test in tests], np.int64)
        return cls(
            bitsets,
            np.frombuffer(dependency_masks, np.uint64).reshape(-1, byte_count // 8),
            costs,
            group_ids,
        )


class ScoredConjunction(NamedTuple):
    """A conjunction of tests. `count_bound` is k for at least k solutions, -k for fewer than k."""

    score: float
    positive_count: float
    negative_count: float
    cost: float
    test_indices: tuple[int, ...]
    count_bound: int = 1


def build_masks(table: BindingTable, examples: WeightedExamples) -> np.ndarray:
    """Return the `MASK_COUNT` row bitsets that the kernels take, indexed by `BINDING_ROWS` etc."""
    flags = np.zeros((MASK_COUNT, len(table.example_indices)), bool)
    flags[POSITIVE_ROWS] = np.append(examples.is_positive, False)[table.example_indices]
    flags[NEGATIVE_ROWS] = np.append(examples.is_negative, False)[table.example_indices]
    flags[POSITIVE_GUARDS, table.end_rows] = examples.is_positive
    flags[NEGATIVE_GUARDS, table.end_rows] = examples.is_negative
    masks = pack_bits(flags)
    masks[BINDING_ROWS] = table.binding_row_mask
    return masks


def swap_mask_classes(masks: np.ndarray) -> np.ndarray:
    """Return the masks with the positive and negative examples exchanged."""
    return masks[[BINDING_ROWS, NEGATIVE_ROWS, NEGATIVE_GUARDS, POSITIVE_ROWS, POSITIVE_GUARDS]]


def compute_beam_width(encoded_tests: EncodedTests, work_limit: float, min_width: int) -> int:
    """Return the beam width at which searching `encoded_tests` takes about `work_limit` work."""
    test_count, word_count = encoded_tests.bitsets.shape
    parent_work = (test_count + 1) * (word_count + TEST_WORK_PER_PARENT)
    return int(np.clip(work_limit / parent_work / EXPECTED_LEVEL_COUNT, min_width, MAX_BEAM_WIDTH))


def run_beam_search(
    encoded_tests: EncodedTests,
    row_masks: np.ndarray,
    scoring_parameters: np.ndarray,
    beam_width: int,
    max_depth: int,
    initial_beam: Sequence[tuple[int, ...]] = ((),),
    first_test: int = 0,
) -> tuple[list[ScoredConjunction], int]:
    """Return the best conjunctions of each length that extend `initial_beam`, and the work done.

    The first test added has an index of at least `first_test`. A conjunction that covers no
    negative example is not extended.
    """
    conjunctions: list[ScoredConjunction] = []
    parents = np.array(initial_beam, np.int64)
    work = 0
    best_score = MIN_SCORE
    for level in range(max_depth if len(encoded_tests.bitsets) else 0):
        children = np.zeros((beam_width, parents.shape[1] + 1), np.int64)
        statistics = np.full((beam_width, STATISTIC_COUNT), MIN_SCORE)
        max_children = max(
            MIN_CHILDREN_PER_PARENT, beam_width // BEAM_WIDTH_PER_CHILD, beam_width // len(parents)
        )
        work += LEVEL_WORK + expand_beam(
            *encoded_tests,
            0 if level else first_test,
            row_masks,
            scoring_parameters,
            parents,
            max_children,
            children,
            statistics,
        )
        order = np.argsort(-statistics[:, SCORE], kind="stable")
        order = order[statistics[order, SCORE] > MIN_SCORE]
        ranked_children = zip(statistics[order].tolist(), children[order].tolist(), strict=True)
        conjunctions += [
            ScoredConjunction(score, p, n, cost, tuple(test_indices))
            for (score, p, n, cost), test_indices in ranked_children
        ]
        parents = children[order[statistics[order, NEGATIVE_COUNT] > 0]]
        level_best_score = statistics[:, SCORE].max()
        has_declined = level_best_score < best_score - scoring_parameters[LITERAL_WEIGHT]
        if not len(parents) or (has_declined and level >= MIN_STOPPING_LEVEL):
            break
        best_score = max(best_score, level_best_score)
    return conjunctions, work


def search_count_bounds(
    table: BindingTable, encoded_tests: EncodedTests, examples: WeightedExamples
) -> tuple[list[ScoredConjunction], int]:
    """Return the best bounds on solution counts, adding tests greedily, and the work done."""
    is_included = examples.is_positive | examples.is_negative
    example_spans = np.column_stack([table.start_rows, table.end_rows, examples.is_negative])
    example_spans = example_spans[is_included].astype(np.int64)
    scoring_parameters = examples.build_gain_parameters(1)
    rows = table.joined_rows
    test_indices = tuple[int, ...]()
    bitsets = np.vstack([encoded_tests.bitsets, rows])  # the last row means adding no test
    test_costs = np.append(
        encoded_tests.costs + np.bitwise_count(encoded_tests.dependency_masks).sum(axis=1), 0
    )
    conjunctions: list[ScoredConjunction] = []
    best_bounds = np.zeros((len(bitsets), 2))
    for _ in range(MAX_COUNT_TESTS):
        find_best_count_bounds(bitsets, rows, example_spans, scoring_parameters, best_bounds)
        parent_cost = test_costs[list(test_indices)].sum()
        scores = best_bounds[:, 0] - scoring_parameters[LITERAL_WEIGHT] * (
            parent_cost + np.maximum(test_costs, len(table.generator_indices))
        )
        best_tests = np.argsort(-scores, kind="stable")[:COUNTS_PER_LEVEL].tolist()
        for test_index in best_tests:
            if not best_bounds[test_index, 0] > MIN_SCORE:
                continue
            conjunction_tests = (
                (*test_indices, test_index)
                if test_index < len(encoded_tests.bitsets)
                else test_indices
            )
            count_bound = int(best_bounds[test_index, 1])
            # Coverage is not computed; the test index takes its role in deduplication.
            conjunctions.append(
                ScoredConjunction(
                    scores[test_index],
                    positive_count=-1,
                    negative_count=test_index,
                    cost=0,
                    test_indices=conjunction_tests,
                    count_bound=count_bound,
                )
            )
        unused_tests = [
            index
            for index in best_tests
            if index < len(encoded_tests.bitsets) and index not in test_indices
        ]
        if not unused_tests or scores[unused_tests[0]] < 0:
            break
        test_indices += (unused_tests[0],)
        rows = rows & bitsets[unused_tests[0]]
    level_count = min(MAX_COUNT_TESTS, len(test_indices) + 1)
    test_work = COUNT_WORK_PER_EXAMPLE * len(example_spans) + bitsets.shape[1]
    return conjunctions, level_count * (LEVEL_WORK + len(bitsets) * test_work)
