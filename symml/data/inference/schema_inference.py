"""Inferring a schema from the cells of a raw table."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symml.data.inference.cell_decoder import CellDecoder
from symml.data.inference.column_types import (
    ColumnProfile,
    check_padded_numbers,
    format_type_option,
    has_codes,
    is_text_sample,
)
from symml.data.inference.number_parser import is_missing_cell
from symml.data.inference.raw_table import RawTable
from symml.data.inference.schema_matching import index_headers, resolve_types
from symml.logic.schema import CATEGORY, NUMBER, Attribute, make_attribute_names

MAX_EXACT_INTEGER = 2**53
_INTEGER = re.compile(r"\s*-?\d+\s*")


def infer_attributes(
    decoder: CellDecoder, raw_table: RawTable
) -> tuple[list[Attribute], Sequence[ColumnProfile | None]]:
    """Return an attribute and a profile for each column of `raw_table`."""
    column_indices = index_headers(raw_table, decoder.log_once)
    types = resolve_types(raw_table, column_indices, decoder.log_once)
    profiles = [
        decoder.profile_typed_column(raw_table, header, j, types[j])
        if j in types
        else _infer_column_profile(decoder, raw_table, header, j)
        for header, j in column_indices.items()
    ]
    for j, profile in zip(column_indices.values(), profiles, strict=True):
        if profile.kind == NUMBER and j in raw_table.units:
            profile.convert_unit(raw_table.units[j], raw_table.units[j])
    attributes = build_attributes({profile.header: profile.kind for profile in profiles})
    return list(map(_complete_attribute, attributes, profiles, strict=True)), profiles


def _infer_column_profile(
    decoder: CellDecoder, raw_table: RawTable, header: str, j: int
) -> ColumnProfile:
    """Return the profile of column `j`, with the declared kind or one inferred from its cells."""
    column = raw_table.read_column(j, "")
    if column.kind:
        profile = decoder.profile_column(header, column, column.kind)
    elif is_text_sample(column.cells_or_sample):
        return ColumnProfile(header, column)
    elif has_codes(column.cells_or_sample):
        if raw_table.file:
            check_padded_numbers(raw_table, header, column)
        return ColumnProfile(header, column)
    else:
        profile = ColumnProfile.from_column(header, column, "")
        if profile.is_text(is_from_file=bool(raw_table.file)):
            _log_mostly_numeric_categories(decoder, profile)
            return ColumnProfile(header, column)
        decoder.record_conventions(profile)
    return _find_long_integers(decoder, raw_table, j, profile) or profile


def _log_mostly_numeric_categories(decoder: CellDecoder, profile: ColumnProfile) -> None:
    """Log a note if most rows of a column that is read as categories are numbers or dates."""
    if not any(profile.parsed_cells):
        return
    valid_count, invalid_count = profile.count_valid_and_invalid_rows()
    if valid_count > invalid_count:
        example = profile.column.cells_or_sample[profile.invalid_indices[0]]
        decoder.log_once(
            f"{profile.header} is read as categories, because of values such as {example!r}"
        )


def _find_long_integers(
    decoder: CellDecoder, raw_table: RawTable, j: int, profile: ColumnProfile
) -> ColumnProfile | None:
    """Return column `j` as categories if float64 would round one of its integers, else None."""
    column = profile.column
    if profile.kind != NUMBER or not raw_table.row_count:
        return None
    if column.cells is None:
        extremes = [float(reducer.reduce(column.values)) for reducer in (np.fmin, np.fmax)]
    else:
        extremes = [parsed.interpretations[0] or 0 for parsed in profile.parsed_cells if parsed]
    if max(map(abs, extremes), default=0) < MAX_EXACT_INTEGER:
        return None
    text_column = raw_table.get_column(j, CATEGORY)
    cells = [str(cell) for cell in text_column.factorize_cells()[0] if not is_missing_cell(cell)]
    is_declared = raw_table.is_text_format and text_column.kind == NUMBER
    if is_declared or not all(map(_INTEGER.fullmatch, cells)):
        return None
    option = format_type_option(profile.header, NUMBER)
    decoder.log_once(
        f"{profile.header} is read as categories, to keep all digits; {option} rounds them"
    )
    return ColumnProfile(
        profile.header,
        text_column if text_column.cells is None else replace(text_column, kind=CATEGORY),
    )


def _complete_attribute(attribute: Attribute, profile: ColumnProfile) -> Attribute:
    """Return the attribute with the categories, order and unit that its column states."""
    categories = profile.column.categories
    unit = profile.unit if profile.kind == NUMBER else ""
    level_count = len(categories) if profile.column.is_ordinal else 0
    return replace(attribute, categories=categories, unit=unit, level_count=level_count)


def build_attributes(kinds: dict[str, str]) -> list[Attribute]:
    """Return an attribute for each item of `kinds`, which maps a header to its kind."""
    names = zip(make_attribute_names(kinds), kinds, strict=True)
    return [
        Attribute(name, kinds[header], label="" if name == header else header)
        for name, header in names
    ]
