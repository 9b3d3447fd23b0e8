"""Running a plan one binding at a time, as a chain of Python closures over a list of slots.

Each closure binds some slots and calls the next once for each way that its goal holds. A closure
returns true to stop the search, which a negation does at its first solution. A goal that needs a
table passes a copy of the slots to the scheduler, so recursion never uses Python's stack.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from symml.engine.aggregates import compute_aggregate, compute_grouped_rows
from symml.engine.builtins import Arg, Builtin, Equal
from symml.engine.compiler.ir import (
    EVALUATION_ERRORS,
    Aggregation,
    Disjunction,
    Negation,
    Scan,
    iter_scans,
    to_query_error,
)
from symml.engine.compiler.planner import Plan, PlanStep
from symml.engine.limits import CHUNK_SIZE, SUSPENSION_COST, TABLED_COST
from symml.engine.storage.relations import (
    IdRow,
    LookupKey,
    Positions,
    Relation,
    build_key_getter,
    build_projection,
)
from symml.engine.symbol_table import SymbolTable
from symml.logic.clauses import Clause, Predicate

type Slots = list[Any]
type Continuation = Callable[[Slots], object]
type RowConsumer = Callable[[Slots, Sequence[tuple]], object]
type SlotMap = dict[str, int]
type ClosureBuilder = Callable[[Continuation], Continuation]
"""Builds the closure for one goal, given its continuation."""
type FinalClosureBuilder = Callable[[SlotMap], Continuation]
INNER_LEVEL_OFFSET = 1 / 1024
"""How far below its rule's level the scheduler runs the body of a negation or an aggregate."""


class AnswerSink(NamedTuple):
    """The destination of a rule's answers.

    `build_adder(read_row)` builds the final closure, which adds one answer. `add_rows`, if set,
    adds many distinct answers at once.
    """

    build_adder: Callable[[Callable[[Slots], tuple]], Continuation]
    add_rows: RowConsumer | None = None


class RowLookup(Protocol):
    """A cache of the rows that match each key. If `is_complete`, an absent key has no rows."""

    is_complete: bool

    def get(self, key: LookupKey, /) -> Sequence[IdRow] | None: ...

    def fetch_rows(self, key: LookupKey) -> Sequence[IdRow]: ...

    def get_rows(self, key: LookupKey) -> Sequence[IdRow]: ...


class FactSource:
    """The source of facts for closures.

    `get_materialized(predicate)` returns a relation, or None if rules must be run for it. This
    class assumes that every predicate is materialized; `BackwardEvaluator` handles the others.
    """

    def __init__(self, get_materialized: Callable[[Predicate], Relation | None]) -> None:
        self.get_materialized = get_materialized

    def is_tabled(self, predicate: Predicate) -> bool:
        """Return whether answers arrive later, via `build_tabled_call`, instead of `get_lookup`."""
        return False

    def get_lookup(self, predicate: Predicate, positions: Positions) -> RowLookup:
        relation = self.get_materialized(predicate)
        assert relation is not None
        return relation.get_lookup(positions)

    def build_tabled_call[State: (list, dict)](
        self,
        predicate: Predicate,
        positions: Positions,
        level: float,
        consume_rows: Callable[[State, Sequence[tuple]], object],
    ) -> Callable[[LookupKey, State], None]:
        """Return a function of `(key, state)` that streams a call's answers to `consume_rows`."""
        raise NotImplementedError

    def schedule_task(self, level: float, task: Continuation, slots: Slots) -> None:
        """Schedule `task(slots)` to run once no task below `level` remains."""
        raise NotImplementedError


class ClosureCompiler:
    """Compiles one clause. Slot 0 holds the answer container, and the inputs follow it."""

    def __init__(
        self, source: FactSource, symbols: SymbolTable, clause: Clause, level: float = 0
    ) -> None:
        self.source = source
        self.symbols = symbols
        self.clause = clause
        self.level = level
        self.initial_slots: Slots = []
        self._final_closures: dict[Continuation, tuple[list[int], RowConsumer | None]] = {}

    def compile_rule(
        self, inputs: Sequence[Arg], plan: Plan, outputs: Sequence[Arg], sink: AnswerSink
    ) -> tuple[Continuation, Slots]:
        """Return the entry closure, and the initial values of the slots after the inputs."""
        self.initial_slots = [None] * (1 + len(inputs))
        slot_map: SlotMap = {}
        for slot, arg in enumerate(inputs, 1):
            if isinstance(arg, str):
                slot_map.setdefault(arg, slot)

        def build_final_closure(final_slot_map: SlotMap) -> Continuation:
            output_slots = self.resolve_slots(outputs, final_slot_map)
            final_closure = sink.build_adder(build_projection(output_slots))
            self._final_closures[final_closure] = output_slots, sink.add_rows
            return final_closure

        run = self.compile_plan(plan, slot_map, build_final_closure)
        for slot, expected_slot in enumerate(self.resolve_slots(inputs, slot_map), 1):
            if slot != expected_slot:  # the input is a constant or a repeated variable
                run = _build_equality_guard(slot, expected_slot, run)
        return run, self.initial_slots[1 + len(inputs) :]

    def allocate_slot(self, value: int | None = None) -> int:
        self.initial_slots.append(value)
        return len(self.initial_slots) - 1

    def resolve_slots(self, args: Sequence[Arg], slot_map: SlotMap) -> list[int]:
        return [slot_map[arg] if isinstance(arg, str) else self.allocate_slot(arg) for arg in args]

    def allocate_variables(
        self, variables: Sequence[str], slot_map: SlotMap
    ) -> tuple[slice, SlotMap]:
        start = len(self.initial_slots)
        slot_map = slot_map | {name: self.allocate_slot() for name in variables}
        return slice(start, len(self.initial_slots)), slot_map

    def compile_plan(
        self, plan: Plan, slot_map: SlotMap, build_final_closure: FinalClosureBuilder
    ) -> Continuation:
        builders = []
        for step in plan:
            build_closure, slot_map = self.compile_step(step, slot_map)
            builders.append(build_closure)
        run = build_final_closure(slot_map)
        for build_closure in reversed(builders):
            run = build_closure(run)
        return run

    def compile_step(self, step: PlanStep, slot_map: SlotMap) -> tuple[ClosureBuilder, SlotMap]:
        """Return the closure builder for `step`, and the slot of each variable bound after it."""
        match goal := step.goal:
            case Scan():
                return self.compile_scan(goal, step, slot_map)
            case Disjunction():
                return self.compile_disjunction(step, slot_map)
            case Negation():
                return self.compile_negation(step, slot_map)
            case Aggregation() if goal.is_grouping:
                return self.compile_grouping(goal, step, slot_map)
            case Aggregation():
                return self.compile_aggregation(goal, step, slot_map)
        return self.compile_builtin(goal, step, slot_map)

    def compile_scan(
        self, goal: Scan, step: PlanStep, slot_map: SlotMap
    ) -> tuple[ClosureBuilder, SlotMap]:
        positions = goal.find_bound_positions(step.bound)
        read_key = build_key_getter(self.resolve_slots([goal.args[i] for i in positions], slot_map))
        free_variables = [str(arg) for i, arg in enumerate(goal.args) if i not in positions]
        target_slots, slot_map = self.allocate_variables(free_variables, slot_map)
        level = self.level
        needs_one_match = step.live.isdisjoint(free_variables)

        def build_closure(continuation: Continuation) -> Continuation:
            consume_rows = self.build_row_consumer(target_slots, continuation)
            if not self.source.is_tabled(goal.predicate):
                lookup = self.source.get_lookup(goal.predicate, positions)
                return _build_scan_closure(
                    lookup, read_key, target_slots, continuation, consume_rows, needs_one_match
                )
            call = self.source.build_tabled_call(goal.predicate, positions, level, consume_rows)
            return lambda slots: call(read_key(slots), slots)

        return build_closure, slot_map

    def build_row_consumer(self, target_slots: slice, continuation: Continuation) -> RowConsumer:
        """Return a function that calls `continuation` for each row.

        If the rows are already the rule's answers, return the sink's `add_rows` instead.
        """
        budget, clause = self.symbols.budget, self.clause
        output_slots, add_rows = self._final_closures.get(continuation, ([], None))
        if add_rows and output_slots == list(range(target_slots.start, target_slots.stop)):
            return add_rows

        def iter_checked_rows(rows: Sequence[tuple]) -> Iterator[tuple]:
            for start in range(0, len(rows) + 1, CHUNK_SIZE):
                budget.check_usage(clause)
                yield from rows[start : start + CHUNK_SIZE]

        def consume_rows(slots: Slots, rows: Sequence[tuple]) -> object:
            budget.steps_until_check -= len(rows)
            for slots[target_slots] in (
                rows if budget.steps_until_check >= 0 else iter_checked_rows(rows)
            ):
                if continuation(slots):
                    return True
            return None

        return consume_rows

    def compile_builtin(
        self, goal: Builtin, step: PlanStep, slot_map: SlotMap
    ) -> tuple[ClosureBuilder, SlotMap]:
        mode = goal.build_mode(step.bound, self.symbols)
        input_slots = self.resolve_slots(mode.inputs, slot_map)
        if isinstance(goal, Equal) and mode.outputs:
            return (lambda continuation: continuation), slot_map | {mode.outputs[0]: input_slots[0]}
        target_slots, slot_map = self.allocate_variables(mode.outputs, slot_map)
        read_row = build_projection(input_slots)
        solve = mode.solve
        has_outputs = bool(mode.outputs)

        def build_closure(continuation: Continuation) -> Continuation:
            consume_rows = self.build_row_consumer(target_slots, continuation)

            def run(slots: Slots) -> object:
                try:
                    result = solve(*read_row(slots))
                except EVALUATION_ERRORS as error:
                    raise to_query_error(error, goal, self.clause, self.symbols.budget) from None
                if not result:
                    return None
                return consume_rows(slots, result) if has_outputs else continuation(slots)

            return run

        return build_closure, slot_map

    def compile_disjunction(
        self, step: PlanStep, slot_map: SlotMap
    ) -> tuple[ClosureBuilder, SlotMap]:
        new_variables = sorted(step.live - step.bound)
        if not new_variables and not self.may_suspend(step):
            test = _combine_branches(
                [
                    self.compile_plan(plan, slot_map, lambda _: _stop_search)
                    for plan in step.inner_plans
                ]
            )
            return (
                lambda continuation: lambda slots: test(slots) and continuation(slots)
            ), slot_map
        target_slots, extended_slot_map = self.allocate_variables(new_variables, slot_map)
        level = self.level

        def build_closure(continuation: Continuation) -> Continuation:
            def build_final_closure(final_slot_map: SlotMap) -> Continuation:
                read_row = build_projection(self.resolve_slots(new_variables, final_slot_map))

                def merge_branch(slots: Slots) -> object:
                    slots[target_slots] = read_row(slots)
                    return continuation(slots)

                return merge_branch

            self.level = level
            return _combine_branches(
                [
                    self.compile_plan(plan, slot_map, build_final_closure)
                    for plan in step.inner_plans
                ]
            )

        return build_closure, extended_slot_map

    def compile_negation(self, step: PlanStep, slot_map: SlotMap) -> tuple[ClosureBuilder, SlotMap]:
        if not self.may_suspend(step):
            test = self.compile_plan(step.inner_plans[0], slot_map, lambda _: _stop_search)
            return (
                lambda continuation: lambda slots: not test(slots) and continuation(slots)
            ), slot_map
        solutions_slot, collect = self.compile_collector(step, (), slot_map)
        return (
            lambda continuation: collect(
                lambda slots: not slots[solutions_slot] and continuation(slots)
            )
        ), slot_map

    def compile_aggregation(
        self, goal: Aggregation, step: PlanStep, slot_map: SlotMap
    ) -> tuple[ClosureBuilder, SlotMap]:
        solutions_slot, collect = self.compile_collector(step, goal.terms, slot_map)
        is_result_bound = goal.result in step.bound
        result_slot = slot_map[goal.result] if is_result_bound else self.allocate_slot()

        def build_closure(continuation: Continuation) -> Continuation:
            def finish_aggregation(slots: Slots) -> object:
                try:
                    result = compute_aggregate(goal.function, slots[solutions_slot], self.symbols)
                except EVALUATION_ERRORS as error:
                    raise to_query_error(error, goal, self.clause, self.symbols.budget) from None
                if result is None or (is_result_bound and slots[result_slot] != result):
                    return None
                slots[result_slot] = result
                return continuation(slots)

            return collect(finish_aggregation)

        return build_closure, slot_map | {goal.result: result_slot}

    def compile_grouping(
        self, goal: Aggregation, step: PlanStep, slot_map: SlotMap
    ) -> tuple[ClosureBuilder, SlotMap]:
        free_keys = sorted(goal.keys - step.bound)
        solutions_slot, collect = self.compile_collector(step, (*free_keys, *goal.terms), slot_map)
        target_slots, extended_slot_map = self.allocate_variables(
            [*free_keys, goal.result], slot_map
        )

        def build_closure(continuation: Continuation) -> Continuation:
            if goal.result in step.bound:
                result_slots = slot_map[goal.result], extended_slot_map[goal.result]
                continuation = _build_equality_guard(*result_slots, continuation)
            consume_rows = self.build_row_consumer(target_slots, continuation)

            def finish_groups(slots: Slots) -> object:
                members = slots[solutions_slot]
                try:
                    rows = compute_grouped_rows(
                        goal.function, len(free_keys), members, self.symbols
                    )
                except EVALUATION_ERRORS as error:
                    raise to_query_error(error, goal, self.clause, self.symbols.budget) from None
                return consume_rows(slots, rows)

            return collect(finish_groups)

        return build_closure, extended_slot_map

    def compile_collector(
        self, step: PlanStep, terms: Sequence[Arg], slot_map: SlotMap
    ) -> tuple[int, ClosureBuilder]:
        """Return a slot, and a builder whose closure first collects the inner solutions in it."""
        solutions_slot = self.allocate_slot()
        level = self.level
        may_suspend = self.may_suspend(step)
        budget = self.symbols.budget

        def build_final_closure(final_slot_map: SlotMap) -> Continuation:
            read_row = build_projection(self.resolve_slots(terms, final_slot_map))

            def add_solution(slots: Slots) -> None:
                if (row := read_row(slots)) not in slots[solutions_slot]:
                    slots[solutions_slot].add(row)
                    budget.fact_count += TABLED_COST

            return add_solution

        self.level = level - INNER_LEVEL_OFFSET
        run_inner = self.compile_plan(step.inner_plans[0], slot_map, build_final_closure)
        self.level = level

        def build_closure(continuation: Continuation) -> Continuation:
            def release_solutions(slots: Slots) -> object:
                budget.fact_count -= TABLED_COST * len(slots[solutions_slot]) + SUSPENSION_COST
                return continuation(slots)

            def run(slots: Slots) -> object:
                slots[solutions_slot] = set()
                budget.fact_count += SUSPENSION_COST
                run_inner(slots)
                if not may_suspend:
                    return release_solutions(slots)
                self.source.schedule_task(level, release_solutions, slots[:])
                return None

            return run

        return solutions_slot, build_closure

    def may_suspend(self, step: PlanStep) -> bool:
        return any(self.source.is_tabled(atom.predicate) for atom, _ in iter_scans((step.goal,)))


def _stop_search(slots: Slots) -> bool:
    return True


def _combine_branches(branches: Sequence[Continuation]) -> Continuation:
    def run(slots: Slots) -> bool:
        for branch in branches:  # noqa: SIM110 (a generator would double the time)
            if branch(slots):
                return True
        return False

    return run


def _build_equality_guard(slot: int, other_slot: int, continuation: Continuation) -> Continuation:
    return lambda slots: slots[slot] == slots[other_slot] and continuation(slots)


def _build_scan_closure(
    lookup: RowLookup,
    read_key: Callable[[Slots], LookupKey],
    target_slots: slice,
    continuation: Continuation,
    consume_rows: RowConsumer,
    needs_one_match: bool,
) -> Continuation:
    """Return the closure for a materialized atom. With `needs_one_match`, it continues once."""
    get = lookup.get

    def run(slots: Slots) -> object:
        rows = get(read_key(slots))
        if rows is None:
            if lookup.is_complete:
                return None
            rows = lookup.fetch_rows(read_key(slots))
        if not rows:
            return None
        if needs_one_match:
            return continuation(slots)
        if len(rows) > 1:
            return consume_rows(slots, rows)
        slots[target_slots] = rows[0]
        return continuation(slots)

    return run
