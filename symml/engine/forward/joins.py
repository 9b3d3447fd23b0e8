"""Vectorized plan execution: each step maps a batch of bindings to more batches."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from itertools import batched, chain
from typing import NamedTuple

import numpy as np

from symml.engine.builtins import Builtin, BuiltinMode
from symml.engine.compiler.ir import (
    EVALUATION_ERRORS,
    Disjunction,
    Negation,
    Scan,
    to_query_error,
)
from symml.engine.compiler.planner import Plan, PlanStep
from symml.engine.forward.aggregation import AggregateExecutor
from symml.engine.forward.batches import MAX_REMEMBERED_ROWS, OUTER_ROW, BindingBatch, expand_ranges
from symml.engine.forward.join_patterns import (
    MAX_PATTERN_LENGTH,
    MIN_FAN_OUT,
    are_steps_total,
    find_cycle,
    find_semi_join,
    is_join,
    move_step_first,
)
from symml.engine.limits import CHUNK_SIZE
from symml.engine.storage.relations import Positions, Relation, to_rows
from symml.engine.storage.rowsets import BATCH_SIZE, RowSet
from symml.engine.symbol_table import Ids, SymbolTable
from symml.logic.clauses import Clause, Predicate

MIN_DEDUPLICATED_BATCHES = 16
"""A join's input is deduplicated once its estimated output exceeds this many batches."""
MAX_SINGLE_INDEX_FAN_OUT = 3
"""With at most this many facts per value, one column's index serves a multi-column join."""
MIN_REPETITION = 2
"""A costly cycle runs once per distinct input if inputs occur at least this often on average."""
WINDOW_GROWTH = 4
"""Each pass of a semi-join extends the number of facts tried per binding by this factor."""


class Candidates(NamedTuple):
    """For each binding, a range of facts that match an atom except at `residual_positions`."""

    get_column: Callable[[int], Ids]
    starts: np.ndarray
    counts: np.ndarray
    residual_positions: Sequence[int] = ()


class JoinExecutor:
    """Runs plans of one clause against relations."""

    def __init__(
        self, get_relation: Callable[[Predicate], Relation], symbols: SymbolTable, clause: Clause
    ) -> None:
        self.get_relation = get_relation
        self.symbols = symbols
        self.clause = clause
        self._seen_rows: dict[int, RowSet] = {}
        self._input_counts = Counter[int]()
        self._semi_join_caches: dict[int, tuple[RowSet, np.ndarray]] = {}
        self._cycle_plans: dict[tuple[int, ...], Plan] = {}
        self._aggregator = AggregateExecutor(symbols, get_relation)

    def run_plan(
        self, plan: Plan, input_batches: Iterable[BindingBatch], is_entry_fixed: bool = False
    ) -> Iterator[BindingBatch]:
        """Yield the solutions of `plan` that extend `input_batches`, possibly with duplicates.

        If `is_entry_fixed`, no other atom of a cycle runs before the first step.
        """
        stack = [(0, iter(input_batches))]
        while stack:
            index, batches = stack[-1]
            if (batch := next(batches, None)) is None:
                stack.pop()
                continue
            self.symbols.budget.check_usage(self.clause)
            if batch.size and 0 < index < len(plan):
                batch = self._deduplicate_batch(plan[index - 1], plan[index], batch)
            if batch.size and index == len(plan):
                yield batch
            elif batch.size:
                step, next_steps = plan[index], plan[index + 1 : index + 1 + MAX_PATTERN_LENGTH]
                step_count, results = self._match_pattern(
                    step, next_steps, batch, is_entry_fixed and not index
                ) or (1, self._run_step(step, batch))
                stack.append((index + step_count, results))

    def _match_pattern(
        self, step: PlanStep, next_steps: Plan, batch: BindingBatch, is_entry_fixed: bool
    ) -> tuple[int, Iterator[BindingBatch]] | None:
        """If a costly cycle or a semi-join starts at `step`, return its length and its results."""
        is_full_scan = batch.size == 1 and step.bound.isdisjoint(step.goal.variables)
        if not next_steps or not is_join(step) or is_full_scan:
            return None
        cycle, entry_indices = find_cycle(step, next_steps)
        if entry_indices[1:] and not is_entry_fixed:
            counts = self._count_candidates(step, step.bound, batch)
            if _is_large_join(counts.sum(), batch.size):
                other_counts = [
                    self._count_candidates(cycle[i], step.bound, batch) for i in entry_indices[1:]
                ]
                costs = np.array([counts, *other_counts])
                return len(cycle), self._run_cycle(cycle, entry_indices, costs, batch)
        if tests := find_semi_join(step, next_steps):
            has_match = self._test_semi_join(step, tests, batch)
            return 1 + len(tests), iter([batch.filter_rows(has_match, tests[-1].live)])
        return None

    def _count_candidates(self, step: PlanStep, bound: Set[str], batch: BindingBatch) -> np.ndarray:
        assert isinstance(step.goal, Scan)
        segments = self._find_candidates(step.goal, bound, batch)
        return sum((candidates.counts for candidates in segments), np.zeros(batch.size, np.intp))

    def _run_cycle(
        self, cycle: Plan, entry_indices: list[int], costs: np.ndarray, batch: BindingBatch
    ) -> Iterator[BindingBatch]:
        """Run `cycle` for each binding from the entry with the fewest candidates in `costs`.

        Choosing the side of lower degree follows Chiba and Nishizeki (1985).
        """
        choices = costs.argmin(axis=0)
        for choice, entry_index in enumerate(entry_indices):
            rows = (choices == choice).nonzero()[0]
            if not len(rows):
                continue
            key = id(cycle[0]), len(cycle), entry_index
            if key not in self._cycle_plans:
                self._cycle_plans[key] = move_step_first(cycle, entry_index)
            plan, selected = self._cycle_plans[key], batch.take(rows, batch.columns.keys())
            if _is_large_join(costs[choice].take(rows).sum(), selected.size):
                yield from self._run_distinct_inputs(plan, selected)
            else:
                yield from self.run_plan(plan, [selected], is_entry_fixed=True)

    def _run_distinct_inputs(self, plan: Plan, batch: BindingBatch) -> Iterator[BindingBatch]:
        """Yield the solutions of `plan`, running it once for bindings that agree on its inputs."""
        names = sorted(plan[0].bound & {*step.goal.variables for step in plan})
        inputs = RowSet(len(names))
        input_indices = inputs.index_rows([batch.columns[name] for name in names], batch.size)
        if MIN_REPETITION * inputs.size > batch.size:
            yield from self.run_plan(plan, [batch], is_entry_fixed=True)
            return
        order, counts = input_indices.argsort(), np.bincount(input_indices)
        starts = counts.cumsum() - counts
        distinct = BindingBatch(inputs.size, dict(zip(names, inputs.get_columns(), strict=True)))
        for result in self.run_plan(plan, [_number_bindings(distinct, {*names})], True):
            indices = result.columns[OUTER_ROW]
            outputs = {name: result.columns[name] for name in plan[-1].live - plan[0].bound}
            for joined, rows in expand_ranges(outputs, starts.take(indices), counts.take(indices)):
                joined.columns.update(batch.take(order.take(rows), plan[-1].live).columns)
                yield joined

    def _deduplicate_batch(
        self, previous_step: PlanStep, step: PlanStep, batch: BindingBatch
    ) -> BindingBatch:
        """Remove duplicate bindings before a large join that would multiply them."""
        goal = step.goal
        if not isinstance(goal, Scan) or not is_join(step) or OUTER_ROW in batch.columns:
            return batch
        if previous_step.bound | previous_step.goal.variables <= previous_step.live:
            return batch
        self._input_counts[id(step)] += batch.size
        row_estimate = self.get_relation(goal.predicate).estimate_rows(
            goal.find_bound_positions(step.bound)
        )
        if (
            row_estimate < 2
            or self._input_counts[id(step)] * row_estimate < MIN_DEDUPLICATED_BATCHES * BATCH_SIZE
        ):
            return batch
        seen_rows = self._seen_rows.get(id(step))
        if seen_rows is None or seen_rows.size > MAX_REMEMBERED_ROWS:
            seen_rows = self._seen_rows[id(step)] = RowSet(len(batch.columns))
        new_indices = seen_rows.add_rows(
            [batch.columns[name] for name in sorted(batch.columns)], batch.size
        )
        return batch.take(new_indices, batch.columns.keys())

    def _run_step(self, step: PlanStep, batch: BindingBatch) -> Iterator[BindingBatch]:
        goal = step.goal
        try:
            if isinstance(goal, Scan):
                yield from self._run_scan(goal, step, batch)
            elif isinstance(goal, Builtin):
                yield from self._run_builtin(
                    goal.build_mode(step.bound, self.symbols), step.live, batch
                )
            elif isinstance(goal, Negation):
                yield batch.filter_rows(~self._test_inner_plans(step, batch), step.live)
            elif isinstance(goal, Disjunction):
                yield from self._run_disjunction(goal, step, batch)
            else:
                yield from self._aggregator.run_aggregation(goal, step, batch, self.run_plan)
        except EVALUATION_ERRORS as error:
            raise to_query_error(error, goal, self.clause, self.symbols.budget) from None

    def _run_scan(self, goal: Scan, step: PlanStep, batch: BindingBatch) -> Iterator[BindingBatch]:
        bound_positions = goal.find_bound_positions(step.bound)
        output_positions = _find_output_positions(goal, step)
        if not output_positions:
            yield batch.filter_rows(self._test_existence(goal, bound_positions, batch), step.live)
        elif bound_positions:
            for candidates in self._find_candidates(goal, step.bound, batch):
                yield from _expand_candidates(goal, step, candidates, batch)
        else:
            columns = self.get_relation(goal.predicate).get_columns(0, self._count_facts(goal))
            yield from _iter_cross_product(batch, columns, output_positions, step.live)

    def _count_facts(self, goal: Scan) -> int:
        relation = self.get_relation(goal.predicate)
        return relation.stable_count if goal.excludes_delta else relation.visible_count

    def _test_existence(
        self, goal: Scan, bound_positions: Positions, batch: BindingBatch
    ) -> np.ndarray:
        """Return a mask of the bindings that match a fact. Ignoring `excludes_delta` is safe."""
        relation = self.get_relation(goal.predicate)
        if not bound_positions or not relation.visible_count:
            return np.full(batch.size, relation.visible_count > 0)
        if len(bound_positions) == relation.arity and relation.size == relation.visible_count:
            return relation.contains_rows([batch.get_column(arg) for arg in goal.args], batch.size)
        if len(bound_positions) == relation.arity:
            rows = relation.find_rows([batch.get_column(arg) for arg in goal.args], batch.size)
            return (rows >= 0) & (rows < relation.visible_count)
        keys = [batch.get_column(goal.args[i]) for i in bound_positions]
        has_match = np.zeros(batch.size, bool)
        for segment in relation.find_segments(bound_positions, keys, relation.visible_count):
            has_match |= segment.find_ranges(keys, batch.size)[1] > 0
        return has_match

    def _find_candidates(
        self, goal: Scan, bound: Set[str], batch: BindingBatch
    ) -> list[Candidates]:
        """Return the facts that may match `goal` for each binding, by index segment."""
        relation, end = self.get_relation(goal.predicate), self._count_facts(goal)
        positions = bound_positions = goal.find_bound_positions(bound)
        if not positions:
            starts = np.zeros(batch.size, np.intp)
            return [Candidates(relation.get_columns(0, end).__getitem__, starts, starts + end)]
        if positions[1:]:
            leading_position = min(positions, key=relation.estimate_fan_out)
            if relation.estimate_fan_out(leading_position) <= MAX_SINGLE_INDEX_FAN_OUT:
                positions = (leading_position,)
        keys = [batch.get_column(goal.args[i]) for i in positions]
        residual_positions = [i for i in bound_positions if i not in positions]
        return [
            Candidates(
                segment.get_column, *segment.find_ranges(keys, batch.size), residual_positions
            )
            for segment in relation.find_segments(positions, keys, end)
        ]

    def _test_semi_join(self, step: PlanStep, tests: Plan, batch: BindingBatch) -> np.ndarray:
        """Return a mask of the bindings that have a solution of `step` and `tests`.

        Where joins are nested, each distinct input is tested once, as in Yannakakis (1981).
        """
        if OUTER_ROW not in batch.columns and not any(map(is_join, tests)):
            return self._find_witnesses(step, tests, batch)
        names = sorted(step.bound & {*item.goal.variables for item in (step, *tests)})
        cache = self._semi_join_caches.get(id(step))
        if cache is None or cache[0].size > MAX_REMEMBERED_ROWS:
            cache = RowSet(len(names)), np.zeros(0, bool)
        inputs, has_match = cache
        input_indices = inputs.index_rows([batch.columns[name] for name in names], batch.size)
        if new_count := inputs.size - len(has_match):
            columns = dict(zip(names, inputs.get_columns(len(has_match)), strict=True))
            new_matches = self._find_witnesses(step, tests, BindingBatch(new_count, columns))
            has_match = np.concatenate([has_match, new_matches])
        self._semi_join_caches[id(step)] = inputs, has_match
        return has_match.take(input_indices)

    def _find_witnesses(self, step: PlanStep, tests: Plan, batch: BindingBatch) -> np.ndarray:
        """Return the mask of `_test_semi_join`. Unless a test may raise, one solution suffices."""
        assert isinstance(step.goal, Scan)
        has_match = np.zeros(batch.size, bool)
        numbered = _number_bindings(batch, {*item.goal.variables for item in (step, *tests)})
        segments = self._find_candidates(step.goal, step.bound, numbered)
        is_large = _is_large_join(sum(item.counts.sum() for item in segments), batch.size)
        windows = (
            _iter_windows(segments, has_match) if is_large and are_steps_total(tests) else segments
        )
        joined = (*_expand_candidates(step.goal, step, window, numbered) for window in windows)
        for result in self.run_plan(tests, joined):
            has_match[result.columns[OUTER_ROW]] = True
        return has_match

    def _run_builtin(
        self, mode: BuiltinMode, live: Set[str], batch: BindingBatch
    ) -> Iterator[BindingBatch]:
        inputs = [batch.get_column(arg) for arg in mode.inputs]
        if mode.solve_batch and (solutions := mode.solve_batch(inputs, live)):
            row_indices, outputs = solutions
            yield BindingBatch(len(row_indices), batch.take(row_indices, live).columns | outputs)
            return
        result = mode.solve_columns(*inputs) if mode.solve_columns else None
        if result is not None and mode.outputs:
            yield BindingBatch(batch.size, {**batch.select_columns(live), mode.outputs[0]: result})
            return
        if result is not None:
            yield batch.filter_rows(result, live)
            return
        distinct_inputs = RowSet(len(inputs))
        row_numbers = distinct_inputs.index_rows(inputs, batch.size)
        answers, budget = [], self.symbols.budget
        for chunk in batched(
            to_rows(distinct_inputs.get_columns(), distinct_inputs.size), CHUNK_SIZE, strict=False
        ):
            budget.check_usage(self.clause)
            for row in chunk:
                answers.append(mode.solve(*row))
                if mode.outputs and len(answers[-1]) > 1:
                    budget.fact_count += len(answers[-1])
                    budget.check_usage(self.clause)
        if not mode.outputs:
            yield batch.filter_rows(np.array(list(map(bool, answers))).take(row_numbers), live)
            return
        counts = np.array(list(map(len, answers)))
        ids = np.fromiter(chain.from_iterable(chain.from_iterable(answers)), np.int32)
        output_columns = ids.reshape(-1, len(mode.outputs)).T.copy()
        starts = np.cumsum(counts) - counts
        for joined, rows in expand_ranges(
            batch.select_columns(live), starts[row_numbers], counts[row_numbers]
        ):
            joined.columns.update(zip(mode.outputs, output_columns.take(rows, axis=1), strict=True))
            yield joined

    def _run_inner_plan(
        self, plan: Plan, shared: Set[str], batch: BindingBatch
    ) -> Iterator[BindingBatch]:
        return self.run_plan(plan, [_number_bindings(batch, shared)])

    def _test_inner_plans(self, step: PlanStep, batch: BindingBatch) -> np.ndarray:
        """Return a mask of the bindings that satisfy at least one inner plan of `step`."""
        has_match = np.zeros(batch.size, bool)
        for plan in step.inner_plans:
            if len(plan) == 1 and isinstance(goal := plan[0].goal, Scan):
                has_match |= self._test_existence(
                    goal, goal.find_bound_positions(plan[0].bound), batch
                )
            else:
                for result in self._run_inner_plan(plan, step.goal.variables, batch):
                    has_match[result.columns[OUTER_ROW]] = True
        return has_match

    def _run_disjunction(
        self, goal: Disjunction, step: PlanStep, batch: BindingBatch
    ) -> Iterator[BindingBatch]:
        if step.live <= step.bound:
            yield batch.filter_rows(self._test_inner_plans(step, batch), step.live)
            return
        for plan in step.inner_plans:
            for result in self._run_inner_plan(plan, goal.variables, batch):
                joined = batch.take(result.columns[OUTER_ROW], step.live)
                joined.columns.update(
                    {variable: result.columns[variable] for variable in step.live - step.bound}
                )
                yield joined


def _number_bindings(batch: BindingBatch, variables: Set[str]) -> BindingBatch:
    """Return the columns of `variables`, with the index of each binding as its `OUTER_ROW`."""
    columns = {name: ids for name, ids in batch.columns.items() if name in variables}
    return BindingBatch(batch.size, columns | {OUTER_ROW: np.arange(batch.size, dtype=np.int32)})


def _find_output_positions(goal: Scan, step: PlanStep) -> dict[str, int]:
    return {
        str(arg): i for i, arg in enumerate(goal.args) if arg in step.live and arg not in step.bound
    }


def _is_large_join(candidate_count: int, binding_count: int) -> bool:
    return candidate_count > max(BATCH_SIZE, MIN_FAN_OUT * binding_count)


def _iter_windows(segments: Sequence[Candidates], is_finished: np.ndarray) -> Iterator[Candidates]:
    """Yield growing slices of the candidates of each binding, until it `is_finished`."""
    for candidates in segments:
        start, end = np.int64(0), np.int64(1)
        while (counts := (candidates.counts - start).clip(0, end - start) * ~is_finished).any():
            yield candidates._replace(starts=candidates.starts + start, counts=counts)
            start, end = end, end * WINDOW_GROWTH


def _expand_candidates(
    goal: Scan, step: PlanStep, candidates: Candidates, batch: BindingBatch
) -> Iterator[BindingBatch]:
    """Yield each binding of `batch` joined with those of its `candidates` that match `goal`."""
    get_column, starts, counts, residual_positions = candidates
    output_positions = _find_output_positions(goal, step)
    retained = batch.select_columns(step.live | goal.variables if residual_positions else step.live)
    for joined, rows in expand_ranges(retained, starts, counts):
        for variable, position in output_positions.items():
            joined.columns[variable] = get_column(position).take(rows)
        masks = [
            get_column(i).take(rows) == joined.get_column(goal.args[i]) for i in residual_positions
        ]
        result = joined.filter_rows(np.logical_and.reduce(masks), step.live) if masks else joined
        if result.size:
            yield result


def _iter_cross_product(
    batch: BindingBatch, columns: np.ndarray, output_positions: dict[str, int], live: Set[str]
) -> Iterator[BindingBatch]:
    for start in range(0, columns.shape[1], BATCH_SIZE):
        chunk = columns[:, start : start + BATCH_SIZE]
        if batch.size == 1 and not batch.select_columns(live):
            yield BindingBatch(
                chunk.shape[1],
                {name: chunk[position] for name, position in output_positions.items()},
            )
            continue
        starts = np.zeros(batch.size, np.intp)
        counts = np.full(batch.size, chunk.shape[1])
        for joined, rows in expand_ranges(batch.select_columns(live), starts, counts):
            joined.columns.update(
                {name: chunk[position].take(rows) for name, position in output_positions.items()}
            )
            yield joined
