"""Cross-validation of a single learner."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from symml.data.dataset import Dataset, Labels, count_rows, select_rows
from symml.data.frames import as_table
from symml.errors import DataError
from symml.experiments.learner_selection import EstimatorOrSpec, resolve_learners
from symml.experiments.results import EvaluationResult
from symml.experiments.split_plan import SplitPlan, TestSet
from symml.learners.base.estimator import Estimator
from symml.learners.base.meta_estimator import get_final_estimator
from symml.learners.base.supervised import SupervisedEstimator
from symml.learners.evaluation import (
    ModelOutput,
    Trainable,
    TrialResult,
    check_is_predictor,
    check_task,
    clone_for_resampling,
    convert_if_tabular,
    extract_groups,
    extract_times,
    find_split_groups,
    find_training_rows,
    fit_with_groups,
    is_interpretable,
    run_trial,
)
from symml.learners.specs import from_spec
from symml.measures.splits import held_out_rows, split_by_time
from symml.models.label_validation import resolve_labels, validate_labels
from symml.models.labels import factorize_labels
from symml.parallel import run_parallel
from symml.preparation.feature_scores import is_continuous_target
from symml.preparation.row_counters import find_row_counters, mark_row_counters
from symml.progress import log_note


def cross_predict(
    learner: EstimatorOrSpec,
    X: Dataset,
    y: Labels | None,
    cv: int = 10,
    seed: int = 0,
    groups: Labels | None = None,
) -> np.ndarray:
    """Return each row's prediction from the stratified fold in which it was held out.

    Parameters
    ----------
    learner : estimator or str
        An estimator, which is cloned, or a SPEC string.
    X : table or first-order examples
        The examples.
    y : array-like, str or None
        The target values, or the name of the target column of `X`.
    cv : int, default=10
        The number of folds.
    seed : int, default=0
        The seed of the fold assignment.
    groups : array-like or str, optional
        A group label per row, or a column name. Neither a group nor a set of duplicate rows is
        split between training and testing.

    Returns
    -------
    ndarray of shape (n_rows,)

    Raises
    ------
    DataError
        If `cv` is a holdout fraction, or the data cannot be split into `cv` folds.
    ModelError
        If `learner` cannot predict this target.

    Examples
    --------
    >>> X, y = {"width": [1, 2, 8, 9] * 10}, ["small", "small", "large", "large"] * 10
    >>> cross_predict("tree", X, y, cv=5)[:4].tolist()
    ['small', 'small', 'large', 'large']
    """
    X, y = resolve_labels(X, y)
    if isinstance(learner, str):
        learner = from_spec(learner, is_continuous_target(np.asarray(y)))
        check_task(learner, is_continuous_target(np.asarray(y)))
    if not isinstance(cv, str) and 0 < cv < 1:
        raise DataError("a holdout does not predict every row", fix="give a number of folds")
    outputs = predict_folds(learner, X, y, cv, seed, groups)
    labels = np.asarray(y)
    predicted = np.empty(len(labels), float if _is_regression(learner, labels) else object)
    for output in outputs:
        predicted[output.row_indices] = output.predictions
    return predicted


def predict_folds(
    learner: Trainable,
    X: Dataset,
    y: Labels | None,
    cv: int,
    seed: int = 0,
    groups: Labels | None = None,
    times: Labels | None = None,
    with_probabilities: bool = False,
) -> list[ModelOutput]:
    """Fit a clone of `learner` for each fold, and return its output for the held-out rows."""
    check_is_predictor(learner, repr(learner))
    X, times = extract_times(as_table(X) if isinstance(X, Mapping) else X, times, groups)
    X, groups = extract_groups(X, groups)
    labels, table = validate_labels(y, count_rows(X)), convert_if_tabular(X)
    if times is None:
        is_stratified = not _is_regression(learner, labels)
        folds = _draw_folds(X if table is None else table, labels, is_stratified, cv, seed, groups)
    else:
        folds = split_by_time(times, cv)
    if table is not None and isinstance(get_final_estimator(learner), SupervisedEstimator):
        X = mark_row_counters(table) if find_row_counters(table) else X
    predict_fold = partial(_predict_held_out, learner, X, y, groups, times, with_probabilities)
    jobs = [partial(predict_fold, test_indices) for test_indices in folds]
    return run_parallel(jobs, "cross-validating", row_count=len(labels))


def _is_regression(learner: Trainable, labels: np.ndarray) -> bool:
    return learner.regression if isinstance(learner, Estimator) else is_continuous_target(labels)


def _draw_folds(
    X: Dataset,
    labels: np.ndarray,
    is_stratified: bool,
    cv: int,
    seed: int,
    groups: np.ndarray | None,
) -> list[np.ndarray]:
    codes = factorize_labels(labels)[1]
    split_groups = find_split_groups(X, codes, groups)
    if groups is None and split_groups is not None:
        copy_count = len(labels) - int(split_groups.max()) - 1
        log_note(
            f"{copy_count:,} rows are copies of others, so each set of copies stays in one fold"
        )
    strata = codes if is_stratified else np.zeros(len(labels), int)
    return held_out_rows(strata, cv, seed=seed, groups=split_groups)


def cross_validate(
    learner: EstimatorOrSpec,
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
    regression: bool | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
) -> EvaluationResult:
    """Evaluate one learner on held-out rows.

    Parameters
    ----------
    learner : estimator or str
        An estimator, which is cloned, or a SPEC string.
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
    EvaluationResult

    Raises
    ------
    ModelError
        If `learner` is an invalid SPEC or cannot predict.
    DataError
        If the data cannot be split as requested.

    Examples
    --------
    >>> X, y = {"width": [1, 2, 8, 9] * 10}, ["small", "small", "large", "large"] * 10
    >>> cross_validate("tree", X, y, cv=5).score
    1.0
    """
    data, learners = resolve_learners([learner], X, y, regression, groups, times)
    [(name, learner)] = learners.items()
    plan = SplitPlan.from_cv(data, cv, repeats, random_state, test)
    selected_measure = plan.data.build_measure(measure, positive)
    jobs = [
        partial(_run_split, learner, plan, split_index)
        for split_index in range(len(plan.test_indices))
    ]
    trials = run_parallel(jobs, "cross-validating", n_jobs, len(data))
    return EvaluationResult(name, plan, selected_measure, trials, is_interpretable(learner))


def _run_split(learner: Trainable, plan: SplitPlan, split_index: int) -> TrialResult:
    return run_trial(learner, *plan.build_split(split_index), with_probabilities=True)


def _predict_held_out(
    learner: Any,
    X: Dataset,
    y: Labels | None,
    groups: np.ndarray | None,
    times: np.ndarray | None,
    with_probabilities: bool,
    test_indices: np.ndarray,
) -> ModelOutput:
    train_indices = find_training_rows(count_rows(X), test_indices, times)
    groups = None if groups is None else groups[train_indices]
    model = fit_with_groups(
        clone_for_resampling(learner),
        select_rows(X, train_indices),
        select_rows(y, train_indices),
        groups,
    )
    output = ModelOutput.from_model(model, select_rows(X, test_indices), with_probabilities)
    return replace(output, row_indices=test_indices)
