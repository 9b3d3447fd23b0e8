"""Goals that the machine leaves to the order-free engine: aggregates, tables and its built-ins."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial

from symml.engine.backward.evaluator import QUERY_LEVEL, BackwardEvaluator, Solver
from symml.engine.backward.procedures import PROCEDURES
from symml.engine.backward.unification import OpenTerm, is_ground
from symml.engine.builtins import Builtin
from symml.engine.compiler.compiled_program import CompiledProgram
from symml.engine.compiler.ir import CompiledRule
from symml.engine.internal_names import QUERY
from symml.engine.prolog import terms
from symml.engine.prolog.terms import MachineTerm, OpenTermConverter, build_unbound_error
from symml.engine.storage.store import FactStore
from symml.logic.clauses import Atom, Clause, Literal, Predicate
from symml.logic.terms import Var

type RowFinder = Callable[..., list[tuple]]
"""Maps the arguments of a call to one row of terms for each solution."""


class Delegator:
    """Builds row finders that convert terms, and run the order-free engine on them."""

    def __init__(self, program: CompiledProgram, store: FactStore) -> None:
        self.program = program
        self.symbols = program.symbols
        self._store = store
        self._compounds: dict[int, MachineTerm] = {}
        self._idle_evaluators: list[BackwardEvaluator] = []

    def create_converter(self) -> OpenTermConverter:
        return OpenTermConverter(self.symbols, self._compounds)

    def convert_rows(self, rows: Sequence[Sequence[OpenTerm]]) -> list[tuple]:
        """Return `rows` as the machine's terms, with new variables in each."""
        return [tuple(map(self.create_converter().from_open_term, row)) for row in rows]

    @contextmanager
    def _acquire_evaluator(self) -> Iterator[BackwardEvaluator]:
        """Yield an evaluator that is not running. After an error its tables are discarded."""
        program, store = self.program, self._store
        if not self._idle_evaluators:
            self._idle_evaluators.append(
                BackwardEvaluator(
                    program,
                    lambda callee: (
                        None if callee in program.clauses else store.get_relation(callee)
                    ),
                )
            )
        evaluator = self._idle_evaluators.pop()
        yield evaluator
        self._idle_evaluators.append(evaluator)

    def delegate_goal(self, literal: Literal, variables: Sequence[Var]) -> RowFinder:
        """Return a finder of the values of `variables` in `literal`, in the standard order."""

        @cache
        def compile_rules(positions: tuple[int, ...]) -> list[CompiledRule]:
            head = (*(variables[position] for position in positions), *variables)
            return self.program.lower_clause(Clause(Atom(QUERY, head), (literal,)), len(positions))

        @cache
        def build_solver(evaluator: BackwardEvaluator, rule: CompiledRule) -> Solver | None:
            bound_count = len(rule.head) - len(variables)
            is_open = self.program.find_backward_only_rule(rule, bound_count)
            return None if is_open else evaluator.build_solver(rule, bound_count)

        def find_rows(*args: MachineTerm) -> list[tuple]:
            call = tuple(map(self.create_converter().to_open_term, args))
            positions = tuple(index for index, term in enumerate(call) if is_ground(term))
            key = tuple(call[position] for position in positions)
            rows: dict[tuple, None] = {}
            with self._acquire_evaluator() as evaluator:
                for rule in compile_rules(positions):
                    if solve := build_solver(evaluator, rule):
                        rows |= dict.fromkeys(solve(key))
                    else:
                        answers = evaluator.resolution.solve_call(rule, key + call, QUERY_LEVEL)
                        rows |= dict.fromkeys(answer[len(key) :] for answer in answers)
            return self.convert_rows(self._sort_rows(list(rows)))

        return find_rows

    def _sort_rows(self, rows: list[tuple]) -> list[tuple]:
        is_sortable = len(rows) > 1 and all(is_ground(term) for row in rows for term in row)
        return sorted(rows, key=self.symbols.build_row_sort_key) if is_sortable else rows

    def delegate_procedure(self, predicate: Predicate) -> RowFinder:
        """Return a finder for one of the library's `PROCEDURES`."""
        procedure = partial(PROCEDURES[predicate], self.symbols)

        def find_rows(*args: MachineTerm) -> list[tuple]:
            converter = self.create_converter()
            result = procedure(*map(converter.to_open_term, args))
            if isinstance(result, bool):
                return [()] if result else []
            return [(converter.from_open_term(result),)]

        return find_rows


class BuiltInCall:
    """Runs `goal`, a built-in of the order-free engine whose arguments are distinct variables."""

    def __init__(self, goal: Builtin, names: Sequence[str], delegator: Delegator) -> None:
        self._goal = goal
        self._names = names
        self._delegator = delegator
        self._build_mode = cache(lambda bound: goal.build_mode(bound, delegator.symbols))

    def is_ready(self, *args: MachineTerm) -> bool:
        bound = {
            name for name, term in zip(self._names, args, strict=True) if terms.is_ground(term)
        }
        return self._goal.is_ready(bound) and not self._goal.is_partial(bound)

    def find_rows(self, *args: MachineTerm) -> list[tuple]:
        converter = self._delegator.create_converter()
        arguments = dict(zip(self._names, args, strict=True))
        call = {name: converter.to_open_term(term) for name, term in arguments.items()}
        bound = frozenset(name for name, term in call.items() if is_ground(term))
        if not self._goal.is_ready(bound):
            raise build_unbound_error()
        mode = self._build_mode(bound)
        result = mode.solve(*(call[arg] if isinstance(arg, str) else arg for arg in mode.inputs))
        if not mode.outputs:
            return [()] if result else []
        outputs = (map(converter.from_open_term, row) for row in result)
        return [
            tuple((arguments | dict(zip(mode.outputs, row, strict=True))).values())
            for row in outputs
        ]
