"""The aggregate step of a vectorized plan."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from functools import partial

import numpy as np

from symml.engine.aggregates import compute_group_aggregates, count_read_terms
from symml.engine.builtins import Arg, Evaluation
from symml.engine.compiler.ir import Aggregation, Goal, Scan
from symml.engine.compiler.planner import Plan, PlanStep
from symml.engine.forward.batches import (
    MAX_REMEMBERED_ROWS,
    OUTER_ROW,
    BindingBatch,
    expand_ranges,
    iter_batches,
)
from symml.engine.limits import compute_row_cost
from symml.engine.storage.hash_tables import IdColumns
from symml.engine.storage.relations import Relation
from symml.engine.storage.rowsets import BATCH_SIZE, DeduplicatingBuffer, RowSet
from symml.engine.symbol_table import Ids, SymbolTable
from symml.logic.clauses import Predicate

type MemberCollector = Callable[[BindingBatch, Sequence[str]], IdColumns]
"""`_collect_members` for one goal: takes the distinct bound keys, and the names of the others."""
type PlanRunner = Callable[[Plan, Iterable[BindingBatch]], Iterator[BindingBatch]]

MIN_SCANNED_FRACTION = 0.25
"""If the groups have this fraction of a relation's facts, a scan is faster than its index."""
SAMPLE_SIZE = 256


class AggregateExecutor:
    """Computes aggregates for batches of bindings, and caches the result of each group."""

    def __init__(self, symbols: SymbolTable, get_relation: Callable[[Predicate], Relation]) -> None:
        self.symbols = symbols
        self.get_relation = get_relation
        self._cache: dict[Aggregation, tuple[RowSet, Ids]] = {}

    def run_aggregation(
        self, goal: Aggregation, step: PlanStep, batch: BindingBatch, run_plan: PlanRunner
    ) -> Iterator[BindingBatch]:
        collect = partial(self._collect_members, goal, step.inner_plans[0], run_plan)
        if goal.keys <= step.bound:
            joined = iter([(batch, self._load_results(goal, batch, collect))])
        else:
            joined = self._join_groups(goal, sorted(goal.keys - step.bound), batch, collect)
        for bindings, results in joined:
            if goal.result in step.bound:
                yield bindings.filter_rows(results == bindings.columns[goal.result], step.live)
            else:
                extended = BindingBatch(bindings.size, {**bindings.columns, goal.result: results})
                yield extended.filter_rows(results >= 0, step.live)

    def _load_results(
        self, goal: Aggregation, batch: BindingBatch, collect: MemberCollector
    ) -> Ids:
        """Return the aggregate's id, or -1, for each row of `batch`, which binds every key."""
        keys = sorted(goal.keys)
        if goal not in self._cache or self._cache[goal][0].size > MAX_REMEMBERED_ROWS:
            self._cache[goal] = RowSet(len(keys)), np.zeros(0, np.int32)
        groups, results = self._cache[goal]
        group_indices = groups.index_rows([batch.columns[name] for name in keys], batch.size)
        if new_count := groups.size - len(results):
            new_keys = dict(zip(keys, groups.get_columns(len(results)), strict=True))
            indices, *terms = collect(BindingBatch(new_count, new_keys), ())
            new_results = compute_group_aggregates(
                goal.function, indices, terms, new_count, self.symbols
            )
            if goal.is_grouping:
                new_results = np.where(np.bincount(indices, minlength=new_count), new_results, -1)
            results = np.concatenate([results, new_results])
            self._cache[goal] = groups, results
        return results.take(group_indices)

    def _join_groups(
        self, goal: Aggregation, free_keys: list[str], batch: BindingBatch, collect: MemberCollector
    ) -> Iterator[tuple[BindingBatch, Ids]]:
        """Yield `batch` extended with the `free_keys` of each matching group, and its result."""
        bound_keys = sorted(goal.keys.difference(free_keys))
        calls = RowSet(len(bound_keys))
        call_indices = calls.index_rows([batch.columns[name] for name in bound_keys], batch.size)
        inputs = BindingBatch(calls.size, dict(zip(bound_keys, calls.get_columns(), strict=True)))
        members = collect(inputs, free_keys)
        groups = RowSet(1 + len(free_keys))
        group_indices = groups.index_rows(members[: groups.arity], len(members[0]))
        if not groups.size:
            return
        results = compute_group_aggregates(
            goal.function, group_indices, members[groups.arity :], groups.size, self.symbols
        )
        group_calls, *key_columns = groups.get_columns()
        order = group_calls.argsort(kind="stable")
        counts = np.bincount(group_calls, minlength=calls.size)
        starts = np.cumsum(counts) - counts
        for joined, rows in expand_ranges(
            batch.columns, starts[call_indices], counts[call_indices]
        ):
            selected = order.take(rows)
            for name, ids in zip(free_keys, key_columns, strict=True):
                joined.columns[name] = ids.take(selected)
            yield joined, results.take(selected)

    def _collect_members(
        self,
        goal: Aggregation,
        plan: Plan,
        run_plan: PlanRunner,
        keys: BindingBatch,
        free_keys: Sequence[str],
    ) -> IdColumns:
        """Return the columns of each distinct member's row in `keys`, `free_keys` and terms."""
        args = OUTER_ROW, *free_keys, *goal.terms
        scanned = self._scan_relation(plan[0].goal, keys) if plan else None
        if scanned is None:
            columns = keys.columns | {OUTER_ROW: np.arange(keys.size, dtype=np.int32)}
            return self._deduplicate_rows(args, run_plan(plan, [BindingBatch(keys.size, columns)]))
        solutions = run_plan(plan[1:], scanned)
        if not _has_one_member_per_fact(plan, {*goal.keys, *goal.terms}):
            return self._deduplicate_rows(args, solutions)
        args = args[: 1 + len(free_keys) + count_read_terms(goal.function)]
        chunks = [[batch.get_column(arg) for arg in args] for batch in solutions]
        empty = np.zeros((len(args), 0), np.int32)
        return list(map(np.concatenate, zip(empty, *chunks, strict=True)))

    def _deduplicate_rows(self, args: Sequence[Arg], batches: Iterable[BindingBatch]) -> IdColumns:
        budget = self.symbols.budget
        members = DeduplicatingBuffer(len(args))
        row_cost = compute_row_cost(len(args) - 1)
        for batch in batches:
            columns = [batch.get_column(arg) for arg in args]
            budget.fact_count += row_cost * members.add_rows(columns, batch.size)
        budget.fact_count -= row_cost * members.distinct_count
        return members.collect_rows()[0]

    def _scan_relation(self, atom: Goal, keys: BindingBatch) -> Iterator[BindingBatch] | None:
        """Return the facts of `atom` that match a row of `keys`, or None if an index is faster."""
        if not isinstance(atom, Scan) or atom.excludes_delta:
            return None
        relation = self.get_relation(atom.predicate)
        if relation.visible_count <= BATCH_SIZE or not keys.columns.keys() <= atom.variables:
            return None
        facts = relation.get_columns(0, relation.visible_count)
        groups = RowSet(len(keys.columns))
        groups.append_rows(list(keys.columns.values()), keys.size)
        sample = facts[:, :: max(1, facts.shape[1] // SAMPLE_SIZE)]
        match_count = sum(
            np.count_nonzero(groups.contains_rows(_select_keys(batch, keys), batch.size))
            for batch in iter_batches(atom.args, sample)
        )
        if match_count < MIN_SCANNED_FRACTION * sample.shape[1]:
            return None
        return _iter_matches(iter_batches(atom.args, facts), keys, groups)


def _select_keys(batch: BindingBatch, keys: BindingBatch) -> list[Ids]:
    return [batch.columns[name] for name in keys.columns]


def _iter_matches(
    batches: Iterable[BindingBatch], keys: BindingBatch, groups: RowSet
) -> Iterator[BindingBatch]:
    """Yield the bindings that match a row of `keys`, whose number in `groups` is `OUTER_ROW`."""
    rows_by_id = None
    if groups.arity == 1:
        rows_by_id = np.full(groups.get_columns().max() + 2, -1, np.int32)
        rows_by_id[groups.get_columns()[0]] = np.arange(groups.size)
    for batch in batches:
        columns = _select_keys(batch, keys)
        if rows_by_id is None:
            rows = groups.find_rows(columns, batch.size)
        else:
            rows = rows_by_id.take(columns[0], mode="clip")
        matches = BindingBatch(batch.size, batch.columns | {OUTER_ROW: rows})
        yield (
            matches
            if rows.min(initial=0) >= 0
            else matches.filter_rows(rows >= 0, {*batch.columns})
        )


def _has_one_member_per_fact(plan: Plan, member_args: Set[Arg]) -> bool:
    """Return whether each fact of the first step gives at most one member, and no two the same."""
    return plan[0].goal.variables <= member_args and all(
        step.goal.variables <= step.bound or isinstance(step.goal, Evaluation) for step in plan[1:]
    )
