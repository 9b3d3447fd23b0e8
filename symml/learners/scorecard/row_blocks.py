"""Sums over blocks of rows, which fit the processor's cache and run on threads."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from symml.parallel import map_in_threads

MIN_SPLIT_ROWS = 8192  # fewer rows are one block
MAX_BLOCK_STEPS = 2_000_000  # blocks of much less work would mostly wait for the GIL
GRAM_STEPS = 3  # the approximate work of `compute_moments` for each term and row


def sum_row_blocks(
    function: Callable[[slice], tuple[np.ndarray, ...]], row_count: int, steps_per_row: int
) -> tuple[np.ndarray, ...]:
    """Return the sums of the arrays that `function` returns for each block of rows.

    The blocks do not depend on the number of threads, so neither do the sums.
    """
    max_rows = max(MIN_SPLIT_ROWS, MAX_BLOCK_STEPS // steps_per_row)
    if row_count <= max_rows:
        return function(slice(0, row_count))
    block_count = 2 * -(-row_count // (2 * max_rows))  # even, to balance two threads
    bounds = [row_count * index // block_count for index in range(block_count + 1)]
    blocks = [slice(*pair) for pair in pairwise(bounds)]
    results = map_in_threads(function, blocks, row_count * steps_per_row)
    return tuple(sum(arrays[1:], arrays[0]) for arrays in zip(*results, strict=True))


def compute_moments(
    design: np.ndarray, gradients: np.ndarray, hessians: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the products of the rows of `design` with `gradients`, and their Gram matrix."""
    scaled = design * np.sqrt(hessians)
    return (design @ gradients).astype(float), (scaled @ scaled.T).astype(float)
