"""Evaluation of expressions by the operator table, on scalars and on arrays.

The array evaluator is used only where float64 gives the same result as the scalar one, and returns
None otherwise. An expression is an id, a variable's name, or `(function, *expressions)`.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import partial

import numpy as np

from symml.engine.limits import check_limits
from symml.engine.storage.date_column import are_dates_in_range
from symml.engine.storage.number_column import MAX_EXACT_INTEGER, to_python_numbers
from symml.engine.symbol_table import Ids, SymbolTable
from symml.errors import suggest_name
from symml.logic.functions.dates import (
    ANY_DATE,
    DATE_FORMAT_FIX,
    DATE_OPERATORS,
    check_zones,
    parse_iso_date,
    to_date,
)
from symml.logic.functions.modes import OperandError
from symml.logic.operators import MAX_DIGITS, OPERATORS, Number
from symml.logic.printer import show
from symml.logic.schema import format_category

type Expression = int | str | tuple
type Value = Number | str
"""The value of an expression: a number, or the text of an ISO date."""
MAX_MAGNITUDE = 10**MAX_DIGITS


class EvaluationError(Exception):
    """Evaluation failed. The arguments are `(cause, fix)`; the caller adds the source span."""


def apply_function(name: str, *numbers: Number) -> Number:
    """Return `name(*numbers)` as an exact integer or a finite float, or raise EvaluationError."""
    operator = OPERATORS.get((name, len(numbers)))
    if operator is None:
        fix = suggest_name(
            name, (function_name for function_name, arity in OPERATORS if arity == len(numbers))
        )
        cause = f"{name}/{len(numbers)} is not an arithmetic function"
        raise EvaluationError(cause, fix or "compute its value in a goal of its own")
    try:
        result = operator.scalar(
            *(_to_integers(numbers) if operator.requires_integers else numbers)
        )
        if -MAX_EXACT_INTEGER < result < MAX_EXACT_INTEGER:
            return int(result) if type(result) is float and result.is_integer() else result
    except ZeroDivisionError:
        raise EvaluationError(
            "division by zero", "test the divisor first, as in `D != 0`"
        ) from None
    except ValueError:
        raise EvaluationError(
            f"{name} is not defined for {', '.join(map(str, numbers))}", "test the value first"
        ) from None
    except OverflowError:
        raise build_overflow_error(name) from None
    if not abs(result) < MAX_MAGNITUDE:
        raise build_overflow_error(name)
    check_limits()  # arithmetic on long integers is slow
    return result


def _to_integers(numbers: Sequence[Number]) -> Sequence[Number]:
    if type(numbers[0]) is int and type(numbers[-1]) is int and len(numbers) <= 2:
        return numbers
    for value in numbers:
        if value % 1:
            raise EvaluationError(f"{value} is not an integer", "use `/`, or `round` it first")
    return list(map(int, numbers))


def build_overflow_error(name: str) -> EvaluationError:
    return EvaluationError(
        f"the result of `{name}` exceeds the limit of {MAX_DIGITS:,} digits for an integer, "
        "or the range of a float",
        "add a condition that keeps it smaller",
    )


def apply_operator(name: str, *operands: Value) -> Value:
    """Return `name(*operands)`, where an operand may be a date, or raise EvaluationError."""
    if str not in map(type, operands):
        return apply_function(name, *operands)  # type: ignore[arg-type]
    values = [to_date(value) if isinstance(value, str) else value for value in operands]
    operand_types = tuple(datetime if isinstance(value, str) else float for value in operands)
    if (operator := DATE_OPERATORS.get((name, operand_types))) is None:
        cause = f"`{name}` is not defined for {' and '.join(map(show, operands))}"
        raise EvaluationError(cause, "subtract two dates, or add a number of days to one")
    try:
        result = operator.scalar(*values)
    except OperandError as error:
        raise EvaluationError(*error.args) from None
    return format_category(result) if isinstance(result, datetime) else apply_function("+", result)


def compare_values(compare: Callable[..., bool], left: Value, right: Value) -> bool:
    """Apply the comparison `compare` to two numbers or two dates, or raise EvaluationError."""
    if type(left) is not str and type(right) is not str:
        return compare(left, right)
    if type(left) is not type(right):
        date = left if type(left) is str else right
        fix = "compare it with a date, or subtract a date to get a number of days"
        raise EvaluationError(f"{show(date)} is not a number", fix)
    dates = to_date(left), to_date(right)
    try:
        check_zones(*dates)
    except OperandError as error:
        raise EvaluationError(*error.args) from None
    return compare(*dates)


def evaluate_value(id_: int, symbols: SymbolTable) -> Value:
    """Return the number or date that a ground term stands for. It may be an expression."""
    value = symbols.values[id_]
    if type(value) is int or type(value) is float:
        return value
    if type(value) is tuple and symbols.get_list_items(id_) is None:
        check_limits()
        return apply_operator(value[0], *(evaluate_value(part, symbols) for part in value[1:]))
    if type(value) is str and parse_iso_date(value):
        return value
    raise _build_number_error(id_, symbols)


def evaluate_term(id_: int, symbols: SymbolTable) -> Number:
    """Return the number that a ground term stands for. It may be an expression."""
    if isinstance(value := evaluate_value(id_, symbols), str):
        raise _build_number_error(id_, symbols)
    return value


def _build_number_error(id_: int, symbols: SymbolTable) -> EvaluationError:
    term = symbols.decode_term(id_)
    if isinstance(term, str) and ANY_DATE.fullmatch(term) and not parse_iso_date(term):
        return EvaluationError(f"{show(term)} is not a number or an ISO date", DATE_FORMAT_FIX)
    fix = "correct the value, or test it first with `number(X)`"
    return EvaluationError(f"{show(term)} is not a number", fix)


def compile_expression(
    expression: Expression, inputs: Sequence[str], symbols: SymbolTable
) -> Callable[[Sequence[int]], Value]:
    """Return a function from the ids of the variables `inputs` to the value of `expression`."""
    if isinstance(expression, int):
        return lambda ids: evaluate_value(expression, symbols)
    if isinstance(expression, str):
        position = inputs.index(expression)
        return lambda ids: evaluate_value(ids[position], symbols)
    name = expression[0]
    operands = [compile_expression(operand, inputs, symbols) for operand in expression[1:]]
    if len(operands) != 2:
        return lambda ids: apply_operator(name, *[operand(ids) for operand in operands])
    left, right = operands

    def evaluate_binary(ids: Sequence[int]) -> Value:
        a, b = left(ids), right(ids)
        if isinstance(a, str) or isinstance(b, str):
            return apply_operator(name, a, b)
        return apply_function(name, a, b)

    return evaluate_binary


def evaluate_columns(
    expression: Expression, columns: Mapping[str, Ids], symbols: SymbolTable
) -> np.ndarray | None:
    """Return the value of `expression` for each row, or None unless the array is exact for all."""
    if not isinstance(expression, tuple):
        ids = columns[expression] if isinstance(expression, str) else np.asarray(expression)
        values = symbols.to_floats(ids)
        return symbols.dates.to_dates(ids) if np.isnan(values.sum()) else values
    operands = [evaluate_columns(operand, columns, symbols) for operand in expression[1:]]
    return apply_to_arrays(expression[0], operands)


def apply_to_arrays(name: str, operands: Sequence[np.ndarray | None]) -> np.ndarray | None:
    """Apply function `name` to float64 `operands`, whose magnitudes are below `MAX_EXACT_INTEGER`.

    Return None if an operand is None, or if some row needs `apply_function` for its value or error.
    A function with no array form raises EvaluationError as `apply_function` does.
    """
    arrays = [operand for operand in operands if operand is not None]
    if len(arrays) < len(operands):
        return None
    if any(array.dtype.kind == "M" for array in arrays):
        return _apply_to_date_arrays(name, arrays)
    operator = OPERATORS.get((name, len(arrays)))
    if operator is None or operator.array is None:
        values = _apply_by_row(name, *arrays)
    elif operator.requires_integers and any((array != np.floor(array)).any() for array in arrays):
        return None
    else:
        with np.errstate(all="ignore"):
            values = operator.array(*arrays)
    return values if is_exact_array(values) else None


def _apply_to_date_arrays(name: str, operands: Sequence[np.ndarray]) -> np.ndarray | None:
    operand_types = tuple(datetime if array.dtype.kind == "M" else float for array in operands)
    operator = DATE_OPERATORS.get((name, operand_types))
    if operator is None or operator.array is None:
        return None
    values = np.asarray(operator.array(*operands))
    return values if is_exact_array(values) else None


def is_exact_array(values: np.ndarray) -> bool:
    """Return whether the result of an array form, numbers or dates, equals the scalar form's."""
    if values.dtype.kind == "M":
        return are_dates_in_range(values)
    return bool(np.abs(values).max(initial=0) < MAX_EXACT_INTEGER)


def intern_array(values: np.ndarray, symbols: SymbolTable) -> Ids:
    """Return the ids of an exact array of numbers or dates."""
    is_date = values.dtype.kind == "M"
    return symbols.intern_dates(values) if is_date else symbols.intern_numbers(values)


def _apply_by_row(name: str, *operands: np.ndarray) -> np.ndarray:
    """Apply the scalar function to each row, which is still faster than interning row by row."""
    operand_lists = [
        to_python_numbers(np.ravel(operand)) for operand in np.broadcast_arrays(*operands)
    ]
    try:
        return np.fromiter(map(partial(apply_function, name), *operand_lists, strict=True), float)
    except OverflowError:
        return np.array(np.inf)
