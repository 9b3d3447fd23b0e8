"""Genetic search for a rule list, with one list per chromosome (the Pittsburgh approach)."""

from collections.abc import Collection

import numpy as np
from numpy.random import Generator

from symml.files import PathLike
from symml.learners.base.supervised import ClassWeight
from symml.learners.genetic.chromosomes import Genes
from symml.learners.genetic.optimiser import Generation, GeneticSearch
from symml.learners.rulelist.kernels import (
    BODY_OFFSET,
    CLASS_OFFSET,
    LENGTH_OFFSET,
    MAX_RULE_LENGTH,
)
from symml.learners.rulelist.learner import RuleList
from symml.learners.rulelist.search import RuleListSearch

# A chromosome has a fixed length, so these limit its number of rules.
BASE_SLOT_COUNT, SLOTS_PER_CLASS = 12, 2
# Adjacent thresholds of a column are adjacent candidates, whose condition codes differ by 2.
ADJACENT_CONDITION_OFFSETS = (-4, -2, 2, 4)

# One uniform draw selects the mutation of a list. These are the upper bounds of consecutive
# intervals, and a higher draw mutates a condition.
ADD_RULE_DRAW_BOUND = 0.35
DELETE_RULE_DRAW_BOUND = 0.5
SWAP_RULES_DRAW_BOUND = 0.6
CHANGE_DEFAULT_DRAW_BOUND = 0.63

# Likewise for the mutation of a condition. A higher draw adds a condition.
DELETE_CONDITION_DRAW_BOUND = 0.4
SHIFT_THRESHOLD_DRAW_BOUND = 0.8


class GeneticRules(RuleList):
    """An ordered rule list, found by a genetic algorithm that minimises the cost of `RuleList`.

    Parameters
    ----------
    population : int, default=40
        Number of rule lists in each generation.
    generations : int or None, default=400
        Maximum number of generations.
    patience : int or None, default=50
        Stop after this many generations without improvement.
    time_limit : float or None, default=None
        Stop at the end of the generation in which this many seconds have elapsed.
    selection : {"tournament", "roulette", "rank"}, default="tournament"
        How parents are selected.
    crossover : {"two_point", "one_point", "uniform"}, default="two_point"
        How two parents exchange rules.
    mutation_rate : float, default=0.7
        Probability that a child is mutated.
    max_rules, max_conditions : int or None, default=None
        Maximum number of rules before `otherwise`, and of conditions in all rules.
    simplicity : float, default=1.0
        Multiplier of the cost of a condition. Lower values produce longer lists.
    class_weight : "balanced", dict or None, default=None
        Weight of each class in the search.
    exclude : collection of str, default=()
        Columns to ignore.
    pinned : path or None, default=None
        A model file whose rules stay first and unchanged.
    pin : collection of str, default=()
        Names of the rules of `pinned` to use. Empty means all.
    knowledge : path, str or None, default=None
        A file or text of clauses whose predicates on a row may be used as conditions.
    random_state : int or None, default=0
        The random seed.

    Attributes
    ----------
    rules_ : sequence of Rule
        The rules in order, ending with `otherwise`.
    classes_ : ndarray
        The class labels.
    history_ : list of Generation
        The `best` and `mean` cost of each generation.

    Examples
    --------
    >>> rows = [{"x": x} for x in (40, 48, 60, 72, 80)]
    >>> model = GeneticRules(generations=10).fit(rows, ["no", "no", "yes", "yes", "yes"])
    >>> model.predict([{"x": 75}]).tolist()
    ['yes']
    """

    effort = 1.0
    rules_for = None
    history_: list[Generation]

    def __init__(
        self,
        population: int = 40,
        generations: int | None = 400,
        patience: int | None = 50,
        time_limit: float | None = None,
        selection: str = "tournament",
        crossover: str = "two_point",
        mutation_rate: float = 0.7,
        max_rules: int | None = None,
        max_conditions: int | None = None,
        simplicity: float = 1.0,
        class_weight: ClassWeight = None,
        exclude: Collection[str] = (),
        pinned: PathLike | None = None,
        pin: Collection[str] = (),
        knowledge: PathLike | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.population = population
        self.generations = generations
        self.patience = patience
        self.time_limit = time_limit
        self.selection = selection
        self.crossover = crossover
        self.mutation_rate, self.max_rules = mutation_rate, max_rules
        self.max_conditions, self.simplicity = max_conditions, simplicity
        self.class_weight = class_weight
        self.exclude = exclude
        self.pinned = pinned
        self.pin = pin
        self.knowledge = knowledge
        self.random_state = random_state

    def _find_best_list(self, search: RuleListSearch) -> np.ndarray:
        optimiser = GeneticSearch(
            population=self.population,
            generations=self.generations,
            selection=self.selection,
            crossover=self.crossover,
            mutation_rate=self.mutation_rate,
            patience=self.patience,
            time_limit=self.time_limit,
            minimise=True,
            random_state=self.random_state,
        )
        genes = RuleListGenes(search)
        evolution = optimiser.run(genes.compute_cost, genes)
        self.history_ = evolution.history
        return search.find_best_list(effort=0, initial_rules=extract_rule_list(evolution.best))


class RuleListGenes(Genes):
    """Rule lists as chromosomes. Each gene is a slot for one rule, encoded as in `kernels`.

    The last slot holds the default class. A slot of length 0 is empty, so lists of any length
    align, and crossover exchanges complete rules.
    """

    def __init__(self, search: RuleListSearch) -> None:
        self.search = search
        self.majority_class = np.bincount(search.y).argmax()
        slot_count = min(
            BASE_SLOT_COUNT + SLOTS_PER_CLASS * len(search.class_bitsets), search.max_rules
        )
        allows_rules = len(search.condition_bitsets) > 0 and search.max_conditions > 0
        self.length = 1 + slot_count if allows_rules else 1

    def compute_cost(self, chromosome: np.ndarray) -> float:
        is_within_limit = chromosome[:, LENGTH_OFFSET].sum() <= self.search.max_conditions
        return (
            self.search.compute_cost(extract_rule_list(chromosome)) if is_within_limit else np.inf
        )

    def random(self, size: int, rng: Generator) -> np.ndarray:
        """Return one empty list, then lists with a few rules and a random default class."""
        population = np.zeros((size, self.length, BODY_OFFSET + MAX_RULE_LENGTH), np.int64)
        population[:, -1, CLASS_OFFSET] = [
            self.majority_class,
            *rng.choice(self.search.y, size - 1),
        ]
        if self.length == 1:
            return population
        for chromosome in population[1:]:
            for _ in range(len(self.search.class_bitsets)):
                self._add_rule(chromosome)
        return population

    def cross(
        self, first_parents: np.ndarray, second_parents: np.ndarray, crossover_mask: np.ndarray
    ) -> np.ndarray:
        return np.where(crossover_mask[:, :, None], first_parents, second_parents)

    def mutate(self, population: np.ndarray, rate: float, rng: Generator) -> None:
        """Apply one random mutation to each list with probability `rate`."""
        search_rng = self.search.rng
        if self.length == 1:  # there is no slot for a rule
            rate = 0
        for row in np.flatnonzero(rng.random(len(population)) < rate):
            chromosome = population[row]
            draw = search_rng.random()
            used_slots = chromosome[:, LENGTH_OFFSET].nonzero()[0].tolist()
            if draw < ADD_RULE_DRAW_BOUND or not used_slots:
                self._add_rule(chromosome)
            elif draw < DELETE_RULE_DRAW_BOUND:
                chromosome[search_rng.choice(used_slots)] = 0
            elif draw < SWAP_RULES_DRAW_BOUND:
                first_slot = search_rng.choice(used_slots)
                second_slot = search_rng.randrange(self.length - 1)
                chromosome[[first_slot, second_slot]] = chromosome[[second_slot, first_slot]]
            elif draw < CHANGE_DEFAULT_DRAW_BOUND:
                chromosome[-1, CLASS_OFFSET] = self.search.y[
                    search_rng.randrange(len(self.search.y))
                ]
            else:
                self._mutate_condition(chromosome[search_rng.choice(used_slots)])

    def _add_rule(self, chromosome: np.ndarray) -> None:
        """Grow a rule from a misclassified row and insert it, shifting adjacent slots."""
        search, search_rng = self.search, self.search.rng
        if (
            chromosome[:-1, LENGTH_OFFSET].all()
            or chromosome[:, LENGTH_OFFSET].sum() >= search.max_conditions
        ):
            chromosome[search_rng.choice(chromosome[:, LENGTH_OFFSET].nonzero()[0].tolist())] = 0
        if insertion := search.grow_rule(extract_rule_list(chromosome)):
            rule_index, rule = insertion
            used_slots = chromosome[:, LENGTH_OFFSET].nonzero()[0].tolist()
            boundary_slots = [-1, *used_slots, self.length - 1]
            target_slot = search_rng.randint(
                boundary_slots[rule_index] + 1, boundary_slots[rule_index + 1]
            )
            empty_slots = np.flatnonzero(chromosome[:-1, LENGTH_OFFSET] == 0)
            nearest_empty_slot = empty_slots[np.abs(empty_slots - target_slot).argmin()]
            order = [slot for slot in range(self.length) if slot != nearest_empty_slot]
            order.insert(target_slot - (nearest_empty_slot < target_slot), nearest_empty_slot)
            chromosome[nearest_empty_slot] = rule
            chromosome[:] = chromosome[order]

    def _mutate_condition(self, rule: np.ndarray) -> None:
        """Delete a condition of `rule`, shift it to an adjacent threshold, or add one."""
        search_rng = self.search.rng
        condition_count = len(self.search.condition_bitsets)
        length = rule[LENGTH_OFFSET]
        draw = search_rng.random()
        condition_offset = BODY_OFFSET + search_rng.randrange(length)
        if draw < DELETE_CONDITION_DRAW_BOUND:
            rule[condition_offset] = rule[BODY_OFFSET + length - 1]
            rule[LENGTH_OFFSET] = length - 1
        elif draw < SHIFT_THRESHOLD_DRAW_BOUND or length == MAX_RULE_LENGTH:
            rule[condition_offset] = (
                rule[condition_offset] + search_rng.choice(ADJACENT_CONDITION_OFFSETS)
            ) % condition_count
        else:
            rule[BODY_OFFSET + length] = search_rng.randrange(condition_count)
            rule[LENGTH_OFFSET] = length + 1


def extract_rule_list(chromosome: np.ndarray) -> np.ndarray:
    """Return the encoded rule list of `chromosome`: its non-empty slots and the default rule."""
    is_used = chromosome[:, LENGTH_OFFSET] > 0
    is_used[-1] = True
    return chromosome.compress(is_used, axis=0)
