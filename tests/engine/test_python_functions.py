"""`KnowledgeBase.register`."""

import pytest

import symml
from symml import KnowledgeBase
from symml.errors import DataError, ModelError, QueryError


@pytest.fixture
def kb():
    kb = KnowledgeBase.parse("long(W, N) :- N > 2, size(W, N), word(W). word(ab). word(abc).")
    kb.register("size", len, 2)
    return kb


@pytest.mark.parametrize("engine", ["forward", "backward", None])
def test_function_runs_in_any_goal_order(kb, engine):
    kb.add_facts("word", [None, ("x" * 5,), ([1, 2, 3, 4],)])
    expected = [("abc", 3), ("xxxxx", 5), ([1, 2, 3, 4], 4)]
    assert kb.query("long(W, N)", engine).rows() == expected
    assert kb.query("word(W), size(W, 2)", engine).rows() == [("ab",)]


def test_function_runs_on_many_rows(kb):
    kb.register("half", lambda number: None if number % 2 else number // 2, 2)
    kb.register("limit", lambda: 3, 1)
    kb.add_facts("n", range(3000))
    assert kb.query("n(X), half(X, Y), limit(L), Y < L").rows() == [(0, 0, 3), (2, 1, 3), (4, 2, 3)]


def test_registering_again_discards_derived_facts(kb):
    assert len(kb.query("long(W, N)")) == 1
    kb.register("size", lambda word: 9, 2)
    assert len(kb.query("long(W, N)")) == 2


def test_function_is_known_to_proofs_tests_and_check(kb):
    assert "size(abc, 3)" in str(kb.why("long(W, N)"))
    kb.add("test t: long(wxyz, 4) given { word(wxyz) }.")
    assert kb.run_tests()
    assert symml.check(kb) == []
    with pytest.raises(ModelError, match="size/2 is a Python function"):
        symml.export(kb, "prolog")


@pytest.mark.parametrize(
    ("goal", "expected"),
    [("size(7, N)", r"Python function size\(7\) failed: TypeError"), ("size(W, 2)", "W")],
)
def test_invalid_call_is_query_error(kb, goal, expected):
    with pytest.raises(QueryError, match=expected):
        kb.query(goal)


@pytest.mark.parametrize(
    "arguments", [("word", len, 1), ("atom_length", len, 2), ("f", 3, 2), ("f", len, 0)]
)
def test_invalid_registration_is_refused(kb, arguments):
    with pytest.raises(DataError):
        kb.register(*arguments)


def test_classifier_can_call_function():
    model = symml.Classifier.parse(
        "classifier c { r1: if name(this, W) and size(W, N) and N > 2 then long. otherwise short. }"
    )
    model.register("size", len, 2)
    assert model.predict({"name": ["ab", "abc"]}).tolist() == ["short", "long"]
