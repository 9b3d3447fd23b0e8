"""Profiling a column: its kind and unit, the parsed value of each cell, and its invalid cells."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from symml.data.inference.number_parser import (
    AMBIGUOUS_MISSING_MARKERS,
    DIGIT_CODE,
    UNKNOWN_CENTURY,
    ParsedCell,
    is_missing_cell,
    normalize_text,
    parse_cell,
)
from symml.data.inference.raw_table import CellValue, RawTable, SourceColumn
from symml.data.inference.units import PERCENT, get_conversion_factor, scale_number
from symml.data.table import IDENTIFIER_HEADER
from symml.errors import DataError
from symml.logic.schema import CATEGORY, DATE, NUMBER, Attribute

_INFINITY = re.compile(r"\s*[-+]?inf(inity)?\s*", re.IGNORECASE)
_ZERO_PADDED = re.compile(r"\s*0[0-9]+\s*")
_DECIMAL = re.compile(r"\s*[-+]?[0-9]+([.,][0-9]+)?\s*")
_CODE_HEADER = re.compile(
    r"(?i)code|zip|postal|phone|(^|[\W_])(plz|fips|tel|mobile|fax|sku|ean|upc|isbn|ssn|key)($|[\W_])"
    r"|(account|[\W_](no|nr|number))\W*$"
)
MAX_LEVELS = 10  # distinct numbers that may be the levels of a category
MAX_PADDED_LEVELS = 31  # the same with leading zeros, as in days of the month


@dataclass
class ColumnProfile:
    """A column with each distinct cell parsed as a number or a date."""

    header: str
    column: SourceColumn
    kind: str = CATEGORY
    unit: str = ""
    parsed_cells: list[ParsedCell | None] = field(default_factory=list)
    invalid_indices: list[int] = field(default_factory=list)  # cells neither missing nor of `kind`
    is_lenient: bool = False  # invalid cells become missing values
    is_verbatim: bool = False  # the column type is `text`
    unit_factor: Fraction = Fraction(1)  # converts numbers that were parsed in bulk to `unit`

    @classmethod
    def from_column(cls, header: str, column: SourceColumn, kind: str) -> ColumnProfile:
        """Parse the cells as `kind` ("" for the most frequent kind), in the most frequent unit."""
        cells = column.cells_or_sample
        parsed_cells = [parse_cell(cell) for cell in cells]
        if kind == DATE:
            parsed_cells = [
                _parse_compact_date(cell) or parsed
                for cell, parsed in zip(cells, parsed_cells, strict=True)
            ]
        matching = [parsed for parsed in parsed_cells if parsed and kind in ("", parsed.kind)]
        nonzero = [parsed for parsed in matching if any(parsed.interpretations)]
        form_counts = Counter((parsed.kind, parsed.unit) for parsed in nonzero or matching)
        kind_and_unit = form_counts.most_common(1)[0][0] if form_counts else (kind or NUMBER, "")
        profile = cls(header, column, *kind_and_unit)
        profile.set_parsed_cells(
            [
                parsed if parsed and _matches_kind_and_unit(parsed, *kind_and_unit) else None
                for parsed in parsed_cells
            ]
        )
        return profile

    def set_parsed_cells(self, parsed_cells: list[ParsedCell | None]) -> None:
        """Set `parsed_cells`, and update `invalid_indices` to match."""
        self.parsed_cells = parsed_cells
        cells = self.column.cells_or_sample
        self.invalid_indices = [
            i
            for i, parsed in enumerate(parsed_cells)
            if not parsed and not is_missing_cell(cells[i])
        ]

    def convert_unit(self, unit: str, header_unit: str) -> None:
        """Convert the numbers to `unit`. A cell that cannot be converted becomes invalid.

        `header_unit` is the unit of unitless numbers, if the file states one outside its cells.
        """
        default_unit = header_unit or self.unit or unit
        if self.unit == default_unit == unit and not self.invalid_indices:
            return
        parsed_cells = list(self.parsed_cells)
        for i in self.invalid_indices:  # these may be valid numbers in another unit
            if (parsed := parse_cell(self.column.cells_or_sample[i])) and parsed.kind == NUMBER:
                parsed_cells[i] = (
                    parsed if parsed.unit or header_unit or self.unit != PERCENT else None
                )
        self.set_parsed_cells(
            [
                parsed and _convert_parsed_cell(parsed, parsed.unit or default_unit, unit)
                for parsed in parsed_cells
            ]
        )
        if self.column.cells is None:
            self.unit_factor = get_conversion_factor(self.unit or default_unit, unit) or Fraction(1)
        self.unit = unit

    def is_text(self, is_from_file: bool) -> bool:
        """Return whether this column of undeclared kind should be read as categories."""
        if not any(self.parsed_cells):
            words = (
                normalize_text(cell)
                for cell in self.column.cells_or_sample
                if isinstance(cell, str)
            )
            return bool(self.invalid_indices) or not AMBIGUOUS_MISSING_MARKERS.isdisjoint(words)
        return bool(self.invalid_indices) and not (is_from_file and self._has_data_entry_errors())

    def count_valid_and_invalid_rows(self) -> tuple[int, int]:
        """Return the number of rows with a parsed cell, and the number with an invalid cell."""
        counts = np.bincount(self.column.values, minlength=len(self.parsed_cells))
        is_parsed = np.array([parsed_cell is not None for parsed_cell in self.parsed_cells])
        return int(counts[is_parsed].sum()), int(counts[self.invalid_indices].sum())

    def _has_data_entry_errors(self) -> bool:
        """Return whether the invalid cells are typos, rather than levels as in `2, 4, more`."""
        valid_count, invalid_count = self.count_valid_and_invalid_rows()
        values = [parsed.interpretations[0] for parsed in self.parsed_cells if parsed]
        if valid_count <= invalid_count:
            return len(values) > MAX_LEVELS and len(self.invalid_indices) <= 3
        is_continuous = self.kind == DATE or not all(type(value) is int for value in values)
        has_few_words = len(self.invalid_indices) <= MAX_LEVELS or invalid_count <= valid_count / 20
        return invalid_count == 1 or is_continuous or (len(values) > MAX_LEVELS and has_few_words)

    def find_first_cell(self, cell_indices: list[int]) -> tuple[int, CellValue]:
        """Return the index (-1 if unknown) and the cell of the first row in `cell_indices`."""
        if self.column.cells is None:  # the cells are a sample from unknown rows
            return -1, self.column.sample[cell_indices[0]]
        row_index = int(np.isin(self.column.values, cell_indices).argmax())
        cell = self.column.cells[self.column.values[row_index]]
        return row_index, normalize_text(cell)[:60] if isinstance(cell, str) else cell

    def build_invalid_cell_error(self, raw_table: RawTable, is_declared: bool) -> DataError:
        """Return the error for the first invalid cell. `is_declared`: a schema fixes the kind."""
        row_index, cell = self.find_first_cell(self.invalid_indices)
        message = f"{cell!r} is not a {self.kind}, and {self.header} is a column of {self.kind}s"
        expected = "a date such as 2024-01-31" if self.kind == DATE else "a plain number"
        if (parsed_cell := parse_cell(cell)) and parsed_cell.kind == self.kind:
            if is_declared:
                return build_unit_error(raw_table, row_index, repr(cell), self.header, self.unit)
            message = f"{cell!r} is not in the same unit as the rest of {self.header}"
            expected = "the whole column in one unit"
        elif _INFINITY.fullmatch(str(cell)):
            message = f"{self.header} holds infinity"
        fix = (
            f"write {expected}, leave the cell empty if it is unknown, "
            "or delete a row that is not data"
        )
        option = f"; if these are labels, give {format_type_option(self.header, CATEGORY)}"
        return raw_table.build_error(row_index, message, fix if is_declared else fix + option)

    def check_centuries(self, raw_table: RawTable) -> None:
        """Raise DataError if a date has a two-digit year whose century is ambiguous."""
        if cell_indices := [
            i
            for i, parsed in enumerate(self.parsed_cells)
            if parsed and parsed.unit == UNKNOWN_CENTURY
        ]:
            row_index, cell = self.find_first_cell(cell_indices)
            message = f"{cell!r} in {self.header} has a two-digit year, and its century is in doubt"
            raise raw_table.build_error(
                row_index, message, "write the column's years with four digits"
            )

    def build_ambiguity_error(
        self, raw_table: RawTable, ambiguous_indices: list[int], convention: int | None
    ) -> DataError:
        """Return the error for cells that violate `convention`, or are ambiguous without one."""
        row_index, cell = self.find_first_cell(ambiguous_indices)
        if convention is not None:
            convention_name = "order of day and month" if self.kind == DATE else "decimal mark"
            message = (
                f"{cell!r} does not have the same {convention_name} as the rest of {self.header}"
            )
            return raw_table.build_error(row_index, message, "write the whole column in one way")
        parsed_cell = self.parsed_cells[self.column.values[row_index]]
        interpretations = (
            sorted(value or 0 for value in parsed_cell.interpretations) if parsed_cell else []
        )
        first, second = map(Attribute("", self.kind).decode, interpretations)
        message = f"{cell!r} in {self.header} may be {first} or {second}, and the file does not say"
        if self.kind == DATE:
            return raw_table.build_error(
                row_index, message, "write the column's dates as year-month-day"
            )
        smaller, larger = sorted((first, second), key=lambda number: abs(float(number)))
        decimal_mark, other_mark = ".," if "." in str(cell) else ",."
        fraction_text = f"{smaller:.4f}".replace(".", decimal_mark)
        integer_text = f"{larger}{other_mark}0"
        fix = (
            f"write this one cell as {fraction_text} if it is {smaller}, "
            f"or as {integer_text} if it is {larger}"
        )
        return raw_table.build_error(row_index, message, fix)


def _matches_kind_and_unit(parsed_cell: ParsedCell, kind: str, unit: str) -> bool:
    """Return whether `parsed_cell` is compatible with a column of `kind` in `unit`.

    Zero matches any unit. So does a unitless number, except that 0.5 among percents is ambiguous.
    """
    is_unit_compatible = (
        kind == DATE
        or not any(parsed_cell.interpretations)
        or (not parsed_cell.unit and unit != PERCENT)
    )
    return parsed_cell.kind == kind and (parsed_cell.unit == unit or is_unit_compatible)


def _convert_parsed_cell(parsed_cell: ParsedCell, source: str, target: str) -> ParsedCell | None:
    factor = (
        get_conversion_factor(source, target) if any(parsed_cell.interpretations) else Fraction(1)
    )
    if factor is None:
        return None
    point, comma = (
        interpretation and scale_number(interpretation, factor)
        for interpretation in parsed_cell.interpretations
    )
    return ParsedCell(NUMBER, target, (point, comma))


def _parse_compact_date(cell: CellValue) -> ParsedCell | None:
    """Parse a date such as 20240131, which is a number unless the column is declared as dates."""
    text = str(cell).strip().removesuffix(".0")
    is_compact = len(text) == 8 and text.isdecimal()
    return parse_cell(f"{text[:4]}-{text[4:6]}-{text[6:]}") if is_compact else None


def format_type_option(header: str, column_type: str) -> str:
    return f"--type {shlex.quote(f'{header}={column_type}')}"


def build_unit_error(
    raw_table: RawTable, row_index: int, value_description: str, header: str, unit: str
) -> DataError:
    """Return the error for a value that cannot be converted to the expected `unit`."""
    option = format_type_option(header, NUMBER)
    if not unit:
        message = f"{value_description} has a unit, but {header} is expected as a plain number"
        fix = f"if the scale is the same, give {option}, or declare the unit in the model"
        return raw_table.build_error(row_index, message, fix)
    fix = f"write the values in {unit}"
    if unit == PERCENT:
        fix = f"write them as 90%, or give {option} if 90 means 90%"
    return raw_table.build_error(
        row_index,
        f"{header} is expected in {unit}, and {value_description} is not in that unit",
        fix,
    )


def has_codes(cells: Sequence[CellValue]) -> bool:
    """Return whether any cell is a digit string that a number cannot represent, such as 007."""
    return any(isinstance(cell, str) and DIGIT_CODE.fullmatch(cell) for cell in cells)


def check_padded_numbers(raw_table: RawTable, header: str, column: SourceColumn) -> None:
    """Raise DataError for many distinct zero-padded numbers, unless `header` names a code."""
    if len(column.cells_or_sample) <= MAX_LEVELS or _CODE_HEADER.search(header):
        return
    cells = [cell for cell in column.cells_or_sample if not is_missing_cell(cell)]
    has_few_levels = len(cells) <= min(MAX_PADDED_LEVELS, max(MAX_LEVELS, raw_table.row_count / 2))
    if has_few_levels or IDENTIFIER_HEADER.search(header):
        return
    padded_indices = [
        i for i, cell in enumerate(column.cells_or_sample) if _ZERO_PADDED.fullmatch(str(cell))
    ]
    if padded_indices and sum(not _DECIMAL.fullmatch(str(cell)) for cell in cells) <= 3:
        row_index, cell = ColumnProfile(header, column).find_first_cell(padded_indices)
        message = f"{cell!r} has a leading zero, so {header} may hold either numbers or codes"
        options = (format_type_option(header, kind) for kind in (NUMBER, CATEGORY))
        raise raw_table.build_error(row_index, message, f"give {' or '.join(options)}")


def is_text_sample(cells: Sequence[CellValue]) -> bool:
    """Return whether `cells` is large and an evenly spaced sample has no number or date."""
    return len(cells) > 200 and not any(map(parse_cell, cells[:: len(cells) // 100]))
