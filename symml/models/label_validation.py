"""Validation of labels and sample weights, and the default score of a model."""

import warnings

import numpy as np

from symml.data.dataset import is_database_examples, is_examples
from symml.data.frames import as_table
from symml.data.observations import are_observations, extract_labels
from symml.data.targets import split_target
from symml.errors import DataError, LimitError
from symml.logic.schema import format_category
from symml.measures.scores import accuracy, r_squared
from symml.models.labels import align_labels
from symml.models.protocol import HasClasses, Predictor, is_regressor
lazy from symml.data.dataset import Dataset, Labels, SampleWeight

MAX_CLASS_COUNT = 4096
MAX_TARGET_MAGNITUDE = 1e150  # its square is still a float


class DataConversionWarning(UserWarning):
    """The labels were a column vector, and were flattened."""


def resolve_labels(X: Dataset, y: Labels | None) -> tuple[Dataset, Labels | None]:
    """Return the inputs and labels. `y` may name a column of `X`, or be None if `X` has labels."""
    if isinstance(y, str):
        return split_target(as_table(X), y)
    if (
        y is None
        and are_observations(X)
        and any(observation.label is not None for observation in X)
    ):
        return X, extract_labels(X)
    return X, X.target if y is None and (is_examples(X) or is_database_examples(X)) else y


def validate_labels(y: Labels | None, row_count: int) -> np.ndarray:
    """Return `y` as an array of shape (row_count,), or raise DataError if a label is missing."""
    if y is None:
        raise DataError("learning requires y to be passed, but the target y is None")
    labels = np.asarray(y)
    if isinstance(y, list | tuple) and labels.dtype.kind == "U" and set(map(type, y)) != {str}:
        labels = np.array(y, object)  # otherwise numpy would convert NaN to a string
    if labels.ndim == 2 and labels.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected"
        warnings.warn(message, DataConversionWarning, stacklevel=3)
        labels = labels[:, 0]
    if labels.shape != (row_count,):
        raise DataError(f"there are {row_count} rows, but the labels have shape {labels.shape}")
    if labels.dtype.kind == "c":
        raise DataError("Complex data not supported")
    distinct = set(labels.tolist()) if labels.dtype == object else ()
    has_missing = any(
        label is None or (label != label) is not False
        for label in distinct
        if not np.isscalar(label)
    )
    has_missing = has_missing or any(
        isinstance(label, float) and not np.isfinite(label) for label in distinct
    )
    if has_missing or (labels.dtype.kind in "fmM" and not np.isfinite(labels).all()):
        raise DataError("some labels are missing (NaN) or infinite", fix="drop those rows")
    if labels.dtype.kind == "M":
        return labels.astype("datetime64[us]")  # `tolist` converts finer units to integers
    if distinct and all(type(label) is bool for label in distinct):
        return labels.astype(bool)
    return labels


def validate_class_count(classes: np.ndarray) -> None:
    """Raise LimitError if there are more than `MAX_CLASS_COUNT` `classes`."""
    if len(classes) > MAX_CLASS_COUNT:
        cause = f"the target has {len(classes):,} classes, and the limit is {MAX_CLASS_COUNT:,}"
        raise LimitError(cause, fix="if it is an id or a date, choose another target")


def to_numeric_targets(labels: np.ndarray) -> np.ndarray:
    """Convert validated `labels` to float64 regression targets, or raise DataError."""
    try:
        targets = (labels.astype(object) if labels.dtype.kind == "M" else labels).astype(np.float64)
    except (ValueError, TypeError) as error:
        cause = "this model predicts numbers, but the labels are text or dates"
        raise DataError(cause, fix="choose a numeric target, or a classifier") from error
    if (np.abs(targets) > MAX_TARGET_MAGNITUDE).any():
        raise DataError(
            f"a label is larger than {MAX_TARGET_MAGNITUDE:g}", fix="rescale the target"
        )
    return targets


def validate_weights(sample_weight: SampleWeight | None, row_count: int) -> np.ndarray:
    """Return `sample_weight` as floats, scaled so that the mean positive weight is at least 1."""
    if sample_weight is None:
        return np.ones(row_count)
    try:
        weights = np.array(sample_weight, dtype=np.float64)
    except (ValueError, TypeError) as error:
        raise DataError("weights must be numbers", fix="give one for each row") from error
    if weights.shape != (row_count,):
        raise DataError(f"there are {row_count} rows, but the weights have shape {weights.shape}")
    if not np.isfinite(weights).all() or (weights < 0).any() or not weights.any():
        raise DataError("weights must be finite and not negative, and not all be zero")
    return weights / min(1.0, weights[weights > 0].mean())


def compute_default_score(
    model: Predictor, X: Dataset, y: Labels | None, sample_weight: SampleWeight | None
) -> float:
    """Return the accuracy of `model` on `X` and `y`, or R² for a numeric target."""
    X, y = resolve_labels(X, y)
    y_pred = model.predict(X)
    labels, weights = validate_labels(y, len(y_pred)), validate_weights(sample_weight, len(y_pred))
    if is_regressor(model):
        return r_squared(to_numeric_targets(labels), y_pred, weights)
    assert isinstance(model, HasClasses)
    classes, y_true = align_labels(labels, model.classes_)
    return accuracy(y_true, align_labels(y_pred, classes)[1], weights)


def describe_foreign_labels(model: object, labels: np.ndarray) -> str | None:
    """Return a message if `labels`, which are not missing, share no class with `model`."""
    if not len(labels) or is_regressor(model) or not isinstance(model, HasClasses):
        return None
    classes = list(map(format_category, model.classes_.tolist()))
    values = dict.fromkeys(map(format_category, dict.fromkeys(labels.tolist())))
    if not classes or not values.keys().isdisjoint(classes):
        return None
    return (
        f"no true value is a class of the model: the data has {next(iter(values))}, "
        f"and the model predicts {classes[0]}, for example"
    )
