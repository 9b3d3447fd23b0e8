"""The content of reports in each format, and the graph and plot exports."""

import io
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import openpyxl
import pytest

import symml
from symml.data.relational.examples import Examples
from symml.errors import ModelError
from symml.models.classifier import Classifier
from symml.models.protocol import get_model
from symml.models.theory import Theory
from symml.review.reports.builder import build_report

RULES = """classifier k {
  attribute x "Size": number.
  big: if x > 5 then yes.
  red: if colour = red then yes.
  otherwise no.
}"""
DATA = {
    "name": ["Ann", "Bob", "Cy", "Di", "Ed"],
    "Size": [0, 6.125, 7, 1, 1],
    "colour": ["blue", "red", "blue", "red", None],
    "k": [None, "yes", "no", "yes", "no"],
}
INJECTION_RULES = """classifier k { attribute c "<script>": category.
  if c in {'=1+1', '<script>alert(1)</script>', 'a"b\\\\'} then '=1+1'. otherwise '<b>|'. }"""


def export_workbook(model, **options):
    workbook = openpyxl.load_workbook(io.BytesIO(symml.export(model, "xlsx", **options)))
    return {sheet.title: list(sheet.values) for sheet in workbook}, workbook


def test_report_lists_counts_precision_interval_and_examples():
    rules, matrix, scores = build_report(Classifier.parse(RULES), DATA).sections
    assert [(row[0], *row[3:]) for row in rules.rows] == [
        ("big", 2, 2, 0.5, "9% to 91%", "2", "3"),
        ("red", 2, 1, 1.0, "21% to 100%", "4", ""),
        ("otherwise", 5, 2, 1.0, "21% to 100%", "5", ""),
    ]
    assert matrix.rows == [["no", 1, 1], ["yes", 0, 2]] and scores.rows[0] == ["accuracy", 0.75]


@pytest.mark.parametrize("to", ["html", "markdown", "xlsx"])
def test_report_shows_only_tested_values_and_only_on_request(to):
    def export_text(**options):
        model = Classifier.parse(RULES)
        if to == "xlsx":
            return str(export_workbook(model, **options)[0])
        return symml.export(model, to, **options)

    default_text = export_text(data=DATA)
    text_with_examples = export_text(data=DATA, examples=True)
    assert "Size is above 5" in default_text and "9% to 91%" in default_text
    assert "6.125" not in default_text and ">blue<" not in default_text
    assert "6.125" in text_with_examples and "Bob" not in text_with_examples


def test_report_states_evidence_source(examples, tmp_path):
    training, later = examples / "loans.csv", examples / "loans_later.csv"
    tree = symml.DecisionTree().fit(*symml.read_data(training))
    assert "1,200 rows of training data" in symml.export(tree, "markdown")
    assert "1,200 rows of training data" in symml.export(tree, "markdown", data=training)
    assert "800 rows of held-out data" in symml.export(tree, "markdown", data=later)
    edited = Classifier.parse(str(tree.model_).replace("1.5", "2.5"))
    assert "were edited after" in symml.export(edited, "markdown")
    assert "of training data" in symml.export(edited, "markdown", data=training)
    assert "may or may not" in symml.export(edited, "markdown", data=later)
    assert "of held-out data" in symml.export(edited, "markdown", data=later, source="held_out")


def test_xlsx_export_has_decision_table_and_review_columns():
    sheets, loaded_workbook = export_workbook(Classifier.parse(RULES), data=DATA)
    header, first, *_ = sheets["Rules"]
    assert (header[3:6], header[-2:]) == (("Size", "colour", "Then"), ("Verdict", "Comments"))
    assert first[:9] == ("big", 10, "Size is above 5", "is above 5", None, "yes", 2, 2, 0.5)
    assert "reject" in loaded_workbook["Rules"].data_validations.dataValidation[0].formula1


def test_exports_escape_user_text():
    model, data = Classifier.parse(INJECTION_RULES), {"<script>": ["=1+1"], "k": ["=1+1"]}
    _, sheets = export_workbook(model, data=data, examples=True)
    cells = [cell for sheet in sheets for row in sheet for cell in row]
    assert "=1+1" in [cell.value for cell in cells]
    assert "f" not in {cell.data_type for cell in cells}  # no cell is a formula
    assert symml.export(model, "html", data=data, examples=True).count("<script") == 2
    assert not re.search(r"(?<!\\)<", symml.export(model, "markdown", data=data, examples=True))
    outside_strings = re.sub(r'"(\\.|[^"\\])*"', "", symml.export(model, "dot"))
    assert not {"<", '"', "\\", "+"} & set(outside_strings)
    assert "<script>" in str(
        [e.attrib for e in ElementTree.fromstring(symml.export(model, "pmml")).iter()]
    )


def test_report_uses_explain_templates():
    theory = Theory.parse(""":- set(target, f/1). f(X) :- has(X, C), short(C). f(X) :- has(X, _).
        explain has(A, B) as "{A} pulls {B}".""")
    examples = Examples.of("has(a, c). has(b, d). short(c).", ["f(a)"], ["f(b)", "f(e)"])
    rows = build_report(theory, examples).sections[0].rows
    assert [(str(row[1]), *row[2:6]) for row in rows[:2]] == [
        ("X pulls C and C is short", "X is f", 1, 1, 1.0),
        ("X pulls _", "X is f", 2, 1, 0.0),
    ]
    assert symml.export(theory, "dot").count("->") == 2


@pytest.mark.parametrize(("name", "word"), [("burglary.kb", "alarm"), ("weather.kb", "umbrella")])
def test_exports_support_networks_and_hmms(name, word, examples):
    model = symml.load(examples / name)
    assert all(word in symml.export(model, to) for to in ("html", "markdown", "json", "dot", "svg"))
    assert "<svg" in symml.export(model, "html") and word in str(export_workbook(model)[0])
    assert symml.export(model, "dot").count("->") == len(model.graph.edges)


def test_dot_and_svg_exports_draw_tree():
    tree = symml.DecisionTree().fit({"x": [1, 2, 3, 7, 8, 9]}, list("aaabbb"))
    assert re.findall(r"(n\d) -> (n\d)", symml.export(tree, "dot")) == [("n0", "n1"), ("n0", "n2")]
    assert ElementTree.fromstring(symml.export(tree, "svg")).tag.endswith("svg")


def test_report_accepts_headerless_rows_with_optional_target():
    tree = symml.DecisionTree().fit([[1, 0], [2, 0], [8, 0], [9, 0]], [0, 0, 1, 1])
    assert "no true classes" in symml.export(tree, "markdown", data=[[1, 0]])
    assert "Confusion" in symml.export(tree, "markdown", data=[[1, 0, 1]])


def test_bif_export_round_trips(examples, command):
    assert command("export", examples / "burglary.kb", "--to", "bif", "-o", "b.bif")[0] == 0
    before, after = (
        symml.load(path).query("alarm") for path in (examples / "burglary.kb", "b.bif")
    )
    assert list(after.values()) == pytest.approx(list(before.values()))


def test_cluster_report_describes_clusters_from_data():
    X = {"size": [1, 2, 3, 8, 9, 10]}
    model = symml.KMeans(n_clusters=2).fit(X)
    assert "size is above" in symml.export(model, "markdown", data=X)
    assert json.loads(symml.export(model, "json"))["tables"][0]["rows"] == [[0, 3], [1, 3]]


def test_exports_support_association_rules():
    miner = symml.Apriori(min_support=2).fit([["tea", "milk"], ["tea", "milk"], ["jam"]])
    assert symml.check(miner) == [] and "tea" in symml.export(miner, "prolog")
    assert "| tea | milk | 2 | 66.7% | 100.0% | 1.5 |" in symml.export(miner, "markdown")
    assert json.loads(symml.export(miner, "json"))["tables"][0]["rows"][0][-1] is None  # infinite
    assert symml.export(miner, "dot").count("->") == 4
    assert "Verdict" in export_workbook(miner)[0]["Rules"][0]


def test_export_command_rejects_unused_options_and_overwriting_input(command):
    Path("m.kb").write_text(RULES + "classifier other { otherwise z. }")
    assert "--name" in command("export", "m.kb", "--to", "html")[2]
    export = "export", "m.kb", "--name", "k", "--to"
    assert "needs rows" in command(*export, "html", "--examples")[2]
    assert "no place for evidence" in command(*export, "sql", "--data", "m.kb")[2]
    assert "destroy" in command(*export, "sql", "-o", "m.kb")[2]
    with pytest.raises(ModelError, match="fit"):
        symml.export(symml.DecisionTree(), "sql")


def test_report_lists_mean_error_for_numeric_target():
    model = Classifier.parse(
        "classifier k { predicts k: number. if x > 9 then 0. if x > 1 then 5. otherwise 1. }"
    )
    rules = build_report(model, {"x": [2, 3, 0], "k": [4, 8, 1]}).sections[0]
    assert [row[rules.header.index("Mean error")] for row in rules.rows] == [None, 2, 0]


def test_report_lists_example_observations_by_name(examples):
    X, y = symml.read_data(examples / "trains.kb")
    report = symml.export(symml.DecisionTree().fit(X, y), "markdown", data=X, examples=True)
    assert f"| {X[0].name} |" in report


@pytest.mark.parametrize("clusterer", [symml.KMeans, symml.ConceptualClustering])
def test_cluster_report_has_profiles_target_rates_and_a_map(clusterer):
    X = {"price": [1, 2, 4, 37780, 37781, 37790], "shop": list("aabccc")}
    model = clusterer(n_clusters=2).fit(X)
    report = build_report(get_model(model), X | {"left": [1, 1, 0, 0, 0, 0]}, "left")
    sections = {section.title: section for section in report.sections}
    low, high = (model.labels_[index] for index in (0, -1))
    rates, (prices, shops) = sections["left by cluster"], sections["Profiles"].rows
    assert [row[3] for row in (rates.rows[low], rates.rows[high], rates.rows[2])] == [
        2 / 3,
        0,
        1 / 3,
    ]
    assert (prices[1 + low], prices[1 + high], shops[1 + low]) == ("2", "37,781", "a (67%)")
    assert "Map of the clusters" in report.picture


def test_saved_model_words_a_flag_as_0_or_1(tmp_path):
    X = {"smoker": [0, 1] * 20, "share": [0.2] * 20 + [0.8] * 20}
    y = [f"{smoker}{share}" for smoker, share in zip(*X.values(), strict=True)]
    symml.DecisionTree().fit(X, y).save(tmp_path / "tree.kb")
    text = symml.export(symml.load(tmp_path / "tree.kb"), "html")
    assert "smoker is 0" in text and "smoker is 1" in text and "smoker is at" not in text
    assert "share is at most 0.5" in text


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("has_car(X, C), not short(C)", "X has car C and C is not short"),
        ("age(X, A), not A > 2.5", "X has age A and A is not above 2.5"),
        ("parent(X, Y), not pet(Y, _)", "X is a parent of Y and Y has no pet"),
        ("parent(X, Parent), likes(Parent, tea)", "X has parent Parent and Parent likes tea"),
        ("savings(X, S), limit(Limit), S > Limit", "X has savings S and Limit is a limit and S is"),
    ],
)
def test_first_order_rule_is_a_sentence_without_a_template(body, expected):
    theory = Theory.parse(f":- set(target, eligible/1). eligible(X) :- {body}.")
    _, conditions, outcome = build_report(theory).sections[0].rows[0]
    assert str(conditions).startswith(expected) and outcome == "X is eligible"
