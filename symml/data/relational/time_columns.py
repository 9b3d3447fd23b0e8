"""The time column of each table: given by the user, or inferred from its dates."""

import re
from collections.abc import Sequence

import numpy as np

from symml.data.relational.columns import Column, DatabaseTables, is_iso_date
from symml.data.relational.keys import NO_LINK, DatabaseKeys, find_column
from symml.errors import DataError, suggest_name
from symml.logic.database_layout import Key
from symml.logic.schema import DATE, NUMBER

# Each pattern matches the start of a word in a column's name.
BIRTH_NAME = re.compile(r"\b(birth|dob\b|born\b)|birth")
OVERWRITTEN_NAME = re.compile(r"\b(last|latest|update|modif|edit|change)")
FOLLOW_UP_NAME = re.compile(
    r"\b(ship|deliver|return|refund|cancel|clos|end|finish|complet|resol|expir|due|require"
    r"|estimat|expect|approv|delet|churn|left|terminat|discharg|death|dod\b)"
)
CREATION_NAME = re.compile(r"\bcreat|^(date|time|timestamp|datetime)$")
TIME_NAME = re.compile(r"\b(date|time|day\b|ts\b|created|at$)|date$")
NUMERIC_TIME_RANGES = ((19000101, 21001231), (1e8, 5e9), (1e11, 5e12))  # YYYYMMDD; Unix s and ms


def split_words(name: str) -> str:
    """Return `name` as lower-case words with spaces between them.

    >>> split_words("lastOrder_DATE")
    'last order date'
    """
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower()


def parse_time_overrides(specs: Sequence[str], tables: DatabaseTables) -> dict[str, str]:
    """Return the column, or "" for none, that each of `specs` gives its table."""
    overrides = {}
    for spec in specs:
        table, equals_sign, value = (part.strip() for part in spec.rpartition("="))
        if equals_sign and value.lower() == NO_LINK:
            if table not in tables:
                fix = suggest_name(table, tables) or f"choose from {', '.join(tables)}"
                raise DataError(f"there is no table {table}, which --time names", fix=fix)
            overrides[table] = ""
        else:
            table, name = find_column(f"{table}.{value}" if equals_sign else spec, tables)
            require_dates(tables[table][name], f"{table}.{name}")
            overrides[table] = name
    return overrides


def require_dates(column: Column, name: str) -> np.ndarray:
    """Return the seconds since 1970 in `column`. Raise DataError unless it has only dates."""
    if column.kind == DATE or not len(column.distinct_codes):
        return column.codes
    values = column.list_values()
    value = next((value for value in values if not is_iso_date(value)), values[0])
    fix = "write each as a date such as 2024-06-30, or leave it empty"
    raise DataError(f"{name} should hold dates, and has the value {value}", fix=fix)


def list_time_candidates(columns: dict[str, Column]) -> list[str]:
    """Return the columns that may say when a row became known, even if they cannot be read."""
    return [
        name
        for name, column in columns.items()
        if not BIRTH_NAME.search(split_words(name)) and _is_date_like(name, column)
    ]


def _is_date_like(name: str, column: Column) -> bool:
    if column.kind != NUMBER:
        return column.kind == DATE or column.has_date_text
    if not (TIME_NAME.search(split_words(name)) and len(codes := column.distinct_codes)):
        return False
    return any(low <= codes[0] and codes[-1] <= high for low, high in NUMERIC_TIME_RANGES)


def infer_time_columns(
    tables: DatabaseTables, keys: DatabaseKeys, entity: str, overrides: dict[str, str]
) -> tuple[Key, ...]:
    """Return the time column of each table that has one. Raise DataError if one is ambiguous."""
    links, ancestors = keys.list_links(), [entity]
    for table in ancestors:  # the list grows during iteration
        ancestors += {link.parent.table for link in links if link.child.table == table} - {
            *ancestors
        }
    child_tables = {link.child.table for link in links} - {*ancestors}
    names = {
        table: overrides[table]
        if table in overrides
        else infer_time_column(table, tables[table], table in child_tables)
        for table in tables
        if table in {entity, *child_tables, *(link.parent.table for link in links)}
    }
    return tuple(Key(table, (name,)) for table, name in names.items() if name)


def infer_time_column(table: str, columns: dict[str, Column], is_child: bool) -> str:
    """Return the date at which the rows of `table` became known, or "".

    A child table with any date is dated, since to treat it as undated would show future rows.
    """
    all_names = list_time_candidates(columns)
    names = [name for name in all_names if not _is_follow_up_name(name)]
    names = [name for name in names if columns[name].kind == DATE] or names
    names = _select_creation_date(names, columns)
    if is_child:
        names = names or all_names
    else:
        names = [name for name in names if columns[name].is_complete]
    fix = f"give --time {table}.COLUMN for the date at which a row became known, or {table}=none"
    if len(names) > 1:
        raise DataError(f"{table} has several dates: {', '.join(names)}", fix=fix)
    if names and columns[names[0]].kind != DATE:
        try:
            require_dates(columns[names[0]], f"{table}.{names[0]}")
        except DataError as error:
            raise DataError(error.cause, fix=f"{error.fix}, or give --time {table}=none") from None
    return names[0] if names else ""


def _is_follow_up_name(name: str) -> bool:
    words = split_words(name)
    return bool(FOLLOW_UP_NAME.search(words) or OVERWRITTEN_NAME.search(words))


def _select_creation_date(names: list[str], columns: dict[str, Column]) -> list[str]:
    """Return one of `names` if the rest are never earlier, and it alone is complete or so named."""
    complete_names = [name for name in names if columns[name].is_complete]
    creation_names = [name for name in complete_names if CREATION_NAME.search(split_words(name))]
    for preferred in (complete_names, creation_names):
        if len(preferred) == 1:
            times = columns[preferred[0]].codes
            if not any((columns[name].codes < times).any() for name in names):
                return preferred
    return names
