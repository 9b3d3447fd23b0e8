"""The choice of the score from which a scorecard decides for its positive class."""

import numpy as np

from symml.errors import ModelError
from symml.measures.scores import count_above_thresholds

TOLERANCE = 1e-9  # of comparisons between sums of weights


class ThresholdTable:
    """The training rows that each threshold flags. The last threshold flags none."""

    def __init__(self, scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> None:
        distinct_scores = np.unique(scores)
        self.thresholds = np.append(distinct_scores, distinct_scores[-1] + 1)
        false_positives, true_positives = count_above_thresholds(is_positive, scores, weights)
        self.flagged = (false_positives + true_positives)[::-1]
        self.true_positives = true_positives[::-1]

    def compute_recall(self, threshold: int) -> float:
        """Return the fraction of the positive rows that `threshold` flags, or 1 if none exist."""
        index = min(int(self.thresholds.searchsorted(threshold)), len(self.thresholds) - 1)
        return self.true_positives[index] / self.true_positives[0] if self.true_positives[0] else 1

    def find_best_f1(self) -> int:
        """Return the highest threshold with the maximum F1."""
        f1 = self.true_positives / (self.flagged + self.true_positives[0])
        return int(self.thresholds[np.flatnonzero(f1 >= f1.max() - TOLERANCE)[-1]])

    def find_within_budget(self, max_fraction: float) -> int:
        """Return the lowest threshold that flags at most `max_fraction` of the rows."""
        is_allowed = self.flagged <= max_fraction * self.flagged[0] + TOLERANCE
        return int(self.thresholds[is_allowed.argmax()])

    def find_precise(self, min_precision: float, lowest_threshold: float) -> int:
        """Return the lowest threshold from `lowest_threshold` on that reaches `min_precision`.

        Raises ModelError if there is none.
        """
        precisions = self.true_positives[:-1] / self.flagged[:-1]
        precisions[self.thresholds[:-1] < lowest_threshold] = 0
        if precisions.max() < min_precision - TOLERANCE:
            raise ModelError(
                f"no threshold reaches min_precision={min_precision:g}: the highest precision "
                f"on the training rows is {np.floor(precisions.max() * 1000) / 1000:g}",
                fix="lower min_precision, or choose the threshold with max_flagged or costs",
            )
        return int(self.thresholds[(precisions >= min_precision - TOLERANCE).argmax()])
