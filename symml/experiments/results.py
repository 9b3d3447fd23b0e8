"""One learner's scores, confidence interval and model size under a split plan."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from symml.experiments.split_plan import SplitPlan
from symml.learners.evaluation import TrialResult
from symml.measures.registry import (
    CLASSIFICATION_MEASURES,
    REGRESSION_MEASURES,
    Measure,
    Predictions,
)
from symml.measures.scores import confusion
from symml.measures.significance import margin, proportion_interval, t_margin


@dataclass(frozen=True, eq=False, repr=False)
class EvaluationResult:
    """The evaluation of one learner, as returned by `cross_validate`.

    Attributes
    ----------
    name : str
        The learner's name.
    plan : SplitPlan
        The data and its splits.
    measure : Measure
        The measure of `score`, `scores` and `interval`.
    trials : list of TrialResult
        The predictions, model size and duration of each split. Empty if the learner failed.
    is_interpretable : bool
        Whether the learner produces rules or a tree.
    error : str
        The error message if the learner failed, and otherwise empty.
    """

    name: str
    plan: SplitPlan
    measure: Measure
    trials: list[TrialResult]
    is_interpretable: bool = False
    error: str = ""

    @cached_property
    def pooled_predictions(self) -> Predictions:
        """The held-out predictions of all splits, concatenated in split order."""
        return Predictions.concatenate_parts([trial.predictions for trial in self.trials])

    @cached_property
    def scores(self) -> np.ndarray:
        """The score on each fold or block, NaN where it is not defined."""
        return self._compute_fold_scores(self.measure)

    @cached_property
    def block_scores(self) -> np.ndarray:
        """The score of each block in `plan.block_partitions`, with one row per partition."""
        partitions = self.plan.block_partitions
        return np.array(
            [
                [self.measure(self.pooled_predictions[block]) for block in partition]
                for partition in partitions
            ]
        )

    @cached_property
    def score(self) -> float:
        """The overall value of `measure`."""
        return self.compute_measure(self.measure.name)

    def compute_measure(self, name: str) -> float:
        """Return the value of any measure on the held-out predictions.

        Parameters
        ----------
        name : str
            The measure's name, such as "macro_f1".

        Returns
        -------
        float
            The mean over the folds, or the value on the pooled predictions if there is one split,
            the folds are too small, or a fold lacks a class. NaN if it is undefined.
        """
        measure = Measure(name, self.measure.n_classes, self.measure.positive)
        if self.plan.blocks or self.plan.has_missing_classes:
            return measure(self.pooled_predictions)
        valid_scores = _drop_nan(self._compute_fold_scores(measure))
        return float(valid_scores.mean()) if len(valid_scores) else np.nan

    @property
    def measures(self) -> dict[str, float]:
        """The value of each standard measure that is defined, by name."""
        names = [
            self.measure.name,
            *(CLASSIFICATION_MEASURES if self.measure.n_classes else REGRESSION_MEASURES),
        ]
        values = {name: self.compute_measure(name) for name in names}
        return {name: value for name, value in values.items() if not np.isnan(value)}

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval. For a proportion, it contains the Wilson interval."""
        half_width = self._compute_margin(self.scores, self.block_scores)
        bounds = self.measure.bounds
        low = max(self.score - half_width, bounds[0])
        high = min(self.score + half_width, bounds[1])
        if bounds == (0, 1):
            class_sizes = self.plan.class_sizes
            if self.measure.name.startswith(("accuracy", "weighted", "fpr")):
                effective_row_count = class_sizes.sum()
            else:  # the measure weights all classes equally
                effective_row_count = len(class_sizes) ** 2 / (1 / class_sizes).sum()
            wilson_low, wilson_high = proportion_interval(self.score, effective_row_count)
            low = min(low, max(wilson_low, 0))
            high = max(high, min(wilson_high, 1))
        return float(low), float(high)

    def compute_difference(self, other: EvaluationResult) -> tuple[float, float]:
        """Return the difference from another learner's score.

        Parameters
        ----------
        other : EvaluationResult
            A result under the same plan.

        Returns
        -------
        difference, half_width : float
            The difference, positive if this result is better, and its 95% margin of error.
        """
        half_width = self._compute_margin(
            self.scores - other.scores, self.block_scores - other.block_scores
        )
        return self.measure.sign * (self.score - other.score), half_width

    @property
    def confusion(self) -> np.ndarray:
        """The confusion matrix of the pooled predictions, with one row per true class."""
        return confusion(
            self.pooled_predictions.y_true, self.pooled_predictions.y_pred, self.measure.n_classes
        )

    @property
    def size(self) -> float:
        """The mean model size: conditions if interpretable, and otherwise stored numbers."""
        return sum(trial.model_size for trial in self.trials) / max(1, len(self.trials))

    @property
    def seconds(self) -> float:
        """The median time to fit and predict one split."""
        return float(np.median([trial.seconds for trial in self.trials]))

    def to_summary(self) -> dict[str, Any]:
        """Return the name, score, interval, size and duration, or the error, as a dict."""
        if self.error:
            return {"learner": self.name, "error": self.error}
        low, high = self.interval
        statistics = {"score": self.score, "low": low, "high": high, "size": self.size}
        return {
            "learner": self.name,
            **statistics,
            "readable": self.is_interpretable,
            "seconds": self.seconds,
        }

    def __repr__(self) -> str:
        if self.error:
            return f"{self.name} failed: {self.error}"
        score, low, high = map(self.measure.format_value, (self.score, *self.interval))
        return f"{self.measure.name} {score} (95% interval {low} to {high})"

    def _compute_margin(self, scores: np.ndarray, block_scores: np.ndarray) -> float:
        min_margin = t_margin(*self.plan.compute_min_standard_error(block_scores))
        return max(margin(_drop_nan(scores), self.plan.test_train_ratio), min_margin)

    def _compute_fold_scores(self, measure: Measure) -> np.ndarray:
        if self.plan.blocks:
            return np.array([measure(self.pooled_predictions[block]) for block in self.plan.blocks])
        return np.array([measure(trial.predictions) for trial in self.trials])


def _drop_nan(scores: np.ndarray) -> np.ndarray:
    return scores[~np.isnan(scores)]
