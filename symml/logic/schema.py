"""Attributes: the typed columns that tables hold and classifiers declare."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from symml.errors import ModelError
from symml.logic.clauses import NO_COMMENTS, Comments
from symml.logic.syntax.literals import format_integer
from symml.logic.terms import Constant, Printable

if TYPE_CHECKING:  # not `lazy`: `dataclass` evaluates annotations, and the import is circular
    from symml.logic.database_attributes import AttributeDefinition

NUMBER: str = "number"
CATEGORY: str = "category"
DATE: str = "date"
BOOLEAN: str = "boolean"
UNRECORDED_UNIT = "unrecorded"
"""The unit of a number in a format 1 model. A column in any one unit is accepted unconverted."""
RESERVED_NAMES = frozenset({"if", "then", "and", "or", "not", "in", "is", "this", "otherwise"})
EPOCH = datetime(1970, 1, 1)
SECONDS_PER_DAY = 86_400
MIN_DATE_SECONDS = (datetime.min - EPOCH).total_seconds()
MAX_DATE_OFFSET = datetime.max - EPOCH  # as a float64 of seconds, this rounds up to the year 10000


@dataclass(frozen=True, slots=True)
class Attribute(Printable):
    """`attribute humidity "Humidity (%)": number.`

    Every value has a float code: a number is itself, a category is its index in `categories`, and
    a date is its seconds since 1970. Only a classifier's target can be `BOOLEAN`.
    `unit` is the unit of a number, as in `attribute weight: number in "kg".`
    The first `level_count` categories are the levels of an ordinal, in increasing order, as in
    `attribute edu: category {school < bachelor < master}.`
    `is_flag` marks a number that is 0 or 1, as in `attribute smoker: number {0, 1}.` It affects
    only the wording of reports.
    An attribute that is computed from a database has a `definition`.
    """

    name: str
    kind: str
    categories: tuple[str, ...] = ()
    label: str = ""
    comments: Comments = field(default=NO_COMMENTS, compare=False, repr=False)
    unit: str = ""
    level_count: int = 0
    definition: AttributeDefinition | None = field(default=None, repr=False)
    is_flag: bool = field(default=False, compare=False, repr=False)
    _codes: dict[str, int] = field(default_factory=dict, init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.level_count > len(self.categories):  # removing the categories removes their order
            object.__setattr__(self, "level_count", 0)

    @property
    def column(self) -> str:
        """The column header in files and frames."""
        return self.label or self.name

    @property
    def is_ordered(self) -> bool:
        return self.kind in (NUMBER, DATE)

    @property
    def recorded_unit(self) -> str:
        return "" if self.unit == UNRECORDED_UNIT else self.unit

    @property
    def levels(self) -> tuple[str, ...]:
        return self.categories[: self.level_count]

    @property
    def is_ordinal(self) -> bool:
        """Whether learners split it by order: it has three levels or more, and no other value."""
        return self.level_count == len(self.categories) > 2

    def encode(self, value: Constant) -> float:
        """Return the float code of `value`, or -1 for an unlisted category."""
        try:
            if self.kind == NUMBER:
                return float(value)
            if self.kind == DATE:
                return (datetime.fromisoformat(str(value)) - EPOCH).total_seconds()
        except ValueError:
            cause = f"{value} does not suit {self.column}, which is a {self.kind}"
            raise ModelError(cause, fix="correct the value, or declare the attribute") from None
        if not self._codes:
            self._codes.update({text: code for code, text in enumerate(self.categories)})
        return self._codes.get(format_category(value), -1)

    def decode(self, code: float) -> Constant:
        """Return the constant for `code`. A date becomes an ISO symbol, which sorts as text."""
        if self.kind == NUMBER:
            return normalize_number(code)
        if self.kind == DATE:
            seconds = min(max(float(code), MIN_DATE_SECONDS), MAX_DATE_OFFSET.total_seconds())
            return format_category(EPOCH + min(timedelta(seconds=seconds), MAX_DATE_OFFSET))
        return self.categories[int(code)]


def normalize_number(value: float) -> int | float:
    """Return `value` as an int if that is exact, or else as a float."""
    return int(value) if float(value).is_integer() and abs(value) < 2**53 else float(value)


def format_category(value: object) -> str:
    """Return the category text of a Python value.

    >>> [format_category(value) for value in ("01", 1, 1.0, 1.5, True)]
    ['01', '1', '1', '1.5', 'true']
    """
    if isinstance(value, bool):
        return str(value).lower()
    if type(value) is int:
        return format_integer(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(normalize_number(value) if isinstance(value, float) else value)


def make_attribute_names(columns: Iterable[str], reserved_names: Iterable[str] = ()) -> list[str]:
    """Return a distinct lower-case name for each header. A header that is valid has priority.

    >>> make_attribute_names(["Age", "age", "Größe (cm)", "2nd"])
    ['age_2', 'age', 'größe_cm', 'x2nd']
    """
    columns = list(columns)
    used_names = set(reserved_names) | RESERVED_NAMES
    base_names = [_normalize_header(column) for column in columns]
    names = [""] * len(columns)
    next_suffixes: dict[str, int] = {}
    for i in sorted(range(len(columns)), key=lambda i: base_names[i] != columns[i]):
        name, suffix = base_names[i], next_suffixes.get(base_names[i], 2)
        while name in used_names:
            name, suffix = f"{base_names[i]}_{suffix}", suffix + 1
        used_names.add(name)
        names[i], next_suffixes[base_names[i]] = name, suffix
    return names


def _normalize_header(column: str) -> str:
    base_name = re.sub(r"\W+", "_", column.lower()).strip("_")
    return base_name if base_name[:1].isalpha() and not base_name[0].isupper() else f"x{base_name}"
