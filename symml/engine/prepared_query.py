"""Prepared queries: parsed, checked and planned once, then run with many parameter values."""

from collections.abc import Callable, Sequence
from typing import Protocol

from symml.engine.answers import Answers
from symml.engine.backward.evaluator import Solver
from symml.engine.column_encoding import FactColumn, build_fact_table, to_term
from symml.engine.fact_import import FactRows, extract_columns
from symml.engine.query_executor import (
    BACKWARD,
    FORWARD,
    QueryExecutor,
    check_engine,
    find_answer_variables,
)
from symml.errors import QueryError, suggest_name
from symml.logic.clauses import Literal
from symml.logic.terms import Var


class QueryRunner(Protocol):
    """Calls `operation(executor, *args)` under the knowledge base's lock and limits."""

    def __call__[T](self, operation: Callable[..., T], /, *args: object) -> T: ...


class PreparedQuery:
    """A callable query from `KnowledgeBase.prepare`. It sees later changes to the knowledge base.

    Attributes
    ----------
    parameters : tuple of str
        Names of the variables whose values are passed in each call.
    variables : tuple of str
        Names of the remaining variables, which the answers bind.

    Examples
    --------
    >>> from symml import KnowledgeBase
    >>> find_children = KnowledgeBase.parse("parent(ann, bob).").prepare("parent(P, C)", "P")
    >>> find_children("ann").rows()
    [('bob',)]
    """

    def __init__(
        self,
        execute: QueryRunner,
        goal: Sequence[Literal],
        parameters: Sequence[str],
        engine: str | None,
    ) -> None:
        check_engine(engine)
        variable_names = [variable.name for variable in find_answer_variables(goal)]
        for name in parameters:
            if name not in variable_names or list(parameters).count(name) > 1:
                suggestion = suggest_name(str(name), set(variable_names) - {name})
                fix = suggestion or f"name some of {', '.join(variable_names)}, once each"
                raise QueryError(f"{name} cannot be a parameter of this goal", fix=fix)
        self.parameters = tuple(parameters)
        self.variables = tuple(name for name in variable_names if name not in parameters)
        self._execute = execute
        self._goal = goal
        self._engine = engine
        self._evaluator: object = None
        execute(self._load_solver)

    def __call__(self, *values: object, **keyword_values: object) -> Answers:
        """Run the query with one value for each parameter.

        Parameters
        ----------
        *values, **keyword_values : object
            The parameter values, by position or by name. A missing value matches nothing.

        Returns
        -------
        Answers
        """
        if keyword_values or len(values) != len(self.parameters):
            remaining_parameters = self.parameters[len(values) :]
            has_extra_values = len(values) > len(self.parameters)
            if has_extra_values or keyword_values.keys() != set(remaining_parameters):
                raise self._build_arity_error()
            values += tuple(keyword_values[name] for name in remaining_parameters)
        return self._execute(self._solve_row, values)

    def batch(self, rows: FactRows) -> Answers:
        """Run the query for many rows of parameter values at once.

        Parameters
        ----------
        rows : iterable of tuples, array or data frame
            One column for each parameter.

        Returns
        -------
        Answers
            The answers for all rows, with the parameters as the leading variables.
        """
        columns = extract_columns(rows)
        if not self.parameters or (columns and len(columns) != len(self.parameters)):
            raise self._build_arity_error()
        return self._execute(self._solve_batch, columns or [[] for _ in self.parameters])

    def _build_arity_error(self) -> QueryError:
        parameter_names = ", ".join(self.parameters) or "nothing"
        return QueryError(f"this query takes one value for each of: {parameter_names}")

    def _load_solver(self, executor: QueryExecutor) -> Solver:
        """Return the solver, rebuilding it if the executor's backward evaluator has changed."""
        reuse_derived = self._engine != BACKWARD
        bound_count = len(self.parameters)
        if self._evaluator is not executor.get_backward_evaluator(reuse_derived):
            head = list(map(Var, self.parameters + self.variables))
            self._rules = executor.compile_query(
                head, executor.prepare_goal(self._goal, head[:bound_count]), bound_count
            )
            if self._engine == FORWARD:
                executor.forward.derive_dependencies(self._rules, bound_count)
            self._solve = executor.build_solver(self._rules, bound_count, reuse_derived)
            self._evaluator = executor.get_backward_evaluator(reuse_derived)
        return self._solve

    def _solve_row(self, executor: QueryExecutor, values: Sequence[object]) -> Answers:
        symbols, key = executor.symbols, []
        for value in values:
            if type(value) is str:
                key.append(symbols.intern_constant(value))
            elif (term := to_term(value)) is not None:
                key.append(symbols.intern_term(term))
            else:
                return Answers(self.variables, [], symbols)
        return Answers(self.variables, self._load_solver(executor)(tuple(key)), symbols)

    def _solve_batch(self, executor: QueryExecutor, columns: Sequence[FactColumn]) -> Answers:
        solve = self._load_solver(executor)
        answers = executor.evaluate_batch(
            self._rules, solve, build_fact_table("batch", columns), self._engine
        )
        return Answers(self.parameters + self.variables, answers, executor.symbols)
