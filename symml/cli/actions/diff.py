"""The implementation of `symml diff`."""

from pathlib import Path
lazy from dataclasses import asdict, astuple

from symml.cli.model_source import ModelSource, open_source
from symml.cli.options import OutputFormat
lazy from symml.cli.output import format_json, format_rows, replace_non_finite, write_output
lazy from symml.files import buffer_stdin
lazy from symml.review.analysis import diff as differences


def run_diff(
    old: ModelSource,
    new: ModelSource,
    *,
    data: list[Path] | None,
    target: str | None,
    exit_code: bool,
    output_format: OutputFormat | None,
    name: str | None,
    allow: list[Path] | None,
) -> int:
    """Run `symml diff`, and return its exit status."""
    old_model, new_model = (open_source(source, name, allow) for source in (old, new))
    with buffer_stdin(data or ()) as paths:
        difference = differences.diff(old_model, new_model, list(paths) or None, target)
    if output_format == OutputFormat.JSON:
        write_output(format_json(replace_non_finite(asdict(difference))))
    elif output_format == OutputFormat.CSV and data:
        rows = [
            [row, flip.old, flip.old_rule, flip.new, flip.new_rule]
            for flip in difference.flips
            for row in flip.rows
        ]
        write_output(
            format_rows(["row", "old", "old_rule", "new", "new_rule"], sorted(rows), output_format)
        )
    elif output_format == OutputFormat.CSV:
        write_output(
            format_rows(["change", "old", "new"], map(astuple, difference.changes), output_format)
        )
    else:
        write_output(f"{difference}\n")
    return int(exit_code and not difference.equivalent)
