"""A scorecard's scores on a dataset, counted in the bands that its file stores."""

from functools import cached_property
from typing import Final

import numpy as np

from symml.logic.schema import format_category
from symml.logic.scorecards import ScoreBand
from symml.models.labels import align_labels
from symml.models.score_bands import assign_bands, compute_score_bands
from symml.models.scorecard import ScorecardModel
from symml.review.analysis.model_evaluation import ModelEvaluation


class ScoreEvaluation:
    """The scores in `evaluation`. An event is a row of the class that a high score predicts."""

    def __init__(self, evaluation: ModelEvaluation) -> None:
        assert isinstance(evaluation.model, ScorecardModel)
        assert evaluation.decisions.score is not None
        self.evaluation: Final = evaluation
        self.model: Final[ScorecardModel] = evaluation.model
        self.scores: Final = evaluation.decisions.score
        self.labelled_scores: Final = self.scores[evaluation.has_label]
        self.has_outcomes: Final = evaluation.is_labelled and not evaluation.is_regression

    @cached_property
    def bands(self) -> tuple[ScoreBand, ...]:
        """The stored bands if they are current, and otherwise those of these scores."""
        if has_current_bands(self.model):
            return self.model.block.bands
        return compute_score_bands(self.scores, None, None)

    @cached_property
    def is_event(self) -> np.ndarray:
        """Whether each labelled row is an event."""
        labels = self.evaluation.y_true[self.evaluation.has_label]
        return align_labels(labels, self.model.outcome_labels)[1] == 1

    @cached_property
    def probabilities(self) -> np.ndarray | None:
        """Each labelled row's probability of an event, or None if the scorecard states no odds."""
        if self.model.block.odds is None:
            return None
        return compute_event_probabilities(self.model, self.labelled_scores)

    @property
    def row_counts(self) -> np.ndarray:
        """The number of rows in each band, with or without a label."""
        return np.bincount(assign_bands(self.bands, self.scores), minlength=len(self.bands))

    def sum_by_band(self, values: np.ndarray | None = None) -> np.ndarray:
        """Return each band's sum of `values`, one for each labelled row, or its count of those."""
        return np.bincount(assign_bands(self.bands, self.labelled_scores), values, len(self.bands))

    def average_by_band(self, values: np.ndarray) -> np.ndarray:
        """Return each band's mean of `values`, or NaN if it has no labelled row."""
        with np.errstate(invalid="ignore"):
            return self.sum_by_band(values) / self.sum_by_band()


def compute_event_probabilities(model: ScorecardModel, scores: np.ndarray) -> np.ndarray:
    event_index = int(model.classes_[1] == model.outcome_labels[1])
    return model.predict_proba_from_scores(scores)[:, event_index]


def has_current_bands(model: ScorecardModel) -> bool:
    """Return whether `model` stores bands that were counted with its present rules."""
    return any(band.counts for band in model.block.bands) and not model.stale


def count_stored_bands(model: ScorecardModel) -> tuple[np.ndarray, np.ndarray]:
    """Return the stored weight of all rows, and of the events, in each band."""
    event_names = {*map(format_category, model.outcome_labels[1:].tolist())}
    sizes = [sum(count for _, count in band.counts) for band in model.block.bands]
    event_counts = [
        sum(count for label, count in band.counts if format_category(label) in event_names)
        for band in model.block.bands
    ]
    return np.array(sizes, float), np.array(event_counts, float)
