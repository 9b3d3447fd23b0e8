"""Large models run in their targets, or are refused with the cause."""

import datetime
import io

import openpyxl
import pytest

import symml
from symml.errors import LimitError
from symml.models.classifier import Classifier
from symml.review.exports import unfolding
from symml.review.verification import runners

INDICES = range(1100)
THRESHOLD_RULES = " ".join(f"if x < {n} then c{n % 2}." for n in INDICES)
DAYS = [str(datetime.date(2000, 1, 1) + datetime.timedelta(n)) for n in INDICES]


def build_model(body, background="", kind="number"):
    text = f"{background} classifier k {{ attribute x: {kind}. if {body} then y. otherwise n. }}"
    return Classifier(symml.KnowledgeBase.parse(text).program, name="k")


def build_chain_model(length, formula):
    steps = (f"d{n + 1}(R, S) :- d{n}(R, T), S is {formula}." for n in range(length))
    return build_model(f"d{length} > 5", f"d0(R, S) :- x(R, S). {' '.join(steps)}")


def build_formula_model(text):
    return build_model("s > 100", f"s(R, S) :- x(R, X), S is {text}.")


LARGE_MODEL_BUILDERS = {
    "conditions": lambda: build_model(" and ".join(f"x != {n}" for n in INDICES)),
    "numbers": lambda: build_model(f"x in {{{', '.join(map(str, INDICES))}}}"),
    "clauses": lambda: build_model("p(this)", " ".join(f"p(R) :- x(R, {n})." for n in INDICES)),
    "union": lambda: build_model(
        "x(this, X) and p(X)",
        "q(1). " + " ".join(f"p(Y) :- q(X), Y is X + {n}." for n in INDICES[:510]),
    ),
    "sum": lambda: build_formula_model(" + ".join(["X * 2 - X"] * 45)),
    "max": lambda: build_formula_model(
        "max(" * 30 + "0" + "".join(f", X - {n})" for n in range(30))
    ),
    "classifier": lambda: build_model(
        "inner = c1", f"classifier inner {{ {THRESHOLD_RULES} otherwise z. }}"
    ),
}


@pytest.mark.parametrize("name", LARGE_MODEL_BUILDERS)
def test_sqlite_and_python_run_large_rules(name):
    model, values = LARGE_MODEL_BUILDERS[name](), [None, -5.0, 2.0, 3.0, 500.0, 2000.0]
    expected = model.predict({"x": values}).tolist()
    assert set(expected) == {"y", "n"}
    columns = [("n", "INTEGER", range(len(values))), ("x", "FLOAT8", values)]
    rows = runners.run_in_sqlite(symml.export(model, "sql"), {"data": columns})
    assert [row[-2] for row in rows] == expected
    answers = runners.run_in_python(symml.export(model, "python"), [{"x": x} for x in values])
    assert [label for label, _ in answers] == expected


def test_sql_export_supports_large_date_set(database):
    model = build_model(f"x in {{{', '.join(map(repr, DAYS[:120]))}}}", kind="date")
    columns = [("n", "INTEGER", [1, 2]), ("x", "DATE", DAYS[119:121])]
    rows = database(symml.export(model, "sql"), {"data": columns})
    assert [row[-2] for row in rows] == ["y", "n"]


def test_sql_division_by_zero_fails_condition_inside_max(database):
    query = symml.export(build_formula_model("max(1 / X, 200)"), "sql")
    columns = [("n", "INTEGER", [1, 2]), ("x", "INTEGER", [0, 1])]
    assert [row[-2] for row in database(query, {"data": columns})] == ["n", "y"]


@pytest.mark.parametrize("to", ["sql", "python"])
@pytest.mark.parametrize(("length", "step"), [(40, "T * T"), (200, "1 + T"), (400, "T")])
def test_export_rejects_too_deep_expressions(to, length, step):
    with pytest.raises(LimitError, match="deep"):
        symml.export(build_chain_model(length, step), to)


@pytest.mark.parametrize("negation", ["", "not"])
@pytest.mark.parametrize("special_value", ["a b", "<&é", 'a"b', "a\\\\"])
def test_pmml_export_supports_large_category_sets(
    negation, special_value, find_program, monkeypatch
):
    find_program("java")
    monkeypatch.setattr(pytest.importorskip("pypmml").Model, "close", lambda: None)
    values = ", ".join(f"'{value}'" for value in [special_value, *"bcdefghij", "01"])
    [result] = symml.verify(build_model(f"{negation} x in {{{values}}}", kind="category"), "pmml")
    assert result.row_count > 10 and not result.mismatches


def test_xlsx_export_continues_long_cell_in_next_rows():
    values = [f"value_{n}" for n in range(6000)]
    model = build_model(f"x in {{{', '.join(values)}}}", kind="category")
    sheet = openpyxl.load_workbook(io.BytesIO(symml.export(model, "xlsx")))["Rules"]
    _, *rows, otherwise = sheet.values
    assert [row[0] for row in rows] == ["r1"] * 3 and otherwise[0] == "otherwise"
    assert "".join(row[2] for row in rows) == f"x is one of {', '.join(values)}"


def test_tree_drawings_show_all_digits_of_large_counts():
    model = Classifier.parse("classifier k { if x > 1 then y [y: 1234567]. otherwise n. }")
    assert "y: 1234567" in symml.draw_tree(model) and ">1234567<" in symml.draw(model)


def test_doubling_calls_are_refused(monkeypatch):
    monkeypatch.setattr(unfolding, "MAX_UNFOLDED_CALLS", 100)
    clauses = "".join(f"p{i + 1}(X) :- p{i}(X), p{i}(X). " for i in range(40))
    block = "classifier k { attribute x: number. if p40(this) then a. otherwise b. }"
    model = symml.Classifier.parse(f"p0(X) :- x(X, V), V > 1. {clauses}{block}")
    with pytest.raises(LimitError, match="over 100 calls"):
        symml.export(model, "sql")


def test_pmml_of_long_scorecard_is_not_deeply_nested():
    rules = "".join(f"if x > {index} then +1. " for index in range(256))
    text = f"scorecard k {{ start at 0. {rules} decide a if score >= 5 otherwise b. }}"
    lines = symml.export(symml.ScorecardModel.parse(text), "pmml").splitlines()
    assert max(len(line) - len(line.lstrip()) for line in lines) < 40
