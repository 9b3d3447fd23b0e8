"""The keys of related tables: declared, given by the user, or inferred from names and values."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import permutations

import numpy as np

from symml.data.inference.number_parser import normalize_name
from symml.data.relational.columns import NO_ROW, Column, DatabaseTables, is_unique, match_rows
from symml.errors import DataError, suggest_name
from symml.logic.database_layout import Key, Link
from symml.logic.schema import DATE, NUMBER

type ColumnReference = tuple[str, str]

KEY_SUFFIX = re.compile(r"(id|key|code|no|nr|number|ref)$")
KEY_WORD = re.compile(r"[\W_](?i:id|key|code|no|nr|ref)$|[a-z](Id|ID|Key|Code|No|Nr|Ref)$")
# The fraction of a foreign key's distinct values that must occur in the referenced key.
MIN_INCLUSION_FRACTION = 0.9
MIN_NAMED_INCLUSION_FRACTION = 0.5  # if the column names also match
NO_LINK = "none"


@dataclass
class DatabaseKeys:
    """The primary and foreign keys of a database.

    `primary` maps a table to its key columns, which are empty if row numbers identify its rows.
    `foreign` maps a column to the column that it references, or to None to prevent inference.
    `composite_links` have several columns. `declaring_tables` declare all of their foreign keys.
    """

    primary: dict[str, tuple[str, ...]] = field(default_factory=dict)
    foreign: dict[ColumnReference, ColumnReference | None] = field(default_factory=dict)
    composite_links: list[Link] = field(default_factory=list)
    declaring_tables: set[str] = field(default_factory=set)

    @property
    def links(self) -> dict[ColumnReference, ColumnReference]:
        """The foreign keys that have one column."""
        return {child: parent for child, parent in self.foreign.items() if parent}

    def list_primary_keys(self) -> list[Key]:
        return [Key(table, columns) for table, columns in self.primary.items() if columns]

    def list_links(self) -> list[Link]:
        simple_links = (
            Link(Key(child[0], child[1:]), Key(parent[0], parent[1:]))
            for child, parent in self.links.items()
        )
        return [*simple_links, *self.composite_links]

    def format_specs(self) -> list[str]:
        """Return the keys in the syntax that `apply_overrides` accepts."""
        return [*map(str, self.list_primary_keys()), *map(str, self.list_links())]

    def add_link(self, link: Link) -> None:
        child, parent = link.child, link.parent
        self.primary.setdefault(parent.table, parent.columns)
        if len(child.columns) == 1:
            self.foreign[child.table, child.columns[0]] = parent.table, parent.columns[0]
        elif link not in self.composite_links:
            self.composite_links.append(link)

    def remove_table(self, table: str) -> None:
        """Remove the keys of `table`, to which no link refers."""
        self.primary.pop(table, None)
        self.foreign = {child: key for child, key in self.foreign.items() if child[0] != table}
        self.composite_links = [link for link in self.composite_links if link.child.table != table]

    def apply_overrides(self, specs: Sequence[str], tables: DatabaseTables) -> None:
        """Apply `cars.id`, `cars.tid=trains.id` or `cars.tid=none`. `+` joins a key's columns."""
        for spec in specs:
            left, equals_sign, right = (part.strip() for part in spec.partition("="))
            key = _parse_key(left, tables)
            if not equals_sign:
                self.primary[key.table] = key.columns
            elif right.lower() == NO_LINK:
                self.foreign |= dict.fromkeys((key.table, column) for column in key.columns)
                self.composite_links = [link for link in self.composite_links if link.child != key]
            elif len((parent := _parse_key(right, tables)).columns) == len(key.columns):
                self.add_link(Link(key, parent))
            else:
                fix = "write it as lines.store+order_no=orders.store+order_no"
                raise DataError(f"{key} and {parent} have different numbers of columns", fix=fix)

    def infer_missing(self, tables: DatabaseTables, target: ColumnReference | None) -> None:
        """Infer the keys that are not yet set. `target` is never a key."""
        columns = {
            (table, name): tables[table][name]
            for table, name in _iter_columns(tables)
            if (table, name) != target
        }
        for table in [table for table in tables if table not in self.primary]:
            self.primary[table] = _infer_primary_key(table, columns, self.links)
        self._infer_composite_links(tables, target)
        self._infer_simple_links(columns)
        for table in tables:
            names = tuple(name for table_name, name in self.links if table_name == table)
            is_candidate = not self.primary[table] and len(names) > 1
            if is_candidate and is_unique([tables[table][name] for name in names]):
                self.primary[table] = names

    def _infer_composite_links(
        self, tables: DatabaseTables, target: ColumnReference | None
    ) -> None:
        """Link a child to a parent whose key has several columns, all named as in the child."""
        linked_pairs = {
            frozenset((link.child.table, link.parent.table)) for link in self.list_links()
        }
        for child, parent in permutations(tables, 2):
            names = self.primary[parent] or tuple(
                name
                for name, column in tables[parent].items()
                if name in tables[child] and (parent, name) != target and _is_discrete(column)
            )
            is_linked = frozenset((child, parent)) in linked_pairs
            is_excluded = any((child, name) in self.foreign for name in names)
            if is_linked or is_excluded or child in self.declaring_tables:
                continue
            if len(names) > 1 and _is_composite_link(names, tables[child], tables[parent]):
                self.primary[parent] = names
                self.add_link(Link(Key(child, names), Key(parent, names)))
                linked_pairs.add(frozenset((child, parent)))

    def _infer_simple_links(self, columns: dict[ColumnReference, Column]) -> None:
        """Infer links of one column. Beside a declared or composite key, the names must match."""
        parents = [(table, key[0]) for table, key in self.primary.items() if len(key) == 1]
        composite_columns = {
            (key.table, name)
            for link in self.composite_links
            for key in (link.child, link.parent)
            for name in key.columns
        }
        for child in columns:
            if child in self.foreign or child[0] in self.declaring_tables:
                continue
            requires_name = bool(self.declaring_tables) or child in composite_columns
            named_parents = [parent for parent in parents if has_matching_name(child, parent)]
            parent = _choose_parent(child, named_parents, child in parents, columns)
            if not (parent or requires_name):
                parent = _choose_parent(child, parents, child in parents, columns)
            if parent and child not in self.resolve_references(parent):
                self.foreign[child] = parent

    def resolve_references(self, column: ColumnReference) -> list[ColumnReference]:
        """Return the chain of foreign key references that starts at `column`, including it."""
        chain = [column]
        while (parent := self.foreign.get(chain[-1])) and parent not in chain:
            chain.append(parent)
        return chain


def _parse_key(text: str, tables: DatabaseTables) -> Key:
    first_name, *other_names = [text] if _find_matching_columns(text, tables) else text.split("+")
    table, column = find_column(first_name, tables)
    other_columns = (find_column(f"{table}.{name}", tables)[1] for name in other_names)
    return Key(table, (column, *other_columns))


def find_column(text: str, tables: DatabaseTables) -> ColumnReference:
    """Return the column named `table.column`, or by a `column` that only one table has."""
    if len(matches := _find_matching_columns(text, tables)) == 1:
        return matches[0]
    candidates = [f"{table}.{column}" for table, column in matches or _iter_columns(tables)]
    message = f"several columns are named {text}" if matches else f"there is no column {text}"
    suggestion = "" if matches else suggest_name(text, candidates)
    raise DataError(message, fix=suggestion or f"choose from {', '.join(candidates[:30])}")


def _iter_columns(tables: DatabaseTables) -> Iterator[ColumnReference]:
    return ((table, column) for table in tables for column in tables[table])


def _find_matching_columns(text: str, tables: DatabaseTables) -> list[ColumnReference]:
    exact_matches = [
        (table_name, column_name)
        for table_name, column_name in _iter_columns(tables)
        if text == f"{table_name}.{column_name}"
    ]
    normalized_matches = (
        (table_name, column_name)
        for table_name, column_name in _iter_columns(tables)
        if normalize_name(text)
        in (normalize_name(f"{table_name}.{column_name}"), normalize_name(column_name))
    )
    return exact_matches or list(normalized_matches)


def _is_discrete(column: Column) -> bool:
    if column.kind == NUMBER:
        return not (column.codes > np.floor(column.codes)).any()
    return not any(issubclass(item, float) for item in column.category_types)


def _is_composite_link(
    names: Sequence[str], child: dict[str, Column], parent: dict[str, Column]
) -> bool:
    if not (all(name in child for name in names) and any(map(has_key_suffix, names))):
        return False
    key = [parent[name] for name in names]
    if any(column.kind == DATE for column in key) or not is_unique(key):
        return False
    if any(is_unique([column]) for column in key):
        return False
    rows = match_rows([child[name] for name in names], key)
    return int(np.count_nonzero(rows != NO_ROW)) >= MIN_INCLUSION_FRACTION * max(len(rows), 1)


def _infer_primary_key(
    table: str,
    columns: dict[ColumnReference, Column],
    links: dict[ColumnReference, ColumnReference],
) -> tuple[str, ...]:
    """Return a unique column that is named as a key or whose text other tables use, or ()."""
    table_columns = {name: column for (owner, name), column in columns.items() if owner == table}
    other_columns = {key: column for key, column in columns.items() if key[0] != table}
    unlinked_names = [name for name in table_columns if (table, name) not in links]

    def is_referenced(column: Column) -> bool:
        return any(
            _count_common_values(other, column, len(other.distinct_codes))
            for other in other_columns.values()
            if other.has_text and len(other.distinct_codes) <= len(column)
        )

    def iter_candidates() -> Iterator[str]:
        for name in table_columns:
            if _strip_punctuation(name) == "id" or _is_named_after_table(name, table):
                yield name
        for name in unlinked_names:
            column = table_columns[name]
            if column.kind != DATE and column.has_text and is_unique([column]):
                yield from [name] if is_referenced(column) else []
        for name in {*list(table_columns)[:1]} & {*unlinked_names}:
            if has_key_suffix(name) or any(name == other for _, other in other_columns):
                yield name

    for name in iter_candidates():
        if _is_discrete(table_columns[name]) and is_unique([table_columns[name]]):
            return (name,)
    return ()


def _count_common_values(child: Column, parent: Column, min_count: float) -> int:
    """Return how many distinct values of `child` are in `parent`, or 0 if under `min_count`."""
    codes, parent_codes = child.distinct_codes, parent.distinct_codes
    count = 0
    # If none of the first part's values is in `parent`, the second part cannot reach `min_count`.
    for part in np.split(codes, [int(len(codes) - min_count) + 1]):
        encoded = Column(child.kind, part, child.categories).encode_like(parent)
        indices = np.searchsorted(parent_codes, encoded)
        is_in_range = indices < len(parent_codes)
        count += int(np.count_nonzero(parent_codes[indices[is_in_range]] == encoded[is_in_range]))
        if not count:
            break
    return count if count >= min_count else 0


def _choose_parent(
    child: ColumnReference,
    parents: Sequence[ColumnReference],
    is_primary_key: bool,
    columns: dict[ColumnReference, Column],
) -> ColumnReference | None:
    """Return the first of `parents` with the highest positive score, or None."""
    if is_primary_key and _is_named_after_table(child[1], child[0]):
        return None
    scores = {
        parent: score
        for parent in parents
        if parent in columns
        and (score := _score_foreign_key(child, parent, is_primary_key, columns))
    }
    return max(scores, key=scores.__getitem__, default=None)


def _score_foreign_key(
    child: ColumnReference,
    parent: ColumnReference,
    is_primary_key: bool,
    columns: dict[ColumnReference, Column],
) -> float:
    """Score `child` as a reference to `parent`; 0 if it is not one.

    Numbers overlap by chance, so they also need a similar name, or to spread over the key.
    """
    column, key = columns[child], columns[parent]
    is_named_alike, is_text = has_matching_name(child, parent), column.has_text and key.has_text
    is_foreign_name = has_key_suffix(child[1]) and not is_primary_key
    if child == parent or not (is_named_alike or is_text or is_foreign_name):
        return 0
    min_fraction = MIN_NAMED_INCLUSION_FRACTION if is_named_alike else MIN_INCLUSION_FRACTION
    min_count = max(1, min_fraction * len(column.distinct_codes))
    if len(key) < min_count or not (overlap_count := _count_common_values(column, key, min_count)):
        return 0
    has_similar_name = _has_similar_name(child[1], parent[0])
    if not (is_named_alike or is_text or has_similar_name):
        is_included = overlap_count == len(column.distinct_codes)
        is_spread = np.nanmax(column.encode_like(key)) >= np.median(key.distinct_codes)
        if not (is_included and is_spread and KEY_WORD.search(child[1])):
            return 0
    # The weights rank by similar name, and then by overlap.
    return 2 * has_similar_name + overlap_count / len(key.distinct_codes)


def _has_similar_name(column: str, table: str) -> bool:
    """Return whether `column` contains the name of `table`, or abbreviates it as `tid` does."""
    name = _strip_punctuation(column)
    stem = KEY_SUFFIX.sub("", name)
    is_abbreviation = stem != name and _strip_punctuation(table).startswith(stem[:4] or "?")
    return _stem_name(table) in name or is_abbreviation


def has_matching_name(child: ColumnReference, parent: ColumnReference) -> bool:
    is_same_name = _strip_punctuation(child[1]) == _strip_punctuation(parent[1]) != "id"
    return is_same_name or _is_named_after_table(child[1], parent[0])


def has_key_suffix(name: str) -> bool:
    return bool(KEY_SUFFIX.search(_strip_punctuation(name)))


def _is_named_after_table(column: str, table: str) -> bool:
    """Return whether `column` is the name of `table`, with an optional suffix such as `_id`."""
    return _stem_name(table) in (
        _stem_name(column),
        _stem_name(KEY_SUFFIX.sub("", _strip_punctuation(column))),
    )


@lru_cache(maxsize=4096)
def _strip_punctuation(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


@lru_cache(maxsize=4096)
def _stem_name(name: str) -> str:
    return re.sub(r"(ies|es|s|e|y)$", "", _strip_punctuation(name))
