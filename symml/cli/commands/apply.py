from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from symml.cli import options
lazy from symml.cli.actions.apply import run_apply


def apply(
    model: Annotated[
        Path, Argument(metavar="MODEL", help="The file that the workbook was exported from.")
    ],
    workbook: Annotated[Path, Argument(metavar="REVIEW.xlsx", help="The reviewed workbook.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="NEW", help="Save the edited model, as a .kb file."),
    ] = None,
    data: options.EvaluationDataOption = None,
    target: options.TrueLabelsOption = None,
    name: options.ModelNameOption = None,
    allow: options.AllowOption = None,
) -> None:
    """Read a reviewer's workbook back into a model, and show what changed."""
    run_apply(model, workbook, output=output, data=data, target=target, name=name, allow=allow)
