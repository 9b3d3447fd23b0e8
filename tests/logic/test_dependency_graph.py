import random

import networkx as nx

from symml.logic.dependency_graph import (
    build_call_graph,
    find_callers,
    find_strongly_connected_components,
)
from symml.logic.parser import parse_program


def test_strongly_connected_components_match_networkx():
    for seed in range(100):
        graph = nx.gnm_random_graph(15, random.Random(seed).randrange(40), seed, directed=True)
        actual = find_strongly_connected_components(graph.adj)
        expected = nx.strongly_connected_components(graph)
        assert sorted(map(sorted, actual)) == sorted(map(sorted, expected))
        indices = {node: i for i, members in enumerate(actual) for node in members}
        assert all(indices[target] <= indices[source] for source, target in graph.edges)
    long_cycle = {i: [(i + 1) % 50_000] for i in range(50_000)}
    assert len(find_strongly_connected_components(long_cycle)) == 1


def test_strata_put_dependencies_first():
    clauses = parse_program("a :- not b. b :- c. c :- b, d.").statements
    strata = find_strongly_connected_components(build_call_graph(clauses))
    assert strata == [[("d", 0)], [("b", 0), ("c", 0)], [("a", 0)]]


def test_find_callers_is_transitive_and_excludes_non_recursive_roots():
    clauses = parse_program("a :- not b. b :- c. c :- b, d. e :- f.").statements
    assert find_callers(clauses, [("d", 0)]) == {("a", 0), ("b", 0), ("c", 0)}
    assert find_callers(clauses, [("b", 0), ("z", 0)]) == {("a", 0), ("b", 0), ("c", 0)}
