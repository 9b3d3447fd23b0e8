from typing import Annotated

from typer import Option

from symml.cli import options
lazy from symml.cli.actions.stream import run_stream


def stream(
    data: options.DataArgument,
    spec: Annotated[
        str | None,
        options.make_spec_option("The learner [default: naive_bayes, or tree for regression]."),
    ] = None,
    target: options.TargetOption = None,
    step: Annotated[int, Option(metavar="N", min=1, help="Rows to test between updates.")] = 10,
    window: Annotated[
        int, Option(metavar="N", min=1, help="Recent rows used for refits and the recent score.")
    ] = 1000,
    on_mistake: Annotated[bool, Option("--on-mistake", help="Refit only after a mistake.")] = False,
    output: options.OutputOption = None,
    regression: options.RegressionOption = None,
    output_format: options.FormatOption = None,
) -> None:
    """Test on each row in turn, then learn from it; -o takes the curve as .csv, .json or .svg."""
    run_stream(
        data, spec=spec, target=target, step=step, window=window, on_mistake=on_mistake,
        output=output, regression=regression, output_format=output_format,
    )  # fmt: skip
