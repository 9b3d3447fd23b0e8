"""The implementation of `symml describe`."""

from pathlib import Path
lazy from dataclasses import asdict

from symml.cli.options import OutputFormat
lazy from symml.cli.output import format_json, format_records, format_rows, write_output
lazy from symml.cli.table_io import get_target_column, read_source_table
lazy from symml.data.relational.reader import is_database
lazy from symml.data.relational.source_options import split_database_paths
lazy from symml.experiments import data_profile
lazy from symml.experiments.data_profile import DataProfile
lazy from symml.experiments.database_profile import DatabaseProfile, describe_database
lazy from symml.progress import log_note
lazy from symml.read_options import attach_options

MAX_CLASSES_SHOWN = 20


def run_describe(
    data: list[Path], *, target: str | None, no_target: bool, output_format: OutputFormat | None
) -> None:
    """Run `symml describe`."""
    if any(map(is_database, data)):
        source, options = split_database_paths(data)
        _write_database_profile(
            describe_database(attach_options(source, options), target), output_format
        )
        return
    table = read_source_table(data)
    profile = data_profile.describe(table, None if no_target else get_target_column(table, target))
    if output_format == OutputFormat.JSON:
        write_output(format_json(asdict(profile)))
    elif output_format == OutputFormat.CSV:
        write_output(format_records(profile.columns, output_format))
        for warning in profile.warnings:
            log_note(warning)
    else:
        write_output(_format_profile(profile))


def _write_database_profile(profile: DatabaseProfile, output_format: OutputFormat | None) -> None:
    if output_format == OutputFormat.JSON:
        write_output(format_json(asdict(profile)))
    elif output_format == OutputFormat.CSV:
        write_output(format_records(profile.tables, output_format))
        for warning in profile.warnings:
            log_note(warning)
    else:
        records = [
            {name: cell or "" for name, cell in table.items()} | {"rows": table["rows"]}
            for table in profile.tables
        ]
        write_output(
            "\n".join([format_records(records, None), *_format_warnings(profile.warnings)])
        )


def _format_warnings(warnings: list[str]) -> list[str]:
    return [format_rows(["worth a look"], ([text] for text in warnings), None)] if warnings else []


def _format_profile(profile: DataProfile) -> str:
    records = [
        column | {"gain": "" if column["gain"] is None else f"{column['gain']:4.0%}"}
        for column in profile.columns
    ]
    headline = f"{profile.rows:,} rows, {len(records):,} columns"
    if profile.target:
        headline += f"; gain is how much of {profile.target} a column explains alone"
    parts = [f"{headline}\n", format_records(records, None)]
    total = sum(profile.classes.values())
    if profile.target and 0 < len(profile.classes) <= MAX_CLASSES_SHOWN:
        rows = (
            [str(label), count, f"{count / total:6.1%}"] for label, count in profile.classes.items()
        )
        parts.append(format_rows([profile.target, "rows", "share"], rows, None))
    return "\n".join([*parts, *_format_warnings(profile.warnings)])
