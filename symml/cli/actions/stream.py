"""The implementation of `symml stream`."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from symml.cli.options import OutputFormat
from symml.errors import DataError
from symml.review.reports.document import format_number
lazy from symml.cli.output import choose_format, format_rows, write_output
lazy from symml.cli.output_paths import check_outputs
lazy from symml.data.dataset import Dataset, Labels
lazy from symml.data.readers import stream_table
lazy from symml.data.targets import split_target
lazy from symml.experiments.prequential import PrequentialResult, prequential
lazy from symml.learners.evaluation import check_task
lazy from symml.learners.specs import from_spec
lazy from symml.loading import is_numeric_target, is_relational_input, read_data
lazy from symml.review.reports.experiment_report import plot_stream_scores


def run_stream(
    data: list[Path],
    *,
    spec: str | None,
    target: str | None,
    step: int,
    window: int,
    on_mistake: bool,
    output: Path | None,
    regression: bool | None,
    output_format: OutputFormat | None,
) -> None:
    """Run `symml stream`."""
    check_outputs([output], data, (".csv", ".json", ".svg", ".txt"))
    batches = _iter_batches(data, target)
    if (first_batch := next(batches, None)) is None:
        raise DataError("there are no rows of data")
    regression = is_numeric_target(first_batch[1], regression)
    learner = from_spec(spec or ("tree" if regression else "naive_bayes"), regression)
    check_task(learner, regression, spec)
    all_batches = chain([first_batch], batches)
    result = prequential(learner, all_batches, step=step, window=window, on_mistake=on_mistake)
    _write_stream_result(result, output, output_format)


def _iter_batches(paths: Sequence[Path], target: str | None) -> Iterator[tuple[Dataset, Labels]]:
    if is_relational_input(paths):
        yield read_data(*paths, target=target)
        return
    schema = None
    for path in paths:
        for table, _ in stream_table(path, schema):
            if len(table):
                schema = schema or table.attributes
                yield split_target(table, target)


def _write_stream_result(
    result: PrequentialResult, output: Path | None, output_format: OutputFormat | None
) -> None:
    name = result.measure
    scores = (result.score, result.recent_score)
    if output and output.suffix.lower() == ".svg":
        write_output(plot_stream_scores(result), output)
    elif output:
        write_output(
            format_rows(["rows", name, "recent"], result.curve, choose_format(None, output)), output
        )
    if output_format in (OutputFormat.CSV, OutputFormat.JSON):
        row = [result.tested_count, *scores, result.fit_count]
        write_output(format_rows(["rows", name, "recent", "fits"], [row], output_format))
    else:
        overall_text, recent_text = (
            format_number(score) if name == "rmse" else f"{score:.1%}" for score in scores
        )
        write_output(f"prequential {name}: {overall_text} over {result.tested_count:,} rows, ")
        write_output(
            f"and {recent_text} over the last {len(result.recent_losses):,}; "
            f"{result.fit_count:,} fits\n"
        )
