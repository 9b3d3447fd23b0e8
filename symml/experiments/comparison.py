"""Comparison of learners and a baseline on the same splits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from symml.data.dataset import Dataset, Labels
from symml.errors import ModelError
from symml.experiments.checkpoint import enable_checkpoints
from symml.experiments.learner_selection import (
    BaselineEstimator,
    EstimatorSelection,
    choose_default_measure,
    resolve_learners,
)
from symml.experiments.results import EvaluationResult
from symml.experiments.runner import run_plans
from symml.experiments.split_plan import SplitPlan, TestSet
from symml.experiments.summary import summarize_comparison
from symml.learners.evaluation import Trainable
from symml.measures.registry import Measure
from symml.measures.significance import holm, kolmogorov_smirnov, paired_t, t_test, wilcoxon

SIGNIFICANCE_LEVEL = 0.05


def _compute_conservative_p_value(first: EvaluationResult, second: EvaluationResult) -> float:
    """Return the largest of three p-values: fold t-test, block t-test, and sign-test bound.

    The bound is the p-value if one learner won on every row where the predictions differ.
    """
    is_discordant = (
        first.pooled_predictions.y_pred != second.pooled_predictions.y_pred
    ) | first.measure.needs_probabilities
    discordant_rows = np.unique(np.concatenate(first.plan.test_indices)[is_discordant])
    sign_test_p_value = min(1.0, 2.0 ** (1 - len(discordant_rows)))
    row_p_value = t_test(
        first.score - second.score,
        *first.plan.compute_min_standard_error(first.block_scores - second.block_scores),
    )
    return max(
        paired_t(first.scores, second.scores, first.plan.test_train_ratio),
        row_p_value,
        sign_test_p_value,
    )


SIGNIFICANCE_TESTS: dict[str, tuple[str, Callable[[EvaluationResult, EvaluationResult], float]]] = {
    "t": ("corrected paired t-test", _compute_conservative_p_value),
    "nadeau_bengio": (
        "Nadeau-Bengio t-test",
        lambda a, b: paired_t(a.scores, b.scores, a.plan.test_train_ratio),
    ),
    "plain_t": ("uncorrected paired t-test", lambda a, b: paired_t(a.scores, b.scores, 0)),
    "wilcoxon": ("Wilcoxon signed-rank test", lambda a, b: wilcoxon(a.scores, b.scores)),
    "ks": ("Kolmogorov-Smirnov test", lambda a, b: kolmogorov_smirnov(a.scores, b.scores)),
}


def compare(
    learners: EstimatorSelection,
    X: Dataset,
    y: Labels | None = None,
    cv: float | str = 10,
    *,
    repeats: int = 1,
    groups: Labels | None = None,
    times: Labels | None = None,
    test: TestSet | None = None,
    measure: str | None = None,
    positive: object = None,
    significance: str = "t",
    probabilities: bool = True,
    regression: bool | None = None,
    name: str = "data",
    n_jobs: int | None = None,
    random_state: int = 0,
) -> LearnerComparison:
    """Evaluate learners and a baseline on the same splits, and test their differences.

    Parameters
    ----------
    learners : estimator, str, list, dict or None
        Estimators or SPEC strings; a dict maps names to them. None selects defaults for the data.
    X : table or first-order examples
        The examples.
    y : array-like, str or None
        The target values, or the name of the target column of `X`.
    cv : int, float or "loo", default=10
        The number of folds, the fraction of rows to hold out, or leave-one-out.
    repeats : int, default=1
        The number of repetitions, each with new splits.
    groups : array-like or str, optional
        A group label per row, or a column name. Neither a group nor a set of duplicate rows is
        split between training and testing.
    times : array-like or str, optional
        A date or number per row, or a column name. Each split then tests one period, and trains on
        the earlier rows.
    test : tuple of (X, y), optional
        A separate test set, which replaces `cv`.
    measure : str, optional
        The measure's name, such as "f1". The default is accuracy; AUC if one of two classes has
        under 20% of the rows; balanced accuracy if one of more has over 90%; or RMSE for a number.
    positive : object, optional
        The positive class of a per-class measure. The default is the rarer of two classes.
    significance : {"t", "nadeau_bengio", "plain_t", "wilcoxon", "ks"}, default="t"
        The significance test.
    probabilities : bool, default=True
        Whether to predict class probabilities. False is faster, and omits AUC and log loss.
    regression : bool, optional
        Whether the target is numeric. The default is inferred from estimator objects, or from `y`.
    name : str, default="data"
        The name of the data set in reports.
    n_jobs : int, optional
        The number of parallel fits. The default is the number of cores.
    random_state : int, default=0
        The seed of the splits.

    Returns
    -------
    LearnerComparison
        One result per learner. A learner that raised has a result with `error` set.

    Raises
    ------
    ModelError
        If `significance` or a SPEC is invalid, or a learner cannot predict.
    DataError
        If the data cannot be split as requested.

    Examples
    --------
    >>> X, y = {"width": [1, 2, 8, 9] * 10}, ["small", "small", "large", "large"] * 10
    >>> compare(["tree"], X, y, cv=5)["tree"].score
    1.0
    """
    if significance not in SIGNIFICANCE_TESTS:
        raise ModelError(
            f"unknown significance test {significance}",
            fix=f"choose from {', '.join(SIGNIFICANCE_TESTS)}",
        )
    data, learners_by_name = resolve_learners(learners, X, y, regression, groups, times)
    plan = SplitPlan.from_cv(data, cv, repeats, random_state, test)
    selected_measure = plan.data.build_measure(measure or choose_default_measure(data), positive)
    baseline_name = f"baseline ({'mean' if data.classes is None else 'majority'})"
    learners_with_baseline = learners_by_name | {baseline_name: BaselineEstimator(data)}
    with enable_checkpoints():
        [results] = run_plans(
            learners_with_baseline, [plan], selected_measure, probabilities, n_jobs
        )
    return LearnerComparison(name, learners_by_name, results, significance)


@dataclass(frozen=True, eq=False, repr=False)
class LearnerComparison:
    """The result of `compare`. `comparison[name]` is one learner's `EvaluationResult`.

    Attributes
    ----------
    name : str
        The name of the data set.
    learners : mapping of str to estimator
        The unfitted learners by name, without the baseline.
    results : list of EvaluationResult
        In the order of `learners`, followed by the baseline.
    significance_test : str
        The `significance` argument of `compare`.
    """

    name: str
    learners: Mapping[str, Trainable]
    results: list[EvaluationResult]
    significance_test: str = "t"

    def __getitem__(self, name: str) -> EvaluationResult:
        return {result.name: result for result in self.results}[name]

    @property
    def baseline(self) -> EvaluationResult:
        return self.results[-1]

    @property
    def plan(self) -> SplitPlan:
        return self.baseline.plan

    @property
    def measure(self) -> Measure:
        return self.baseline.measure

    @cached_property
    def ranking(self) -> list[EvaluationResult]:
        """The successful results, best first. Ties prefer interpretable, then smaller, models."""

        def compute_sort_key(result: EvaluationResult) -> tuple[float, bool, float]:
            return (
                -round(self.measure.sign * result.score, 12),
                bool(result.size) and not result.is_interpretable,
                result.size,
            )

        return sorted((result for result in self.results if not result.error), key=compute_sort_key)

    @property
    def failures(self) -> list[EvaluationResult]:
        return [result for result in self.results if result.error]

    @cached_property
    def _p_values(self) -> dict[frozenset[str], float]:
        """The Holm-adjusted p-value of each pair of names.

        One family holds all pairs of learners, because the best is selected after seeing the
        scores. A second family holds each learner against the baseline.
        """
        pairs = list(combinations(self.ranking, 2))
        p_values: dict[frozenset[str], float] = {}
        for includes_baseline in (False, True):
            family = [pair for pair in pairs if (self.baseline in pair) == includes_baseline]
            unadjusted_p_values = [
                SIGNIFICANCE_TESTS[self.significance_test][1](first, second)
                for first, second in family
            ]
            names = (frozenset((first.name, second.name)) for first, second in family)
            p_values |= zip(names, holm(unadjusted_p_values).tolist(), strict=True)
        return p_values

    def get_p_value(self, first: str, second: str) -> float:
        """Return the Holm-adjusted p-value of the difference between two learners.

        Parameters
        ----------
        first, second : str
            The names of two learners that did not fail.

        Returns
        -------
        float
        """
        return 1.0 if first == second else self._p_values[frozenset((first, second))]

    def is_significantly_better(self, first: EvaluationResult, second: EvaluationResult) -> bool:
        """Return whether `first` scores better than `second` with p < 0.05.

        Parameters
        ----------
        first, second : EvaluationResult
            Elements of `ranking`.

        Returns
        -------
        bool
        """
        is_better = self.measure.sign * (first.score - second.score) > 0
        return is_better and self.get_p_value(first.name, second.name) < SIGNIFICANCE_LEVEL

    @property
    def verdict(self) -> list[str]:
        """The conclusions and the recommended learner, as sentences."""
        return summarize_comparison(self.ranking, self.baseline, self.is_significantly_better)

    @property
    def method_description(self) -> str:
        """The measure, the row count and the splitting procedure, as text."""
        description, classes = self.measure.name, self.plan.data.classes
        if self.measure.is_single_class and classes is not None:
            description += f" of class {classes[self.measure.positive]}"
        if target := getattr(self.plan.data.y, "name", None):
            description += f" in predicting {target}"
        return f"{description} on {len(self.plan.data):,} rows, by {self.plan.method_description}"

    @property
    def legend(self) -> str:
        """The explanation of the columns of `format_table`."""
        test_name = SIGNIFICANCE_TESTS[self.significance_test][0]
        return (
            "size: conditions for a readable model, else numbers stored. time: one fit and test. "
            f"p: against the best, by the {test_name} with Holm's correction."
        )

    def to_rows(self, includes_all_measures: bool = True) -> list[dict[str, Any]]:
        """Return one record per learner, best first.

        Parameters
        ----------
        includes_all_measures : bool, default=True
            Whether to add the entries of `EvaluationResult.measures`.

        Returns
        -------
        list of dict
        """
        rows = []
        for result in self.ranking + self.failures:
            row = {"data": self.name, "measure": self.measure.name} | result.to_summary()
            if not result.error:
                row["p"] = self.get_p_value(self.ranking[0].name, result.name)
                if includes_all_measures:
                    row |= result.measures
            rows.append(row)
        return rows

    def format_table(self) -> tuple[list[str], list[list[str]]]:
        """Return the header and the formatted rows of the results table."""
        header = ["learner", self.measure.name, "95% interval", "size", "time", "p", ""]
        rows = [self._format_row(result) for result in self.ranking]
        return header, rows + [[result.name, *[""] * 5, "failed"] for result in self.failures]

    def _format_row(self, result: EvaluationResult) -> list[str]:
        best, format_score = self.ranking[0], self.measure.format_value
        size = f"{result.size:,.1f}" if result.size < 100 else f"{result.size:,.0f}"
        p_value_text = (
            "" if result is best else format_p_value(self.get_p_value(best.name, result.name))
        )
        outcome = "worse" if self.is_significantly_better(best, result) else "not clearly worse"
        score = format_score(result.score), " to ".join(map(format_score, result.interval))
        seconds = f"{result.seconds:.3f} s"
        return [
            result.name,
            *score,
            size,
            seconds,
            p_value_text,
            "best" if result is best else outcome,
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON report, which includes fold scores and confusion matrices."""
        classes, rows = self.plan.data.classes, self.to_rows()
        for row, result in zip(rows, self.ranking, strict=False):
            row["scores"] = result.scores.tolist()
            if classes is not None:
                row["confusion"] = result.confusion.tolist()
        class_entry = {} if classes is None else {"classes": classes.tolist()}
        header = {
            "data": self.name,
            "method": self.method_description,
            "test": SIGNIFICANCE_TESTS[self.significance_test][0],
            **class_entry,
        }
        return header | {"results": rows, "verdict": self.verdict}

    def __repr__(self) -> str:
        lines = [f"{result.name}: {result}" for result in self.ranking]
        failures = map(repr, self.failures)
        return "\n".join(
            [f"{self.name}: {self.method_description}", *lines, *failures, *self.verdict]
        )


def format_p_value(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"
