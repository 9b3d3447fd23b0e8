"""The abstract machine: its stacks, its main loop, and the linker of generated procedures."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import count, repeat
from time import monotonic
from traceback import walk_tb
from types import CodeType
from typing import Any

from symml.engine.compiler.ir import EVALUATION_ERRORS, to_query_error
from symml.engine.internal_names import QUERY
from symml.engine.limits import HEAP_CHECK_SECONDS
from symml.engine.prolog import terms
from symml.engine.prolog.arithmetic import TermEvaluator
from symml.engine.prolog.code_generator import LOOP_TURNS, generate_procedure
from symml.engine.prolog.flattening import FlatClause
from symml.engine.prolog.indexing import UNBOUND, build_clause_indexes, find_key
from symml.engine.prolog.source_writer import SourceLine
from symml.engine.prolog.terms import MachineTerm, Trail, undo_bindings, unify
from symml.engine.symbol_table import SymbolTable
from symml.errors import LimitError, QueryError
from symml.logic.clauses import Atom, Clause

type Goal = tuple
type Procedure = Callable[..., Goal]
type ChoicePoint = tuple[int, Goal, Any]

STEPS_PER_CHECK = 4000
STEPS_PER_TIME_CHECK = 100
"""One step may copy a large term, so time and memory are checked more often than steps."""
STEPS_PER_BUDGET_STEP = 4
"""A step of the tabled engine takes about as long as this many of the machine."""
MAX_UNINDEXED_CLAUSES = 24
MAX_CACHED_PROCEDURES = 4096
MAX_INSPECTED_CONTINUATIONS = 1000
QUERY_CLAUSE = Clause(Atom(QUERY))


@dataclass(frozen=True, slots=True, eq=False)
class ClauseProcedure:
    """A procedure that is yet to be generated from its clauses. It can be its own target."""

    arity: int
    clauses: Sequence[FlatClause]
    allows_index: bool = True


class _SearchEnded(Exception):
    """A search has no more solutions, or needs no more."""


def _stop_search(goal: Goal, state: object = None) -> Goal:
    raise _SearchEnded


@lru_cache(maxsize=MAX_CACHED_PROCEDURES)
def _compile_source(source: str, name: str) -> CodeType:
    return compile(source, name, "exec")


class Machine:
    """Runs procedures, each of which `define_procedure(target)` supplies when it is first called.

    Searches nest: one that starts inside a procedure uses the top of the same stacks.
    """

    def __init__(
        self,
        symbols: SymbolTable,
        define_procedure: Callable[[Hashable], Procedure | ClauseProcedure],
    ) -> None:
        self.budget = symbols.budget
        self.extra_steps = 0  # the work inside recent steps, as a number of further steps
        self.trail: Trail = []
        self.choices: list[ChoicePoint] = []
        self.failure: Goal = (_build_backtracker(self.trail, self.choices),)
        self._define_procedure = define_procedure
        self._numbers = count()
        self._procedure_names: dict[Hashable, str] = {}
        self._constant_names: dict[int, str] = {}
        self._lines: dict[str, list[SourceLine]] = {}
        evaluator = TermEvaluator(symbols)
        self._namespace: dict[str, Any] = {
            "trail": self.trail,
            "choices": self.choices,
            "FAIL": self.failure,
            "NIL": terms.NIL,
            "CONTAINERS": terms.CONTAINERS,
            "LOOP_TURNS": LOOP_TURNS,
            "unify": unify,
            "undo_bindings": undo_bindings,
            "contains_variable": terms.contains_variable,
            "build_list": terms.build_list,
            "evaluate": evaluator.evaluate,
            "compare_values": evaluator.compare_values,
        }

    def get_procedure(self, target: Hashable) -> Procedure:
        return self._namespace[self.get_procedure_name(target)]

    def get_procedure_name(self, target: Hashable) -> str:
        """Return the global name of `target`, which holds a stub until its first call."""
        if (name := self._procedure_names.get(target)) is not None:
            return name
        self._procedure_names[target] = new_name = f"p{next(self._numbers)}"

        def load_and_call(goal: Goal, *state: object) -> Goal:
            if self._namespace[new_name] is load_and_call:
                self._load_procedure(target, new_name)
            return self._namespace[new_name], *goal[1:]

        self._namespace[new_name] = load_and_call
        return new_name

    def get_constant_name(self, value: object) -> str:
        name = self._constant_names.setdefault(id(value), f"c{next(self._numbers)}")
        self._namespace[name] = value
        return name

    def create_continuation_name(self) -> str:
        return f"k{next(self._numbers)}"

    def _load_procedure(self, target: Hashable, name: str) -> None:
        procedure = (
            target if isinstance(target, ClauseProcedure) else self._define_procedure(target)
        )
        if isinstance(procedure, ClauseProcedure):
            procedure = self._build_switch(procedure) or procedure
        if not isinstance(procedure, ClauseProcedure):
            self._namespace[name] = procedure
            return
        lines = generate_procedure(self, target, procedure.arity, procedure.clauses)
        self._lines[file_name := f"<procedure {name}>"] = lines
        exec(_compile_source("\n".join(line.text for line in lines), file_name), self._namespace)

    def _build_switch(self, procedure: ClauseProcedure) -> Procedure | None:
        """Return a procedure that calls only the clauses that may match, if an index helps."""
        clauses = procedure.clauses
        is_large = procedure.allows_index and len(clauses) > MAX_UNINDEXED_CLAUSES
        if not is_large or not (indexes := build_clause_indexes(clauses)):
            return None
        unindexed = replace(procedure, allows_index=False)

        @cache
        def select_clauses(index_number: int, key: Hashable) -> ClauseProcedure:
            numbers = indexes[index_number].list_numbers(key)
            return ClauseProcedure(procedure.arity, [clauses[number] for number in numbers])

        def switch_on_key(goal: Goal) -> Goal:
            args = goal[1:]
            for index_number, index in enumerate(indexes):
                if (key := find_key(args, index.path)) is not UNBOUND:
                    known_key = key if key in index.numbers_by_key else UNBOUND
                    return self.get_procedure(select_clauses(index_number, known_key)), *args
            return self.get_procedure(unindexed), *args

        return switch_on_key

    def build_row_procedure(self, find_rows: Callable[..., Iterable[tuple]]) -> Procedure:
        """Return a procedure that unifies its last arguments with each of `find_rows(*args)`."""
        trail, choices, failure = self.trail, self.choices, self.failure

        def unify_next_row(goal: Goal, state: tuple[Iterator[tuple], tuple] | None = None) -> Goal:
            if state is None:
                rows = iter(find_rows(*goal[1:-1]))
                row = next(rows, None)
            else:
                rows, row = state
            if row is None:
                return failure
            if (next_row := next(rows, None)) is not None:
                choices.append((len(trail), goal, (rows, next_row)))
            index = -1 - len(row)
            for value in row:
                argument = goal[index]
                index += 1
                if type(argument) is list and argument[0] is None and type(value) is not list:
                    argument[0] = value
                    trail.append(argument)
                elif argument is not value and not unify(argument, value, trail):
                    return failure
            return goal[-1]

        return unify_next_row

    def find_clause(self, goal: Goal, error: BaseException | None = None) -> Clause:
        """Return the user's clause that raised `error`, or else the nearest one that is running."""
        frames = walk_tb(error.__traceback__) if error else ()
        locations = [(frame.f_code, line_number) for frame, line_number in frames][::-1]
        for _ in range(MAX_INSPECTED_CONTINUATIONS):
            locations.append((goal[0].__code__, goal[0].__code__.co_firstlineno))
            for code, line_number in locations:
                lines = self._lines.get(code.co_filename)
                if lines and (clause := lines[line_number - 1].clause):
                    return clause
            if len(goal) == 1:
                break
            locations, goal = [], goal[-1]
        return QUERY_CLAUSE


def _build_backtracker(trail: Trail, choices: list[ChoicePoint]) -> Procedure:
    def backtrack(_: Goal) -> Goal:
        trail_length, goal, state = choices.pop()
        while len(trail) > trail_length:
            trail.pop()[0] = None
        return goal[0](goal, state)

    return backtrack


class Search:
    """A search for the solutions of `target(*args)`, which can be paused.

    `handle_solution()` runs while each solution's bindings hold, and returns True to end the
    search. The machine's stacks are restored when the search ends, raises or is closed.
    """

    def __init__(
        self,
        machine: Machine,
        target: Hashable,
        args: Sequence[MachineTerm],
        handle_solution: Callable[[], object],
    ) -> None:
        def report_solution(_: Goal) -> Goal:
            return (_stop_search,) if handle_solution() else machine.failure

        self._machine = machine
        self._goal: Goal = machine.get_procedure(target), *args, (report_solution,)
        self._choice_count, self._trail_length = len(machine.choices), len(machine.trail)
        machine.choices.append((self._trail_length, (_stop_search,), None))
        machine.budget.watch_heap()

    def advance(self, step_count: float) -> bool:
        """Run for up to `step_count` steps, and return whether the search has ended."""
        machine, goal = self._machine, self._goal
        del self._goal  # so that finished continuations can be freed
        unchecked_count, next_check = 0, monotonic() + HEAP_CHECK_SECONDS
        try:
            while step_count > 0:
                batch_size = int(min(step_count, STEPS_PER_TIME_CHECK))
                for _ in repeat(None, batch_size):
                    goal = goal[0](goal)
                batch_size, machine.extra_steps = batch_size + machine.extra_steps, 0
                step_count -= batch_size
                unchecked_count += batch_size
                if unchecked_count >= STEPS_PER_CHECK or step_count <= 0:
                    self._check_usage(goal, unchecked_count)
                    unchecked_count = 0
                elif monotonic() > next_check:
                    next_check = monotonic() + HEAP_CHECK_SECONDS
                    machine.budget.clause = machine.find_clause(goal)
                    machine.budget.enforce_limits()
        except BaseException as error:
            self.close()
            if isinstance(error, _SearchEnded):
                return True
            if isinstance(error, EVALUATION_ERRORS):
                clause = machine.find_clause(goal, error)
                raise to_query_error(error, None, clause, machine.budget) from None
            if isinstance(error, QueryError | LimitError) and not error.span:
                error.span = machine.find_clause(goal, error).span
            raise
        self._goal = goal
        return False

    def _check_usage(self, goal: Goal, step_count: int) -> None:
        machine = self._machine
        if len(machine.choices) == 1:  # no choice point can need these bindings undone
            machine.trail.clear()
        machine.budget.steps_until_check -= step_count // STEPS_PER_BUDGET_STEP
        machine.budget.check_usage(machine.find_clause(goal))

    def close(self) -> None:
        del self._machine.choices[self._choice_count :]
        undo_bindings(self._machine.trail, self._trail_length)
