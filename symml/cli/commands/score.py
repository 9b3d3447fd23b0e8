from typing import Annotated

from typer import Option

from symml.cli import options
lazy from symml.cli.actions.score import run_score


def score(
    model: options.ModelArgument,
    data: options.DataArgument,
    target: options.TrueLabelsOption = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Also score each group of this column.")
    ] = None,
    measures: Annotated[
        list[str] | None,
        Option("--measure", metavar="NAME", help="Add one, such as lift_at_5% or cost_5_to_1."),
    ] = None,
    positive: options.PositiveClassOption = None,
    output_format: options.FormatOption = None,
    name: options.ModelNameOption = None,
    allow: options.AllowOption = None,
) -> None:
    """Measure a model against labelled data."""
    run_score(
        model, data, target=target, by=by, measures=measures, positive=positive,
        output_format=output_format, name=name, allow=allow,
    )  # fmt: skip
