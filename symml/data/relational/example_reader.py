"""Reading the examples of a database: their entities, cutoffs and labels."""

import os
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np

from symml.data.inference.number_parser import normalize_name
from symml.data.inference.schema_matching import index_by_unique_key
from symml.data.relational.columns import (
    NO_ROW,
    Column,
    DatabaseTables,
    count_table_rows,
    match_rows,
)
from symml.data.relational.database import (
    check_link,
    clear_column,
    complete_keys,
    format_key,
    require_unique_key,
    resolve_target,
    unify_column_spellings,
    unify_spellings,
)
from symml.data.relational.database_examples import Database, DatabaseExamples
from symml.data.relational.keys import NO_LINK, DatabaseKeys, has_matching_name
from symml.data.relational.table_reader import DatabaseSource, read_columns, read_tables
from symml.data.relational.time_columns import (
    infer_time_columns,
    list_time_candidates,
    parse_time_overrides,
    require_dates,
)
from symml.data.table import Table
from symml.data.targets import split_target
from symml.errors import DataError, Span, suggest_name
from symml.logic.database_attributes import AggregateDeclaration, TableAggregate
from symml.logic.database_layout import DatabaseLayout
from symml.logic.parser import parse_program
from symml.logic.schema import DATE, Attribute, format_category, make_attribute_names
from symml.logic.sources import read_program
from symml.progress import log_note
from symml.read_options import DatabaseOptions, ReadOptions

CUTOFF_FIX = "give --cutoff with a column of the examples, or a date such as 2024-06-30"


@dataclass(frozen=True)
class ExampleTable:
    """The table that has a row for each example: a separate one, or the entity table."""

    name: str
    columns: dict[str, Column]
    is_separate: bool = True

    def find_header(self, name: str) -> str | None:
        headers = index_by_unique_key(self.columns, normalize_name)
        return name if name in self.columns else headers.get(normalize_name(name))

    def has_values(self, name: str) -> bool:
        header = self.find_header(name)
        return header is not None and len(self.columns[header].distinct_codes) > 0

    def require_header(self, name: str, fix: str) -> str:
        if header := self.find_header(name):
            return header
        fix = suggest_name(name, self.columns) or fix
        raise DataError(f"{self.name} has no column {name}", fix=fix)

    def find_key_headers(self, table: str, key: tuple[str, ...]) -> list[str]:
        """Return the headers that hold `key`, such as `customer_id` for `customers.id`, or []."""
        if len(key) == 1:
            for name in self.columns:
                if has_matching_name(("", name), (table, *key)):
                    return [name]
        headers = [*filter(None, map(self.find_header, key))]
        return headers if len(headers) == len(key) else []


def read_training_examples(
    source: DatabaseSource, target: str | None, options: ReadOptions, require_labels: bool = True
) -> DatabaseExamples:
    """Read examples, and infer the keys and time columns that `options` does not give."""
    settings = options.database or DatabaseOptions()
    tables, keys = read_tables(source, options)
    target_column = None
    if settings.examples is None:
        target_column = resolve_target(target, tables, require_labels)
        complete_keys(tables, keys, settings.keys, target_column)
        entity, label_header = target_column
        listing = ExampleTable(entity, dict(tables[entity]), is_separate=False)
    else:
        listing = _read_example_table(tables, keys, options)
        complete_keys(tables, keys, settings.keys, None)
        entity, label_header = _resolve_entity_and_label(listing, target, keys, require_labels)
    _hide_target(tables, entity, label_header, listing)
    layout = DatabaseLayout(entity, tuple(keys.list_primary_keys()), tuple(keys.list_links()))
    rows = _find_entity_rows(listing, tables, layout)
    cutoff = _resolve_cutoff(settings, tables, layout, listing)
    cutoffs = _read_cutoffs(cutoff, listing)
    if cutoff:
        layout = _add_times(replace(layout, cutoff=cutoff), tables, keys, settings, listing)
        entity_times = tables[entity].get(layout.get_time_column(entity))
        is_at_cutoff = entity_times is not None and np.array_equal(
            entity_times.codes[rows], cutoffs
        )
        layout = replace(layout, is_entity_at_cutoff=is_at_cutoff)
    _log_unused_columns(listing, layout, label_header)
    database = Database(tables, keys, layout, target_column, _read_aggregates(settings.aggregates))
    examples = _check_entity_times(
        DatabaseExamples(database, rows, cutoffs, listing.columns), listing
    )
    return _attach_labels(examples, label_header) if label_header and require_labels else examples


def read_model_examples(
    source: DatabaseSource,
    layout: DatabaseLayout,
    options: ReadOptions,
    label: str | None,
    is_label_optional: bool,
    symbols: Set[str] = frozenset(),
) -> DatabaseExamples:
    """Read examples with a model's `layout`, and the labels in column `label`, if it is given.

    `symbols` are the model's spellings of classes and categories.
    """
    settings = options.database or DatabaseOptions()
    tables, _ = read_tables(source, options)
    keys = DatabaseKeys({key.table: key.columns for key in layout.primary_keys})
    for link in layout.links:
        keys.add_link(link)
    unify_spellings(tables, keys, symbols)
    entity = next((name for name in tables if name.lower() == layout.entity.lower()), None)
    if entity is None:
        fix = "give the same tables as in training"
        raise DataError(f"there is no table {layout.entity}", fix=fix)
    listing = ExampleTable(entity, tables[entity], is_separate=False)
    if settings.examples is not None:
        listing = _read_example_table(tables, keys, options)
    _log_missing_rows(layout, tables)
    rows = _find_entity_rows(listing, tables | {layout.entity: tables[entity]}, layout)
    cutoffs = _read_cutoffs(_choose_model_cutoff(settings, layout), listing)
    examples = DatabaseExamples(Database(tables, keys, layout), rows, cutoffs, listing.columns)
    if label is None:
        return examples
    name = label.removeprefix(f"{layout.entity}.")
    if is_label_optional and not listing.has_values(name):
        return examples
    header = listing.require_header(name, "name the column of true values with --target")
    return _attach_labels(examples, header, symbols)


def _log_missing_rows(layout: DatabaseLayout, tables: DatabaseTables) -> None:
    """Log the child tables that are empty, and the foreign keys that match no parent."""
    for table in sorted({link.child.table for link in layout.links} - {layout.entity}):
        if table in tables and not count_table_rows(tables[table]):
            log_note(f"the table {table} has no rows, so every example is predicted without any")
    for link in layout.links:
        keys = link.child, link.parent
        has_columns = all(tables.get(key.table, {}).keys() >= {*key.columns} for key in keys)
        if has_columns and (message := check_link(link, tables, is_recorded=True)):
            log_note(message)


def _read_example_table(
    tables: DatabaseTables, keys: DatabaseKeys, options: ReadOptions
) -> ExampleTable:
    """Read the examples, and remove the tables like them from the database: they hold labels."""
    assert options.database
    data = options.database.examples
    if not isinstance(data, str | os.PathLike):
        listing = ExampleTable("the examples", read_columns(data, options, "examples"))
    elif str(data) in tables and not Path(data).exists():
        listing = ExampleTable(str(data), tables[str(data)])
    else:
        listing = ExampleTable(str(data), read_columns(Path(data), options, Path(data).name))
    if not count_table_rows(listing.columns):
        raise DataError(f"there are no rows in {listing.name}")
    for name in [name for name in tables if tables[name].keys() == listing.columns.keys()]:
        if name not in {link.parent.table for link in keys.list_links()}:
            log_note(f"not using the table {name} as data: it has the columns of the examples")
            del tables[name]
            keys.remove_table(name)
    return listing


def _resolve_entity_and_label(
    listing: ExampleTable, target: str | None, keys: DatabaseKeys, require_labels: bool
) -> tuple[str, str]:
    """Return the table whose key the examples have, and the header of their labels or ""."""
    table, _, name = (target or "").rpartition(".")
    if table not in keys.primary or listing.find_header(target or ""):
        table, name = "", target or ""
    child_keys = {link.child for link in keys.list_links()}
    matches = [
        key
        for key in keys.list_primary_keys()
        if table in ("", key.table) and listing.find_key_headers(key.table, key.columns)
    ]
    matches = [key for key in matches if key not in child_keys] or matches
    widest_count = max((len(key.columns) for key in matches), default=0)
    matches = [key for key in matches if len(key.columns) == widest_count]
    if not matches:
        fix = f"name a column after one of {', '.join(map(str, keys.list_primary_keys()))}"
        raise DataError(f"no column of {listing.name} is the key of a table", fix=fix)
    if len(matches) > 1:
        cause = f"{listing.name} has the keys of {' and '.join(key.table for key in matches)}"
        fix = f"say which is predicted, as in --target {matches[0].table}.{name or 'LABEL'}"
        raise DataError(cause, fix=fix)
    if not require_labels:
        return matches[0].table, ""
    fix = "name the column of labels with --target"
    return matches[0].table, listing.require_header(name or [*listing.columns][-1], fix)


def _hide_target(tables: DatabaseTables, entity: str, label: str, listing: ExampleTable) -> None:
    for name in [name for name in tables[entity] if normalize_name(name) == normalize_name(label)]:
        if listing.is_separate:
            log_note(f"leaving out {entity}.{name}, which has the name of the target")
        clear_column(tables, (entity, name))


def _find_entity_rows(
    listing: ExampleTable, tables: DatabaseTables, layout: DatabaseLayout
) -> np.ndarray:
    """Return the index of each example's row in the entity table."""
    entity = ExampleTable(layout.entity, tables[layout.entity])
    names = layout.get_primary_key(layout.entity)
    fix = "give the same columns as in training"
    key = [entity.columns[entity.require_header(name, fix)] for name in names]
    key_name = f"{layout.entity}.{'+'.join(names)}"
    if key:
        require_unique_key(key, key_name)
    if not listing.is_separate:
        return np.arange(count_table_rows(listing.columns))
    if not (headers := listing.find_key_headers(layout.entity, names)):
        raise DataError(f"{listing.name} has no column for {key_name}", fix="add the entity's key")
    columns = [listing.columns[header] for header in headers]
    rows = match_rows(columns, key)
    if len(unknown := np.flatnonzero(rows == NO_ROW)):
        cause = (
            f"example {unknown[0] + 1} has the {'+'.join(headers)} "
            f"{format_key(columns, unknown[0])}, which is not in {key_name}"
        )
        fix = f"add each unknown entity ({len(unknown):,} in all) to {layout.entity}, or remove it"
        raise DataError(cause, Span(listing.name), fix)
    return rows


def _resolve_cutoff(
    settings: DatabaseOptions, tables: DatabaseTables, layout: DatabaseLayout, listing: ExampleTable
) -> str:
    """Return the cutoff as a layout records it. Raise DataError if one is needed and not given."""
    if settings.cutoff is not None:
        text = format_category(settings.cutoff)
        if text.lower() == NO_LINK:
            return ""
        if _parse_date(text) is not None:
            return text
        return _find_cutoff_header(text.removeprefix(f"{layout.entity}."), listing)
    overrides = parse_time_overrides(settings.times, tables)
    related_tables = {key.table for link in layout.links for key in (link.child, link.parent)}
    dates = [
        f"{table}.{name}"
        for table in sorted(related_tables - {layout.entity})
        for name in list_time_candidates(tables[table])
        if overrides.get(table, name) == name
    ]
    if dates:
        cause = f"related rows are dated ({', '.join(dates[:3])}), so rules could use the future"
        raise DataError(cause, fix=f"{CUTOFF_FIX}; or --cutoff none to use every row")
    return ""


def _choose_model_cutoff(settings: DatabaseOptions, layout: DatabaseLayout) -> str:
    if settings.cutoff is None:
        if _parse_date(layout.cutoff) is not None:
            log_note(f"using the cutoff of training, {layout.cutoff}; --cutoff gives another")
        return layout.cutoff
    cutoff = format_category(settings.cutoff)
    if (cutoff.lower() != NO_LINK) != bool(layout.cutoff):
        cause = f"the model was learned with{'' if layout.cutoff else 'out'} a cutoff"
        raise DataError(cause, fix=CUTOFF_FIX if layout.cutoff else "leave out --cutoff")
    return cutoff.removeprefix(f"{layout.entity}.") if layout.cutoff else ""


def _parse_date(text: str) -> float | None:
    """Return the seconds since 1970 of the ISO date `text`, or None if it is not one."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment.timestamp() if moment.tzinfo else Attribute("", DATE).encode(str(moment))


def _find_cutoff_header(cutoff: str, listing: ExampleTable) -> str:
    if cutoff[:1].isdigit() and not listing.find_header(cutoff):
        fix = "write it as year, month and day, as in 2024-06-30"
        raise DataError(f"the cutoff {cutoff} is not an ISO date", fix=fix)
    suffix = "" if listing.is_separate else ", or list the cutoffs in --examples"
    return listing.require_header(cutoff, CUTOFF_FIX + suffix)


def _read_cutoffs(cutoff: str, listing: ExampleTable) -> np.ndarray:
    seconds = _parse_date(cutoff) if cutoff else np.inf
    if seconds is not None:
        return np.full(count_table_rows(listing.columns), seconds)
    header = _find_cutoff_header(cutoff, listing)
    cutoffs = require_dates(listing.columns[header], f"the cutoff {header}")
    if len(missing := np.flatnonzero(np.isnan(cutoffs))):
        fix = "give every example a cutoff"
        raise DataError(f"example {missing[0] + 1} has no {header}", Span(listing.name), fix)
    return cutoffs


def _add_times(
    layout: DatabaseLayout,
    tables: DatabaseTables,
    keys: DatabaseKeys,
    settings: DatabaseOptions,
    listing: ExampleTable,
) -> DatabaseLayout:
    overrides = parse_time_overrides(settings.times, tables)
    if not listing.is_separate and layout.cutoff in listing.columns:
        overrides.setdefault(layout.entity, layout.cutoff)
    layout = replace(layout, times=infer_time_columns(tables, keys, layout.entity, overrides))
    undated = [table for table in tables if not layout.get_time_column(table)]
    suffix = f"; none in {', '.join(undated)}" if undated else ""
    log_note(f"times: {', '.join(map(str, layout.times)) or 'none'}{suffix}; --time overrides them")
    for key in layout.times:
        if count := np.isnan(tables[key.table][key.columns[0]].codes).sum():
            log_note(f"{count:,} rows have no {key}, so no example sees them")
    return layout


def _check_entity_times(examples: DatabaseExamples, listing: ExampleTable) -> DatabaseExamples:
    """Report the entities that do not exist at their cutoffs, and drop any that were not listed."""
    is_hidden = examples.build_view().entity_rows == NO_ROW
    entity = examples.database.layout.entity
    fix = f"if that is not when they became known, give --time {entity}=none"
    if len(is_hidden) and is_hidden.all():
        raise DataError(f"no row of {entity} is dated before its cutoff", fix=fix)
    if count := is_hidden.sum():
        effect = "they see nothing" if listing.is_separate else "they are left out"
        log_note(f"{count:,} examples are not dated before their cutoff, so {effect}; {fix}")
    return examples[~is_hidden] if count and not listing.is_separate else examples


def _log_unused_columns(listing: ExampleTable, layout: DatabaseLayout, label: str) -> None:
    key_headers = listing.find_key_headers(layout.entity, layout.get_primary_key(layout.entity))
    unused = [name for name in listing.columns if name not in (*key_headers, layout.cutoff, label)]
    if listing.is_separate and label and unused:
        log_note(f"not using {', '.join(unused)} of {listing.name}; only the database is searched")


def _attach_labels(
    examples: DatabaseExamples, header: str, symbols: Set[str] = frozenset()
) -> DatabaseExamples:
    """Return the examples that have a value in column `header`, with those as their labels."""
    column = examples.columns[header]
    if column.categories:
        column = unify_column_spellings(column, header, symbols).sort_categories()
    [name] = make_attribute_names([header])
    categories = tuple(map(format_category, column.categories))
    attribute = Attribute(name, column.kind, categories, "" if name == header else header)
    _, target = split_target(Table((attribute,), column.codes[:, None]))
    return replace(examples[~np.isnan(column.codes)], target=target)


def _read_aggregates(source: str | os.PathLike[str] | None) -> Mapping[str, TableAggregate]:
    """Return the attributes that `source`, which is a file or the text of one, declares."""
    if source is None:
        return {}
    is_text = isinstance(source, str) and "=" in source
    program = parse_program(str(source)) if is_text else read_program(source)
    return {item.name: item.aggregate for item in program.find(AggregateDeclaration)}
