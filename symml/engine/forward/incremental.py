"""Updating the fixpoint of a stratum after facts are added to its inputs or removed from them.

A removal follows Delete and Rederive (Gupta, Mumick and Subrahmanian, 1993). It departs from it by
giving up where much is deleted, or a negated input has changed: the stratum is then derived anew.
"""

from collections.abc import Iterator, Mapping, Set
from functools import cached_property
from typing import NamedTuple

import numpy as np

from symml.engine.compiler.grouping import iter_aggregations
from symml.engine.compiler.ir import Scan, iter_scans
from symml.engine.compiler.planner import Plan, plan_body
from symml.engine.forward.batches import UNIT_BATCH, BindingBatch, iter_batches
from symml.engine.forward.delta_rules import DeltaRule, build_seeded_rule, iter_delta_rules
from symml.engine.forward.join_patterns import is_join
from symml.engine.forward.semi_naive import ROWS_PER_ROUND, Fixpoint
from symml.engine.storage.relations import Relation
from symml.errors import QueryError
from symml.logic.clauses import Predicate

FACTS_PER_DELETION = 32
"""Deleting and rederiving one fact costs about as much as deriving this many."""
MIN_DELETION_BUDGET = 4 * ROWS_PER_ROUND
"""A stratum counts as at least this many facts, since deriving it anew also takes some rounds."""


class Replacement(NamedTuple):
    """`new` starts with the rows of `old`, in order, except those at `removed_rows`."""

    predicate: Predicate
    old: Relation
    new: Relation
    removed_rows: np.ndarray


class _Removal(NamedTuple):
    """A relation with every consumed fact of an input, and the columns of the removed ones."""

    previous: Relation
    tables: list[np.ndarray]


class IncrementalFixpoint(Fixpoint):
    """A fixpoint without a table mode or a key graph, which follows changes to its inputs."""

    @cached_property
    def _removals(self) -> dict[Predicate, _Removal]:
        return {}

    def replace_input(self, replacement: Replacement) -> None:
        """Read the new relation instead of the old, and record the facts to delete from."""
        predicate, old, new, removed_rows = replacement
        if predicate not in self.consumed_counts or self.relations[predicate] is not old:
            return
        consumed_rows = removed_rows[removed_rows < self.consumed_counts[predicate]]
        self.relations[predicate] = new
        self.consumed_counts[predicate] -= len(consumed_rows)
        if len(consumed_rows):
            removal = self._removals.setdefault(predicate, _Removal(old, []))
            removal.tables.append(old.take_rows(consumed_rows))

    def try_update(self) -> list[Replacement] | None:
        """Apply the changes to the inputs, and return the derived relations that were replaced.

        Return None, and leave the fixpoint unusable, if the stratum must be derived anew.
        """
        changed_predicates = self.find_changed_inputs()
        delta_rules = self._list_delta_rules(changed_predicates)
        replacements = self._try_removals(changed_predicates) if self._removals else []
        if replacements is None or any(map(self._may_invalidate, delta_rules)):
            return None
        for delta_rule in delta_rules:
            steps = self.plan_rule(delta_rule.rule, delta_rule)
            self.fire_rule(delta_rule.rule, steps, self._iter_new_facts(delta_rule.delta_atom))
        self.consumed_counts = {
            predicate: self.relations[predicate].size for predicate in self.consumed_counts
        }
        self.first_round = self.round
        self.publish_round()
        self.run_rounds()
        return replacements

    def _list_delta_rules(self, predicates: Set[Predicate]) -> list[DeltaRule]:
        rules = self.stratum.rules if predicates else ()
        return [*iter_delta_rules(rule, predicates, False) for rule in rules]

    def _iter_new_facts(self, delta_atom: Scan) -> Iterator[BindingBatch]:
        predicate = delta_atom.predicate
        columns = self.relations[predicate].get_columns(self.consumed_counts[predicate])
        return iter_batches(delta_atom.args, columns)

    def _may_invalidate(self, delta_rule: DeltaRule) -> bool:
        if delta_rule.invalidation_body is None:
            return False
        if any(goal.is_grouping for goal in iter_aggregations(delta_rule.rule.body)):
            return True
        atom = delta_rule.delta_atom
        steps = plan_body(delta_rule.invalidation_body, atom.variables, (), self.estimate_rows)
        executor = self.build_join_executor(delta_rule.rule)
        return any(executor.run_plan(steps or [], self._iter_new_facts(atom)))

    def _try_removals(self, changed_predicates: Set[Predicate]) -> list[Replacement] | None:
        scans = (*iter_scans(rule.body) for rule in self.stratum.rules)
        negated = {atom.predicate for atom, is_negative in scans if is_negative}
        if not negated.isdisjoint({*changed_predicates, *self._removals}):
            return None
        try:
            if (deleted := self._find_dependent_facts()) is None:
                return None
            self._removals.clear()
            replacements = [self._delete_facts(*item) for item in deleted.items()]
            self._rederive_facts(deleted)
        except QueryError:  # it may come from old and new facts that never held together
            return None
        return replacements

    def _find_dependent_facts(self) -> dict[Predicate, Relation] | None:
        """Return the facts that have a derivation from a removed one, or None if too costly."""
        previous = {predicate: removal.previous for predicate, removal in self._removals.items()}
        delta = {name: np.hstack(removal.tables) for name, removal in self._removals.items()}
        deleted = {predicate: Relation(predicate[1]) for predicate in self.derived}
        delta_rules = self._list_delta_rules({*delta, *deleted})
        remaining_cost = MIN_DELETION_BUDGET + self.count_facts()
        while delta:
            remaining_cost -= ROWS_PER_ROUND
            for delta_rule in delta_rules:
                rule, atom = delta_rule.rule, delta_rule.delta_atom
                if atom.predicate not in delta:
                    continue
                batches = iter_batches(atom.args, delta[atom.predicate])
                for batch in self.join_delta(delta_rule, batches, previous):
                    head = list(map(batch.get_column, rule.head))
                    new_count = len(deleted[rule.predicate].add_rows(head, batch.size))
                    remaining_cost -= batch.size + FACTS_PER_DELETION * new_count
                    if remaining_cost < 0:
                        return None
            delta = {
                predicate: relation.get_columns(relation.visible_count)
                for predicate, relation in deleted.items()
                if relation.size > relation.visible_count
            }
            for relation in deleted.values():
                relation.publish_rows()
        return {predicate: relation for predicate, relation in deleted.items() if relation.size}

    def _delete_facts(self, predicate: Predicate, facts: Relation) -> Replacement:
        old = self.derived[predicate]
        row_numbers = old.find_rows(facts.get_columns(), facts.size)
        row_numbers = row_numbers[row_numbers >= 0]
        self.derived[predicate] = self.relations[predicate] = old.exclude_rows(row_numbers)
        return Replacement(predicate, old, self.derived[predicate], row_numbers)

    def _rederive_facts(self, deleted: Mapping[Predicate, Relation]) -> None:
        """Add each of the `deleted` facts that one rule derives from the remaining facts."""
        for rule in self.stratum.rules:
            if facts := deleted.get(rule.predicate):
                seeded_rule = build_seeded_rule(rule, rule.predicate, rule.head)
                steps = self.plan_rule(rule, seeded_rule)
                batches = iter_batches(seeded_rule.delta_atom.args, facts.get_columns())
                if _has_cross_product(steps):  # such as for a head that arithmetic computes
                    steps, batches = self.plan_rule(rule), iter([UNIT_BATCH])
                self.fire_rule(rule, steps, batches)


def _has_cross_product(plan: Plan) -> bool:
    return any(
        (is_join(step) and step.bound.isdisjoint(step.goal.variables))
        or any(map(_has_cross_product, step.inner_plans))
        for step in plan
    )
