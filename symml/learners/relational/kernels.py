"""Compiled inner loops of the relational search, on row bitsets.

A table's rows are grouped by example, and each group ends in an extra *guard* bit. Adding the mask
of all binding rows to a set of rows carries into the guard of exactly those examples that have a
row in the set. An existential test therefore costs one addition per 64 rows.
"""

import numpy as np

from symml.jit.decorators import kernel, subkernel
from symml.jit.intrinsics import count_set_bits

ZERO, ONE = np.uint64(0), np.uint64(1)
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 / golden ratio, for multiplicative hashing
MIN_SCORE = -1e18  # below the score of any conjunction
M_ESTIMATE_WEIGHT = 1.0  # m in the m-estimate of precision, which smooths it towards the prior

# The fixed work of trying a test, and of scoring it, as a number of words read.
TEST_OVERHEAD_WORDS, SCORE_OVERHEAD_WORDS = 6, 16

# Indices in the array of scoring parameters.
POSITIVE_WEIGHT, NEGATIVE_WEIGHT, LITERAL_WEIGHT, PRIOR_PRECISION = range(4)
# Rows of the array of masks.
MASK_COUNT = 5
BINDING_ROWS, POSITIVE_ROWS, POSITIVE_GUARDS, NEGATIVE_ROWS, NEGATIVE_GUARDS = range(MASK_COUNT)
# Columns of a conjunction's statistics. A refinement also has the index of the test that it adds.
STATISTIC_COUNT = 4
SCORE, POSITIVE_COUNT, NEGATIVE_COUNT, COST, TEST_INDEX = range(STATISTIC_COUNT + 1)


@kernel
def probe_hash_table(
    keys: np.ndarray,
    slots: np.ndarray,
    query_keys: np.ndarray,
    key_indices: np.ndarray,
    should_insert: bool,
) -> None:
    """Write to `key_indices` the index in `keys` of each of `query_keys`, or -1 if it is absent.

    `slots` is an open-addressing hash table. With `should_insert`, the query keys are added to it.
    """
    slot_mask = len(slots) - 1
    for i in range(len(query_keys)):
        slot = np.int64((np.uint64(query_keys[i]) * HASH_MULTIPLIER) >> np.uint64(33)) & slot_mask
        while slots[slot] >= 0 and keys[slots[slot]] != query_keys[i]:
            slot = (slot + 1) & slot_mask
        if should_insert:
            slots[slot] = i
        key_indices[i] = slots[slot]


@subkernel
def _compute_score(p: int, n: int, cost: float, scoring_parameters: np.ndarray) -> float:
    """Score a conjunction that covers `p` positives and `n` negatives.

    The score is FOIL gain, or the errors removed if the prior precision is 0, minus the weighted
    `cost`. `scoring_parameters` is indexed by `POSITIVE_WEIGHT` etc.
    """
    positive_weight = scoring_parameters[POSITIVE_WEIGHT] * p
    negative_weight = scoring_parameters[NEGATIVE_WEIGHT] * n
    length_penalty = scoring_parameters[LITERAL_WEIGHT] * cost
    prior_precision = scoring_parameters[PRIOR_PRECISION]
    if prior_precision == 0:
        return positive_weight - negative_weight - length_penalty
    precision = (positive_weight + M_ESTIMATE_WEIGHT * prior_precision) / (
        positive_weight + negative_weight + M_ESTIMATE_WEIGHT
    )
    return positive_weight * np.log2(precision / prior_precision) - length_penalty


@subkernel
def _gather_active_words(
    rows: np.ndarray, binding_rows: np.ndarray, guard_bits: np.ndarray, active_words: np.ndarray
) -> int:
    """Return the number of words that a subset of `rows` can affect, listed in `active_words`.

    Each entry holds the word index and that word of `rows`, `binding_rows` and `guard_bits`.
    """
    word_count, carry = 0, ZERO
    for w in range(len(rows)):
        if rows[w] | carry:
            active_words[word_count, 0] = w
            active_words[word_count, 1] = rows[w]
            active_words[word_count, 2] = binding_rows[w]
            active_words[word_count, 3] = guard_bits[w]
            word_count += 1
        total = rows[w] + binding_rows[w] + carry
        carry = ((rows[w] | ~total) & binding_rows[w]) >> np.uint64(63)
    return word_count


@subkernel
def _count_covered_examples(
    test_bitset: np.ndarray, active_words: np.ndarray, word_count: int
) -> int:
    """Return the number of examples that have a row in both `active_words` and `test_bitset`."""
    covered_count, carry = 0, ZERO
    for k in range(word_count):
        rows = test_bitset[active_words[k, 0]] & active_words[k, 1]
        binding_rows = active_words[k, 2]
        total = rows + binding_rows + carry
        carry = ((rows | ~total) & binding_rows) >> np.uint64(63)
        covered_count += int(count_set_bits(np.int64(total & active_words[k, 3])))
    return covered_count


@kernel
def expand_beam(
    test_bitsets: np.ndarray,
    dependency_masks: np.ndarray,
    test_costs: np.ndarray,
    group_ids: np.ndarray,
    first_test: int,
    masks: np.ndarray,
    scoring_parameters: np.ndarray,
    parents: np.ndarray,
    max_children: int,
    children: np.ndarray,
    statistics: np.ndarray,
) -> int:
    """Run one level of beam search, and return the work done, in words read.

    Each parent is extended by one test of index `first_test` or higher, and the best results are
    written to `children` and `statistics`. A conjunction is a row of test indices. Its cost is the
    sum of its `test_costs` plus 1 per bit in the union of its `dependency_masks`. A parent has at
    most `max_children` children, and at most one per group. `masks` is from `build_masks`.
    """
    rows = np.empty((2, test_bitsets.shape[1]), np.uint64)
    parent_dependencies = np.empty(dependency_masks.shape[1], np.uint64)
    active_words = np.empty((2, test_bitsets.shape[1], 4), np.uint64)
    refinements = np.empty((len(test_bitsets), TEST_INDEX + 1))
    coverage_hashes = np.zeros(len(children), np.uint64)
    work, score_threshold = 0, MIN_SCORE
    for parent in parents:
        parent_cost = _evaluate_conjunction(
            test_bitsets, dependency_masks, test_costs, masks, parent, rows, parent_dependencies
        )
        word_counts = (
            _gather_active_words(
                rows[0], masks[BINDING_ROWS], masks[POSITIVE_GUARDS], active_words[0]
            ),
            _gather_active_words(
                rows[1], masks[BINDING_ROWS], masks[NEGATIVE_GUARDS], active_words[1]
            ),
        )
        refinement_count, words_read = _score_refinements(
            test_bitsets,
            dependency_masks,
            test_costs,
            group_ids,
            first_test,
            active_words,
            word_counts,
            parent_dependencies,
            parent_cost,
            scoring_parameters,
            score_threshold,
            refinements,
        )
        score_threshold = _insert_into_beam(
            test_bitsets,
            rows,
            parent,
            refinements[:refinement_count],
            max_children,
            children,
            statistics,
            coverage_hashes,
        )
        work += words_read + max_children * (test_bitsets.shape[1] + refinement_count)
    return work


@subkernel
def _score_refinements(
    test_bitsets: np.ndarray,
    dependency_masks: np.ndarray,
    test_costs: np.ndarray,
    group_ids: np.ndarray,
    first_test: int,
    active_words: np.ndarray,
    word_counts: tuple[int, int],
    parent_dependencies: np.ndarray,
    parent_cost: float,
    scoring_parameters: np.ndarray,
    score_threshold: float,
    refinements: np.ndarray,
) -> tuple[int, int]:
    """Write each group's best test to `refinements`, if its score exceeds `score_threshold`.

    Return the number of refinements and the work done.
    """
    prior_precision = scoring_parameters[PRIOR_PRECISION]
    max_score_per_positive = scoring_parameters[POSITIVE_WEIGHT] * (
        -np.log2(prior_precision) if prior_precision else 1.0
    )
    refinement_count = 0
    work = (len(test_bitsets) - first_test) * (word_counts[0] + TEST_OVERHEAD_WORDS)
    for test_index in range(first_test, len(test_bitsets)):
        p = _count_covered_examples(test_bitsets[test_index], active_words[0], word_counts[0])
        cost = parent_cost + test_costs[test_index]
        for k in range(len(parent_dependencies)):
            cost += count_set_bits(parent_dependencies[k] | dependency_masks[test_index, k])
        if (
            p == 0
            or p * max_score_per_positive - scoring_parameters[LITERAL_WEIGHT] * cost
            <= score_threshold
        ):
            continue
        n = _count_covered_examples(test_bitsets[test_index], active_words[1], word_counts[1])
        score = _compute_score(p, n, cost, scoring_parameters)
        work = work + word_counts[1] + SCORE_OVERHEAD_WORDS
        is_same_group = (
            refinement_count > 0
            and group_ids[int(refinements[refinement_count - 1, TEST_INDEX])]
            == group_ids[test_index]
        )
        if score > (refinements[refinement_count - 1, SCORE] if is_same_group else score_threshold):
            if not is_same_group:
                refinement_count += 1
            row = refinements[refinement_count - 1]
            row[SCORE] = score
            row[POSITIVE_COUNT] = p
            row[NEGATIVE_COUNT] = n
            row[COST], row[TEST_INDEX] = cost, test_index
    return refinement_count, work


@subkernel
def _insert_into_beam(
    test_bitsets: np.ndarray,
    rows: np.ndarray,
    parent: np.ndarray,
    refinements: np.ndarray,
    max_children: int,
    children: np.ndarray,
    statistics: np.ndarray,
    coverage_hashes: np.ndarray,
) -> float:
    """Insert the best `refinements` of `parent` into the beam, and return its lowest score.

    Each replaces the child with the same coverage, if any, or else the lowest-scoring child.
    """
    parent_hash = _hash_coverage(rows, test_bitsets[0], ~ZERO)
    while True:
        best_index, replaced_index = 0, 0
        for k in range(len(coverage_hashes)):
            replaced_index = (
                k if statistics[k, SCORE] < statistics[replaced_index, SCORE] else replaced_index
            )
        for k in range(len(refinements)):
            best_index = k if refinements[k, SCORE] > refinements[best_index, SCORE] else best_index
        if (
            max_children == 0
            or len(refinements) == 0
            or refinements[best_index, SCORE] <= statistics[replaced_index, SCORE]
        ):
            return statistics[replaced_index, SCORE]
        coverage_hash = _hash_coverage(
            rows, test_bitsets[int(refinements[best_index, TEST_INDEX])], ZERO
        )
        for k in range(len(coverage_hashes)):
            replaced_index = k if coverage_hashes[k] == coverage_hash else replaced_index
        if (
            coverage_hash != parent_hash
            and refinements[best_index, SCORE] > statistics[replaced_index, SCORE]
        ):
            max_children -= 1
            coverage_hashes[replaced_index] = coverage_hash
            children[replaced_index, len(parent)] = refinements[best_index, TEST_INDEX]
            for k in range(len(parent)):
                children[replaced_index, k] = parent[k]
            for k in range(STATISTIC_COUNT):
                statistics[replaced_index, k] = refinements[best_index, k]
        refinements[best_index, SCORE] = MIN_SCORE


@subkernel
def _evaluate_conjunction(
    test_bitsets: np.ndarray,
    dependency_masks: np.ndarray,
    test_costs: np.ndarray,
    masks: np.ndarray,
    test_indices: np.ndarray,
    rows: np.ndarray,
    parent_dependencies: np.ndarray,
) -> float:
    """Set `rows` and `parent_dependencies` for a conjunction, and return its tests' total cost."""
    parent_cost = 0.0
    for w in range(test_bitsets.shape[1]):
        rows[0, w] = masks[POSITIVE_ROWS, w]
        rows[1, w] = masks[NEGATIVE_ROWS, w]
    for k in range(len(parent_dependencies)):
        parent_dependencies[k] = ZERO
    for test_index in test_indices:
        parent_cost += test_costs[test_index]
        for w in range(test_bitsets.shape[1]):
            rows[0, w] &= test_bitsets[test_index, w]
            rows[1, w] &= test_bitsets[test_index, w]
        for k in range(len(parent_dependencies)):
            parent_dependencies[k] |= dependency_masks[test_index, k]
    return parent_cost


@subkernel
def _hash_coverage(rows: np.ndarray, test_bitset: np.ndarray, ignored_bits: np.uint64) -> np.uint64:
    """Return a hash of the `rows` that pass the test, to deduplicate equivalent conjunctions."""
    coverage_hash = ONE
    for w in range(len(test_bitset)):
        coverage_hash = (
            coverage_hash ^ (rows[0, w] | rows[1, w]) & (test_bitset[w] | ignored_bits)
        ) * HASH_MULTIPLIER
        coverage_hash ^= coverage_hash >> np.uint64(29)
    return coverage_hash


@kernel
def find_best_count_bounds(
    test_bitsets: np.ndarray,
    rows: np.ndarray,
    example_spans: np.ndarray,
    scoring_parameters: np.ndarray,
    best_bounds: np.ndarray,
) -> None:
    """Write to `best_bounds` each test's best (score, bound) on an example's passing row count.

    `example_spans` holds each example's first row, guard row and class (0 positive, 1 negative).
    A bound of k means at least k, and -k fewer than k. `expand_beam` handles bounds of 1 and -1.
    """
    max_row_count = 2
    for example_index in range(len(example_spans)):
        max_row_count = max(
            max_row_count, example_spans[example_index, 1] - example_spans[example_index, 0]
        )
    count_histogram = np.zeros((max_row_count + 1, 2), np.int64)
    prefix_counts = np.zeros(len(rows) + 1, np.int64)
    for test_index in range(len(test_bitsets)):
        best_bounds[test_index, 0], best_bounds[test_index, 1] = _find_best_count_bound(
            test_bitsets[test_index],
            rows,
            example_spans,
            scoring_parameters,
            prefix_counts,
            count_histogram,
        )


@subkernel
def _find_best_count_bound(
    test_bitset: np.ndarray,
    rows: np.ndarray,
    example_spans: np.ndarray,
    scoring_parameters: np.ndarray,
    prefix_counts: np.ndarray,
    count_histogram: np.ndarray,
) -> tuple[float, int]:
    for w in range(len(rows)):
        prefix_counts[w + 1] = prefix_counts[w] + np.int64(count_set_bits(test_bitset[w] & rows[w]))
    max_count = 0
    positive_total = 0
    negative_total = 0
    for example_index in range(len(example_spans)):
        count = _count_rows_before(
            test_bitset, rows, prefix_counts, example_spans[example_index, 1]
        ) - _count_rows_before(test_bitset, rows, prefix_counts, example_spans[example_index, 0])
        count_histogram[count, example_spans[example_index, 2]] += 1
        max_count = max(max_count, count)
        positive_total = positive_total + 1 - example_spans[example_index, 2]
        negative_total += example_spans[example_index, 2]
    p = 0
    n = 0
    best_score = MIN_SCORE
    bound = 0
    for k in range(max_count, -1, -1):
        p += count_histogram[k, 0]
        n += count_histogram[k, 1]
        example_count = count_histogram[k, 0] + count_histogram[k, 1]
        count_histogram[k, 0], count_histogram[k, 1] = 0, 0
        if k > 1 and example_count:
            lower_bound_score = _compute_score(p, n, 0.0, scoring_parameters)
            upper_bound_score = _compute_score(
                positive_total - p, negative_total - n, 0.0, scoring_parameters
            )
            if max(lower_bound_score, upper_bound_score) > best_score:
                best_score = max(lower_bound_score, upper_bound_score)
                bound = k if lower_bound_score >= upper_bound_score else -k
    return best_score, bound


@subkernel
def _count_rows_before(
    test_bitset: np.ndarray, rows: np.ndarray, prefix_counts: np.ndarray, row: int
) -> int:
    """Return the number of `rows` with an index below `row` that pass the test."""
    word_index = row >> 6
    return prefix_counts[word_index] + np.int64(
        count_set_bits(
            test_bitset[word_index] & rows[word_index] & ((ONE << np.uint64(row & 63)) - ONE)
        )
    )
