"""Learning curves and noise curves: scores by training size and by noise level."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from symml.data.dataset import Dataset, Labels
from symml.errors import DataError
from symml.experiments.checkpoint import enable_checkpoints
from symml.experiments.learner_selection import EstimatorSelection, resolve_learners
from symml.experiments.results import EvaluationResult
from symml.experiments.runner import run_plans
from symml.experiments.split_plan import SplitPlan
from symml.learners.evaluation import Trainable
from symml.measures.registry import Measure

TEST_FRACTION = 0.3
DEFAULT_POINT_COUNT = 6
MIN_TRAINING_ROWS = 10
MAX_SIZE_RATIO = 50  # between the largest and the smallest default training set
DEFAULT_NOISE_LEVELS = (0, 0.1, 0.2, 0.3, 0.4)


@dataclass(frozen=True, eq=False, repr=False)
class ScoreCurves:
    """The result of `learning_curve` or `noise_curve`.

    Attributes
    ----------
    x_label : str
        The quantity that varies, such as "training rows".
    x_values : sequence of float
        Its values, in ascending order.
    measure : Measure
        The measure of the scores.
    results : dict of str to list of EvaluationResult
        `results[name][k]` is that learner's result at `x_values[k]`.
    """

    x_label: str
    x_values: Sequence[float]
    measure: Measure
    results: dict[str, list[EvaluationResult]]

    def to_rows(self) -> list[dict[str, Any]]:
        """Return one record per learner and x value."""
        return [
            {self.x_label: x, "measure": self.measure.name} | result.to_summary()
            for results in self.results.values()
            for x, result in zip(self.x_values, results, strict=True)
        ]

    def format_table(self) -> tuple[list[str], list[list[str]]]:
        """Return a header and formatted rows: one row per x value, one column per learner."""
        columns = [
            [
                "failed" if result.error else self.measure.format_value(result.score)
                for result in results
            ]
            for results in self.results.values()
        ]
        points = [f"{x:.10g}" for x in self.x_values]
        return [self.x_label, *self.results], [*map(list, zip(points, *columns, strict=True))]

    def __repr__(self) -> str:
        header, rows = self.format_table()
        return "\n".join("\t".join(line) for line in [header, *rows])


def learning_curve(
    learners: EstimatorSelection,
    X: Dataset,
    y: Labels | None = None,
    sizes: Sequence[float] | None = None,
    *,
    repeats: int = 5,
    groups: Labels | None = None,
    measure: str | None = None,
    positive: object = None,
    regression: bool | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
) -> ScoreCurves:
    """Evaluate learners on random training sets of several sizes.

    Each repetition holds out 30% of the rows for testing.

    Parameters
    ----------
    learners : estimator, str, list, dict or None
        As for `compare`.
    X : table or first-order examples
        The examples.
    y : array-like, str or None
        The target values, or the name of the target column of `X`.
    sizes : sequence of float, optional
        Row counts or, if below 1, fractions of the available training rows. The default is up to
        six geometrically spaced sizes.
    repeats : int, default=5
        The number of random splits for each point.
    groups : array-like or str, optional
        A group label per row, or a column name. Neither a group nor a set of duplicate rows is
        split between training and testing.
    measure : str, optional
        The measure's name, such as "f1". The default is accuracy, or RMSE for a numeric target.
    positive : object, optional
        The positive class of a per-class measure. The default is the rarer of two classes.
    regression : bool, optional
        Whether the target is numeric. The default is inferred from estimator objects, or from `y`.
    n_jobs : int, optional
        The number of parallel fits. The default is the number of cores.
    random_state : int, default=0
        The seed of the splits.

    Returns
    -------
    ScoreCurves

    Raises
    ------
    DataError
        If a size is below 1 row or exceeds the available training rows.

    Examples
    --------
    >>> X, y = {"width": [1, 2, 8, 9] * 10}, ["small", "small", "large", "large"] * 10
    >>> learning_curve("tree", X, y, sizes=[10, 20], repeats=2).x_values
    [10, 20]
    """
    data, learners_by_name = resolve_learners(learners, X, y, regression, groups)
    plan = SplitPlan.from_cv(data, TEST_FRACTION, repeats, random_state)
    return compute_learning_curves(
        learners_by_name, plan, data.build_measure(measure, positive), sizes, n_jobs
    )


def compute_learning_curves(
    learners: Mapping[str, Trainable],
    plan: SplitPlan,
    measure: Measure,
    sizes: Sequence[float] | None = None,
    n_jobs: int | None = None,
) -> ScoreCurves:
    """Return the learning curves on the splits of `plan`. `sizes` is as for `learning_curve`."""
    max_rows = len(plan.data) - max(map(len, plan.test_indices))
    default_sizes = np.geomspace(
        min(max(MIN_TRAINING_ROWS, max_rows / MAX_SIZE_RATIO), max(1, max_rows / 2)),
        max_rows,
        DEFAULT_POINT_COUNT,
    )
    requested_sizes = [
        max(1, size * max_rows) if 0 < size < 1 else size
        for size in (default_sizes if sizes is None else sizes)
    ]
    row_counts = sorted({round(size) if np.isfinite(size) else 0 for size in requested_sizes})
    if not row_counts or row_counts[0] < 1 or row_counts[-1] > max_rows:
        cause = f"training sizes must be from 1 to {max_rows} rows, got {row_counts}"
        raise DataError(cause, fix="give sizes in that range")
    plans = [replace(plan, training_size=row_count) for row_count in row_counts]
    return _compute_curves("training rows", row_counts, learners, plans, measure, n_jobs)


def noise_curve(
    learners: EstimatorSelection,
    X: Dataset,
    y: Labels | None = None,
    levels: Sequence[float] | None = None,
    *,
    on: str = "labels",
    repeats: int = 5,
    groups: Labels | None = None,
    measure: str | None = None,
    positive: object = None,
    regression: bool | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
) -> ScoreCurves:
    """Evaluate learners on training sets with several levels of added noise.

    Each repetition holds out 30% of the rows for testing. Test rows get no noise.

    Parameters
    ----------
    learners : estimator, str, list, dict or None
        As for `compare`.
    X : table or first-order examples
        The examples.
    y : array-like, str or None
        The target values, or the name of the target column of `X`.
    levels : sequence of float, optional
        The fractions of values to change. The default is 0, 0.1, 0.2, 0.3 and 0.4.
    on : {"labels", "cells"}, default="labels"
        Whether to change target values or feature values.
    repeats : int, default=5
        The number of random splits for each point.
    groups : array-like or str, optional
        A group label per row, or a column name. Neither a group nor a set of duplicate rows is
        split between training and testing.
    measure : str, optional
        The measure's name, such as "f1". The default is accuracy, or RMSE for a numeric target.
    positive : object, optional
        The positive class of a per-class measure. The default is the rarer of two classes.
    regression : bool, optional
        Whether the target is numeric. The default is inferred from estimator objects, or from `y`.
    n_jobs : int, optional
        The number of parallel fits. The default is the number of cores.
    random_state : int, default=0
        The seed of the splits.

    Returns
    -------
    ScoreCurves

    Raises
    ------
    DataError
        If `on` is invalid, or is "cells" and `X` is not a table.

    Examples
    --------
    >>> X, y = {"width": [1, 2, 8, 9] * 10}, ["small", "small", "large", "large"] * 10
    >>> noise_curve("tree", X, y, levels=[0, 0.2], repeats=2).results["tree"][0].score
    1.0
    """
    if on not in ("labels", "cells"):
        raise DataError(f"on must be labels or cells, got {on!r}")
    data, learners_by_name = resolve_learners(learners, X, y, regression, groups)
    plan = SplitPlan.from_cv(data, TEST_FRACTION, repeats, random_state)
    rates = sorted(() if levels is None else levels) or list(DEFAULT_NOISE_LEVELS)
    if on == "labels":
        plans = [replace(plan, label_noise=rate) for rate in rates]
    else:
        plans = [replace(plan, cell_noise=rate) for rate in rates]
    return _compute_curves(
        f"noise in {on}",
        rates,
        learners_by_name,
        plans,
        data.build_measure(measure, positive),
        n_jobs,
    )


def _compute_curves(
    x_label: str,
    x_values: Sequence[float],
    learners: Mapping[str, Trainable],
    plans: list[SplitPlan],
    measure: Measure,
    n_jobs: int | None,
) -> ScoreCurves:
    with enable_checkpoints():
        results_by_plan = run_plans(
            learners, plans, measure, n_jobs=n_jobs, progress_label="drawing curves"
        )
    results = {
        name: list(learner_results)
        for name, *learner_results in zip(learners, *results_by_plan, strict=True)
    }
    return ScoreCurves(x_label, x_values, measure, results)
