"""Predicates that the caller implements in Python, with `KnowledgeBase.register`."""

from collections.abc import Callable, Collection

from symml.engine.answers import to_python_value
from symml.engine.column_encoding import to_term
from symml.engine.standard_library import is_built_in
from symml.errors import DataError, SymmlError
from symml.logic.clauses import Predicate
from symml.logic.functions.modes import Function, Mode, OperandError
from symml.logic.syntax.term_printer import format_indicator
from symml.logic.terms import Term, Var


def check_registration(
    name: str, function: Callable[..., object], arity: int, defined: Collection[Predicate]
) -> None:
    """Raise DataError unless `function` can be registered as the new predicate `name/arity`."""
    if not isinstance(name, str) or not name:
        raise DataError(f"{name!r} cannot name a predicate", fix="pass the name as a string")
    if not callable(function):
        raise DataError(f"function must be callable, got {function!r}")
    if type(arity) is not int or arity < 1:
        fix = "count the function's arguments, and one more for its result"
        raise DataError(f"arity must be an integer of at least 1, got {arity!r}", fix=fix)
    if (name, arity) in defined or is_built_in((name, arity)):
        raise DataError(
            f"{format_indicator((name, arity))} is already defined", fix="use another name"
        )


def define_python_function(predicate: Predicate, function: Callable[..., object]) -> Function:
    """Return the built-in whose last argument is `function` of the others. None is no solution."""
    name, arity = predicate
    parameters = tuple(Var(f"Argument{number}") for number in range(1, arity + 1))

    def compute_rows(*values: object) -> list[tuple[Term, ...]]:
        try:
            result = to_term(function(*values))
        except Exception as error:
            call = f"{name}({', '.join(map(repr, values))})"
            reason = error.cause if isinstance(error, SymmlError) else repr(error)
            fix = "correct the function, or have it return None where there is no result"
            raise OperandError(f"the Python function {call} failed: {reason}", fix) from error
        return [] if result is None else [(result,)]

    inputs = dict.fromkeys(parameters[:-1], to_python_value)
    mode = Mode(inputs=inputs, generate=compute_rows, is_deterministic=True)
    return Function(parameters, (mode,))
