"""Distinguishing quoted text `"NA"` from the missing value `NA`, as R and PostgreSQL write them.

Neither the csv module nor polars reports which cells were quoted. So before a block is split, each
quoted missing-value marker is prefixed with `LITERAL_PREFIX`.
"""

import re
from dataclasses import dataclass

lazy import polars as pl

from symml.data.inference.number_parser import (
    ALL_MISSING_MARKERS,
    LITERAL_PREFIX,
    is_missing_cell,
    parse_cell,
)

SAMPLE_SIZE = 2**12
MIN_POLARS_SIZE = 2**20
_MISSING_MARKER_PATTERN = "|".join(
    re.sub(r"[.?\\]", r"\\\g<0>", word) for word in sorted(ALL_MISSING_MARKERS - {""})
)


@dataclass
class QuoteStyle:
    """The quoting convention of one delimited file, as inferred from the blocks read so far."""

    separator: str
    is_selective: bool = False  # some cells are unquoted, so quotes carry information
    unquoted_missing_markers: frozenset[str] = frozenset()  # always missing when unquoted
    is_fully_quoted: bool = False  # numbers are quoted too, so quotes say nothing of a cell's type

    @classmethod
    def from_text(cls, text: str, separator: str) -> QuoteStyle:
        """Infer the style from the first rows of `text`, which starts below the header."""
        sample = text if len(text) <= SAMPLE_SIZE else text[: text.rfind("\n", 0, SAMPLE_SIZE) + 1]
        if '"' not in sample:
            return cls(separator, is_selective=True)
        parts = sample.split('"')
        unquoted_cells = set(
            map(str.strip, re.split(f"[{re.escape(separator)}\n]", "\n".join(parts[::2])))
        )
        number_count = sum(part.lstrip("-")[:1].isdecimal() for part in parts[1::2])
        if not any(unquoted_cells):  # R quotes one number in each row, which is its name
            return cls(separator, is_fully_quoted=number_count > sample.count("\n") + 1)
        has_redundant_quotes = any(part and separator not in part for part in parts[1::2])
        is_text_quoted = has_redundant_quotes and all(map(_is_not_text, unquoted_cells))
        return cls(separator, True, ALL_MISSING_MARKERS if is_text_quoted else frozenset())

    def mark_literals(self, text: str) -> str:
        """Return `text` with `LITERAL_PREFIX` inside each quoted missing-value marker."""
        if self.is_fully_quoted or '"' not in text:
            return text
        boundary = f"[{re.escape(self.separator)}\r\n]"
        if not self.is_selective and _contains_missing_marker(text, boundary):
            self.is_selective, self.unquoted_missing_markers = True, ALL_MISSING_MARKERS
        if not self.is_selective or not _contains_missing_marker(text, '"'):
            return text

        def add_prefix(match: re.Match[str]) -> str:
            self.unquoted_missing_markers |= {match[1]}
            return f'"{LITERAL_PREFIX}{match[1]}"'

        non_boundary = f"[^{re.escape(self.separator)} \r\n]"
        return re.sub(
            f'"(?<!{non_boundary}")({_MISSING_MARKER_PATTERN})"(?!{non_boundary})', add_prefix, text
        )


def _is_not_text(cell: str) -> bool:
    return (
        is_missing_cell(cell) or cell.lower() in ("true", "false") or parse_cell(cell) is not None
    )


def _contains_missing_marker(text: str, boundary: str) -> bool:
    """Return whether `text` has a missing-value marker between two matches of `boundary`."""
    if len(text) < MIN_POLARS_SIZE:
        pattern = f"{boundary}(?:{_MISSING_MARKER_PATTERN}){boundary}"
        return re.search(pattern, f"\n{text}\n") is not None
    # Boundaries are frequent, so a pattern that starts with a marker rejects most texts sooner.
    series = pl.Series([text if text.endswith(("\n", '"')) else text + "\n"])
    marker_pattern = f"(?:{_MISSING_MARKER_PATTERN}){boundary}"
    patterns = marker_pattern, f"(?:^|{boundary}){marker_pattern}"
    return all(series.str.contains(pattern.replace("\\\t", "\t"))[0] for pattern in patterns)
