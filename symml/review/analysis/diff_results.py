"""The result of `diff`, and its text."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from symml.logic.terms import Constant
from symml.review.analysis.diagnostic import ExampleRow
from symml.review.reports.natural_language import format_row

MAX_LISTED_ROWS = 10
MAX_LISTED_CHANGES = 30


@dataclass(frozen=True)
class StatementChange:
    """A rule or other statement that differs between two models.

    Attributes
    ----------
    kind : {"added", "removed", "changed", "renamed", "moved"}
        The type of change.
    old, new : str
        The statement's text in each model, or "" if that model does not have it.
    """

    kind: str
    old: str = ""
    new: str = ""

    def __str__(self) -> str:
        has_two_texts = self.old and self.new and self.old != self.new
        text = f"{self.old}\n{'to':>7}  {self.new}" if has_two_texts else self.old or self.new
        return f"{self.kind:<7}  {text}"


@dataclass(frozen=True)
class PredictionChange:
    """A pair of different predictions for the same input.

    Attributes
    ----------
    old, new : str or number
        The prediction of each model.
    old_rule, new_rule : str
        The name of the deciding rule in each model, or "" if the model has no rules.
    rows : list of int
        The 1-based numbers of the data rows that have this change.
    scores : (int, int) or None
        The old and the new score, in an example on which two scorecards differ.
    """

    old: Constant
    old_rule: str
    new: Constant
    new_rule: str
    rows: list[int] = field(default_factory=list)
    scores: tuple[int, int] | None = None

    def __str__(self) -> str:
        old, new = (f" by {rule}" if rule else "" for rule in (self.old_rule, self.new_rule))
        if self.scores:
            old, new = (f" at score {score}" for score in self.scores)
        return f"{self.old}{old} becomes {self.new}{new}"


@dataclass(frozen=True)
class ModelDiff:
    """The result of `diff`. `str` formats it as the command prints it.

    Attributes
    ----------
    changes : list of StatementChange
        The rules and other statements that differ.
    equivalent : bool or None
        Whether the models agree on every possible input, in their scores too if they are
        scorecards. None if neither could be proved.
    case : dict or None
        A row on which the predictions differ, as values by column header.
    outcome : PredictionChange or None
        The two predictions for `case`.
    rows : int
        The number of data rows that were compared, or 0 without data.
    flips : list of PredictionChange
        The data rows whose prediction changes, grouped by pair of rules, largest group first.
    measures : dict of str to (float, float)
        The old and new value of each measure on the labelled data.
    answer : str
        A description of an atom that only one of the programs proves, or "".
    has_text : bool
        False if a model has no statements to compare, such as a forest.
    """

    changes: list[StatementChange]
    equivalent: bool | None
    case: ExampleRow | None = None
    outcome: PredictionChange | None = None
    rows: int = 0
    flips: list[PredictionChange] = field(default_factory=list)
    measures: dict[str, tuple[float, float]] = field(default_factory=dict)
    answer: str = ""
    has_text: bool = True

    def __str__(self) -> str:
        summary = "No rule changed." if self.has_text else "There is no text to compare."
        parts = [list(map(str, self.changes)) or [summary], self._format_equivalence()]
        if self.rows:
            parts += [self._format_prediction_changes(), list(self._format_measures())]
        return "\n\n".join("\n".join(lines) for lines in parts if lines)

    def _format_equivalence(self) -> list[str]:
        if self.case is not None:
            return [f"The two differ. For example: {format_row(self.case)}", f"    {self.outcome}"]
        if self.answer:
            return [f"The two differ. For example: {self.answer}"]
        if self.equivalent:
            return ["The two are equivalent: there is no case on which their answers differ."]
        return [] if self.flips else ["Whether they ever differ cannot be proved here."]

    def _format_prediction_changes(self) -> list[str]:
        lines = [f"{sum(len(flip.rows) for flip in self.flips):,} of {self.rows:,} rows flip."]
        for flip in self.flips[:MAX_LISTED_CHANGES]:
            rows = ", ".join(map(str, flip.rows[:MAX_LISTED_ROWS]))
            if len(flip.rows) > MAX_LISTED_ROWS:
                rows += ", …"
            noun = "rows" if len(flip.rows) > 1 else "row"
            lines.append(f"{len(flip.rows):>7,}  {flip}: {noun} {rows}")
        if len(self.flips) > MAX_LISTED_CHANGES:
            lines.append("      …  --format csv lists them all")
        return lines

    def _format_measures(self) -> Iterator[str]:
        width = max(map(len, self.measures), default=0)
        if self.measures:
            yield f"{'':{width}}  {'old':>9}  {'new':>9}  {'change':>9}"
        for name, (old, new) in self.measures.items():
            yield f"{name:{width}}  {old:9.4f}  {new:9.4f}  {new - old:+9.4f}"
