from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from symml.cli import options
lazy from symml.cli.actions.diff import run_diff


def diff(
    old: Annotated[Path, Argument(metavar="OLD", help="A model or a knowledge base.")],
    new: Annotated[Path, Argument(metavar="NEW", help="The one to compare it with.")],
    data: options.EvaluationDataOption = None,
    target: options.TrueLabelsOption = None,
    exit_code: Annotated[
        bool, Option("--exit-code", help="Exit with 1 unless the two are proved equivalent.")
    ] = False,
    output_format: options.FormatOption = None,
    name: options.ModelNameOption = None,
    allow: options.AllowOption = None,
) -> int:
    """Compare two models: their rules, a case on which they differ, and their scores."""
    return run_diff(
        old, new, data=data, target=target, exit_code=exit_code, output_format=output_format,
        name=name, allow=allow,
    )  # fmt: skip
