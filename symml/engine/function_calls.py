"""Calls to the predicates of `logic.functions`, one binding at a time and on columns."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from datetime import datetime
from itertools import batched, starmap
from typing import Any

import numpy as np
lazy import polars as pl

from symml.engine.arithmetic import EvaluationError, intern_array, is_exact_array
from symml.engine.builtins import Arg, Builtin, BuiltinMode, ColumnSolutions, is_bound
from symml.engine.limits import CHUNK_SIZE, TABLED_COST, check_limits
from symml.engine.storage.factorization import factorize_array
from symml.engine.storage.number_column import NUMERIC_TYPES
from symml.engine.storage.rowsets import RowSet
from symml.engine.symbol_table import Ids, SymbolTable
from symml.engine.term_columns import decode_terms
from symml.logic.functions.dates import to_date
from symml.logic.functions.modes import (
    Converter,
    Formula,
    Function,
    Mode,
    OperandError,
    fold_formula,
    to_integer,
    to_natural,
)
from symml.logic.functions.text import match_symbol, require_symbol, to_text
from symml.logic.operators import Operator
from symml.logic.schema import format_category
from symml.logic.terms import Term, Var

type Column = Any
"""A numpy array or a polars series. One of length 1 holds the value of every row."""
type ScalarFormula = Callable[[Sequence[Any]], Any]

MIN_VECTORIZED_ROWS = 1000
"""A smaller batch runs row by row, so that a small query does not import polars."""
MIN_ROWS_PER_ID = 4
"""A column whose ids are this dense is deduplicated first."""
MAX_UNCHECKED_TEXT_LENGTH = 1000
MAX_BATCH_BYTES = 1 << 26
"""A batch of more text runs row by row, where each result is checked against the limits."""


class _ScalarFormRequired(Exception):
    """Some row of a batch needs the scalar form, for its value or for its error."""


class FunctionCall(Builtin):
    """A call to `function`. No variable repeats among `args`. A missing input makes it fail."""

    may_raise = True

    def __init__(self, function: Function, args: Sequence[Arg]) -> None:
        super().__init__(*args)
        self.function = function

    def select_mode(self, bound: Set[str]) -> Mode | None:
        return self.function.select_mode([is_bound(arg, bound) for arg in self.args])

    def is_ready(self, bound: Set[str]) -> bool:
        return self.select_mode(bound) is not None

    def is_partial(self, bound: Set[str]) -> bool:
        return (mode := self.select_mode(bound)) is not None and mode.is_partial

    def build_mode(self, bound: Set[str], symbols: SymbolTable) -> BuiltinMode:
        mode = self.select_mode(bound)
        assert mode is not None
        args = dict(zip(self.function.parameters, self.args, strict=True))
        call = _BoundCall(mode, args, bound, symbols)
        inputs = [args[parameter] for parameter in (*mode.inputs, *call.checked)]
        outputs = [str(args[parameter]) for parameter in call.outputs]
        return BuiltinMode(inputs, outputs, call.solve_row, solve_batch=call.solve_batch)


class _BoundCall:
    """One mode of a call. Its results are `checked` if their arguments are bound, or `outputs`."""

    def __init__(
        self, mode: Mode, args: Mapping[Var, Arg], bound: Set[str], symbols: SymbolTable
    ) -> None:
        self.mode = mode
        self.args = args
        self.symbols = symbols
        results = [parameter for parameter in args if parameter not in mode.inputs]
        self.checked = [parameter for parameter in results if is_bound(args[parameter], bound)]
        self.outputs = [parameter for parameter in results if parameter not in self.checked]
        self._checked_indices = list(map(results.index, self.checked))
        self._output_indices = list(map(results.index, self.outputs))
        self._conditions = list(map(self._compile_formula, mode.conditions))
        self._results = [
            self._compile_formula(mode.results[parameter]) for parameter in results if mode.results
        ]

    def _compile_formula(self, formula: Formula) -> ScalarFormula:
        inputs = list(self.mode.inputs)

        def compile_leaf(leaf: Var | int | str) -> ScalarFormula:
            if not isinstance(leaf, Var):
                return lambda values: leaf
            index = inputs.index(leaf)
            return lambda values: values[index]

        def compile_call(operator: Operator[Any], operands: list[ScalarFormula]) -> ScalarFormula:
            return lambda values: operator.scalar(*[operand(values) for operand in operands])

        return fold_formula(formula, compile_leaf, compile_call)

    def solve_row(self, *ids: int) -> list[tuple[int, ...]]:
        """Return the ids of `outputs` in each solution, given those of the inputs and `checked`."""
        input_ids, expected_ids = ids[: len(self.mode.inputs)], list(ids[len(self.mode.inputs) :])
        if not self.symbols.incomplete_ids.isdisjoint(input_ids):
            return []
        try:
            values = [
                convert(self.symbols.decode_term(id_))
                for convert, id_ in zip(self.mode.inputs.values(), input_ids, strict=True)
            ]
            return [
                tuple([self._intern_value(row[index]) for index in self._output_indices])
                for row in self._compute_rows(values)
                if [self._intern_value(row[i]) for i in self._checked_indices] == expected_ids
            ]
        except OperandError as error:
            raise EvaluationError(*error.args) from None

    def _compute_rows(self, values: list[Any]) -> Iterable[Sequence[Term | datetime]]:
        if None in values or not all(condition(values) for condition in self._conditions):
            return ()
        if self.mode.generate:
            return self._iter_with_limits(self.mode.generate(*values))
        return [[result(values) for result in self._results]]

    def _iter_with_limits[T](self, rows: Iterable[T]) -> Iterator[T]:
        for chunk in batched(rows, CHUNK_SIZE, strict=False):
            yield from chunk
            if len(chunk) == CHUNK_SIZE:
                self.symbols.budget.fact_count += TABLED_COST * CHUNK_SIZE
                check_limits()

    def _intern_value(self, value: Term | datetime) -> int:
        if isinstance(value, datetime):
            value = format_category(value)
        if isinstance(value, str) and len(value) > MAX_UNCHECKED_TEXT_LENGTH:
            check_limits()
        return self.symbols.intern_term(value)

    def solve_batch(self, columns: Sequence[Ids], live: Set[str]) -> ColumnSolutions | None:
        """Return the solutions for columns of the inputs and `checked`, or None to run by row."""
        required = [*self.checked, *(name for name in self.outputs if self.args[name] in live)]
        is_generated = self.mode.generate and (required or not self.mode.conditions)
        if not columns or len(columns[0]) < MIN_VECTORIZED_ROWS:
            return None
        if is_generated:
            is_supported = self.mode.is_deterministic and not self.checked
            return self._generate_columns(columns) if is_supported else None
        spans = [int(ids.max() - ids.min()) for ids in columns]
        try:
            if np.count_nonzero(spans) == 1 and MIN_ROWS_PER_ID * max(spans) < len(columns[0]):
                return self._solve_distinct_rows(columns, spans.index(max(spans)), required)
            return self._solve_columns(columns, required)
        except _ScalarFormRequired, OperandError, UnicodeEncodeError:  # polars rejects surrogates
            return None

    def _generate_columns(self, columns: Sequence[Ids]) -> ColumnSolutions:
        """Call a deterministic mode once for each distinct row, and intern the results in bulk."""
        symbols, generate = self.symbols, self.mode.generate
        assert generate is not None
        distinct_rows = RowSet(len(columns))
        indices = distinct_rows.index_rows(columns, len(columns[0]))
        inputs = distinct_rows.get_columns()
        is_complete = ~np.isin(inputs, list(symbols.incomplete_ids)).any(axis=0)
        arguments = [
            map(convert, decode_terms(ids[is_complete], symbols))
            for convert, ids in zip(self.mode.inputs.values(), inputs, strict=True)
        ]
        solutions: list[list[tuple[Term, ...]]] = []
        try:
            for chunk in batched(zip(*arguments, strict=True), CHUNK_SIZE, strict=False):
                solutions += map(list, starmap(generate, chunk))
                check_limits()
        except OperandError as error:
            raise EvaluationError(*error.args) from None
        ids = np.full(distinct_rows.size, -1, np.int32)
        solved_rows = is_complete.nonzero()[0].compress(list(map(bool, solutions)))
        ids[solved_rows] = self._intern_values([rows[0][0] for rows in solutions if rows])
        results = ids.take(indices)
        rows = (results >= 0).nonzero()[0]
        return rows, {str(self.args[self.outputs[0]]): results.take(rows)}

    def _intern_values(self, values: list[Any]) -> Ids:
        if set(map(type, values)) <= NUMERIC_TYPES:
            with suppress(OverflowError):
                if is_exact_array(numbers := np.array(values, float)):
                    return self.symbols.intern_numbers(numbers)
        return np.fromiter(map(self._intern_value, values), np.int32, len(values))

    def _solve_distinct_rows(
        self, columns: Sequence[Ids], varying_index: int, required: Sequence[Var]
    ) -> ColumnSolutions:
        """Solve once for each distinct id of the only column that is not constant."""
        distinct_ids, indices = factorize_array(columns[varying_index])
        distinct_columns = [ids[: len(distinct_ids)] for ids in columns]
        distinct_columns[varying_index] = distinct_ids
        solved_rows, outputs = self._solve_columns(distinct_columns, required)
        solution_indices = np.full(len(distinct_ids), -1)
        solution_indices[solved_rows] = np.arange(len(solved_rows))
        selected = solution_indices.take(indices)
        rows = (selected >= 0).nonzero()[0]
        return rows, {name: ids.take(selected.take(rows)) for name, ids in outputs.items()}

    def _solve_columns(self, columns: Sequence[Ids], required: Sequence[Var]) -> ColumnSolutions:
        rows, values = self._filter_inputs(columns)
        if not len(rows):
            return rows, {}
        results = {name: self._compute_ids(name, values, len(rows)) for name in required}
        if self.checked:
            pairs = zip(self.checked, columns[len(self.mode.inputs) :], strict=True)
            mask = np.logical_and.reduce([results.pop(name) == ids[rows] for name, ids in pairs])
            rows, results = rows[mask], {name: ids[mask] for name, ids in results.items()}
        return rows, {str(self.args[name]): ids for name, ids in results.items()}

    def _filter_inputs(self, columns: Sequence[Ids]) -> tuple[np.ndarray, dict[Var, Column]]:
        """Return the indices of the rows that satisfy the conditions, and their input values."""
        if all((ids == ids[0]).all() for ids in columns[: len(self.mode.inputs)]):
            raise _ScalarFormRequired  # there is only one distinct row
        values = {
            name: _read_column(convert, ids, self.symbols)
            for (name, convert), ids in zip(self.mode.inputs.items(), columns, strict=False)
        }
        if _count_text_bytes(values.values(), len(columns[0])) > MAX_BATCH_BYTES:
            raise _ScalarFormRequired
        rows: np.ndarray = np.arange(len(columns[0]))
        for condition in self.mode.conditions:
            mask = np.broadcast_to(_evaluate_formula(condition, values), len(rows))
            if len(indices := mask.nonzero()[0]) < len(rows):
                rows = rows.take(indices)
                values = {name: _take_rows(column, indices) for name, column in values.items()}
            if not len(rows):
                break
        return rows, values

    def _compute_ids(self, parameter: Var, values: Mapping[Var, Column], row_count: int) -> Ids:
        column = _evaluate_formula(self.mode.results[parameter], values)
        if not isinstance(column, np.ndarray | np.generic):
            return np.broadcast_to(self.symbols.intern_texts(column), row_count)
        if not is_exact_array(column := np.atleast_1d(column)):
            raise _ScalarFormRequired
        return np.broadcast_to(intern_array(column, self.symbols), row_count)


def _count_text_bytes(columns: Iterable[Column], row_count: int) -> float:
    """Return the size of the text in `columns`, with a constant counted in each of the rows."""
    texts = [column for column in columns if not isinstance(column, np.ndarray)]
    return sum(column.estimated_size() * row_count / len(column) for column in texts)


def _take_rows(column: Column, indices: np.ndarray) -> Column:
    return column if len(column) == 1 else column[indices]


def _evaluate_formula(formula: Formula, values: Mapping[Var, Column]) -> Column:
    def apply_operator(operator: Operator[Any], operands: list[Column]) -> Column:
        if operator.array is None:
            raise _ScalarFormRequired
        return operator.array(*operands)

    return fold_formula(
        formula, lambda leaf: values[leaf] if isinstance(leaf, Var) else leaf, apply_operator
    )


def _read_column(convert: Converter, ids: Ids, symbols: SymbolTable) -> Column:
    """Return the values that `convert` gives for `ids`: just one if all ids are equal."""
    if (ids == ids[0]).all():
        ids = ids[:1]
    column: Column
    if convert is to_date:
        column = symbols.dates.to_dates(ids)
    elif convert in (to_integer, to_natural):
        numbers = symbols.to_floats(ids)
        is_valid = (numbers == np.floor(numbers)) & ((numbers >= 0) | (convert is to_integer))
        column = numbers if is_valid.all() else None
    else:
        column = _read_texts(convert, ids, symbols)
    if column is None:
        raise _ScalarFormRequired
    return column


def _read_texts(convert: Converter, ids: Ids, symbols: SymbolTable) -> pl.Series | None:
    keeps_symbols = convert in (to_text, require_symbol, match_symbol)
    texts = symbols.texts.to_texts(ids) if keeps_symbols and len(ids) > 1 else None
    if texts is None and convert is to_text:
        numbers = symbols.to_floats(ids)
        if (numbers == np.floor(numbers)).all():
            texts = pl.Series(numbers.astype(np.int64)).cast(pl.String)
    if texts is None:
        distinct_ids, indices = factorize_array(ids)
        values = [convert(symbols.decode_term(id_)) for id_ in distinct_ids.tolist()]
        texts = pl.Series(values, dtype=pl.String)
        texts = texts.gather(indices) if len(ids) > 1 else texts
    return None if texts.has_nulls() else texts
