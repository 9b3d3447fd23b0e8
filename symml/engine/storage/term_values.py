"""The Python value of each id, which is built on first use for ids that are interned in bulk."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Any

type RangeDecoder = Callable[[int, int], Sequence[Any]]
"""Maps a start and a stop offset in a deferred range to the values between them."""

PAGE_SIZE = 256
"""Deferred values are decoded this many at a time."""


class TermValues(dict[int, Any]):
    """A mapping from each id below `size` to its value. `len` counts the decoded values only."""

    __slots__ = "_deferred", "_deferred_starts", "size"

    def __init__(self) -> None:
        self.size = 0
        self._deferred: list[tuple[range, RangeDecoder]] = []
        self._deferred_starts: list[int] = []

    def __missing__(self, id_: int) -> Any:
        if not 0 <= id_ < self.size:
            raise KeyError(id_)
        ids, decode = self._deferred[bisect_right(self._deferred_starts, id_) - 1]
        start = (int(id_) - ids.start) // PAGE_SIZE * PAGE_SIZE
        stop = min(start + PAGE_SIZE, len(ids))
        self.update(zip(ids[start:stop], decode(start, stop), strict=True))
        return self[id_]

    def append_values(self, values: Sequence[Any]) -> range:
        """Assign the next ids to `values`, and return them."""
        ids = self._allocate_ids(len(values))
        self.update(zip(ids, values, strict=True))
        return ids

    def append_deferred(self, count: int, decode: RangeDecoder) -> range:
        """Assign the next ids to `count` values that `decode` builds, and return them."""
        ids = self._allocate_ids(count)
        self._deferred.append((ids, decode))
        self._deferred_starts.append(ids.start)
        return ids

    def _allocate_ids(self, count: int) -> range:
        self.size += count
        return range(self.size - count, self.size)
