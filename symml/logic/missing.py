"""The meaning of `missing()`, as guards that are added to the clauses that it can reach.

The engines and Prolog match terms by identity, under which two missing values would be equal. So a
variable that is joined, compared, computed with or aggregated gets a guard that fails on a missing
value. The guard is in the innermost body that uses the variable: a negated join succeeds, as SQL's
`NOT EXISTS` does. A variable that is only passed on to the head has no guard.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import replace
from functools import cached_property
from typing import TypeGuard

from symml.logic.clauses import (
    FINDALL,
    Aggregate,
    Atom,
    Clause,
    Compare,
    Literal,
    Not,
    Or,
    Predicate,
)
from symml.logic.dependency_graph import find_callers, iter_calls, iter_terms
from symml.logic.safety import can_run_forward, compute_scope, schedule_literals
from symml.logic.terms import CONS, MISSING, Struct, Term, Var, iter_variables

PRESENT, COMPLETE = "present", "complete"
"""Guard operators: `left` is not missing; it has no missing part. `right` names the variable."""


def is_guard(literal: Literal) -> TypeGuard[Compare]:
    return isinstance(literal, Compare) and literal.op in (PRESENT, COMPLETE)


def contains_missing(terms: Iterable[Term]) -> bool:
    """Return whether any of `terms` is or contains `missing()`."""
    stack = [term for term in terms if type(term) is Struct]
    while stack:
        term = stack.pop()
        if not term.args and term == MISSING:
            return True
        stack += [arg for arg in term.args if type(arg) is Struct]
    return False


class MissingGuards:
    """Adds guards to the bodies of one program.

    `stated_nullable` holds the predicates with a missing value in a stated fact. `nullable` adds
    those whose clauses can produce one. A body that calls none of them is returned unchanged.
    """

    def __init__(
        self,
        clauses: Sequence[Clause],
        stated_nullable: Iterable[Predicate],
        is_built_in: Callable[[Predicate], bool],
    ) -> None:
        self._clauses = clauses
        self.is_built_in = is_built_in
        self.nullable = set(stated_nullable) | {
            clause.head.predicate
            for clause in clauses
            if contains_missing(iter_terms((clause.head, *clause.body)))
        }
        self.nullable |= find_callers(clauses, self.nullable)

    def guard_clause(self, clause: Clause) -> Clause:
        if clause.head.predicate not in self.nullable:
            return clause
        return replace(clause, body=self._guard_conjunction(clause.body, set()))

    def guard_body(self, body: Sequence[Literal]) -> tuple[Literal, ...]:
        """Return a query, or the goals of a classifier's rule, with guards."""
        callees = (atom.predicate for atom, _ in iter_calls(body))
        if self.nullable.isdisjoint(callees) and not contains_missing(iter_terms(body)):
            return tuple(body)
        return self._guard_conjunction(body, set())

    @cached_property
    def _backward_only(self) -> set[Predicate]:
        return {clause.head.predicate for clause in self._clauses if not can_run_forward(clause)}

    def _guard_conjunction(self, body: Sequence[Literal], outer: Set[Var]) -> tuple[Literal, ...]:
        """Put each guard before its literal. `outer` holds the variables that are bound outside."""
        bound = set(outer)
        atoms_first = sorted(body, key=lambda literal: not isinstance(literal, Atom))
        runnable, blocked, _ = schedule_literals(atoms_first, outer)
        indices = defaultdict(list)
        for index, literal in enumerate(body):
            indices[id(literal)].append(index)
        guarded: dict[int, list[Literal]] = {}
        for literal in runnable + blocked:
            guarded[indices[id(literal)].pop(0)] = self._guard_literal(literal, bound)
        return tuple(*guarded[index] for index in range(len(body)))

    def _guard_literal(self, literal: Literal, bound: set[Var]) -> list[Literal]:
        """Return a literal after its guards, and add the variables that it binds to `bound`."""
        guards: list[Literal] = []
        if isinstance(literal, Atom):
            return [*self._guard_arguments(literal, bound), literal]
        if isinstance(literal, Compare):
            guards += _guard_operands(literal, bound)
        elif isinstance(literal, Or):
            branches = tuple(self._guard_conjunction(branch, bound) for branch in literal.branches)
            literal = replace(literal, branches=branches)
        elif isinstance(literal, Not):
            literal = replace(literal, body=self._guard_conjunction(literal.body, bound))
        else:
            inner = self._guard_conjunction(literal.body, bound)
            literal = replace(literal, body=(*inner, *_guard_aggregated(literal)))
        bound |= compute_scope(literal)
        return [*guards, literal]

    def _guard_arguments(self, atom: Atom, bound: set[Var]) -> list[Compare]:
        """Guard the variables that an atom joins on.

        A predicate that needs bound arguments may destructure a list, so missing items are passed
        to it: `member(X, [Home, Work])` yields whichever of the two has a value.
        """
        is_procedure = self.is_built_in(atom.predicate) or atom.predicate in self._backward_only
        joined = []
        for arg in atom.args:
            if not (is_procedure and isinstance(arg, Struct) and arg.name == CONS):
                for variable in iter_variables(arg):
                    if variable in bound:
                        joined.append(variable)
                    bound.add(variable)
        return build_guards(PRESENT if is_procedure else COMPLETE, joined)


def build_guards(op: str, guarded: Iterable[Var]) -> list[Compare]:
    return [Compare(op, variable, variable.name) for variable in dict.fromkeys(guarded)]


def _guard_operands(test: Compare, bound: Set[Var]) -> list[Compare]:
    """Guard the variables that a test reads. Equality with a constant needs no guard."""
    left, right = list(iter_variables(test.left)), list(iter_variables(test.right))
    if is_guard(test):
        return []
    if test.op in ("=", "=="):
        bound_left, bound_right = (
            [variable for variable in side if variable in bound] for side in (left, right)
        )
        compared = bound_right if len(bound_left) == len(left) else bound_left
        return build_guards(COMPLETE, compared if bound_left and bound_right else [])
    return build_guards(PRESENT, right if test.op == "is" else left + right)


def _guard_aggregated(aggregate: Aggregate) -> list[Compare]:
    """Skip the tuples whose first term is missing, as SQL's aggregates skip NULL."""
    first = aggregate.terms[0]
    is_counted_compound = aggregate.function == "count" and isinstance(first, Struct)
    is_exempt = is_counted_compound or aggregate.function == FINDALL
    return [] if is_exempt else build_guards(PRESENT, iter_variables(first))
