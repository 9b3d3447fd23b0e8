"""Hold-out evaluation: fit a clone of an estimator on training rows, and predict test rows."""

import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from symml.data.dataset import (
    Dataset,
    Labels,
    count_rows,
    is_database_examples,
    is_pandas,
    select_rows,
)
from symml.data.frames import as_table
from symml.data.observations import are_observations
from symml.data.table import Table
from symml.data.targets import Target
from symml.errors import DataError, ModelError
from symml.learners.base.estimator import Estimator
from symml.learners.base.meta_estimator import MetaEstimator, get_final_estimator, is_clusterer
from symml.learners.base.scikit_learn import SklearnEstimator
from symml.learners.base.supervised import BaseClassifier, SupervisedEstimator, find_class_index
from symml.learners.rules import RuleLearner
from symml.logic.schema import DATE
from symml.measures.registry import Measure, Predictions
from symml.measures.splits import find_earlier_rows, held_out_rows, split_by_time
from symml.models.classifier import is_first_order
from symml.models.label_validation import resolve_labels, validate_labels
from symml.models.labels import align_labels, decode_column, factorize_labels
from symml.models.protocol import (
    DelegationAwareMeta,
    HasClasses,
    HasRules,
    Predictor,
    SupportsProba,
    is_regressor,
)
from symml.preparation.duplicate_rows import find_copy_groups
from symml.preparation.row_counters import RowCounter, mark_row_counters

type Trainable = Estimator | SklearnEstimator
"""An estimator of symml or of scikit-learn."""


@runtime_checkable
class HasSize(Protocol, metaclass=DelegationAwareMeta):
    """An estimator that counts the numbers or tests that its model stores."""

    @property
    def size_(self) -> int: ...


@dataclass(frozen=True, eq=False)
class LabelledData:
    """A labelled data set, validated once so that it can be split many times.

    `y` holds the original labels. `y_true` holds their indices into `classes` or, if `classes` is
    None, the numeric targets. `groups` holds the code of each row's user-defined group. No split
    separates a group, or the duplicates of a row. With `times`, each split instead trains on the
    rows that are earlier than its test rows.
    """

    X: Any
    y: Labels
    y_true: np.ndarray
    classes: np.ndarray | None
    groups: np.ndarray | None = None
    weights: np.ndarray | None = None
    times: np.ndarray | None = None

    @classmethod
    def from_dataset(
        cls,
        X: Dataset,
        y: Labels | None = None,
        regression: bool = False,
        groups: Labels | None = None,
        times: Labels | None = None,
    ) -> LabelledData:
        """Validate a data set. `y`, `groups` and `times` hold a value per row, or name a column."""
        X, y = resolve_labels(X, y)
        if not are_observations(X) and not _is_symml_dataset(X):
            X = as_table(X)
        labels = validate_labels(y, count_rows(X))
        if y is None or not (isinstance(y, Target) or is_pandas(y)):
            y = labels
        X, times = extract_times(X, times, groups)
        X, groups = extract_groups(X, groups)
        if not regression:
            classes, codes = factorize_labels(labels)
            return cls(X, y, codes, classes, groups, times=times)
        try:
            return cls(X, y, labels.astype(float), None, groups, times=times)
        except ValueError:
            raise DataError("the labels are text, so they cannot be predicted as numbers") from None

    def __len__(self) -> int:
        return len(self.y_true)

    def __getitem__(self, indices: np.ndarray) -> LabelledData:
        groups = None if self.groups is None else factorize_labels(self.groups[indices])[1]
        X = select_rows(self._X_with_marked_counters, indices)
        y = select_rows(self.y, indices)
        weights = None if self.weights is None else self.weights[indices]
        times = None if self.times is None else self.times[indices]
        return LabelledData(X, y, self.y_true[indices], self.classes, groups, weights, times)

    def select_training_rows(self, test_indices: np.ndarray) -> LabelledData:
        return self[find_training_rows(len(self), test_indices, self.times)]

    @cached_property
    def strata(self) -> np.ndarray:
        """The stratum of each row: its class code, or 0 for a numeric target."""
        return np.zeros(len(self), np.intp) if self.classes is None else self.y_true

    @cached_property
    def _X_with_marked_counters(self) -> Dataset:
        return mark_row_counters(self.X) if isinstance(self.X, Table) else self.X

    @cached_property
    def split_groups(self) -> np.ndarray | None:
        """A code for each row, equal for rows that no split may separate, or None if all may be."""
        return find_split_groups(self.X, self.y_true, self.groups)

    def generate_test_indices(
        self, cv: float | str, repeats: int = 1, seed: int = 0
    ) -> list[np.ndarray]:
        if self.times is not None:
            return split_by_time(self.times, cv)
        return held_out_rows(self.strata, cv, repeats, seed, self.split_groups)

    def build_measure(self, name: str | None = None, positive: object = None) -> Measure:
        """Return the measure `name`. Of two classes, `positive` defaults to the less frequent."""
        if self.classes is None:
            return Measure(name or "rmse")
        positive_index = find_positive_index(self.classes, self.y_true, positive)
        return Measure(name or "accuracy", len(self.classes), positive_index)


def find_positive_index(classes: np.ndarray, y_true: np.ndarray, positive: object) -> int | None:
    """Return the index of `positive` in `classes`. It defaults to the less frequent of two."""
    if positive is None:
        return int(y_true.sum() * 2 <= len(y_true)) if len(classes) == 2 else None
    return find_class_index(classes, positive)


def find_training_rows(
    row_count: int, test_indices: np.ndarray, times: np.ndarray | None
) -> np.ndarray:
    """Return the indices of all rows but `test_indices` or, with `times`, of the earlier rows."""
    if times is None:
        return np.delete(np.arange(row_count), test_indices)
    return find_earlier_rows(times, test_indices)


@dataclass(frozen=True, eq=False)
class ModelOutput:
    """A model's predictions for the rows `row_indices`, and its probabilities of `classes`."""

    row_indices: np.ndarray
    predictions: np.ndarray
    probabilities: np.ndarray | None = None
    classes: np.ndarray | None = None

    @classmethod
    def from_model(cls, model: Predictor, X: Dataset, with_probabilities: bool) -> ModelOutput:
        """Predict every row of `X`, with probabilities if they are requested and available."""
        if not (
            with_probabilities
            and isinstance(model, SupportsProba)  # this lookup evaluates scikit-learn's descriptors
            and isinstance(model, HasClasses)
            and not is_regressor(model)
        ):
            predictions = np.asarray(model.predict(X))
            return cls(np.arange(len(predictions)), predictions)
        probabilities, classes = model.predict_proba(X), np.asarray(model.classes_)
        predicts_argmax = (
            isinstance(model, BaseClassifier)
            and type(model)._predict_codes is BaseClassifier._predict_codes
        )
        predictions = classes[probabilities.argmax(axis=1)] if predicts_argmax else model.predict(X)
        return cls(np.arange(len(predictions)), predictions, probabilities, classes)

    def encode_classes(self, y_true: np.ndarray, classes: np.ndarray) -> Predictions:
        """Return the predictions as indices into `classes`. `y_true` has the codes of all rows."""
        y_pred = align_labels(self.predictions, classes)[1]
        if self.probabilities is None:
            return Predictions(y_true[self.row_indices], y_pred)
        all_classes, columns = align_labels(self.classes, classes)
        probabilities = np.zeros((len(y_pred), len(all_classes)), order="F")  # ranked by column
        probabilities[:, columns] = self.probabilities
        return Predictions(y_true[self.row_indices], y_pred, probabilities[:, : len(classes)])


@dataclass(frozen=True, eq=False)
class TrialResult:
    """A model's predictions on test rows, its size, and the time to fit and predict."""

    predictions: Predictions
    model_size: int
    seconds: float


def run_trial(
    estimator: Trainable, train: LabelledData, test: LabelledData, with_probabilities: bool = False
) -> TrialResult:
    """Fit a clone of `estimator` on `train`, and return its predictions for `test`."""
    start_time = time.perf_counter()
    model = clone_for_resampling(estimator)
    if is_regressor(model) and train.classes is not None:
        raise ModelError("it predicts numbers, and these labels are classes")
    check_task(model, train.classes is None)
    y = np.asarray(train.y) if isinstance(model, SklearnEstimator) else train.y
    fit_with_groups(model, adapt_input(model, train.X), y, train.groups, train.weights)
    predictions = compute_predictions(model, test, with_probabilities)
    seconds = time.perf_counter() - start_time
    return TrialResult(predictions, compute_model_size(model), seconds)


def fit_with_groups[T: Trainable](
    model: T,
    X: Dataset,
    y: Labels | None,
    groups: np.ndarray | None,
    weights: np.ndarray | None = None,
) -> T:
    """Fit and return `model`, passing `groups` only if it splits the rows itself."""
    fit_arguments: dict[str, Any] = {}
    if isinstance(model, Estimator) and model.accepts_groups:
        fit_arguments["groups"] = groups
    if weights is not None:
        fit_arguments["sample_weight"] = weights
    model.fit(X, y, **fit_arguments)
    return model


def run_fold(
    estimator: Trainable,
    data: LabelledData,
    test_indices: np.ndarray,
    with_probabilities: bool = False,
) -> TrialResult:
    """Run the trial that tests on the rows `test_indices`, and trains on all other rows."""
    return run_trial(
        estimator, data.select_training_rows(test_indices), data[test_indices], with_probabilities
    )


def compute_predictions(
    model: Any, test: LabelledData, with_probabilities: bool = False
) -> Predictions:
    """Return the predictions of a fitted `model`, with classes as indices into `test.classes`."""
    output = ModelOutput.from_model(model, adapt_input(model, test.X), with_probabilities)
    if test.classes is None:
        return Predictions(test.y_true, output.predictions.astype(float))
    return output.encode_classes(test.y_true, test.classes)


def clone_for_resampling[T: Trainable](estimator: T) -> T:
    """Return an unfitted clone of a symml or scikit-learn estimator, to fit on a subsample.

    A class may have a single row in a subsample, so the clone does not reject such integer labels
    as a probable numeric target.
    """
    if isinstance(estimator, SklearnEstimator):
        return estimator.__sklearn_clone__()
    return allow_integer_classes(estimator.clone())


def allow_integer_classes[T](estimator: T) -> T:
    """Return `estimator`, set to accept integer labels that resemble a numeric target."""
    if isinstance(final_estimator := get_final_estimator(estimator), RuleLearner):
        final_estimator._accepts_any_classes = True
    return estimator


def check_is_predictor(estimator: object, name: str) -> None:
    """Raise ModelError, naming `name`, unless `estimator` predicts labels."""
    if is_clusterer(estimator):
        raise ModelError(f"{name} finds clusters, and does not predict", fix="use `symml cluster`")
    if not isinstance(estimator, Predictor):
        raise ModelError(f"{name} does not predict", fix="end it with a learner, such as tree")


def is_regression_estimator(estimator: object) -> bool:
    """Return whether `estimator` is a regressor. Raise ModelError if it is not an estimator."""
    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        raise ModelError(
            f"{estimator!r} is not a learner",
            fix='pass a SPEC or an instance, such as "tree" or KNN()',
        )
    if isinstance(estimator, SklearnEstimator):
        return estimator.__sklearn_tags__().estimator_type == "regressor"
    return is_regressor(estimator)


def check_task(estimator: object, regression: bool, name: str | None = None) -> None:
    """Raise ModelError if `regression` is true and `estimator` is a classifier.

    The classifier would make a class of each distinct value of the target.
    """
    is_classifier = (
        isinstance(estimator, SupervisedEstimator | MetaEstimator) and not estimator.regression
    )
    if regression and is_classifier and not is_clusterer(estimator):
        message = f"{name or repr(estimator)} predicts classes, and the target is a number"
        hint = "use a regressor, such as tree, or pass --classify to treat the values as classes"
        raise ModelError(message, fix=hint)


def find_split_groups(
    X: Dataset, y: np.ndarray, groups: np.ndarray | None = None
) -> np.ndarray | None:
    """Return group codes that join both `groups` and duplicate rows, or None if neither exist."""
    table = convert_if_tabular(X)
    duplicate_groups = None if table is None else find_copy_groups(table, y)
    if groups is None or duplicate_groups is None:
        return duplicate_groups if groups is None else groups
    # Each row is an edge between its two groups, so the merged groups are connected components.
    node_count = int(groups.max() + duplicate_groups.max()) + 2
    adjacency = coo_array(
        (np.ones(len(y)), (groups, groups.max() + 1 + duplicate_groups)), (node_count, node_count)
    )
    return connected_components(adjacency, directed=False)[1][groups]


def convert_if_tabular(X: Dataset) -> Table | None:
    """Return X as a table, or None for first-order data, ragged sequences or a sparse matrix."""
    try:
        return None if is_first_order(X) else as_table(X)
    except DataError:
        return None


def is_interpretable(estimator: object) -> bool:
    """Return whether the model of `estimator` is a set of rules."""
    estimator = get_final_estimator(estimator)
    return isinstance(estimator, RuleLearner) or hasattr(type(estimator), "rules_")


def compute_model_size(model: object) -> int:
    """Return the number of conditions in a rule model, or of stored values in any other model."""
    if isinstance(model, HasSize):
        return int(model.size_)
    if is_interpretable(model) and isinstance(model, HasRules):
        return sum(len(rule.conditions) for rule in model.rules_)
    return _count_stored_values(model.inner_ if isinstance(model, MetaEstimator) else model)


def _count_stored_values(value: object, max_depth: int = 5) -> int:
    """Return the total size of the arrays within `max_depth` references of `value`."""
    if isinstance(value, np.ndarray) or not max_depth:
        return int(getattr(value, "size", 0))
    children = getattr(value, "__dict__", value)
    children = children.values() if isinstance(children, dict) else children
    if isinstance(children, str) or not isinstance(children, Collection):
        return 0
    return sum(_count_stored_values(child, max_depth - 1) for child in children)


def adapt_input[T](model: object, X: T) -> T | np.ndarray:
    """Return `X` unchanged or, for a scikit-learn model, as an array with row counters set to 0."""
    if not (isinstance(model, SklearnEstimator) and isinstance(X, Table)):
        return X
    is_counter = [isinstance(attribute, RowCounter) for attribute in X.attributes]
    return np.where(is_counter, 0.0, X.values) if any(is_counter) else X.values


def _is_symml_dataset(X: Dataset) -> bool:
    """Return whether `X` is one of symml's own data types, such as `Examples`."""
    return type(X).__module__.startswith("symml.")


def extract_groups(X: Dataset, groups: Labels | None) -> tuple[Any, np.ndarray | None]:
    """Return X and each row's group code. If `groups` names a column, X is returned without it."""
    if groups is None and is_database_examples(X) and not X.has_several_cutoffs:
        entities, groups = np.unique(X.rows, return_inverse=True)
        return X, groups if len(entities) < len(X) else None
    if groups is None:
        return X, None
    if isinstance(groups, str):
        table = as_table(X)
        X, groups = table.drop([groups]), table.values[:, table.get_column_index(groups)]
    try:
        return X, factorize_labels(validate_labels(groups, count_rows(X)))[1]
    except DataError:
        raise DataError("every row needs a group", fix="fill in or drop those without") from None


def extract_times(
    X: Dataset, times: Labels | None, groups: Labels | None = None
) -> tuple[Any, np.ndarray | None]:
    """Return X and each row's time as a number. A column that `times` names is dropped from X.

    A database's examples default to their cutoffs. Raises DataError if there are `groups` too.
    """
    if times is None and groups is None and is_database_examples(X) and X.has_several_cutoffs:
        return X, X.cutoffs
    if times is None:
        return X, None
    if groups is not None:
        raise DataError("rows cannot be split both by time and by group", fix="leave one out")
    if isinstance(times, str):
        table = as_table(X)
        X, column = table.drop([times]), table.select_columns([table.get_column_index(times)])
    else:
        column = as_table({"times": times})
    if len(column) != count_rows(X):
        raise DataError(f"there are {count_rows(X)} rows, but {len(column)} times")
    return X, _convert_times(column)


def _convert_times(column: Table) -> np.ndarray:
    """Return the values of `column`, or raise DataError unless each is a date or a number."""
    [attribute] = column.attributes
    if not attribute.is_ordered:  # in a frame, dates that are stored as text are categories
        schema = [replace(attribute, kind=DATE, categories=(), level_count=0)]
        try:
            column = as_table({attribute.column: decode_column(column, 0)}, schema)
        except DataError:
            cause = f"cannot split by time, as {attribute.column} has categories"
            raise DataError(cause, fix="name a column of dates or numbers") from None
    values = column.values[:, 0]
    if missing_count := int(np.isnan(values).sum()):
        cause = f"cannot split by time, as {attribute.column} is missing in {missing_count:,} rows"
        raise DataError(cause, fix="fill in or drop those rows")
    return values
