"""Each form in the operator table against the scalar form, which is tested against SWI-Prolog."""

import itertools
import random

import numpy as np
import pytest

import symml
from symml.engine.arithmetic import EvaluationError, apply_function, apply_to_arrays
from symml.errors import ModelError
from symml.logic.operators import OPERATORS
from symml.logic.terms import Struct, Var
from symml.models.classifier import Classifier
from symml.review.verification import runners

INTEGERS = [0, 1, -1, 2, -2, 3, 7, -7, 10, 2**31 + 5, 2**52 - 1, 3 - 2**52]
FRACTIONS = [0.5, -0.5, 1.5, 2.5, -2.5, 0.49999999999999994, -0.1, 3.7, 2**52 - 0.5]
LIBM_FUNCTIONS = {"exp", "log", "sin", "cos", "tan", "**", "^"}
"""The C library computes these, so another build may differ in the last bit."""


def build_cases(name, arity, numbers=(*INTEGERS, *FRACTIONS)):
    """Return operands, each followed by its scalar result, where that is in float64's range."""
    rng = random.Random(0)
    rows = list(itertools.product(numbers, repeat=arity))
    rows += [[rng.randrange(-(2 ** rng.randrange(53)), 2**10) for _ in range(arity)] for _ in rows]
    if (name, arity) == ("round", 2):  # other forms are exact up to 15 significant digits
        values = [2.675, 1.005, 0, 1250, *(rng.randrange(-(10**7), 10**7) / 200 for _ in range(20))]
        rows = list(itertools.product(values, [-2, 0, 1, 2]))
    cases = []
    for operands in rows:
        try:
            result = apply_function(name, *operands)
        except EvaluationError:
            continue
        is_underflow = name in LIBM_FUNCTIONS and abs(result) < 1e-300
        if abs(result) < 2**53 and not is_underflow:
            cases.append((*operands, result))
    assert len(cases) > 5
    return cases


def build_model(name, arity):
    """Return a classifier that predicts `equal` if the function's value is in column `expected`."""
    call = Struct(name, (Var("A"), Var("B"))[:arity])
    tolerance = "1e-15" if name in LIBM_FUNCTIONS else "0"
    return Classifier.parse(
        f"""difference(Row, D) :- a(Row, A), b(Row, B), expected(Row, E),
            V is {call}, D is abs(V - E) - {tolerance} * abs(E).
        classifier check {{
          attribute a: number. attribute b: number. attribute expected: number.
          r1: if difference <= 0 then equal. otherwise different.
        }}"""
    )


def build_rows(cases):
    """Return a row for each case, and one with a wrong `expected`, with the expected labels."""
    rows = [{"a": float(c[0]), "b": float(c[-2]), "expected": float(c[-1])} for c in cases]
    rows.append(rows[0] | {"expected": -123.25})
    return rows, ["equal"] * len(cases) + ["different"]


@pytest.mark.parametrize(("name", "arity"), OPERATORS)
def test_array_form_equals_scalar_form(name, arity):
    *operands, expected = np.array(build_cases(name, arity), float).T
    assert apply_to_arrays(name, operands).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("name", "operands"),
    [("mod", (1.5, 2)), ("div", (4, 0)), ("rem", (4, 0)), ("/", (0, 0)), ("sqrt", (-1,))],
)
def test_array_form_declines_where_scalar_form_raises(name, operands):
    assert apply_to_arrays(name, [np.array([1.0, operand]) for operand in operands]) is None


@pytest.mark.parametrize(("name", "arity"), [key for key, item in OPERATORS.items() if item.python])
def test_python_form_equals_scalar_form(name, arity):
    rows, expected = build_rows(build_cases(name, arity))
    results = runners.run_in_python(symml.export(build_model(name, arity), "python"), rows)
    assert [label for label, _ in results] == expected


@pytest.mark.parametrize(("name", "arity"), [key for key, item in OPERATORS.items() if item.sql])
def test_sql_form_equals_scalar_form(database, name, arity):
    rows, expected = build_rows(build_cases(name, arity))
    rows.append({"a": None, "b": None, "expected": 0.0})
    columns = [(key, "DOUBLE PRECISION", [row[key] for row in rows]) for key in rows[0]]
    tables = {"data": [("id", "INTEGER", range(len(rows))), *columns]}
    results = database(symml.export(build_model(name, arity), "sql"), tables)
    assert [row[-2] for row in results] == [*expected, "different"]


@pytest.mark.parametrize("name", ["//", "div", "mod", "rem", "round", "truncate", "sign"])
def test_sql_form_accepts_integer_columns(database, name):
    arity = 1 if (name, 1) in OPERATORS else 2
    operator = OPERATORS[name, arity]
    operands = list(itertools.product([-7, 2, 2**31 - 1], repeat=2))
    columns = [
        (key, "INTEGER", values)
        for key, values in zip("ab", zip(*operands, strict=True), strict=True)
    ]
    query = f"SELECT id, {operator.sql(*'ab'[:arity])} AS result FROM data"
    tables = {"data": [("id", "INTEGER", range(len(operands))), *columns]}
    results = database(query, tables)
    assert [float(row[1]) for row in results] == [
        apply_function(name, *row[:arity]) for row in operands
    ]


def test_sql_export_rejects_gcd():
    with pytest.raises(ModelError, match="gcd"):
        symml.export(build_model("gcd", 2), "sql")


@pytest.mark.parametrize(("name", "arity"), OPERATORS)
def test_prolog_form_equals_scalar_form(find_program, name, arity):
    find_program("swipl")
    cases = build_cases(name, arity, [0, 1, -2, 2, 3, 7, 16, 0.5, 1.5, -2.5])
    rows, expected = build_rows(cases)
    facts = [
        f"{key}({index}, {value!r})."
        for index, case in enumerate([*cases, (*cases[0][:-1], rows[-1]["expected"])])
        for key, value in [("a", case[0]), ("b", case[-2]), ("expected", case[-1])]
    ]
    texts = [symml.export(build_model(name, arity), "prolog"), "\n".join(sorted(facts))]
    goal = f"between(0, {len(cases)}, Index), check(Index, Class, Rule)"
    assert [label for label, _ in runners.run_in_prolog(texts, goal)] == expected
