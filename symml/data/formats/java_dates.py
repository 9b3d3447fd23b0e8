"""Dates in the pattern language of Java's `SimpleDateFormat`, which ARFF headers use."""

import calendar
import re
from datetime import UTC, datetime, timedelta

from symml.errors import DataError

_TOKEN = re.compile(r"'(?:[^']|'')+'|''|([A-Za-z])\1*|.", re.DOTALL)
_MONTHS = [
    "january", "february", "march", "april", "may", "june", "july", "august", "september",
    "october", "november", "december",
]  # fmt: skip
_MONTH_NUMBERS = {key: n for n, name in enumerate(_MONTHS, 1) for key in (name, name[:3])}
_ZONE_HOURS = {
    "z": 0, "gmt": 0, "utc": 0, "cet": 1, "cest": 2, "est": -5, "edt": -4, "cst": -6, "cdt": -5,
    "mst": -7, "mdt": -6, "pst": -8, "pdt": -7,
}  # fmt: skip
_ZONE = rf"(?:gmt)?[-+]\d\d?(?::?\d\d)?|{'|'.join(_ZONE_HOURS)}"
_TEXT_FIELDS = {"E": r"[a-z]+", "a": "am|pm", "z": _ZONE, "Z": _ZONE, "X": _ZONE}
_NUMERIC_FIELDS = "yMLDduHkKhmsS"
_HOUR_RANGES = {"H": range(24), "k": range(1, 25), "K": range(12), "h": range(1, 13)}
_YEARS_BEFORE_NOW = 80  # where Java starts the century of two-digit years


class JavaDateFormat:
    """A date pattern, parsed as strictly as Weka does. A time with a zone is converted to UTC.

    >>> JavaDateFormat("yyyy-DDD kk:mm:ss.S").parse("2001-033 24:10:00.5")
    datetime.datetime(2001, 2, 2, 0, 10, 0, 5000)
    """

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        tokens = [match[0] for match in _TOKEN.finditer(pattern)]
        self.fields = [token for token in tokens if _is_field(token)]
        parts = map(self._translate_token, tokens, [*tokens[1:], ""], strict=True)
        self.regex = re.compile("".join(parts), re.IGNORECASE | re.ASCII)

    def _translate_token(self, token: str, next_token: str) -> str:
        if not _is_field(token):
            literal = token[1:-1] if len(token) > 2 else token
            return re.escape(literal.replace("''", "'"))
        if _is_numeric(token):  # the letter count is a width only directly before another number
            return rf" *(\d{{{len(token)}}})" if _is_numeric(next_token) else r" *(\d{1,9})"
        if token[0] in "ML":
            return f" *({'|'.join(_MONTH_NUMBERS)})"
        if token[0] in _TEXT_FIELDS:
            return f" *({_TEXT_FIELDS[token[0]]})"
        raise DataError(
            f"the letter {token[0]} in the date format {self.pattern!r} is not supported",
            fix="write the dates with a year, a month and a day, or declare the attribute a string",
        )

    def parse(self, text: str) -> datetime:
        """Return the date in `text`. Raise ValueError if `text` does not match the pattern."""
        match = self.regex.fullmatch(text.strip())
        if match is None:
            raise ValueError(text)
        field_values = list(zip(self.fields, match.groups(), strict=True))
        values = {field[0]: value.lower() for field, value in field_values}
        year = int(values.get("y", 1970))
        try:
            if any(field in ("y", "yy") and len(value) == 2 for field, value in field_values):
                return _build_recent_datetime(year, values)
            return _build_datetime(year, values)
        except OverflowError:
            raise ValueError(text) from None


def _is_field(token: str) -> bool:
    return token.isascii() and token.isalpha()


def _is_numeric(token: str) -> bool:
    is_month_name = token.startswith(("MMM", "LLL"))
    return _is_field(token) and token[0] in _NUMERIC_FIELDS and not is_month_name


def _build_recent_datetime(year_of_century: int, values: dict[str, str]) -> datetime:
    """Resolve a two-digit year to the range from 80 years before today to 20 years after it."""
    today = datetime.now(UTC)
    start_year = today.year - _YEARS_BEFORE_NOW
    year = start_year + (year_of_century - start_year) % 100
    timestamp = _build_datetime(year, values)
    is_too_early = (year, timestamp.month, timestamp.day) <= (start_year, today.month, today.day)
    return _build_datetime(year + 100, values) if is_too_early else timestamp


def _build_datetime(year: int, values: dict[str, str]) -> datetime:
    month = values.get("M") or values.get("L") or "1"
    timestamp = datetime(
        year,
        _MONTH_NUMBERS.get(month) or int(month),
        int(values.get("d", 1)),
        _compute_hour(values),
        int(values.get("m", 0)),
        int(values.get("s", 0)),
        int(values.get("S", 0)) * 1000,  # a count of milliseconds, not a fraction
    )
    if "D" in values:
        if not 1 <= int(values["D"]) <= 365 + calendar.isleap(year):
            raise ValueError(values["D"])
        timestamp = timestamp.replace(month=1, day=1) + timedelta(int(values["D"]) - 1)
    return timestamp - _parse_zone(values.get("z") or values.get("Z") or values.get("X") or "z")


def _compute_hour(values: dict[str, str]) -> int:
    letter = next((letter for letter in _HOUR_RANGES if letter in values), "K")
    hour = int(values.get(letter, 0))
    if hour not in _HOUR_RANGES[letter]:
        raise ValueError(hour)
    if letter in "Hk":
        return hour % 24
    return hour % 12 + (12 if values.get("a") == "pm" else 0)


def _parse_zone(zone: str) -> timedelta:
    if zone in _ZONE_HOURS:
        return timedelta(hours=_ZONE_HOURS[zone])
    offset = zone.removeprefix("gmt").replace(":", "")
    hours, minutes = (offset[1:-2], offset[-2:]) if len(offset) > 3 else (offset[1:], "0")
    magnitude = timedelta(hours=int(hours), minutes=int(minutes))
    return -magnitude if offset[0] == "-" else magnitude
