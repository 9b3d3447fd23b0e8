"""Baskets: a set of items for each transaction, held in flat arrays."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, count, pairwise
from numbers import Real
from typing import Any

import numpy as np

from symml.errors import DataError
lazy from symml.data.transactions.item_encoder import encode_text_items

MAX_DIRECT_CODE = 2**16  # integers up to this, or up to the number of cells, are their own codes
MIN_KERNEL_ITEM_COUNT = 200_000


@dataclass(frozen=True, eq=False, repr=False)
class Transactions:
    """Baskets of items. Iteration yields each basket as a tuple of distinct items.

    Attributes
    ----------
    vocabulary : sequence
        The items, which may include some that are in no basket.
    offsets : ndarray of shape (basket_count + 1,)
        Basket b has the codes `codes[offsets[b]:offsets[b + 1]]`.
    codes : ndarray
        Indices into `vocabulary`. An item that is repeated in a basket counts once.
    ids : sequence or None
        The identifier of each basket.
    """

    vocabulary: Sequence[Hashable]
    offsets: np.ndarray  # int64
    codes: np.ndarray  # int32
    ids: Sequence[Hashable] | None = None

    @classmethod
    def from_collections(cls, baskets: Iterable[Any]) -> Transactions:
        """Encode collections of items, or a dict of them by ID. None and NaN items are dropped.

        >>> list(Transactions.from_collections([["milk", "bread"], {"tea"}, [None]]))
        [('bread', 'milk'), ('tea',), ()]
        """
        if isinstance(baskets, Mapping):
            return replace(cls.from_collections(baskets.values()), ids=list(baskets))
        rows = _validate_collections(baskets)
        offsets = np.zeros(len(rows) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, rows), np.int64, len(rows)), out=offsets[1:])
        with suppress(OverflowError, TypeError):
            numbers = _flatten_integers(rows)
            if (maximum := int(numbers.max(initial=0))) < MAX_DIRECT_CODE + offsets[-1]:
                return cls(range(maximum + 1), offsets, numbers.view(np.int32))
        vocabulary, codes = _encode_items(rows, int(offsets[-1]))
        return cls(vocabulary, offsets, codes).rename_items(_to_native_item)

    @classmethod
    def from_pairs(
        cls,
        vocabulary: Sequence[Hashable],
        transaction_indices: np.ndarray,
        codes: np.ndarray,
        transaction_count: int,
    ) -> Transactions:
        """Build baskets from parallel arrays `transaction_indices` and `codes`, in any order."""
        offsets = np.append(
            0, np.bincount(transaction_indices, minlength=transaction_count).cumsum()
        ).astype(np.int64)
        return cls(
            vocabulary, offsets, codes[transaction_indices.argsort(kind="stable")].astype(np.int32)
        )

    @classmethod
    def from_tidsets[K: Hashable](
        cls, tidsets: Mapping[K, np.ndarray | Sequence[int]], transaction_count: int
    ) -> Transactions:
        """Build baskets from `tidsets`, the indices of the baskets that contain each item."""
        transaction_indices = np.concatenate([[], *tidsets.values()]).astype(np.intp)
        codes = np.repeat(np.arange(len(tidsets)), np.fromiter(map(len, tidsets.values()), int))
        return cls.from_pairs(list(tidsets), transaction_indices, codes, transaction_count)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        return f"<{len(self):,} baskets>"

    def __iter__(self) -> Iterator[tuple[Hashable, ...]]:
        for start, end in pairwise(self.offsets.tolist()):
            yield tuple(
                self.vocabulary[code] for code in sorted(set(self.codes[start:end].tolist()))
            )

    def list_ids(self) -> list[Hashable]:
        """Return the ID of each basket, or its number from 1 if there are no IDs."""
        return list(range(1, len(self) + 1) if self.ids is None else self.ids)

    @property
    def transaction_indices(self) -> np.ndarray:
        """The basket index of each element of `codes`."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def rename_items(self, rename: Callable[[Any], Hashable]) -> Transactions:
        """Return a copy with `rename` applied and the vocabulary sorted; None drops an item."""
        names = list(map(rename, self.vocabulary))
        vocabulary = _sort_items({name for name in names if name is not None})
        codes_by_item = {name: code for code, name in enumerate(vocabulary)}
        new_codes = np.array([codes_by_item.get(name, -1) for name in names])
        return self.recode_items(vocabulary, new_codes)

    def recode_items(self, vocabulary: Sequence[Hashable], new_codes: np.ndarray) -> Transactions:
        """Return a copy with each code c replaced by `new_codes[c]`, or dropped if negative."""
        codes, offsets = new_codes.astype(np.int32).take(self.codes), self.offsets
        if codes.min(initial=0) < 0:
            codes, offsets = codes[codes >= 0], np.append(0, (codes >= 0).cumsum())[offsets]
        return Transactions(vocabulary, offsets, codes, self.ids)

    def build_tidset_getter(self) -> Callable[[int], int]:
        """Return a cached function from an item code to the bitset of the baskets with the item."""
        order = self.codes.argsort()
        codes, transaction_indices = self.codes[order], self.transaction_indices[order]

        @cache
        def get_tidset(code: int) -> int:
            start, end = codes.searchsorted(np.array([code, code + 1], np.int32))
            contains_item = np.zeros(len(self), bool)
            contains_item[transaction_indices[start:end]] = True
            return int.from_bytes(np.packbits(contains_item, bitorder="little").tobytes(), "little")

        return get_tidset


def _validate_collections(baskets: Iterable[Any]) -> list[Any]:
    rows = baskets if type(baskets) is list else list(baskets)
    row_types = set(map(type, rows))
    if any(
        issubclass(row_type, str | bytes) or not issubclass(row_type, Iterable)
        for row_type in row_types
    ):
        fix = 'give a list of items for each, as in [["milk", "bread"], ["tea"]]'
        raise DataError("a basket is not a collection of items", fix=fix)
    if row_types <= {list, tuple, set, frozenset}:
        return rows
    return [row.tolist() if isinstance(row, np.ndarray) else list(row) for row in rows]


def _encode_items(rows: list[Any], item_count: int) -> tuple[Sequence[Hashable], np.ndarray]:
    """Return the distinct items of `rows`, and all `item_count` items as indices into them."""
    if item_count > MIN_KERNEL_ITEM_COUNT:
        with suppress(TypeError, ValueError):
            return encode_text_items(rows, item_count)
    codes_by_item: dict[Hashable, int] = defaultdict(count().__next__)
    try:
        codes = np.fromiter(
            map(codes_by_item.__getitem__, chain.from_iterable(rows)), np.int32, item_count
        )
    except TypeError as error:
        raise DataError(f"an item is not a name or a number: {error}") from error
    return list(codes_by_item), codes


def _flatten_integers(rows: list[Any]) -> np.ndarray:
    """Concatenate `rows`. Unlike NumPy, `array` rejects floats and text, and is 3 times faster."""
    numbers = array("I")
    for row in rows:
        numbers.fromlist(row if type(row) is list else list(row))
    return np.frombuffer(numbers, np.uint32)


def _to_native_item(item: Hashable) -> Hashable:
    if type(item) is str:
        return item
    item = item.item() if isinstance(item, np.generic) else item
    return None if (item != item) is not False else item  # NaN or pandas' NA


def _sort_items(items: set[Any]) -> list[Hashable]:
    """Sort numbers first, then the other items by their text."""
    if set(map(type, items)) == {str}:
        return sorted(items)
    return sorted(
        items, key=lambda item: (0, item, "") if isinstance(item, Real) else (1, 0, str(item))
    )
