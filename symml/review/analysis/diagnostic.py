"""The result type of `check`."""

from dataclasses import dataclass

from symml.errors import Span
from symml.logic.terms import Constant
from symml.review.reports.natural_language import format_row

WARNING, NOTE = "warning", "note"
type ExampleRow = dict[str, Constant | None]
"""Values by column header. None is a missing value."""


@dataclass(frozen=True)
class Diagnostic:
    """One problem that `check` found. `str` formats it as the command prints it.

    Attributes
    ----------
    kind : str
        The name of the check, such as "shadowed" or "drift". docs/review.md lists all kinds.
    level : {"warning", "note"}
        A warning is a likely mistake. A note is informational, and common in correct models.
    message : str
        A description of the problem.
    span : Span or None
        The file and line of the statement, if known.
    rule : str
        The name of the rule, or "" if the problem is not in one rule.
    example : dict or None
        A row that shows the problem, as values by column header. None is a missing value.
    """

    kind: str
    level: str
    message: str
    span: Span | None = None
    rule: str = ""
    example: ExampleRow | None = None

    def __str__(self) -> str:
        location = f"{self.span.file}:{self.span.line}: " if self.span else ""
        example = "" if self.example is None else f"\n    for example: {format_row(self.example)}"
        return f"{location}{self.level}: {self.message} [{self.kind}]{example}"
