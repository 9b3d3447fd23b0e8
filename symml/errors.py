"""The exception hierarchy. An error has a cause and, optionally, a source location and a fix."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
lazy from difflib import get_close_matches

EXCERPT_WIDTH = 100
MAX_ERRORS_SHOWN = 20
SIMILARITY_CUTOFFS = 0.85, 0.6  # the first finds most typos, and rejects other names quickly
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_control_characters(text: str) -> str:
    r"""Return `text` with terminal control characters replaced by backslash escapes.

    >>> print(escape_control_characters("a\x1b[2J"))
    a\x1b[2J
    """
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


@dataclass(frozen=True, slots=True)
class Span:
    """A location in a source file. `line` and `column` are 1-based, and 0 means unknown."""

    file: str
    line: int = 0
    column: int = 0
    length: int = 1
    text: str = ""  # the whole source line

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line, self.column) if part)

    def format_excerpt(self) -> list[str]:
        """Return up to `EXCERPT_WIDTH` characters of the source line, and a line of carets."""
        if not self.text:
            return []
        start = max(0, min(self.column - EXCERPT_WIDTH // 2, len(self.text) - EXCERPT_WIDTH))
        visible_text = self.text[start : start + EXCERPT_WIDTH].replace("\t", " ")
        if not self.column:
            return [visible_text]
        indent = self.column - 1 - start
        return [
            visible_text,
            " " * indent + "^" * max(1, min(self.length, len(visible_text) - indent)),
        ]


class SymmlError(ValueError):
    """Base class of the errors that symml raises for invalid input, parameters or queries.

    Parameters
    ----------
    cause : str
        Description of what is wrong.
    span : Span, default=None
        File, line and column of the invalid input.
    fix : str, default=""
        Suggested correction.

    Attributes
    ----------
    cause : str
    span : Span or None
    fix : str
        The constructor arguments.

    Examples
    --------
    >>> print(SymmlError("unknown column agee", Span("people.csv", 1), fix="did you mean age?"))
    people.csv:1: unknown column agee
        fix: did you mean age?
    """

    def __init__(self, cause: str, span: Span | None = None, fix: str = "") -> None:
        super().__init__(cause, span, fix)
        self.cause, self.span, self.fix = cause, span, fix

    def __str__(self) -> str:
        first_line = f"{self.span}: {self.cause}" if self.span else self.cause
        details = self.span.format_excerpt() if self.span else []
        if self.fix:
            details.append(f"fix: {self.fix}")
        return escape_control_characters("\n    ".join([first_line, *details]))


class LanguageError(SymmlError):
    """Source text has a syntax error or fails a semantic check."""


class DataError(SymmlError):
    """A data file, frame or array cannot be used."""


class QueryError(SymmlError):
    """A query is invalid or cannot be evaluated."""


class ModelError(SymmlError):
    """A model or a hyperparameter is invalid, or does not support the requested operation."""


class LimitError(SymmlError):
    """A stated limit on size, depth or time was reached."""


class MissingColumnsError(DataError):
    """A table lacks required columns. `headers` names them."""

    headers: Sequence[str] = ()


class UndefinedPredicateError(QueryError):
    """A goal calls a predicate that has no definition. `name` is that predicate's name."""

    name: str = ""


class LanguageErrors(LanguageError):
    """Several errors found in one pass. `cause`, `span` and `fix` are copied from the first."""

    def __init__(self, errors: Sequence[SymmlError]) -> None:
        super().__init__(errors[0].cause, errors[0].span, errors[0].fix)
        self.errors = tuple(errors)
        self.args = (self.errors,)

    def __str__(self) -> str:
        messages = [str(error) for error in self.errors[:MAX_ERRORS_SHOWN]]
        omitted_count = len(self.errors) - len(messages)
        if omitted_count:
            messages.append(f"and {omitted_count} more")
        return "\n".join(messages)


def find_closest_name(name: str, candidates: Iterable[str]) -> str | None:
    """Return the candidate most similar to `name`, ignoring case, or None if none is similar."""
    candidates_by_folded_name = {candidate.casefold(): candidate for candidate in candidates}
    for cutoff in SIMILARITY_CUTOFFS:
        if matches := get_close_matches(name.casefold(), candidates_by_folded_name, 1, cutoff):
            return candidates_by_folded_name[matches[0]]
    return None


def suggest_name(name: str, candidates: Iterable[str]) -> str:
    """Return a fix that suggests the candidate most similar to `name`, or "" if there is none.

    >>> suggest_name("ancester", ["parent", "ancestor"])
    'did you mean ancestor?'
    """
    closest_name = find_closest_name(name, candidates)
    return f"did you mean {closest_name}?" if closest_name else ""
