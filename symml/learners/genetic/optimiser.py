"""A generational genetic algorithm with elitism (Holland, 1975; De Jong, 1975)."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
lazy from numpy.typing import ArrayLike

from symml.errors import ModelError
from symml.learners.base.estimator import Estimator
from symml.learners.genetic import operators
from symml.learners.genetic.chromosomes import Chromosomes, Genes
from symml.progress import report_progress

type FitnessFunction = Callable[[np.ndarray], ArrayLike]
"""Returns the fitness of one chromosome or, with `batch`, of each row of an array."""

PROGRESS_LABEL = "evolving"


class Generation(NamedTuple):
    """The best fitness and the mean finite fitness of one generation."""

    best: float
    mean: float


@dataclass(frozen=True)
class Evolution:
    """The result of `evolve`.

    Attributes
    ----------
    best : ndarray
        The best chromosome of any generation.
    fitness : float
        The fitness of `best`.
    stopped : {"generations", "patience", "target", "time_limit"}
        The parameter that ended the search.
    evaluations : int
        Number of chromosomes whose fitness was computed.
    history : list of Generation
        The `best` and `mean` fitness of each generation. Index 0 is the initial population.
    population : ndarray
        The final population, one chromosome per row.
    """

    best: np.ndarray
    fitness: float
    stopped: str
    evaluations: int
    history: list[Generation] = field(repr=False)
    population: np.ndarray = field(repr=False)


@dataclass(eq=False, repr=False)
class GeneticSearch(Estimator):
    """A configured genetic algorithm. `evolve` documents the parameters.

    >>> from symml.learners.genetic.chromosomes import Bits
    >>> result = GeneticSearch(target=20).run(sum, Bits(20))
    >>> result.fitness, result.stopped
    (20.0, 'target')
    """

    population: int = 100
    generations: int | None = 200
    selection: str = "tournament"
    tournament_size: int = 3
    elite: int = 1
    crossover: str | None = None
    crossover_rate: float = 0.9
    mutation_rate: float | None = None
    patience: int | None = None
    target: float | None = None
    time_limit: float | None = None
    minimise: bool = False
    batch: bool = False
    random_state: int | None = 0

    def run(self, fitness: FitnessFunction, genes: Genes, initial: Chromosomes = ()) -> Evolution:
        """Optimise `fitness` over chromosomes of type `genes`, as described in `evolve`."""
        self._validate_parameters(genes)
        rng = np.random.default_rng(self.random_state)
        start_time = time.monotonic()
        evaluator = _FitnessEvaluator(fitness, genes, self.batch, -1 if self.minimise else 1)
        population = self._create_initial_population(genes, initial, rng)
        scores = evaluator(population.copy())
        evaluator.record_generation(population, scores)
        while not (stop_reason := self._find_stop_reason(evaluator, start_time)):
            report_progress(PROGRESS_LABEL, len(evaluator.history) - 1, self.generations)
            children, parent_indices = self._create_next_generation(genes, population, scores, rng)
            differences = children != population.take(parent_indices, axis=0)
            is_changed = differences.reshape(len(children), -1).any(axis=1)
            population = children
            scores = scores[parent_indices]
            scores[is_changed] = evaluator(population.compress(is_changed, axis=0))
            evaluator.record_generation(population, scores)
        report_progress(PROGRESS_LABEL, 1, 1)
        return Evolution(
            best=genes.decode(evaluator.best_chromosome[None])[0],
            fitness=evaluator.sign * evaluator.best_score,
            stopped=stop_reason,
            evaluations=evaluator.evaluation_count,
            history=evaluator.history,
            population=genes.decode(population),
        )

    def _create_initial_population(
        self, genes: Genes, initial: Chromosomes, rng: Generator
    ) -> np.ndarray:
        population = genes.random(self.population, rng)
        if len(initial):
            if len(initial) > len(population) or {len(row) for row in initial} != {genes.length}:
                fix = f"give at most {len(population)} chromosomes of {genes.length} genes each"
                raise ModelError("initial has the wrong shape for the population", fix=fix)
            population[: len(initial)] = genes.encode(initial)
        return population

    def _create_next_generation(
        self, genes: Genes, population: np.ndarray, scores: np.ndarray, rng: Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the next population, elite first, and the index of each member's first parent."""
        child_count = len(population) - self.elite
        parent_indices = operators.select_parents(
            self.selection, scores, child_count, self.tournament_size, rng
        )
        crossover_mask = operators.sample_crossover_mask(
            self.crossover or genes.crossovers[0], child_count, genes.length, rng
        )
        mate_indices = np.where(
            rng.random(child_count) < self.crossover_rate, parent_indices[::-1], parent_indices
        )
        children = genes.cross(
            population.take(parent_indices, 0), population.take(mate_indices, 0), crossover_mask
        )
        mutation_rate = (
            1 / max(genes.length, 2) if self.mutation_rate is None else self.mutation_rate
        )
        genes.mutate(children, mutation_rate, rng)
        elite_indices = (-scores).argsort(kind="stable")[: self.elite]
        next_population = np.concatenate([population[elite_indices], children])
        return next_population, np.concatenate([elite_indices, parent_indices])

    def _find_stop_reason(self, evaluator: _FitnessEvaluator, start_time: float) -> str:
        """Return the name of the first parameter whose limit is reached, or "" to continue."""
        target_score = None if self.target is None else evaluator.sign * self.target
        stop_criteria = {
            "target": (evaluator.best_score, target_score),
            "generations": (len(evaluator.history) - 1, self.generations),
            "patience": (evaluator.stall_count, self.patience),
            "time_limit": (time.monotonic() - start_time, self.time_limit),
        }
        for reason, (value, limit) in stop_criteria.items():
            if limit is not None and value >= limit:
                return reason
        return ""

    def _validate_parameters(self, genes: Genes) -> None:
        if not isinstance(genes, Genes):
            fix = "give Bits(n), Symbols(alphabet, n), Reals(bounds) or Permutations(n)"
            raise ModelError(f"genes must be a chromosome type, got {genes!r}", fix=fix)
        self._validate_numeric_parameter("population", 2, integer=True)
        self._validate_numeric_parameter("elite", 0, self.population - 1, integer=True)
        self._validate_numeric_parameter("tournament_size", 1, integer=True)
        self._validate_choice_parameter("selection", operators.SELECTION_METHODS)
        self._validate_choice_parameter("crossover", [*genes.crossovers, None])
        self._validate_numeric_parameter("crossover_rate", 0, 1)
        self._validate_numeric_parameter("mutation_rate", 0, 1, allow_none=True)
        self._validate_numeric_parameter("target", -np.inf, allow_none=True)
        self._validate_numeric_parameter("time_limit", 0, allow_none=True)
        self._validate_numeric_parameter("generations", 0, integer=True, allow_none=True)
        self._validate_numeric_parameter("patience", 1, integer=True, allow_none=True)
        self._validate_numeric_parameter("random_state", 0, integer=True, allow_none=True)
        if self.generations is None and self.patience is None and self.time_limit is None:
            fix = "set generations, patience or time_limit"
            raise ModelError("this search might never stop", fix=fix)


class _FitnessEvaluator:
    """Scores chromosomes so that higher is better, and records the first best one."""

    def __init__(
        self, fitness_function: FitnessFunction, genes: Genes, is_batched: bool, sign: int
    ) -> None:
        self.fitness_function = fitness_function
        self.genes = genes
        self.is_batched = is_batched
        self.sign = sign
        self.history: list[Generation] = []
        self.best_chromosome = np.empty(0)
        self.best_score = -np.inf
        self.stall_count = 0
        self.evaluation_count = 0

    def __call__(self, population: np.ndarray) -> np.ndarray:
        """Return the scores of `population`. Pass a copy: the fitness function may modify it."""
        if not len(population):
            return np.empty(0)
        chromosomes = self.genes.decode(population)
        fitness_values = np.asarray(
            self.fitness_function(chromosomes)
            if self.is_batched
            else list(map(self.fitness_function, chromosomes))
        )
        if fitness_values.size != len(chromosomes) or fitness_values.dtype.kind not in "biuf":
            fix = "return one for each row" if self.is_batched else "return one number"
            raise ModelError("the fitness function must return one number per chromosome", fix=fix)
        self.evaluation_count += len(chromosomes)
        return np.fmax(self.sign * fitness_values.ravel().astype(float), -np.inf)

    def record_generation(self, population: np.ndarray, scores: np.ndarray) -> None:
        best_index = scores.argmax()
        finite_scores = scores[np.isfinite(scores)]
        self.stall_count += 1
        if scores[best_index] > self.best_score or not self.history:
            self.best_chromosome = population[best_index].copy()
            self.best_score = float(scores[best_index])
            self.stall_count = 0
        mean = float(finite_scores.sum() / len(finite_scores)) if len(finite_scores) else np.nan
        self.history.append(Generation(self.sign * float(scores[best_index]), self.sign * mean))


def evolve(
    fitness: FitnessFunction, genes: Genes, initial: Chromosomes = (), **parameters: object
) -> Evolution:
    """Maximise or minimise a fitness function with a genetic algorithm.

    Parameters
    ----------
    fitness : callable
        Takes a chromosome as an array and returns a number; NaN ranks last. It must be
        deterministic, because a child that equals its parent is not evaluated again.
    genes : Bits, Symbols, Reals or Permutations
        The chromosome type.
    initial : sequence of chromosomes, default=()
        Chromosomes to include in the initial population.
    **parameters
        Any of the keyword arguments below.

    Other Parameters
    ----------------
    population : int, default=100
        Number of chromosomes in each generation.
    generations : int or None, default=200
        Maximum number of generations.
    selection : {"tournament", "roulette", "rank"}, default="tournament"
        How parents are selected.
    tournament_size : int, default=3
        Number of chromosomes in each tournament.
    elite : int, default=1
        Number of best chromosomes copied unchanged to the next generation.
    crossover : {"two_point", "one_point", "uniform", "arithmetic"} or None, default=None
        The crossover method. None selects the default of `genes`. "arithmetic" needs `Reals`.
    crossover_rate : float, default=0.9
        Probability that a child has two parents.
    mutation_rate : float or None, default=None
        Mutation probability per gene. None means 1 / length, and at most 0.5.
    patience : int or None, default=None
        Stop after this many generations without improvement.
    target : float or None, default=None
        Stop when this fitness is reached.
    time_limit : float or None, default=None
        Stop at the end of the generation in which this many seconds have elapsed.
    minimise : bool, default=False
        Whether lower fitness is better.
    batch : bool, default=False
        Whether `fitness` takes a 2-D array and returns one number per row.
    random_state : int or None, default=0
        The random seed.

    Returns
    -------
    Evolution
        The best chromosome, its fitness and the history of the search.

    Raises
    ------
    ModelError
        If a parameter is invalid, or `fitness` does not return one number per chromosome.

    Examples
    --------
    >>> from symml import Bits
    >>> result = evolve(sum, Bits(20), target=20)
    >>> result.fitness, result.stopped
    (20.0, 'target')
    """
    return GeneticSearch().set_params(**parameters).run(fitness, genes, initial)
