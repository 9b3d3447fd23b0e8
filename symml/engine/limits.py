"""Resource limits for one query, and the budget that enforces them."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, replace
from time import monotonic

from symml.engine.internal_names import QUERY, format_public_indicator
from symml.errors import LimitError, QueryError
from symml.logic.clauses import Clause
from symml.progress import report_progress

TABLED_COST = 5
"""How many facts a tabled answer or computed value counts as: Python objects use more memory."""
COMPOUND_COST = 4 * TABLED_COST
SUSPENSION_COST = 2 * TABLED_COST
"""How many facts a goal counts as while it waits for a table."""
COLUMNS_PER_FACT = 4
"""A row of more columns counts as several facts."""
CHECK_INTERVAL = 2000
"""How many evaluation steps run between checks of the limits."""
CHUNK_SIZE = 256
"""How many rows a Python loop handles between checks, where one row may be slow."""
HEAP_CHECK_SECONDS = 0.02
FACTS_PER_HEAP_BLOCK = 2
MIN_HEAP_BLOCKS = 500_000
"""The heap may grow by this many objects under any limit, since loading code also uses it."""
PROGRESS_LABEL = "deriving"
PROGRESS_DELAY_SECONDS = 0.5
"""A query reports progress only after running this long."""


@dataclass(frozen=True, slots=True)
class Limits:
    """Resource limits for one query. Exceeding one raises LimitError, with no partial result.

    Parameters
    ----------
    facts : int, default=30_000_000
        Maximum number of derived facts. Tabled answers, computed values and wide rows count as
        several facts each.
    depth : int, default=10_000
        Maximum nesting depth of a term. The length of a list does not count.
    rounds : int, default=250_000
        Maximum number of rounds of a recursion that computes new values.
    seconds : float, default=600.0
        Timeout, in seconds of wall-clock time.

    Raises
    ------
    QueryError
        If a limit is not a positive number.

    Examples
    --------
    >>> from symml import KnowledgeBase
    >>> KnowledgeBase.parse("p(a).", Limits(seconds=5)).limits.seconds
    5
    """

    facts: int = 30_000_000
    depth: int = 10_000
    rounds: int = 250_000
    seconds: float = 600.0

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not isinstance(value, int | float) or not value > 0:
                raise QueryError(f"the limit on {name} must be a positive number, got {value!r}")


class StepLimitExceeded(Exception):
    """Backward chaining exceeded `remaining_steps`; the caller falls back to forward chaining."""


@dataclass(init=False, repr=False, eq=False, slots=True)
class ResourceBudget:
    """The resources used by the current query.

    Inner loops decrement `steps_until_check`, and call `check_usage` when it runs out.
    """

    limits: Limits
    start_time: float
    is_reporting_progress: bool
    fact_count: int
    steps_until_check: int
    remaining_steps: float
    clause: Clause | None
    next_heap_check: float
    initial_heap_blocks: int
    step_callback: Callable[[int], None] | None

    def __init__(self, limits: Limits) -> None:
        self.reset(limits)

    def reset(self, limits: Limits) -> None:
        self.limits = limits
        self.start_time = monotonic()
        self.is_reporting_progress = False
        self.fact_count = 0
        self.steps_until_check = CHECK_INTERVAL
        self.remaining_steps = math.inf
        self.clause = None
        self.next_heap_check = math.inf
        self.initial_heap_blocks = 0
        self.step_callback = None

    @contextmanager
    def interleave(self, callback: Callable[[int], None] | None) -> Iterator[None]:
        """Within the context, pass `callback` the number of steps at each `check_usage`."""
        outer_callback, self.step_callback = self.step_callback, callback
        try:
            yield
        finally:
            self.step_callback = outer_callback

    @contextmanager
    def tighten_limits(self, facts: int, rounds: int) -> Iterator[None]:
        """Within the context, allow at most `facts` more facts and `rounds` rounds."""
        limits, fact_count = self.limits, self.fact_count
        self.limits = replace(
            limits, facts=min(limits.facts, fact_count + facts), rounds=min(limits.rounds, rounds)
        )
        try:
            yield
        finally:
            self.limits, self.fact_count = limits, fact_count

    def watch_heap(self) -> None:
        """Count the growth of Python's heap as facts, for a search that backtracking can shrink."""
        if self.next_heap_check == math.inf:
            self.next_heap_check = HEAP_CHECK_SECONDS

    def _check_heap(self, seconds: float) -> None:
        self.next_heap_check = seconds + HEAP_CHECK_SECONDS
        block_count = sys.getallocatedblocks()
        self.initial_heap_blocks = self.initial_heap_blocks or block_count
        max_growth = max(self.limits.facts // FACTS_PER_HEAP_BLOCK, MIN_HEAP_BLOCKS)
        if block_count - self.initial_heap_blocks > max_growth:
            raise self.build_limit_error("facts", self.clause)

    def check_usage(self, clause: Clause | None) -> None:
        """Raise if the step, fact or time limit is exceeded, attributing the error to `clause`."""
        step_count = CHECK_INTERVAL - self.steps_until_check
        self.remaining_steps -= step_count
        self.steps_until_check = CHECK_INTERVAL
        if self.remaining_steps < 0:
            raise StepLimitExceeded
        self.clause = clause
        self.enforce_limits()
        if callback := self.step_callback:
            with self.interleave(None):
                callback(step_count)

    def enforce_limits(self) -> None:
        """Raise LimitError for `self.clause` if the fact or time limit is exceeded."""
        if self.fact_count > self.limits.facts:
            raise self.build_limit_error("facts", self.clause)
        if (seconds := monotonic() - self.start_time) > self.limits.seconds:
            raise self.build_limit_error("seconds", self.clause)
        if seconds > self.next_heap_check:
            self._check_heap(seconds)
        if seconds > PROGRESS_DELAY_SECONDS:
            self.is_reporting_progress = True
            report_progress(PROGRESS_LABEL, self.fact_count, None)

    def record_value_invention(self, round_number: int, clause: Clause) -> None:
        """Charge one step, new or repeated, of a backward recursion that may not terminate."""
        self.fact_count += 3 * TABLED_COST
        if round_number > self.limits.rounds:
            raise self.build_limit_error("rounds", clause)

    def build_limit_error(self, limit_name: str, clause: Clause | None) -> LimitError:
        """Return the error for exceeding the `Limits` field `limit_name` in `clause`."""
        limits = self.limits
        description = {
            "facts": f"{limits.facts:,} derived facts",
            "depth": f"{limits.depth:,} on the depth of a term",
            "rounds": f"{limits.rounds:,} rounds of computing new values",
            "seconds": f"{limits.seconds:g} seconds",
        }[limit_name]
        return LimitError(
            f"{describe_clause(clause)} reached the limit of {description}",
            clause.span if clause else None,
            f"add a condition that makes it stop, or raise the `{limit_name}` limit",
        )


ACTIVE_BUDGET = ContextVar[ResourceBudget | None]("active_budget", default=None)
"""The budget of this thread's current query. It is None while facts are loaded."""


def check_limits() -> None:
    """Enforce the active budget, if there is one, from a loop or a sort that has no clause."""
    if budget := ACTIVE_BUDGET.get():
        budget.enforce_limits()


def compute_row_cost(column_count: int) -> int:
    """Return how many facts one derived row counts as."""
    return max(1, -(-column_count // COLUMNS_PER_FACT))


def describe_clause(clause: Clause | None) -> str:
    """Return the phrase for `clause` in an error message, such as "the rule for path/2"."""
    if clause is None or clause.head.name == QUERY:
        return "the query"
    clause_type = "rule" if clause.body else "clause"
    return f"the {clause_type} for {format_public_indicator(clause.head.predicate)}"
