from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from symml.cli import options
from symml.review.exports.registry import EXPORTERS
lazy from symml.cli.actions.export import run_export
lazy from symml.review.exports.sql_dialects import DIALECTS

FORMAT_NAMES = [exporter.name for exporter in EXPORTERS]
FORMATS_HELP = f"{', '.join(FORMAT_NAMES[:-1])} or {FORMAT_NAMES[-1]}."
DIALECT_HELP = "The database that SQL is written for: spark, mysql, tsql, bigquery or snowflake."


def _list_completions() -> list[tuple[str, str]]:
    return [(exporter.name, exporter.description) for exporter in EXPORTERS]


def export(
    model: options.ModelArgument,
    to: Annotated[
        str, Option(metavar="FORMAT", help=FORMATS_HELP, autocompletion=_list_completions)
    ],
    example_table: Annotated[
        Path | None,
        Argument(metavar="[FILE]", help="After --examples: the examples of a database in --data."),
    ] = None,
    output: options.OutputOption = None,
    data: options.EvaluationDataOption = None,
    target: options.TrueLabelsOption = None,
    evidence: options.EvidenceOption = None,
    examples: Annotated[
        bool, Option("--examples", help="Show the values of example rows in a report.")
    ] = False,
    table: Annotated[
        str | None, Option(metavar="NAME", help="The table that SQL reads [default: data].")
    ] = None,
    key: Annotated[
        str | None, Option(metavar="COLUMN", help="What `this` is in relations [default: id].")
    ] = None,
    prefix: Annotated[str, Option(metavar="TEXT", help="The prefix of SQL's added columns.")] = "",
    probabilities: options.ProbabilitiesOption = False,
    dialect: Annotated[
        str | None, Option(metavar="NAME", help=DIALECT_HELP, autocompletion=lambda: [*DIALECTS])
    ] = None,
    verify: Annotated[
        bool, Option("--verify", help="Run the export, and write it only if it agrees with symml.")
    ] = False,
    name: options.ModelNameOption = None,
    allow: options.AllowOption = None,
) -> int:
    """Write a model for people to review, or for another system to run."""
    return run_export(
        model, to, output=output, data=data, target=target, evidence=evidence, examples=examples,
        table=table, key=key, prefix=prefix, probabilities=probabilities, verify=verify,
        name=name, allow=allow,
        example_table=example_table, dialect=dialect,
    )  # fmt: skip
