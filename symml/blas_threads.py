"""Running BLAS on one thread while symml divides the work itself."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

lazy from threadpoolctl import ThreadpoolController


class _SharedLimit:
    """The limit applies to the whole process, so it lasts until the last of its users exits."""

    def __init__(self) -> None:
        self.lock = Lock()
        self.user_count = 0
        self.exit_stack = ExitStack()

    def acquire(self) -> None:
        with self.lock:
            if not self.user_count:
                self.exit_stack.enter_context(_find_libraries().limit(limits=1, user_api="blas"))
            self.user_count += 1

    def release(self) -> None:
        with self.lock:
            self.user_count -= 1
            if not self.user_count:
                self.exit_stack.close()


_shared_limit = _SharedLimit()


@cache
def _find_libraries() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def disable_blas_threads() -> Iterator[None]:
    """Run the matrix products of a `with` block on the calling thread.

    BLAS's own threads would compete with symml's, and their number changes the rounding of sums.
    """
    _shared_limit.acquire()
    try:
        yield
    finally:
        _shared_limit.release()
