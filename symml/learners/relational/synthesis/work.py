"""The work budget of program synthesis, which makes its result independent of the clock."""

from dataclasses import dataclass

from symml.learners.relational.deadline import Deadline

CHECK_INTERVAL = 10_000  # the work between two checks of the limits
MAX_TIME_FRACTION = 0.7  # of `time_limit`; the search for rules gets the remainder


class BudgetExhausted(Exception):
    """The work limit or the time limit was reached."""


@dataclass(slots=True)
class WorkBudget:
    """Counts work, in units of about a microsecond."""

    limit: float
    deadline: Deadline
    spent: int = 0
    next_check: int = 0

    def charge_units(self, work: int) -> None:
        """Add `work`, and raise BudgetExhausted if a limit is reached."""
        self.spent += work
        if self.spent >= self.next_check:
            self.next_check = self.spent + CHECK_INTERVAL
            is_expired = self.deadline.check_expired(self.spent / self.limit, MAX_TIME_FRACTION)
            if is_expired or self.spent > self.limit:
                raise BudgetExhausted
