"""Each dialect's query against `predict`: run in MariaDB and Spark, and parsed for the others."""

import os
import random
from datetime import date

import numpy as np
import polars as pl
import pytest
import sqlglot

import symml
from symml.errors import ModelError
from symml.logic.syntax.literals import format_constant, quote
from symml.review.exports.sql_dialects import DIALECTS
from tests.data.random_database import CUTOFFS, generate_examples, generate_tables
from tests.data.test_aggregates import DECLARATIONS
from tests.review.dialect_engines import open_mariadb, open_spark
from tests.review.random_rules import generate_case
from tests.review.random_scorecards import generate_rows, generate_scorecard
from tests.review.test_function_exports import build_rows

HOSTILE_TEXTS = [
    *["a\\", "a\\b", "a\\'); DROP TABLE data; -- ", "it's", 'a "b"', "`a`", "[a]]", "100%", "*/ x"],
    *["${env:HOME}", "$(x)", "{x}", ":cutoff", "@cutoff", "$1", "\\u0041", "__SQLGLOT__LB__"],
    *["a\nGO\nb", "a\\\nb", "größe", "😀", "😁", "resume", "résumé", "AA", "Aa", "b", "b "],
]
HOSTILE_HEADER = "a`b\"c'd]e\\"


@pytest.fixture(scope="module", params=["mariadb", pytest.param("spark", marks=pytest.mark.spark)])
def engine(request, tmp_path_factory):
    if request.param == "spark":
        context = open_spark(tmp_path_factory.mktemp("spark"))
    elif socket_path := os.environ.get("SYMML_MARIADB"):
        context = open_mariadb(socket_path)
    else:
        (pytest.fail if os.environ.get("SYMML_FULL_TESTS") else pytest.skip)("set SYMML_MARIADB")
    with context as runner:
        yield runner


def run_export(engine, model, frame, **options):
    """Return the columns that the query adds to `frame`."""
    engine.load_tables({"data": frame.insert_column(0, pl.Series("row", range(len(frame))))})
    rows = engine.run_query(symml.export(model, "sql", dialect=engine.dialect, **options))
    return [list(column) for column in zip(*sorted(rows), strict=True)][frame.width :]


def assert_same_decisions(engine, model, frame):
    decisions = model.decide(frame)
    predictions, rules = run_export(engine, model, frame.clone())
    assert rules == decisions.rule.tolist()
    assert predictions == decisions.prediction.tolist()


def build_hostile_model():
    categories = ", ".join(map(format_constant, HOSTILE_TEXTS))
    rules = " ".join(f"if c = {text} then {text}." for text in map(format_constant, HOSTILE_TEXTS))
    declaration = f"attribute c {quote(HOSTILE_HEADER, '"')}: category {{{categories}}}."
    return symml.Classifier.parse(f"classifier m {{ {declaration} {rules} otherwise other. }}")


def build_database_model():
    """Return a scorecard in which each declared aggregate changes the score."""
    X, y = symml.read_data(
        generate_tables(0),
        examples=generate_examples(0),
        target="label",
        cutoff="cutoff",
        aggregates=DECLARATIONS,
    )
    text = str(symml.DecisionTree().fit(X, y).model_.program)
    names = [line.split()[1] for line in DECLARATIONS.strip().splitlines()]
    slopes = " ".join(f"{name} from 0 to 2000 adds 0 to +200000." for name in names)
    directives = "\n".join(line for line in text.splitlines() if line.startswith(":-"))
    outcome = "start at 0. if plan = plus then +1. each point is worth 1."
    block = f"scorecard label {{ attribute plan: category {{basic, plus}}. {slopes} {outcome} }}"
    return symml.ScorecardModel.parse(f"{directives} {DECLARATIONS} {block}"), X


@pytest.mark.parametrize("seed", range(3))
def test_list_agrees_on_boundary_missing_and_unseen_values(engine, seed):
    model, rows, _ = generate_case(seed)
    frame = pl.DataFrame(rows, schema_overrides={"length": float, 'Größe "(cm)"': float})
    assert_same_decisions(engine, model, frame)


def test_hostile_text_stays_text_and_ignores_the_collation(engine):
    texts = [*HOSTILE_TEXTS, "aa", "B", "RÉSUMÉ", "résume", "😂", "a", "", None]
    assert_same_decisions(engine, build_hostile_model(), pl.DataFrame({HOSTILE_HEADER: texts}))


def test_integer_boolean_and_date_columns(engine):
    model = symml.Classifier.parse(
        """third(X, T) :- n(X, N), T is N / 3.
        classifier m {
          attribute n: number. attribute code: category {'01', '2.50'}. attribute day: date.
          attribute flag: category {false, true}. attribute bit: number.
          if third > 0.33333 and third < 0.33334 then a.
          if n(this, N) and N // 2 =:= -1 and N mod 2 =:= 1 then b.
          if code = '01' and flag = true then c.
          if code = '2.50' and bit > 0.5 then d.
          if day >= '2024-02-29' then e.
          otherwise f.
        }"""
    )
    columns = {
        "n": [1, -3, 0, 0, 0, 0, None],
        "code": [1, 1, 1, 2.5, 2.5, 1, None],
        "flag": [True, True, True, True, False, False, None],
        "bit": [True, True, True, True, False, False, None],
        "day": [*[date(2024, 2, 29)] * 5, date(2024, 2, 28), None],
    }
    frame = pl.DataFrame(columns, strict=False)
    assert model.predict(frame).tolist() == [*"abcdeff"]
    assert_same_decisions(engine, model, frame)


def test_text_and_date_functions_agree(engine):
    goals = [
        "V is max(A, B) - min(A, '2024-06-01') + N",
        "A > B, V = 1",
        "sub_atom(T, V, _, 0, b)",
        "sub_atom(T, _, _, _, ab), V = 1",
        "atom_concat(a, R, T), sub_atom(R, 0, V, 0, _)",
        "atomic_list_concat([T, 7], '-', J), J = 'b-7', V = 1",
        "years_between('1990-07-01', A, V)",
        "add_months(A, N, L), V is L - B",
        "V is round(N / 4) + truncate(N / 3)",
    ]
    rows = [row | {"t": convert(row["t"])} for row in build_rows() for convert in (str, str.upper)]
    inputs = "a(X, A), b(X, B), n(X, N), t(X, T)"
    clauses = [f"v{index}(X, V) :- {inputs}, {goal}." for index, goal in enumerate(goals)]
    rules = [f"if v{i}(this, V) and floor(V) mod 2 =:= 1 then +{2**i}." for i in range(len(goals))]
    model = symml.ScorecardModel.parse(
        f"""{" ".join(clauses)}
        scorecard m {{
          attribute a: date. attribute b: date. attribute n: number. attribute t: category.
          start at 0. {" ".join(rules)} each point is worth 1.
        }}"""
    )
    frame = pl.DataFrame(rows)
    assert run_export(engine, model, frame.clone())[-1] == model.decide(frame).score.tolist()


@pytest.mark.parametrize("is_regression", [False, True])
def test_scorecard_agrees(engine, is_regression):
    rng = random.Random(is_regression)
    model = symml.ScorecardModel.parse(generate_scorecard(rng, is_regression)[0])
    frame = pl.DataFrame(generate_rows(rng, 200), schema_overrides={"x": float, "y": float})
    decisions = model.decide(frame)
    columns = run_export(engine, model, frame.clone(), probabilities=not is_regression)
    predictions, rules, scores, *probabilities = columns[len(model.rules_) :]
    assert (rules, scores) == (decisions.rule.tolist(), decisions.score.tolist())
    assert predictions == decisions.prediction.tolist()
    if not is_regression:
        np.testing.assert_allclose(np.transpose(probabilities), model.predict_proba(frame), 1e-12)


def test_learned_tree_and_equations_agree(engine):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "pay": np.where(rng.random(90) < 0.1, np.nan, rng.normal(5, 1, 90)),
            "children": rng.integers(4, size=90),
            "hired": np.datetime64("2020-01-01") + rng.integers(900, size=90),
            "job": rng.choice(["cook", "o'neil", "vet", None], 90).tolist(),
        }
    )
    y = np.nan_to_num(frame["pay"].to_numpy(), nan=4) + frame["children"].to_numpy()
    labels = np.array(["a", "b", "c"])[np.digitize(y, [5.5, 7])]
    assert_same_decisions(engine, symml.DecisionTree().fit(frame, labels).model_, frame)
    linear = symml.LinearRegression().fit(frame, y)
    np.testing.assert_allclose(run_export(engine, linear, frame.clone())[0], linear.predict(frame))
    logistic = symml.LogisticRegression().fit(frame, labels)
    columns = run_export(engine, logistic, frame.clone(), probabilities=True)
    assert columns[-4] == logistic.predict(frame).tolist()
    np.testing.assert_allclose(np.transpose(columns[-3:]), logistic.predict_proba(frame), atol=1e-9)


def test_database_model_agrees(engine):
    model, X = build_database_model()
    examples = generate_examples(0).drop("label")
    keys = [(key, str(cutoff)) for key, cutoff in examples.rows()]
    expected = [(*key, score) for key, score in zip(keys, model.decide(X).score, strict=True)]
    engine.load_tables({**generate_tables(0), "listed": pl.concat([examples, examples[:5]])})
    rows = engine.run_query(symml.export(model, "sql", "listed", dialect=engine.dialect))
    actual = [(row[0], row[1][:19], row[-1]) for row in rows]
    assert sorted(actual) == sorted(expected + expected[:5])
    query = symml.export(model, "sql", dialect=engine.dialect)
    rows = engine.run_query(query, str(CUTOFFS[-1]))
    assert sorted((*row[:2], row[-1]) for row in rows) == expected[-40:]
    with pytest.raises(Exception, match="the cutoff is not set"):
        engine.run_query(query)


def test_relations_agree(engine):
    clauses = """
        fee(a, 3). fee(a, 1). fee('A', 9). fee(b, 1). rival(a, 'A'). rival(b, 'B'). rival(c, c).
        costly(J) :- fee(J, F), F > 5.
        costly(J) :- rival(J, K), J != K, fee(K, 1).
        paid(J) :- fee(J, _)."""
    rules = "if job(this, J) and costly(J) then high. if job(this, J) and paid(J) then low."
    rules += " if job(this, J) and rival(J, K) and J != K then rival."
    if engine.dialect == "spark":
        rules = f"if job(this, J) and N = count {{ F : fee(J, F) }} and N = 2 then two. {rules}"
    model = symml.Classifier.parse(
        f"{clauses} classifier m {{ attribute job: category {{a, 'A', b}}. {rules} otherwise no. }}"
    )
    assert_same_decisions(engine, model, pl.DataFrame({"job": ["a", "A", "b", "c", None]}))


@pytest.mark.parametrize("kind, cell", [("number", "12 kg"), ("date", "31/01/2024")])
def test_unreadable_value_raises_an_error(engine, kind, cell):
    model = symml.Classifier.parse(
        f"classifier m {{ attribute x: {kind}. if x is missing then a. otherwise b. }}"
    )
    with pytest.raises(Exception, match="x is not a"):
        run_export(engine, model, pl.DataFrame({"x": [None, cell]}))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_query_parses_and_keeps_hostile_text(dialect):
    query = symml.export(build_hostile_model(), "sql", dialect=dialect)
    [tree] = sqlglot.parse(query, dialect)
    assert {column.name for column in tree.find_all(sqlglot.exp.Column)} == {"*", HOSTILE_HEADER}
    strings = sqlglot.exp.Literal, sqlglot.exp.National
    labels = [arm.args["true"].find_all(*strings) for arm in tree.selects[1].this.args["ifs"]]
    assert ["".join(part.name for part in label) for label in labels] == HOSTILE_TEXTS


def test_database_query_parses_in_the_other_dialects():
    model, _ = build_database_model()
    for dialect in ("tsql", "bigquery", "snowflake"):
        [tree] = sqlglot.parse(symml.export(model, "sql", dialect=dialect), dialect)
        assert tree.named_selects[-3:] == ["prediction", "rule", "score"]


@pytest.mark.parametrize(
    "dialect, text, message",
    [
        ("oracle", "if x > 1 then a.", "there is no dialect oracle"),
        ("spark", 'attribute x "${x}": number. if x > 1 then a.', "cannot quote"),
        ("mysql", "if N = count { X : edge(this, X) } and N > 1 then a.", "no aggregates"),
        ("tsql", "if edge(this, b) then a.", "the rules read edge"),
        ("spark", "if path(this, b) then a.", "recursion in path"),
    ],
)
def test_unsupported_export_is_refused(dialect, text, message):
    clauses = "path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z)."
    model = symml.Classifier.parse(f"{clauses} classifier m {{ {text} otherwise b. }}")
    with pytest.raises(ModelError, match=message):
        symml.export(model, "sql", dialect=dialect)


def test_command_takes_a_dialect(command, tmp_path):
    (tmp_path / "m.kb").write_text("classifier m { if age > 30 then a. otherwise b. }")
    status, output, _ = command("export", "m.kb", "--to", "sql", "--dialect", "MySQL")
    assert status == 0 and "t.`age`" in output
    for options in (["sql", "--verify"], ["python"]):
        status, _, error = command("export", "m.kb", "--dialect", "mysql", "--to", *options)
        assert status and "dialect" in error
