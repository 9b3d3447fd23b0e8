"""The rows that each example can see along a path of joins.

This module alone decides what is visible. A row is visible if its time is before the cutoff, and
so is that of every row on the path to it. An undated row has the time -inf, and a row whose time
is missing has NaN, so it is never visible.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from symml.data.relational.columns import (
    NO_ROW,
    Column,
    DatabaseTables,
    count_table_rows,
    gather,
    match_rows,
)
from symml.data.relational.keys import find_column
from symml.data.relational.time_columns import require_dates
from symml.errors import DataError, LimitError
from symml.logic.database_layout import (
    PARENT,
    DatabaseLayout,
    Join,
    Link,
    split_joins,
)
from symml.logic.schema import SECONDS_PER_DAY
from symml.parallel import map_slices
lazy from symml.data.relational.window_kernel import search_keys

MAX_JOINED_ROW_COUNT = 100_000_000
STEPS_PER_JOINED_ROW = 20


@dataclass(frozen=True, eq=False)
class RowSet:
    """The `rows` of `table` that some example sees, sorted by group and time.

    A group is the row from which the joins to many rows start. `example_order` sorts the examples
    by group and cutoff. `keys` and `example_keys` hold `group + time * 1j` in those orders.
    """

    table: str
    rows: np.ndarray
    keys: np.ndarray
    example_order: np.ndarray
    example_keys: np.ndarray

    def find_ends(self) -> np.ndarray:
        """Return the index after each sorted example's last visible row."""
        return self._search_keys(0)

    def find_starts(self, window: float) -> np.ndarray:
        """Return the index of each sorted example's first row in `window` days, or 0 for all."""
        return self._search_keys(window * SECONDS_PER_DAY or np.inf)

    def _search_keys(self, seconds_before_cutoff: float) -> np.ndarray:
        indices = np.empty(len(self.example_keys), np.intp)
        search_keys(self.keys, self.example_keys, float(seconds_before_cutoff), indices)
        return indices

    def restore_order(self, values: np.ndarray) -> np.ndarray:
        """Return `values`, which follow `example_order`, in the order of the examples."""
        result = np.empty_like(values)
        result[self.example_order] = values
        return result


class DatabaseView:
    """A database as its examples see it: each is a row of the entity table, and a cutoff."""

    def __init__(
        self, tables: DatabaseTables, layout: DatabaseLayout, rows: np.ndarray, cutoffs: np.ndarray
    ) -> None:
        self.tables, self.layout, self.cutoffs = tables, layout, cutoffs
        self.compute_times = cache(self._compute_times)
        self._compute_ranks = cache(_compute_ranks)
        self._last_rows: dict[tuple[tuple[Join, ...], tuple[str, ...]], np.ndarray] = {}
        self._sorted_entities: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
        times = gather(self.compute_times(layout.entity), rows, np.nan)
        is_visible = times <= cutoffs if layout.is_entity_at_cutoff else times < cutoffs
        self.entity_rows = np.where(is_visible, rows, NO_ROW)

    def get_column(self, table: str, name: str) -> Column:
        if name not in self.tables.get(table, ()):
            table, name = find_column(f"{table}.{name}", self.tables)
        return self.tables[table][name]

    def get_dates(self, table: str, name: str) -> np.ndarray:
        return require_dates(self.get_column(table, name), f"{table}.{name}")

    def count_rows(self, table: str) -> int:
        names = [name for name in self.tables if name.lower() == table.lower()]
        if not names:
            raise DataError(f"there is no table {table}", fix="give the same tables as in training")
        return count_table_rows(self.tables[table if table in names else names[0]])

    def find_parent_rows(self, link: Link) -> np.ndarray:
        """Return the parent of each child row, or `NO_ROW`."""
        child, parent = (
            [self.get_column(key.table, name) for name in key.columns]
            for key in (link.child, link.parent)
        )
        return match_rows(child, parent)

    def has_foreign_key(self, link: Link) -> np.ndarray:
        """Return whether each child row has a value in every column of `link`."""
        columns = [self.get_column(link.child.table, name).codes for name in link.child.columns]
        return ~np.isnan(columns).any(axis=0)

    def _compute_times(self, table: str, entry: Link | None = None) -> np.ndarray:
        """Return each row's own time or, if `table` is undated, the latest of its parents'."""
        if name := self.layout.get_time_column(table):
            return self.get_dates(table, name)
        times = np.full(self.count_rows(table), -np.inf)
        for link in self.layout.list_time_links(table, entry):
            parent_times = self.compute_times(link.parent.table)
            inherited = gather(parent_times, self.find_parent_rows(link), np.nan)
            times = np.maximum(times, np.where(self.has_foreign_key(link), inherited, -np.inf))
        return times

    def find_single_rows(self, joins: tuple[Join, ...], column: str) -> np.ndarray:
        """Return each example's visible row, or `NO_ROW`, after the joins that lead to one row.

        `column` is what will be read at the end of `joins`.
        """
        rows = self.entity_rows
        for index, join in enumerate(split_joins(joins)[0]):
            if join.direction == PARENT:
                rows = gather(self.find_parent_rows(join.link), rows, NO_ROW)
                times = gather(self.compute_times(join.destination.table), rows, np.nan)
                rows = np.where(times < self.cutoffs, rows, NO_ROW)
                continue
            tie_columns = self.layout.list_tie_columns(joins, index, column)
            if (key := (joins[: index + 1], tie_columns)) not in self._last_rows:
                self._last_rows[key] = self._find_last_rows(rows, join, tie_columns)
            rows = self._last_rows[key]
        return rows

    def _find_last_rows(
        self, anchors: np.ndarray, join: Join, tie_columns: Sequence[str]
    ) -> np.ndarray:
        children = self._collect_rows(anchors, [join], tie_columns, join.destination.table)
        starts, ends = children.find_starts(0), children.find_ends()
        last_indices = np.where(ends > starts, ends - 1, NO_ROW)
        return children.restore_order(gather(children.rows, last_indices, NO_ROW))

    def build_row_set(
        self, joins: tuple[Join, ...], date_column: str = "", tie_columns: Sequence[str] = ()
    ) -> RowSet:
        """Return the rows at the end of `joins`, with rows of equal time sorted by `tie_columns`.

        With `date_column`, a row's time is that date if it is later, and missing if it is missing.
        """
        anchors, table = self.find_single_rows(joins, date_column), self.layout.get_end_table(joins)
        return self._collect_rows(anchors, split_joins(joins)[1], tie_columns, table, date_column)

    def _collect_rows(
        self,
        anchors: np.ndarray,
        joins: Sequence[Join],
        tie_columns: Sequence[str],
        table: str,
        date_column: str = "",
    ) -> RowSet:
        example_order, example_keys, last_keys = self._sort_examples(anchors)
        row_counts: list[list[int]] = [[] for _ in joins]  # of each join, from each thread

        def collect_part(part: slice) -> tuple[np.ndarray, np.ndarray]:
            joined = _JoinedRows.from_keys(last_keys[part])
            for join, counts in zip(joins, row_counts, strict=True):
                joined = self._apply_join(joined, join, counts)
            if date_column:
                joined = joined.add_times(self.get_dates(table, date_column))
            return joined.sort_rows([column[joined.rows] for column in ranks])

        ranks = [self._compute_ranks(self.get_column(table, name)) for name in tie_columns]
        step_count = STEPS_PER_JOINED_ROW * self.count_rows(table) * len(last_keys)
        step_count //= max(self.count_rows(joins[0].source.table if joins else table), 1)
        rows, keys = zip(*map_slices(collect_part, len(last_keys), step_count), strict=True)
        return RowSet(
            table, np.concatenate(rows), np.concatenate(keys), example_order, example_keys
        )

    def _sort_examples(self, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a `RowSet`'s `example_order` and `example_keys`, and each group's last key."""
        is_entity = anchors is self.entity_rows  # as for most paths
        if is_entity and self._sorted_entities:
            return self._sorted_entities
        order = _sort_indices([anchors, self.cutoffs])
        keys = _build_keys(anchors[order], self.cutoffs[order])
        is_last = np.diff(keys.real, append=np.inf) > 0
        result = order, keys, keys[is_last & (keys.real != NO_ROW)]
        if is_entity:
            self._sorted_entities = result
        return result

    def _apply_join(self, joined: _JoinedRows, join: Join, row_counts: list[int]) -> _JoinedRows:
        parent_rows = self.find_parent_rows(join.link)
        if join.direction == PARENT:
            rows = parent_rows[joined.rows]
            indices = np.flatnonzero(rows != NO_ROW)
            rows = rows[indices]
        else:
            parent_count = self.count_rows(join.source.table)
            indices, rows = _match_children(
                joined.rows, parent_rows, parent_count, join, row_counts
            )
        joined = _JoinedRows(joined.group_keys, joined.groups[indices], rows, joined.times[indices])
        return joined.add_times(self.compute_times(join.destination.table, join.link))


@dataclass(frozen=True, eq=False)
class _JoinedRows:
    """Paths from `groups` to `rows`, with the latest time on each.

    `groups` are indices into `group_keys`, which holds each group and its last cutoff.
    """

    group_keys: np.ndarray
    groups: np.ndarray
    rows: np.ndarray
    times: np.ndarray

    @classmethod
    def from_keys(cls, keys: np.ndarray) -> _JoinedRows:
        """Return the path without joins from each group."""
        return cls(
            keys, np.arange(len(keys)), keys.real.astype(np.intp), np.full(len(keys), -np.inf)
        )

    def add_times(self, row_times: np.ndarray) -> _JoinedRows:
        """Return the paths that stay visible if their last rows have the times `row_times`."""
        times = np.maximum(self.times, row_times[self.rows])
        indices = np.flatnonzero(times < self.group_keys.imag[self.groups])
        return _JoinedRows(
            self.group_keys, self.groups[indices], self.rows[indices], times[indices]
        )

    def sort_rows(self, ranks: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return the `rows` and `keys` of a `RowSet`, with ties in time sorted by `ranks`."""
        order = _sort_indices([self.groups, self.times, *ranks])
        keys = self.group_keys[self.groups[order]]
        keys.imag = self.times[order]
        return self.rows[order], keys


def _match_children(
    rows: np.ndarray, parent_rows: np.ndarray, parent_count: int, join: Join, row_counts: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair of an index into `rows` and a child of that row, in the children's order.

    The number of pairs is appended to `row_counts`, whose sum is limited.
    """
    counts = np.bincount(rows, minlength=parent_count + 1)  # the last is for `NO_ROW`
    children = np.flatnonzero((counts > 0)[parent_rows])
    parents, has_repeats = parent_rows[children], counts.max() > 1
    row_counts.append(int(counts[parents].sum()) if has_repeats else len(children))
    if sum(row_counts) > MAX_JOINED_ROW_COUNT:
        cause = f"the join to {join.name} has more rows than the limit of {MAX_JOINED_ROW_COUNT:,}"
        raise LimitError(cause, fix="use a shorter path, or one that starts with a `last_` join")
    if not has_repeats:
        index_by_row = np.empty(parent_count, np.intp)
        index_by_row[rows] = np.arange(len(rows))
        return index_by_row[parents], children
    ends = counts.cumsum()[parents]
    child_indices, indices = expand_ranges(ends - counts[parents], ends)
    return _sort_indices([rows])[indices], children[child_indices]


def expand_ranges(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each range, once for each of its members, and those members."""
    counts = ends - starts
    indices = np.repeat(np.arange(len(starts)), counts)
    return indices, np.arange(len(indices)) + (ends - counts.cumsum())[indices]


def _compute_ranks(column: Column) -> np.ndarray:
    """Return numbers that sort as the values of `column` do, with missing values first."""
    return np.fmax(column.sort_categories().codes, -np.inf)


def _sort_indices(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Return the indices that sort stably by each of `arrays` in turn.

    This radix sort skips the last arrays if they are in order already, as times often are.
    """
    is_ordered, unordered_count = np.True_, len(arrays)
    for index, array in reversed([*enumerate(arrays)]):
        is_ordered = (array[:-1] < array[1:]) | (is_ordered & (array[:-1] == array[1:]))
        unordered_count = index if is_ordered.all() else unordered_count
    if not unordered_count:
        return np.arange(len(arrays[0]))
    order = _sort_stably(arrays[unordered_count - 1])
    for array in reversed(arrays[: unordered_count - 1]):
        order = order[_sort_stably(array[order])]
    return order


def _sort_stably(values: np.ndarray) -> np.ndarray:
    """Return a stable `argsort`, by the much faster sort of integers that pack value and index."""
    index_bits = len(values).bit_length()
    limit = 2 ** (62 - index_bits)
    keys = values.astype(np.int64) if -limit < values.min() <= values.max() < limit else None
    if keys is None or (values.dtype.kind == "f" and (keys != values).any()):
        keys = np.unique(values, return_inverse=True)[1]
    keys <<= index_bits
    keys |= np.arange(len(keys))
    keys.sort()
    keys &= (1 << index_bits) - 1
    return keys


def _build_keys(groups: np.ndarray, times: np.ndarray) -> np.ndarray:
    keys = np.empty(len(groups), complex)
    keys.real, keys.imag = groups, times
    return keys
