"""Arithmetic on ISO dates. Scalar forms take datetimes, and array forms `datetime64[us]` arrays.

An array form returns NaT or NaN where its scalar form must decide.
"""

import operator
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import MAXYEAR, MINYEAR, datetime, timedelta
from functools import cache, partial
from typing import Any
lazy from calendar import monthrange

import numpy as np

from symml.logic.clauses import Predicate
from symml.logic.functions.modes import Call, Function, Mode, OperandError, build_call, to_integer
from symml.logic.operators import Operator
from symml.logic.syntax.term_printer import format_term
from symml.logic.terms import Term, Var

ZONELESS_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?", re.ASCII)
ISO_DATE = re.compile(
    r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d(?::?\d\d)?)?)?", re.ASCII
)
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
ANY_DATE = re.compile(
    rf" *(?:\d{{4}}[-/.](?:\d\d?|{_MONTH})[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d"
    rf"|{_DAY}[-/ ]?{_MONTH}[-/, ]*\d\d(?:\d\d)?|{_MONTH}[- ]{_DAY},?[- ]\d{{4}})(?:[ T].*)?"
)
"""Text that a person would read as a date, in ISO form or any other."""
DATE_FORMAT_FIX = "write each date as '2024-03-31' or '2024-03-31 09:30:00'"
MICROSECONDS_PER_DAY = 86_400_000_000
MAX_DAY_COUNT = 366 * MAXYEAR
"""No two dates are further apart. A larger offset could overflow an array of microseconds."""
CYCLE_DAYS, CYCLE_YEARS = 146_097, 400
"""The Gregorian calendar repeats with this period."""
EPOCH_YEAR = 1970
NOT_A_TIME = np.datetime64("NaT", "us")


def parse_iso_date(text: str) -> datetime | None:
    if ISO_DATE.fullmatch(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    return None


def to_date(term: Term) -> datetime:
    if not isinstance(term, str) or (instant := parse_iso_date(term)) is None:
        raise OperandError(f"{format_term(term)} is not an ISO date", DATE_FORMAT_FIX)
    return instant


def check_zones(first: datetime, second: datetime) -> None:
    """Raise OperandError if only one of the two has a time zone."""
    if (first.tzinfo is None) != (second.tzinfo is None):
        cause = f"only one of '{first}' and '{second}' has a time zone"
        raise OperandError(cause, "write both with a zone, or both without")


def _build_range_error() -> OperandError:
    cause = f"the resulting date is outside the years {MINYEAR} to {MAXYEAR}"
    return OperandError(cause, "correct the number that is added")


def _count_days(end: datetime, start: datetime) -> float:
    check_zones(end, start)
    return (end - start) / timedelta(days=1)


def _add_days(date: datetime, day_count: float) -> datetime:
    try:
        return date + timedelta(days=day_count)
    except OverflowError, ValueError:
        raise _build_range_error() from None


def _add_day_arrays(dates: np.ndarray, day_counts: np.ndarray) -> np.ndarray:
    is_supported = (day_counts == np.floor(day_counts)) & (abs(day_counts) <= MAX_DAY_COUNT)
    if not is_supported.all():
        return np.array(NOT_A_TIME)
    return dates + (day_counts.astype(np.int64) * MICROSECONDS_PER_DAY).astype("m8[us]")


def _select_date(select: Callable[..., datetime], first: datetime, second: datetime) -> datetime:
    check_zones(first, second)
    return select(first, second)


@cache
def _build_calendar() -> np.ndarray:
    """Return the year, month and day of each day in the cycle that starts with `EPOCH_YEAR`."""
    days = np.arange(CYCLE_DAYS).astype("M8[D]")
    months = days.astype("M8[M]")
    years, month_indices = np.divmod(months.astype(int), 12)
    return np.array([years + EPOCH_YEAR, month_indices + 1, (days - months).astype(int) + 1], "i2")


def _extract_field(field_index: int, dates: np.ndarray) -> np.ndarray:
    """Return the years, months or days of `dates`, for `field_index` 0, 1 or 2."""
    days = dates.view(np.int64) // MICROSECONDS_PER_DAY
    cycles = days // CYCLE_DAYS
    values = _build_calendar()[field_index].take(days - cycles * CYCLE_DAYS).astype(np.int64)
    return values if field_index else values + cycles * CYCLE_YEARS


def _pack_fields(year: Any, month: Any, day: Any) -> Any:
    """Return the number YYYYMMDD. Two such numbers differ by 10,000 for each whole year."""
    return year * 10_000 + month * 100 + day


def _count_years(start: datetime, end: datetime) -> int:
    first, last = (_pack_fields(date.year, date.month, date.day) for date in (start, end))
    return int((last - first) / 10_000)


def _count_year_arrays(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    first, last = (
        _pack_fields(*(_extract_field(index, dates) for index in range(3)))
        for dates in (starts, ends)
    )
    return np.trunc((last - first) / 10_000)


def _add_months(date: datetime, month_count: int) -> datetime:
    year, month_index = divmod(12 * date.year + date.month - 1 + month_count, 12)
    if not MINYEAR <= year <= MAXYEAR:
        raise _build_range_error()
    month = month_index + 1
    return date.replace(year, month, min(date.day, monthrange(year, month)[1]))


def _add_month_arrays(dates: np.ndarray, month_counts: np.ndarray) -> np.ndarray:
    if np.abs(month_counts).max() > 12 * MAXYEAR:
        return np.array(NOT_A_TIME)
    year, month, day = (_extract_field(index, dates) for index in range(3))
    months = 12 * (year - EPOCH_YEAR) + month - 1 + month_counts.astype(np.int64)
    first_month = months.min()
    month_starts = np.arange(first_month, months.max() + 2).astype("M8[M]").astype("M8[D]")
    starts, ends = (month_starts.view(np.int64).take(months - first_month + i) for i in (0, 1))
    days = np.minimum(starts + day, ends) - 1
    time_of_day = dates.view(np.int64) % MICROSECONDS_PER_DAY
    return np.asarray(days * MICROSECONDS_PER_DAY + time_of_day).view("M8[us]")


def _is_valid_date(year: int, month: int, day: int) -> bool:
    return (
        MINYEAR <= year <= MAXYEAR and 1 <= month <= 12 and 1 <= day <= monthrange(year, month)[1]
    )


def _define_operator(
    name: str,
    operand_types: tuple[type, ...],
    scalar: Callable[..., Any],
    array: Callable[..., np.ndarray] | None = None,
) -> Operator[Any]:
    return Operator(name=name, operand_types=operand_types, scalar=scalar, array=array)


def _define_field(field_index: int, name: str) -> Call:
    array = partial(_extract_field, field_index)
    return build_call(_define_operator(name, (datetime,), operator.attrgetter(name), array), DATE)


_EXPRESSION_OPERATORS = [
    _define_operator(
        "-",
        (datetime, datetime),
        _count_days,
        lambda ends, starts: (ends.view(np.int64) - starts.view(np.int64)) / MICROSECONDS_PER_DAY,
    ),
    _define_operator("+", (datetime, float), _add_days, _add_day_arrays),
    _define_operator(
        "+",
        (float, datetime),
        lambda day_count, date: _add_days(date, day_count),
        lambda day_counts, dates: _add_day_arrays(dates, day_counts),
    ),
    _define_operator(
        "-",
        (datetime, float),
        lambda date, day_count: _add_days(date, -day_count),
        lambda dates, day_counts: _add_day_arrays(dates, -day_counts),
    ),
    _define_operator("min", (datetime, datetime), partial(_select_date, min), np.minimum),
    _define_operator("max", (datetime, datetime), partial(_select_date, max), np.maximum),
]
DATE_OPERATORS = {(item.name, item.operand_types): item for item in _EXPRESSION_OPERATORS}
"""The functions of `is/2` that take a date, by name and operand types."""

DATE, LATER, COUNT, YEAR, MONTH, DAY = map(Var, ("Date", "Later", "N", "Year", "Month", "Day"))
_YEARS_BETWEEN = _define_operator(
    "years_between", (datetime, datetime), _count_years, _count_year_arrays
)
_ADD_MONTHS = _define_operator("add_months", (datetime, int), _add_months, _add_month_arrays)
_IS_DATE = _define_operator("is_date", (int, int, int), _is_valid_date)
_BUILD_DATE = _define_operator("date", (int, int, int), datetime)

_YEARS_BETWEEN_MODE = Mode(
    inputs={DATE: to_date, LATER: to_date}, results={COUNT: build_call(_YEARS_BETWEEN, DATE, LATER)}
)
_ADD_MONTHS_MODE = Mode(
    inputs={DATE: to_date, COUNT: to_integer}, results={LATER: build_call(_ADD_MONTHS, DATE, COUNT)}
)
_DATE_PARTS_MODES = (
    Mode(
        inputs={DATE: to_date},
        results={
            YEAR: _define_field(0, "year"),
            MONTH: _define_field(1, "month"),
            DAY: _define_field(2, "day"),
        },
    ),
    Mode(
        inputs=dict.fromkeys([YEAR, MONTH, DAY], to_integer),
        conditions=[build_call(_IS_DATE, YEAR, MONTH, DAY)],
        results={DATE: build_call(_BUILD_DATE, YEAR, MONTH, DAY)},
        is_partial=True,
    ),
)
DATE_FUNCTIONS: dict[Predicate, Function] = {
    ("years_between", 3): Function((DATE, LATER, COUNT), (_YEARS_BETWEEN_MODE,)),
    ("add_months", 3): Function((DATE, COUNT, LATER), (_ADD_MONTHS_MODE,)),
    ("date_parts", 4): Function((DATE, YEAR, MONTH, DAY), _DATE_PARTS_MODES),
}
