"""The learner's time limit, which also bounds each of its engine queries."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from time import monotonic

from symml.engine.limits import Limits
from symml.errors import LimitError
from symml.progress import report_progress

PROGRESS_LABEL = "learning rules"
MIN_ENGINE_SECONDS = 0.05  # the minimum timeout of a query, even after the deadline
MIN_PROGRESS_STEP = 0.01  # smaller advances are not reported
MAX_REPORTED_PROGRESS = 0.99  # since 1 would end the report before the search ends


@dataclass
class Deadline:
    """Tracks `time_limit`, in seconds, and reports progress.

    `reserved_seconds` is set aside for the final count of the examples that each rule decides.
    `has_timed_out` is true if the limit has affected the search in any way.
    """

    time_limit: float
    start_time: float = field(default_factory=monotonic)
    reserved_seconds: float = 0
    is_expired: bool = False
    has_timed_out: bool = False
    reported_progress: float = 0

    @property
    def elapsed_seconds(self) -> float:
        return monotonic() - self.start_time

    @property
    def remaining_seconds(self) -> float:
        return self.time_limit - self.elapsed_seconds

    def check_expired(self, work_fraction: float, max_time_fraction: float = 1) -> bool:
        """Report progress, and return whether `max_time_fraction` of the time is taken."""
        time_fraction = (self.elapsed_seconds + self.reserved_seconds) / self.time_limit
        self.is_expired = time_fraction > max_time_fraction
        self.has_timed_out |= self.is_expired
        progress = min(MAX_REPORTED_PROGRESS, max(work_fraction, time_fraction))
        if progress > self.reported_progress + MIN_PROGRESS_STEP:
            self.reported_progress = progress
            report_progress(PROGRESS_LABEL, progress, 1)
        return self.is_expired

    def reserve_time(self, seconds: float) -> None:
        """Reserve at least `seconds` for the final count, up to half of `time_limit`."""
        self.reserved_seconds = max(self.reserved_seconds, min(seconds, self.time_limit / 2))

    def call_engine[T](self, run_query: Callable[[Limits], T], limits: Limits) -> T:
        """Return `run_query(limits)`, limited to half the remaining time so that it can repeat."""
        start_seconds = self.elapsed_seconds
        timeout = min(limits.seconds, max(self.remaining_seconds / 2, MIN_ENGINE_SECONDS))
        try:
            result = run_query(replace(limits, seconds=timeout))
        except LimitError:
            self.has_timed_out |= self.elapsed_seconds - start_seconds >= timeout
            raise
        self.reserve_time(self.elapsed_seconds - start_seconds)
        return result
