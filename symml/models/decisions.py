"""The result of a model's `decide` method."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Decisions:
    """The prediction for each row, with the rule that made it and its confidence.

    Attributes
    ----------
    prediction : ndarray of shape (n_samples,)
        The predicted labels or values.
    rule : ndarray of shape (n_samples,)
        The name of the deciding rule, or "" for a model without rules.
    confidence : ndarray of shape (n_samples,)
        The estimated probability of the prediction, or NaN if the model has no estimate.
    score : ndarray of shape (n_samples,) or None
        The sum of points, if the model is a scorecard.

    Examples
    --------
    >>> decisions = Decisions.from_probabilities(np.array(["no", "yes"]), np.array([[0.2, 0.8]]))
    >>> decisions.prediction.tolist(), decisions.confidence.tolist()
    (['yes'], [0.8])
    """

    prediction: np.ndarray
    rule: np.ndarray
    confidence: np.ndarray
    score: np.ndarray | None = None

    @classmethod
    def from_predictions(
        cls, prediction: np.ndarray, confidence: np.ndarray | float = np.nan
    ) -> Decisions:
        row_count = len(prediction)
        return cls(
            prediction, np.full(row_count, "", object), np.full(row_count, confidence, float)
        )

    @classmethod
    def from_probabilities(cls, classes: np.ndarray, probabilities: np.ndarray) -> Decisions:
        """Choose the most probable of `classes` for each row. Ties go to the first class."""
        return cls.from_predictions(
            classes[probabilities.argmax(axis=1)], probabilities.max(axis=1)
        )
