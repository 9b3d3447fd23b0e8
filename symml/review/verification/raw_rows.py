"""The cells of a file or frame before symml converts them, in the form that each consumer takes."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import filterfalse

import numpy as np

from symml.data.dataset import Dataset
from symml.data.frames import as_raw_table
from symml.data.inference.number_parser import is_missing_cell
from symml.data.inference.raw_table import CellValue, RawTable
from symml.data.inference.schema_matching import match_columns
from symml.data.observations import are_observations
from symml.data.readers import ARFF, C45_NAMES, is_c45_file, read_raw_table, read_table
from symml.data.table import Table
from symml.errors import DataError
from symml.files import PathLike, get_suffix
from symml.logic.schema import CATEGORY, DATE, NUMBER, Attribute, format_category
from symml.models.block_model import BlockModel
from symml.models.linear_equation import EquationModel
from symml.review.verification.runners import CSV_NUMBER, CSV_TEXT, SqlColumn

type RowModel = BlockModel | EquationModel
"""A model whose export reads one row of a table."""

DOUBLE = "DOUBLE PRECISION"
SQL_TYPES = {NUMBER: DOUBLE, DATE: "TIMESTAMP"}
NUMERAL = re.compile(r" *[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)? *", re.ASCII)
type RawCell = str | float | None


@dataclass(frozen=True)
class RawColumn:
    """One source column: its `header`, its unconverted `cells`, and symml's encoded `codes`."""

    attribute: Attribute
    header: str
    sql_type: str
    cells: Sequence[RawCell]
    codes: np.ndarray


@dataclass(frozen=True)
class RawRows:
    """The columns of one source that a model reads."""

    columns: list[RawColumn]
    row_count: int

    def build_sql_columns(self) -> list[SqlColumn]:
        return [(column.header, column.sql_type, column.cells) for column in self.columns]

    def list_number_markers(self) -> list[str]:
        """Return the missing value markers, such as NA, in the numeric columns of a text file."""
        cells = {*column.cells for column in self.columns if column.sql_type == CSV_NUMBER}
        return sorted(str(cell) for cell in cells if cell and is_missing_cell(cell))

    def build_python_rows(self) -> list[dict[str, RawCell]]:
        """Return dicts in which an empty cell of a text file is '', as `csv.DictReader` has it."""
        empty_cells = {
            column.header: ""
            for column in self.columns
            if column.sql_type in (CSV_TEXT, CSV_NUMBER)
        }
        return [
            empty_cells | row for row in self._build_rows([column.cells for column in self.columns])
        ]

    def build_pmml_rows(self) -> list[dict[str, RawCell]]:
        """Return dicts with dates as seconds since 1970, which is how the PMML takes them."""
        return self._build_rows([_convert_for_pmml(column) for column in self.columns])

    def _build_rows(self, columns: list[Sequence[RawCell]]) -> list[dict[str, RawCell]]:
        pairs = [
            (column.header, cells) for column, cells in zip(self.columns, columns, strict=True)
        ]
        return [
            {header: cells[index] for header, cells in pairs if cells[index] is not None}
            for index in range(self.row_count)
        ]


def read_raw_rows(model: RowModel, table: Table, data: Dataset | None, key: str) -> list[RawRows]:
    """Return each source in `data` unconverted. `table` is all of them, as `model` reads them.

    The column `key` is included if a source has it.
    """
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if isinstance(paths, list) and all(isinstance(path, str | os.PathLike) for path in paths):
        paths = [path for path in paths if get_suffix(path) not in C45_NAMES.suffixes] or paths
        raw_tables = [_read_cells(model, path) for path in paths]
    else:
        raw_tables = [as_raw_table(table if data is None or are_observations(data) else data)]
    if (row_count := sum(raw_table.row_count for raw_table in raw_tables)) != len(table):
        raise DataError(f"the data has {row_count:,} rows, and symml read {len(table):,}")
    starts = np.cumsum([0, *(raw_table.row_count for raw_table in raw_tables)]).tolist()
    return [
        _extract_rows(model, raw_table, table[start : start + raw_table.row_count], key)
        for raw_table, start in zip(raw_tables, starts, strict=False)
        if raw_table.row_count
    ]


def _read_cells(model: RowModel, path: PathLike) -> RawTable:
    """Return the raw cells at `path`. ARFF and C4.5 are parsed first, as no consumer reads them."""
    if get_suffix(path) in ARFF.suffixes or is_c45_file(path):
        return as_raw_table(
            read_table(path, schema=model.schema_, required_names=model.required_names_)
        )
    return read_raw_table(path, model.schema_)


def describe_row(sources: list[RawRows], index: int) -> str:
    """Return the row at `index` among all `sources`, with text quoted to make padding visible."""
    for source in sources:
        if index < source.row_count:
            break
        index -= source.row_count
    cells = [(column.header, column.cells[index]) for column in source.columns]
    return ", ".join(
        f"{header} missing" if cell is None else f"{header} = {_format_cell(cell)}"
        for header, cell in cells
    )


def _format_cell(cell: RawCell) -> str:
    return repr(cell) if isinstance(cell, str) else format_category(cell)


def _extract_rows(model: RowModel, raw_table: RawTable, table: Table, key: str) -> RawRows:
    attributes = table.attributes
    required_names = model.required_names_
    indices = _match_columns(model, raw_table, attributes)
    columns = [
        _extract_column(raw_table, index, attribute, codes)
        for attribute, index, codes in zip(attributes, indices, table.values.T, strict=True)
        if attribute.name in required_names
    ]
    if key in raw_table.headers and all(column.header != key for column in columns):
        index = list(raw_table.headers).index(key)
        columns.append(_extract_column(raw_table, index, Attribute(key, CATEGORY), np.empty(0)))
    return RawRows(columns, raw_table.row_count)


def _match_columns(
    model: RowModel, raw_table: RawTable, attributes: tuple[Attribute, ...]
) -> list[int | None]:
    """Return each attribute's column index. Without a header, the target may be last."""
    has_target = not raw_table.has_header and len(raw_table.headers) == len(attributes) + 1
    schema = (*attributes, model.target_) if has_target else attributes
    indices = match_columns(
        raw_table, schema, model.required_names_, "the model", lambda message: None
    )
    return indices[: len(attributes)]


def _extract_column(
    raw_table: RawTable, index: int | None, attribute: Attribute, codes: np.ndarray
) -> RawColumn:
    if index is None:  # a dict key that no row has
        sql_type = SQL_TYPES.get(attribute.kind, "TEXT")
        return RawColumn(attribute, attribute.column, sql_type, [None] * raw_table.row_count, codes)
    header = raw_table.headers[index] if raw_table.has_header else attribute.column
    if raw_table.is_text_format:
        cells = raw_table.get_text_series(index).to_list()
        is_number = attribute.kind == NUMBER and _are_numerals(
            filterfalse(is_missing_cell, set(cells))
        )
        return RawColumn(attribute, header, CSV_NUMBER if is_number else CSV_TEXT, cells, codes)
    column = raw_table.get_column(index, attribute.kind)
    values, indices = column.factorize_cells()
    sql_type = _choose_sql_type(values, attribute)
    if column.kind == DATE and column.cells is None:
        sql_type = SQL_TYPES[DATE]
    cells = [_convert_cell(value, sql_type) for value in values]
    return RawColumn(attribute, header, sql_type, [cells[i] for i in indices.tolist()], codes)


def _are_numerals(cells: Iterable[CellValue]) -> bool:
    return all(cell is None or NUMERAL.fullmatch(str(cell)) for cell in set(cells))


def _choose_sql_type(values: Sequence[CellValue], attribute: Attribute) -> str:
    types = set(map(type, values)) - {type(None)}
    if not types:
        return SQL_TYPES.get(attribute.kind, "TEXT")
    if types == {bool}:
        return "BOOLEAN"
    if types == {int}:
        integers = (value for value in values if isinstance(value, int))
        return "BIGINT" if all(abs(integer) < 2**63 for integer in integers) else DOUBLE
    is_number = (attribute.kind == NUMBER or str not in types) and _are_numerals(values)
    return DOUBLE if is_number else "TEXT"


def _convert_cell(value: CellValue, sql_type: str) -> RawCell:
    if value is None or (isinstance(value, int) and sql_type in ("BOOLEAN", "BIGINT")):
        return value
    return float(str(value)) if sql_type == DOUBLE else format_category(value)


def _convert_for_pmml(column: RawColumn) -> list[RawCell]:
    if column.attribute.kind == DATE:
        return [code if code == code else None for code in column.codes.tolist()]
    if column.attribute.kind == NUMBER and column.sql_type not in (CSV_TEXT, "TEXT"):
        return [
            cell if cell is None or is_missing_cell(cell) else float(cell) for cell in column.cells
        ]
    return [None if cell is None else format_category(cell) for cell in column.cells]
