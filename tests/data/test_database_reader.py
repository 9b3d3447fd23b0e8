"""Reading a database: its sources, keys, time columns and errors."""

import os
import sqlite3
import uuid
from contextlib import closing
from urllib.parse import urlencode

import duckdb
import numpy as np
import polars as pl
import pytest

import symml
from symml.errors import DataError, LanguageError, ModelError

SCHEMA = """
    CREATE TABLE orders (store INT, number INT, returned TEXT, PRIMARY KEY (store, number));
    CREATE TABLE lines (
        line_id INT PRIMARY KEY, store INT, number INT, packed TIMESTAMP, price DECIMAL(6, 2),
        FOREIGN KEY (store, number) REFERENCES orders (store, number));
    INSERT INTO orders VALUES (1, 1, 'no'), (1, 2, 'yes'), (2, 1, 'yes');
    INSERT INTO lines VALUES
        (1, 1, 1, '2024-01-01 10:00:00', 0.1), (2, 1, 1, '2024-01-02 00:00:00', 0.2),
        (3, 2, 1, '2024-01-03 00:00:00', 5), (4, 1, 2, '2024-02-01 00:00:00', 7);
"""
CUSTOMERS = {"customer_id": [1, 2, 3], "left": ["no", "yes", "no"]}
DAYS = ["2024-01-01", "2024-01-05", "2024-03-01"]
ORDERS = {"customer_id": [1, 1, 2], "placed": DAYS}


@pytest.fixture
def sqlite_source(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.executescript(SCHEMA)
    return tmp_path / "shop.db"


@pytest.fixture
def duckdb_source(tmp_path):
    with duckdb.connect(tmp_path / "shop.duckdb") as connection:
        connection.execute(SCHEMA)
    return tmp_path / "shop.duckdb"


@pytest.fixture
def directory_source(tmp_path):
    (tmp_path / "shop").mkdir()
    with duckdb.connect() as connection:
        connection.execute(SCHEMA)
        for table in ("orders", "lines"):
            connection.sql(f"FROM {table}").write_csv(str(tmp_path / "shop" / f"{table}.csv"))
    return tmp_path / "shop"


@pytest.fixture
def postgres_source():
    if not (conninfo := os.environ.get("SYMML_POSTGRES")):
        (pytest.fail if os.environ.get("SYMML_FULL_TESTS") else pytest.skip)("set SYMML_POSTGRES")
    psycopg = pytest.importorskip("psycopg")
    schema = f"test_{uuid.uuid4().hex}"
    parameters = {"password": "secret"} | psycopg.conninfo.conninfo_to_dict(conninfo)
    with psycopg.connect(conninfo, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}; SET search_path = {schema}; {SCHEMA}")
        yield f"postgresql://?{urlencode(parameters | {'options': f'-csearch_path={schema}'})}"
        connection.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.mark.parametrize("source_type", ["sqlite", "duckdb", "directory", "postgres"])
def test_every_source_follows_a_composite_key(source_type, request, caplog):
    source = request.getfixturevalue(f"{source_type}_source")
    X, y = symml.read_data(source, target="orders.returned", cutoff="2024-02-01")
    assert [*map(str, X.database.layout.links)] == ["lines.store+number=orders.store+number"]
    table = X.to_table()
    assert table.values[:, table.get_column_index("sum_lines_price")].tolist() == [0.3, 0, 5]
    assert "secret" not in str(symml.DecisionTree().fit(X, y).model_.program) + caplog.text


def test_relational_rules_follow_a_composite_key():
    keys = [(store, number) for store in range(4) for number in range(10)]
    orders = [{"store": s, "order_no": n, "returned": (s + n) % 3 == 0} for s, n in keys]
    lines = [
        {"store": order["store"], "order_no": order["order_no"], "product": product}
        for order in orders
        for product in ("hat", "shoes" if order["returned"] else "belt")
    ]
    X, y = symml.read_data({"orders": orders, "lines": lines}, target="orders.returned")
    model = symml.RelationalRules(effort=0.3).fit(X, y)
    assert model.score(X, y) == 1


def test_small_integers_are_not_a_foreign_key():
    results = {"driver_id": range(1, 41), "grid": [1, 2, 39, 40] * 10, "statusId": [1, 2] * 20}
    profile = symml.describe_database({"drivers": {"driver_id": range(1, 51)}, "results": results})
    assert profile.tables[1]["links"] == "driver_id=drivers.driver_id"


def read_shop(orders=ORDERS, customers=CUSTOMERS, **options):
    options = {"target": "customers.left", "cutoff": "2024-02-01"} | options
    return symml.read_data({"customers": customers, "orders": orders}, **options)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"shipped": DAYS}, "placed"),
        ({"paid": [*DAYS[1:], None]}, "placed"),
        ({"created_at": DAYS}, "created_at"),
        ({"birth_date": DAYS}, "placed"),
        ({"placed": [1, 2, 3], "closed": DAYS}, "closed"),
        ({"placed": [f"{day}T10:00:00+02:00" for day in DAYS]}, "placed"),
        ({"placed": ["05/01/2024", "25/01/2024", "01/03/2024"]}, "placed"),
    ],
)
def test_time_column_is_inferred(columns, expected):
    assert read_shop(ORDERS | columns)[0].database.layout.get_time_column("orders") == expected


def list_examples(**columns):
    examples = {"customer_id": [1, 2], "cutoff": DAYS[1:], "left": ["no", "yes"]} | columns
    return {"examples": examples, "cutoff": "cutoff", "target": "left"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cutoff": None}, r"related rows are dated \(orders.placed\)"),
        ({"cutoff": "31/31/2024"}, "31/31/2024 is not an ISO date"),
        ({"cutoff": "as_of"}, "customers has no column as_of"),
        ({"orders": ORDERS | {"booked": DAYS}}, "several dates: placed, booked"),
        ({"orders": ORDERS | {"placed": [*DAYS[:2], "soon"]}}, "has the value soon"),
        ({"orders": {"customer_id": [1, 1], "created_at": [17e8, 18e8]}}, "should hold dates"),
        ({"customers": CUSTOMERS | {"joined": ["2025-01-01"] * 3}}, "no row of customers"),
        ({"times": ["order=none"]}, "there is no table order"),
        (list_examples(customer_id=[1, 9]), "example 2 has the customer_id 9, which is not in"),
        (list_examples(cutoff=[DAYS[0], None]), "example 2 has no cutoff"),
        ({"examples": {"who": [1], "left": ["no"]}}, "no column of the examples is the key"),
    ],
)
def test_unusable_input_is_rejected(options, message):
    with pytest.raises(DataError, match=message):
        read_shop(**options)


@pytest.mark.parametrize(
    ("declaration", "error_class", "message"),
    [
        ("total of orders.amount", LanguageError, "no function `total of`"),
        ("share of orders", LanguageError, "needs a condition"),
        ("count of orders in the last 0 days", LanguageError, "positive number of days"),
        ("sum of order.amount", ModelError, "no key links customers to order"),
        ("orders.placed", ModelError, "an example has many orders"),
        ("sum of orders.amount", DataError, "no column orders.amount"),
        ("last of orders.placed", DataError, "may be after the cutoff"),
        ("count of orders where placed is missing", DataError, "may be after the cutoff"),
    ],
)
def test_invalid_declaration_is_rejected(declaration, error_class, message):
    with pytest.raises(error_class, match=message):
        read_shop(aggregates=f"attribute x = {declaration}.")[0].to_table()


def test_dangling_key_is_reported(caplog):
    read_shop(ORDERS | {"customer_id": [1, 1, 8]})
    assert "1 of 3 values of orders.customer_id, such as 8, are not in customers" in caplog.text


def test_model_rejects_keys_in_another_spelling():
    model = symml.DecisionTree().fit(*read_shop())
    customers = CUSTOMERS | {"customer_id": ["001", "002", "003"]}
    with pytest.raises(DataError, match="such as 1, are not in(?s:.*)has 001"):
        read_shop(customers=customers, model=model)
    with pytest.raises(DataError, match="has the value 2 more than once"):
        read_shop(customers=CUSTOMERS | {"customer_id": [1, 2, 2]}, model=model)


def test_labels_and_overwritten_dates_are_not_inputs():
    options = list_examples()
    tables = {"customers": CUSTOMERS | {"last_login": DAYS}, "orders": ORDERS}
    X, _ = symml.read_data(tables | {"test": options["examples"]}, **options)
    paths = {attribute.definition.aggregate.path for attribute in X.to_table().attributes}
    assert paths == {("orders",)}
    assert "customers.last_login seems to be" in symml.describe_database(tables).warnings[0]


def test_event_at_its_own_time_sees_its_row_and_earlier_siblings():
    orders = ORDERS | {"order_id": [1, 2, 3], "amount": [5, 7, 9], "late": ["no", "yes", "no"]}
    declarations = "attribute a = amount. attribute b = sum of customers.orders.amount."
    X, _ = read_shop(orders, target="orders.late", cutoff="placed", aggregates=declarations)
    assert X.to_table().values[:, :2].tolist() == [[5, 0], [7, 5], [9, 0]]


def test_planted_total_is_recovered():
    rng = np.random.default_rng(0)
    orders = pl.DataFrame({
        "customer_id": rng.integers(0, 1500, 12_000),
        "placed": np.datetime64("2024-01-01") + rng.integers(0, 240, 12_000).astype("m8[D]"),
        "amount": rng.lognormal(3.8, 0.7, 12_000).round(2),
    })  # fmt: skip
    past = orders.filter(pl.col("placed") < pl.date(2024, 6, 30))
    totals = np.bincount(past["customer_id"], past["amount"], 1500)
    customers = {"customer_id": range(1500), "left": np.where(totals < 300, "yes", "no")}
    X, y = read_shop(orders, customers, cutoff="2024-06-30")
    [_, rule] = symml.Scorecard().fit(X, y).rules_
    [test] = rule.body
    assert test.attribute == "sum_orders_amount"
    assert test.values[0] == pytest.approx(300, abs=1)
