"""A made-up shop, whose customers stop ordering sooner after a complaint.

Run this file to rewrite `examples/shop`.
"""

from pathlib import Path

import numpy as np
import polars as pl

START = np.datetime64("2023-01-01")
DAY_COUNT, HORIZON = 730, np.timedelta64(90, "D")
TRAINING_CUTOFFS, TEST_CUTOFFS = ("2023-10-01", "2024-01-01", "2024-04-01"), ("2024-10-01",)


def to_dates(days: np.ndarray) -> np.ndarray:
    return START + days.astype("timedelta64[D]")


def generate_tables(customer_count: int, seed: int = 0) -> dict[str, pl.DataFrame]:
    """Return `customers`, `orders` and `tickets`, with about 11 child rows for each customer."""
    rng = np.random.default_rng(seed)
    customer_ids = np.arange(1, customer_count + 1)
    signup_days = rng.integers(0, 250, customer_count)
    plans = rng.choice(["basic", "plus"], customer_count, p=[0.7, 0.3])
    ticket_owners = rng.integers(0, customer_count, customer_count * 3 // 2)
    ticket_days = rng.integers(signup_days[ticket_owners], DAY_COUNT)
    topics = rng.choice(["question", "complaint"], len(ticket_owners), p=[0.65, 0.35])
    last_days = signup_days + rng.exponential(np.where(plans == "plus", 2500, 1200))
    is_lost = (topics == "complaint") & (rng.random(len(topics)) < 0.7)
    np.minimum.at(last_days, ticket_owners[is_lost], ticket_days[is_lost] + 10)
    last_days = np.minimum(last_days, DAY_COUNT).astype(int)
    order_counts = 1 + rng.poisson(
        rng.gamma(4, 1 / 180, customer_count) * (last_days - signup_days)
    )
    owners = np.repeat(np.arange(customer_count), order_counts)
    order_days = rng.integers(signup_days[owners], last_days[owners] + 1)
    amounts = rng.lognormal(3.6, 0.6, len(owners)).round(2)
    customers = {"customer_id": customer_ids, "signed_up": to_dates(signup_days), "plan": plans}
    orders = {"customer_id": owners + 1, "placed": to_dates(order_days), "amount": amounts}
    tickets = {"customer_id": ticket_owners + 1, "opened": to_dates(ticket_days), "topic": topics}
    return {
        "customers": pl.DataFrame(customers),
        "orders": pl.DataFrame(orders).sort("placed", "customer_id").with_row_index("order_id", 1),
        "tickets": pl.DataFrame(tickets)
        .sort("opened", "customer_id")
        .with_row_index("ticket_id", 1),
    }


def list_examples(tables: dict[str, pl.DataFrame], cutoffs: tuple[str, ...]) -> pl.DataFrame:
    """Return each customer at each of `cutoffs`, and whether no order follows within 90 days."""
    frames = []
    for cutoff in np.array(cutoffs, "datetime64[D]"):
        is_next = pl.col("placed").is_between(cutoff, cutoff + HORIZON, "left")
        has_order = pl.col("customer_id").is_in(
            tables["orders"].filter(is_next)["customer_id"].implode()
        )
        lapsed = pl.when(has_order).then(pl.lit("no")).otherwise(pl.lit("yes"))
        frames.append(tables["customers"].select("customer_id", cutoff=cutoff, lapsed=lapsed))
    return pl.concat(frames)


def write_database(directory: Path, tables: dict[str, pl.DataFrame]) -> None:
    directory.mkdir(exist_ok=True)
    for name, table in tables.items():
        table.write_csv(directory / f"{name}.csv")


if __name__ == "__main__":
    examples_directory = Path(__file__).parents[1] / "examples"
    shop = generate_tables(400)
    write_database(examples_directory / "shop", shop)
    list_examples(shop, TRAINING_CUTOFFS).write_csv(examples_directory / "shop_train.csv")
    list_examples(shop, TEST_CUTOFFS).write_csv(examples_directory / "shop_test.csv")
