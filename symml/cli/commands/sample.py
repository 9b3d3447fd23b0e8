from pathlib import Path
from typing import Annotated

from typer import Option

from symml.cli import options
lazy from symml.cli.actions.sample import run_sample


def _make_fraction_option(subject: str) -> object:
    return Option(metavar="FRACTION", min=0, max=1, help=f"The fraction of {subject}.")


def sample(
    model: options.ModelArgument,
    n: Annotated[int, Option("-n", metavar="N", help="Rows, or for an HMM sequences.")] = 100,
    noise: Annotated[float, _make_fraction_option("classes or states that are changed")] = 0,
    cell_noise: Annotated[float, _make_fraction_option("other cells that are changed")] = 0,
    missing: Annotated[float, _make_fraction_option("other cells that are made missing")] = 0,
    like: Annotated[
        Path | None, Option(metavar="DATA", help="Draw a classifier's columns from this table's.")
    ] = None,
    length: Annotated[int, Option(metavar="N", help="Steps in each of an HMM's sequences.")] = 20,
    seed: options.SeedOption = 0,
    output: options.OutputOption = None,
    output_format: options.FormatOption = None,
    name: options.ModelNameOption = None,
    allow: options.AllowOption = None,
) -> None:
    """Generate synthetic examples from a classifier, naive Bayes, a network or an HMM."""
    run_sample(
        model, n=n, noise=noise, cell_noise=cell_noise, missing=missing, like=like, length=length,
        seed=seed, output=output, output_format=output_format, name=name, allow=allow,
    )  # fmt: skip
