"""The held-out score of a rule list or a scorecard as a function of its size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symml.data.dataset import Dataset, Labels
from symml.errors import ModelError
from symml.experiments.cross_validation import cross_validate
from symml.experiments.scoring import has_rare_label, score_model
from symml.learners.evaluation import allow_integer_classes, check_task, compute_model_size
from symml.models.label_validation import resolve_labels
from symml.preparation.feature_scores import is_continuous_target
from symml.progress import suppress_notes_and_progress, track_progress
lazy from symml.learners.rulelist.learner import RuleList
lazy from symml.learners.scorecard.learner import Scorecard, ScorecardRegressor

SIMPLICITY_FACTOR = 0.4  # low enough that `max_conditions`, not `simplicity`, limits the size
DEFAULT_SIZE_COUNT = 8
MAX_SIZE_FACTOR = 3  # the largest default limit, as a multiple of the unconstrained size
MIN_REFERENCE_SIZE = 3
PROHIBITIVE_SIMPLICITY = 1e9  # leaves only the pinned rules


class TradeOffPoint(NamedTuple):
    """The size and accuracy of a rule list under one size limit.

    Attributes
    ----------
    max_conditions : int or None
        The limit on the number of conditions.
    rules, conditions : int
        The size of the list fitted on all rows, without its default rule.
    training_accuracy : float
        That list's accuracy on its training rows.
    accuracy : float
        The cross-validated accuracy under the same limit.
    """

    max_conditions: int | None
    rules: int
    conditions: int
    training_accuracy: float
    accuracy: float


class AucTradeOffPoint(NamedTuple):
    """A `TradeOffPoint` of a scorecard for two classes."""

    max_conditions: int | None
    rules: int
    conditions: int
    training_auc: float
    auc: float


class R2TradeOffPoint(NamedTuple):
    """A `TradeOffPoint` of a scorecard for a number."""

    max_conditions: int | None
    rules: int
    conditions: int
    training_r2: float
    r2: float


type AnyTradeOffPoint = TradeOffPoint | AucTradeOffPoint | R2TradeOffPoint
type SizedLearner = RuleList | Scorecard | ScorecardRegressor


def trade_off(
    X: Dataset,
    y: Labels | None = None,
    learner: SizedLearner | None = None,
    sizes: Sequence[int] | None = None,
    cv: int = 5,
    regression: bool | None = None,
) -> list[AnyTradeOffPoint]:
    """Evaluate a rule list or a scorecard under a range of limits on its number of conditions.

    Parameters
    ----------
    X : table or first-order examples
        The examples.
    y : array-like, str or None
        The target values, or the name of the target column of `X`.
    learner : RuleList, Scorecard or ScorecardRegressor, optional
        The learner to vary. The default is a scorecard for a number or a rare class, and otherwise
        `RuleList()`.
    sizes : sequence of int, optional
        The values of `max_conditions`. The default is up to eight limits, from the smallest model
        to three times the size that `learner` chooses.
    cv : int, default=5
        The number of folds.
    regression : bool, optional
        False treats numeric target values as classes. The default is inferred from `y`.

    Returns
    -------
    list of TradeOffPoint
        The point for `learner` as given, followed by one for each limit. For a scorecard, the last
        two fields are `training_auc` and `auc`, or `training_r2` and `r2`.

    Raises
    ------
    ModelError
        If `learner` is of another type, or predicts classes and the target is numeric.

    Examples
    --------
    >>> X, y = {"width": [1, 2, 8, 9] * 10}, ["small", "small", "large", "large"] * 10
    >>> [point.max_conditions for point in trade_off(X, y, sizes=[1], cv=2)]
    [None, 1]
    """
    X, y = resolve_labels(X, y)
    regression = is_continuous_target(np.asarray(y)) if regression is None else regression
    learner = learner or _choose_learner(np.asarray(y), regression)
    if not isinstance(learner, RuleList | Scorecard | ScorecardRegressor):
        cause = "the trade-off is that of a rule list or a scorecard"
        raise ModelError(cause, fix="give rules(...), scorecard(...), or nothing")
    check_task(learner, regression)
    learner = allow_integer_classes(learner.clone())
    default_point = _evaluate_size_limit(learner, X, y, cv)
    if sizes is None or not len(sizes):
        with suppress_notes_and_progress():
            min_size = 1 + _count_pinned_conditions(learner, X, y)
        max_size = MAX_SIZE_FACTOR * max(default_point.conditions, MIN_REFERENCE_SIZE)
        sizes = np.unique(np.geomspace(min_size, max_size, DEFAULT_SIZE_COUNT).round()).tolist()
    relaxed_learner = learner.clone().set_params(simplicity=learner.simplicity * SIMPLICITY_FACTOR)
    limited_learners = [
        relaxed_learner.clone().set_params(max_conditions=int(size)) for size in sizes
    ]
    return [
        default_point,
        *(
            _evaluate_size_limit(limited_learner, X, y, cv)
            for limited_learner in track_progress(limited_learners, "trying sizes")
        ),
    ]


def _choose_learner(labels: np.ndarray, regression: bool) -> SizedLearner:
    if regression:
        return ScorecardRegressor()
    return Scorecard() if has_rare_label(labels, regression) else RuleList()


def _count_pinned_conditions(learner: SizedLearner, X: Dataset, y: Labels | None) -> int:
    if not learner.pinned:
        return 0
    minimal_learner = learner.clone().set_params(simplicity=PROHIBITIVE_SIMPLICITY)
    return compute_model_size(minimal_learner.fit(X, y))


def _evaluate_size_limit(
    learner: SizedLearner, X: Dataset, y: Labels | None, cv: int
) -> AnyTradeOffPoint:
    point_type: type[AnyTradeOffPoint] = TradeOffPoint
    measure = "accuracy"
    if isinstance(learner, Scorecard):
        point_type, measure = AucTradeOffPoint, "roc_auc"
    elif isinstance(learner, ScorecardRegressor):
        point_type, measure = R2TradeOffPoint, "r2"
    with suppress_notes_and_progress():
        held_out_score = cross_validate(learner, X, y, cv, measure=measure).score
        model = learner.clone().fit(X, y)
    sizes = learner.max_conditions, len(model.rules_) - 1, compute_model_size(model)
    return point_type(*sizes, score_model(model, X, y)[measure], held_out_score)
