"""The DMN export gives the answers of `predict` in dmn-elements, an independent engine."""

import json
import os
import random
import subprocess
from datetime import datetime
from pathlib import Path
from xml.etree import ElementTree

import pytest

import symml
from symml.errors import ModelError
from symml.models.classifier import Classifier
from symml.models.scorecard import ScorecardModel
from symml.review.exports.dmn import choose_input_variables
from tests.review import random_rules, random_scorecards

ENGINE_VARIABLE = "SYMML_DMN_ENGINE"
"""The directory in which `npm install dmn-elements dmn-moddle feelin` was run."""
INJECTION_TEXTS = ['a", "b', '") or true or ("', "]]></text>&", "x\\", "a\nb", "\x1b", "-", "null"]


@pytest.fixture
def run_dmn(find_program):
    """Return a function that evaluates `decisions` on each row of each (model, rows) case."""
    node = find_program("node")
    if not (directory := os.environ.get(ENGINE_VARIABLE)):
        abort_test = pytest.fail if os.environ.get("SYMML_FULL_TESTS") else pytest.skip
        abort_test(f"set {ENGINE_VARIABLE}")
    script = Path(__file__).with_name("run_dmn.mjs").read_text()

    def run(cases, decisions):
        jobs = [build_job(model, rows) | {"decisions": decisions} for model, rows in cases]
        command = [node, "--input-type=module", "--eval", script]
        output = subprocess.check_output(command, input=json.dumps(jobs).encode(), cwd=directory)
        return json.loads(output)

    return run


def build_job(model, rows):
    inputs = choose_input_variables(model)
    dates = [name for name, attribute in inputs.items() if attribute.kind == "date"]
    rows = [{name: row[attribute.column] for name, attribute in inputs.items()} for row in rows]
    for row in rows:
        row |= {n: f"{datetime.fromisoformat(row[n]).isoformat()}Z" for n in dates if row[n]}
    return {"text": symml.export(model, "dmn"), "rows": rows, "dates": dates}


def list_decisions(answers):
    return [(answer["prediction"], answer["rule"]) for [answer] in answers]


def test_lists_agree_on_boundary_missing_and_unseen_values(run_dmn):
    cases = [random_rules.generate_case(seed, rule_count=6, row_count=25) for seed in range(12)]
    results = run_dmn([(model, rows) for model, rows, _ in cases], ["decision"])
    for (_, _, expected), answers in zip(cases, results, strict=True):
        assert list_decisions(answers) == expected


def test_learned_tree_agrees(run_dmn, examples):
    model = symml.DecisionTree(max_depth=4).fit(*symml.read_data(examples / "penguins.csv")).model_
    rng = random.Random(0)
    choices = {attribute.column: [None] for attribute in model.schema_}
    attributes = {attribute.name: attribute for attribute in model.schema_}
    for test in (*rule.body for rule in model.rules_):
        others = ["unseen" if isinstance(value, str) else value + 1e-9 for value in test.values]
        choices[attributes[test.attribute].column] += [*test.values, *others]
    rows = [{column: rng.choice(choices[column]) for column in choices} for _ in range(60)]
    decisions = model.decide(rows)
    [answers] = run_dmn([(model, rows)], ["decision"])
    assert list_decisions(answers) == list(zip(decisions.prediction, decisions.rule, strict=True))


def test_scorecards_agree(run_dmn):
    rng = random.Random(0)
    cases = []
    for index in range(6):
        text, _ = random_scorecards.generate_scorecard(rng, is_regression=index % 2, rule_count=8)
        cases.append((ScorecardModel.parse(text), random_scorecards.generate_rows(rng, 15)))
    for (model, rows), answers in zip(cases, run_dmn(cases, ["score", "prediction"]), strict=True):
        decisions = model.decide(rows)
        assert answers == list(map(list, zip(decisions.score, decisions.prediction, strict=True)))


def test_user_text_stays_text(run_dmn):
    quote = random_rules.quote
    rules = [f"if 'for' = {quote(text)} then {quote(text + '!')}." for text in INJECTION_TEXTS]
    declaration = """attribute 'for' "<a> & \\"b\\"": category."""
    model = Classifier.parse(f"classifier k {{ {declaration} {' '.join(rules)} otherwise no. }}")
    rows = [{'<a> & "b"': text} for text in [*INJECTION_TEXTS, "a", "b", None]]
    [answers] = run_dmn([(model, rows)], ["decision"])
    expected = [*(text + "!" for text in INJECTION_TEXTS), "no", "no", "no"]
    assert [label for label, _ in list_decisions(answers)] == expected


def test_tests_of_one_column_become_one_plain_entry():
    model = Classifier.parse("""classifier k { attribute x: number. attribute c: category.
        if x > 1 and x <= 5 and c != a then y. if not x > 1 and not c in {a, b} then y.
        if x > 2 and x < 1 then y. otherwise n. }""")
    rows = ElementTree.fromstring(symml.export(model, "dmn")).findall(".//{*}rule")
    assert [[text.text for text in row.findall(".//{*}text")] for row in rows] == [
        ["(1..5]", 'not("a", null)', '"y"', '"r1"'],
        ["<= 1, null", 'not("a", "b")', '"y"', '"r2"'],
        ["-", "-", '"n"', '"otherwise"'],
    ]


def test_first_order_rules_are_refused():
    with pytest.raises(ModelError, match="cannot express"):
        symml.export(Classifier.parse("classifier k { if p(this, _) then y. otherwise n. }"), "dmn")
