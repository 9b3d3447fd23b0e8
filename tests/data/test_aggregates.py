"""Aggregates over a database: their values, and that they never depend on the future."""

import random
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import symml
from symml import parallel
from symml.data.relational import aggregation
from tests.data.random_database import CUTOFFS, generate_examples, generate_tables

DECLARATIONS = """
    attribute n = count of orders in the last 30 days.
    attribute total = sum of orders.amount in the last 90 days where status != late.
    attribute average = mean of orders.amount.
    attribute least = min of orders.amount in the last 365 days where amount > 50.
    attribute greatest = max of orders.products.weight.
    attribute latest = last of orders.amount.
    attribute late = share of orders where status = 'LATE'.
    attribute first_age = days since first orders.
    attribute shipping_age = days since last orders.shipped.
    attribute units = sum of orders.lines.units in the last 90 days.
    attribute product_units = sum of last_orders.products.lines.units.
    attribute closed_age = days since closed.
"""


def compute_reference(rows, customer_id, cutoff):
    """Return the values of `DECLARATIONS` for one example, by filtering every row."""

    def compute_age(times, choose):
        ages = [(cutoff - time) / timedelta(days=1) for time in times if time and time < cutoff]
        return choose(ages, default=None)

    def select_recent(days):
        return [order for order in orders if order["placed"] >= cutoff - timedelta(days=days)]

    def list_amounts(selected):
        return [order["amount"] for order in selected if order["amount"] is not None]

    def sum_units(selected, product_ids=range(9)):
        ids = {order["order_id"] for order in selected}
        lines = [line for line in rows["lines"] if line["product_id"] in product_ids]
        return sum(line["units"] for line in lines if line["order_id"] in ids)

    customer = rows["customers"][customer_id - 1]
    exists = customer["signed_up"] < cutoff
    past_orders = [order for order in rows["orders"] if order["placed"] < cutoff]
    orders = [order for order in past_orders if exists and order["customer_id"] == customer_id]
    last = max(orders, key=lambda order: (order["placed"], order["order_id"]), default={})
    amounts = list_amounts(orders)
    return [
        len(select_recent(30)),
        sum(list_amounts(order for order in select_recent(90) if order["status"] == "paid")),
        np.mean(amounts) if amounts else None,
        min((amount for amount in list_amounts(select_recent(365)) if amount > 50), default=None),
        max(((order["product_id"] - 1) * 0.7 for order in orders), default=None),
        last.get("amount"),
        np.mean([order["status"] == "late" for order in orders]) if orders else None,
        compute_age([order["placed"] for order in orders], max),
        compute_age([order["shipped"] for order in orders], min),
        sum_units(select_recent(90)),
        sum_units(past_orders, [last.get("product_id")]),
        compute_age([customer["closed"]] if exists else [], min),
    ]


@pytest.mark.parametrize("seed", range(2))
def test_aggregates_match_naive_reference(seed):
    tables, examples = generate_tables(seed), generate_examples(seed)
    X, _ = symml.read_data(tables, examples=examples, cutoff="cutoff", aggregates=DECLARATIONS)
    rows = {name: frame.to_dicts() for name, frame in tables.items()}
    expected = np.array([compute_reference(rows, *row[:2]) for row in examples.rows()], float)
    np.testing.assert_allclose(X.to_table().values[:, : expected.shape[1]], expected)


def delete_future(tables, cutoff, _):
    """Return the database as it was at `cutoff`. The future customers remain, as examples."""
    orders = tables["orders"].filter(pl.col("placed") < cutoff)
    return tables | {
        "customers": tables["customers"].with_columns(hide_future("closed", cutoff)),
        "orders": orders.with_columns(hide_future("shipped", cutoff)),
        "lines": tables["lines"].join(orders, "order_id", how="semi", maintain_order="left"),
        "visits": tables["visits"].filter(pl.col("day") < cutoff),
    }


def hide_future(name, cutoff):
    return pl.when(pl.col(name) < cutoff).then(pl.col(name))


def change_future(tables, cutoff, seed):
    """Return the database with other values in the rows from `cutoff` on."""
    rng = random.Random(seed)

    def replace_where(is_future, **values):
        return [
            pl.when(is_future).then(value).otherwise(name).alias(name)
            for name, value in values.items()
        ]

    is_future = pl.col("placed") >= cutoff
    future_ids = tables["orders"].filter(is_future)["order_id"].to_list()
    delay = timedelta(days=rng.randrange(1, 90))
    orders = tables["orders"].with_columns(
        replace_where(
            is_future,
            amount=pl.lit(rng.random() * 1e15),
            status=pl.lit("cancelled"),
            customer_id=pl.lit(rng.randint(1, 9)),
            placed=pl.lit(cutoff),
        )
        + replace_where(pl.col("shipped") >= cutoff, shipped=pl.col("shipped") + delay)
    )
    return tables | {
        "customers": tables["customers"].with_columns(
            replace_where(pl.col("signed_up") >= cutoff, plan=pl.lit("new"), region_id=pl.lit(1))
        ),
        "orders": orders,
        "lines": tables["lines"].with_columns(
            replace_where(pl.col("order_id").is_in(future_ids), units=pl.lit(999))
        ),
        "visits": tables["visits"].with_columns(
            replace_where(pl.col("day") >= cutoff, pages=pl.lit(-5), day=pl.col("day") + delay)
        ),
    }


@pytest.mark.parametrize("alter_future", [delete_future, change_future])
@pytest.mark.parametrize("seed", range(2))
def test_future_rows_change_no_attribute_or_prediction(seed, alter_future):
    tables, examples, cutoff = generate_tables(seed), generate_examples(seed), CUTOFFS[seed]
    X, y = symml.read_data(tables, examples=examples, cutoff="cutoff")
    model = symml.DecisionTree(max_depth=6, pruning=None).fit(X, y)
    altered_tables = alter_future(tables, cutoff, seed)
    altered_X, _ = symml.read_data(altered_tables, examples=examples, model=model)
    is_past = (examples["cutoff"] <= cutoff).to_numpy()
    table, altered_table = X.to_table(), altered_X.to_table(model.schema_)
    assert table.shape[1] > 200
    assert [*map(table[is_past].row, range(40))] == [*map(altered_table[is_past].row, range(40))]
    is_number = [attribute.is_ordered for attribute in table.attributes]
    np.testing.assert_array_equal(
        table.values[is_past][:, is_number], altered_table.values[is_past][:, is_number]
    )
    assert len(model.rules_) > 5
    np.testing.assert_array_equal(
        model.predict_proba(X)[is_past], model.model_.predict_proba(altered_X)[is_past]
    )
    # Later examples do see the alteration.
    assert not np.array_equal(table.values, altered_table.values, equal_nan=True)


@pytest.mark.parametrize("alter_future", [delete_future, change_future])
def test_future_rows_change_no_candidate(alter_future):
    tables, examples = generate_tables(3), generate_examples(3, CUTOFFS[:2])
    table, altered_table = (
        symml.read_data(source, examples=examples, cutoff="cutoff")[0].to_table()
        for source in (tables, alter_future(tables, CUTOFFS[1], 3))
    )
    assert table.attributes == altered_table.attributes
    np.testing.assert_array_equal(table.values, altered_table.values)


def read_orders(format_key, directory=None):
    """Return the examples of 1,500 customers, with keys that `format_key` makes from integers."""
    rng = np.random.default_rng(0)
    owners = rng.integers(1600, size=4000).tolist()  # some match no customer
    customer_keys = [*map(format_key, rng.permutation(1500).tolist())]
    orders = {
        "order_id": [*map(format_key, range(len(owners)))],
        "customer_id": [format_key(owner) if owner % 99 else None for owner in owners],
        "placed": np.datetime64("2024-01-01") + rng.integers(9, size=4000).astype("m8[D]"),
        "amount": rng.integers(99, size=4000),
    }
    customers = {"customer_id": customer_keys, "lapsed": ["no", "yes"] * 750}
    source = {"customers": pl.DataFrame(customers), "orders": pl.DataFrame(orders)}
    for name, frame in source.items() if directory else ():
        frame.write_csv(directory / f"{name}.csv")
    return symml.read_data(directory or source, target="customers.lapsed", cutoff="2024-01-08")[0]


@pytest.mark.parametrize("template", ["K-{:04}", "{:04}@k.org", "key {:04}"])
def test_text_keys_give_the_same_aggregates_as_integer_keys(template, tmp_path):
    expected = read_orders(int).to_table()
    for directory in (None, tmp_path):
        table = read_orders(template.format, directory).to_table()
        assert [item.name for item in table.attributes] == [
            item.name for item in expected.attributes
        ]
        np.testing.assert_array_equal(table.values, expected.values)


def test_aggregates_are_the_same_on_any_number_of_threads(monkeypatch):
    expected = read_orders(int).to_table()
    monkeypatch.setattr(aggregation, "MIN_THREADED_ROWS", 0)
    monkeypatch.setattr(parallel, "MIN_STEPS_PER_THREAD", 1)
    with parallel.limit_threads(3):
        tables = [read_orders(int).to_table(), read_orders(int).to_table(expected.attributes)]
    for table in tables:
        assert table.attributes == expected.attributes
        np.testing.assert_array_equal(table.values, expected.values)


def test_prediction_with_an_empty_child_table_logs_a_note(caplog):
    shops = {"shop_id": [1, 2, 3, 4], "closed": ["no", "no", "yes", "yes"]}
    sales = pl.DataFrame({"shop_id": [1, 1, 2, 2, 3], "amount": [5, 7, 6, 9, 1]})
    X, y = symml.read_data({"shops": shops, "sales": sales}, target="shops.closed")
    model = symml.DecisionTree(pruning=None).fit(X, y).model_
    symml.read_data({"shops": shops, "sales": sales.clear()}, model=model)
    assert "the table sales has no rows" in caplog.text
