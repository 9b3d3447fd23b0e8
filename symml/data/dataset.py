"""The types of data that estimators and models accept, and the operations common to all of them.

Importing this module imports no reader, parser or frame library, and neither do its type guards.
"""

import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence, Sized
from typing import Any, Protocol, TypeIs
lazy import os

import numpy as np
lazy from numpy.typing import ArrayLike

from symml.errors import DataError
lazy from symml.data.observations import are_observations
lazy from symml.data.relational.database_examples import DatabaseExamples
lazy from symml.data.relational.examples import Examples
lazy from symml.data.sequences.dataset import Sequences
lazy from symml.data.table import RowIndex, Table
lazy from symml.data.targets import Target
lazy from symml.data.transactions.dataset import Transactions
lazy from symml.logic.program import Observation


class SupportsArray(Protocol):
    """An object that `np.asarray` converts without iterating over it."""

    def __array__(self) -> np.ndarray: ...


class FrameLike(Protocol):
    """A pandas, polars, Arrow or other data frame, eager or lazy."""

    @property
    def columns(self) -> Sequence[object]: ...


class SparseMatrix(Protocol):
    """A SciPy sparse matrix or array, in any format."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def toarray(self) -> np.ndarray: ...

    def nonzero(self) -> tuple[np.ndarray, np.ndarray]: ...

    def tocsr(self) -> CsrMatrix: ...


class CsrMatrix(SparseMatrix, Protocol):
    """A SciPy matrix in compressed sparse row format."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray

    def __getitem__(self, index: RowIndex) -> CsrMatrix: ...


type TableLike = (
    Table
    | DatabaseExamples
    | SupportsArray
    | FrameLike
    | Mapping[str, object]  # columns by header, or one row
    | Iterable[object]  # rows, each a sequence or a mapping
    | str
    | os.PathLike[str]
)
"""Data that `as_table` converts to a `Table`."""

type Dataset = (
    TableLike
    | Observation
    | Sequence[Observation]
    | Examples
    | Sequences
    | Transactions
    | SparseMatrix
)
"""Any `X`: what a user passes to an estimator or a model, and what a reader returns."""

type Labels = Target | SupportsArray | Iterable[object] | str
"""Any `y`: one label for each row, or the name of the column of `X` that holds the labels."""

type SampleWeight = ArrayLike
"""One non-negative weight for each row."""


def is_sparse(X: object) -> TypeIs[SparseMatrix]:
    """Return whether `X` is a sparse matrix."""
    return hasattr(type(X), "tocsr")


def is_frame(X: object) -> TypeIs[FrameLike]:
    """Return whether `X` is a data frame of any library. A `Table` is not one."""
    # The `columns` of a lazy polars frame computes its schema and warns, so it is tested last.
    return hasattr(X, "collect_schema") or (hasattr(X, "columns") and not callable(X.columns))


def supports_array(value: object) -> TypeIs[SupportsArray]:
    """Return whether `value` has NumPy's `__array__` method."""
    return hasattr(value, "__array__")


def is_pandas(value: object) -> bool:
    """Return whether `value` is a pandas DataFrame or Series."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)


def is_examples(X: object) -> TypeIs[Examples]:
    """Return `isinstance(X, Examples)` without importing the parser, as `Examples` does."""
    return "symml.data.relational.examples" in sys.modules and isinstance(X, Examples)


def is_database_examples(X: object) -> TypeIs[DatabaseExamples]:
    """Return `isinstance(X, DatabaseExamples)` without importing that class."""
    is_imported = "symml.data.relational.database_examples" in sys.modules
    return is_imported and isinstance(X, DatabaseExamples)


def count_rows(X: Dataset | Labels) -> int:
    """Return the number of rows, examples, sequences or transactions in `X`.

    >>> count_rows([[1, 2], [3, 4], [5, 6]])
    3
    """
    if is_sparse(X):
        return X.shape[0]
    if isinstance(X, Sized):
        return len(X)
    if supports_array(X):
        return len(np.asarray(X))
    raise DataError(f"cannot count the rows of a {type(X).__name__}")


def select_rows(data: Any, indices: np.ndarray) -> Any:
    """Return the rows of `data` at the integer `indices`, in the same type of container.

    `data` is a `Dataset`, `Labels` or weights, indexed by position. A tuple becomes a list.

    >>> select_rows(["a", "b", "c"], np.array([2, 0]))
    ['c', 'a']
    """
    if isinstance(data, list | tuple):
        return [data[index] for index in indices]
    return data.iloc[indices] if is_pandas(data) else data[indices]


def get_row_names(X: Dataset) -> Sequence[Hashable] | None:
    """Return the name of each example, observation or transaction; None for unnamed rows."""
    if are_observations(X):
        return [observation.name for observation in X]
    if is_examples(X) or is_database_examples(X) or isinstance(X, Transactions):
        return X.list_ids()
    return None
