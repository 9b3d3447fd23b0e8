"""Generation of test rows for a linear or logistic regression, which has no thresholds."""

import numpy as np

from symml.data.table import Table
from symml.logic.classifiers import Test
from symml.logic.schema import DATE
from symml.models.linear_equation import EquationModel, NumericFactor
from symml.models.protocol import get_required_attributes
from symml.review.verification.boundary_rows import RANDOM_ROW_COUNT, add_unseen_category

MISSING_FRACTION = 0.1
DATE_DEVIATION_SECONDS = 10**7


def generate_equation_rows(model: EquationModel) -> Table:
    """Return seeded rows with numbers near their means, every category, and missing values."""
    attributes = tuple(map(add_unseen_category, get_required_attributes(model)))
    factors = {
        term[0].attribute.name: term[0]
        for term in model.build_equations().terms
        if not isinstance(term, Test)
    }
    row_count = max([RANDOM_ROW_COUNT, *(2 * len(item.categories) for item in attributes)])
    rng, values = np.random.default_rng(0), np.full((row_count, len(attributes)), np.nan)
    for j, attribute in enumerate(attributes):
        rows = rng.permutation(row_count)[int(MISSING_FRACTION * row_count) :]
        if not attribute.is_ordered:
            values[rows, j] = np.arange(len(rows)) % len(attribute.categories)
        elif attribute.name in factors:
            values[rows, j] = _draw_numbers(factors[attribute.name], rng.normal(size=len(rows)))
    return Table(attributes, values)


def _draw_numbers(factor: NumericFactor, deviates: np.ndarray) -> np.ndarray:
    if factor.attribute.kind == DATE:
        return np.round(factor.mean + deviates * DATE_DEVIATION_SECONDS)
    return factor.mean + deviates * (abs(factor.mean - factor.offset) + 1) / 2
