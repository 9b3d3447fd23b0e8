"""Columns whose types a header declares, as in ARFF and C4.5 files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from symml.data.inference.number_parser import DECIMAL_POINT, is_missing_cell
from symml.data.inference.raw_table import CellValue, RawTable, SourceColumn
from symml.logic.schema import CATEGORY


@dataclass(frozen=True, slots=True)
class ColumnDeclaration:
    """The name, type and format that a file's header declares for one column."""

    name: str
    kind: str
    categories: tuple[str, ...] = ()
    parse_cell: Callable[[str], CellValue] | None = None  # a custom parser; raises ValueError
    format_name: str = ""  # what `parse_cell` expects
    is_excluded: bool = False
    is_ordinal: bool = False


def apply_declarations(
    raw_table: RawTable,
    declarations: Sequence[ColumnDeclaration],
    column_order: Sequence[int],
    is_literal: bool = False,
) -> RawTable:
    """Return the columns of `raw_table` at the indices `column_order`, typed by `declarations`."""

    def get_column(j: int, kind: str) -> SourceColumn:
        declaration = declarations[column_order[j]]
        as_text = declaration.parse_cell or kind == CATEGORY
        column = raw_table.get_column(column_order[j], CATEGORY if as_text else declaration.kind)
        if declaration.parse_cell and kind != CATEGORY:
            column = _parse_column(raw_table, column, declaration)
        column = replace(column, kind=declaration.kind, categories=declaration.categories)
        return replace(column, is_literal=is_literal, is_ordinal=declaration.is_ordinal)

    names = [declarations[j].name for j in column_order]
    return RawTable(
        names,
        get_column,
        raw_table.row_count,
        raw_table.file,
        raw_table.get_line,
        is_text_format=True,
        decimal_mark=DECIMAL_POINT,
    )


def _parse_column(
    raw_table: RawTable, column: SourceColumn, declaration: ColumnDeclaration
) -> SourceColumn:
    """Parse each cell in the declared format. Raise DataError for a cell that does not match."""
    assert declaration.parse_cell
    cells, codes = column.factorize_cells()
    values = []
    for code, cell in enumerate(cells):
        try:
            values.append(None if is_missing_cell(cell) else declaration.parse_cell(str(cell)))
        except ValueError:
            message = (
                f"{cell!r} does not fit {declaration.format_name}, the format of {declaration.name}"
            )
            row_index = int(np.argmax(codes == code))
            raise raw_table.build_error(
                row_index, message, "correct the value or the declared format"
            ) from None
    return SourceColumn(codes, values)
