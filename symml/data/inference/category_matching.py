"""Matching cells to categories, and grouping the spellings of one category."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from symml.data.inference.number_parser import (
    AMBIGUOUS_MISSING_MARKERS,
    LITERAL_PREFIX,
    MISSING_MARKERS,
    normalize_name,
    normalize_text,
    parse_cell,
)
from symml.data.inference.raw_table import CellValue, RawTable
from symml.data.inference.schema_matching import NoteLogger, index_by_unique_key
from symml.logic.schema import NUMBER, format_category

SHORT_CATEGORY_WORDS = frozenset({"y", "n", "t", "f", "m", "no", "ok", "ja", "si", "sí"})


class CategoryMatcher:
    """Maps a cell to its category, given the `declared` categories.

    With `is_lenient`, text is normalized, may be a missing-value marker, and matches a declared
    category in any letter case. That applies to text files, and to any text under a schema, so
    that a file and a data frame read from it agree.
    """

    def __init__(
        self,
        declared: Sequence[str],
        raw_table: RawTable,
        missing_markers: set[str],
        log_once: NoteLogger,
        is_lenient: bool,
    ) -> None:
        self.declared = frozenset(declared)
        self.raw_table = raw_table
        self.log_once = log_once
        self.is_lenient = is_lenient
        # An ambiguous marker that was text in the training data is declared; any other is missing.
        self.missing_markers = MISSING_MARKERS | (
            AMBIGUOUS_MISSING_MARKERS if declared else missing_markers & AMBIGUOUS_MISSING_MARKERS
        )

    def __call__(self, cell: CellValue) -> str | None:
        if cell is None:
            return None
        text = cell if isinstance(cell, str) else format_category(cell)
        if text in self.raw_table.unquoted_missing_markers:
            return None
        if text in self.declared:
            return text
        if isinstance(cell, bool):
            return self._by_normalized_name.get(text, text)
        if not isinstance(cell, str):
            return self._by_numeric_value.get(cell, text)
        return self._match_free_text(text) if self.is_lenient else text

    def get_verbatim(self, cell: CellValue) -> str | None:
        """Return `cell` unchanged, for the column type `text`. Only an empty cell is missing."""
        if not isinstance(cell, str):
            return None if cell is None else format_category(cell)
        if self.raw_table.unquoted_missing_markers and cell.startswith(LITERAL_PREFIX):
            return cell[1:]
        return cell if cell or not self.is_lenient else None

    def _match_free_text(self, text: str) -> str | None:
        if self.raw_table.unquoted_missing_markers and text.startswith(LITERAL_PREFIX):
            return text[1:]
        text = normalize_text(text)
        if text in self.declared:
            return text
        if text in self.missing_markers:
            return None
        if not self.declared:
            return text
        key = normalize_name(re.sub(r"^(-?\d+)\.0+$", r"\1", text))
        categories = self._by_normalized_name
        category = categories.get(key) or categories.get(key.removesuffix("."))
        if category:
            self.log_once(f"{text!r} is read as {category!r}")
        return category or text

    @cached_property
    def _by_normalized_name(self) -> dict[str, str]:
        return index_by_unique_key(self.declared, normalize_name)

    @cached_property
    def _by_numeric_value(self) -> dict[object, str]:
        """The categories by numeric value, as a frame may hold codes such as 01 as numbers."""
        return index_by_unique_key(self.declared, _parse_unitless_number)


def group_spelling_variants(texts: Sequence[str | None], counts: Sequence[int]) -> list[list[str]]:
    """Group the `texts` that differ only in letter case or spacing, by descending `counts`.

    >>> group_spelling_variants(["YES", "no", "Yes", "yes"], [1, 9, 5, 1])
    [['Yes', 'yes', 'YES']]
    """
    keys = [text and " ".join(text.casefold().split()) for text in texts]
    if len(set(keys)) == len(keys):
        return []
    groups = defaultdict[str, Counter[str]](Counter)
    for key, text, count in zip(keys, texts, counts, strict=True):
        if key and text:
            groups[key][text] += count
    variant_groups = (group for _, group in sorted(groups.items()) if len(group) > 1)
    return [
        sorted(group, key=lambda variant: (group[variant], variant), reverse=True)
        for group in variant_groups
    ]


def is_case_significant(groups: list[list[str]], texts: Iterable[str | None]) -> bool:
    """Return whether `texts` are case-sensitive codes, such as the genotypes `AA` and `Aa`."""
    values = {text.casefold() for text in texts if text}
    if max(map(len, values)) <= 2 and not values <= SHORT_CATEGORY_WORDS:
        return True
    return any(sum(not _has_standard_case(text) for text in group) > 1 for group in groups)


def _has_standard_case(text: str) -> bool:
    return text in (text.lower(), text.upper(), text.title(), text.capitalize())


def find_confusable_categories(
    categories: Sequence[str], referenced: Collection[str]
) -> tuple[str, ...]:
    """Return the `categories` to declare so that none is read as missing or as a `referenced` one.

    The result is empty if no category can be confused.
    """
    keys = set(map(_compute_match_key, referenced))
    unreferenced = (category for category in categories if category not in referenced)
    confusable = {
        category
        for category in unreferenced
        if category in MISSING_MARKERS
        or category in AMBIGUOUS_MISSING_MARKERS
        or _compute_match_key(category) in keys
    }
    if not confusable:
        return ()
    return tuple(
        category for category in categories if category in confusable or category in referenced
    )


def _compute_match_key(text: str) -> str | float:
    number = _parse_unitless_number(text)
    return normalize_name(text).removesuffix(".") if number is None else number


def _parse_unitless_number(text: str) -> float | None:
    parsed_cell = parse_cell(text)
    return (
        parsed_cell.interpretations[0] if parsed_cell and parsed_cell[:2] == (NUMBER, "") else None
    )
