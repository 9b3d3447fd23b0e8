"""Reading CSV and other delimited text, block by block."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from symml.data.formats.csv_quoting import QuoteStyle
from symml.data.formats.csv_splitter import MAX_CELL_LENGTH, SAMPLE_SIZE, CsvSplitter, TextBlock
from symml.data.formats.separator_detection import detect_table_separator
from symml.data.inference.header_detection import TableLayout, count_nonempty_cells, detect_layout
from symml.data.inference.raw_table import RawTable
from symml.data.inference.summary_rows import SummaryFilter
from symml.data.inference.text_grid import Grid
from symml.errors import DataError, Span
from symml.logic.schema import Attribute
from symml.progress import log_note


def read_delimited(
    blocks: Iterator[str],
    file: str,
    schema: Sequence[Attribute] | None,
    known_headers: Iterable[str] = (),
) -> Iterator[RawTable]:
    """Yield a raw table for each text block. With a `schema`, rows of empty cells are retained.

    Header detection treats `known_headers` and the names in `schema` as column names.
    """
    blocks = _align_blocks_to_rows(blocks)
    first_block = next(blocks, "")
    if first_block.count("\0", 0, 1000) > len(first_block[:1000]) / 4:
        raise DataError("this is not text", Span(file), "save it as CSV in UTF-8")
    splitter = CsvSplitter(
        file, detect_table_separator(first_block[:SAMPLE_SIZE], file), keep_empty=schema is not None
    )
    sample = splitter.sample_rows(first_block)
    if not any(count_nonempty_cells(cells) for _, cells in sample):
        raise DataError("this file is empty", Span(file))
    layout = detect_layout(sample, file, schema, known_headers)
    splitter.line_number, first_block = _skip_to_line(first_block, layout.first_data_line)
    quoting = QuoteStyle.from_text(first_block, splitter.separator)
    data_blocks = _strip_footer(chain([first_block], blocks), splitter, layout)
    marked_blocks = ((quoting.mark_literals(text), tail) for text, tail in data_blocks)
    for raw_table in _split_blocks(marked_blocks, splitter, layout):
        raw_table.unquoted_missing_markers = quoting.unquoted_missing_markers
        yield raw_table
    if empty_row_count := splitter.empty_row_count:
        message = "this row has only separators, and is read as a row with every value missing"
        if empty_row_count > 1:
            message += f"; there are {empty_row_count:,} such rows"
        log_note(f"{Span(file, splitter.first_empty_line)}: {message}")


def _strip_footer(
    blocks: Iterator[str], splitter: CsvSplitter, layout: TableLayout
) -> Iterator[TextBlock]:
    """Yield `blocks` without the footer. The last two are merged, as it may fill the last."""
    buffered: list[str] = []
    for block in blocks:
        buffered.append(block)
        if len(buffered) > 2:
            yield buffered.pop(0), []
    yield splitter.strip_footer("".join(buffered), layout)


def _split_blocks(
    blocks: Iterator[TextBlock], splitter: CsvSplitter, layout: TableLayout
) -> Iterator[RawTable]:
    """Yield a raw table for each block, without its summary rows."""
    summary_filter = SummaryFilter(len(layout.headers))
    for index, block in enumerate(blocks):
        # A polars splitter parses only the columns requested so far, so summing needs a new one.
        summary_splitter = replace(splitter, polars_splitter=None)
        first_line = splitter.line_number
        grid, (text, tail) = _split_block(splitter, layout, block, blocks)
        is_single_block = bool(tail) and not index
        # Searching every block for total labels is slow, so that starts only once one is found.
        if summary_filter.row_count:
            sample = text
        elif index == 0:
            sample = text[:SAMPLE_SIZE]
        else:
            sample = ""
        source = grid if is_single_block else partial(summary_splitter.split_block, text, layout)
        summary_rows = summary_filter.find_rows(source, sample, tail)
        get_line = partial(splitter.get_line, text, first_line)
        yield splitter.build_raw_table(grid, layout, get_line, summary_rows)
    summary_filter.log_removed_rows(splitter.file)


def _split_block(
    splitter: CsvSplitter,
    layout: TableLayout,
    block: TextBlock,
    remaining_blocks: Iterator[TextBlock],
) -> tuple[Grid, TextBlock]:
    """Split `block`, extending it from `remaining_blocks` while it ends inside a quoted cell.

    That happens when an unpaired quote makes `_align_blocks_to_rows` cut at the wrong line.
    """
    text, tail = block
    while True:
        try:
            return splitter.split_block(text, layout), (text, tail)
        except DataError as error:
            is_truncated = isinstance(error.__cause__, csv.Error) and len(text) < MAX_CELL_LENGTH
            if not (is_truncated and (next_block := next(remaining_blocks, None))):
                raise
            text, tail = text + next_block[0], next_block[1]


def _align_blocks_to_rows(blocks: Iterable[str]) -> Iterator[str]:
    """Merge `blocks` so that none ends inside quotes, and convert CR line ends to LF."""
    buffered, is_in_quotes = [], False
    for block in blocks:
        buffered.append(block if "\n" in block else block.replace("\r", "\n"))
        is_in_quotes ^= '"' in block and block.count('"') % 2 == 1
        # A quote that is still open after `MAX_CELL_LENGTH` characters is unpaired, as in 5".
        if not is_in_quotes or sum(map(len, buffered[1:])) > MAX_CELL_LENGTH:
            yield "".join(buffered)
            buffered, is_in_quotes = [], False
    if buffered:
        yield "".join(buffered)


def _skip_to_line(text: str, target_line: int) -> tuple[int, str]:
    """Return the line number reached, and `text` from the start of `target_line`."""
    offset, line_number = 0, 1
    for line_end in islice(re.finditer(r"\r\n?|\n|\Z", text), target_line - 1):
        offset, line_number = line_end.end(), line_number + 1
    return line_number, text[offset:]
