"""Bulk interning of symbols by their polars hashes, which is faster than building a dict."""

import re

import numpy as np
lazy import polars as pl

from symml.engine.storage.rowsets import RowSet

MAX_CHUNKS = 64
MAX_SCANS, MAX_SCANNED_TEXTS = 16, 1024
"""This many scans take about as long as building the hash table."""


class HashCollision(Exception):
    """Two texts have one hash, so the caller must use a dict."""


class TextIndex:
    """Symbols by id and by hash. `_texts`, `_hashes` and `_ids` have one row for each symbol."""

    def __init__(self) -> None:
        self._texts = pl.Series(dtype=pl.String)
        self._hashes = RowSet(2)
        self._ids = RowSet(1)
        self._lookup_count = 0
        self._row_numbers = np.zeros(0, np.int32)  # by id; -1 for any other term

    def add_texts(self, texts: pl.Series, hashes: np.ndarray, ids: np.ndarray) -> None:
        """Add distinct new symbols, with their `compute_hashes` and ascending `ids`."""
        if not len(ids):
            return
        self._reserve_ids(ids.item(-1) + 1)
        self._row_numbers[ids] = np.arange(len(self._texts), len(self._texts) + len(ids))
        self._texts = self._texts.append(texts)
        if self._texts.n_chunks() > MAX_CHUNKS:
            self._texts = self._texts.rechunk()
        self._hashes.append_rows(hashes, len(ids))
        self._ids.append_rows([ids], len(ids))

    def add_symbols(self, symbols: list[str], ids: np.ndarray) -> None:
        """Like `add_texts`, but skip the symbols with a surrogate, which polars cannot hold."""
        try:
            texts = pl.Series(symbols, dtype=pl.String)
            self.add_texts(texts, compute_hashes(texts), ids)
        except UnicodeEncodeError:
            indices = [
                i for i, text in enumerate(symbols) if not re.search("[\ud800-\udfff]", text)
            ]
            self.add_symbols([symbols[index] for index in indices], ids[indices])

    def _reserve_ids(self, id_count: int) -> None:
        if id_count > len(self._row_numbers):
            self._row_numbers = np.pad(self._row_numbers, (0, id_count), constant_values=-1)

    def gather_texts(self, ids: np.ndarray) -> pl.Series | None:
        """Return the text of each id, or None unless the index has them all."""
        self._reserve_ids(int(ids.max()) + 1)
        row_numbers = self._row_numbers.take(ids)
        if (start := int(row_numbers.min())) < 0:
            return None
        chunks = self._texts[start : int(row_numbers.max()) + 1]  # one chunk is gathered faster
        return chunks.gather((row_numbers - start).view(np.uint32))

    def find_ids(self, texts: pl.Series, hashes: np.ndarray) -> np.ndarray:
        """Return the id of each text, or -1. Raise HashCollision if that cannot be decided."""
        ids = np.full(len(texts), -1, np.int32)
        row_numbers = self._find_hashes(hashes)
        if len(indices := (row_numbers >= 0).nonzero()[0]):
            row_numbers = row_numbers.take(indices)
            if not self._texts.gather(row_numbers).equals(texts.gather(indices)):
                raise HashCollision
            ids[indices] = self._ids.get_columns()[0].take(row_numbers)
        return ids

    def _find_hashes(self, hashes: np.ndarray) -> np.ndarray:
        """Return each hash's row number, or -1. A few small lookups scan, and build no table."""
        count = hashes.shape[1]
        self._lookup_count += 1
        if self._lookup_count > MAX_SCANS or count > MAX_SCANNED_TEXTS:
            return self._hashes.find_rows(hashes, count)
        stored = self._hashes.get_columns()
        is_queried = np.zeros(1 << 16, bool)
        is_queried[hashes[0].astype(np.uint16)] = True
        row_numbers = is_queried.take(stored[0].astype(np.uint16)).nonzero()[0]
        candidates = RowSet(2)
        candidates.append_rows(self._hashes.take_rows(row_numbers), len(row_numbers))
        return np.append(row_numbers, -1).take(candidates.find_rows(hashes, count))


def compute_hashes(texts: pl.Series) -> np.ndarray:
    """Return two columns, each with 31 bits of the hash of each text."""
    return texts.hash().to_numpy().view(np.int32).reshape(-1, 2).T & np.iinfo(np.int32).max
