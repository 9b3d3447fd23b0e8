"""Converting a column to the unit of its attribute in a schema."""

import numpy as np

from symml.data.inference.column_types import ColumnProfile, build_unit_error
from symml.data.inference.raw_table import RawTable
from symml.data.inference.units import PERCENT, get_conversion_factor

MAX_TYPICAL_FRACTION = 2  # the median of a column of ratios such as 0.9


def apply_unit(
    raw_table: RawTable, profile: ColumnProfile, unit: str, header_unit: str, has_type_option: bool
) -> None:
    """Convert `profile` to `unit`. With `has_type_option`, the user confirms an unknown scale."""
    source_unit = profile.unit or header_unit
    if not unit and has_type_option:
        return
    if (
        source_unit
        and profile.column.cells is None
        and get_conversion_factor(source_unit, unit) is None
    ):
        raise build_unit_error(raw_table, -1, f"the column in {source_unit}", profile.header, unit)
    if (
        unit == PERCENT
        and not source_unit
        and not has_type_option
        and _are_possibly_fractions(raw_table, profile)
    ):
        raise build_unit_error(raw_table, -1, "a plain number", profile.header, unit)
    profile.convert_unit(unit, header_unit)


def _are_possibly_fractions(raw_table: RawTable, profile: ColumnProfile) -> bool:
    """Return whether unitless numbers may use 0.9 for 90%, as a spreadsheet's percent cells do.

    This is always possible in a file. Numbers in lists, dicts or arrays are used unchanged.
    """
    values = profile.column.values
    if profile.column.cells is not None:
        values = np.array(
            [
                min(abs(parsed.interpretations[0] or parsed.interpretations[1] or 0), 100)
                for parsed in profile.parsed_cells
                if parsed
            ]
        )
    magnitudes = np.abs(values[(values != 0) & ~np.isnan(values)])
    if not len(magnitudes) or raw_table.file:
        return bool(len(magnitudes))
    return raw_table.frame is not None and bool(np.median(magnitudes) <= MAX_TYPICAL_FRACTION)
