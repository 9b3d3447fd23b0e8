"""Sequences of measurements, and the rule that tells them from sequences of symbols."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from math import nan
from numbers import Real
from typing import Any

import numpy as np

from symml.data.sequences.dataset import Sequences, as_sequences, is_missing, split_sequences
from symml.errors import DataError
from symml.progress import log_note
lazy from symml.data.dataset import Dataset
lazy from symml.data.table import RowIndex

AUTO, CATEGORICAL, GAUSSIAN = EMISSION_TYPES = "auto", "categorical", "gaussian"
DEFAULT_NAME = "value"
MISSING_TEXTS = frozenset({"", "?", "_", "na", "n/a", "nan", "null", "none"})
MAX_SYMBOLIC_FRACTIONS = 10  # distinct values, as of a rating in half points
MIN_MEAN_REPEATS = 5
MAX_SYMBOLIC_INTEGERS = 20
MIN_MEASUREMENT_CORRELATION = 0.3
MAX_INSPECTED_VALUES = 20_000
MAX_MAGNITUDE = 1e150  # squares must not overflow


@dataclass(frozen=True, eq=False, repr=False)
class NumericSequences(Sequences):
    """Sequences of measurements. `codes` indexes the rows of `values`, and `symbols` is empty.

    `values` has one column for each measured variable, with NaN for a missing value. `names` is
    empty if the source has no headers.
    """

    _: KW_ONLY
    values: np.ndarray
    names: tuple[str, ...] = ()

    @classmethod
    def from_values(
        cls, values: np.ndarray, lengths: Sequence[int] | np.ndarray, names: Sequence[str] = ()
    ) -> NumericSequences:
        if (np.abs(values) > MAX_MAGNITUDE).any():
            cause = f"a sequence has a value that is infinite or beyond {MAX_MAGNITUDE:g}"
            raise DataError(cause, fix="correct it, or make it missing")
        codes = np.arange(len(values), dtype=np.int32)
        values = np.require(values, float, ["F", "W"])  # the kernels read one variable at a time
        return cls((), codes, np.cumsum(lengths, dtype=np.int64), values=values, names=(*names,))

    @property
    def column_names(self) -> tuple[str, ...]:
        width = self.values.shape[1]
        numbered_names = tuple(f"{DEFAULT_NAME}{j + 1}" for j in range(width))
        return self.names or (numbered_names if width > 1 else (DEFAULT_NAME,))

    def __iter__(self) -> Iterator[list[Hashable]]:
        return iter(self.split_by_sequence(to_items(self.values)))

    def __getitem__(self, selection: RowIndex) -> Any:
        lengths, values = self.lengths[selection], self.values[self.find_positions(selection)]
        if not np.ndim(lengths):
            return to_items(values)
        tags = None if self.tags is None else self.tags[selection]
        return replace(self.from_values(values, lengths, self.names), tags=tags)

    def to_columns(self) -> dict[str, Sequence[Hashable]]:
        sequence_numbers = np.repeat(np.arange(1, len(self) + 1), self.lengths)
        columns = np.where(np.isnan(self.values), np.array(None), self.values).T.tolist()
        named_columns = zip(self.column_names, columns, strict=True)
        return {"sequence": sequence_numbers.tolist(), **dict(named_columns)}


def to_items(values: np.ndarray) -> list[Hashable]:
    """Return each row of `values` as a number, or as a tuple if there are several columns."""
    return values[:, 0].tolist() if values.shape[1] == 1 else [*map(tuple, values.tolist())]


def as_numeric_sequences(X: Dataset) -> NumericSequences:
    """Convert `X` to measurements, or raise DataError for an item that is not a number."""
    if isinstance(X, NumericSequences):
        return X
    if isinstance(X, Sequences):
        values = _parse_numbers(X.symbols)[X.codes]
        return replace(NumericSequences.from_values(values, X.lengths), tags=X.tags)
    sequences = split_sequences(X, split_letters=False)
    if not all(map(_is_numeric_array, sequences)):
        return as_numeric_sequences(Sequences.from_lists([*map(_to_hashable_items, sequences)]))
    arrays = [array[:, None] if array.ndim == 1 else array for array in sequences]
    if len({array.shape[1:] for array in arrays}) != 1 or not any(map(np.size, arrays)):
        raise DataError("every position of the sequences must have the same number of values")
    return NumericSequences.from_values(np.concatenate(arrays), [*map(len, arrays)])


def as_training_sequences(X: Dataset, y: Any, emissions: str) -> Sequences:
    """Convert `X` and its tags `y`. The result is `NumericSequences` for Gaussian `emissions`."""
    if isinstance(X, Iterator):
        X = list(X)
    if emissions == AUTO and not isinstance(X, Sequences):
        X = _convert_float_arrays(X)
    if emissions == GAUSSIAN:
        return as_sequences(as_numeric_sequences(X), y)
    if isinstance(X, NumericSequences) and emissions == CATEGORICAL:
        X = replace(Sequences.from_lists(list(X)), tags=X.tags)
    sequences = as_sequences(X, y)
    if emissions == CATEGORICAL or isinstance(sequences, NumericSequences):
        return sequences
    try:
        measurements = as_numeric_sequences(sequences)
    except DataError:
        _check_mixed_symbols(sequences.symbols)
        return sequences
    return measurements if _are_measurements(measurements.values) else sequences


def _convert_float_arrays(X: Dataset) -> Sequences:
    """Convert `X`, without listing the distinct values of arrays that hold measurements."""
    sequences = split_sequences(X, split_letters=None)
    first_items = (sequence[:1] for sequence in sequences[:1])
    has_vectors = any(
        isinstance(item, list | np.ndarray) for items in first_items for item in items
    )
    are_floats = all(_is_numeric_array(array) and array.dtype.kind == "f" for array in sequences)
    if sequences and (are_floats or has_vectors):
        measurements = as_numeric_sequences(sequences)
        if measurements.values.shape[1] > 1 or _has_many_fractions(measurements.values):
            return measurements
    return Sequences.from_lists(sequences)


def _is_numeric_array(sequence: object) -> bool:
    return isinstance(sequence, np.ndarray) and sequence.dtype.kind in "iuf" and sequence.ndim < 3


def _to_hashable_items(sequence: Any) -> list[Hashable]:
    return [tuple(item) if isinstance(item, list | np.ndarray) else item for item in sequence]


def _parse_numbers(symbols: Sequence[Hashable]) -> np.ndarray:
    """Return one row of numbers for each of `symbols`: a number, its text, or a tuple of those."""
    width = max((len(symbol) for symbol in symbols if isinstance(symbol, tuple)), default=1)
    rows = [
        [*map(_parse_number, symbol)] if isinstance(symbol, tuple) else [_parse_number(symbol)]
        for symbol in symbols
    ]
    if any(len(row) != width for row in rows):
        raise DataError(f"every position of the sequences must have {width} values")
    return np.array(rows, float)


def _parse_number(item: object) -> float:
    if is_missing(item) or (isinstance(item, str) and item.lower() in MISSING_TEXTS):
        return nan
    try:
        if isinstance(item, Real):
            return float(item)
        return float(str(item).replace("\N{MINUS SIGN}", "-"))
    except ValueError, OverflowError:
        fix = "correct it, write ? for a missing value, or set emissions=categorical"
        raise DataError(
            f"{item!r} in a sequence of measurements is not a number", fix=fix
        ) from None


def _check_mixed_symbols(symbols: Sequence[Hashable]) -> None:
    """Raise DataError if most of the distinct `symbols` are fractions, so others are mistakes."""
    fraction_count = sum(
        isinstance(symbol, float) or (isinstance(symbol, str) and _is_decimal_text(symbol))
        for symbol in symbols
    )
    if fraction_count > max(MAX_SYMBOLIC_FRACTIONS, len(symbols) / 2):
        NumericSequences.from_values(_parse_numbers(symbols), [len(symbols)])


def _is_decimal_text(text: str) -> bool:
    return "." in text and text.lstrip("-").replace(".", "", 1).isdecimal()


def _has_many_fractions(values: np.ndarray) -> bool:
    sample = values.ravel()[:: 1 + values.size // MAX_INSPECTED_VALUES]
    distinct_values = np.unique(sample[~np.isnan(sample)])
    max_symbol_count = min(MAX_SYMBOLIC_FRACTIONS, len(sample) / MIN_MEAN_REPEATS)
    return len(distinct_values) > max_symbol_count and bool((distinct_values % 1).any())


def _are_measurements(values: np.ndarray) -> bool:
    """Return whether `values` are quantities, rather than codes of symbols.

    Many distinct integers are quantities if each change leads to a value of similar size.
    """
    if _has_many_fractions(values):
        return True
    sample = values[~np.isnan(values)][:MAX_INSPECTED_VALUES]
    distinct_count = len(np.unique(sample))
    if distinct_count <= MAX_SYMBOLIC_INTEGERS or values.shape[1] > 1:
        return False
    changes = sample[np.diff(sample, prepend=nan) != 0]
    is_correlated = np.corrcoef(changes[:-1], changes[1:])[0, 1] > MIN_MEASUREMENT_CORRELATION
    chosen, other = (GAUSSIAN, CATEGORICAL) if is_correlated else (CATEGORICAL, GAUSSIAN)
    log_note(f"using {chosen} emissions for these integers; emissions={other} changes that")
    return bool(is_correlated)
