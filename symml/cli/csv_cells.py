"""CSV cell formatting, with quoting and escaping of spreadsheet formulas."""

import re

import polars as pl

from symml.data.inference.number_parser import LITERAL_PREFIX, parse_cell
from symml.review.escaping import escape_spreadsheet_cell

_PHONE_NUMBER = re.compile(r"\s*\+[\d ()./-]+")


def format_csv_cells(series: pl.Series, separator: str = ",") -> pl.Series:
    """Return `series` as CSV cells. A cell with `LITERAL_PREFIX` is quoted, so it stays text."""
    texts = series.cast(pl.String).fill_null("")
    special_characters = rf'",\t\r\n{separator}{LITERAL_PREFIX}'
    if (
        series.dtype != pl.String
        or not texts.str.join("").str.contains(f"[-+=@{special_characters}]").any()
    ):
        return texts
    signed = texts.filter(texts.str.contains(r"^\s*[-+=@]"))
    signed = signed.filter(signed.cast(pl.Float64, strict=False).is_finite().not_().fill_null(True))
    formulas = [
        text for text in signed.unique() if not (parse_cell(text) or _PHONE_NUMBER.fullmatch(text))
    ]
    if formulas:
        texts = texts.replace(formulas, list(map(escape_spreadsheet_cell, formulas)))
    unprefixed = texts.str.strip_prefix(LITERAL_PREFIX)
    quoted = '"' + unprefixed.str.replace_all('"', '""', literal=True) + '"'
    if separator == ";":
        special_characters = special_characters.replace(",", "")
    return quoted.zip_with(texts.str.contains(f"[{special_characters}]"), texts).alias(series.name)
