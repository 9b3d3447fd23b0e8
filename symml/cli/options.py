"""Arguments and options that several commands share."""

import math
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option
from typer.models import OptionInfo

from symml.errors import DataError
from symml.read_options import parse_data_path
from symml.review.exports.registry import EXPORTERS
lazy from symml.learners.registry import SPECS

MINING_REPORTS = {  # the export format for each suffix: the reports, and the graph of the rules
    suffix: exporter.name
    for exporter in EXPORTERS
    if exporter.is_report or exporter.name == "dot"
    for suffix in exporter.suffixes
}
MINING_SUFFIXES = (".kb", ".csv", ".json", ".txt", *MINING_REPORTS)


class OutputFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


class Engine(StrEnum):
    FORWARD = "forward"
    BACKWARD = "backward"


class CurveAxis(StrEnum):
    ROWS = "rows"
    LABELS = "label-noise"
    CELLS = "cell-noise"


class MiningListing(StrEnum):
    ITEMSETS = "itemsets"
    RULES = "rules"
    ANOMALIES = "anomalies"


class EvidenceSource(StrEnum):
    TRAINING = "training"
    HELD_OUT = "held-out"

    @property
    def symbol(self) -> str:
        return self.value.replace("-", "_")


def make_spec_option(help_text: str) -> OptionInfo:
    """Return the `--with` option, with shell completion of learner names."""
    return Option("--with", metavar="SPEC", help=help_text, autocompletion=lambda: list(SPECS))


def parse_numbers(option: str, text: str) -> list[float]:
    """Parse `text` as comma-separated numbers or percentages. Errors name `option`.

    >>> parse_numbers("--at", "5, 10%")
    [5.0, 0.1]
    """
    with suppress(ValueError):
        parts = map(str.strip, text.split(","))
        values = [float(part[:-1]) / 100 if part.endswith("%") else float(part) for part in parts]
        if all(map(math.isfinite, values)):
            return values
    raise DataError(f"{option} must be finite numbers, got {text}", fix="separate them with commas")


DataArgument = Annotated[
    list[Path],
    Argument(
        metavar="DATA", parser=parse_data_path, help="Data files, a database, or - for a pipe."
    ),
]
ModelArgument = Annotated[Path, Argument(metavar="MODEL", help="A saved or hand-written model.")]
TargetOption = Annotated[
    str | None, Option("--target", metavar="COLUMN", help="What to predict [default: last column].")
]
OutputOption = Annotated[
    Path | None, Option("-o", "--output", metavar="FILE", help="Write to this file.")
]
SvgOutputOption = Annotated[
    Path | None, Option("-o", "--output", metavar="FILE", help="Save the plot as SVG.")
]
KeysOption = Annotated[
    list[str] | None,
    Option("--key", metavar="LINK", help="Link tables, as in cars.tid=trains.id. May be repeated."),
]
FormatOption = Annotated[
    OutputFormat | None, Option("--format", case_sensitive=False, help="The output format.")
]
ProbabilitiesOption = Annotated[
    bool, Option("--probabilities", help="Add a probability_CLASS output for each class.")
]
ModelNameOption = Annotated[
    str | None, Option("--name", metavar="NAME", help="Which model, if the file has several.")
]
AllowOption = Annotated[
    list[Path] | None,
    Option("--allow", metavar="DIRECTORY", help="Let .kb files also read from this directory."),
]
RegressionOption = Annotated[
    bool | None,
    Option("--regress/--classify", help="Numeric or class target [default: inferred from data]."),
]
SpecsOption = Annotated[
    list[str] | None, make_spec_option("A learner; repeat it [default: a set that suits the data].")
]
MeasureOption = Annotated[
    str | None,
    Option(
        "--measure", metavar="NAME", help="Such as accuracy, f1, macro_f1, roc_auc, rmse or r2."
    ),
]
PositiveClassOption = Annotated[
    str | None,
    Option(metavar="CLASS", help="The class for precision, recall or F [default: rarer of two]."),
]
GroupOption = Annotated[
    str | None, Option(metavar="COLUMN", help="Keep rows with one value of this column together.")
]
TimeSplitOption = Annotated[
    str | None, Option(metavar="COLUMN", help="Train on earlier dates, and test on later ones.")
]
JobsOption = Annotated[
    int | None, Option(metavar="N", min=1, help="Parallel fits [default: number of cores].")
]
DaskClusterOption = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")
]
SeedOption = Annotated[int, Option(metavar="N", min=0, help="The random seed.")]
EvaluationDataOption = Annotated[
    list[Path] | None,
    Option(
        "--data",
        metavar="DATA",
        parser=parse_data_path,
        help="Evaluate the rules on this file. May be repeated.",
    ),
]
TrueLabelsOption = Annotated[
    str | None,
    Option("--target", metavar="COLUMN", help="The true values [default: the model's target]."),
]
EvidenceOption = Annotated[
    EvidenceSource | None,
    Option(
        "--evidence",
        case_sensitive=False,
        help="The role of --data [default: inferred from the stored counts].",
    ),
]
