"""Redaction, from a saved model, of the training values that the model does not test.

A model tests a category if its prediction can distinguish that category from an unseen one. Any
other category is saved as a placeholder, which preserves all codes and predictions.
"""

from collections.abc import Iterable
from dataclasses import replace

from symml.data.inference.category_matching import find_confusable_categories
from symml.logic.schema import Attribute
from symml.models.block_model import MAX_LISTED_CATEGORIES
lazy from symml.preparation.encoding import MatrixEncoder

type TestedValues = dict[str, set[str]]
"""The tested categories of each tested attribute, by name. The set is empty if it is numeric."""


def collect_all_values(attributes: Iterable[Attribute]) -> TestedValues:
    """Return every category of the attributes."""
    return {attribute.name: set(attribute.categories) for attribute in attributes}


def collect_encoded_values(encoder: MatrixEncoder) -> TestedValues:
    """Return the attributes that `encoder` reads, with the categories that have an indicator."""
    tested_values: TestedValues = {
        encoder.attributes[j].name: set() for j in encoder.source_indices.tolist()
    }
    for index, code in encoder.indicators[encoder.indicators[:, 1] >= 0].tolist():
        attribute = encoder.attributes[index]
        tested_values[attribute.name].add(attribute.categories[code])
    return tested_values


def merge_tested_values(tested_by_model: Iterable[TestedValues]) -> TestedValues:
    """Return the union of several models' tested values."""
    merged: TestedValues = {}
    for tested_values in tested_by_model:
        for name, values in tested_values.items():
            merged.setdefault(name, set()).update(values)
    return merged


def redact_attribute(attribute: Attribute, tested_values: TestedValues) -> Attribute:
    """Return `attribute` with placeholders for its untested categories.

    As in a text model, a tested column retains all its categories if it is ordinal or has at most
    MAX_LISTED_CATEGORIES. Any other tested column also retains the categories that inexact matching
    would otherwise map to a tested one.
    """
    retained_categories: set[str] = set()
    if attribute.name in tested_values:
        if attribute.level_count or len(attribute.categories) <= MAX_LISTED_CATEGORIES:
            return attribute
        tested_categories = tested_values[attribute.name]
        retained_categories = tested_categories.union(
            find_confusable_categories(attribute.categories, tested_categories)
        )
    categories = tuple(
        category if category in retained_categories else f"<untested {code}>"
        for code, category in enumerate(attribute.categories)
    )
    return replace(attribute, categories=categories)


def redact_value(attribute: Attribute, value: str, tested_values: TestedValues) -> str:
    """Return `value` if `redact_attribute` retains it, and otherwise a placeholder."""
    is_tested = value in tested_values.get(attribute.name, ())
    if is_tested or value in redact_attribute(attribute, tested_values).categories:
        return value
    return "<untested>"
