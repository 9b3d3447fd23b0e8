"""The measures of a fitted model, overall and by group, which `learn` and `score` print."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from symml.data.dataset import Dataset, Labels, count_rows
from symml.experiments.row_groups import find_row_groups
from symml.learners.evaluation import ModelOutput, find_positive_index
from symml.measures.rare_class import find_rare_class
from symml.measures.registry import REGRESSION_MEASURES, Measure, Predictions
from symml.measures.scores import confusion, error_rates, f_beta, precision_recall
from symml.models.label_validation import (
    describe_foreign_labels,
    resolve_labels,
    validate_class_count,
    validate_labels,
)
from symml.models.labels import align_labels, factorize_labels
from symml.models.protocol import Predictor, is_regressor
from symml.progress import log_note
lazy from symml.experiments.cross_validation import predict_folds
lazy from symml.learners.base.estimator import Estimator

OVERALL_MEASURES = ("accuracy", "balanced_accuracy", "macro_f1", "weighted_f1")
PROBABILITY_MEASURES = ("roc_auc", "log_loss")
TWO_CLASS_MEASURES = ("average_precision", "ks", "brier", "precision_at_10%", "lift_at_10%")
GROUP_MEASURES = ("accuracy", "balanced_accuracy", "macro_f1")
TWO_CLASS_GROUP_MEASURES = ("roc_auc", "accuracy", "precision", "recall", "fpr")

type Scores = dict[str, Any]
"""Measures by name: a number, None if it is undefined, or a list with an item for each class."""


def score_model(
    model: Predictor,
    X: Dataset,
    y: Labels | None = None,
    *,
    by: Labels | None = None,
    measures: Sequence[str] = (),
    positive: object = None,
) -> Scores:
    """Measure a fitted model against labelled data, overall and in each group of rows.

    Parameters
    ----------
    model : fitted estimator or model
        Any model that predicts.
    X : table or first-order examples
        The examples.
    y : array-like, str or None
        The true values, or the name of their column in `X`.
    by : array-like or str, optional
        A group label per row, or a column name. Numbers or dates with over 30 distinct values are
        divided into five ranges.
    measures : sequence of str, default=()
        The names of additional measures, such as "lift_at_5%".
    positive : object, optional
        The positive class. The default is the rarer of two classes.

    Returns
    -------
    dict
        The measures by name, as `symml score --format json` writes them. With `by`, "groups" holds
        a dict for each group.

    Raises
    ------
    ModelError
        If `measures` or `positive` has an unknown name.
    DataError
        If `y` or `by` does not have one value for each row.

    Examples
    --------
    >>> import symml
    >>> model = symml.Classifier.parse("classifier c { r1: if age > 30 then low. otherwise high. }")
    >>> X, y = {"age": [20, 40, 25, 50]}, ["high", "low", "low", "low"]
    >>> scores = symml.score_model(model, X, y, by=["north", "north", "south", "south"])
    >>> [(group["group"], group["accuracy"]) for group in scores["groups"]]
    [('north', 1.0), ('south', 0.5)]
    """
    X, y = resolve_labels(X, y)
    output = ModelOutput.from_model(model, X, with_probabilities=True)
    labels = validate_labels(y, len(output.predictions))
    if message := describe_foreign_labels(model, labels):
        log_note(message)
    scorer = Scorer.from_outputs(labels, [output], is_regressor(model), positive)
    scores = scorer.compute_scores()
    scores |= scorer.compute_measures([name for name in measures if name not in scores])
    if by is not None:
        scores["groups"] = [
            {"group": name} | scorer.select_rows(row_indices).compute_group_scores(measures)
            for name, row_indices in find_row_groups(X, by, len(labels)).items()
        ]
    return scores


def compute_training_scores(model: Predictor, X: Dataset, y: Labels) -> Scores:
    """Return the measures of `model` on its training data, with ranking ones for a rare class."""
    labels, regression = np.asarray(y), is_regressor(model)
    output = ModelOutput.from_model(model, X, has_rare_label(labels, regression))
    return Scorer.from_outputs(labels, [output], regression).compute_scores()


def cross_validate_scores(
    learner: Estimator,
    X: Dataset,
    y: Labels,
    cv: int,
    groups: Labels | None = None,
    times: Labels | None = None,
) -> Scores:
    """Return the measures of `learner` on held-out folds, and their number as "folds"."""
    labels = validate_labels(y, count_rows(X))
    with_probabilities = has_rare_label(labels, learner.regression)
    outputs = predict_folds(learner, X, y, cv, 0, groups, times, with_probabilities)
    scores = Scorer.from_outputs(labels, outputs, learner.regression).compute_scores()
    return scores | {"folds": len(outputs)}


def has_rare_label(labels: np.ndarray, regression: bool) -> bool:
    return not regression and find_rare_class(np.bincount(factorize_labels(labels)[1])) is not None


@dataclass(frozen=True, eq=False)
class Scorer:
    """The predictions of one model, or of one for each fold. A numeric target has no `classes`."""

    folds: Sequence[Predictions]
    classes: Sequence[object] = ()
    positive_index: int | None = None

    @classmethod
    def from_outputs(
        cls,
        labels: np.ndarray,
        outputs: Sequence[ModelOutput],
        regression: bool,
        positive: object = None,
    ) -> Scorer:
        """Encode `outputs`, whose `row_indices` refer to the true `labels`."""
        if regression:
            y_true = labels.astype(float)
            return cls(
                [Predictions(y_true[o.row_indices], o.predictions.astype(float)) for o in outputs]
            )
        classes, y_true = factorize_labels(labels)
        for output in outputs:
            classes = align_labels(output.predictions, classes)[0]
        validate_class_count(classes)
        folds = [output.encode_classes(y_true, classes) for output in outputs]
        return cls(folds, classes.tolist(), find_positive_index(classes, y_true, positive))

    @cached_property
    def pooled(self) -> Predictions:
        return Predictions.concatenate_parts(self.folds)

    def select_rows(self, row_indices: np.ndarray) -> Scorer:
        return Scorer([self.pooled[row_indices]], self.classes, self.positive_index)

    def compute_measures(self, names: Sequence[str]) -> Scores:
        measures = (Measure(name, len(self.classes), self.positive_index) for name in names)
        return {measure.name: _replace_nan(self._compute_measure(measure)) for measure in measures}

    def _compute_measure(self, measure: Measure) -> float:
        """Return the pooled value or, as two models' probabilities differ in scale, a fold mean."""
        if measure.needs_probabilities:
            mean = float(np.mean([measure(fold) for fold in self.folds]))
            if not np.isnan(mean):
                return mean
        return measure(self.pooled)

    def compute_scores(self) -> Scores:
        """Return every standard measure that applies."""
        scores: Scores = {"rows": len(self.pooled.y_true)}
        if not self.classes:
            return scores | self.compute_measures(list(REGRESSION_MEASURES))
        scores |= self.compute_measures(OVERALL_MEASURES) | self._compute_class_scores()
        if self.pooled.probabilities is not None:
            scores |= self.compute_measures(PROBABILITY_MEASURES)
            if len(self.classes) == 2:
                scores |= self.compute_measures(TWO_CLASS_MEASURES)
        if self.positive_index is not None:
            scores["positive"] = self.classes[self.positive_index]
        return scores

    def _compute_class_scores(self) -> Scores:
        matrix = confusion(self.pooled.y_true, self.pooled.y_pred, len(self.classes))
        precision, recall = precision_recall(matrix)
        f1 = f_beta(matrix)
        if np.count_nonzero(matrix.sum(axis=1)) == 1:  # no row could be a false positive
            precision = f1 = np.full(len(matrix), np.nan)
        rates = precision, recall, *error_rates(matrix), f1
        by_class = zip(("precision", "recall", "fpr", "fnr", "f1"), rates, strict=True)
        return {
            "classes": list(self.classes),
            **{name: list(map(_replace_nan, values.tolist())) for name, values in by_class},
            "confusion": matrix.tolist(),
        }

    def compute_group_scores(self, additional_names: Sequence[str]) -> Scores:
        """Return the few measures by which groups are compared, and `additional_names`."""
        y_true, y_pred = self.pooled.y_true, self.pooled.y_pred
        scores: Scores = {"rows": len(y_true)}
        if not self.classes:
            scores |= {"mean": float(y_true.mean()), "predicted_mean": float(y_pred.mean())}
            return scores | self.compute_measures([*REGRESSION_MEASURES, *additional_names])
        if self.positive_index is None:
            return scores | self.compute_measures([*GROUP_MEASURES, *additional_names])
        scores["positive_rate"] = float(np.mean(y_true == self.positive_index))
        scores["flagged_rate"] = float(np.mean(y_pred == self.positive_index))
        scores |= self.compute_measures([*TWO_CLASS_GROUP_MEASURES, *additional_names])
        return scores if scores["flagged_rate"] else scores | {"precision": None}


def _replace_nan(value: float) -> float | None:
    return None if np.isnan(value) else value
