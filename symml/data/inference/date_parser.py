"""Parsing a date and time from the text of one cell."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime

from symml.logic.schema import EPOCH

type DateParts = tuple[str, str | int, str]
"""A year, a month and a day."""

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d.*)?")

_MONTH_NAMES = (  # in English, German, French, Spanish, Portuguese, Italian and Dutch
    "january januar janvier enero janeiro gennaio januari",
    "february februar février febrero fevereiro febbraio februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maio maggio mei",
    "june juni juin junio junho giugno",
    "july juli juillet julio julho luglio",
    "august août agosto augustus",
    "september septembre septiembre setembro settembre",
    "october oktober octobre octubre outubro ottobre",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dezembro dicembre",
)
_MONTHS = {
    spelling: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for spelling in (name, name[:3], name[:4], f"{number:02}")
    if spelling != "jui"
}
_COMPACT_DATETIME = re.compile(r"\d{8}T\d{4}.*")
_TIME = re.compile(
    r"(?:,? |[:t])([01]?\d|2[0-4]):([0-5]\d)(?::([0-6]\d(?:\.\d+)?))? ?(?:([ap])\.? ?m\.?)?"
    r" ?(?:utc|gmt|z)?(?:([-+])(\d\d):?(\d\d)?)?(?P<year> \d{4})?$"
)
_CONNECTIVE = re.compile(r" (?:at|of|de) ")
_YEAR_FIRST = re.compile(r"(\d{4})([-/.年년]) ?(\d\d?)(?:\2|[月월]) ?(\d\d?)[日일.]?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY, _MONTH_NAME = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)?", r"(?P<month>[^\W\d_]{3,10})\.?"
_YEAR = r",?[- /]?(?P<year>\d{4}|(?<!\d)\d\d)"
_NAMED_MONTH_DATES = (
    re.compile(rf"{_WEEKDAY}{_DAY}[- /]?{_MONTH_NAME}{_YEAR}"),
    re.compile(rf"{_WEEKDAY}{_MONTH_NAME}[- /]?{_DAY}{_YEAR}"),
    re.compile(rf"(?P<year>\d{{4}})[- /]{_MONTH_NAME}[- /]{_DAY}"),
)
_YEAR_MONTH_DATES = (
    re.compile(r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)"),
    re.compile(r"(?P<month>\d\d)/(?P<year>(?:19|20)\d\d)"),
    re.compile(rf"{_MONTH_NAME}[- ](?P<year>[12]\d{{3}})"),
)
_AMBIGUOUS_MONTH_DATES = (
    re.compile(rf"{_MONTH_NAME}[- ]'?\d\d?"),
    re.compile(rf"\d\d?[- ]{_MONTH_NAME}"),
)


def to_epoch_seconds(value: date) -> float:
    """Return the seconds from 1970-01-01 to `value`, in UTC if it has a time zone."""
    if not isinstance(value, datetime):
        value = datetime(value.year, value.month, value.day)
    return (value - (EPOCH.replace(tzinfo=UTC) if value.tzinfo else EPOCH)).total_seconds()


def parse_date(text: str) -> tuple[float | None, float | None]:
    """Return `text` in epoch seconds, parsed day first and month first; None where invalid.

    >>> parse_date("2 janv. 1970"), parse_date("1/13/70")
    ((86400.0, 86400.0), (None, 1036800.0))
    """
    if ISO_DATE.fullmatch(text) or _COMPACT_DATETIME.fullmatch(text):
        with suppress(ValueError):
            return (to_epoch_seconds(datetime.fromisoformat(text.removesuffix(" UTC"))),) * 2
    date_text, time_seconds = _split_time(_normalize_date_text(text))
    day_first, month_first = _split_date(date_text)
    return (
        _compute_timestamp(day_first, time_seconds),
        _compute_timestamp(month_first, time_seconds),
    )


def is_century_ambiguous(text: str) -> bool:
    """Return whether the two-digit year in `text` is in the future, or one that tools disagree on.

    POSIX reads 30 to 68 as this century, and Excel as the last.

    >>> is_century_ambiguous("6/25/35"), is_century_ambiguous("6/25/04")
    (True, False)
    """
    if ISO_DATE.fullmatch(text):
        return False
    parts = _split_date(_split_time(_normalize_date_text(text))[0])[0]
    if parts is None or len(parts[0]) != 2:
        return False
    return min(date.today().year - 2000, 29) < int(parts[0]) < 69


def parse_month(text: str) -> float | None:
    """Return the first day of a month such as `Jan 2024` in epoch seconds, or None."""
    match = _match_month_pattern(_YEAR_MONTH_DATES, _normalize_date_text(text))
    return _compute_timestamp((match["year"], _MONTHS[match["month"]], "1"), 0) if match else None


def is_incomplete_date(text: str) -> bool:
    """Return whether `text` is an ambiguous date (`Jan-24`), or a date and a word such as `CST`."""
    prefix, _, last_word = text.rpartition(" ")
    if last_word.isalpha() and parse_date(prefix) != (None, None):
        return True
    return bool(_match_month_pattern(_AMBIGUOUS_MONTH_DATES, _normalize_date_text(text)))


def _normalize_date_text(text: str) -> str:
    return _CONNECTIVE.sub(" ", " ".join(text.lower().split()))


def _match_month_pattern(patterns: tuple[re.Pattern[str], ...], text: str) -> re.Match[str] | None:
    matches = (pattern.fullmatch(text) for pattern in patterns)
    return next((match for match in matches if match and match["month"] in _MONTHS), None)


def _split_time(text: str) -> tuple[str, float]:
    """Return the date part of `text`, and the seconds from its start in UTC.

    The year may follow the time, as in C's `asctime`.
    """
    if not (match := _TIME.search(text)):
        return text, 0
    hours, minutes, seconds_text, meridiem, sign, zone_hours, zone_minutes, year = match.groups("")
    hour = int(hours)
    if meridiem:
        hour = hour % 12 + (12 if meridiem == "p" else 0)
    utc_minutes = hour * 60 + int(minutes)
    if sign:
        utc_minutes -= int(sign + "1") * (int(zone_hours) * 60 + int(zone_minutes or 0))
    return text[: match.start()] + year, utc_minutes * 60 + float(seconds_text or 0)


def _split_date(text: str) -> tuple[DateParts | None, DateParts | None]:
    """Return the parts of `text` when parsed day first, and when parsed month first."""
    if match := _YEAR_FIRST.fullmatch(text):
        return ((match[1], match[3], match[4]),) * 2
    if match := _YEAR_LAST.fullmatch(text):
        first_field, separator, second_field, year = match.groups()
        if separator != ".":
            return (year, second_field, first_field), (year, first_field, second_field)
        if len(year) == 4 or len(text) == 8:  # 1.2.10 is a version
            return ((year, second_field, first_field),) * 2
    if match := _match_month_pattern(_NAMED_MONTH_DATES, text):
        return ((match["year"], _MONTHS[match["month"]], match["day"]),) * 2
    return None, None


def _compute_timestamp(parts: DateParts | None, time_seconds: float) -> float | None:
    if parts is None:
        return None
    year, month, day = map(int, parts)
    if len(parts[0]) == 2:
        year += 1900 if year >= 69 else 2000  # the POSIX pivot year
    try:
        return to_epoch_seconds(date(year, month, day)) + time_seconds
    except ValueError:
        return None
