import shlex

import pytest
import xlsxwriter

from symml.cli import run
from symml.data.formats import csv_quoting, csv_splitter
from symml.data.readers import read_table


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes `content` to a file and returns its path."""

    def write_file(content, name="t.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def get_columns():
    """Return a function from a table to its values by header, with None if missing."""

    def get_columns(table):
        rows = [table.row(i) for i in range(len(table))]
        return {
            attribute.column: [row.get(attribute.name) for row in rows]
            for attribute in table.attributes
        }

    return get_columns


@pytest.fixture
def read_columns(write_file, get_columns):
    """Return a function that reads a text as a table file and returns its columns."""
    return lambda text, name="t.csv", **options: get_columns(
        read_table(write_file(text, name), **options)
    )


@pytest.fixture(params=["csv module", "polars"])
def each_csv_splitter(request, monkeypatch):
    """Run the test once with each CSV splitter."""
    if request.param == "polars":
        monkeypatch.setattr(csv_splitter, "MIN_POLARS_SIZE", 0)
        monkeypatch.setattr(csv_quoting, "MIN_POLARS_SIZE", 0)


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command in `tmp_path` and returns its output or error."""
    monkeypatch.chdir(tmp_path)

    def run_command(line, expected_status=0):
        status = run(shlex.split(line))
        output, errors = capsys.readouterr()
        assert status == expected_status, errors
        return errors if status else output

    return run_command


@pytest.fixture
def write_workbook(tmp_path):
    """Return a function that writes an xlsx file. A tuple cell is (value, number format)."""

    def write_workbook(worksheets, name="t.xlsx", first_column=0):
        options = {"strings_to_formulas": False, "strings_to_urls": False}
        with xlsxwriter.Workbook(tmp_path / name, options) as workbook:
            for title, rows in worksheets.items():
                sheet = workbook.add_worksheet(title)
                for i, row in enumerate(rows):
                    for j, cell in enumerate(row, first_column):
                        if isinstance(cell, tuple):
                            sheet.write(i, j, cell[0], workbook.add_format({"num_format": cell[1]}))
                        elif isinstance(cell, str):
                            sheet.write_string(i, j, cell)
                        else:
                            sheet.write(i, j, cell)
        return tmp_path / name

    return write_workbook
