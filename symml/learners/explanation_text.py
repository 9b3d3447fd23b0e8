"""Text formatting for the `explain` output of the numeric learners and ensembles."""

from collections.abc import Sequence

import numpy as np

from symml.data.table import Table
from symml.logic.schema import format_category

MAX_LISTED_ITEMS = 5


def format_value(value: object) -> str:
    """Format a class label, or a float to six significant digits or all its integer digits."""
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, float):
        return format_category(value)
    if 1e5 <= abs(value) < 1e15:
        return f"{value:.0f}"
    return f"{value + 0.0:.6g}"  # adding 0.0 turns -0.0 into 0.0


def format_count(count: int, noun: str) -> str:
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def format_truncated_list(
    items: Sequence[str], max_items: int = MAX_LISTED_ITEMS, total_count: int = 0
) -> str:
    """Join the first `max_items` items, and state how many are omitted.

    `total_count` is the length of the full list, if `items` is already truncated.
    """
    omitted_count = max(total_count, len(items)) - max_items
    parts = list(items[:max_items])
    if omitted_count > 0:
        parts.append(f"and {omitted_count} more")
    return ", ".join(parts)


def format_top_contributions(
    names: Sequence[str], contributions: np.ndarray, max_items: int = MAX_LISTED_ITEMS
) -> str:
    """Format the `max_items` non-zero `contributions` of largest magnitude, with their `names`.

    >>> format_top_contributions(["age", "pay", "pets"], np.array([0.5, -2, 0]))
    'pay (-2), age (+0.5)'
    """
    order = np.argsort(-np.abs(contributions), kind="stable")[:max_items]
    rounded = {j: float(f"{contributions[j]:.3g}") for j in order if contributions[j]}
    if not rounded:
        return "nothing"
    return ", ".join(f"{names[j]} ({contribution:+g})" for j, contribution in rounded.items())


def format_row_cells(table: Table, row_index: int) -> list[str]:
    """Format each cell of row `row_index`, as in `age = 30` or `job is missing`."""
    row = table.row(row_index)
    names = (attribute.name for attribute in table.attributes)
    return [
        f"{name} = {format_value(row[name])}" if name in row else f"{name} is missing"
        for name in names
    ]
