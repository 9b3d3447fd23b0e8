"""Matching the attributes of a schema to the headers of a raw table."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path

import numpy as np

from symml.data.inference.number_parser import normalize_name, normalize_text
from symml.data.inference.raw_table import RawTable, generate_headers
from symml.errors import DataError, MissingColumnsError, find_closest_name, suggest_name
from symml.logic.schema import CATEGORY, Attribute, make_attribute_names

type NoteLogger = Callable[[str], None]


def index_headers(raw_table: RawTable, log_once: NoteLogger) -> dict[str, int]:
    """Return the column indices by unique header, omitting columns with no header and no values."""
    headers = (
        [normalize_text(header) for header in raw_table.headers]
        if raw_table.is_text_format
        else raw_table.headers
    )
    used_names = set(headers)
    column_indices: dict[str, int] = {}
    suffix_numbers = defaultdict[str, Iterator[int]](lambda: count(2))
    for j, header in enumerate(headers):
        if not header and not _find_nonempty_rows(raw_table, j).any():
            continue
        name = header or f"column{j + 1}"
        while name in column_indices or (name != header and name in used_names):
            name = f"{header or 'column'}_{next(suffix_numbers[header])}"
        if name != header:
            log_once(f"column {j + 1} has {'a repeated' if header else 'no'} name, so it is {name}")
        column_indices[name] = j
    return column_indices


def resolve_types(
    raw_table: RawTable, column_indices: dict[str, int], log_once: NoteLogger
) -> dict[int, str]:
    """Return the type that `types=` assigns to each column, by column index."""
    types = raw_table.options.types
    headers = match_type_keys(types, list(column_indices), raw_table.file)
    unmatched_keys = [key for key in types if key not in headers and raw_table.options.is_strict]
    for key in unmatched_keys:
        if not raw_table.is_keyed:
            fix = (
                suggest_name(key, column_indices)
                or f"choose from {', '.join(list(column_indices)[:20])}"
            )
            raise DataError(f"there is no column {key}, which --type names", raw_table.span, fix)
        log_once(f"there is no column {key}, so its --type does not apply")
    return {column_indices[header]: types[key] for key, header in headers.items()}


def match_type_keys(keys: Collection[str], headers: list[str], file: str) -> dict[str, str]:
    """Return the header for each of `keys` that names a column, optionally after `table.`."""
    if not keys:
        return {}
    headers_by_name = dict(zip(make_attribute_names(headers), headers, strict=True)) | {
        header: header for header in headers
    }
    headers_by_normalized_name = index_by_unique_key(headers, normalize_name)
    prefix = Path(file).name.partition(".")[0] + "."
    column_names = {
        key: key if key in headers_by_name else str(key).removeprefix(prefix) for key in keys
    }
    matches = {
        key: headers_by_name.get(name) or headers_by_normalized_name.get(normalize_name(name))
        for key, name in column_names.items()
    }
    return {key: header for key, header in matches.items() if header}


def _find_nonempty_rows(raw_table: RawTable, j: int) -> np.ndarray:
    cells, codes = raw_table.get_column(j, CATEGORY).factorize_cells()
    return np.array([cell is not None and bool(str(cell).strip()) for cell in cells], bool)[codes]


def match_columns(
    raw_table: RawTable,
    schema: Sequence[Attribute],
    required_names: Collection[str],
    model_name: str,
    log_once: NoteLogger,
) -> list[int | None]:
    """Return the column index of each attribute of `schema`, or None for an absent optional one."""
    column_indices = index_headers(raw_table, log_once)
    if _should_match_by_position(raw_table, column_indices, schema):
        check_width(len(column_indices), schema, model_name, raw_table)
        return list(column_indices.values())
    matched_indices = _match_by_name(column_indices, schema, bool(raw_table.file), log_once)
    indices_by_attribute = dict(zip(schema, matched_indices, strict=True))
    used_indices = set(matched_indices)
    unmatched_columns = {header: j for header, j in column_indices.items() if j not in used_indices}
    if raw_table.is_keyed:
        _check_keys(raw_table, unmatched_columns, indices_by_attribute, required_names, log_once)
    elif absent_attributes := [
        attribute
        for attribute, j in indices_by_attribute.items()
        if j is None and attribute.name in required_names
    ]:
        names = ", ".join(attribute.column for attribute in absent_attributes[:10])
        nearest_header = find_closest_name(absent_attributes[0].column, unmatched_columns)
        fix = (
            f"rename {nearest_header} to {absent_attributes[0].column}"
            if nearest_header
            else "add it, even if it is empty"
        )
        error = MissingColumnsError(
            f"there is no column {names}, which {model_name} needs", raw_table.span, fix
        )
        error.headers = [attribute.column for attribute in absent_attributes]
        raise error
    return matched_indices


def check_width(
    width: int, schema: Sequence[Attribute], model_name: str, raw_table: RawTable | None = None
) -> None:
    """Raise DataError unless `width`, the number of positional columns, equals `len(schema)`."""
    if width == len(schema):
        return
    names = ", ".join(attribute.column for attribute in schema[:20])
    message = (
        f"X has {width} features, but {model_name} is expecting {len(schema)} features as input"
    )
    if raw_table and raw_table.file:
        message = f"no header names the {width} columns here, and {model_name} has {len(schema)}"
    raise DataError(message, raw_table.span if raw_table else None, f"give the columns {names}")


def _should_match_by_position(
    raw_table: RawTable, column_indices: dict[str, int], schema: Sequence[Attribute]
) -> bool:
    columns = [attribute.column for attribute in schema]
    feature_count = max(1, len(columns) - 1)  # the last may be a target, with a name of its own
    has_generated_names = columns[:feature_count] == generate_headers(feature_count)
    if not raw_table.has_header:
        return not (raw_table.file and has_generated_names and columns[-1] in column_indices)
    if not has_generated_names or "x0" in map(normalize_name, column_indices):
        return False
    if raw_table.is_keyed and column_indices and column_indices.keys().isdisjoint(columns):
        message = "the model was learned from columns without names, so these keys match nothing"
        raise DataError(
            message, raw_table.span, "give rows as lists, or use the keys x0, x1 and so on"
        )
    if raw_table.is_keyed:
        return False
    return len(column_indices) == len(columns) or column_indices.keys().isdisjoint(columns)


def _match_by_name(
    column_indices: dict[str, int],
    schema: Sequence[Attribute],
    ignore_case: bool,
    log_once: NoteLogger,
) -> list[int | None]:
    unmatched_columns = dict(column_indices)
    matched_indices = [unmatched_columns.pop(attribute.column, None) for attribute in schema]
    matched_indices = [
        unmatched_columns.pop(attribute.name, None) if j is None else j
        for attribute, j in zip(schema, matched_indices, strict=True)
    ]
    if ignore_case and None in matched_indices:
        absent_indices = {schema[i].column: i for i, j in enumerate(matched_indices) if j is None}
        headers = index_by_unique_key(unmatched_columns, normalize_name)
        for key, column in index_by_unique_key(absent_indices, normalize_name).items():
            if key in headers:
                log_once(f"the column {headers[key]} is read as {column}")
                matched_indices[absent_indices[column]] = unmatched_columns[headers[key]]
    return matched_indices


def _check_keys(
    raw_table: RawTable,
    unmatched_columns: dict[str, int],
    matched_indices: dict[Attribute, int | None],
    required_names: Collection[str],
    log_once: NoteLogger,
) -> None:
    """Raise DataError for a misspelt key: one like a required attribute, and in no row with it."""
    attributes_by_name = {
        name: attribute
        for attribute in matched_indices
        for name in (attribute.name, attribute.column)
    }
    for key, key_index in unmatched_columns.items():
        nearest_name = find_closest_name(key, attributes_by_name)
        attribute = attributes_by_name[nearest_name] if nearest_name else None
        j = matched_indices[attribute] if attribute else None
        if j is not None:
            has_both = _find_nonempty_rows(raw_table, j) & _find_nonempty_rows(raw_table, key_index)
            if has_both.any():
                continue
        if attribute and attribute.name in required_names:
            raise DataError(
                f"there is no attribute {key}", raw_table.span, f"did you mean {nearest_name}?"
            )
        if attribute or None in matched_indices.values():
            log_once(f"there is no attribute {key}, so it is ignored")


def index_by_unique_key[K](names: Iterable[str], key: Callable[[str], K]) -> dict[K, str]:
    """Return `names` indexed by `key(name)`, omitting the names whose key is not unique."""
    groups: dict[K, list[str]] = {}
    for name in names:
        groups.setdefault(key(name), []).append(name)
    return {group_key: group[0] for group_key, group in groups.items() if len(group) == 1}
