"""Validation of each rule against new data."""

from collections import Counter
from collections.abc import Iterator
from typing import cast

import numpy as np

from symml.data.table import Table
from symml.errors import suggest_name
from symml.logic.classifiers import OTHERWISE, Rule, Test
from symml.logic.schema import format_category
from symml.logic.terms import Constant
from symml.measures.significance import proportion_interval
from symml.models.block_model import BlockModel
from symml.models.protocol import DecisionRule, RuleModel, RuleSetModel
from symml.models.scorecard import ScorecardModel
from symml.review.analysis.diagnostic import NOTE, WARNING, Diagnostic
from symml.review.analysis.drift import FALSE_ALARM_RATE, find_drift, get_rule_span
from symml.review.analysis.model_evaluation import ClassCounts, ModelEvaluation
from symml.review.analysis.score_drift import find_score_drift
from symml.review.analysis.score_evaluation import ScoreEvaluation

MIN_DECIDED_ROWS = 5
MAX_LISTED_CATEGORIES = 5
MAX_SUGGESTION_CANDIDATES = 1000


def compute_support(counts: ClassCounts) -> float:
    return sum(count for _, count in counts)


def validate_rules(evaluation: ModelEvaluation[RuleSetModel]) -> Iterator[Diagnostic]:
    """Yield diagnostics for drift, weak rules, and categories that only data or rules have."""
    if isinstance(evaluation.model, ScorecardModel):
        yield from find_score_drift(
            ScoreEvaluation(cast("ModelEvaluation[ScorecardModel]", evaluation))
        )
        yield from _find_rarely_scoring_rules(evaluation)
    else:
        list_evaluation = cast("ModelEvaluation[RuleModel]", evaluation)
        yield from find_drift(list_evaluation)
        yield from _find_weak_rules(list_evaluation)
    if not evaluation.is_labelled:
        text = "the predictions were not checked, as the data has no true values"
        yield Diagnostic("unchecked", NOTE, f"{text}: name their column with --target")
    if isinstance(evaluation.model, BlockModel) and isinstance(evaluation.X, Table):
        yield from _check_categories(evaluation.model, evaluation.X)


def _find_rarely_scoring_rules(evaluation: ModelEvaluation) -> Iterator[Diagnostic]:
    for rule, row_count in zip(evaluation.rules[1:], evaluation.match_counts[1:], strict=True):
        if row_count < MIN_DECIDED_ROWS:
            message = f"{rule.name} is weak: it changes the score of {row_count} of the rows"
            yield Diagnostic("weak", NOTE, message, get_rule_span(rule), rule.name)


def _find_weak_rules(evaluation: ModelEvaluation[RuleModel]) -> Iterator[Diagnostic]:
    is_scored = evaluation.is_labelled and not evaluation.model.regression
    evidence = evaluation.class_counts if is_scored else [()] * len(evaluation.rules)
    class_totals = Counter[Constant]()
    for counts in evidence:
        class_totals.update(dict(counts))
    confidence = 1 - FALSE_ALARM_RATE / len(evaluation.rules)
    row_count = class_totals.total() or 1
    needs_majority = not evaluation.is_weighted and all(map(_is_majority_rule, evaluation.rules))
    for rule, decided_count, counts in zip(
        evaluation.rules, evaluation.decided_counts, evidence, strict=True
    ):
        base_rate = 1 if needs_majority and rule.counts else class_totals[rule.label] / row_count
        level, text = _assess_rule(rule.label, counts, base_rate, confidence)
        if text:
            text = f"of the {decided_count:,} rows that it decides, {text}"
        elif decided_count < MIN_DECIDED_ROWS and rule.name != OTHERWISE:
            quantity = f"only {decided_count}" if decided_count else "0"
            text = f"it decides {quantity} of the rows"
        if text:
            message = f"{rule.name} is weak: {text}"
            yield Diagnostic("weak", level, message, get_rule_span(rule), rule.name)


def _is_majority_rule(rule: DecisionRule) -> bool:
    """Return whether the rule's label is a most frequent class in its stored counts."""
    label_count = dict(rule.counts).get(rule.label, 0)
    return all(label_count >= count for _, count in rule.counts)


def _assess_rule(
    label: Constant, counts: ClassCounts, base_rate: float, confidence: float
) -> tuple[str, str]:
    """Return a level and a description if `label` is not the most frequent class in `counts`.

    Class weights let a rule predict a minority class, so a precision above `base_rate` is not weak.
    """
    label_count = dict(counts).get(label, 0)
    row_count = compute_support(counts)
    other_label, other_count = next(
        ((class_label, count) for class_label, count in counts if class_label != label), (None, 0)
    )
    if other_count <= label_count or label_count / row_count > base_rate:
        return NOTE, ""
    pair_count = label_count + other_count
    _, upper_bound = proportion_interval(label_count / pair_count, pair_count, confidence)
    is_minority = upper_bound < 0.5
    has_no_lift = (
        not label_count
        or proportion_interval(label_count / row_count, row_count, confidence)[1] < base_rate
    )
    level = WARNING if is_minority and has_no_lift else NOTE
    return level, f"{label_count:,} are {label} and {other_count:,} are {other_label}"


def _check_categories(model: BlockModel, table: Table) -> Iterator[Diagnostic]:
    declared = {declaration.name: declaration.categories for declaration in model.block.attributes}
    required_names = model.required_names_
    observed_by_attribute: dict[str, set[str]] = {}
    for attribute, codes in zip(table.attributes, table.values.T, strict=True):
        if attribute.is_ordered or attribute.name not in required_names:
            continue
        observed_categories = [
            attribute.categories[int(code)] for code in np.unique(codes[~np.isnan(codes)])
        ]
        if not (declared_categories := set(declared.get(attribute.name, ()))):
            observed_by_attribute[attribute.name] = set(observed_categories)
        elif new_categories := [
            category for category in observed_categories if category not in declared_categories
        ]:
            listed = ", ".join(new_categories[:MAX_LISTED_CATEGORIES])
            if len(new_categories) > MAX_LISTED_CATEGORIES:
                listed += ", …"
            text = f"{attribute.column} has values that are not listed: {listed}"
            yield Diagnostic("new-category", NOTE, text)
    for rule in model.rules_:
        for test in rule.body:
            if isinstance(test, Test) and test.attribute in observed_by_attribute:
                yield from _find_absent_categories(
                    rule, test, observed_by_attribute[test.attribute]
                )


def _find_absent_categories(
    rule: Rule, test: Test, observed_categories: set[str]
) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each value of `test` that is not in `observed_categories`.

    If the attribute declares no categories, only data can reveal a misspelt one.
    """
    for value in map(format_category, test.values):
        if value not in observed_categories:
            suggestion = ""
            if len(observed_categories) < MAX_SUGGESTION_CANDIDATES:
                suggestion = suggest_name(value, observed_categories)
            text = f"{rule.name} tests {test.attribute} for {value}, which no row has"
            if suggestion:
                text += f"; {suggestion}"
            yield Diagnostic(
                "unknown-category", WARNING if suggestion else NOTE, text, rule.span, rule.name
            )
