"""Conversion between ids and arrays of numbers. Sorted arrays are faster to build than a dict."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np

from symml.engine.storage.term_values import TermValues

MAX_EXACT_INTEGER = 2**53
"""Below this size, float64 holds every integer."""
MAX_UNMERGED_RUNS = 6
"""Beyond this many runs, those of similar size are merged."""
NUMERIC_TYPES = frozenset({int, float})


class _SortedRun:
    """Distinct numbers in ascending order, with their ids."""

    def __init__(self, numbers: np.ndarray, ids: np.ndarray) -> None:
        order = numbers.argsort(kind="stable")
        self.numbers, self.ids = numbers.take(order), ids.take(order)


class _ConsecutiveRun:
    """A run whose ids, from `first_id`, follow `original`. They are sorted at the first match."""

    def __init__(self, numbers: np.ndarray, original: np.ndarray, first_id: int) -> None:
        self.numbers = numbers
        self._original = original
        self._first_id = first_id

    @cached_property
    def ids(self) -> np.ndarray:
        is_sorted = self.numbers is self._original
        order = np.arange(len(self.numbers)) if is_sorted else self._original.argsort()
        return np.add(order, self._first_id, dtype=np.int32)


class NumberColumn:
    """The numbers among `values`.

    `_floats` covers the ids below `_float_count`, and `runs` those below `_indexed_count`. A number
    that was interned in bulk is in `runs` only.
    """

    def __init__(self, values: TermValues) -> None:
        self._values = values
        self._floats = np.empty(0)
        self._float_count = 0
        self.runs: list[_SortedRun | _ConsecutiveRun] = []
        self._indexed_count = 0

    def load_floats(self) -> np.ndarray:
        """Return the float of every id: NaN if it is not a number or too large to be exact."""
        if self._float_count < (size := self._values.size):
            new_values = list(map(self._values.__getitem__, range(self._float_count, size)))
            self.append_floats(_to_float_array(new_values), len(new_values))
        return self._floats[:size]

    def append_floats(self, floats: np.ndarray | float, count: int) -> None:
        """Record the floats of the next `count` ids."""
        start, end = self._float_count, self._float_count + count
        if end > len(self._floats):
            previous_floats = self._floats[:start]
            self._floats = np.empty(3 * end)
            self._floats[:start] = previous_floats
        np.add(floats, 0.0, out=self._floats[start:end])  # turns -0.0 into 0.0
        self._float_count = end

    def intern_numbers(self, numbers: np.ndarray, ordered: np.ndarray) -> np.ndarray:
        """Return the ids of distinct, exact `numbers`. `ordered` is `numbers` itself, or sorted."""
        self._update_runs()
        is_sorted = numbers is ordered
        ordered = ordered.astype(float, copy=False)
        indices, known_ids = self._find_sorted(ordered)
        if not len(indices):
            return self._append_numbers(numbers, None if is_sorted else ordered)
        is_new = np.ones(len(numbers), bool)
        is_new[indices] = False
        ids = np.empty(len(numbers), np.int32)
        ids[indices] = known_ids
        ids[is_new] = self._append_numbers(ordered[is_new])
        if not is_sorted:
            ids[numbers.argsort()] = ids.copy()
        return ids

    def _append_numbers(self, numbers: np.ndarray, ordered: np.ndarray | None = None) -> np.ndarray:
        """Return new ids for `numbers`. Unless they ascend, `ordered` is their sorted copy."""
        self.append_floats(numbers, len(numbers))
        floats = self._floats[self._values.size : self._float_count]
        ids = self._values.append_deferred(len(floats), partial(_decode_numbers, floats))
        self._insert_run(_ConsecutiveRun(floats if ordered is None else ordered, floats, ids.start))
        self._indexed_count = ids.stop
        return np.arange(ids.start, ids.stop, dtype=np.int32)

    def _update_runs(self) -> None:
        """Index the numbers that were interned one at a time."""
        floats = self.load_floats()
        ids = (~np.isnan(floats[self._indexed_count :])).nonzero()[0] + self._indexed_count
        self._insert_run(_SortedRun(floats.take(ids), ids.astype(np.int32)))
        self._indexed_count = len(floats)

    def _insert_run(self, run: _SortedRun | _ConsecutiveRun) -> None:
        runs = self.runs
        if len(run.numbers):
            runs.append(run)
        if len(runs) <= MAX_UNMERGED_RUNS:
            return
        runs.sort(key=lambda run: -len(run.numbers))
        while len(runs) > 1 and 2 * len(runs[-1].numbers) >= len(runs[-2].numbers):
            merged = runs.pop(), runs.pop()
            numbers = np.concatenate([run.numbers for run in merged])
            runs.append(_SortedRun(numbers, np.concatenate([run.ids for run in merged])))

    def _find_sorted(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the ascending `queries` that are in `runs`, and their ids."""
        indices, ids = [np.empty(0, np.intp)], [np.empty(0, np.int32)]
        for run in self.runs:
            query_indices, run_indices = _intersect_sorted(queries, run.numbers)
            if len(query_indices):
                indices.append(query_indices)
                ids.append(run.ids.take(run_indices))
        return np.concatenate(indices), np.concatenate(ids)

    def find_ids(self, values: Sequence[Any]) -> np.ndarray:
        """Return the id of each of the distinct `values` that is in `runs`, or -1."""
        floats = _to_float_array(values)
        order = floats.argsort()[: np.count_nonzero(~np.isnan(floats))]
        indices, known_ids = self._find_sorted(floats.take(order))
        ids = np.full(len(values), -1, np.int32)
        ids[order.take(indices)] = known_ids
        return ids

    def find_id(self, number: float) -> int | None:
        for run in self.runs:
            view = run.numbers.data
            if number <= view[-1] and view[index := bisect_left(view, number)] == number:
                return run.ids.item(index)
        return None


def _decode_numbers(floats: np.ndarray, start: int, stop: int) -> list[int | float]:
    return to_python_numbers(floats[start:stop])


def _intersect_sorted(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices in two ascending arrays of distinct numbers at which they are equal.

    Where their ranges overlap, the array with fewer numbers is searched for in the other.
    """
    if not len(first):
        return np.empty(0, np.intp), np.empty(0, np.intp)
    (first_start, first_stop), (second_start, second_stop) = (
        (array.searchsorted(other[0]), array.searchsorted(other[-1], "right"))
        for array, other in ((first, second), (second, first))
    )
    if first_stop - first_start > second_stop - second_start:
        return _intersect_sorted(second, first)[::-1]
    queries = first[first_start:first_stop]
    indices = second.searchsorted(queries)
    matches = (second.take(indices) == queries).nonzero()[0]
    return matches + first_start, indices.take(matches)


def to_python_numbers(numbers: np.ndarray) -> list[int | float]:
    """Convert an array to a list, with the integral values below `MAX_EXACT_INTEGER` as ints."""
    is_integer = (numbers == np.floor(numbers)) & (abs(numbers.astype(float)) < MAX_EXACT_INTEGER)
    integer_indices = is_integer.nonzero()[0]
    integers = numbers.take(integer_indices).astype(np.int64).tolist()
    if len(integer_indices) == len(numbers):
        return integers
    terms = numbers.tolist()
    for index, integer in zip(integer_indices.tolist(), integers, strict=True):
        terms[index] = integer
    return terms


def _to_float_array(values: Sequence[Any]) -> np.ndarray:
    is_numeric = np.fromiter(map(NUMERIC_TYPES.__contains__, map(type, values)), bool, len(values))
    floats = np.full(len(values), np.nan)
    try:
        floats[is_numeric] = np.fromiter(compress(values, is_numeric.tolist()), float)
    except OverflowError:
        floats[is_numeric] = [
            min(max(value, -MAX_EXACT_INTEGER), MAX_EXACT_INTEGER)
            for value in compress(values, is_numeric)
        ]
    floats[abs(floats) >= MAX_EXACT_INTEGER] = np.nan
    return floats
