"""Reporting of errors, notes and progress on standard error."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from symml.cli.progress_bar import format_progress, progress_display
from symml.cli.streams import print_diagnostic
from symml.progress import logger, use_progress_callback

FIRST_LOG_DELAY = 2  # seconds before the first progress line, if standard error is not a terminal
LOG_INTERVAL = 10  # seconds between progress lines
ERROR_STATUS = 2
OUT_OF_MEMORY = "out of memory\n    fix: use a smaller input or a simpler model"


def show_error(error: Exception | str) -> None:
    print_diagnostic(f"error: {error}")


class NoteHandler(logging.Handler):
    """Prints each distinct note once."""

    def __init__(self) -> None:
        super().__init__()
        self.printed_messages: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.printed_messages:
            self.printed_messages.add(message)
            print_diagnostic(f"note: {message}")


class ProgressLogger:
    """Prints progress every `LOG_INTERVAL` seconds, for output that is not a terminal."""

    def __init__(self) -> None:
        self.next_log_time = time.monotonic() + FIRST_LOG_DELAY

    def __call__(self, label: str, completed: float, total: float | None) -> None:
        if (
            completed
            and (total is None or completed < total)
            and time.monotonic() >= self.next_log_time
        ):
            print_diagnostic(f"{label}: {format_progress(completed, total)}")
            self.next_log_time = time.monotonic() + LOG_INTERVAL


@contextmanager
def report_diagnostics() -> Iterator[None]:
    """Show the notes and progress of one command, replacing any outer command's handlers."""
    previous_handlers, previous_level = logger.handlers, logger.level
    logger.handlers = [NoteHandler()]
    logger.setLevel(logging.INFO)
    try:
        with (
            progress_display.track_job(),
            use_progress_callback(
                progress_display if progress_display.is_enabled else ProgressLogger()
            ),
        ):
            yield
    finally:
        logger.handlers = previous_handlers
        logger.setLevel(previous_level)
