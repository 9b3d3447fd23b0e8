"""The answers to a query."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from operator import index
from typing import Any

import numpy as np
lazy import polars

from symml.engine.storage.factorization import factorize_array
from symml.engine.storage.relations import to_columns
from symml.engine.symbol_table import SymbolTable
from symml.engine.term_columns import (
    decode_terms,
    find_present,
    has_native_order,
    rank_distinct_terms,
    rank_terms,
    read_column,
)
from symml.logic.printer import show
from symml.logic.terms import MISSING, NIL, Struct, Term, split_list
lazy from symml.review.notebook import html

MAX_DISPLAYED_ANSWERS = 10
MIN_VECTORIZED_ANSWERS = 64
"""Fewer answers than this are sorted more quickly without numpy."""


class Answers:
    """The distinct answers to a query, in the standard order of terms.

    `len` counts the answers. Iterating or indexing yields a dict from variable name to value. A
    list is a Python list, a missing value is None, and any other compound term is a `Struct`. A
    goal without variables has one empty answer if it holds, and none otherwise.

    Attributes
    ----------
    variables : tuple of str
        Names of the goal's variables, in column order.

    Examples
    --------
    >>> from symml import KnowledgeBase
    >>> KnowledgeBase.parse("age(bob, 7). age(ann, 30).").query("age(Name, Age)").rows()
    [('ann', 30), ('bob', 7)]
    """

    def __init__(
        self, variables: tuple[str, ...], ids: np.ndarray | Sequence[tuple], symbols: SymbolTable
    ) -> None:
        self.variables = variables
        self._ids = ids
        self._symbols = symbols
        self._sorted_ids: np.ndarray | None = None

    def __len__(self) -> int:
        return self._ids.shape[1] if isinstance(self._ids, np.ndarray) else len(self._ids)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (dict(zip(self.variables, row, strict=True)) for row in self.rows())

    def __getitem__(self, position: int) -> dict[str, Any]:
        row = map(
            self._symbols.decode_term,
            self._sorted_columns[:, range(len(self))[index(position)]].tolist(),
        )
        return dict(zip(self.variables, map(to_python_value, row), strict=True))

    def rows(self, limit: int | None = None) -> list[tuple]:
        """Return the answers as tuples of Python values.

        Parameters
        ----------
        limit : int or None, default=None
            Maximum number of answers. None returns all.

        Returns
        -------
        list of tuple
        """
        return self._decode_rows(limit, to_python_value)

    def to_terms(self, limit: int | None = None) -> list[tuple[Term, ...]]:
        """Return the answers as tuples of terms, which `show` can print.

        Parameters
        ----------
        limit : int or None, default=None
            Maximum number of answers. None returns all.

        Returns
        -------
        list of tuple
            As `rows`, but lists and missing values remain `Struct` terms.
        """
        return self._decode_rows(limit, lambda term: term)

    def factorize_columns(self) -> list[tuple[list[Term], np.ndarray]]:
        """Return each column in dictionary-encoded form.

        Returns
        -------
        list of tuple
            For each variable, its distinct terms and an array of each answer's index into them.
        """
        with self._symbols.lock:
            return [
                (decode_terms(ids, self._symbols), indices)
                for ids, indices in map(factorize_array, self._sorted_columns)
            ]

    def to_frame(self) -> polars.DataFrame:
        """Return the answers as a data frame.

        Returns
        -------
        polars.DataFrame
            One column per variable. A column with mixed types or compound terms holds strings.
        """
        pairs = zip(self.variables, self._sorted_columns, strict=True)
        with self._symbols.lock:
            return polars.DataFrame([self._build_series(ids).alias(name) for name, ids in pairs])

    def _build_series(self, ids: np.ndarray) -> polars.Series:
        is_present = find_present(ids, self._symbols)
        column = read_column(ids[is_present], self._symbols) if is_present.any() else None
        if column is None:
            distinct_ids, indices = factorize_array(ids)
            terms = decode_terms(distinct_ids, self._symbols)
            return polars.Series(_to_common_type(terms)).gather(indices)
        if isinstance(column, np.ndarray):
            is_integral = (column == np.floor(column)).all()
            column = polars.Series(column.astype(np.int64) if is_integral else column)
        if len(column) == len(ids):
            return column
        return column.append(column.clear(1)).gather(is_present.cumsum() * is_present - 1)

    def __repr__(self) -> str:
        if not self.variables or not self:
            return "yes" if self else "no"
        rows = (
            zip(self.variables, row, strict=True) for row in self.to_terms(MAX_DISPLAYED_ANSWERS)
        )
        lines = [", ".join(f"{name} = {show(value)}" for name, value in row) for row in rows]
        if len(self) > MAX_DISPLAYED_ANSWERS:
            lines.append(f"and {len(self) - MAX_DISPLAYED_ANSWERS:,} more")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return html(self)

    def _decode_rows(self, limit: int | None, convert: Callable[[Term], object]) -> list[tuple]:
        if len(self) < MIN_VECTORIZED_ANSWERS:
            ids = self._ids.T.tolist() if isinstance(self._ids, np.ndarray) else self._ids
            rows = [tuple(map(self._symbols.values.__getitem__, row)) for row in ids]
            if has_native_order(chain.from_iterable(rows)):
                return sorted(rows)[:limit]
            rows = sorted(ids, key=self._symbols.build_row_sort_key)
            return [
                tuple(map(convert, map(self._symbols.decode_term, row))) for row in rows[:limit]
            ]
        columns = []
        with self._symbols.lock:
            for distinct_ids, indices in map(factorize_array, self._select_first_answers(limit)):
                terms = decode_terms(distinct_ids, self._symbols)
                values = map(convert, terms) if Struct in map(type, terms) else terms
                columns.append(np.fromiter(values, object).take(indices).tolist())
        return list(zip(*columns, strict=True))

    def _to_columns(self) -> np.ndarray:
        ids = self._ids
        return ids if isinstance(ids, np.ndarray) else to_columns(ids, len(self.variables))

    @property
    def _sorted_columns(self) -> np.ndarray:
        if self._sorted_ids is None:
            with self._symbols.lock:
                self._sorted_ids = self._sort_columns(self._to_columns())
        return self._sorted_ids

    def _select_first_answers(self, limit: int | None) -> np.ndarray:
        """Return the id columns of the first `limit` answers in sorted order.

        A small `limit` sorts only the rows that start with one of the `limit` smallest values.
        """
        if limit is None or not 0 < limit < MIN_VECTORIZED_ANSWERS or self._sorted_ids is not None:
            return self._sorted_columns[:, :limit]
        ids = self._to_columns()
        ranks = rank_terms(ids[0], self._symbols)
        candidates = ids.compress(ranks <= np.partition(ranks, limit)[limit], axis=1)
        return self._sort_columns(candidates)[:, :limit]

    def _sort_columns(self, ids: np.ndarray) -> np.ndarray:
        keys = np.zeros(ids.shape[1], np.int64)
        key_range = 1
        for distinct_ids, indices in map(factorize_array, ids):
            if key_range * len(distinct_ids) >= 2**62:  # renumber the keys before int64 overflows
                keys, key_range = factorize_array(keys)[1], len(keys)
            keys *= len(distinct_ids)
            keys += rank_distinct_terms(distinct_ids, self._symbols).take(indices)
            key_range *= len(distinct_ids)
            if len(distinct_ids) == len(keys):  # no ties remain
                break
        return ids.take(keys.argsort(), axis=1)


def _to_common_type(values: Sequence[Term]) -> Sequence[Term | None]:
    """Convert `values` to one type that represents all exactly, with None for a missing value."""
    if Struct in map(type, values) and MISSING in values:
        missing_index = values.index(MISSING)
        present_values = _to_common_type([*values[:missing_index], *values[missing_index + 1 :]])
        return [*present_values[:missing_index], None, *present_values[missing_index:]]
    value_types = set(map(type, values))
    max_magnitude = max((abs(value) for value in values if type(value) is int), default=0)
    exact_bits = 53 if float in value_types else 63  # of float64 and of int64
    if value_types <= {int, float} and max_magnitude < 2**exact_bits:
        return np.array(values, float).tolist() if float in value_types else values
    return [value if isinstance(value, str) else show(value) for value in values]


def to_python_value(term: Term) -> object:
    """Convert proper lists in `term` to Python lists, recursively, and missing values to None."""
    if not isinstance(term, Struct):
        return term
    pending: list[list] = [[term]]
    root = pending[0]
    while pending:
        parent = pending.pop()
        for position, item in enumerate(parent):
            items, tail = split_list(item)
            if tail == NIL:
                parent[position] = items
                pending.append(items)
            elif item == MISSING:
                parent[position] = None
    return root[0]
