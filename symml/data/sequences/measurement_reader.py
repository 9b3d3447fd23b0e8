"""Reading sequences of measurements from a table, with one row for each position."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symml.data.sequences.dataset import Sequences
from symml.data.sequences.numeric import NumericSequences
from symml.data.table import Table
from symml.errors import DataError
from symml.logic.schema import CATEGORY, DATE, NUMBER
from symml.progress import log_note

TAG_HEADERS = frozenset({"tag", "pos", "upos", "xpos", "state", "label", "class"})
SEQUENCE_HEADER = "sequence"
MIN_TIME_STEPS = 10  # fewer values may rise by chance


def extract_measurements(
    table: Table, target: str | int | None, names: Sequence[str], block_lengths: Sequence[int]
) -> NumericSequences | None:
    """Return the measurements in `table`, or None if it has none or has unexplained categories.

    `names` selects the measured columns. `block_lengths` counts the rows between blank lines.
    """
    headers = [attribute.column.lower() for attribute in table.attributes]
    tag_index = _find_tag_index(table, headers, target)
    sequence_index = headers.index(SEQUENCE_HEADER) if SEQUENCE_HEADER in headers else None
    lengths = block_lengths if sum(block_lengths) == len(table) else [len(table)]
    if sequence_index is not None:
        lengths = _measure_sequences(table.values[:, sequence_index])
    candidates = [j for j in range(len(headers)) if j not in (tag_index, sequence_index)]
    indices = _select_columns(table, candidates, names, lengths)
    if not indices:
        return None
    column_names = [table.attributes[j].column for j in indices]
    sequences = NumericSequences.from_values(table.values[:, indices], lengths, column_names)
    if tag_index is None:
        return sequences
    decode = table.attributes[tag_index].decode
    tags = [
        None if np.isnan(code) else decode(code) for code in table.values[:, tag_index].tolist()
    ]
    return replace(sequences, tags=Sequences.from_lists(sequences.split_by_sequence(tags)))


def _find_tag_index(table: Table, headers: list[str], target: str | int | None) -> int | None:
    if target is None:
        return next((j for j, header in enumerate(headers) if header in TAG_HEADERS), None)
    if str(target) not in headers and str(target) in map(str, range(1, len(headers) + 1)):
        return int(target) - 1
    return table.get_column_index(str(target))


def _measure_sequences(keys: np.ndarray) -> list[int]:
    """Return the length of each run of equal `keys`, or raise if a key has several runs."""
    starts = np.flatnonzero(np.diff(keys, prepend=np.nan) != 0)
    if len(starts) > len(np.unique(keys)) or np.isnan(keys).any():
        fix = f"fill in the column `{SEQUENCE_HEADER}`, and sort the rows by it and then by time"
        raise DataError("the rows of one sequence are not adjacent", fix=fix)
    return np.diff(starts, append=len(keys)).tolist()


def _select_columns(
    table: Table, candidates: list[int], names: Sequence[str], lengths: Sequence[int]
) -> list[int]:
    attributes = table.attributes
    headers = {attributes[j].column.casefold(): j for j in candidates}
    if names and all(name.casefold() in headers for name in names):
        indices = [headers[name.casefold()] for name in names]
    else:
        indices = [j for j in candidates if not _is_time_column(table, j, lengths)]
    if not indices or any(attributes[j].kind != NUMBER for j in indices):
        return []
    if not names and (omitted := [attributes[j].column for j in candidates if j not in indices]):
        log_note(f"leaving out {', '.join(omitted)}, which only orders the rows")
    return indices


def _is_time_column(table: Table, index: int, lengths: Sequence[int]) -> bool:
    """Return whether a column has dates, or rises in each sequence beside other columns."""
    kind = table.attributes[index].kind
    if kind in (DATE, CATEGORY) or table.shape[1] == 1:
        return kind == DATE
    steps = np.delete(np.diff(table.values[:, index]), np.cumsum(lengths)[:-1] - 1)
    return len(steps) >= MIN_TIME_STEPS and bool((steps > 0).all())
