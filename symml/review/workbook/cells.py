"""A workbook's cells as text, each with its address for error messages."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from xlsxwriter.utility import xl_rowcol_to_cell

from symml.data.formats.excel import Worksheet
from symml.errors import DataError, Span, SymmlError

MAX_QUOTED_LENGTH = 80


@dataclass(frozen=True)
class Cell:
    file: str
    address: str
    content: str

    @property
    def text(self) -> str:
        return self.content.strip()

    def has_text(self, text: str) -> bool:
        """Return whether the cell holds `text`. Spreadsheet programs may rewrite whitespace."""
        return self.content.split() == text.split()

    def make_error(self, cause: str, fix: str = "") -> DataError:
        return DataError(f"cell {self.address}: {cause}", Span(self.file), fix)

    @contextmanager
    def locate_errors(self) -> Iterator[None]:
        """Report a `SymmlError` in the block as an error in this cell."""
        try:
            yield
        except SymmlError as error:
            excerpt = self.text[:MAX_QUOTED_LENGTH]
            cause = f"cannot read “{excerpt}”: {error.cause}" if excerpt else error.cause
            raise self.make_error(cause, error.fix) from None


@dataclass(frozen=True)
class SheetTable:
    """A worksheet's `header` cells and its other non-empty `rows`, by column title."""

    header: dict[str, Cell]
    rows: list[dict[str, Cell]]


def read_sheet_table(file: str, sheet: Worksheet, titles: Sequence[str]) -> SheetTable:
    """Return the table whose header row has `titles`. Cells with no title are an error.

    A row above the header counts if it has several cells, as sorting may have moved the header.
    """
    rows = [_build_row(file, sheet, *row) for row in sheet.rows]
    header_row = max(rows, key=lambda row: len({*titles} & {c.text for c in row}), default=[])
    header_titles = [" ".join(cell.text.split()) for cell in header_row]
    if missing_titles := [title for title in titles if title not in header_titles]:
        cause = f"the worksheet {sheet.name} has no column {missing_titles[0]}"
        raise DataError(cause, Span(file), "restore it, or export the workbook again")
    header_index = rows.index(header_row)
    body = [row for row in rows[:header_index] if sum(bool(cell.text) for cell in row) > 1]
    body += rows[header_index + 1 :]
    for index, title in enumerate(header_titles):
        if title and title in header_titles[:index]:
            raise header_row[index].make_error(f"two columns are titled {title}", "remove one")
        if not title and (cell := next((row[index] for row in body if row[index].text), None)):
            raise cell.make_error("its column has no title", "move the text, or delete it")
    header, *records = (
        {title: cell for title, cell in zip(header_titles, row, strict=True) if title}
        for row in (header_row, *body)
    )
    return SheetTable(header, records)


def _build_row(file: str, sheet: Worksheet, row_number: int, texts: list[str]) -> list[Cell]:
    return [
        Cell(file, f"{sheet.name}!{xl_rowcol_to_cell(row_number - 1, column_index)}", text)
        for column_index, text in enumerate(texts, sheet.first_column)
    ]
