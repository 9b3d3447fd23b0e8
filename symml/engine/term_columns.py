"""Decoding and sorting columns of ids, as arrays where they are all numbers or all text."""

from collections.abc import Callable, Iterable

import numpy as np
lazy import polars as pl

from symml.engine.storage.factorization import factorize_array
from symml.engine.storage.number_column import to_python_numbers
from symml.engine.symbol_table import MIN_INDEXED_TEXTS, MISSING_CELL, Ids, SymbolTable
from symml.logic.terms import Term


def read_texts(ids: Ids, symbols: SymbolTable) -> pl.Series | None:
    """Return the text of each id, or None unless they are many symbols and polars is in use."""
    is_bulk = len(ids) >= MIN_INDEXED_TEXTS and symbols.texts.has_index
    return symbols.texts.to_texts(ids) if is_bulk else None


def read_column(ids: Ids, symbols: SymbolTable) -> np.ndarray | pl.Series | None:
    """Return the values of `ids` as exact floats or as `read_texts` does, or else None."""
    numbers = symbols.to_floats(ids)
    return read_texts(ids, symbols) if np.isnan(numbers).any() else numbers


def find_present(ids: Ids, symbols: SymbolTable) -> np.ndarray:
    """Return a mask of the ids that are not the missing value."""
    return ids != symbols.ids.get(MISSING_CELL, -1)


def decode_terms(ids: Ids, symbols: SymbolTable) -> list[Term]:
    if (column := read_column(ids, symbols)) is None:
        return list(map(symbols.decode_term, ids.tolist()))
    return [*to_python_numbers(column)] if isinstance(column, np.ndarray) else column.to_list()


def apply_type_test(test: Callable[[int], object], ids: Ids, symbols: SymbolTable) -> np.ndarray:
    """Return a mask of the `ids` that pass `test`, which is the same for constants of one type."""
    numbers = symbols.to_floats(ids)
    is_other, is_integer = np.isnan(numbers), numbers == np.floor(numbers)
    mask = np.zeros(len(ids), bool)
    uniform_masks = [is_integer, ~is_integer & ~is_other]
    if read_texts(ids[is_other], symbols) is None:
        distinct_ids, indices = factorize_array(ids[is_other])
        mask[is_other] = np.fromiter(map(test, distinct_ids.tolist()), bool).take(indices)
    else:
        uniform_masks.append(is_other)
    for has_type in uniform_masks:
        if has_type.any() and test(ids.item(has_type.argmax())):
            mask |= has_type
    return mask


def has_native_order(values: Iterable[object]) -> bool:
    """Return whether Python's ordering of `values` equals the standard order of terms."""
    value_types = set(map(type, values))
    return value_types == {str} or value_types <= {int, float}


def rank_distinct_terms(ids: Ids, symbols: SymbolTable) -> np.ndarray:
    """Return the index of each of the distinct `ids` in the standard order of terms."""
    is_present = find_present(ids, symbols)
    column = read_column(ids[is_present], symbols)
    if column is None:
        keys = list(map(symbols.values.__getitem__, ids.tolist()))
        if not has_native_order(keys):
            keys = list(map(symbols.build_sort_key, ids.tolist()))
        ranks = np.empty(len(ids), np.intp)
        ranks[sorted(range(len(ids)), key=keys.__getitem__)] = np.arange(len(ids))
        return ranks
    order = column.argsort() if isinstance(column, np.ndarray) else column.arg_sort().to_numpy()
    ranks = np.full(len(ids), len(order))  # the missing value is a compound term, so it is last
    ranks[is_present.nonzero()[0].take(order)] = np.arange(len(order))
    return ranks


def rank_terms(ids: Ids, symbols: SymbolTable) -> np.ndarray:
    """Return numbers that are ordered as `ids` are in the standard order of terms."""
    numbers = symbols.to_floats(ids)
    if not np.isnan(numbers).any():
        return numbers
    distinct_ids, indices = factorize_array(ids)
    return rank_distinct_terms(distinct_ids, symbols).take(indices)
