"""The code paths for large relations, against Python sets and the unoptimized paths."""

import numpy as np
import pytest

from symml.engine.forward import bitset_closure, semi_naive
from symml.engine.knowledge_base import KnowledgeBase
from symml.engine.limits import Limits
from symml.engine.storage.rowsets import RowSet, deduplicate_rows


def to_tuples(columns):
    return list(zip(*(column.tolist() for column in columns), strict=True))


@pytest.mark.parametrize(
    ("arity", "value_limit"),
    [(1, 10**9), (1, 90_000), (2, 300), (2, 40_000), (3, 30), (5, 9), (6, 10**6)],
)
def test_row_set_matches_python_set(arity, value_limit):
    rng, rows, seen = np.random.default_rng(0), RowSet(arity), set()
    for count in (1, 5, 700, 70_000, 3):
        columns = rng.integers(0, value_limit, (arity, count)).astype(np.int32)
        columns = np.hstack([columns, columns[:, ::3], rows.get_columns()[:, :50]])
        input_rows = to_tuples(columns)
        assert rows.contains_rows(columns, len(input_rows)).tolist() == [
            row in seen for row in input_rows
        ]
        assert sorted(input_rows[i] for i in rows.add_rows(columns, len(input_rows))) == sorted(
            set(input_rows) - seen
        )
        assert sorted(to_tuples(deduplicate_rows(columns, len(input_rows))[0])) == sorted(
            set(input_rows)
        )
        seen.update(input_rows)
    assert to_tuples(rows.get_columns()[:, rows.find_rows(columns, len(input_rows))]) == input_rows


@pytest.mark.parametrize(
    "rules",
    [
        "p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), e(Y, Z).",
        "p(X, Y) :- e(X, Y). p(X, Z) :- e(X, Y), p(Y, Z), not e(Y, X), X != 7.",
        "q(X, Y) :- e(X, Y). p(X, Z) :- q(X, Y), e(Y, Z)."
        "q(X, Z) :- p(X, Y), (e(Y, Z) ; e(Z, Y), Y < 9).",
        "w(X, X, Y, X) :- e(X, Y). w(L, Y, Z, M) :- w(L, _, Y, M), e(Y, Z)."
        "p(A, B) :- w(A, B, _, _).",
    ],
)
@pytest.mark.parametrize("component_size", [20, 200])
def test_bitset_closure_matches_semi_naive_evaluation(rules, component_size, monkeypatch):
    def query_before_and_after_add():
        kb = KnowledgeBase.parse(rules)
        kb.add_facts("e", edges)
        before = kb.query("p(X, Y)").rows()
        kb.add("e(3, 399).")
        return before, kb.query("p(X, Y)").rows()

    rng = np.random.default_rng(component_size)
    write_calls = []
    write_facts = bitset_closure.BitsetClosure.write_facts

    def record_write(*args):
        write_calls.append(write_facts(*args))

    starts = rng.integers(0, 400, 600)
    edges = np.column_stack(
        [starts, starts // component_size * component_size + rng.integers(0, component_size, 600)]
    )
    monkeypatch.setattr(bitset_closure.BitsetClosure, "write_facts", record_write)
    bitset_answers = query_before_and_after_add()
    assert write_calls
    monkeypatch.setattr(bitset_closure, "MIN_FACTS", 10**9)
    assert bitset_answers == query_before_and_after_add()


def compare_with_semi_naive(rules, facts, monkeypatch):
    def query_facts():
        kb = KnowledgeBase.parse(rules)
        for name, rows in facts.items():
            kb.add_facts(name, rows)
        return kb.query("p(X, Y)")

    actual = query_facts()
    monkeypatch.setattr(bitset_closure, "MIN_FACTS", 10**9)
    assert actual.rows() == query_facts().rows() != []


@pytest.mark.parametrize(
    "rules",
    [
        "p(X, Y) :- a(X, Y). p(X, Z) :- p(X, Y), p(Y, Z).",
        "p(X, Y) :- a(X, Y). p(X, Y) :- b(X, Z), p(Z, Y). p(X, Y) :- c(X, Z), p(Z, W), p(W, Y)."
        "p(W, Y) :- d(X, Z), p(X, W), p(Z, Y).",
        "p(X, Y) :- a(X, Y). q(X, Y) :- b(X, Z), p(Z, Y)."
        "p(X, Y) :- c(X, Z), (q(Z, W) ; d(Z, W)), p(W, Y), not b(W, X).",
    ],
)
@pytest.mark.parametrize("max_rebuild_cost", [1, 100])
def test_non_linear_bitset_closure_matches_semi_naive(rules, max_rebuild_cost, monkeypatch):
    monkeypatch.setattr(bitset_closure, "MAX_REBUILD_COST_PER_FACT", max_rebuild_cost)
    monkeypatch.setattr(semi_naive, "MIN_NON_LINEAR_GROWTH", 2)
    rng = np.random.default_rng(0)
    counts = {"a": 330, "b": 200, "c": 150, "d": 100}
    facts = {name: rng.integers(0, 300, (count, 2)) for name, count in counts.items()}
    compare_with_semi_naive(rules, facts, monkeypatch)


@pytest.mark.parametrize("extra_edges", [[], [(0, 299)], [(299, 298)]])
def test_ancestors_match_semi_naive_evaluation(extra_edges, monkeypatch):
    rules = "q(X, Y) :- e(X, Y). p(X, Z) :- q(X, Y), e(Y, Z). q(X, Z) :- p(X, Y), e(Y, Z)."
    edges = [(node, node * 3 // 4) for node in range(1, 300)]
    compare_with_semi_naive(rules, {"e": edges + extra_edges}, monkeypatch)


@pytest.mark.parametrize(
    "rules",
    [
        "p(X, Y) :- e(X, Y). p(A, C) :- e(A, B), p(B, C).",
        "p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), e(Y, Z).",
        "p(X, Y) :- e(X, Y). p(X, Z) :- e(Y, X), p(Y, Z).",
        "p(X, Y) :- e(X, Y). p(X, Z) :- f(X, Y), p(Y, Z).",
        "p(X, Y) :- e(X, Y). p(X, Z) :- e(X, Y), p(Y, Z). p(3, 4).",
        "p(X, Y) :- e(X, Y). p(X, Z) :- e(X, Y), p(Y, Z). p(X, Y) :- f(X, Y).",
        "p(X, Y) :- e(X, Y) ; f(X, Y). p(X, Z) :- (e(X, Y) ; f(X, Y)), p(Y, Z).",
        "p(X, Y) :- e(X, Y). p(X, Z) :- e(X, Y), p(Y, Z)."
        "p(X, 3) :- f(X, _). p(X, Z) :- f(X, _), p(3, Z).",
        "g(X, Y) :- e(X, A), f(A, Y). p(X, Y) :- g(X, Y). p(X, Z) :- g(X, Y), p(Y, Z).",
        "w(A, B, C, D) :- e(A, C), f(B, D). w(A, B, Y, Z) :- e(A, C), f(B, D), w(C, D, Y, Z)."
        "p(X, Y) :- w(X, X, Y, _).",
    ],
)
@pytest.mark.parametrize("parameter", ["X", "Y"])
def test_batch_on_linear_recursion_matches_forward_chaining(rules, parameter):
    rng, kb = np.random.default_rng(0), KnowledgeBase.parse(rules)
    for name in "ef":
        kb.add_facts(name, rng.integers(0, 30, (35, 2)))
    demanded, derived = (
        kb.prepare("p(X, Y)", parameter, engine=engine).batch(range(0, 30, 3)).rows()
        for engine in (None, "forward")
    )
    assert demanded == derived != []


def test_batch_on_transitive_closure_derives_only_relevant_facts():
    kb = KnowledgeBase.parse("p(X, Y) :- e(X, Y). p(X, Z) :- e(X, Y), p(Y, Z).")
    kb.add_facts("e", [(i, i + 1) for i in range(2000)])
    kb.limits = Limits(facts=20_000)
    assert len(kb.prepare("p(X, Y)", "X").batch([0, 1000])) == 3000


def test_long_join_deduplicates_intermediate_bindings():
    kb = KnowledgeBase.parse("", Limits(seconds=30))
    kb.add_facts("e", np.random.default_rng(0).integers(60_000, size=(600_000, 2)))
    hops = ", ".join(f"e(_N{i}, _N{i + 1})" for i in range(7))
    assert len(kb.query(f"{hops}, e(_N7, End)")) == len(kb.query("e(_, End)"))
