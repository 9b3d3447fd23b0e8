"""Converting a raw table to exact Python values, for facts and databases."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
lazy import polars as pl

from symml.data.inference.cell_decoder import CellDecoder, is_free_text
from symml.data.inference.column_types import ColumnProfile, is_text_sample
from symml.data.inference.number_parser import ALL_MISSING_MARKERS, parse_cell
from symml.data.inference.raw_table import CellValue, RawTable, SourceColumn
from symml.data.inference.schema_matching import index_headers, resolve_types
from symml.logic.schema import CATEGORY, DATE, NUMBER, Attribute

_DECIMAL_LITERAL = re.compile(r"-?(?:0|[1-9][0-9]*)(?:[.,][0-9]+)?")
_PLAIN_TOKEN = r"^(?:[0-9][[:graph:]]*)?[[:alpha:]][[:graph:]]*$"
MIN_TOKEN_COUNT = 1000  # fewer are decoded as quickly one by one


def extract_exact_values(raw_table: RawTable, log_spellings: bool) -> dict[str, list[CellValue]]:
    """Return the columns as Python values, by header. One may mix numbers, dates and text."""
    return {
        header: np.array(column.cells, object)[column.values].tolist()
        for header, column in iter_exact_columns(raw_table, log_spellings)
    }


def iter_exact_columns(
    raw_table: RawTable, log_spellings: bool, allow_bulk: bool = False
) -> Iterator[tuple[str, SourceColumn]]:
    """Yield each header and its column, whose `cells` are Python values.

    With `allow_bulk`, numbers and dates that were parsed in bulk remain an array, without `cells`,
    and a column of many tokens that need no decoding, such as keys, has the kind `CATEGORY`.
    """
    decoder = CellDecoder(raw_table.file)
    column_indices = index_headers(raw_table, decoder.log_once)
    types = resolve_types(raw_table, column_indices, decoder.log_once)
    profiles = [
        decoder.profile_typed_column(raw_table, header, j, types[j], is_exact=True)
        if j in types
        else _profile_column(decoder, header, _read_exact_column(raw_table, j, allow_bulk))
        for header, j in column_indices.items()
    ]
    for j, profile in zip(column_indices.values(), profiles, strict=True):
        column = profile.column
        is_bulk = column.cells is None and not _has_large_numbers(column)
        if allow_bulk and j not in types and profile.kind == CATEGORY and _has_plain_tokens(column):
            column = replace(column, kind=CATEGORY)
        elif not (allow_bulk and is_bulk and profile.kind == column.kind != CATEGORY):
            column = _extract_column(decoder, raw_table, profile, log_spellings, j not in types)
        yield profile.header, column


def _has_plain_tokens(column: SourceColumn) -> bool:
    """Return whether `column` has many cells, all ASCII words or codes but for a final None."""
    cells = column.cells
    if cells is None or len(cells) < MIN_TOKEN_COUNT or not is_text_sample(cells):
        return False
    try:
        texts = pl.Series(cells, dtype=pl.String)
    except TypeError, ValueError:  # a cell is not text
        return False
    is_plain = texts.str.contains(_PLAIN_TOKEN) & ~texts.is_in([*ALL_MISSING_MARKERS])
    return bool(is_plain.all()) and not texts.head(-1).has_nulls()


def _profile_column(decoder: CellDecoder, header: str, column: SourceColumn) -> ColumnProfile:
    """Profile `column`. Text with many distinct values, such as keys, is judged by a sample."""
    if column.cells is not None and is_text_sample(column.cells):
        return ColumnProfile(header, column)
    return decoder.profile_mixed_column(header, column)


def _extract_column(
    decoder: CellDecoder,
    raw_table: RawTable,
    profile: ColumnProfile,
    log_spellings: bool,
    is_mixed: bool,
) -> SourceColumn:
    """Return the decoded column. With `is_mixed`, an invalid cell is text, not an error."""
    cells, cell_indices = profile.column.factorize_cells()
    values: Sequence[CellValue] = cells
    if profile.kind == CATEGORY and (profile.column.cells is not None or not is_mixed):
        values = texts = decoder.decode_categories(
            raw_table, profile, cells, profile.column.categories
        )
        if is_free_text(raw_table, profile):
            decoder.log_suspicious_categories(profile.header, texts)
            if log_spellings:
                decoder.unify_spellings(profile, texts, should_merge=False)  # they may be keys
        if is_mixed and profile.column.kind != CATEGORY:
            values = _parse_decimals(decoder, raw_table, texts)
    elif profile.column.cells is not None:
        values = _decode_ordered_cells(decoder, raw_table, profile, is_mixed)
    return SourceColumn(cell_indices, values)


def _decode_ordered_cells(
    decoder: CellDecoder, raw_table: RawTable, profile: ColumnProfile, is_mixed: bool
) -> list[CellValue]:
    """Return the number or ISO date of each distinct cell and, with `is_mixed`, any other text."""
    invalid_indices = profile.invalid_indices if is_mixed else []
    codes = decoder.decode_ordered(
        raw_table, replace(profile, invalid_indices=[]) if invalid_indices else profile
    )
    values: list[CellValue] = list(codes)
    if profile.kind == DATE:
        values = [None if code is None else Attribute("", DATE).decode(code) for code in codes]
    texts = decoder.decode_categories(
        raw_table, profile, [profile.column.cells_or_sample[i] for i in invalid_indices], ()
    )
    for i, value in zip(invalid_indices, _parse_decimals(decoder, raw_table, texts), strict=True):
        values[i] = value
    return values


def _parse_decimals(
    decoder: CellDecoder, raw_table: RawTable, texts: list[str | None]
) -> list[CellValue]:
    """Return `texts` with each plain decimal parsed, regardless of the rest of its column."""
    decimal_mark = decoder.get_convention(
        raw_table, ColumnProfile("", SourceColumn(np.empty(0)), NUMBER)
    )

    def parse_decimal(text: str) -> CellValue:
        parsed_cell = parse_cell(text)
        interpretations = parsed_cell.interpretations if parsed_cell else (None, None)
        if decimal_mark is not None and interpretations[decimal_mark] is not None:
            return interpretations[decimal_mark]
        numbers = set(interpretations) - {None}
        return numbers.pop() if len(numbers) == 1 else text

    return [
        parse_decimal(text) if text and _DECIMAL_LITERAL.fullmatch(text) else text for text in texts
    ]


def _has_large_numbers(column: SourceColumn) -> bool:
    """Return whether a column without `cells` has a value that a float may not hold exactly."""
    return bool((np.abs(column.values) >= np.float64(2**53)).any())


def _read_exact_column(raw_table: RawTable, j: int, allow_floats: bool) -> SourceColumn:
    """Return column `j`, as text if parsing it in bulk may have lost precision."""
    column = raw_table.read_column(j, "")
    if column.cells is not None or not raw_table.is_text_format or column.kind != NUMBER:
        return column
    if allow_floats and not _has_large_numbers(column):
        return column
    if np.all((np.abs(column.values) < 2**53) & (column.values == np.round(column.values))):
        return replace(column, values=column.values.astype(np.int64))
    return raw_table.get_column(j, CATEGORY)
