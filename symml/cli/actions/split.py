"""The implementation of `symml split`."""

from pathlib import Path

lazy import numpy as np

from symml.cli import options
from symml.errors import DataError
lazy from symml.cli.output_paths import check_outputs
lazy from symml.cli.table_io import (
    WRITABLE_SUFFIXES,
    get_target_column,
    is_csv_output,
    read_source,
    read_source_to_copy,
)
lazy from symml.data.table import Table
lazy from symml.learners.evaluation import extract_times
lazy from symml.measures.splits import cut_by_time, split_rows
lazy from symml.preparation.duplicate_rows import find_copy_groups
lazy from symml.preparation.feature_scores import encode_classes, is_continuous_target
lazy from symml.progress import log_note

DEFAULT_PROPORTIONS: dict[int, list[float]] = {2: [70, 30], 3: [60, 20, 20]}


def run_split(
    data: list[Path],
    outputs: list[Path],
    *,
    proportions: str | None,
    target: str | None,
    group: str | None,
    time_split: str | None,
    seed: int,
) -> None:
    """Run `symml split`."""
    check_outputs(outputs, data, WRITABLE_SUFFIXES)
    sizes = (
        options.parse_numbers("--shares", proportions)
        if proportions
        else DEFAULT_PROPORTIONS.get(len(outputs), [])
    )
    if len(sizes) != len(outputs) or len(sizes) < 2:
        raise DataError("a split needs two or more -o files, and a value in --shares for each")
    is_copied = all(map(is_csv_output, outputs))
    source = read_source_to_copy(data, target) if is_copied else read_source(data)
    if (times := extract_times(source.table, time_split, group)[1]) is None:
        partitions = _split_at_random(source.table, sizes, target, group, seed)
    elif len(partitions := cut_by_time(times, sizes)) < len(sizes):
        cause = f"{time_split} has too few distinct values for parts of these sizes"
        raise DataError(cause, fix="change --shares, or write fewer files")
    for path, row_indices in zip(outputs, partitions, strict=True):
        source.write_rows(row_indices, path)
        log_note(f"wrote {len(row_indices):,} rows to {path}")


def _split_at_random(
    table: Table, sizes: list[float], target: str | None, group: str | None, seed: int
) -> list[np.ndarray]:
    target_index = table.get_column_index(get_target_column(table, target))
    labels = np.nan_to_num(table.values[:, target_index])
    strata = encode_classes(
        labels, table.attributes[target_index].is_ordered and is_continuous_target(labels)
    )
    groups: np.ndarray | None
    if group:
        groups = encode_classes(table.values[:, table.get_column_index(group)], False)
    else:  # duplicate rows stay in one partition
        groups = find_copy_groups(table.drop([table.attributes[target_index].column]), labels)
    return split_rows(strata, sizes, seed, groups)
