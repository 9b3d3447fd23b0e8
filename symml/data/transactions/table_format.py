"""Detecting tables that hold baskets, and extracting the baskets."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from symml.data.dataset import is_frame, is_sparse
from symml.data.frames import as_table
from symml.data.inference.number_parser import normalize_name
from symml.data.table import Table
from symml.data.transactions.dataset import Transactions
from symml.errors import DataError, ModelError
from symml.logic.program import Observation
from symml.logic.schema import NUMBER
from symml.logic.terms import Constant
from symml.progress import log_note
lazy from symml.data.relational.examples import Examples
lazy from symml.data.transactions.reader import read_with_layout

LAYOUTS = ("auto", "baskets", "long", "quantities", "table")
MIN_EMPTY_FRACTION = 0.25  # of the cells of a table of quantities, which are zero or missing
MIN_SPARSE_COLUMN_FRACTION = 0.75  # of its columns, which have at least one such cell
_ID_SUFFIX = r"[ #.-]?(id|no\.?|nr|num|number|code|key)?"
TRANSACTION_HEADER = re.compile(
    rf"(transactions?|trans|txn|tid|basket|order|invoice|receipt|cart|session|ticket|bill){_ID_SUFFIX}"
)
CUSTOMER_HEADER = re.compile(rf"(customer|client|member|user|id){_ID_SUFFIX}")
ITEM_HEADER = re.compile(
    rf"(item|product|article|sku|stock)s?([ -]?(name|description|list)|{_ID_SUFFIX})"
)
NUMBERED_ITEM_HEADER = re.compile(r"(item|product|article)[ #.-]?\d+")

type MiningInput = Transactions | Table | Examples | list[Observation]


@dataclass(frozen=True)
class TransactionLayout:
    """The layout of basket data. `transaction` and `item` name the columns of a long table."""

    name: str = "auto"
    transaction: str | None = None
    item: str | None = None
    target: str | None = None  # of a database

    def __post_init__(self) -> None:
        if self.name not in LAYOUTS:
            fix = f"choose from {', '.join(LAYOUTS)}"
            raise ModelError(f"unknown layout {self.name!r}", fix=fix)

    @property
    def is_long(self) -> bool:
        """Whether the options specify a long table."""
        return self.name == "long" or bool(self.transaction or self.item)


def apply_layout(X: Any, layout: TransactionLayout) -> MiningInput:
    """Convert `X` to baskets, an ordinary table or a list of observations, following `layout`."""
    if isinstance(X, str | os.PathLike):
        return read_with_layout([X], layout)
    if isinstance(X, Transactions):
        return X
    if is_sparse(X):
        rows, columns = X.nonzero()
        return Transactions.from_pairs(range(X.shape[1]), rows, columns, X.shape[0])
    if isinstance(X, np.ndarray) and X.ndim == 2 and layout.name == "baskets":
        return Transactions.from_collections(X.tolist())
    if isinstance(X, Table) or is_frame(X) or getattr(X, "ndim", 1) == 2:
        return extract_transactions(as_table(X), layout)
    if not isinstance(X, list | Mapping):
        X = X.to_list() if hasattr(X, "to_list") else list(X)
    first_row = X[0] if X and isinstance(X, list) else None
    if isinstance(first_row, Observation):
        return X
    if isinstance(first_row, Mapping) or layout.is_long or layout.name == "table":
        return extract_transactions(as_table(X), layout)
    return Transactions.from_collections(X)


def extract_transactions(table: Table, layout: TransactionLayout) -> Transactions | Table:
    """Return the baskets in `table`, or `table` itself if it is an ordinary table."""
    headers = [attribute.column for attribute in table.attributes]
    if layout.name == "table":
        return table
    if layout.name == "quantities":
        return _read_quantities(table, _find_id_column(table))
    numbered_item_columns = _find_header_indices(NUMBERED_ITEM_HEADER, headers)
    if layout.name == "baskets" or (not layout.is_long and len(numbered_item_columns) > 1):
        return _read_wide_format(table, numbered_item_columns or range(len(headers)))
    item_columns = (
        [table.get_column_index(layout.item)]
        if layout.item
        else _find_header_indices(ITEM_HEADER, headers)
    )
    if (
        not layout.is_long
        and len(headers) <= 2
        and item_columns
        and _has_item_lists(table, item_columns[0])
    ):
        return _split_item_lists(table, item_columns[0])
    columns = _find_long_format_columns(table, headers, item_columns, layout)
    if columns:
        return _read_long_format(table, *columns)
    id_column = _find_id_column(table)
    return _read_quantities(table, id_column) if _has_quantities(table, id_column) else table


def _find_id_column(table: Table) -> int | None:
    """Return the index of the column that identifies each row, or None."""
    headers = [attribute.column for attribute in table.attributes]
    candidates = _find_header_indices(TRANSACTION_HEADER, headers) + _find_header_indices(
        CUSTOMER_HEADER, headers
    )
    if headers and (table.attributes[0].kind != NUMBER or _is_counter(table.values[:, 0])):
        candidates.append(0)
    return next((index for index in candidates if not _has_duplicates(table, index)), None)


def _is_counter(values: np.ndarray) -> bool:
    return len(values) > 3 and bool((np.diff(values) > 0).all())


def _has_quantities(table: Table, id_column: int | None) -> bool:
    """Return whether each row is a basket and each column except `id_column` an item's quantity.

    Raise DataError for a table that may equally be an ordinary table of counts or codes.
    """
    indices = [index for index in range(table.shape[1]) if index != id_column]
    if len(indices) < 2 or any(table.attributes[index].kind != NUMBER for index in indices):
        return False
    quantities = np.nan_to_num(table.values[:, indices])
    is_empty = quantities == 0
    if (
        is_empty.mean() < MIN_EMPTY_FRACTION
        or is_empty.any(axis=0).mean() < MIN_SPARSE_COLUMN_FRACTION
    ):
        return False
    if np.isin(quantities, (0, 1)).all():  # without an ID, this is mined as a binary table
        return id_column is not None
    if id_column is not None and TRANSACTION_HEADER.fullmatch(
        normalize_name(table.attributes[id_column].column)
    ):
        return True
    if (quantities < 0).any() or (quantities % 1).any():
        return False
    message = "this may be an ordinary table, or baskets with a column for each item's quantity"
    raise DataError(message, fix="give --layout table or --layout quantities")


def _read_quantities(table: Table, id_column: int | None) -> Transactions:
    """Return a basket for each row, with the columns whose quantity is positive as its items."""
    indices = [index for index in range(table.shape[1]) if index != id_column]
    attributes = [table.attributes[index] for index in indices]
    for attribute in attributes:
        if attribute.kind != NUMBER and attribute.categories:
            message = f"the column {attribute.column} does not hold quantities"
            raise DataError(message, fix="remove it, or give --layout table")
    log_note("read as a basket in each row, with a column for each item's quantity; see --layout")
    rows, codes = np.nonzero(table.values[:, indices] > 0)
    baskets = Transactions.from_pairs(
        [attribute.column for attribute in attributes], rows, codes, len(table)
    )
    if id_column is None:
        return baskets
    ids, id_codes = _factorize_column(table, id_column)
    return replace(baskets, ids=[ids[code] for code in id_codes.tolist()])


def _find_header_indices(pattern: re.Pattern[str], headers: Sequence[str]) -> list[int]:
    return [j for j, header in enumerate(headers) if pattern.fullmatch(normalize_name(header))]


def _find_long_format_columns(
    table: Table, headers: list[str], item_columns: list[int], layout: TransactionLayout
) -> tuple[int, int] | None:
    """Return the transaction and item column indices of a long table, or None if it is not one."""
    named_columns = [table.get_column_index(layout.transaction)] if layout.transaction else []
    transaction_columns = named_columns or _find_header_indices(TRANSACTION_HEADER, headers)
    customer_columns = _find_header_indices(CUSTOMER_HEADER, headers)
    if len(headers) == 2 and (
        transaction_columns or item_columns or customer_columns or layout.is_long
    ):
        id_column = (
            transaction_columns or [1 - j for j in item_columns] or customer_columns or [0]
        )[0]
        transaction_columns, item_columns = [id_column], [1 - id_column]
    transaction_columns, customer_columns = (
        [j for j in candidates if layout.is_long or _has_duplicates(table, j)]
        for candidates in (transaction_columns, customer_columns)
    )
    fix = "name its columns with --transaction and --item, or give --layout table"
    if transaction_columns and item_columns and transaction_columns[0] != item_columns[0]:
        return transaction_columns[0], item_columns[0]
    if layout.is_long or (customer_columns and item_columns):
        raise DataError("this looks like a long table, but its baskets are not clear", fix=fix)
    return None


def _has_duplicates(table: Table, j: int) -> bool:
    present_values = table.values[~np.isnan(table.values[:, j]), j]
    return len(np.unique(present_values)) < len(present_values)


def _factorize_column(table: Table, j: int) -> tuple[list[Constant | None], np.ndarray]:
    """Return the distinct values of column `j` (None if missing), and each row's index in them."""
    codes, inverse = np.unique(table.values[:, j], return_inverse=True)
    values = [table.attributes[j].decode(code) if code == code else None for code in codes.tolist()]
    return values, inverse


def _read_long_format(table: Table, transaction_column: int, item_column: int) -> Transactions:
    transaction_header, item_header = (
        table.attributes[j].column for j in (transaction_column, item_column)
    )
    log_note(
        f"read as a long table: each {transaction_header} is a basket of {item_header}; "
        "see --layout"
    )
    if (has_no_id := np.isnan(table.values[:, transaction_column])).any():
        log_note(f"left out {has_no_id.sum():,} rows that have no {transaction_header}")
        table = table[~has_no_id]
    ids, transaction_indices = _factorize_column(table, transaction_column)
    vocabulary, codes = _factorize_column(table, item_column)
    baskets = Transactions.from_pairs(vocabulary, transaction_indices, codes, len(ids))
    # Renaming sorts the vocabulary and drops missing items.
    return replace(baskets, ids=ids).rename_items(lambda name: name)


def _read_wide_format(table: Table, column_indices: Sequence[int]) -> Transactions:
    """Return a basket for each row, with its values in `column_indices` as the items."""
    columns = [
        np.array(values, object)[codes]
        for values, codes in (_factorize_column(table, j) for j in column_indices)
    ]
    return Transactions.from_collections(np.column_stack(columns).tolist())


def _has_item_lists(table: Table, j: int) -> bool:
    """Return whether each cell of column `j` is a delimited list of items."""
    cells = table.attributes[j].categories
    is_one_row_per_id = table.shape[1] == 1 or not _has_duplicates(table, 1 - j)
    list_count = sum(bool(re.search("[,;|]", cell)) for cell in cells)
    return is_one_row_per_id and list_count > len(cells) / 4


def _split_item_lists(table: Table, j: int) -> Transactions:
    values, codes = _factorize_column(table, j)
    cells = [str(value or "") for value in values]
    separator = max(",;|", key="".join(cells).count)
    item_lists = [
        [item.strip(" '\"[]{}") or None for item in cell.split(separator)] for cell in cells
    ]
    baskets = Transactions.from_collections([item_lists[code] for code in codes.tolist()])
    if table.shape[1] == 1:
        return baskets
    ids, codes = _factorize_column(table, 1 - j)
    return replace(baskets, ids=[ids[code] for code in codes.tolist()])
