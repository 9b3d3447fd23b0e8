"""Background predicates as memoized, typed functions and tests."""

from dataclasses import dataclass, replace

from symml.errors import LimitError, QueryError
from symml.learners.relational.synthesis.calls import Mode, PredicateCaller
from symml.learners.relational.synthesis.values import ValueDomain, ValueType

type Value = int | None
"""A term id, `TRUE`, or None if the call that computes it fails."""
type Row = tuple[Value, ...]

TRUE = -1
"""The result of a test that succeeds. It is no term's id, and is truthy."""
BOOLEAN_TYPE = ValueType("boolean")


@dataclass(eq=False, repr=False)
class Function(dict[Row, Value]):
    """Maps the inputs of `mode` to its output number `output_index`, or to `TRUE` for a test.

    The result is None if an input is None, or if the call fails, raises or has several answers.
    A function is steadfast if binding its output first does not change when it succeeds.
    `selector` is an equivalent function whose predicate has no other output.
    """

    caller: PredicateCaller
    domain: ValueDomain
    mode: Mode
    input_types: tuple[ValueType, ...]
    output_type: ValueType = BOOLEAN_TYPE
    output_index: int = 0
    is_negated: bool = False
    is_steadfast: bool = True
    selector: Function | None = None

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def __missing__(self, inputs: Row) -> Value:
        self[inputs] = result = None if None in inputs else self._compute_result(inputs)
        return result

    def _compute_result(self, inputs: tuple) -> Value:
        try:
            answers = self.caller.solve_call(self.mode, inputs)
        except QueryError, LimitError:
            return None
        if self.output_type is BOOLEAN_TYPE:
            return TRUE if bool(answers) != self.is_negated else None
        if len(answers) != 1:
            return None
        result = answers[0][self.output_index]
        return result if self.domain.is_within_limits(result) else None

    def negate_test(self) -> Function:
        return replace(self, is_negated=True)
