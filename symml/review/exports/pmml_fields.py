"""The fields of a PMML model. Input categories are not listed, or unseen ones would be invalid."""

import re
from dataclasses import replace
from itertools import count
from xml.etree.ElementTree import Element

from symml.logic.classifiers import Test
from symml.logic.schema import BOOLEAN, DATE, NUMBER, Attribute, format_category
from symml.logic.terms import Constant
from symml.models.block_model import BlockModel
from symml.models.classifier import Classifier
from symml.models.protocol import get_required_attributes
from symml.models.scorecard import ScorecardModel
from symml.review.analysis.domain_partition import choose_unseen_category
from symml.review.exports.category_variants import compute_category_variants
from symml.review.exports.code_generator import normalize_test_values
from symml.review.exports.outputs import list_output_names
from symml.review.exports.pmml_elements import build_apply, build_element, build_text_element

WHITESPACE = r"(?:\s|\xA0)"  # pypmml drops the start of a pattern that continues after a `]`
OPERATORS = {
    "=": "equal",
    "!=": "notEqual",
    "<": "lessThan",
    "<=": "lessOrEqual",
    ">": "greaterThan",
    ">=": "greaterOrEqual",
}


def choose_output_names(model: BlockModel, probabilities: bool) -> list[str]:
    return [choose_unique_name(name, model) for name in list_output_names(model, probabilities)]


def choose_unique_name(stem: str, model: BlockModel) -> str:
    """Return `stem`, with underscores appended to avoid the names of the columns of `model`."""
    used_names = {attribute.column for attribute in (*model.schema_, model.target_)}
    candidates = (stem + "_" * length for length in count())
    return next(name for name in candidates if name not in used_names)


def list_test_values(test: Test, attribute: Attribute) -> list[Constant]:
    """Return the values of `test` in the type of the attribute's field."""
    values = normalize_test_values(test, attribute)
    return [attribute.encode(value) if attribute.is_ordered else value for value in values]


def get_label_type(model: Classifier | ScorecardModel) -> str:
    """Return the PMML data type of the predictions of `model`."""
    data_types = {"b": BOOLEAN, "i": "integer", "f": "double"}
    return "double" if model.regression else data_types.get(model.classes_.dtype.kind, "string")


def build_data_dictionary(model: Classifier | ScorecardModel) -> Element:
    fields = [*map(_build_data_field, get_required_attributes(model)), _build_target_field(model)]
    return build_element("DataDictionary", fields, numberOfFields=len(fields))


def _build_data_field(attribute: Attribute) -> Element:
    """Return a `DataField`. A date is a double in Unix time: consumers disagree on date types."""
    optype, data_type = (
        ("continuous", "double") if attribute.is_ordered else ("categorical", "string")
    )
    unit = "seconds since 1970-01-01 UTC" if attribute.kind == DATE else attribute.recorded_unit
    children = [build_element("Extension", name="unit", value=unit)] if unit else []
    return build_element(
        "DataField", children, name=attribute.column, optype=optype, dataType=data_type
    )


def _build_target_field(model: Classifier | ScorecardModel) -> Element:
    name = _choose_target_name(model)
    if isinstance(model, ScorecardModel):
        return _build_data_field(Attribute(name, NUMBER))
    if model.regression:
        return _build_data_field(model.target_)
    field = _build_data_field(Attribute(name, ""))
    field.set("dataType", get_label_type(model))
    field.extend(
        build_element("Value", value=format_category(label)) for label in model.classes_.tolist()
    )
    return field


def _choose_target_name(model: BlockModel) -> str:
    """Return the name of the target field, which for a scorecard is the sum of the points."""
    column = model.target_.column
    is_scorecard = isinstance(model, ScorecardModel)
    return choose_unique_name(f"{column} (score)", model) if is_scorecard else column


def build_mining_schema(model: BlockModel) -> Element:
    fields = [
        build_element("MiningField", name=attribute.column)
        for attribute in get_required_attributes(model)
    ]
    target = build_element("MiningField", name=_choose_target_name(model), usageType="target")
    return build_element("MiningSchema", [*fields, target])


def derive_tested_fields(model: BlockModel) -> tuple[list[Element], dict[str, Attribute]]:
    """Return the fields that match categories, and each attribute with the field to test."""
    derived_fields = []
    attributes = {attribute.name: attribute for attribute in get_required_attributes(model)}
    for attribute in get_required_attributes(model):
        if not attribute.is_ordered:
            key, category = (
                choose_unique_name(f"{attribute.column} ({suffix})", model)
                for suffix in ("key", "matched")
            )
            derived_fields += _derive_category(attribute, key, category)
            attributes[attribute.name] = replace(attribute, label=category)
    return derived_fields, attributes


def _derive_category(attribute: Attribute, key_name: str, category_name: str) -> list[Element]:
    """Return the fields for a column's key, and for the category that symml reads the column as.

    No constant is empty, because pypmml reads an empty constant as a missing value.
    """
    variants = compute_category_variants(attribute.categories)
    field = build_element("FieldRef", field=attribute.column)
    trimmed = build_apply("replace", field, rf"()(?:^{WHITESPACE}+|{WHITESPACE}+$)", "$1")
    key = build_apply(
        "replace",
        build_apply("lowercase", build_apply("uppercase", field)),
        r"()[\s\xA0_]",
        "$1",
    )
    missing_words = filter(None, variants.missing_words)
    is_present = build_apply("isNotIn", trimmed, *missing_words)
    if "" in variants.missing_words:
        is_present = build_apply(
            "and", is_present, build_apply("matches", field, rf"(?s).*(?!{WHITESPACE}).+")
        )
    value = build_apply("if", is_present, _build_key_mapping(attribute, key_name))
    exact_categories = [
        category
        for category in attribute.categories
        if category not in variants.keys or category != category.strip()
    ]
    if exact_categories:
        value = build_apply("if", build_apply("isIn", trimmed, *exact_categories), trimmed, value)
        value = build_apply("if", build_apply("isIn", field, *exact_categories), field, value)
    value = build_apply("if", build_apply("isNotMissing", field), value)
    return [
        build_element(
            "DerivedField", [expression], name=name, optype="categorical", dataType="string"
        )
        for name, expression in ((key_name, key), (category_name, value))
    ]


def _build_key_mapping(attribute: Attribute, key_name: str) -> Element | str:
    """Return the expression that maps a key to its category, and other keys to an unseen one."""
    rows = [
        build_element(
            "row", [build_text_element("key", key), build_text_element("category", category)]
        )
        for category, keys in compute_category_variants(attribute.categories).keys.items()
        for key in dict.fromkeys([*keys, re.sub(r"(?a)[\s\xA0_]", "", category.upper().lower())])
    ]
    default = choose_unseen_category(attribute.categories)
    parts = [
        build_element("FieldColumnPair", field=key_name, column="key"),
        build_element("InlineTable", rows),
    ]
    mapping = build_element(
        "MapValues", parts, outputColumn="category", defaultValue=default, dataType="string"
    )
    return mapping if rows else default
