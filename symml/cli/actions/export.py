"""The implementation of `symml export`."""

import sys
from pathlib import Path

from symml.cli import options
from symml.cli.model_source import ModelSource, list_input_files, open_model, open_source
from symml.review.exports.exporter import Exporter
from symml.review.exports.registry import get_exporter
lazy from symml.cli.output import write_output
lazy from symml.cli.output_paths import check_output_suffix, check_outputs
lazy from symml.cli.streams import print_diagnostic
lazy from symml.errors import ModelError
lazy from symml.files import buffer_stdin
lazy from symml.models.protocol import HasProgram
lazy from symml.models.registry import find_models
lazy from symml.review import exports
lazy from symml.review.verification.verify import verify_text


def run_export(
    model: ModelSource,
    to: str,
    *,
    output: Path | None,
    data: list[Path] | None,
    target: str | None,
    evidence: options.EvidenceSource | None,
    examples: bool,
    example_table: Path | None,
    table: str | None,
    key: str | None,
    prefix: str,
    probabilities: bool,
    dialect: str | None,
    verify: bool,
    name: str | None,
    allow: list[Path] | None,
) -> int:
    """Run `symml export`, and return its exit status."""
    if example_table:  # `--examples FILE`, as other commands have it
        if not (examples and data):
            fix = "give a database's examples as --data DATABASE --examples FILE"
            raise ModelError(f"unexpected argument {example_table}", fix=fix)
        data, examples = [*data, example_table], False
    to = to.lower()
    exporter = get_exporter(to)
    _check_options(exporter, bool(data), examples, verify, bool(output))
    if dialect and verify:
        cause = "--verify runs SQL only in SQLite, DuckDB and PostgreSQL, which need no --dialect"
        raise ModelError(cause, fix="leave out one of the two")
    loaded_model = open_source(model, name, allow)
    check_outputs([output], [*(data or ()), *list_input_files(model, loaded_model)])
    check_output_suffix(output, exporter.suffixes, "use that format's usual file extension")
    model_count = (
        len(find_models(loaded_model.program)) if isinstance(loaded_model, HasProgram) else 1
    )
    if model_count > 1 and not name and not exporter.writes_all_models:
        open_model(model, name, allow)  # raises the ModelError that asks for --name
    with buffer_stdin(data or ()) as paths:
        data_paths = list(paths) or None
        source = evidence.symbol if evidence else None
        content = exports.export(
            loaded_model, to, table, key=key, prefix=prefix, probabilities=probabilities,
            data=data_paths, y=target, source=source, examples=examples, dialect=dialect,
        )  # fmt: skip
        if verify:
            verification_results = verify_text(
                content, loaded_model, to, data_paths, table, key, probabilities
            )
            print_diagnostic("\n".join(map(str, verification_results)))
            if any(result.mismatches for result in verification_results):
                return 1
    write_output(content, output)
    return 0


def _check_options(
    exporter: Exporter, has_data: bool, examples: bool, verify: bool, has_output_file: bool
) -> None:
    if examples and not has_data:
        raise ModelError("--examples needs rows to show", fix="give --data")
    if has_data and not verify and not exporter.is_report:
        cause = f"{exporter.name} has no place for evidence"
        raise ModelError(cause, fix="leave out --data, or add --verify")
    if exporter.is_binary and not has_output_file and sys.stdout.isatty():
        fix = f"add -o FILE{exporter.suffixes[0]}"
        raise ModelError(f"{exporter.name} output cannot be shown in a terminal", fix=fix)
