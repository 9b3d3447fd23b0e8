"""Generation of test rows at a classifier's decision boundaries, where export errors show."""

import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from symml.data.table import Table
from symml.logic.classifiers import Test
from symml.logic.schema import DATE, NUMBER, Attribute
from symml.logic.scorecards import Slope
from symml.logic.terms import Constant, Term
from symml.logic.unification import list_leaf_terms
from symml.models.block_model import BlockModel
from symml.models.protocol import get_required_attributes
from symml.models.scorecard import ScorecardModel
from symml.progress import track_progress
from symml.review.analysis.box_coverage import BoxSet
from symml.review.analysis.domain_partition import (
    choose_unseen_category,
    compute_representative_values,
)
from symml.review.definitions import ProgramIndex

RANDOM_ROW_COUNT = 300
MAX_VALUES_PER_TEST = 10  # limits the values tried for one set membership test
PLACEHOLDER_ATTRIBUTE = Attribute("unused", NUMBER)  # for a model that reads no column
type EncodedRow = dict[str, float]


def generate_boundary_rows(model: BlockModel) -> Table:
    """Return a row that each rule decides, its variations, and seeded random rows.

    A variation sets one tested value to a threshold, an adjacent number, an unseen category or a
    missing value.
    """
    attributes = {
        attribute.name: add_unseen_category(attribute)
        for attribute in get_required_attributes(model)
    }
    if not attributes:
        return Table((PLACEHOLDER_ATTRIBUTE,), np.zeros((1, 1)))
    rows = list(_generate_rule_rows(model, attributes))
    candidate_codes = _collect_candidate_codes(attributes, ProgramIndex(model.program))
    rng = random.Random(0)
    rows += [
        {name: rng.choice(candidate_codes[name]) for name in attributes}
        for _ in range(RANDOM_ROW_COUNT)
    ]
    distinct_rows = dict.fromkeys(
        tuple(row.get(name, math.nan) for name in attributes) for row in rows
    )
    values = np.array(list(distinct_rows), float)
    if not model.is_tabular or isinstance(model, ScorecardModel):
        # PostgreSQL raises an error on arithmetic underflow
        values = np.where(abs(values) < 1e-300, np.sign(values) * 1e-9, values)
    return Table(tuple(attributes.values()), values)


def add_unseen_category(attribute: Attribute) -> Attribute:
    extra = () if attribute.is_ordered else (choose_unseen_category(attribute.categories),)
    return replace(attribute, categories=(*attribute.categories, *extra))


def _generate_rule_rows(
    model: BlockModel, attributes: dict[str, Attribute]
) -> Iterator[EncodedRow]:
    box_set = BoxSet(model.schema_, [rule.body for rule in model.rules_])
    yield {}
    for rule_index, rule in enumerate(track_progress(model.rules_, "making rows")):
        region = box_set.intersect_boxes(rule_index)
        point = box_set.find_uncovered_point(region, (1 << rule_index) - 1)
        if point is None:  # the rule is shadowed, so use any row that matches it
            point = box_set.find_uncovered_point(region, 0)
        columns = box_set.partition.columns.items()
        base_row = {
            attribute.name: codes[point[i]]
            for i, (attribute, codes) in columns
            if point and point[i]
        }
        yield base_row
        for test in rule.body:
            if not (isinstance(test, Test) and test.attribute in attributes):
                continue
            values = [*test.values[:MAX_VALUES_PER_TEST], *_list_rounding_boundaries(test)]
            for code in _compute_boundary_codes(attributes[test.attribute], values):
                yield base_row | {test.attribute: code}


def _list_rounding_boundaries(test: Test) -> list[Constant]:
    """Return some of the values at which a slope's points change, and none for another test."""
    if not isinstance(test, Slope):
        return []
    (low, high), step_count = test.bounds, abs(test.points[1] - test.points[0])
    steps = range(0, step_count, step_count // MAX_VALUES_PER_TEST + 1)
    codes = [low + (step + 0.5) * (high - low) / step_count for step in steps]
    return [Attribute("", DATE).decode(code // 1) if test.is_date else code for code in codes]


def _compute_boundary_codes(attribute: Attribute, values: Sequence[Term]) -> list[float]:
    codes = [attribute.encode(value) for value in values]  # type: ignore[arg-type]
    if not attribute.is_ordered:
        return [math.nan, *codes, len(attribute.categories) - 1]
    neighbours = [
        code + direction if attribute.kind == DATE else math.nextafter(code, direction * math.inf)
        for code in codes
        for direction in (-1, 1)
    ]
    return [math.nan, *filter(math.isfinite, [*codes, *neighbours])]


def _collect_candidate_codes(
    attributes: dict[str, Attribute], definitions: ProgramIndex
) -> dict[str, list[float]]:
    """Return the codes from which each attribute's random values are drawn.

    If there are first-order goals, every numeric attribute also gets all numeric constants.
    """
    tested_values: dict[str, list[Term]] = defaultdict(list)
    goals = []
    for condition in definitions.iter_conditions():
        if isinstance(condition, Test):
            tested_values[condition.attribute] += [
                *condition.values,
                *_list_rounding_boundaries(condition),
            ]
        else:
            goals.append(condition)
    constants: list[Term] = []
    if goals:
        constants = [1, 2, 10, 100, *chain(*tested_values.values()), *list_leaf_terms(tuple(goals))]
    numbers = [value for value in dict.fromkeys(constants) if isinstance(value, int | float)]
    return {
        name: _compute_candidate_codes(attribute, tested_values[name], numbers)
        for name, attribute in attributes.items()
    }


def _compute_candidate_codes(
    attribute: Attribute, tested_values: Sequence[Term], numbers: Sequence[Term]
) -> list[float]:
    if not attribute.is_ordered:
        return [math.nan, *range(len(attribute.categories))]
    is_date = attribute.kind == DATE
    boundaries = _compute_boundary_codes(
        attribute, list(dict.fromkeys(tested_values if is_date else [*tested_values, *numbers]))
    )
    stride = max(1, len(boundaries) // 4)
    return boundaries + compute_representative_values(boundaries[1:], is_date)[::stride]
