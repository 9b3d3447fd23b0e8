"""Lay out statements as wrapped lines with their comments."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from symml.logic.clauses import Comments

MAX_LINE_WIDTH = 100
INDENT = "  "
COMMENTS_ONLY = re.compile(r"(?:/\*[\s\S]*?\*/ *)*+(?:%[^\n\r]*)?")


@dataclass(frozen=True, slots=True)
class WrappableLine:
    """A statement as `prefix + separator.join(parts) + suffix`. Lines break between `parts`."""

    prefix: str
    parts: Sequence[str] = ()
    separator: str = ", "
    suffix: str = ""

    def __str__(self) -> str:
        return self.prefix + self.separator.join(self.parts) + self.suffix


def format_comments(comments: Iterable[str], indent: str = "") -> list[str]:
    """Return the lines of `comments`. Plain text gets a `%` prefix, and "" is a blank line."""
    lines = []
    for text in comments:
        if COMMENTS_ONLY.fullmatch(text):
            lines.append(indent + text if text else "")
        else:
            parts = text.splitlines()
            lines += [indent + (part if part[:1] == "%" else f"% {part}".strip()) for part in parts]
    return lines


def attach_comments(lines: list[str], comments: Comments, indent: str = "") -> list[str]:
    """Return a statement's `lines` with its leading and trailing comments added."""
    trailing_comments = format_comments([comments.trailing] if comments.trailing else [])
    last_line = "  ".join([lines[-1], *trailing_comments[:1]])
    return [
        *format_comments(comments.leading, indent),
        *lines[:-1],
        last_line,
        *trailing_comments[1:],
    ]


def format_block(header: str, items: list[str], comments: Comments) -> list[str]:
    """Return the lines of `header { items }`, with the block's own comments."""
    inner_comments = format_comments(text for _, text in comments.inner)
    closing_comments = format_comments(comments.closing, INDENT)
    return attach_comments(
        [*inner_comments, f"{header} {{", *items, *closing_comments, "}"], comments
    )


def layout_statement(wrappable: WrappableLine, comments: Comments, indent: str = "") -> list[str]:
    """Return the lines of a statement, wrapped at `MAX_LINE_WIDTH`, with its comments."""
    if comments.inner and wrappable.parts:
        return attach_comments(
            _format_one_part_per_line(wrappable, comments, indent), comments, indent
        )
    line = indent + str(wrappable)
    lines = (
        [line]
        if len(line) <= MAX_LINE_WIDTH or not wrappable.parts
        else _wrap_line(wrappable, indent)
    )
    inner_comments = format_comments((text for _, text in comments.inner), indent)
    return attach_comments(inner_comments + lines, comments, indent)


def _split_at_breakpoints(wrappable: WrappableLine) -> list[str]:
    separator = wrappable.separator.rstrip()
    return [
        *(part + separator for part in wrappable.parts[:-1]),
        wrappable.parts[-1] + wrappable.suffix,
    ]


def _wrap_line(wrappable: WrappableLine, indent: str) -> list[str]:
    first, *rest = _split_at_breakpoints(wrappable)
    lines = [indent + wrappable.prefix + first]
    for segment in rest:
        if len(lines[-1]) + len(segment) < MAX_LINE_WIDTH:
            lines[-1] += " " + segment
        else:
            lines.append(indent + 2 * INDENT + segment)
    return lines


def _format_one_part_per_line(
    wrappable: WrappableLine, comments: Comments, indent: str
) -> list[str]:
    """Return one line per part, each followed by the comments that followed it in the source."""
    continuation_indent = indent + 2 * INDENT
    part_count = len(wrappable.parts)
    comments_after_part: list[list[str]] = [[] for _ in range(part_count + 1)]
    for part_index, text in comments.inner:
        comments_after_part[min(part_index, part_count)] += format_comments([text])
    segments = _split_at_breakpoints(wrappable)
    if comments_after_part[part_count]:
        segments[-1:] = wrappable.parts[-1], wrappable.suffix.lstrip()
        comments_after_part.append([])
    lines = []
    code_lines = [
        indent + wrappable.prefix.rstrip(),
        *(continuation_indent + segment for segment in segments),
    ]
    for code_line, texts in zip(code_lines, comments_after_part, strict=True):
        lines += [
            "  ".join([code_line, *texts[:1]]),
            *(continuation_indent + text for text in texts[1:]),
        ]
    return lines
