"""Dictionary encoding of a column: its distinct values, and each row's index into them."""

import numpy as np
lazy import polars as pl

MAX_DENSE_RATIO = 16
"""Integers are counted in an array if their range is at most this many times their number."""
MIN_HASHED_ROWS = 1000
"""Fewer rows than this are found more quickly by binary search."""
MAX_CATEGORY_RATIO = 0.25
SAMPLE_SIZE = 4096
"""Text is factorized as categories if a sample of this size has few distinct values."""
CHUNK_ROWS = 1 << 15
"""The temporary arrays for this many rows stay in the cache."""
_HASH_MULTIPLIER = 0x9E3779B97F4A7C15  # 2**64 divided by the golden ratio


def factorize_array(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct values of `column`, which has no NaN, and each row's index."""
    if column.dtype.kind == "i" and len(column):
        low = int(column.min())
        if (span := int(column.max()) - low + 1) <= MAX_DENSE_RATIO * len(column):
            offsets = np.subtract(column, low, dtype=np.intp)
            is_present = np.zeros(span, bool)
            is_present[offsets] = True
            distinct = is_present.nonzero()[0]
            indices = np.empty(span, np.intp)
            indices[distinct] = np.arange(len(distinct))
            return distinct + low, indices.take(offsets)
    distinct = sort_distinct(column)
    return distinct, find_indices(distinct, column)


def take_in_chunks(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `table.take(indices)`, without numpy's copy of all int32 `indices` as int64."""
    if indices.ndim != 1 or len(indices) <= CHUNK_ROWS:
        return table.take(indices)
    result = np.empty(len(indices), table.dtype)
    for start in range(0, len(indices), CHUNK_ROWS):
        chunk = slice(start, start + CHUNK_ROWS)
        table.take(indices[chunk], out=result[chunk], mode="wrap")  # "raise" buffers `out`
    return result


def sort_distinct(column: np.ndarray) -> np.ndarray:
    """Return the distinct values of `column` in ascending order."""
    ordered = np.sort(column)
    is_first = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
    return ordered if is_first.all() else ordered.compress(is_first)


def find_indices(distinct: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Return each row's index into `distinct`, which is `sort_distinct(column)`."""
    if len(column) < MIN_HASHED_ROWS:
        return distinct.searchsorted(column)
    return _find_keys(_to_keys(distinct), _to_keys(column), _HASH_MULTIPLIER)


def _to_keys(numbers: np.ndarray) -> np.ndarray:
    """Return 64-bit keys that are equal where `numbers` are. Adding zero turns -0.0 into 0.0."""
    if numbers.dtype.kind == "f":
        return np.add(numbers, 0, dtype=float).view(np.uint64)
    return numbers.astype(np.int64, copy=False).view(np.uint64)


def _find_keys(keys: np.ndarray, queries: np.ndarray, multiplier: int) -> np.ndarray:
    """Return the index of each query in the distinct `keys`. Colliding keys are hashed again."""
    bit_count = max(len(keys).bit_length() + 1, min(16, len(queries).bit_length()))

    def compute_slots(values: np.ndarray) -> np.ndarray:
        hashes = values * np.uint64(multiplier)
        hashes >>= np.uint64(64 - bit_count)
        return hashes.view(np.int64)

    slots, key_indices = compute_slots(keys), np.arange(len(keys), dtype=np.int32)
    table = np.empty(1 << bit_count, np.int32)
    table[slots] = key_indices
    indices = table.take(compute_slots(queries)).astype(np.intp)
    if len(displaced := (table.take(slots) != key_indices).nonzero()[0]):
        misses = (keys.take(indices) != queries).nonzero()[0]
        multiplier = multiplier * _HASH_MULTIPLIER % 2**64
        indices[misses] = displaced.take(
            _find_keys(keys.take(displaced), queries.take(misses), multiplier)
        )
    return indices


def factorize_texts(texts: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """Return the distinct values of `texts`, which has no nulls, and each row's int32 index."""
    sample = texts.gather_every(1 + len(texts) // SAMPLE_SIZE)
    if sample.n_unique() <= MAX_CATEGORY_RATIO * len(sample):
        return _factorize_categories(texts)
    repeats, first_rows = _find_repeats(texts)
    if not len(repeats):
        return texts, np.arange(len(texts), dtype=np.int32)
    is_first = np.ones(len(texts), bool)
    is_first[repeats] = False
    indices = is_first.astype(np.int32)
    indices[0] = 0
    indices.cumsum(out=indices)
    indices[repeats] = indices.take(first_rows)
    return texts.filter(is_first), indices


def _factorize_categories(texts: pl.Series) -> tuple[pl.Series, np.ndarray]:
    codes = texts.cast(pl.Categorical(pl.Categories.random())).to_physical().to_numpy()
    row_indices = np.full(codes.max() + 1, -1)
    row_indices[codes] = np.arange(len(texts))
    is_used = row_indices >= 0
    indices = take_in_chunks(is_used.cumsum(dtype=np.int32) - 1, codes)
    return texts.gather(row_indices[is_used]), indices


def _find_repeats(texts: pl.Series, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows whose text is in an earlier row, and the first such row for each.

    Hashes are sorted with the row index in their low bits. Colliding texts are hashed again.
    """
    index_bits = len(texts).bit_length()
    keys = texts.hash(seed).to_numpy() << index_bits
    keys |= np.arange(len(texts), dtype=np.uint32)
    keys.sort()
    order = keys.astype(np.uint32)
    order &= (1 << index_bits) - 1
    keys >>= index_bits
    previous = (keys[1:] == keys[:-1]).nonzero()[0]  # in sorted order, the row before each repeat
    if not len(previous):
        return order[:0], order[:0]
    run_starts = np.maximum.accumulate(previous * (np.diff(previous, prepend=-2) > 1))
    repeats, first_rows = order[1:].take(previous), order.take(run_starts)
    is_equal = texts.gather(repeats) == texts.gather(first_rows)
    if is_equal.all():
        return repeats, first_rows
    is_match = is_equal.to_numpy()
    collisions = np.sort(repeats[~is_match])
    later, earlier = map(collisions.take, _find_repeats(texts.gather(collisions), seed + 1))
    return np.append(repeats[is_match], later), np.append(first_rows[is_match], earlier)
