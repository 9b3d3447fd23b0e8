from pathlib import Path
from typing import Annotated

from typer import Option

from symml.cli import options
lazy from symml.cli.actions.prepare import run_prepare


def prepare(
    data: options.DataArgument,
    specs: Annotated[
        list[str] | None,
        options.make_spec_option(
            "A step, or a pipeline of steps; repeat it. A database needs none."
        ),
    ] = None,
    target: options.TargetOption = None,
    no_target: Annotated[bool, Option("--no-target", help="Prepare the last column too.")] = False,
    fit_on: Annotated[
        Path | None, Option(metavar="FILE", help="Fit the steps on this file, and keep every row.")
    ] = None,
    output: options.OutputOption = None,
    output_format: options.FormatOption = None,
) -> None:
    """Run preparation steps alone, and write the table. The target passes through, last."""
    run_prepare(
        data, specs, target=target, no_target=no_target, fit_on=fit_on, output=output,
        output_format=output_format,
    )  # fmt: skip
