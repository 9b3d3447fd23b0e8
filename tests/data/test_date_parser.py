"""Seeded properties of the date parser, with `datetime` as the reference."""

from datetime import UTC, date, datetime, timedelta, timezone

from hypothesis import given, settings
from hypothesis import strategies as st

from symml.data.inference.date_parser import parse_date

PROPERTY_SETTINGS = settings(derandomize=True, database=None, deadline=None)
DATES = st.dates(min_value=date(1000, 1, 1))
DATE_FORMATS = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%A, %B %d, %Y", "%Y年%m月%d日"]
TIME_FORMATS = ["%H:%M:%S", "%I:%M:%S %p"]


def compute_epoch_seconds(year, month, day):
    """Return the start of the day in UTC, or None if the date does not exist."""
    try:
        return datetime(year, month, day, tzinfo=UTC).timestamp()
    except ValueError:
        return None


@PROPERTY_SETTINGS
@given(DATES, st.sampled_from(DATE_FORMATS))
def test_parse_date_round_trips_unambiguous_formats(day, date_format):
    expected = compute_epoch_seconds(day.year, day.month, day.day)
    assert parse_date(day.strftime(date_format)) == (expected, expected)


@PROPERTY_SETTINGS
@given(st.integers(0, 32), st.integers(0, 32), st.integers(1000, 9999), st.sampled_from("/-"))
def test_parse_date_returns_both_field_orders(first, second, year, separator):
    day_first = compute_epoch_seconds(year, second, first)
    month_first = compute_epoch_seconds(year, first, second)
    assert parse_date(f"{first}{separator}{second}{separator}{year}") == (day_first, month_first)


@PROPERTY_SETTINGS
@given(
    st.datetimes(min_value=datetime(1000, 1, 1), max_value=datetime(9999, 1, 1)),
    st.integers(-12 * 60, 14 * 60),
    st.sampled_from(DATE_FORMATS),
    st.sampled_from(TIME_FORMATS),
)
def test_parse_date_converts_zone_offset_to_utc(
    local_time, offset_minutes, date_format, time_format
):
    zone = timezone(timedelta(minutes=offset_minutes))
    zoned_time = local_time.replace(microsecond=0, tzinfo=zone)
    text = zoned_time.strftime(f"{date_format} {time_format} %z")
    assert parse_date(text) == (zoned_time.timestamp(), zoned_time.timestamp())
