"""Prequential evaluation: predict each example of a stream, and then learn from it."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from symml.data.dataset import Dataset, Labels
from symml.data.frames import as_table
from symml.data.relational.examples import Examples
from symml.data.table import Table
from symml.errors import DataError, ModelError
from symml.experiments.learner_selection import EstimatorOrSpec
from symml.learners.base.incremental import supports_partial_fit
from symml.learners.base.scikit_learn import SklearnEstimator
from symml.learners.evaluation import (
    Trainable,
    adapt_input,
    check_is_predictor,
    check_task,
    clone_for_resampling,
    is_regression_estimator,
)
from symml.learners.specs import from_spec
from symml.logic.program import Observation
from symml.models.classifier import is_first_order
from symml.models.label_validation import resolve_labels, validate_labels
from symml.models.labels import align_labels
from symml.preparation.feature_scores import is_continuous_target
from symml.progress import report_progress, suppress_notes_and_progress

MAX_CURVE_POINTS = 200

type StreamRows = Table | Examples | list[Observation]


@dataclass(eq=False)
class PrequentialResult:
    """The result of `prequential`. The first `step` rows are used only for training.

    Attributes
    ----------
    model : estimator
        The learner after its last update.
    recent_losses : deque of float
        The 0/1 or squared losses of the last `window` tested rows.
    tested_count : int
        The number of rows tested.
    total_loss : float
        The sum of their losses.
    fit_count : int
        The number of calls to `fit` or `partial_fit`.
    curve : list of tuple
        Points `(tested_count, score, recent_score)`, downsampled so that memory stays constant.
    curve_spacing : int
        The minimum number of rows between points.
    """

    model: Any
    recent_losses: deque[float]
    tested_count: int = 0
    total_loss: float = 0.0
    fit_count: int = 0
    curve: list[tuple[int, float, float]] = field(default_factory=list)
    curve_spacing: int = 1

    @property
    def measure(self) -> str:
        return "rmse" if is_regression_estimator(self.model) else "accuracy"

    @property
    def score(self) -> float:
        """The accuracy, or the RMSE, over all tested rows."""
        return self._convert_loss_to_score(self.total_loss / self.tested_count)

    @property
    def recent_score(self) -> float:
        """The accuracy, or the RMSE, over the last `window` tested rows."""
        return self._convert_loss_to_score(sum(self.recent_losses) / len(self.recent_losses))

    def _convert_loss_to_score(self, loss: float) -> float:
        return loss**0.5 if is_regression_estimator(self.model) else 1 - loss

    def record_losses(self, losses: np.ndarray) -> None:
        self.tested_count += len(losses)
        self.total_loss += float(losses.sum())
        self.recent_losses.extend(losses.tolist())
        if not self.curve or self.tested_count >= self.curve[-1][0] + self.curve_spacing:
            self.curve.append((self.tested_count, self.score, self.recent_score))
        if len(self.curve) > MAX_CURVE_POINTS:
            self.curve = self.curve[::2]
            self.curve_spacing = 2 * self.tested_count // MAX_CURVE_POINTS


def prequential(
    learner: EstimatorOrSpec,
    stream: Any,
    y: Labels | None = None,
    *,
    step: int = 1,
    window: int = 1000,
    on_mistake: bool = False,
) -> PrequentialResult:
    """Evaluate a learner on a stream by testing on each step of rows and then training on it.

    A learner with `partial_fit` is updated. Any other is refitted on the last `window` rows.

    Parameters
    ----------
    learner : estimator or str
        An estimator, which is cloned, or a SPEC string.
    stream : table, first-order examples, or iterable of (X, y)
        The examples in order, or batches of them with their labels.
    y : array-like or str, optional
        The target values, or the name of the target column. None if `stream` yields batches.
    step : int, default=1
        The number of rows tested between updates.
    window : int, default=1000
        The number of most recent rows used for refitting and for `recent_score`.
    on_mistake : bool, default=False
        Whether to refit only after a step with a prediction error.

    Returns
    -------
    PrequentialResult

    Raises
    ------
    ModelError
        If `step` or `window` is below 1, or `learner` cannot predict this target.
    DataError
        If there are no labels, or the stream has no more than `step` rows.

    Examples
    --------
    >>> X, y = {"width": [1, 2, 8, 9] * 10}, ["small", "small", "large", "large"] * 10
    >>> result = prequential("naive_bayes", X, y, step=8)
    >>> result.tested_count, result.score
    (32, 1.0)
    """
    if step < 1 or window < 1:
        raise ModelError(f"step and window must be at least 1, got step={step}, window={window}")
    stream, y = resolve_labels(stream, y)
    if y is None and (hasattr(stream, "shape") or isinstance(stream, dict)):
        raise DataError("these rows have no labels", fix="give y, or an iterable of (X, y) pairs")
    if isinstance(learner, str):
        learner = from_spec(learner, is_continuous_target(np.asarray(y)))
        check_task(learner, is_continuous_target(np.asarray(y)))
    check_is_predictor(learner, repr(learner))
    result = PrequentialResult(clone_for_resampling(learner), deque(maxlen=window))
    is_incremental, options = _plan_updates(learner, y)
    batches = stream if y is None else [(stream, y)]
    for rows, labels, step_start in _iter_windows(batches, step, window):
        X = adapt_input(learner, rows)
        step_data = X[step_start:], labels[step_start:]
        with suppress_notes_and_progress():
            losses = _compute_losses(result.model, *step_data) if result.fit_count else None
            if losses is not None:
                result.record_losses(losses)
            if is_incremental:
                result.model.partial_fit(*step_data, **options)
            elif losses is None or losses.any() or not on_mistake:
                result.model.fit(X[-window:], labels[-window:])
            else:
                continue
        result.fit_count += 1
        report_progress("streaming", result.tested_count, None)
    report_progress("streaming", 1, 1)
    if not result.tested_count:
        raise DataError(f"the stream ended within its first {step} rows, so nothing was tested")
    return result


def _plan_updates(learner: Trainable, y: Labels | None) -> tuple[bool, dict[str, np.ndarray]]:
    """Return whether to call `partial_fit`, and its keyword arguments.

    scikit-learn's classifiers must be told every class in advance. On batches, whose classes are
    not known in advance, they are refitted.
    """
    is_incremental = supports_partial_fit(learner)
    if (
        not is_incremental
        or not isinstance(learner, SklearnEstimator)
        or is_regression_estimator(learner)
    ):
        return is_incremental, {}
    return (False, {}) if y is None else (True, {"classes": np.unique(np.asarray(y))})


def _compute_losses(model: Any, X: Dataset, labels: np.ndarray) -> np.ndarray:
    predicted = model.predict(X)
    if is_regression_estimator(model):
        return (predicted - labels.astype(float)) ** 2
    classes, y_true = align_labels(labels, model.classes_)
    return 1.0 * (y_true != align_labels(predicted, classes)[1])


def _iter_windows(
    batches: Iterable[tuple[Dataset, Labels]], step: int, window: int
) -> Iterator[tuple[StreamRows, np.ndarray, int]]:
    """Yield `(X, labels, step_start)`: up to `window` earlier rows, followed by one step.

    `step_start` is the index of the step's first row. Steps do not depend on batch boundaries.
    """
    X: Any = None
    labels, processed_count = np.empty(0), 0
    for batch, batch_labels in batches:
        is_first_batch = X is None
        X = _concatenate_rows(X, batch)
        validated_labels = validate_labels(batch_labels, len(X) - len(labels))
        labels = validated_labels if is_first_batch else np.concatenate([labels, validated_labels])
        while processed_count + step <= len(X):
            window_start = max(0, processed_count - window)
            processed_count += step
            yield (
                X[window_start:processed_count],
                labels[window_start:processed_count],
                processed_count - step - window_start,
            )
        window_start = max(0, processed_count - window)
        X, labels = X[window_start:], labels[window_start:]
        processed_count -= window_start
    if processed_count < len(labels):
        yield X, labels, processed_count


def _concatenate_rows(X: StreamRows | None, batch: Any) -> StreamRows:
    if isinstance(X, list) or (X is None and is_first_order(batch)):
        return [*(X or ()), *batch]
    if X is None:
        return batch if isinstance(batch, Examples) else as_table(batch)
    if isinstance(X, Examples):
        raise DataError("examples over a background must come in one batch")
    table = as_table(batch, X.attributes)
    return Table(table.attributes, np.vstack([X.values, table.values]))
