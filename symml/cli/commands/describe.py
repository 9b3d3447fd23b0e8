from typing import Annotated

from typer import Option

from symml.cli import options
lazy from symml.cli.actions.describe import run_describe


def describe(
    data: options.DataArgument,
    target: options.TargetOption = None,
    no_target: Annotated[bool, Option("--no-target", help="The data has no target.")] = False,
    output_format: options.FormatOption = None,
) -> None:
    """Show a table's columns and classes, or a database's keys and times, and likely leaks."""
    run_describe(data, target=target, no_target=no_target, output_format=output_format)
