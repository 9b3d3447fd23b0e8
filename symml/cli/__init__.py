"""The `symml` command and the REPL: a thin layer, and the only code that prints.

Each module of `commands` declares one command's arguments in a function with the module's name,
and passes them to the module of the same name in `actions`. Imports are lazy, so a command loads
only what it uses, and `main` is running early enough to catch Ctrl-C during start-up.
"""

import gc
import os
import sys
lazy import io
lazy from typing import Literal

lazy from symml.cli.app import parse_command_line
lazy from symml.cli.diagnostics import ERROR_STATUS, OUT_OF_MEMORY, report_diagnostics, show_error
lazy from symml.cli.progress_bar import progress_display
lazy from symml.errors import SymmlError

INTERRUPTED_STATUS = 130


def run(args: list[str]) -> int:
    """Run one command and return its exit status, which is 2 for bad input."""
    invocation = parse_command_line(args)
    if isinstance(invocation, int):
        return invocation
    try:
        with report_diagnostics():
            return invocation.run_command()
    except SymmlError as error:
        show_error(error)
    except MemoryError:
        show_error(OUT_OF_MEMORY)
    return ERROR_STATUS


def main() -> None:
    """Run the console script. Garbage collection is deferred, because it slows short runs."""
    gc.set_threshold(200_000, 50, 100)
    try:
        _prepare_streams()
        exit_status = run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        exit_status = INTERRUPTED_STATUS
    except BrokenPipeError:  # the reader, such as `head`, closed the pipe
        exit_status = 0
        _discard_pending_output()
    except OSError as error:
        exit_status = ERROR_STATUS
        _discard_pending_output()
        show_error(error)
    gc.freeze()
    sys.exit(exit_status)


def _prepare_streams() -> None:
    """Replace the streams that were closed before the start, and enable progress on a terminal."""
    sys.stdin = sys.stdin or _open_null_device("r")
    sys.stdout = sys.stdout or _open_null_device("w")
    sys.stderr = sys.stderr or _open_null_device("w")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    is_data_typed = "-" in sys.argv and sys.stdin.isatty()
    if sys.stderr.isatty() and not is_data_typed:
        progress_display.enable()


def _open_null_device(mode: Literal["r", "w"]) -> io.TextIOWrapper:
    return os.fdopen(os.open(os.devnull, os.O_RDWR), mode)


def _discard_pending_output() -> None:
    """Redirect standard output to the null device, so that Python's flush at exit cannot fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
