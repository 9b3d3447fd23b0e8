"""Calls to the predicates on text and dates, as SQL.

A date operand is ISO text, or a value that casts to it. A computed date is seconds since 1970.
"""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

from symml.logic.clauses import Atom
from symml.logic.functions.dates import to_date
from symml.logic.functions.modes import Converter, Formula, OperandError, fold_formula
from symml.logic.functions.registry import resolve_function
from symml.logic.functions.text import match_symbol, require_symbol, to_text
from symml.logic.operators import Operator
from symml.logic.schema import SECONDS_PER_DAY
from symml.logic.terms import Struct, Term, Var, iter_variables
from symml.review.exports import sql_dates
from symml.review.exports.code_generator import CodeBranch, CodeGenerator
from symml.review.exports.value_types import ValueType

TEXT_CONVERTERS = to_text, match_symbol, require_symbol
TEXT_OPERATORS = "substring", "concatenate"


def _extract_field(start: int, length: int) -> Callable[[str], str]:
    return lambda date: f"CAST(SUBSTR(CAST({date} AS TEXT), {start}, {length}) AS FLOAT8)"


_extract_year = _extract_field(1, 4)
_extract_month = _extract_field(6, 2)
_extract_day = _extract_field(9, 2)


def _count_years(start: str, end: str) -> str:
    first, last = (
        f"CAST(REPLACE(SUBSTR(CAST({date} AS TEXT), 1, 10), '-', '') AS FLOAT8)"
        for date in (start, end)
    )
    return f"TRUNC(({last} - {first}) / 10000)"


def _count_days(year: str, month: str) -> str:
    """Return the days from 1970 to the day before `month` starts. It may be beyond 1 to 12."""
    years_forward = f"FLOOR((CAST({month} AS FLOAT8) - 3) / 12)"  # such years start in March
    shifted_year = f"({year} + {years_forward})"
    return (
        f"(FLOOR({shifted_year} * 365.25) - FLOOR({shifted_year} / 100) "
        f"+ FLOOR({shifted_year} / 400) "
        f"+ FLOOR((153 * ({month} - 12 * {years_forward} - 3) + 2) / 5) "
        f"- {sql_dates.EPOCH_DAY_NUMBER})"
    )


def _count_month_days(year: str, month: str) -> str:
    return f"({_count_days(year, f'{month} + 1')} - {_count_days(year, month)})"


def _add_months(format_seconds: Callable[[str], str], date: str, month_count: str) -> str:
    year, month, day = _extract_year(date), _extract_month(date), _extract_day(date)
    later_month = f"{month} + {month_count}"
    last_day = _count_month_days(year, later_month)
    day_count = (
        f"{_count_days(year, later_month)} - {_count_days(year, month)} "
        f"+ CASE WHEN {day} > {last_day} THEN {last_day} - {day} ELSE 0 END"
    )
    return f"({format_seconds(date)} + ({day_count}) * {SECONDS_PER_DAY})"


def _is_date(year: str, month: str, day: str) -> str:
    return (
        f"{year} BETWEEN 1 AND 9999 AND {month} BETWEEN 1 AND 12 "
        f"AND {day} BETWEEN 1 AND {_count_month_days(year, month)}"
    )


def _build_date(year: str, month: str, day: str) -> str:
    return f"(({_count_days(year, month)} + {day}) * {SECONDS_PER_DAY})"


DATE_FORMATTERS: dict[str, Callable[..., str]] = {
    "year": _extract_year,
    "month": _extract_month,
    "day": _extract_day,
    "years_between": _count_years,
    "is_date": _is_date,
    "date": _build_date,
}


class FunctionTranslator:
    """Adds the conditions and the results of one `atom` to a branch."""

    def __init__(self, generator: CodeGenerator, atom: Atom, branch: CodeBranch) -> None:
        self.generator = generator
        self.atom = atom
        self.branch = branch
        self.inputs: dict[Var, str] = {}

    def add_call(self) -> None:
        function, terms = resolve_function(self.atom)
        args = dict(zip(function.parameters, terms, strict=True))
        is_bound = [self.branch.values.keys() >= set(iter_variables(term)) for term in terms]
        mode = function.select_mode(is_bound)
        assert mode is not None
        results = [
            name
            for name, term in args.items()
            if name not in mode.inputs and not (isinstance(term, Var) and term.is_anonymous)
        ]
        if mode.generate and (results or not mode.conditions):
            raise self._build_error()
        self.inputs = {
            name: self._format_input(args[name], item) for name, item in mode.inputs.items()
        }
        for condition in mode.conditions:
            self.branch.add_condition(self._format_formula(condition))
        for name in results:
            self.generator.match_term(
                args[name], self._format_formula(mode.results[name]), self.branch
            )

    def _build_error(self, detail: str = "") -> Exception:
        return self.generator.build_unsupported_error(f"`{self.atom}`{detail}", self.atom.span)

    def _format_input(self, term: Term, convert: Converter) -> str:
        if not isinstance(term, Var | Struct):
            try:
                value = convert(term)
            except OperandError as error:
                raise self._build_error(f": {error.args[0]}") from None
            if value is not None:
                return self.generator.format_constant(
                    term if isinstance(value, datetime) else value
                )
        text = self.generator.format_term(term, self.branch)
        value_type = self.generator.value_types.get(text)
        if value_type is ValueType.SECONDS:
            raise self._build_error(" on a computed date")
        if convert in (*TEXT_CONVERTERS, to_date) and value_type is ValueType.NUMBER:
            raise self._build_error(" on a number")
        return f"CAST({text} AS TEXT)" if convert in TEXT_CONVERTERS else text

    def _format_formula(self, formula: Formula) -> str:
        return fold_formula(
            formula,
            lambda leaf: self.inputs[leaf] if isinstance(leaf, Var) else str(leaf),
            self._format_call,
        )

    def _format_call(self, operator: Operator[Any], operands: list[str]) -> str:
        add_months = partial(_add_months, self.generator.format_seconds)
        formatters: dict[str, Callable[..., str]] = {**DATE_FORMATTERS, "add_months": add_months}
        if (formatter := operator.sql or formatters.get(operator.name)) is None:
            raise self._build_error()
        text = formatter(*operands)
        if operator.name not in TEXT_OPERATORS:
            is_date = operator.name in ("add_months", "date")
            self.generator.value_types[text] = ValueType.SECONDS if is_date else ValueType.NUMBER
        return text
