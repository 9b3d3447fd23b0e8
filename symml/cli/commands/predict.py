from typing import Annotated

from typer import Option

from symml.cli import options
lazy from symml.cli.actions.predict import run_predict


def predict(
    model: options.ModelArgument,
    data: options.DataArgument,
    output: options.OutputOption = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Copy this column, such as an id. May be repeated."),
    ] = None,
    reason: Annotated[bool, Option("--reason", help="Add the reasons in words.")] = False,
    probabilities: options.ProbabilitiesOption = False,
    target: Annotated[
        str | None,
        Option(metavar="COLUMN", help="A network's variable, or a database's table.column."),
    ] = None,
    output_format: options.FormatOption = None,
    name: options.ModelNameOption = None,
    allow: options.AllowOption = None,
) -> None:
    """Give each row's prediction, the rule that decided it, and the confidence."""
    run_predict(
        model, data, output=output, keep=keep, reason=reason, probabilities=probabilities,
        target=target, output_format=output_format, name=name, allow=allow,
    )  # fmt: skip
