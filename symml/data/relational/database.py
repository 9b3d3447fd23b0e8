"""Opening a database: its keys, one spelling for each category, and no copies of the target."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

import numpy as np

from symml.data.inference.category_matching import group_spelling_variants, is_case_significant
from symml.data.inference.number_parser import normalize_name
from symml.data.inference.schema_matching import index_by_unique_key
from symml.data.relational.columns import (
    NO_ROW,
    Column,
    DatabaseTables,
    count_table_rows,
    is_unique,
    match_rows,
)
from symml.data.relational.examples import Examples
from symml.data.relational.fact_builder import build_examples
from symml.data.relational.keys import ColumnReference, DatabaseKeys, find_column
from symml.data.relational.table_reader import read_tables
from symml.errors import DataError
from symml.logic.database_layout import Link
from symml.logic.schema import CATEGORY
from symml.logic.terms import Constant
from symml.progress import log_note

MIN_TARGET_COPY_AGREEMENT = 0.9
MAX_SPELLING_NOTES = 3  # for each column


def read_database(
    path: Path, target: str | None, key_overrides: Sequence[str] = (), require_labels: bool = True
) -> Examples:
    """Return the facts of a database, and an example for each row of the target's table.

    Keys that are neither declared nor in `key_overrides` are inferred.
    """
    tables, keys = read_tables(path)
    target_column = resolve_target(target, tables, require_labels)
    complete_keys(tables, keys, key_overrides, target_column)
    return build_examples(tables, keys, target_column, require_labels)


def complete_keys(
    tables: DatabaseTables,
    keys: DatabaseKeys,
    key_overrides: Sequence[str],
    target: ColumnReference | None,
) -> None:
    """Add the given and the inferred keys to `keys`, and then clean `tables` for training."""
    keys.apply_overrides(key_overrides, tables)
    keys.infer_missing(tables, target)
    log_note(f"keys: {', '.join(keys.format_specs()) or 'none'}; --key overrides them")
    unify_spellings(tables, keys)
    for table, name in list(_find_target_copies(target, tables, keys)) if target else ():
        log_note(f"leaving out {table}.{name}, which repeats the target")
        clear_column(tables, (table, name))
    links = keys.list_links()
    linked_tables = {key.table for link in links for key in (link.child, link.parent)}
    for table in [table for table in tables if table not in linked_tables and len(tables) > 1]:
        log_note(
            f"no key links {table} to another table; give one as --key {table}.COLUMN=OTHER.KEY"
        )
    for link in links:
        if message := check_link(link, tables):
            log_note(message)


def check_link(link: Link, tables: DatabaseTables, is_recorded: bool = False) -> str:
    """Return a description of any dangling keys. Raise DataError if the parent's key repeats.

    With `is_recorded`, the link is a model's, and it is an error if no value matches.
    """
    child, parent = (
        [tables[key.table][name] for name in key.columns] for key in (link.child, link.parent)
    )
    present_rows = np.flatnonzero(~np.isnan([column.codes for column in parent]).any(axis=0))
    if not is_unique(parent):
        require_unique_key(
            [column.select_rows(present_rows) for column in parent], str(link.parent)
        )
    has_key = ~np.isnan([column.codes for column in child]).any(axis=0)
    dangling_rows = np.flatnonzero(has_key & (match_rows(child, parent) == NO_ROW))
    if not len(dangling_rows):
        return ""
    message = (
        f"{len(dangling_rows):,} of {len(has_key):,} values of {link.child}, such as "
        f"{format_key(child, dangling_rows[0])}, are not in {link.parent}"
    )
    if is_recorded and len(dangling_rows) == has_key.sum() and len(present_rows):
        fix = f"write both keys alike; {link.parent} has {format_key(parent, present_rows[0])}"
        raise DataError(message, fix=fix)
    return f"{message}, so they link to nothing"


def require_unique_key(columns: Sequence[Column], name: str) -> None:
    """Raise DataError unless `columns`, which form the key `name`, identify every row."""
    if not is_unique(columns):
        first_rows = match_rows(columns, columns)
        row = int(np.argmax(first_rows != np.arange(len(first_rows))))
        cause = f"the key {name} has the value {format_key(columns, row)} more than once"
        if first_rows[row] == NO_ROW:
            cause = f"the key {name} is missing in row {row + 1}"
        raise DataError(cause, fix="correct the table, or choose another key with --key")


def format_key(columns: Sequence[Column], row: int) -> str:
    return "+".join(str(column.decode(column.codes[row])) for column in columns)


def clear_column(tables: DatabaseTables, column: ColumnReference) -> None:
    """Make every value of `column` missing, adding it to its table if necessary."""
    table = tables[column[0]]
    table[column[1]] = Column.from_cells([None], np.zeros(count_table_rows(table), np.intp))


def _find_target_copies(
    target: ColumnReference, tables: DatabaseTables, keys: DatabaseKeys
) -> Iterator[ColumnReference]:
    """Yield the columns of other tables with the target's name and labels, as in a backup."""
    target_table, key = tables[target[0]], keys.primary.get(target[0], ())
    for table, columns in tables.items():
        names = [name for name in columns if normalize_name(name) == normalize_name(target[1])]
        if table == target[0] or not names:
            continue
        key_pairs = [(key, key)] if key and {*key} <= columns.keys() else []
        key_pairs += [
            (link.child.columns, link.parent.columns)
            for link in keys.list_links()
            if (link.child.table, link.parent.table) == (table, target[0])
        ]
        for child, parent in key_pairs:
            rows = match_rows(
                [*map(columns.__getitem__, child)], [*map(target_table.__getitem__, parent)]
            )
            labels = target_table[target[1]].select_rows(rows).to_cells()
            yield from (
                (table, name) for name in names if _is_label_copy(columns[name].to_cells(), labels)
            )


def _is_label_copy(cells: list[Constant | None], labels: list[Constant | None]) -> bool:
    """Return whether `cells` equal at least `MIN_TARGET_COPY_AGREEMENT` of each class's labels."""
    pair_counts = Counter(pair for pair in zip(labels, cells, strict=True) if None not in pair)
    class_sizes = Counter(label for label, _ in pair_counts.elements())
    return len(class_sizes) > 1 and all(
        pair_counts[class_label, class_label] >= MIN_TARGET_COPY_AGREEMENT * class_size
        for class_label, class_size in class_sizes.items()
    )


def unify_spellings(
    tables: DatabaseTables, keys: DatabaseKeys, symbols: Set[str] = frozenset()
) -> None:
    """Normalize each category to one spelling, preferring `symbols`. Key columns are unchanged."""
    linked_keys = [key for link in keys.list_links() for key in (link.child, link.parent)]
    key_columns = {
        (key.table, name) for key in linked_keys + keys.list_primary_keys() for name in key.columns
    }
    for table, columns in tables.items():
        for name, column in columns.items():
            if column.kind == CATEGORY and (table, name) not in key_columns:
                columns[name] = unify_column_spellings(column, f"{table}.{name}", symbols)


def unify_column_spellings(column: Column, name: str, symbols: Set[str]) -> Column:
    indices = column.get_indices()
    counts = np.bincount(indices[indices != NO_ROW], minlength=len(column.categories)).tolist()
    pairs = zip(column.categories, counts, strict=True)
    text_counts = Counter({text: count for text, count in pairs if isinstance(text, str)})
    replacements: Mapping[Any, str] = _map_spelling_variants(text_counts, symbols)
    if not replacements:
        return column
    for text, replacement in sorted(replacements.items())[:MAX_SPELLING_NOTES]:
        log_note(f"reading {text} in {name} as {replacement}")
    cells = [replacements.get(cell, cell) for cell in column.categories]
    return Column.from_cells([*cells, None], indices)


def _map_spelling_variants(text_counts: Counter[str], symbols: Set[str]) -> dict[str, str]:
    """Map variants in letter case or spacing to a member of `symbols`, or the most frequent one."""
    groups = group_spelling_variants(list(text_counts), list(text_counts.values()))
    canonical: dict[str, str] = {}
    if groups and not is_case_significant(groups, text_counts):
        for group in groups:
            canonical |= dict.fromkeys(group, max(group, key=symbols.__contains__))
    unmatched_symbols = index_by_unique_key(symbols - text_counts.keys(), normalize_name)
    for text in text_counts if unmatched_symbols else ():
        if symbol := unmatched_symbols.get(normalize_name(text)):
            canonical[text] = symbol
    return {
        text: replacement
        for text, replacement in canonical.items()
        if replacement != text and text not in symbols
    }


def resolve_target(
    target: str | None, tables: DatabaseTables, require_labels: bool
) -> ColumnReference:
    """Return the column that `target` names. Without `require_labels`, add it if it is absent."""
    if target is None:
        last_columns = ", ".join(f"{name}.{[*table][-1]}" for name, table in tables.items())
        fix = f"name it with --target, as in {last_columns}"
        raise DataError("which column should be predicted?", fix=fix)
    table, _, name = target.rpartition(".")
    if not require_labels:
        table_name = next(
            (candidate for candidate in tables if candidate.lower() == table.lower()), None
        )
        if table_name and not any(column.lower() == name.lower() for column in tables[table_name]):
            clear_column(tables, (table_name, name))
    return find_column(target, tables)
