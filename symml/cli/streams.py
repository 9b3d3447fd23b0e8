"""Writing to standard output and standard error. The command line prints in no other way."""

import sys
from typing import TextIO

from symml.cli.progress_bar import progress_display
from symml.errors import escape_control_characters


def write_stream(stream: TextIO, text: str) -> None:
    """Write `text`, erasing any progress display first. A terminal gets no control characters."""
    is_terminal = stream.isatty()
    if is_terminal:
        text = escape_control_characters(text)
    if text and progress_display.is_enabled and (is_terminal or not stream.seekable()):
        with progress_display.suspend(text.endswith("\n")):  # a pipe may end at the terminal too
            stream.write(text)
            stream.flush()
    else:
        stream.write(text)


def print_result(result: object) -> None:
    """Write `result` and a newline to standard output."""
    write_stream(sys.stdout, f"{result}\n")


def print_diagnostic(message: object) -> None:
    """Write `message` and a newline to standard error."""
    write_stream(sys.stderr, f"{message}\n")
