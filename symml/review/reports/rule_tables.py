"""The tables of a report on rules: each rule with its evidence, the scores, and example rows."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from symml.data.dataset import get_row_names
from symml.data.table import Table
from symml.logic.schema import format_category, normalize_number
from symml.logic.terms import Constant
from symml.measures.significance import proportion_interval
from symml.models.labels import decode_column
from symml.models.protocol import DecisionRule, RuleSetModel, get_required_attributes
from symml.models.theory import TheoryRule
from symml.review.analysis.model_evaluation import (
    HELD_OUT,
    TRAINING,
    ClassCounts,
    ModelEvaluation,
    get_stored_source,
    sum_class_totals,
)
from symml.review.analysis.rule_validation import compute_support
from symml.review.reports.document import ConditionList, Percentage, ReportSection
from symml.review.reports.natural_language import RuleVerbalizer, format_values

RULES_TITLE = "Rules"
GROUPS_TITLE, GROUP_HEADER = "Groups", ("Group", "Column", "Values")
EXAMPLES_PER_RULE = 3
SOURCE_DESCRIPTIONS = {
    TRAINING: "training data, which flatters the rules that were learned from it",
    HELD_OUT: "held-out data",
}
COLUMN_DESCRIPTIONS = {
    "Matches": "A rule matches every row on which it holds.",
    "Decides": "A rule decides the rows that it is the first to hold on.",
    "Precision": "Precision is the share of these that have its class.",
    "Examples": "Examples are row numbers, counted from 1.",
}


def describe_evidence(
    model: RuleSetModel, evaluation: ModelEvaluation[RuleSetModel] | None, source: str | None
) -> str:
    """Return the sentences that state the size and the source of the evidence."""
    row_count = (
        evaluation.row_count
        if evaluation
        else round(sum(sum_class_totals(model, [rule.counts for rule in model.rules_]).values()))
    )
    if not row_count:
        return "There is no evidence for these rules. Give some data to count it."
    evidence_source = source or (
        evaluation.evidence_source if evaluation else get_stored_source(model)
    )
    default_description = "data that may or may not have been used in training"
    description = SOURCE_DESCRIPTIONS.get(evidence_source, default_description)
    text = f"The evidence is from {row_count:,} rows of {description}."
    if evaluation and evidence_source == HELD_OUT and not source:
        text += " They are taken to be held out because their counts are not those of training."
    if evaluation and not evaluation.is_labelled:
        text += " They have no true classes."
    return text


def build_rule_sections(
    model: RuleSetModel, evaluation: ModelEvaluation[RuleSetModel] | None, examples: bool
) -> Iterator[ReportSection]:
    rules = model.rules_
    verbalizer = RuleVerbalizer.from_model(model, uses_groups=True)
    columns: dict[str, Sequence[object]] = {
        "Rule": [rule.name for rule in rules],
        "If": [ConditionList(verbalizer.format_rule_conditions(rule)) for rule in rules],
        "Then": [format_outcome(rule, verbalizer) for rule in rules],
    }
    counts = evaluation.class_counts if evaluation else [rule.counts for rule in rules]
    if evaluation:
        columns |= {"Matches": evaluation.match_counts, "Decides": evaluation.decided_counts}
    elif any(counts):
        columns["Decides"] = [
            normalize_number(compute_support(rule_counts)) for rule_counts in counts
        ]
    if any(counts) and not model.regression:
        labels = [rule.label for rule in rules]
        columns["Precision"], columns["95% interval"] = compute_class_rates(labels, counts)
    example_rows = _select_example_rows(evaluation) if evaluation else {}
    if evaluation and evaluation.is_labelled and model.regression:
        columns["Mean error"] = _compute_mean_errors(evaluation)
    for title, groups in example_rows.items():
        columns[title] = [", ".join(str(row + 1) for row in rows) for rows in groups]
    text = " ".join(COLUMN_DESCRIPTIONS[title] for title in COLUMN_DESCRIPTIONS if title in columns)
    yield ReportSection(RULES_TITLE, list(columns), list(zip(*columns.values(), strict=True)), text)
    if evaluation and examples:
        yield build_example_section(evaluation)


def build_group_sections(model: RuleSetModel) -> Iterator[ReportSection]:
    verbalizer = RuleVerbalizer.from_model(model, uses_groups=True)
    rows = [
        [group.name, verbalizer.get_column_name(group.attribute), format_values(group.values)]
        for group in verbalizer.groups
    ]
    if rows:
        text = "A group is a set of values that several rules test."
        yield ReportSection(GROUPS_TITLE, GROUP_HEADER, rows, text)


def format_outcome(rule: DecisionRule, verbalizer: RuleVerbalizer) -> str:
    if isinstance(rule, TheoryRule) and rule.clause:
        return verbalizer.format_condition(rule.clause.head)
    return format_category(rule.label)


def compute_class_rates(
    labels: Sequence[Constant], evidence: list[ClassCounts]
) -> tuple[list[Percentage | None], list[str | None]]:
    """Return the share of each of `labels` in its counts, and the 95% interval of that share."""
    precisions: list[Percentage | None] = []
    intervals: list[str | None] = []
    for rule_label, counts in zip(labels, evidence, strict=True):
        total = compute_support(counts)
        correct_count = sum(
            count
            for label, count in counts
            if format_category(label) == format_category(rule_label)
        )
        precisions.append(Percentage(correct_count / total) if total else None)
        low, high = proportion_interval(correct_count / total, total) if total else (0, 0)
        intervals.append(f"{abs(low):.0%} to {high:.0%}" if total else None)
    return precisions, intervals


def _compute_mean_errors(evaluation: ModelEvaluation) -> list[float | None]:
    predictions = evaluation.encoded_predictions[1]
    rule_indices = evaluation.rule_indices[evaluation.has_label]
    rule_count = len(evaluation.rules)
    errors = abs(predictions.y_true - predictions.y_pred)
    totals = zip(
        np.bincount(rule_indices, errors, rule_count),
        np.bincount(rule_indices, None, rule_count),
        strict=True,
    )
    return [float(error / row_count) if row_count else None for error, row_count in totals]


def _select_example_rows(evaluation: ModelEvaluation) -> dict[str, list[list[int]]]:
    """Return, by column title, each rule's first correct and first incorrect row indices."""
    masks = {"Examples": np.ones(evaluation.row_count, bool)}
    if evaluation.is_labelled and not evaluation.is_regression:
        masks = {
            "Examples": evaluation.is_correct,
            "Counterexamples": evaluation.has_label & ~evaluation.is_correct,
        }
    return {
        title: _take_first_rows_by_rule(evaluation, np.flatnonzero(mask))
        for title, mask in masks.items()
    }


def _take_first_rows_by_rule(evaluation: ModelEvaluation, rows: np.ndarray) -> list[list[int]]:
    rows = rows[np.argsort(evaluation.rule_indices[rows], kind="stable")]
    starts = evaluation.rule_indices[rows].searchsorted(np.arange(1, len(evaluation.rules) + 1))
    return [group[:EXAMPLES_PER_RULE].tolist() for group in np.split(rows, starts)[:-1]]


def build_example_section(evaluation: ModelEvaluation) -> ReportSection:
    """Return the example rows with only the columns that the rules read, to avoid leaking IDs."""
    example_rows = _select_example_rows(evaluation)
    row_indices = sorted(
        row for groups in example_rows.values() for group in groups for row in group
    )
    header, columns = _extract_example_columns(evaluation, row_indices)
    outcomes = (evaluation.decisions.rule, evaluation.decisions.prediction, evaluation.y_true)
    cells = zip(*(outcome[row_indices].tolist() for outcome in outcomes), *columns, strict=True)
    rows = [
        [i + 1, *(cell if cell is None else format_category(cell) for cell in row)]
        for i, row in zip(row_indices, cells, strict=True)
    ]
    return ReportSection("Example rows", ["Row", "Rule", "Predicted", "True", *header], rows)


def _extract_example_columns(
    evaluation: ModelEvaluation, row_indices: list[int]
) -> tuple[list[str], Sequence[Iterable[object]]]:
    """Return the headers and the columns at `row_indices`, or the names of non-tabular examples."""
    X = evaluation.X
    if not isinstance(X, Table):
        names = get_row_names(X) or ()
        return ["Example"], [[names[i] for i in row_indices]]
    table = X[row_indices]
    required_names = {attribute.name for attribute in get_required_attributes(evaluation.model)}
    column_indices = [
        j for j, attribute in enumerate(table.attributes) if attribute.name in required_names
    ]
    headers = [table.attributes[j].column for j in column_indices]
    return headers, [decode_column(table, j) for j in column_indices]


def build_score_sections(evaluation: ModelEvaluation) -> Iterator[ReportSection]:
    if not evaluation.is_labelled:
        return
    if classes := list(map(format_category, evaluation.encoded_predictions[0])):
        rows = [
            [label, *row]
            for label, row in zip(
                classes, evaluation.compute_confusion_matrix().tolist(), strict=True
            )
        ]
        header = ["True class", *(f"Predicted {label}" for label in classes)]
        yield ReportSection("Confusion matrix", header, rows)
    scores = [
        [title, Percentage(value) if measure.is_percentage else value]
        for title, measure, value in evaluation.compute_measures()
    ]
    yield ReportSection("Scores", ["Measure", "Value"], scores)
