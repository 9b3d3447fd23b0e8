"""The implementation of `symml curve`."""

from pathlib import Path
from typing import Any

from symml.cli import options
from symml.cli.options import OutputFormat
lazy from symml.cli.output import (
    choose_format,
    format_numeric_table,
    format_records,
    replace_non_finite,
    write_output,
)
lazy from symml.cli.output_paths import check_outputs
lazy from symml.experiments.curves import ScoreCurves, learning_curve, noise_curve
lazy from symml.experiments.dask_backend import on_cluster
lazy from symml.loading import is_numeric_target, read_data
lazy from symml.progress import log_note
lazy from symml.review.reports.experiment_report import plot_curves


def run_curve(
    data: list[Path],
    *,
    specs: list[str] | None,
    target: str | None,
    vary: options.CurveAxis,
    at: str | None,
    repeats: int,
    group: str | None,
    measure: str | None,
    positive: str | None,
    output: Path | None,
    regression: bool | None,
    jobs: int | None,
    cluster: str | None,
    seed: int,
    output_format: OutputFormat | None,
) -> None:
    """Run `symml curve`."""
    check_outputs([output], data, (".csv", ".json", ".svg", ".txt"))
    points = options.parse_numbers("--at", at) if at else None
    X, y = read_data(*data, target=target)
    parameters: dict[str, Any] = {
        "repeats": repeats, "groups": group, "measure": measure, "positive": positive,
        "regression": is_numeric_target(y, regression),
        "n_jobs": jobs, "random_state": seed,
    }  # fmt: skip
    with on_cluster(cluster):
        if vary == options.CurveAxis.ROWS:
            curves = learning_curve(specs, X, y, points, **parameters)
        else:
            curves = noise_curve(specs, X, y, points, on=vary.name.lower(), **parameters)
    _write_curves(curves, output, output_format)


def _write_curves(
    curves: ScoreCurves, output: Path | None, output_format: OutputFormat | None
) -> None:
    for results in curves.results.values():
        for result in results:
            if result.error:
                log_note(repr(result))
    is_svg = output and output.suffix.lower() == ".svg"
    if is_svg:
        write_output(plot_curves(curves), output)
    path = None if is_svg else output
    output_format = choose_format(output_format, path)
    if output_format == OutputFormat.TABLE:
        write_output(f"{curves.measure.name}\n{format_numeric_table(*curves.format_table())}", path)
    else:
        rows = [
            {key: replace_non_finite(value) for key, value in row.items()}
            for row in curves.to_rows()
        ]
        write_output(format_records(rows, output_format), path)
