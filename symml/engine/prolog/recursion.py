"""Calls from the machine to recursive predicates that could run forward, such as `ancestor/2`.

Such a predicate must terminate on cycles and left recursion, whoever calls it. So its answers come
from a table. If a depth-first search also ends within a number of steps that is proportional to
the answers, they take the order and the repetitions that Prolog would give them.
"""

import math
from collections.abc import Hashable, Sequence
from typing import Protocol

from symml.engine.limits import StepLimitExceeded
from symml.engine.prolog.builtins import build_variant_key
from symml.engine.prolog.machine import Goal, Machine, Search
from symml.engine.prolog.terms import MachineTerm, copy_term
from symml.errors import LimitError
from symml.logic.clauses import Atom, Clause

MIN_SEARCH_STEPS = 1000
SEARCH_STEPS_PER_ANSWER = 100
MAX_TABLING_STEPS = 30_000
"""A recursion that computes new values is searched lazily, if its table takes more steps."""


class MachineState(Protocol):
    machine: Machine
    context: int
    is_probing: bool
    keeps_answer_order: bool


def is_left_recursive(clause: Clause) -> bool:
    first = clause.body[0] if clause.body else None
    return isinstance(first, Atom) and first.predicate == clause.head.predicate


class FiniteRecursion:
    """One such predicate, whose procedures with and without a table are `tabled` and `search`."""

    def __init__(
        self, state: MachineState, search: Hashable, tabled: Hashable, may_be_infinite: bool
    ) -> None:
        self._state = state
        self._machine = state.machine
        self._search = search
        self._tabled = tabled
        self._max_tabling_steps = MAX_TABLING_STEPS if may_be_infinite else math.inf
        self._answers: dict[tuple, list[tuple] | None] = {}
        self._unify_rows = self._machine.build_row_procedure(lambda rows, *_: rows)

    def call(self, goal: Goal) -> Goal:
        args = goal[1:-1]
        if not self._state.is_probing:
            key = build_variant_key(("", self._state.context, *args))
            if key not in self._answers:
                self._answers[key] = self._find_answers(args)
            if (rows := self._answers[key]) is not None:
                return self._unify_rows, rows, *goal[1:]
        return self._machine.get_procedure(self._search), *goal[1:]

    def _find_answers(self, args: Sequence[MachineTerm]) -> list[tuple] | None:
        """Return the answers to a call, or None if there may be infinitely many."""
        budget = self._machine.budget
        outer_steps, fact_count = budget.remaining_steps, budget.fact_count
        budget.remaining_steps = min(outer_steps, self._max_tabling_steps)
        try:
            rows = self._collect_rows(self._tabled, args, math.inf)
        except StepLimitExceeded:
            if outer_steps <= self._max_tabling_steps:
                raise
            budget.fact_count = fact_count
            return None
        except LimitError:  # such as the depth of a term, which a search may never reach
            if math.isinf(self._max_tabling_steps):
                raise
            budget.fact_count = fact_count
            return None
        finally:
            budget.remaining_steps = outer_steps
        if not rows or not self._state.keeps_answer_order:
            return rows
        return self._probe_search(args, len(rows)) or rows

    def _probe_search(self, args: Sequence[MachineTerm], answer_count: int) -> list[tuple] | None:
        self._state.is_probing = True
        try:
            max_steps = MIN_SEARCH_STEPS + SEARCH_STEPS_PER_ANSWER * answer_count
            return self._collect_rows(self._search, args, max_steps)
        finally:
            self._state.is_probing = False

    def _collect_rows(
        self, target: Hashable, args: Sequence[MachineTerm], max_steps: float
    ) -> list[tuple] | None:
        rows: list[tuple] = []
        call = copy_term(("", *args))
        context = self._state.context
        search = Search(self._machine, target, call[1:], lambda: rows.append(copy_term(call)[1:]))
        if search.advance(max_steps):
            return rows
        search.close()
        self._state.context = context
        return None
