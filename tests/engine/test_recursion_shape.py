"""The prediction that divides a query's steps between tabling and depth-first search."""

import pytest

from symml import KnowledgeBase
from symml.engine import query_executor
from symml.engine.prolog.machine import Search
from symml.errors import LimitError


@pytest.mark.parametrize(
    ("rules", "goal", "expected"),
    [
        ("e(1, 2). p(X, X). p(X, Z) :- e(X, Y), p(Y, Z).", "p(A, A)", True),
        ("s([n|R], R). s(A, B) :- s(A, [p, n|B]).", "s([n, p, n], R)", True),
        ("s([], _). s([X|T], N) :- X < N, s(T, N).", "s([1, 2], 3)", False),
        ("m(nil, _). m(t(L, R), X) :- m(L, X), m(R, X).", "m(t(nil, nil), X)", None),
    ],
)
def test_repeated_calls_are_predicted_from_the_recursion(rules, goal, expected, monkeypatch):
    predictions, predict = [], query_executor.predict_repeated_calls

    def record_prediction(strata):
        predictions.append(predict(strata))
        return predictions[-1]

    monkeypatch.setattr(query_executor, "predict_repeated_calls", record_prediction)
    assert KnowledgeBase.parse(rules).query(goal, limit=1)
    assert predictions == [expected]


def test_tables_answer_when_the_search_reaches_a_limit(monkeypatch):
    def raise_limit_error(search, step_count):
        raise LimitError("the search reached a limit")

    monkeypatch.setattr(Search, "advance", raise_limit_error)
    kb = KnowledgeBase.parse("last([X], X). last([_|T], X) :- last(T, X).")
    assert kb.query("last([1, 2], X)", limit=1).rows() == [(2,)]
