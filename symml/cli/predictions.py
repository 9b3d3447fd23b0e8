"""Batched prediction and output, in memory that does not grow with the input file."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from symml.cli.csv_cells import format_csv_cells
from symml.cli.options import OutputFormat
from symml.cli.output import format_rows
from symml.data.dataset import Dataset, count_rows, get_row_names, is_database_examples
from symml.data.observations import are_observations
from symml.data.readers import stream_table
from symml.data.table import Table
from symml.errors import DataError, ModelError
from symml.loading import is_relational_input, is_table_input, load_dataset
from symml.logic.classifiers import Rule
from symml.models.classifier import Classifier, compute_rule_precision, compute_rule_probabilities
from symml.models.decisions import Decisions
from symml.models.labels import to_label_array
from symml.models.protocol import (
    Fittable,
    Model,
    SupportsDecide,
    SupportsProba,
    get_model,
    get_required_attributes,
    get_schema,
)
from symml.models.rule_matching import find_first_match
from symml.models.scorecard import ScorecardModel
from symml.progress import log_note, report_progress
from symml.review.exports.outputs import list_probability_names
from symml.review.reports.natural_language import iter_rule_descriptions
lazy from symml.data.relational.database_examples import DatabaseExamples
lazy from symml.data.sequences.dataset import Sequences
lazy from symml.learners.base.meta_estimator import MetaEstimator
lazy from symml.models.hmm.classifier import SequenceList

OUTPUT_COLUMNS = ("prediction", "rule", "confidence", "reason")
type PredictionBatch = tuple[pl.DataFrame, pl.DataFrame, np.ndarray | None]
"""`(passthrough, outcomes, outcome_indices)`. With indices of None, outcomes has one per row."""


def iter_prediction_batches(
    model: Model,
    paths: Sequence[Path],
    passthrough_names: Sequence[str],
    include_reason: bool,
    include_probabilities: bool = False,
    target: str | None = None,
) -> Iterator[PredictionBatch]:
    """Yield the predictions for the rows of `paths`. `target` is used only for a database."""
    builder = _OutcomeBuilder(model, include_reason, include_probabilities)
    rule_outcomes: pl.DataFrame | None = None
    rules: Sequence[Rule] = ()
    if type(model) is Classifier and model.is_tabular and not is_relational_input(paths):
        rules = model.rules_
        rule_outcomes = builder.build_rule_outcomes(model)
    for X, passthrough in _iter_input_batches(model, paths, passthrough_names, target):
        if rule_outcomes is not None and isinstance(X, Table):
            # The batch already has the model's schema.
            outcomes, outcome_indices = rule_outcomes, find_first_match(rules, X)
        else:
            outcomes, outcome_indices = builder.build_row_outcomes(X), None
        colliding_names = {*OUTPUT_COLUMNS, *outcomes.columns}.intersection(passthrough.columns)
        renaming = {name: f"{name}_input" for name in colliding_names}
        yield passthrough.rename(renaming), outcomes, outcome_indices


def _iter_input_batches(
    model: Model, paths: Sequence[Path], passthrough_names: Sequence[str], target: str | None
) -> Iterator[tuple[Dataset, pl.DataFrame]]:
    if not is_table_input(model, paths):
        X, _ = load_dataset(model, paths, target, labels="ignored")
        if is_database_examples(X):
            yield X, _build_example_columns(X, passthrough_names)
        elif passthrough_names:
            yield X, _read_passthrough_columns(X, paths, passthrough_names)
        else:
            yield X, _build_identifier_columns(X)
        return
    required_names = {attribute.name for attribute in get_required_attributes(model)}
    for path in paths:
        yield from stream_table(
            path, get_schema(model), required_names, passthrough_names, only_required=True
        )


def _build_identifier_columns(X: Dataset) -> pl.DataFrame:
    """Return the columns that identify each example of `X`. A table has none."""
    if are_observations(X):
        return pl.DataFrame({"observation": [str(observation.name) for observation in X]})
    if (names := get_row_names(X)) is not None:
        return pl.DataFrame({"example": names})
    if isinstance(X, Table) or not isinstance(X, Sequences | SequenceList):
        return pl.DataFrame()
    return pl.DataFrame(X.to_columns(), strict=False)


def _build_example_columns(X: DatabaseExamples, passthrough_names: Sequence[str]) -> pl.DataFrame:
    """Return the key and the cutoff of each example, and then its `--keep` columns."""
    columns = X.select_identifying_columns() | {
        name: X.get_column(name) for name in passthrough_names
    }
    return pl.DataFrame([column.to_series(name) for name, column in columns.items()])


def _read_passthrough_columns(
    X: Dataset, paths: Sequence[Path], passthrough_names: Sequence[str]
) -> pl.DataFrame:
    """Read `paths` again for the `--keep` columns, for a model that loads its own data."""
    if not is_relational_input(paths) and all(map(os.path.isfile, paths)):
        passthrough = pl.concat(
            part for path in paths for _, part in stream_table(path, (), (), passthrough_names)
        )
        if len(passthrough) == count_rows(X):
            return passthrough
    raise DataError("these examples are not the rows of a table in a file", fix="leave out --keep")


def _unwrap_model(model: Model) -> tuple[list[MetaEstimator], Model]:
    """Return the meta-estimators that have no `model_`, outermost first, and the model inside."""
    wrappers: list[MetaEstimator] = []
    # The test for Fittable avoids importing the learners for a model from a text file.
    while isinstance(model := get_model(model), Fittable) and isinstance(model, MetaEstimator):
        wrappers.append(model)
        model = model.inner_
    return wrappers, model


class _OutcomeBuilder:
    """Builds the output columns of `model`."""

    def __init__(self, model: Model, include_reason: bool, include_probabilities: bool) -> None:
        self.wrappers, text_model = _unwrap_model(model)
        self.scorecard = text_model if isinstance(text_model, ScorecardModel) else None
        self.reasons_by_rule = dict(iter_rule_descriptions(text_model)) if include_reason else None
        if self.reasons_by_rule == {}:
            raise ModelError("this model has no rules to give as reasons", fix="leave out --reason")
        if include_reason and self.wrappers:
            log_note("the reasons state the values after the pipeline's steps")
        if not isinstance(model, SupportsDecide):
            fix = "give one that `symml learn -o` wrote"
            raise ModelError("this model does not predict", fix=fix)
        self.model = model
        self.probability_names = list_probability_names(model) if include_probabilities else []

    def build_rule_outcomes(self, model: Classifier) -> pl.DataFrame:
        """Return one row for each rule of `model`."""
        rules = model.rules_
        decisions = Decisions(
            to_label_array([rule.label for rule in rules], model.block.target),
            np.array([rule.name for rule in rules], object),
            np.array(
                [np.nan if model.regression else compute_rule_precision(rule) for rule in rules]
            ),
        )
        probabilities = compute_rule_probabilities(model).T if self.probability_names else ()
        return self._add_rule_reasons(self._build_frame(decisions, probabilities))

    def build_row_outcomes(self, X: Dataset) -> pl.DataFrame:
        """Return one row for each example of `X`."""
        if count_rows(X) or self.scorecard:
            decisions = self.model.decide(X)
        else:
            decisions = Decisions.from_predictions(np.empty(0))
        frame = self._build_frame(decisions, self._compute_probabilities(X, decisions).T)
        if self.scorecard and self.reasons_by_rule:
            for wrapper in self.wrappers:
                X = wrapper.preprocess_input(X)
            reasons = self.scorecard.explain(X, list(self.reasons_by_rule.values()))
            return frame.with_columns(pl.Series("reason", reasons, pl.String))
        return self._add_rule_reasons(frame)

    def _compute_probabilities(self, X: Dataset, decisions: Decisions) -> np.ndarray:
        shape = len(decisions.prediction), len(self.probability_names)
        if not (all(shape) and isinstance(self.model, SupportsProba)):
            return np.empty(shape)
        if self.scorecard and decisions.score is not None:
            return self.scorecard.predict_proba_from_scores(decisions.score)
        return self.model.predict_proba(X)

    def _build_frame(
        self, decisions: Decisions, probabilities: Iterable[np.ndarray]
    ) -> pl.DataFrame:
        """Return the columns of `decisions`, and one for each class's array in `probabilities`."""
        labels = decisions.prediction
        return pl.DataFrame(
            [
                pl.Series(
                    "prediction",
                    labels.tolist() if labels.dtype == object else labels,
                    strict=False,
                ),
                pl.Series("rule", decisions.rule.tolist(), pl.String).replace("", None),
                pl.Series("confidence", decisions.confidence.round(4), nan_to_null=True),
                *([] if decisions.score is None else [pl.Series("score", decisions.score)]),
                *map(pl.Series, self.probability_names, probabilities, strict=True),
            ]
        )

    def _add_rule_reasons(self, frame: pl.DataFrame) -> pl.DataFrame:
        if self.reasons_by_rule is None:
            return frame
        reasons = pl.col("rule").replace_strict(self.reasons_by_rule, default=None)
        return frame.with_columns(reason=reasons)


def write_predictions(
    batches: Iterable[PredictionBatch],
    output_format: OutputFormat,
    file: IO[bytes],
    separator: str = ",",
) -> None:
    writers = {OutputFormat.JSON: _write_json, OutputFormat.TABLE: _write_table}
    writer = writers.get(output_format, partial(_write_csv, separator))
    row_count = 0
    try:
        for batch_index, batch in enumerate(batches):
            writer(batch, file, batch_index == 0, row_count > 0)
            _, outcomes, outcome_indices = batch
            row_count += len(outcomes if outcome_indices is None else outcome_indices)
            report_progress("rows predicted", row_count, None)
    finally:
        report_progress("rows predicted", 1, 1)
    if output_format == OutputFormat.JSON:
        file.write(b"\n]\n")


def _expand_batch(batch: PredictionBatch) -> pl.DataFrame:
    passthrough, outcomes, outcome_indices = batch
    outcomes = outcomes if outcome_indices is None else outcomes[outcome_indices]
    return pl.DataFrame([*passthrough, *outcomes])


def _write_csv(
    separator: str,
    batch: PredictionBatch,
    file: IO[bytes],
    is_first_batch: bool,
    has_previous_rows: bool,
) -> None:
    """Write one batch as CSV. Each outcome is formatted once, and copied for its rows."""
    passthrough, outcomes, outcome_indices = batch
    if is_first_batch:
        headers = format_csv_cells(pl.Series([*passthrough.columns, *outcomes.columns]))
        file.write(f"{separator.join(headers)}\n".encode())
    lines = outcomes.select(
        pl.concat_str(list(map(format_csv_cells, outcomes)), separator=separator)
    )
    if outcome_indices is not None and not passthrough.width and len(outcome_indices) > len(lines):
        file.write(_gather_lines(lines.to_series().to_list(), outcome_indices))
        return
    cells = [
        *map(format_csv_cells, passthrough),
        (lines if outcome_indices is None else lines[outcome_indices]).to_series(),
    ]
    frame = pl.DataFrame({str(j): series for j, series in enumerate(cells)})
    frame.write_csv(file, include_header=False, separator=separator, quote_style="never")


def _gather_lines(lines: list[str], outcome_indices: np.ndarray) -> bytes:
    """Concatenate `lines[i]` for each index. Lines are padded with 0xFF, which UTF-8 never uses."""
    encoded = [f"{line}\n".encode() for line in lines]
    width = max(map(len, encoded))
    padded = np.array([line.ljust(width, b"\xff") for line in encoded])
    return padded.take(outcome_indices).tobytes().translate(None, b"\xff")


def _write_json(
    batch: PredictionBatch, file: IO[bytes], is_first_batch: bool, has_previous_rows: bool
) -> None:
    rows = _expand_batch(batch).write_ndjson().rstrip("\n").replace("\n", ",\n")
    text = "[" if is_first_batch else ""
    if rows:
        text += (",\n" if has_previous_rows else "\n") + rows
    file.write(text.encode())


def _write_table(
    batch: PredictionBatch, file: IO[bytes], is_first_batch: bool, has_previous_rows: bool
) -> None:
    frame = _expand_batch(batch)
    text = format_rows(frame.columns, frame.rows(), OutputFormat.TABLE)
    file.write((text if is_first_batch else text.partition("\n")[2]).encode())
