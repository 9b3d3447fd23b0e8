"""Every executable export returns the same prediction and rule as symml."""

import datetime
import json
import math
import random
import sqlite3
import subprocess
import sys

import numpy as np
import pytest

import symml
from symml.errors import ModelError
from symml.models.classifier import Classifier
from symml.review.exports import sql, sql_expressions
from symml.review.verification import runners
from symml.review.verification.boundary_rows import generate_boundary_rows
from symml.review.verification.verify import is_same_label, verify
from tests.review.random_rules import generate_case

TYPES = {"number": "DOUBLE PRECISION", "date": "TIMESTAMP", "category": "TEXT"}


def parse_classifier(text):
    return Classifier.parse(f"classifier k {{ {text} }}")


def assert_same_decisions(answers, expected):
    assert [row[-1] for row in answers] == [rule for _, rule in expected]
    for (label, _), row in zip(expected, answers, strict=True):
        assert is_same_label(label, row[-2])


def assert_verified(model, to, data=None):
    results = [result for result in verify(model, to, data) if not result.skip_reason]
    assert results
    for result in results:
        assert result.row_count and not result.mismatches, str(result)


def query_rule_names(database, model, kind, values):
    columns = [("n", "INTEGER", range(len(values))), ("x", kind, values)]
    return [row[-1] for row in database(symml.export(model, "sql"), {"data": columns})]


@pytest.mark.parametrize("seed", range(9))
def test_sql_export_matches_reference(seed, database):
    model, X, expected = generate_case(seed)
    columns = [(a.column, TYPES[a.kind], [row[a.column] for row in X]) for a in model.schema_]
    table = [("n", "INTEGER", range(len(X))), *columns]
    assert_same_decisions(
        database(symml.export(model, "sql", table="my table"), {"my table": table}), expected
    )


@pytest.mark.parametrize("seed", range(30))
def test_decide_and_python_export_match_reference(seed):
    model, X, expected = generate_case(seed)
    decisions = model.decide(X)
    actual = zip(decisions.prediction.tolist(), decisions.rule.tolist(), strict=True)
    assert list(actual) == expected
    assert runners.run_in_python(symml.export(model, "python"), X) == expected


@pytest.mark.parametrize("seed", range(9))
def test_prolog_export_matches_random_classifiers(seed, find_program):
    find_program("swipl")
    model, X, _ = generate_case(seed)
    assert_verified(model, "prolog", X)


def test_pmml_export_matches_random_classifiers_with_unseen_categories(find_program, monkeypatch):
    find_program("java")
    Model = pytest.importorskip("pypmml").Model
    with monkeypatch.context() as patch:
        patch.setattr(Model, "close", lambda: None)  # reuse one JVM for all models
        for seed in range(6):
            model, X, _ = generate_case(seed)
            assert "<Value" not in symml.export(model, "pmml").partition('name="k"')[0]
            assert_verified(model, "pmml", X)
    assert_verified(symml.DecisionTreeRegressor().fit([[1], [2], [3], [9]], [1, 1, 5, 5.5]), "pmml")


@pytest.mark.parametrize("to", ["sql", "python"])
@pytest.mark.parametrize("seed", range(3))
def test_verify_passes_on_boundary_rows(to, seed):
    assert_verified(generate_case(seed)[0], to)


def test_boundary_rows_include_thresholds_neighbours_missing_and_unseen():
    table = generate_boundary_rows(parse_classifier("if x > 0.1 and c = a then yes. otherwise no."))
    rows = [table.row(i) for i in range(len(table))]
    edges = {math.nextafter(0.1, 0), 0.1, math.nextafter(0.1, 1), None}
    assert edges <= {row.get("x") for row in rows if row.get("c") == "a"}
    assert {row.get("c") for row in rows} == {"a", "other", None}


def test_verify_rejects_wrong_export_and_writes_no_file(command, monkeypatch, tmp_path):
    parse_classifier("if x > 5 then yes. otherwise no.").save("m.kb")
    assert command("export", "m.kb", "--to", "sql", "--verify")[0] == 0
    write = sql.format_sql
    monkeypatch.setattr(sql, "format_sql", lambda *a, **k: write(*a, **k).replace(" > ", " >= "))
    status, _, errors = command("export", "m.kb", "--to", "sql", "--verify", "-o", "m.sql")
    assert status == 1 and "x = 5: symml gives no" in errors and not (tmp_path / "m.sql").exists()


@pytest.mark.parametrize(
    ("test", "kind", "values", "expected_flags"),
    [
        ("not x > 5", "INTEGER", [None, 5, 6], "110"),
        ("x != 5", "INTEGER", [None, 5, 6], "001"),
        ("x > 75", "DOUBLE PRECISION", [math.nan, 76.0, 75.0], "010"),
        ("x != 1", "DOUBLE PRECISION", [math.nan, 2.0], "01"),
        ("not x >= 1", "DOUBLE PRECISION", [math.nan, 2.0], "10"),
        ("x is missing", "DOUBLE PRECISION", [math.nan, None, 2.0], "110"),
        ("x <= 0.1", "DECIMAL(9, 3)", [0.1, 0.101], "10"),
        ("x = '1'", "INTEGER", [1, 10, None], "100"),
        ("x in {'1', '2'}", "DOUBLE PRECISION", [1.0, 2.0, 1.5, math.nan], "1100"),
        ("x != '1'", "DOUBLE PRECISION", [1.0, 2.0, math.nan], "010"),
        ("x = '01'", "INTEGER", [1, 2], "10"),
        ("x = '01'", "TEXT", ["01", "1", "1.0"], "100"),
        ("x = '2.5'", "DECIMAL(9, 2)", [2.5, 2, 3], "100"),
        ("x in {'1', many}", "INTEGER", [1, 2], "10"),
        ("x", "BOOLEAN", [True, False, None], "100"),
        ("x = 'FALSE'", "BOOLEAN", [True, False, None], "010"),
        ("x > '2024-01-31'", "DATE", ["2024-01-31", "2024-02-01", None], "010"),
        ("x >= '2024-01-31 09:30'", "DATE", ["2024-01-31", "2024-02-01"], "01"),
        ("x <= '2024-01-31'", "TIMESTAMP", ["2024-01-31 00:00:00", "2024-01-31 00:00:01"], "10"),
        ("x > '2024-01-31 09:30'", "TEXT", ["2024-01-31T09:30", "2024-01-31T09:31", ""], "010"),
    ],
)
def test_sql_export_reads_column_types(database, test, kind, values, expected_flags):
    model = parse_classifier(f"if {test} then yes. otherwise no.")
    expected = ["r1" if flag == "1" else "otherwise" for flag in expected_flags]
    assert query_rule_names(database, model, kind, values) == expected


def test_sql_export_matches_integer_to_canonical_category(database):
    model = parse_classifier("a: if x = '01' then a. b: if x = '1' then b. otherwise c.")
    assert (
        query_rule_names(database, model, "INTEGER", [1])
        == [model.decide([{"x": 1}]).rule[0]]
        == ["b"]
    )


def test_sql_export_reads_untyped_and_text_sqlite_columns():
    codes = parse_classifier("if x = '1' then yes. otherwise no.")
    rules = query_rule_names(runners.run_in_sqlite, codes, "", [1, 1.0, "1", "1.5"])
    assert rules == ["r1", "r1", "r1", "otherwise"]
    sizes = parse_classifier("a: if x > 75 then a. b: if x <= 75 then b. otherwise c.")
    rules = query_rule_names(runners.run_in_sqlite, sizes, "TEXT", ["100", "9", "", "NA"])
    assert rules == ["a", "b", "otherwise", "otherwise"]


def test_sql_export_raises_on_misspelt_column_in_sqlite():
    query = symml.export(parse_classifier("if colour != red then yes. otherwise no."), "sql")
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        runners.run_in_sqlite(query, {"data": [("color", "TEXT", ["red"])]})


def test_format_number_round_trips_exactly(database):
    rng = random.Random(0)
    numbers = [round(rng.uniform(-99, 99), rng.randint(0, 17)) for _ in range(1500)]
    numbers += [rng.random() * 10.0 ** rng.randint(-300, 300) for _ in range(200)]
    query = "VALUES " + ", ".join(
        f"({i}, {sql_expressions.format_number(n)})" for i, n in enumerate(numbers)
    )
    assert [float(row[1]) for row in database(query, {})] == numbers


def test_sql_export_prefix_avoids_column_name_collision():
    query = symml.export(
        parse_classifier("if rule = a then yes. otherwise no."), "sql", prefix="new_"
    )
    tables = {"data": [("rule", "TEXT", ["a"]), ("prediction", "TEXT", ["old"])]}
    outer_query = f"SELECT rule, prediction, new_rule, new_prediction FROM ({query})"
    assert runners.run_in_sqlite(outer_query, tables) == [("a", "old", "r1", "yes")]


def test_exports_preserve_label_types(database):
    learner = symml.DecisionTree().fit({"x": [1, 2, 3, 8, 9, 10]}, [True] * 3 + [False] * 3)
    rows = database(symml.export(learner, "sql"), {"data": [("x", "INTEGER", [1, 9])]})
    assert is_same_label(True, rows[0][1]) and is_same_label(False, rows[1][1])
    assert runners.run_in_python(symml.export(learner, "python"), [{"x": 1}])[0][0] is True
    mixed = parse_classifier("if x > 1 then 1. otherwise many.")
    assert database(symml.export(mixed, "sql"), {"data": [("x", "INTEGER", [2])]})[0][1] == "1"


def test_exports_preserve_headers_that_differ_in_case(caplog):
    model = parse_classifier(
        'attribute a "Age": number. attribute b "age": number. '
        "if a > 1 and b < 1 then y. otherwise n."
    )
    assert 't."Age" >' in symml.export(model, "sql") and "only PostgreSQL" in caplog.text
    assert_verified(model, "python")


def test_python_export_needs_no_packages_and_converts_values(tmp_path):
    model = parse_classifier(
        "if n > 1 and flag and zip = '01' and day > '2024-01-01' then y. otherwise n."
    )
    (tmp_path / "m.py").write_text(symml.export(model, "python"), encoding="utf-8")
    script = "import m; print(m.predict({'n': '2', 'flag': True, 'zip': 1, 'day': '2024-02-01'}))"
    output = subprocess.check_output([sys.executable, "-S", "-c", script], cwd=tmp_path)
    assert output == b"y\n"
    row = {"n": np.float32(2), "flag": np.True_, "zip": 1.0, "day": datetime.date(2024, 2, 1)}
    answers = runners.run_in_python(symml.export(model, "python"), [row, row | {"n": math.nan}, {}])
    assert [label for label, _ in answers] == ["y", "n", "n"]


def test_json_export_serializes_rules():
    model = parse_classifier('attribute x "X": number. if not x > 1 then y [y: 3]. otherwise n.')
    assert json.loads(symml.export(model, "json"))["rules"][0] == {
        "name": "r1",
        "conditions": [{"attribute": "x", "op": ">", "values": [1], "negated": True}],
        "prediction": "y",
        "counts": {"y": 3},
    }


@pytest.mark.parametrize(
    ("to", "message"), [("sq", "did you mean sql"), ("bif", "only a Bayesian")]
)
def test_export_rejects_unknown_or_unsupported_format(to, message):
    with pytest.raises(ModelError, match=message):
        symml.export(parse_classifier("otherwise n."), to)


def test_python_export_supports_infinity(tmp_path):
    path = tmp_path / "m.kb"
    path.write_text(
        "finite(O) :- x(O, X), X < 1.0Inf.\n"
        "classifier c { attribute x: number. r1: if finite(this) then a. otherwise b. }"
    )
    [result] = symml.verify(symml.load(path), "python", [{"x": 2}, {"x": None}])
    assert (result.row_count, result.mismatches) == (2, [])
