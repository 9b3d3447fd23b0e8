"""The implementation of `symml mine`."""

from collections.abc import Sequence
from pathlib import Path

from symml.cli import options
from symml.cli.options import OutputFormat
from symml.errors import ModelError
lazy from symml.cli.output import choose_format, format_rows, write_output
lazy from symml.cli.output_paths import check_outputs
lazy from symml.data.transactions.reader import read_baskets
lazy from symml.learners.associations.apriori import Apriori
lazy from symml.progress import log_note
lazy from symml.review.exports import export

MAX_ROWS_SHOWN = 50


def run_mine(
    model: Apriori,
    data: list[Path],
    *,
    key: list[str] | None,
    show: options.MiningListing,
    output: list[Path] | None,
    output_format: OutputFormat | None,
) -> None:
    """Run `symml mine`."""
    check_outputs(output or [], data, options.MINING_SUFFIXES)
    if key and any(path.suffix.lower() == ".kb" for path in output or ()):
        cause = "saved association rules record no keys, so they could not find them again"
        raise ModelError(cause, fix="write another format, or declare the keys in a SQLite file")
    baskets = read_baskets(
        *data, keys=key,
        layout=model.layout, transaction=model.transaction, item=model.item, target=model.target,
    )  # fmt: skip
    _write_results(model.fit(baskets), show, output, output_format)


def _write_results(
    model: Apriori,
    show: options.MiningListing,
    paths: list[Path] | None,
    output_format: OutputFormat | None,
) -> None:
    summary = f"{len(model.itemsets_):,} itemsets"
    if show != options.MiningListing.ITEMSETS:
        summary += f" and {len(model.rules_):,} rules"
    log_note(f"{summary}, each in at least {model.min_count_:,} of {model.n_baskets_:,} baskets")
    for path in paths or ():
        if (suffix := path.suffix.lower()) in options.MINING_REPORTS:
            write_output(export(model, options.MINING_REPORTS[suffix]), path)
        elif suffix == ".kb":
            model.save(path)
        else:
            write_output(
                _format_listing(model, show, choose_format(output_format, path), None), path
            )
        log_note(f"saved {path}")
    if all(path.suffix.lower() in (".kb", *options.MINING_REPORTS) for path in paths or ()):
        output_format = output_format or OutputFormat.TABLE
        limit = MAX_ROWS_SHOWN if output_format == OutputFormat.TABLE else None
        write_output(_format_listing(model, show, output_format, limit))


def _format_listing(
    model: Apriori, show: options.MiningListing, output_format: OutputFormat, limit: int | None
) -> str:
    header, entries = _build_listing_rows(model, show)
    visible_rows = entries if limit is None else entries[:limit]
    text = format_rows(
        header,
        ([_format_cell(value, output_format) for value in row] for row in visible_rows),
        output_format,
    )
    omitted_count = len(entries) - len(visible_rows)
    if omitted_count:
        text += f"... and {omitted_count:,} more, which -o or --format csv gives\n"
    return text


def _build_listing_rows(
    model: Apriori, show: options.MiningListing
) -> tuple[Sequence[str], Sequence[Sequence[object]]]:
    if show != options.MiningListing.ANOMALIES:
        listing = model.rules_ if show == options.MiningListing.RULES else model.itemsets_
        return listing.header, listing
    header = ["basket", "score", "missing", "rule", "antecedent", "consequent"]
    return header, [
        (anomaly.name, anomaly.score, anomaly.missing, *anomaly.rule[:3])
        for anomaly in model.anomalies()
    ]


def _format_cell(value: object, output_format: OutputFormat) -> object:
    """Convert `value` for `output_format`. In JSON, itemsets are lists and infinity is null."""
    if type(value) is tuple:
        return list(value) if output_format == OutputFormat.JSON else ", ".join(map(str, value))
    if type(value) is float and output_format == OutputFormat.TABLE:
        return round(value, 4)
    return None if output_format == OutputFormat.JSON and value == float("inf") else value
