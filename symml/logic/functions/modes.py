"""The types that define a built-in predicate: its modes, and the formulas that compute them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from symml.logic.operators import Operator
from symml.logic.syntax.term_printer import format_term
from symml.logic.terms import Term, Var

type Converter = Callable[[Term], Any]
"""Returns an input argument's Python value, or None to fail. Raises OperandError."""
type Formula = Var | int | str | Call


class OperandError(Exception):
    """An argument is outside a function's domain. The arguments are `(cause, fix)`."""


class Call(NamedTuple):
    """An operator applied to formulas."""

    operator: Operator[Any]
    operands: tuple[Formula, ...]


def build_call(operator: Operator[Any], *operands: Formula) -> Call:
    return Call(operator, operands)


@dataclass(frozen=True, slots=True, kw_only=True)
class Mode:
    """How a predicate runs once its `inputs` are bound.

    Attributes
    ----------
    inputs : mapping
        The converter of each input parameter.
    conditions : sequence of Call
        Tests of the inputs. Each runs only if the earlier ones hold.
    results : mapping
        The formula of each other parameter, if there is at most one solution.
    generate : callable or None
        Otherwise, maps the inputs to a row of the other parameters for each solution. If there are
        `conditions`, they hold exactly when there is a solution.
    is_deterministic : bool
        Whether `generate` gives at most one row, of one value, so that a batch of calls needs no
        limit on its size.
    is_partial : bool
        Whether another mode accepts rows that this one never produces: splitting `a1` gives the
        symbol '1', although joining also accepts the number 1. The planner prefers any other goal
        to a partial mode, so that the answers do not depend on the plan.
    """

    inputs: Mapping[Var, Converter]
    conditions: Sequence[Call] = ()
    results: Mapping[Var, Formula] = field(default_factory=dict)
    generate: Callable[..., Iterable[tuple[Term, ...]]] | None = None
    is_deterministic: bool = False
    is_partial: bool = False


@dataclass(frozen=True, slots=True)
class Function:
    """A built-in predicate. Of the `modes` whose inputs are bound, the first runs."""

    parameters: tuple[Var, ...]
    modes: tuple[Mode, ...]

    def select_mode(self, is_bound: Sequence[bool]) -> Mode | None:
        """Return the mode for a call in which `is_bound` marks the bound arguments, or None."""
        bound = {name for name, flag in zip(self.parameters, is_bound, strict=True) if flag}
        return next((mode for mode in self.modes if mode.inputs.keys() <= bound), None)


def fold_formula[T](
    formula: Formula,
    convert_leaf: Callable[[Var | int | str], T],
    apply_operator: Callable[[Operator[Any], list[T]], T],
) -> T:
    """Evaluate or translate `formula`, from its leaves up."""
    if not isinstance(formula, Call):
        return convert_leaf(formula)
    operands = [fold_formula(part, convert_leaf, apply_operator) for part in formula.operands]
    return apply_operator(formula.operator, operands)


def to_integer(term: Term) -> int:
    if type(term) is not int:
        raise OperandError(f"{format_term(term)} is not an integer", "compute it first with `is`")
    return term


def to_natural(term: Term) -> int:
    if (value := to_integer(term)) < 0:
        raise OperandError(f"{value} is negative, and this goal takes 0 or more", "test it first")
    return value
