from pathlib import Path
from typing import Annotated

from typer import Argument

from symml.cli import options
lazy from symml.cli.actions.repl import run_repl


def repl(
    files: Annotated[
        list[Path] | None, Argument(metavar="FILE", help="Knowledge bases or models to load.")
    ] = None,
    allow: options.AllowOption = None,
) -> int:
    """Query, edit, classify and learn at a prompt, or from a pipe."""
    return run_repl(files, allow=allow)
