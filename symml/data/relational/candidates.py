"""The candidate attributes of a database, from which a learner chooses.

They depend on the visible rows alone, and never on the labels.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from symml.data.relational.aggregation import Aggregator
from symml.data.relational.columns import Column
from symml.data.relational.proposals import CandidateProposer, Path, list_paths
from symml.data.relational.time_columns import split_words
from symml.data.table import Table
from symml.errors import LimitError
from symml.logic.database_attributes import (
    COUNT,
    SHARE,
    SINCE_FIRST,
    SINCE_LAST,
    AttributeDefinition,
    TableAggregate,
)
from symml.logic.database_layout import (
    LATEST_CHILD,
    PARENT,
    split_joins,
)
from symml.logic.schema import (
    NUMBER,
    Attribute,
    format_category,
    make_attribute_names,
)
from symml.logic.terms import Constant
from symml.progress import log_note, track_progress
lazy from symml.data.relational.window_kernel import summarize_column

MAX_COLUMN_COUNT, MIN_COLUMN_COUNT = 300, 40
JOIN_DISCOUNT = 10  # each further join divides a path's share of the columns by this
MAX_LATEST_PATH_COLUMNS = 12
MAX_DRIFT = 0.5  # the fraction of a column's variance that lies between periods
MAX_PERIOD_COUNT, MIN_PERIOD_SIZE = 10, 50
MAX_CELL_COUNT = 120_000_000
MAX_LOOKUP_CATEGORIES = 100
MAX_NAME_BYTES = 56  # PostgreSQL truncates names at 63 bytes


def _count_indirections(path: Path) -> int:
    """Return the number of joins after the first. A parent's children count as one join."""
    is_sibling_path = path[0].direction == PARENT and bool(split_joins(path)[1])
    return len(path) - 1 - is_sibling_path


class CandidateBuilder:
    """Computes candidates up to a limit, which the paths share by how direct they are."""

    def __init__(self, aggregator: Aggregator) -> None:
        self.aggregator, self.layout = aggregator, aggregator.view.layout
        self.proposer = CandidateProposer(aggregator)
        self.periods = _assign_periods(aggregator.view.cutoffs)
        self.attributes: list[Attribute] = []
        self.indices_by_checksum: dict[int, int] = {}

    def build_table(self, declared: Mapping[str, TableAggregate], target_name: str) -> Table:
        """Return the `declared` attributes, the entity's columns, and then the other candidates."""
        entity_lookups = list(self.proposer.iter_lookups(()))
        affordable_count = max(MIN_COLUMN_COUNT, MAX_CELL_COUNT // max(len(self.periods), 1))
        capacity = len(declared) + len(entity_lookups) + min(MAX_COLUMN_COUNT, affordable_count)
        self.values = np.empty((len(self.periods), capacity), order="F")
        self._add_batch([*declared.values()], is_declared=True)
        self._add_batch(entity_lookups)
        self._add_paths(capacity)
        generated = [attribute.name for attribute in self.attributes[len(declared) :]]
        names = [*declared, *make_attribute_names(generated, [*declared, target_name])]
        pairs = zip(self.attributes, names, strict=True)
        attributes = tuple(replace(attribute, name=name) for attribute, name in pairs)
        return Table(attributes, self.values[:, : len(attributes)])

    def _add_paths(self, capacity: int) -> None:
        paths = [path for path in list_paths(self.layout)[1:] if path[-1].direction != LATEST_CHILD]
        paths.sort(key=lambda path: (_count_indirections(path), bool(split_joins(path)[1])))
        weights = [
            (1 + len(self.proposer.list_columns(path))) / JOIN_DISCOUNT ** _count_indirections(path)
            for path in paths
        ]
        for index, path in enumerate(track_progress(paths, "computing aggregates")):
            quota = int((capacity - len(self.attributes)) * weights[index] / sum(weights[index:]))
            if path[0].direction == LATEST_CHILD:
                quota = min(quota, MAX_LATEST_PATH_COLUMNS)
            try:
                self._add_columns(self.proposer.iter_candidates(path), quota)
            except LimitError as error:
                log_note(f"leaving out a path: {error.cause}")

    def _add_columns(self, aggregates: Iterator[TableAggregate], max_count: int) -> None:
        max_total = len(self.attributes) + max_count
        while batch := [*islice(aggregates, max_total - len(self.attributes))]:
            self._add_batch(batch)

    def _add_batch(self, aggregates: Sequence[TableAggregate], is_declared: bool = False) -> None:
        """Add `aggregates`, but no candidate that repeats a column or is not useful."""
        batch_values = self.values[:, len(self.attributes) :]

        def store_column(j: int, column: Column) -> _ColumnSummary:
            return _store_column(column, batch_values[:, j], self.periods)

        summaries = self.aggregator.map_columns(store_column, dict(enumerate(aggregates)))
        for j, summary in enumerate(summaries):
            codes = batch_values[:, j]
            if is_declared or (
                summary.is_useful and not self._is_duplicate(codes, summary.checksum)
            ):
                self.values[:, len(self.attributes)] = codes
                self.indices_by_checksum[summary.checksum] = len(self.attributes)
                name, categories = (
                    _format_name(aggregates[j]),
                    map(format_category, summary.categories),
                )
                definition = AttributeDefinition(aggregates[j], self.layout)
                self.attributes.append(
                    Attribute(name, summary.kind, (*categories,), definition=definition)
                )

    def _is_duplicate(self, codes: np.ndarray, checksum: int) -> bool:
        index = self.indices_by_checksum.get(checksum)
        return index is not None and np.array_equal(
            self.values[:, index].view(np.int64), codes.view(np.int64)
        )


class _ColumnSummary(NamedTuple):
    kind: str
    categories: Sequence[Constant]
    checksum: int
    is_useful: bool  # whether it can help to predict later examples


def _store_column(column: Column, codes: np.ndarray, periods: np.ndarray) -> _ColumnSummary:
    """Copy `column` to `codes`, in a form in which equal values have equal bits."""
    codes[:] = column.codes
    bits, moments = codes.view(np.uint64), np.zeros((MAX_PERIOD_COUNT, 3))
    checksum = summarize_column(codes, bits, periods, moments)
    is_useful = not (
        (bits == bits[:1]).all()
        or len(column.categories) > MAX_LOOKUP_CATEGORIES
        or (column.kind == NUMBER and _compute_drift(moments) > MAX_DRIFT)
    )
    return _ColumnSummary(column.kind, column.categories, int(checksum), is_useful)


def _assign_periods(cutoffs: np.ndarray) -> np.ndarray:
    """Return the index of each cutoff's period. Periods have about equal numbers of examples."""
    period_count = min(MAX_PERIOD_COUNT, max(1, len(cutoffs) // MIN_PERIOD_SIZE))
    distinct, counts = np.unique(cutoffs, return_counts=True)
    periods = (counts.cumsum() - counts) * period_count // max(len(cutoffs), 1)
    return periods[np.searchsorted(distinct, cutoffs)]


def _compute_drift(moments: np.ndarray) -> float:
    """Return the fraction of the variance that lies between periods, from their `moments`.

    A column that mostly tells the date, such as a mean year, has new values at every later cutoff.
    """
    counts, sums, square_sums = moments[moments[:, 0] > 0].T
    if len(counts) < 2:
        return 0
    with np.errstate(all="ignore"):
        mean_term = sums.sum() ** 2 / counts.sum()
        return float(((sums**2 / counts).sum() - mean_term) / (square_sums.sum() - mean_term))


def _format_name(aggregate: TableAggregate) -> str:
    """Return a name such as `sum_orders_amount_90d`, from the last two tables of the path."""
    function = aggregate.function.removesuffix(" of")
    has_column = aggregate.function not in (COUNT, SHARE, SINCE_FIRST, SINCE_LAST)
    parts = [function, *aggregate.path[-3 if has_column else -2 :]]
    for test in aggregate.conditions:
        parts += [test.attribute, *map(format_category, test.values or (test.op,))]
    text = re.sub(r"\W+", "_", split_words(" ".join(parts)).strip())
    suffix = f"_{aggregate.window}d" if aggregate.window else ""
    return text.encode()[: MAX_NAME_BYTES - len(suffix)].decode(errors="ignore") + suffix
