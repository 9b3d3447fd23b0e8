"""ARFF date patterns, against the Java class that Weka reads them with."""

import random
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from symml.data.formats.java_dates import JavaDateFormat

CASES = [
    ("yyyy-DDD", "2001-033", "2001-02-02"),
    ("dd/MM/y", "03/04/2001", "2001-04-03"),
    ("MM/dd/yy", "03/04/2001", "2001-03-04"),
    ("yyyyMMddHHmm", "200104031230", "2001-04-03 12:30"),
    ("dd-MM-yyyy kk:mm", "03-04-2001 24:10", "2001-04-03 00:10"),
    ("yyyy-MM-dd HH:mm:ss.S", "2001-04-03 12:12:12.5", "2001-04-03 12:12:12.005"),
    ("EEE, d MMM yyyy h:mm a z", "Tue, 3 Apr 2001 12:08 AM PDT", "2001-04-03 07:08"),
    ("yyyy-MM-dd'T'HH:mmXXX", "2001-04-03T12:00+05:30", "2001-04-03 06:30"),
    ("MMMM d yyyy K 'o''clock' a Z", "April 3 2001 0 o'clock PM -0700", "2001-04-03 19:00"),
    ("HH:mm", "12:30", "1970-01-01 12:30"),
    ("MM/dd/yyyy", "25/04/2001", None),
    ("yyyy-DDD", "2001-366", None),
    ("yyyy hh", "2001 13", None),
]
JAVA_PROGRAM = """
public class Parse {
    public static void main(String[] arguments) {
        for (int i = 0; i < arguments.length; i += 2) {
            var format = new java.text.SimpleDateFormat(arguments[i], java.util.Locale.US);
            format.setLenient(false);
            var date = format.parse(arguments[i + 1], new java.text.ParsePosition(0));
            System.out.println(date == null ? "" : date.toInstant());
        }
    }
}
"""


def parse_or_none(pattern, text):
    try:
        return JavaDateFormat(pattern).parse(text)
    except ValueError:
        return None


@pytest.mark.parametrize(("pattern", "text", "expected"), CASES)
def test_parse_follows_simple_date_format(pattern, text, expected):
    assert parse_or_none(pattern, text) == (expected and datetime.fromisoformat(expected))


def test_parse_agrees_with_java(find_program, tmp_path):
    generator = random.Random(0)
    cases = [case[:2] for case in CASES]
    for _ in range(200):
        timestamp = datetime(1930, 1, 1) + timedelta(seconds=generator.randrange(2**32))
        cases += [
            ("dd.MM.yy hh:mm a", f"{timestamp:%d.%m.%y %I:%M %p}"),
            ("yyDDD", f"{timestamp:%y%j}"),
            ("M/d/yyyy k", f"{timestamp.day}/{timestamp.month}/{timestamp.year} {timestamp.hour}"),
        ]
    (tmp_path / "Parse.java").write_text(JAVA_PROGRAM)
    command = [find_program("java"), "-Duser.timezone=UTC", tmp_path / "Parse.java"]
    arguments = [part for case in cases for part in case]
    lines = subprocess.check_output([*command, *arguments], text=True).splitlines()
    actual = [parse_or_none(*case) for case in cases]
    assert [timestamp and timestamp.replace(tzinfo=UTC) for timestamp in actual] == [
        datetime.fromisoformat(line) if line else None for line in lines
    ]
