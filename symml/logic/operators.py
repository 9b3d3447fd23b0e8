"""The operator table: each function of `is/2`, with its form for every evaluator and export.

The scalar form defines the meaning. Every other form has the same value, or is absent. To add a
function, add one `Operator` to `OPERATORS`. Those on text and dates are in `logic.functions`.
"""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from decimal import MAX_PREC, ROUND_HALF_UP, Context, Decimal
from functools import partial

import numpy as np

from symml.logic.clauses import Compare, Not
from symml.logic.syntax.literals import quote
from symml.logic.terms import Constant, Struct, Term

type Number = int | float
type Formatter = Callable[..., str]
"""Returns the source code of a call, given the source code of each operand."""
type DomainGuards = Callable[..., Iterator[Compare | Not]]
"""Yields the conditions under which a call has a value, given the term of each operand."""

MAX_DIGITS = 4000
"""The maximum number of digits in a computed integer."""
MAX_EXACT_DIGITS = 15
"""Every decimal with this many significant digits is the `repr` of its nearest float."""
CONSTANTS = {"pi": math.pi, "e": math.e}
COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=:=": operator.eq,
    "=\\=": operator.ne,
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Operator[Result: Constant = Number]:
    """One function, in each of its forms. `Result` is the type of its value.

    Attributes
    ----------
    name : str
        The name in the language.
    operand_types : tuple of type
        The type of each operand. `float` accepts any number, and `int` any number without a
        fractional part.
    scalar : callable
        Computes one value from Python values.
    array : callable or None
        Computes on float64 arrays, with results identical to `scalar` below 2**53, and NaN or
        infinity where `scalar` raises. If None, `scalar` is applied to each row.
    sql : callable or None
        Formats an expression that SQLite, DuckDB and PostgreSQL all accept. None if there is none.
    python, prolog : callable or None
        Format an expression for the Python module, which imports `math`, and for SWI-Prolog.
    domain_guards : callable or None
        None if the function has a value for all operands of `operand_types`.
    is_variadic : bool
        Whether `sql` and `python` accept any number of operands, so that nested calls are merged.
    """

    name: str
    operand_types: tuple[type, ...]
    scalar: Callable[..., Result]
    array: Callable[..., np.ndarray] | None = None
    sql: Formatter | None = None
    python: Formatter | None = None
    prolog: Formatter | None = None
    domain_guards: DomainGuards | None = None
    is_variadic: bool = False
    requires_integers: bool = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "requires_integers", set(self.operand_types) == {int})


def _divide(a: Number, b: Number) -> Number:
    return a // b if type(a) is int and type(b) is int and a % b == 0 else a / b


def _divide_truncating(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _compute_power(base: Number, exponent: Number) -> Number:
    if type(base) is not int or type(exponent) is not int or exponent < 0:
        return math.pow(base, exponent) if base or exponent >= 0 else 1 / base
    if abs(base) > 1 and exponent * math.log10(abs(base)) > MAX_DIGITS:
        raise OverflowError
    return base**exponent


def _shift_left(value: int, bit_count: int) -> int:
    """Multiply by a power of two, rounding down. A negative `bit_count` shifts right."""
    if value and bit_count * math.log10(2) > MAX_DIGITS:
        raise OverflowError
    return value and (value << bit_count if bit_count >= 0 else value >> -bit_count)


def _find_highest_bit(value: int) -> int:
    if value <= 0:
        raise ValueError
    return value.bit_length() - 1


def _round_half_away(value: Number) -> int:
    """Round to the nearest integer, with halves away from zero, as Prolog does."""
    return (math.floor(abs(value)) + (abs(value) % 1 >= 0.5)) * (1 if value >= 0 else -1)


def _round_decimal(value: Number, digits: Number) -> Number:
    """Round the decimal that `value` is printed as: 2.675 gives 2.68, though its float is lower."""
    if digits % 1 or abs(digits) > MAX_DIGITS or not abs(value) < math.inf:
        raise ValueError
    decimal = Decimal(value if isinstance(value, int) else repr(value))
    rounded = decimal.quantize(Decimal(f"1e{-int(digits)}"), ROUND_HALF_UP, Context(MAX_PREC))
    return type(value)(rounded)


def _round_decimal_arrays(values: np.ndarray, digits: np.ndarray) -> np.ndarray:
    """Compare each value with the float that is nearest to the decimal half above it.

    That float is one correctly rounded division, so this is exact up to `MAX_EXACT_DIGITS`.
    """
    up, down = 10.0 ** np.maximum(digits, 0), 10.0 ** np.maximum(-digits, 0)
    lower = np.floor(abs(values) * up / down)
    rounded = np.sign(values) * (lower + (abs(values) >= (lower + 0.5) * down / up)) * down / up
    is_exact = (lower < 10 ** (MAX_EXACT_DIGITS - 1)) & (abs(digits) <= MAX_EXACT_DIGITS)
    return np.where(is_exact & (digits % 1 == 0), rounded, np.nan)


def _format_rounding(template: str, power: str, value: str, digits: str) -> str:
    """Format the method of `_round_decimal_arrays`. `power` is the template of a power of ten."""
    up, down = (power.format(f"(abs({digits}) {sign} {digits}) / 2") for sign in "+-")
    return template.format(value=value, size=f"abs({value})", up=up, down=down)


def _iter_last_operand_guards(comparison: str, *operands: Term) -> Iterator[Compare]:
    """Yield `last operand <comparison> 0`, unless that operand is a literal number."""
    if not isinstance(operands[-1], int | float):
        yield Compare(comparison, operands[-1], 0)


def _iter_power_guards(base: Term, exponent: Term) -> Iterator[Compare | Not]:
    """Exclude a negative power of zero, and a fractional power of a negative number."""
    if isinstance(exponent, int | float):
        if exponent % 1:
            yield Compare(">" if exponent < 0 else ">=", base, 0)
        elif exponent < 0:
            yield Compare("=\\=", base, 0)
    elif not (isinstance(base, int | float) and base > 0):
        is_fraction = Compare("=\\=", exponent, Struct("floor", (exponent,)))
        yield Not((Compare("=:=", base, 0), Compare("<", exponent, 0)))
        yield Not((Compare("<", base, 0), is_fraction))


def _format_call(function_name: str, *operands: str) -> str:
    return f"{function_name}({', '.join(operands)})"


def _format_sql_extremum(comparison: str, *operands: str) -> str:
    """Format `min` or `max` as a CASE, which is NULL if any operand is NULL.

    The databases have no such function in common.
    """
    arms = []
    for index, operand in enumerate(operands):
        others = operands[:index] + operands[index + 1 :]
        condition = " AND ".join(f"{operand} {comparison} {other}" for other in others)
        arms.append(f"WHEN {condition} THEN {operand}")
    return f"CASE {' '.join(arms)} END"


def _define_infix(
    name: str, scalar: Callable[..., Number], array: Callable[..., np.ndarray]
) -> Operator:
    """Return a binary operator that has the same symbol in every target."""
    formatter = f"({{}} {name} {{}})".format
    return Operator(
        name=name,
        operand_types=(float, float),
        scalar=scalar,
        array=array,
        sql=formatter,
        python=formatter,
        prolog=formatter,
    )


def _define_unary(
    name: str,
    scalar: Callable[..., Number],
    *,
    sql: str,
    python: str,
    array: Callable[..., np.ndarray] | None = None,
    domain_guards: DomainGuards | None = None,
) -> Operator:
    """Return a function of one number. `sql` and `python` are `str.format` templates."""
    return Operator(
        name=name,
        operand_types=(float,),
        scalar=scalar,
        array=array,
        sql=sql.format,
        python=python.format,
        prolog=partial(_format_call, name if name.isalpha() else f"'{name}'"),
        domain_guards=domain_guards,
    )


def _define_integer_division(
    name: str,
    scalar: Callable[[int, int], int],
    *,
    array: Callable[..., np.ndarray],
    sql: str,
    python: str,
) -> Operator:
    """Return a quotient or a remainder. `sql` and `python` are `str.format` templates."""
    return Operator(
        name=name,
        operand_types=(int, int),
        scalar=scalar,
        array=array,
        sql=sql.format,
        python=python.format,
        prolog=f"({{}} {name} {{}})".format,
        domain_guards=_iter_divisor_guards,
    )


def _define_bitwise(name: str, arity: int, scalar: Callable[..., int]) -> Operator:
    """Return a function on the bits of integers. Only the Prolog export has these."""
    prolog = partial(_format_call, quote(name, "'"))
    return Operator(name=name, operand_types=(int,) * arity, scalar=scalar, prolog=prolog)


def _define_extremum(
    scalar: Callable[..., Number], array: Callable[..., np.ndarray], comparison: str
) -> Operator:
    return Operator(
        name=scalar.__name__,
        operand_types=(float, float),
        scalar=scalar,
        array=array,
        sql=partial(_format_sql_extremum, comparison),
        python=partial(_format_call, scalar.__name__),
        prolog=partial(_format_call, scalar.__name__),
        is_variadic=True,
    )


_iter_divisor_guards = partial(_iter_last_operand_guards, "=\\=")
# PostgreSQL has no remainder of doubles, so `mod` and `rem` are computed from this quotient.
_SQL_QUOTIENT = "CAST({0} AS FLOAT8) / NULLIF({1}, 0)"
_LOWER_MULTIPLE = "floor({size} * {up} / {down})"
_HALF = f"({_LOWER_MULTIPLE} + 0.5) * {{down}} / {{up}}"
_SQL_ROUNDING = (
    f"(SIGN({{value}}) * ({_LOWER_MULTIPLE} + CASE WHEN {{size}} >= {_HALF} THEN 1 ELSE 0 END)"
    " * {down} / {up})"
)
_PYTHON_ROUNDING = (
    f"math.copysign(({_LOWER_MULTIPLE} + ({{size}} >= {_HALF})) * {{down}} / {{up}}, {{value}})"
).replace("floor", "math.floor")
_PROLOG_ROUNDING = (
    f"(sign({{value}}) * ({_LOWER_MULTIPLE} + min(1, 1 + sign({{size}} - {_HALF})))"
    " * {down} / {up})"
)

_DEFINITIONS: list[Operator] = [
    _define_infix("+", operator.add, np.add),
    _define_infix("-", operator.sub, np.subtract),
    _define_infix("*", operator.mul, np.multiply),
    Operator(
        name="/",
        operand_types=(float, float),
        scalar=_divide,
        array=np.divide,
        sql=f"({_SQL_QUOTIENT})".format,
        python="({} / {})".format,
        prolog="({} / {})".format,
        domain_guards=_iter_divisor_guards,
    ),
    _define_integer_division(
        "//",
        _divide_truncating,
        array=lambda a, b: (a - np.fmod(a, b)) / b,
        sql=f"TRUNC({_SQL_QUOTIENT})",
        python="(abs({0}) // abs({1}) * (1 if ({0} < 0) == ({1} < 0) else -1))",
    ),
    _define_integer_division(
        "div",
        operator.floordiv,
        array=np.floor_divide,
        sql=f"FLOOR({_SQL_QUOTIENT})",
        python="({} // {})",
    ),
    _define_integer_division(
        "mod",
        operator.mod,
        array=np.mod,
        sql=f"({{0}} - {{1}} * FLOOR({_SQL_QUOTIENT}))",
        python="({} % {})",
    ),
    _define_integer_division(
        "rem",
        lambda a, b: a - b * _divide_truncating(a, b),
        array=np.fmod,
        sql=f"({{0}} - {{1}} * TRUNC({_SQL_QUOTIENT}))",
        python="(abs({0}) % abs({1}) * (1 if {0} >= 0 else -1))",
    ),
    Operator(  # SQLite has no gcd
        name="gcd",
        operand_types=(int, int),
        scalar=math.gcd,
        python="math.gcd(int({}), int({}))".format,
        prolog=partial(_format_call, "gcd"),
    ),
    *(
        Operator(
            name=name,
            operand_types=(float, float),
            scalar=_compute_power,
            sql="POWER({}, {})".format,
            python="({} ** {})".format,
            prolog="({} ** {})".format,  # Prolog's `^` rejects a negative power of an integer
            domain_guards=_iter_power_guards,
        )
        for name in ("**", "^")
    ),
    _define_bitwise("<<", 2, _shift_left),
    _define_bitwise(">>", 2, lambda value, bit_count: _shift_left(value, -bit_count)),
    _define_bitwise("/\\", 2, operator.and_),
    _define_bitwise("\\/", 2, operator.or_),
    _define_bitwise("xor", 2, operator.xor),
    _define_bitwise("\\", 1, operator.invert),
    _define_bitwise("msb", 1, _find_highest_bit),
    _define_extremum(min, np.minimum, "<="),
    _define_extremum(max, np.maximum, ">="),
    _define_unary("-", operator.neg, array=np.negative, sql="(- {})", python="(-{})"),
    _define_unary("+", operator.pos, array=np.positive, sql="({})", python="({})"),
    _define_unary("abs", abs, array=np.abs, sql="ABS({})", python="abs({})"),
    _define_unary(
        "sign",
        lambda value: (value > 0) - (value < 0),
        array=np.sign,
        sql="CAST(SIGN({}) AS FLOAT8)",  # DuckDB's SIGN has 8 bits, and would overflow in a sum
        python="(({0} > 0) - ({0} < 0))",
    ),
    _define_unary("floor", math.floor, array=np.floor, sql="FLOOR({})", python="math.floor({})"),
    _define_unary("ceiling", math.ceil, array=np.ceil, sql="CEILING({})", python="math.ceil({})"),
    _define_unary("truncate", math.trunc, array=np.trunc, sql="TRUNC({})", python="math.trunc({})"),
    # trunc(2x) - trunc(x) rounds halves away from zero, and is exact in floating point. The
    # targets' own `round` functions differ: Python's and PostgreSQL's round halves to even.
    *(
        _define_unary(
            name,
            _round_half_away,
            array=lambda values: np.trunc(2 * values) - np.trunc(values),
            sql="(TRUNC(2 * CAST({0} AS FLOAT8)) - TRUNC({0}))",
            python="(math.trunc(2 * {0}) - math.trunc({0}))",
        )
        for name in ("round", "integer")
    ),
    Operator(
        name="round",
        operand_types=(float, float),
        scalar=_round_decimal,
        array=_round_decimal_arrays,
        sql=partial(_format_rounding, _SQL_ROUNDING, "POWER(CAST(10 AS FLOAT8), {})"),
        python=partial(_format_rounding, _PYTHON_ROUNDING, "10 ** ({})"),
        prolog=partial(_format_rounding, _PROLOG_ROUNDING, "10 ** ({})"),
    ),
    _define_unary("float", float, array=np.positive, sql="CAST({} AS FLOAT8)", python="float({})"),
    _define_unary(
        "sqrt",
        math.sqrt,
        array=np.sqrt,
        sql="SQRT({})",
        python="math.sqrt({})",
        domain_guards=partial(_iter_last_operand_guards, ">="),
    ),
    # These have no array form, since numpy's may differ from `math` in the last bit.
    _define_unary(
        "log",
        math.log,
        sql="LN({})",
        python="math.log({})",
        domain_guards=partial(_iter_last_operand_guards, ">"),
    ),
    _define_unary("exp", math.exp, sql="EXP({})", python="math.exp({})"),
    _define_unary("sin", math.sin, sql="SIN({})", python="math.sin({})"),
    _define_unary("cos", math.cos, sql="COS({})", python="math.cos({})"),
    _define_unary("tan", math.tan, sql="TAN({})", python="math.tan({})"),
]
OPERATORS: dict[tuple[str, int], Operator] = {
    (definition.name, len(definition.operand_types)): definition for definition in _DEFINITIONS
}
"""Each operator, by name and arity."""


def find_operator(term: Term) -> Operator | None:
    """Return the operator that `term` calls, or None if `term` is not such a call."""
    return OPERATORS.get((term.name, len(term.args))) if isinstance(term, Struct) else None
