"""Built-in literals. Given the bound variables, each builds a `BuiltinMode` that runs on ids.

Both engines run the same modes, so a built-in is defined once.
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from symml.data.tokenizer import count_tokens
from symml.engine.arithmetic import (
    EvaluationError,
    Expression,
    Value,
    compare_values,
    compile_expression,
    evaluate_columns,
    evaluate_value,
    intern_array,
)
from symml.engine.dates import build_order_keys, rank_symbols, solve_epoch_seconds
from symml.engine.internal_names import EPOCH_SECONDS
from symml.engine.limits import TABLED_COST, check_limits
from symml.engine.storage.rowsets import BATCH_SIZE
from symml.engine.symbol_table import MISSING_CELL, Ids, SymbolTable
from symml.engine.term_columns import apply_type_test
from symml.logic.clauses import Literal, Predicate
from symml.logic.operators import COMPARISONS, CONSTANTS
from symml.logic.printer import show
from symml.logic.syntax.literals import format_symbol

type Arg = int | str
"""The id of a ground term, or the name of a variable."""
type NativeFunction = Callable[..., bool | Iterable[tuple[int, ...]]]
"""Takes the symbol table and input ids. Returns output tuples, or a bool if it has no outputs."""
type ColumnSolutions = tuple[np.ndarray, dict[str, Ids]]
"""The indices of the input rows that have a solution, and the ids of output variables."""


@dataclass(slots=True)
class BuiltinMode:
    """How a built-in runs for one pattern of bound arguments.

    `solve(*input_ids)` returns tuples of ids for `outputs`, or a bool if `outputs` is empty.
    `solve_columns(*columns)` is the vectorized form. It returns a mask, the single output column,
    or None to fall back to `solve`. `solve_batch(columns, live)` is the form for a built-in that
    both filters and binds. It may omit the outputs that are not in `live`.
    """

    inputs: Sequence[Arg]
    outputs: Sequence[str]
    solve: Callable[..., Any]
    solve_columns: Callable[..., np.ndarray | None] | None = None
    solve_batch: Callable[[Sequence[Ids], Set[str]], ColumnSolutions | None] | None = None


class Builtin:
    """A computed literal. If `may_raise`, it stays after the earlier literals that may guard it."""

    may_raise = False
    follows_condition = False  # it is in a branch of an if-then-else
    source: Literal | None = None

    def __init__(self, *args: Arg) -> None:
        self.args = args
        self.variables = frozenset(arg for arg in args if isinstance(arg, str))

    def is_ready(self, bound: Set[str]) -> bool:
        return self.variables <= bound

    def is_partial(self, bound: Set[str]) -> bool:
        """Return whether running now could miss solutions that more bound variables would find."""
        return False

    def build_mode(self, bound: Set[str], symbols: SymbolTable) -> BuiltinMode:
        raise NotImplementedError

    def build_filtered_mode(
        self, inputs: Sequence[Arg], bound: Set[str], solve: Callable[..., Any]
    ) -> BuiltinMode:
        """Wrap `solve`, which maps `inputs` to the other arguments, to filter on the bound ones."""
        result_args = (
            self.args[len(inputs) :] if inputs == self.args[: len(inputs)] else self.args[:1]
        )
        free_positions = [i for i, arg in enumerate(result_args) if not is_bound(arg, bound)]
        bound_positions = [i for i in range(len(result_args)) if i not in free_positions]
        outputs = [str(result_args[i]) for i in free_positions]
        input_count = len(inputs)
        if not bound_positions:
            return BuiltinMode(inputs, outputs, solve)

        def solve_filtered(*ids: int) -> list[tuple[int, ...]]:
            return [
                tuple([row[i] for i in free_positions])
                for row in solve(*ids[:input_count])
                if tuple([row[i] for i in bound_positions]) == ids[input_count:]
            ]

        return BuiltinMode(
            [*inputs, *(result_args[i] for i in bound_positions)], outputs, solve_filtered
        )


def is_bound(arg: Arg, bound: Set[str]) -> bool:
    return isinstance(arg, int) or arg in bound


class Equal(Builtin):
    """`A = B`, of two variables or ids."""

    def is_ready(self, bound: Set[str]) -> bool:
        return is_bound(self.args[0], bound) or is_bound(self.args[1], bound)

    def build_mode(self, bound: Set[str], symbols: SymbolTable) -> BuiltinMode:
        if self.variables <= bound:
            return BuiltinMode(self.args, (), operator.eq, operator.eq)
        bound_arg, free_arg = self.args if is_bound(self.args[0], bound) else self.args[::-1]
        return BuiltinMode([bound_arg], [str(free_arg)], lambda id_: ((id_,),), lambda ids: ids)


class Identical(Equal):
    """`A == B`, which binds nothing."""

    def is_ready(self, bound: Set[str]) -> bool:
        return self.variables <= bound


class Assignment(Equal):
    """`A = B`, which never binds the variable `A`."""

    def is_ready(self, bound: Set[str]) -> bool:
        return self.args[0] in bound


class NotEqual(Builtin):
    """`A != B`, of two variables or ids. On ground terms, `\\==` is the same."""

    def build_mode(self, bound: Set[str], symbols: SymbolTable) -> BuiltinMode:
        return BuiltinMode(self.args, (), operator.ne, operator.ne)


class InSet(Builtin):
    """The argument is one of a fixed set of ids or, if `is_negated`, none of them."""

    def __init__(self, arg: Arg, ids: Iterable[int], is_negated: bool) -> None:
        super().__init__(arg)
        self.ids = frozenset(ids)
        self.is_negated = is_negated

    def build_mode(self, bound: Set[str], symbols: SymbolTable) -> BuiltinMode:
        members, is_negated = self.ids, self.is_negated
        test_membership = (lambda id_: id_ not in members) if is_negated else members.__contains__
        return BuiltinMode(
            self.args,
            (),
            test_membership,
            lambda ids: np.isin(ids, list(members), invert=is_negated),
        )


class NotMissing(Builtin):
    """The argument is not a missing value or, if `is_recursive`, does not contain one."""

    def __init__(self, arg: Arg, is_recursive: bool) -> None:
        super().__init__(arg)
        self.is_recursive = is_recursive

    def build_mode(self, bound: Set[str], symbols: SymbolTable) -> BuiltinMode:
        missing_id = symbols.intern_compound(MISSING_CELL)
        incomplete_ids = symbols.incomplete_ids
        if not self.is_recursive:
            return BuiltinMode(
                self.args, (), lambda id_: id_ != missing_id, lambda ids: ids != missing_id
            )

        def test_column(ids: Ids) -> np.ndarray | None:
            return ids != missing_id if len(incomplete_ids) == 1 else None

        return BuiltinMode(self.args, (), lambda id_: id_ not in incomplete_ids, test_column)


class CompoundTerm(Builtin):
    """`Term = name(Parts...)`: destructures or constructs a compound term."""

    def __init__(self, term_variable: str, name: str, parts: Sequence[Arg]) -> None:
        super().__init__(term_variable, *parts)
        self.name = name

    def is_ready(self, bound: Set[str]) -> bool:
        return self.args[0] in bound or all(is_bound(part, bound) for part in self.args[1:])

    def build_mode(self, bound: Set[str], symbols: SymbolTable) -> BuiltinMode:
        name = self.name
        cell_length = len(self.args)
        values = symbols.values

        def split_term(term_id: int) -> Sequence[tuple[int, ...]]:
            cell = values[term_id]
            has_functor = type(cell) is tuple and cell[0] == name and len(cell) == cell_length
            return [cell[1:]] if has_functor else ()

        if self.args[0] in bound:
            return self.build_filtered_mode(self.args[:1], bound, split_term)
        term_variable = [str(self.args[0])]
        return BuiltinMode(
            self.args[1:],
            term_variable,
            lambda *parts: [(symbols.intern_compound((name, *parts)),)],
        )


def iter_expression_variables(*expressions: Expression) -> Iterator[str]:
    for expression in expressions:
        if isinstance(expression, str):
            yield expression
        elif isinstance(expression, tuple):
            yield from iter_expression_variables(*expression[1:])


class Evaluation(Builtin):
    """`Result is Expression`, where the result is a variable that the expression does not use."""

    may_raise = True

    def __init__(self, result: str, expression: Expression) -> None:
        self.inputs = tuple(dict.fromkeys(iter_expression_variables(expression)))
        super().__init__(*self.inputs, result)
        self.result = result
        self.expression = expression

    def is_ready(self, bound: Set[str]) -> bool:
        return all(name in bound for name in self.inputs)

    def build_mode(self, bound: Set[str], symbols: SymbolTable) -> BuiltinMode:
        if self.result in bound:
            return self._build_test_mode(symbols)
        evaluate = compile_expression(self.expression, self.inputs, symbols)
        intern_constant = symbols.intern_constant

        def solve_columns(*columns: Ids) -> Ids | None:
            values = self._evaluate_columns(columns, symbols)
            return None if values is None else intern_array(values, symbols)

        return BuiltinMode(
            self.inputs,
            [self.result],
            lambda *ids: ((intern_constant(evaluate(ids)),),),
            solve_columns,
        )

    def _build_test_mode(self, symbols: SymbolTable) -> BuiltinMode:
        evaluate = compile_expression(self.expression, self.inputs, symbols)
        values = symbols.values

        def solve_columns(*columns: Ids) -> np.ndarray | None:
            values = self._evaluate_columns(columns[:-1], symbols)
            if values is not None and values.dtype.kind == "M":
                return intern_array(values, symbols) == columns[-1]
            return None if values is None else values == symbols.to_floats(columns[-1])

        return BuiltinMode(
            self.args, (), lambda *ids: evaluate(ids) == values[ids[-1]], solve_columns
        )

    def _evaluate_columns(self, columns: Sequence[Ids], symbols: SymbolTable) -> np.ndarray | None:
        if not self.inputs:
            return None
        columns_by_name = dict(zip(self.inputs, columns, strict=True))
        return evaluate_columns(self.expression, columns_by_name, symbols)


_NUMERIC_TYPE_PAIRS = {(int, int), (int, float), (float, int), (float, float)}


class OrderComparison(Builtin):
    """Orders two numbers or expressions by value, ISO dates by time, or other symbols as text."""

    may_raise = True

    def __init__(self, op: str, left: Expression, right: Expression) -> None:
        self.inputs = tuple(dict.fromkeys(iter_expression_variables(left, right)))
        super().__init__(*self.inputs)
        self.compare = COMPARISONS[op]
        self.operands = (left, right)

    def build_mode(self, bound: Set[str], symbols: SymbolTable) -> BuiltinMode:
        args = [operand for operand in self.operands if not isinstance(operand, tuple)]
        if len(args) == 2:
            return self._build_term_mode(args, symbols)
        a, b = (compile_expression(operand, self.inputs, symbols) for operand in self.operands)
        return BuiltinMode(
            self.inputs,
            (),
            lambda *ids: compare_values(self.compare, a(ids), b(ids)),
            lambda *columns: self._compare_arrays(self.inputs, columns, symbols),
        )

    def _compare_arrays(
        self, args: Sequence[Arg], columns: Sequence[Ids], symbols: SymbolTable
    ) -> np.ndarray | None:
        """Return a mask, or None unless both operands are exact numbers or both are dates."""
        columns_by_name = dict(zip(map(str, args), columns, strict=True))
        a, b = (evaluate_columns(operand, columns_by_name, symbols) for operand in self.operands)
        if a is None or b is None or not self.inputs:
            return None
        return self.compare(a, b) if (a.dtype.kind == "M") == (b.dtype.kind == "M") else None

    def _build_term_mode(self, args: Sequence[Arg], symbols: SymbolTable) -> BuiltinMode:
        """Return the mode for two operands that are not expressions, and so may be symbols."""
        compare = self.compare
        values = symbols.values
        order_keys = symbols.order_keys

        def compare_terms(left: int, right: int) -> bool:
            if (
                left in order_keys
                and right in order_keys
                and (left_key := order_keys[left])[0] == (right_key := order_keys[right])[0]
            ):
                return compare(left_key[1], right_key[1])
            a, b = values[left], values[right]
            if (type(a), type(b)) in _NUMERIC_TYPE_PAIRS:
                return compare(a, b)
            if type(a) is str and type(b) is str:
                return compare(*build_order_keys(left, right, symbols))
            operands = map(evaluate_operand, self.operands, (left, right), strict=True)
            return compare_values(compare, *operands)

        def evaluate_operand(operand: Expression, id_: int) -> Value:
            """Return the operand's value. A named constant (`pi`) counts if written in the rule."""
            is_named_constant = operand == id_ and values[id_] in CONSTANTS
            return CONSTANTS[values[id_]] if is_named_constant else evaluate_value(id_, symbols)

        def compare_term_columns(*columns: Ids) -> np.ndarray | None:
            if (mask := self._compare_arrays(args, columns, symbols)) is not None:
                return mask
            ranks = rank_symbols(columns, symbols)
            return None if ranks is None else compare(*ranks)

        return BuiltinMode(args, (), compare_terms, compare_term_columns)


def get_integer(id_: int, symbols: SymbolTable) -> int:
    """Return the integer with id `id_`, or raise EvaluationError. Expressions are not evaluated."""
    if type(value := symbols.values[id_]) is not int:
        fix = "compute it first with `is`, or test it with `integer(X)`"
        raise EvaluationError(f"{show(symbols.decode_term(id_))} is not an integer", fix)
    return value


def build_list_error(tail: int | tuple, symbols: SymbolTable) -> EvaluationError:
    """Return the error for a term, or the tail of one, that should have been a list."""
    text = (
        show(symbols.decode_term(tail))
        if isinstance(tail, int)
        else f"{format_symbol(tail[0])}(...)"
    )
    return EvaluationError(
        f"{text} is not a list", "correct the value, or test it first with `is_list(X)`"
    )


def _get_upper_bound(id_: int, symbols: SymbolTable) -> float:
    return math.inf if symbols.values[id_] in ("inf", "infinite") else get_integer(id_, symbols)


def _solve_between(symbols: SymbolTable, first: int, last: int) -> Iterable[tuple[int]]:
    low = get_integer(first, symbols)
    high = _get_upper_bound(last, symbols)
    max_count = symbols.budget.limits.facts // TABLED_COST
    if high >= low + max_count:
        raise EvaluationError(
            f"between/3 may give at most {max_count:,} numbers", "raise the `facts` limit"
        )
    numbers = range(low, int(high) + 1)
    rows: list[tuple[int]] = []
    chunk_size = 4 * BATCH_SIZE
    for start in range(0, len(numbers), chunk_size):
        check_limits()
        rows += zip(symbols.intern_terms(numbers[start : start + chunk_size]).tolist())
    return rows


def _solve_word_count(symbols: SymbolTable, text: int, word: int) -> list[tuple[int]]:
    value = symbols.values[text]
    counts = count_tokens("" if type(value) is tuple else str(value))
    return [(symbols.intern_constant(counts[symbols.values[word]]),)]


def _wrap_list_function(
    function: Callable[[SymbolTable, list[int]], Iterable[int]],
) -> NativeFunction:
    def solve(symbols: SymbolTable, id_: int) -> list[tuple[int]]:
        items, tail = symbols.split_list(id_)
        if tail != symbols.nil:
            raise build_list_error(tail, symbols)
        return list(zip(function(symbols, items)))

    return solve


def _build_type_test(*value_types: type) -> Callable[[SymbolTable, int], bool]:
    return lambda symbols, id_: type(symbols.values[id_]) in value_types


NATIVE_PREDICATES: dict[Predicate, tuple[int, NativeFunction]] = {
    ("true", 0): (0, lambda symbols: True),
    ("fail", 0): (0, lambda symbols: False),
    ("false", 0): (0, lambda symbols: False),
    ("number", 1): (1, _build_type_test(int, float)),
    ("integer", 1): (1, _build_type_test(int)),
    ("float", 1): (1, _build_type_test(float)),
    ("atom", 1): (1, _build_type_test(str)),
    ("atomic", 1): (
        1,
        lambda symbols, id_: type(symbols.values[id_]) is not tuple or id_ == symbols.nil,
    ),
    ("compound", 1): (
        1,
        lambda symbols, id_: type(symbols.values[id_]) is tuple and id_ != symbols.nil,
    ),
    ("is_list", 1): (1, lambda symbols, id_: symbols.get_list_items(id_) is not None),
    ("dif", 2): (2, lambda symbols, a, b: a != b),
    ("between", 3): (2, _solve_between),
    (EPOCH_SECONDS, 2): (1, solve_epoch_seconds),
    ("word_count", 3): (2, _solve_word_count),
    ("msort", 2): (
        1,
        _wrap_list_function(
            lambda symbols, items: [symbols.intern_list(sorted(items, key=symbols.build_sort_key))]
        ),
    ),
    ("sort", 2): (
        1,
        _wrap_list_function(
            lambda symbols, items: [
                symbols.intern_list(sorted(set(items), key=symbols.build_sort_key))
            ]
        ),
    ),
    ("member", 2): (-1, lambda symbols, id_: list(zip(dict.fromkeys(symbols.split_list(id_)[0])))),
    ("length", 2): (
        1,
        _wrap_list_function(lambda symbols, items: [symbols.intern_constant(len(items))]),
    ),
}
"""Each predicate's number of leading input arguments (trailing, if negative) and its function."""


class NativeCall(Builtin):
    """A call to a predicate written in Python. Partial lists use the library's clauses instead."""

    def __init__(self, predicate: Predicate, args: Sequence[Arg]) -> None:
        super().__init__(*args)
        self.predicate = predicate
        input_count, self.function = NATIVE_PREDICATES[predicate]
        self.inputs = self.args[input_count:] if input_count < 0 else self.args[:input_count]
        self.may_raise = predicate[0] in ("between", "length", "sort", "msort", EPOCH_SECONDS)

    def is_ready(self, bound: Set[str]) -> bool:
        return all(is_bound(arg, bound) for arg in self.inputs)

    def build_mode(self, bound: Set[str], symbols: SymbolTable) -> BuiltinMode:
        def is_in_range(*ids: int) -> bool:
            low = get_integer(ids[0], symbols)
            high = _get_upper_bound(ids[1], symbols)
            return type(value := symbols.values[ids[2]]) is int and low <= value <= high

        if self.predicate == ("between", 3) and self.variables <= bound:
            return BuiltinMode(self.args, (), is_in_range)
        solve = partial(self.function, symbols)
        if self.predicate[1] == 1:  # every unary predicate is a type test
            return BuiltinMode(
                self.args, (), solve, partial(apply_type_test, solve, symbols=symbols)
            )
        return self.build_filtered_mode(self.inputs, bound, solve)
