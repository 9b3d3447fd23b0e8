"""Recursion schemes: how a clause computes the inputs of its recursive calls.

Every call must reduce a measure, so that the program terminates under Prolog's depth-first search.
The measure is the size of some structured inputs, or a number that a guard keeps positive.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations, islice, product
from math import inf

from symml.learners.relational.synthesis.expressions import Expression, apply_function
from symml.learners.relational.synthesis.functions import Row
from symml.learners.relational.synthesis.specification import Specification
from symml.learners.relational.synthesis.values import NUMBER_TYPE

MAX_ARGUMENT_COST = 3  # the literals that compute one input of a call
MAX_CHECKED_EXAMPLES = 50  # on whose inputs a measure must decrease
SCHEME_WORK = 30

type Call = tuple[Expression, ...]
"""The inputs of a recursive call."""
type Measure = tuple[int, ...]
"""The indices of the inputs whose sizes are summed, or the index of one numeric input."""


@dataclass(eq=False, repr=False)
class Scheme(dict[Row, list[Row] | None]):
    """Maps a clause's inputs to those of each of its `calls`, or to None if the clause fails."""

    calls: tuple[Call, ...] = ()
    measures: frozenset[Measure] = frozenset()
    guards: tuple[Expression, ...] = ()

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def __missing__(self, inputs: Row) -> list[Row] | None:
        rows = None
        if all(guard.evaluate(inputs) for guard in self.guards):
            rows = [tuple([arg.evaluate(inputs) for arg in call]) for call in self.calls]
        self[inputs] = result = None if rows is None or any(None in row for row in rows) else rows
        return result

    @cached_property
    def literals(self) -> frozenset[tuple]:
        return _collect_literals([*self.guards, *(arg for call in self.calls for arg in call)])


class SchemeEnumerator:
    """The terminating schemes of a specification, by the number of literals in their calls."""

    def __init__(self, specification: Specification) -> None:
        self.specification = specification
        inputs = specification.inputs
        self._rows = [row[: len(inputs)] for row in specification.probe_rows]
        self._rows += [item.inputs for item in specification.examples[:MAX_CHECKED_EXAMPLES]]
        structured = [k for k, variable in enumerate(inputs) if variable.type != NUMBER_TYPE]
        self._size_measures = [*combinations(structured, 1), *combinations(structured, 2)]
        self._positive_guards = {
            k: apply_function(specification.library.positive_test, (variable,))
            for k, variable in enumerate(inputs)
            if variable.type == NUMBER_TYPE
        }
        self.list_single_schemes = cache(lambda cost: list(self._iter_single_schemes(cost)))
        self.list_double_schemes = cache(lambda cost: list(self._iter_double_schemes(cost)))

    def iter_scheme_pairs(self, cost: int) -> Iterator[tuple[Scheme, Scheme]]:
        """Yield each pair of schemes with a common measure and `cost` distinct literals."""
        schemes = [
            (scheme, scheme_cost - len(scheme.literals))
            for scheme_cost in range(1, cost + 1)
            for scheme in self.list_single_schemes(scheme_cost)
        ]
        for (left, left_surcharge), (right, right_surcharge) in combinations(schemes, 2):
            self.specification.work.charge_units(2)
            literals = left.literals | right.literals
            total_cost = len(literals) + left_surcharge + right_surcharge
            if total_cost == cost and left.measures & right.measures:
                yield left, right

    def _iter_double_schemes(self, cost: int) -> Iterator[Scheme]:
        for left, right in self.iter_scheme_pairs(cost):
            yield Scheme(left.calls + right.calls, left.measures & right.measures, left.guards)

    def _iter_single_schemes(self, cost: int) -> Iterator[Scheme]:
        """Yield the schemes that reduce a size, then those that need a guard, which costs 1."""
        for call in self._iter_calls(cost):
            if measures := self._find_size_measures(call):
                yield Scheme((call,), measures)
        for call in self._iter_calls(cost - 1):
            guarded_schemes = (
                Scheme((call,), frozenset([(index,)]), (guard,))
                for index, guard in self._positive_guards.items()
            )
            if not self._find_size_measures(call):
                terminating = (
                    item for item in guarded_schemes if self._is_decreasing(item, *item.measures)
                )
                yield from islice(terminating, 1)

    def _iter_calls(self, cost: int) -> Iterator[Call]:
        pool = self.specification.get_pool()
        input_types = [variable.type for variable in self.specification.inputs]
        for costs in product(range(MAX_ARGUMENT_COST + 1), repeat=len(input_types)):
            if cost - 1 <= sum(costs) <= cost:
                for call in product(*map(pool.list_expressions, input_types, costs, strict=True)):
                    self.specification.work.charge_units(SCHEME_WORK)
                    if self._compute_call_cost(call) == cost:
                        yield call

    def _compute_call_cost(self, call: Call) -> float:
        """Return the literals in `call`, plus 1 if an input is computed from other inputs alone."""
        is_permuted = not all(arg.variable_mask >> index & 1 for index, arg in enumerate(call))
        is_test = self.specification.output_position is None
        if (is_permuted and is_test) or not all(arg.variable_mask for arg in call):
            return inf
        return len(_collect_literals(call)) + is_permuted

    def _find_size_measures(self, call: Call) -> frozenset[Measure]:
        scheme = Scheme((call,))
        return frozenset(item for item in self._size_measures if self._is_decreasing(scheme, item))

    def _is_decreasing(self, scheme: Scheme, measure: Measure) -> bool:
        """Return whether `measure` decreases by 1 or more wherever `scheme` applies."""
        differences = (
            self._evaluate_measure(measure, row) - self._evaluate_measure(measure, call_rows[0])
            for row in self._rows
            if (call_rows := scheme[row])
        )
        return next(differences, 0) >= 1 and all(difference >= 1 for difference in differences)

    def _evaluate_measure(self, measure: Measure, row: tuple) -> float:
        profiles = self.specification.library.domain.profiles
        if measure[0] in self._positive_guards:
            return profiles.symbols.values[row[measure[0]]]
        return sum(profiles[row[index]].size for index in measure)


def _collect_literals(expressions: Sequence[Expression]) -> frozenset[tuple]:
    return frozenset().union(*(expression.literals for expression in expressions))
