"""Induction of clauses from labelled examples: sampling, class weights and class order."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from symml.engine.limits import Limits
from symml.errors import LimitError
from symml.learners.relational.background import BackgroundIndex
from symml.learners.relational.beam_search import WeightedExamples
from symml.learners.relational.binding_table_builder import BindingTableBuilder
from symml.learners.relational.clause_builder import build_clause
from symml.learners.relational.deadline import PROGRESS_LABEL, Deadline
from symml.learners.relational.evidence import MIN_LOG_LIKELIHOOD_RATIO
from symml.learners.relational.invention import (
    count_literals,
    invent_helpers,
    list_reserved_names,
    merge_similar_links,
)
from symml.learners.relational.label_augmentation import infer_implied_labels
from symml.learners.relational.mdl_selection import LENGTH_DECIMALS, LENGTH_TOLERANCE, MdlScorer
from symml.learners.relational.recursion import find_recursive_theory
from symml.learners.relational.search_frontier import MAX_TABLE_ROWS, SearchFrontier
from symml.learners.relational.theory_search import TheorySearch
from symml.logic.clauses import Clause
from symml.logic.dependency_graph import iter_calls
from symml.logic.program import Program
from symml.models.clause_coverage import find_first_proving_clause
from symml.progress import log_note, report_progress

DEFAULT_WORK_BUDGET = 1.1e9
"""The work budget at `effort=1`, in units of about a nanosecond."""
EVALUATION_LIMITS = Limits(facts=10_000_000)  # on evaluating a theory on all the examples
MIN_CLASS_WORK_FRACTION = 0.25  # each class gets at least this fraction of the work budget

# The search uses a sample, small enough that one join fills a fraction of the largest table.
MAX_SAMPLE_SIZE, MIN_SAMPLE_SIZE, TABLE_ROW_HEADROOM = 3000, 200, 4
# A sample that is fitted exactly grows by misclassified examples, at most this fraction at a time.
MAX_SAMPLING_ROUNDS, SAMPLE_GROWTH_FRACTION = 4, 0.25
MAX_EXAMPLES_PER_IMPLIED = 10  # if fewer examples are implied, the search is not repeated

# Above this many minority examples, a literal's cost grows as about the cube root of their number.
LITERAL_COST_EXAMPLE_COUNT, LITERAL_COST_EXPONENT = 200, 0.33
# A theory with any error costs BASE + SCALE / max(positives, MIN_POSITIVES) more literals, since
# data that a few more literals explain perfectly probably has no noise.
INEXACT_COST_BASE, INEXACT_COST_SCALE, INEXACT_COST_MIN_POSITIVES = 2, 80, 10

# An inexact theory, or one with more literals, is searched for again with invented unions.
MIN_LITERALS_FOR_UNIONS, UNION_EFFORT_FACTOR = 7, 0.2
MAX_POSITIVES_FOR_UNIONS = 100  # with more, the first search finds each member's clauses
AUGMENTED_LITERAL_COST_FACTOR = 0.5
"""Noisy labels would violate the relation's properties, so errors justify more literals."""


@dataclass
class RuleInducer:
    """Learns clauses for the examples of `background`, given their `class_codes`."""

    background: BackgroundIndex
    class_codes: np.ndarray
    class_weights: np.ndarray
    effort: float
    literal_cost: float
    deadline: Deadline
    rng: np.random.Generator
    has_implied_examples: bool = False

    def __enter__(self) -> RuleInducer:
        return self

    def __exit__(self, *exception_info: object) -> None:
        report_progress(PROGRESS_LABEL, 1, 1)

    def learn_theory(self, allow_recursion: bool) -> list[Clause]:
        """Return clauses for class 1, followed by those of any invented predicates."""
        clauses, is_exact = self._fit_clauses(allow_recursion)
        with suppress(LimitError):
            reserved_names = list_reserved_names(self.background)
            if not self.deadline.check_expired(0):
                clauses = invent_helpers(clauses, reserved_names, self._is_no_worse)
            if not is_exact or count_literals(clauses) > MIN_LITERALS_FOR_UNIONS:
                new_clauses = self._refit_with_unions(allow_recursion)
                if new_clauses and not (
                    is_exact and count_literals(new_clauses) >= count_literals(clauses)
                ):
                    return new_clauses
            if not is_exact:
                return self._refit_with_implied_examples() or clauses
        return clauses

    def _refit_with_unions(self, allow_recursion: bool) -> list[Clause]:
        """Return an exact theory from a short search that may call unions of relations, or []."""
        if self.class_codes.sum() > MAX_POSITIVES_FOR_UNIONS or self.deadline.check_expired(0):
            return []
        background, helpers = merge_similar_links(self.background)
        if not helpers:
            return []
        inducer = replace(self, background=background, effort=UNION_EFFORT_FACTOR * self.effort)
        clauses, is_exact = inducer._fit_clauses(allow_recursion)
        called = {atom.predicate for clause in clauses for atom, _ in iter_calls(clause.body)}
        if not is_exact or not (
            used := [item for item in helpers if item.head.predicate in called]
        ):
            return []
        is_confirmed = (self._find_covered_examples(clauses + used) == self.class_codes).all()
        return clauses + used if is_confirmed else []

    def count_covered_negatives(self, clauses: list[Clause]) -> int:
        return int((self._find_covered_examples(clauses) & (self.class_codes == 0)).sum())

    def _is_no_worse(self, new_clauses: list[Clause], old_clauses: list[Clause]) -> bool:
        weights = self.class_weights[self.class_codes]
        new_errors, old_errors = (
            weights @ (self._find_covered_examples(clauses) != self.class_codes)
            for clauses in (new_clauses, old_clauses)
        )
        return new_errors <= old_errors

    def _find_covered_examples(self, clauses: list[Clause]) -> np.ndarray:
        return self._find_first_clauses(clauses) >= 0

    def _find_first_clauses(self, clauses: list[Clause]) -> np.ndarray:
        """Return the index of the target's first clause that proves each example, or -1."""
        examples = self.background.examples
        program = Program((*examples.background.statements, *clauses))
        target_clauses = [item for item in clauses if item.head.predicate == examples.predicate]
        find_clauses = partial(find_first_proving_clause, program, target_clauses, examples.rows)
        indices = self.deadline.call_engine(find_clauses, EVALUATION_LIMITS)
        return np.where(indices < len(target_clauses), indices, -1)

    def _refit_with_implied_examples(self) -> list[Clause]:
        """Return clauses learned with implied examples that also help on the given ones, or []."""
        if not (augmented_inducer := self._with_implied_examples()):
            return []
        self.deadline.reported_progress = 0
        clauses, _ = augmented_inducer._fit_clauses(allow_recursion=False)
        signed_weights = np.where(self.class_codes, self.class_weights[1], -self.class_weights[0])
        while clauses and not self.deadline.is_expired:
            bins = self._find_first_clauses(clauses) + 1
            gains = np.bincount(bins, signed_weights, len(clauses) + 1)[1:]
            if gains.min() > 0:
                return clauses
            del clauses[gains.argmin()]
        return []

    def _with_implied_examples(self) -> RuleInducer | None:
        target_relation = self.background.target_relation
        is_unsampled = len(self.class_codes) < MAX_SAMPLE_SIZE
        if len(target_relation.columns) != 2 or not is_unsampled or self.deadline.is_expired:
            return None
        pairs = zip(*target_relation.columns.tolist(), strict=True)
        labels, property_names = infer_implied_labels(
            dict(zip(pairs, self.class_codes.tolist(), strict=True))
        )
        if MAX_EXAMPLES_PER_IMPLIED * len(labels) < len(self.class_codes):
            return None
        log_note(
            f"in the examples {target_relation.name} is always {' and '.join(property_names)},"
            f" so the search also used the {len(labels):,} examples that this implies"
        )
        background = self.background.with_extra_examples(np.array([*labels], np.int32).T)
        class_codes = np.append(self.class_codes, [*labels.values()])
        return replace(
            self,
            background=background,
            class_codes=class_codes,
            literal_cost=AUGMENTED_LITERAL_COST_FACTOR * self.literal_cost,
            has_implied_examples=True,
        )

    def _fit_clauses(self, allow_recursion: bool) -> tuple[list[Clause], bool]:
        """Return clauses, and whether they fit the sample exactly.

        While they do, misclassified examples are added to the sample and the search is repeated.
        """
        sample_indices = self._sample_examples()
        examples = self.background.examples
        for _ in range(MAX_SAMPLING_ROUNDS):
            frontier = self._create_frontier(sample_indices)
            search = self._create_search(
                frontier,
                sample_indices,
                self.class_codes[sample_indices] == 1,
                self.class_codes[sample_indices] == 0,
            )
            search.run_stages(1)
            recursive_theory = (
                find_recursive_theory(search, self.class_codes == 1, self.deadline)
                if allow_recursion
                else None
            )
            if not (recursive_theory and recursive_theory.is_exact):
                search.run_stages()
                if not self.has_implied_examples:
                    search.search_exact_theory()
                search.simplify_theory()
            if (
                recursive_theory
                and recursive_theory.description_length
                < search.description_length - LENGTH_TOLERANCE
            ):
                clauses = recursive_theory.clauses
                is_exact = recursive_theory.is_exact
            else:
                clauses = self._build_clauses(search)
                is_exact = search.is_exact
            if len(sample_indices) == len(examples) or self.deadline.is_expired:
                break
            try:
                is_misclassified = self._find_covered_examples(clauses) != self.class_codes
            except LimitError:  # the theory cannot be evaluated on all the examples
                search.run_stages()
                return self._build_clauses(search), search.is_exact
            if (
                is_misclassified[sample_indices].any()
                or not is_misclassified.any()
                or self.deadline.check_expired(0)
            ):
                break
            added_count = int(SAMPLE_GROWTH_FRACTION * len(sample_indices))
            sample_indices = np.append(
                sample_indices, self.rng.permutation(np.flatnonzero(is_misclassified))[:added_count]
            )
            sample_indices = sample_indices[
                np.argsort(self.class_codes[sample_indices], kind="stable")
            ]
        return clauses, is_exact

    def learn_decision_list(self) -> tuple[list[tuple[Clause, int]], int]:
        """Return (clause, class code) pairs, rarest class first, and the default class code.

        Of the last two classes, the one with the shorter description gets the rules.
        """
        sample_indices = self._sample_examples()
        frontier = self._create_frontier(sample_indices)
        class_codes = self.class_codes[sample_indices]
        class_totals = (
            np.bincount(self.class_codes, minlength=len(self.class_weights)) * self.class_weights
        )
        pending_classes = [
            class_code
            for class_code in np.argsort(class_totals, kind="stable").tolist()
            if class_totals[class_code]
        ]
        rules: list[tuple[Clause, int]] = []
        is_uncovered = np.ones(len(sample_indices), bool)
        work_fraction = max(MIN_CLASS_WORK_FRACTION, 1 / len(pending_classes))
        while len(pending_classes) > 1 and not (rules and self.deadline.check_expired(0)):
            candidate_classes = (
                pending_classes if len(pending_classes) == 2 else pending_classes[:1]
            )
            class_masks = [
                (
                    is_uncovered & (class_codes == class_code),
                    is_uncovered
                    & (class_codes != class_code)
                    & np.isin(class_codes, pending_classes),
                )
                for class_code in candidate_classes
            ]
            searches = []
            for class_mask_pair in class_masks:
                searches.append(
                    self._create_search(frontier, sample_indices, *class_mask_pair, work_fraction)
                )
                searches[-1].run_stages()
            search = min(
                searches,
                key=lambda class_search: (
                    not class_search.theory,
                    round(class_search.description_length, LENGTH_DECIMALS),
                ),
            )
            search.search_exact_theory()
            search.simplify_theory()
            search.theory = [rule for rule in search.theory if rule.subgoal_indices]
            chosen_class = pending_classes.pop(searches.index(search))
            rules += [(clause, chosen_class) for clause in self._build_clauses(search)]
            is_uncovered &= ~search.pool.compute_coverage(search.theory)
        uncovered_totals = np.bincount(
            class_codes[is_uncovered],
            self._compute_sample_class_weights(sample_indices)[class_codes[is_uncovered]],
            len(class_totals),
        )
        if uncovered_totals[pending_classes[0]] == uncovered_totals.max():
            return rules, pending_classes[0]
        return rules, int(uncovered_totals.argmax())

    def _sample_examples(self) -> np.ndarray:
        """Return example indices grouped by class: all, or a sample as balanced as possible."""
        class_counts = np.bincount(self.class_codes)
        max_join_rows = MAX_TABLE_ROWS / TABLE_ROW_HEADROOM
        remaining_capacity = int(
            np.clip(max_join_rows / self._estimate_fan_out(), MIN_SAMPLE_SIZE, MAX_SAMPLE_SIZE)
        )
        sample_counts = class_counts.copy()
        for rank, class_code in enumerate(np.argsort(class_counts, kind="stable")):
            sample_counts[class_code] = min(
                class_counts[class_code], max(1, remaining_capacity // (len(class_counts) - rank))
            )
            remaining_capacity -= sample_counts[class_code]
        indices_by_class = (
            np.flatnonzero(self.class_codes == class_code)
            for class_code in range(len(class_counts))
        )
        return np.concatenate(
            [
                np.sort(self.rng.permutation(class_indices)[:sample_count])
                for class_indices, sample_count in zip(indices_by_class, sample_counts, strict=True)
            ]
        )

    def _estimate_fan_out(self) -> float:
        """Return the maximum over relations of the mean number of facts per example."""
        target_relation = self.background.target_relation
        max_fan_out = 1.0
        for relation in self.background.relations:
            for mode in relation.modes:
                for column, argument in zip(
                    target_relation.columns, target_relation.arguments, strict=True
                ):
                    if relation.arguments[mode[0]].type_mask & argument.type_mask and (
                        relation.is_local or len(mode) == 1
                    ):
                        index = relation.get_index(mode[:1])
                        max_fan_out = max(
                            max_fan_out, index.group_sizes[index.find_groups([column])].mean()
                        )
        return max_fan_out

    def _create_frontier(self, sample_indices: np.ndarray) -> SearchFrontier:
        return SearchFrontier(
            BindingTableBuilder(
                self.background, self.background.target_relation.columns[:, sample_indices]
            ),
            DEFAULT_WORK_BUDGET * self.effort,
        )

    def _compute_sample_class_weights(self, sample_indices: np.ndarray) -> np.ndarray:
        """Return class weights that correct for sampling; the highest sampling rate gets 1x."""
        class_counts, sample_counts = (
            np.bincount(class_codes, minlength=len(self.class_weights))
            for class_codes in (self.class_codes, self.class_codes[sample_indices])
        )
        inverse_sampling_rates = class_counts / np.maximum(sample_counts, 1)
        return (
            self.class_weights
            * inverse_sampling_rates
            / inverse_sampling_rates[class_counts > 0].min()
        )

    def _create_search(
        self,
        frontier: SearchFrontier,
        sample_indices: np.ndarray,
        is_positive: np.ndarray,
        is_negative: np.ndarray,
        work_fraction: float = 1,
    ) -> TheorySearch:
        example_weights = self._compute_sample_class_weights(sample_indices)[
            self.class_codes[sample_indices]
        ]
        class_weights = (
            example_weights[is_positive].mean() if is_positive.any() else 1,
            example_weights[is_negative].mean() if is_negative.any() else 1,
        )
        minority_count = min(is_positive.sum(), is_negative.sum())
        size_factor = max(1, (minority_count / LITERAL_COST_EXAMPLE_COUNT) ** LITERAL_COST_EXPONENT)
        positive_count = max(is_positive.sum(), INEXACT_COST_MIN_POSITIVES)
        scorer = MdlScorer(
            examples=WeightedExamples(is_positive, is_negative, class_weights),
            literal_cost=self.literal_cost * min(class_weights) * size_factor,
            inexact_cost=INEXACT_COST_BASE + INEXACT_COST_SCALE / positive_count,
            min_log_likelihood_ratio=MIN_LOG_LIKELIHOOD_RATIO * self.literal_cost,
        )
        return TheorySearch(
            frontier,
            scorer,
            DEFAULT_WORK_BUDGET * self.effort * work_fraction,
            self.deadline.check_expired,
        )

    def _build_clauses(self, search: TheorySearch) -> list[Clause]:
        """Return the clauses of `search.theory`, by decreasing number of positives covered."""
        rules = sorted(
            search.theory,
            key=lambda candidate_rule: (
                -int(np.bitwise_count(candidate_rule.coverage & search.pool.positive_bitset).sum())
            ),
        )
        return [build_clause(rule.subgoal_indices, search.frontier) for rule in rules]
