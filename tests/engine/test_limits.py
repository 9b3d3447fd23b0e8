"""Limits hold inside one join, aggregate, built-in or search, not only between them."""

import time
import tracemalloc

import pytest

from symml import KnowledgeBase
from symml.engine.limits import Limits
from symml.engine.storage import rowsets
from symml.errors import LimitError

LONG_LIST = list(range(3000))
BACKGROUND = f"""
n(X) :- between(1, 30000, X).
long_list({LONG_LIST}).
pair(X, Y) :- n(X), n(Y).
doubled(0, 1).
doubled(N, A + A) :- doubled(M, A), M < 60, N is M + 1.
"""
SPLIT_BODY = ", ".join(f"(pair(_A{i}, _B{i}) ; n(_A{i})), (n(_B{i}) ; n(_A{i}))" for i in range(25))
SLOW_GOALS = {
    "cross product": "pair(X, Y), X + Y < 0",
    "projection": "n(X), n(Y), n(_Z), X + Y > _Z",
    "aggregate": "C = count { X, Y, Z : n(X), n(Y), n(Z) }",
    "negation": "n(X), not (n(Y), n(Z), X + Y + Z < 0)",
    "between": "n(X), between(X, 5000000, Y), Y < 0",
    "long integers": "n(X), gcd(7 ** 4000 + X, 5 ** 5000) + gcd(3 ** 8000 + X, 7 ** 4500) < 0",
    "sorting": "long_list(L), n(X), msort([X | L], [])",
    "list traversal": "long_list(L), n(X), member(a, [X | L])",
    "shared expression": "doubled(60, T), X is T",
    "shared term": "doubled(60, T), msort([T, a], [])",
    "disjunction splitting": "split",
}
OPEN_GOALS = {
    "permutation": "numlist(1, 14, L), permutation(L, P), last(P, a)",
    "open term": "tree(60, T)",
}
EXTRA_RULES = (
    f"split :- {SPLIT_BODY}. tree(0, _). tree(N, f(A, A)) :- N > 0, M is N - 1, tree(M, A)."
)
CASES = [
    *((name, engine) for name in SLOW_GOALS for engine in ("forward", "backward")),
    *((name, "backward") for name in OPEN_GOALS),
]


@pytest.mark.parametrize(("name", "engine"), CASES)
def test_query_stops_at_the_time_limit(name, engine):
    """Each goal needs minutes or more, so the bound on CPU time can be loose."""
    kb = KnowledgeBase.parse(BACKGROUND + EXTRA_RULES, Limits(facts=10**12, seconds=0.2))
    start = time.process_time()
    with pytest.raises(LimitError, match=r"0\.2 seconds"):
        kb.query((SLOW_GOALS | OPEN_GOALS)[name], engine)
    assert time.process_time() - start < 2


@pytest.mark.parametrize(
    ("goal", "engine"),
    [
        ("pair(X, Y)", "forward"),
        ("n(X), n(Y), " + ", ".join(f"V{i} = X" for i in range(40)), "forward"),
        ("n(X), Y is 7 ** 4000 + X", "backward"),
        ("n(X), n(Y), not doubled(_, X - Y)", "backward"),
        ("tree(60, T)", "backward"),
    ],
)
def test_facts_limit_bounds_memory(goal, engine):
    kb = KnowledgeBase.parse(BACKGROUND + EXTRA_RULES, Limits(facts=500_000))
    tracemalloc.start()
    try:
        with pytest.raises(LimitError, match="500,000 derived facts"):
            kb.query(goal, engine)
        assert tracemalloc.get_traced_memory()[1] < 80 * 500_000
    finally:
        tracemalloc.stop()


def test_adding_facts_has_no_time_limit():
    kb = KnowledgeBase.parse("p(0, 0).")
    assert kb.query("p(X, Y)")
    kb.limits = Limits(seconds=1e-9)
    kb.add_facts("p", [(n, n) for n in range(100_000)])
    kb.limits = Limits()
    assert len(kb.query("p(X, Y)")) == 100_000


def test_deduplicating_buffer_removes_duplicates_beyond_its_capacity(monkeypatch):
    monkeypatch.setattr(rowsets, "MAX_BUFFERED_ROWS", 1000)
    kb = KnowledgeBase.parse("n(X) :- between(1, 400, X). q(X, Z) :- n(X), n(Y), Z is Y // 2.")
    assert len(kb.query("q(X, Z)", "forward")) == 400 * 201
    goal = "C = count { X, Z : n(X), n(Y), Z is Y // 2 }"
    assert kb.query(goal, "forward").rows() == [(400 * 201,)]
