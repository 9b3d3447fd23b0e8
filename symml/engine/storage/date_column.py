"""Conversion between ids and arrays of dates, for vectorized functions. Filled on demand."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
lazy import polars as pl

from symml.engine.storage.factorization import factorize_array
from symml.engine.storage.table_constants import TextSeries
from symml.engine.storage.term_values import TermValues
from symml.logic.functions.dates import MICROSECONDS_PER_DAY, ZONELESS_DATE
from symml.logic.schema import format_category

type BulkInterner = Callable[[Sequence[str]], np.ndarray]

MIN_SERIES_DATES = 10_000
"""Fewer times of day are formatted without importing polars."""
_FIRST_INSTANT = int(np.datetime64(datetime.min, "us").astype(np.int64))
_LAST_INSTANT = int(np.datetime64(datetime.max, "us").astype(np.int64))
_ORIGIN = _FIRST_INSTANT - 1
"""Instants are cached relative to this, so that zero marks an id that is not cached."""


class DateColumn:
    """Converts between ids and `datetime64[us]`, for ISO dates that have no time zone."""

    def __init__(self, values: TermValues) -> None:
        self._values = values
        self._offsets = np.zeros(0, np.int64)

    def to_dates(self, ids: np.ndarray) -> np.ndarray | None:
        """Return the date of each id, or None unless all are such dates."""
        if not _are_dates([self._values[ids.item(0)]]):
            return None
        if len(self._offsets) < self._values.size:
            cached_offsets, self._offsets = self._offsets, np.zeros(2 * self._values.size, np.int64)
            self._offsets[: len(cached_offsets)] = cached_offsets
        if not (offsets := self._offsets.take(ids)).all():
            if not self._parse_dates(factorize_array(np.extract(offsets == 0, ids))[0]):
                return None
            offsets = self._offsets.take(ids)
        return np.asarray(offsets + _ORIGIN).view("M8[us]")

    def _parse_dates(self, ids: np.ndarray) -> bool:
        """Cache the dates of the distinct `ids`. Return False if one is not a date."""
        texts = list(map(self._values.__getitem__, ids.tolist()))
        if not _are_dates(texts):
            return False
        try:
            dates = np.array(texts, "M8[us]")
        except ValueError:
            return False
        if is_in_range := are_dates_in_range(dates):
            self._offsets[ids] = dates.view(np.int64) - _ORIGIN
        return is_in_range

    def intern_dates(self, dates: np.ndarray, intern_texts: BulkInterner) -> np.ndarray:
        """Return the id of the canonical text of each date."""
        offsets = dates.view(np.int64) - _FIRST_INSTANT
        days = offsets // MICROSECONDS_PER_DAY
        if (days * MICROSECONDS_PER_DAY != offsets).any():
            instants, indices = factorize_array(dates.view(np.int64))
            return intern_texts(format_dates(instants.view("M8[us]"))).take(indices)
        if not (ids := self._day_ids.take(days)).all():
            new_days = factorize_array(days[ids == 0])[0]
            texts = format_dates(np.datetime64(datetime.min, "D") + new_days)
            self._day_ids[new_days] = intern_texts(texts)
            ids = self._day_ids.take(days)
        return ids

    @cached_property
    def _day_ids(self) -> np.ndarray:
        """The id of each day since the year 1, or zero, which is the id of `[]`."""
        return np.zeros(datetime.max.toordinal(), np.int32)


def format_dates(dates: np.ndarray) -> Sequence[str]:
    """Return the canonical text of each date, as `format_category` writes it."""
    if ((days := dates.astype("M8[D]")) == dates).all():
        return days.astype(str).tolist()
    if len(dates) < MIN_SERIES_DATES:
        return list(map(format_category, dates.astype("M8[us]").tolist()))
    texts = pl.Series(dates.astype("M8[us]")).cast(pl.String)
    return TextSeries(texts.str.strip_suffix(".000000").str.strip_suffix(" 00:00:00"))


def _are_dates(values: list[Any]) -> bool:
    return set(map(type, values)) == {str} and all(map(ZONELESS_DATE.fullmatch, values))


def are_dates_in_range(dates: np.ndarray) -> bool:
    """Return whether Python can represent all `dates`. It cannot represent NaT."""
    instants = dates.view(np.int64)
    return bool(instants.min() >= _FIRST_INSTANT and instants.max() <= _LAST_INSTANT)
