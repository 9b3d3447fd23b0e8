"""Report sections, table cell types, and the HTML template environment."""

from collections.abc import Sequence
from dataclasses import dataclass
lazy from decimal import Decimal

lazy from jinja2 import Environment, PackageLoader, StrictUndefined

MIN_PLAIN_NUMBER, MAX_PLAIN_NUMBER = 1e-9, 1e16

type TemplateContext = dict[str, object]
"""Values for a template: text, numbers, table cells, and lists and dicts of these."""


class Percentage(float):
    """A fraction that is shown as a percentage."""


class ConditionList(tuple[str, ...]):
    """The conditions of a conjunction, which HTML shows on separate lines."""

    def __str__(self) -> str:
        return " and ".join(self) or "always"


@dataclass(frozen=True)
class ReportSection:
    """A titled table with an explanatory `text`. None in `rows` is an empty cell.

    `plots` are SVG documents, which only HTML shows.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    text: str = ""
    plots: Sequence[str] = ()

    def find_numeric_columns(self) -> list[bool]:
        """Return, for each column, whether all its non-empty cells are numbers."""
        columns = ([row[j] for row in self.rows] for j in range(len(self.header)))
        return [all(isinstance(cell, int | float | None) for cell in column) for column in columns]


def format_cell(cell: object) -> str:
    """Return the display text of `cell`. None and NaN are empty.

    >>> [format_cell(cell) for cell in (Percentage(0.5), 1200, 0.123456, None)]
    ['50.0%', '1,200', '0.1235', '']
    """
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, Percentage):
        return f"{cell:.1%}"
    if isinstance(cell, float):
        return format_number(cell)
    return f"{cell:,}" if type(cell) is int else str(cell)


def format_number(value: float, digit_count: int | None = 4) -> str:
    """Return `value` with all its integer digits, and no exponent unless it is extreme.

    Decimals are rounded to `digit_count` significant digits. None keeps the exact value.

    >>> [format_number(value) for value in (37780.4, 0.00001234567, 1e-30)]
    ['37,780', '0.00001235', '1e-30']
    """
    text = repr(float(value)) if digit_count is None else f"{value:.{digit_count}g}"
    if value and not MIN_PLAIN_NUMBER <= abs(value) < MAX_PLAIN_NUMBER:
        return text
    if digit_count and abs(value) >= 10 ** (digit_count - 1):
        return f"{value:,.0f}"
    return f"{Decimal(text).normalize():,f}"


def create_template_environment() -> Environment:
    """Return a Jinja environment for `templates/`, with autoescaping enabled."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["format_cell"] = format_cell
    environment.tests["conditions"] = lambda cell: isinstance(cell, ConditionList)
    environment.tests["percentage"] = lambda cell: isinstance(cell, Percentage) and cell == cell
    return environment
