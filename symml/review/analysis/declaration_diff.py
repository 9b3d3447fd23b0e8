"""The pairing of two models' attributes, and the changes to their declarations."""

from collections.abc import Iterator
from dataclasses import replace

from symml.data.inference.category_matching import find_confusable_categories
from symml.logic.classifiers import Condition, Test
from symml.logic.schema import Attribute
from symml.logic.scorecards import Slope
from symml.models.block_model import BlockModel
from symml.models.protocol import get_required_attributes
from symml.review.analysis.diff_results import StatementChange
from symml.review.analysis.statement_diff import (
    format_target,
)


def align_bodies(model: BlockModel, schema: dict[str, Attribute]) -> list[list[Condition]]:
    """Return the rule bodies with attributes renamed by header, type and unit.

    The renamed attributes are added to `schema`, so that both models share them.
    """
    aligned_names = {}
    for attribute in get_required_attributes(model):
        name = f"{attribute.column}: {attribute.kind} {attribute.recorded_unit}"
        aligned_names[attribute.name] = name
        categories = dict.fromkeys([*schema.get(name, attribute).categories, *attribute.categories])
        schema[name] = Attribute(name, attribute.kind, tuple(categories), attribute.column)

    def rename_attribute(condition: Condition) -> Condition:
        if not isinstance(condition, Test) or condition.attribute not in aligned_names:
            return condition
        if isinstance(condition, Slope):
            return replace(condition, attribute=aligned_names[condition.attribute])
        return Test(
            aligned_names[condition.attribute], condition.op, condition.values, condition.negated
        )

    return [list(map(rename_attribute, rule.body)) for rule in model.rules_]


def compare_declarations(
    old: BlockModel, new: BlockModel, by_header: bool
) -> Iterator[StatementChange]:
    """Yield the changes to declarations that can change a prediction under the same rules.

    Attributes are paired by column header if `by_header` is true, and otherwise by name.
    """
    if old.target_.recorded_unit != new.target_.recorded_unit:
        yield StatementChange("changed", format_target(old.target_), format_target(new.target_))
    old_attributes, new_attributes = (
        {
            attribute.column if by_header else attribute.name: attribute
            for attribute in get_required_attributes(model)
        }
        for model in (old, new)
    )
    for key, old_attribute in old_attributes.items():
        if key not in new_attributes:
            continue
        new_attribute = new_attributes[key]
        changed_categories = set(old_attribute.categories) ^ set(new_attribute.categories)
        common_categories = set(old_attribute.categories) & set(new_attribute.categories)
        # Listing a category such as `NA`, or `GOV` beside `gov`, changes how cells are matched.
        changes_cell_matching = bool(
            find_confusable_categories(sorted(changed_categories), common_categories)
        )
        signatures = {
            (version.column, version.kind, version.recorded_unit)
            for version in (old_attribute, new_attribute)
        }
        if changes_cell_matching or len(signatures) > 1:
            yield StatementChange("changed", str(old_attribute), str(new_attribute))
