"""The implementation of `symml sample`."""

from pathlib import Path

from symml.cli.model_source import ModelSource, list_input_files, open_model
from symml.cli.options import OutputFormat
lazy from symml.cli.output_paths import check_outputs
lazy from symml.cli.table_io import WRITABLE_SUFFIXES, write_table
lazy from symml.experiments import synthetic_data
lazy from symml.files import get_suffix


def run_sample(
    model: ModelSource,
    *,
    n: int,
    noise: float,
    cell_noise: float,
    missing: float,
    like: Path | None,
    length: int,
    seed: int,
    output: Path | None,
    output_format: OutputFormat | None,
    name: str | None,
    allow: list[Path] | None,
) -> None:
    """Run `symml sample`."""
    loaded_model = open_model(model, name, allow)
    check_outputs([output], [like, *list_input_files(model, loaded_model)], WRITABLE_SUFFIXES)
    table = synthetic_data.sample(
        loaded_model, n, noise=noise, cell_noise=cell_noise,
        missing=missing, like=like, length=length, random_state=seed,
    )  # fmt: skip
    is_line_oriented = output_format != OutputFormat.JSON and not (
        output and get_suffix(output) in (".json", ".parquet")
    )
    if is_line_oriented and synthetic_data.is_hmm(loaded_model):
        table = synthetic_data.insert_sequence_separators(table)
    write_table(table, output, output_format)
