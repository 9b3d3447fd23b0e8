"""Ordering of date symbols. ISO dates compare as instants, and never with other text."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC
from itertools import count
from typing import Any

import numpy as np
lazy import polars as pl

from symml.engine.arithmetic import EvaluationError
from symml.engine.storage.factorization import factorize_array
from symml.engine.storage.table_constants import TextSeries
from symml.engine.symbol_table import Ids, OrderKey, SymbolTable
from symml.engine.term_columns import rank_distinct_terms, read_texts
from symml.logic.functions.dates import ANY_DATE, DATE_FORMAT_FIX, parse_iso_date
from symml.logic.printer import show
from symml.logic.syntax.literals import format_symbol

SORTABLE_DATE = re.compile(r"\d{4}([/.])\d\d\1\d\d")
"""Not ISO, but two of these are in the right order as text."""
_STANDARD_DATE = r"\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d)?"
"""Canonical, unless its time is midnight."""
_NONSTANDARD_LINE = re.compile(
    rf"\n(?=[ \dADFJMNOSadfjmnos])(?!{_STANDARD_DATE}(?<! 00:00:00)\n){ANY_DATE.pattern}\n"
)


def solve_epoch_seconds(symbols: SymbolTable, id_: int) -> list[tuple[int]]:
    """Return the id of the whole seconds since 1970 of the ISO date `id_`, as the one solution."""
    value = symbols.values[id_]
    instant = parse_iso_date(value) if isinstance(value, str) else None
    if instant is None:
        cause = f"{show(symbols.decode_term(id_))} is not an ISO date"
        raise EvaluationError(cause, DATE_FORMAT_FIX)
    timestamp = instant.replace(microsecond=0, tzinfo=instant.tzinfo or UTC).timestamp()
    return [(symbols.intern_constant(int(timestamp)),)]


def has_nonstandard_date(values: Iterable[object]) -> bool:
    """Return whether some string in `values` is a date that is not in the canonical format."""
    if isinstance(values, TextSeries):
        dates = values.series.filter(_match_dates(values.series))
        values = dates.filter(
            dates.str.ends_with(" 00:00:00") | ~dates.str.contains(f"^{_STANDARD_DATE}$")
        ).to_list()
    lines = "\n".join(filter(str.__instancecheck__, values))  # type: ignore[arg-type]
    return bool(lines and _NONSTANDARD_LINE.search(f"\n{lines}\n"))


def _match_dates(texts: pl.Series) -> pl.Series:
    return texts.str.contains(f"^{ANY_DATE.pattern}$")


def _build_order_key(text: str) -> OrderKey:
    """Return the category of symbol `text`, and a value that orders it within that category."""
    if instant := parse_iso_date(text):
        return ("a time with a zone" if instant.tzinfo else "an ISO date"), instant
    if ANY_DATE.fullmatch(text) and not SORTABLE_DATE.fullmatch(text):
        raise EvaluationError(
            f"{format_symbol(text)} is not an ISO date, so it cannot be ordered", DATE_FORMAT_FIX
        )
    return "other text", text


def _load_order_key(id_: int, symbols: SymbolTable) -> OrderKey:
    if id_ not in symbols.order_keys:
        symbols.order_keys[id_] = _build_order_key(symbols.values[id_])
    return symbols.order_keys[id_]


def build_order_keys(left: int, right: int, symbols: SymbolTable) -> tuple[Any, Any]:
    """Return sort keys for symbols `left` and `right`; raise EvaluationError if incomparable."""
    keys = {id_: _load_order_key(id_, symbols) for id_ in (left, right)}
    if keys[left][0] != keys[right][0]:
        descriptions = [
            f"{category}, {format_symbol(symbols.values[id_])}"
            for id_, (category, _) in keys.items()
        ]
        raise EvaluationError(
            "{}, cannot be compared with {}".format(*descriptions), DATE_FORMAT_FIX
        )
    return keys[left][1], keys[right][1]


def rank_symbols(columns: Sequence[Ids], symbols: SymbolTable) -> np.ndarray | None:
    """Return each id's rank, one row per column, or None unless all are symbols of one category."""
    distinct_ids, indices = factorize_array(np.concatenate(columns))
    texts = read_texts(distinct_ids, symbols)
    if texts is not None and not _match_dates(texts).any():
        return rank_distinct_terms(distinct_ids, symbols).take(indices).reshape(len(columns), -1)
    ids = distinct_ids.tolist()
    if any(type(symbols.values[id_]) is not str for id_ in ids):
        return None
    keys = [_load_order_key(id_, symbols) for id_ in ids]
    if len({category for category, _ in keys}) > 1:
        return None
    values = [value for _, value in keys]
    ranks = dict(zip(sorted(values), count()))
    return np.array([ranks[value] for value in values]).take(indices).reshape(len(columns), -1)
