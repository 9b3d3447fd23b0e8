"""Conversion between ids and polars strings, for vectorized functions and large frames."""

from collections.abc import Hashable, Sequence
from functools import partial
from itertools import compress

import numpy as np
lazy import polars as pl

from symml.engine.storage.number_column import NumberColumn
from symml.engine.storage.term_values import TermValues
from symml.engine.storage.text_index import HashCollision, TextIndex, compute_hashes

LOOKUP_COST = 100
"""Finding one symbol through polars takes as long as adding this many to a dict."""


class TextColumn:
    """The symbols among `values`. The index covers the ids below `_indexed_count`.

    The `deferred_symbols` were interned in bulk, and are not yet keys of the dict `ids`.
    They are added to it once single lookups have cost as much as adding them would.
    """

    def __init__(self, values: TermValues, ids: dict[Hashable, int], numbers: NumberColumn) -> None:
        self._values = values
        self._ids = ids
        self._numbers = numbers
        self._index: TextIndex | None = None
        self._indexed_count = 0
        self._lookup_budget = 0
        self.deferred_symbols: list[tuple[range, pl.Series]] = []

    @property
    def has_index(self) -> bool:
        return self._index is not None

    def _update_index(self) -> TextIndex:
        self._index = self._index or TextIndex()
        if self._indexed_count < self._values.size:
            floats = self._numbers.load_floats()[self._indexed_count :]
            ids = np.isnan(floats).nonzero()[0].astype(np.int32) + self._indexed_count
            values = list(map(self._values.__getitem__, ids.tolist()))
            is_symbol = list(map(str.__instancecheck__, values))
            self._index.add_symbols(
                list(compress(values, is_symbol)), ids[np.array(is_symbol, bool)]
            )
            self._indexed_count = self._values.size
        return self._index

    def to_texts(self, ids: np.ndarray) -> pl.Series | None:
        """Return the text of each id, or None unless all are symbols."""
        if self._index is None or ids.max() >= self._indexed_count:
            return self._update_index().gather_texts(ids)
        return self._index.gather_texts(ids)

    def intern_texts(self, texts: pl.Series) -> np.ndarray:
        """Return the ids of distinct `texts`. Raise HashCollision with nothing changed."""
        index = self._update_index()
        hashes = compute_hashes(texts)
        ids = index.find_ids(texts, hashes)
        if not (is_new := ids < 0).all():
            texts, hashes = texts.filter(is_new), hashes.compress(is_new, axis=1)
        self._numbers.load_floats()
        self._numbers.append_floats(np.nan, len(texts))
        new_range = self._values.append_deferred(len(texts), partial(_decode_texts, texts))
        ids[is_new] = new_ids = np.arange(new_range.start, new_range.stop, dtype=np.int32)
        index.add_texts(texts, hashes, new_ids)
        self._indexed_count = new_range.stop
        self.deferred_symbols.append((new_range, texts))
        self._lookup_budget += len(new_range)
        return ids

    def load_symbols(self, symbols: Sequence[str]) -> None:
        """Make each of `symbols` that is interned a key of the dict."""
        self._lookup_budget -= LOOKUP_COST + len(symbols)
        if self._index and self._lookup_budget > 0:
            try:
                texts = pl.Series(symbols, dtype=pl.String)
                ids = self._index.find_ids(texts, compute_hashes(texts))
            except HashCollision, UnicodeEncodeError:
                self.load_deferred()
            else:
                self._ids.update(compress(zip(symbols, ids.tolist(), strict=True), ids >= 0))
        else:
            self.load_deferred()

    def load_deferred(self) -> None:
        for ids, texts in self.deferred_symbols:
            self._ids.update(zip(texts.to_list(), ids, strict=True))
        self.deferred_symbols.clear()
        self._lookup_budget = 0


def _decode_texts(texts: pl.Series, start: int, stop: int) -> list[str]:
    return texts.slice(start, stop - start).to_list()
