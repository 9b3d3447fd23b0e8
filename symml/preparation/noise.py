"""Injection of random noise into data, to measure a learner's robustness."""

import numpy as np

from symml.data.table import Table
from symml.errors import DataError


def add_code_noise(
    codes: np.ndarray, n_classes: int, rate: float, generator: np.random.Generator
) -> np.ndarray:
    """Replace each non-NaN code with a different random one, with probability `rate`."""
    shifts = generator.integers(1, max(2, n_classes), len(codes))
    return (codes + shifts * _draw_mask(len(codes), rate, generator)) % max(1, n_classes)


def add_numeric_noise(
    numbers: np.ndarray, rate: float, generator: np.random.Generator
) -> np.ndarray:
    """Replace each non-NaN number with that of a random row, with probability `rate`."""
    is_present = ~np.isnan(numbers)
    replacements = (
        generator.choice(numbers[is_present], len(numbers)) if is_present.any() else numbers
    )
    return np.where(_draw_mask(len(numbers), rate, generator) & is_present, replacements, numbers)


def add_table_noise(
    table: Table, rate: float, missing_rate: float, generator: np.random.Generator
) -> Table:
    """Return `table` with cells changed with probability `rate`, missing with `missing_rate`."""
    values = table.values.copy()
    for attribute, column in zip(table.attributes, values.T, strict=True):
        if attribute.is_ordered:
            column[:] = add_numeric_noise(column, rate, generator)
        else:
            column[:] = add_code_noise(column, len(attribute.categories), rate, generator)
        column[_draw_mask(len(column), missing_rate, generator)] = np.nan
    return Table(table.attributes, values)


def _draw_mask(size: int, rate: float, generator: np.random.Generator) -> np.ndarray:
    if not 0 <= rate <= 1:
        raise DataError(f"a noise rate must be a fraction in [0, 1], got {rate}")
    return generator.random(size) < rate
