"""Answering a query by whichever ends first: tabled resolution, or a depth-first search.

Both give the same answers. Tables make left recursion and repeated calls cheap, but a search is
tens of times faster on a program that has neither, and only a search can stop at its first answers.
The two take turns by counts of steps, so the outcome does not depend on timing.
"""

import math
import sys
from collections.abc import Callable, Sequence

from symml.engine.limits import ResourceBudget
from symml.engine.prolog.flattening import Discipline
from symml.engine.prolog.procedures import ClauseTarget, ProcedureTable
from symml.errors import LimitError, QueryError
from symml.logic.clauses import Clause

SEARCH_STEPS_PER_TABLED_STEP = {True: 0.25, None: 3, False: 12}
"""The ratio for each result of `predict_repeated_calls`. About 4 gives both the same time."""
FIRST_TURN_STEPS = 32_000
"""The minimum steps of the search's first turn, within which many searches end."""
TABLED_STEPS_PER_TURN = 4000
"""Without a limit, a query that ends within one turn never starts a search."""
SEARCH_HEAD_START = 1_000_000
"""With a limit, the search has this many steps first, so that its answers are Prolog's first."""
MAX_SEARCH_HEAP_BLOCKS = 2_000_000
"""Without a limit, a search that holds more objects is abandoned: it is probably looping."""


class _SearchFinished(Exception):
    """Interrupts the tabled evaluation."""


class Race:
    """A race to answer the order-free `query`, or to find `limit` of its answers.

    `build_table` returns a new `ProcedureTable`, since the tabled side may be using another.
    `repeats_calls` is the prediction that sets each side's share of the steps.
    """

    def __init__(
        self,
        query: Clause,
        limit: int | None,
        build_table: Callable[[], ProcedureTable],
        repeats_calls: bool | None,
    ) -> None:
        self._query = query
        self._limit = limit
        self._step_ratio = SEARCH_STEPS_PER_TABLED_STEP[None if limit else repeats_calls]
        self._turn_steps = TABLED_STEPS_PER_TURN
        if self._step_ratio < 1:  # longer turns, so that the search's first one keeps the ratio
            self._turn_steps = int(FIRST_TURN_STEPS / self._step_ratio)
        self._build_table = build_table
        self._answers: dict[tuple, None] = {}
        self._advance_search: Callable[[float], bool] | None = self._start_search
        self.has_interrupted_tables = False
        self._tabled_steps = self._heap_blocks = 0

    def _start_search(self, step_count: float) -> bool:
        variables = [~index for index in range(len(self._query.head.args))]
        target = ClauseTarget(self._query, Discipline.STRICT)
        search = self._build_table().start_search(
            target, variables, self._answers, self._limit or math.inf
        )
        self._advance_search = search.advance
        return search.advance(max(step_count, FIRST_TURN_STEPS))

    def run(
        self, budget: ResourceBudget, solve_tabled: Callable[[], Sequence[tuple]]
    ) -> Sequence[tuple]:
        """Return the answers of the search or of `solve_tabled`, which may be left unfinished."""
        if self._limit and self._take_turn(SEARCH_HEAD_START):
            return list(self._answers)
        fact_count = budget.fact_count
        try:
            with budget.interleave(self._handle_tabled_steps):
                return solve_tabled()
        except _SearchFinished:
            pass
        except QueryError:  # the first answers may come before the goal that raised it
            budget.fact_count = fact_count
            if not (self._limit and self._take_turn(math.inf)):
                raise
        budget.fact_count, self.has_interrupted_tables = fact_count, True
        return list(self._answers)

    def _handle_tabled_steps(self, step_count: int) -> None:
        self._tabled_steps += step_count
        if self._tabled_steps < self._turn_steps or self._advance_search is None:
            return
        initial_blocks = sys.getallocatedblocks()
        search_steps, self._tabled_steps = math.ceil(self._step_ratio * self._tabled_steps), 0
        if self._take_turn(search_steps):
            raise _SearchFinished
        self._heap_blocks += sys.getallocatedblocks() - initial_blocks
        if self._heap_blocks > MAX_SEARCH_HEAP_BLOCKS and not self._limit:
            self._advance_search = None

    def _take_turn(self, step_count: float) -> bool:
        """Advance the search, and return whether it has ended. One that fails is abandoned."""
        try:
            return self._advance_search is not None and self._advance_search(step_count)
        except (QueryError, LimitError) as error:
            self._advance_search = None
            if self._limit and (not isinstance(error, LimitError) or step_count == math.inf):
                raise
            return False
