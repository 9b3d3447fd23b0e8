from itertools import permutations, product

import numpy as np
import pytest

import symml
from symml import Bits, Permutations, Reals, Symbols, evolve
from symml.errors import ModelError
from symml.learners.genetic import operators

DISCRETE_CROSSOVERS = ["one_point", "two_point", "uniform"]


@pytest.mark.parametrize("selection", operators.SELECTION_METHODS)
@pytest.mark.parametrize("crossover", DISCRETE_CROSSOVERS)
def test_evolve_reaches_exhaustive_knapsack_optimum(selection, crossover):
    item_values, item_weights = np.random.default_rng(0).integers(1, 50, (2, 12))

    def compute_value(selections):
        return np.where(selections @ item_weights <= 120, selections @ item_values, 0)

    best = compute_value(np.array(list(product((0, 1), repeat=12)))).max()
    result = evolve(compute_value, Bits(12), selection=selection, crossover=crossover, target=best)
    assert result.fitness == compute_value(result.best) == best and result.stopped == "target"


@pytest.mark.parametrize("crossover", DISCRETE_CROSSOVERS)
def test_evolve_finds_shortest_tour_using_only_permutations(crossover):
    cities = np.random.default_rng(1).random((7, 2))

    def compute_lengths(orders):
        assert (np.sort(orders) == np.arange(7)).all()
        return np.linalg.norm(np.diff(cities[orders], axis=1), axis=2).sum(axis=1)

    result = evolve(
        compute_lengths, Permutations(7), batch=True, minimise=True, crossover=crossover
    )
    assert result.fitness == pytest.approx(
        compute_lengths(np.array(list(permutations(range(7))))).min()
    )


@pytest.mark.parametrize("crossover", ["arithmetic", *DISCRETE_CROSSOVERS])
def test_reals_stay_in_bounds(crossover):
    genes = Reals([(-5, 5), (0, 1), (2, 2)])
    result = evolve(lambda x: -((x - 3) ** 2).sum(axis=1), genes, batch=True, crossover=crossover)
    assert result.best == pytest.approx([3, 1, 2], abs=0.01)
    assert (
        (genes.lower_bounds <= result.population) & (result.population <= genes.upper_bounds)
    ).all()


def test_evolve_finds_target_symbols():
    result = evolve(lambda x: sum(x == list("rules")), Symbols("abcdelrsu", 5), target=5)
    assert "".join(result.best) == "rules"


def test_evolve_gives_same_history_with_and_without_batch():
    single = evolve(np.sum, Bits(300), population=30)
    batched = evolve(lambda x: x.sum(axis=1), Bits(300), population=30, batch=True)
    assert single.history == batched.history and len(single.history) == 201 and single.fitness > 255
    assert (
        single.history[0]
        != evolve(sum, Bits(300), population=30, generations=0, random_state=1).history[0]
    )
    assert (np.diff([generation.best for generation in single.history]) >= 0).all()


def test_evolve_reports_each_stop_reason():
    stalled = evolve(lambda x: 1, Bits(5), patience=7)
    assert (stalled.stopped, len(stalled.history)) == ("patience", 8)
    assert evolve(sum, Bits(5), generations=None, time_limit=0.01).stopped == "time_limit"
    seeded = evolve(sum, Bits(60), initial=[[0] * 60], minimise=True, target=0)
    assert (seeded.stopped, seeded.evaluations) == ("target", 100)


@pytest.mark.parametrize("selection", operators.SELECTION_METHODS)
def test_evolve_ranks_nan_fitness_last(selection):
    result = evolve(lambda x: np.nan if x[0] else sum(x), Bits(6), selection=selection, target=5)
    assert result.best.tolist() == [0, 1, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("method", "expected_probabilities"),
    [
        ("roulette", [0.1, 0.1, 0.8]),
        ("rank", [0.25, 0.25, 0.5]),
        ("tournament", [2 / 9, 2 / 9, 5 / 9]),
    ],
)
def test_select_parents_matches_theoretical_probabilities(method, expected_probabilities):
    parent_indices = operators.select_parents(
        method, np.array([1.0, 1, 8]), 20_000, 2, np.random.default_rng(0)
    )
    assert np.bincount(parent_indices) / 20_000 == pytest.approx(expected_probabilities, abs=0.015)


def test_mutate_flips_bits_at_given_rate():
    population = np.zeros((500, 100), np.uint8)
    Bits(100).mutate(population, 0.3, np.random.default_rng(0))
    assert population.mean() == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize(
    ("fitness", "parameters", "message"),
    [
        (sum, {"crossover": "arithmetic"}, "must be one of .*two_point"),
        (sum, {"generations": None}, "never stop"),
        (sum, {"populaton": 5}, "did you mean population"),
        (sum, {"batch": True}, "one for each row"),
        (print, {"population": 2}, "one number"),
        (sum, {"initial": [[0, 2, 1]]}, "not a symbol of the alphabet"),
    ],
)
def test_evolve_rejects_invalid_parameters(fitness, parameters, message):
    with pytest.raises(ModelError, match=message):
        evolve(fitness, Bits(3), **parameters)


def generate_xor_data(row_count=400):
    X = np.random.default_rng(0).integers(10, size=(row_count, 8))
    return X, np.where((X[:, 2] > 4) != (X[:, 5] > 4), "odd", "even")


def test_genetic_rules_learn_xor_and_round_trip(tmp_path):
    X, y = generate_xor_data()
    model = symml.GeneticRules().fit(X, y)
    assert model.score(X, y) == 1 and model.history_[-1].mean < model.history_[0].mean
    assert {test.attribute for rule in model.rules_ for test in rule.body} == {"x2", "x5"}
    model.save(tmp_path / "rules.kb")
    assert (symml.load(tmp_path / "rules.kb").predict(X) == y).all()


@pytest.mark.parametrize("limit", [0, 1, 2])
def test_genetic_rules_respect_size_limits(limit):
    assert len(symml.GeneticRules(max_rules=limit).fit(*generate_xor_data()).rules_) <= limit + 1
    rules = symml.GeneticRules(max_conditions=limit).fit(*generate_xor_data()).rules_
    assert sum(len(rule.conditions) for rule in rules) <= limit


def test_evolve_step_selects_interacting_columns():
    X, y = generate_xor_data()
    assert symml.Evolve(symml.KNN(3)).fit(X, y).columns_ == ["x2", "x5"]
    model = symml.from_spec("pipeline(evolve(linear), linear)", regression=True)
    assert model.fit(X, X[:, 1] - X[:, 6]).score(X, X[:, 1] - X[:, 6]) == pytest.approx(1)
    assert symml.Evolve(symml.LinearRegression()).fit(X, X[:, 1] - X[:, 6]).columns_ == ["x1", "x6"]
