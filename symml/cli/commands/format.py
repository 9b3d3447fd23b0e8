from pathlib import Path
from typing import Annotated

from typer import Argument, Option

lazy from symml.cli.actions.format import run_format


def format(
    files: Annotated[
        list[Path], Argument(metavar="FILE", help="Knowledge bases or models; - is standard input.")
    ],
    check: Annotated[
        bool, Option("--check", help="Change nothing, and exit with 1 if a file would change.")
    ] = False,
) -> int:
    """Rewrite files in the standard layout, with the same meaning and comments."""
    return run_format(files, check=check)
