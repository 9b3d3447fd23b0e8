"""Computing the attributes that are defined over a database."""

import operator
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import batched, groupby

import numpy as np

from symml.data.frames import as_table
from symml.data.relational.columns import NO_ROW, Column, gather, normalize_category
from symml.data.relational.row_sets import DatabaseView, RowSet, expand_ranges
from symml.data.table import Table
from symml.errors import DataError
from symml.logic.classifiers import Test
from symml.logic.database_attributes import (
    COUNT,
    LAST,
    MAX,
    MEAN,
    MIN,
    NUMERIC_FUNCTIONS,
    SHARE,
    SINCE_FIRST,
    SINCE_LAST,
    SUM,
    SUM_SCALE,
    VALUE,
    AttributeDefinition,
    TableAggregate,
)
from symml.logic.schema import CATEGORY, DATE, NUMBER, SECONDS_PER_DAY, Attribute
from symml.parallel import count_threads, map_in_threads
from symml.progress import track_progress
lazy from symml.data.relational.window_kernel import find_range_maxima, sum_ranges

COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
PASS_FACTORS = np.array([np.nan, 1.0])  # by whether a row passes; faster than a masked assignment
STEPS_PER_ROW = 5  # of one aggregate
MIN_THREADED_ROWS = 20_000  # with fewer, an aggregate's Python code holds the GIL most of the time


def estimate_steps(row_count: int, aggregate_count: int) -> int:
    """Return the `step_count` for `map_in_threads` of aggregates that each pass over the rows."""
    return STEPS_PER_ROW * row_count * aggregate_count if row_count >= MIN_THREADED_ROWS else 0


class RowAggregator:
    """Computes aggregates over one `RowSet`. Consecutive ones share the arrays that they read."""

    def __init__(self, view: DatabaseView, row_set: RowSet) -> None:
        self.view, self.row_set = view, row_set
        self.ends = row_set.find_ends()
        self.get_starts = cache(row_set.find_starts)
        cache_size = count_threads(sys.maxsize)  # an entry for each thread
        self.select_values = lru_cache(cache_size)(self._select_values)
        self._get_summands = lru_cache(cache_size)(self._scale_values)

    def compute_column(self, aggregate: TableAggregate, column: str) -> Column:
        """Return the value of `aggregate`, whose path ends in `column`, for each example."""
        if aggregate.function != LAST:
            return Column(
                NUMBER, self.row_set.restore_order(self._compute_numbers(aggregate, column))
            )
        rows = gather(self.row_set.rows, self.find_last_indices(aggregate), NO_ROW)
        return _look_up(self.view, self.row_set.table, column, self.row_set.restore_order(rows))

    def find_last_indices(self, aggregate: TableAggregate) -> np.ndarray:
        """Return the index in the row set of each sorted example's last row, or `NO_ROW`."""
        ones = self.select_values("", aggregate.conditions)
        starts = self.get_starts(aggregate.window)
        indices = find_range_maxima(ones * np.arange(len(ones)), starts, self.ends)
        return np.fmax(indices, NO_ROW).astype(np.intp)

    def list_used_rows(
        self, aggregate: TableAggregate, column: str, max_count: int
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the pairs of an example and a row behind its value, or None past `max_count`."""
        starts, ends = self.get_starts(aggregate.window), self.ends
        if aggregate.function == LAST:
            starts = self.find_last_indices(aggregate)
            ends = np.where(starts == NO_ROW, starts, starts + 1)
        name = column if aggregate.function in NUMERIC_FUNCTIONS else ""
        conditions = () if aggregate.function == SHARE else aggregate.conditions
        used_indices = np.flatnonzero(~np.isnan(self.select_values(name, conditions)))
        starts, ends = np.searchsorted(used_indices, [starts, ends])
        if aggregate.function == SINCE_FIRST:
            ends = np.minimum(ends, starts + 1)
        elif aggregate.function == SINCE_LAST:
            starts = np.maximum(starts, ends - 1)
        if (ends - starts).sum() > max_count:
            return None
        examples, indices = expand_ranges(starts, ends)
        return self.row_set.example_order[examples], self.row_set.rows[used_indices[indices]]

    def _compute_numbers(self, aggregate: TableAggregate, column: str) -> np.ndarray:
        function, starts = aggregate.function, self.get_starts(aggregate.window)
        selection = column if function in NUMERIC_FUNCTIONS else "", aggregate.conditions
        if function == COUNT and not aggregate.conditions:
            return (self.ends - starts).astype(float)
        if function in (COUNT, SHARE, SUM, MEAN):
            count, total = sum_ranges(self._get_summands(*selection), starts, self.ends)
            if function in (COUNT, SUM):
                return count if function == COUNT else total / SUM_SCALE
            with np.errstate(invalid="ignore"):
                return total / ((count if function == MEAN else self.ends - starts) * SUM_SCALE)
        values = self.select_values(*selection)
        if function not in (MIN, MAX):
            values = values * self.row_set.keys.imag
            values[values == -np.inf] = np.nan
        sign = -1.0 if function in (MIN, SINCE_FIRST) else 1.0
        extremes = sign * find_range_maxima(sign * values, starts, self.ends)
        if function in (MIN, MAX):
            return extremes
        return (self.row_set.example_keys.imag - extremes) / SECONDS_PER_DAY

    def _scale_values(self, column: str, conditions: tuple[Test, ...]) -> np.ndarray:
        return np.rint(self.select_values(column, conditions) * SUM_SCALE)

    def _select_values(self, column: str, conditions: tuple[Test, ...]) -> np.ndarray:
        """Return each row's number in `column`, or 1 if that is "", and NaN if a test fails."""
        table, rows = self.row_set.table, self.row_set.rows
        values = _get_numbers(self.view, table, column)[rows] if column else np.ones(len(rows))
        for test in conditions:
            values *= PASS_FACTORS.take(
                (_evaluate_test(self.view, table, test) ^ test.negated)[rows]
            )
        return values


def _get_numbers(view: DatabaseView, table: str, name: str) -> np.ndarray:
    column = view.get_column(table, name)
    if column.kind == NUMBER:
        return column.codes
    if text := next((value for value in column.list_values() if isinstance(value, str)), None):
        row = column.to_cells().index(text) + 1
        fix = "correct the value, or leave it empty"
        raise DataError(
            f"{table}.{name} should hold numbers, and has the value {text} in row {row}", fix=fix
        )
    return gather(np.array(column.categories, float), column.get_indices(), np.nan)


def _evaluate_test(view: DatabaseView, table: str, test: Test) -> np.ndarray:
    """Return whether each row of `table` passes `test`, ignoring `test.negated`."""
    column = view.get_column(table, test.attribute)
    _reject_dates(view, column, f"{table}.{test.attribute}")
    is_missing = np.isnan(column.codes)
    if test.op == "missing":
        return is_missing
    if test.op in COMPARISONS:
        return COMPARISONS[test.op](_get_numbers(view, table, test.attribute), test.values[0])
    if column.kind == NUMBER and not any(isinstance(value, str) for value in test.values):
        codes = list(test.values)
    else:
        texts = {normalize_category(value) for value in test.values}
        codes = [*column.codes_by_text.get(text, ()) for text in texts]
    is_member = np.isin(column.codes, codes)
    return ~is_member & ~is_missing if test.op == "!=" else is_member


def _reject_dates(view: DatabaseView, column: Column, name: str) -> None:
    if column.kind == DATE and view.layout.cutoff:
        fix = f"use it as in `days since last {name}` or `count of {name}`"
        raise DataError(f"{name} is a date, which may be after the cutoff", fix=fix)


def _look_up(view: DatabaseView, table: str, name: str, rows: np.ndarray) -> Column:
    column = view.get_column(table, name)
    _reject_dates(view, column, f"{table}.{name}")
    return column.select_rows(rows).sort_categories()


class Aggregator:
    """Computes attributes for the examples of a view. Consecutive ones share their row set."""

    def __init__(self, view: DatabaseView) -> None:
        self.view = view
        self._get_row_aggregator = lru_cache(2)(
            lambda *arguments: RowAggregator(view, view.build_row_set(*arguments))
        )

    def get_row_aggregator(self, aggregate: TableAggregate) -> RowAggregator:
        return self._get_row_aggregator(*self._get_row_set_arguments(aggregate))

    def _get_row_set_arguments(self, aggregate: TableAggregate) -> tuple[object, ...]:
        """Return the arguments of `build_row_set`, or () if `aggregate` looks up one cell."""
        if aggregate.function == VALUE:
            return ()
        layout = self.view.layout
        definition = AttributeDefinition(aggregate, layout)
        joins, column = definition.resolve_path()
        date_column = column if definition.has_date_column(column) else ""
        is_last = aggregate.function == LAST
        tie_columns = layout.list_tie_columns(joins, len(joins) - 1, column) if is_last else ()
        return joins, date_column, tie_columns

    def compute_column(self, aggregate: TableAggregate) -> Column:
        joins, column = AttributeDefinition(aggregate, self.view.layout).resolve_path()
        if aggregate.function != VALUE:
            return self.get_row_aggregator(aggregate).compute_column(aggregate, column)
        rows = self.view.find_single_rows(joins, column)
        return _look_up(self.view, self.view.layout.get_end_table(joins), column, rows)

    def map_columns[R](
        self, function: Callable[[int, Column], R], aggregates: Mapping[int, TableAggregate]
    ) -> list[R]:
        """Return `function(index, column)` for each of `aggregates`, which threads compute."""
        results: dict[int, R] = {}

        def process_pair(indices: tuple[int, ...]) -> None:
            for j in indices:
                results[j] = function(j, self.compute_column(aggregates[j]))

        indices_by_row_set = defaultdict[tuple[object, ...], list[int]](list)
        for j, aggregate in aggregates.items():
            indices_by_row_set[self._get_row_set_arguments(aggregate)].append(j)
        for arguments, indices in indices_by_row_set.items():
            row_count = len(self.view.cutoffs)
            if arguments:  # this builds the row set, which the threads then share
                row_count += len(self._get_row_aggregator(*arguments).row_set.rows)
            pairs = batched(indices, 2, strict=False)  # neighbours often read the same values
            map_in_threads(process_pair, pairs, estimate_steps(row_count, len(indices)))
        return [results[j] for j in aggregates]

    def compute_table(
        self, schema: Sequence[Attribute], required_names: Collection[str] | None
    ) -> Table:
        """Return the columns of `schema`. One that is not in `required_names` is missing."""
        attributes, aggregates = list(schema), [*map(_get_aggregate, schema)]
        values = np.full((len(self.view.cutoffs), len(schema)), np.nan, order="F")
        required = [
            j
            for j, attribute in enumerate(schema)
            if required_names is None or attribute.name in required_names
        ]
        required.sort(key=lambda j: aggregates[j].path)

        def store_column(j: int, column: Column) -> None:
            attributes[j], values[:, j] = _encode_column(column, schema[j])

        batches = [[*batch] for _, batch in groupby(required, lambda j: aggregates[j].path[0])]
        for batch in track_progress(batches, "computing aggregates"):
            self.map_columns(store_column, {j: aggregates[j] for j in batch})
        return Table(tuple(attributes), values)


def _get_aggregate(attribute: Attribute) -> TableAggregate:
    """Return the definition of `attribute`. An undeclared one is a column of the entity."""
    if attribute.definition:
        return attribute.definition.aggregate
    return TableAggregate(VALUE, (attribute.column,))


def _encode_column(column: Column, attribute: Attribute) -> tuple[Attribute, np.ndarray]:
    """Return `attribute` with any unseen categories, and its codes for `column`."""
    if column.kind == attribute.kind != CATEGORY:
        return attribute, column.codes
    distinct_codes = np.append(column.distinct_codes, np.nan)
    cells = {attribute.column: [*map(column.decode, distinct_codes.tolist())]}
    table = as_table(cells, [replace(attribute, definition=None)])
    codes = table.values[np.searchsorted(distinct_codes, column.codes), 0]
    return replace(table.attributes[0], definition=attribute.definition), codes
