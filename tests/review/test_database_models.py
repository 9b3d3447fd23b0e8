"""Models of a database, through the commands: saved, proved, described in words and exported."""

import numpy as np
import pytest

import symml
from symml.logic.parser import parse_program
from tests.data.random_database import generate_examples, generate_tables
from tests.data.test_aggregates import DECLARATIONS

MODEL = """
:- set(entity, customers).
:- set(cutoff, cutoff).
:- set(key, customers(customer_id)).
:- set(key, orders(order_id)).
:- set(link, orders(customer_id) = customers(customer_id)).
:- set(time, orders(placed)).
attribute spend = sum of orders.amount in the last 90 days.
classifier lapsed { low: if spend < 50 and plan = basic then yes. otherwise no. }
"""
DAYS = "2024-06-01", "2025-01-01"


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/customers.csv").write_text("customer_id,plan\n1,Basic\n2,basic\n")
    (tmp_path / "shop/orders.csv").write_text(
        "order_id,customer_id,placed,amount\n"
        "1,1,2024-01-01,99\n2,1,2024-05-01,20.5\n3,1,2024-06-01,99\n4,2,2024-05-31,50\n"
    )
    (tmp_path / "model.kb").write_text(MODEL)


def test_declarations_print_as_they_are_written():
    program = parse_program(
        DECLARATIONS + "attribute odd = max of 'a b'.'c.d' where 'E' in {1, x}."
    )
    assert parse_program(str(program)) == program
    assert "attribute total = sum of orders.amount in the last 90 days where" in str(program)


def test_attribute_remains_a_predicate_name():
    assert symml.KnowledgeBase.parse("attribute(a). attribute :- attribute(a).").query("attribute")


def test_predict_gives_keys_cutoffs_and_reasons(shop, command):
    _, output, _ = command("predict", "model.kb", "shop", "--cutoff", "2024-06-01", "--reason")
    assert output.splitlines()[1].startswith("1,2024-06-01,yes,low,")
    assert "total amount of orders in the last 90 days is below 50" in output
    assert output.splitlines()[2].startswith("2,2024-06-01,no,")
    assert "--examples" in command("predict", "model.kb", "shop")[2]


@pytest.mark.parametrize("engine", ["forward", "backward"])
def test_proof_lists_the_rows_behind_a_value(shop, command, engine):
    query = "query", "model.kb", "shop", "--cutoff", "2024-06-01", "--engine", engine, "-q"
    assert command(*query, "lapsed(C, yes)", "--count")[1] == "1\n"
    proof = command(*query, "lapsed(1, C)", "--why")[1]
    assert "order_id 2, placed 2024-05-01, amount 20.5" in proof
    assert proof.count("order_id") == 1


@pytest.mark.parametrize("options", [[], ["--table", "warehouse.scored"]])
def test_export_verifies_on_the_database(shop, command, options):
    export = "export", "model.kb", "--to", "sql", "--verify", *options
    status, output, notes = command(*export, "--data", "shop", "--cutoff", "2024-06-01")
    assert (status, output.count("$1")) == (0, 0 if options else 1)
    assert "verified in SQLite: same class and rule on 2 rows" in notes
    assert "give --data DATABASE" in command(*export)[2]


@pytest.mark.parametrize(
    ("learner", "suffix"),
    [
        (symml.DecisionTree(max_depth=3, pruning=None), "kb"),
        (symml.Pipeline([symml.Select(5), symml.DecisionTree(pruning=None)]), "kb"),
        (symml.NaiveBayes(), "npz"),
        (symml.Pipeline([symml.Select(5), symml.KNN()]), "npz"),
    ],
    ids=repr,
)
def test_saved_model_computes_its_own_aggregates(tmp_path, learner, suffix):
    X, y = symml.read_data(generate_tables(0), examples=generate_examples(0), cutoff="cutoff")
    learner.fit(X, y).save(tmp_path / f"model.{suffix}")
    model = symml.load(tmp_path / f"model.{suffix}")
    later, _ = symml.read_data(generate_tables(1), examples=generate_examples(1), model=model)
    np.testing.assert_array_equal(model.predict(later), learner.predict(later))
    if suffix == "kb":
        assert str(model.program).count(" = ") < 40
        assert not any(result.mismatches for result in symml.verify(model, "sql", later))


def test_model_still_predicts_after_rows_are_added_for_proofs(shop, tmp_path):
    model = symml.load(tmp_path / "model.kb")
    X, later = (symml.read_data(tmp_path / "shop", cutoff=day, model=model)[0] for day in DAYS)
    model.add(X.to_program(model.schema_))
    assert model.query("lapsed(C, yes)").rows() == [(1,)]
    assert model.predict(later).tolist() == ["yes", "yes"]


def test_diff_shows_a_changed_window():
    models = map(symml.Classifier.parse, (MODEL, MODEL.replace("90 days", "60 days")))
    assert "in the last 60 days" in str(symml.diff(*models))


def test_cross_validation_trains_on_earlier_cutoffs():
    X, y = symml.read_data(generate_tables(0), examples=generate_examples(0), cutoff="cutoff")
    plan = symml.cross_validate("tree", X, y, cv=2).plan
    for train, test in map(plan.build_split, range(2)):
        assert train.X.cutoffs.max() < test.X.cutoffs.min()


def test_cutoff_case_learns_has_a_complaint(reference_data, command):
    database = reference_data.parent / "cases/cutoff/db"
    _, output, _ = command("learn", database, "--target", "customers.left", "--cutoff", "as_of")
    assert output.count("attribute ") == 1
    assert "count of events where kind = complaint" in output
