"""Reading baskets from files of any layout, and normalizing their items."""

import re
from collections.abc import Sequence
from itertools import chain
from unicodedata import normalize

import numpy as np

from symml.data.formats.csv import read_delimited
from symml.data.formats.separator_detection import detect_list_separator
from symml.data.inference.number_parser import MISSING_MARKERS, normalize_name, normalize_text
from symml.data.readers import (
    TABLE_ONLY_SUFFIXES,
    has_table_signature,
    is_c45_file,
    read_raw_table,
    read_table,
)
from symml.data.relational.examples import Examples
from symml.data.relational.reader import LOGIC_SUFFIXES, is_database, read_relational
from symml.data.table import Table
from symml.data.transactions.dataset import Transactions
from symml.data.transactions.layout_detection import has_id_item_pairs, is_positional_table
from symml.data.transactions.table_format import (
    ITEM_HEADER,
    NUMBERED_ITEM_HEADER,
    TRANSACTION_HEADER,
    MiningInput,
    TransactionLayout,
    extract_transactions,
)
from symml.data.transactions.text_format import (
    read_basket_lines,
    sample_lines,
    split_preamble,
    split_rows,
)
from symml.errors import DataError, Span
from symml.files import (
    STANDARD_STREAM,
    PathLike,
    buffer_stdin,
    format_path,
    get_suffix,
    read_text,
)
from symml.logic.program import Observation
from symml.logic.schema import CATEGORY, Attribute, make_attribute_names
from symml.logic.sources import read_program
from symml.progress import log_note, suppress_notes_and_progress
from symml.read_options import ColumnTypes, get_options, override_options

INTEGER_PATTERN = re.compile(r"0|[1-9][0-9]{0,17}")


def read_baskets(
    *paths: PathLike,
    layout: str = "auto",
    transaction: str | None = None,
    item: str | None = None,
    target: str | None = None,
    keys: Sequence[str] | None = None,
    types: ColumnTypes = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> MiningInput:
    """Read data for itemset and association rule mining.

    Parameters
    ----------
    *paths : str or path-like
        Basket lists, tables, logic files, or one database. The first file determines the layout.
    layout : {"auto", "baskets", "long", "quantities", "table"}, default="auto"
        "baskets" has a basket in each row, "long" a (transaction, item) pair in each row, and
        "quantities" a column for each item. "table" is an ordinary table. "auto" detects it.
    transaction : str, default=None
        The transaction ID column of a long table.
    item : str, default=None
        The item column of a long table.
    target : str, default=None
        For a database, a column of the table whose rows are the examples.
    keys : sequence of str, default=None
        For a database, key overrides such as "cars.train_id=trains.id".
    types, sheet, encoding : default=None
        As for `read_table`.

    Returns
    -------
    Transactions, Table, Examples or list of Observation
        Baskets, an ordinary table, or first-order data, according to the content of the files.

    Raises
    ------
    DataError
        If a file is unreadable or empty, or its layout is ambiguous.
    ModelError
        If `layout` is unknown.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as directory:
    ...     path = Path(directory, "baskets.txt")
    ...     _ = path.write_text("milk,bread\\nmilk\\n")
    ...     list(read_baskets(path))
    [('bread', 'milk'), ('milk',)]
    """
    paths = tuple(override_options(path, types, sheet, encoding) for path in paths)
    if keys and (relational := read_relational(paths, target, keys)):
        return relational[0]
    return read_with_layout(paths, TransactionLayout(layout, transaction, item, target))


def read_with_layout(paths: Sequence[PathLike], layout: TransactionLayout) -> MiningInput:
    """Read `paths` as `read_baskets` does, with a validated `layout`."""
    if not paths:
        raise DataError("there is no file to read")
    if STANDARD_STREAM in map(str, paths):
        with buffer_stdin(paths) as copies:  # layout detection reads the input twice
            return read_with_layout(copies, layout)
    if examples := read_examples(paths, layout.target):
        return examples
    try:
        return _normalize_items(_read_files(paths, layout))
    except DataError as error:
        error.span = error.span or Span(format_path(paths[0]))
        raise


def _read_files(paths: Sequence[PathLike], layout: TransactionLayout) -> Transactions | Table:
    if (
        get_suffix(paths[0]) in TABLE_ONLY_SUFFIXES
        or is_c45_file(paths[0])
        or has_table_signature(text := read_text(paths[0]))
    ):
        return extract_transactions(_read_table_with_ids(paths), layout)
    _, head = split_preamble(sample_lines(text))
    sample = split_rows(head, detect_list_separator(head), paths[0])
    if layout.name == "auto" and not layout.is_long and has_id_item_pairs(sample):
        layout = TransactionLayout("long")
    is_table = (
        layout.name == "auto" and not layout.is_long and is_positional_table(sample, paths[0])
    )
    if is_table or layout.is_long or layout.name in ("table", "quantities"):
        return _read_text_table(paths, text, layout)
    texts = chain([text], map(read_text, paths[1:]))
    return read_basket_lines(paths, texts, is_declared=layout.name == "baskets")


def read_examples(
    paths: Sequence[PathLike], target: str | None
) -> Examples | list[Observation] | None:
    """Return the observations or examples of logic files or a database; None for other files."""
    if get_suffix(paths[0]) not in LOGIC_SUFFIXES and not is_database(paths[0]):
        return None
    programs = (read_program(path) for path in paths if get_suffix(path) == ".kb")
    if observations := [
        observation for program in programs for observation in program.find(Observation)
    ]:
        return observations
    if relational := read_relational(paths, target):
        return relational[0]
    raise DataError("this file has no observations or examples", Span(str(paths[0])))


def _read_text_table(
    paths: Sequence[PathLike], text: str, layout: TransactionLayout
) -> Transactions | Table:
    """Read a delimited table, with IDs and items as text so that `007` and `C12` are preserved."""
    with suppress_notes_and_progress():
        raw_table = next(read_delimited(iter([sample_lines(text)]), format_path(paths[0]), None))
    headers = [normalize_text(header) for header in raw_table.headers]
    has_item_column = any(
        ITEM_HEADER.fullmatch(normalize_name(header))
        or NUMBERED_ITEM_HEADER.fullmatch(normalize_name(header))
        for header in headers
    )
    if (
        layout.name not in ("table", "quantities")
        and raw_table.has_header
        and all(headers)
        and (has_item_column or layout.is_long)
    ):
        name_header_pairs = zip(make_attribute_names(headers), headers, strict=True)
        schema = [Attribute(name, CATEGORY, label=header) for name, header in name_header_pairs]
        dataset = extract_transactions(read_table(*paths, schema=schema), layout)
        if isinstance(dataset, Transactions):
            return dataset
    return extract_transactions(_read_table_with_ids(paths), layout)


def _read_table_with_ids(paths: Sequence[PathLike]) -> Table:
    """Read a table whose basket ID column may mix numbers with text such as `C7001`."""
    try:
        return read_table(*paths)
    except DataError:
        with suppress_notes_and_progress():
            headers = read_raw_table(paths[0], None).headers
        types = {
            normalize_text(header): "category"
            for header in headers
            if TRANSACTION_HEADER.fullmatch(normalize_name(header))
        }
        if not types:
            raise
        return read_table(*paths, types={**types, **get_options(paths[0]).types})


def _normalize_items(dataset: Transactions | Table) -> Transactions | Table:
    """Trim the items, and convert them to integers if all are, or else unify their letter case."""
    if isinstance(dataset, Table):
        return dataset
    texts = {item: normalize_text(item) for item in dataset.vocabulary if isinstance(item, str)}
    texts = {item: text for item, text in texts.items() if text not in MISSING_MARKERS}
    are_integers = all(map(INTEGER_PATTERN.fullmatch, texts.values()))
    names = (
        {raw_item: int(text) for raw_item, text in texts.items()}
        if are_integers
        else _map_to_frequent_spellings(dataset, texts)
    )
    return dataset.rename_items(lambda item: names.get(item) if isinstance(item, str) else item)


def _map_to_frequent_spellings(baskets: Transactions, texts: dict[str, str]) -> dict[str, str]:
    """Map each item to its most frequent spelling. Single letters are case-sensitive codes."""
    item_counts = np.bincount(baskets.codes, minlength=len(baskets.vocabulary))
    keys = {
        item: normalize("NFKC", text).casefold() if len(text) > 1 else text
        for item, text in texts.items()
    }
    canonical: dict[str, str] = {}
    for code in np.argsort(-item_counts, kind="stable").tolist():
        if (item := baskets.vocabulary[code]) in keys:
            canonical.setdefault(keys[item], texts[item])
    variant = next((item for item in texts if canonical[keys[item]] != texts[item]), None)
    if variant:
        spelling = canonical[keys[variant]]
        log_note(f"items that differ only in case are one: {texts[variant]} is {spelling}")
    return {item: canonical[key] for item, key in keys.items()}
