"""Kernels that find and aggregate ranges of rows in one pass, and summarize the results."""

import numpy as np

from symml.jit.decorators import kernel

HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@kernel(_nrt=False)
def search_keys(keys: np.ndarray, queries: np.ndarray, offset: float, out: np.ndarray) -> None:
    """Fill `out` with the number of `keys` before each query, less `offset` from its time.

    Both are sorted, and hold `group + time * 1j`.
    """
    index = 0
    for i in range(len(queries)):
        group = queries[i].real
        time = queries[i].imag - offset if offset < np.inf else -np.inf
        while index < len(keys) and (
            keys[index].real < group or (keys[index].real == group and keys[index].imag < time)
        ):
            index += 1
        out[i] = index


@kernel
def sum_ranges(values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the count and the sum of the values that are not NaN in each range, as two rows.

    `starts` and `ends` never decrease. The total restarts at a range that does not overlap the
    previous one, so it never holds a row of another group.
    """
    result = np.empty((2, len(starts)))
    start = end = 0
    count = total = 0.0
    for i in range(len(starts)):
        if starts[i] >= end:
            start = end = starts[i]
            count = total = 0.0
        for row in range(start, starts[i]):
            value = values[np.uint64(row)]
            count -= value == value
            total -= value if value == value else 0.0
        for row in range(end, ends[i]):
            value = values[np.uint64(row)]
            count += value == value
            total += value if value == value else 0.0
        start, end = starts[i], ends[i]
        result[0, i], result[1, i] = count, total
    return result


@kernel
def find_range_maxima(values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the greatest value that is not NaN in each range, or NaN. Ranges are as above."""
    result = np.empty(len(starts))
    queue = np.empty(len(values), np.int64)  # indices of decreasing values, from `head` to `tail`
    head = tail = end = 0
    for i in range(len(starts)):
        for row in range(max(end, starts[i]), ends[i]):
            if values[row] == values[row]:
                while tail > head and values[queue[tail - 1]] <= values[row]:
                    tail -= 1
                queue[tail] = row
                tail += 1
        end = ends[i]
        while tail > head and queue[head] < starts[i]:
            head += 1
        result[i] = values[queue[head]] if tail > head else np.nan
    return result


@kernel(_nrt=False)
def summarize_column(
    values: np.ndarray, bits: np.ndarray, periods: np.ndarray, moments: np.ndarray
) -> np.uint64:
    """Make each non-finite value NaN and each zero positive, and return a hash of the result.

    `bits` is a view of `values`. Each row of `moments` receives one period's count, sum and sum of
    squares, of the differences from the first finite value.
    """
    checksum, origin = np.uint64(0), np.nan
    for i in range(len(values)):
        is_finite = values[i] - values[i] == 0
        values[i] = values[i] + 0.0 if is_finite else np.nan
        checksum = (checksum ^ bits[i] ^ bits[i] >> np.uint64(32)) * HASH_MULTIPLIER
        origin = origin if origin == origin else values[i]
        difference = values[i] - origin if is_finite else 0.0
        moments[periods[i], 0] += is_finite
        moments[periods[i], 1] += difference
        moments[periods[i], 2] += difference * difference
    return checksum
