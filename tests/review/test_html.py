"""The HTML report, in a real browser."""

import random

import numpy as np
import pytest

import symml
from symml.logic.schema import format_category
from symml.models.bayesian_network.model import Network
from symml.models.classifier import Classifier
from symml.models.random_variables import Variable
from tests.review.random_rules import (
    build_classifier,
    build_edge_case_columns,
    sample_rows,
    sample_rules,
)
from tests.review.random_scorecards import generate_rows, generate_scorecard

FILL_FORM_SCRIPT = """(rows) => rows.map((row) => {
  const form = document.getElementById("case");
  for (const label of form.querySelectorAll("label")) {
    const value = row[label.firstChild.textContent], field = label.control;
    const option = [...field.options ?? []].find((item) => item.textContent === value);
    field.value = value === null ? "" : field.options ? option?.value ?? "-2" : value;
  }
  form.dispatchEvent(new Event("input"));
  return ["prediction", "rule"].map((id) => document.getElementById(id).textContent);
})"""
WHAT_IF_SCRIPT = """(evidence) => {
  const cards = [...document.querySelectorAll(".variable")];
  cards.forEach((card, i) => { card.querySelector("select").value = evidence[i]; });
  document.getElementById("what-if").dispatchEvent(new Event("input"));
  return cards.map((card) => [...card.querySelectorAll("output")].map((output) => output.value));
}"""


@pytest.fixture(scope="module")
def browser(find_program):
    path = find_program("chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def open_report(browser, tmp_path):
    """Return a function that opens a report. Fail on any log, error, dialog or other request."""
    page = browser.new_page()
    file = tmp_path / "report.html"
    unexpected_events = []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, unexpected_events.append)

    def record_request(request):
        if request.url != file.as_uri():
            unexpected_events.append(request.url)

    page.on("request", record_request)

    def load_page(model, **options):
        file.write_text(symml.export(model, "html", **options), encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield load_page
    page.close()
    assert unexpected_events == []


@pytest.mark.parametrize("is_regression", [False, True])
def test_html_form_gives_the_score_of_a_scorecard(open_report, is_regression):
    rng = random.Random(1)
    text, compute_score = generate_scorecard(rng, is_regression)
    text = text.replace("start at", "if day = '2001-01-01 10:00:00' then 0. start at")  # has a time
    model, rows = symml.ScorecardModel.parse(text), generate_rows(rng, 100)
    form_rows = [row | {"day": row["day"] and f"{row['day']} 00:00:00"[:19]} for row in rows]
    answers = open_report(model).evaluate(FILL_FORM_SCRIPT.replace("rule", "score"), form_rows)
    assert [int(score) for _, score in answers] == list(map(compute_score, rows))
    assert [label for label, _ in answers] == list(
        map(format_category, model.predict(rows).tolist())
    )


@pytest.mark.parametrize("count", [5, 500])
def test_html_form_agrees_with_predict(open_report, count):
    rng = random.Random(count)
    columns = build_edge_case_columns(rng)
    rules = sample_rules(rng, columns, count * 4, ("<script>alert(1)</script>", "no"))
    time_rule = ("timed", [("day", "=", ["2024-01-31 09:30:00"], False)], "no")
    long_rules = [(name, body, label) for name, body, label in rules if len(body) > 1]
    model = build_classifier([time_rule, *long_rules[: count - 1], rules[-1]], columns)
    rows = sample_rows(rng, columns, 200)
    form_rows = [row | {"Day": row["Day"] and f"{row['Day']} 00:00:00"[:19]} for row in rows]
    decisions = model.decide(rows)
    answers = open_report(model, data=rows, examples=True).evaluate(FILL_FORM_SCRIPT, form_rows)
    expected = zip(decisions.prediction, decisions.rule, strict=True)
    assert answers == [list(pair) for pair in expected]
    assert len(set(decisions.rule)) > 3


def test_html_report_supports_input_sorting_and_search(open_report):
    model = Classifier.parse("""classifier k {
        r1: if x > 5 and day > '2024-01-31' then big
        [big: 9, small: 1]. r2: if c = '</script><img src=x>' then odd.
        r10: if x < 0 then below [below: 1000]. otherwise small [small: 90]. }""")
    page = open_report(model)
    page.get_by_label("x", exact=True).fill("5.5")
    page.get_by_label("day").fill("2024-02-01")
    expected = "The prediction is big, by r1: x is above 5 and day is after 2024-01-31."
    assert page.locator("#answer").inner_text() == expected
    name_cells = page.locator("tbody tr:visible td:first-child")
    for order in ("r2 r1 otherwise r10", "r10 otherwise r1 r2", "r1 r2 r10 otherwise"):
        page.get_by_role("button", name="Decides").click()
        assert name_cells.all_inner_texts() == order.split()
    page.get_by_role("searchbox").fill("<IMG")
    assert name_cells.all_inner_texts() == ["r2"]


def test_html_report_includes_tree_plot(open_report, examples):
    tree = symml.DecisionTree().fit(*symml.read_data(examples / "loans.csv"))
    assert open_report(tree, data=examples / "loans_later.csv").locator("figure svg").is_visible()


def test_what_if_form_equals_the_enumerated_joint_distribution(open_report):
    rng = np.random.default_rng(0)
    sizes = [2, 3, 2, 4, 2, 3, 2, 2]
    parents = [[], [0], [0], [2, 1], [1], [4, 3], [], [5, 0]]
    scopes = [[*indices, child] for child, indices in enumerate(parents)]
    tables = [rng.dirichlet([1] * sizes[s[-1]], [sizes[i] for i in s[:-1]]) for s in scopes]
    tables[2] = np.array([[1, 0], [0.4, 0.6]])
    variables = [Variable(f"<v{i}>", tuple("abcd"[:size])) for i, size in enumerate(sizes)]
    page = open_report(Network(variables, parents, tables))
    joint = np.einsum(*(*pair for pair in zip(tables, scopes, strict=True)), range(8))
    for observed in ({}, {7: 1}, {0: 0, 5: 2}, {3: 3, 4: 0, 6: 1, 7: 0}):
        masks = (*(np.eye(sizes[i])[state], [i]) for i, state in observed.items())
        posterior = np.einsum(joint, range(8), *masks, range(8))
        shown = page.evaluate(WHAT_IF_SCRIPT, [observed.get(i, -1) for i in range(8)])
        for index, texts in enumerate(shown):
            expected = 100 * np.einsum(posterior, range(8), [index]) / posterior.sum()
            assert [float(text.strip("<>%")) for text in texts] == pytest.approx(expected, abs=0.1)
    assert page.is_hidden("#impossible")
    page.evaluate(WHAT_IF_SCRIPT, [0, -1, 1, -1, -1, -1, -1, -1])
    assert page.is_visible("#impossible")
