"""Aggregate functions. `compute_aggregate` is the reference; numpy is used only where exact."""

import math
import sys
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np

from symml.engine.arithmetic import (
    MAX_MAGNITUDE,
    apply_function,
    build_overflow_error,
    evaluate_term,
    is_exact_array,
)
from symml.engine.dates import build_order_keys, rank_symbols
from symml.engine.limits import check_limits
from symml.engine.storage.factorization import CHUNK_ROWS
from symml.engine.storage.hash_tables import IdColumns
from symml.engine.storage.relations import IdRow, to_rows
from symml.engine.symbol_table import Ids, SymbolTable
from symml.engine.term_columns import rank_terms
from symml.logic.aggregates import SELECTING


def compute_aggregate(function: str, rows: Collection[IdRow], symbols: SymbolTable) -> int | None:
    """Return the id of the aggregate of one group's distinct `rows`, or None if it has none."""
    if function == "count":
        return symbols.intern_constant(len(rows))
    ids = [row[0] for row in rows]
    if function == "list":
        return symbols.intern_list(sorted(ids, key=symbols.build_sort_key))
    if not ids:
        return symbols.intern_constant(0) if function == "sum" else None
    if function in ("sum", "mean"):
        return _compute_total(function, ids, symbols)
    keys = _build_extremum_keys(ids, symbols)
    extremum = (min if SELECTING.get(function, function) == "min" else max)(keys)
    column = 1 if function in SELECTING else 0
    candidates = [row[column] for row, key in zip(rows, keys, strict=True) if key == extremum]
    return min(candidates, key=symbols.build_sort_key) if candidates[1:] else candidates[0]


def _compute_total(function: str, ids: Sequence[int], symbols: SymbolTable) -> int:
    numbers = [evaluate_term(id_, symbols) for id_ in ids]
    try:  # fsum rounds once, so the order in which an engine finds the values cannot matter
        total = math.fsum(numbers) if float in map(type, numbers) else sum(numbers)
    except OverflowError, ValueError:
        total = math.inf
    if not abs(total) < MAX_MAGNITUDE:
        raise build_overflow_error(function)
    return symbols.intern_constant(
        apply_function("/", total, len(ids) if function == "mean" else 1)
    )


def _build_extremum_keys(ids: Sequence[int], symbols: SymbolTable) -> list:
    """Return keys in the order of `<`. Equal instants are ordered as text."""
    values = symbols.values
    if all(type(values[id_]) is str for id_ in ids):
        return [(build_order_keys(ids[0], id_, symbols)[1], values[id_]) for id_ in ids]
    return [evaluate_term(id_, symbols) for id_ in ids]


def compute_grouped_rows(
    function: str, key_count: int, rows: Collection[IdRow], symbols: SymbolTable
) -> list[IdRow]:
    """Group `rows` by their first `key_count` ids. Return each group's key and aggregate."""
    groups = defaultdict(list)
    for row in rows:
        groups[row[:key_count]].append(row[key_count:])
    results = {key: compute_aggregate(function, group, symbols) for key, group in groups.items()}
    return [(*key, result) for key, result in results.items() if result is not None]


def count_read_terms(function: str) -> int:
    """Return how many leading terms `function` reads. The others only keep members distinct."""
    return 0 if function == "count" else 2 if function in SELECTING else 1


def compute_group_aggregates(
    function: str, group_indices: Ids, columns: IdColumns, group_count: int, symbols: SymbolTable
) -> Ids:
    """Return the id of each group's aggregate, or -1. Row `i` is in group `group_indices[i]`."""
    counts = np.zeros(group_count, np.intp)
    np.add.at(counts, group_indices, 1)  # unlike `bincount`, it does not copy int32 indices
    results = None
    check_limits()
    if function == "count":
        results = symbols.intern_numbers(counts)
    elif function == "list":
        results = _build_lists(group_indices, columns[0], counts, symbols)
    elif function in ("sum", "mean"):
        results = _compute_totals(function, group_indices, columns[0], counts, symbols)
    elif SELECTING.get(function, function) in ("min", "max"):
        results = _select_extrema(function, group_indices, columns, group_count, symbols)
    if results is not None:
        return results
    order = np.argsort(group_indices)
    rows = to_rows([column.take(order) for column in columns], len(order))
    results = np.empty(group_count, np.int32)
    for group, (start, end) in enumerate(pairwise([0, *np.cumsum(counts).tolist()])):
        check_limits()
        result = compute_aggregate(function, rows[start:end], symbols)
        results[group] = -1 if result is None else result
    return results


def _build_lists(group_indices: Ids, ids: Ids, counts: np.ndarray, symbols: SymbolTable) -> Ids:
    items = ids.take(np.lexsort([rank_terms(ids, symbols), group_indices])).tolist()
    ranges = pairwise([0, *np.cumsum(counts).tolist()])
    return np.array([symbols.intern_list(items[start:end]) for start, end in ranges], np.int32)


def _compute_totals(
    function: str, group_indices: Ids, ids: Ids, counts: np.ndarray, symbols: SymbolTable
) -> Ids | None:
    """Return each group's sum or mean, or None unless float64 holds every value and total."""
    totals = _sum_exactly(group_indices, symbols.to_floats(ids), counts)
    if totals is None or not is_exact_array(totals):
        return None
    if function == "sum":
        return symbols.intern_numbers(totals)
    return np.where(counts > 0, symbols.intern_numbers(totals / np.maximum(counts, 1)), -1)


def _sum_exactly(group_indices: Ids, numbers: np.ndarray, counts: np.ndarray) -> np.ndarray | None:
    """Return each group's correctly rounded sum, or None if a number is NaN. Overwrites `numbers`.

    Each pass splits off the leading bits of every number, so few that their sums are exact
    (`ExtractVector` in Rump, Ogita and Oishi, "Accurate floating-point summation", 2008).
    """
    magnitude = max(numbers.max(initial=0), -numbers.min(initial=0))
    if np.isnan(magnitude):
        return None
    count_bits = int(counts.max()).bit_length() + 1
    partial_sums: list[np.ndarray] = []
    for start in range(0, len(numbers), CHUNK_ROWS):
        check_limits()
        remainders = numbers[start : start + CHUNK_ROWS]
        indices = group_indices[start : start + CHUNK_ROWS].astype(np.intp)
        level, exponent = 0, math.frexp(magnitude)[1]
        while (remainders != 0).any():
            splitter = math.ldexp(1, exponent + count_bits)
            leading = remainders + splitter
            leading -= splitter
            remainders -= leading
            if level == len(partial_sums):
                partial_sums.append(np.zeros(len(counts)))
            np.add.at(partial_sums[level], indices, leading)
            level, exponent = level + 1, exponent + count_bits - sys.float_info.mant_dig
    if len(partial_sums) <= 2:  # one addition rounds once
        return sum(partial_sums, np.zeros(len(counts)))
    return np.fromiter(map(math.fsum, zip(*partial_sums, strict=True)), float)


def _select_extrema(
    function: str, group_indices: Ids, columns: IdColumns, group_count: int, symbols: SymbolTable
) -> Ids | None:
    """Return each group's result, or None unless the first column is all numbers or all symbols."""
    if (keys := _read_extremum_keys(columns[0], symbols)) is None:
        return None
    is_minimum = SELECTING.get(function, function) == "min"
    rows = _find_group_minima(group_indices, keys if is_minimum else -keys, group_count)
    groups = group_indices.take(rows)
    results = np.full(group_count, -1, np.int32)
    results[groups] = extrema = columns[0].take(rows)
    if (results.take(groups) != extrema).any():  # one instant has two spellings
        return None
    if function in SELECTING:
        results[groups] = candidates = columns[1].take(rows)
        if (results.take(groups) != candidates).any():
            first = _find_group_minima(groups, rank_terms(candidates, symbols), group_count)
            results[groups.take(first)] = candidates.take(first)
    return results


def _read_extremum_keys(ids: Ids, symbols: SymbolTable) -> np.ndarray | None:
    numbers = symbols.to_floats(ids)
    if not np.isnan(numbers).any():
        return numbers
    if (dates := symbols.dates.to_dates(ids)) is not None:
        return dates.view(np.int64)
    ranks = rank_symbols([ids], symbols)
    return None if ranks is None else ranks[0]


def _find_group_minima(group_indices: Ids, keys: np.ndarray, group_count: int) -> np.ndarray:
    """Return the indices of the rows whose key is the least of their group."""
    minima = np.full(group_count, keys.max(initial=0))
    np.minimum.at(minima, group_indices, keys)
    return (keys == minima.take(group_indices)).nonzero()[0]
