"""The implementation of `symml tradeoff`."""

from pathlib import Path

from symml.cli.options import OutputFormat
lazy from symml.cli.output import format_rows, write_output
lazy from symml.cli.output_paths import check_outputs
lazy from symml.experiments.tradeoff import trade_off
lazy from symml.learners.specs import from_spec
lazy from symml.loading import is_numeric_target, read_data
lazy from symml.review.reports.experiment_report import draw_trade_off


def run_tradeoff(
    data: list[Path],
    *,
    target: str | None,
    spec: str | None,
    cv: int,
    output: Path | None,
    regression: bool | None,
    output_format: OutputFormat | None,
) -> None:
    """Run `symml tradeoff`."""
    check_outputs([output], data, [".svg"])
    X, y = read_data(*data, target=target)
    regression = is_numeric_target(y, regression)
    learner = from_spec(spec, regression) if spec else None
    points = trade_off(X, y, learner, cv=cv, regression=regression)
    if output:
        write_output(draw_trade_off(points), output)
    rows = [[None if value is None else round(value, 4) for value in point] for point in points]
    write_output(format_rows(points[0]._fields, rows, output_format))
