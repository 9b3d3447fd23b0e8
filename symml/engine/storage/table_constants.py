"""The constants of a fact table, held in bulk until they are read one at a time."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, groupby
from typing import Any, overload

import numpy as np
lazy import polars as pl

from symml.engine.storage.factorization import CHUNK_ROWS
from symml.engine.storage.number_column import to_python_numbers
from symml.logic.terms import Term

type ConstantPart = Sequence[Term] | np.ndarray


class PartitionedConstants(Sequence[Term]):
    """A table's constants, in `parts`: sequences of terms, and arrays of finite numbers."""

    def __init__(self, parts: Sequence[ConstantPart]) -> None:
        self.parts = parts

    @cached_property
    def _terms(self) -> list[Term]:
        lists = (
            to_python_numbers(part) if isinstance(part, np.ndarray) else part for part in self.parts
        )
        return list(chain.from_iterable(lists))

    def merge_short_arrays(self) -> Iterator[ConstantPart]:
        """Yield the parts, with adjacent short arrays of one dtype joined, as in a wide table."""

        for dtype, group in groupby(self.parts, _get_short_dtype):
            parts = list[Any](group)
            yield from [np.concatenate(parts)] if dtype else parts

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    @overload
    def __getitem__(self, index: int) -> Term: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Term]: ...
    def __getitem__(self, index: int | slice) -> Term | Sequence[Term]:
        return self._terms[index]

    def __iter__(self) -> Iterator[Term]:
        return iter(self._terms)


class TextSeries(Sequence[str]):
    """A polars series of strings, with no nulls. As a part of constants, they are distinct."""

    def __init__(self, series: pl.Series) -> None:
        self.series = series

    def __len__(self) -> int:
        return len(self.series)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[str]: ...
    def __getitem__(self, index: int | slice) -> str | Sequence[str]:
        return self.series[index] if isinstance(index, int) else TextSeries(self.series[index])

    def __iter__(self) -> Iterator[str]:
        return iter(self.series.to_list())


def _get_short_dtype(part: ConstantPart) -> str | None:
    return part.dtype.str if isinstance(part, np.ndarray) and len(part) < CHUNK_ROWS else None


def get_parts(constants: Sequence[Term]) -> Sequence[ConstantPart]:
    return constants.parts if isinstance(constants, PartitionedConstants) else [constants]


def to_index_array(codes: Sequence[int]) -> np.ndarray:
    """Return a column of a fact table as an array, without iterating over a range."""
    if isinstance(codes, range):
        return np.arange(codes.start, codes.stop, codes.step)
    return np.asarray(codes, np.intp)
