"""The keys and time columns of a database, and the joins that they allow."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from symml.errors import ModelError, suggest_name
from symml.logic.program import Directive, Program
from symml.logic.terms import Struct, Term

PARENT, CHILDREN, LATEST_CHILD = "parent", "children", "latest child"


@dataclass(frozen=True, slots=True)
class Key:
    """Some columns of one table."""

    table: str
    columns: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.table}.{'+'.join(self.columns)}"


@dataclass(frozen=True, slots=True)
class Link:
    """A foreign key: the columns of `child` hold the values of the columns of `parent`."""

    child: Key
    parent: Key

    def __str__(self) -> str:
        return f"{self.child}={self.parent}"


@dataclass(frozen=True, slots=True)
class Join:
    """One step of a path, from a row to its `PARENT`, its `CHILDREN` or its `LATEST_CHILD`."""

    name: str
    link: Link
    direction: str

    @property
    def source(self) -> Key:
        return self.link.child if self.direction == PARENT else self.link.parent

    @property
    def destination(self) -> Key:
        return self.link.parent if self.direction == PARENT else self.link.child


@dataclass(frozen=True, slots=True)
class DatabaseLayout:
    """What a model records of a database. Each example is a row of the table `entity`.

    `cutoff` is a column of the examples, an ISO date, or "" if every row is visible. `times` has
    one column for each dated table. With `is_entity_at_cutoff`, an entity is an event that is
    predicted at its own time, so its row is visible although it is not before the cutoff.
    """

    entity: str
    primary_keys: tuple[Key, ...] = ()
    links: tuple[Link, ...] = ()
    times: tuple[Key, ...] = ()
    cutoff: str = ""
    is_entity_at_cutoff: bool = False

    def get_primary_key(self, table: str) -> tuple[str, ...]:
        return next((key.columns for key in self.primary_keys if key.table == table), ())

    def get_time_column(self, table: str) -> str:
        return next((key.columns[0] for key in self.times if key.table == table), "")

    def list_time_links(self, table: str, entry: Link | None = None) -> list[Link]:
        """Return the links through which an undated `table` has the times of its parents.

        An order's lines have no date, and must not be visible before the order is. The link
        `entry`, by which a path reaches `table`, is omitted: that parent is known to be visible.
        """
        return [
            link
            for link in self._list_undated_links(table)
            if link != entry
            and table not in (ancestors := self._find_ancestors(link.parent.table))
            and any(map(self.get_time_column, ancestors))
        ]

    def is_dated(self, table: str, entry: Link | None = None) -> bool:
        return bool(self.get_time_column(table) or self.list_time_links(table, entry))

    def has_times(self, joins: Sequence[Join]) -> bool:
        """Return whether the rows that `joins` reach have a time."""
        return any(self.is_dated(join.destination.table, join.link) for join in joins)

    def _list_undated_links(self, table: str) -> list[Link]:
        links = () if self.get_time_column(table) else self.links
        return [link for link in links if link.child.table == table]

    def _find_ancestors(self, table: str) -> list[str]:
        """Return `table` and its ancestors, without those beyond a table with a time column."""
        tables = [table]
        for current in tables:  # the list grows during iteration
            parents = {link.parent.table for link in self._list_undated_links(current)}
            tables += parents - {*tables}
        return tables

    def resolve_path(self, path: Sequence[str]) -> tuple[tuple[Join, ...], str]:
        """Return the joins that `path` names from the entity, and its final column or ""."""
        joins: list[Join] = []
        for index, name in enumerate(path):
            table = self.get_end_table(joins)
            available = list_joins(self, table)
            if name in available:
                joins.append(available[name])
            elif index == len(path) - 1:
                return tuple(joins), name
            else:
                fix = suggest_name(name, available) or f"choose from {', '.join(available)}"
                raise ModelError(f"no key links {table} to {name}", fix=fix)
        return tuple(joins), ""

    def get_end_table(self, joins: Sequence[Join]) -> str:
        return joins[-1].destination.table if joins else self.entity

    def list_tie_columns(self, joins: Sequence[Join], index: int, column: str) -> tuple[str, ...]:
        """Return the columns whose greatest values make a row the last among rows of equal time.

        They are the key of the table that `joins[index]` reaches, or else what is read from it.
        """
        read_columns = joins[index + 1].source.columns if joins[index + 1 :] else (column,)
        return self.get_primary_key(joins[index].destination.table) or read_columns

    def to_directives(self) -> list[Directive]:
        """Return the `:- set(...)` directives that `read_layout` reads."""
        settings: list[tuple[Term, Term]] = [("entity", self.entity)]
        settings += [("cutoff", self.cutoff)] if self.cutoff else []
        settings += [("entity_at_cutoff", "true")] if self.is_entity_at_cutoff else []
        settings += [("key", _build_term(key)) for key in self.primary_keys]
        settings += [
            ("link", Struct("=", (_build_term(link.child), _build_term(link.parent))))
            for link in self.links
        ]
        settings += [("time", _build_term(key)) for key in self.times]
        return [Directive("set", setting) for setting in settings]


@lru_cache(maxsize=256)
def list_joins(layout: DatabaseLayout, table: str) -> dict[str, Join]:
    """Return the joins from `table`, by name: the other table's name, unless links share it."""
    parent_links = [link for link in layout.links if link.child.table == table]
    child_links = [link for link in layout.links if link.parent.table == table]
    link_counts = Counter(link.parent.table for link in parent_links)
    link_counts.update(link.child.table for link in child_links)

    def format_name(other_table: str, preposition: str, link: Link) -> str:
        is_unique = link_counts[other_table] == 1
        return "_".join([other_table, *(() if is_unique else (preposition, *link.child.columns))])

    joins = [
        Join(format_name(link.parent.table, "at", link), link, PARENT) for link in parent_links
    ]
    for link in child_links:
        name = format_name(link.child.table, "by", link)
        if layout.is_dated(link.child.table, link):
            joins.append(Join(f"last_{name}", link, LATEST_CHILD))
        joins.append(Join(name, link, CHILDREN))
    return {join.name: join for join in joins}


def split_joins(joins: tuple[Join, ...]) -> tuple[tuple[Join, ...], tuple[Join, ...]]:
    """Return the leading joins, which reach at most one row, and the rest."""
    index = next((i for i, join in enumerate(joins) if join.direction == CHILDREN), len(joins))
    return joins[:index], joins[index:]


def read_layout(program: Program) -> DatabaseLayout | None:
    """Return the layout that the directives of `program` record, or None if it has no entity."""
    entity = next(_iter_settings(program, "entity"), None)
    if entity is None:
        return None
    return DatabaseLayout(
        str(entity.args[1]),
        tuple(_read_key(item.args[1], item) for item in _iter_settings(program, "key")),
        tuple(map(_read_link, _iter_settings(program, "link"))),
        tuple(_read_key(item.args[1], item) for item in _iter_settings(program, "time")),
        next((str(item.args[1]) for item in _iter_settings(program, "cutoff")), ""),
        any(item.args[1] == "true" for item in _iter_settings(program, "entity_at_cutoff")),
    )


def _iter_settings(program: Program, name: str) -> Iterator[Directive]:
    for directive in program.find(Directive):
        if directive.name == "set" and len(directive.args) == 2 and directive.args[0] == name:
            yield directive


def _build_term(key: Key) -> Struct:
    return Struct(key.table, key.columns)


def _read_key(term: Term, directive: Directive) -> Key:
    if not (isinstance(term, Struct) and all(isinstance(name, str) for name in term.args)):
        fix = "write it as orders(order_id), and quote a capitalised name"
        raise ModelError("expected a table and its columns", directive.span, fix)
    return Key(term.name, tuple(map(str, term.args)))


def _read_link(directive: Directive) -> Link:
    match directive.args[1]:
        case Struct(name="=", args=(Struct() as child, Struct() as parent)):
            if len(child.args) == len(parent.args):
                return Link(_read_key(child, directive), _read_key(parent, directive))
    fix = "write it as orders(customer_id) = customers(id)"
    raise ModelError("expected a foreign key and the key that it refers to", directive.span, fix)
