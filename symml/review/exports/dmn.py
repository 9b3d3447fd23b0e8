"""A DMN 1.3 document, with one decision table that has a row for each rule.

A classifier's table has the hit policy FIRST. A scorecard's sums its hits, and a second decision
turns that score into the prediction.
"""

from collections.abc import Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element, indent, tostring

from symml.errors import ModelError
from symml.logic.classifiers import Rule, Test
from symml.logic.schema import DATE, NUMBER, Attribute, make_attribute_names
from symml.logic.scorecards import ScoreRule, Threshold
from symml.logic.terms import Constant
from symml.models.block_model import BlockModel
from symml.models.labels import to_label_array
from symml.models.protocol import get_required_attributes
from symml.models.scorecard import ScorecardModel
from symml.review.exports import feel
from symml.review.exports.pmml_elements import build_element, build_text_element

NAMESPACE = "https://www.omg.org/spec/DMN/20191111/MODEL/"
PREDICTION, RULE, SCORE, DECISION = "prediction", "rule", "score", "decision"
INPUT_TYPES = {NUMBER: "number", DATE: "date and time"}
LABEL_TYPES = {"b": "boolean", "i": "number", "f": "number"}
type Inputs = Mapping[str, Attribute]
"""The attribute of each FEEL variable."""


def format_dmn(model: BlockModel) -> str:
    if not model.is_tabular:
        cause = "a decision table cannot express derived attributes or first-order rules"
        raise ModelError(cause, model.block.span, "export it to sql, python or prolog")
    inputs = choose_input_variables(model)
    if isinstance(model, ScorecardModel):
        decisions = [_build_score_decision(model, inputs), _build_outcome_decision(model)]
    else:
        decisions = [_build_first_match_decision(model, inputs)]
    elements = [*decisions, *map(_build_input_data, inputs, inputs.values(), strict=True)]
    root = build_element(
        "definitions", elements, xmlns=NAMESPACE, id="definitions", name=model.block.name,
        namespace="urn:symml:model", exporter="symml",
    )  # fmt: skip
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def choose_input_variables(model: BlockModel) -> Inputs:
    """Return the tested attributes by their names, which are changed if FEEL cannot use them."""
    attributes = get_required_attributes(model)
    reserved_names = {*feel.RESERVED_NAMES, PREDICTION, SCORE, DECISION}
    names = make_attribute_names([attribute.name for attribute in attributes], reserved_names)
    return dict(zip(names, attributes, strict=True))


def _build_first_match_decision(model: BlockModel, inputs: Inputs) -> Element:
    labels, label_type = _format_labels(model, [rule.label for rule in model.rules_])
    outputs = [
        build_element("output", name=PREDICTION, label=model.target_.column, typeRef=label_type),
        build_element("output", name=RULE, typeRef="string"),
    ]
    rows = (
        *_iter_rule_rows(rule, inputs, [label, feel.format_literal(rule.name)])
        for rule, label in zip(model.rules_, labels, strict=True)
    )
    table = _build_table(inputs, [*outputs, *rows], hitPolicy="FIRST")
    return _build_decision(DECISION, "Any", _list_input_requirements(inputs), table)


def _build_score_decision(model: ScorecardModel, inputs: Inputs) -> Element:
    rows = (*_iter_rule_rows(rule, inputs, [_format_points(rule, inputs)]) for rule in model.rules_)
    output = build_element("output", typeRef="number")
    table = _build_table(inputs, [output, *rows], hitPolicy="COLLECT", aggregation="SUM")
    return _build_decision(SCORE, "number", _list_input_requirements(inputs), table)


def _format_points(rule: ScoreRule, inputs: Inputs) -> str:
    if not (slope := rule.slope):
        return str(rule.label)
    variable = next(name for name in inputs if inputs[name].name == slope.attribute)
    return feel.format_slope(slope, variable, inputs[variable])


def _build_outcome_decision(model: ScorecardModel) -> Element:
    requirements = [build_element("requiredDecision", href=f"#{SCORE}")]
    if not isinstance(outcome := model.block.outcome, Threshold):
        numerator, denominator = map(feel.format_literal, outcome.fraction)
        formula = _build_expression("literalExpression", f"{SCORE} * {numerator} / {denominator}")
        return _build_decision(PREDICTION, "number", requirements, formula)
    labels, label_type = _format_labels(model, [outcome.positive_label, outcome.negative_label])
    rows = [
        _build_row([f"{op} {outcome.score}"], [label])
        for op, label in zip((">=", "<"), labels, strict=True)
    ]
    output = build_element("output", label=model.target_.column, typeRef=label_type)
    table = _build_table({SCORE: Attribute(SCORE, NUMBER)}, [output, *rows], hitPolicy="UNIQUE")
    return _build_decision(PREDICTION, label_type, requirements, table)


def _format_labels(model: BlockModel, labels: list[Constant]) -> tuple[list[str], str]:
    """Return `labels` as FEEL literals of the type that `predict` gives them, and that type."""
    array = to_label_array(labels, model.block.target)
    values = array.tolist()
    default_type = "string" if all(isinstance(value, str) for value in values) else "Any"
    return list(map(feel.format_literal, values)), LABEL_TYPES.get(array.dtype.kind, default_type)


def _iter_rule_rows(rule: Rule, inputs: Inputs, outputs: Sequence[str]) -> Iterator[Element]:
    """Yield the row of `rule`, unless its tests contradict each other."""
    tests = [condition for condition in rule.body if isinstance(condition, Test)]
    entries = [
        feel.format_unary_tests([t for t in tests if t.attribute == attribute.name], attribute)
        for attribute in inputs.values()
    ]
    if None not in entries:
        yield _build_row(list(filter(None, entries)), outputs, label=rule.name)


def _build_row(entries: Sequence[str], outputs: Sequence[str], **attributes: str) -> Element:
    cells = [_build_expression("inputEntry", entry) for entry in entries]
    cells += [_build_expression("outputEntry", output) for output in outputs]
    return build_element("rule", cells, **attributes)


def _build_table(inputs: Inputs, children: Sequence[Element], **attributes: str) -> Element:
    columns = [
        build_element(
            "input",
            [_build_expression("inputExpression", name, typeRef=_get_input_type(attribute))],
            label=attribute.column,
        )
        for name, attribute in inputs.items()
    ]
    return build_element("decisionTable", [*columns, *children], **attributes)


def _build_decision(
    name: str, type_name: str, requirements: Sequence[Element], logic: Element
) -> Element:
    children = [
        build_element("variable", name=name, typeRef=type_name),
        *(build_element("informationRequirement", [required]) for required in requirements),
        logic,
    ]
    return build_element("decision", children, id=name, name=name)


def _list_input_requirements(inputs: Inputs) -> list[Element]:
    return [build_element("requiredInput", href=f"#{_get_input_id(name)}") for name in inputs]


def _build_input_data(name: str, attribute: Attribute) -> Element:
    unit = attribute.recorded_unit
    children = [build_text_element("description", f"in {unit}")] if unit else []
    children.append(build_element("variable", name=name, typeRef=_get_input_type(attribute)))
    return build_element(
        "inputData", children, id=_get_input_id(name), name=name, label=attribute.column
    )


def _get_input_id(name: str) -> str:
    """Return an XML id for the variable `name`. Some readers accept only ASCII ids."""
    return f"input_{name.encode('punycode').decode().removesuffix('-')}"


def _get_input_type(attribute: Attribute) -> str:
    return INPUT_TYPES.get(attribute.kind, "string")


def _build_expression(tag: str, text: str, **attributes: str) -> Element:
    return build_element(tag, [build_text_element("text", text)], **attributes)
