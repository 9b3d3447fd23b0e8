"""Search for recursive theories: clauses are proposed extensionally and evaluated by fixpoint.

Proposals treat the positives as the target's facts. But those are seldom all the true atoms, and
two of them may appear to prove each other, so only the engine's result decides what is retained.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from symml.learners.bitsets import pack_bits
from symml.learners.relational.background import BackgroundIndex
from symml.learners.relational.beam_search import WeightedExamples
from symml.learners.relational.binding_table_builder import BindingTableBuilder
from symml.learners.relational.chain_search import ChainSearch
from symml.learners.relational.clause_builder import build_clause
from symml.learners.relational.deadline import Deadline
from symml.learners.relational.fixpoint import CostedClause, FixpointEvaluator, is_recursive
from symml.learners.relational.mdl_selection import CandidateRule
from symml.learners.relational.relation import BackgroundRelation
from symml.learners.relational.search_frontier import SearchFrontier
from symml.learners.relational.theory_search import TheorySearch
from symml.learners.relational.variable_names import list_variable_occurrences
from symml.logic.clauses import Atom, Clause
from symml.logic.terms import Var

# Fractions of the main work budget: to propose recursive clauses, and to complete a theory.
PROPOSAL_WORK_FRACTION, COMPLETION_WORK_FRACTION = 0.2, 0.6
TABLE_WORK_FACTOR = 2  # the budget of such a search's binding tables, as a multiple of its own

# Each candidate is evaluated by a fixpoint, so the candidates are limited.
MAX_BASE_CLAUSES = 4  # base clauses of one literal, or theories that start from one example
MAX_RECURSIVE_CLAUSES = 8
MAX_BASE_FACTS = 2  # positives that may become base cases as facts
MAX_FALLBACK_BASE_CLAUSES = 2  # longer base clauses, if none of one literal is consistent
MAX_PREFERRED_CLAUSES = 2  # the shortest clauses of a proposed theory, which are tried first
SHORTLIST_FACTOR = 3  # ranked rules for each that is tried, since unsafe clauses are discarded
MAX_COMPLETION_ROUNDS = 3  # clauses added for the positives that a consistent theory misses
MAX_MISSED_FRACTION = 0.5  # a theory that misses more is completed only if its proposal was exact

# Rules are ranked by (positives - WEIGHT * negatives) / cost**2.
NEGATIVE_RANKING_WEIGHT, CONSISTENT_RANKING_WEIGHT = 4.0, 1e9

# Description lengths, in literals. Only a subgoal's excludes the head.
MIN_COST_FOR_RECURSION = 5.5  # no recursion is sought if an exact theory is shorter
MAX_EARLY_BASE_COST = 3  # recursion propagates a base clause's errors; longer ones are tried last
MAX_RECURSIVE_STEP_COST = 3.5  # a shorter consistent clause is proposed even if it was not selected
MAX_SINGLE_LITERAL_COST = 1.5  # of a subgoal that counts as one literal
NAMED_BASE_CASE_COST = 2  # of a clause such as `even(X) :- zero(X)`
GROUND_BASE_CASE_COST = 2.5  # of a fact such as `even(0)`


class RecursiveTheory(NamedTuple):
    clauses: list[Clause]
    description_length: float
    is_exact: bool


def is_recursion_possible(background: BackgroundIndex) -> bool:
    """Return whether some relation has two arguments of a type that the target has."""
    target_types = [argument.type_mask for argument in background.target_relation.arguments]
    has_self_link = (
        sum(bool(argument.type_mask & type_mask) for argument in relation.arguments) > 1
        for relation in (*background.relations, background.target_relation)
        for type_mask in target_types
    )
    return background.examples.has_boolean_labels and any(has_self_link)


def find_recursive_theory(
    nonrecursive_search: TheorySearch, is_positive: np.ndarray, deadline: Deadline
) -> RecursiveTheory | None:
    """Return a recursive theory built on the rules of `nonrecursive_search`, or None."""
    nonrecursive_cost = sum(rule.cost for rule in nonrecursive_search.theory)
    is_already_solved = nonrecursive_search.is_exact and nonrecursive_cost < MIN_COST_FOR_RECURSION
    if is_already_solved or deadline.check_expired(0):
        return None
    evaluator = FixpointEvaluator(nonrecursive_search, deadline)
    theory = ChainSearch(evaluator).find_theory(nonrecursive_search.description_length)
    if not theory or evaluator.compute_error_weight(theory):
        completed_theory = _complete_theory(
            theory, nonrecursive_search, evaluator, MAX_MISSED_FRACTION
        )
        theory = min(
            evaluator.prune_theory(completed_theory, evaluator.compute_description_length),
            _propose_from_positives(nonrecursive_search, evaluator, is_positive),
            key=lambda item: evaluator.compute_description_length(item) if item else np.inf,
        )
    if not any(map(is_recursive, theory)):
        return None
    return RecursiveTheory(
        [rule.clause for rule in sorted(theory, key=is_recursive)],
        evaluator.compute_description_length(theory),
        not evaluator.compute_error_weight(theory),
    )


def _propose_from_positives(
    nonrecursive_search: TheorySearch, evaluator: FixpointEvaluator, is_positive: np.ndarray
) -> list[CostedClause]:
    """Return a theory whose recursive clauses are sought with the positives as known facts."""
    base_rules = [*nonrecursive_search.theory, *_find_single_literal_rules(nonrecursive_search)]

    consistent_clauses = _build_safe_clauses(
        [rule for rule in base_rules if _is_consistent(rule, nonrecursive_search)],
        nonrecursive_search.frontier,
    )
    if not _find_single_literal_rules(nonrecursive_search):
        fallback_clauses = _find_best_clauses(nonrecursive_search, consistent_only=True)
        consistent_clauses += fallback_clauses[:MAX_FALLBACK_BASE_CLAUSES]
    search = _run_recursive_search(
        nonrecursive_search,
        evaluator.build_target_relation(is_positive, consistent_clauses),
        nonrecursive_search.scorer.examples,
        PROPOSAL_WORK_FRACTION,
    )
    selected_clauses = _build_safe_clauses(search.theory, search.frontier)
    proposed_clauses: list[CostedClause] = []
    if any(map(is_recursive, selected_clauses)) and (
        search.is_exact or search.description_length < nonrecursive_search.description_length
    ):
        shortest_clauses = sorted(selected_clauses, key=lambda rule: rule.cost)[
            :MAX_PREFERRED_CLAUSES
        ]
        proposed_clauses += shortest_clauses + _find_best_clauses(search) + selected_clauses
    proposed_clauses += [
        rule
        for rule in _find_best_clauses(search, consistent_only=True)
        if rule.cost < MAX_RECURSIVE_STEP_COST
    ]
    recursive_clauses = list(filter(is_recursive, dict.fromkeys(proposed_clauses)))
    recursive_clauses = recursive_clauses[:MAX_RECURSIVE_CLAUSES]
    if not recursive_clauses:
        return []
    other_clauses = dict.fromkeys(
        [
            *consistent_clauses,
            *_build_safe_clauses(base_rules, nonrecursive_search.frontier),
            *selected_clauses,
            *_find_base_facts(search),
        ]
    )
    early_clauses = [
        rule for rule in other_clauses if rule.cost < MAX_EARLY_BASE_COST and not is_recursive(rule)
    ]
    late_clauses = [
        rule
        for rule in other_clauses
        if rule not in early_clauses and rule not in recursive_clauses
    ]
    theory = evaluator.extend_theory([], early_clauses + recursive_clauses)
    if search.is_exact and evaluator.compute_error_weight(theory):
        # Some positives had only circular proofs, so more base clauses are needed.
        theory = evaluator.extend_theory(
            theory, [rule for rule in selected_clauses if rule in late_clauses]
        )
    theory = _complete_theory(
        theory, nonrecursive_search, evaluator, 1 if search.is_exact else MAX_MISSED_FRACTION
    )
    if evaluator.compute_error_weight(theory):
        theory = evaluator.extend_theory(theory, late_clauses)
    theory = evaluator.prune_theory(theory, evaluator.compute_description_length)
    return min(
        [*_find_single_base_theories(search), theory], key=evaluator.compute_description_length
    )


def _run_recursive_search(
    nonrecursive_search: TheorySearch,
    target_relation: BackgroundRelation,
    examples: WeightedExamples,
    work_fraction: float,
) -> TheorySearch:
    """Run a search with `work_fraction` of the budget, in which rules may call the target."""
    builder = nonrecursive_search.frontier.builder
    work_budget = work_fraction * nonrecursive_search.work_budget
    frontier = SearchFrontier(
        BindingTableBuilder(builder.background, builder.head_values, target_relation),
        TABLE_WORK_FACTOR * work_budget,
    )
    search = TheorySearch(
        frontier,
        replace(nonrecursive_search.scorer, examples=examples),
        work_budget,
        nonrecursive_search.check_deadline,
    )
    search.run_stages()
    return search


def _complete_theory(
    theory: list[CostedClause],
    nonrecursive_search: TheorySearch,
    evaluator: FixpointEvaluator,
    max_missed_fraction: float,
) -> list[CostedClause]:
    """Add clauses for the positives that a consistent recursive `theory` misses.

    It must miss less than `max_missed_fraction` of them. New clauses may use only what it derives.
    """
    if not any(map(is_recursive, theory)):
        return theory
    all_examples = nonrecursive_search.scorer.examples
    max_missed_count = max_missed_fraction * all_examples.is_positive.sum()
    for _ in range(MAX_COMPLETION_ROUNDS):
        is_covered = evaluator.get_coverage(theory)
        if is_covered is None or nonrecursive_search.check_deadline(0):
            break
        missed_count = (all_examples.is_positive & ~is_covered).sum()
        if (is_covered & all_examples.is_negative).any() or not 0 < missed_count < max_missed_count:
            break
        theory = evaluator.prune_theory(theory, evaluator.compute_error_weight)
        no_positives = np.zeros(len(evaluator.background.examples), bool)
        target_relation = evaluator.build_target_relation(no_positives, theory)
        search = _run_recursive_search(
            nonrecursive_search,
            target_relation,
            all_examples.restrict_to(~is_covered),
            COMPLETION_WORK_FRACTION,
        )
        error_weight = evaluator.compute_error_weight(theory)
        improving_rules = (
            rule
            for rule in _find_best_clauses(search)
            if evaluator.compute_error_weight([*theory, rule]) < error_weight
        )
        if not (rule := next(improving_rules, None)):
            break
        theory = [*theory, rule]
    return theory


def _build_safe_clauses(
    rules: Sequence[CandidateRule], frontier: SearchFrontier
) -> list[CostedClause]:
    """Return `rules` as clauses, omitting those that are not range-restricted or are circular."""
    clauses = (
        CostedClause(build_clause(rule.subgoal_indices, frontier), rule.cost) for rule in rules
    )
    return [rule for rule in clauses if _is_safe(rule.clause)]


def _is_safe(clause: Clause) -> bool:
    atoms = [literal for literal in clause.body if isinstance(literal, Atom)]
    return (
        set(list_variable_occurrences(clause.head)) <= set(list_variable_occurrences(atoms))
        and clause.head not in atoms
    )


def _is_consistent(rule: CandidateRule, search: TheorySearch) -> bool:
    return not (rule.coverage & search.pool.negative_bitset).any()


def _find_single_literal_rules(search: TheorySearch) -> list[CandidateRule]:
    """Return the one-literal rules of highest coverage among those that cover no negative."""
    subgoals = search.subgoals
    single_literal_indices = (
        k
        for k, subgoal in enumerate(subgoals.subgoals)
        if subgoals.compute_cost([subgoal]) < MAX_SINGLE_LITERAL_COST
    )
    rules = (search.build_rule((k,)) for k in single_literal_indices)
    consistent_rules = [rule for rule in rules if _is_consistent(rule, search)]
    consistent_rules.sort(key=lambda rule: -int(np.bitwise_count(rule.coverage).sum()))
    return consistent_rules[:MAX_BASE_CLAUSES]


def _find_best_clauses(search: TheorySearch, consistent_only: bool = False) -> list[CostedClause]:
    """Return the safe clauses of the pool with the highest net coverage per squared cost."""
    examples = search.scorer.examples
    rules = list(search.pool.rules_by_coverage.values())
    coverage_matrix = np.array([rule.coverage for rule in rules])
    positive_counts, negative_counts = (
        np.bitwise_count(coverage_matrix & pack_bits(is_in_class)).sum(axis=1)
        for is_in_class in (examples.is_positive, examples.is_negative)
    )
    negative_weight = CONSISTENT_RANKING_WEIGHT if consistent_only else NEGATIVE_RANKING_WEIGHT
    costs = np.array([rule.cost for rule in rules])
    scores = (positive_counts - negative_weight * negative_counts) / costs**2
    shortlist = np.argsort(-scores, kind="stable")[: SHORTLIST_FACTOR * MAX_RECURSIVE_CLAUSES]
    best_rules = [rules[k] for k in shortlist if scores[k] > 0]
    return _build_safe_clauses(best_rules, search.frontier)[:MAX_RECURSIVE_CLAUSES]


def _find_base_facts(search: TheorySearch) -> list[CostedClause]:
    """Return base cases for the positives that no recursive rule covers, if there are few."""
    recursive_rules = [
        candidate_rule
        for candidate_rule in search.theory
        if is_recursive(
            CostedClause(
                build_clause(candidate_rule.subgoal_indices, search.frontier), candidate_rule.cost
            )
        )
    ]
    uncovered_indices = np.flatnonzero(
        search.find_uncovered_examples(recursive_rules).is_positive
    ).tolist()
    if len(uncovered_indices) > MAX_BASE_FACTS:
        return []
    return [_build_base_case(index, search.frontier.builder) for index in uncovered_indices]


def _build_base_case(example_index: int, builder: BindingTableBuilder) -> CostedClause:
    """Return a clause for one example: a fact, or a call such as `zero(X)` if one matches it."""
    row = builder.head_values[:, example_index].tolist()
    target_relation = builder.background.target_relation
    for relation in builder.background.relations:
        if len(row) == 1 and relation.columns.shape == (1, 1) and relation.columns[0, 0] == row[0]:
            clause = Clause(
                target_relation.build_atom([Var("X")]), (relation.build_atom([Var("X")]),)
            )
            return CostedClause(clause, NAMED_BASE_CASE_COST)
    return CostedClause(
        Clause(target_relation.build_atom([builder.terms[term_id] for term_id in row])),
        GROUND_BASE_CASE_COST,
    )


def _find_single_base_theories(search: TheorySearch) -> list[list[CostedClause]]:
    """Return theories of one base case and one recursive clause, smallest or earliest base first.

    Recursing down from the largest example fits the training data equally, but does not generalize.
    """
    builder = search.frontier.builder
    keyed_theories = []
    for rule in sorted(search.pool.rules_by_coverage.values(), key=lambda rule: rule.cost):
        missed_count = np.bitwise_count(search.pool.positive_bitset & ~rule.coverage).sum()
        if missed_count == 1 and _is_consistent(rule, search):
            [base_index] = np.flatnonzero(
                search.find_uncovered_examples([rule]).is_positive
            ).tolist()
            magnitude = np.nansum(
                abs(builder.background.numeric_values[builder.head_values[:, base_index]])
            )
            recursive_clauses = filter(is_recursive, _build_safe_clauses([rule], search.frontier))
            keyed_theories += [
                ((magnitude, base_index), [_build_base_case(base_index, builder), recursive_clause])
                for recursive_clause in recursive_clauses
            ]
    return [
        theory for _, theory in sorted(keyed_theories[:MAX_BASE_CLAUSES], key=lambda pair: pair[0])
    ]
