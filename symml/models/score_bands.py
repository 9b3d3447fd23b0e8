"""The division of a scorecard's scores into bands, whose counts record their distribution."""

from collections.abc import Iterable, Sequence

import numpy as np

from symml.logic.scorecards import ScoreBand
from symml.models.labels import ROW_COUNT_KEY, count_by_group, sort_label_counts, to_constant

BAND_COUNT = 10


def compute_score_bands(
    scores: np.ndarray,
    classes: Iterable[object] | None,
    class_codes: np.ndarray | None,
    weights: np.ndarray | None = None,
) -> tuple[ScoreBand, ...]:
    """Return up to ten bands of about equal weight, in ascending order. Equal scores share one.

    `class_codes` index `classes`. For a numeric target, both are None, and rows are counted.

    >>> print(*compute_score_bands(np.array([5, 5, 9]), ["no", "yes"], np.array([0, 1, 1])))
    band 5 to 5 [no: 1, yes: 1]. band 9 to 9 [yes: 1].
    """
    labels = [ROW_COUNT_KEY] if classes is None else [*map(to_constant, classes)]
    distinct_scores, score_ranks = np.unique(scores, return_inverse=True)
    codes = np.zeros(len(scores), np.intp) if class_codes is None else class_codes
    counts = count_by_group(score_ranks, codes, (len(distinct_scores), len(labels)), weights)
    is_present = counts.any(axis=1)
    distinct_scores, counts = distinct_scores[is_present].tolist(), counts[is_present]
    sizes = counts.sum(axis=1)
    band_indices = (sizes.cumsum() - sizes / 2) * BAND_COUNT // sizes.sum()
    starts = np.unique(band_indices, return_index=True)[1].tolist()
    return tuple(
        ScoreBand(
            distinct_scores[start],
            distinct_scores[end - 1],
            sort_label_counts(labels, counts[start:end].sum(axis=0).tolist()),
        )
        for start, end in zip(starts, [*starts[1:], len(sizes)], strict=False)
    )


def assign_bands(bands: Sequence[ScoreBand], scores: np.ndarray) -> np.ndarray:
    """Return the index of the last band that starts at or below each score, or else 0."""
    return np.searchsorted([band.low for band in bands[1:]], scores, "right")
