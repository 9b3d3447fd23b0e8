"""Rule set selection by minimum description length: errors plus a cost per literal."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import log
from typing import NamedTuple

import numpy as np

from symml.learners.bitsets import pack_bits, unpack_bits
from symml.learners.relational.beam_search import WeightedExamples
from symml.learners.relational.evidence import compute_log_likelihood_ratio

RESTART_ERROR_WEIGHTS = ((1, 1), (1, 3), (3, 6), (1000, 10**6))
"""Multipliers of (false negative, false positive) weights, used to escape local optima."""
SIMPLIFICATION_ERROR_WEIGHTS = (0.7, 0.5, 0.35, 0.25, 0.15)
"""Reduced error weights, which select shorter rules."""
MAX_RULES = 60  # in a theory
LENGTH_DECIMALS = 6  # description lengths are compared to this many decimal places
LENGTH_TOLERANCE = 1e-6  # the same precision, as a difference

# The work of scoring every rule against one class, in units of about a nanosecond.
SCORING_WORK, SCORING_WORK_PER_WORD, SCORING_WORK_PER_RULE = 25_000, 2, 3


class CandidateRule(NamedTuple):
    """A rule's subgoals, the bitset of the examples that it covers, and its cost in literals."""

    subgoal_indices: tuple[int, ...]
    coverage: np.ndarray
    cost: float


@dataclass(frozen=True)
class MdlScorer:
    """The description length of rules.

    Rare errors have a longer description. A theory with any error costs `inexact_cost` more
    literals, since data that a few more literals explain perfectly probably has no noise.
    """

    examples: WeightedExamples
    literal_cost: float
    inexact_cost: float
    min_log_likelihood_ratio: float  # the evidence, in nats, that a rule must have for each literal

    def compute_error_weight(self, is_covered: np.ndarray) -> float:
        """Return the total weight of the examples that the mask `is_covered` misclassifies."""
        is_false_negative = self.examples.is_positive & ~is_covered
        is_false_positive = self.examples.is_negative & is_covered
        return float(
            np.dot(self.examples.class_weights, [is_false_negative.sum(), is_false_positive.sum()])
        )

    def compute_description_length(self, is_covered: np.ndarray, literal_count: float) -> float:
        error_weight = self.compute_error_weight(is_covered)
        if not error_weight:
            return self.literal_cost * literal_count
        class_totals = np.multiply(
            self.examples.class_weights,
            [self.examples.is_positive.sum(), self.examples.is_negative.sum()],
        )
        cost_per_error = max(1, log(2 * class_totals.min() / error_weight + 1) / 2)
        return error_weight * cost_per_error + self.literal_cost * (
            literal_count + self.inexact_cost
        )


class RulePool:
    """The cheapest rule found so far for each set of covered examples."""

    def __init__(self, scorer: MdlScorer) -> None:
        self.scorer, self.work = scorer, 0
        self.positive_bitset = pack_bits(scorer.examples.is_positive)
        self.negative_bitset = pack_bits(scorer.examples.is_negative)
        self.rules_by_coverage: dict[bytes, CandidateRule] = {}

    def add_rules(self, rules: Iterable[CandidateRule], replace_ties: bool = False) -> None:
        tolerance = LENGTH_TOLERANCE if replace_ties else -LENGTH_TOLERANCE
        for rule in rules:
            key = (rule.coverage & (self.positive_bitset | self.negative_bitset)).tobytes()
            if (
                key not in self.rules_by_coverage
                or rule.cost < self.rules_by_coverage[key].cost + tolerance
            ):
                self.rules_by_coverage[key] = rule

    def compute_coverage(self, rules: Sequence[CandidateRule]) -> np.ndarray:
        """Return a boolean mask of the examples that any of `rules` covers."""
        words = np.bitwise_or.reduce(
            [np.zeros_like(self.positive_bitset), *(rule.coverage for rule in rules)]
        )
        return unpack_bits(words, len(self.scorer.examples.is_positive))

    def compute_description_length(self, rules: Sequence[CandidateRule]) -> float:
        return self.scorer.compute_description_length(
            self.compute_coverage(rules), sum(rule.cost for rule in rules)
        )

    def select_theory(self, current_theory: Sequence[CandidateRule]) -> list[CandidateRule]:
        """Return the shortest theory found by local search from `current_theory` and from []."""
        rules = [*self.rules_by_coverage.values(), *current_theory]
        search = _RuleSetSearch(self, rules)
        theories = [
            search.find_local_optimum(list(range(len(self.rules_by_coverage), len(rules))), 1, 1)
        ]
        for error_weights in RESTART_ERROR_WEIGHTS:
            reweighted_theory = search.find_local_optimum([], *error_weights)
            theories += [
                reweighted_theory,
                search.find_local_optimum(list(reweighted_theory), 1, 1),
            ]
        theories.append(search.find_local_optimum(list(theories[0]), *RESTART_ERROR_WEIGHTS[-1]))
        candidate_theories = ([rules[k] for k in theory] for theory in theories)
        return min(
            [list(current_theory), *candidate_theories],
            key=lambda theory: round(self.compute_description_length(theory), LENGTH_DECIMALS),
        )

    def select_consistent_theory(self) -> list[CandidateRule]:
        """Return significant rules that cover no negative, and as many positives as they can."""
        rules = list(self.rules_by_coverage.values())
        indices = _RuleSetSearch(self, rules).find_local_optimum([], *RESTART_ERROR_WEIGHTS[-1])
        return self._drop_insignificant_rules([rules[k] for k in indices])

    def select_significant_theory(self, theory: list[CandidateRule]) -> list[CandidateRule]:
        """Return `theory` if all its rules are significant, or else the best simpler theory.

        On noisy data, a wide search always finds rules that remove more errors than they cost.
        """
        retained_rules = self._drop_insignificant_rules(theory)
        if len(retained_rules) == len(theory):
            return theory
        rules = list(self.rules_by_coverage.values())
        search = _RuleSetSearch(self, rules)
        simpler_theories = (
            [rules[k] for k in search.find_local_optimum([], error_weight, error_weight)]
            for error_weight in SIMPLIFICATION_ERROR_WEIGHTS
        )
        return min(
            [retained_rules, *map(self._drop_insignificant_rules, simpler_theories), []],
            key=self.compute_description_length,
        )

    def _drop_insignificant_rules(self, theory: Sequence[CandidateRule]) -> list[CandidateRule]:
        """Drop the rules that have too little evidence for their length, weakest first."""

        def compute_margin(rule: CandidateRule) -> float:
            uncovered_examples = self.scorer.examples.restrict_to(
                ~self.compute_coverage(
                    [other_rule for other_rule in retained_rules if other_rule is not rule]
                )
            )
            return (
                _measure_evidence(uncovered_examples, self.compute_coverage([rule]))
                - self.scorer.min_log_likelihood_ratio * rule.cost
            )

        retained_rules = list(theory)
        while retained_rules:
            margins = list(map(compute_margin, retained_rules))
            if min(margins) >= 0:
                break
            del retained_rules[int(np.argmin(margins))]
        return retained_rules


def _measure_evidence(examples: WeightedExamples, is_covered: np.ndarray) -> float:
    """Return the log-likelihood ratio, in nats, of `is_covered` as a predictor of the class."""
    counts = np.array(
        [
            [(is_in_class & is_in_group).sum() for is_in_group in (is_covered, ~is_covered)]
            for is_in_class in (examples.is_positive, examples.is_negative)
        ]
    )
    return compute_log_likelihood_ratio(counts)


class _RuleSetSearch:
    """Greedy local search that adds, removes and replaces rules. A theory is a list of indices."""

    def __init__(self, pool: RulePool, rules: Sequence[CandidateRule]) -> None:
        self.pool = pool
        coverage_matrix = np.array(
            [*(rule.coverage for rule in rules), np.zeros_like(pool.positive_bitset)]
        ).T
        self.class_coverage = [
            (coverage_matrix & class_bitset[:, None])[class_bitset > 0]
            for class_bitset in (pool.positive_bitset, pool.negative_bitset)
        ]
        self.rule_costs = pool.scorer.literal_cost * np.array([*(rule.cost for rule in rules), 0])

    def find_local_optimum(
        self, theory: list[int], false_negative_weight: float, false_positive_weight: float
    ) -> list[int]:
        weights = np.array(self.pool.scorer.examples.class_weights) * [
            false_negative_weight,
            -false_positive_weight,
        ]
        empty_rule_index = len(self.rule_costs) - 1
        while True:
            while len(theory) < MAX_RULES:
                gains = self.compute_rule_gains(theory, weights)
                if not gains.max() > LENGTH_TOLERANCE:
                    break
                theory.append(int(gains.argmax()))
            previous_theory = list(theory)
            for rule_index in previous_theory[::-1]:
                other_rules = [other_index for other_index in theory if other_index != rule_index]
                gains = self.compute_rule_gains(other_rules, weights)
                best_index = (
                    empty_rule_index if gains.max() < LENGTH_TOLERANCE else int(gains.argmax())
                )
                if gains[best_index] > gains[rule_index] + LENGTH_TOLERANCE:
                    theory = other_rules
                    if best_index != empty_rule_index:
                        theory.append(best_index)
            if theory == previous_theory:
                return theory

    def compute_rule_gains(self, theory: list[int], weights: np.ndarray) -> np.ndarray:
        """Return, for each rule, the reduction in cost from adding it to `theory`."""
        gains = -self.rule_costs
        for class_coverage, weight in zip(self.class_coverage, weights, strict=True):
            uncovered_words = ~np.bitwise_or.reduce(class_coverage[:, theory], axis=1)
            gains += weight * np.bitwise_count(class_coverage & uncovered_words[:, None]).sum(
                axis=0, dtype=np.uint16
            )
            self.pool.work += SCORING_WORK + SCORING_WORK_PER_WORD * class_coverage.size
            self.pool.work += SCORING_WORK_PER_RULE * len(gains)
        return gains
