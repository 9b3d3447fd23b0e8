from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from symml.cli import options
lazy from symml.cli.actions.check import run_check


def check(
    file: Annotated[Path, Argument(metavar="FILE", help="A knowledge base or a model.")],
    data: options.EvaluationDataOption = None,
    target: options.TrueLabelsOption = None,
    write: Annotated[bool, Option("--write", help="Save the counts from --data in FILE.")] = False,
    evidence: options.EvidenceOption = None,
    strict: Annotated[bool, Option("--strict", help="List every note, and fail on any.")] = False,
    output_format: options.FormatOption = None,
    name: options.ModelNameOption = None,
    allow: options.AllowOption = None,
) -> int:
    """Find rules that cannot work as meant. The exit status is 1 if there is a warning."""
    return run_check(
        file, data=data, target=target, write=write, evidence=evidence, strict=strict,
        output_format=output_format, name=name, allow=allow,
    )  # fmt: skip
