"""The implementation of `symml prepare`."""

from pathlib import Path

lazy import numpy as np

from symml.cli.options import OutputFormat
from symml.errors import ModelError
lazy from symml.cli.output_paths import check_outputs
lazy from symml.cli.table_io import (
    WRITABLE_SUFFIXES,
    SourceTable,
    get_target_column,
    is_csv_output,
    read_source,
    write_table,
)
lazy from symml.data.dataset import Labels
lazy from symml.data.frames import as_table
lazy from symml.data.relational.reader import is_database
lazy from symml.data.table import Table
lazy from symml.data.targets import Target
lazy from symml.learners.base.transformer import BaseTransformer
lazy from symml.learners.pipeline import Pipeline, fit_steps, is_transformer
lazy from symml.learners.specs import from_spec
lazy from symml.learners.transformers.base import Transformer, append_target
lazy from symml.loading import read_data
lazy from symml.logic.schema import CATEGORY, Attribute
lazy from symml.models.labels import decode_column
lazy from symml.models.protocol import Predictor
lazy from symml.progress import log_note


def run_prepare(
    data: list[Path],
    specs: list[str] | None,
    *,
    target: str | None,
    no_target: bool,
    fit_on: Path | None,
    output: Path | None,
    output_format: OutputFormat | None,
) -> None:
    """Run `symml prepare`."""
    check_outputs([output], [*data, fit_on], WRITABLE_SUFFIXES)
    has_database = any(map(is_database, data))
    transformers = _parse_transformers(specs) if specs else []
    if not (transformers or has_database):
        raise ModelError("there is no step to apply", fix="give one, as in --with impute")
    if has_database or not isinstance(transformers[0], Transformer):
        write_table(
            append_target(*_prepare_examples(transformers, data, fit_on, target)),
            output,
            output_format,
        )
        return
    table, source, row_indices = _prepare_table(transformers, data, fit_on, target, no_target)
    cells = source.find_unchanged(table, row_indices, is_csv_output(output, output_format))
    write_table(table, output, output_format, cells)


def _prepare_table(
    transformers: list[BaseTransformer],
    data: list[Path],
    fit_on: Path | None,
    target: str | None,
    no_target: bool,
) -> tuple[Table, SourceTable, np.ndarray | None]:
    """Return the prepared table, its source, and the remaining row indices (None for all)."""
    source = read_source([fit_on] if fit_on else data)
    table = source.table
    column = None if no_target else get_target_column(table, target)
    if column and not target:
        log_note(f"{column} is the target, so it stays as it is; see --target and --no-target")
    X, y, row_indices = fit_steps(transformers, *_split_target_column(table, column))
    if fit_on:
        required_names = {
            attribute.name for attribute in table.attributes if attribute.column != column
        }
        source = read_source(data, table.attributes, required_names)
        row_indices = None
        X, y = _split_target_column(source.table, column)
        for transformer in transformers:
            X = transformer.transform(X)
    elif row_indices is not None:
        log_note(f"dropped {len(table) - len(row_indices):,} of {len(table):,} rows")
    return append_target(X, y), source, row_indices


def _prepare_examples(
    transformers: list[BaseTransformer], data: list[Path], fit_on: Path | None, target: str | None
) -> tuple[Table, Labels | None]:
    if fit_on:
        raise ModelError("--fit-on takes tables", fix="learn with pipeline(patterns, ...) instead")
    X, y = read_data(*data, target=target)
    y = y if isinstance(y, Target) else Target(Attribute("class", CATEGORY), y)
    return fit_steps(transformers, X if transformers else as_table(X), y)[:2]


def _parse_transformers(specs: list[str]) -> list[BaseTransformer]:
    steps = (
        *(estimator.steps if isinstance(estimator, Pipeline) else [estimator])
        for estimator in map(from_spec, specs)
    )
    transformers = []
    for transformer in steps:
        if isinstance(transformer, Predictor) or not is_transformer(transformer):
            fix = "give steps such as impute or scale; `symml learn` runs a learner behind them"
            raise ModelError(f"{transformer!r} is not a preparation step", fix=fix)
        transformers.append(transformer)
    if not transformers:
        raise ModelError("this pipeline has no step", fix="write pipeline(impute, scale)")
    return transformers


def _split_target_column(table: Table, column: str | None) -> tuple[Table, Target | None]:
    """Return the features and the target `column`. Rows with a missing target are retained."""
    if column is None:
        return table, None
    j = table.get_column_index(column)
    return table.drop([column]), Target(table.attributes[j], decode_column(table, j))
