"""Parallel work: on threads, or through joblib in processes or on a Dask cluster.

`run_parallel` runs whole fits. `map_in_threads` and `map_slices` divide one computation on shared
arrays. A call and all those nested in it share one `_ThreadBudget`, so nested work uses only the
cores that are idle. Callers must compute the same result on any number of threads.
"""

import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from itertools import pairwise
from queue import SimpleQueue
from threading import Lock, Thread

lazy from joblib import Parallel, delayed, parallel_config
lazy from joblib.parallel import get_active_backend

from symml.blas_threads import disable_blas_threads
from symml.errors import ModelError
from symml.progress import suppress_notes_and_progress, track_progress

MAX_ATTEMPTS = 3
MAX_SEQUENTIAL_ROWS = 5000
MIN_PARALLEL_SECONDS = 0.5  # less remaining work than this does not offset importing joblib
MIN_STEPS_PER_THREAD = 500_000  # a step is about a nanosecond; starting a thread takes 100,000
MAX_THREADS_PER_COMPUTATION = 8  # more are limited by the GIL and by memory bandwidth


class _ThreadBudget:
    """How many threads may run at once, and how many more may start now."""

    def __init__(self, thread_count: int) -> None:
        self.thread_count, self.idle_count, self.lock = thread_count, thread_count - 1, Lock()

    def acquire(self, force: bool = False) -> bool:
        """Reserve a thread if one is idle or `force` is set, and return whether it is reserved."""
        with self.lock:
            is_acquired = force or self.idle_count > 0
            self.idle_count -= is_acquired
        return is_acquired

    def release(self) -> None:
        with self.lock:
            self.idle_count += 1


_active_budget: ContextVar[_ThreadBudget | None] = ContextVar("thread_budget", default=None)


@contextmanager
def limit_threads(thread_count: int) -> Iterator[None]:
    """Run the parallel work of a `with` block on at most `thread_count` threads."""
    with _active_budget.set(_ThreadBudget(thread_count)):
        yield


def _get_thread_limit(default: int) -> int:
    """Return the active budget's size, or else `OMP_NUM_THREADS`, or else `default`.

    joblib and Dask set that variable in their worker processes.
    """
    if budget := _active_budget.get():
        return budget.thread_count
    text = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(text), 1) if text.isdecimal() else default


def count_threads(step_count: int) -> int:
    """Return how many threads a computation of `step_count` array operations should use."""
    if step_count < 2 * MIN_STEPS_PER_THREAD:
        return 1
    limit = _get_thread_limit(os.process_cpu_count() or 1)
    return min(limit, MAX_THREADS_PER_COMPUTATION, step_count // MIN_STEPS_PER_THREAD)


def map_in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], step_count: int
) -> list[R]:
    """Return `function(item)` for each item, on threads if the total `step_count` justifies it.

    `function` may be a closure, and may write to disjoint parts of shared arrays. It gains only
    while it releases the GIL, as kernels and NumPy operations on large arrays do.
    """
    if (thread_count := count_threads(step_count)) == 1:
        return [*map(function, items)]
    results = dict(_iter_in_threads([partial(function, item) for item in items], thread_count))
    return [results[index] for index in range(len(results))]


def map_slices[R](function: Callable[[slice], R], length: int, step_count: int) -> list[R]:
    """Return `function(part)` for consecutive slices of `range(length)`, one for each thread."""
    slice_count = max(1, min(count_threads(step_count), length))
    bounds = [length * index // slice_count for index in range(slice_count + 1)]
    return map_in_threads(function, [slice(*pair) for pair in pairwise(bounds)], step_count)


def _iter_in_threads[T](
    jobs: Sequence[Callable[[], T]], thread_count: int
) -> Iterator[tuple[int, T]]:
    """Yield (index, result) as jobs complete, on this thread and up to `thread_count - 1` others.

    If jobs fail, the running ones finish, and the error of the lowest index is raised, as it would
    be on one thread.
    """
    errors: dict[int, BaseException] = {}
    for index, outcome in _ThreadGroup(jobs, thread_count).iter_outcomes():
        if error := outcome.exception():
            errors[index] = error
        else:
            yield index, outcome.result()
    if errors:
        raise errors[min(errors)]


class _ThreadGroup[T]:
    """The threads that take jobs from one queue, in order. The calling thread is one of them."""

    def __init__(self, jobs: Sequence[Callable[[], T]], thread_count: int) -> None:
        self.pending_jobs = deque(enumerate(jobs))
        self.outcomes: SimpleQueue[tuple[int, Future[T]] | None] = SimpleQueue()
        self.max_worker_count, self.worker_count = thread_count - 1, 0
        inherited_budget = _active_budget.get() if thread_count > 1 else None
        self.budget = inherited_budget or _ThreadBudget(thread_count)
        self.context = copy_context()
        self.context.run(_active_budget.set, self.budget)

    def iter_outcomes(self) -> Iterator[tuple[int, Future[T]]]:
        try:
            while self.pending_jobs:
                self._start_workers()
                self._run_next_job(Exception)  # KeyboardInterrupt does not wait for the workers
                while not self.outcomes.empty():
                    yield from self._receive_outcome()
        finally:
            self.pending_jobs.clear()
        self.budget.release()  # the remaining jobs may use this core for their nested work
        try:
            while self.worker_count:
                yield from self._receive_outcome()
        finally:
            self.budget.acquire(force=True)

    def _receive_outcome(self) -> Iterator[tuple[int, Future[T]]]:
        """Wait for a message, which is an outcome, or None from a worker that has exited."""
        if message := self.outcomes.get():
            yield message
        else:
            self.worker_count -= 1

    def _start_workers(self) -> None:
        max_count = min(self.max_worker_count, len(self.pending_jobs) - 1)
        while self.worker_count < max_count and self.budget.acquire():
            self.worker_count += 1
            Thread(target=self._run_worker, daemon=True).start()

    def _run_worker(self) -> None:
        while self.pending_jobs:
            self._run_next_job(BaseException)
        self.budget.release()
        self.outcomes.put(None)

    def _run_next_job(self, caught_type: type[BaseException]) -> None:
        """Run the next job. An error of `caught_type` is its outcome, and cancels pending jobs."""
        try:
            index, job = self.pending_jobs.popleft()
        except IndexError:  # another thread took the last job
            return
        outcome: Future[T] = Future()
        try:
            outcome.set_result(self.context.copy().run(job))
        except caught_type as error:
            self.pending_jobs.clear()
            outcome.set_exception(error)
        self.outcomes.put((index, outcome))


def run_parallel[T](
    jobs: Sequence[Callable[[], T]],
    label: str,
    n_jobs: int | None = None,
    row_count: int | None = None,
) -> list[T]:
    """Run `jobs` with a progress bar named `label`, and return their results in order.

    Jobs must be picklable, as partials of module-level functions are. If `n_jobs` is None,
    `row_count` is at most MAX_SEQUENTIAL_ROWS and Dask is not loaded, the jobs run sequentially
    until they prove slow.
    """
    is_small = (
        n_jobs is None
        and row_count
        and row_count <= MAX_SEQUENTIAL_ROWS
        and "distributed" not in sys.modules
    )
    completed = _iter_sequential_first(jobs) if is_small else iter_completed(jobs, n_jobs)
    results = dict(track_progress(completed, label, len(jobs)))
    return [results[index] for index in range(len(jobs))]


def _iter_sequential_first[T](jobs: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
    """Yield (index, result) sequentially, and switch to `iter_completed` if the jobs are slow.

    The first job's time is ignored, because it includes loading the compiled code.
    """
    for index, job in enumerate(jobs):
        start_time = time.process_time()
        result = _run_job(job)
        seconds = time.process_time() - start_time
        yield index, result
        if index and seconds * (len(jobs) - index - 1) > MIN_PARALLEL_SECONDS:
            for offset, result in iter_completed(jobs[index + 1 :]):
                yield index + 1 + offset, result
            return


def _run_job[T](job: Callable[[], T]) -> T:
    with suppress_notes_and_progress(), disable_blas_threads():
        return job()


def count_workers(n_jobs: int | None) -> int:
    """Return how many jobs `iter_completed` runs at once. Negative `n_jobs` are as in joblib."""
    if n_jobs == 0:
        raise ModelError(
            "the number of jobs cannot be 0",
            fix="set n_jobs or --jobs to a positive integer, or to -1 for all cores",
        )
    default = _get_thread_limit(-1) if _backend_uses_threads("threads") else -1
    return int(get_active_backend(prefer="threads")[0].effective_n_jobs(n_jobs or default))


def _backend_uses_threads(prefer: str) -> bool:
    return getattr(get_active_backend(prefer=prefer)[0], "uses_threads", False)


def iter_completed[T](
    jobs: Sequence[Callable[[], T]], n_jobs: int | None = None, prefer: str = "threads"
) -> Iterator[tuple[int, T]]:
    """Yield (index, result) for each job as it completes, without its notes and progress.

    `n_jobs=None` uses every core. A backend that the caller chose in `joblib.parallel_config`
    overrides `prefer`.
    """
    worker_count = count_workers(n_jobs)
    quiet_jobs = [partial(_run_job, job) for job in jobs]
    if _backend_uses_threads(prefer):
        return _iter_in_threads(quiet_jobs, worker_count)
    return _iter_in_processes(quiet_jobs, worker_count, prefer)


def _iter_in_processes[T](
    jobs: Sequence[Callable[[], T]], worker_count: int, prefer: str
) -> Iterator[tuple[int, T]]:
    """Yield (index, result) from joblib. Jobs that a cluster cancels get MAX_ATTEMPTS attempts."""
    pending_jobs = dict(enumerate(jobs))
    saturates_workers = len(jobs) >= worker_count
    for attempt in range(1, MAX_ATTEMPTS + 1):
        pool = Parallel(
            worker_count if len(pending_jobs) > 1 else 1,
            prefer=prefer,
            return_as="generator_unordered",
            max_nbytes=None,  # shared arrays are read-only, and numba would compile again for them
        )
        try:
            # The job is the function, not an argument: Dask cannot recover scattered arguments.
            tasks = [
                delayed(_IndexedJob(*job, saturates_workers))() for job in pending_jobs.items()
            ]
            for index, result in pool(tasks):
                del pending_jobs[index]
                yield index, result
            return
        except CancelledError:
            if attempt == MAX_ATTEMPTS:
                raise


class _IndexedJob[T]:
    """A picklable job that returns (index, result)."""

    def __init__(
        self, index: int, function: Callable[[], T], disables_nested_parallelism: bool
    ) -> None:
        self.index = index
        self.function = function
        self.disables_nested_parallelism = disables_nested_parallelism

    def __call__(self) -> tuple[int, T]:
        if not self.disables_nested_parallelism:
            return self.index, self.function()
        with parallel_config("sequential"), limit_threads(1):
            return self.index, self.function()
