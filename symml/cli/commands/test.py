from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from symml.cli import options
lazy from symml.cli.actions.test import run_test


def test(
    files: Annotated[list[Path], Argument(metavar="FILE", help="The files of one knowledge base.")],
    strict: Annotated[
        bool, Option("--strict", help="Also fail if no test reaches some rule.")
    ] = False,
    output_format: options.FormatOption = None,
    allow: options.AllowOption = None,
) -> int:
    """Run a knowledge base's tests and constraints. The exit status is 1 if one fails."""
    return run_test(files, strict=strict, output_format=output_format, allow=allow)
