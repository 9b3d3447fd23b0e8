"""Export of a report as one self-contained HTML page."""

from contextlib import suppress

from symml.errors import LimitError, ModelError
from symml.logic.classifiers import Rule, Test
from symml.logic.schema import DATE, Attribute, format_category
from symml.logic.scorecards import ScorecardBlock, ScoreRule, Threshold
from symml.models.block_model import BlockModel
from symml.models.classifier import Classifier
from symml.models.protocol import Model, get_required_attributes
from symml.models.rule_matching import encode_test_values
from symml.models.scorecard import ScorecardModel
from symml.review.pictures import draw, is_tree, tree
from symml.review.reports.builder import Report
from symml.review.reports.category_groups import find_category_groups
from symml.review.reports.document import (
    ReportSection,
    TemplateContext,
    create_template_environment,
)
from symml.review.reports.rule_tables import RULES_TITLE
lazy from symml.models.bayesian_network.model import Network
lazy from symml.review.reports.network_form import TOO_LARGE_TEXT, build_network_form

MAX_ROWS_WITHOUT_SEARCH = 20


def format_html(document: Report) -> str:
    model = document.model
    form = None
    if isinstance(model, BlockModel) and model.is_tabular:
        form = _build_form_context(model)
    network_form = build_network_form(model) if isinstance(model, Network) else None
    has_no_form = isinstance(model, Network) and not network_form
    template = create_template_environment().get_template("report.html")
    return template.render(
        title=document.title,
        summary=[*document.summary, TOO_LARGE_TEXT] if has_no_form else document.summary,
        warning=document.warning,
        sections=list(map(_build_section_context, document.sections)),
        picture=document.picture or _draw_model(model),
        is_model_picture=not document.picture,
        form=form,
        network=network_form,
        is_scorecard=isinstance(model, ScorecardModel),
    )


def _draw_model(model: Model) -> str:
    with suppress(ModelError, LimitError):  # the model has no plot, or is too large
        if not isinstance(model, Classifier):
            return draw(model)
        if is_tree(model):
            return tree.draw(model, find_category_groups(model.rules_))
    return ""


def _build_section_context(section: ReportSection) -> TemplateContext:
    return {
        "title": section.title,
        "text": section.text,
        "header": section.header,
        "rows": section.rows,
        "plots": section.plots,
        "is_numeric": section.find_numeric_columns(),
        "is_searchable": section.title == RULES_TITLE
        or len(section.rows) > MAX_ROWS_WITHOUT_SEARCH,
    }


def _build_form_context(model: BlockModel) -> TemplateContext:
    """Return the fields of the prediction form, and the rules as tests on encoded values."""
    attributes = get_required_attributes(model)
    indices = {attribute.name: index for index, attribute in enumerate(attributes)}

    def encode_test(test: Test) -> list[object]:
        index = indices[test.attribute]
        codes = [repr(float(code)) for code in encode_test_values(test, attributes[index])]
        return [index, test.op, codes, test.negated]

    rules = [
        {
            "name": rule.name,
            "label": format_category(rule.label),
            "tests": [encode_test(test) for test in rule.body if isinstance(test, Test)],
            "slope": _encode_slope(rule),
        }
        for rule in model.rules_
    ]
    fields = [
        {
            "label": attribute.column,
            "input_type": _choose_input_type(attribute, model) if attribute.is_ordered else None,
            "categories": attribute.categories,
        }
        for attribute in attributes
    ]
    outcome = _encode_outcome(model.block) if isinstance(model, ScorecardModel) else None
    return {"fields": fields, "model": {"rules": rules, "outcome": outcome}}


def _encode_slope(rule: Rule) -> TemplateContext | None:
    if not (isinstance(rule, ScoreRule) and (slope := rule.slope)):
        return None
    return {"bounds": slope.bounds, "points": slope.points, "isDate": slope.is_date}


def _encode_outcome(block: ScorecardBlock) -> TemplateContext:
    if not isinstance(outcome := block.outcome, Threshold):
        return {"fraction": outcome.fraction}
    labels = list(map(format_category, (outcome.negative_label, outcome.positive_label)))
    return {
        "threshold": outcome.score,
        "labels": labels,
        "doubling": block.odds and block.odds.points,
    }


def _choose_input_type(attribute: Attribute, model: BlockModel) -> str:
    if attribute.kind != DATE:
        return attribute.kind
    tests = [test for rule in model.rules_ for test in rule.body if isinstance(test, Test)]
    values = [value for test in tests if test.attribute == attribute.name for value in test.values]
    return "datetime-local" if any(":" in str(value) for value in values) else "date"
