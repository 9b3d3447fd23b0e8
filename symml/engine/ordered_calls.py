"""A goal that the Prolog machine runs in source order, inside a rule of the order-free engines."""

import math
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass

from symml.engine.arithmetic import EvaluationError
from symml.engine.backward.unification import OpenTerm, is_ground
from symml.engine.builtins import Builtin, BuiltinMode
from symml.engine.symbol_table import SymbolTable
from symml.logic.clauses import Clause
from symml.logic.terms import iter_variables


@dataclass(frozen=True, slots=True)
class OrderedGoal:
    """A clause whose head is distinct variables, and the number of its solutions that are needed.

    If `is_order_free`, its tests wait for their variables, as in the rule that it came from.
    """

    clause: Clause
    is_order_free: bool = False
    limit: float = math.inf


type OrderedSolver = Callable[[OrderedGoal, Sequence[OpenTerm]], Sequence[tuple]]
"""Returns the distinct instances of the arguments for which the goal holds, in source order."""


class OrderedCall(Builtin):
    """A call to `goal`, whose first `input_count` arguments must be bound.

    If `input_count` is None, it may bind any argument to an open term, so it runs only backward.
    `body` is the goal in the IR, from which the engines learn the predicates that it depends on.
    """

    may_raise = True

    def __init__(
        self, goal: OrderedGoal, solve: OrderedSolver, input_count: int | None, body: tuple = ()
    ) -> None:
        super().__init__(*(variable.name for variable in iter_variables(*goal.clause.head.args)))
        self.goal = goal
        self.solve = solve
        self.input_count = input_count
        self.body = body

    def is_ready(self, bound: Set[str]) -> bool:
        return self.input_count is not None and bound >= set(self.args[: self.input_count])

    def build_mode(self, bound: Set[str], symbols: SymbolTable) -> BuiltinMode:
        inputs = self.args[: self.input_count]
        outputs = range(-1, len(inputs) - len(self.args) - 1, -1)

        def solve(*ids: int) -> list[tuple[int, ...]]:
            rows = [row[len(ids) :] for row in self.solve(self.goal, (*ids, *outputs))]
            if not all(is_ground(term) for row in rows for term in row):
                raise EvaluationError("a solution has a variable with no value", "bind it")
            return rows

        return self.build_filtered_mode(inputs, bound, solve)
