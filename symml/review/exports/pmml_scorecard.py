"""A scorecard as a PMML `RegressionModel` that sums one derived field of points for each rule.

PMML's own `Scorecard` ranks its reason codes in one fixed direction, so it cannot give `rule`.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import cast
from xml.etree.ElementTree import Element

from symml.logic.classifiers import Test
from symml.logic.schema import Attribute
from symml.logic.scorecards import NEGATIVE, POSITIVE, ScoreRule, Threshold
from symml.logic.terms import Struct, Term, Var
from symml.models.scorecard import ScorecardModel
from symml.review.exports.pmml_elements import (
    Expression,
    build_apply,
    build_element,
    build_expression,
    build_field_reference,
)
from symml.review.exports.pmml_fields import (
    OPERATORS,
    build_mining_schema,
    choose_output_names,
    choose_unique_name,
    derive_tested_fields,
    get_label_type,
    list_test_values,
)

FUNCTION_NAMES = {"**": "pow", "mod": "modulo"}  # the other functions used keep their names
VALUE = Var("Value")
INTEGER_SECONDS = Struct("-", (VALUE, Struct("mod", (VALUE, 1))))  # JPMML's `floor` has 32 bits


def build_scorecard_model(model: ScorecardModel, probabilities: bool) -> Element:
    derived_fields, attributes = derive_tested_fields(model)
    names = [choose_unique_name(f"points_{rule.name}", model) for rule in model.rules_[1:]]
    derived_fields += [
        build_element(
            "DerivedField",
            [_build_points(rule, attributes)],
            name=name,
            optype="continuous",
            dataType="double",
        )
        for rule, name in zip(model.rules_[1:], names, strict=True)
    ]
    terms = [build_element("NumericPredictor", name=name, coefficient=1) for name in names]
    children = [
        build_mining_schema(model),
        build_element("Output", _iter_output_fields(model, names, probabilities)),
        build_element("LocalTransformations", derived_fields),
        build_element("RegressionTable", terms, intercept=model.rules_[0].label),
    ]
    return build_element(
        "RegressionModel", children, modelName=model.block.name, functionName="regression"
    )


def _build_points(rule: ScoreRule, attributes: Mapping[str, Attribute]) -> Element:
    tests = cast("tuple[Test, ...]", rule.body)
    conditions = [_build_condition(test, attributes[test.attribute]) for test in tests]
    points: Expression = rule.label
    if slope := rule.slope:
        value = INTEGER_SECONDS if slope.is_date else VALUE
        column = attributes[slope.attribute].column
        points = _build_formula(slope.build_clamped_formula(value), column)
    if not conditions:
        return build_expression(points)
    condition = build_apply("and", *conditions) if conditions[1:] else conditions[0]
    return build_apply("if", condition, points, 0)


def _build_condition(test: Test, attribute: Attribute) -> Element:
    """Return an expression that is true or false, and never missing."""
    field = build_field_reference(attribute.column)
    condition = build_apply("isNotMissing", field)
    if test.op != "missing":
        function = "isIn" if test.op == "in" else OPERATORS[test.op]
        comparison = build_apply(function, field, *list_test_values(test, attribute))
        condition = build_apply("if", condition, comparison, False)
    return build_apply("not", condition) if test.negated != (test.op == "missing") else condition


def _build_formula(term: Term, field_name: str) -> Element:
    """Return the expression of `term`, whose one variable is the field `field_name`."""
    if isinstance(term, Struct):
        operands = (_build_formula(operand, field_name) for operand in term.args)
        return build_apply(FUNCTION_NAMES.get(term.name, term.name), *operands)
    return build_field_reference(field_name) if isinstance(term, Var) else build_expression(term)


def _iter_output_fields(
    model: ScorecardModel, points_names: Sequence[str], probabilities: bool
) -> Iterator[Element]:
    prediction_name, rule_name, score_name, *probability_names = choose_output_names(
        model, probabilities
    )
    yield build_element("OutputField", name=score_name, feature="predictedValue", dataType="double")
    points = list(map(build_field_reference, points_names))
    if isinstance(outcome := model.block.outcome, Threshold):
        is_positive = build_apply(
            "greaterOrEqual", build_field_reference(score_name), outcome.score
        )
        prediction = build_apply("if", is_positive, *model.outcome_labels[::-1].tolist())
        direction = build_apply("if", is_positive, POSITIVE, NEGATIVE)
        weights = [build_apply("*", field, direction) for field in points]
    else:
        prediction = _build_formula(outcome.build_formula(VALUE), score_name)
        weights = [build_apply("abs", field) for field in points]
    yield _build_output_field(prediction_name, prediction, get_label_type(model))
    max_name = choose_unique_name("leading points", model)
    maximum = build_apply("max", 0, 0, *weights)
    yield _build_output_field(max_name, maximum, "double", isFinalResult="false")
    names = [rule.name for rule in model.rules_]  # `start` leads if no other weight is positive
    leading_rule = _build_leading_rule(names, [build_expression(0), *weights], max_name)
    yield _build_output_field(rule_name, leading_rule, "string")
    formulas = model.build_probability_formulas(VALUE) if probabilities else []
    for name, formula in zip(probability_names, formulas, strict=True):
        yield _build_output_field(name, _build_formula(formula, score_name), "double")


def _build_leading_rule(names: list[str], weights: list[Element], max_name: str) -> Element:
    """Return the first of `names` whose weight equals the field `max_name`.

    The tests form a balanced tree, since XML libraries recurse on each level.
    """
    if len(names) == 1:
        return build_expression(names[0])
    middle = len(names) // 2
    left_maximum = build_apply("max", *weights[:middle]) if middle > 1 else weights[0]
    return build_apply(
        "if",
        build_apply("equal", left_maximum, build_field_reference(max_name)),
        _build_leading_rule(names[:middle], weights[:middle], max_name),
        _build_leading_rule(names[middle:], weights[middle:], max_name),
    )


def _build_output_field(name: str, value: Element, data_type: str, **attributes: str) -> Element:
    return build_element(
        "OutputField",
        [value],
        name=name,
        feature="transformedValue",
        dataType=data_type,
        **attributes,
    )
