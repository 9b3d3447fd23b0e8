import pytest

import symml
from symml.data.relational.examples import Examples
from symml.errors import DataError
from symml.logic.clauses import Atom, Clause
from symml.logic.parser import parse_program
from symml.models.theory import Theory

FACTS = "big(a). big(b). red(b). red(c). red(d)."
DATA = Examples.of(FACTS, ["f(a)", "f(b)", "f(c)", "f(e)"], ["f(d)", "f(g)", "f(h)", "f(i)"])


@pytest.fixture
def model_path(tmp_path):
    clauses = parse_program("f(X) :- big(X). f(X) :- red(X).").statements
    Theory.from_clauses(clauses, DATA).save(tmp_path / "model.kb")
    return tmp_path / "model.kb"


def test_theory_save_preserves_counts(model_path):
    model = symml.load(model_path)
    decisions = model.decide(DATA)
    assert decisions.rule.tolist()[:5] == ["r1", "r1", "r2", "otherwise", "r2"]
    assert decisions.confidence.tolist()[:4] == [1, 1, 0.5, 0.75]
    assert model.score(DATA) == 0.75 and not model.stale
    assert model.explain(DATA)[0] == "f(X) :- big(X).  % r1 [pos: 2]"
    assert model.predict_proba(DATA)[3].tolist() == [0.75, 0.25]


def test_edited_theory_changes_predictions_and_sets_stale(model_path):
    model_path.write_text(model_path.read_text().replace("red(X)", "red(X), big(X)"))
    model = symml.load(model_path)
    assert model.stale and model.predict(DATA)[2] == "neg"


def test_theory_save_preserves_counts_of_target_facts(tmp_path):
    clauses = [Clause(Atom("f", (x,))) for x in "ab"]
    Theory.from_clauses(clauses, DATA).save(tmp_path / "model.kb")
    model = symml.load(tmp_path / "model.kb")
    assert not model.stale and model.decide(DATA).confidence.tolist()[:2] == [1, 1]


def test_decide_attributes_background_facts_to_background(model_path):
    background = symml.KnowledgeBase.parse(FACTS + "f(z).").program
    decisions = symml.load(model_path).decide(Examples(background, "f", [("z",), ("a",), ("y",)]))
    assert decisions.rule.tolist() == ["background", "r1", "otherwise"]
    assert decisions.prediction.tolist() == ["pos", "pos", "neg"]


def test_predict_rejects_empty_background_and_accepts_partial(model_path, caplog):
    with pytest.raises(DataError, match="big/1, red/1"):
        symml.load(model_path).predict(Examples.of("", ["f(a)"]))
    assert symml.load(model_path).predict(Examples.of("red(a).", ["f(a)"])).tolist() == ["pos"]
    assert "no facts of big/1" in caplog.text


def test_read_data_treats_unlabelled_atoms_as_examples(model_path, tmp_path):
    (tmp_path / "new.pl").write_text("red(k). big(m). f(k). f(l).")
    model = symml.load(model_path)
    examples, y = model.read_data([tmp_path / "new.pl"], labelled=False)
    assert y is None and model.predict(examples).tolist() == ["pos", "neg"]


def test_theory_renames_unnamed_and_duplicate_rules():
    theory = Theory.parse(
        ":- set(target, f/1).\nf(X) :- a(X).\nf(X) :- b(X).  % r1 [pos: 2]\n"
        "f(X) :- c(X).  % r1 [pos: 2]\nf(X) :- d(X).  % r2 [pos: 1]\n"
    )
    assert [rule.name for rule in theory.rules_] == ["r3", "r1", "r4", "r2", "otherwise"]
