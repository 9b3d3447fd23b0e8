"""Relations: the facts of one predicate, with indexes for bulk joins and for point lookups."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from operator import itemgetter

import numpy as np

from symml.engine.limits import check_limits
from symml.engine.storage.rowsets import BATCH_SIZE, RowSet, deduplicate_rows
from symml.engine.symbol_table import Ids

type IdRow = tuple[int, ...]
type Positions = tuple[int, ...]
type LookupKey = int | IdRow
"""The ids at some positions. A key of one id is that id."""
_UNIT_ROWS: list[IdRow] = [()]
SAMPLE_SIZE = 2048
MAX_ROWS_DELETED_FROM_INDEX = 8
"""After a larger retraction, sorting the rows again is faster than copying an index for each."""
MAX_EAGER_LOOKUP_ROWS = 256
"""A relation of at most this many facts is loaded entirely on its first lookup."""


def build_projection[T](positions: Sequence[int]) -> Callable[[Sequence[T]], tuple[T, ...]]:
    """Return a function that selects the items at `positions` from a row, as a tuple."""
    if len(positions) > 1:
        return itemgetter(*positions)
    if not positions:
        return lambda row: ()
    position = positions[0]
    return lambda row: (row[position],)


def build_key_getter(positions: Sequence[int]) -> Callable[[Sequence[int]], LookupKey]:
    """Return a function like `build_projection`'s, except that a single item is not wrapped."""
    return itemgetter(*positions) if positions else lambda row: ()


def to_rows(columns: Iterable[Ids], row_count: int) -> list[IdRow]:
    value_lists = [column.tolist() for column in columns]
    return list(zip(*value_lists, strict=True)) if value_lists else [()] * row_count


def to_columns(rows: Sequence[IdRow], arity: int) -> np.ndarray:
    return np.array(rows, np.int32).reshape(len(rows), arity).T


class Relation(RowSet):
    """An append-only set of facts, so a reader that has seen n rows lacks only the later ones.

    Joins see the first `visible_count` rows. The first `stable_count` precede the last round.
    """

    def __init__(self, arity: int) -> None:
        super().__init__(arity)
        self.stable_count = self.visible_count = 0
        self._indexes: dict[Positions, list[IndexSegment]] = {}
        self._lookups: dict[Positions, IndexLookup] = {}
        self._fan_outs: dict[int, tuple[int, float]] = {}
        self._buffered_rows: list[IdRow] = []

    def insert_rows(self, columns: Sequence[Ids] | np.ndarray, row_count: int) -> None:
        """Add rows, which may contain duplicates, and make them visible."""
        if self.size:
            self.add_rows(columns, row_count)
        else:
            self.append_rows(*deduplicate_rows(columns, row_count))
        self.publish_rows()

    def publish_rows(self) -> None:
        """End a round: make the rows that were added in it visible."""
        self.stable_count = self.visible_count
        if self.size > self.visible_count:
            self.visible_count = self.size
            for lookup in self._lookups.values():
                lookup.reset_cache()

    def build_row_inserter(self) -> Callable[[list[IdRow]], list[IdRow]]:
        """Return a function that inserts rows and returns the new ones.

        Until `flush_buffer` is called, the rows are visible to lookups only.
        """
        positions = tuple(range(self.arity))
        membership = self.get_lookup(positions)
        get_key = build_key_getter(positions)
        buffer = self._buffered_rows
        other_lookups = [lookup for lookup in self._lookups.values() if lookup is not membership]

        def insert_new_rows(rows: list[IdRow]) -> list[IdRow]:
            start = len(buffer)
            for row in rows:
                key = get_key(row)
                if not (
                    membership.get(key) if membership.is_complete else membership.get_rows(key)
                ):
                    buffer.append(row)
                    membership[key] = _UNIT_ROWS
                    for lookup in other_lookups:
                        lookup.add_row(row)
            return buffer[start:]

        return insert_new_rows

    def flush_buffer(self, delta_count: int) -> None:
        """Move buffered rows into the columns. The last `delta_count` are the current delta."""
        self.append_rows(to_columns(self._buffered_rows, self.arity), len(self._buffered_rows))
        self._buffered_rows.clear()
        self.stable_count = self.size - delta_count
        self.visible_count = self.size

    def estimate_fan_out(self, position: int) -> float:
        """Estimate the number of facts per distinct value of the column at `position`."""
        measured_count, fan_out = self._fan_outs.get(position, (0, 1.0))
        if self.visible_count > 2 * measured_count:
            fan_out = self.visible_count / _estimate_distinct_count(
                self.get_columns(0, self.visible_count)[position]
            )
            self._fan_outs[position] = self.visible_count, fan_out
        return fan_out

    def estimate_rows(self, positions: Iterable[int]) -> float:
        """Estimate the number of matching facts when the columns at `positions` are bound."""
        row_estimate = float(self.visible_count)
        for position in positions:
            row_estimate *= self.estimate_fan_out(position) / max(self.visible_count, 1)
        return row_estimate

    def find_segments(
        self, positions: Positions, keys: Sequence[Ids], end: int
    ) -> list[IndexSegment]:
        """Return segments that contain every row before `end` that matches one of `keys`."""
        rows = None if positions in self._indexes else self.scan_candidates(positions, keys, end)
        if rows is None:
            return self.update_index(positions, end)
        return [IndexSegment(self.take_rows(rows), positions, 0)] if len(rows) else []

    def update_index(self, positions: Positions, end: int) -> list[IndexSegment]:
        """Return segments that cover the rows before `end`. Sizes halve, so there are O(log n)."""
        segments = self._indexes.setdefault(positions, [])
        start = segments[-1].end if segments else 0
        if start < end:
            while segments and 2 * (end - start) >= start - segments[-1].start:
                start = segments.pop().start
            segments.append(IndexSegment(self.get_columns(start, end), positions, start))
        return [segment for segment in segments if segment.start < end]

    def get_lookup(self, positions: Positions) -> IndexLookup:
        if positions not in self._lookups:
            self._lookups[positions] = IndexLookup(self, positions)
        return self._lookups[positions]

    def exclude_rows(self, row_numbers: np.ndarray) -> Relation:
        """Return a new relation without the rows at the distinct `row_numbers`."""
        remaining = Relation(self.arity)
        remaining.reserve_rows(self.size - len(row_numbers))
        if len(row_numbers) > MAX_ROWS_DELETED_FROM_INDEX:
            columns = [np.delete(column, row_numbers) for column in self.get_columns()]
            remaining.append_rows(columns, self.size - len(row_numbers))
        else:
            excluded = sorted(row_numbers.tolist())
            for previous, end in pairwise([-1, *excluded, self.size]):
                remaining.append_rows(self.get_columns(previous + 1, end), end - previous - 1)
            remaining._fan_outs = self._fan_outs.copy()
            for positions, segments in self._indexes.items():
                updated = (segment.exclude_rows(excluded, remaining) for segment in segments)
                remaining._indexes[positions] = [item for item in updated if item.start < item.end]
        remaining.publish_rows()
        return remaining


def _estimate_distinct_count(column: Ids) -> float:
    """Return the number of distinct values, estimated from a sample if `column` is long."""
    if len(column) <= SAMPLE_SIZE:
        return len(set(column.tolist()))
    sample = np.sort(column.take(np.unique(np.arange(SAMPLE_SIZE) ** 2 * 2654435761 % len(column))))
    run_lengths = np.diff(np.flatnonzero(np.diff(sample, prepend=-1, append=-1)))
    collision_rate = (run_lengths * (run_lengths - 1)).sum() / (len(sample) * (len(sample) - 1))
    return len(column) / (1 + collision_rate * (len(column) - 1))


class IndexSegment:
    """A run of a relation's rows, sorted by the key columns.

    Keys are found by binary search, until enough probes amortize building a table of offsets.
    """

    def __init__(self, columns: np.ndarray, positions: Positions, start: int) -> None:
        row_count = columns.shape[1]
        self.start = start
        self.end = start + row_count
        self._source = columns
        self._sorted_columns = dict[int, Ids]()
        self._groups = RowSet(len(positions)) if len(positions) > 1 else None
        if self._groups:
            keys = self._groups.index_rows(columns[list(positions)], row_count)
        else:
            keys = columns[positions[0]]
        self._order = None
        if not (keys[1:] >= keys[:-1]).all():
            packed = keys.astype(np.int64) << 32 | np.arange(row_count)
            check_limits()
            packed.sort()
            check_limits()
            keys = (packed >> 32).astype(np.int32)
            self._order = packed.astype(np.int32)
        self._keys = keys
        self._key_offset = int(keys[0]) - 1
        self._probe_count = 0
        self._key_range = int(keys[-1]) - self._key_offset + 2

    def exclude_rows(self, row_numbers: list[int], remaining: RowSet) -> IndexSegment:
        """Return this segment for the `remaining` rows, which lack the sorted `row_numbers`."""
        first, last = (bisect_left(row_numbers, bound) for bound in (self.start, self.end))
        segment = copy(self)
        segment.start, segment.end = self.start - first, self.end - last
        segment._source = remaining.get_columns(segment.start, segment.end)
        if self._order is None:  # then these are views, which would keep the old rows in memory
            segment._keys, segment._sorted_columns = self._keys.copy(), {}
        for row_number in reversed(row_numbers[first:last]):
            segment._delete_row(row_number - self.start)
        return segment

    def _delete_row(self, row_index: int) -> None:
        """Replace each sorted array by a copy without the row at `row_index` of the source."""
        sorted_index = row_index
        if self._order is not None:
            sorted_index = int((self._order == row_index).argmax())
            self._order = np.delete(self._order, sorted_index)
            self._order -= self._order > row_index
        if "_offsets" in vars(self):
            self._offsets = self._offsets.copy()
            self._offsets[self._keys[sorted_index] - self._key_offset + 1 :] -= 1
        self._keys = np.delete(self._keys, sorted_index)
        self._sorted_columns = {
            position: np.delete(column, sorted_index)
            for position, column in self._sorted_columns.items()
        }

    def get_column(self, position: int) -> Ids:
        if position not in self._sorted_columns:
            column = self._source[position]
            self._sorted_columns[position] = (
                column if self._order is None else column.take(self._order)
            )
        return self._sorted_columns[position]

    @cached_property
    def _offsets(self) -> np.ndarray:
        """The first row of each key `_key_offset + i`. The first and last keys are sentinels."""
        offsets = np.zeros(self._key_range + 1, np.int32)
        np.cumsum(
            np.bincount(self._keys - self._key_offset, minlength=self._key_range), out=offsets[1:]
        )
        return offsets

    def find_ranges(self, columns: Sequence[Ids], row_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the first row and the row count of each key in `columns`."""
        keys = self._groups.find_rows(columns, row_count) if self._groups else columns[0]
        self._probe_count += row_count
        if 64 * self._probe_count < self._key_range:
            starts = self._keys.searchsorted(keys)
            return starts, self._keys.searchsorted(keys, "right") - starts
        keys = np.subtract(keys, self._key_offset, dtype=np.intp)
        starts = self._offsets[:-1].take(keys, mode="clip")
        return starts, self._offsets[1:].take(keys, mode="clip") - starts

    def build_row_reader(self, positions: Positions) -> Callable[[int], list[IdRow]]:
        """Return a function from a key's id to its matching rows, projected onto `positions`."""
        columns = [
            memoryview(np.ascontiguousarray(self.get_column(position))) for position in positions
        ]  # type: ignore[arg-type]
        key_offset = self._key_offset
        key_range = self._key_range
        is_dense = key_range < 64 * len(self._keys)
        single_column = columns[0] if len(columns) == 1 else None
        table = memoryview(self._offsets if is_dense else np.ascontiguousarray(self._keys))  # type: ignore[arg-type]

        def read_rows(key: int) -> list[IdRow]:
            if not 0 < key - key_offset < key_range:
                return []
            if is_dense:
                start = table[key - key_offset]
                end = table[key - key_offset + 1]
            else:
                start = bisect_right(table, key - 1)
                end = bisect_right(table, key)
            if single_column is not None:
                return (
                    [(single_column[start],)]
                    if end - start == 1
                    else [(value,) for value in single_column[start:end]]
                )
            if not columns:
                return [()] * (end - start)
            return list(zip(*[column[start:end] for column in columns], strict=False))

        return read_rows


@dataclass(init=False, repr=False, eq=False, slots=True)
class IndexLookup(dict[LookupKey, Sequence[IdRow]]):
    """A cache from the values at the key positions to the other values of each matching fact.

    Keys are fetched from an index one at a time, until loading all rows becomes cheaper.
    """

    is_complete: bool
    _relation: Relation
    _key_positions: Positions
    _value_positions: Positions
    _get_key: Callable[[IdRow], LookupKey]
    _get_values: Callable[[IdRow], IdRow]
    _leading_index: int
    _readers: list[Callable[[int], list[IdRow]]] | None
    _fetch_cost: int

    def __init__(self, relation: Relation, positions: Positions) -> None:
        self._relation = relation
        self._key_positions = positions
        self._value_positions = tuple(
            position for position in range(relation.arity) if position not in positions
        )
        self._get_key, self._get_values = (
            build_key_getter(positions),
            build_projection(self._value_positions),
        )
        self.reset_cache()

    def reset_cache(self) -> None:
        self.clear()
        self.is_complete = False
        self._fetch_cost = 0
        self._readers = None

    def get_rows(self, key: LookupKey) -> Sequence[IdRow]:
        matches = self.get(key)
        return self.fetch_rows(key) if matches is None else matches

    def add_row(self, row: IdRow) -> None:
        key = self._get_key(row)
        if not isinstance(rows := self.get_rows(key), list):
            self[key] = rows = list(rows)
        rows.append(self._get_values(row))

    def fetch_rows(self, key: LookupKey) -> Sequence[IdRow]:
        """Fetch, cache and return the rows for an uncached `key`."""
        if self.is_complete:
            return ()
        if (
            not self._key_positions
            or self._fetch_cost + MAX_EAGER_LOOKUP_ROWS > self._relation.visible_count
        ):
            self._load_all_rows()
            return self.get(key, ())
        if self._readers is None:
            self._build_readers()
        is_single_key = len(self._key_positions) == 1
        matches: list[IdRow] = []
        for read_rows in self._readers or ():
            matches += read_rows(key if isinstance(key, int) else key[self._leading_index])
        self._fetch_cost += 1 + len(matches) if is_single_key else 4 + len(matches)
        if not is_single_key:
            matches = [self._get_values(row) for row in matches if self._get_key(row) == key]
        self[key] = rows = tuple(matches)  # unlike a list, the garbage collector soon ignores it
        return rows

    def _build_readers(self) -> None:
        relation = self._relation
        leading_position = (
            min(self._key_positions, key=relation.estimate_fan_out)
            if self._key_positions[1:]
            else self._key_positions[0]
        )
        self._leading_index = self._key_positions.index(leading_position)
        output_positions = (
            tuple(range(relation.arity)) if self._key_positions[1:] else self._value_positions
        )
        self._readers = [
            segment.build_row_reader(output_positions)
            for segment in relation.update_index((leading_position,), relation.visible_count)
        ]

    def _load_all_rows(self) -> None:
        visible_count = self._relation.visible_count
        loaded = dict[LookupKey, list[IdRow]]()
        for start in range(0, visible_count, BATCH_SIZE):
            check_limits()
            row_count = min(BATCH_SIZE, visible_count - start)
            columns = self._relation.get_columns(start, start + row_count)
            keys = columns[list(self._key_positions)]
            value_rows = to_rows(columns[list(self._value_positions)], row_count)
            key_list = keys[0].tolist() if len(keys) == 1 else to_rows(keys, row_count)
            for key, value_row in zip(key_list, value_rows, strict=True):
                loaded.setdefault(key, []).append(value_row)
        self.update(loaded | self)  # cached entries take precedence: they include buffered rows
        self.is_complete = True
