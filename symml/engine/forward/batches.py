"""Batches of variable bindings, which the steps of a vectorized plan pass to each other."""

from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

import numpy as np

from symml.engine.builtins import Arg
from symml.engine.storage.rowsets import BATCH_SIZE
from symml.engine.symbol_table import Ids

OUTER_ROW = "#origin"
"""A column that an inner plan carries along: the index of each result's outer row."""
MAX_REMEMBERED_ROWS = 1 << 22
"""A cache of seen rows or of aggregate groups is reset above this size."""


class BindingBatch(NamedTuple):
    """A batch of `size` bindings, as one column of ids per variable."""

    size: int
    columns: dict[str, Ids]

    def get_column(self, arg: Arg) -> Ids:
        return self.columns[arg] if isinstance(arg, str) else np.full(self.size, arg, np.int32)

    def select_columns(self, live: Set[str]) -> dict[str, Ids]:
        return {
            name: ids for name, ids in self.columns.items() if name in live or name == OUTER_ROW
        }

    def take(self, rows: np.ndarray, live: Set[str]) -> BindingBatch:
        return BindingBatch(
            len(rows), {name: ids.take(rows) for name, ids in self.select_columns(live).items()}
        )

    def filter_rows(self, mask: np.ndarray, live: Set[str]) -> BindingBatch:
        rows = mask.nonzero()[0]
        keeps_all_rows = len(rows) == self.size
        return (
            BindingBatch(self.size, self.select_columns(live))
            if keeps_all_rows
            else self.take(rows, live)
        )


UNIT_BATCH = BindingBatch(1, {})


def iter_batches(args: Sequence[Arg], columns: np.ndarray) -> Iterator[BindingBatch]:
    """Yield batches that bind the variables of `args` to the rows that match its constants."""
    for start in range(0, columns.shape[1], BATCH_SIZE):
        chunk = columns[:, start : start + BATCH_SIZE]
        variable_columns = {
            arg: ids for arg, ids in zip(args, chunk, strict=True) if isinstance(arg, str)
        }
        masks = [ids == arg for arg, ids in zip(args, chunk, strict=True) if isinstance(arg, int)]
        batch = BindingBatch(chunk.shape[1], variable_columns)
        if masks:
            batch = batch.filter_rows(np.logical_and.reduce(masks), variable_columns.keys())
        yield batch


def expand_ranges(
    columns: dict[str, Ids], starts: np.ndarray, counts: np.ndarray
) -> Iterator[tuple[BindingBatch, np.ndarray]]:
    """Yield batches with binding `i` repeated `counts[i]` times, and row numbers from `starts`."""
    max_count = counts.max()
    if max_count <= 1:
        matched_indices = counts.nonzero()[0]
        if len(matched_indices) == len(counts):
            yield BindingBatch(len(matched_indices), dict(columns)), starts
        elif len(matched_indices):
            yield (
                BindingBatch(len(counts), columns).take(matched_indices, columns.keys()),
                starts.take(matched_indices),
            )
        return
    ends = np.cumsum(counts, dtype=np.intp)
    shifts = starts - ends + counts
    first_binding, emitted_count = 0, 0
    while emitted_count < ends[-1]:
        end_binding = max(
            int(ends.searchsorted(emitted_count + 2 * BATCH_SIZE, "right")), first_binding + 1
        )
        end = int(ends[end_binding - 1])
        binding_indices = np.arange(first_binding, end_binding).repeat(
            counts[first_binding:end_binding]
        )
        rows = shifts.take(binding_indices)
        rows += np.arange(emitted_count, end)
        yield (
            BindingBatch(
                end - emitted_count,
                {name: ids.take(binding_indices) for name, ids in columns.items()},
            ),
            rows,
        )
        first_binding, emitted_count = end_binding, end
