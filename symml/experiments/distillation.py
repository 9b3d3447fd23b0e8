"""Model distillation: fitting an interpretable model to another model's predictions."""

from typing import Any

import numpy as np

from symml.data.dataset import Dataset, select_rows
from symml.data.frames import as_table
from symml.data.observations import are_observations
from symml.data.table import Table
from symml.data.targets import Target
from symml.learners.base.estimator import Estimator
from symml.learners.evaluation import check_is_predictor, check_task, find_split_groups
from symml.learners.specs import from_spec
from symml.measures.splits import assign_folds
from symml.models.block_model import extract_observations
from symml.models.labels import factorize_labels
from symml.models.protocol import HasSchema, HasTarget, HasTask, Predictor

HOLDOUT_FOLD_COUNT = 4  # one of these folds is held out to measure fidelity


def distil(
    model: Predictor, X: Dataset, learner: Estimator | str | None = None, random_state: int = 0
) -> Any:
    """Fit `learner` to the predictions of `model` on three quarters of `X`.

    Parameters
    ----------
    model : fitted model
        The model to imitate.
    X : table or first-order examples
        Unlabelled examples.
    learner : estimator or str, optional
        The default is a rule list, or a regression tree if `model` predicts a numeric target.
    random_state : int, default=0
        The seed that selects the held-out rows.

    Returns
    -------
    estimator
        A fitted clone of `learner`. Its `fidelity_` is the accuracy (or R²) against `model` on
        the held-out rows, and its `held_out_` is the number of those rows.

    Raises
    ------
    ModelError
        If `learner` cannot predict the target of `model`.

    Examples
    --------
    >>> import symml
    >>> X, y = {"width": [1, 2, 8, 9] * 10}, ["small", "small", "large", "large"] * 10
    >>> distil(symml.KNN().fit(X, y), X, "tree").fidelity_
    1.0
    """
    X = extract_observations(X)
    predicted = np.asarray(model.predict(X))
    if not are_observations(X) and not isinstance(X, Table):
        X = (
            as_table(X, model.schema_, model.required_names_)
            if isinstance(model, HasSchema)
            else as_table(X)
        )
    y = Target(model.target_, predicted) if isinstance(model, HasTarget) else predicted
    has_fractional_values = predicted.dtype.kind == "f" and bool((predicted % 1).any())
    regression = model.regression if isinstance(model, HasTask) else has_fractional_values
    learner = learner or ("tree" if regression else "rules")
    student: Any = from_spec(learner, regression) if isinstance(learner, str) else learner.clone()
    check_is_predictor(student, repr(student))
    check_task(student, regression)
    groups = find_split_groups(X, factorize_labels(predicted)[1])
    is_held_out = (
        assign_folds(np.zeros(len(y), np.intp), HOLDOUT_FOLD_COUNT, random_state, groups) == 0
    )
    train_indices, test_indices = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
    student.fit(select_rows(X, train_indices), y[train_indices])
    student.fidelity_ = student.score(select_rows(X, test_indices), y[test_indices])
    student.held_out_ = len(test_indices)
    return student
