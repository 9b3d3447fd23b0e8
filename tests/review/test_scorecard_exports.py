"""A scorecard has one score: in the model, its file, both engines and every export."""

import csv
import io
import random
import sqlite3
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import symml
from symml import ScorecardModel
from symml.data.frames import as_table
from symml.data.observations import to_observations
from symml.engine.observation_queries import compute_observation_points
from symml.errors import ModelError
from symml.review.exports import sql
from tests.review.random_scorecards import generate_rows, generate_scorecard

DERIVED = """
ratio(Row, R) :- debt(Row, D), income(Row, I), I > 0, R is D / I.
scorecard risk {
  attribute debt: number. attribute income: number.
  start at -10.
  s1: ratio from 0.5 to 3 adds -5 to +40.
  s2: if debt(this, D) and D > 20 then income from 0 to 100 adds +20 to 0.
  decide bad if score >= 0 otherwise good.
}
"""
CLASSIFIER = """classifier k {
  r1: if x > 5 then 'A b' ['A b': 3, c: 1, d: 3]. r2: if x < 0 then d. otherwise c [c: 2, d: 1].
}"""


def assert_verified(model, to, data=None, **options):
    results = [
        result for result in symml.verify(model, to, data, **options) if not result.skip_reason
    ]
    assert [result.mismatches[:2] for result in results] == [[]] * len(results)
    assert all(result.row_count for result in results)


@pytest.fixture(params=["sql", "python", "prolog"])
def code_format(request, find_program):
    if request.param == "prolog":
        find_program("swipl")
    return request.param


@pytest.mark.parametrize("seed", range(12))
def test_model_file_and_engines_give_the_naive_score(seed, tmp_path):
    rng = random.Random(seed)
    text, compute_score = generate_scorecard(rng, is_regression=seed % 3 == 0)
    rows = generate_rows(rng, 60)
    expected = list(map(compute_score, rows))
    model = ScorecardModel.parse(text)
    model.save(tmp_path / "model.kb")
    reloaded = symml.load(tmp_path / "model.kb")
    assert reloaded.block == model.block
    decisions = reloaded.decide(rows)
    assert model.compute_scores(rows).tolist() == decisions.score.tolist() == expected
    if model.regression:
        labels = [float(score * Decimal("0.07")) for score in expected]
    else:
        labels = ["bad" if score >= 3 else "good" for score in expected]
    assert decisions.prediction.tolist() == labels
    observations = to_observations(as_table(rows, model.schema_, model.required_names_))
    for engine in ("forward", "backward"):
        points = model._execute(compute_observation_points, observations, model.block, engine)
        assert points.sum(axis=0).tolist() == expected
        outcomes = model.classify(observations, engine=engine)
        assert outcomes == list(zip(labels, decisions.rule, strict=True))
    model.add(symml.logic.program.Program(tuple(observations)))
    for engine in ("forward", "backward"):
        answers = dict(model.query("risk(Row, Label)", engine=engine).rows())
        assert [answers[observation.name] for observation in observations] == labels


@pytest.mark.parametrize("seed", range(3))
def test_code_exports_match_on_boundary_rows(seed, code_format):
    model = ScorecardModel.parse(generate_scorecard(random.Random(seed), seed == 0)[0])
    assert_verified(model, code_format, probabilities=not model.regression)


def test_pmml_matches_on_boundary_rows(find_program):
    find_program("java")
    pytest.importorskip("pypmml")
    model = ScorecardModel.parse(generate_scorecard(random.Random(5))[0])
    assert_verified(model, "pmml", probabilities=True)


def test_slope_on_a_derived_attribute_is_exported(code_format):
    assert_verified(ScorecardModel.parse(DERIVED), code_format, probabilities=True)


def test_classifier_that_tests_a_scorecard_is_exported(code_format):
    text = (
        DERIVED + "classifier action { r1: if risk = bad and debt > 1 then refer. otherwise pay. }"
    )
    assert_verified(symml.Classifier.parse(text), code_format)


def test_pipeline_that_ends_in_a_scorecard_is_one_file(command):
    rng = np.random.default_rng(0)
    debt, income = rng.integers(1, 100, (2, 400)).tolist()
    lines = (f"{a},{b},{'bad' if a > 2 * b else 'good'}" for a, b in zip(debt, income, strict=True))
    Path("d.csv").write_text("\n".join(["debt,income,y", *lines]))
    spec = "pipeline(derive(ratio = debt / income), scorecard)"
    assert command("learn", "d.csv", "--with", spec, "-o", "m.kb")[0] == 0
    model = symml.load("m.kb")
    assert isinstance(model, ScorecardModel) and not model.is_tabular
    assert model.predict({"debt": [90, 10], "income": [10, 90]}).tolist() == ["bad", "good"]
    assert_verified(model, "sql", "d.csv", probabilities=True)


def test_classifier_probabilities_are_exported(code_format):
    assert_verified(symml.Classifier.parse(CLASSIFIER), code_format, probabilities=True)


def test_date_slope_reads_time_zones_and_fractions_in_sql(database):
    model = ScorecardModel.parse(
        "scorecard s { day from '1900-01-01' to '2200-01-01' adds 0 to +9467107200."
        "each point is worth 1. }"  # one point per second
    )
    rng = random.Random(0)
    zones = [timezone(timedelta(minutes=minutes)) for minutes in (0, -480, 330, -210)]
    start = datetime(1900, 1, 1, tzinfo=zones[0])
    seconds = [rng.randrange(9 * 10**9) for _ in range(40)]
    moments = [start + timedelta(seconds=count + rng.choice([0, 0.75])) for count in seconds]
    texts = [
        moment.astimezone(rng.choice(zones)).isoformat(rng.choice(" T")).replace("+00:00", "Z")
        for moment in moments
    ]
    columns = [("n", "INTEGER", range(len(texts))), ("day", "TEXT", texts)]
    rows = database(symml.export(model, "sql"), {"data": columns})
    assert [int(row[-1]) for row in rows] == seconds


def test_sql_refuses_a_table_that_has_points_columns():
    model = ScorecardModel.parse("scorecard s { if score > 1 then +5. each point is worth 1. }")
    with sqlite3.connect(":memory:") as connection:
        connection.execute("CREATE TABLE data AS SELECT 2 AS score")
        connection.execute(f"CREATE TABLE scored AS {symml.export(model, 'sql')}")
        with pytest.raises(sqlite3.OperationalError, match="--prefix"):
            connection.execute(symml.export(model, "sql", "scored")).fetchall()
        query = symml.export(model, "sql", "scored", prefix="new_")
        assert connection.execute(f"SELECT new_score FROM ({query})").fetchall() == [(5,)]
    connection.close()


def test_verify_detects_a_score_that_is_one_point_off(monkeypatch):
    model = ScorecardModel.parse(
        "scorecard s { if x > 1 then +50. decide a if score >= 9 otherwise b. }"
    )
    write = sql.format_sql
    monkeypatch.setattr(
        sql, "format_sql", lambda *a, **k: write(*a, **k).replace("THEN 50", "THEN 51")
    )
    assert (
        "(score 50), and SQLite a by s1 (score 51)" in symml.verify(model, "sql")[0].mismatches[0]
    )


@pytest.mark.parametrize("spec", ["tree", "naive_bayes", "knn"])
def test_predict_probabilities_equal_predict_proba(spec, command, examples):
    data, path = examples / "loans.csv", "m.npz" if spec == "knn" else "m.kb"
    assert command("learn", data, "--with", spec, "-o", path)[0] == 0
    rows = list(csv.DictReader(io.StringIO(command("predict", path, data, "--probabilities")[1])))
    model = symml.load(path)
    actual = [[float(row[f"probability_{label}"]) for label in model.classes_] for row in rows]
    np.testing.assert_array_equal(actual, model.predict_proba(symml.read_data(data)[0]))


def test_predict_gives_score_rule_and_reasons(command):
    Path("m.kb").write_text("""scorecard risk {
      attribute debt "Debt (%)": number. start at -20.
      s1: debt from 0 to 100 adds 0 to +50. s2: if score < 600 then +30.
      every 10 points double the odds of bad. decide bad if score >= 0 otherwise good. }""")
    Path("d.csv").write_text("Debt (%),score\n20,500\n")
    _, output, _ = command(
        "predict", "m.kb", "d.csv", "--reason", "--probabilities", "--keep", "score"
    )
    assert list(csv.DictReader(io.StringIO(output))) == [
        {
            "score_input": "500",
            "prediction": "bad",
            "rule": "s2",
            "confidence": "0.8",
            "score": "20",
            "probability_bad": "0.8",
            "probability_good": "0.2",
            "reason": "score is below 600 (+30); Debt (%) on the scale from 0 to 100 (+10)",
        }
    ]
    Path("d.csv").write_text("Debt (%),score\n")
    assert command("predict", "m.kb", "d.csv")[1] == "prediction,rule,confidence,score\n"


def test_probabilities_of_a_number_or_a_report_are_refused():
    with pytest.raises(ModelError, match="predicts a number"):
        symml.export(
            ScorecardModel.parse("scorecard s { each point is worth 1. }"),
            "sql",
            probabilities=True,
        )
    with pytest.raises(ModelError, match="no outputs"):
        symml.export(symml.Classifier.parse(CLASSIFIER), "html", probabilities=True)
