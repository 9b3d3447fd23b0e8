"""The state of a knowledge base: its statements, their changes, and the executor on them."""

import gc
from collections.abc import Callable, Iterable
from copy import copy
from pathlib import Path
from threading import RLock
from typing import Self

from symml.engine.arguments import (
    is_fact_statement,
    to_fact_table,
    to_observation_list,
    to_program,
)
from symml.engine.change_log import (
    KnowledgeBaseChange,
    Retraction,
    apply_changes,
    iter_dynamic_declarations,
    relocate_program,
)
from symml.engine.fact_import import FactRows
from symml.engine.fact_types import DeclaredTypes
from symml.engine.limits import ACTIVE_BUDGET, PROGRESS_LABEL, Limits, ResourceBudget
from symml.engine.persistent_list import PersistentList
from symml.engine.query_executor import QueryExecutor
from symml.engine.retraction import resolve_retraction
from symml.engine.storage.store import FactStore
from symml.engine.symbol_table import SymbolTable, TermDepthExceeded
from symml.errors import LimitError, QueryError
from symml.files import PathLike, write_text
from symml.logic.checks import check_program
from symml.logic.clauses import Clause, Predicate
from symml.logic.dependency_graph import iter_calls
from symml.logic.integrity import Constraint, Declaration
from symml.logic.printer import program_text
from symml.logic.program import Directive, FactFile, Facts, Include, Observation, Program
from symml.logic.syntax.operator_table import OperatorTable
from symml.progress import report_progress
lazy from symml.engine.python_functions import check_registration, define_python_function

EMPTY_PROGRAM = Program()
DEFAULT_LIMITS = Limits()
NO_CHANGES = PersistentList[KnowledgeBaseChange]()


class MutableProgram:
    """The base class of `KnowledgeBase`, which adds the queries.

    The state is the program and its change log. The executor is a cache, which is built on first
    use and discarded if a query is interrupted. A lock serializes calls from several threads.
    """

    def __init__(self, program: Program = EMPTY_PROGRAM, limits: Limits = DEFAULT_LIMITS) -> None:
        check_program(program)
        self.limits = limits
        self._types = DeclaredTypes(program.find(Declaration))
        self._types.check_program(program)
        self._constraints = tuple(program.find(Constraint))
        self._operators = OperatorTable(program.find(Directive))
        self._python_functions: dict[Predicate, Callable[..., object]] = {}
        self._program = self._types.annotate_fact_files(program)
        self._changes = NO_CHANGES
        self._executor: QueryExecutor | None = None
        self._lock = RLock()
        if any(file.declarations for file in self._program.find(FactFile)):
            self._execute(lambda executor: None)  # reading the files checks their types

    @property
    def program(self) -> Program:
        """The current statements, with all changes applied."""
        with self._lock:
            if self._changes:
                self._program, self._changes = (
                    apply_changes(self._program, self._changes),
                    NO_CHANGES,
                )
            return self._program

    @property
    def constraints(self) -> tuple[Constraint, ...]:
        """The `constraint` statements, in source order."""
        return self._constraints

    @property
    def registered_predicates(self) -> set[Predicate]:
        """The name and arity of each predicate that was added with `register`."""
        return set(self._python_functions)

    def __str__(self) -> str:
        return program_text(self.program)

    def __getstate__(self) -> dict[str, object]:
        program = self.program
        return vars(self) | {
            "_program": program,
            "_changes": None,
            "_executor": None,
            "_lock": None,
        }

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(state, _lock=RLock(), _changes=NO_CHANGES)

    def __copy__(self) -> Self:
        """Return an independent knowledge base, without applying the change log."""
        duplicate = object.__new__(type(self))
        with self._lock:
            duplicate.__dict__.update(vars(self))
        duplicate.__dict__.update(_executor=None, _lock=RLock())
        return duplicate

    def save(self, path: PathLike) -> None:
        """Write the program and its comments to a file.

        Parameters
        ----------
        path : str or path-like
            The output file. An included file or facts file is inlined if its relative path would
            not resolve from there.
        """
        write_text(path, program_text(relocate_program(self.program, Path(path)), version=True))

    def add(self, statements: str | Program) -> None:
        """Add statements atomically: if one is invalid, none is added.

        Parameters
        ----------
        statements : str or Program
            Facts, rules or other statements. The final full stop is optional.
        """
        added = to_program(statements, self._operators)
        with self._lock:
            if not all(map(is_fact_statement, added.statements)):
                check_program(added, self.program)
            if added.find(Declaration):  # it also applies to the facts that are already stated
                self._replace_program(apply_changes(self.program, [added]))
                return
            self._types.check_program(added)
            added = self._types.annotate_fact_files(added)
            self._apply_change(added, load_immediately=bool(added.find(FactFile)))
            self._constraints += tuple(added.find(Constraint))
            self._operators |= OperatorTable(added.find(Directive))

    def add_facts(self, name: str, rows: FactRows) -> None:
        """Add one fact for each row.

        Parameters
        ----------
        name : str
            Predicate name. The arity is the number of columns.
        rows : iterable of tuples, 2-D array or data frame
            The arguments of each fact. None is a missing value. If there are no rows, the
            predicate is declared, so that it is false rather than undefined.
        """
        table = to_fact_table(name, rows)
        if table and table.size:
            self.add(Program((Facts("", (table,)),)))
            return
        called_predicates = (
            atom.predicate
            for clause in self.program.find(Clause)
            for atom, _ in iter_calls(clause.body)
        )
        empty_predicates = (
            {table.predicate}
            if table
            else {predicate for predicate in called_predicates if predicate[0] == name}
        )
        self._apply_change(
            Program(tuple(iter_dynamic_declarations(empty_predicates, self.program.statements)))
        )

    def register(self, name: str, function: Callable[..., object], arity: int) -> None:
        """Define a predicate by a Python function. It is not saved with the knowledge base.

        Parameters
        ----------
        name : str
            Predicate name. Registering it again replaces the function.
        function : callable
            Maps the values of all arguments but the last to the last. If it returns None, the
            goal fails. Results are cached, so it must always give the same one.
        arity : int
            Number of arguments of the predicate, including the result.

        Raises
        ------
        DataError
            If the predicate is built in, or the knowledge base defines it.
        """
        with self._lock:
            defined = self._execute(lambda executor: executor.compiled_program.defined)
            check_registration(name, function, arity, defined)
            self._python_functions = self._python_functions | {(name, arity): function}
            self._executor = None

    def retract(self, statements: str | Program) -> int:
        """Remove asserted facts, rules or other statements.

        Parameters
        ----------
        statements : str or Program
            The statements to remove. In a fact, a variable such as `_` matches any value.

        Returns
        -------
        int
            Number of facts and statements removed.

        Raises
        ------
        QueryError
            If a statement matches nothing.
        """
        requested = to_program(statements, self._operators)
        with self._lock:
            program = (
                EMPTY_PROGRAM if all(map(is_fact_statement, requested.statements)) else self.program
            )
            matches = self._execute(
                lambda executor: resolve_retraction(requested, program, executor)
            )
            if any(
                isinstance(item, Declaration | Constraint | Include) for item in matches.statements
            ):
                self._replace_program(apply_changes(program, [matches]))
            else:
                self._apply_change(matches)
        return len(matches.statements) + sum(table.size for table in matches.tables)

    def retract_facts(self, name: str, rows: FactRows) -> int:
        """Remove the fact for each row, ignoring rows that are not facts.

        Parameters
        ----------
        name : str
            Predicate name.
        rows : iterable of tuples, 2-D array or data frame
            The arguments of each fact.

        Returns
        -------
        int
            Number of facts removed.
        """
        if not (table := to_fact_table(name, rows)):
            return 0
        with self._lock:
            count = len(self._execute(lambda executor: executor.store.find_facts(table)))
            if count:
                self._apply_change(Retraction([table]))
        return count

    def with_program(self, program: Program) -> Self:
        """Return a knowledge base with the same settings and other statements.

        Parameters
        ----------
        program : Program
            The statements.

        Returns
        -------
        KnowledgeBase
        """
        duplicate = copy(self)
        duplicate._replace_program(program)
        return duplicate

    def _replace_program(self, program: Program) -> None:
        """Make `program` the whole state or, if it is invalid, raise and change nothing."""
        checked = MutableProgram(program, self.limits)
        self._types, self._constraints = checked._types, checked._constraints
        self._operators = checked._operators
        self._program, self._changes, self._executor = checked._program, NO_CHANGES, None

    def _execute_with_observations[T](
        self, observations: Iterable[Observation], operation: Callable[[QueryExecutor], T]
    ) -> T:
        observation_list = to_observation_list(observations)
        return self._execute(
            lambda executor: operation(
                executor.with_observations(observation_list) if observation_list else executor
            )
        )

    def _execute[T](self, operation: Callable[..., T], *args: object) -> T:
        """Return `operation(executor, *args)`, called under the lock and the resource limits."""
        with self._lock:
            # Detach the executor, so that an interrupt cannot leave a half-updated one in use.
            executor, self._executor = self._executor, None
            was_gc_enabled = gc.isenabled()
            try:
                gc.disable()  # inline: a context manager's overhead would show in a point query
                executor = executor or self._build_executor()
                executor.symbols.budget.reset(self.limits)
                if operation is not QueryExecutor.apply_change:
                    ACTIVE_BUDGET.set(executor.symbols.budget)
                result = operation(executor, *args)
            except QueryError:
                self._executor = executor and executor.discard_partial_tables()
                raise
            except TermDepthExceeded:
                raise ResourceBudget(self.limits).build_limit_error("depth", None) from None
            except RecursionError:
                cause = "a rule is too long, or nested too deeply, for Python's stack"
                raise LimitError(cause, fix="split it into several rules") from None
            except MemoryError:
                raise LimitError("the query ran out of memory", fix="narrow the goal") from None
            finally:
                ACTIVE_BUDGET.set(None)
                if was_gc_enabled:
                    gc.enable()
                if executor and executor.symbols.budget.is_reporting_progress:
                    report_progress(PROGRESS_LABEL, 1, 1)
            self._executor = executor
            return result

    def _build_executor(self) -> QueryExecutor:
        functions = {
            predicate: define_python_function(predicate, function)
            for predicate, function in self._python_functions.items()
        }
        store = FactStore(SymbolTable(ResourceBudget(self.limits), self._lock), functions)
        has_retracted_statements = any(
            isinstance(change, Retraction) and change.statements for change in self._changes
        )
        changes = [self.program] if has_retracted_statements else [self._program, *self._changes]
        for change in changes:
            store.apply_change(change)
        return QueryExecutor(store)

    def _apply_change(self, change: KnowledgeBaseChange, load_immediately: bool = False) -> None:
        """Apply `change` to the store, if one exists or `load_immediately` is set, then log it."""
        with self._lock:
            if isinstance(change, Retraction) and change.statements:
                self._executor = None
            elif self._executor or load_immediately:
                self._execute(QueryExecutor.apply_change, change)
            executor, self._executor = self._executor, None
            self._changes = self._changes.with_item(change)
            self._executor = executor
