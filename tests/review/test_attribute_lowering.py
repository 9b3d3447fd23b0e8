"""An attribute test gives one answer in both engines and in the Prolog export."""

import pytest

import symml
from symml.models.classifier import Classifier
from symml.review.verification import runners

PROPOSITION_CASES = [
    ("large", ["yes", "no"]),
    ("not large", ["no", "yes"]),
    ("large = false", ["no", "no"]),
    ("large != false", ["yes", "no"]),
    ("large != true", ["no", "no"]),
    ("large in {true, false}", ["yes", "no"]),
    ("large is missing", ["no", "yes"]),
    ("large is not missing", ["yes", "no"]),
]


def build_text(test):
    return f"""large :- x(_, Value), Value > 1.
    classifier k {{ attribute x: number. r1: if {test} then yes. otherwise no. }}"""


@pytest.mark.parametrize("engine", ["forward", "backward"])
@pytest.mark.parametrize(("test", "expected"), PROPOSITION_CASES)
def test_engine_reads_proposition_as_value_true(engine, test, expected):
    observations = "observation a { x = 2 }. observation b { x = 0 }."
    knowledge_base = symml.KnowledgeBase.parse(build_text(test) + observations)
    assert [label for _, label in knowledge_base.query("k(O, C)", engine).rows()] == expected


@pytest.mark.parametrize(("test", "expected"), PROPOSITION_CASES)
def test_prolog_export_reads_proposition_as_value_true(find_program, test, expected):
    find_program("swipl")
    texts = [
        symml.export(Classifier.parse(build_text(test)), "prolog"),
        "symml_observation(a, [x(a, 2)]). symml_observation(b, [x(b, 0)]).",
    ]
    results = runners.run_in_prolog(texts, "member(O, [a, b]), k(O, Class, Rule)")
    assert [label for label, _ in results] == expected


def assert_all_routes_predict(text, table, expected):
    model = Classifier.parse(text)
    assert model.predict(table).tolist() == expected
    namespace = {}
    exec(symml.export(model, "python"), namespace)
    rows = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    assert [namespace["predict"](row) for row in rows] == expected


@pytest.mark.parametrize(("test", "expected"), PROPOSITION_CASES)
def test_table_needs_no_column_for_proposition(test, expected):
    assert_all_routes_predict(build_text(test), {"x": [2, 0]}, expected)


def test_declared_attribute_is_true_by_its_column_or_its_proposition():
    text = build_text("large").replace("r1:", "attribute large: category. r1:")
    table = {"x": [2, 0, 0], "large": ["false", "true", "false"]}
    assert_all_routes_predict(text, table, ["yes", "yes", "no"])


@pytest.mark.parametrize("name", ["atom_length", "length"])
@pytest.mark.parametrize(
    "condition", ["{}(this, L) and L > 10", "not ({}(this, L) and L <= 10)", "big(this)"]
)
def test_undeclared_column_may_have_the_name_of_a_built_in(name, condition):
    text = f"""big(Row) :- {name}(Row, L), L > 10.
    classifier k {{ if {condition.format(name)} then yes. otherwise no. }}"""
    assert_all_routes_predict(text, {name: [20, 5]}, ["yes", "no"])


@pytest.mark.parametrize(
    "goal", ["member(K, [ab])", "dif(K, c)", "atom_length(K, 2)", "atom_chars(K, L), length(L, 2)"]
)
def test_built_in_on_a_value_is_no_column(goal):
    model = Classifier.parse(f"classifier k {{ if code(this, K), {goal} then yes. otherwise no. }}")
    assert model.predict({"code": ["ab", "c"]}).tolist() == ["yes", "no"]
