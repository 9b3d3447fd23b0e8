"""The text of a few variable bindings, for messages."""

from collections.abc import Sequence

from symml.logic.printer import show
from symml.logic.terms import Term

MAX_LISTED_ROWS = 3


def format_bindings(names: Sequence[str], rows: Sequence[Sequence[Term]], row_count: int) -> str:
    """Return the first few of `row_count` rows of values, of which `rows` is a prefix.

    >>> format_bindings(["P", "A"], [("ann", 1), ("bob", 2)], 5)
    'P = ann, A = 1; P = bob, A = 2; and 3 more'
    """
    texts = [
        ", ".join(f"{name} = {show(value)}" for name, value in zip(names, row, strict=True))
        for row in rows[:MAX_LISTED_ROWS]
    ]
    if row_count > len(texts):
        texts.append(f"and {row_count - len(texts):,} more")
    return "; ".join(texts)
