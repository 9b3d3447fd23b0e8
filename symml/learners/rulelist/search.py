"""The rule list search: its cost function, stopping criteria and kernel state."""

from math import ceil, log2, sqrt
from random import Random
from typing import NamedTuple

import numpy as np

from symml.learners.bitsets import pack_bits
from symml.learners.rulelist import kernels
from symml.learners.rulelist.constraints import RuleConstraints
from symml.learners.rulelist.kernels import (
    CLASS_OFFSET,
    JITTER_OFFSET_COUNT,
    LENGTH_OFFSET,
    MAX_RULE_LENGTH,
    RULE_WIDTH,
    RuleListKernelState,
)
from symml.measures.information import entropy
from symml.progress import report_progress

# The cost of a list. `Penalties` gives the reasons.
ERRORS_PER_BIT = 0.19  # the cost of a condition, for each bit that identifies it
NOISE_PENALTY_FACTOR = 6  # the relative increase in that cost, for each unit of error rate
LENGTH_PENALTY_RATE = 0.025  # the accuracy that a list must gain to be e times as long
LENGTH_PENALTY_BASELINE_FRACTION = 0.07  # or this fraction of the majority class's error, if less

# The search stops after this many moves without improvement. Longer lists need more moves.
BASE_STALL_LIMIT, STALL_LIMIT_PER_CONDITION, STALL_LIMIT_PER_ROW = 30, 4, 0.005

# If moves are expensive, the search stops sooner and optimizes fewer rules after each move.
MAX_FULL_EFFORT_WORDS = 2**17  # effort is reduced if a move reads more bitset words than this
MAX_FULL_EFFORT_CONDITIONS = 40  # above this, a move's work grows with the length of the list
MIN_OVERLAP_FRACTION = 0.3  # `RuleListKernelState.min_overlap_fraction` at the lowest effort

JITTER_RANGE = 0.3  # gains are multiplied by a random factor in [1, 1 + JITTER_RANGE)
MOVES_PER_BATCH = 32  # between kernel calls, progress is reported and Ctrl-C is handled
RANDOM_WORDS_PER_BATCH = 64 * MOVES_PER_BATCH  # a move uses about 20
PROGRESS_LABEL = "searching for rules"


class Penalties(NamedTuple):
    """The terms of a list's cost, which is its errors plus a complexity and a length penalty.

    `complexity_penalty` prevents overfitting. The best of many conditions corrects a few rows by
    chance, so each costs in proportion to the bits that identify it. `noise_factor` increases that
    cost with the error weight. A sampled row represents `subsampling_factor` rows, so the penalty
    grows by up to that factor (less with a rare class), or by the `design_effect` of weights and
    duplicate rows.

    `length_penalty` keeps the list readable. A list e times as long must be 2.5 points more
    accurate, or remove 7% of the majority class's error if that is less, so that a rare class is
    still learned. One condition has the same length penalty as none.
    """

    complexity_penalty: float
    noise_factor: float
    length_penalty: float

    @classmethod
    def from_class_counts(
        cls,
        class_counts: np.ndarray,
        candidate_count: int,
        simplicity: float,
        subsampling_factor: float,
        design_effect: float = 1.0,
    ) -> Penalties:
        total_weight = float(class_counts.sum())
        # With many classes, a prediction is less often correct by chance.
        effective_alternative_count = max(1.0, 2 ** entropy(class_counts) - 1)
        length_penalty = min(
            LENGTH_PENALTY_RATE * total_weight,
            LENGTH_PENALTY_BASELINE_FRACTION * float(total_weight - class_counts.max()),
        )
        complexity_penalty = ERRORS_PER_BIT * log2(2 * candidate_count + 2)
        complexity_penalty *= max(
            design_effect,
            1 + (subsampling_factor - 1) * length_penalty / (LENGTH_PENALTY_RATE * total_weight),
        )
        noise_factor = NOISE_PENALTY_FACTOR / total_weight / sqrt(effective_alternative_count)
        return cls(
            complexity_penalty=complexity_penalty * simplicity,
            noise_factor=noise_factor,
            length_penalty=length_penalty * simplicity,
        )


class RuleListSearch:
    """Local search for the rule list of lowest cost.

    `candidate_bitsets[c]` holds the rows that pass candidate c, and each row has weight
    `row_weight`. `size_limits` is the maximum number of rules and of conditions. `row_supports` is
    the result of `constraints.compute_row_supports`.
    """

    def __init__(
        self,
        candidate_bitsets: np.ndarray,
        y: np.ndarray,
        row_weight: float,
        penalties: Penalties,
        size_limits: tuple[int, int],
        seed: int,
        constraints: RuleConstraints,
        row_supports: tuple[float, float],
    ) -> None:
        default_class = constraints.default_class
        self.initial_class = np.bincount(y).argmax() if default_class is None else default_class
        is_seed = np.ones(len(y), bool) if default_class is None else y != default_class
        self.y, self.rng = y, Random(seed)
        self.max_rules, self.max_conditions = size_limits
        candidate_count, word_count = candidate_bitsets.shape
        self.condition_bitsets = np.stack([candidate_bitsets, ~candidate_bitsets], axis=1).reshape(
            -1, word_count
        )
        self.class_bitsets = pack_bits(
            y == np.arange(max(y.max(), self.initial_class) + 1)[:, None], np.int64
        )
        uniform_samples = np.random.default_rng(seed).random(
            candidate_count + JITTER_OFFSET_COUNT + MAX_RULE_LENGTH
        )
        rule_coverage, correct_rows = np.zeros((2, 0, word_count), np.int64)
        uncovered_rows, correctable_rows, misclassifiable_rows, covered_rows, changed_rows = (
            np.zeros((5, word_count), np.int64)
        )
        corrected_counts, misclassified_counts = np.zeros((2, candidate_count), np.int32)
        self.state = RuleListKernelState(
            row_count=len(y),
            word_count=word_count,
            candidate_count=candidate_count,
            row_weight=float(row_weight),
            min_overlap_fraction=0.0,
            max_rules=self.max_rules,
            max_conditions=self.max_conditions,
            complexity_penalty=penalties.complexity_penalty,
            noise_factor=penalties.noise_factor,
            length_penalty=penalties.length_penalty,
            is_default_fixed=default_class is not None,
            allows_negation=constraints.allows_negation,
            min_support=float(constraints.min_support),
            correctable_support=row_supports[0],
            misclassifiable_support=row_supports[1],
            y=y.astype(np.int64),
            seed_rows=pack_bits(is_seed[None], np.int64)[0],
            class_bitsets=self.class_bitsets,
            condition_bitsets=self.condition_bitsets,
            candidate_words=candidate_bitsets.T.copy(),
            log_table=np.log2(np.arange(len(y) + 1).clip(1)),
            jitter=1 + JITTER_RANGE * uniform_samples,
            random_words=np.full(1 + RANDOM_WORDS_PER_BATCH, RANDOM_WORDS_PER_BATCH, np.int64),
            rule_coverage=rule_coverage,
            correct_rows=correct_rows,
            uncovered_rows=uncovered_rows,
            correctable_rows=correctable_rows,
            misclassifiable_rows=misclassifiable_rows,
            covered_rows=covered_rows,
            changed_rows=changed_rows,
            corrected_counts=corrected_counts,
            misclassified_counts=misclassified_counts,
        )

    def find_best_list(self, effort: float, initial_rules: np.ndarray | None = None) -> np.ndarray:
        """Return the best encoded list found from `initial_rules`, by default the empty list."""
        allows_rules = len(self.condition_bitsets) and self.max_rules and self.max_conditions
        effort = float(effort) if allows_rules else 0.0
        if initial_rules is None:
            initial_rules = np.zeros((1, RULE_WIDTH), np.int64)
            initial_rules[0, CLASS_OFFSET] = self.initial_class
        rules = self._run_local_search(initial_rules, effort, self.max_conditions)
        if len(rules) == 1 and effort:
            # The marginal cost at the empty list has no length penalty, so every rule that is grown
            # from it may be too long to be accepted. A list of one condition has no such bias.
            rules = self._run_local_search(rules, effort, max_conditions=1)
            if len(rules) > 1:
                rules = self._run_local_search(rules, effort, self.max_conditions)
        return rules

    def _run_local_search(
        self, initial_rules: np.ndarray, effort: float, max_conditions: int
    ) -> np.ndarray:
        base_stall_limit = effort * (
            BASE_STALL_LIMIT + STALL_LIMIT_PER_ROW * len(self.y) * min(1, self.state.row_weight)
        )
        rule_lists = np.stack([initial_rules] * 3)
        move_count = 0
        stall_count = 0
        max_moves = np.inf
        while max_moves:
            effort_scale = self._compute_effort_scale(rule_lists[0])
            stall_limit_per_condition = effort * STALL_LIMIT_PER_CONDITION * effort_scale
            batch_size = ceil(MOVES_PER_BATCH * effort_scale)
            rule_capacity = (
                (rule_lists[:, :, LENGTH_OFFSET] == 0).argmax(axis=1).max() + 2 + batch_size
            )
            if rule_capacity > rule_lists.shape[1]:
                rule_lists = np.concatenate(
                    [rule_lists, np.zeros((3, rule_capacity, RULE_WIDTH), np.int64)], axis=1
                )
            state = self._prepare_state(rule_capacity)._replace(
                min_overlap_fraction=MIN_OVERLAP_FRACTION * (1 - effort_scale),
                max_conditions=max_conditions,
            )
            move_limit = move_count + batch_size
            move_count, stall_count, max_moves = kernels.run_local_search(
                rule_lists,
                move_count,
                stall_count,
                move_limit,
                base_stall_limit,
                stall_limit_per_condition,
                state,
            )
            report_progress(PROGRESS_LABEL, move_count, max_moves or move_count)
        return rule_lists[0, : rule_lists[0, :, LENGTH_OFFSET].argmin() + 1]

    def _compute_effort_scale(self, rules: np.ndarray) -> float:
        """Return a factor in (0, 1] that decreases as a move on `rules` gets more expensive."""
        condition_count = int(rules[: rules[:, LENGTH_OFFSET].argmin(), LENGTH_OFFSET].sum())
        return MAX_FULL_EFFORT_WORDS / max(
            MAX_FULL_EFFORT_WORDS,
            self.state.candidate_words.size * max(1, condition_count / MAX_FULL_EFFORT_CONDITIONS),
        )

    def compute_cost(self, rules: np.ndarray) -> float:
        return kernels.compute_list_cost(rules, self._prepare_state(len(rules)))

    def grow_rule(self, rules: np.ndarray) -> tuple[int, np.ndarray] | None:
        """Return the insertion index and encoding of a rule that corrects a random error."""
        rules = np.concatenate([rules, rules[-1:]])
        rule_index = kernels.add_rule(rules, self._prepare_state(len(rules)))
        return None if rule_index == kernels.NO_RULE else (int(rule_index), rules[rule_index])

    def _prepare_state(self, rule_count: int) -> RuleListKernelState:
        """Return the kernel state, with capacity for `rule_count` rules and new random words."""
        if rule_count >= len(self.state.rule_coverage):
            rule_coverage, correct_rows = np.zeros(
                (2, 2 * rule_count, self.state.word_count), np.int64
            )
            self.state = self.state._replace(rule_coverage=rule_coverage, correct_rows=correct_rows)
        random_words = self.state.random_words
        if used_count := int(random_words[0]):
            new_words = np.frombuffer(self.rng.randbytes(4 * used_count), "<u4")
            random_words[1:] = np.concatenate([random_words[1 + used_count :], new_words])
            random_words[0] = 0
        return self.state
