"""Base classes of classifiers and regressors: `fit` validates the input and calls `_fit`."""

from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any, Self

import numpy as np
lazy from sklearn.utils import ClassifierTags, RegressorTags, Tags

from symml.data.dataset import Dataset, Labels, SampleWeight
from symml.data.table import Table
from symml.data.targets import Target
from symml.errors import DataError, ModelError, suggest_name
from symml.learners.base.estimator import Estimator
from symml.logic.schema import (
    BOOLEAN,
    CATEGORY,
    NUMBER,
    Attribute,
    format_category,
    make_attribute_names,
)
from symml.models.decisions import Decisions
from symml.models.label_validation import (
    compute_default_score,
    resolve_labels,
    to_numeric_targets,
    validate_class_count,
    validate_labels,
    validate_weights,
)
from symml.models.labels import align_labels, factorize_labels
from symml.progress import log_note

MIN_IDENTIFIER_CLASS_COUNT = 20  # a target with fewer classes is never reported as an identifier
MAX_LISTED_CLASSES = 20  # in an error message

type ClassWeight = str | Mapping[Any, float] | None
"""`"balanced"`, or a factor for each class label."""


class SupervisedEstimator(Estimator):
    """Base class of the estimators that predict a target column.

    Attributes
    ----------
    target_ : Attribute
        The name, type and unit of the target.
    """

    target_: Attribute
    class_weight: ClassWeight = None
    unseen_classes_: tuple[object, ...] = ()  # in the full data, but not in the training fold

    def fit(
        self, X: Dataset, y: Labels | None = None, sample_weight: SampleWeight | None = None
    ) -> Self:
        """Fit the model to labelled rows or observations.

        Parameters
        ----------
        X : Dataset
            The training data: a table, a data frame, an array, a list of rows, a dict of columns or
            first-order observations.
        y : array-like of shape (row_count,) or str, default=None
            The labels, or the name of the column of `X` that holds them. May be None if `X` holds
            labelled observations.
        sample_weight : array-like of shape (row_count,), default=None
            A row of weight `w` counts as `w` rows. Weights with a mean below 1 are scaled to a mean
            of 1.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        DataError
            If the labels or weights are invalid, or their length differs from that of `X`.
        ModelError
            If a parameter is invalid.
        """
        X, y = resolve_labels(X, y)
        table = self._fit_schema(X, y)
        try:
            labels = validate_labels(y, len(table))
            weights = validate_weights(sample_weight, len(table))
            self.target_ = self._build_target_attribute(y, labels)
            if isinstance(self.class_weight, Mapping) and isinstance(y, Target):
                self.unseen_classes_ = y.find_absent_classes()
            self._fit(table, self._encode_labels(labels), weights)
        except BaseException:
            self._reset()
            raise
        return self

    def _fit(self, table: Table, y: np.ndarray, weights: np.ndarray) -> None:
        """Fit the model to `y`, which holds class codes or numeric targets. `weights` may be 0."""
        raise NotImplementedError

    def _encode_labels(self, labels: np.ndarray) -> np.ndarray:
        """Validate `labels`, and return the class codes or floats that `_fit` takes."""
        raise NotImplementedError

    def predict(self, X: Dataset) -> np.ndarray:
        raise NotImplementedError

    def decide(self, X: Dataset) -> Decisions:
        raise NotImplementedError

    def score(
        self, X: Dataset, y: Labels | None = None, sample_weight: SampleWeight | None = None
    ) -> float:
        """Return the accuracy of a classifier, or the R² of a regressor.

        Parameters
        ----------
        X : Dataset
            Rows with the training columns, which are matched by name if they have names.
        y : array-like of shape (row_count,) or str, default=None
            The labels, or the name of the column of `X` that holds them. May be None if `X` holds
            labelled observations.
        sample_weight : array-like of shape (row_count,), default=None
            The non-negative weight of each row. If None, every weight is 1.

        Returns
        -------
        float
            The score, which is at most 1.
        """
        return compute_default_score(self, X, y, sample_weight)

    def _build_target_attribute(self, y: Labels | None, labels: np.ndarray) -> Attribute:
        header = getattr(y, "name", None)
        header = header if isinstance(header, str) and header else "class"
        [name] = make_attribute_names(
            [header], reserved_names=[attribute.name for attribute in self.schema_]
        )
        attribute_type = BOOLEAN if labels.dtype == bool else CATEGORY
        if self.regression:
            attribute_type = NUMBER
        unit = y.attribute.unit if self.regression and isinstance(y, Target) else ""
        return Attribute(name, attribute_type, label="" if name == header else header, unit=unit)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if self.regression:
            tags.estimator_type = "regressor"
            tags.regressor_tags = RegressorTags()
        else:
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags()
        return tags


class BaseClassifier(SupervisedEstimator):
    """Base class of classifiers. A subclass implements `_fit` and `_proba`.

    Attributes
    ----------
    classes_ : ndarray of shape (class_count,)
        The class labels, in the order of the columns of `predict_proba`.
    """

    classes_: np.ndarray

    def _proba(self, table: Table) -> np.ndarray:
        """Return the probabilities, of shape (row_count, class_count), in `classes_` order."""
        raise NotImplementedError

    def _predict_codes(self, table: Table) -> np.ndarray:
        """Return each row's predicted index into `classes_`. Ties go to the lowest index."""
        return self._proba(table).argmax(axis=1)

    def predict(self, X: Dataset) -> np.ndarray:
        """Predict the class of each row.

        Parameters
        ----------
        X : Dataset
            Rows with the training columns, which are matched by name if they have names.

        Returns
        -------
        ndarray of shape (row_count,)
            The predicted labels, from `classes_`.
        """
        codes = self._predict_codes(self._validate_input(X))
        return self.classes_[codes]

    def predict_proba(self, X: Dataset) -> np.ndarray:
        """Estimate the class probabilities of each row.

        Parameters
        ----------
        X : Dataset
            Rows with the training columns, which are matched by name if they have names.

        Returns
        -------
        ndarray of shape (row_count, class_count)
            The probabilities, in the order of `classes_`.
        """
        return self._proba(self._validate_input(X))

    def decide(self, X: Dataset) -> Decisions:
        """Predict the class of each row, with its probability as the confidence.

        Parameters
        ----------
        X : Dataset
            Rows with the training columns, which are matched by name if they have names.

        Returns
        -------
        Decisions
            The prediction and the confidence for each row.
        """
        probabilities = self.predict_proba(X)
        return Decisions.from_probabilities(self.classes_, probabilities)

    def _encode_labels(self, labels: np.ndarray) -> np.ndarray:
        self.classes_, codes = factorize_labels(labels)
        if self.classes_.dtype.kind == "f" and (self.classes_ % 1).any():
            hint = "for a numeric target use `--with tree`, or a regressor: DecisionTreeRegressor"
            raise DataError("Unknown label type: the labels are continuous, not classes", fix=hint)
        validate_class_count(self.classes_)
        if len(self.classes_) > max(MIN_IDENTIFIER_CLASS_COUNT, len(labels) / 2):
            log_note("the target has a class for every row or two, as an id or a date would")
        return codes

    def _apply_class_weight(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return `weights` multiplied by `class_weight`, and rescaled to their original sum."""
        if self.class_weight is None:
            return weights
        class_totals = np.bincount(y, weights, len(self.classes_))
        if isinstance(self.class_weight, Mapping):
            factors = compute_class_factors(self.class_weight, self.classes_, self.unseen_classes_)
        else:
            self._validate_choice_parameter("class_weight", ["balanced", "a weight for each class"])
            factors = np.divide(
                1, class_totals, out=np.zeros_like(class_totals), where=class_totals > 0
            )
        if not factors @ class_totals > 0:
            raise ModelError("class_weight must be non-negative, and not all zero")
        return weights * (factors * (class_totals.sum() / (factors @ class_totals)))[y]


class BaseRegressor(SupervisedEstimator):
    """Base class of regressors. A subclass implements `_fit` and `_predict`."""

    regression = True

    def _predict(self, table: Table) -> np.ndarray:
        raise NotImplementedError

    def predict(self, X: Dataset) -> np.ndarray:
        """Predict the numeric target of each row.

        Parameters
        ----------
        X : Dataset
            Rows with the training columns, which are matched by name if they have names.

        Returns
        -------
        ndarray of shape (row_count,)
            The predicted values.
        """
        return self._predict(self._validate_input(X))

    def decide(self, X: Dataset) -> Decisions:
        """Predict the numeric target of each row, in the result type that all models share.

        Parameters
        ----------
        X : Dataset
            Rows with the training columns, which are matched by name if they have names.

        Returns
        -------
        Decisions
            The predictions, without rules or confidences.
        """
        return Decisions.from_predictions(self.predict(X))

    def _encode_labels(self, labels: np.ndarray) -> np.ndarray:
        return to_numeric_targets(labels)


def are_valid_codes(codes: np.ndarray, length: int, code_count: int) -> bool:
    """Return whether `codes` is an integer array of shape (`length`,) in [0, `code_count`)."""
    has_valid_layout = codes.shape == (length,) and codes.dtype.kind in "iu"
    return has_valid_layout and bool(((codes >= 0) & (codes < code_count)).all())


def find_class_index(classes: np.ndarray, label: object) -> int:
    """Return the index of `label` in `classes`, or raise ModelError if it is not there."""
    index = int(align_labels(np.array([label]), classes)[1][0])
    if index == len(classes):
        class_names = list(map(format_category, classes.tolist()))
        hint = (
            suggest_name(str(label), class_names)
            or f"choose from {', '.join(class_names[:MAX_LISTED_CLASSES])}"
        )
        raise ModelError(f"there is no class {label}", fix=hint)
    return index


def compute_class_factors[Label](
    class_weight: Mapping[Label, float],
    classes: np.ndarray,
    unseen_classes: Collection[object] = (),
    parameter_name: str = "class_weight",
) -> np.ndarray:
    """Return the factor in `class_weight` for each of `classes`, or 1 if it has none.

    A label in `unseen_classes` is accepted and ignored. Any other unknown label raises ModelError.
    """
    all_classes = [*classes.tolist(), *unseen_classes]
    factors = np.ones(len(all_classes))
    for label, factor in class_weight.items():
        [index] = align_labels(np.array([label], object), np.array(all_classes, object))[1]
        if index == len(all_classes):
            class_names = list(map(format_category, all_classes))
            hint = (
                suggest_name(str(label), class_names)
                or f"the classes are {', '.join(class_names[:MAX_LISTED_CLASSES])}"
            )
            raise ModelError(f"{parameter_name} names {label}, which is not a class", fix=hint)
        if not (isinstance(factor, Real) and 0 <= float(factor) < np.inf):
            raise ModelError(
                f"{parameter_name} of class {label} must be a number in [0, inf), got {factor!r}"
            )
        factors[index] = factor
    return factors[: len(classes)]
