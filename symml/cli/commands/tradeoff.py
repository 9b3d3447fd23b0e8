from typing import Annotated

from typer import Option

from symml.cli import options
lazy from symml.cli.actions.tradeoff import run_tradeoff


def tradeoff(
    data: options.DataArgument,
    target: options.TargetOption = None,
    spec: Annotated[
        str | None, options.make_spec_option("A rule list or a scorecard, and its parameters.")
    ] = None,
    cv: Annotated[int, Option(metavar="K", min=2, help="Folds of cross-validation.")] = 5,
    output: options.SvgOutputOption = None,
    regression: options.RegressionOption = None,
    output_format: options.FormatOption = None,
) -> None:
    """Show how a rule list's accuracy, or a scorecard's AUC, grows with its size."""
    run_tradeoff(
        data, target=target, spec=spec, cv=cv, output=output, regression=regression,
        output_format=output_format,
    )  # fmt: skip
