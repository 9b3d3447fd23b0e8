"""The types of generated expressions, as far as date arithmetic and text functions need them."""

from collections.abc import Iterable
from enum import Enum, auto

from symml.logic.functions.dates import parse_iso_date
from symml.logic.schema import DATE, NUMBER, SECONDS_PER_DAY
from symml.logic.terms import MISSING, Struct, Term, Var

LEFT, RIGHT = Var("Left"), Var("Right")


class ValueType(Enum):
    NUMBER = auto()
    DATE = auto()
    """ISO text, or a database's own date type."""
    SECONDS = auto()
    """A computed date, as the seconds since 1970."""


ATTRIBUTE_TYPES = {NUMBER: ValueType.NUMBER, DATE: ValueType.DATE}

DATE_FORMULAS: dict[tuple[object, ...], tuple[Term, ValueType]] = {
    ("-", True, True): (
        Struct("/", (Struct("-", (LEFT, RIGHT)), SECONDS_PER_DAY)),
        ValueType.NUMBER,
    ),
    **{
        (name, True, False): (
            Struct(name, (LEFT, Struct("*", (RIGHT, SECONDS_PER_DAY)))),
            ValueType.SECONDS,
        )
        for name in "+-"
    },
    ("+", False, True): (
        Struct("+", (Struct("*", (LEFT, SECONDS_PER_DAY)), RIGHT)),
        ValueType.SECONDS,
    ),
    **{
        (name, True, True): (Struct(name, (LEFT, RIGHT)), ValueType.SECONDS)
        for name in ("min", "max")
    },
}
"""Each function of dates as arithmetic on seconds, by its name and which operands are dates."""


def infer_value_type(terms: Iterable[Term]) -> ValueType | None:
    """Return the type of constants that are all numbers or all dates, ignoring missing values."""
    present = [term for term in terms if term != MISSING]
    if present and all(isinstance(term, int | float) for term in present):
        return ValueType.NUMBER
    if present and all(isinstance(term, str) and parse_iso_date(term) for term in present):
        return ValueType.DATE
    return None
