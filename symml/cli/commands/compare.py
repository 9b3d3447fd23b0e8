from pathlib import Path
from typing import Annotated

from typer import Option

from symml.cli import options
lazy from symml.cli.actions.compare import run_compare


def compare(
    data: options.DataArgument,
    specs: options.SpecsOption = None,
    target: options.TargetOption = None,
    cv: Annotated[
        str, Option(metavar="K", help="A fold count, a holdout fraction such as 0.3, or loo.")
    ] = "10",
    repeats: Annotated[int, Option(metavar="N", min=1, help="Repetitions, with new splits.")] = 1,
    group: options.GroupOption = None,
    time_split: options.TimeSplitOption = None,
    test: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Test on this data instead of using --cv.")
    ] = None,
    measure: options.MeasureOption = None,
    positive: options.PositiveClassOption = None,
    significance: Annotated[
        str, Option(metavar="TEST", help="t, nadeau_bengio, plain_t, wilcoxon or ks.")
    ] = "t",
    outputs: Annotated[
        list[Path] | None,
        Option(
            "-o", "--output", metavar="FILE", help="Also write .csv, .json or .html; repeat it."
        ),
    ] = None,
    curves: Annotated[bool, Option(help="Put learning curves in the HTML report.")] = True,
    regression: options.RegressionOption = None,
    jobs: options.JobsOption = None,
    cluster: options.DaskClusterOption = None,
    seed: options.SeedOption = 0,
    output_format: options.FormatOption = None,
) -> None:
    """Compare learners on one data set or several, and say which to use."""
    run_compare(
        data, specs=specs, target=target, cv=cv, repeats=repeats, group=group, test=test,
        measure=measure, positive=positive, significance=significance, outputs=outputs,
        curves=curves, regression=regression, jobs=jobs, cluster=cluster, seed=seed,
        time_split=time_split, output_format=output_format,
    )  # fmt: skip
