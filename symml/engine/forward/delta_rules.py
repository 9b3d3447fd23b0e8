"""Delta rules: variants of a rule that start from the new facts of one of its atoms."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field, replace

from symml.engine.builtins import Arg
from symml.engine.compiler.ir import (
    Aggregation,
    Body,
    CompiledRule,
    Disjunction,
    Goal,
    Negation,
    Scan,
    build_scan_with_equalities,
)
from symml.engine.compiler.planner import Plan
from symml.logic.clauses import Predicate


@dataclass(eq=False, slots=True)
class DeltaRule:
    """A variant of `rule` that joins the new facts of `delta_atom` with `remaining_goals`.

    If `delta_atom` is under a negation or an aggregate, new facts may also invalidate derived ones.
    `invalidation_body`, joined with the new facts, then has a solution for any such fact.
    """

    rule: CompiledRule
    delta_atom: Scan
    remaining_goals: Body
    invalidation_body: Body | None = None
    plans: dict[tuple[int, ...], Plan] = field(default_factory=dict)


def iter_delta_rules(
    rule: CompiledRule, changed_predicates: Set[Predicate], is_recursive: bool
) -> Iterator[DeltaRule]:
    """Yield a delta rule for each atom of `rule` whose predicate is in `changed_predicates`.

    If `is_recursive`, changed atoms before the delta atom exclude the last round's facts, so that
    each pair of new facts is joined only once.
    """
    for delta_atom, remaining_goals in _iter_positive_deltas(
        rule.body, changed_predicates, is_recursive
    ):
        yield DeltaRule(rule, delta_atom, remaining_goals)
    if not is_recursive:
        head = build_scan_with_equalities(rule.predicate, rule.head)[0]
        for delta_atom, sibling_atoms in _iter_negative_deltas(
            rule.body, changed_predicates, False
        ):
            inner_atoms = tuple(goal for goal in sibling_atoms if goal not in rule.body)
            yield DeltaRule(rule, delta_atom, inner_atoms + rule.body, (*sibling_atoms, head))


def build_seeded_rule(rule: CompiledRule, predicate: Predicate, args: Sequence[Arg]) -> DeltaRule:
    """Return the variant of `rule` that starts from facts of the extra atom `predicate(args)`."""
    seed_atom, *equalities = build_scan_with_equalities(predicate, args)
    assert isinstance(seed_atom, Scan)
    return DeltaRule(rule, seed_atom, (*equalities, *rule.body))


def _iter_positive_deltas(
    body: Body, changed_predicates: Set[Predicate], exclude_delta: bool
) -> Iterator[tuple[Scan, Body]]:
    before: list[Goal] = []
    for index, goal in enumerate(body):
        after = body[index + 1 :]
        if isinstance(goal, Scan) and goal.predicate in changed_predicates:
            yield goal, (*before, *after)
            goal = replace(goal, excludes_delta=exclude_delta)
        elif isinstance(goal, Disjunction):
            for branch in goal.branches:
                for delta_atom, remaining_goals in _iter_positive_deltas(
                    branch, changed_predicates, exclude_delta
                ):
                    yield delta_atom, (*before, *remaining_goals, *after)
        before.append(goal)


def _iter_negative_deltas(
    body: Body, changed_predicates: Set[Predicate], is_negated: bool
) -> Iterator[tuple[Scan, Body]]:
    """Yield each changed atom under a negation or aggregate, with the atoms that guard it."""
    for goal in body:
        sibling_atoms = tuple(
            other for other in body if isinstance(other, Scan) and other is not goal
        )
        if isinstance(goal, Scan) and is_negated and goal.predicate in changed_predicates:
            yield goal, sibling_atoms
        elif isinstance(goal, Disjunction | Negation | Aggregation):
            inner_bodies = goal.branches if isinstance(goal, Disjunction) else [goal.body]
            for inner_body in inner_bodies:
                for delta_atom, inner_siblings in _iter_negative_deltas(
                    inner_body, changed_predicates, is_negated or not isinstance(goal, Disjunction)
                ):
                    yield delta_atom, sibling_atoms + inner_siblings
