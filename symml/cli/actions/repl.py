"""The implementation of `symml repl`."""

import sys
from pathlib import Path

lazy from symml.cli.progress_bar import progress_display
lazy from symml.cli.repl.session import Workspace
lazy from symml.cli.repl.shell import Shell
lazy from symml.cli.repl.terminal import run_prompt_loop
lazy from symml.files import STANDARD_STREAM, read_lines


def run_repl(files: list[Path] | None, *, allow: list[Path] | None) -> int:
    """Run `symml repl`, and return its exit status."""
    shell = Shell(Workspace(allow or ()), sys.stdin.isatty() and sys.stdout.isatty())
    if files:
        with shell.report_errors():
            shell.open_files(files)
            shell.report_constraints()
    with progress_display.track_job(is_running=False):
        if shell.is_interactive:
            run_prompt_loop(shell)
        else:
            shell.run(read_lines(STANDARD_STREAM))
    return 0 if shell.is_interactive else shell.exit_status
