"""Resolution of an experiment's learners, including the defaults and the baseline."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from symml.data.dataset import Dataset, Labels, count_rows
from symml.data.frames import as_table
from symml.data.observations import are_observations
from symml.data.table import Table
from symml.learners.base.estimator import Estimator
from symml.learners.evaluation import (
    LabelledData,
    Trainable,
    check_is_predictor,
    clone_for_resampling,
    is_regression_estimator,
)
from symml.learners.specs import from_spec
from symml.logic.syntax.literals import format_symbol
from symml.measures.rare_class import find_rare_class
from symml.models.classifier import is_first_order
from symml.models.label_validation import resolve_labels
from symml.preparation.feature_scores import is_continuous_target
from symml.preparation.vocabulary import is_text
from symml.progress import log_note

MINORITY_FRACTION_THRESHOLD = 0.1
MAX_ROWS_BY_LEARNER = {"svm": 5_000, "knn": 50_000}  # their time is quadratic in the row count
CALIBRATED_LEARNERS = ("scorecard", "logistic")  # class weights would bias their probabilities

type EstimatorOrSpec = Trainable | str
"""An estimator, or the SPEC of one."""

type EstimatorSelection = (
    EstimatorOrSpec | Sequence[EstimatorOrSpec] | Mapping[str, EstimatorOrSpec] | None
)
"""One estimator, several, several by name, or None for a default set that suits the data."""


class BaselineEstimator(Estimator):
    """Predicts the majority class, or the mean, of all of `data`. `fit` does nothing.

    Holding out a row makes its class rarer, so a per-fold majority would score below chance:
    its leave-one-out accuracy on two balanced classes is 0.
    """

    size_ = 0

    def __init__(self, data: LabelledData) -> None:
        if data.classes is None:
            self.constant_prediction = np.array([data.y_true.mean()])
        else:
            self.classes_ = data.classes
            self.class_probabilities = np.bincount(data.y_true) / len(data)
            self.constant_prediction = data.classes[[self.class_probabilities.argmax()]]

    def get_params(self, deep: bool = True) -> dict[str, object]:
        return {}

    def clone(self) -> Self:
        return self

    def fit(self, X: Dataset, y: Labels | None = None) -> Self:
        return self

    def predict(self, X: Dataset) -> np.ndarray:
        return self.constant_prediction.repeat(count_rows(X))

    def predict_proba(self, X: Dataset) -> np.ndarray:
        return np.tile(self.class_probabilities, (count_rows(X), 1))


def resolve_learners(
    learners: EstimatorSelection,
    X: Dataset,
    y: Labels | None,
    regression: bool | None = None,
    groups: Labels | None = None,
    times: Labels | None = None,
) -> tuple[LabelledData, dict[str, Trainable]]:
    """Return the labelled data, and a clone of each learner by name.

    If `regression` is None, it is inferred from the estimator objects or, if there are only
    SPECs, from `y`.
    """
    X, y = resolve_labels(X, y)
    learners_by_name = _index_learners_by_name(learners)
    regressor_flags = {
        is_regression_estimator(learner)
        for learner in learners_by_name.values()
        if not isinstance(learner, str)
    }
    if regression is None:
        regression = (
            any(regressor_flags) if regressor_flags else is_continuous_target(np.asarray(y))
        )
    data = LabelledData.from_dataset(X, y, regression, groups, times)
    learners_by_name = learners_by_name or _index_learners_by_name(select_default_specs(data))
    estimators = {
        name: from_spec(learner_or_spec, regression)
        if isinstance(learner_or_spec, str)
        else learner_or_spec
        for name, learner_or_spec in learners_by_name.items()
    }
    for name, learner in estimators.items():
        check_is_predictor(learner, name)
    return data, {name: clone_for_resampling(learner) for name, learner in estimators.items()}


def select_default_specs(data: LabelledData) -> list[str]:
    """Return the SPECs of the interpretable and the most accurate learners that suit `data`."""
    if is_relational(data.X):
        return ["tree", "forest"] if data.classes is None else ["relational", "tree", "forest"]
    table = as_table(data.X)
    text_attributes = [
        attribute
        for attribute, values in zip(table.attributes, table.values.T, strict=True)
        if is_text(attribute, values)
    ]
    if data.classes is None:
        names = ["scorecard", "tree", "linear", "knn", "forest"]
    else:
        names = ["rules", "tree", "logistic", "naive_bayes", "knn", "svm", "forest"]
        if len(data.classes) == 2:
            names.insert(0, "scorecard")
        if text_attributes:
            names.remove("knn")
    names = [name for name in names if len(data) <= MAX_ROWS_BY_LEARNER.get(name, np.inf)]
    specs = [
        _add_balanced_class_weight(name) if _needs_weights(name, data) else name for name in names
    ]
    if text_attributes:
        columns = ", ".join(format_symbol(attribute.name) for attribute in text_attributes)
        return [f"pipeline(words({columns}), {spec})" for spec in specs]
    return specs


def is_relational(X: Dataset) -> bool:
    return is_first_order(X) if are_observations(X) else not isinstance(X, Table)


def choose_default_measure(data: LabelledData) -> str | None:
    """Return the measure that replaces accuracy if a constant prediction would score well."""
    if has_rare_class(data):
        log_note("one of the two classes has under 20% of the rows, so the measure is roc_auc")
        return "roc_auc"
    if is_imbalanced(data):
        log_note("one class holds over 90% of the rows, so the measure is balanced_accuracy")
        return "balanced_accuracy"
    return None


def has_rare_class(data: LabelledData) -> bool:
    return find_rare_class(np.bincount(data.strata)) is not None


def is_imbalanced(data: LabelledData) -> bool:
    """Return whether the minority classes total less than `MINORITY_FRACTION_THRESHOLD`."""
    return 0 < 1 - int(np.bincount(data.strata).max()) / len(data) < MINORITY_FRACTION_THRESHOLD


def _needs_weights(name: str, data: LabelledData) -> bool:
    return name not in CALIBRATED_LEARNERS if has_rare_class(data) else is_imbalanced(data)


def _add_balanced_class_weight(name: str) -> str:
    accepts_class_weight = "class_weight" in from_spec(name).get_params()
    return f"{name}(class_weight=balanced)" if accepts_class_weight else name


def _index_learners_by_name(learners: EstimatorSelection) -> dict[str, EstimatorOrSpec]:
    if isinstance(learners, Mapping):
        return dict(learners)
    if learners is None:
        return {}
    if isinstance(learners, str) or not isinstance(learners, Sequence):
        learners = [learners]
    names = (learner if isinstance(learner, str) else repr(learner) for learner in learners)
    learners_by_name: dict[str, EstimatorOrSpec] = {}
    for position, (name, learner) in enumerate(zip(names, learners, strict=True), 1):
        name = " ".join(name.split())
        learners_by_name[f"{name} #{position}" if name in learners_by_name else name] = learner
    return learners_by_name
