"""SWI-Prolog's predicates on text. A number counts as its digits, and results are symbols.

The array form of a text operator takes polars series, numpy arrays and constants.
"""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
lazy import polars as pl

from symml.logic.clauses import Predicate
from symml.logic.functions.modes import (
    Call,
    Formula,
    Function,
    Mode,
    OperandError,
    build_call,
    to_natural,
)
from symml.logic.functions.regular_expressions import match_pattern, to_pattern
from symml.logic.operators import OPERATORS, Operator
from symml.logic.syntax.literals import format_constant, parse_number
from symml.logic.syntax.term_printer import format_term
from symml.logic.terms import NIL, Struct, Term, Var, make_list, split_list

MAX_TEXT_LENGTH = 1_000_000_000
MAX_LIST_LENGTH = 5_000_000
"""One call builds its whole result before the query's limits apply, so its size is limited here."""
_NUMERAL = re.compile(
    r"[-+]?(?:0'[^'\\\n]|0x[0-9a-fA-F]+|0o[0-7]+|0b[01]+|\d+(?:[_ ]\d+)+"
    r"|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)",
    re.ASCII,
)


def to_text(term: Term) -> str:
    """Return the characters of a symbol, or of a number as SWI-Prolog writes it."""
    if isinstance(term, str):
        return term
    if isinstance(term, Struct | Var):
        raise OperandError(f"{format_term(term)} is not text", "give a symbol or a number")
    text = format_constant(term)
    return re.sub(r"^(-?\d)e", r"\1.0e", text).replace("e-0", "e-") if "e" in text else text


def require_symbol(term: Term) -> str:
    if not isinstance(term, str):
        fix = "quote it, or read its column as text, or test it first with `atom(X)`"
        raise OperandError(f"{format_term(term)} is not a symbol", fix)
    return term


def match_symbol(term: Term) -> str | None:
    """Convert an input that other modes produce: no result equals a number or a compound term."""
    return term if isinstance(term, str) else None


def _to_separator(term: Term) -> str:
    if not (separator := to_text(term)):
        raise OperandError("text cannot be split at an empty separator", "use atom_chars/2")
    return separator


def _to_number(term: Term) -> float:
    if not isinstance(term, int | float):
        raise OperandError(f"{format_term(term)} is not a number", "give a number")
    return term


def _to_texts(term: Term) -> list[str]:
    items, tail = split_list(term)
    if tail != NIL:
        raise OperandError(f"{format_term(term)} is not a list", "give a list of symbols")
    return list(map(to_text, items))


def _to_characters(term: Term) -> list[str]:
    for item in split_list(term)[0]:
        if not isinstance(item, str) or len(item) != 1:
            fix = "join longer items with atomic_list_concat/2"
            raise OperandError(f"{format_term(item)} is not a character", fix)
    return _to_texts(term)


def _check_length(length: int, maximum: int, unit: str) -> None:
    if length > maximum:
        cause = f"the result would have {length:,} {unit}, and the limit is {maximum:,}"
        raise OperandError(cause, "add a condition that keeps the text shorter")


def _join_texts(texts: Sequence[str], separator: str = "") -> str:
    length = sum(map(len, texts)) + len(separator) * (len(texts) - 1)
    _check_length(length, MAX_TEXT_LENGTH, "characters")
    return separator.join(texts)


def _split_text(text: str, separator: str = "") -> Term:
    """Return the list of the fields of `text`, or of its characters if `separator` is empty."""
    _check_length(text.count(separator) + 1 if separator else len(text), MAX_LIST_LENGTH, "items")
    return make_list(text.split(separator) if separator else text)


def _define_operator(
    name: str,
    operand_types: tuple[type, ...],
    scalar: Callable[..., Any],
    build_expression: Callable[..., pl.Expr],
    sql: Callable[..., str] | None = None,
) -> Callable[..., Call]:
    """Return the constructor of calls to an operator whose array form is a polars expression."""

    def apply_to_columns(*operands: Any) -> Any:
        columns = (item.astype(np.int64) if type(item) is np.ndarray else item for item in operands)
        result = pl.select(build_expression(*map(pl.lit, columns))).to_series()
        if result.dtype == pl.String:
            return result
        return result.to_numpy() if result.dtype == pl.Boolean else result.cast(int).to_numpy()

    definition = Operator[Any](
        name=name, operand_types=operand_types, scalar=scalar, array=apply_to_columns, sql=sql
    )
    return partial(build_call, definition)


def _convert_upper(text: str) -> str:
    """Convert each character alone, as SWI-Prolog does, so that `ß` does not become `SS`."""
    if text.isascii():
        return text.upper()
    return "".join(upper if len(upper := letter.upper()) == 1 else letter for letter in text)


def _convert_lower(text: str) -> str:
    return text.lower() if text.isascii() else "".join(letter.lower()[0] for letter in text)


def _define_case_conversion(
    scalar: Callable[[str], str], convert_ascii: Callable[[pl.Series], pl.Series]
) -> Function:
    """Define upcase_atom/2 or downcase_atom/2. SQLite converts only ASCII, so there is no SQL."""

    def convert_column(texts: pl.Series) -> Any:
        indices = (texts.str.len_bytes() != texts.str.len_chars()).arg_true()
        converted = convert_ascii(texts)
        if indices.is_empty():
            return converted
        return converted.scatter(indices, list(map(scalar, texts.gather(indices))))

    definition = Operator[Any](
        name="convert_case", operand_types=(str,), scalar=scalar, array=convert_column
    )
    return _define_unary_function(build_call(definition, TEXT))


def _format_sql_text(operand: str) -> str:
    return f"CAST({operand} AS TEXT)"


TEXT, RESULT, LEFT, RIGHT, PART = map(Var, ("Text", "Result", "Left", "Right", "Part"))
BEFORE, LENGTH, AFTER = map(Var, ("Before", "Length", "After"))
ITEMS, SEPARATOR, PATTERN, NUMBER = map(Var, ("Items", "Separator", "Pattern", "Number"))

_subtract = partial(build_call, OPERATORS["-", 2])
_is_less_equal = partial(
    build_call,
    Operator(
        name="<=",
        operand_types=(int, int),
        scalar=operator.le,
        array=np.less_equal,
        sql="{} <= {}".format,
    ),
)
_count_characters = _define_operator(
    "length", (str,), len, lambda text: text.str.len_chars(), "LENGTH({})".format
)
_slice_text = _define_operator(
    "substring",
    (str, int, int),
    lambda text, start, length: text[start : start + length],
    lambda text, start, length: text.str.slice(start, length),
    # SQL may evaluate this before the conditions, and PostgreSQL rejects a negative length.
    "SUBSTR({}, CAST({} + 1 AS INT), CAST(ABS({}) AS INT))".format,
)
_concatenate = _define_operator(
    "concatenate",
    (str,),  # any number of them
    lambda *texts: _join_texts(texts),
    lambda *texts: pl.format("{}" * len(texts), *texts),  # faster than `concat_str`
    lambda *texts: f"({' || '.join(map(_format_sql_text, texts))})",
)
_is_equal = _define_operator("=", (str, str), operator.eq, operator.eq, "{} = {}".format)
_contains = _define_operator(
    "contains",
    (str, str),
    operator.contains,
    lambda text, part: text.str.contains(part, literal=True),
    "({1} = '' OR REPLACE({0}, {1}, '') <> {0})".format,
)
_matches = _define_operator(
    "matches", (str, str), match_pattern, lambda pattern, text: text.str.contains(pattern)
)
_has_field_count = _define_operator(
    "has_field_count",
    (str, str, int),
    lambda text, separator, count: text.count(separator) + 1 == count,
    lambda text, separator, count: text.str.count_matches(separator, literal=True) + 1 == count,
)
_select_field = _define_operator(
    "field",
    (str, str, int),
    lambda text, separator, index: text.split(separator)[index],
    lambda text, separator, index: text.str.split(separator).list.get(index),
)


def _define_unary_function(formula: Formula) -> Function:
    return Function((TEXT, RESULT), (Mode(inputs={TEXT: to_text}, results={RESULT: formula}),))


def _count_remaining(first: Formula, second: Formula) -> Call:
    """Return the number of characters of `TEXT` beyond `first` and `second` of them."""
    return _subtract(_subtract(_count_characters(TEXT), first), second)


def _define_slice_mode(*given: Var) -> Mode:
    """Return the mode of sub_atom/5 in which two `given` parameters determine the others."""
    counts: dict[Var, Formula] = {name: name for name in given if name != PART}
    if PART in given:
        counts[LENGTH] = _count_characters(PART)
    [remaining_name] = {BEFORE, LENGTH, AFTER} - counts.keys()
    counts[remaining_name] = _count_remaining(*counts.values())
    part = _slice_text(TEXT, counts[BEFORE], counts[LENGTH])
    converters = {name: match_symbol if name == PART else to_natural for name in given}
    return Mode(
        inputs={TEXT: to_text, **converters},
        conditions=[
            _is_less_equal(0, counts[remaining_name]),
            *([_is_equal(part, PART)] if PART in given else []),
        ],
        results={
            name: value for name, value in {**counts, PART: part}.items() if name not in given
        },
    )


def _iter_occurrences(text: str, part: str) -> Iterator[tuple[int, int, int]]:
    start = -1
    while (start := text.find(part, start + 1)) >= 0:
        yield start, len(part), len(text) - start - len(part)


def _iter_slices_of_length(text: str, length: int) -> Iterator[tuple[int, int, str]]:
    for start in range(len(text) - length + 1):
        yield start, len(text) - start - length, text[start : start + length]


def _iter_slices_from(text: str, start: int) -> Iterator[tuple[int, int, str]]:
    for end in range(start, len(text) + 1):
        yield end - start, len(text) - end, text[start:end]


def _iter_slices_until(text: str, after: int) -> Iterator[tuple[int, int, str]]:
    end = len(text) - after
    for start in range(end + 1):
        yield start, end - start, text[start:end]


def _iter_slices(text: str) -> Iterator[tuple[int, int, int, str]]:
    for start in range(len(text) + 1):
        yield from ((start, *row) for row in _iter_slices_from(text, start))


def _iter_splits(text: str) -> Iterator[tuple[str, str]]:
    return ((text[:index], text[index:]) for index in range(len(text) + 1))


def _iter_parsed_number(text: str) -> Iterator[tuple[float]]:
    if _NUMERAL.fullmatch(text):
        digits = text if "'" in text else text.replace("_", "").replace(" ", "")
        with suppress(ValueError):  # beyond the range of a float
            yield (parse_number(digits.removeprefix("+")),)


def _define_affix_mode(affix: Var) -> Mode:
    """Return the mode of atom_concat/3 that removes `affix`, `LEFT` or `RIGHT`, from the text."""
    affix_length = _count_characters(affix)
    rest_length = _subtract(_count_characters(TEXT), affix_length)
    lengths = (affix_length, rest_length) if affix == LEFT else (rest_length, affix_length)
    parts = {LEFT: _slice_text(TEXT, 0, lengths[0]), RIGHT: _slice_text(TEXT, *lengths)}
    return Mode(
        inputs={affix: to_text, TEXT: to_text},
        conditions=[_is_less_equal(0, rest_length), _is_equal(parts.pop(affix), affix)],
        results=parts,
        is_partial=True,
    )


@cache
def define_join(item_count: int, has_separator: bool) -> Function:
    """Define atomic_list_concat with each item as a parameter, so that no list is built."""
    items = [Var(f"Item{index}") for index in range(item_count)]
    inputs = [*items, SEPARATOR] if has_separator else items
    operands = [*(SEPARATOR, item) for item in items][1:] if has_separator else items
    join = Mode(inputs=dict.fromkeys(inputs, to_text), results={TEXT: _concatenate(*operands)})
    split = Mode(
        inputs={SEPARATOR: _to_separator, TEXT: to_text},
        conditions=[_has_field_count(TEXT, SEPARATOR, item_count)],
        results={item: _select_field(TEXT, SEPARATOR, index) for index, item in enumerate(items)},
        is_partial=True,
    )
    return Function((*inputs, TEXT), (join, split) if has_separator else (join,))


_SUB_ATOM_MODES = (
    _define_slice_mode(BEFORE, PART),
    _define_slice_mode(AFTER, PART),
    _define_slice_mode(BEFORE, LENGTH),
    _define_slice_mode(LENGTH, AFTER),
    _define_slice_mode(BEFORE, AFTER),
    Mode(
        inputs={TEXT: to_text, PART: match_symbol},
        conditions=[_contains(TEXT, PART)],
        generate=_iter_occurrences,
    ),
    Mode(inputs={TEXT: to_text, LENGTH: to_natural}, generate=_iter_slices_of_length),
    Mode(inputs={TEXT: to_text, BEFORE: to_natural}, generate=_iter_slices_from),
    Mode(inputs={TEXT: to_text, AFTER: to_natural}, generate=_iter_slices_until),
    Mode(inputs={TEXT: to_text}, generate=_iter_slices),
)
_ATOM_CONCAT_MODES = (
    Mode(inputs={LEFT: to_text, RIGHT: to_text}, results={TEXT: _concatenate(LEFT, RIGHT)}),
    _define_affix_mode(LEFT),
    _define_affix_mode(RIGHT),
    Mode(inputs={TEXT: to_text}, generate=_iter_splits, is_partial=True),
)
_ATOM_NUMBER_MODES = (
    Mode(inputs={TEXT: require_symbol}, generate=_iter_parsed_number, is_deterministic=True),
    Mode(inputs={NUMBER: _to_number}, generate=lambda value: [(to_text(value),)], is_partial=True),
)
_ATOM_CHARS_MODES = (
    Mode(inputs={TEXT: to_text}, generate=lambda text: [(_split_text(text),)]),
    Mode(inputs={ITEMS: _to_characters}, generate=lambda text: [("".join(text),)], is_partial=True),
)
_JOIN_MODE = Mode(inputs={ITEMS: _to_texts}, generate=lambda texts: [(_join_texts(texts),)])
_SEPARATOR_MODES = (
    Mode(
        inputs={ITEMS: _to_texts, SEPARATOR: to_text},
        generate=lambda texts, separator: [(_join_texts(texts, separator),)],
    ),
    Mode(
        inputs={SEPARATOR: _to_separator, TEXT: to_text},
        generate=lambda separator, text: [(_split_text(text, separator),)],
        is_partial=True,
    ),
)
_MATCH_MODE = Mode(
    inputs={PATTERN: to_pattern, TEXT: require_symbol}, conditions=[_matches(PATTERN, TEXT)]
)

TEXT_FUNCTIONS: dict[Predicate, Function] = {
    ("atom_length", 2): _define_unary_function(_count_characters(TEXT)),
    ("upcase_atom", 2): _define_case_conversion(_convert_upper, lambda s: s.str.to_uppercase()),
    ("downcase_atom", 2): _define_case_conversion(_convert_lower, lambda s: s.str.to_lowercase()),
    ("atom_concat", 3): Function((LEFT, RIGHT, TEXT), _ATOM_CONCAT_MODES),
    ("sub_atom", 5): Function((TEXT, BEFORE, LENGTH, AFTER, PART), _SUB_ATOM_MODES),
    ("atom_number", 2): Function((TEXT, NUMBER), _ATOM_NUMBER_MODES),
    ("atom_chars", 2): Function((TEXT, ITEMS), _ATOM_CHARS_MODES),
    ("atomic_list_concat", 2): Function((ITEMS, TEXT), (_JOIN_MODE,)),
    ("atomic_list_concat", 3): Function((ITEMS, SEPARATOR, TEXT), _SEPARATOR_MODES),
    ("re_match", 2): Function((PATTERN, TEXT), (_MATCH_MODE,)),
}
