"""Missing values in facts, against SQLite's NULL: in both engines, in proofs and in Prolog."""

import json
import random
import sqlite3

import pytest

import symml
from symml import KnowledgeBase
from symml.cli import run
from symml.logic.parser import parse_observation
from symml.logic.printer import show
from symml.review.verification.runners import run_in_prolog

ENGINES = [None, "forward", "backward"]
HELPERS = """
copy(A, B) :- r(A, B).
same(X, X).
larger(X, Y) :- X > Y.
r_key(A - B) :- r(A, B).
s_key(A - B) :- s(A, B).
reach(A, B) :- r(A, B).
reach(A, C) :- r(A, B), reach(B, C).
"""
EXISTS = "EXISTS (SELECT 1 FROM s WHERE s.a = r.b)"
REACH = (
    "WITH RECURSIVE p(a, b) AS (SELECT * FROM r UNION SELECT r.a, p.b FROM r, p WHERE r.b = p.a)"
)
BODY_TO_SQL = {
    "r(X, Y)": "SELECT a, b FROM r",
    "r(X, _), Y = X": "SELECT a, a FROM r",
    "r(X, X), Y = 0": "SELECT a, 0 FROM r WHERE a = b",
    "r(X, Z), s(Z, Y)": "SELECT r.a, s.b FROM r, s WHERE r.b = s.a",
    "copy(X, Z), copy(Y, Z)": "SELECT p.a, q.a FROM r p, r q WHERE p.b = q.b",
    "r(X, Z), s(W, Y), Z = W": "SELECT r.a, s.b FROM r, s WHERE r.b = s.a",
    "V = Z, V = W, r(X, Z), s(W, Y)": "SELECT r.a, s.b FROM r, s WHERE r.b = s.a",
    "r(X, Z), s(W, Y), Z == W": "SELECT r.a, s.b FROM r, s WHERE r.b = s.a",
    "r(X, Z), s(W, Y), f(Z) = f(W)": "SELECT r.a, s.b FROM r, s WHERE r.b = s.a",
    "r(X, Z), s(W, Y), same(Z, W)": "SELECT r.a, s.b FROM r, s WHERE r.b = s.a",
    "r_key(K), s_key(K), K = X - Y": "SELECT a, b FROM r JOIN s USING (a, b)",
    "r(X, Y), X != Y": "SELECT a, b FROM r WHERE a <> b",
    "r(X, Y), dif(X, Y)": "SELECT a, b FROM r WHERE a <> b",
    "r(X, Y), Y != 1": "SELECT a, b FROM r WHERE b <> 1",
    "r(X, Y), Y in {1, 2}": "SELECT a, b FROM r WHERE b IN (1, 2)",
    "Y > 1, r(X, Y)": "SELECT a, b FROM r WHERE b > 1",
    "r(X, Y), larger(X, Y)": "SELECT a, b FROM r WHERE a > b",
    "r(X, Y), not Y > 1": "SELECT a, b FROM r WHERE (b > 1) IS NOT TRUE",
    "r(X, Y), number(Y)": "SELECT a, b FROM r WHERE b IS NOT NULL",
    "r(X, Y), not compound(Y)": "SELECT a, b FROM r",
    "r(X, Y), Y = missing()": "SELECT a, b FROM r WHERE b IS NULL",
    "r(X, Y), Y != missing()": "SELECT a, b FROM r WHERE b IS NOT NULL",
    "r(X, Z), Y is Z * 2": "SELECT a, b * 2 FROM r WHERE b IS NOT NULL",
    "r(X, Y), between(1, 2, Y)": "SELECT a, b FROM r WHERE b BETWEEN 1 AND 2",
    "r(A, B), member(X, [A, B]), Y = 0": "SELECT a, 0 FROM r UNION SELECT b, 0 FROM r",
    "r(X, Y), not s(Y, _)": f"SELECT a, b FROM r WHERE NOT {EXISTS}",
    "(s(Y, _) ; X = 1), r(X, Y)": f"SELECT a, b FROM r WHERE {EXISTS} OR a = 1",
    "r(X, Z), (s(Z, Y) ; not s(Z, _), Y = missing())": (
        "SELECT r.a, s.b FROM r LEFT JOIN s ON r.b = s.a"
    ),
    "reach(X, Y)": f"{REACH} SELECT * FROM p",
    "reach(1, Y), X = 1": f"{REACH} SELECT * FROM p WHERE a = 1",
    "r(X, _), Y = count { B : s(X, B) }": "SELECT a, (SELECT count(b) FROM s WHERE a = r.a) FROM r",
    "X = 0, Y = count { B, A : r(A, B) }": "SELECT 0, count(b) FROM r",
    "X = 0, Y = sum { B, A : r(A, B) }": "SELECT 0, total(b) FROM r",
    "X = 0, Y = sum { B * 2, A : r(A, B) }": "SELECT 0, total(b * 2) FROM r",
    **{
        f"r(X, _), Y = {function} {{ B : r(X, B) }}": (
            f"SELECT a, {sql_function}(b) FROM r WHERE a IS NOT NULL GROUP BY a HAVING count(b)"
        )
        for function, sql_function in [("min", "min"), ("max", "max"), ("mean", "avg")]
    },
}
RULES = HELPERS + "".join(f"q{i}(X, Y) :- {body}.\n" for i, body in enumerate(BODY_TO_SQL))


def format_value(value):
    return "missing()" if value is None else f"{value:g}"


def build_case(seed):
    """Return the text of two random tables, and SQLite's rows for each query."""
    generator = random.Random(seed)
    database = sqlite3.connect(":memory:")
    facts = ""
    for name in "rs":
        rows = [tuple(generator.choices([1, 2, 3, None], k=2)) for _ in range(7)]
        database.execute(f"CREATE TABLE {name} (a, b)")
        database.executemany(f"INSERT INTO {name} VALUES (?, ?)", set(rows))
        facts += "".join(f"{name}({format_value(a)}, {format_value(b)}).\n" for a, b in rows)
    expected = [set(database.execute(sql)) for sql in BODY_TO_SQL.values()]
    database.close()
    return facts, expected


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("engine", ENGINES)
def test_query_treats_missing_as_sql_null(seed, engine):
    facts, expected = build_case(seed)
    kb = KnowledgeBase.parse(facts + RULES)
    for index, body in enumerate(BODY_TO_SQL):
        if engine == "forward" and ("same" in body or "larger" in body):
            continue
        assert set(kb.query(f"q{index}(X, Y)", engine).rows()) == expected[index], body
        assert {(row["X"], row["Y"]) for row in kb.query(body, engine)} == expected[index], body


@pytest.mark.parametrize("seed", range(2))
def test_why_proves_each_answer_with_missing_values(seed):
    facts, expected = build_case(seed)
    kb = KnowledgeBase.parse(facts + RULES)
    for index, body in enumerate(BODY_TO_SQL):
        goals = [f"q{index}({format_value(x)}, {format_value(y)})" for x, y in expected[index]]
        if goals:
            goals.append(body)
        for goal in goals:
            proof = kb.why(goal)
            assert proof.holds and (proof.root.because or proof.root.kind == "fact"), (goal, body)
            assert "present" not in str(proof) and "complete" not in str(proof)
        assert not kb.why(f"q{index}(missing(), 99)").holds


@pytest.mark.parametrize("seed", range(3))
def test_prolog_export_treats_missing_as_sql_null(seed, find_program):
    find_program("swipl")
    facts, expected = build_case(seed)
    text = symml.export(KnowledgeBase.parse(facts + RULES), "prolog")
    goal = " ; ".join(f"q{i}(X, Y), Class = {i}, Rule = [X, Y]" for i in range(len(expected)))
    actual = [set() for _ in expected]
    for index, row in run_in_prolog([text], goal):
        actual[int(index)].add(tuple(json.loads(row.replace("missing()", "null"))))
    assert dict(zip(BODY_TO_SQL, actual, strict=True)) == dict(
        zip(BODY_TO_SQL, expected, strict=True)
    )


def test_missing_value_added_after_a_query_does_not_join():
    kb = KnowledgeBase.parse("r(1, 2). r(2, 3). two(A, C) :- r(A, B), r(B, C).")
    prepared = kb.prepare("two(A, C)", "A")
    assert kb.query("two(A, C)").rows() == [(1, 3)]
    kb.add("r(4, missing()). r(missing(), 1).")
    assert kb.query("two(A, C)").rows() == [(1, 3), (None, 2)]
    assert not prepared(4) and not prepared(None)
    assert prepared.batch([1, None]).rows() == [(1, 3)]


def test_why_not_names_the_missing_variable():
    kb = KnowledgeBase.parse("pay(bob, missing()). rich(P) :- pay(P, Amount), Amount > 9.")
    assert str(kb.why_not("rich(bob)")).endswith("Amount has a value  [missing]")


@pytest.mark.parametrize("engine", ENGINES)
def test_classifier_reads_missing_as_no_value(engine, find_program):
    kb = KnowledgeBase.parse("""
        age(a, missing()). age(b, 3). age(c, 7).
        observation a {}. observation b {}. observation c {}.
        classifier k { if age > 5 then old. if age != 7 then young. if age is missing then unknown.
                       otherwise never. }""")
    expected = [("a", "unknown"), ("b", "young"), ("c", "old")]
    assert kb.query("k(O, C)", engine).rows() == expected
    assert "age is missing" in str(kb.why("k(a, C)"))
    assert kb.classify(parse_observation("age(this, missing())"))[0][0] == "unknown"
    find_program("swipl")
    assert run_in_prolog([symml.export(kb, "prolog")], "k(Class, Rule)") == expected


def test_missing_value_is_printed_saved_and_retracted(tmp_path, capsys):
    facts = "".join(f"r({n}, missing()).\n" for n in range(2, 40))
    kb = KnowledgeBase.parse(f"r(0, 1.5).\n{facts}word(missing).")
    assert len(kb.program.statements) == 1
    assert kb.query("word(W)").rows() == [("missing",)]
    assert kb.retract("r(39, _).") == 1
    path = tmp_path / "saved.kb"
    kb.save(path)
    answers = KnowledgeBase.read(path).query("r(A, B), A < 3")
    assert answers.to_frame()["B"].to_list() == [1.5, None]
    assert show(answers.to_terms()[1][1]) == "missing()"
    outputs = {}
    for output_format in ("csv", "json"):
        assert run(["query", str(path), "-q", "r(A, B), A < 3", "--format", output_format]) == 0
        outputs[output_format] = capsys.readouterr().out
    assert outputs["csv"] == "A,B\n0,1.5\n2,\n"
    assert json.loads(outputs["json"])[1] == {"A": 2, "B": None}
