"""The SQL export on native column types, under different time zones and date styles."""

import os
import random
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone

import duckdb
import pytest

import symml
from symml.models.classifier import Classifier
from symml.review.verification import runners
from tests.review.random_rules import ORDER_OPERATORS

OPERATORS = ORDER_OPERATORS | {"=": datetime.__eq__, "!=": datetime.__ne__}
THRESHOLDS = ["2024-03-01", "2024-03-10 07:00:00", "2023-12-31 23:59:59.250000"]
SESSIONS = [
    ("SQLite", "", ""),
    ("DuckDB", "UTC", ""),
    ("DuckDB", "America/New_York", ""),
    ("PostgreSQL", "UTC", "ISO, MDY"),
    ("PostgreSQL", "America/New_York", "ISO, DMY"),
    ("PostgreSQL", "America/New_York", "SQL, DMY"),
    ("PostgreSQL", "Asia/Kathmandu", "German"),
    ("PostgreSQL", "Europe/Berlin", "Postgres, MDY"),
    ("PostgreSQL", "UTC", "SQL, MDY"),
]


def parse_model(rules, background=""):
    return Classifier.parse(f"{background} classifier k {{ {rules} otherwise no. }}")


def run_sql(system, setup, query):
    """Return the last column of `query`, without the code that `verify` uses."""
    if system == "PostgreSQL":
        if not os.environ.get(runners.POSTGRES_ENVIRONMENT_VARIABLE):
            pytest.skip(f"set {runners.POSTGRES_ENVIRONMENT_VARIABLE}")
        command = [
            "psql",
            "-XqAt",
            "-v",
            "ON_ERROR_STOP=1",
            "-d",
            os.environ[runners.POSTGRES_ENVIRONMENT_VARIABLE],
        ]
        script = f"SET jit = off; BEGIN; {setup}; {query};"
        process = subprocess.run(command, input=script, capture_output=True, text=True)
        assert not process.returncode, process.stderr
        return [line.rpartition("|")[2] for line in process.stdout.splitlines()]
    with closing(sqlite3.connect(":memory:") if system == "SQLite" else duckdb.connect()) as db:
        (db.executescript if system == "SQLite" else db.execute)(setup)
        return [row[-1] for row in db.execute(query).fetchall()]


def build_setup(columns, rows, time_zone="", date_style="", table="data"):
    values = (", ".join("NULL" if v is None else f"'{v}'" for v in row) for row in rows)
    statements = [
        f"CREATE TEMPORARY TABLE {table} ({columns})",
        f"INSERT INTO {table} VALUES {', '.join(f'({row})' for row in values)}",
    ]
    if time_zone:
        statements.append(f"SET TimeZone = '{time_zone}'")
    if date_style:
        statements.append(f"SET DateStyle = '{date_style}'")
    return "; ".join(statements)


def format_datetime(moment, sql_type, rng):
    if sql_type in ("DATE", "TIMESTAMP"):
        return str(moment.date() if sql_type == "DATE" else moment)
    offset = timedelta(minutes=rng.choice([0, -480, 330, -210, 840, -720]))
    zoned = moment.replace(tzinfo=UTC).astimezone(timezone(offset)).isoformat(rng.choice("T "))
    spellings = [zoned, zoned.removesuffix(":00"), zoned[:-3] + zoned[-2:], f"{moment:%FT%T.%f}Z"]
    if sql_type == "TEXT":
        spellings += [moment.isoformat(), str(moment).removesuffix(" 00:00:00")]
        if not moment.second and not moment.microsecond:
            spellings.append(f"{moment:%FT%R}")
    return rng.choice(spellings)


def list_boundary_datetimes(sql_type):
    steps = [0, 0, 0, 0.25, 1, 60, 3600, 5 * 3600, 86400, 40 * 86400]
    moments = [
        datetime.fromisoformat(threshold) + timedelta(seconds=sign * step)
        for threshold in THRESHOLDS
        for step in steps
        for sign in (-1, 1)
    ]
    return [datetime(*m.timetuple()[:3]) for m in moments] if sql_type == "DATE" else moments


@pytest.mark.parametrize("sql_type", ["DATE", "TIMESTAMP", "TIMESTAMPTZ", "TEXT"])
@pytest.mark.parametrize(("system", "time_zone", "date_style"), SESSIONS)
def test_sql_compares_dates_as_instants(system, time_zone, date_style, sql_type):
    rng, moments = random.Random(0), list_boundary_datetimes(sql_type)
    rows = [[format_datetime(moment, sql_type, rng)] for moment in moments] + [[None]]
    setup = build_setup(f"x {sql_type}", rows, time_zone, date_style)
    for (operator, compare), threshold in zip(OPERATORS.items(), THRESHOLDS * 2, strict=True):
        model = parse_model(f"attribute x: date. if x {operator} '{threshold}' then yes.")
        expected = [compare(moment, datetime.fromisoformat(threshold)) for moment in moments]
        rules = run_sql(system, setup, symml.export(model, "sql"))
        assert [rule == "r1" for rule in rules] == [*expected, False]


@pytest.mark.parametrize("types", [("TIMESTAMPTZ", "DATE"), ("TEXT", "TIMESTAMP")])
@pytest.mark.parametrize(("system", "time_zone", "date_style"), SESSIONS)
def test_sql_compares_two_date_columns_as_instants(system, time_zone, date_style, types):
    rng = random.Random(0)
    pairs = [
        (a, b)
        for a in list_boundary_datetimes(types[0])
        for b in list_boundary_datetimes(types[1])[::20]
    ]
    rows = [
        [format_datetime(a, types[0], rng), format_datetime(b, types[1], rng)] for a, b in pairs
    ]
    model = parse_model(
        "attribute a: date. attribute b: date. if late(this) then yes.",
        "late(R) :- a(R, A), b(R, B), A > B.",
    )
    setup = build_setup(f"a {types[0]}, b {types[1]}", rows, time_zone, date_style)
    rules = run_sql(system, setup, symml.export(model, "sql"))
    assert [rule == "r1" for rule in rules] == [a > b for a, b in pairs]


@pytest.mark.parametrize(("system", "time_zone", "date_style"), SESSIONS)
def test_sql_compares_relation_dates_as_instants(system, time_zone, date_style):
    model = parse_model("if paid(this, _, Day) and Day >= '2024-03-01' then yes.")
    payments = [["a", None, "2024-02-29 20:00:00-05"], ["b", "x", "2024-03-01 00:30:00+01"]]
    setup = build_setup("id TEXT", ["a", "b"]) + ";"
    setup += build_setup("i TEXT, n TEXT, d TIMESTAMPTZ", payments, time_zone, date_style, "paid")
    assert run_sql(system, setup, symml.export(model, "sql") + "ORDER BY id") == ["r1", "otherwise"]


@pytest.mark.parametrize("system", runners.QUERY_RUNNERS)
@pytest.mark.parametrize("cell", ["01/02/2024", "2024-01-02 10:00 EST", "20240102", "soon"])
def test_sql_stops_at_date_that_is_not_iso(system, cell):
    query = symml.export(parse_model("if x > '2024-01-01' then yes."), "sql")
    missing = build_setup("x TEXT", [[""], ["NA"], [None]])
    assert run_sql(system, missing, query) == ["otherwise"] * 3
    with pytest.raises((AssertionError, sqlite3.Error, duckdb.Error), match="is not an ISO date"):
        run_sql(system, build_setup("x TEXT", [[cell]]), query)


@pytest.mark.parametrize("cell", ["1,234", "$17", "(17)", "500 g", "1e308"])
def test_sqlite_stops_at_number_that_it_cannot_read(cell):
    query = symml.export(parse_model("if x > 5 then yes."), "sql")
    with pytest.raises(sqlite3.Error, match="x is not a plain number"):
        run_sql("SQLite", build_setup("x TEXT", [[cell]]), query)


@pytest.mark.parametrize("system", ["DuckDB", "PostgreSQL"])
@pytest.mark.parametrize(
    "labels", [("1", "2"), ("02", "01"), ("1.0", "1.50"), ("10", "many"), ("yes", "no")]
)
def test_sql_reads_enums(system, labels):
    schema = "pg_temp." if system == "PostgreSQL" else ""
    setup = f"CREATE TYPE {schema}grade AS ENUM {labels}; "
    setup += build_setup(f"x {schema}grade", [[labels[0]], [labels[1]], [None]])
    model = parse_model(f"if x = '{labels[0]}' then a. if x != '{labels[0]}' then b.")
    assert run_sql(system, setup, symml.export(model, "sql")) == ["r1", "r2", "otherwise"]


@pytest.mark.parametrize(
    ("system", "test"),
    [
        *((system, test) for system in ("DuckDB", "PostgreSQL") for test in ("= '1'", "!= '0'")),
        *((system, test) for system in ("DuckDB", "PostgreSQL") for test in ("= yes", "!= 'N'")),
        *(("DuckDB", test) for test in ("> 0.5", "= 1", ">= 1", "!= 0")),
    ],
)
def test_sql_reads_booleans(system, test):
    query = symml.export(parse_model(f"if x {test} then yes."), "sql")
    setup = build_setup("x BOOLEAN", [["true"], ["false"], [None]])
    assert run_sql(system, setup, query) == ["r1", "otherwise", "otherwise"]


@pytest.mark.parametrize("system", runners.QUERY_RUNNERS)
def test_sql_keeps_fact_with_missing_value(system):
    model = parse_model(
        "attribute x: category. if x(this, X) and staff(X, _) then a.",
        "staff(ann, 1). staff(bob, missing()).",
    )
    setup = build_setup("x TEXT", [["bob"], ["cy"]])
    expected = model.decide({"x": ["bob", "cy"]}).rule.tolist()
    assert run_sql(system, setup, symml.export(model, "sql") + "ORDER BY x") == expected
    assert expected == ["r1", "otherwise"]
