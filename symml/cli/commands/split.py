from pathlib import Path
from typing import Annotated

from typer import Option

from symml.cli import options
lazy from symml.cli.actions.split import run_split


def split(
    data: options.DataArgument,
    outputs: Annotated[
        list[Path],
        Option("-o", "--output", metavar="FILE", help="A file for each part; repeat it."),
    ],
    proportions: Annotated[
        str | None,
        Option("--shares", metavar="A,B,...", help="Relative sizes [default: 70,30 or 60,20,20]."),
    ] = None,
    target: options.TargetOption = None,
    group: options.GroupOption = None,
    time_split: options.TimeSplitOption = None,
    seed: options.SeedOption = 0,
) -> None:
    """Split rows into training, validation and test files, stratified by class."""
    run_split(
        data,
        outputs,
        proportions=proportions,
        target=target,
        group=group,
        time_split=time_split,
        seed=seed,
    )
