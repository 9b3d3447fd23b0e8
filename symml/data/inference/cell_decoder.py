"""Decoding cells with the number and date conventions inferred from their source."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from symml.data.inference.category_matching import (
    CategoryMatcher,
    group_spelling_variants,
    is_case_significant,
)
from symml.data.inference.column_types import ColumnProfile, has_codes
from symml.data.inference.date_parser import is_incomplete_date
from symml.data.inference.number_parser import is_missing_cell, normalize_text
from symml.data.inference.raw_table import CellValue, RawTable, SourceColumn
from symml.data.inference.units import TIME_UNITS
from symml.logic.schema import BOOLEAN, CATEGORY, DATE, NUMBER
from symml.progress import log_note
from symml.read_options import TEXT

MAX_NOTES = 20
_SUBTOTAL = re.compile(r"(grand |sub-? ?)total", re.IGNORECASE)


class CellDecoder:
    """Decodes the columns of one source, and records its conventions across columns and batches.

    The conventions are the decimal mark, the order of day and month, and the missing-value markers.
    """

    def __init__(self, file: str = "") -> None:
        self.file = file
        self.has_schema = False
        self.missing_markers: set[str] = set()  # those found in numeric and date columns
        # For each kind and header, the index to use in `ParsedCell.interpretations`.
        self.conventions: dict[str, dict[str, int]] = {NUMBER: {}, DATE: {}}
        self.logged_messages: set[str] = set()

    def log_once(self, message: str) -> None:
        """Log `message` unless it was already logged, or `MAX_NOTES` messages were."""
        if message not in self.logged_messages and len(self.logged_messages) < MAX_NOTES:
            self.logged_messages.add(message)
            log_note(f"{self.file}: {message}" if self.file else message)

    def profile_column(self, header: str, column: SourceColumn, kind: str) -> ColumnProfile:
        """Return the profile of `column`, parsed as `kind`."""
        if kind in (CATEGORY, BOOLEAN):
            return ColumnProfile(header, column)
        if column.cells is None and column.kind != kind and not np.isnan(column.values).all():
            cells, cell_indices = column.factorize_cells()
            column = SourceColumn(cell_indices, cells)
        return self.record_conventions(ColumnProfile.from_column(header, column, kind))

    def profile_typed_column(
        self, raw_table: RawTable, header: str, j: int, column_type: str, is_exact: bool = False
    ) -> ColumnProfile:
        """Return the profile of column `j`, parsed as the `column_type` from `types=`."""
        kind = CATEGORY if column_type == TEXT else column_type
        column = raw_table.read_column(j, CATEGORY if is_exact else kind)
        if column.kind != kind:
            column = replace(column, categories=())
        profile = self.profile_column(header, column, kind)
        profile.is_verbatim = column_type == TEXT
        return profile

    def profile_mixed_column(self, header: str, column: SourceColumn) -> ColumnProfile:
        """Profile `column` for facts: unparsable cells and durations (`36 months`) stay text."""
        if column.kind == CATEGORY:
            return ColumnProfile(header, column)
        profile = ColumnProfile.from_column(header, column, column.kind)
        if column.cells is None:
            return self.record_conventions(profile)
        if has_codes(column.cells):
            cell_pairs = zip(column.cells, profile.parsed_cells, strict=True)
            profile.set_parsed_cells(
                [None if has_codes([cell]) else parsed for cell, parsed in cell_pairs]
            )
        parsed_count = sum(map(bool, profile.parsed_cells))
        if profile.unit in TIME_UNITS or parsed_count < max(1, len(profile.invalid_indices)):
            return ColumnProfile(header, column)
        return self.record_conventions(profile)

    def record_conventions(self, profile: ColumnProfile) -> ColumnProfile:
        """Record the missing-value markers and the majority convention of `profile`; return it."""
        cell_pairs = zip(profile.column.cells_or_sample, profile.parsed_cells, strict=True)
        self.missing_markers.update(
            normalize_text(cell)
            for cell, parsed in cell_pairs
            if not parsed and isinstance(cell, str) and is_missing_cell(cell)
        )
        if profile.unit and profile.kind == NUMBER and not self.has_schema:
            self.log_once(f"{profile.header} is read as numbers, in {profile.unit}")
        if convention_counts := Counter(
            int(parsed.interpretations[0] is None)
            for parsed in profile.parsed_cells
            if parsed and None in parsed.interpretations
        ):
            self.conventions[profile.kind].setdefault(
                profile.header, convention_counts.most_common(1)[0][0]
            )
        return profile

    def get_convention(self, raw_table: RawTable, profile: ColumnProfile) -> int | None:
        """Return the index to use in `ParsedCell.interpretations`, or None if it is unknown."""
        conventions = self.conventions[profile.kind]
        if profile.header in conventions:
            return conventions[profile.header]
        if profile.kind == NUMBER and raw_table.decimal_mark is not None:
            return raw_table.decimal_mark
        if len(distinct_conventions := set(conventions.values())) == 1:
            return distinct_conventions.pop()
        return raw_table.default_decimal_mark if profile.kind == NUMBER else None

    def decode_ordered(self, raw_table: RawTable, profile: ColumnProfile) -> list[float | None]:
        """Return the number, or the date in epoch seconds, of each distinct cell of `profile`."""
        convention = self.get_convention(raw_table, profile)
        values = [
            parsed and parsed.interpretations[convention or 0] for parsed in profile.parsed_cells
        ]
        ambiguous_indices = [
            i
            for i, parsed in enumerate(profile.parsed_cells)
            if parsed
            and parsed.interpretations[0] != parsed.interpretations[1]
            and (convention is None or values[i] is None)
        ]
        if not profile.is_lenient and profile.invalid_indices:
            raise profile.build_invalid_cell_error(raw_table, self.has_schema)
        if not profile.is_lenient and profile.kind == DATE:
            profile.check_centuries(raw_table)
        if not profile.is_lenient and ambiguous_indices:
            raise profile.build_ambiguity_error(raw_table, ambiguous_indices, convention)
        if convention is not None and any(
            parsed and parsed.interpretations[0] != parsed.interpretations[1]
            for parsed in profile.parsed_cells
        ):
            # Later batches must use the same convention.
            self.conventions[profile.kind][profile.header] = convention
        for i in ambiguous_indices:
            values[i] = None
        return values

    def decode_categories(
        self,
        raw_table: RawTable,
        profile: ColumnProfile,
        cells: Sequence[CellValue],
        declared: Sequence[str],
    ) -> list[str | None]:
        """Return the category of each of `cells`, or None for a missing value."""
        missing_markers = self.missing_markers - {"-"} if "+" in cells else self.missing_markers
        is_unquoted_text = raw_table.is_text_format and not profile.column.is_literal
        is_lenient = is_unquoted_text or (self.has_schema and not profile.is_verbatim)
        matcher = CategoryMatcher(declared, raw_table, missing_markers, self.log_once, is_lenient)
        return list(map(matcher.get_verbatim if profile.is_verbatim else matcher, cells))

    def log_suspicious_categories(self, header: str, texts: list[str | None]) -> None:
        """Log a note if the categories `texts` look like subtotal labels or incomplete dates."""
        if subtotal_label := next(filter(_SUBTOTAL.match, filter(None, texts)), None):
            self.log_once(
                f"rows whose {header} is {subtotal_label!r} are read as data; delete them if not"
            )
        sample = [text for text in texts[:20] if text]
        if sample and all(map(is_incomplete_date, sample)):
            message = f"{sample[0]!r} is not a certain date, so {header} is read as categories"
            self.log_once(f"{message}; to have them in order, write them as 2024-01-31")

    def unify_spellings(
        self, profile: ColumnProfile, texts: list[str | None], should_merge: bool
    ) -> list[str | None]:
        """Return `texts`, in their most frequent spellings if `should_merge` and case is noise."""
        header, codes = profile.header, profile.column.values
        groups = group_spelling_variants(texts, np.bincount(codes, minlength=len(texts)).tolist())
        if groups and (not should_merge or is_case_significant(groups, texts)):
            first, second, *_ = groups[0]
            self.log_once(f"{header} has both {first!r} and {second!r}, which are kept apart")
            return texts
        replacements = {
            variant: canonical for canonical, *variants in groups for variant in variants
        }
        for variant, canonical in islice(replacements.items(), 3):
            self.log_once(f"in {header}, {variant!r} is read as {canonical!r}")
        return [text and replacements.get(text, text) for text in texts] if replacements else texts


def is_free_text(raw_table: RawTable, profile: ColumnProfile) -> bool:
    """Return whether the column comes from a text file and has no declared type."""
    return raw_table.is_text_format and not profile.column.kind and not profile.is_verbatim
