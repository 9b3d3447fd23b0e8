"""BIF and PMML exports, loaded by other tools."""

import random
import re

import numpy as np
import pytest

import symml
from symml.models.bayesian_network.bif import format_bif, parse_bif
from symml.models.bayesian_network.model import Network
from symml.models.random_variables import Variable
from tests.review.random_rules import generate_case
from tests.review.random_scorecards import generate_rows, generate_scorecard

NAMES = [
    *("New York", "New_York", "a, b", "1.5", "-2", "01", "1e5", "2024-01-31", "<5", ">5", "", "//"),
    *(
        "größe",
        "東京",
        "大阪",
        'say "a"',
        "a\nb",
        "table",
        "variable",
        "my probability",
        "{x};",
        "5%",
    ),
]
PGMPY_TEXT = """network unknown {
}
variable home city {
    type discrete [ 3 ] { LA, New York, Rio (BR) };
}
variable plan {
    type discrete [ 1 ] { pay as you go };
}
variable spend {
    type discrete [ 2 ] { up to 2.5, over 2.5 };
}
probability ( home city ) {
    table 0.5, 0.25, 0.25 ;
}
probability ( plan ) {
    table 1.0 ;
}
probability ( spend | home city, plan ) {
    ( LA, pay as you go ) 0.5, 0.5;
    ( New York, pay as you go ) 0.125, 0.875;
    ( Rio (BR), pay as you go ) 1.0, 0.0;
}
"""


def build_network(seed):
    rng, names = np.random.default_rng(seed), random.Random(seed).sample(NAMES, len(NAMES))
    variables = [Variable(name, tuple(names[i : i + 3])) for i, name in enumerate(names[:-2])]
    variables.append(Variable("Heat (°C)", (-2.5, 1e-05, 27), "number", is_discretized=True))
    variables.append(Variable("constant", (), "number", is_discretized=True))
    variables.append(
        Variable("day", ("2024-01-31", "2024-02-01 09:30:00"), "date", is_discretized=True)
    )
    parents = [list(range(max(0, index - 2), index)) for index in range(len(variables))]
    tables = [
        rng.dirichlet(np.ones(len(child.states)), [len(variables[i].states) for i in indices])
        for child, indices in zip(variables, parents, strict=True)
    ]
    return Network(variables, parents, tables, name="my network")


def get_marginals(network):
    return [list(marginal.values()) for marginal in network.marginals().values()]


def test_bif_reads_unquoted_names_with_spaces():
    network = parse_bif(PGMPY_TEXT)
    assert network.variables[0].states == ("LA", "New York", "Rio (BR)")
    assert network.query("spend", {"home city": "New York"})["over 2.5"] == 0.875


def test_bif_restores_original_names():
    network = build_network(0)
    assert parse_bif(format_bif(network)).marginals() == network.marginals()


def test_bif_keeps_identifiers_that_were_edited():
    text = format_bif(parse_bif(PGMPY_TEXT)).replace("New_York", "NYC").replace("home_city", "town")
    assert parse_bif(text).variables[0] == Variable("town", ("LA", "NYC", "Rio_BR_"))


def test_bif_has_only_text_that_pgmpy_reads():
    network = build_network(0)
    text = format_bif(network)
    assert text.isascii() and '"' not in re.sub(r"property .*", "", text)
    assert text.count("variable") == text.count("probability") == len(network.variables)


@pytest.mark.parametrize("seed", range(3))
def test_bif_loads_in_pyagrum(seed, tmp_path):
    pyagrum = pytest.importorskip("pyagrum")
    network = build_network(seed)
    network.save(tmp_path / "n.bif")
    inference = pyagrum.LazyPropagation(loaded := pyagrum.loadBN(str(tmp_path / "n.bif")))
    for index, expected in zip(sorted(loaded.nodes()), get_marginals(network), strict=True):
        assert inference.posterior(index).tolist()[: len(expected)] == pytest.approx(
            expected, abs=1e-5
        )


@pytest.fixture
def make_evaluator(find_program):
    """Return a function that loads a model's PMML export in JPMML, in a separate JVM."""
    find_program("java")
    jpmml = pytest.importorskip("jpmml_evaluator")
    backend = jpmml.make_backend("py4j")
    yield lambda model: jpmml.make_evaluator(symml.export(model, "pmml"), backend).verify()
    backend.destroyGateway()


def test_pmml_matches_spellings_in_jpmml(make_evaluator):
    rules = "if x = 'New York' then a. if x = 'AA' then b. if x is missing then c. otherwise d."
    text = f"classifier k {{ attribute x: category {{'New York', 'AA', 'Aa'}}. {rules} }}"
    evaluator = make_evaluator(symml.Classifier.parse(text))
    cells = [" new_york", "AA ", "Aa", "aa", "", "NA", None]
    assert "".join(evaluator.evaluate({"x": cell})["prediction"] for cell in cells) == "abddccc"


@pytest.mark.parametrize("is_regression", [False, True])
def test_pmml_scorecard_runs_in_jpmml(make_evaluator, is_regression):
    rng = random.Random(2)
    text, compute_score = generate_scorecard(rng, is_regression)
    model, rows = symml.ScorecardModel.parse(text), generate_rows(rng, 60)
    evaluator, day = make_evaluator(model), model.schema_[2]
    results = [
        evaluator.evaluate(row | {"day": row["day"] and day.encode(row["day"])}) for row in rows
    ]
    decisions = model.decide(rows)
    assert [result["score"] for result in results] == list(map(compute_score, rows))
    assert [result["prediction"] for result in results] == decisions.prediction.tolist()
    assert [result["rule"] for result in results] == decisions.rule.tolist()


def test_pmml_runs_in_jpmml(make_evaluator):
    for seed in range(6):
        model, rows, expected = generate_case(seed, row_count=60)
        evaluator = make_evaluator(model)
        day = model.schema_[-1]
        rows = [row | {"Day": row["Day"] and day.encode(row["Day"])} for row in rows]
        results = map(evaluator.evaluate, rows)
        assert [(result["prediction_"], result["rule_"]) for result in results] == expected
    for labels in ([True] * 3 + [False] * 3, [0.5] * 3 + [9.25] * 3):
        learner = symml.DecisionTree if labels[0] is True else symml.DecisionTreeRegressor
        model = learner().fit({"x": [1, 2, 3, 8, 9, 10] * 5}, labels * 5)
        assert make_evaluator(model).evaluate({"x": 9})["prediction"] == labels[-1]
