"""Chromosome types. A population is one array with one chromosome per row."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
from numpy.random import Generator

from symml.errors import ModelError
from symml.learners.genetic.operators import sample_indices, sample_integers

type Chromosomes = np.ndarray | Sequence[np.ndarray | Sequence[object]]
"""Decoded chromosomes, one in each row."""

DISCRETE_CROSSOVERS = ("two_point", "one_point", "uniform")
LOG_STEP_SIZE_RANGE = (-4, -0.5)  # log10 of a mutation step, as a fraction of the gene's range


class Genes:
    """Base class of chromosome types. A subclass implements `random` and `mutate`.

    Attributes
    ----------
    length : int
        Number of genes in a chromosome.
    crossovers : tuple of str
        Supported crossover methods. The first is the default.
    """

    length: int
    crossovers: tuple[str, ...] = DISCRETE_CROSSOVERS

    def random(self, size: int, rng: Generator) -> np.ndarray:
        """Return a population of `size` random encoded chromosomes, drawn with `rng`."""
        raise NotImplementedError

    def mutate(self, population: np.ndarray, rate: float, rng: Generator) -> None:
        """Mutate each gene of `population` in place with probability `rate`, using `rng`."""
        raise NotImplementedError

    def cross(
        self, first_parents: np.ndarray, second_parents: np.ndarray, crossover_mask: np.ndarray
    ) -> np.ndarray:
        """Return one child for each pair of parents.

        Parameters
        ----------
        first_parents, second_parents : ndarray of shape (child_count, length)
            Encoded chromosomes.
        crossover_mask : ndarray of shape (child_count, length)
            True where a child inherits the gene from its first parent.

        Returns
        -------
        ndarray of shape (child_count, length)
        """
        return np.where(crossover_mask, first_parents, second_parents)

    def decode(self, population: np.ndarray) -> np.ndarray:
        """Return `population` in the form that the fitness function receives."""
        return population

    def encode(self, values: Chromosomes) -> np.ndarray:
        """Return the decoded chromosomes `values` as a population; the inverse of `decode`."""
        return np.array(values)


class Symbols(Genes):
    """Chromosomes whose genes are symbols. A mutation replaces a symbol with a different one.

    Parameters
    ----------
    alphabet : sequence
        The values that a gene can take.
    length : int
        Number of genes, at least 1.

    Raises
    ------
    ModelError
        If `alphabet` is empty or `length` is not a positive integer.

    Examples
    --------
    >>> from symml import evolve
    >>> result = evolve(lambda word: sum(word == list("cab")), Symbols("abc", 3), target=3)
    >>> "".join(result.best)
    'cab'
    """

    def __init__(self, alphabet: Sequence[object], length: int) -> None:
        self.alphabet = _build_alphabet_array(alphabet)
        self.length = _validate_length(length)
        self.dtype = np.min_scalar_type(len(self.alphabet))

    def random(self, size: int, rng: Generator) -> np.ndarray:
        return rng.integers(len(self.alphabet), size=(size, self.length), dtype=self.dtype)

    def mutate(self, population: np.ndarray, rate: float, rng: Generator) -> None:
        gene_indices = sample_indices(population.size, rate, rng)
        symbol_count = len(self.alphabet)
        shifts = 1 + sample_integers(symbol_count - 1, len(gene_indices), rng)
        population.put(gene_indices, (population.take(gene_indices) + shifts) % symbol_count)

    def decode(self, population: np.ndarray) -> np.ndarray:
        return self.alphabet.take(population)

    def encode(self, values: Chromosomes) -> np.ndarray:
        codes = {symbol: code for code, symbol in enumerate(self.alphabet.tolist())}
        try:
            return np.array([[codes[symbol] for symbol in row] for row in values], self.dtype)
        except KeyError as error:
            raise ModelError(f"{error.args[0]!r} is not a symbol of the alphabet") from None


class Bits(Symbols):
    """Chromosomes whose genes are 0 or 1. A mutation flips a bit.

    Parameters
    ----------
    length : int
        Number of genes, at least 1.

    Examples
    --------
    >>> from symml import evolve
    >>> evolve(sum, Bits(4), target=4).best.tolist()
    [1, 1, 1, 1]
    """

    def __init__(self, length: int) -> None:
        super().__init__((0, 1), length)

    def decode(self, population: np.ndarray) -> np.ndarray:
        return population.astype(np.int64)  # so that sums cannot overflow


class Reals(Genes):
    """Chromosomes whose genes are bounded real numbers.

    A mutation adds Gaussian noise. Its scale is drawn log-uniformly from 0.01% to about a third
    of the gene's range, and the result is clipped to the bounds.

    Parameters
    ----------
    bounds : sequence of (float, float)
        The finite lower and upper bound of each gene.

    Raises
    ------
    ModelError
        If `bounds` is not a sequence of finite pairs with lower <= upper.

    Examples
    --------
    >>> from symml import evolve
    >>> result = evolve(lambda x: abs(x[0] - 2), Reals([(-5, 5)]), minimise=True, generations=30)
    >>> round(float(result.best[0]), 1)
    2.0
    """

    crossovers = ("arithmetic", *DISCRETE_CROSSOVERS)

    def __init__(self, bounds: Sequence[tuple[float, float]]) -> None:
        try:
            bound_array = np.array(bounds, float)
        except TypeError, ValueError:
            bound_array = np.empty(0)
        if (
            bound_array.shape[1:] != (2,)
            or not np.isfinite(bound_array).all()
            or (np.diff(bound_array) < 0).any()
        ):
            fix = "give a finite (low, high) for each gene, as in [(-5, 5)] * 10"
            raise ModelError("bounds must be finite (low, high) pairs with low <= high", fix=fix)
        self.lower_bounds, self.upper_bounds = bound_array.T.copy()
        self.length = _validate_length(len(bound_array))

    def random(self, size: int, rng: Generator) -> np.ndarray:
        return rng.uniform(self.lower_bounds, self.upper_bounds, (size, self.length))

    def mutate(self, population: np.ndarray, rate: float, rng: Generator) -> None:
        gene_indices = sample_indices(population.size, rate, rng)
        steps = rng.standard_normal(len(gene_indices))
        steps *= 10 ** rng.uniform(*LOG_STEP_SIZE_RANGE, len(gene_indices))
        loci = gene_indices % self.length
        lower_bounds = self.lower_bounds[loci]
        upper_bounds = self.upper_bounds[loci]
        mutated_values = population.take(gene_indices) + steps * (upper_bounds - lower_bounds)
        population.put(
            gene_indices, np.minimum(np.maximum(mutated_values, lower_bounds), upper_bounds)
        )

    def cross(
        self, first_parents: np.ndarray, second_parents: np.ndarray, crossover_mask: np.ndarray
    ) -> np.ndarray:
        """Return the children. A real-valued `crossover_mask` weights the mean of the parents."""
        if crossover_mask.dtype == bool:
            return super().cross(first_parents, second_parents, crossover_mask)
        children = second_parents + crossover_mask * (first_parents - second_parents)
        return children.clip(self.lower_bounds, self.upper_bounds)  # rounding can exceed a bound

    def encode(self, values: Chromosomes) -> np.ndarray:
        return np.clip(np.array(values, float), self.lower_bounds, self.upper_bounds)


class Permutations(Symbols):
    """Chromosomes that are permutations. A mutation reverses a segment.

    Parameters
    ----------
    items : int or sequence
        The items to order. An integer `n` means `range(n)`.

    Examples
    --------
    >>> from symml import evolve
    >>> evolve(lambda order: order @ [1, 2, 3], Permutations(3), target=8).best.tolist()
    [0, 1, 2]
    """

    def __init__(self, items: int | Sequence[object]) -> None:
        alphabet = range(_validate_length(items)) if isinstance(items, Integral | int) else items
        super().__init__(alphabet, len(alphabet))

    def random(self, size: int, rng: Generator) -> np.ndarray:
        return rng.random((size, self.length)).argsort(axis=1).astype(self.dtype)

    def mutate(self, population: np.ndarray, rate: float, rng: Generator) -> None:
        length = self.length
        rows = (rng.random(len(population)) >= (1 - rate) ** length).nonzero()[0]
        endpoints = sample_integers(length, (2, len(rows)), rng) + rows * length
        first_cells, last_cells = np.minimum(*endpoints), np.maximum(*endpoints)
        swap_counts = (last_cells - first_cells + 1) // 2
        swap_starts = swap_counts.cumsum() - swap_counts
        swaps = np.arange(swap_counts.sum())
        left_cells = (first_cells - swap_starts).repeat(swap_counts) + swaps
        right_cells = (last_cells + swap_starts).repeat(swap_counts) - swaps
        left_genes = population.take(left_cells)
        population.put(left_cells, population.take(right_cells))
        population.put(right_cells, left_genes)

    def cross(
        self, first_parents: np.ndarray, second_parents: np.ndarray, crossover_mask: np.ndarray
    ) -> np.ndarray:
        """Return the children by order crossover (Davis, 1985).

        Genes outside `crossover_mask` are filled in the order that they have in the second parent.
        """
        row_offsets = np.arange(0, first_parents.size, self.length).repeat(self.length)
        children, donors = first_parents.flatten(), second_parents.ravel()
        unfilled_cells = np.flatnonzero(~crossover_mask)
        is_unused_symbol = np.zeros(len(children), bool)
        is_unused_symbol[(row_offsets + children).take(unfilled_cells)] = True
        children[unfilled_cells] = donors.compress(is_unused_symbol.take(row_offsets + donors))
        return children.reshape(first_parents.shape)

    def encode(self, values: Chromosomes) -> np.ndarray:
        codes = super().encode(values)
        if (np.sort(codes) != np.arange(codes.shape[1])).any():
            raise ModelError("an initial chromosome is not a permutation")
        return codes


def _validate_length(length: object) -> int:
    if not isinstance(length, Integral) or int(length) < 1:
        raise ModelError(f"chromosome length must be an integer in [1, inf), got {length!r}")
    return int(length)


def _build_alphabet_array(alphabet: Sequence[object]) -> np.ndarray:
    """Return `alphabet` as an array, of dtype object unless all are scalars of one type."""
    if not (symbols := list(alphabet)):
        raise ModelError("alphabet must contain at least one symbol")
    is_homogeneous = len(set(map(type, symbols))) == 1 and np.isscalar(symbols[0])
    return np.array(symbols) if is_homogeneous else np.fromiter(symbols, object)
