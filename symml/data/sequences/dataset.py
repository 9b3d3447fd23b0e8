"""Optionally tagged sequences of symbols, stored in flat arrays."""

from collections.abc import Hashable, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise
from typing import Any, Protocol, TypeGuard, runtime_checkable

import numpy as np

from symml.errors import DataError
from symml.logic.program import Observation
from symml.progress import log_note
lazy from symml.data.dataset import Dataset
lazy from symml.data.table import RowIndex

LISTS_REQUIRED_FIX = "give lists of symbols"
MAX_LOOKUP_TABLE_VALUE = 2**20  # larger integer symbols are encoded by sorting


@runtime_checkable
class SupportsToNumpy(Protocol):
    """A data frame or a series."""

    def to_numpy(self) -> np.ndarray: ...


@dataclass(frozen=True, eq=False, repr=False)
class Sequences:
    """Sequences of symbols. Iteration yields each sequence as a list; indexing selects sequences.

    Attributes
    ----------
    symbols : tuple
        The distinct symbols, with None for a missing one.
    codes : ndarray of shape (total_length,)
        The concatenated sequences, as indices into `symbols`.
    end_offsets : ndarray of shape (sequence_count,)
        The exclusive end of each sequence in `codes`.
    tags : Sequences or None
        The state of each symbol, with None for an unknown state.
    """

    symbols: tuple[Hashable, ...]
    codes: np.ndarray
    end_offsets: np.ndarray
    tags: Sequences | None = None

    @classmethod
    def from_lists(cls, sequences: Sequence[Sequence[Hashable] | np.ndarray]) -> Sequences:
        """Encode `sequences`, each a list or an array of symbols."""
        try:
            end_offsets = np.fromiter(map(len, sequences), np.int64, len(sequences)).cumsum()
            symbols, codes = _encode_symbols(sequences)
        except (TypeError, ValueError) as error:
            raise DataError(f"these are not sequences of symbols: {error}") from None
        if not len(codes) or len(codes) != end_offsets[-1]:
            raise DataError("there are no flat sequences of symbols here", fix=LISTS_REQUIRED_FIX)
        return cls(tuple(symbols), codes, end_offsets)

    def __len__(self) -> int:
        return len(self.end_offsets)

    def __iter__(self) -> Iterator[list[Hashable]]:
        return iter(self.split_by_sequence(to_object_array(self.symbols)[self.codes].tolist()))

    def __getitem__(self, selection: RowIndex) -> Any:
        """Return a list for an index, or `Sequences` for a slice, a mask or an index array."""
        lengths, positions = self.lengths[selection], self.find_positions(selection)
        if not np.ndim(lengths):
            return [self.symbols[code] for code in self.codes[positions]]
        used_codes, codes = _encode_integers(self.codes[positions])
        tags = None if self.tags is None else self.tags[selection]
        return Sequences(tuple(self.symbols[k] for k in used_codes), codes, lengths.cumsum(), tags)

    def __repr__(self) -> str:
        return f"<{len(self)} sequences of {len(self.codes)} symbols in all>"

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.end_offsets, prepend=0)

    def find_positions(self, selection: RowIndex) -> np.ndarray:
        """Return the indices into `codes` of the sequences that `selection` indexes."""
        end_offsets, lengths = self.end_offsets[selection], self.lengths[selection]
        return np.repeat(end_offsets - lengths.cumsum(), lengths) + np.arange(lengths.sum())

    def split_by_sequence(self, values: Any) -> list[Any]:
        """Split `values`, which is parallel to `codes`, into one slice for each sequence."""
        return [values[start:end] for start, end in pairwise([0, *self.end_offsets.tolist()])]

    def to_columns(self) -> dict[str, Sequence[Hashable]]:
        """Return the columns `sequence` (numbered from 1) and `symbol`, one row for each symbol."""
        sequence_numbers = np.repeat(np.arange(1, len(self) + 1), self.lengths)
        return {"sequence": sequence_numbers.tolist(), "symbol": [*chain.from_iterable(self)]}


def to_object_array(items: Iterable[object]) -> np.ndarray:
    """Return a one-dimensional object array of `items`, even if they are tuples."""
    return np.fromiter(items, object)


def as_sequences(X: Dataset, y: Any = None, split_letters: bool | None = None) -> Sequences:
    """Convert lists, arrays or strings to `Sequences`, tagged with `y` (None or NaN is unknown).

    A string is split at spaces, or into letters if `split_letters`, which by default is true if
    no string contains a space.

    >>> list(as_sequences(["a rose is", "a rose"])), list(as_sequences(["ACG", "T"]))[0]
    ([['a', 'rose', 'is'], ['a', 'rose']], ['A', 'C', 'G'])
    """
    sequences = (
        X if isinstance(X, Sequences) else Sequences.from_lists(split_sequences(X, split_letters))
    )
    if any(isinstance(symbol, Observation) for symbol in sequences.symbols):
        raise DataError("an HMM reads sequences, not observations", fix=LISTS_REQUIRED_FIX)
    if y is None:
        return sequences
    is_single_tag_list = len(sequences) == 1 and is_flat(y) and len(y) == len(sequences.codes) > 1
    tag_lists = [y] if is_single_tag_list else list(y)
    if len(tag_lists) != len(sequences):
        raise DataError(f"there are {len(sequences)} sequences, but tags for {len(tag_lists)}")
    tag_sequences = [
        _validate_tags(k, *pair)
        for k, pair in enumerate(zip(tag_lists, sequences.lengths, strict=True), 1)
    ]
    return replace(sequences, tags=Sequences.from_lists(tag_sequences))


def _validate_tags(sequence_number: int, tags: object, length: int) -> Sequence[Hashable]:
    if isinstance(tags, str):
        tags = tags.split() if len(tags.split()) == length else list(tags)
    if not _is_sequence(tags) and is_missing(tags):
        return [None] * length
    if not (_is_sequence(tags) and len(tags) == length):
        fix = "give a tag for each symbol; to label whole sequences, use HMMClassifier"
        raise DataError(f"sequence {sequence_number} needs {length} tags", fix=fix)
    return tags


def is_missing(item: object) -> bool:
    """Return whether `item` is None, NaN or pandas' NA (whose comparisons are not boolean)."""
    if item is None:
        return True
    is_equal = item == item
    return not (isinstance(is_equal, bool | np.bool_) and is_equal)


def _is_sequence(item: object) -> TypeGuard[Sequence[Hashable]]:
    return isinstance(item, Sized) and not isinstance(item, str | bytes)


def is_flat(X: Iterable[object]) -> bool:
    """Return whether `X` is a single sequence of symbols, judging by its first two items."""
    if isinstance(X, np.ndarray) and X.dtype != object:
        return X.ndim == 1 or X.shape[1:] == (1,)
    return isinstance(X, str) or not any(map(_is_sequence, islice(X, 2)))


def _to_array(X: Any) -> Any:
    return X.to_numpy() if type(X) is not list and isinstance(X, SupportsToNumpy) else X


def split_sequences(X: Any, split_letters: bool | None) -> list[Any]:
    """Return the items of each sequence in `X`, as a list or an array."""
    if not isinstance(X, Iterable):
        raise DataError(f"cannot use a {type(X).__name__} as sequences", fix=LISTS_REQUIRED_FIX)
    is_frame = isinstance(X, SupportsToNumpy)
    X = _to_array(X)
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.shape[1] > 1:
        if is_frame:
            log_note("reading each row of this frame as a sequence")
        elif X.dtype.kind == "f":
            log_note("reading each row as a sequence; pass [X] if the columns are variables")
    if isinstance(X, np.ndarray) and X.dtype.kind in "iufb":
        return [X.ravel()] if is_flat(X) else list(X)
    if isinstance(X, np.ndarray) and is_flat(X):
        X = X.ravel()
    items = [X] if isinstance(X, str) else list(X)
    if not items or not is_flat(items):
        return [item.split() if isinstance(item, str) else _to_array(item) for item in items]
    if not all(isinstance(item, str) for item in items) or max(map(len, items)) < 2:
        return [items]
    words = [item.split() for item in items]
    if split_letters is None and max(map(len, words)) < 2:
        split_letters = True
        log_note("reading each string as a sequence of letters; give lists for longer symbols")
    return [list("".join(item_words)) for item_words in words] if split_letters else words


def _encode_symbols(sequences: Sequence[Any]) -> tuple[Sequence[Hashable], np.ndarray]:
    """Return the sorted distinct symbols, and the concatenated `sequences` as indices into them."""
    if sequences and all(
        type(sequence) is np.ndarray and sequence.dtype.kind in "iu" for sequence in sequences
    ):
        return _encode_integers(
            (sequences[0] if len(sequences) == 1 else np.concatenate(sequences)).ravel()
        )
    flat = [
        *chain.from_iterable(
            _list_items(sequence) if type(sequence) is np.ndarray else sequence
            for sequence in sequences
        )
    ]
    if any(symbol is not None and is_missing(symbol) for symbol in set(flat)):
        flat = [None if is_missing(symbol) else symbol for symbol in flat]
    symbols = sorted(dict.fromkeys(flat), key=_get_sort_key)
    codes_by_symbol = {symbol: code for code, symbol in enumerate(symbols)}
    return symbols, np.fromiter(map(codes_by_symbol.__getitem__, flat), np.int32, len(flat))


def _list_items(array: np.ndarray) -> list[Any]:
    return (array[:, 0] if array.shape[1:] == (1,) else array).tolist()


def _get_sort_key(symbol: Hashable) -> tuple[int, float | np.number | str]:
    return (0, symbol) if isinstance(symbol, int | float | np.number) else (1, str(symbol))


def _encode_integers(numbers: np.ndarray) -> tuple[list[int], np.ndarray]:
    if (
        not len(numbers)
        or numbers.min() < 0
        or (maximum := int(numbers.max())) > MAX_LOOKUP_TABLE_VALUE
    ):
        unique_values, codes = np.unique(numbers, return_inverse=True)
        return unique_values.tolist(), codes.astype(np.int32)
    is_present = np.zeros(maximum + 1, bool)
    is_present[numbers] = True
    dense_codes = numbers if is_present.all() else (is_present.cumsum() - 1)[numbers]
    return np.flatnonzero(is_present).tolist(), dense_codes.astype(np.int32)
