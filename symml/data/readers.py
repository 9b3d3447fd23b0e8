"""Reading tables from files, at once or in batches, and the registry of file formats.

Commands import this module for its suffixes alone, so it imports every reader lazily.
"""

import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
lazy from concurrent.futures import ThreadPoolExecutor

lazy import polars as pl

from symml import files
from symml.errors import DataError, Span, suggest_name
from symml.files import (
    STANDARD_STREAM,
    PathLike,
    format_path,
    iter_text_blocks,
    open_binary,
    read_remaining_bytes,
)
from symml.gc_control import pause_gc
from symml.read_options import ColumnTypes, get_options, override_options
lazy from symml.data.formats.arff import read_arff
lazy from symml.data.formats.c45 import find_companion, read_c45_data, read_c45_pair
lazy from symml.data.formats.csv import read_delimited
lazy from symml.data.formats.excel import read_workbook
lazy from symml.data.formats.json import read_json
lazy from symml.data.formats.parquet import read_parquet
lazy from symml.data.inference.converter import TableConverter
lazy from symml.data.inference.exact_values import extract_exact_values
lazy from symml.data.inference.number_parser import normalize_name
lazy from symml.data.inference.raw_table import CellValue, RawTable
lazy from symml.data.inference.schema_matching import index_by_unique_key, index_headers
lazy from symml.data.stacking import append_raw_tables, stack_tables
lazy from symml.data.table import Table
lazy from symml.logic.schema import Attribute

BATCH_BYTES = 2**22
SIGNATURE_BYTES = 4096
_UNSUPPORTED_SIGNATURES = {
    rb"BZh\d1AY&SY|\xfd7zXZ\0|\x28\xb5\x2f\xfd|7z\xbc\xaf": "a compressed file",
    rb"ARROW1\0": "an Arrow file",
    rb"%PDF-": "a PDF",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)\b": "a web page or XML",
}

type OptionalSchema = Sequence[Attribute] | None
type TableBatch = tuple[Table, pl.DataFrame]
type FormatReader = Callable[[TableSource], Iterable[RawTable] | None]
"""Returns a file's raw tables, or None to pass the file on to the next format."""


class TableSource:
    """An open file and the arguments for reading it. `batch_bytes` is None for a single batch."""

    def __init__(
        self,
        path: PathLike,
        stream: io.BufferedReader,
        schema: OptionalSchema,
        batch_bytes: int | None,
    ) -> None:
        self.path = path
        self.stream = stream
        self.schema = schema
        self.batch_bytes = batch_bytes
        self.file = format_path(path)
        self.suffix = files.get_suffix(path)
        self.options = get_options(path)
        self.first_bytes = stream.peek(SIGNATURE_BYTES)
        self._blocks = iter_text_blocks(stream, self.file, batch_bytes, self.options.encoding)

    @cached_property
    def first_block(self) -> str:
        return next(self._blocks, "")

    def iter_blocks(self) -> Iterator[str]:
        """Yield the text in blocks of complete lines."""
        yield self.first_block
        yield from self._blocks


@dataclass(frozen=True, kw_only=True)
class TableFormat:
    """A file format: how it is recognized, and how it is read."""

    suffixes: tuple[str, ...]
    reader: FormatReader
    ambiguous_suffixes: tuple[str, ...] = ()  # are also the suffixes of files that are not tables
    signature: bytes = b""  # a pattern for the first bytes
    text_signature: str = ""  # a pattern for the start of the decoded text
    requires_signature: bool = False  # its suffixes are often used for files of other formats
    is_table_only: bool = True  # false if a file may hold baskets or sequences instead

    @property
    def all_suffixes(self) -> tuple[str, ...]:
        return self.suffixes + self.ambiguous_suffixes

    def is_format_of(self, source: TableSource) -> bool:
        """Return whether `source` has a suffix or a signature of this format."""
        if source.suffix in self.all_suffixes and not self.requires_signature:
            return True
        if self.text_signature and source.suffix not in DELIMITED.suffixes:
            return bool(re.match(self.text_signature, source.first_block))
        return bool(self.signature and re.match(self.signature, source.first_bytes))


def _read_parquet(source: TableSource) -> Iterator[RawTable]:
    is_scannable = source.batch_bytes and Path(source.path).suffix in PARQUET.suffixes
    content = source.path if is_scannable else read_remaining_bytes(source.stream, source.file)
    return read_parquet(content, source.file, source.batch_bytes)


def _read_workbook(source: TableSource) -> list[RawTable]:
    content = read_remaining_bytes(source.stream, source.file)
    return [read_workbook(content, source.file, source.schema, source.options)]


def _read_delimited(source: TableSource) -> Iterator[RawTable]:
    return read_delimited(source.iter_blocks(), source.file, source.schema, source.options.types)


C45_NAMES = TableFormat(
    suffixes=(".names",), reader=lambda source: read_c45_pair(source.path, source.batch_bytes)
)
C45_DATA = TableFormat(
    suffixes=(".data",),
    ambiguous_suffixes=(".test",),
    reader=lambda source: read_c45_data(source.iter_blocks(), source.path),
    is_table_only=False,
)
PARQUET = TableFormat(suffixes=(".parquet",), signature=rb"PAR1", reader=_read_parquet)
WORKBOOK = TableFormat(
    suffixes=(".xlsx", ".xls", ".ods"),
    signature=rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    requires_signature=True,
    reader=_read_workbook,
)
ARFF = TableFormat(
    suffixes=(".arff",),
    text_signature=r"(?i)(?:\s|%.*+)*+@relation\b",
    reader=lambda source: read_arff(source.iter_blocks(), source.file),
)
JSON = TableFormat(
    suffixes=(".jsonl", ".ndjson"),
    ambiguous_suffixes=(".json",),
    text_signature=r'\s*\[?\s*\{\s*"',
    reader=lambda source: read_json(source.iter_blocks(), source.file),
)
DELIMITED = TableFormat(suffixes=(".csv", ".tsv"), reader=_read_delimited, is_table_only=False)

FORMATS = (C45_NAMES, C45_DATA, PARQUET, WORKBOOK, ARFF, JSON, DELIMITED)
"""In order of precedence. A file that matches none is read as `DELIMITED`."""

TABLE_SUFFIXES = frozenset(suffix for entry in FORMATS for suffix in entry.suffixes)
TABLE_ONLY_SUFFIXES = frozenset(
    suffix for entry in FORMATS if entry.is_table_only for suffix in entry.all_suffixes
)
C45_SUFFIXES = frozenset(C45_NAMES.all_suffixes + C45_DATA.all_suffixes)


def has_table_signature(text: str) -> bool:
    """Return whether `text` starts with the signature of a format, such as ARFF's `@relation`."""
    return any(
        re.match(table_format.text_signature, text)
        for table_format in FORMATS
        if table_format.text_signature
    )


def is_c45_file(path: PathLike) -> bool:
    """Return whether `path` is a `.names` file, or a data file that has one beside it."""
    return files.get_suffix(path) in C45_SUFFIXES and find_companion(path, ".names") is not None


@pause_gc()
def read_table(
    *paths: PathLike,
    schema: OptionalSchema = None,
    required_names: Collection[str] | None = None,
    types: ColumnTypes = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Table:
    """Read a table from one file, or from several with their rows concatenated.

    Parameters
    ----------
    *paths : str or path-like
        CSV, TSV, ARFF, C4.5, Parquet, JSON or workbook files, optionally gzipped. `-` is standard
        input.
    schema : sequence of Attribute, default=None
        The exact columns of the result. None infers the column types from the first file.
    required_names : collection of str, default=None
        The attributes of `schema` that must be present and valid. None requires all of them.
    types : mapping of str to str, default=None
        The type of each named column: "number", "category", "date" or "text".
    sheet : str, default=None
        The name of the worksheet to read from a workbook.
    encoding : str, default=None
        The encoding of a text file. None accepts UTF-8, UTF-16 and Windows-1252.

    Returns
    -------
    Table
        The encoded rows of all the files.

    Raises
    ------
    DataError
        If a file is unreadable, malformed or ambiguous, or does not match `schema`, or if there
        are no rows.
    LimitError
        If a gzipped file exceeds 1 GiB when decompressed.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as directory:
    ...     path = Path(directory, "staff.csv")
    ...     _ = path.write_text("age,job\\n30,cook\\n41,pilot\\n")
    ...     read_table(path)
    <Table of 2 rows: age, job>
    """
    paths = tuple(override_options(path, types, sheet, encoding) for path in paths)
    return convert_raw_tables(read_raw_tables(paths, schema), schema, required_names)


@pause_gc()
def read_raw_tables(paths: Sequence[PathLike], schema: OptionalSchema) -> list[RawTable]:
    """Return the raw table of each file in `paths` that has rows."""
    if not paths:
        raise DataError("there is no file to read")
    raw_tables = [read_raw_table(path, schema) for path in _drop_names_files(paths)]
    if not any(raw_table.row_count for raw_table in raw_tables):
        raise DataError(
            "this file has no rows of data", raw_tables[0].span, "add rows under the header"
        )
    return [raw_table for raw_table in raw_tables if raw_table.row_count]


@pause_gc()
def convert_raw_tables(
    raw_tables: list[RawTable],
    schema: OptionalSchema = None,
    required_names: Collection[str] | None = None,
) -> Table:
    """Convert `raw_tables` and concatenate their rows. Parameters are as for `read_table`."""
    if schema is not None:
        tables = [
            TableConverter(schema, required_names).to_table(raw_table) for raw_table in raw_tables
        ]
        return stack_tables(tables, schema)
    first_table = TableConverter().to_table(raw_tables[0])
    return append_raw_tables(first_table, raw_tables) if len(raw_tables) > 1 else first_table


def stream_table(
    path: PathLike,
    schema: OptionalSchema,
    required_names: Collection[str] | None = None,
    keep: Sequence[str] = (),
    only_required: bool = False,
    *,
    types: ColumnTypes = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Iterator[TableBatch]:
    """Read a file in batches of rows.

    Parameters
    ----------
    path : str or path-like
        The file. `-` is standard input.
    schema : sequence of Attribute or None
        The columns of each batch. Categories that it does not list are encoded independently in
        each batch. None infers the column types from the first batch.
    required_names : collection of str, default=None
        The attributes of `schema` that must be present and valid. None requires all of them.
    keep : sequence of str, default=()
        The columns to return as unconverted text.
    only_required : bool, default=False
        Whether to skip the attributes outside `required_names`, leaving their values missing.
    types, sheet, encoding : default=None
        As for `read_table`.

    Returns
    -------
    iterator of (Table, polars.DataFrame)
        Each batch and its `keep` columns. A file with only a header yields one empty batch.

    Raises
    ------
    DataError
        During iteration, as for `read_table`, or if a column in `keep` does not exist.
    """
    path = override_options(path, types, sheet, encoding)
    batches = _iter_batches(
        path, TableConverter(schema, required_names, only_required=only_required), keep
    )
    # A thread that waits on standard input could not be interrupted.
    return batches if str(path) == STANDARD_STREAM else _prefetch_batches(batches)


def _iter_batches(
    path: PathLike, converter: TableConverter, keep: Sequence[str]
) -> Iterator[TableBatch]:
    for raw_table in _iter_raw_tables(path, converter.schema, BATCH_BYTES):
        table = converter.to_table(raw_table)
        if converter.schema is None and len(table):
            converter.schema = table.attributes
            converter.required_names = {attribute.name for attribute in table.attributes}
        column_indices = index_headers(raw_table, converter.decoder.log_once) if keep else {}
        text_columns = {
            name: _extract_text_column(raw_table, column_indices, name) for name in keep
        }
        yield table, pl.DataFrame(text_columns)


def _prefetch_batches(batches: Iterator[TableBatch]) -> Iterator[TableBatch]:
    """Yield `batches`, reading the next on another thread while the caller processes one."""
    batch = next(batches, None)
    with ThreadPoolExecutor(1) as pool:
        while batch is not None:
            next_batch = pool.submit(next, batches, None)
            yield batch
            batch = next_batch.result()


def read_rows(
    path: PathLike,
    log_spellings: bool = True,
    *,
    types: ColumnTypes = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> dict[str, list[CellValue]]:
    """Read the columns of a file as exact Python values.

    Parameters
    ----------
    path : str or path-like
        The file. `-` is standard input.
    log_spellings : bool, default=True
        Whether to log a note about values that differ only in letter case. They stay distinct.
    types, sheet, encoding : default=None
        As for `read_table`.

    Returns
    -------
    dict of str to list
        The values by header, with ISO 8601 text for a date and None for a missing value.

    Raises
    ------
    DataError
        If the file is unreadable, malformed or ambiguous.
    """
    return extract_exact_values(
        read_raw_table(override_options(path, types, sheet, encoding)), log_spellings
    )


def _extract_text_column(
    raw_table: RawTable, column_indices: dict[str, int], name: str
) -> pl.Series:
    header = (
        name
        if name in column_indices
        else index_by_unique_key(column_indices, normalize_name).get(normalize_name(name))
    )
    if header is not None:
        return raw_table.get_text_series(column_indices[header])
    if raw_table.is_keyed:
        return pl.Series([None] * raw_table.row_count, dtype=pl.String)
    raise DataError(
        f"there is no column {name}", raw_table.span, suggest_name(name, column_indices)
    )


def read_raw_table(path: PathLike, schema: OptionalSchema = None) -> RawTable:
    """Return all the cells of `path`, before type conversion."""
    (raw_table,) = _iter_raw_tables(path, schema, None)
    return raw_table


def _drop_names_files(paths: Sequence[PathLike]) -> list[PathLike]:
    """Return `paths` without each `.names` file whose `.data` file is also among them."""
    unique_paths = {Path(path) for path in paths}
    return [
        path
        for path in paths
        if files.get_suffix(path) not in C45_NAMES.suffixes
        or find_companion(path, ".data") not in unique_paths
    ]


def _iter_raw_tables(
    path: PathLike, schema: OptionalSchema, batch_bytes: int | None
) -> Iterator[RawTable]:
    """Yield raw tables of about `batch_bytes` each, or a single one if it is None."""
    with open_binary(path) as stream:
        source = TableSource(path, stream, schema, batch_bytes)
        for raw_table in _read_source(source):
            raw_table.options = source.options
            yield raw_table


def _read_source(source: TableSource) -> Iterable[RawTable]:
    for signature, description in _UNSUPPORTED_SIGNATURES.items():
        if re.match(signature, source.first_bytes):
            message = f"this is {description}, not a table that can be read"
            fix = "give the table itself, as CSV, xlsx or Parquet; only gzip is decompressed"
            raise DataError(message, Span(source.file), fix)
    for table_format in FORMATS:
        if table_format.is_format_of(source):
            raw_tables = table_format.reader(source)
            if raw_tables is not None:
                return raw_tables
    return _read_delimited(source)
