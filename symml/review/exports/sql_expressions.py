"""Constants and tests of columns, in SQL that means the same to SQLite, DuckDB and PostgreSQL.

The query cannot know how a column is typed, so each test is written to suit every likely type.
With `is_typed`, it has nothing that is specific to those three, and is input for `sql_dialects`.
"""

import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import batched

from symml.data.inference.number_parser import normalize_name
from symml.data.inference.schema_matching import index_by_unique_key
from symml.data.truth_spellings import TRUTH_SPELLINGS
from symml.errors import ModelError
from symml.logic.classifiers import Test
from symml.logic.schema import BOOLEAN, DATE, NUMBER, Attribute, format_category
from symml.logic.terms import Constant
from symml.review.exports import sql_dates
from symml.review.exports.category_variants import (
    MISSING_WORDS,
    add_decomposed_forms,
    compute_category_variants,
)
from symml.review.exports.code_generator import normalize_test_values
from symml.review.exports.sql_dates import IS_SQLITE

# NaN in DuckDB and PostgreSQL, and text such as '' in SQLite, sort above every number.
NUMBER_UPPER_BOUND = "CAST(1e308 AS FLOAT8)"
NUMERAL = re.compile(r"-?\d{1,15}(\.\d+)?", re.ASCII)
REGULAR_TEXT = re.compile(r"(?![ '])[ -~]*[!-~]")  # text that SQL normalizes as symml does
PADDING = " \t\xa0"  # a line break in a literal would not survive a change of line ends
TEST_DELIMITER = "\0"  # surrounds each test in the typed query; no name or literal may have it
MAX_CHAIN_LENGTH = 50
BOOLEAN_DIGITS = {"true": "1", "false": "0"}
BOOLEAN_WORDS = TRUTH_SPELLINGS.keys() - {*BOOLEAN_DIGITS, *BOOLEAN_DIGITS.values()}
MISSING_NUMBERS = sorted({*map(str.lower, MISSING_WORDS), "-nan"})


def quote_identifier(name: str) -> str:
    return '"' + _validate_text(name).replace('"', '""') + '"'


def format_literal(value: Constant) -> str:
    if not isinstance(value, str):
        return format_number(value)
    return "'" + _validate_text(value).replace("'", "''") + "'"


def format_labels(labels: list[Constant], target: Attribute) -> list[str]:
    """Return SQL literals of one type for `labels`: all are text if any label is text."""
    if target.kind == BOOLEAN:
        return [str(label == "true").upper() for label in labels]
    if any(isinstance(label, str) for label in labels):
        return [format_literal(format_category(label)) for label in labels]
    return [str(label) if isinstance(label, int) else format_literal(label) for label in labels]


def format_operand(value: Constant) -> str:
    """Return the literal for `value`, as a `DateLiteral` if it is an ISO date."""
    date_literal = sql_dates.parse_date_literal(value) if isinstance(value, str) else None
    return date_literal or format_literal(value)


def _validate_text(text: str) -> str:
    if "\0" in text:
        raise ModelError(f"SQL cannot represent the null character in {text!r}", fix="remove it")
    return text


def format_number(value: float) -> str:
    """Return an expression that every database evaluates to exactly the double `value`.

    SQLite's parser rounds twice, which can be one bit off from five decimal places on. Dividing
    two exact doubles rounds once.

    >>> format_number(2.45), format_number(0.00123)
    ('CAST(2.45 AS FLOAT8)', 'CAST(CAST(123 AS FLOAT8) / 100000 AS FLOAT8)')
    """
    decimal = Decimal(repr(float(value))).normalize()
    if not decimal.is_finite():
        raise ModelError(f"SQL cannot express the number {value}", fix="use a finite number")
    scale = max(0, -int(decimal.as_tuple().exponent))
    digits = int(decimal.scaleb(scale))
    if abs(digits) >= 2**53 or scale > 18:
        return f"CAST({_format_exact_double(float(value))} AS FLOAT8)"
    text = f"{decimal:f}" if scale < 5 else f"CAST({digits} AS FLOAT8) / {10**scale}"
    return f"CAST({text} AS FLOAT8)"


def _format_exact_double(value: float) -> str:
    """Return `value` as an integer scaled by powers of two that each fit in 64 bits."""
    numerator, denominator = value.as_integer_ratio()
    excess_bits = max(0, numerator.bit_length() - 53)
    op, power = ("*", excess_bits) if excess_bits else ("/", denominator.bit_length() - 1)
    steps = [min(62, power - applied_bits) for applied_bits in range(0, power, 62)]
    return f"CAST({numerator >> excess_bits} AS FLOAT8)" + "".join(
        f" {op} {2**step}" for step in steps
    )


def format_column(attribute: Attribute) -> str:
    """Return the qualified column name. SQLite would read a misspelt unqualified one as text."""
    return f"t.{quote_identifier(attribute.column)}"


def format_cell(attribute: Attribute, is_typed: bool = False) -> str:
    """Return the column's value as symml reads it. `sql_dates.build_comparison` converts dates."""
    if attribute.kind == DATE:
        return format_column(attribute)
    if attribute.kind == NUMBER:
        return f"CAST({format_column(attribute)} AS FLOAT8)"
    arms = [
        f"WHEN {_format_category_test(attribute, [category], is_typed)} "
        f"THEN {format_literal(category)} "
        for category in attribute.categories
    ]
    trimmed = _trim_padding(_cast_to_text(attribute))
    return f"CASE {''.join(arms)}ELSE {trimmed} END" if arms else trimmed


def _cast_to_text(attribute: Attribute) -> str:
    return f"CAST({format_column(attribute)} AS TEXT)"


def _trim_padding(text: str) -> str:
    return f"TRIM({text}, {format_literal(PADDING)})"


def format_negation(condition: str) -> str:
    """Return a negation that is true for NULL, where a plain `NOT` would be NULL."""
    return f"NOT COALESCE({condition}, FALSE)"


def format_test(
    test: Test, attribute: Attribute, may_be_boolean: bool = False, is_typed: bool = False
) -> str:
    """Return an expression that is true where `test` holds, and false or NULL elsewhere.

    It needs no parentheses as an operand of AND. `may_be_boolean` allows a Boolean column for a
    numeric `attribute`.
    """
    operand = (
        format_cell(attribute)
        if is_typed and attribute.kind == NUMBER
        else _build_operand(attribute, may_be_boolean)
    )
    presence_test = _format_presence_test(attribute, operand)
    if test.op == "missing":
        return presence_test if test.negated else format_negation(presence_test)
    values = normalize_test_values(test, attribute)
    if attribute.kind == DATE:
        operator = {"in": "IN", "!=": "<>"}.get(test.op, test.op)
        compare = sql_dates.build_typed_comparison if is_typed else sql_dates.build_comparison
        text = compare(operand, operator, list(map(format_operand, values)))
    elif test.op in ("=", "in"):
        text = _format_membership_test(attribute, operand, values, is_typed)
    elif test.op == "!=":
        membership_test = _format_membership_test(attribute, operand, values, is_typed)
        text = f"{presence_test} AND NOT {membership_test}"
    else:
        text = f"{operand} {test.op} {format_literal(values[0])}"
        if test.op in (">", ">="):
            text += f" AND {presence_test}"
    return format_negation(text) if test.negated else text


def build_guard(attribute: Attribute, may_be_boolean: bool) -> str:
    """Return a CASE arm that raises an error at a number or date that the tests cannot read."""
    operand = _build_operand(attribute, may_be_boolean)
    if attribute.kind == DATE:
        is_unreadable = f"NOT {sql_dates.build_format_test(operand)}"
    else:
        is_unreadable = f"{operand} >= {NUMBER_UPPER_BOUND}"
    error = format_error(format_unreadable_message(attribute, "$ "))
    return f"WHEN {is_unreadable} AND {format_marker_exclusion(attribute)}\n    THEN {error}"


def format_unreadable_message(attribute: Attribute, prefix: str = "") -> str:
    """Return an expression for the error message at a cell that is not of the attribute's type."""
    expected = "an ISO date" if attribute.kind == DATE else "a plain number"
    cause = format_literal(f"{prefix}{attribute.column} is not {expected}: ")
    return f"{cause} || {_cast_to_text(attribute)}"


def format_marker_exclusion(attribute: Attribute) -> str:
    """Return a test that the cell of a number or a date is not a missing value marker."""
    trimmed = _trim_padding(_cast_to_text(attribute))
    return f"LOWER({trimmed}) NOT {_format_in_list(MISSING_NUMBERS)}"


def format_error(message: str) -> str:
    """Return an expression that fails with the text expression `message`, which starts with `$ `.

    The message is an invalid JSON path for SQLite and DuckDB, and no integer for PostgreSQL.
    """
    return f"CAST(COALESCE(CAST('0' AS JSON) ->> ({message}), {message}) AS INT)"


def _build_operand(attribute: Attribute, may_be_boolean: bool) -> str:
    """Return the column. COALESCE with an INT lets DuckDB compare a Boolean with a number."""
    if may_be_boolean and attribute.kind == NUMBER:
        return f"COALESCE({format_column(attribute)}, CAST(NULL AS INT))"
    return format_column(attribute)


def format_disjunction(conditions: Sequence[str]) -> str:
    return (
        conditions[0]
        if len(conditions) == 1
        else f"({join_in_groups(' OR ', conditions) or 'FALSE'})"
    )


def join_in_groups(operator: str, parts: Sequence[str], group_template: str = "({})") -> str:
    """Join `parts` with `operator`, in nested groups if needed, as SQLite limits chain length."""
    while len(parts) > MAX_CHAIN_LENGTH:
        batches = batched(parts, MAX_CHAIN_LENGTH, strict=False)
        parts = [group_template.format(operator.join(batch)) for batch in batches]
    return operator.join(parts)


def _format_presence_test(attribute: Attribute, operand: str) -> str:
    if attribute.kind == DATE:
        return sql_dates.build_presence_test(operand)
    if attribute.kind == NUMBER:
        return f"{operand} < {NUMBER_UPPER_BOUND}"
    text = _cast_to_text(attribute)
    words = compute_category_variants(attribute.categories).missing_words
    if all(map(NUMERAL.fullmatch, attribute.categories)):  # so the column may hold floats
        words = [*words, "-nan"]
    is_not_marker = f"{_trim_padding(text)} NOT {_format_in_list(words)}"
    tests = [is_not_marker if words else f"{operand} IS NOT NULL"]
    if padded_categories := [
        category for category in attribute.categories if category.strip(PADDING) in words
    ]:
        tests.append(f"{text} {_format_in_list(padded_categories)}")
    return format_disjunction(tests)


def _format_membership_test(
    attribute: Attribute, operand: str, values: Sequence[Constant], is_typed: bool
) -> str:
    if attribute.kind == NUMBER:
        return format_disjunction([f"{operand} = {format_literal(value)}" for value in values])
    return _format_category_test(attribute, list(map(str, values)), is_typed)


def _format_category_test(attribute: Attribute, texts: list[str], is_typed: bool) -> str:
    """Return a test that a text, numeric or Boolean column holds one of the categories `texts`.

    An uncast string literal takes the column's type, so only the categories themselves are
    compared uncast: an enum or a Boolean column would reject any other string.
    """
    return format_disjunction(
        [
            *_match_texts(attribute, texts),
            *_match_booleans(attribute, texts, is_typed),
            *_match_numbers(attribute, texts, is_typed),
        ]
    )


def _match_booleans(attribute: Attribute, texts: list[str], is_typed: bool) -> list[str]:
    """Return alternatives that hold where a Boolean column has the truth value of a text."""
    text = _cast_to_text(attribute)
    variants = [
        variant
        for value in map(str.lower, texts)
        if value in BOOLEAN_DIGITS
        for variant in (value, BOOLEAN_DIGITS[value])
        if variant not in attribute.categories
    ]
    alternatives = [f"{text} {_format_in_list(variants)}"] if variants else []
    # DuckDB loads a column of words such as yes and no as Boolean.
    if not is_typed and all(word.lower() in BOOLEAN_WORDS for word in attribute.categories):
        alternatives += [
            f"{text} = '{format_category(TRUTH_SPELLINGS[word.lower()])}' "
            f"AND {format_column(attribute)} = {format_literal(word)}"
            for word in texts
            if word.lower() in BOOLEAN_WORDS
        ]
    return alternatives


def _match_numbers(attribute: Attribute, texts: list[str], is_typed: bool) -> list[str]:
    """Return alternatives that hold where a numeric column equals a numeral among `texts`."""
    column, text = format_column(attribute), _cast_to_text(attribute)
    numerals = list(filter(NUMERAL.fullmatch, texts))
    category_by_number = (
        index_by_unique_key(filter(NUMERAL.fullmatch, attribute.categories), float)
        if numerals
        else {}
    )
    numerals = [
        value
        for value in numerals
        if value in (format_category(float(value)), category_by_number.get(float(value)))
    ]
    if not numerals:
        return []
    if is_typed:
        numbers = ", ".join(format_number(float(value)) for value in numerals)
        return [f"NUMERIC_VALUE({column}) IN ({numbers})"]
    alternatives = []
    if integers := [value for value in numerals if "." not in value]:
        alternatives.append(f"{column} {_format_in_list(integers)}")
    if fractions := [value for value in numerals if "." in value]:
        neighbours = _format_in_list(_list_neighbouring_integers(fractions))
        alternatives.append(f"{column} {_format_in_list(fractions)} AND {text} NOT {neighbours}")
    # The numbers in an SQLite column with no type sort below all text.
    is_number = f"{IS_SQLITE} AND {column} < {format_literal(min(numerals))}"
    number_texts = [
        formatter(float(value)) for value in numerals for formatter in (format_category, repr)
    ]
    return [*alternatives, f"{is_number} AND {text} {_format_in_list(number_texts)}"]


def _match_texts(attribute: Attribute, values: list[str]) -> list[str]:
    """Return alternatives that hold where the column's text is a spelling of one of `values`."""
    variants = compute_category_variants(attribute.categories)
    text = _cast_to_text(attribute)
    trimmed = _trim_padding(text)
    alternatives = []
    if keys := [key for value in values for key in variants.keys.get(value, ())]:
        test = f"{_build_key(trimmed, add_decomposed_forms(values))} {_format_in_list(keys)}"
        shadowing = [word for word in variants.missing_words if normalize_name(word) in keys]
        if shadowing:
            test += f" AND {trimmed} NOT {_format_in_list(shadowing)}"
        alternatives.append(test)
    if ambiguous := [value for value in values if value not in variants.keys]:
        padded_categories = [
            category for category in attribute.categories if category != category.strip(PADDING)
        ]
        spellings = [
            spelling
            for spelling in add_decomposed_forms(ambiguous)
            if spelling in ambiguous or spelling not in attribute.categories
        ]
        test = f"{trimmed} {_format_in_list(spellings)}"
        if padded_categories:
            test += f" AND {text} NOT {_format_in_list(padded_categories)}"
        alternatives.append(test)
    if irregular := [value for value in values if not REGULAR_TEXT.fullmatch(value)]:
        alternatives.append(f"{text} {_format_in_list(irregular)}")
    return alternatives


def _build_key(text: str, values: list[str]) -> str:
    """Return SQL that normalizes `text` as `normalize_name` does.

    SQLite's LOWER handles only ASCII, so each other letter in `values` gets its own REPLACE.
    """
    letters = {
        character for value in values if not value.isascii() for character in value + value.upper()
    }
    folded_letters = sorted(
        character
        for character in letters
        if not character.isascii() and normalize_name(character) != character
    )
    for letter in folded_letters[:MAX_CHAIN_LENGTH]:
        text = (
            f"REPLACE({text}, {format_literal(letter)}, {format_literal(normalize_name(letter))})"
        )
    return f"REPLACE(REPLACE(LOWER({text}), ' ', ''), '_', '')"


def _list_neighbouring_integers(fractions: list[str]) -> list[str]:
    """Return the integers to which DuckDB could round `fractions`, or [""] if there are none."""
    numbers = dict.fromkeys(map(float, fractions))
    neighbours = [int(value) + offset for value in numbers if value % 1 for offset in (-1, 0, 1)]
    return [str(integer) for integer in neighbours if integer not in numbers] or [""]


def _format_in_list(texts: Sequence[str]) -> str:
    return f"IN ({', '.join(map(format_literal, dict.fromkeys(texts)))})"
