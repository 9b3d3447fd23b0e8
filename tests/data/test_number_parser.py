"""Seeded properties of the number parser, with Python's own formatting as the reference."""

from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from symml.data.inference.number_parser import (
    DECIMAL_COMMA,
    DECIMAL_POINT,
    is_missing_cell,
    parse_cell,
)
from symml.data.inference.raw_table import build_column_getter
from symml.logic.schema import NUMBER

PROPERTY_SETTINGS = settings(derandomize=True, database=None, deadline=None)
FLOATS = st.floats(allow_nan=False, allow_infinity=False)
CENTS = st.integers(-(10**12), 10**12)


@PROPERTY_SETTINGS
@given(FLOATS | st.integers())
def test_parse_cell_round_trips_repr(number):
    parsed = parse_cell(repr(number))
    assert (parsed.kind, parsed.unit) == (NUMBER, "")
    assert parsed.interpretations[DECIMAL_POINT] == number


@PROPERTY_SETTINGS
@given(CENTS, st.sampled_from([",.", " .", "'.", ".,", " ,", "\xa0,"]))
def test_parse_cell_accepts_thousands_separators(cents, separators):
    number = Decimal(cents) / 100
    text = f"{number:,.2f}".translate(str.maketrans(",.", separators))
    expected = [None, None]
    expected[DECIMAL_POINT if separators[1] == "." else DECIMAL_COMMA] = float(number)
    assert list(parse_cell(text).interpretations) == expected


@PROPERTY_SETTINGS
@given(CENTS, st.sampled_from(["-${}", "$-{}", "(${})", "$({})", "${}-", "−{} USD"]))
def test_parse_cell_accepts_accounting_signs(cents, template):
    magnitude = Decimal(abs(cents)) / 100
    parsed = parse_cell(template.format(f"{magnitude:,.2f}"))
    assert (parsed.unit, parsed.interpretations[DECIMAL_POINT]) == ("$", -float(magnitude))


@PROPERTY_SETTINGS
@given(st.text() | st.text("0123456789.,+-eE()$% /:"))
def test_parse_cell_returns_none_or_a_value_for_any_text(text):
    parsed = parse_cell(text)
    if parsed is not None:
        assert parsed.interpretations != (None, None)
        assert not is_missing_cell(text)


@PROPERTY_SETTINGS
@given(st.lists(FLOATS, max_size=10))
def test_bulk_parser_round_trips_repr(numbers):
    numbers = [0.5, *numbers]  # 0.5 determines the decimal mark
    get_column = build_column_getter([[repr(number)] for number in numbers], 1)
    assert get_column(0, NUMBER).values.tolist() == numbers
