"""The paths through a database, and the aggregates that are worth computing on each."""

from collections.abc import Iterator, Sequence
from itertools import compress, product

import numpy as np

from symml.data.relational.aggregation import Aggregator, RowAggregator, estimate_steps
from symml.data.relational.columns import Column, normalize_category
from symml.data.relational.time_columns import OVERWRITTEN_NAME, split_words
from symml.data.table import IDENTIFIER_HEADER
from symml.logic.classifiers import Test
from symml.logic.database_attributes import (
    AGE,
    COUNT,
    LAST,
    MAX,
    MEAN,
    MIN,
    SHARE,
    SINCE_FIRST,
    SINCE_LAST,
    SUM,
    VALUE,
    TableAggregate,
)
from symml.logic.database_layout import (
    CHILDREN,
    LATEST_CHILD,
    PARENT,
    DatabaseLayout,
    Join,
    list_joins,
    split_joins,
)
from symml.logic.schema import (
    CATEGORY,
    DATE,
    NUMBER,
)
from symml.logic.terms import Constant
from symml.parallel import map_in_threads

MAX_JOIN_COUNT = 3
WINDOWS = (7, 30, 90, 365, 1095)
MAX_TESTED_CATEGORIES = 8  # for each column
MIN_CATEGORY_SHARE = 0.005
MIN_WINDOW_SHARE = 0.02  # of the examples, for which a window has rows and is not all history

type Path = tuple[Join, ...]


def list_paths(layout: DatabaseLayout) -> list[Path]:
    """Return the paths from the entity that are searched, shortest first."""
    paths: list[Path] = [()]
    for path in paths:  # the list grows during iteration
        if len(path) < MAX_JOIN_COUNT:
            joins = list_joins(layout, layout.get_end_table(path)).values()
            paths += [(*path, join) for join in joins if _can_append(path, join)]
    return paths


def _can_append(path: Path, join: Join) -> bool:
    """Return whether `join` neither returns to the previous row, nor multiplies the rows.

    From children to a parent and its other children, the number of rows is quadratic. The same
    parent is reached in linear time through the last child alone.
    """
    if not path:
        return True
    previous = path[-1]
    if join.direction == PARENT:
        return previous.direction == PARENT or previous.link != join.link
    if join.direction == LATEST_CHILD:
        return False
    return previous.direction != LATEST_CHILD and not (
        previous.direction == PARENT and split_joins(path)[1]
    )


class CandidateProposer:
    """Yields the candidates of a path, with those that matter most often first."""

    def __init__(self, aggregator: Aggregator) -> None:
        self.aggregator, self.layout = aggregator, aggregator.view.layout

    def iter_candidates(self, path: Path) -> Iterator[TableAggregate]:
        return self._iter_aggregates(path) if split_joins(path)[1] else self.iter_lookups(path)

    def iter_lookups(self, path: Path) -> Iterator[TableAggregate]:
        """Yield the columns of the one row to which `path` leads. Dates become ages."""
        names = tuple(join.name for join in path)
        for name, column in self.list_columns(path).items():
            if not IDENTIFIER_HEADER.search(name):
                is_age = column.kind == DATE and self.layout.cutoff
                yield TableAggregate(AGE if is_age else VALUE, (*names, name))

    def list_columns(self, path: Path) -> dict[str, Column]:
        """Return the columns at the end of `path`, without keys and dates that get overwritten."""
        table = self.layout.get_end_table(path)
        keys = [key for link in self.layout.links for key in (link.child, link.parent)]
        excluded = {name for key in keys if key.table == table for name in key.columns}
        excluded.update(list_joins(self.layout, table))
        if len(primary_key := self.layout.get_primary_key(table)) == 1:
            excluded.update(primary_key)
        return {
            name: column
            for name, column in self.aggregator.view.tables[table].items()
            if name not in excluded
            and not (self.layout.cutoff and is_overwritten_date(name, column))
        }

    def _iter_aggregates(self, path: Path) -> Iterator[TableAggregate]:
        names, columns = tuple(join.name for join in path), self.list_columns(path)
        rows = self.aggregator.get_row_aggregator(TableAggregate(COUNT, names))
        is_dated = self.layout.has_times(split_joins(path)[1])
        windows = _choose_windows(rows) if is_dated else []
        numbers = [(*names, name) for name in columns if _is_quantity(name, columns[name])]
        last_cells = [(*names, name) for name in columns if columns[name].kind == CATEGORY]
        dates = [(*names, name) for name in self._list_later_dates(rows.row_set.table, columns)]
        counted = [names, *dates] if path[-1].direction == CHILDREN else dates
        main_windows, other_windows = _split_windows(windows)
        yield from _combine([COUNT], counted, [0, *windows])
        yield from _combine([SINCE_LAST, SINCE_FIRST], counted if is_dated else dates, [0])
        yield from _combine([MEAN], numbers, main_windows)
        yield from _combine([SUM], numbers, main_windows)
        tests = [(test,) for name in columns for test in _iter_tests(name, columns[name], rows)]
        yield from _combine([COUNT, SHARE], [names], [0], tests)
        yield from _combine([MIN, MAX], numbers, [0])
        yield from _combine([MEAN, SUM], numbers, other_windows)
        yield from _combine([COUNT, SHARE], [names], main_windows[1:], tests)
        yield from _combine([MIN, MAX], numbers, main_windows[1:])
        yield from _combine([LAST] if is_dated else [], numbers + last_cells, [0])
        yield from _combine([COUNT], [names], other_windows, tests)

    def _list_later_dates(self, table: str, columns: dict[str, Column]) -> list[str]:
        """Return the dates of later events of a row, such as its shipping."""
        names = [name for name in columns if columns[name].kind == DATE and self.layout.cutoff]
        return [name for name in names if name != self.layout.get_time_column(table)]


def _combine(
    functions: Sequence[str],
    paths: Sequence[tuple[str, ...]],
    windows: Sequence[int],
    conditions: Sequence[tuple[Test, ...]] = ((),),
) -> Iterator[TableAggregate]:
    for path, tests, function, window in product(paths, conditions, functions, windows):
        yield TableAggregate(function, path, window, tests)


def _split_windows(windows: Sequence[int]) -> tuple[list[int], list[int]]:
    """Return all history and the median of `windows`, and then the rest."""
    middle = len(windows) // 2
    return [0, *windows[middle : middle + 1]], [*windows[:middle], *windows[middle + 1 :]]


def is_overwritten_date(name: str, column: Column) -> bool:
    """Return whether `column` is a date such as `last_login`, which is rewritten by later events.

    Hiding such a date after the cutoff would itself reveal that there was a later event.
    """
    return column.kind == DATE and bool(OVERWRITTEN_NAME.search(split_words(name)))


def _is_quantity(name: str, column: Column) -> bool:
    return column.kind == NUMBER and not IDENTIFIER_HEADER.search(name)


def _choose_windows(rows: RowAggregator) -> Sequence[int]:
    all_starts = rows.get_starts(0)

    def is_informative(window: int) -> bool:
        starts = rows.get_starts(window)
        counts = np.count_nonzero(starts < rows.ends), np.count_nonzero(starts > all_starts)
        return bool(min(counts) / max(len(starts), 1) >= MIN_WINDOW_SHARE)

    step_count = estimate_steps(len(all_starts), len(WINDOWS))
    return [*compress(WINDOWS, map_in_threads(is_informative, WINDOWS, step_count))]


def _iter_tests(name: str, column: Column, rows: RowAggregator) -> Iterator[Test]:
    """Yield tests for frequent categories or codes, a negative number, and a missing value."""
    if column.kind == DATE:
        return
    visible = column.select_rows(rows.row_set.rows)
    if not _is_quantity(name, column):
        yield from (Test(name, "=", (value,)) for value in _list_frequent_values(visible))
    elif (visible.codes < 0).any() and (visible.codes > 0).any():
        yield Test(name, "<", (0,))
    if not visible.is_complete:
        yield Test(name, "missing")


def _list_frequent_values(column: Column) -> list[Constant]:
    """Return the most frequent values, with one spelling of each. Ties go to the least value."""
    codes, counts = np.unique(column.codes[~np.isnan(column.codes)], return_counts=True)
    is_frequent = counts >= max(2, MIN_CATEGORY_SHARE * len(column))
    frequent = Column(column.kind, codes[is_frequent], column.categories).sort_categories()
    values: dict[str, Constant | None] = {}
    for index in np.lexsort((frequent.codes, -counts[is_frequent]))[:MAX_TESTED_CATEGORIES]:
        value = frequent.decode(frequent.codes[index])
        values.setdefault(normalize_category(value), value)
    return [value for value in values.values() if value is not None]
