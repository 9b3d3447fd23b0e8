"""Drift detection: significant differences between a model's stored counts and new data.

Rows are compared in groups: all rows, the rows of each prediction, and the rows of each rule. Each
family of comparisons gets an equal fraction of `FALSE_ALARM_RATE`, divided again among its members
(Bonferroni). Training counts are optimistic, because the learner chose the conditions that fit
them, so their interval widens with the number of conditions that select the group.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
lazy from scipy.special import stdtrit

from symml.errors import Span
from symml.logic.classifiers import OTHERWISE, Rule
from symml.logic.clauses import Clause
from symml.logic.terms import Constant
from symml.models.protocol import DecisionRule, RuleModel
from symml.models.theory import TheoryRule
from symml.review.analysis.diagnostic import NOTE, WARNING, Diagnostic
from symml.review.analysis.model_evaluation import TRAINING, ModelEvaluation, get_stored_source
from symml.review.reports.document import format_number

FALSE_ALARM_RATE = 0.05
FAMILY_COUNT = 4  # the rules' coverage, and the outcomes in the three kinds of group
SELECTION_PENALTY = 4.0  # added to the squared z-score of training counts, for each condition
MIN_PROPORTION_DIFFERENCE = 0.05
MIN_PROPORTION_RATIO = 1.25
LABEL_RELATIVE_TOLERANCE = 1e-6  # numeric predictions are rounded when they are stored
MIN_MEAN_DIFFERENCE = 0.1  # relative to the smaller of the prediction and the standard deviation
type Numeric = float | np.ndarray


@dataclass(frozen=True)
class RuleGroup:
    """The rows that the rules at `indices` decide. `rule` is set if there is only one."""

    title: str
    indices: list[int]
    condition_count: int = 0
    label: Constant | None = None
    rule: DecisionRule | None = None

    def build_diagnostic(self, level: str, text: str) -> Diagnostic:
        name = self.rule.name if self.rule else ""
        message = f"{self.title} has drifted: {text}"
        return Diagnostic("drift", level, message, get_rule_span(self.rule), name)


def get_rule_span(rule: DecisionRule | None) -> Span | None:
    """Return the span of a classifier's rule, or of the clause of a theory's rule."""
    match rule:
        case Rule(span=span) | TheoryRule(clause=Clause(span=span)):
            return span
    return None


def find_drift(evaluation: ModelEvaluation[RuleModel]) -> Iterator[Diagnostic]:
    """Yield drift in coverage and outcomes, and a note for whatever could not be compared."""
    if evaluation.model.stale:  # reported as `stale`
        return
    stored_sizes = np.array(
        [sum(count for _, count in rule.counts) for rule in evaluation.rules], float
    )
    if evaluation.is_weighted or not stored_sizes.any():
        cause = "its counts are sums of weights" if evaluation.is_weighted else "it has no counts"
        text = f"the model was not checked for drift, as {cause}: recount with --data and --write"
        yield Diagnostic("unchecked", NOTE, text)
        return
    rule_groups = _build_rule_groups(evaluation)
    yield from _find_coverage_drift(evaluation, rule_groups, stored_sizes)
    if not evaluation.is_labelled:
        return
    families = [rule_groups, _build_overall_groups(evaluation)]
    if evaluation.model.regression:
        for groups in families:
            yield from _find_mean_drift(evaluation, groups, stored_sizes)
    else:
        for groups in (*families, _build_prediction_groups(evaluation)):
            yield from _find_class_drift(evaluation, groups)


def _build_rule_groups(evaluation: ModelEvaluation[RuleModel]) -> list[RuleGroup]:
    """Return a group for each rule. The conditions of all the others select `otherwise`."""
    total_condition_count = _count_conditions(evaluation)
    return [
        RuleGroup(
            rule.name,
            [index],
            total_condition_count if rule.name == OTHERWISE else len(rule.conditions),
            rule.label,
            rule,
        )
        for index, rule in enumerate(evaluation.rules)
    ]


def _build_prediction_groups(evaluation: ModelEvaluation[RuleModel]) -> list[RuleGroup]:
    """Return a group for each class that several rules predict."""
    indices_by_label: dict[Constant, list[int]] = {}
    for index, rule in enumerate(evaluation.rules):
        indices_by_label.setdefault(rule.label, []).append(index)
    total_condition_count = _count_conditions(evaluation)
    return [
        RuleGroup(f"the prediction {label}", indices, total_condition_count, label)
        for label, indices in indices_by_label.items()
        if len(indices) > 1
    ]


def _build_overall_groups(evaluation: ModelEvaluation[RuleModel]) -> list[RuleGroup]:
    """Return the group of all rows, unless the rules decide which rows have a label."""
    rule_count = len(evaluation.rules)
    labelled_counts = np.bincount(
        evaluation.rule_indices[evaluation.has_label], minlength=rule_count
    )[:rule_count]
    decided_counts = np.array(evaluation.decided_counts)
    is_biased = compare_proportions(
        decided_counts,
        evaluation.row_count,
        labelled_counts,
        evaluation.has_label.sum(),
        0,
        rule_count,
    )
    if rule_count == 1 or is_biased.any():
        return []
    return [RuleGroup("the target", list(range(rule_count)))]


def _count_conditions(evaluation: ModelEvaluation[RuleModel]) -> int:
    """Return the number of distinct conditions, as the rules of a tree repeat them."""
    return len({condition for rule in evaluation.rules for condition in rule.conditions})


def _compute_penalties(
    evaluation: ModelEvaluation[RuleModel], groups: list[RuleGroup]
) -> np.ndarray:
    """Return each group's selection penalty, which is 0 unless its counts are from training.

    A numeric prediction comes from the training rows even after a recount, so it is penalized.
    """
    is_fitted = evaluation.model.regression or get_stored_source(evaluation.model) == TRAINING
    penalty = SELECTION_PENALTY if is_fitted else 0.0
    return np.array([group.condition_count for group in groups]) * penalty


def _find_coverage_drift(
    evaluation: ModelEvaluation[RuleModel], groups: list[RuleGroup], stored_sizes: np.ndarray
) -> Iterator[Diagnostic]:
    decided_counts = np.array(evaluation.decided_counts)
    stored_row_count = stored_sizes.sum()
    scores = compare_proportions(
        stored_sizes, stored_row_count, decided_counts, evaluation.row_count, 0, len(groups)
    )
    for index in np.flatnonzero(scores).tolist():
        old_coverage = _format_proportion(stored_sizes[index] / stored_row_count)
        new_coverage = _format_proportion(decided_counts[index] / evaluation.row_count)
        text = f"it decided {old_coverage} of rows, and decides {new_coverage}"
        yield groups[index].build_diagnostic(WARNING, text)


def _find_class_drift(
    evaluation: ModelEvaluation[RuleModel], groups: list[RuleGroup]
) -> Iterator[Diagnostic]:
    """Yield the largest change of a class proportion in each group. An improvement is a note."""
    if not groups:
        return
    classes, *tables = _tabulate_counts(evaluation)
    old_counts, new_counts = (
        np.array([table[group.indices].sum(axis=0) for group in groups]) for table in tables
    )
    old_sizes = old_counts.sum(axis=1, keepdims=True)
    new_sizes = new_counts.sum(axis=1, keepdims=True)
    is_predicted_class = np.array([[group.label == label for label in classes] for group in groups])
    is_worse = (new_counts * old_sizes > old_counts * new_sizes) != is_predicted_class
    is_worse |= ~is_predicted_class.any(axis=1, keepdims=True)
    test_count = len(groups) * (len(classes) if len(classes) > 2 else 1)
    penalties = _compute_penalties(evaluation, groups)[:, None] * is_worse
    scores = compare_proportions(
        old_counts, old_sizes, new_counts, new_sizes, penalties, test_count
    )
    for row in np.flatnonzero(scores.any(axis=1)).tolist():
        proportions = old_counts[row] / old_sizes[row], new_counts[row] / new_sizes[row]
        is_large = abs(proportions[0] - proportions[1]) > MIN_PROPORTION_DIFFERENCE
        sort_keys = (
            scores[row],
            -proportions[0].round(),
            is_predicted_class[row] & is_large,
            is_worse[row],
        )
        column = np.lexsort((*sort_keys, scores[row] > 0))[-1]
        subject = (
            "its precision"
            if is_predicted_class[row, column]
            else f"the share of {classes[column]}"
        )
        old_text, new_text = (_format_proportion(proportion[column]) for proportion in proportions)
        level = WARNING if is_worse[row, column] else NOTE
        yield groups[row].build_diagnostic(level, f"{subject} was {old_text}, and is {new_text}")


def _tabulate_counts(
    evaluation: ModelEvaluation[RuleModel],
) -> tuple[list[Constant], np.ndarray, np.ndarray]:
    """Return the classes, and the stored and new counts as arrays of shape (rules, classes)."""
    stored_counts = [rule.counts for rule in evaluation.rules]
    labels = [rule.label for rule in evaluation.rules]
    labels += [
        label for counts in (*stored_counts, *evaluation.class_counts) for label, _ in counts
    ]
    classes = list(dict.fromkeys(labels))
    columns = {label: index for index, label in enumerate(classes)}
    tables = np.zeros((2, len(stored_counts), len(classes)))
    for table, evidence in zip(tables, (stored_counts, evaluation.class_counts), strict=True):
        for row, counts in enumerate(evidence):
            for label, count in counts:
                table[row, columns[label]] = count
    return classes, tables[0], tables[1]


def compare_proportions(
    old_count: Numeric,
    old_size: Numeric,
    new_count: Numeric,
    new_size: Numeric,
    penalty: Numeric,
    test_count: int,
) -> np.ndarray:
    """Return each difference of proportions divided by its margin, or 0 if it is insignificant.

    The margin combines two Wilson intervals with continuity correction (Newcombe, 1998).
    """
    z_squared = NormalDist().inv_cdf(_compute_tail_probability(test_count)) ** 2
    with np.errstate(divide="ignore", invalid="ignore"):
        old_proportion, new_proportion = old_count / old_size, new_count / new_size
        direction = np.sign(new_proportion - old_proportion)
        margin = np.hypot(
            _compute_margin(old_proportion, old_size, direction, z_squared + penalty),
            _compute_margin(new_proportion, new_size, -direction, z_squared),
        )
        low = np.minimum(old_proportion, new_proportion)
        high = np.maximum(old_proportion, new_proportion)
        ratio = np.maximum(high / low, (1 - low) / (1 - high))
        is_material = (high - low > MIN_PROPORTION_DIFFERENCE) | (ratio > MIN_PROPORTION_RATIO)
        return np.where(is_material & (high - low > margin), (high - low) / margin, 0)


def _compute_margin(
    proportion: Numeric, size: Numeric, direction: Numeric, z_squared: Numeric
) -> np.ndarray:
    """Return the distance from `proportion` to its Wilson bound in `direction` (1 or -1)."""
    corrected_proportion = np.clip(proportion + direction / (2 * size), 0, 1)
    shrinkage = z_squared / size
    half_width = np.sqrt(
        shrinkage * corrected_proportion * (1 - corrected_proportion) + shrinkage**2 / 4
    )
    return abs(
        (corrected_proportion + shrinkage / 2 + direction * half_width) / (1 + shrinkage)
        - proportion
    )


def _compute_tail_probability(test_count: int) -> float:
    return FALSE_ALARM_RATE / FAMILY_COUNT / test_count / 2


def _find_mean_drift(
    evaluation: ModelEvaluation[RuleModel], groups: list[RuleGroup], stored_sizes: np.ndarray
) -> Iterator[Diagnostic]:
    """Yield drift between each group's training mean, which its rules predict, and its new mean.

    The model stores no variance, so the variance of the new data is used for both means. It is
    unreliable in a small group, so the pooled within-rule variance is its lower bound.
    """
    values = evaluation.encoded_predictions[1].y_true
    indices = evaluation.rule_indices[evaluation.has_label]
    labels = np.array([rule.label for rule in evaluation.rules], float)
    sizes = np.bincount(indices, minlength=len(labels))
    means = np.bincount(indices, values, len(labels)) / np.maximum(sizes, 1)
    squared_errors = np.bincount(indices, (values - means[indices]) ** 2, len(labels))
    pooled_variance = squared_errors.sum() / max(1, len(values) - np.count_nonzero(sizes))
    standard_deviation = values.std()
    rounding_error = LABEL_RELATIVE_TOLERANCE * abs(labels).max()
    for group, penalty in zip(groups, _compute_penalties(evaluation, groups), strict=True):
        rule_indices = group.indices
        old_size, new_size = stored_sizes[rule_indices].sum(), sizes[rule_indices].sum()
        if not old_size or new_size < 2:
            continue
        old_mean = labels[rule_indices] @ stored_sizes[rule_indices] / old_size
        new_mean = means[rule_indices] @ sizes[rule_indices] / new_size
        variance = (
            squared_errors[rule_indices]
            + sizes[rule_indices] * (means[rule_indices] - new_mean) ** 2
        ).sum() / (new_size - 1)
        t_squared = stdtrit(new_size - 1, _compute_tail_probability(len(groups))) ** 2
        scale = (t_squared + penalty) / old_size + t_squared / new_size
        margin = (max(variance, pooled_variance) * scale) ** 0.5
        min_difference = MIN_MEAN_DIFFERENCE * min(standard_deviation, abs(old_mean))
        if abs(new_mean - old_mean) > max(margin, min_difference, rounding_error):
            old_text, new_text = (format_number(float(mean), 6) for mean in (old_mean, new_mean))
            yield group.build_diagnostic(
                WARNING,
                f"its mean was {old_text}, and is {new_text}",
            )


def _format_proportion(proportion: float) -> str:
    is_extreme = 0 < min(proportion, 1 - proportion) < 0.01
    return f"{proportion:.2%}" if is_extreme else f"{proportion:.1%}"
