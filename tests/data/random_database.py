"""A small random database with every type of link, tie and missing value."""

import random
from datetime import datetime, timedelta

import polars as pl

START = datetime(2023, 1, 1)
CUTOFFS = [datetime(2023, 9, 1), datetime(2024, 1, 1), datetime(2024, 3, 1)]


def generate_tables(seed, customer_count=40):
    """Return frames by name. `lines` is undated, and `visits` has no key."""
    rng = random.Random(seed)

    def draw_time():
        if rng.random() < 0.1:
            return rng.choice(CUTOFFS) - timedelta(days=rng.choice([0, 30]))
        return START + timedelta(days=rng.randrange(0, 500, 4), hours=rng.choice([0, 0, 13]))

    def draw_optional(value):
        return None if rng.random() < 0.15 else value

    customers = [
        {
            "customer_id": index + 1,
            "region_id": draw_optional(rng.randint(1, 3)),
            "signed_up": START - timedelta(days=rng.randrange(-300, 900)),
            "closed": draw_optional(draw_time()),
            "plan": rng.choice(["basic", "plus"]),
        }
        for index in range(customer_count)
    ]
    orders = [
        {
            "order_id": index + 1,
            "customer_id": rng.randint(1, customer_count - 2),
            "product_id": rng.randint(1, 4),
            "placed": (placed := draw_time()),
            "shipped": draw_optional(placed + timedelta(days=rng.randrange(60))),
            "amount": draw_optional(rng.randrange(1, 20000) / 100),
            "status": draw_optional(rng.choice(["paid", "late"])),
        }
        for index in range(8 * customer_count)
    ]
    lines = [
        {
            "order_id": rng.choice(orders)["order_id"],
            "product_id": rng.randint(1, 4),
            "units": n % 7,
        }
        for n in range(10 * customer_count)
    ]
    visits = [
        {"customer_id": rng.randint(1, customer_count), "day": draw_time(), "pages": n % 9}
        for n in range(5 * customer_count)
    ]
    products = [{"product_id": n + 1, "weight": n * 0.7} for n in range(4)]
    regions = [
        {"region_id": n + 1, "climate": name} for n, name in enumerate(["dry", "wet", "dry"])
    ]
    rows = {"customers": customers, "orders": orders, "lines": lines, "visits": visits}
    rows |= {"products": products, "regions": regions}
    return {name: pl.DataFrame(table, infer_schema_length=None) for name, table in rows.items()}


def generate_examples(seed, cutoffs=CUTOFFS, customer_count=40):
    rng = random.Random(seed)
    return pl.DataFrame(
        {"customer_id": index + 1, "cutoff": cutoff, "label": rng.choice(["no", "yes"])}
        for cutoff in cutoffs
        for index in range(customer_count)
    )
