"""Source text: convert offsets to spans, and find the comments around statements."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from symml.errors import LanguageError, LanguageErrors, Span
from symml.logic.clauses import NO_COMMENTS, Comments
from symml.logic.terms import Var

# The grammar's comments, quotes and 0'c, for skipping them in text that may not parse.
# An unclosed comment runs to the end, or each one would search the rest of the text again.
COMMENT = r"%[^\n]*|/\*[\s\S]*?(?:\*/|\Z)"
QUOTED = (
    r"""(?<![\w.])0'(?:[^'\\\n]|''|\\(?:x[0-9a-fA-F]+|[0-7]+)\\|\\.)"""
    r"""|(?<!\\)'(?:[^'\\\n]|\\(?:x[0-9a-fA-F]+|[0-7]+)\\|\\[\s\S])*+'"""
    r"""|(?<!\\)"(?:[^"\\\n]|\\(?:x[0-9a-fA-F]+|[0-7]+)\\|\\[\s\S])*+\""""
    r"""|(?:‘|(?<!\w)’)(?:[^‘’'\n]|['’](?=\w))*+[‘’']|[“”„][^“”"\n]*+[“”"]"""
)
_COMMENT_OR_NEWLINE = re.compile(rf"{COMMENT}|\n")


class SourceText:
    """The text of one file. `get_span` is fastest when called with roughly ascending offsets."""

    def __init__(self, text: str, file: str, first_line: int = 1) -> None:
        text = text.removeprefix("\ufeff")
        self.text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
        self.file = file
        # The line of the most recent span.
        self._line_number = first_line
        self._line_start = 0
        self._line_text = ""

    def get_span(self, offset: int, length: int = 1) -> Span:
        """Return the span of `length` characters at `offset`."""
        if not (
            self._line_text
            and self._line_start <= offset <= self._line_start + len(self._line_text)
        ):
            start = self.text.rfind("\n", 0, offset) + 1
            end = self.text.find("\n", offset)
            self._line_number += self.text.count("\n", self._line_start, start)
            self._line_number -= self.text.count("\n", start, self._line_start)
            self._line_start = start
            self._line_text = self.text[start : end if end >= 0 else None]
        return Span(
            self.file, self._line_number, offset - self._line_start + 1, length, self._line_text
        )

    def make_error(self, cause: str, offset: int, length: int = 1, fix: str = "") -> LanguageError:
        return LanguageError(cause, self.get_span(offset, length), fix)

    def scan(self, pattern: str, start: int = 0, end: int | None = None) -> Iterator[re.Match[str]]:
        """Return the matches of `pattern` that do not start inside a quote or a comment."""
        scanner = re.compile(rf"(?P<target>{pattern})|{QUOTED}|{COMMENT}")
        matches = scanner.finditer(self.text, start, len(self.text) if end is None else end)
        return (match for match in matches if match["target"] is not None)

    def find_inner_comments(
        self, start: int, end: int, part_offsets: Sequence[int]
    ) -> tuple[tuple[int, str], ...]:
        """Return (number of preceding `part_offsets`, text) for each comment in `start:end`."""
        matches = self.scan(COMMENT, start, end)
        return tuple(
            (bisect_right(part_offsets, match.start()), match[0].rstrip()) for match in matches
        )

    def has_comment(self, start: int, end: int) -> bool:
        """Return whether `start:end` may contain a comment. False positives are possible."""
        return self.text.find("%", start, end) >= 0 or self.text.find("/*", start, end) >= 0

    def find_surrounding_comments(
        self, extents: Sequence[tuple[int, int]], start: int, end: int
    ) -> tuple[list[Comments], tuple[str, ...]]:
        """Return the comments of each statement in `extents`, and the comments after the last."""
        starts = [start, *(extent[1] for extent in extents)]
        ends = [*(extent[0] for extent in extents), end]
        interval_comments = [
            self._read_comments_between(*bounds) for bounds in zip(starts, ends, strict=True)
        ]
        opening_comment, following_comments = interval_comments[0]
        if opening_comment:  # on the line of a block's opening brace
            interval_comments[0] = "", (opening_comment, *following_comments)
        comments = [
            Comments(leading, trailing) if leading or trailing else NO_COMMENTS
            for (_, leading), (trailing, _) in pairwise(interval_comments)
        ]
        return comments, interval_comments[-1][1]

    def _read_comments_between(self, start: int, end: int) -> tuple[str, tuple[str, ...]]:
        """Return the comments on the first line of `start:end`, and the later lines' comments."""
        interval_text = self.text[start:end]
        if start and interval_text in ("\n", "\n  "):
            return "", ()
        lines: list[list[str]] = [[]] if start else [[], []]
        for token in _COMMENT_OR_NEWLINE.findall(interval_text):
            if token == "\n":
                lines.append([])
            else:
                lines[-1].append(token.rstrip())
        following_lines = lines[1:] if lines[-1] else lines[1:-1]
        return " ".join(lines[0]), tuple(" ".join(line) for line in following_lines)


def raise_errors(errors: Sequence[LanguageError]) -> None:
    """Raise `errors` as one exception, unless it is empty."""
    if errors:
        raise errors[0] if len(errors) == 1 else LanguageErrors(errors)


def locate_variable(variable: Var, span: Span | None) -> Span | None:
    """Narrow `span` to `variable` if that occurs on the same line; otherwise return `span`."""
    if span is None:
        return None
    match = re.compile(rf"\b{re.escape(str(variable))}\b").search(span.text, span.column - 1)
    return replace(span, column=match.start() + 1, length=len(match[0])) if match else span
