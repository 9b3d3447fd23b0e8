"""A PMML 4.4 document. A classifier is a tree of depth one, whose first true child decides.

A node's id is its rule's name.
"""

import re
from collections.abc import Iterator
from typing import cast
from xml.etree.ElementTree import Element, indent, tostring

from symml.errors import ModelError
from symml.logic.classifiers import Rule, Test
from symml.logic.schema import Attribute, format_category
from symml.models.classifier import Classifier, compute_rule_probabilities
from symml.models.scorecard import ScorecardModel
from symml.review.exports.pmml_elements import build_element
from symml.review.exports.pmml_fields import (
    OPERATORS,
    build_data_dictionary,
    build_mining_schema,
    choose_output_names,
    derive_tested_fields,
    get_label_type,
    list_test_values,
)
from symml.review.exports.pmml_scorecard import build_scorecard_model

COMPLEMENTS = {"=": "!=", "!=": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
UNSAFE_ARRAY_VALUE = re.compile(r'["\\\x00-\x1f\ufffe\uffff]|^\s|\s$|^$')  # in an array's quotes
MAX_SIMPLE_PREDICATES = 8


def format_pmml(model: Classifier | ScorecardModel, probabilities: bool = False) -> str:
    if not model.is_tabular:
        cause = "PMML cannot express derived attributes or first-order rules"
        raise ModelError(cause, model.block.span, "export it to sql, python or prolog")
    header = build_element("Header", [build_element("Application", name="symml")])
    if isinstance(model, ScorecardModel):
        body = build_scorecard_model(model, probabilities)
    else:
        body = _build_tree_model(model, probabilities)
    root = build_element("PMML", [header, build_data_dictionary(model), body], version="4.4")
    root.set("xmlns", "http://www.dmg.org/PMML-4_4")
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _build_tree_model(model: Classifier, probabilities: bool) -> Element:
    derived_fields, attributes = derive_tested_fields(model)
    nodes = [_build_rule_node(rule, attributes) for rule in model.rules_]
    if probabilities:
        for node, row in zip(nodes, compute_rule_probabilities(model).tolist(), strict=True):
            node.extend(map(_build_score_distribution, model.classes_.tolist(), row, strict=True))
    return build_element(
        "TreeModel",
        [
            build_mining_schema(model),
            build_element("Output", _iter_output_fields(model, probabilities)),
            *([build_element("LocalTransformations", derived_fields)] if derived_fields else []),
            build_element("Node", [build_element("True"), *nodes]),
        ],
        modelName=model.block.name,
        functionName="regression" if model.regression else "classification",
        missingValueStrategy="none",  # so a test of a missing value is false
    )


def _iter_output_fields(model: Classifier, probabilities: bool) -> Iterator[Element]:
    prediction, rule, *probability_names = choose_output_names(model, probabilities)
    label_type = get_label_type(model)
    yield build_element(
        "OutputField", name=prediction, feature="predictedValue", dataType=label_type
    )
    yield build_element("OutputField", name=rule, feature="entityId", dataType="string")
    for name, label in zip(probability_names, model.classes_.tolist(), strict=False):
        value = format_category(label)
        yield build_element(
            "OutputField", name=name, feature="probability", value=value, dataType="double"
        )


def _build_score_distribution(label: object, probability: float) -> Element:
    return build_element(
        "ScoreDistribution",
        value=format_category(label),
        recordCount=probability,
        probability=probability,
    )


def _build_rule_node(rule: Rule, input_attributes: dict[str, Attribute]) -> Element:
    tests = cast("tuple[Test, ...]", rule.body)
    predicate = _combine_predicates(
        "and", [_build_predicate(test, input_attributes[test.attribute]) for test in tests]
    )
    return build_element("Node", [predicate], id=rule.name, score=format_category(rule.label))


def _combine_predicates(operator: str, parts: list[Element]) -> Element:
    if len(parts) > 1:
        return build_element("CompoundPredicate", parts, booleanOperator=operator)
    return parts[0] if parts else build_element("True")


def _build_predicate(test: Test, attribute: Attribute) -> Element:
    def build_simple_predicate(operator: str, **value: object) -> Element:
        return build_element(
            "SimplePredicate", (), field=attribute.column, operator=operator, **value
        )

    if test.op == "missing":
        return build_simple_predicate("isNotMissing" if test.negated else "isMissing")
    op = "=" if test.op == "in" else test.op
    operator = OPERATORS[COMPLEMENTS[op] if test.negated else op]
    texts = list(map(format_category, list_test_values(test, attribute)))
    if (
        len(texts) > MAX_SIMPLE_PREDICATES
        and not attribute.is_ordered
        and not any(map(UNSAFE_ARRAY_VALUE.search, texts))
    ):
        parts = [_build_set_predicate(attribute, texts, test.negated)]
    else:
        parts = [build_simple_predicate(operator, value=text) for text in texts]
    if test.negated:
        return _combine_predicates(
            "or", [build_simple_predicate("isMissing"), _combine_predicates("and", parts)]
        )
    return _combine_predicates("or", parts)


def _build_set_predicate(attribute: Attribute, texts: list[str], negated: bool) -> Element:
    array = build_element("Array", n=len(texts), type="string")
    array.text = " ".join(f'"{text}"' for text in texts)
    operator = "isNotIn" if negated else "isIn"
    return build_element(
        "SimpleSetPredicate", [array], field=attribute.column, booleanOperator=operator
    )
