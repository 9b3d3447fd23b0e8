"""Parsing one cell as a number, a date or a missing-value marker."""

import re
import unicodedata
from datetime import date, timedelta
from decimal import Decimal
from numbers import Real
from typing import NamedTuple

from symml.data.inference.date_parser import (
    is_century_ambiguous,
    parse_date,
    parse_month,
    to_epoch_seconds,
)
from symml.data.inference.units import CURRENCY_PATTERN, UNIT_PATTERN, normalize_unit
from symml.logic.schema import DATE, NUMBER

MISSING_MARKERS = frozenset(
    {"", "?", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "\\N"}
)
"""Missing in any column."""

AMBIGUOUS_MISSING_MARKERS = frozenset(
    {"NA", "na", "n.a.", "NaT", "None", "missing", "-", "--", "–", "—", "."}
)
"""Missing among numbers and dates, but possibly a category elsewhere: NA is also Namibia."""

ALL_MISSING_MARKERS: frozenset[str] = MISSING_MARKERS | AMBIGUOUS_MISSING_MARKERS

LITERAL_PREFIX = "\ufeff"
"""Prefix of a missing-value marker that the file quotes as text. `normalize_text` removes it."""

UNKNOWN_CENTURY = "two-digit year"
"""The unit of a date that cannot be used without its century."""

_NUMERIC_MISSING_MARKERS = frozenset({
    "N/A", "N.A", "N.A.", "NULL", "(NULL)", "NAN", "MISSING", "..",
    "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!",
})  # fmt: skip

DECIMAL_POINT, DECIMAL_COMMA = 0, 1
MAX_DIGIT_COUNT = 4000  # `int` rejects text with more than 4,300 digits
MAX_FORMATTED_NUMBER_LENGTH = 400
MIN_DATE_LENGTH, MAX_DATE_LENGTH = 6, 50

DIGIT_CODE = re.compile(r"^\s*(?:0[0-9]+|\+[0-9]{8,})\s*$")
"""Digits that conversion to a number would alter: 007, or the phone number +4915112345."""

_DIGIT = re.compile(r"\d")
_UNFORMATTED_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_SYMBOL_TRANSLATION = str.maketrans("−–－．，’\xa0\u202f\u2009", "---.,'   ")
_ACCOUNTING_ZERO = re.compile(rf"({CURRENCY_PATTERN}) *-|- *({CURRENCY_PATTERN})")  # as in `$ -`
_FORMATTED_NUMBER = re.compile(
    rf"([-+(]?) ?({CURRENCY_PATTERN})? ?([-(]?)([.,]?\d(?:[\d.,' ]*\d)?)([eE][-+]?\d+)?"
    rf"([-)]?) ?({UNIT_PATTERN})?(\)?)"
)
_DIGIT_GROUP_PATTERNS = (
    re.compile(r"(\d*|[1-9]\d{0,2}(?:(?:,\d\d)*,\d{3}|(?:[,' ]\d{3})+))(?:\.(\d+))?"),
    re.compile(r"(\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,(\d+))?"),
)


class ParsedCell(NamedTuple):
    """The value of a cell under each of two conventions, with None where one does not apply.

    For a number, `interpretations` is indexed by `DECIMAL_POINT` and `DECIMAL_COMMA`. For a date,
    it holds the epoch seconds when parsed day first, and when parsed month first.
    """

    kind: str
    unit: str
    interpretations: tuple[float | None, float | None]


def normalize_text(text: str) -> str:
    """Return `text` stripped, with no-break spaces replaced, in Unicode form NFC.

    A leading apostrophe that escapes a spreadsheet formula, as in `'=1+1`, is also removed.
    """
    if text.startswith("'") and text[1:].lstrip().startswith(("=", "+", "-", "@")):
        text = text[1:]
    text = text.replace("\xa0", " ").strip(" \t\r\n\0\u3000\u200b\ufeff")
    return unicodedata.normalize("NFC", text)


def normalize_name(text: str) -> str:
    """Return a comparison key for `text` that ignores letter case, spaces and underscores."""
    return "".join(
        unicodedata.normalize("NFKC", normalize_text(text)).casefold().replace("_", " ").split()
    )


def is_missing_cell(cell: object) -> bool:
    """Return whether `cell` is a missing value in a column of numbers or dates."""
    if not isinstance(cell, str):
        return cell is None
    text = normalize_text(cell)
    return (
        text in MISSING_MARKERS
        or text in AMBIGUOUS_MISSING_MARKERS
        or text.upper() in _NUMERIC_MISSING_MARKERS
    )


def parse_cell(cell: object) -> ParsedCell | None:
    """Parse `cell`, a text or a Python value, as a number or a date. Return None if it is neither.

    >>> [parse_cell(text).interpretations for text in ("1,234", "1.234,5", "($17)")]
    [(1234, 1.234), (None, 1234.5), (-17, -17)]
    """
    if isinstance(cell, str):
        text = cell.strip()
        if not _DIGIT.search(text):
            zero_match = _ACCOUNTING_ZERO.fullmatch(text)
            return (
                ParsedCell(NUMBER, normalize_unit(zero_match[1] or zero_match[2]), (0, 0))
                if zero_match
                else None
            )
        return (
            _parse_unformatted_number(text)
            or _parse_formatted_number(text)
            or _parse_date_cell(text)
        )
    if isinstance(cell, date):
        return ParsedCell(DATE, "", (to_epoch_seconds(cell),) * 2)
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, Real | Decimal):
        return ParsedCell(NUMBER, "", (cell if isinstance(cell, int) else float(cell),) * 2)
    return None


def _parse_exact_number(text: str) -> float:
    is_integer = text.lstrip("+-").isdecimal() and len(text) < MAX_DIGIT_COUNT
    return int(text) if is_integer else float(text)


def _parse_unformatted_number(text: str) -> ParsedCell | None:
    if len(text) > MAX_DIGIT_COUNT or not _UNFORMATTED_NUMBER.fullmatch(text):
        return None
    value = _parse_exact_number(text)
    if _THOUSANDS.fullmatch(text):
        return ParsedCell(NUMBER, "", (value, int(text.replace(".", ""))))
    return ParsedCell(NUMBER, "", (value, None if "." in text else value))


def _parse_formatted_number(text: str) -> ParsedCell | None:
    """Parse a number with thousands separators, a decimal comma, a unit or an accounting sign."""
    if len(text) >= MAX_FORMATTED_NUMBER_LENGTH:
        return None
    match = _FORMATTED_NUMBER.fullmatch(text.translate(_SYMBOL_TRANSLATION))
    if not match:
        return None
    (
        leading_sign,
        currency,
        inner_sign,
        digits,
        exponent,
        trailing_sign,
        unit,
        closing_parenthesis,
    ) = match.groups("")
    sign = {"": "", "+": "", "-": "-", "()": "-"}.get(
        leading_sign + inner_sign + trailing_sign + closing_parenthesis
    )
    if sign is None:
        return None
    point, comma = (
        _parse_digit_groups(pattern.fullmatch(digits), sign, exponent)
        for pattern in _DIGIT_GROUP_PATTERNS
    )
    if point is comma is None:
        return None
    return ParsedCell(NUMBER, normalize_unit(currency + unit), (point, comma))


def _parse_digit_groups(match: re.Match[str] | None, sign: str, exponent: str) -> float | None:
    if match is None:
        return None
    integer_part = "".join(filter(str.isdecimal, match[1]))
    if exponent and integer_part != match[1]:
        return None
    return _parse_exact_number(
        sign + integer_part + (f".{match[2]}" if match[2] else "") + exponent
    )


def _parse_date_cell(text: str) -> ParsedCell | None:
    if not MIN_DATE_LENGTH <= len(text) <= MAX_DATE_LENGTH:
        return None
    if (interpretations := parse_date(text)) != (None, None):
        return ParsedCell(
            DATE, UNKNOWN_CENTURY if is_century_ambiguous(text) else "", interpretations
        )
    month = parse_month(text)
    return None if month is None else ParsedCell(DATE, "month", (month, month))
