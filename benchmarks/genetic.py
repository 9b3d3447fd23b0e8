"""The genetic optimiser against DEAP, with the same operators, rates and fitness functions."""

import math
import random
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from deap import algorithms, base, creator, tools
from harness import measure_time, print_heading, report_speedup

import symml

POPULATION_SIZE, GENERATION_COUNT, CROSSOVER_RATE = 200, 60, 0.9
CITIES = np.random.default_rng(0).random((60, 2))
DISTANCES = np.linalg.norm(CITIES[:, None] - CITIES, axis=2)
DISTANCE_LISTS = DISTANCES.tolist()

creator.create("Cost", base.Fitness, weights=(-1.0,))
creator.create("Individual", list, fitness=creator.Cost)


def compute_rastrigin(x: list[float]) -> float:
    return sum(v * v + 10 - 10 * math.cos(2 * math.pi * v) for v in x)


def compute_tour_length(order: list[int]) -> float:
    return sum(DISTANCE_LISTS[a][b] for a, b in pairwise(order))


def run_deap(
    cost: Callable,
    make_individual: Callable,
    mate: Callable,
    mutate: Callable,
    mutation_probability: float = 1,
) -> float:
    random.seed(0)
    toolbox = base.Toolbox()
    toolbox.register("evaluate", lambda individual: (cost(individual),))
    toolbox.register("mate", mate)
    toolbox.register("mutate", mutate)
    toolbox.register("select", tools.selTournament, tournsize=3)
    population, hall_of_fame = (
        [creator.Individual(make_individual()) for _ in range(POPULATION_SIZE)],
        tools.HallOfFame(1),
    )
    algorithms.eaSimple(
        population,
        toolbox,
        CROSSOVER_RATE,
        mutation_probability,
        GENERATION_COUNT,
        None,
        hall_of_fame,
        False,
    )
    return hall_of_fame[0].fitness.values[0]


def compare_with_deap(
    problem_name: str, genes: Any, cost: Callable, batch_cost: Callable, *operators: Any
) -> None:
    peer_seconds, peer_cost = measure_time(lambda: run_deap(cost, *operators), 2)
    parameters = {
        "population": POPULATION_SIZE,
        "generations": GENERATION_COUNT,
        "crossover": "two_point",
    }
    for batch, fitness, target in ((False, lambda x: cost(x.tolist()), 5), (True, batch_cost, 20)):
        search_options = {"minimise": True, "batch": batch, **parameters}
        symml_seconds, result = measure_time(
            lambda fitness_function=fitness, search_options=search_options: symml.evolve(
                fitness_function, genes, **search_options
            ),
            5,
        )
        label = f"{problem_name}, batch fitness" if batch else problem_name
        title = f"{label} (cost {result.fitness:.3g}; DEAP {peer_cost:.3g})"
        report_speedup(title, symml_seconds, "DEAP", peer_seconds, target)


if __name__ == "__main__":
    print_heading(
        "Genetic search",
        f"{GENERATION_COUNT} generations of {POPULATION_SIZE}, tournaments of 3, two-point "
        "crossover, and one mutation per chromosome. The lowest cost found is in brackets.",
    )
    compare_with_deap(
        "100 bits",
        symml.Bits(100),
        sum,
        lambda rows: rows.sum(axis=1),
        lambda: [random.getrandbits(1) for _ in range(100)],
        tools.cxTwoPoint,
        lambda x: tools.mutFlipBit(x, 1 / 100),
    )
    compare_with_deap(
        "Rastrigin in 30 reals",
        symml.Reals([(-5.12, 5.12)] * 30),
        compute_rastrigin,
        lambda rows: (rows**2 + 10 - 10 * np.cos(2 * np.pi * rows)).sum(axis=1),
        lambda: [random.uniform(-5.12, 5.12) for _ in range(30)],
        tools.cxTwoPoint,
        lambda x: tools.mutGaussian(x, 0, 0.5, 1 / 30),
    )
    compare_with_deap(
        "path through 60 cities",
        symml.Permutations(60),
        compute_tour_length,
        lambda rows: DISTANCES[rows[:, :-1], rows[:, 1:]].sum(axis=1),
        lambda: random.sample(range(60), 60),
        tools.cxOrdered,
        tools.mutInversion,
        1 - (1 - 1 / 60) ** 60,
    )
