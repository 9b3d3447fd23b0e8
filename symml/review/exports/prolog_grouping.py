"""Aggregates that group by the head, in Prolog: list the groups unless the caller gives the key."""

from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import replace
from functools import partial

from symml.logic.clauses import Aggregate, Atom, Clause, Compare, Literal, Predicate
from symml.logic.safety import compute_scope, iter_variable_occurrences, schedule_literals
from symml.logic.terms import Var, iter_variables, make_list
from symml.logic.unification import substitute

GROUPS = "#groups"
"""An aggregate that binds its result, a list of keys, to each group. Its terms are bound keys."""


class GroupingRewriter:
    """`key_positions` has the arguments of each predicate that only a group can bind.

    The `enumerated` predicates list their groups even if the caller gives the key.
    """

    def __init__(self, clauses: Sequence[Clause], enumerated: Set[Predicate]) -> None:
        self.enumerated = enumerated
        clauses = [clause for clause in clauses if clause.head.predicate not in enumerated]
        self.key_positions = defaultdict[Predicate, set[int]](set)
        is_changed = True
        while is_changed:
            is_changed = False
            for clause in clauses:
                keys = self._find_unbound_keys(clause)
                head = clause.head
                positions = {index for index, arg in enumerate(head.args) if arg in keys}
                is_changed |= not positions <= self.key_positions[head.predicate]
                self.key_positions[head.predicate] |= positions

    def _find_keys(self, literal: Literal, scope: set[Var]) -> set[Var]:
        if isinstance(literal, Aggregate):
            return scope.intersection(iter_variable_occurrences(*literal.body))
        if isinstance(literal, Atom):
            positions = self.key_positions.get(literal.predicate, ())
            return set(iter_variables(*(literal.args[position] for position in positions)))
        return set()

    def _find_unbound_keys(self, clause: Clause) -> set[Var]:
        """Return the keys of the aggregates and grouping calls that no other goal binds."""
        scope = compute_scope(clause.head, *clause.body)
        keys = [self._find_keys(literal, scope) for literal in clause.body]
        if not any(keys):
            return set()
        other_literals = [
            Atom("", tuple(compute_scope(literal) - literal_keys))
            if isinstance(literal, Atom)
            else literal
            for literal, literal_keys in zip(clause.body, keys, strict=True)
        ]
        return {*literal_keys for literal_keys in keys} - schedule_literals(
            other_literals, (), scope
        )[2]

    def rewrite_clause(self, clause: Clause) -> Clause:
        """Add a `GROUPS` goal for each unbound key, and delay calls whose keys later goals bind."""
        scope = compute_scope(clause.head, *clause.body)
        unbound_keys = self._find_unbound_keys(clause)
        body: list[Literal] = []
        delayed: list[Literal] = []
        for index, literal in enumerate(clause.body):
            keys = self._find_keys(literal, scope)
            if isinstance(literal, Aggregate) and keys & unbound_keys:
                variables = sorted(keys & unbound_keys, key=str)
                body.append(
                    Aggregate(
                        make_list(variables), GROUPS, tuple(keys - unbound_keys), literal.body
                    )
                )
                unbound_keys -= keys
            elif isinstance(literal, Atom) and clause.head.predicate in self.enumerated:
                copies = {key: Var(f"Group_{index}_{key.name}") for key in keys & unbound_keys}
                if copies:  # the callee must not see the caller's key
                    body += [
                        substitute(literal, copies),
                        *map(partial(Compare, "="), copies, copies.values(), strict=True),
                    ]
                    unbound_keys -= keys
                    continue
            awaits_keys = keys - unbound_keys - compute_scope(*clause.body[:index])
            (delayed if isinstance(literal, Atom) and awaits_keys else body).append(literal)
        return replace(clause, body=(*body, *delayed))
