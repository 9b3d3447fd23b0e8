"""The progress display that a terminal shows while a job prints nothing.

A thread refreshes it, so it moves while numba compiles, a kernel runs or polars reads. rich is
imported only after half of `DISPLAY_DELAY`, so a short command does not wait for it.
"""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

lazy from rich.console import Console
lazy from rich.progress import (
    BarColumn,
    Progress,
    SpinnerColumn,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
)

DISPLAY_DELAY = 1.0  # seconds without output before progress is shown
REFRESH_INTERVAL = 0.1  # seconds
IMPORT_SWITCH_INTERVAL = 1e-5  # seconds; see `_import_rich`
BAR_WIDTH = 24
DEFAULT_LABEL = "working"

type Tasks = dict[str, tuple[float, float | None]]
"""Each running task's `(completed, total)`, by label. `total` is None if it is unknown."""


class ProgressBar:
    """Shows the running tasks on standard error. All output must go through `suspend`."""

    def __init__(self) -> None:
        self.is_enabled = False
        self._lock = threading.RLock()  # held by whichever thread writes to the terminal
        self._tasks: Tasks = {}
        self._start_time: float | None = None  # None while symml waits for the user
        self._last_output_time = 0.0
        self._is_line_unfinished = False
        self._display: Progress | None = None
        self._task_ids: dict[str, TaskID] = {}

    @property
    def is_visible(self) -> bool:
        return self._display is not None

    def enable(self) -> None:
        """Start the thread that refreshes the display. Standard error must be a terminal."""
        self.is_enabled = True
        threading.Thread(target=self._run_refresh_loop, daemon=True).start()

    def __call__(self, label: str, completed: float, total: float | None) -> None:
        if total is not None and completed >= total:
            self._tasks.pop(label, None)
        else:
            self._tasks[label] = completed, total

    @contextmanager
    def track_job(self, is_running: bool = True) -> Iterator[None]:
        """Time a job or, if not `is_running`, show nothing while the user types."""
        outer_job = self._start_time, self._tasks
        self._set_job((self._start_time or time.monotonic()) if is_running else None, {})
        try:
            yield
        finally:
            self._set_job(*outer_job)

    @contextmanager
    def suspend(self, ends_line: bool = True) -> Iterator[None]:
        """Erase the display for a block that writes, and until the line that it writes ends."""
        with self._lock:
            self._erase_display()
            yield
            self._last_output_time = time.monotonic()
            self._is_line_unfinished = not ends_line

    def _set_job(self, start_time: float | None, tasks: Tasks) -> None:
        with self._lock:
            self._start_time, self._tasks = start_time, tasks
            self._is_line_unfinished = False
            self._erase_display()

    def _erase_display(self) -> None:
        display, self._display, self._task_ids = self._display, None, {}
        if display is not None:
            with suppress(OSError):  # the terminal may have been closed
                display.stop()

    def _is_due(self, delay: float) -> bool:
        if self._start_time is None or self._is_line_unfinished:
            return False
        return time.monotonic() - max(self._start_time, self._last_output_time) >= delay

    def _run_refresh_loop(self) -> None:
        while not self._is_due(DISPLAY_DELAY / 2):  # import rich before the display is due
            time.sleep(REFRESH_INTERVAL)
        _import_rich()
        while True:
            with self._lock, suppress(OSError):
                if self._is_due(DISPLAY_DELAY):
                    self._refresh_display()
            time.sleep(REFRESH_INTERVAL)

    def _refresh_display(self) -> None:
        display = self._display or _create_display()
        tasks = self._tasks.copy() or {DEFAULT_LABEL: (0, None)}
        for label in self._task_ids.keys() - tasks.keys():
            display.remove_task(self._task_ids.pop(label))
        for label, (completed, total) in tasks.items():
            progress = format_progress(completed, total) if completed or total else ""
            if label not in self._task_ids:
                self._task_ids[label] = display.add_task(label, total=total, progress=progress)
            display.update(
                self._task_ids[label], completed=completed, total=total, progress=progress
            )
        for task in display.tasks:
            task.start_time = self._start_time  # every row shows the time of the whole job
        if self._display is None:
            display.start()
            display.console.show_cursor()  # or it would stay hidden after Ctrl-Z or a kill
            self._display = display
        display.refresh()


def format_progress(completed: float, total: float | None) -> str:
    return f"{completed / total:.0%}" if total else f"{completed:,.0f}"


def _import_rich() -> None:
    """Import rich quickly while the main thread is busy.

    An import releases the GIL at each system call, and then waits for one switch interval. With
    the default of 5 ms, that adds up to seconds.
    """
    previous_interval = sys.getswitchinterval()
    sys.setswitchinterval(IMPORT_SWITCH_INTERVAL)
    try:
        import_module("rich.progress")
    finally:
        sys.setswitchinterval(previous_interval)


def _create_display() -> Progress:
    console = Console(stderr=True)
    return Progress(
        SpinnerColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(BAR_WIDTH),
        TextColumn("{task.fields[progress]}", markup=False),
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
        disable=not console.is_interactive,
    )


progress_display = ProgressBar()
