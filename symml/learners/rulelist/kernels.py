"""Compiled local search over rule lists, by record-to-record travel (Dueck, 1993) on bitsets.

A move adds a rule grown from a misclassified row, deletes, reorders or factorizes a rule, or
changes the default class. The rules that overlap the change are then optimized again.

A list is an array with one encoded rule per row: its class, its length and its conditions. It ends
at the default rule, which has length 0. Condition `2c` is candidate c; `2c + 1` is its complement.

Only two sets of rows affect a rule at a given index. *Correctable* rows have its class and are
misclassified by the later rules. *Misclassifiable* rows have another class and are classified
correctly by the later rules. A rule's *gain* is the correctable rows that it covers minus the
misclassifiable rows that it covers.
"""

from math import log
from typing import NamedTuple

import numpy as np

from symml.jit.decorators import kernel, subkernel
from symml.jit.intrinsics import Integer, Pointer, count_set_bits, offset_pointer, to_pointers

CLASS_OFFSET, LENGTH_OFFSET, BODY_OFFSET = 0, 1, 2  # offsets in an encoded rule
MAX_RULE_LENGTH = 12  # conditions; a limit gives every encoded rule the same width
RULE_WIDTH = BODY_OFFSET + MAX_RULE_LENGTH
NO_RULE = NO_ROW = -1  # the index of no rule, and of no row

# Growing a rule.
# Each new rule reads the precomputed jitter from one of this many offsets.
JITTER_OFFSET_COUNT = 1000
ZERO_GAIN_BONUS = 1e-6  # lets a rule start on XOR, where every first condition has a gain of 0
EARLIER_INSERTION_PROBABILITY = 0.4  # else it goes just before the rule that misclassifies its seed

# One uniform draw selects the move. These are the upper bounds of consecutive intervals.
REORDER_DRAW_BOUND, DELETE_DRAW_BOUND, FACTOR_DRAW_BOUND = 0.15, 0.45, 0.55
DELETIONS_PER_UNREPLACED_RULE = 3  # after the other deletions, a new rule is grown
# The default class changes with probability WEIGHT / (OFFSET + rule count / RULE_DIVISOR).
DEFAULT_CHANGE_WEIGHT, DEFAULT_CHANGE_OFFSET, DEFAULT_CHANGE_RULE_DIVISOR = 0.3, 2, 4
# A move discounts the cost of a condition at random, which admits rules that gain only together.
MIN_CONDITION_COST_FRACTION = 0.3

# Stopping.
# The limit on all moves, as a multiple of the limit on moves without improvement.
MAX_MOVES_FACTOR = 3
COST_TOLERANCE = 1e-9  # a smaller decrease in cost is not an improvement


class RuleListKernelState(NamedTuple):
    """The search problem and scratch buffers. Subkernels receive the arrays as pointers."""

    row_count: int
    word_count: int  # 64-bit words in a row bitset
    candidate_count: int
    row_weight: float  # the training weight that one sampled row represents
    min_overlap_fraction: float  # a rule is optimized if a move affects more of its rows than this
    max_rules: int
    max_conditions: int
    complexity_penalty: float  # this and the next two are the fields of `Penalties`
    noise_factor: float
    length_penalty: float
    is_default_fixed: bool  # then every rule predicts the other of two classes
    allows_negation: bool  # whether a condition may be the complement of a candidate
    min_support: float  # of a rule's correctable and misclassifiable rows
    correctable_support: float  # the support that one such row represents
    misclassifiable_support: float
    y: np.ndarray
    seed_rows: np.ndarray  # the rows from which a rule may be grown
    class_bitsets: np.ndarray  # the rows of each class
    condition_bitsets: np.ndarray  # the rows that pass each condition
    candidate_words: np.ndarray  # the candidates' bitsets, transposed to (word, candidate)
    log_table: np.ndarray  # log2 of each integer up to `row_count`
    jitter: np.ndarray  # random factors for gains
    random_words: np.ndarray  # the index of the last word used, followed by 32-bit random words
    rule_coverage: np.ndarray  # for each rule, the rows that satisfy it
    correct_rows: np.ndarray  # for each rule, the rows that it and later rules classify correctly
    uncovered_rows: np.ndarray  # the rows that no earlier rule covers
    correctable_rows: np.ndarray
    misclassifiable_rows: np.ndarray
    covered_rows: np.ndarray
    changed_rows: np.ndarray  # the rows covered by the rules that a move changed
    corrected_counts: np.ndarray  # by candidate
    misclassified_counts: np.ndarray


@subkernel
def _sample_integer(upper_bound: Integer, state: RuleListKernelState) -> Integer:
    """Return a uniform random integer in [0, `upper_bound`)."""
    bit_count, value = 1, upper_bound
    while upper_bound >> bit_count:
        bit_count += 1
    while value >= upper_bound:
        state.random_words[0] += 1
        value = state.random_words[state.random_words[0]] >> 32 - bit_count
    return value


@subkernel
def _sample_uniform(state: RuleListKernelState) -> float:
    """Return a uniform random number in [0, 1), with 53 random bits."""
    state.random_words[0] += 2
    return (
        (state.random_words[state.random_words[0] - 1] >> 5) * 2.0**26
        + (state.random_words[state.random_words[0]] >> 6)
    ) / 2**53


@subkernel
def _count_rules_and_conditions(rules: Pointer) -> tuple[int, int]:
    """Return the number of rules before the default rule, and their number of conditions."""
    rule_count = condition_count = 0
    while rules[rule_count * RULE_WIDTH + LENGTH_OFFSET]:
        condition_count += rules[rule_count * RULE_WIDTH + LENGTH_OFFSET]
        rule_count += 1
    return rule_count, condition_count


@subkernel
def _copy_rules(source: Pointer, destination: Pointer, rule_count: Integer) -> None:
    for i in range(rule_count * RULE_WIDTH):
        destination[i] = source[i]


@subkernel
def _move_rule(rules: Pointer, rule_index: Integer, target_index: Integer) -> None:
    """Move the rule at `rule_index` to `target_index`, shifting the rules between them."""
    while rule_index != target_index:
        adjacent_index = rule_index + 1 if rule_index < target_index else rule_index - 1
        for i in range(RULE_WIDTH):
            rules[rule_index * RULE_WIDTH + i], rules[adjacent_index * RULE_WIDTH + i] = (
                rules[adjacent_index * RULE_WIDTH + i],
                rules[rule_index * RULE_WIDTH + i],
            )
        rule_index = adjacent_index


@subkernel
def _compute_coverage(
    rule: Pointer, skipped_index: Integer, out: Pointer, state: RuleListKernelState
) -> None:
    """Write to `out` the rows that pass every condition of `rule` but `skipped_index`."""
    for w in range(state.word_count):
        out[w] = -1
    for i in range(rule[LENGTH_OFFSET]):
        if i != skipped_index:
            condition_bitset = offset_pointer(
                state.condition_bitsets, rule[BODY_OFFSET + i] * state.word_count
            )
            for w in range(state.word_count):
                out[w] &= condition_bitset[w]


@subkernel
def _count_by_candidate(rows: Pointer, out: Pointer, state: RuleListKernelState) -> int:
    """Return how many `rows` are in `covered_rows`; write to `out` how many pass each candidate."""
    total_count = 0
    for c in range(state.candidate_count):
        out[c] = 0
    for w in range(state.word_count):
        word = rows[w] & state.covered_rows[w]
        if word:
            total_count += count_set_bits(word)
            candidate_words = offset_pointer(state.candidate_words, w * state.candidate_count)
            for c in range(state.candidate_count):
                out[c] += count_set_bits(candidate_words[c] & word)
    return total_count


@subkernel
def _find_affected_rows(
    class_code: int, next_rule_index: Integer, state: RuleListKernelState
) -> None:
    """Set the correctable and misclassifiable rows of a rule inserted before `next_rule_index`."""
    class_rows = offset_pointer(state.class_bitsets, class_code * state.word_count)
    correct_rows = offset_pointer(state.correct_rows, next_rule_index * state.word_count)
    for w in range(state.word_count):
        state.correctable_rows[w] = state.uncovered_rows[w] & class_rows[w] & ~correct_rows[w]
        state.misclassifiable_rows[w] = state.uncovered_rows[w] & ~class_rows[w] & correct_rows[w]


@subkernel
def _count_errors(rules: Pointer, state: RuleListKernelState) -> int:
    """Return the number of misclassified rows, and set `rule_coverage` and `correct_rows`."""
    error_count, word_count = state.row_count, state.word_count
    for rule_index in range(_count_rules_and_conditions(rules)[0], -1, -1):
        rule = offset_pointer(rules, rule_index * RULE_WIDTH)
        coverage = offset_pointer(state.rule_coverage, rule_index * word_count)
        class_rows = offset_pointer(state.class_bitsets, rule[CLASS_OFFSET] * word_count)
        correct_rows = offset_pointer(state.correct_rows, rule_index * word_count)
        _compute_coverage(rule, rule[LENGTH_OFFSET], coverage, state)
        for w in range(word_count):
            correct_rows[w] = (
                coverage[w] & class_rows[w] | ~coverage[w] & correct_rows[word_count + w]
            )
    for w in range(word_count):
        error_count -= count_set_bits(state.correct_rows[w])
    return error_count


@kernel(inline="always")
def compute_cost(
    error_weight: float,
    condition_count: int,
    complexity_penalty: float,
    noise_factor: float,
    length_penalty: float,
) -> tuple[float, float]:
    """Return a list's cost and the marginal cost of one more condition. See `Penalties`."""
    complexity_penalty = complexity_penalty * (1 + noise_factor * error_weight)
    log_length = log(max(condition_count, 1) + 1.0)
    condition_cost = complexity_penalty + length_penalty * (log(condition_count + 2.0) - log_length)
    return (
        error_weight + condition_count * complexity_penalty + length_penalty * log_length,
        condition_cost,
    )


@subkernel
def _compute_list_cost(
    rules: Pointer, error_count: int, state: RuleListKernelState
) -> tuple[float, float]:
    return compute_cost(
        error_count * state.row_weight,
        _count_rules_and_conditions(rules)[1],
        state.complexity_penalty,
        state.noise_factor,
        state.length_penalty,
    )


@kernel(inline="always")
def _is_allowed(is_negated: Integer, p: Integer, n: Integer, state: RuleListKernelState) -> bool:
    """Test a condition under which a rule has `p` correctable and `n` misclassifiable rows."""
    support = p * state.correctable_support + n * state.misclassifiable_support
    return (state.allows_negation or not is_negated) and support >= state.min_support


@subkernel
def _grow_rule(
    rule: Pointer, seed_row: int, max_length: int, condition_cost: float, state: RuleListKernelState
) -> None:
    """Grow `rule` from `seed_row` by randomized FOIL gain, and truncate it to its best prefix."""
    log_table = state.log_table
    jitter = offset_pointer(state.jitter, _sample_integer(np.int64(JITTER_OFFSET_COUNT), state))
    seed_words = offset_pointer(state.candidate_words, (seed_row >> 6) * state.candidate_count)
    best_net_gain = -np.inf
    best_length = 0
    for length in range(max_length):
        rule[LENGTH_OFFSET] = length
        _compute_coverage(rule, length, state.covered_rows, state)
        positive_count = _count_by_candidate(state.correctable_rows, state.corrected_counts, state)
        negative_count = _count_by_candidate(
            state.misclassifiable_rows, state.misclassified_counts, state
        )
        log_precision = log_table[positive_count] - log_table[positive_count + negative_count]
        best_foil_gain = 0.0
        net_gain = 0.0
        for c in range(state.candidate_count):
            is_negated = ~seed_words[c] >> (seed_row & 63) & 1
            p = state.corrected_counts[c]
            n = state.misclassified_counts[c]
            p, n = (positive_count - p, negative_count - n) if is_negated else (p, n)
            foil_gain = p * (log_table[p] - log_table[p + n] - log_precision) + ZERO_GAIN_BONUS * (
                n < negative_count
            )
            if foil_gain * jitter[c + length] > best_foil_gain and _is_allowed(
                is_negated, p, n, state
            ):
                best_foil_gain = foil_gain * jitter[c + length]
                net_gain = p - n - condition_cost * length
                rule[BODY_OFFSET + length] = 2 * c + is_negated
        if best_foil_gain == 0:
            break
        if net_gain > best_net_gain:
            best_net_gain = net_gain
            best_length = length + 1
    rule[LENGTH_OFFSET] = best_length


@subkernel
def _sample_misclassified_row(state: RuleListKernelState) -> int:
    """Return the index of a random misclassified row of `seed_rows`, or `NO_ROW`."""
    error_count = 0
    for w in range(state.word_count):
        error_count += count_set_bits(state.seed_rows[w] & ~state.correct_rows[w])
    if not error_count:
        return NO_ROW
    skip_count = _sample_integer(error_count, state)
    row = 0
    misclassified_word = state.seed_rows[0] & ~state.correct_rows[0]
    while skip_count >= count_set_bits(misclassified_word):
        skip_count -= count_set_bits(misclassified_word)
        row += 64
        misclassified_word = state.seed_rows[row >> 6] & ~state.correct_rows[row >> 6]
    for _ in range(skip_count):
        misclassified_word &= misclassified_word - 1
    lowest_set_bit = count_set_bits(~misclassified_word & misclassified_word - 1)
    return row + lowest_set_bit


@kernel(inline="always")  # inlining avoids compiling its subkernels a second time
def _add_rule(rules: Pointer, condition_cost: float, state: RuleListKernelState) -> Integer:
    """Insert a rule that corrects a random error, and return its index or `NO_RULE`.

    `_count_errors` must have been called on `rules`.
    """
    seed_row = _sample_misclassified_row(state)
    if seed_row == NO_ROW:
        return NO_RULE
    rule_count, condition_count = _count_rules_and_conditions(rules)
    target_index: Integer = np.int64(0)
    while (
        not state.rule_coverage[target_index * state.word_count + (seed_row >> 6)]
        >> (seed_row & 63)
        & 1
    ):
        target_index += 1
    if _sample_uniform(state) < EARLIER_INSERTION_PROBABILITY:
        target_index = _sample_integer(target_index + 1, state)
    for w in range(state.word_count):
        state.uncovered_rows[w] = -1
    for k in range(target_index):
        for w in range(state.word_count):
            state.uncovered_rows[w] &= ~state.rule_coverage[k * state.word_count + w]
    rule = offset_pointer(rules, (rule_count + 1) * RULE_WIDTH)
    for i in range(RULE_WIDTH):
        rule[i] = 0
    rule[CLASS_OFFSET] = state.y[seed_row]
    _find_affected_rows(rule[CLASS_OFFSET], target_index, state)
    _grow_rule(
        rule,
        seed_row,
        min(MAX_RULE_LENGTH, state.max_conditions - condition_count),
        condition_cost,
        state,
    )
    if not rule[LENGTH_OFFSET]:
        return NO_RULE
    _move_rule(rules, rule_count + 1, target_index)
    return target_index


@subkernel
def _factorize_rule(
    rules: Pointer, rule_count: int, rule_index: Integer, state: RuleListKernelState
) -> None:
    """Rewrite `if a and b` as `if not a then DEFAULT` and `if b`, so later rules share `a`."""
    rule = offset_pointer(rules, rule_index * RULE_WIDTH)
    guard_rule = offset_pointer(rules, (rule_count + 1) * RULE_WIDTH)
    condition_offset = BODY_OFFSET + _sample_integer(rule[LENGTH_OFFSET], state)
    _copy_rules(offset_pointer(rules, rule_count * RULE_WIDTH), guard_rule, np.int64(1))
    guard_rule[LENGTH_OFFSET] = 1
    guard_rule[BODY_OFFSET] = rule[condition_offset] ^ 1
    rule[LENGTH_OFFSET] -= 1
    rule[condition_offset] = rule[BODY_OFFSET + rule[LENGTH_OFFSET]]
    _move_rule(rules, rule_count + 1, rule_index)


@subkernel
def _mark_changed_rows(
    rules: Pointer, start_index: Integer, end_index: Integer, state: RuleListKernelState
) -> None:
    """Set `changed_rows` to the rows covered by the rules in [`start_index`, `end_index`)."""
    for w in range(state.word_count):
        state.changed_rows[w] = 0
    for rule_index in range(start_index, end_index):
        _compute_coverage(
            offset_pointer(rules, rule_index * RULE_WIDTH),
            rules[rule_index * RULE_WIDTH + LENGTH_OFFSET],
            state.covered_rows,
            state,
        )
        for w in range(state.word_count):
            state.changed_rows[w] |= state.covered_rows[w]


@subkernel
def _apply_random_move(rules: Pointer, state: RuleListKernelState) -> tuple[Integer, Integer, bool]:
    """Apply a random move. Return the index range of the changed rules, and whether to add one.

    A deleted rule is moved to the index after the default rule.
    """
    rule_count, condition_count = _count_rules_and_conditions(rules)
    draw = _sample_uniform(state)
    if rule_count > 1 and draw < REORDER_DRAW_BOUND and not state.is_default_fixed:
        rule_index = _sample_integer(rule_count, state)
        target_index = _sample_integer(rule_count, state)
        _move_rule(rules, rule_index, target_index)
        return target_index, target_index + 1, False
    can_factorize = state.allows_negation and not state.is_default_fixed
    if (
        can_factorize
        and DELETE_DRAW_BOUND <= draw < FACTOR_DRAW_BOUND
        and 0 < rule_count < state.max_rules
    ):
        rule_index = _sample_integer(rule_count, state)
        if rules[rule_index * RULE_WIDTH + LENGTH_OFFSET] > 1:
            _factorize_rule(rules, rule_count, rule_index, state)
            return rule_index, rule_index + 2, False
    default_index = rule_count
    if (
        rule_count >= state.max_rules
        or condition_count >= state.max_conditions
        or (rule_count and draw < DELETE_DRAW_BOUND)
    ):
        _move_rule(rules, _sample_integer(rule_count, state), rule_count)
        default_index = rule_count - 1
        if _sample_integer(np.int64(DELETIONS_PER_UNREPLACED_RULE), state) == 0:
            return rule_count, rule_count + 1, False
    if not state.is_default_fixed and draw > 1 - DEFAULT_CHANGE_WEIGHT / (
        DEFAULT_CHANGE_OFFSET + rule_count / DEFAULT_CHANGE_RULE_DIVISOR
    ):
        rules[default_index * RULE_WIDTH + CLASS_OFFSET] = state.y[
            _sample_integer(state.row_count, state)
        ]
        return default_index, default_index + 1, True
    return default_index + 1, rule_count + 1, True


@subkernel
def _find_best_condition(
    current_condition: int, baseline_gain: int, state: RuleListKernelState
) -> tuple[int, int]:
    """Return the condition with the highest gain, and that gain.

    `baseline_gain` is the rule's gain without the condition. Ties go to `current_condition`, or
    to the next candidate after it.
    """
    corrected_counts = state.corrected_counts
    misclassified_counts = state.misclassified_counts
    max_gain = 0
    min_gain = 0
    for c in range(state.candidate_count):
        max_gain = max(max_gain, corrected_counts[c] - misclassified_counts[c])
        min_gain = min(min_gain, corrected_counts[c] - misclassified_counts[c])
    gain = max(max_gain, baseline_gain - min_gain)
    c = current_condition >> 1
    for _ in range(state.candidate_count):
        if (
            corrected_counts[c] - misclassified_counts[c] == gain
            or baseline_gain - corrected_counts[c] + misclassified_counts[c] == gain
        ):
            return 2 * c + (corrected_counts[c] - misclassified_counts[c] != gain), gain
        c = c + 1 if c + 1 < state.candidate_count else 0
    return current_condition, 0  # no condition does better than covering nothing


@subkernel
def _find_best_allowed_condition(
    current_condition: int, positive_count: int, negative_count: int, state: RuleListKernelState
) -> tuple[int, int]:
    """Return what `_find_best_condition` would among the allowed conditions, more slowly."""
    best_condition, best_gain = current_condition, 0
    for condition in range(2 * state.candidate_count):
        p = state.corrected_counts[condition >> 1]
        n = state.misclassified_counts[condition >> 1]
        p, n = (positive_count - p, negative_count - n) if condition & 1 else (p, n)
        is_better = p - n + (condition == current_condition) > best_gain
        if is_better and _is_allowed(condition & 1, p, n, state):
            best_condition, best_gain = condition, p - n
    return best_condition, best_gain


@subkernel
def _optimize_rule(
    rule: Pointer, max_added_conditions: int, condition_cost: float, state: RuleListKernelState
) -> int:
    """Replace or delete each condition, add up to `max_added_conditions`, and return the gain."""
    i = np.int64(0)
    gain = 0
    max_length = rule[LENGTH_OFFSET] + max_added_conditions
    while i <= rule[LENGTH_OFFSET] and i < MAX_RULE_LENGTH:
        length = rule[LENGTH_OFFSET]
        _compute_coverage(rule, i, state.covered_rows, state)
        p = _count_by_candidate(state.correctable_rows, state.corrected_counts, state)
        n = _count_by_candidate(state.misclassifiable_rows, state.misclassified_counts, state)
        baseline_gain = p - n if _is_allowed(0, p, n, state) else 0
        if state.allows_negation and not state.min_support:
            best_condition, gain = _find_best_condition(rule[BODY_OFFSET + i], p - n, state)
        else:
            best_condition, gain = _find_best_allowed_condition(rule[BODY_OFFSET + i], p, n, state)
        has_capacity = i < length or length < max_length
        is_only_condition = i == 0 and length == 1
        if (gain - baseline_gain > condition_cost and has_capacity) or is_only_condition:
            rule[BODY_OFFSET + i] = best_condition
            rule[LENGTH_OFFSET] = max(length, i + 1)
            i += 1
        elif i < length:
            rule[BODY_OFFSET + i] = rule[BODY_OFFSET + length - 1]
            rule[LENGTH_OFFSET] = length - 1
        else:
            gain, i = baseline_gain, i + 1
    return gain


@kernel(inline="always")
def _optimize_overlapping_rules(
    rules: Pointer, new_rule_index: Integer, condition_cost: float, state: RuleListKernelState
) -> None:
    """Optimize each rule that overlaps `changed_rows` or the rule at `new_rule_index`.

    `condition_cost` is in rows. An existing rule whose gain does not exceed the cost of its
    conditions is deleted. `_count_errors` must have been called on `rules`.
    """
    rule_count, condition_count = _count_rules_and_conditions(rules)
    retained_count = 0
    for w in range(state.word_count):
        state.uncovered_rows[w] = -1
        state.changed_rows[w] |= (
            0
            if new_rule_index == NO_RULE
            else state.rule_coverage[new_rule_index * state.word_count + w]
        )
    for rule_index in range(rule_count):
        rule = offset_pointer(rules, rule_index * RULE_WIDTH)
        coverage = offset_pointer(state.rule_coverage, rule_index * state.word_count)
        covered_count = overlap_count = 0
        for w in range(state.word_count):
            covered_count += count_set_bits(coverage[w])
            overlap_count += count_set_bits(state.changed_rows[w] & coverage[w])
        if overlap_count > state.min_overlap_fraction * covered_count:
            _find_affected_rows(rule[CLASS_OFFSET], rule_index + 1, state)
            max_added_conditions = state.max_conditions - condition_count
            condition_count -= rule[LENGTH_OFFSET]
            if (
                _optimize_rule(rule, max_added_conditions, condition_cost, state)
                <= condition_cost * rule[LENGTH_OFFSET]
                and rule_index != new_rule_index
            ):
                continue
            _compute_coverage(rule, rule[LENGTH_OFFSET], coverage, state)
            condition_count += rule[LENGTH_OFFSET]
        for w in range(state.word_count):
            state.uncovered_rows[w] &= ~coverage[w]
        _copy_rules(rule, offset_pointer(rules, retained_count * RULE_WIDTH), np.int64(1))
        retained_count += 1
    _copy_rules(
        offset_pointer(rules, rule_count * RULE_WIDTH),
        offset_pointer(rules, retained_count * RULE_WIDTH),
        np.int64(1),
    )


@kernel(_nrt=False)
def run_local_search(
    rule_lists: np.ndarray,
    move_count: int,
    stall_count: int,
    move_limit: int,
    base_stall_limit: float,
    stall_limit_per_condition: float,
    state_arrays: RuleListKernelState,
) -> tuple[int, int, float]:
    """Continue the search until `move_count` reaches `move_limit` or the search ends.

    `rule_lists` holds the best, current and trial lists. The search ends after `base_stall_limit`
    plus `stall_limit_per_condition` per condition moves without improvement; the best list is then
    optimized until it converges. Return the updated `move_count` and `stall_count`, and the
    maximum number of moves, which is 0 if the search has ended.
    """
    state = to_pointers(state_arrays)
    best_rules = to_pointers(rule_lists)
    rule_capacity = rule_lists.shape[1]
    current_rules = offset_pointer(best_rules, rule_capacity * RULE_WIDTH)
    trial_rules = offset_pointer(best_rules, 2 * rule_capacity * RULE_WIDTH)
    best_cost, best_condition_cost = _compute_list_cost(
        best_rules, _count_errors(best_rules, state), state
    )
    current_cost, condition_cost = _compute_list_cost(
        current_rules, _count_errors(current_rules, state), state
    )
    is_final_phase = False
    while True:
        stall_limit = (
            base_stall_limit
            + stall_limit_per_condition * _count_rules_and_conditions(best_rules)[1]
        )
        is_final_phase |= stall_count >= stall_limit or move_count >= MAX_MOVES_FACTOR * stall_limit
        if move_count >= move_limit and not is_final_phase:
            return move_count, stall_count, MAX_MOVES_FACTOR * stall_limit
        _copy_rules(best_rules if is_final_phase else current_rules, trial_rules, rule_capacity)
        discounted_condition_cost = best_condition_cost
        if not is_final_phase:
            random_fraction = (1 - MIN_CONDITION_COST_FRACTION) * _sample_uniform(state)
            discounted_condition_cost = condition_cost * (
                MIN_CONDITION_COST_FRACTION + random_fraction
            )
        discounted_condition_cost /= state.row_weight
        start_index, end_index, should_add_rule = (
            (0, _count_rules_and_conditions(best_rules)[0] + 1, False)
            if is_final_phase
            else _apply_random_move(trial_rules, state)
        )
        _mark_changed_rows(trial_rules, start_index, end_index, state)
        new_rule_index: Integer = NO_RULE
        if should_add_rule:
            _count_errors(trial_rules, state)
            new_rule_index = _add_rule(trial_rules, discounted_condition_cost, state)
        _count_errors(trial_rules, state)
        _optimize_overlapping_rules(trial_rules, new_rule_index, discounted_condition_cost, state)
        trial_costs = _compute_list_cost(trial_rules, _count_errors(trial_rules, state), state)
        stall_count += 1
        move_count += 1
        if not is_final_phase and trial_costs[0] <= max(
            current_cost, best_cost + best_condition_cost * _sample_uniform(state)
        ):
            current_cost, condition_cost = trial_costs
            _copy_rules(trial_rules, current_rules, rule_capacity)
        if trial_costs[0] < best_cost - COST_TOLERANCE:
            (best_cost, best_condition_cost), stall_count = trial_costs, 0
            _copy_rules(trial_rules, best_rules, rule_capacity)
        elif is_final_phase:
            return move_count, stall_count, 0.0


@kernel(_nrt=False)
def compute_list_cost(rules: np.ndarray, state_arrays: RuleListKernelState) -> float:
    rules_pointer, state = to_pointers(rules), to_pointers(state_arrays)
    return _compute_list_cost(rules_pointer, _count_errors(rules_pointer, state), state)[0]


@kernel(_nrt=False)
def add_rule(rules: np.ndarray, state_arrays: RuleListKernelState) -> Integer:
    """Add a rule to `rules`, which needs one spare row. Return its index or `NO_RULE`."""
    rules_pointer, state = to_pointers(rules), to_pointers(state_arrays)
    error_count = _count_errors(rules_pointer, state)
    return _add_rule(
        rules_pointer,
        _compute_list_cost(rules_pointer, error_count, state)[1] / state.row_weight,
        state,
    )
