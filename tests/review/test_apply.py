"""`apply`: edits in a workbook give the model that the same edits give in the text."""

import io
import random
import shutil
import subprocess

import openpyxl
import pytest

import symml
from symml.errors import DataError, ModelError
from symml.models.classifier import Classifier
from symml.models.scorecard import ScorecardModel
from symml.models.theory import Theory
from tests.mutation import mutate_text
from tests.review import random_rules, random_scorecards

RULES = """classifier k {
  attribute size "Size": number. attribute color: category {red, blue, green}.
  attribute order "Order": number.
  % the first rule
  big: if size > 5 then yes [yes: 3, no: 1].
  red: if color = red and size <= 2 then no.
  otherwise no.
}"""
PHRASES = {
    "=": ("is", "is not"), "!=": ("is not", "is"), "in": ("is one of", "is none of"),
    "<": ("is below", "is at least"), "<=": ("is at most", "is above"),
    ">": ("is above", "is at most"), ">=": ("is at least", "is below"),
}  # fmt: skip


class Review:
    """A reviewer's session on an exported workbook."""

    def __init__(self, model):
        self.model = model
        self.workbook = openpyxl.load_workbook(io.BytesIO(symml.export(model, "xlsx")))
        self.sheet = self.workbook["Rules"]

    def set_cells(self, name, cells):
        """Edit the row of rule `name`, adding that row and any column if it is absent."""
        row = self._find_index(self.sheet["A"], name)
        self.sheet.cell(row, 1).value = name
        for title, value in cells.items():
            column = self._find_index(self.sheet[1], title)
            self.sheet.cell(1, column).value = title
            cell = self.sheet.cell(row, column)
            cell.value = value
            cell.data_type = "s" if isinstance(value, str) else "n"
        return self

    def _find_index(self, cells, value):
        values = [cell.value for cell in cells]
        return (values.index(value) if value in values else len(values)) + 1

    def shuffle_rows(self, rng):
        rows = list(self.sheet.iter_rows(min_row=2))
        contents = [[(cell.value, cell.data_type) for cell in row] for row in rows]
        rng.shuffle(contents)
        for row, content in zip(rows, contents, strict=True):
            for cell, (value, data_type) in zip(row, content, strict=True):
                cell.value, cell.data_type = value, data_type
        return self

    def save_bytes(self):
        self.workbook.save(content := io.BytesIO())
        return content.getvalue()

    def apply_edits(self):
        return symml.apply(self.model, self.save_bytes())


def format_constraint(op, values, negated):
    if op == "missing":
        return "is known" if negated else "is missing"
    texts = [f"“{value}”" if isinstance(value, str) else repr(value) for value in values]
    return f"{PHRASES[op][negated]} {', '.join(texts)}{' (or missing)' * negated}"


def make_random_edits(seed):
    """Return a review with random edits, and the classifier that has them in its text."""
    rng = random.Random(seed)
    columns = random_rules.build_edge_case_columns(rng)
    labels = [("yes", "it's =no"), (0, 1, 2)][seed % 2]
    *rules, otherwise = random_rules.sample_rules(rng, columns, 8, labels)
    review = Review(random_rules.build_classifier([*rules, otherwise], columns))
    used_labels = [label for *_, label in [*rules, otherwise]]
    rules += random_rules.sample_rules(rng, columns, 10, used_labels)[8:10]
    rules_by_order = {}
    for number, (name, body, label) in enumerate(rules, 1):
        order, cells = 10 * number, {}
        edit = (
            rng.choice(["none", "reject", "column", "sentence", "class"]) if number < 9 else "new"
        )
        if edit == "column":
            attribute = body[0][0]
            body = [
                random_rules.sample_test(rng, {attribute: columns[attribute]})
                if test[0] == attribute
                else test
                for test in body
            ]
            texts = [format_constraint(*test[1:]) for test in body if test[0] == attribute]
            cells[columns[attribute][0]] = " and ".join(texts)
        if edit in ("sentence", "new"):
            body = [*body[1:], random_rules.sample_test(rng, columns)]
            texts = [f"{columns[test[0]][0]} {format_constraint(*test[1:])}" for test in body]
            cells["If"] = " and ".join(texts)
        if edit in ("class", "new"):
            cells["Then"] = label = rng.choice(used_labels)
        if edit == "new" or rng.random() < 0.3:
            cells["Order"] = order = rng.uniform(0, 100)
        review.set_cells(name, cells | {"Verdict": "Reject" if edit == "reject" else None})
        if edit != "reject":
            rules_by_order[order] = name, body, label
    expected_rules = [*map(rules_by_order.get, sorted(rules_by_order)), otherwise]
    return review.shuffle_rows(rng), random_rules.build_classifier(expected_rules, columns)


@pytest.mark.parametrize("seed", range(12))
def test_unedited_workbook_changes_nothing(seed):
    rng = random.Random(seed)
    scorecard = ScorecardModel.parse(random_scorecards.generate_scorecard(rng, seed % 2)[0])
    for model in (random_rules.generate_case(seed, row_count=1)[0], scorecard):
        expected_text = str(model)
        assert str(symml.apply(model, symml.export(model, "xlsx"))) == expected_text
        assert str(Review(model).shuffle_rows(rng).apply_edits()) == expected_text


@pytest.mark.parametrize(
    ("learner", "target"),
    [(symml.DecisionTree, "Outcome"), (symml.DecisionTreeRegressor, "Income")],
)
def test_workbook_with_evidence_applies_to_the_saved_model(learner, target, examples, tmp_path):
    data = examples / "loans.csv"
    tree = learner(max_depth=3).fit(*symml.read_data(data, target=target))
    tree.save(tmp_path / "tree.kb")
    for model in (tree, symml.load(examples / "loan_scorecard.kb")):
        saved = symml.load(tmp_path / "tree.kb") if model is tree else model
        workbook = symml.export(model, "xlsx", data=data, examples=True)
        assert symml.apply(saved, workbook).block == saved.block


@pytest.mark.parametrize("seed", range(20))
def test_random_edits_equal_the_same_edits_in_text(seed):
    review, expected = make_random_edits(seed)
    assert review.apply_edits().block == expected.block


@pytest.mark.parametrize("seed", range(10))
def test_scorecard_rewritten_cell_by_cell_equals_its_text(seed):
    rng = random.Random(seed)
    old, new = (ScorecardModel.parse(random_scorecards.generate_scorecard(rng)[0]) for _ in "ab")
    review, (header, *rows) = Review(old), Review(new).sheet.values
    for row in rows:
        review.set_cells(row[0], {title: row[header.index(title)] for title in ("If", "Points")})
    assert review.shuffle_rows(rng).apply_edits().block == new.block


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice, which CI lacks")
def test_workbook_saved_by_libreoffice_gives_the_same_model(tmp_path, examples):
    scorecard = symml.load(examples / "loan_scorecard.kb")
    scorecard_review = Review(scorecard).set_cells("s3", {"Points": "0 to 70"})
    scorecard_review.workbook["Decision"]["A2"] = -30
    text = str(scorecard).replace("-10 to +60", "0 to +70").replace("-24", "-30")
    cases = [*map(make_random_edits, range(4)), (scorecard_review, ScorecardModel.parse(text))]
    paths = [tmp_path / f"{index}.xlsx" for index in range(len(cases))]
    for path, (review, _) in zip(paths, cases, strict=True):
        path.write_bytes(review.save_bytes())
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    options = ["--headless", "--convert-to", "xlsx", "--outdir", tmp_path / "saved"]
    subprocess.run(["soffice", profile, *options, *paths], check=True, capture_output=True)
    for path, (review, expected) in zip(paths, cases, strict=True):
        assert symml.apply(review.model, tmp_path / "saved" / path.name).block == expected.block


@pytest.mark.parametrize(
    ("cells", "expected_body"),
    [
        ({"Size": ">= 7.5"}, "size >= 7.5"),
        ({"Size": "over 5 and ≤ 9"}, "size > 5 and size <= 9"),
        ({"color": "blue or green"}, "size > 5 and color in {blue, green}"),
        ({"color": "none of red"}, "size > 5 and color not in {red} and color is not missing"),
        ({"If": "size<3 and color in {red, blue}"}, "size < 3 and color in {red, blue}"),
        ({"If": "Size is above 6", "Size": "> 6"}, "size > 6"),
        ({"Column order": "is 3"}, "size > 5 and order = 3"),
    ],
)  # fmt: skip
def test_conditions_may_be_typed_in_several_ways(cells, expected_body):
    edited = Review(Classifier.parse(RULES)).set_cells("big", cells).apply_edits()
    assert edited.block == Classifier.parse(RULES.replace("size > 5", expected_body)).block


@pytest.mark.parametrize(
    ("name", "cells", "expected_message"),
    [
        ("big", {"Size": "is above five"}, "Rules!D2: .*five is not a number"),
        ("big", {"Size": "is above 1,500"}, "Rules!D2: .*not a number"),
        ("big", {"Size": 7}, "Rules!D2: .*no comparison"),
        ("red", {"color": "is gren"}, "(?s)Rules!E3: .*did you mean green"),
        ("red", {"color": "is roughly red"}, "Rules!E3: .*not a known category"),
        ("red", {"color": "red,blue"}, "Rules!E3: .*not a known category"),
        ("red", {"color": "> red"}, "Rules!E3: .*no order"),
        ("red", {"If": "Sise is above 1"}, "Rules!C3: .*no column Sise"),
        ("red", {"Then": "yess"}, "Rules!F3: .*not a class"),
        ("red", {"Order": 10}, "Rules!B3: red has the same Order as big"),
        ("red", {"Order": "top"}, "Rules!B3: top is not a number"),
        ("red", {"Verdict": "maybe"}, "Rules!J3: maybe is not a verdict"),
        ("red", {"Weight": "> 2"}, "Rules!L1: the model has no column Weight"),
        ("big", {"If": "Size is above 6", "Size": "> 7"}, "C2: .*differ from those in Rules!D2"),
        ("otherwise", {"Verdict": "reject"}, "Rules!J4: .*cannot be removed"),
        ("otherwise", {"Size": "> 1"}, "Rules!D4: .*has no conditions"),
        ("extra", {"Then": "yes"}, "Rules!C5: this new rule has no conditions"),
        ("extra", {"Size": "> 1"}, "Rules!F5: an empty cell is not a class"),
    ],
)  # fmt: skip
def test_unreadable_edit_names_its_cell(name, cells, expected_message):
    with pytest.raises(DataError, match=expected_message):
        Review(Classifier.parse(RULES)).set_cells(name, cells).apply_edits()


def test_inserted_row_keeps_its_position_unless_rows_were_sorted():
    review = Review(Classifier.parse(RULES))
    review.sheet.insert_rows(3)
    review.sheet["D3"], review.sheet["F3"] = "< 0", "yes"
    assert [rule.name for rule in review.apply_edits().rules_] == ["big", "r4", "red", "otherwise"]
    review.sheet.move_range("A2:K2", rows=5)
    with pytest.raises(DataError, match="Rules!B3: r4 needs an Order"):
        review.apply_edits()


def test_comments_stay_beside_rules_and_stay_text():
    review = Review(Classifier.parse(RULES))
    review.set_cells("big", {"Verdict": "reject", "Comments": "too broad"})
    review.set_cells("red", {"Comments": "fine */\notherwise yes. }"})
    edited = Classifier.parse(str(review.apply_edits()))
    assert [rule.name for rule in edited.rules_] == ["red", "otherwise"]
    assert edited.rules_[0].comments.leading == (
        "% the first rule",
        "% Review: too broad",
        "% Rejected: big: if size > 5 then yes [yes: 3, no: 1].",
        "% Review: fine */",
        "% Review: otherwise yes. }",
    )


def test_edited_group_changes_every_rule_that_tests_it():
    values = ", ".join(f"value_{number}" for number in range(4000))
    text = f"""classifier k {{ attribute c: category. attribute x: number.
      if c in {{{values}}} and x > 1 then a. if not c in {{{values}}} then b. otherwise c. }}"""
    review = Review(Classifier.parse(text))
    assert review.sheet["C2"].value == "c is in group 1 and x is above 1"
    assert review.apply_edits().block == review.model.block
    last_cell = review.workbook["Groups"]["C3"]
    last_cell.value += ", extra"
    expected = Classifier.parse(text.replace("value_3999", "value_3999, extra"))
    assert review.apply_edits().block == expected.block


def test_relational_condition_survives_an_edit_beside_it():
    text = "classifier k { r1: if owns(this, C) and size > 5 then yes. otherwise no. }"
    edited = Review(Classifier.parse(text)).set_cells("r1", {"size": "> 6"}).apply_edits()
    assert edited.block == Classifier.parse(text.replace("5", "6")).block


def test_theory_takes_rejected_edited_new_and_moved_clauses():
    theory = Theory.parse(""":- set(target, f/1).
        f(X) :- a(X).  % r1 [pos: 2]
        f(X) :- b(X).  % r2 [pos: 1]
        f(X) :- c(X, N), N > 1.  % r3 [pos: 1]
        b(X) :- d(X).""")
    review = Review(theory)
    assert str(review.apply_edits()) == str(theory)
    review.set_cells("r1", {"Verdict": "reject"}).set_cells("extra", {"Clause": "f(X) :- e(X)"})
    review.set_cells("r3", {"Order": 5, "Clause": "f(X) :- c(X, N), N > 2.", "Comments": "why"})
    rules = Theory.parse(str(review.apply_edits())).rules_[:-1]
    assert [(rule.name, str(rule.clause)) for rule in rules] == [
        ("r3", "f(X) :- c(X, N), N > 2."),
        ("r2", "f(X) :- b(X)."),
        ("extra", "f(X) :- e(X)."),
    ]
    with pytest.raises(DataError, match="Rules!D3: .*not one clause for f/1"):
        review.set_cells("r2", {"Clause": 'include "other.kb".'}).apply_edits()


def test_workbook_of_another_version_is_refused():
    workbook = symml.export(Classifier.parse(RULES), "xlsx")
    recounted = Classifier.parse(RULES.replace("yes: 3", "yes: 9").replace("first", "1st"))
    assert symml.apply(recounted, workbook).block == recounted.block
    with pytest.raises(DataError, match="another version"):
        symml.apply(Classifier.parse(RULES.replace("> 5", "> 6")), workbook)
    with pytest.raises(DataError, match="cannot read this workbook"):
        symml.apply(recounted, b"text")
    with pytest.raises(ModelError, match="only a rule list"):
        symml.apply(symml.KnowledgeBase.parse("p(a)."), workbook)


def test_command_shows_diff_and_saves_only_a_readable_review(command, tmp_path):
    (tmp_path / "old.kb").write_text(RULES)
    review = Review(symml.load(tmp_path / "old.kb")).set_cells("big", {"Size": "> x"})
    review.workbook.save("review.xlsx")
    status, _, errors = command("apply", "old.kb", "review.xlsx", "-o", "new.kb")
    assert status and "review.xlsx: cell Rules!D2" in errors and not (tmp_path / "new.kb").exists()
    review.set_cells("big", {"Size": "> 8"}).workbook.save("review.xlsx")
    assert "is an input" in command("apply", "old.kb", "review.xlsx", "-o", "old.kb")[2]
    status, output, _ = command("apply", "old.kb", "review.xlsx", "-o", "new.kb")
    assert status == 0 and "size > 8" in output
    assert symml.load("new.kb").block == Classifier.parse(RULES.replace("> 5", "> 8")).block


def test_aggregate_that_resembles_a_declared_attribute_loads_and_takes_edits():
    text = """:- set(entity, customers). :- set(key, customers(id)).
      :- set(link, orders(customer) = customers(id)).
      attribute max_orders_amount = max of orders.amount.
      attribute min_orders_amount = min of orders.amount.
      scorecard k { attribute min_orders_amount: number.
        if min_orders_amount > 1 then +5. if max_orders_amount > 2 then +7.
        decide yes if score >= 6 otherwise no. }"""
    edited = Review(ScorecardModel.parse(text)).set_cells("s2", {"Points": 9}).apply_edits()
    assert edited.block == ScorecardModel.parse(text.replace("+7", "+9")).block


def test_mutated_cell_gives_a_model_or_an_error_at_a_cell():
    rng, review, outcomes = random.Random(0), Review(Classifier.parse(RULES)), set()
    cells = [cell for cell in review.sheet[2] if cell.value is not None]
    for cell in rng.choices(cells, k=20):
        original = cell.value
        cell.value = mutate_text(rng, str(original)).replace("\0", "")
        try:
            outcomes.add(type(Classifier.parse(str(review.apply_edits()))))
        except DataError as error:
            outcomes.add(error.cause[:11])
        cell.value = original
    assert outcomes == {Classifier, "cell Rules!"}


@pytest.mark.parametrize("text", ["is le\u017fs than 4", "is at most 1e999"])
def test_unusual_condition_is_an_error_at_its_cell(text):
    with pytest.raises(DataError, match=r"cell Rules!\w+: cannot read"):
        Review(Classifier.parse(RULES)).set_cells("big", {"Size": text}).apply_edits()
