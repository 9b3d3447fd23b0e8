"""Export to JSON: the attributes and rules of a classifier or a scorecard, or a report's tables."""

import json

from symml.logic.classifiers import Condition, Rule, Test
from symml.logic.schema import Attribute
from symml.logic.scorecards import ScoreRule, Threshold
from symml.models.block_model import BlockModel
from symml.models.labels import to_label_array
from symml.models.protocol import Model
from symml.models.registry import get_family
from symml.models.scorecard import ScorecardModel
from symml.models.theory import Theory
from symml.review.analysis.model_evaluation import get_stored_source
from symml.review.definitions import ProgramIndex
from symml.review.exports.code_generator import normalize_test_values
from symml.review.exports.dot import HasGraph
from symml.review.reports.builder import build_report
from symml.review.reports.document import ConditionList

FORMAT_VERSION = 1
type JsonObject = dict[str, object]


def format_json(model: Model) -> str:
    content = _serialize_block(model) if isinstance(model, BlockModel) else _serialize_report(model)
    return json.dumps({"format": FORMAT_VERSION, **content}, indent=2, ensure_ascii=False) + "\n"


def _serialize_block(model: BlockModel) -> JsonObject:
    attributes = {declaration.name: declaration for declaration in model.schema_}
    definitions = ProgramIndex(model.program)
    facts = [f"{fact}." for facts in definitions.facts.values() for fact in facts]
    other_blocks = [block for block in definitions.blocks.values() if block is not model.block]
    evidence = None
    if model.block.evidence:
        evidence = {"source": get_stored_source(model), "stale": model.stale}
    return {
        "kind": model.block.keyword,
        "name": model.block.name,
        "target": _serialize_attribute(model.target_),
        "attributes": [_serialize_attribute(attribute) for attribute in attributes.values()],
        "rules": [_serialize_rule(rule, model.block.target, attributes) for rule in model.rules_],
        **(_serialize_outcome(model) if isinstance(model, ScorecardModel) else {}),
        "background": [*facts, *map(str, [*definitions.clauses, *other_blocks])],
        "evidence": evidence,
    }


def _serialize_attribute(attribute: Attribute) -> JsonObject:
    fields: JsonObject = {
        "name": attribute.name,
        "column": attribute.column,
        "kind": attribute.kind,
        "categories": attribute.categories,
    }
    if attribute.levels:
        fields["levels"] = attribute.levels
    if attribute.recorded_unit:
        fields["unit"] = attribute.unit
    return fields


def _serialize_rule(
    rule: Rule, target: Attribute | None, attributes: dict[str, Attribute]
) -> JsonObject:
    body, effect = rule.body, {"prediction": to_label_array([rule.label], target).tolist()[0]}
    if isinstance(rule, ScoreRule):
        body, effect = rule.guard, {"points": rule.label}
        if slope := rule.slope:
            values = slope.get_written_values()
            effect = {
                "slope": {"attribute": slope.attribute, "values": values, "points": slope.points}
            }
    conditions = [_serialize_condition(condition, attributes) for condition in body]
    counts = {str(name): count for name, count in rule.counts}
    return {"name": rule.name, "conditions": conditions, **effect, "counts": counts}


def _serialize_outcome(model: ScorecardModel) -> JsonObject:
    if not isinstance(outcome := model.block.outcome, Threshold):
        return {"point_value": outcome.value}
    negative_label, positive_label = model.outcome_labels.tolist()
    return {
        "threshold": outcome.score,
        "positive": positive_label,
        "negative": negative_label,
        "points_to_double_odds": model.block.odds.points if model.block.odds else None,
    }


def _serialize_condition(condition: Condition, attributes: dict[str, Attribute]) -> JsonObject:
    if not isinstance(condition, Test):
        return {"goal": str(condition)}
    name = condition.attribute
    values = (
        normalize_test_values(condition, attributes[name])
        if name in attributes
        else condition.values
    )
    return {"attribute": name, "op": condition.op, "values": values, "negated": condition.negated}


def _serialize_report(model: Model) -> JsonObject:
    report = build_report(model)
    tables = [
        {
            "title": section.title,
            "header": section.header,
            "rows": [list(map(_serialize_cell, row)) for row in section.rows],
        }
        for section in report.sections
    ]
    arcs = {"arcs": list(model.graph.edges)} if isinstance(model, HasGraph) else {}
    family = None if isinstance(model, Theory) else get_family(model)
    kind = family.name if family else type(model).__name__
    return {"kind": kind, "name": report.title, "summary": report.summary, **arcs, "tables": tables}


def _serialize_cell(cell: object) -> object:
    if isinstance(cell, float) and not abs(cell) < float("inf"):
        return None
    return list(cell) if isinstance(cell, ConditionList) else cell
