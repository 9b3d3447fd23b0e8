"""Text, dates and the selecting aggregates in SQL and Python, against the engine."""

import random
from datetime import datetime, timedelta

import pytest

import symml
from symml import Classifier, KnowledgeBase
from symml.errors import ModelError
from symml.review.verification import runners

FACTS = """
fee(a, 3, post). fee(a, 1, mail). fee(a, 1, fax). fee(b, 2, post).
holiday('2024-02-28'). holiday('2024-12-25').
total(K, T) :- T = sum { F, W : fee(K, F, W) }.
"""
ARITHMETIC_GOALS = [
    "V is B - A",
    "V is max(A, B) - min(A, '2024-06-01') + N",
    "A + N * 20 > B - 0.5, V = 1",
    "D is 30 + A, V is D - B",
    "holiday(H), H > A, V is H - A",
    "X = argmax { F, W : fee(a, F, W) }, fee(a, V, X)",
    "X = argmin { F, W : fee(a, F, W) }, X != mail, V = N",
    "total(K, S), S > 2, V is S + N",
    "total(z, S), V is S + N",
]
FUNCTION_GOALS = [
    "atom_length(T, V)",
    "sub_atom(T, V, _, 0, b)",
    "sub_atom(T, 0, 1, V, K), fee(K, _, _)",
    "sub_atom(T, _, _, _, ab), V = 1",
    "atom_concat(a, R, T), atom_length(R, V)",
    "atomic_list_concat([T, 7, T], '-', J), atom_length(J, V)",
    "years_between('1990-07-01', A, V)",
    "date_parts(A, Y, M, D), V is Y * 10000 + M * 100 + D",
    "add_months(A, N, L), V is L - B",
    "date_parts(A, _, M, D), date_parts(S, 2023, M, D), V is S - A",
]


def build_rows():
    rng = random.Random(0)
    dates = [datetime(2024, 1, 31), datetime(2024, 2, 29), datetime(1999, 12, 31, 18)]
    dates += [datetime(2023, 1, 1) + timedelta(rng.randrange(700)) for _ in range(9)]
    return [
        {
            "a": str(date).removesuffix(" 00:00:00"),
            "b": str(rng.choice(dates)).removesuffix(" 00:00:00"),
            "n": float(rng.randrange(-14, 14)),
            "t": "".join(rng.choices("abé", k=rng.randrange(1, 5))),
        }
        for date in dates
    ]


def build_model(goal, rules=""):
    """Return a classifier that predicts `equal` if `goal` can bind V to the column `expected`."""
    return Classifier.parse(
        f"""{FACTS} {rules}
        classifier check {{
          attribute a: date. attribute b: date. attribute n: number. attribute t: category.
          attribute expected: number.
          r1: if a(this, A) and b(this, B) and n(this, N) and t(this, T) and expected(this, E)
              and ({goal}) and V =:= E then equal.
          otherwise different.
        }}"""
    )


def build_cases(goal):
    """Return rows whose `expected` is the engine's V, or 1 if it has none, and their labels."""
    kb = KnowledgeBase.parse(FACTS)
    rows, labels = build_rows(), []
    for row in rows:
        answers = kb.query("A = '{a}', B = '{b}', N = {n}, T = '{t}', ".format(**row) + goal)
        row["expected"] = float(answers[0]["V"]) if answers else 1.0
        labels.append("equal" if answers else "different")
    assert "equal" in labels
    return [*rows, rows[0] | {"expected": -0.125}], [*labels, "different"]


def test_sql_agrees_with_engine(database):
    column_types = {"a": "TIMESTAMP", "b": "TEXT", "t": "TEXT"}
    for goal in ARITHMETIC_GOALS + FUNCTION_GOALS:
        rows, expected = build_cases(goal)
        columns = [
            (name, column_types.get(name, "DOUBLE PRECISION"), [row[name] for row in rows])
            for name in rows[0]
        ]
        tables = {"data": [("id", "INTEGER", range(len(rows))), *columns]}
        results = database(symml.export(build_model(goal), "sql"), tables)
        assert [row[-2] for row in results] == expected, goal


@pytest.mark.parametrize("goal", ARITHMETIC_GOALS)
def test_python_agrees_with_engine(goal):
    rows, expected = build_cases(goal)
    results = runners.run_in_python(symml.export(build_model(goal), "python"), rows)
    assert [label for label, _ in results] == expected


@pytest.mark.parametrize(
    ("goal", "rules", "message"),
    [
        ("re_match(a, T), V = 1", "", "re_match"),
        ("upcase_atom(T, U), atom_length(U, V)", "", "upcase_atom"),
        ("atom_length(N, V)", "", "on a number"),
        ("D is A + 1, date_parts(D, V, _, _)", "", "on a computed date"),
        ("L = list { F : fee(T, F, _) }, V = L", "", "a list"),
        ("best(T, V)", ":- table best(_, min). best(K, F) :- fee(K, F, _).", "table mode"),
        ("c(T, V)", "c(K, S) :- fee(K, _, W), S = sum { X : c(W, X) }.", "through an aggregate"),
        ("d(D), V is D - A", "d(D) :- holiday(D) ; d(E), D is E + 1.", "computed dates"),
    ],
)
def test_sql_rejects_what_it_cannot_express(goal, rules, message):
    with pytest.raises(ModelError, match=f"SQL cannot express .*{message}"):
        symml.export(build_model(goal, rules), "sql")
