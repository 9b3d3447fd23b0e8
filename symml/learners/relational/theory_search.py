"""The search for a theory, as column generation.

Binding tables yield subgoals, subgoals are conjoined into rules, and rules are selected by
description length. The next search starts from the positives that the theory misses, and from each
of its rules with one subgoal removed. The search is bounded by work done, so it is deterministic.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from symml.learners.bitsets import unpack_bits
from symml.learners.relational.beam_search import (
    WeightedExamples,
    build_masks,
    compute_beam_width,
    run_beam_search,
)
from symml.learners.relational.evidence import compute_log_likelihood_ratio
from symml.learners.relational.mdl_selection import (
    LENGTH_DECIMALS,
    CandidateRule,
    MdlScorer,
    RulePool,
)
from symml.learners.relational.search_frontier import SearchFrontier
from symml.learners.relational.thresholds import refine_thresholds

STAGE_WORK_FRACTIONS = (
    (0.06, 0.25),
    (0.15, 0.5),
    (0.25, 0.75),
    (0.33, 1.0),
    (0.7, 2.0),
    (1.2, 3.5),
)
"""Per stage, the cumulative fractions of the work budget for building tables and for all work."""

# Later stages run only if the data seems free of noise: rules that cover no negative example
# cover at least this many positives, and at least one in this many.
DEFAULT_STAGE_COUNT, MIN_NOISE_FREE_POSITIVES, NOISE_FREE_POSITIVE_DIVISOR = 4, 40, 3
# An exact theory ends the search if it has fewer literals than this for each minority example.
EARLY_STOP_LITERALS_PER_EXAMPLE = 0.05

# An exact theory is sought with cheaper literals if each class has this many examples, and rules
# without errors cover this fraction of the positives. It needs a multiple of the usual evidence.
MIN_EXACT_CLASS_SIZE, MIN_CONSISTENT_FRACTION = 100, 0.45
EXACT_COST_FACTOR, EXACT_EVIDENCE_FACTOR = 0.3, 1.5

# Weights of the negatives in FOIL gain, used alternately to find general and precise rules.
NEGATIVE_PENALTIES = (1, 6)

# Fractions of the work budget for one round: to find subgoals, and to conjoin them into rules.
SUBGOAL_SEARCH_WORK_FRACTION = 0.012
RULE_SEARCH_WORK_FRACTION = 0.002

MAX_ADDED_SUBGOALS = 5  # that one beam search adds to a rule
MIN_RULE_BEAM_WIDTH = 6
RULES_PER_BEAM_WIDTH = 2  # that one beam search adds to the pool
RULE_WORK = 12_000  # of computing one rule's coverage, in units of about a nanosecond

# Between these numbers of rules, sequential covering stops after a rule whose newly covered
# positives weigh less than this fraction of its description length.
MIN_COVERING_RULES, MAX_COVERING_RULES, MIN_COVERING_GAIN_FRACTION = 4, 12, 0.5


class TheorySearch:
    """The search for the rules of one class against the rest.

    `check_deadline` takes the fraction of `work_budget` used, and returns whether time has run out.
    """

    def __init__(
        self,
        frontier: SearchFrontier,
        scorer: MdlScorer,
        work_budget: float,
        check_deadline: Callable[[float], bool],
    ) -> None:
        self.frontier = frontier
        self.subgoals = frontier.subgoals
        self.scorer = scorer
        self.work_budget = work_budget
        self.check_deadline = check_deadline
        self.pool = RulePool(scorer)
        self.theory: list[CandidateRule] = []
        self.rule_search_work = 0
        self.initial_work = frontier.work if frontier.nodes else 0
        self.work_fraction_limit = 0.0
        self.searched_keys: set[tuple[object, ...]] = set()
        self.stage = 0

    @property
    def is_budget_exhausted(self) -> bool:
        work_fraction = (
            self.frontier.work - self.initial_work + self.rule_search_work + self.pool.work
        ) / self.work_budget
        return self.check_deadline(work_fraction) or work_fraction > self.work_fraction_limit

    @property
    def is_exact(self) -> bool:
        return not self.scorer.compute_error_weight(self.pool.compute_coverage(self.theory))

    @property
    def is_noise_free(self) -> bool:
        """Whether rules that make no error cover so many positives that noise is unlikely."""
        consistent_rules = [
            rule for rule in self.theory if not (rule.coverage & self.pool.negative_bitset).any()
        ]
        is_positive = self.scorer.examples.is_positive
        min_count = max(MIN_NOISE_FREE_POSITIVES, is_positive.sum() / NOISE_FREE_POSITIVE_DIVISOR)
        return (self.pool.compute_coverage(consistent_rules) & is_positive).sum() >= min_count

    @property
    def description_length(self) -> float:
        return self.pool.compute_description_length(self.theory)

    def run_stages(self, stage_count: int = len(STAGE_WORK_FRACTIONS)) -> list[CandidateRule]:
        """Continue until `stage_count` stages are complete, and return the best theory so far.

        An exact theory ends the search if it is very short for its data, or if a stage does not
        improve it. The last stages run only if the data seems noise-free and is not yet fitted.
        """
        self.pool.add_rules([self.build_rule(())])
        while self.stage < stage_count:
            build_work_fraction, self.work_fraction_limit = STAGE_WORK_FRACTIONS[self.stage]
            previous_length = self.description_length
            while (
                self.frontier.build_work < build_work_fraction * self.frontier.work_budget
                or not self.frontier.nodes
            ):
                if self.check_deadline(0) or not self.frontier.expand_best_node():
                    break
            self.run_sequential_covering(NEGATIVE_PENALTIES[(self.stage + 1) % 2])
            self.refine_theory(self.stage)
            minority_count = min(
                self.scorer.examples.is_positive.sum(), self.scorer.examples.is_negative.sum()
            )
            is_short = (
                self.description_length
                < EARLY_STOP_LITERALS_PER_EXAMPLE * minority_count * self.scorer.literal_cost
            )
            has_converged = self.is_exact and (
                is_short or previous_length == self.description_length
            )
            skips_extra_stages = self.stage + 1 >= DEFAULT_STAGE_COUNT and (
                self.is_exact or not self.is_noise_free
            )
            is_done = self.check_deadline(0) or has_converged or skips_extra_stages
            self.stage = len(STAGE_WORK_FRACTIONS) if is_done else self.stage + 1
        if self.stage == len(STAGE_WORK_FRACTIONS) and not self.is_exact:
            candidate_theories = (
                self.pool.select_significant_theory(self.theory),
                [self.build_rule(())],
            )
            self.theory = min(candidate_theories, key=self.pool.compute_description_length)
        return self.theory

    def search_exact_theory(self) -> None:
        """Search again with cheaper literals, if rules without errors cover many positives.

        Many long rules can cost more than the errors that they remove, though there is no noise.
        The new theory is adopted only if it is exact, and far shorter than a chance fit.
        """
        examples = self.scorer.examples
        class_counts = np.array([examples.is_positive.sum(), examples.is_negative.sum()])
        if self.is_exact or class_counts.min() < MIN_EXACT_CLASS_SIZE or self.check_deadline(0):
            return
        theory = self.pool.select_consistent_theory()
        if (
            self.pool.compute_coverage(theory)[examples.is_positive].mean()
            < MIN_CONSISTENT_FRACTION
        ):
            return
        scorer = replace(self.scorer, literal_cost=EXACT_COST_FACTOR * self.scorer.literal_cost)
        search = TheorySearch(self.frontier, scorer, self.work_budget, self.check_deadline)
        search.pool.add_rules(self.pool.rules_by_coverage.values())
        search.theory = theory
        search.run_stages()
        evidence = compute_log_likelihood_ratio(np.diag(class_counts))
        required_evidence = EXACT_EVIDENCE_FACTOR * scorer.min_log_likelihood_ratio
        if search.is_exact and evidence >= required_evidence * sum(
            rule.cost for rule in search.theory
        ):
            self.theory = search.theory

    def simplify_theory(self) -> None:
        """Remove each test without which, after moving the thresholds, the theory is shorter."""
        for rule_index in range(len(self.theory)):
            while not self.check_deadline(0):
                theory = min(
                    [self.theory, *self._iter_simplifications(rule_index)],
                    key=lambda item: round(
                        self.pool.compute_description_length(item), LENGTH_DECIMALS
                    ),
                )
                if theory is self.theory:
                    break
                self.theory = theory

    def _iter_simplifications(self, rule_index: int) -> Iterator[list[CandidateRule]]:
        """Yield the theory without each test of one rule, unless that adds errors."""
        before, (rule, *after) = self.theory[:rule_index], self.theory[rule_index:]
        examples = self.find_uncovered_examples([*before, *after])
        ordered_values = self.frontier.builder.background.ordered_values
        max_error_weight = self.scorer.compute_error_weight(self.pool.compute_coverage(self.theory))
        for indices in self.subgoals.iter_reductions(rule.subgoal_indices):
            refined_indices = refine_thresholds(indices, examples, self.subgoals, ordered_values)
            theory = [*before, self.build_rule(refined_indices), *after]
            if (
                self.scorer.compute_error_weight(self.pool.compute_coverage(theory))
                <= max_error_weight
            ):
                yield theory

    def run_sequential_covering(self, negative_penalty: float) -> None:
        """Add complementary rules to the pool by sequential covering, then select a theory."""
        remaining_examples = self.scorer.examples
        for rule_index in range(MAX_COVERING_RULES):
            if not remaining_examples.is_positive.any() or (
                rule_index and self.is_budget_exhausted
            ):
                break
            rule = self.search_rule(remaining_examples, (), negative_penalty)
            if (
                rule
                and (remaining_examples.is_negative & self.unpack_coverage(rule)).any()
                and not self.is_budget_exhausted
            ):
                rule = (
                    self.search_rule(remaining_examples, rule.subgoal_indices, negative_penalty)
                    or rule
                )
            if not rule:
                break
            is_newly_covered = remaining_examples.is_positive & self.unpack_coverage(rule)
            remaining_examples = WeightedExamples(
                remaining_examples.is_positive & ~is_newly_covered,
                remaining_examples.is_negative,
                remaining_examples.class_weights,
            )
            min_gain = self.scorer.literal_cost * rule.cost * MIN_COVERING_GAIN_FRACTION
            if (
                is_newly_covered.sum() * remaining_examples.class_weights[0] < min_gain
                and rule_index + 1 >= MIN_COVERING_RULES
            ):
                break
        self.select_theory()

    def refine_theory(self, stage: int) -> None:
        """Search from `iter_refinement_starts` until the theory is stable or the budget is used."""
        while not self.is_budget_exhausted:
            search_count = 0
            for examples, prefix in self.iter_refinement_starts():
                key = (
                    stage,
                    prefix,
                    np.packbits([examples.is_positive, examples.is_negative]).tobytes(),
                )
                if (
                    key not in self.searched_keys
                    and examples.is_positive.any()
                    and not self.is_budget_exhausted
                ):
                    self.searched_keys.add(key)
                    self.search_rule(
                        examples, prefix, NEGATIVE_PENALTIES[(stage + search_count) % 2]
                    )
                    search_count += 1
            if not search_count:
                break
            self.select_theory()

    def iter_refinement_starts(self) -> Iterator[tuple[WeightedExamples, tuple[int, ...]]]:
        """Yield (examples to cover, rule prefix) pairs, for the least useful rules first."""
        yield self.find_uncovered_examples(self.theory), ()
        uncovered_by_others = [
            self.find_uncovered_examples(
                [other_rule for other_rule in self.theory if other_rule is not rule]
            )
            for rule in self.theory
        ]
        pairs = sorted(
            zip(self.theory, uncovered_by_others, strict=True),
            key=lambda pair: (
                (pair[1].is_positive & self.unpack_coverage(pair[0])).sum() / pair[0].cost
            ),
        )
        for rule, examples in pairs:
            yield from ((examples, rule.subgoal_indices), (examples, ()))
        for rule, examples in pairs:
            yield from (
                (examples, generalization)
                for generalization in _iter_generalizations(rule.subgoal_indices)
                if generalization
            )

    def find_uncovered_examples(self, rules: Sequence[CandidateRule]) -> WeightedExamples:
        return self.scorer.examples.restrict_to(~self.pool.compute_coverage(rules))

    def search_rule(
        self, examples: WeightedExamples, prefix: tuple[int, ...], negative_penalty: float
    ) -> CandidateRule | None:
        """Add rules that extend `prefix` to the pool, and return the one of highest gain."""
        covered_examples = examples.restrict_to(self.unpack_coverage(self.build_rule(prefix)))
        if not (covered_examples.is_positive.any() and covered_examples.is_negative.any()):
            self.pool.add_rules([self.build_rule(prefix)])
            return None
        self.frontier.search_subgoals(
            covered_examples,
            negative_penalty,
            SUBGOAL_SEARCH_WORK_FRACTION * self.frontier.work_budget,
        )
        encoded_tests = self.subgoals.encoded_tests
        row_masks = build_masks(self.frontier.root_table, examples)
        work_limit = RULE_SEARCH_WORK_FRACTION * self.frontier.work_budget
        beam_width = compute_beam_width(encoded_tests, work_limit, MIN_RULE_BEAM_WIDTH)
        best_rule = None
        for scoring_parameters in (
            examples.build_gain_parameters(negative_penalty),
            examples.build_compression_parameters(self.scorer.literal_cost),
        ):
            conjunctions, work = run_beam_search(
                encoded_tests,
                row_masks,
                scoring_parameters,
                beam_width,
                MAX_ADDED_SUBGOALS,
                [prefix],
            )
            conjunctions.sort(key=lambda conjunction: -conjunction.score)
            rules = [
                self.build_rule(conjunction.test_indices)
                for conjunction in conjunctions[: RULES_PER_BEAM_WIDTH * beam_width]
            ]
            self.rule_search_work += work + RULE_WORK * len(rules)
            self.pool.add_rules(rules)
            best_rule = best_rule or next(iter(rules), None)
        return best_rule

    def select_theory(self) -> None:
        self.theory = self.pool.select_theory(self.theory)
        ordered_values = self.frontier.builder.background.ordered_values
        for k, rule in enumerate(self.theory):
            examples = self.find_uncovered_examples(
                [other_rule for other_rule in self.theory if other_rule is not rule]
            )
            rule = self.build_rule(
                refine_thresholds(rule.subgoal_indices, examples, self.subgoals, ordered_values)
            )
            generalizations = map(self.build_rule, _iter_generalizations(rule.subgoal_indices))
            self.theory[k] = next(
                (
                    generalization
                    for generalization in generalizations
                    if (generalization.coverage == rule.coverage).all()
                ),
                rule,
            )
        self.pool.add_rules(self.theory, replace_ties=True)

    def build_rule(self, subgoal_indices: tuple[int, ...]) -> CandidateRule:
        cost = 1 + self.subgoals.compute_cost(
            [self.subgoals[subgoal_index] for subgoal_index in subgoal_indices]
        )
        return CandidateRule(subgoal_indices, self.subgoals.compute_coverage(subgoal_indices), cost)

    def unpack_coverage(self, rule: CandidateRule) -> np.ndarray:
        return unpack_bits(rule.coverage, len(self.scorer.examples.is_positive))


def _iter_generalizations(subgoal_indices: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    return (subgoal_indices[:k] + subgoal_indices[k + 1 :] for k in range(len(subgoal_indices)))
