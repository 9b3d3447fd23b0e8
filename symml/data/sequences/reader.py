"""Reading sequences from files: one on each line, token and tag columns, or CoNLL-U."""

import csv
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, groupby, islice

from symml.data.formats.separator_detection import count_lines_by_separator
from symml.data.inference.header_detection import find_modal_width
from symml.data.inference.number_parser import normalize_text, parse_cell
from symml.data.readers import TABLE_ONLY_SUFFIXES, read_table
from symml.data.sequences.dataset import Sequences
from symml.data.sequences.measurement_reader import TAG_HEADERS, extract_measurements
from symml.data.sequences.numeric import NumericSequences, as_numeric_sequences
from symml.errors import DataError, Span
from symml.files import PathLike, format_path, get_suffix, read_text
from symml.gc_control import pause_gc
from symml.progress import log_note
from symml.read_options import override_options

MISSING_TAGS = frozenset({"", "_", "?"})
TOKEN_HEADERS = frozenset({"word", "token", "form", "symbol", "observation"})
CONLLU_FIELDS = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
MIN_TABLE_ROWS = 5
MAX_NUMERIC_TAGS = 20
SAMPLE_ROW_COUNT = 1000
MIN_REGULAR_FRACTION = 0.9  # of the rows, which must have the same width to count as columns
TABLE_INPUT_FIX = (
    "if each line is a sequence, delete the header; for columns of symbols and tags, write "
    "`symbol` and `tag` in it; for a column of sequences and a class, use hmm_classifier; "
    "for measurements, keep only numbers, dates, `sequence` and the --target column"
)

type TokenRows = list[list[str]]
type TaggedSequence = tuple[Sequence[Hashable], Sequence[Hashable] | None]


def read_sequences(
    *paths: PathLike,
    target: str | int | None = None,
    states: Iterable[str] = (),
    encoding: str | None = None,
) -> Sequences:
    """Read sequences from text files.

    Parameters
    ----------
    *paths : str or path-like
        Files with one sequence on each line, with token and tag columns, or in CoNLL-U format;
        or tables of measurements.
    target : str or int, default=None
        The tag column, by header or by number from 1. None selects the column with the most
        values in `states`; without `states`, the last column, or UPOS for CoNLL-U.
    states : iterable of str, default=()
        The known states, used only to select the tag column.
    encoding : str, default=None
        The encoding of the files. None accepts UTF-8, UTF-16 and Windows-1252.

    Returns
    -------
    Sequences
        The sequences of all the files, with `tags` if any file has them.

    Raises
    ------
    DataError
        If a file is unreadable or is a table, there is no sequence, or `target` does not exist.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as directory:
    ...     path = Path(directory, "weather.txt")
    ...     _ = path.write_text("sun sun rain\\nrain sun\\n")
    ...     list(read_sequences(path))
    [['sun', 'sun', 'rain'], ['rain', 'sun']]
    """
    return read_measurements(
        [override_options(path, encoding=encoding) for path in paths], target, states
    )


@pause_gc()
def read_measurements(
    paths: Sequence[PathLike],
    target: str | int | None,
    states: Iterable[str],
    names: Sequence[str] = (),
) -> Sequences:
    """As `read_sequences`. `names` selects the columns of a table of measurements."""
    parts = [_read_sequence_file(path, target, frozenset(states), names) for path in paths]
    tables = [part for part in parts if isinstance(part, NumericSequences)]
    if len(parts) == len(tables) == 1:
        return tables[0]
    if tables and (len(tables) < len(parts) or len({table.names for table in tables}) > 1):
        raise DataError("these files do not have the same columns of measurements")
    pairs = [*_iter_tagged_sequences(part) for part in parts]
    if not pairs:
        raise DataError("there are no sequences here", Span(format_path(paths[0]) if paths else ""))
    sequences = Sequences.from_lists([symbols for symbols, _ in pairs])
    if tables:
        sequences = replace(as_numeric_sequences(sequences), names=tables[0].names)
    tag_lists = [tags or [None] * len(symbols) for symbols, tags in pairs]
    has_tags = any(tag is not None for tags in tag_lists for tag in tags)
    return replace(sequences, tags=Sequences.from_lists(tag_lists)) if has_tags else sequences


def _iter_tagged_sequences(
    part: NumericSequences | list[TaggedSequence],
) -> Iterable[TaggedSequence]:
    if isinstance(part, NumericSequences):
        return zip(part, part.tags or [None] * len(part), strict=True)
    return part


def _read_measurement_table(
    path: PathLike,
    target: str | int | None,
    names: Sequence[str],
    blocks: list[TokenRows],
    cause: str,
) -> NumericSequences:
    """Read a table of measurements, or raise DataError with `cause` for any other table."""
    block_lengths = [len(block) - (k == 0) for k, block in enumerate(blocks)]
    sequences = extract_measurements(read_table(path), target, names, block_lengths)
    if sequences is None:
        raise DataError(cause, Span(format_path(path)), TABLE_INPUT_FIX)
    return sequences


def _read_sequence_file(
    path: PathLike, target: str | int | None, states: frozenset[str], names: Sequence[str]
) -> NumericSequences | list[TaggedSequence]:
    """Return the measurements in `path`, or the symbols and the tags of each sequence."""
    span = Span(format_path(path))
    if get_suffix(path) in TABLE_ONLY_SUFFIXES:
        cause = "this is a table, not a text file of sequences"
        return _read_measurement_table(path, target, names, [], cause)
    text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
    lines = [line.rstrip() for line in text.lstrip("\ufeff").strip("\n").split("\n")]
    rows, is_delimited = _split_fields(lines, span)
    header = []
    if any(len(row) == len(CONLLU_FIELDS) and row[0] == "1" for row in rows[:50]) and "\t" in text:
        word_rows = (
            row
            for row in rows
            if not row or (row[0].isdecimal() and len(row) == len(CONLLU_FIELDS))
        )
        rows, header = [row[1:] for row in word_rows], CONLLU_FIELDS[1:]
        target = target or (None if states else "upos")
    elif _is_header(rows[0]):
        header = [cell.lower() for cell in rows.pop(0)]
    blocks = [list(block) for is_nonempty, block in groupby(rows, bool) if is_nonempty]
    if not header and (_is_table(blocks) or _has_header_over_numbers(blocks)):
        cause = "this looks like a table with a header, not sequences"
        return _read_measurement_table(path, target, names, blocks, cause)
    if header or target is not None or _is_token_per_line(blocks, is_delimited):
        tag_index = _find_tag_column(blocks, header, target, states, span)
        _check_tags_are_not_measurements(blocks, tag_index, span)
        return [
            ([row[0] or None for row in block], [_get_tag(row, tag_index) for row in block])
            for block in blocks
        ]
    rows = [_strip_empty_cells(row) for block in blocks for row in block]
    if rows and max(map(len, rows)) == 1:
        log_note(f"{format_path(path)}: reading each line as a sequence of letters")
        return [(list(row[0]), None) for row in rows]
    return [([cell or None for cell in row], None) for row in rows]


def _check_tags_are_not_measurements(blocks: list[TokenRows], tag_index: int, span: Span) -> None:
    rows = list(islice(chain.from_iterable(blocks), SAMPLE_ROW_COUNT))
    tags = [*filter(None, {_get_tag(row, tag_index) for row in rows})]
    if len(tags) > max(MAX_NUMERIC_TAGS, len(rows) / 4) and _are_mostly_numbers(tags):
        cause = (
            f"column {tag_index + 1} would be the tags, but it has {len(tags)} different numbers"
        )
        fix = "for measurements, add a header, such as `state,value`; write decimals with a point"
        raise DataError(cause, span, fix)


def _strip_empty_cells(row: list[str]) -> list[str]:
    """Return `row` without the empty cells that pad its ends."""
    indices = [j for j, cell in enumerate(row) if cell]
    return row[indices[0] : indices[-1] + 1] if indices else []


def _has_header_over_numbers(blocks: list[TokenRows]) -> bool:
    """Return whether the first row has only names, and a column under it mostly has numbers."""
    rows = list(islice(chain.from_iterable(blocks), SAMPLE_ROW_COUNT))
    if len(rows) < MIN_TABLE_ROWS or any(map(parse_cell, rows[0])):
        return False
    if any(len(row) > len(rows[0]) for row in rows) or not set(rows[0]).isdisjoint(
        [*row for row in rows[1:]]
    ):
        return False
    return any(_are_mostly_numbers(cells) for cells in zip(*rows[1:], strict=False))


def _are_mostly_numbers(cells: Sequence[str]) -> bool:
    return sum(parse_cell(cell) is not None for cell in cells) > len(cells) / 2


def _split_fields(lines: list[str], span: Span) -> tuple[TokenRows, bool]:
    """Return the cells of each line, and whether a tab, comma or semicolon separates them."""
    nonempty_lines = [line for line in lines if line]
    normalize_cached = cache(normalize_text)
    line_counts = count_lines_by_separator(nonempty_lines)
    if line_counts["\t"]:
        return [[*map(normalize_cached, line.split("\t"))] if line else [] for line in lines], True
    has_semicolon_header = ";" in lines[0] and "," not in lines[0]  # commas are then decimal
    for separator in ";," if has_semicolon_header else ",;":
        if line_counts[separator] > len(nonempty_lines) / 2:
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            try:
                rows = [[*map(normalize_cached, row)] for row in reader]
            except csv.Error as error:
                raise DataError(f"cannot read this file: {error}", span) from None
            if sum(" " in cell for row in rows for cell in row) < len(nonempty_lines) / 2:
                return [row if any(row) else [] for row in rows], True
            if _is_table([rows]):
                return rows, True
    return [normalize_text(line).split() for line in lines], False


def _is_table(blocks: list[TokenRows]) -> bool:
    """Return whether `blocks` is one block of equal-width rows under a header.

    A header's names never recur, while the cells of some column repeat or are numeric.
    """
    rows = max(blocks, key=len, default=[])
    if len(rows) < max(MIN_TABLE_ROWS, MIN_REGULAR_FRACTION * sum(map(len, blocks)) - 2):
        return False
    width, regular_row_count = find_modal_width(rows)
    if width < 2 or regular_row_count < max(MIN_TABLE_ROWS, MIN_REGULAR_FRACTION * len(rows) - 1):
        return False
    header, *body = (row for row in rows if len(row) == width)
    names = set(header) - {""}
    if any(map(parse_cell, names)) or not all(map(names.isdisjoint, body)):
        return False
    columns = zip(*body[:SAMPLE_ROW_COUNT], strict=True)
    return any(
        len(set(cells)) <= len(cells) / 2 or all(map(parse_cell, cells)) for cells in columns
    )


def _is_header(row: list[str]) -> bool:
    names = [cell.lower() for cell in row]
    return len(row) > 1 and names[0] in TOKEN_HEADERS and not TAG_HEADERS.isdisjoint(names[1:])


def _is_token_per_line(blocks: list[TokenRows], is_delimited: bool) -> bool:
    """Return whether each line is one symbol and its tags, rather than a complete sequence."""
    rows = [row for block in blocks for row in block]
    has_blank_separators = 1 < len(blocks) < len(rows)
    width, regular_row_count = find_modal_width(rows, min_width=2)
    if not regular_row_count:
        symbols = {row[0] for row in rows}
        return (
            has_blank_separators
            or (any("." in symbol for symbol in symbols) and _are_mostly_numbers([*symbols]))
            or len(symbols) <= len(rows) / 2
            or all(len(symbol) == 1 for symbol in symbols)
        )
    multi_cell_count = sum(len(row) > 1 for row in rows)
    return regular_row_count >= MIN_REGULAR_FRACTION * multi_cell_count and (
        has_blank_separators or (is_delimited and width <= 3)
    )


def _find_tag_column(
    blocks: list[TokenRows],
    header: list[str],
    target: str | int | None,
    states: frozenset[str],
    span: Span,
) -> int:
    rows = [row for block in blocks for row in block]
    width, _ = find_modal_width(rows, min_width=2)
    candidate_indices = range(1, max(width, len(header)))
    if target is None:
        if len(candidate_indices) > 1 and not states:
            column_number = candidate_indices[-1] + 1
            log_note(f"taking the tags from column {column_number}; --target 2 takes the second")
        sample = rows[:SAMPLE_ROW_COUNT]
        state_counts = {
            j: sum(_get_tag(row, j) in states for row in sample)
            for j in reversed(candidate_indices)
        }
        return max(state_counts, key=state_counts.__getitem__, default=1)
    choices = {str(j + 1): j for j in candidate_indices} | {
        name: j for j, name in enumerate(header) if j
    }
    if str(target).lower() not in choices:
        fix = f"choose from {', '.join(choices)}" if choices else "give a file with tags"
        raise DataError(f"there is no column of tags {target}", span, fix)
    return choices[str(target).lower()]


def _get_tag(row: list[str], j: int) -> str | None:
    return row[j] if j < len(row) and row[j] not in MISSING_TAGS else None
