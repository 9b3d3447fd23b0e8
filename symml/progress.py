"""Notes and progress reporting for library code, which never prints.

Notes go to the `symml` logger. Progress goes to the callback set by `use_progress_callback`.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar

from symml.errors import escape_control_characters

type ProgressCallback = Callable[[str, float, float | None], None]
"""Receives `(label, completed, total)`. `total` may be None; it equals `completed` at the end."""

logger = logging.getLogger("symml")
_progress_callback: ContextVar[ProgressCallback | None] = ContextVar("progress", default=None)
_is_quiet: ContextVar[bool] = ContextVar("is_quiet", default=False)


def log_note(message: str) -> None:
    """Log `message`, which describes an automatic decision, as a warning."""
    if not _is_quiet.get():
        logger.warning(escape_control_characters(message))


def report_progress(label: str, completed: float, total: float | None) -> None:
    """Call the active progress callback, if there is one."""
    if callback := _progress_callback.get():
        callback(escape_control_characters(label), completed, total)


def track_progress[T](items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Yield `items`, and report progress under `label` before each one."""
    total = len(items) if isinstance(items, Sized) else total
    try:
        for completed, item in enumerate(items):
            report_progress(label, completed, total)
            yield item
    finally:
        report_progress(label, 1, 1)


@contextmanager
def use_progress_callback(callback: ProgressCallback | None) -> Iterator[None]:
    """Send all progress reported inside the `with` block to `callback`."""
    with _progress_callback.set(callback):
        yield


@contextmanager
def suppress_notes_and_progress() -> Iterator[None]:
    """Suppress the notes and progress of a subtask, such as one fold or ensemble member."""
    with _is_quiet.set(True), use_progress_callback(None):
        yield
