"""Calls to background predicates with ground inputs, through the backward engine."""

from collections.abc import Sequence
from typing import NamedTuple

from symml.engine.backward.evaluator import Solver
from symml.engine.limits import Limits, ResourceBudget, StepLimitExceeded
from symml.engine.query_executor import QueryExecutor
from symml.engine.storage.relations import IdRow
from symml.engine.storage.store import FactStore
from symml.engine.symbol_table import SymbolTable, TermDepthExceeded
from symml.errors import LimitError, QueryError
from symml.learners.relational.synthesis.work import WorkBudget
from symml.logic.checks import check_program
from symml.logic.clauses import Atom, Clause, Compare, Predicate
from symml.logic.program import Program
from symml.logic.terms import Var

CALL_LIMITS = Limits(facts=200_000, seconds=1)
MAX_CALL_STEPS = 10_000
MAX_TABLED_CALLS = 20_000  # after this many, the engine's answer tables are discarded
# The work of a call: to unfolded clauses, by resolution, and if it raises an error.
UNFOLDED_CALL_WORK, TABLED_CALL_WORK, ERROR_WORK, LIMIT_WORK = 8, 100, 500, 50_000


class Mode(NamedTuple):
    """A predicate, and the argument positions that a call binds."""

    predicate: Predicate
    inputs: tuple[int, ...]

    @property
    def outputs(self) -> tuple[int, ...]:
        return tuple(index for index in range(self.predicate[1]) if index not in self.inputs)


class PredicateCaller:
    """Solves calls to the predicates of `program`. Arguments and answers are ids in `symbols`."""

    def __init__(self, program: Program, work: WorkBudget) -> None:
        check_program(program)
        self.symbols = SymbolTable(ResourceBudget(Limits()))
        store = FactStore(self.symbols)
        store.apply_change(program)
        self._executor = QueryExecutor(store)
        self._work = work
        self._unfolded_solvers: dict[Mode, Solver] = {}
        self._tabled_solvers: dict[Mode, Solver] = {}
        self._tabled_call_count = 0

    def solve_call(self, mode: Mode, inputs: IdRow) -> Sequence[IdRow]:
        """Return the outputs of each answer. Raise QueryError, or LimitError if it does not end."""
        budget = self.symbols.budget
        budget.reset(CALL_LIMITS)
        budget.remaining_steps = MAX_CALL_STEPS
        try:
            if solve := self._unfolded_solvers.get(mode):
                self._work.charge_units(UNFOLDED_CALL_WORK)
                return solve(inputs)
            return self._load_solver(mode)(inputs)
        except StepLimitExceeded, TermDepthExceeded, RecursionError, LimitError:
            self._discard_tables(LIMIT_WORK)
            raise LimitError(f"a call does not end within {MAX_CALL_STEPS:,} steps") from None
        except QueryError:
            self._discard_tables(ERROR_WORK)
            raise

    def is_unfoldable(self, predicate: Predicate) -> bool:
        """Return whether `predicate` has clauses, which only unify and do arithmetic."""
        program = self._executor.compiled_program
        clauses = () if predicate in program.procedural else program.clauses.get(predicate, ())
        literals = (literal for clause in clauses for literal in clause.body)
        return bool(clauses) and all(isinstance(literal, Compare) for literal in literals)

    def _load_solver(self, mode: Mode) -> Solver:
        self._tabled_call_count += 1
        if self._tabled_call_count > MAX_TABLED_CALLS:
            self._discard_tables(ERROR_WORK)
        self._work.charge_units(TABLED_CALL_WORK)
        if mode not in self._tabled_solvers and self.is_unfoldable(mode.predicate):
            # As query rules the clauses have bound inputs, so they compile to closures.
            clauses = self._executor.compiled_program.clauses[mode.predicate]
            self._unfolded_solvers[mode] = self._build_solver(mode, clauses)
            return self._unfolded_solvers[mode]
        if mode not in self._tabled_solvers:
            name, arity = mode.predicate
            goal = Atom(name, tuple(Var(f"Argument{index + 1}") for index in range(arity)))
            body = self._executor.assign_contexts([goal])
            self._tabled_solvers[mode] = self._build_solver(mode, [Clause(goal, body)])
        return self._tabled_solvers[mode]

    def _build_solver(self, mode: Mode, clauses: Sequence[Clause]) -> Solver:
        rules = []
        for clause in clauses:
            head = [clause.head.args[k] for k in (*mode.inputs, *mode.outputs)]
            rules += self._executor.compile_query(head, clause.body, len(mode.inputs))
        return self._executor.build_solver(rules, len(mode.inputs), reuse_derived=False)

    def _discard_tables(self, work: int) -> None:
        self._executor.discard_partial_tables()
        self._tabled_solvers.clear()
        self._tabled_call_count = 0
        self._work.charge_units(work)
