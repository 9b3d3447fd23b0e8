import random
from dataclasses import replace
from itertools import permutations

import numpy as np

from symml.data.objects import as_clauses
from symml.data.relational_distance import (
    RelationalDistance,
    _compute_costs,
    _compute_matching_costs,
    distances,
)
from symml.logic.parser import parse_program
from symml.logic.program import Observation
from symml.logic.subsumption import subsumes
from symml.logic.unification import map_leaves
from tests.preparation.relational.test_propositionaliser import make_trains


def rename_objects(observation, rng):
    names = [f"{kind}{i}" for kind in "cl" for i in range(4)]
    new_names = dict(zip(names, rng.sample(names, len(names)), strict=True))
    facts = map_leaves(observation.facts, lambda term: new_names.get(term, term))
    return replace(observation, facts=tuple(rng.sample(facts, len(facts))))


def test_distances_ignore_object_names_and_fact_order():
    observations, rng = make_trains(25), random.Random(0)
    renamed = [rename_objects(observation, rng) for observation in observations]
    np.testing.assert_allclose(distances(renamed), distances(observations), atol=1e-9)
    assert not distances(renamed, observations).diagonal().any()


def test_distances_satisfy_metric_axioms():
    matrix = distances(make_trains(30, min_car_count=0))
    np.testing.assert_allclose(matrix, matrix.T, atol=1e-12)
    assert matrix.min() == 0 and matrix.max() <= 1
    assert (matrix[:, None, :] <= matrix[:, :, None] + matrix[None] + 1e-9).all()


def test_distances_row_is_independent_of_other_queries():
    reference, queries = make_trains(20), make_trains(5, seed=1)
    rows = [distances([observation], reference)[0] for observation in queries]
    np.testing.assert_allclose(
        rows, RelationalDistance.from_observations(reference).compute_pairwise(queries, reference)
    )


def test_compute_matching_costs_matches_brute_force():
    rng = np.random.default_rng(0)
    for _ in range(20):
        a, b = rng.random((3, 2)), rng.random((5, 2))
        costs = _compute_costs(a, b)
        best = min(costs[range(3), assignment].sum() for assignment in permutations(range(5), 3))
        actual = _compute_matching_costs(a, np.array([0, 3]), b, np.array([0, 5]), False)
        assert np.isclose(actual.item(), (best + 2) / 5)


def test_distances_depend_on_which_object_has_property():
    observations = parse_program("""
        observation a { car(this, x), short(x), closed(x), car(this, y), long(y), open(y) }.
        observation b { car(this, y), short(y), closed(y), car(this, x), long(x), open(x) }.
        observation c { car(this, x), short(x), open(x), car(this, y), long(y), closed(y) }.
    """).find(Observation)
    matrix = distances(observations)
    assert matrix[0, 1] == 0 < matrix[0, 2]


def test_as_clauses_is_invariant_to_object_names():
    observations = make_trains(12)
    copies = [rename_objects(observation, random.Random(0)) for observation in observations]
    for original, renamed in zip(as_clauses(observations), as_clauses(copies), strict=True):
        assert subsumes(original, renamed) and subsumes(renamed, original)
    assert not subsumes(*as_clauses(observations)[:2])
