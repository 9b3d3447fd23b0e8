"""Reading and writing of entire tables, preserving the original text of unchanged cells."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
lazy import polars as pl

from symml.cli.options import OutputFormat
from symml.cli.output import choose_format, format_rows, write_output
from symml.data.frames import as_table, to_frame
from symml.data.inference.number_parser import ALL_MISSING_MARKERS, LITERAL_PREFIX
from symml.data.inference.raw_table import RawTable
from symml.data.inference.schema_matching import index_headers, match_columns, match_type_keys
from symml.data.observations import are_observations
from symml.data.readers import convert_raw_tables, read_raw_tables
from symml.data.table import Table
from symml.errors import DataError, Span
from symml.files import write_atomically
from symml.logic.schema import DATE, NUMBER, Attribute
from symml.progress import suppress_notes_and_progress
from symml.read_options import TEXT
lazy from symml.cli.csv_cells import format_csv_cells
lazy from symml.data.relational.reader import is_database
lazy from symml.learners.transformers.base import concatenate_columns
lazy from symml.loading import is_relational_input, read_observations
lazy from symml.models.classifier import is_first_order

WRITABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".json", ".txt")


@dataclass(frozen=True)
class SourceTable:
    """A table, and the sheets that it was converted from. Observations have no sheets."""

    table: Table
    sheets: Sequence[RawTable] = ()

    def get_cells(self, indices: Sequence[int], as_text: bool) -> dict[str, pl.Series]:
        """Return the original cells, by header, of the columns at `indices` that can be copied.

        `as_text` is True for CSV output, and False for a format that stores types.
        """
        if not self.sheets:
            return {}
        attributes = self.table.attributes
        matches = [
            match_columns(sheet, attributes, (), "", lambda _: None) for sheet in self.sheets
        ]
        cells = {}
        for j in indices:
            pairs = zip(self.sheets, matches, strict=True)
            originals = [
                _get_original(sheet, column_indices[j], attributes[j].kind, as_text)
                for sheet, column_indices in pairs
            ]
            parts = [part for part in originals if part is not None]
            if len(parts) == len(originals) and len({part.dtype for part in parts}) == 1:
                series = pl.concat(parts).alias(attributes[j].column)
                # Only a CSV-to-CSV copy can preserve the source's missing value markers.
                if not (as_text and self.sheets[0].separator):
                    series = series.set(pl.Series(np.isnan(self.table.values[:, j])), None)
                cells[series.name] = series
        return cells

    def get_separator(self) -> str:
        """Return a CSV separator that is compatible with the source's decimal separator."""
        separator = self.sheets[0].separator if self.sheets else ""
        if separator in ("", ",", ";"):
            return separator or ","
        numeric = [
            j for j, attribute in enumerate(self.table.attributes) if attribute.kind == NUMBER
        ]
        columns = self.get_cells(numeric, as_text=True).values()
        return ";" if any(series.str.contains(",").any() for series in columns) else ","

    def write_rows(self, rows: np.ndarray, path: Path) -> None:
        """Copy the rows with indices `rows` to `path`."""
        cells = self.get_cells(range(self.table.shape[1]), is_csv_output(path))
        cells = {header: series[rows] for header, series in cells.items()}
        write_table(self.table[rows], path, None, cells, self.get_separator())

    def find_unchanged(
        self, table: Table, rows: np.ndarray | None, as_text: bool
    ) -> dict[str, pl.Series]:
        """Return the original cells of the columns that are unchanged in `table`.

        `rows` holds the source indices of the rows of `table`, or is None for all rows.
        """
        original = self.table if rows is None else self.table[rows]
        columns = dict(zip(table.attributes, table.values.T, strict=True))
        # New numbers are written with a decimal point, so decimal commas cannot be preserved.
        has_commas = self.get_separator() != ","
        indices = [
            j
            for j, attribute in enumerate(original.attributes)
            if attribute in columns
            and np.array_equal(columns[attribute], original.values[:, j], equal_nan=True)
            and not (has_commas and attribute.kind == NUMBER)
        ]
        cells = self.get_cells(indices, as_text)
        return cells if rows is None else {header: series[rows] for header, series in cells.items()}


def _get_original(
    sheet: RawTable, index: int | None, attribute_type: str, as_text: bool
) -> pl.Series | None:
    """Return the cells of column `index`, or None if the output format cannot preserve them."""
    if index is None:
        return None
    if sheet.frame is not None:
        series = sheet.frame.to_series(index)
        with suppress(pl.exceptions.PolarsError):
            return series.cast(pl.String) if as_text else series
        return None
    if (attribute_type == DATE and not sheet.separator) or (
        attribute_type in (NUMBER, DATE) and not as_text
    ):
        return None
    series = sheet.get_text_series(index, keep_prefix=as_text)
    if (
        as_text
        and sheet.unquoted_missing_markers == ALL_MISSING_MARKERS
        and attribute_type not in (NUMBER, DATE)
    ):
        is_bare = series.is_in(ALL_MISSING_MARKERS) | series.str.starts_with(LITERAL_PREFIX)
        series = series.zip_with(is_bare, LITERAL_PREFIX + series)  # all text stays quoted
    return series


def read_source(
    paths: Sequence[Path],
    schema: Sequence[Attribute] | None = None,
    required_names: Collection[str] | None = None,
) -> SourceTable:
    """Read `paths` as one table. For observations, the last column holds their labels."""
    if not is_relational_input(paths):
        sheets = read_raw_tables(paths, schema)
        return SourceTable(convert_raw_tables(sheets, schema, required_names), sheets)
    observations = None if any(map(is_database, paths)) else read_observations(paths)
    if not observations or not are_observations(observations) or is_first_order(observations):
        fix = "make a table of it with `symml prepare --with patterns`"
        raise DataError("this is first-order data, and not one table", Span(str(paths[-1])), fix)
    table = as_table(observations)
    labels = [observation.label for observation in observations]
    if set(labels) != {None}:
        table = concatenate_columns(table, as_table({"class": labels}))
    return SourceTable(as_table(table, schema, required_names))


def read_source_to_copy(paths: Sequence[Path], target: str | None) -> SourceTable:
    """Read as `read_source`, but if a cell is ambiguous, read all but `target` as text."""
    if is_relational_input(paths):
        return read_source(paths)
    sheets = read_raw_tables(paths, None)
    with suppress_notes_and_progress():
        with suppress(DataError):
            return SourceTable(convert_raw_tables(sheets), sheets)
        headers = list(index_headers(sheets[0], lambda _: None))
        options = sheets[0].options
        typed_headers = match_type_keys([target], headers, "").values() if target else headers[-1:]
        types = {header: TEXT for header in headers if header not in typed_headers}
        for sheet in sheets:
            sheet.options = replace(options, types=types | dict(options.types))
        return SourceTable(convert_raw_tables(sheets), sheets)


def read_source_table(paths: Sequence[Path]) -> Table:
    return read_source(paths).table


def get_target_column(table: Table, target: str | None) -> str:
    """Return the header of column `target`, or of the last column if `target` is None."""
    return table.attributes[-1 if target is None else table.get_column_index(target)].column


def is_csv_output(path: Path | None, output_format: OutputFormat | None = None) -> bool:
    """Return whether `write_table` would write CSV or TSV."""
    return (
        not _is_parquet(path)
        and choose_format(output_format, path or Path("out.csv")) == OutputFormat.CSV
    )


def write_table(
    table: Table,
    path: Path | None,
    output_format: OutputFormat | None = None,
    cells: Mapping[str, pl.Series] | None = None,
    separator: str = ",",
) -> None:
    """Write `table` as CSV, unless `output_format` or the suffix of `path` selects another format.

    `cells` maps headers to columns that are written instead of the table's values.
    """
    cells = cells or {}
    values = to_frame(table.drop(cells))
    columns = [
        cells[attribute.column] if attribute.column in cells else values[attribute.column]
        for attribute in table.attributes
    ]
    frame = pl.DataFrame(columns)
    if path and _is_parquet(path):
        with write_atomically(path) as temporary:
            frame.write_parquet(temporary)
    elif is_csv_output(path, output_format):
        separator = "\t" if path and path.suffix.lower() == ".tsv" else separator
        write_output(_format_csv(frame, separator), path)
    else:
        write_output(
            format_rows(frame.columns, frame.iter_rows(), choose_format(output_format, path)), path
        )


def _format_csv(frame: pl.DataFrame, separator: str) -> str:
    header = separator.join(format_csv_cells(pl.Series(frame.columns), separator))
    columns = [
        format_csv_cells(series, separator) if series.dtype == pl.String else series
        for series in frame
    ]
    frame = pl.DataFrame(columns)
    return f"{header}\n" + frame.write_csv(
        include_header=False, separator=separator, quote_style="never"
    )


def _is_parquet(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".parquet"
