from typing import Annotated

from typer import Option

from symml.cli import options
lazy from symml.cli.actions.curve import run_curve


def curve(
    data: options.DataArgument,
    specs: options.SpecsOption = None,
    target: options.TargetOption = None,
    vary: Annotated[
        options.CurveAxis, Option(case_sensitive=False, help="What changes in the training sets.")
    ] = options.CurveAxis.ROWS,
    at: Annotated[
        str | None, Option(metavar="A,B,...", help="The training sizes, or the noise fractions.")
    ] = None,
    repeats: Annotated[int, Option(metavar="N", min=1, help="Random splits for each point.")] = 5,
    group: options.GroupOption = None,
    measure: options.MeasureOption = None,
    positive: options.PositiveClassOption = None,
    output: options.OutputOption = None,
    regression: options.RegressionOption = None,
    jobs: options.JobsOption = None,
    cluster: options.DaskClusterOption = None,
    seed: options.SeedOption = 0,
    output_format: options.FormatOption = None,
) -> None:
    """Show how scores change with more training rows, or with noise; -o takes .svg too."""
    run_curve(
        data, specs=specs, target=target, vary=vary, at=at, repeats=repeats, group=group,
        measure=measure, positive=positive, output=output, regression=regression, jobs=jobs,
        cluster=cluster, seed=seed, output_format=output_format,
    )  # fmt: skip
