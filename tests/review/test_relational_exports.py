"""Derived attributes and first-order rules, in Prolog, SQL and Python."""

import csv

import pytest

import symml
from symml.data.relational.examples import Examples
from symml.engine.knowledge_base import KnowledgeBase
from symml.errors import ModelError
from symml.logic.program import Observation
from symml.models.classifier import Classifier
from symml.models.theory import Theory
from symml.review.verification import runners
from symml.review.verification.verify import verify

DERIVED = """
limit(own, 30). limit(rent, 20.5). risky(casino). risky('O''Neil').
ratio(X, R) :- R is D / I * 100, debt(X, D), income(X, I).
band(X, low) :- income(X, I), I < 10.
band(X, high) :- income(X, I), I >= 100.
band(X, odd) :- job(X, J), risky(J).
above(A, B) :- A > B.
classifier tier { if debt > 50 then deep. if debt is missing then unknown. otherwise shallow. }
classifier k {
  attribute housing: category {own, rent}.
  attribute job: category {casino, cook, 'O''Neil'}.
  if ratio > 40 and band != low then a.
  if housing(this, H) and limit(H, L) and debt(this, D) and above(D, L) then b.
  if N = count { B : band(this, B) } and N >= 2 then c.
  if M = max { L : limit(_, L) } and income(this, I) and I > M and tier = unknown then d.
  if not band in {low, odd} and (job(this, cook) or housing(this, own)) then e.
  if ratio is missing and not (job(this, J) and risky(J)) then f.
  otherwise g.
}"""
TRAINS = """
classifier k {
  attribute speed: number.
  if has_car(this, C) and short(C) and not open(C) and speed > 1 then east.
  if T = sum { W, C : has_car(this, C) and weight(C, W) } and T > 5 then heavy.
  if N = count { C : has_car(this, C) } and N = 0 then empty.
  otherwise west.
}"""
CARS = {
    "has_car": [("t1", "c1"), ("t2", "c2"), ("t2", "c3"), ("t2", "c3"), ("t3", "c4"), ("t4", None)],
    "short": [("c1",), ("c2",)],
    "open": [("c2",)],
    "weight": [("c2", 3.0), ("c3", 3.0), ("c4", 5.0)],
}
FAMILY = (
    "mother(a, b). father(b, c). mother(c, d). father(d, a). mother(x, y). age(a, 1.0). age(x, 2)."
)
PAIRS = [f"up({p}, {q})" for p in "abcdxy" for q in "abcdxy"]
THEORIES = [
    "up(X, Y) :- mother(X, Y). up(X, Z) :- up(X, Y), father(Y, Z).",
    "up(X, Y) :- mother(X, Y). up(X, Z) :- mother(X, Y), up(Y, Z). "
    "up(X, Z) :- father(X, Y), up(Y, Z).",
    "p(X, Y) :- mother(X, Y) ; father(X, Y). up(X, Y) :- p(X, Y). up(X, Z) :- up(X, Y), up(Y, Z).",
    "up(X, X) :- age(X, 1). up(X, Y) :- age(X, A), age(Y, B), A > B. "
    "up(X, y) :- mother(X, _), not age(X, _).",
]


def parse_theory(text):
    return Theory.parse(f":- set(target, up/2). {text}")


def assert_verified(model, to, data=None):
    results = [result for result in verify(model, to, data) if not result.skip_reason]
    assert results
    for result in results:
        assert not result.mismatches, str(result)


def build_tables(relations):
    def build_column(index, values):
        return f"c{index}", "DOUBLE PRECISION" if isinstance(values[0], float) else "TEXT", values

    return {
        name: [build_column(index, values) for index, values in enumerate(zip(*rows, strict=True))]
        for name, rows in relations.items()
    }


@pytest.mark.parametrize("to", ["sql", "python", "prolog"])
def test_exports_support_derived_attributes(to, find_program):
    if to == "prolog":
        find_program("swipl")
    model = Classifier(KnowledgeBase.parse(DERIVED).program, name="k")
    assert_verified(model, to)


def test_sql_export_joins_relations(database):
    trains = [("train", "TEXT", ["t1", "t2", "t3", "t4"]), ("speed", "INTEGER", [2, 2, 2, None])]
    query = symml.export(Classifier.parse(TRAINS), "sql", table="trains", key="train")
    rows = database(query, {"trains": trains, **build_tables(CARS)})
    assert [row[-2] for row in rows] == ["east", "heavy", "west", "empty"]


def test_python_export_reads_relations():
    module, facts = {}, CARS | {"has_car": CARS["has_car"][:-1]}
    exec(symml.export(Classifier.parse(TRAINS), "python"), module)
    answers = [module["predict"]({"id": f"t{n}", "speed": 2}, facts) for n in (1, 2, 3, 4)]
    assert answers == ["east", "heavy", "west", "empty"]


@pytest.mark.parametrize("text", THEORIES)
@pytest.mark.parametrize("to", ["sql", "prolog"])
def test_exports_support_recursive_theories(text, to, find_program):
    if to == "prolog":
        find_program("swipl")
    examples = Examples.of(FAMILY, PAIRS)
    assert set(parse_theory(text).predict(examples)) == {"pos", "neg"}
    assert_verified(parse_theory(text), to, examples)


@pytest.mark.parametrize("order", [1, -1])
def test_prolog_export_loads_before_or_after_background(order, find_program):
    find_program("swipl")
    text = symml.export(parse_theory(THEORIES[0] + "up(X, X) :- absent(X)."), "prolog")
    assert ":- table up/2." in text and "module" not in text
    answers = runners.run_in_prolog([text, FAMILY][::order], "setof(Y, up(a, Y), Class), Rule = r")
    assert answers == [("[b,c]", "r")]


def test_exports_support_theory_without_clauses(find_program):
    find_program("swipl")
    for to in ("prolog", "sql"):
        assert_verified(parse_theory(":- dynamic up/2."), to, Examples.of(FAMILY, PAIRS))


def test_prolog_export_handles_builtin_name_empty_predicate_and_integral_float(find_program):
    find_program("swipl")
    model = Classifier.parse(
        "classifier k { if absent = a then x. if length = 1 then y. otherwise z. }"
    )
    texts = [symml.export(model, "prolog"), "length(a, 1.0). length(b, 2)."]
    answers = runners.run_in_prolog(texts, "member(O, [a, b, c]), k(O, Class, Rule)")
    assert answers == [("y", "r2"), ("z", "otherwise"), ("z", "otherwise")]


def test_prolog_export_keeps_observation_facts_local(find_program):
    find_program("swipl")
    model = Classifier.parse("""
        near(X, Y) :- link(X, Y). near(X, Z) :- near(X, Y), link(Y, Z). wet :- rain.
        observation t1 { has_car(this, c1), short(c1), link(a, b), link(b, a) }.
        observation t2 { has_car(this, c1), link(a, b) }.
        observation t3 { rain }.
        classifier k {
          if has_car(this, C) and short(C) and near(a, a) then east.
          if wet() then wet.
          otherwise west.
        }""")
    expected = [("east", "r1"), ("west", "otherwise"), ("wet", "r2")]
    assert model.classify(model.program.find(Observation)) == expected
    assert runners.run_in_prolog([symml.export(model, "prolog")], "k(_, Class, Rule)") == expected
    assert_verified(model, "prolog")


def test_prolog_export_has_same_answer_counts_as_knowledge_base(examples, find_program):
    find_program("swipl")
    kb = symml.load(examples / "family.kb")
    goals = [(p, f"{p.name}({', '.join('ABC'[: p.arity])})") for p in kb.predicates if p.arity]
    counts = ";".join(f"aggregate_all(count, {g}, {g}, Class), Rule = {p.name}" for p, g in goals)
    expected = [(str(len(kb.query(goal))), p.name) for p, goal in goals]
    assert runners.run_in_prolog([symml.export(kb, "prolog")], counts) == expected


def test_sql_export_reads_tables_of_training_database(database, tmp_path):
    data = {
        "trains": [("id", "INTEGER", [1, 2, 3]), ("direction", "TEXT", ["east", "west", "west"])],
        "cars": [("id", "INTEGER", [7, 8]), ("tid", "INTEGER", [1, 2]), ("len", "TEXT", "sl")],
    }
    for name, columns in data.items():
        with (tmp_path / f"{name}.csv").open("w", newline="") as file:
            cells = ([header, *values] for header, _, values in columns)
            csv.writer(file).writerows(zip(*cells, strict=True))
    (tmp_path / "m.kb").write_text("""
        :- set(target, 'trains.direction').
        :- set(keys, ['trains.id', 'cars.id', 'cars.tid=trains.id']).
        classifier direction {
          if cars_tid(C, this) and cars_len(C, s) then east. otherwise west.
        }""")
    model = symml.load(tmp_path / "m.kb")
    expected = model.predict(model.read_data([tmp_path])[0]).tolist()
    assert [row[-2] for row in database(symml.export(model, "sql"), data)] == expected
    assert expected == ["east", "west", "west"]


@pytest.mark.parametrize(
    ("to", "text", "message"),
    [
        ("pmml", "p(a).", "PMML cannot express"),
        ("python", "p(X) :- q(X). p(X) :- p(Y), r(Y, X).", "recursion in p"),
        ("sql", "p(X) :- q(X). p(X) :- s(X). s(X) :- p(Y), r(Y, X).", "mutual recursion"),
        ("sql", "p(X) :- q(X). p(X) :- p(Y), p(Z), r(Y, Z, X).", "calls p twice"),
        ("sql", "p(X) :- q(L), member(X, L).", "member/2"),
        ("sql", "p(f(a)).", r"the term f\(a\)"),
        ("prolog", "p(X) :- var(X). var(a).", "define var/1"),
    ],
)
def test_export_rejects_unsupported_constructs(to, text, message):
    model = Classifier.parse(text + " classifier k { if p(this) then y. otherwise n. }")
    with pytest.raises(ModelError, match=message):
        symml.export(model, to)
