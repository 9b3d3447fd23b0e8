"""Reading one worksheet of a workbook as a grid of text."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

import fastexcel
import polars as pl

from symml.data.formats.excel_number_formats import find_percent_columns, parse_column_letters
from symml.data.inference.footer_detection import FOOTER_SEARCH_ROWS, find_footer_line
from symml.data.inference.header_detection import (
    SAMPLE_ROW_COUNT,
    NumberedRow,
    TableLayout,
    count_nonempty_cells,
    detect_layout,
)
from symml.data.inference.number_parser import normalize_name
from symml.data.inference.raw_table import RawTable
from symml.data.inference.schema_matching import index_by_unique_key
from symml.data.inference.summary_rows import SummaryFilter
from symml.data.inference.text_grid import build_raw_table, build_row_grid
from symml.data.inference.units import FRACTION
from symml.errors import DataError, LimitError, Span
from symml.files import MAX_DECOMPRESSED_BYTES
from symml.logic.schema import Attribute
from symml.progress import log_note
from symml.read_options import ReadOptions

MAX_CELLS = 50_000_000
MAX_EMPTY_CELLS, MAX_EMPTY_CELLS_PER_CELL = 5_000_000, 1000  # the two allowances are added
MAX_COVER_ROWS = 10
LABEL_SAMPLE_ROWS = 5000
_READ_ERRORS = (
    fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, ParseError, RuntimeError, EOFError,
    KeyError,
)  # fmt: skip
_COLUMN_REFERENCE = re.compile(rb"""r=["'](?<=\sr=.)([A-Za-z]{1,20})\d""")
_ROW_REFERENCE = re.compile(rb"""r=["'](?<=\sr=.)[A-Za-z]++(\d{1,20})["']""")
_FILLED_CELL = re.compile(rb"<(?:\w+:)?c\s[^<>]*+(?<!/)>")


class Worksheet(NamedTuple):
    name: str
    rows: list[NumberedRow]  # the non-empty rows
    first_column: int  # the index of the first column that is not empty


def read_workbook(
    content: bytes, file: str, schema: Sequence[Attribute] | None, options: ReadOptions
) -> RawTable:
    """Return the table in an xlsx, xls or ods file. Line numbers are worksheet row numbers."""
    with _open_workbook(content, file) as (workbook, archive):
        worksheet = _select_worksheet(workbook, file, options.sheet)
        layout = detect_layout(worksheet.rows[:SAMPLE_ROW_COUNT], file, schema, options.types)
        percent_columns = (
            find_percent_columns(archive, worksheet.name, layout.first_data_line) if archive else ()
        )
    units = {index - worksheet.first_column: FRACTION for index in percent_columns}
    layout = layout._replace(units={**layout.units, **units})
    return _build_raw_table(worksheet.rows, layout, file, keep_empty=schema is not None)


def read_worksheets(content: bytes, file: str, names: Sequence[str]) -> dict[str, Worksheet]:
    """Return those of the worksheets `names` that exist, with their cells uninterpreted."""
    with _open_workbook(content, file) as (workbook, _):
        return {
            name: _read_worksheet(workbook, name) for name in names if name in workbook.sheet_names
        }


@contextmanager
def _open_workbook(
    content: bytes, file: str
) -> Iterator[tuple[fastexcel.ExcelReader, zipfile.ZipFile | None]]:
    """Yield the workbook and any archive that holds it. Read errors become `DataError`."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
        if archive:
            _check_archive(archive, file)
        yield fastexcel.read_excel(content), archive
    except BaseException as error:
        # A Rust panic is raised as a class that fastexcel does not export.
        if not isinstance(error, _READ_ERRORS) and type(error).__name__ != "PanicException":
            raise
        reason = (str(error) or "it is truncated").splitlines()[0]
        message = f"cannot read this workbook: {reason}"
        raise DataError(message, Span(file), "save it again as xlsx or CSV") from error


def _build_raw_table(
    rows: list[NumberedRow], layout: TableLayout, file: str, keep_empty: bool
) -> RawTable:
    """Return the rows between the header and any footnotes, without summary rows."""
    rows = [row for row in rows if row[0] >= layout.first_data_line]
    if footer_start := find_footer_line(rows[-FOOTER_SEARCH_ROWS:], layout.headers, file):
        rows = [row for row in rows if row[0] < footer_start]
    tail = [cells for _, cells in rows[-FOOTER_SEARCH_ROWS:]]
    empty_row_count = rows[-1][0] - layout.first_data_line + 1 - len(rows) if rows else 0
    if keep_empty and empty_row_count:
        cells = dict(rows)
        empty_row = [""] * len(layout.headers)
        rows = [
            (line_number, cells.get(line_number, empty_row))
            for line_number in range(layout.first_data_line, rows[-1][0] + 1)
        ]
        log_note(
            f"{file}: {empty_row_count:,} empty rows are read as rows with every value missing"
        )
    grid = build_row_grid(rows, layout, file)
    summary_filter = SummaryFilter(len(layout.headers))
    sample = "\n".join(",".join(cells) for _, cells in rows[:LABEL_SAMPLE_ROWS])
    summary_rows = summary_filter.find_rows(grid, sample, tail)
    summary_filter.log_removed_rows(file)
    return build_raw_table(grid, layout, file, lambda row: rows[row][0], summary_rows)


def _check_archive(archive: zipfile.ZipFile, file: str) -> None:
    """Raise unless `archive` is a workbook within the size limits.

    fastexcel allocates every cell up to the furthest one, and aborts if memory runs out.
    """
    if not any(name.endswith(".xml") for name in archive.namelist()):
        raise DataError("this is a zip archive, not a workbook", Span(file), "unpack it first")
    if sum(member.file_size for member in archive.infolist()) > MAX_DECOMPRESSED_BYTES:
        message = f"this workbook unpacks to over {MAX_DECOMPRESSED_BYTES // 2**20:,} MB"
        raise LimitError(message, Span(file), "save it as CSV")
    for member in archive.infolist():
        xml = archive.read(member)  # raises if `file_size` is wrong
        max_extent = min(MAX_CELLS, MAX_EMPTY_CELLS + MAX_EMPTY_CELLS_PER_CELL * xml.count(b" r="))
        # The first extent is quick to compute, but includes cells with formatting and no value.
        if (
            _compute_cell_extent(xml) > max_extent
            and _compute_cell_extent(b"".join(_FILLED_CELL.findall(xml))) > max_extent
        ):
            message = f"a worksheet spans over {max_extent:,} cells"
            raise LimitError(message, Span(file), "delete any stray cell far from the table")


def _compute_cell_extent(xml: bytes) -> int:
    """Return the number of cells from A1 to the furthest column and row that `xml` refers to.

    A worksheet's own `dimension` element may understate it.
    """
    columns = map(bytes.upper, set(_COLUMN_REFERENCE.findall(xml)))
    row_count = max(map(int, set(_ROW_REFERENCE.findall(xml))), default=0)
    return row_count * max(map(parse_column_letters, columns), default=0)


def _select_worksheet(
    workbook: fastexcel.ExcelReader, file: str, requested_name: str | None
) -> Worksheet:
    """Return the worksheet `requested_name` or, for None, the only visible one with a table."""
    names = workbook.sheet_names
    if requested_name is not None:
        name = (
            requested_name
            if requested_name in names
            else index_by_unique_key(names, normalize_name).get(normalize_name(requested_name))
        )
        if name is None:
            fix = f"choose from {', '.join(names)}"
            raise DataError(f"there is no worksheet {requested_name}", Span(file), fix)
        names = [name]
    elif len(names) > 1:
        names = [name for name in names if _is_visible(workbook, name)]
    worksheets = [
        worksheet for name in names if (worksheet := _read_worksheet(workbook, name)).rows
    ]
    table_worksheets = [
        worksheet for worksheet in worksheets if not _is_cover_page(worksheet.rows)
    ] or worksheets
    if not table_worksheets:
        raise DataError(f"this {'worksheet' if requested_name else 'file'} is empty", Span(file))
    if len(table_worksheets) > 1:
        table_names = ", ".join(worksheet.name for worksheet in table_worksheets)
        message = f"this workbook has several tables: {table_names}"
        raise DataError(message, Span(file), "choose one with --sheet NAME")
    if len(worksheets) > 1:
        name = table_worksheets[0].name
        log_note(f"{file}: of its worksheets, only {name} holds a table, and it is read")
    return table_worksheets[0]


def _is_visible(workbook: fastexcel.ExcelReader, name: str) -> bool:
    # Without `dtypes`, fastexcel logs a warning for each empty column.
    return workbook.load_sheet(name, n_rows=1, dtypes="string").visible == "visible"


def _is_cover_page(rows: list[NumberedRow]) -> bool:
    return (
        len(rows) <= MAX_COVER_ROWS
        and sum(count_nonempty_cells(cells) > 1 for _, cells in rows) < 2
    )


def _read_worksheet(workbook: fastexcel.ExcelReader, name: str) -> Worksheet:
    # fastexcel rounds a number that it turns into text, so numbers are read a second time.
    texts, first_column = _load_cells(workbook, name, "string")
    if not texts.width:
        return Worksheet(name, [], 0)
    # A stray cell may be below a million empty rows.
    indices = texts.select(pl.any_horizontal(pl.all().is_not_null())).to_series().arg_true()
    texts = texts[indices]
    numbers = _load_cells(workbook, name, "float")[0][indices]
    columns = map(_merge_cells, texts, numbers, strict=True)
    rows = zip((indices + 1).to_list(), map(list, zip(*columns, strict=True)), strict=True)
    return Worksheet(name, [row for row in rows if "".join(row[1]).strip()], first_column)


def _load_cells(
    workbook: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType
) -> tuple[pl.DataFrame, int]:
    """Return the cells of the worksheet `name`, and the index of their first column."""
    sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)
    columns = sheet.selected_columns
    return sheet.to_polars(), columns[0].absolute_index if columns else 0


def _merge_cells(texts: pl.Series, numbers: pl.Series) -> list[str]:
    is_rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(is_rounded, texts).fill_null("").to_list()
