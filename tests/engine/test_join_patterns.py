"""Semi-joins and cycles on skewed graphs, against nested loops over the whole domain."""

import random
from itertools import product

import pytest

from symml import KnowledgeBase
from symml.engine.forward import batches, join_patterns, joins
from symml.errors import QueryError

NODES = range(12)
BODIES = {
    "e(X, Z), e(Y, Z), X != Y": lambda e, f, x, y, z: (x, z) in e and (y, z) in e and x != y,
    "f(Y, Z), e(X, Z), X != Y": lambda e, f, x, y, z: (x, z) in e and (y, z) in f and x != y,
    "e(X, Z), f(Y, _), not e(X, Y)": lambda e, f, x, y, z: (
        (x, z) in e and any((y, node) in f for node in NODES) and (x, y) not in e
    ),
    "e(X, Z), e(Z, Y), (f(X, Y) ; Y = 3)": lambda e, f, x, y, z: (
        (x, z) in e and (z, y) in e and ((x, y) in f or y == 3)
    ),
    "e(X, Y), e(Y, Z), e(Z, X)": lambda e, f, x, y, z: {(x, y), (y, z), (z, x)} <= e,
    "e(X, Y), f(Y, Z), Y < Z, e(X, Z)": lambda e, f, x, y, z: (
        {(x, y), (x, z)} <= e and (y, z) in f and y < z
    ),
    "e(X, Y), e(X, A), f(X, Z), f(A, B), f(Z, C), e(B, D), D != X, C != Y": lambda e, f, x, y, z: (
        (x, y) in e
        and (x, z) in f
        and any((z, c) in f and c != y for c in NODES)
        and any((x, a) in e and (b, d) in e and d != x for a, b in f for d in NODES)
    ),
    "e(X, Y), f(Y, Z), e(Z, W), W != Y, f(W, X)": lambda e, f, x, y, z: (
        (x, y) in e and (y, z) in f and any((z, w) in e and (w, x) in f for w in {*NODES} - {y})
    ),
    "e(X, Y), e(Y, A), B is A + 1, f(B, Z), e(Z, X)": lambda e, f, x, y, z: (
        {(x, y), (z, x)} <= e and any((y, a) in e and (a + 1, z) in f for a in NODES)
    ),
    "e(X, Y), f(Y, Z), not (e(W, Z), W != X, not f(W, Y))": lambda e, f, x, y, z: (
        (x, y) in e
        and (y, z) in f
        and not any((w, z) in e and w != x and (w, y) not in f for w in NODES)
    ),
}


def generate_edges(rng):
    """Return random edges, most of which have node 0 or node 1 as an endpoint."""
    weights = [12, 6] + [1] * (len(NODES) - 2)
    return {tuple(rng.choices(NODES, weights, k=2)) for _ in range(rng.choice([15, 60, 150]))}


def format_facts(name, rows):
    return "".join(f"{name}{row}." for row in sorted(rows))


@pytest.fixture
def small_thresholds(monkeypatch):
    for module in (joins, join_patterns):
        monkeypatch.setattr(module, "MIN_FAN_OUT", 0)
    for module in (joins, batches):
        monkeypatch.setattr(module, "BATCH_SIZE", 7)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("body", BODIES)
def test_projections_agree_with_nested_loops_as_facts_are_added(body, seed, small_thresholds):
    rng = random.Random(seed)
    kb = KnowledgeBase.parse(f"p(X) :- {body}. p(X, Y) :- {body}. p(X, Y, Z) :- {body}.")
    e, f = set(), set()
    for _ in range(2):
        e |= generate_edges(rng)
        f |= generate_edges(rng)
        kb.add(format_facts("e", e) + format_facts("f", f))
        solutions = [row for row in product(NODES, repeat=3) if BODIES[body](e, f, *row)]
        for arity, goal in enumerate(["p(X)", "p(X, Y)", "p(X, Y, Z)"], 1):
            assert kb.query(goal, "forward").rows() == sorted({row[:arity] for row in solutions})


@pytest.mark.parametrize("seed", range(6))
def test_recursive_intersection_agrees_with_naive_iteration(seed, small_thresholds):
    rng = random.Random(seed)
    e, expected = generate_edges(rng), generate_edges(rng)
    rule = "p(Z, X) :- p(X, Y), p(Y, Z), e(X, Z). p(X, Y) :- e(Y, X), p(Y, Z), p(Z, X), X != Z."
    kb = KnowledgeBase.parse(rule + format_facts("e", e) + format_facts("p", expected))
    previous = set()
    while previous != expected:
        previous = set(expected)
        for x, y, z in product(NODES, repeat=3):
            if {(x, y), (y, z)} <= previous and (x, z) in e:
                expected.add((z, x))
            if {(y, z), (z, x)} <= previous and (y, x) in e and x != z:
                expected.add((x, y))
    assert kb.query("p(X, Y)", "forward").rows() == sorted(expected)


def test_semi_join_does_not_hide_an_evaluation_error(small_thresholds):
    facts = format_facts("e", [(node, 0) for node in NODES])
    kb = KnowledgeBase.parse(facts + "p(X) :- e(X, G), e(Y, G), X / (11 - Y) >= 0.")
    with pytest.raises(QueryError, match="zero"):
        kb.query("p(X)", "forward")


@pytest.fixture
def row_counts(monkeypatch):
    counts_by_join = []

    def record_ranges(columns, starts, counts):
        counts_by_join.append(counts.sum())
        return batches.expand_ranges(columns, starts, counts)

    monkeypatch.setattr(joins, "expand_ranges", record_ranges)
    return counts_by_join


@pytest.mark.parametrize("head", ["p(A)", "p(A, B, C, D)"])
def test_four_cycles_between_hubs_need_linear_intermediate_rows(head, row_counts):
    edges = [(5, 6), (6, 7), (7, 8), (8, 5)]
    for node in range(10, 6010, 3):
        edges += [(node, 0), (0, node + 1), (node + 1, 1), (1, node + 2)]
    rule = f"{head} :- e(A, B), e(B, C), e(C, D), e(D, A)."
    kb = KnowledgeBase.parse(rule + format_facts("e", edges))
    assert [row[0] for row in kb.query(head, "forward").rows()] == [5, 6, 7, 8]
    assert 0 < sum(row_counts) < 10 * len(edges)


@pytest.mark.parametrize(
    ("body", "answer_count"),
    [
        ("e(X, G), e(Y, G), X != Y", 2001),
        ("e(Y, G), e(X, G), X != Y", 2001),
        ("e(X, Y), e(Y, Z), e(Z, X)", 3),
        ("e(X, Y), e(Y, Z), e(Z, W), W != X", 2001),
        ("e(X, A), e(X, B), e(A, U), e(B, V), U != X, V != X", 2001),
    ],
)
def test_intermediate_rows_are_linear_at_a_hub(body, answer_count, row_counts):
    edges = [(1, 2), *(*[(0, node), (node, 0)] for node in range(1, 2001))]
    kb = KnowledgeBase.parse(f"p(X) :- {body}." + format_facts("e", edges))
    assert len(kb.query("p(X)", "forward")) == answer_count
    assert 0 < sum(row_counts) < 10 * len(edges)
