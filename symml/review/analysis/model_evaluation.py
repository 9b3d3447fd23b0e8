"""A model's decisions on a dataset, and their comparison with the true values."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import Any, Final, Protocol, runtime_checkable

import numpy as np

from symml.data.dataset import Dataset, Labels, is_examples
from symml.data.table import Table
from symml.errors import DataError
from symml.loading import resolve_dataset
from symml.logic.program import Include, Program
from symml.logic.schema import format_category
from symml.logic.scorecards import ScoreBand
from symml.logic.terms import Constant
from symml.measures.registry import REGRESSION_MEASURES, Measure, Predictions
from symml.measures.scores import confusion
from symml.models.block_model import BlockModel
from symml.models.classifier import Classifier
from symml.models.clause_coverage import find_first_proving_clause
from symml.models.directives import get_directive_value
from symml.models.label_validation import describe_foreign_labels
from symml.models.labels import (
    ROW_COUNT_KEY,
    align_labels,
    count_by_group,
    sort_label_counts,
    to_constant,
)
from symml.models.protocol import (
    AssociationModel,
    DecisionRule,
    HasClasses,
    HasRules,
    Model,
    RuleSetModel,
    SupportsDecide,
    is_regressor,
)
from symml.models.rule_matching import iter_rule_matches
from symml.models.score_bands import compute_score_bands
from symml.models.score_rules import attach_score_counts
from symml.models.scorecard import ScorecardModel
from symml.models.theory import Theory, merge_background
from symml.progress import log_note, track_progress

TRAINING, HELD_OUT, UNKNOWN_SOURCE = "training", "held_out", "data"
MAX_NEW_CLASSES = 500
OVERALL_MEASURES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro F1",
}
type ClassCounts = tuple[tuple[Constant, float], ...]


@runtime_checkable
class DecisionModel(Model, SupportsDecide, Protocol):
    """A model or a fitted estimator that can be evaluated on data."""


class ModelEvaluation[M: DecisionModel = DecisionModel]:
    """The decisions of `model` on `data`, which is any input of the model or a list of paths.

    `y` holds the true values or names their column, and defaults to the model's target. Rows
    without a true value are predicted but not scored.
    """

    def __init__(self, model: M, data: Dataset, y: Labels | None = None) -> None:
        self.model: Final = model
        self.rules: list[DecisionRule] = list(model.rules_) if isinstance(model, HasRules) else []
        self.is_regression = is_regressor(model)
        self.X, y_true = resolve_dataset(model, data, y)
        self.decisions = model.decide(self.X)
        self.row_count = len(self.decisions.prediction)
        self.y_true = (
            np.full(self.row_count, None) if y_true is None else np.asarray(y_true, object)
        )
        if self.y_true.shape != (self.row_count,):
            raise DataError(f"there are {self.row_count} rows but {self.y_true.size} labels")
        self.has_label = np.array(
            [label is not None and label == label for label in self.y_true.tolist()], bool
        )
        self.is_labelled = bool(self.has_label.any())
        self.label_mismatch = describe_foreign_labels(model, self.y_true[self.has_label])
        if self.label_mismatch:
            log_note(self.label_mismatch)

    @cached_property
    def rule_indices(self) -> np.ndarray:
        """The index of each row's deciding rule, or `len(rules)` if it is not in `rules`."""
        index_by_name = {rule.name: index for index, rule in enumerate(self.rules)}
        return np.array(
            [index_by_name.get(name, len(index_by_name)) for name in self.decisions.rule.tolist()],
            int,
        )

    @cached_property
    def decided_counts(self) -> list[int]:
        return np.bincount(self.rule_indices, minlength=len(self.rules) + 1)[:-1].tolist()

    @cached_property
    def match_counts(self) -> list[int]:
        """The number of rows on which each rule holds, regardless of earlier rules.

        For a scorecard, it is the number of rows whose score the rule changes.
        """
        model = self.model
        if isinstance(model, ScorecardModel):
            return [self.row_count, *np.count_nonzero(self.rule_points[1:], axis=1).tolist()]
        if isinstance(self.X, Table) and isinstance(model, Classifier) and model.is_tabular:
            return list(map(len, iter_rule_matches(model.rules_, self.X)))
        indices = track_progress(range(len(self.rules) - 1), "matching rules")
        return [*map(self._count_matches, indices), self.row_count]

    @cached_property
    def rule_points(self) -> np.ndarray:
        """The points of a scorecard, with shape (rule count, row count)."""
        assert isinstance(self.model, ScorecardModel)
        return self.model.compute_points(self.X).T

    def _select_scored_rows(self) -> tuple[np.ndarray, list[Constant] | None, np.ndarray | None]:
        """Return the points, classes and class codes of the rows that a scorecard's counts take."""
        if self.is_regression:
            return self.rule_points[:, self.has_label | (not self.is_labelled)], None, None
        classes, predictions = self.encoded_predictions
        return self.rule_points[:, self.has_label], classes, predictions.y_true

    def count_score_bands(self) -> tuple[ScoreBand, ...]:
        """Return a scorecard's bands on this data, in the form that a model file stores."""
        points, classes, class_codes = self._select_scored_rows()
        return compute_score_bands(points.sum(axis=0), classes, class_codes)

    def _count_matches(self, index: int) -> int:
        model, X = self.model, self.X
        if isinstance(model, Classifier):
            block = replace(model.block, rules=(model.rules_[index], model.rules_[-1]))
            statements: list[Any] = [
                statement
                for statement in model.program.find(object)
                if not isinstance(statement, Include)
            ]
            program = Program(tuple(block if item is model.block else item for item in statements))
            single_rule_model = type(model)(program, name=block.name)
            return int((single_rule_model.get_rule_indices(X) == 0).sum())
        assert isinstance(model, Theory) and is_examples(X)
        clauses = [rule.clause for rule in model.rules_ if rule.clause]
        bodies = (item.conditions for item in model.rules_)
        program = merge_background(model.program, X.background, bodies)
        clause_indices = find_first_proving_clause(program, [clauses[index]], X.rows, model.limits)
        return int((clause_indices == 0).sum())

    @cached_property
    def encoded_predictions(self) -> tuple[list[Constant], Predictions]:
        """The classes, and the labelled rows' true and predicted class codes or numeric values."""
        y_true, y_pred = self.y_true[self.has_label], self.decisions.prediction[self.has_label]
        if self.is_regression:
            return [], Predictions(y_true.astype(float), y_pred.astype(float))
        model_classes = self.model.classes_ if isinstance(self.model, HasClasses) else np.array([])
        classes, true_codes = align_labels(y_true, model_classes)
        classes, predicted_codes = align_labels(y_pred, classes)
        if len(classes) > len(model_classes) + MAX_NEW_CLASSES:
            cause = f"the true values have {len(classes):,} classes, far more than the model has"
            raise DataError(cause, fix="name the target column with --target")
        return classes.tolist(), Predictions(true_codes, predicted_codes)

    @cached_property
    def is_correct(self) -> np.ndarray:
        """Whether each row is labelled and predicted correctly."""
        is_correct = np.zeros(self.row_count, bool)
        predictions = self.encoded_predictions[1]
        is_correct[self.has_label] = predictions.y_true == predictions.y_pred
        return is_correct

    @cached_property
    def class_counts(self) -> list[ClassCounts]:
        """Each rule's class counts on this data, in the form that a model file stores."""
        if isinstance(self.model, ScorecardModel):
            rules = attach_score_counts(self.model.rules_, *self._select_scored_rows())
            return [rule.counts for rule in rules]
        if self.is_regression:
            rule_indices = (
                self.rule_indices[self.has_label] if self.is_labelled else self.rule_indices
            )
            sizes = np.bincount(rule_indices, minlength=len(self.rules))
            return [sort_label_counts([ROW_COUNT_KEY], [size]) for size in sizes.tolist()]
        classes, predictions = self.encoded_predictions
        table = count_by_group(
            self.rule_indices[self.has_label],
            predictions.y_true,
            (len(self.rules) + 1, len(classes)),
        )
        labels = list(map(to_constant, classes))
        return [sort_label_counts(labels, row) for row in table[:-1].tolist()]

    def compute_confusion_matrix(self) -> np.ndarray:
        classes, predictions = self.encoded_predictions
        return confusion(predictions.y_true, predictions.y_pred, len(classes))

    def compute_measures(self) -> list[tuple[str, Measure, float]]:
        """Return (title, measure, value) for each measure of the task, if there are labels."""
        if not self.is_labelled:
            return []
        classes, predictions = self.encoded_predictions
        if self.is_regression:
            return [
                (name, Measure(name), Measure(name)(predictions)) for name in REGRESSION_MEASURES
            ]
        measures = {title: Measure(name, len(classes)) for name, title in OVERALL_MEASURES.items()}
        for code, label in enumerate(classes):
            for name in ("precision", "recall"):
                measures[f"{name} of {label}"] = Measure(name, len(classes), code)
        matrix = self.compute_confusion_matrix()
        return [
            (title, measure, measure.compute_from_confusion(matrix))
            for title, measure in measures.items()
        ]

    @cached_property
    def evidence_source(self) -> str:
        """The inferred source of the data: the stored source, `HELD_OUT` or `UNKNOWN_SOURCE`.

        The data is assumed to be the stored source if it reproduces the stored counts. Editing
        rules preserves only the class totals, and weighted counts preserve only the row count.
        """
        stored_source_name = get_stored_source(self.model)
        stored_counts = [rule.counts for rule in self.rules]
        stored_totals = sum_class_totals(self.model, stored_counts)
        is_stale = isinstance(self.model, RuleSetModel) and self.model.stale
        has_same_size = round(sum(stored_totals.values())) == (
            self.has_label.sum() or self.row_count
        )
        if self.is_weighted or not self.is_labelled:
            is_same_data = has_same_size
        elif is_stale:
            is_same_data = stored_totals == sum_class_totals(self.model, self.class_counts)
        else:
            is_same_data = [_sum_class_counts([counts]) for counts in stored_counts] == [
                _sum_class_counts([counts]) for counts in self.class_counts
            ]
        if is_same_data:
            return stored_source_name if self.is_labelled else UNKNOWN_SOURCE
        return HELD_OUT if stored_source_name == TRAINING and not is_stale else UNKNOWN_SOURCE

    @property
    def is_weighted(self) -> bool:
        """Whether any stored count is fractional, as when rows with missing values are split."""
        return any(count % 1 for rule in self.rules for _, count in rule.counts)


def get_stored_source(model: object) -> str:
    """Return the source of the counts stored in `model`, such as `TRAINING` or `HELD_OUT`."""
    if isinstance(model, BlockModel):
        return model.block.evidence.source if model.block.evidence else UNKNOWN_SOURCE
    if isinstance(model, Theory) and any(rule.counts for rule in model.rules_):
        return str(get_directive_value(model.program, "evidence") or TRAINING)
    return TRAINING if isinstance(model, AssociationModel) else UNKNOWN_SOURCE


def sum_class_totals(model: object, evidence: list[ClassCounts]) -> dict[str, float]:
    """Return the rows of each class, given each rule's counts. A scorecard's `start` has all."""
    return _sum_class_counts(evidence[:1] if isinstance(model, ScorecardModel) else evidence)


def _sum_class_counts(evidence: list[ClassCounts]) -> dict[str, float]:
    totals = defaultdict[str, float](float)
    for label, count in (*counts for counts in evidence):
        totals[format_category(label)] += count
    return totals
