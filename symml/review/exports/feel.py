"""Expressions and unary tests in FEEL, the expression language of DMN."""

import math
import re
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import groupby, pairwise
from operator import eq, ge, gt, le, lt, ne

import numpy as np

from symml.logic.classifiers import Test
from symml.logic.schema import DATE, EPOCH, Attribute, format_category
from symml.logic.scorecards import Slope

ANY_VALUE, NULL = "-", "null"
RESERVED_NAMES = frozenset(
    """and between date duration else every external false floor for function if in instance max
    min not null of or return satisfies some then time true""".split()  # noqa: SIM905
)
ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
ESCAPED_CHARACTER = re.compile(r'["\\\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]')
DURATION_SECONDS = ("days * 86400", "hours * 3600", "minutes * 60", "seconds")
"""The terms of a duration's length. Not every engine can divide one duration by another."""
COMPARISONS = {"=": eq, "!=": ne, "<": lt, "<=": le, ">": gt, ">=": ge}
type Interval = tuple[float, float]
"""One value if its ends are equal, and otherwise the values strictly between them."""


def format_literal(value: object) -> str:
    r"""Return a string, a Boolean or a finite number as FEEL, which has no exponents before 1.5.

    >>> print(*map(format_literal, ['a "b"', True, 1e-7]))
    "a \"b\"" true 0.0000001
    """
    if isinstance(value, str):
        return f'"{ESCAPED_CHARACTER.sub(_escape_character, value)}"'
    if isinstance(value, float):
        return np.format_float_positional(value, trim="-")
    return format_category(value)


def _escape_character(match: re.Match[str]) -> str:
    return ESCAPES.get(match[0]) or f"\\u{ord(match[0]):04x}"


def _format_code(code: float, attribute: Attribute) -> str:
    if attribute.kind == DATE:
        return f'date and time("{(EPOCH + timedelta(seconds=code)).isoformat()}Z")'
    return format_literal(float(code))


def format_unary_tests(tests: Sequence[Test], attribute: Attribute) -> str | None:
    """Return the input entry that accepts the values which pass all `tests`, or None if none do."""
    if not tests:
        return ANY_VALUE
    accepts_null = all((test.op == "missing") != test.negated for test in tests)
    if not attribute.is_ordered:
        return _format_category_tests(tests, accepts_null)
    return _format_ordered_tests(tests, attribute, accepts_null)


def _format_category_tests(tests: Sequence[Test], accepts_null: bool) -> str | None:
    value_sets = [dict.fromkeys(map(format_category, test.values)) for test in tests]

    def is_accepted(value: str | None) -> bool:  # None is any value that no test lists
        return all(
            (test.op != "missing" and (value in values) != (test.op == "!=")) != test.negated
            for test, values in zip(tests, value_sets, strict=True)
        )

    is_complement = is_accepted(None)
    tested_values = dict.fromkeys(*values for values in value_sets)
    listed = [
        format_literal(value) for value in tested_values if is_accepted(value) != is_complement
    ]
    text = ", ".join(listed + [NULL] * (accepts_null != is_complement))
    if is_complement:
        return f"not({text})" if text else ANY_VALUE
    return text or None


def _format_ordered_tests(
    tests: Sequence[Test], attribute: Attribute, accepts_null: bool
) -> str | None:
    codes = [{*map(attribute.encode, test.values)} for test in tests]
    thresholds = sorted(filter(math.isfinite, {*test_codes for test_codes in codes}))

    def is_accepted(interval: Interval) -> bool:
        return all(
            _evaluate_on_interval(test, test_codes, interval) != test.negated
            for test, test_codes in zip(tests, codes, strict=True)
        )

    runs = [[*run] for passes, run in groupby(_iter_intervals(thresholds), is_accepted) if passes]
    if runs and (runs[0][0][0], runs[0][-1][1]) == (-math.inf, math.inf):
        return ANY_VALUE if accepts_null else f"not({NULL})"
    ranges = [_format_range(run[0], run[-1], attribute) for run in runs]
    return ", ".join(ranges + [NULL] * accepts_null) or None


def _iter_intervals(thresholds: Sequence[float]) -> Iterator[Interval]:
    for low, high in pairwise([-math.inf, *thresholds, math.inf]):
        yield low, high
        if high < math.inf:
            yield high, high


def _evaluate_on_interval(test: Test, codes: set[float], interval: Interval) -> bool:
    """Return whether `test`, if not negated, holds in an `interval` that no code splits."""
    low, high = interval
    if test.op in ("missing", "in"):
        return test.op == "in" and low == high and low in codes
    [code] = codes
    sign = 0 if low == high == code else -1 if high <= code else 1
    return bool(COMPARISONS[test.op](sign, 0))


def _format_range(first: Interval, last: Interval, attribute: Attribute) -> str:
    low, high = first[0], last[1]
    includes_low, includes_high = first[1] == low, last[0] == high
    if low == high:
        return _format_code(low, attribute)
    if low == -math.inf:
        return f"{'<=' if includes_high else '<'} {_format_code(high, attribute)}"
    if high == math.inf:
        return f"{'>=' if includes_low else '>'} {_format_code(low, attribute)}"
    ends = f"{_format_code(low, attribute)}..{_format_code(high, attribute)}"
    return f"{'[' if includes_low else '('}{ends}{']' if includes_high else ')'}"


def format_slope(slope: Slope, variable: str, attribute: Attribute) -> str:
    """Return the formula of `Slope.build_clamped_formula` for the input `variable`."""
    (low, high), (low_points, high_points) = slope.bounds, slope.points
    low_text, width = _format_code(low, attribute), format_literal(float(high - low))
    offset = f"{variable} - ({low_text})" if low < 0 else f"{variable} - {low_text}"
    if slope.is_date:
        offset = " + ".join(f"({offset}).{part}" for part in DURATION_SECONDS)
    increase = f"min(max({offset}, 0), {width}) * {high_points - low_points} / {width}"
    return f"{low_points} + floor({increase} + 0.5)"
