"""Four vectorized membership structures for rows of ids.

Each `add_rows` inserts rows and returns the indices of the new ones. To detect duplicates within
one call, a table has every new row write its index to its slot; only one reads it back.
"""

import math
from collections.abc import Sequence

import numpy as np

type Ids = np.ndarray
type IdColumns = Sequence[Ids] | np.ndarray
_HASH_MULTIPLIER = np.int64(-7046029254386353131)  # 2**64 divided by the golden ratio
_CODED_FLAG = 1 << 32


class BitMap:
    """One bit per combination of column values. Fastest while there are few distinct values."""

    def __init__(self, arity: int) -> None:
        self._packer = _KeyPacker(arity)
        self._bytes = np.zeros(1, np.uint8)

    def add_rows(self, columns: IdColumns, max_bits: int) -> np.ndarray | None:
        """Return the indices of the new rows, or None if keys would exceed `max_bits` bits."""
        keys = self._packer.encode_rows(columns, max_bits)
        if keys is None:
            return None
        if 8 * len(self._bytes) < 1 << self._packer.bit_count:
            previous_bytes = self._bytes
            self._bytes = np.zeros(1 << (self._packer.bit_count - 3), np.uint8)
            self._bytes[: len(previous_bytes)] = previous_bytes
        new_indices = (self._read_bits(keys) == 0).nonzero()[0]
        keys, new_indices = _deduplicate_keys(
            keys.take(new_indices) if len(new_indices) < len(keys) else keys, new_indices
        )
        # On clear bits, addition equals bitwise OR and is faster.
        np.add.at(self._bytes, keys >> 3, _compute_bit_masks(keys))
        return new_indices

    def contains_rows(self, columns: IdColumns) -> np.ndarray:
        keys = self._packer.pack_keys(columns)
        return (self._read_bits(keys) > 0) & (keys >= 0)

    def _read_bits(self, keys: np.ndarray) -> np.ndarray:
        return self._bytes.take(keys >> 3, mode="clip") & _compute_bit_masks(keys)


def _compute_bit_masks(keys: np.ndarray) -> np.ndarray:
    return np.uint8(1) << (keys.astype(np.uint8) & 7)


def _deduplicate_keys(keys: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct `keys` with one index each. Without duplicates, order is preserved."""
    sorted_keys = keys.astype(np.int32)
    sorted_keys.sort()
    is_first = sorted_keys[1:] != sorted_keys[:-1]
    if is_first.all():
        return keys, indices
    pairs = keys << 32 | indices
    pairs.sort()
    pairs = pairs.compress(np.concatenate([[True], is_first]))
    return pairs >> 32, pairs & 0xFFFFFFFF


def hash_rows(columns: IdColumns) -> np.ndarray:
    """Return a 64-bit hash of each row. The high bits are the best mixed."""
    hashes = columns[0] * _HASH_MULTIPLIER
    for column in columns[1:]:
        hashes ^= hashes >> 29
        hashes += column
        hashes *= _HASH_MULTIPLIER
    return hashes


def _compute_home_slots(hashes: np.ndarray, slot_count: int) -> np.ndarray:
    return (hashes.view(np.uint64) >> np.uint64(65 - slot_count.bit_length())).view(np.int64)


class KeyTable:
    """An open-addressing hash set for rows of one or two ids, each packed into a positive int64."""

    def __init__(self, slot_count: int) -> None:
        self.slots = np.zeros(slot_count, np.int64)

    def _compute_keys_and_slots(self, columns: IdColumns) -> tuple[np.ndarray, np.ndarray]:
        keys = np.multiply(columns[0], 0x9E3779B9, dtype=np.int64)  # more than any id: no overlap
        keys += columns[-1]
        keys += 1
        return keys, _compute_home_slots(keys * _HASH_MULTIPLIER, len(self.slots))

    def insert_distinct(self, columns: IdColumns) -> None:
        """Insert rows that are known to be new and distinct."""
        keys, slots = self._compute_keys_and_slots(columns)
        _insert_by_probing(self.slots, slots, keys)

    def add_rows(self, columns: IdColumns) -> np.ndarray:
        table = self.slots
        keys, slots = self._compute_keys_and_slots(columns)
        indices = np.arange(len(keys))
        probe_count = 0
        new_indices = []
        while len(keys):
            slot_values = table.take(slots, mode="wrap")
            empty_indices = (slot_values == 0).nonzero()[0]
            claimed_slots = slots.take(empty_indices)
            table[claimed_slots] = empty_indices
            inserted = empty_indices.compress(table.take(claimed_slots) == empty_indices)
            all_inserted = len(inserted) == len(empty_indices)
            table[claimed_slots if all_inserted else slots.take(inserted)] = keys.take(inserted)
            new_indices.append(indices.take(inserted) if probe_count else inserted)
            unresolved = (table.take(slots, mode="wrap") != keys).nonzero()[0]
            probe_count += 1
            keys = keys.take(unresolved)
            indices = indices.take(unresolved)
            slots = (slots.take(unresolved) + probe_count) & (len(table) - 1)
        return np.concatenate(new_indices)

    def contains_rows(self, columns: IdColumns) -> np.ndarray:
        keys, slots = self._compute_keys_and_slots(columns)
        indices = np.arange(len(keys))
        probe_count = 0
        is_present = np.zeros(len(keys), bool)
        while len(keys):
            slot_values = self.slots.take(slots)
            is_present[indices] = is_equal = slot_values == keys
            unresolved = ((slot_values != 0) & ~is_equal).nonzero()[0]
            probe_count += 1
            keys = keys.take(unresolved)
            indices = indices.take(unresolved)
            slots = (slots.take(unresolved) + probe_count) & (len(self.slots) - 1)
        return is_present


def _insert_by_probing(table: np.ndarray, slots: np.ndarray, values: np.ndarray) -> None:
    """Insert distinct nonzero `values` into `table` by quadratic probing from their `slots`."""
    probe_count = 0
    while len(slots):
        slot_values = table.take(slots, mode="wrap")
        table[slots] = slot_values + values * (slot_values == 0)  # writes to empty slots only
        collisions = (table.take(slots, mode="wrap") != values).nonzero()[0]
        probe_count += 1
        values = values.take(collisions)
        slots = (slots.take(collisions) + probe_count) & (len(table) - 1)


def _build_row_numbers(previous_count: int, count: int) -> np.ndarray:
    return np.arange(previous_count + 1, previous_count + count + 1, dtype=np.int32)


class RowNumberTable:
    """A hash table of 1-based row numbers. It supports any arity and finds the matching row.

    Its owner must keep `stored_columns` pointing at the rows' current storage.
    """

    def __init__(self, slot_count: int, stored_columns: np.ndarray) -> None:
        self.slots = np.zeros(slot_count, np.int32)
        self.stored_columns = stored_columns
        self._count = 0

    def insert_distinct(self, columns: IdColumns) -> None:
        row_numbers = _build_row_numbers(self._count, len(columns[0]))
        _insert_by_probing(
            self.slots, _compute_home_slots(hash_rows(columns), len(self.slots)), row_numbers
        )
        self._count += len(row_numbers)

    def add_rows(self, columns: IdColumns) -> np.ndarray:
        """Insert rows, which must be provisionally in `stored_columns` after the indexed ones."""
        table = self.slots
        row_numbers = _build_row_numbers(self._count, len(columns[0]))
        slots = _compute_home_slots(hash_rows(columns), len(table))
        probe_count = 0
        inserted = []
        claimed_slots = []
        while len(slots):
            slot_values = table.take(slots)
            table[slots] = slot_values + row_numbers * (slot_values == 0)
            slot_values = table.take(slots)
            inserted_indices = (slot_values == row_numbers).nonzero()[0]
            inserted.append(row_numbers.take(inserted_indices))
            claimed_slots.append(slots.take(inserted_indices))
            unresolved = self._find_mismatches(slot_values, columns).nonzero()[0]
            probe_count += 1
            row_numbers = row_numbers.take(unresolved)
            slots = (slots.take(unresolved) + probe_count) & (len(table) - 1)
            columns = [column.take(unresolved) for column in columns]
        new_indices = np.concatenate(inserted) - (self._count + 1)
        table[np.concatenate(claimed_slots)] = _build_row_numbers(self._count, len(new_indices))
        self._count += len(new_indices)
        return new_indices

    def find_rows(self, columns: IdColumns) -> np.ndarray:
        slots = _compute_home_slots(hash_rows(columns), len(self.slots))
        indices = np.arange(len(slots))
        probe_count = 0
        row_numbers = np.empty(len(slots), np.int32)
        while len(indices):
            row_numbers[indices] = slot_values = self.slots.take(slots)
            unresolved = (
                self._find_mismatches(slot_values, columns) & (slot_values > 0)
            ).nonzero()[0]
            probe_count += 1
            indices = indices.take(unresolved)
            slots = (slots.take(unresolved) + probe_count) & (len(self.slots) - 1)
            columns = [column.take(unresolved) for column in columns]
        return row_numbers - 1

    def contains_rows(self, columns: IdColumns) -> np.ndarray:
        return self.find_rows(columns) >= 0

    def _find_mismatches(self, slot_values: np.ndarray, columns: IdColumns) -> np.ndarray:
        rows = np.subtract(slot_values, 1, dtype=np.intp)
        is_mismatch = np.zeros(len(slot_values), bool)
        for stored_column, column in zip(self.stored_columns, columns, strict=True):
            is_mismatch |= stored_column.take(rows, mode="clip") != column
        return is_mismatch


class DirectTable:
    """A 1-based row number for each combination of values in `ranges`, one range per column.

    Rows that are added must be covered by the ranges.
    """

    def __init__(self, ranges: Sequence[range]) -> None:
        self._ranges = ranges
        self._slots = np.zeros(math.prod(map(len, ranges)) + 1, np.int32)  # the last stays 0
        self._count = 0

    def covers_rows(self, columns: IdColumns) -> bool:
        return all(
            not len(column) or values.start <= column.min() <= column.max() < values.stop
            for values, column in zip(self._ranges, columns, strict=False)
        )

    def _compute_slots(self, columns: IdColumns) -> np.ndarray:
        slots = np.subtract(columns[0], self._ranges[0].start, dtype=np.intp)
        for values, column in zip(self._ranges[1:], columns[1:], strict=True):
            if len(values) > 1:
                slots *= len(values)
                slots += column
                slots -= values.start
        return slots

    def _assign_row_numbers(self, slots: np.ndarray) -> None:
        self._slots[slots] = _build_row_numbers(self._count, len(slots))
        self._count += len(slots)

    def insert_distinct(self, columns: IdColumns) -> None:
        self._assign_row_numbers(self._compute_slots(columns))

    def add_rows(self, columns: IdColumns) -> np.ndarray:
        slots = self._compute_slots(columns)
        new_indices = (self._slots.take(slots) == 0).nonzero()[0]
        slots = slots.take(new_indices)
        self._slots[slots] = new_indices
        is_first = self._slots.take(slots) == new_indices
        self._assign_row_numbers(slots.compress(is_first))
        return new_indices.compress(is_first)

    def find_rows(self, columns: IdColumns) -> np.ndarray:
        slots = self._compute_slots(columns)
        if not self.covers_rows(columns):
            for values, column in zip(self._ranges, columns, strict=True):
                slots[(column < values.start) | (column >= values.stop)] = -1
        return self._slots.take(slots) - 1

    def contains_rows(self, columns: IdColumns) -> np.ndarray:
        return self.find_rows(columns) >= 0


class _KeyPacker:
    """Assigns dense codes to each column's values, and packs a row's codes into one key.

    A column that outgrows its bits takes the next free bit of the key, so old keys stay valid.
    `_codes[column][id]` is the code spread over the column's bits, plus `_CODED_FLAG`; or 0.
    """

    def __init__(self, arity: int) -> None:
        self.bit_count = 0
        self._codes = [np.zeros(1, np.int64) for _ in range(arity)]
        self._code_patterns = [np.full(1, _CODED_FLAG) for _ in range(arity)]
        self._code_counts = [0] * arity

    def pack_keys(self, columns: IdColumns) -> np.ndarray:
        """Return each row's key, which is negative if one of its values has no code."""
        keys = self._codes[0].take(columns[0], mode="clip")
        for codes, column in zip(self._codes[1:], columns[1:], strict=True):
            keys += codes.take(column, mode="clip")
        keys -= _CODED_FLAG * len(self._codes)
        return keys

    def encode_rows(self, columns: IdColumns, max_bits: int) -> np.ndarray | None:
        """Return each row's key, assigning new codes; None if keys would exceed `max_bits`."""
        if not len(columns[0]):
            return np.zeros(0, np.int64)
        keys = self.pack_keys(columns)
        if keys.min() >= 0:
            return keys
        uncoded_indices = (keys < 0).nonzero()[0]
        columns = [column.take(uncoded_indices) for column in columns]
        if not all(
            self._assign_codes(position, column, max_bits)
            for position, column in enumerate(columns)
        ):
            return None
        keys[uncoded_indices] = self.pack_keys(columns)
        return keys

    def _assign_codes(self, position: int, column: Ids, max_bits: int) -> bool:
        codes = self._codes[position]
        new_ids = column.compress(codes.take(column, mode="clip") == 0).astype(np.intp)
        if not len(new_ids):
            return True
        if (max_id := int(new_ids.max())) >= len(codes) - 1:  # the last code stays 0, for `clip`
            self._codes[position] = np.zeros(2 * max_id + 2, np.int64)
            self._codes[position][: len(codes)] = codes
            codes = self._codes[position]
        codes[new_ids] = indices = np.arange(len(new_ids))
        new_ids = new_ids.compress(codes.take(new_ids) == indices)
        start = self._code_counts[position]
        end = self._code_counts[position] + len(new_ids)
        while len(patterns := self._code_patterns[position]) < end:
            if self.bit_count >= max_bits:
                return False
            self._code_patterns[position] = np.concatenate(
                [patterns, patterns + (1 << self.bit_count)]
            )
            self.bit_count += 1
        codes[new_ids], self._code_counts[position] = patterns[start:end], end
        return True
