"""Checking facts, and the constants in rules, against `declare` statements."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from symml.engine.storage.factorization import factorize_array
from symml.engine.storage.table_constants import (
    ConstantPart,
    TextSeries,
    get_parts,
    to_index_array,
)
from symml.errors import MAX_ERRORS_SHOWN, DataError, LanguageError, Span, suggest_name
from symml.logic.blocks.integrity import format_type
from symml.logic.clauses import Atom, Clause, Predicate
from symml.logic.dependency_graph import iter_calls
from symml.logic.facts import find_fact_spans
from symml.logic.functions.dates import parse_iso_date
from symml.logic.integrity import Constraint, Declaration, TestCase, TypedArgument
from symml.logic.printer import show
from symml.logic.probabilistic_clauses import ProbabilisticClause
from symml.logic.program import FactFile, Facts, FactTable, Include, Observation, Program, Statement
from symml.logic.syntax.source_text import raise_errors
from symml.logic.syntax.term_printer import format_indicator
from symml.logic.terms import MISSING, NIL, Struct, Term, Var, split_list

MAX_CACHED_TYPES = 256


class ValueType(NamedTuple):
    """A named type: its description in messages, its membership test, and how to write a value."""

    description: str
    contains: Callable[[Term], bool]
    fix: str


def _is_list(term: Term) -> bool:
    tail = split_list(term)[1]
    return tail == NIL or isinstance(tail, Var)


VALUE_TYPES = {
    "symbol": ValueType("a symbol", lambda term: isinstance(term, str), "put it in single quotes"),
    "number": ValueType(
        "a number", lambda term: isinstance(term, int | float), "write it like 1234.5, unquoted"
    ),
    "integer": ValueType(
        "an integer",
        lambda term: isinstance(term, int | float) and term % 1 == 0,
        "write a whole number, unquoted",
    ),
    "date": ValueType(
        "a date",
        lambda term: isinstance(term, str) and parse_iso_date(term) is not None,
        "write a day of the calendar like '2024-03-31', with the quotes",
    ),
    "list": ValueType("a list", _is_list, "write it like [a, b]"),
    "any": ValueType("any term", lambda term: True, ""),
}


class TypeMismatch(NamedTuple):
    """The message for a value of the wrong type."""

    cause: str
    fix: str


@lru_cache(MAX_CACHED_TYPES)
def get_value_type(argument: TypedArgument) -> ValueType:
    if isinstance(argument.value_type, str):
        return VALUE_TYPES[argument.value_type]
    contains = frozenset(argument.value_type).__contains__
    fix = "use one of those, or add it to the declaration"
    return ValueType(f"one of {format_type(argument)}", contains, fix)


def find_atom_mismatch(declaration: Declaration, atom: Atom) -> TypeMismatch | None:
    """Describe the first argument of the wrong type. Variables and `missing()` have every type."""
    for argument, term in zip(declaration.arguments, atom.args, strict=True):
        value_type = get_value_type(argument)
        if isinstance(term, Var) or term == MISSING or value_type.contains(term):
            continue
        allowed = () if isinstance(argument.value_type, str) else map(show, argument.value_type)
        fix = ("" if isinstance(term, Struct) else suggest_name(show(term), allowed)) or (
            value_type.fix
        )
        subject = f"the {argument.name} of {format_indicator(declaration.predicate)}"
        return TypeMismatch(f"{subject} must be {value_type.description}, not {show(term)}", fix)
    return None


def iter_table_mismatches(
    declaration: Declaration, table: FactTable
) -> Iterator[tuple[int, Atom, TypeMismatch]]:
    """Yield (row index, fact, mismatch) for each invalid row. A distinct value is tested once."""
    is_invalid = np.zeros(table.size, bool)
    constants = table.constants
    for argument, column in zip(declaration.arguments, table.columns, strict=True):
        codes = to_index_array(column)
        is_used = np.zeros(len(constants), bool)
        is_used[codes] = True
        is_invalid_code = np.zeros(len(constants), bool)
        start = 0
        for part in get_parts(constants):
            indices = is_used[start : start + len(part)].nonzero()[0]
            is_invalid_code[start + _select_invalid_indices(argument, part, indices)] = True
            start += len(part)
        is_invalid |= is_invalid_code.take(codes)
    for row_index in np.flatnonzero(is_invalid).tolist():
        atom = Atom(declaration.name, tuple(constants[col[row_index]] for col in table.columns))
        if mismatch := find_atom_mismatch(declaration, atom):
            yield row_index, atom, mismatch


def _select_invalid_indices(
    argument: TypedArgument, part: ConstantPart, indices: np.ndarray
) -> np.ndarray:
    """Return those of `indices` at which `part` has a value that is not of `argument`'s type."""
    is_numeric = isinstance(part, range | np.ndarray)
    if (
        not len(indices)
        or argument.value_type == "any"
        or (argument.value_type == "number" and is_numeric)
        or (argument.value_type == "symbol" and isinstance(part, TextSeries))
    ):
        return indices[:0]
    if argument.value_type == "integer" and is_numeric:
        return indices[part[indices] % 1 != 0] if isinstance(part, np.ndarray) else indices[:0]
    if isinstance(part, np.ndarray):
        numbers, value_indices = factorize_array(part.take(indices))
        values = numbers.tolist()
    else:
        terms = list(part) if isinstance(part, TextSeries) else part
        values = list(map(terms.__getitem__, indices.tolist()))
        value_indices = np.arange(len(values))
    contains = get_value_type(argument).contains
    is_invalid = np.array([not contains(value) and value != MISSING for value in values])
    return indices[is_invalid.take(value_indices)]


class DeclaredTypes:
    """The declarations of a program, by predicate. It is falsy if there are none."""

    def __init__(self, declarations: Iterable[Declaration] = ()) -> None:
        self.declarations: dict[Predicate, Declaration] = {}
        for declaration in declarations:
            first = self.declarations.setdefault(declaration.predicate, declaration)
            if first != declaration:
                cause = f"{format_indicator(first.predicate)} has another declaration"
                location = f" at {first.span}" if first.span else ""
                raise LanguageError(cause + location, declaration.span, "remove one of them")
        self._declarations_by_name = {name: item for (name, _), item in self.declarations.items()}

    def __bool__(self) -> bool:
        return bool(self.declarations)

    def check_program(self, program: Program) -> None:
        """Raise for the facts and constants of the wrong type. Fact files are not read here."""
        if self:
            errors = (*self._iter_errors(statement) for statement in program.find(object))
            raise_errors(list(islice(errors, MAX_ERRORS_SHOWN)))

    def annotate_fact_files(self, program: Program) -> Program:
        """Return `program` with each fact file's `declarations` set, so that reading checks it."""
        if not any(file.declarations != self._find_all(file) for file in program.find(FactFile)):
            return program
        return replace(program, statements=tuple(map(self._annotate_statement, program.statements)))

    def _find_all(self, file: FactFile) -> tuple[Declaration, ...]:
        return tuple(item for item in self.declarations.values() if item.name == file.name)

    def _annotate_statement(self, statement: Statement) -> Statement:
        if isinstance(statement, FactFile):
            return replace(statement, declarations=self._find_all(statement))
        if isinstance(statement, Include) and statement.program:
            return replace(statement, program=self.annotate_fact_files(statement.program))
        return statement

    def _iter_errors(self, statement: object) -> Iterator[LanguageError]:
        if isinstance(statement, Facts):
            for table in statement.tables:
                yield from self._iter_table_errors(statement, table)
            return
        facts, patterns = _list_atoms(statement)
        for fact in facts:
            if mismatch := self._find_arity_mismatch(fact.predicate):
                yield LanguageError(mismatch.cause, fact.span, mismatch.fix)
        for atom in [*facts, *patterns]:
            declaration = self.declarations.get(atom.predicate)
            if declaration and (mismatch := find_atom_mismatch(declaration, atom)):
                yield LanguageError(mismatch.cause, atom.span, mismatch.fix)

    def _iter_table_errors(self, run: Facts, table: FactTable) -> Iterator[LanguageError]:
        if declaration := self.declarations.get(table.predicate):
            failures = list(islice(iter_table_mismatches(declaration, table), MAX_ERRORS_SHOWN))
        elif mismatch := self._find_arity_mismatch(table.predicate):
            failures = [(0, Atom(table.predicate[0], next(iter(table.iter_rows()))), mismatch)]
        else:
            return
        if failures and not run.text:  # rows from Python have no source location
            row_index, _, mismatch = failures[0]
            raise DataError(f"row {row_index + 1}: {mismatch.cause}", fix=mismatch.fix)
        spans: dict[Atom, Span | None] = find_fact_spans(
            Program((run,)), [atom for _, atom, _ in failures]
        )
        for _, atom, mismatch in failures:
            yield LanguageError(mismatch.cause, spans[atom], mismatch.fix)

    def _find_arity_mismatch(self, predicate: Predicate) -> TypeMismatch | None:
        declaration = self._declarations_by_name.get(predicate[0])
        if declaration is None or predicate in self.declarations:
            return None
        return describe_arity_mismatch(declaration, predicate[1])


def describe_arity_mismatch(declaration: Declaration, arity: int) -> TypeMismatch:
    names = ", ".join(argument.name for argument in declaration.arguments)
    actual = format_indicator((declaration.name, arity))
    return TypeMismatch(
        f"this is {actual}, but the declaration is of {format_indicator(declaration.predicate)}",
        f"give {names or 'no arguments'}, or declare {actual} too",
    )


def _list_atoms(statement: object) -> tuple[list[Atom], list[Atom]]:
    """Return the facts that `statement` states, and its other atoms."""
    match statement:
        case Clause(head, body):
            calls = [atom for atom, _ in iter_calls(body)]
            return ([], [head, *calls]) if body else ([head], [])
        case ProbabilisticClause():
            return [], [*statement.heads, *(atom for atom, _ in iter_calls(statement.body))]
        case Observation():
            return list(statement.facts), []
        case Constraint():
            return [], [atom for atom, _ in iter_calls(statement.body)]
        case TestCase():
            calls = [atom for atom, _ in iter_calls(statement.body)]
            return list(statement.added_facts), [*calls, *statement.removed_facts]
    return [], []
