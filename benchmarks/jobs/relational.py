"""Learning from first-order facts, from databases with time, and from input-output examples."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import symml
from jobs import Job

DATABASE_OPTIONS = "db --examples train.csv --target y --cutoff cutoff"
CHILD_ROW_COUNTS = (1_000, 10_000, 100_000)


def write_orders(customer_count: int) -> None:
    """Write a database in which positive customers have a late toy order, with 5% label noise."""
    rng = np.random.default_rng(customer_count)
    facts, has_churned = [], rng.random(customer_count) < 0.05
    is_mislabelled = has_churned.copy()
    for order, customer in enumerate(rng.integers(customer_count, size=4 * customer_count)):
        category, is_late = rng.choice(["toy", "book", "food", "tool"]), rng.random() < 0.3
        facts += [f"placed(c{customer}, o{order}).", f"kind(o{order}, {category})."]
        facts += [f"price(o{order}, {rng.uniform(1, 99):.2f}).", *[f"late(o{order})."] * is_late]
        if is_late and category == "toy":
            has_churned[customer] = not is_mislabelled[customer]
    examples = [
        f"{'pos' if is_positive else 'neg'}(left(c{i}))."
        for i, is_positive in enumerate(has_churned)
    ]
    Path("bk.pl").write_text("\n".join(facts))
    Path("train.pl").write_text("\n".join(examples))


def write_database(row_count: int, table_count: int = 1, is_skewed: bool = False) -> None:
    """Write accounts in regions, and `table_count` dated child tables of `row_count` rows each.

    There are ten rows for each account. With `is_skewed`, they follow a power law.
    """
    rng, account_count = np.random.default_rng(row_count), row_count // 10
    ids, start = np.arange(account_count), np.datetime64("2022-01-01")
    Path("db").mkdir()
    pl.DataFrame({"region_id": range(9), "size": rng.random(9)}).write_csv("db/regions.csv")
    pl.DataFrame({"account_id": ids, "region_id": ids % 9}).write_csv("db/accounts.csv")
    for index in range(table_count):
        draws, days = rng.random(row_count), rng.integers(900, size=row_count)
        owners = (account_count**draws - 1 if is_skewed else account_count * draws).astype(int)
        values = {
            "amount": rng.gamma(2, 9, row_count).round(2),
            "kind": rng.choice([*"abc"], row_count),
        }
        events = pl.DataFrame({"account_id": owners, "created": start + days} | values)
        events.write_csv(f"db/events{index}.csv")
    cutoff_days = rng.integers(400, 900, account_count)
    is_recent = (days < cutoff_days[owners]) & (days >= cutoff_days[owners] - 90)
    is_event = rng.random(account_count) < 0.1 + 0.6 * np.isin(ids, owners[is_recent])
    examples = {
        "account_id": ids,
        "cutoff": start + cutoff_days,
        "y": np.where(is_event, "yes", "no"),
    }
    pl.DataFrame(examples).write_csv("train.csv")


def learn_from_database() -> None:
    X, y = symml.read_data("db", examples="train.csv", target="y", cutoff="cutoff")
    symml.Scorecard(max_conditions=15).fit(X, y).save("m.kb")


def build_database_job(title: str, sizes: Any, write_inputs: Callable) -> Job:
    command = f"learn {DATABASE_OPTIONS} -o m.kb"
    return Job(f"learn from a database, {title}", sizes, write_inputs, learn_from_database, command)


def predict_from_database() -> Any:
    model = symml.load("m.kb")
    return model.predict_proba(symml.read_data("db", cutoff="2024-01-01", model=model)[0])


def write_list_examples(example_count: int, max_length: int = 8, test_count: int = 1) -> None:
    """Write examples of summing a list's positive items, and `test_count` usable unary tests."""
    rng = np.random.default_rng(example_count)
    lengths = rng.integers(max_length + 1, size=example_count)
    lists = [rng.integers(-20, 30, length).tolist() for length in [1, 2, 2, 3, *lengths]]
    examples = (f"pos(gain({items}, {sum(max(x, 0) for x in items)}))." for items in lists)
    tests = (f"above{k}(X) :- X > {k}." for k in range(test_count))
    Path("bk.pl").write_text("\n".join(["add(X, Y, Z) :- Z is X + Y.", *tests]))
    Path("train.pl").write_text("\n".join(examples))


def build_program_job(name: str, sizes: Any, write_inputs: Callable) -> Job:
    run_python = lambda: symml.RelationalRules().fit(*symml.read_data("bk.pl", "train.pl"))  # noqa: E731
    return Job(name, sizes, write_inputs, run_python, "learn bk.pl train.pl")


JOBS = [
    build_program_job("`relational`, examples", (50, 200, 2_000), write_orders),
    build_program_job("synthesis, examples", (10, 100, 1_000), write_list_examples),
    build_program_job("synthesis, list length", (5, 15, 150), partial(write_list_examples, 30)),
    build_program_job("synthesis, predicates", (1, 3, 30), partial(write_list_examples, 30, 8)),
    build_database_job("child rows", CHILD_ROW_COUNTS, write_database),
    build_database_job(
        "child rows with skewed parents", CHILD_ROW_COUNTS, partial(write_database, is_skewed=True)
    ),
    build_database_job("tables", (1, 2, 20), partial(write_database, 5_000)),
    Job(
        "predict from a database, child rows",
        CHILD_ROW_COUNTS,
        lambda row_count: (write_database(row_count), learn_from_database()),
        predict_from_database,
        "predict m.kb db --cutoff 2024-01-01 --probabilities -o out.csv",
    ),
]
