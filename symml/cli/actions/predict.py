"""The implementation of `symml predict`."""

import sys
from pathlib import Path

from symml.cli.model_source import ModelSource, list_input_files, open_model
from symml.cli.options import OutputFormat
lazy from symml.cli.output import choose_format, open_output
lazy from symml.cli.output_paths import check_output_suffix, check_outputs
lazy from symml.cli.predictions import iter_prediction_batches, write_predictions
lazy from symml.data.relational.reader import is_database
lazy from symml.data.relational.source_options import list_option_files
lazy from symml.errors import ModelError
lazy from symml.models.bayesian_network.model import Network


def run_predict(
    model: ModelSource,
    data: list[Path],
    *,
    output: Path | None,
    keep: list[str] | None,
    reason: bool,
    probabilities: bool,
    target: str | None,
    output_format: OutputFormat | None,
    name: str | None,
    allow: list[Path] | None,
) -> None:
    """Run `symml predict`."""
    loaded_model = open_model(model, name, allow)
    check_outputs(
        [output], [*data, *list_option_files(data), *list_input_files(model, loaded_model)]
    )
    database_target = target if any(map(is_database, data)) else None
    if target and not database_target:
        if not isinstance(loaded_model, Network):
            raise ModelError("only a network can predict another column", fix="leave out --target")
        loaded_model = loaded_model.predicting(target)
    if not output_format:
        check_output_suffix(output, (".csv", ".tsv", ".json"), "name a .csv, .tsv or .json")
    output_format = (
        choose_format(output_format, output)
        if output_format or output or sys.stdout.isatty()
        else OutputFormat.CSV
    )
    separator = "\t" if output and output.suffix.lower() == ".tsv" else ","
    batches = iter_prediction_batches(
        loaded_model, data, keep or (), reason, probabilities, database_target
    )
    with open_output(output) as file:
        write_predictions(batches, output_format, file, separator)
