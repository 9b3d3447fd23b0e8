"""Text, dates and money: column forms against row forms, and dates against DuckDB."""

import random
from datetime import date, timedelta
from decimal import ROUND_HALF_UP, Decimal

import pytest

from symml import Classifier, KnowledgeBase, Limits
from symml.engine import function_calls
from symml.errors import LimitError, QueryError

TEXT_GOALS = [
    "atom_length(T, X)",
    "atom_length(T, N)",
    "upcase_atom(T, X), downcase_atom(X, Y)",
    "atom_concat(T, N, X)",
    "atom_concat(a, X, T)",
    "atom_concat(X, b, T)",
    "sub_atom(T, N, 2, _, X)",
    "sub_atom(abcdef, N, 2, X, Y)",
    "sub_atom(T, X, _, N, a)",
    "sub_atom(T, N, _, _, é)",
    "sub_atom(T, _, N, 1, X)",
    "sub_atom(T, 1, X, N, Y)",
    "sub_atom(T, _, _, _, ab)",
    "sub_atom('a-b1', _, _, _, T)",
    "atomic_list_concat([X, Y], '-', T)",
    "atomic_list_concat([T, N, x], '-', X)",
    r"member(P, ['^a', '\\d$', 'É'/i]), re_match(P, T)",
]
DATE_GOALS = [
    "X is A - B",
    "X is A + N, Y is N + B, Z is A - N / 2",
    "A + N > B",
    "X is max(A, B), X is A + 0",
    "years_between(A, B, X), years_between(A, '2000-02-29', Y)",
    "add_months(A, N, X), add_months('2024-01-31 09:30:00', N, Y)",
    "date_parts(A, X, Y, Z), date_parts(D, 2023, Y, Z)",
    "X is round((A - B) / 200, 2)",
]


@pytest.fixture(scope="module")
def date_rows():
    rng = random.Random(0)
    starts = [date(1, 1, 1) + timedelta(rng.randrange(2000, 3_600_000)) for _ in range(100)]
    starts += [date(2024, 1, 27) + timedelta(offset) for offset in range(70)]
    return [
        (day, day + timedelta(rng.randrange(-800, 800)), rng.randrange(-30, 30)) for day in starts
    ]


@pytest.fixture(scope="module")
def kb(date_rows):
    rng = random.Random(0)
    kb = KnowledgeBase.parse("")
    texts = ["".join(rng.choices("ab-é1ßΣ", k=rng.randrange(6))) for _ in range(300)]
    kb.add_facts("text", [(text, rng.randrange(4)) for text in texts])
    kb.add_facts("dates", date_rows)
    return kb


@pytest.mark.parametrize(
    "goal",
    [
        *(f"text(T, N), {goal}" for goal in TEXT_GOALS),
        *(f"dates(A, B, N), {goal}" for goal in DATE_GOALS),
    ],
)
def test_column_form_equals_row_form(kb, goal, monkeypatch):
    monkeypatch.setattr(function_calls, "MIN_VECTORIZED_ROWS", 2)
    expected = kb.query(goal, "backward").rows()
    assert expected
    assert kb.query(goal, "forward").rows() == expected


def test_date_functions_agree_with_duckdb(kb, date_rows):
    duckdb = pytest.importorskip("duckdb")
    values = ", ".join(f"(DATE '{a}', DATE '{b}', {n})" for a, b, n in date_rows)
    expected = duckdb.sql(f"""
        SELECT a::TEXT, b::TEXT, n, b - a, (a + n)::TEXT, year(age(b, a)),
               (a + to_months(n))::DATE::TEXT, year(a), month(a), day(a)
        FROM (VALUES {values}) AS t(a, b, n)""").fetchall()
    goal = """dates(A, B, N), Days is B - A, Due is A + N, years_between(A, B, Years),
        add_months(A, N, Later), date_parts(A, Y, M, D)"""
    assert kb.query(goal).rows() == sorted(expected)


@pytest.mark.parametrize("engine", ["forward", "backward"])
def test_round_equals_decimal_rounding(engine):
    rng = random.Random(0)
    values = [Decimal(rng.randrange(-(10**6), 10**6) * 5).scaleb(-3) for _ in range(500)]
    kb = KnowledgeBase.parse("")
    kb.add_facts("amount", list(map(float, values)))
    expected = {(float(x), float(x.quantize(Decimal("0.01"), ROUND_HALF_UP))) for x in values}
    assert set(kb.query("amount(X), Y is round(X, 2)", engine).rows()) == expected


def test_regular_expression_takes_linear_time():
    kb = KnowledgeBase.parse("")
    kb.add_facts("text", ["a" * 5000 + "b"])
    assert not kb.query("text(T), re_match('^(a+)+$', T)")


@pytest.mark.parametrize("engine", ["forward", "backward"])
def test_growing_text_reaches_the_fact_limit(engine):
    kb = KnowledgeBase.parse("s(a). s(Y) :- s(X), atom_concat(X, X, Y).", Limits(facts=100_000))
    with pytest.raises(LimitError, match="facts"):
        kb.query("s(X)", engine)


def test_column_with_a_bad_value_raises_the_row_error(monkeypatch):
    monkeypatch.setattr(function_calls, "MIN_VECTORIZED_ROWS", 2)
    kb = KnowledgeBase.parse("d('2024-01-01'). d('2023-02-29'). t(a). t('\\xD800\\').")
    with pytest.raises(QueryError, match="'2023-02-29' is not an ISO date"):
        kb.query("d(D), date_parts(D, Y, _, _)", "forward")
    assert kb.query("t(_T), atom_length(_T, N)", "forward").rows() == [(1,)]


def test_classifier_calls_a_function_unless_an_attribute_has_its_name():
    rules = "size(X, N) :- t(X, T), atom_length(T, N)."
    model = Classifier.parse(f"{rules} classifier c {{ if size > 2 then long. otherwise short. }}")
    assert model.predict({"t": ["abc", "a"]}).tolist() == ["long", "short"]
    model = Classifier.parse("""other(X) :- atom_length(X, N), N != 5.
        classifier c { attribute atom_length: number. if other(this) then y. otherwise n. }""")
    assert model.predict({"atom_length": [None]}).tolist() == ["n"]
    assert model.predict({"atom_length": [5, 2]}).tolist() == ["n", "y"]


@pytest.mark.parametrize("goal", ["D is S + 30", "add_months(S, 1, D)"])
def test_computed_date_is_not_silently_joined_with_another_spelling(goal):
    kb = KnowledgeBase.parse("sent('2024-01-01'). holiday('31/01/2024').")
    with pytest.raises(QueryError, match="spelt differently"):
        kb.query(f"sent(S), {goal}, holiday(D)")
