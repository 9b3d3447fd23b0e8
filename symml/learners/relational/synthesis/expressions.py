"""Data-flow expressions over a clause's variables, enumerated bottom up by number of literals.

Expressions with equal values on a few probe rows are merged: the observational equivalence of
Albarghouthi, Gulwani and Kincaid (2013).
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from operator import itemgetter

from symml.learners.relational.synthesis.directions import FunctionLibrary
from symml.learners.relational.synthesis.functions import BOOLEAN_TYPE, TRUE, Function, Row, Value
from symml.learners.relational.synthesis.primitives import EQUAL
from symml.learners.relational.synthesis.values import ValueType
from symml.learners.relational.synthesis.work import WorkBudget

MAX_EXPRESSION_COST = 4  # literals
EXPRESSION_WORK = 15


@dataclass(eq=False, slots=True)
class Expression:
    """A variable, or `function` applied to `args`. `evaluate` takes the variables' values.

    `literals` identifies the calls that compute it, so that a shared call counts once. Bit k of
    `variable_mask` is set if it depends on variable k.
    """

    type: ValueType
    evaluate: Callable[[Row], Value]
    variable_mask: int = 0
    literals: frozenset[tuple] = frozenset()
    function: Function | None = None
    args: tuple[Expression, ...] = ()

    @property
    def cost(self) -> int:
        return len(self.literals)


TRUE_EXPRESSION = Expression(BOOLEAN_TYPE, lambda row: TRUE)


def build_variable(index: int, value_type: ValueType) -> Expression:
    return Expression(value_type, itemgetter(index), 1 << index)


def apply_function(function: Function, args: tuple[Expression, ...]) -> Expression:
    """Return the expression `function(*args)`. A negation counts as one more literal."""
    new_literals: list[tuple] = [(function.mode, args)]
    if function.is_negated:
        new_literals.append((function, args))
    variable_mask = 0
    for arg in args:
        variable_mask |= arg.variable_mask
    literals = frozenset(new_literals).union(*(arg.literals for arg in args))
    evaluate = _build_evaluator(function, [arg.evaluate for arg in args])
    return Expression(function.output_type, evaluate, variable_mask, literals, function, args)


def _build_evaluator(
    function: Function, evaluators: Sequence[Callable[[Row], Value]]
) -> Callable[[Row], Value]:
    match evaluators:
        case [only]:
            return lambda row: function[only(row),]
        case [left, right]:
            return lambda row: function[left(row), right(row)]
    return lambda row: function[tuple([evaluate(row) for evaluate in evaluators])]


class ExpressionPool:
    """The distinct expressions and the tests over `variables`, enumerated on demand.

    A pool with a `parent` has further variables, and shares the parent's expressions.
    """

    def __init__(
        self,
        library: FunctionLibrary,
        work: WorkBudget,
        variables: Sequence[Expression],
        probe_rows: Sequence[Row],
        parent: ExpressionPool | None = None,
    ) -> None:
        self.library, self.work = library, work
        self.variables, self.probe_rows = variables, probe_rows
        self._applications: dict[tuple, Expression] = parent._applications if parent else {}
        self._probe_values: dict[Expression, Row] = {}
        self._seen_behaviors: set[tuple[ValueType, Row]] = set()
        self._levels: list[defaultdict[ValueType, list[Expression]]] = [defaultdict(list)]
        self._tests_by_cost: dict[int, list[Expression]] = {}
        self._negated_tests = [test.negate_test() for test in library.tests]
        for variable in variables:
            self._add_expression(variable, tuple(map(variable.evaluate, probe_rows)))

    def list_expressions(self, value_type: ValueType, cost: int) -> list[Expression]:
        """Return the expressions of `value_type` that have exactly `cost` literals."""
        if cost > MAX_EXPRESSION_COST:
            return []
        while len(self._levels) <= cost:
            self._levels.append(defaultdict(list))
            for function in self.library.functions:
                self._add_applications(function, len(self._levels) - 1)
        return self._levels[cost][value_type]

    def list_tests(self, cost: int) -> list[Expression]:
        """Return the tests of exactly `cost` literals, negations last.

        They are not merged, since few probe rows cannot distinguish tests that seldom succeed.
        """
        if cost not in self._tests_by_cost:
            self._tests_by_cost[cost] = [
                apply_function(test, args)
                for test in (*self.library.tests, *self._negated_tests)
                for args in self._iter_arguments(test, cost - test.is_negated)
                if self._is_informative(test, args)
            ]
        return self._tests_by_cost[cost]

    def _is_informative(self, test: Function, args: tuple[Expression, ...]) -> bool:
        """Return False for a test on constants, a repeated argument or a mirrored equality."""
        if test.mode.predicate == EQUAL:
            left, right = args
            is_ordered = (left.cost, left.variable_mask) >= (right.cost, right.variable_mask)
            return left is not right and is_ordered and all(arg.variable_mask for arg in args)
        return len(set(args)) == len(args) and any(arg.variable_mask for arg in args)

    def _add_applications(self, function: Function, cost: int) -> None:
        for args in self._iter_arguments(function, cost):
            columns = [self._probe_values[arg] for arg in args]
            keys = zip(*columns, strict=True) if args else [()] * len(self.probe_rows)
            values = tuple(map(function.__getitem__, keys))
            is_new = (function.output_type, values) not in self._seen_behaviors
            if is_new and values.count(None) < len(values):
                if (function, args) not in self._applications:
                    self._applications[function, args] = apply_function(function, args)
                self._add_expression(self._applications[function, args], values)

    def _add_expression(self, expression: Expression, values: Row) -> None:
        self._seen_behaviors.add((expression.type, values))
        self._probe_values[expression] = values
        self._levels[-1][expression.type].append(expression)

    def _iter_arguments(self, function: Function, cost: int) -> Iterator[tuple[Expression, ...]]:
        """Yield the arguments that give a call `cost` literals. They may share one literal."""
        for costs in product(range(cost), repeat=len(function.input_types)):
            if cost - 1 <= sum(costs) <= cost:
                pools = list(map(self.list_expressions, function.input_types, costs, strict=True))
                for args in product(*pools):
                    if len(frozenset().union(*[arg.literals for arg in args])) == cost - 1:
                        self.work.charge_units(EXPRESSION_WORK)
                        yield args
                    else:
                        self.work.charge_units(1)
