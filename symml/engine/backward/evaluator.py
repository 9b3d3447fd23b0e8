"""Backward chaining with tabling (Tamaki and Sato, 1986): each distinct call is solved once.

A predicate whose answers are always ground is compiled to closures, once for each pattern of bound
arguments. Any other goes to `resolution`, which unifies. Both share one scheduler.
"""

from collections.abc import Callable, Mapping, Sequence, Set
from functools import cached_property

from symml.engine.backward.closure_compiler import (
    AnswerSink,
    ClosureCompiler,
    Continuation,
    FactSource,
    RowLookup,
    Slots,
)
from symml.engine.backward.level_solver import LevelSolver, SolverBuilder
from symml.engine.backward.level_solver import Solver as Solver
from symml.engine.backward.resolution import ResolutionEvaluator
from symml.engine.backward.tabling import AnswerTable, BestAnswers, Scheduler
from symml.engine.compiler.compiled_program import MAX_DIRECT_FRAMES, CompiledProgram, Stratum
from symml.engine.compiler.ir import CompiledRule, Scan, find_variable_names
from symml.engine.compiler.planner import Plan, plan_body
from symml.engine.limits import TABLED_COST, ResourceBudget
from symml.engine.storage.relations import IdRow, LookupKey, Positions, Relation, build_projection
from symml.logic.clauses import Predicate
from symml.logic.table_modes import TableMode

MAX_CACHED_CALLS = 1 << 20
"""An untabled predicate's cache is cleared once it holds more than this many calls."""
QUERY_LEVEL = float(2**40)
"""The scheduler level of a query, which is above that of every stratum."""
ESTIMATED_ROWS_PER_FREE_ARGUMENT = 30.0
UNBOUND_CALL_ESTIMATE = 1e12
"""The row estimate for a call with no bound argument, which makes the planner run it last."""


class BackwardEvaluator(FactSource):
    """Solves calls to predicates that are not materialized, and caches their answers."""

    def __init__(
        self,
        compiled_program: CompiledProgram,
        get_materialized: Callable[[Predicate], Relation | None],
    ) -> None:
        super().__init__(get_materialized)
        self.compiled_program = compiled_program
        self.symbols = compiled_program.symbols
        self.budget = compiled_program.symbols.budget
        self.scheduler = Scheduler(self.budget)
        self.answer_collector = _build_answer_collector(self.budget)
        self.resolution = ResolutionEvaluator(compiled_program, self.scheduler, self)
        self._procedures: dict[tuple[Predicate, Positions], CompiledProcedure] = {}
        self._level_solvers: dict[Stratum, LevelSolver] = {}

    def build_solver(self, rule: CompiledRule, bound_count: int = 0) -> Solver:
        """Return a solver for query `rule`, whose first `bound_count` arguments are inputs."""
        if self.compiled_program.find_backward_only_rule(rule, bound_count):
            return lambda key: self.resolution.solve_query(rule, key, QUERY_LEVEL)
        if table_solver := self._find_table_solver(rule, bound_count):
            return table_solver
        run, initial_slots = self.compile_rule(
            rule, tuple(range(bound_count)), QUERY_LEVEL, self.answer_collector
        )
        scheduler = self.scheduler

        def solve(key: IdRow) -> Sequence[IdRow]:
            answers: dict[IdRow, None] = {}
            previous_suspensions = scheduler.suspension_count
            run([answers, *key, *initial_slots])
            if scheduler.suspension_count > previous_suspensions:
                scheduler.run_tasks()
            return list(answers)

        return solve

    def _find_table_solver(self, rule: CompiledRule, bound_count: int) -> Solver | None:
        """Return a direct solver if `rule` is one tabled call whose table has the right columns."""
        if not (atom := rule.single_call) or not self.is_tabled(atom.predicate):
            return None
        inputs = rule.head[:bound_count]
        positions = tuple(position for position, arg in enumerate(atom.args) if arg in inputs)
        order = (
            *positions,
            *(position for position in range(len(atom.args)) if position not in positions),
        )
        if build_projection(order)(atom.args) != rule.head:
            return None
        return self.get_procedure(atom.predicate, positions).solve_call

    def compile_rule(
        self, rule: CompiledRule, positions: Positions, level: float, sink: AnswerSink
    ) -> tuple[Continuation, Slots]:
        inputs = [rule.head[position] for position in positions]
        outputs = [arg for position, arg in enumerate(rule.head) if position not in positions]
        compiler = ClosureCompiler(self, self.symbols, rule.clause, level)
        return compiler.compile_rule(inputs, self.plan_rule(rule, positions), outputs, sink)

    def plan_rule(self, rule: CompiledRule, positions: Positions) -> Plan:
        """Return the plan for `rule` when the head arguments at `positions` are bound."""
        stratum = self.compiled_program.get_stratum(rule.predicate)
        bound_variables = find_variable_names(rule.head[position] for position in positions)

        def is_recursive(atom: Scan) -> bool:
            return (
                stratum is not None and self.compiled_program.get_stratum(atom.predicate) is stratum
            )

        steps = plan_body(
            rule.body,
            bound_variables,
            find_variable_names(rule.head),
            self.estimate_rows,
            is_recursive,
        )
        assert steps is not None
        return steps

    def estimate_rows(self, atom: Scan, bound: Set[str]) -> float:
        """Estimate the matches of `atom`: from statistics if materialized, else heuristically."""
        positions = atom.find_bound_positions(bound)
        if relation := self.get_materialized(atom.predicate):
            return relation.estimate_rows(positions)
        if atom.args and not positions:
            return UNBOUND_CALL_ESTIMATE
        return ESTIMATED_ROWS_PER_FREE_ARGUMENT ** (len(atom.args) - len(positions))

    def is_tabled(self, predicate: Predicate) -> bool:
        if self.get_materialized(predicate):
            return False
        stratum = self.compiled_program.get_stratum(predicate)
        return (
            stratum is not None
            and stratum.total_frames > MAX_DIRECT_FRAMES
            and not stratum.key_graph
        )

    def get_lookup(self, predicate: Predicate, positions: Positions) -> RowLookup:
        if relation := self.get_materialized(predicate):
            return relation.get_lookup(positions)
        stratum = self.compiled_program.get_stratum(predicate)
        if not (stratum and stratum.key_graph):
            return self.get_procedure(predicate, positions)
        if stratum not in self._level_solvers:
            self._level_solvers[stratum] = LevelSolver(stratum, self._start_nested, self.symbols)
        return self._level_solvers[stratum].get_lookup(predicate, positions)

    def _start_nested(self, relations: Mapping[Predicate, Relation]) -> SolverBuilder:
        """Return the `build_solver` of an evaluator with its own tables that reads `relations`."""
        nested = BackwardEvaluator(
            self.compiled_program,
            lambda predicate: relations.get(predicate) or self.get_materialized(predicate),
        )
        nested._level_solvers = self._level_solvers
        return nested.build_solver

    def get_procedure(self, predicate: Predicate, positions: Positions) -> CompiledProcedure:
        if (predicate, positions) not in self._procedures:
            self._procedures[predicate, positions] = CompiledProcedure(self, predicate, positions)
        return self._procedures[predicate, positions]

    def schedule_task(self, level: float, task: Continuation, slots: Slots) -> None:
        self.scheduler.schedule_task(level, task, slots)

    def build_tabled_call[State: (list, dict)](
        self,
        predicate: Predicate,
        positions: Positions,
        level: float,
        consume_rows: Callable[[State, Sequence[tuple]], object],
    ) -> Callable[[LookupKey, State], None]:
        procedure = self.get_procedure(predicate, positions)
        consume = self.scheduler.register_consumer
        tables = procedure.tables

        def call(key: LookupKey, state: State) -> None:
            table = tables.get(key)
            if table is None:
                table = procedure.start_call(key)
            if isinstance(table, tuple):
                consume_rows(state, table)
            elif table.idle_consumers is None:
                consume_rows(state, table.answers)
            else:
                consume(table, level, consume_rows, state.copy())

        return call


def _build_answer_collector(budget: ResourceBudget) -> AnswerSink:
    """Return a sink that collects answers as the keys of the dict in slot 0."""

    def add_rows(slots: Slots, rows: Sequence[IdRow]) -> None:
        answers = slots[0]
        previous_count = len(answers)
        answers.update(dict.fromkeys(rows))
        budget.fact_count += TABLED_COST * (len(answers) - previous_count)
        budget.steps_until_check -= len(rows)

    def build_adder(read_row: Callable[[Slots], IdRow]) -> Continuation:
        def add_answer(slots: Slots) -> None:
            if (row := read_row(slots)) not in slots[0]:
                slots[0][row] = None
                budget.fact_count += TABLED_COST

        return add_answer

    return AnswerSink(build_adder, add_rows)


class CompiledProcedure(dict[LookupKey, list[IdRow]]):
    """A predicate's rules, for one pattern of bound arguments.

    If its calls nest shallowly, it is a `RowLookup` that computes rows on demand. Otherwise each
    call has an entry in `tables`.
    """

    __slots__ = ("__dict__", "evaluator", "positions", "predicate", "stratum", "tables")
    is_complete = False

    def __init__(
        self, evaluator: BackwardEvaluator, predicate: Predicate, positions: Positions
    ) -> None:
        self.evaluator = evaluator
        self.predicate = predicate
        self.positions = positions
        stratum = evaluator.compiled_program.get_stratum(predicate)
        assert stratum is not None
        self.stratum = stratum
        self.tables: dict[LookupKey, AnswerTable | tuple] = {}

    def _compile_rules(
        self, build_sink: Callable[[CompiledRule], AnswerSink]
    ) -> list[tuple[Continuation, Slots]]:
        return [
            self.evaluator.compile_rule(rule, self.positions, self.stratum.level, build_sink(rule))
            for rule in self.evaluator.compiled_program.get_rules(self.predicate)
        ]

    @cached_property
    def _direct_closures(self) -> list[tuple[Continuation, Slots]]:
        return self._compile_rules(lambda rule: self.evaluator.answer_collector)

    @cached_property
    def _tabled_closures(self) -> list[tuple[Continuation, Slots]]:
        return self._compile_rules(self._build_table_sink)

    @cached_property
    def _answer_mode(self) -> TableMode | None:
        """The predicate's table mode, with its position among the unbound arguments."""
        if (mode := self.stratum.table_modes.get(self.predicate)) is None:
            return None
        preceding_count = sum(position < mode.position for position in self.positions)
        return mode._replace(position=mode.position - preceding_count)

    def _build_table_sink(self, rule: CompiledRule) -> AnswerSink:
        scheduler = self.evaluator.scheduler
        budget = self.evaluator.budget

        def build_checked_adder(read_row: Callable[[Slots], IdRow]) -> Continuation:
            def read_checked_row(slots: Slots) -> IdRow:
                budget.record_value_invention(scheduler.round, rule.clause)
                return read_row(slots)

            return scheduler.build_adder(read_checked_row)

        if self.stratum.is_recursive and rule.can_invent_values:
            return AnswerSink(build_checked_adder)
        return AnswerSink(scheduler.build_adder, None if rule.table_mode else scheduler.add_answers)

    def fetch_rows(self, key: LookupKey) -> list[IdRow]:
        answers: dict[IdRow, None] = {}
        input_slots = [answers, key] if isinstance(key, int) else [answers, *key]
        for run, initial_slots in self._direct_closures:
            run(input_slots + initial_slots)
        if len(self) > MAX_CACHED_CALLS:
            self.clear()
        self[key] = rows = list(answers)
        self.evaluator.scheduler.cached_answer_count += 1 + len(rows)
        self.evaluator.budget.steps_until_check -= len(self._direct_closures)
        return rows

    def get_rows(self, key: LookupKey) -> list[IdRow]:
        return self[key] if key in self else self.fetch_rows(key)

    def start_call(self, key: LookupKey) -> AnswerTable | tuple:
        """Start a call and return its table, or a tuple of its answers if it completed at once."""
        mode = self._answer_mode
        self.tables[key] = table = AnswerTable(mode and BestAnswers(mode, self.evaluator.symbols))
        input_slots = [table, key] if isinstance(key, int) else [table, *key]
        stratum = self.stratum
        self.evaluator.scheduler.fill_table(
            stratum.level, stratum.local_frames, self._run_rules, input_slots, table
        )
        if table.idle_consumers is not None:
            return table
        self.tables[key] = answers = tuple(table.answers)
        return answers

    def solve_call(self, values: IdRow) -> Sequence[IdRow]:
        """Return all answers to a top-level call with the bound arguments `values`."""
        key = values[0] if len(values) == 1 else values
        table = self.tables.get(key)
        if table is None:
            table = self.start_call(key)
        if isinstance(table, tuple):
            return table
        self.evaluator.scheduler.run_tasks()
        return table.answers

    def _run_rules(self, input_slots: Slots) -> None:
        budget = self.evaluator.budget
        if budget.steps_until_check < 0:
            budget.check_usage(self.stratum.rules[-1].clause)
        for run, initial_slots in self._tabled_closures:
            run(input_slots + initial_slots)
