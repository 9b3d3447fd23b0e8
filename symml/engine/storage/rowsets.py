"""Column-oriented sets of rows of ids, with vectorized membership tests."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from symml.engine.limits import check_limits
from symml.engine.storage.hash_tables import (
    BitMap,
    DirectTable,
    IdColumns,
    KeyTable,
    RowNumberTable,
    hash_rows,
)

type MembershipTable = BitMap | DirectTable | KeyTable | RowNumberTable

BATCH_SIZE = 32_512
"""Rows handled at once: enough to hide Python's overhead, and few enough to stay in cache."""
MAX_BITMAP_BITS = 30
"""The maximum key width of a `BitMap`."""
MIN_BITMAP_ROWS = 1000
"""A smaller set is hashed, since a bit map takes longer to set up."""
MAX_DIRECT_SLOTS_PER_ROW = 32
"""Rows whose values are sparser than this are hashed instead."""
MAX_BUFFERED_ROWS = 1 << 22
"""The number of rows that are buffered before duplicates are removed."""
MIN_LOOKUP_VALUES = 6
"""Comparing a column with fewer values than this is faster than a lookup table."""
SCAN_FILTER_SIZE = 1 << 18
"""That table is indexed by a value's low bits, so that its size is independent of the values."""
MIN_SCAN_RATIO, MAX_LINEAR_SCANS = 500, 40
"""A set much larger than the probe is scanned up to `MAX_LINEAR_SCANS` times before indexing."""
ROWS_PER_SCAN = 1250
"""A smaller set is scanned at most once per this many rows, since each scan has a fixed cost."""


class RowSet:
    """Distinct rows, numbered in insertion order.

    The membership table covers the first `_indexed_count` rows. It is updated lazily, and its type
    is selected again each time that it fills.
    """

    def __init__(self, arity: int) -> None:
        self.arity = arity
        self.size = 0
        self._data = np.empty((arity, 0), np.int32)
        self._table: MembershipTable | None = None
        self._indexed_count = 0
        self._scan_count = 0
        self._needs_row_numbers = False

    def get_columns(self, start: int = 0, end: int | None = None) -> np.ndarray:
        return self._data[:, start : self.size if end is None else end]

    def take_rows(self, row_numbers: np.ndarray) -> np.ndarray:
        """Return the columns of some rows. `get_columns().take` would first copy every row."""
        return self._data.take(row_numbers, axis=1)

    def reserve_rows(self, row_count: int) -> None:
        if self.size + row_count > self._data.shape[1]:
            capacity = max(self.size + row_count + row_count // 8, 3 * self.size)
            data = np.empty((self.arity, capacity), np.int32)
            data[:, : self.size] = self.get_columns()
            self._data = data
            if isinstance(self._table, RowNumberTable):
                self._table.stored_columns = data

    def append_rows(self, columns: IdColumns, row_count: int) -> None:
        """Append rows that are known to be new and distinct."""
        self.reserve_rows(row_count)
        for position, column in enumerate(columns):
            self._data[position, self.size : self.size + row_count] = column
        self.size += row_count

    def add_rows(self, columns: IdColumns, row_count: int) -> np.ndarray:
        """Append the rows that are new, and return their indices in `columns`."""
        if row_count > 2 * BATCH_SIZE:
            chunks = _iter_chunks(columns, row_count)
            return np.concatenate(
                [self.add_rows(chunk, size) + start for start, chunk, size in chunks]
            )
        if not self.arity or not row_count:
            new_count = min(row_count, 0 if self.size else 1)  # at most the one empty row
            self.append_rows((), new_count)
            return np.arange(new_count)
        if scan := self._scan_rows(columns):
            new_indices = scan[0].add_rows(columns, row_count)
            self.append_rows([column.take(new_indices) for column in columns], len(new_indices))
            return new_indices
        return self._add_by_table(columns, row_count)

    def _add_by_table(self, columns: IdColumns, row_count: int) -> np.ndarray:
        table = self._update_table(columns, row_count)
        new_indices = (
            table.add_rows(columns, self._compute_max_bits(row_count))
            if isinstance(table, BitMap)
            else None
        )
        if new_indices is None:
            hash_table = self._build_hash_table(row_count) if isinstance(table, BitMap) else table
            if isinstance(hash_table, RowNumberTable):
                self.append_rows(columns, row_count)
                self.size -= row_count
            new_indices = hash_table.add_rows(columns)
        is_in_order = (
            len(new_indices) == row_count and self._table is table and isinstance(table, BitMap)
        )
        self.append_rows(
            columns if is_in_order else [column.take(new_indices) for column in columns],
            len(new_indices),
        )
        self._indexed_count = self.size
        return new_indices

    def contains_rows(self, columns: IdColumns, row_count: int) -> np.ndarray:
        if not self.arity or not self.size or not row_count:
            return np.full(row_count, self.size > 0)
        if scan := self._scan_rows(columns):
            return scan[0].contains_rows(columns, row_count)
        return self._update_table((), 0).contains_rows(columns)

    def scan_candidates(
        self, positions: Sequence[int], keys: IdColumns, end: int
    ) -> np.ndarray | None:
        """Return the numbers of the rows before `end` that may match `keys`, by a linear scan.

        Return None if there have been so many scans, or are so many keys, that a table is cheaper.
        """
        max_scan_count = min(MAX_LINEAR_SCANS, end // ROWS_PER_SCAN)
        if self._scan_count >= max_scan_count or end < MIN_SCAN_RATIO * len(keys[0]):
            return None
        value_sets = [set(key.tolist()) for key in keys]
        (position, values), *others = sorted(
            zip(positions, value_sets, strict=True), key=lambda item: len(item[1])
        )
        self._scan_count += min(MIN_LOOKUP_VALUES, len(values))
        row_numbers = _match_values(self._data[position, :end], values).nonzero()[0]
        for position, values in others:
            column = self._data[position].take(row_numbers)
            row_numbers = row_numbers.compress(_match_values(column, values))
        return row_numbers

    def _scan_rows(self, columns: IdColumns) -> tuple[RowSet, np.ndarray] | None:
        """Return the rows that may equal those of `columns`, and their numbers, or None."""
        if self._table is not None:
            return None
        if (row_numbers := self.scan_candidates(range(self.arity), columns, self.size)) is None:
            return None
        candidates = RowSet(self.arity)
        candidates.append_rows(self.take_rows(row_numbers), len(row_numbers))
        candidates._scan_count = MAX_LINEAR_SCANS
        return candidates, row_numbers

    def find_rows(self, columns: IdColumns, row_count: int) -> np.ndarray:
        """Return the number of each row, or -1."""
        self._needs_row_numbers = True
        if isinstance(self._table, BitMap | KeyTable):
            self._table = None
        if not self.arity or not self.size or not row_count:
            return np.full(row_count, 0 if self.size else -1, np.int32)
        if scan := self._scan_rows(columns):
            candidates, row_numbers = scan
            return np.append(row_numbers, -1).astype(np.int32)[
                candidates.find_rows(columns, row_count)
            ]
        table = self._update_table((), 0)
        assert isinstance(table, DirectTable | RowNumberTable)
        return table.find_rows(columns)

    def index_rows(self, columns: IdColumns, row_count: int) -> np.ndarray:
        """Add the rows, and return the number of each."""
        row_numbers = self.find_rows(columns, row_count)
        if len(new_indices := (row_numbers < 0).nonzero()[0]):
            if len(new_indices) < row_count:
                columns = [column.take(new_indices) for column in columns]
            self.add_rows(columns, len(new_indices))
            row_numbers[new_indices] = self.find_rows(columns, len(new_indices))
        return row_numbers

    def _compute_max_bits(self, row_count: int) -> int:
        return min(MAX_BITMAP_BITS, max(25, (self.size + row_count).bit_length() + 11))

    def _has_capacity(self, table: MembershipTable, columns: IdColumns, row_count: int) -> bool:
        if isinstance(table, DirectTable):
            return all(map(table.covers_rows, [columns, self.get_columns(self._indexed_count)]))
        return isinstance(table, BitMap) or 5 * (self.size + row_count) <= 2 * len(table.slots)

    def _select_table(self, columns: IdColumns, row_count: int) -> MembershipTable:
        """Return a new table of the type that suits the stored rows and `columns`."""
        total = self.size + row_count
        tables = [table for table in (self.get_columns(), columns) if len(table) and len(table[0])]
        ranges = [_find_padded_range(parts) for parts in zip(*tables, strict=True)]
        suits_bitmap = (
            not self._needs_row_numbers
            and total >= MIN_BITMAP_ROWS
            and max(values.stop for values in ranges) <= 80 * total
        )
        is_dense = math.prod(map(len, ranges)) <= MAX_DIRECT_SLOTS_PER_ROW * total
        if not (suits_bitmap or is_dense):
            return self._build_hash_table(row_count)
        self._indexed_count = 0
        if is_dense and (self.arity == 1 or not suits_bitmap):
            return DirectTable(ranges)
        return BitMap(self.arity)

    def _update_table(self, columns: IdColumns, row_count: int) -> MembershipTable:
        """Return the membership table, up to date and with capacity for the rows of `columns`."""
        table = self._table
        if table is None or not self._has_capacity(table, columns, row_count):
            self._table = table = self._select_table(columns, row_count)
        if self._indexed_count < self.size:
            for _, chunk, chunk_size in _iter_chunks(
                self.get_columns(self._indexed_count), self.size - self._indexed_count
            ):
                if not isinstance(table, BitMap):
                    table.insert_distinct(chunk)
                elif table.add_rows(chunk, self._compute_max_bits(row_count)) is None:
                    return self._build_hash_table(row_count)
                self._indexed_count += chunk_size  # a limit may be reached before the next chunk
        return table

    def _build_hash_table(self, row_count: int) -> KeyTable | RowNumberTable:
        total = self.size + row_count
        self._table = None  # free the old table before allocating the new one
        slots_per_row = 10 if total < 1 << 20 else 4
        slot_count = 1 << (slots_per_row * total + 1000).bit_length()
        fits_in_key = self.arity <= 2 and not self._needs_row_numbers
        table = KeyTable(slot_count) if fits_in_key else RowNumberTable(slot_count, self._data)
        for _, chunk, _ in _iter_chunks(self.get_columns(), self.size):
            table.insert_distinct(chunk)
        self._table = table
        self._indexed_count = self.size
        return table


def _find_padded_range(columns: Sequence[np.ndarray]) -> range:
    """Return a range around the values of `columns`, so that a table grows geometrically."""
    low, high = min(int(ids.min()) for ids in columns), max(int(ids.max()) for ids in columns)
    padding = (high - low) // 4
    return range(low - padding, high + padding + 1)


def _match_values(column: np.ndarray, values: set[int]) -> np.ndarray:
    """Return a mask that includes each item of `column` that is one of `values`."""
    if len(values) < MIN_LOOKUP_VALUES:
        return reduce(np.logical_or, [column == value for value in values])
    is_member = np.zeros(SCAN_FILTER_SIZE, bool)
    is_member[np.fromiter(values, np.intp) % SCAN_FILTER_SIZE] = True
    return is_member.take(column & (SCAN_FILTER_SIZE - 1))


def _iter_chunks(columns: IdColumns, row_count: int) -> Iterator[tuple[int, IdColumns, int]]:
    for start in range(0, row_count, BATCH_SIZE):
        check_limits()
        chunk = [column[start : start + BATCH_SIZE] for column in columns]
        yield start, chunk, min(BATCH_SIZE, row_count - start)


class DeduplicatingBuffer:
    """Accumulates rows that are read only at the end. Unless `may_repeat`, they are distinct.

    Duplicates are removed by sorting, which cannot be interrupted. So once many rows are distinct,
    a `RowSet` removes the duplicates from each batch instead.
    """

    def __init__(self, arity: int, may_repeat: bool = True) -> None:
        self._chunks: list[IdColumns] = [np.zeros((arity, 0), np.int32)]
        self._may_repeat = may_repeat
        self._size = 0
        self.distinct_count = 0
        self._row_set: RowSet | None = None

    def add_rows(self, columns: IdColumns, row_count: int) -> int:
        """Add rows, and return the increase in `distinct_count`, which is updated lazily."""
        previous_count = self.distinct_count
        if self._row_set:
            self.distinct_count += len(self._row_set.add_rows(columns, row_count))
            return self.distinct_count - previous_count
        self._chunks.append(columns)
        self._size += row_count
        if not self._may_repeat:
            self.distinct_count = self._size
        elif self._size > MAX_BUFFERED_ROWS + previous_count + min(
            2 * previous_count, 2 * MAX_BUFFERED_ROWS
        ):
            columns, self.distinct_count = self.collect_rows()
            if self.distinct_count > 2 * MAX_BUFFERED_ROWS:
                self._row_set = RowSet(len(columns))
                self._chunks = []
                self._row_set.append_rows(columns, self.distinct_count)
        return self.distinct_count - previous_count

    def collect_rows(self) -> tuple[IdColumns, int]:
        """Return the columns of the distinct rows, and their count."""
        if self._row_set:
            return self._row_set.get_columns(), self._row_set.size
        columns: IdColumns = [np.concatenate(chunks) for chunks in zip(*self._chunks, strict=True)]
        self._chunks.clear()
        check_limits()
        if self._may_repeat:
            columns, self._size = deduplicate_rows(columns, self._size)
        self._chunks.append(columns)
        return columns, self._size


def deduplicate_rows(columns: IdColumns, row_count: int) -> tuple[IdColumns, int]:
    """Return the distinct rows and their count. For one batch, sorting is faster than hashing."""
    if row_count < 2 or not len(columns):
        return columns, min(row_count, 1)
    if (columns[0][1:] > columns[0][:-1]).all():
        return columns, row_count
    widths = [int(column.max()).bit_length() for column in columns]
    if sum(widths) < 64:
        return _deduplicate_by_sorting(columns, widths)
    hashes = hash_rows(columns)
    hashes.sort()
    if (hashes[1:] != hashes[:-1]).all():
        return columns, row_count
    rows = RowSet(len(columns))
    rows.add_rows(columns, row_count)
    return rows.get_columns(), rows.size


def _deduplicate_by_sorting(columns: IdColumns, widths: list[int]) -> tuple[IdColumns, int]:
    keys: np.ndarray = columns[0].astype(np.int32 if sum(widths) < 32 else np.int64)
    for column, width in zip(columns[1:], widths[1:], strict=True):
        keys <<= width
        keys |= column
    check_limits()
    keys.sort()
    check_limits()
    if not (is_first := keys[1:] != keys[:-1]).all():
        keys = keys.compress(np.concatenate([[True], is_first]))
    unpacked = np.empty((len(widths), len(keys)), np.int32)
    for position, width in reversed(list(enumerate(widths))):
        np.bitwise_and(keys, (1 << width) - 1, out=unpacked[position], casting="unsafe")
        keys >>= width
        check_limits()
    return unpacked, len(keys)
