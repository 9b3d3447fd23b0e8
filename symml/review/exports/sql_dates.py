"""Comparisons of dates as instants, in SQL that SQLite, DuckDB and PostgreSQL all accept.

An operand may be a date, a timestamp with or without a time zone, or ISO text. One without a zone
is in UTC, whatever the session's zone and date style. The databases share no function for this, so
a comparison has two branches: DuckDB and PostgreSQL cast, and SQLite computes on the text.
"""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Self

IS_SQLITE = "CAST(TRUE AS TEXT) = '1'"
HAS_ISO_STYLE = "CAST(CAST('2000-01-01' AS DATE) AS TEXT) LIKE '2000%'"
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?: \d\d:\d\d(?::\d\d(?:\.\d+)?)?)?", re.ASCII)
MICROSECOND_PADDING = 10**11  # gives every count of microseconds in a day the same number of digits
EPOCH_DAY_NUMBER = 719_469  # of 1970-01-01, where 0000-03-01 is day 1
MAX_COMMENT_CONSTANTS = 3
INDENT = "\n        "


class DateLiteral(str):
    """The SQL string for the ISO date `text`, whose value is `moment`."""

    moment: datetime

    def __new__(cls, text: str) -> Self:
        literal = super().__new__(cls, f"'{text}'")
        literal.moment = datetime.fromisoformat(text)
        return literal


def parse_date_literal(text: str) -> DateLiteral | None:
    """Return the literal for `text` if it is a valid ISO date, and otherwise None."""
    try:
        return DateLiteral(text) if ISO_DATE.fullmatch(text) else None
    except ValueError:
        return None


def build_presence_test(operand: str) -> str:
    """Return a test that `operand` is not missing. Every missing marker is shorter than a date."""
    return f"LENGTH({_cast_to_text(operand)}) >= 10"


def build_format_test(operand: str) -> str:
    """Return a test that holds if `operand` is in a form that `build_comparison` reads."""
    text = _cast_to_text(operand)
    has_iso_start = f"({text} LIKE '____-__-__' OR {text} LIKE '____-__-_____:__%')"
    has_offset = f"SUBSTR({_extract_offset(operand)}, 1, 1) IN ('', '+', '-')"
    return f"(NOT {HAS_ISO_STYLE} OR {has_iso_start} AND {has_offset})"


def build_comparison(left: str, operator: str, right_operands: Sequence[str]) -> str:
    """Return `left operator right`, or NULL if one is missing. `IN` takes many `right_operands`."""
    operands = [left, *right_operands]
    variables = [operand for operand in operands if not isinstance(operand, DateLiteral)]

    def format_comparison(values: Sequence[str]) -> str:
        right_text = ", ".join(values[1:])
        return f"{values[0]} {operator} {f'({right_text})' if operator == 'IN' else right_text}"

    sqlite_comparison = format_comparison([_build_sqlite_key(operand) for operand in operands])
    if not variables:
        return sqlite_comparison
    are_present = " AND ".join(map(build_presence_test, variables))
    are_in_utc = " AND ".join(f"{_extract_offset(operand)} = ''" for operand in variables)
    zoned_operands = [
        _cast_to_zoned(operand, may_lack_zone=len(variables) > 1) for operand in operands
    ]
    timestamp_operands = [f"CAST({operand} AS TIMESTAMP)" for operand in operands]
    arms = [
        f"CASE WHEN NOT ({are_present}) THEN NULL",
        f"WHEN {IS_SQLITE} THEN {sqlite_comparison}",
        f"WHEN {are_in_utc} THEN {format_comparison(timestamp_operands)}",
        f"ELSE {format_comparison(zoned_operands)} END",
    ]
    constants = ", ".join(
        operand for operand in right_operands[:MAX_COMMENT_CONSTANTS] if operand not in variables
    )
    if len(right_operands) > MAX_COMMENT_CONSTANTS:
        constants += ", ..."
    return f"/* as instants: {operator} {constants} */ " + INDENT.join(arms)


def build_typed_comparison(left: str, operator: str, right_operands: Sequence[str]) -> str:
    """Return the same comparison for `sql_dialects`, which defines EPOCH_MICROSECONDS."""
    left, *values = map(build_epoch_microseconds, [left, *right_operands])
    return f"{left} {operator} {f'({", ".join(values)})' if operator == 'IN' else values[0]}"


def build_epoch_microseconds(operand: str) -> str:
    """Return the microseconds since 1970, for `sql_dialects`."""
    if not isinstance(operand, DateLiteral):
        return f"EPOCH_MICROSECONDS({operand})"
    elapsed = operand.moment.replace(tzinfo=UTC) - datetime.fromtimestamp(0, UTC)
    return f"CAST({elapsed // timedelta(microseconds=1)} AS BIGINT)"


def build_epoch_seconds(operand: str) -> str:
    """Return the whole seconds since 1970 of a date that is not missing, computed from its text.

    Days are counted in years that start in March, so that a leap day is the last of its year.
    PostgreSQL raises an error unless its date style is ISO.
    """
    text = _cast_to_text(operand)

    def extract_number(source: str, start: int, length: int = 2) -> str:
        return f"CAST(SUBSTR({source}, {start}, {length}) AS FLOAT8)"

    month = extract_number(text, 6)
    years_back = f"FLOOR((14 - {month}) / 12)"
    year = f"({extract_number(text, 1, 4)} - {years_back})"
    days = (
        f"FLOOR({year} * 365.25) - FLOOR({year} / 100) + FLOOR({year} / 400){INDENT}"
        f"+ FLOOR((153 * ({month} + 12 * {years_back} - 3) + 2) / 5) "
        f"+ {extract_number(text, 9)} - {EPOCH_DAY_NUMBER}"
    )
    offset = _extract_offset(operand)
    local_text = f"RTRIM(SUBSTR({text}, 1, LENGTH({text}) - LENGTH({offset})), ' ZUTC')"
    time = f"REPLACE(SUBSTR({local_text}, 12), ':', '') || '000000'"
    zone = f"REPLACE(SUBSTR({offset}, 2), ':', '') || '000000'"

    def count_seconds(digits: str) -> str:
        hours, minutes, seconds = (extract_number(digits, start) for start in (1, 3, 5))
        return f"({hours} * 3600 + {minutes} * 60 + {seconds})"

    sign = f"CAST(SUBSTR({offset}, 1, 1) || '1' AS INT)"
    return (
        f"(({days}) * 86400{INDENT}+ {count_seconds(time)}{INDENT}- {sign} * {count_seconds(zone)})"
    )


def _cast_to_text(operand: str) -> str:
    return f"CAST({operand} AS TEXT)"


def _extract_offset(operand: str) -> str:
    """Return what follows the time of day: empty for UTC or no zone, else such as `-08:00`."""
    return f"LTRIM(SUBSTR({_cast_to_text(operand)}, 12), '0123456789:. ZUTC')"


def _cast_to_zoned(operand: str, may_lack_zone: bool) -> str:
    if isinstance(operand, DateLiteral):
        return f"CAST('{operand.moment}+00' AS TIMESTAMPTZ)"
    zoned = f"CAST({operand} AS TIMESTAMPTZ)"
    if not may_lack_zone:
        return zoned
    in_utc = f"CAST({_cast_to_text(f'CAST({operand} AS TIMESTAMP)')} || '+00' AS TIMESTAMPTZ)"
    return f"CASE WHEN {_extract_offset(operand)} = '' THEN {in_utc} ELSE {zoned} END"


def _build_sqlite_key(operand: str) -> str:
    """Return text that sorts in order of time: the day in UTC, and the microseconds within it.

    >>> _build_sqlite_key(DateLiteral("2024-01-31 00:00:01"))
    "'2024-01-31 100001000000'"
    """
    if isinstance(operand, DateLiteral):
        moment = operand.moment
        elapsed = moment - moment.replace(hour=0, minute=0, second=0, microsecond=0)
        return f"'{moment.date()} {MICROSECOND_PADDING + elapsed // timedelta(microseconds=1)}'"
    text, offset = _cast_to_text(operand), _extract_offset(operand)
    digits = f"SUBSTR(REPLACE({offset}, ':', '') || '00000', 1, 5)"  # such as -0800
    zone = f"SUBSTR({offset}, 1, 3) || ':' || SUBSTR({digits}, 4)"  # with none, `:00` is seconds
    day = f"DATE(SUBSTR({text} || ' 00:00', 1, 16) || {zone})"
    local = f"CAST(SUBSTR({text}, 12, 2) AS INT) * 60 + CAST(SUBSTR({text}, 15, 2) AS INT)"
    shift = f"CAST({digits} AS INT) - 40 * CAST(SUBSTR({offset}, 1, 3) AS INT)"  # -0800 is -480
    minutes = f"({local} + 1440 - ({shift})) % 1440"
    seconds = f"CAST('0' || REPLACE(SUBSTR({text}, 17), ':', '0') AS FLOAT8)"
    microseconds = (
        f"CAST({MICROSECOND_PADDING} + ROUND(({minutes} * 60 + {seconds}) * 1e6) AS BIGINT)"
    )
    return f"{day} || ' ' || {microseconds}"
