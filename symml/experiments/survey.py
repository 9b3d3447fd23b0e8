"""Comparisons on several data sets, taken together as in Demšar (2006)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from symml.experiments.comparison import SIGNIFICANCE_LEVEL, LearnerComparison, format_p_value
from symml.experiments.summary import describe_differences
from symml.measures.significance import holm, wilcoxon


@dataclass(frozen=True, eq=False)
class Survey:
    """A ranking of the learners that ran on every data set, with Wilcoxon-Holm tests.

    Parameters
    ----------
    comparisons : sequence of LearnerComparison
        The result of `compare` on each data set.

    Examples
    --------
    >>> import symml
    >>> X, y = {"width": [1, 2, 8, 9] * 10}, ["small", "small", "large", "large"] * 10
    >>> Survey([symml.compare(["tree"], X, y, cv=5)]).ranks
    {'tree': 1.0}
    """

    comparisons: Sequence[LearnerComparison]

    @cached_property
    def scores(self) -> dict[str, np.ndarray]:
        """Each learner's score on each data set, signed so that higher is better.

        RMSE and MAE are divided by the baseline's, so that they do not depend on the units.
        """
        scores_by_dataset = [
            {
                result.name: comparison.measure.sign * result.score / _get_score_scale(comparison)
                for result in comparison.ranking
                if result is not comparison.baseline
            }
            for comparison in self.comparisons
        ]
        names = [
            name
            for name in scores_by_dataset[0]
            if all(name in dataset_scores for dataset_scores in scores_by_dataset)
        ]
        return {
            name: np.array([dataset_scores[name] for dataset_scores in scores_by_dataset]).round(12)
            for name in names
        }

    @cached_property
    def ranks(self) -> dict[str, float]:
        """Each learner's mean rank, best first. Ties get their average rank."""
        score_matrix = np.array([*self.scores.values()])
        ranks = {}
        for name, learner_scores in self.scores.items():
            better_counts = (score_matrix > learner_scores).sum(0)
            tie_counts = (score_matrix == learner_scores).sum(0)
            ranks[name] = float((better_counts + (tie_counts + 1) / 2).mean())
        return dict(sorted(ranks.items(), key=lambda pair: pair[1]))

    def to_rows(self) -> list[dict[str, Any]]:
        """Return each learner's mean rank, and its adjusted p-value against the best."""
        pairs = list(combinations(self.ranks, 2))  # pairs with the best learner come first
        adjusted_p_values = holm(
            [wilcoxon(self.scores[first], self.scores[second]) for first, second in pairs]
        ).tolist()
        ranked = zip(self.ranks.items(), [1.0, *adjusted_p_values], strict=False)
        return [
            {"learner": name, "mean_rank": rank, "p": p_value} for (name, rank), p_value in ranked
        ]

    def format_table(self) -> tuple[list[str], list[list[str]]]:
        """Return the header and the formatted rows of the ranking table."""
        cells = [
            [row["learner"], f"{row['mean_rank']:.2f}", format_p_value(row["p"]) if index else ""]
            for index, row in enumerate(self.to_rows())
        ]
        return ["learner", "mean rank", "p"], cells

    @property
    def verdict(self) -> list[str]:
        """The conclusions, as sentences."""
        rows = self.to_rows()
        if len(rows) < 2:
            return ["Fewer than two learners ran on every data set, so there is no ranking."]
        dataset_count = len(self.comparisons)
        lines = [f"{rows[0]['learner']} has the best mean rank on the {dataset_count} data sets."]
        significant_names = [row["learner"] for row in rows[1:] if row["p"] < SIGNIFICANCE_LEVEL]
        lines += describe_differences(
            significant_names,
            [row["learner"] for row in rows[1:] if row["learner"] not in significant_names],
        )
        pair_count = len(rows) * (len(rows) - 1) / 2
        min_dataset_count = int(np.log2(2 * pair_count / SIGNIFICANCE_LEVEL)) + 1
        if dataset_count < min_dataset_count:
            lines.append(
                f"To tell {len(rows)} learners apart takes at least {min_dataset_count} data sets."
            )
        return lines


def _get_score_scale(comparison: LearnerComparison) -> float:
    if comparison.measure.name in ("rmse", "mae"):
        return comparison.baseline.score or 1.0
    return 1.0
