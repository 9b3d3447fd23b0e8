"""The summary and the table of rules in a report on a scorecard."""

from collections.abc import Sequence

from symml.learners.explanation_text import format_count
from symml.logic.schema import format_category, normalize_number
from symml.logic.scorecards import ScorecardBlock, ScoreRule, Threshold, format_points
from symml.models.scorecard import ScorecardModel
from symml.review.analysis.model_evaluation import ModelEvaluation
from symml.review.analysis.rule_validation import compute_support
from symml.review.reports.document import ConditionList, ReportSection
from symml.review.reports.natural_language import RuleVerbalizer
from symml.review.reports.rule_tables import RULES_TITLE, compute_class_rates

SLOPE_DESCRIPTION = (
    "A range of points changes evenly over its range of values, and is constant outside it. "
    "It adds 0 for a missing value."
)


def describe_scorecard(block: ScorecardBlock) -> list[str]:
    """Return the sentences that say how `block` predicts."""
    rule_count = format_count(len(block.rules) - 1, "rule")
    sentences = [f"{rule_count}. The score is the sum of the points of every rule that holds."]
    if not isinstance(outcome := block.outcome, Threshold):
        return [*sentences, f"The prediction is the score times {normalize_number(outcome.value)}."]
    sentences.append(
        f"A score of {outcome.score} or more gives {outcome.positive_label}, "
        f"and a lower one gives {outcome.negative_label}."
    )
    if odds := block.odds:
        sentences.append(
            f"The odds of {odds.label} are even at 0, "
            f"and double every {normalize_number(odds.points)} points."
        )
    return sentences


def format_rule_points(rule: ScoreRule) -> str:
    return " to ".join(map(format_points, rule.slope.points if rule.slope else [rule.label]))


def build_points_section(
    model: ScorecardModel, evaluation: ModelEvaluation | None
) -> ReportSection:
    rules = model.rules_
    verbalizer = RuleVerbalizer.from_model(model, uses_groups=True)
    columns: dict[str, Sequence[object]] = {
        "Rule": [rule.name for rule in rules],
        "If": [ConditionList(verbalizer.format_rule_conditions(rule)) for rule in rules],
        "Points": list(map(format_rule_points, rules)),
    }
    sentences = [SLOPE_DESCRIPTION] if any(rule.slope for rule in rules) else []
    counts = evaluation.class_counts if evaluation else [rule.counts for rule in rules]
    if evaluation or any(counts):
        supports = [normalize_number(compute_support(rule_counts)) for rule_counts in counts]
        columns["Rows"] = evaluation.match_counts if evaluation else supports
        sentences.append("Rows are those whose score the rule changes.")
    if any(counts) and isinstance(outcome := model.block.outcome, Threshold):
        title = f"Rate of {format_category(outcome.positive_label)}"
        labels = [outcome.positive_label] * len(rules)
        columns[title], columns["95% interval"] = compute_class_rates(labels, counts)
    rows = list(zip(*columns.values(), strict=True))
    return ReportSection(RULES_TITLE, list(columns), rows, " ".join(sentences))
