"""`Tune`: hyperparameter search by cross-validation on the training data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from math import prod
from typing import Any, Self

import numpy as np

from symml.data.dataset import Dataset, Labels, SampleWeight
from symml.errors import DataError, LimitError, ModelError
from symml.files import PathLike
from symml.learners.base.estimator import Estimator
from symml.learners.base.meta_estimator import (
    MetaEstimator,
    UnavailableAttributeError,
    fit_weighted,
    get_final_estimator,
)
from symml.learners.evaluation import LabelledData, check_is_predictor, run_fold
from symml.measures.registry import Measure, Predictions
from symml.models.label_validation import validate_weights
from symml.models.protocol import DatasetReader, get_schema
from symml.parallel import run_parallel
lazy from symml.learners.scorecard.learner import Scorecard

USAGE_HINT = "write, for instance, tune(tree, max_depth=[2, 4])"
MAX_CANDIDATES = 10_000
MAX_LISTED_CANDIDATES = 20  # with more candidates, `str` shows only the best
SCORE_DECIMALS = 12  # scores that are equal to this precision are tied
DEFAULT_GRIDS: dict[str, list[object]] = {
    "max_depth": [2, 4, 8, None],
    "simplicity": [2, 1, 0.7, 0.5],
    "n_neighbors": [1, 3, 7, 15],
    "C": [0.1, 1, 10, 100],
}


@dataclass(eq=False, repr=False)
class Tune(MetaEstimator):
    """Grid search by cross-validation, followed by a fit on all rows with the best parameters.

    Ties go to the first combination. The best score in `results_` is optimistically biased:
    evaluate the whole search with `cross_validate` or `compare`. Prediction methods and other
    fitted attributes are delegated to `best_estimator_`.

    Parameters
    ----------
    estimator : Estimator, default=None
        The learner or pipeline to tune. It is required.
    grid : mapping of str to sequence, default=None
        The values to try for each parameter. If None, default values are tried for whichever of
        `max_depth`, `simplicity`, `n_neighbors` and `C` the estimator has.
    cv : int or float, default=5
        The number of folds or, below 1, the fraction of rows to validate on.
    measure : str, default=None
        The name of the measure to optimise. If None, `"accuracy"`, `"roc_auc"` for a scorecard of
        two classes, or `"rmse"` for a numeric target.
    positive : object, default=None
        The positive class of a binary measure. If None, the less frequent of two classes.
    n_jobs : int, default=None
        The number of joblib workers. None or -1 uses every core.
    random_state : int or None, default=0
        The seed of the split into folds.

    Attributes
    ----------
    best_estimator_ : Estimator
        A clone of `estimator`, fitted on all rows with `best_params_`.
    best_params_ : dict
        The combination with the best score.
    results_ : list of (dict, float)
        Each combination and its cross-validated score.
    measure_ : Measure
        The measure that was optimised.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.
    LimitError
        From `fit`, if `grid` has more than 10,000 combinations.

    Examples
    --------
    >>> from symml import DecisionTree
    >>> search = Tune(DecisionTree(), {"max_depth": [0, 1]}, cv=2)
    >>> search.fit({"x": [1, 2, 3, 4, 5, 11, 12, 13, 14, 15]}, list("aaaaabbbbb")).best_params_
    {'max_depth': 1}
    """

    estimator: Estimator | None = None
    grid: Mapping[str, Sequence[object]] | None = None
    cv: float = 5
    measure: str | None = None
    positive: object = None
    n_jobs: int | None = None
    random_state: int | None = 0

    accepts_groups = True

    @classmethod
    def from_parameters(cls, **parameters: Any) -> Self:
        """Return the search that a SPEC describes. Unknown parameter names are added to `grid`."""
        search_parameters = {
            name: parameters.pop(name) for name in cls().get_params() if name in parameters
        }
        grid = search_parameters.get("grid", {}) | parameters
        search_parameters["grid"] = grid or None
        return cls(**search_parameters)

    def fit(
        self,
        X: Dataset,
        y: Labels | None = None,
        sample_weight: SampleWeight | None = None,
        groups: Labels | None = None,
    ) -> Self:
        """Score every combination in `grid`, and fit the best on all rows.

        Parameters
        ----------
        X : Dataset
            The training data: a table, a data frame, an array, a list of rows, a dict of columns or
            first-order observations.
        y : array-like of shape (row_count,) or str, default=None
            The labels, or the name of the column of `X` that holds them. May be None if `X` holds
            labelled observations.
        sample_weight : array-like of shape (row_count,), default=None
            The weight of each row in every fold's fit and score, and in the final fit.
        groups : array-like of shape (row_count,) or str, default=None
            The group of each row, or the name of the column that holds it. No group is split
            between folds.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._reset()
        if not isinstance(self.estimator, Estimator):
            raise ModelError("tune needs one learner", fix=USAGE_HINT)
        candidates = self._build_candidates(self.estimator)
        full_data = LabelledData.from_dataset(X, y, self.regression, groups)
        data = full_data
        if sample_weight is not None:
            weights = validate_weights(sample_weight, len(full_data))
            data = replace(full_data, weights=weights)[np.flatnonzero(weights)]
        self._validate_numeric_parameter("cv", 0.01)
        measure = data.build_measure(self.measure or _choose_measure(self.estimator), self.positive)
        group_count = len(data) if data.split_groups is None else int(data.split_groups.max()) + 1
        if len(data) < 2:
            raise DataError("tuning cannot make folds of 1 sample")
        test_folds = data.generate_test_indices(
            min(self.cv, group_count), seed=self.random_state or 0
        )
        estimators = [self.estimator.clone().set_params(**parameters) for parameters in candidates]
        scores = self._score_candidates(estimators, data, test_folds, measure)
        signed_scores = measure.sign * np.round(scores, SCORE_DECIMALS)
        best_index = int(np.nan_to_num(signed_scores, nan=-np.inf).argmax())
        self.inner_ = fit_weighted(estimators[best_index], full_data.X, full_data.y, sample_weight)
        self.results_ = list(zip(candidates, scores, strict=True))
        self.best_params_ = candidates[best_index]
        self.measure_ = measure
        self.schema_ = get_schema(self.inner_)
        return self

    def _score_candidates(
        self,
        estimators: list[Estimator],
        data: LabelledData,
        test_folds: list[np.ndarray],
        measure: Measure,
    ) -> list[float]:
        fold_count = len(test_folds)
        jobs = [
            partial(run_fold, estimator, data, test_indices, measure.needs_probabilities)
            for estimator in estimators
            for test_indices in test_folds
        ]
        predictions = [
            trial.predictions for trial in run_parallel(jobs, "tuning", self.n_jobs, len(data))
        ]
        predictions_by_candidate = (
            predictions[i * fold_count : (i + 1) * fold_count] for i in range(len(estimators))
        )
        weights = None if data.weights is None else data.weights[np.concatenate(test_folds)]
        return [
            measure(Predictions.concatenate_parts(fold_predictions), weights)
            for fold_predictions in predictions_by_candidate
        ]

    def _build_candidates(self, estimator: Estimator) -> list[dict[str, object]]:
        check_is_predictor(estimator, repr(estimator))
        parameter_names = {key.rpartition("__")[2] for key in estimator.get_params()}
        grid = self.grid or {
            name: default_values
            for name, default_values in DEFAULT_GRIDS.items()
            if name in parameter_names
        }
        value_lists = [
            entry if isinstance(entry, list | tuple | range | np.ndarray) else [entry]
            for entry in grid.values()
        ]
        if not grid or not all(map(len, value_lists)):
            raise ModelError("tune needs values to try", fix=USAGE_HINT)
        if (candidate_count := prod(map(len, value_lists))) > MAX_CANDIDATES:
            message = (
                f"grid has {candidate_count:,} combinations, and the limit is {MAX_CANDIDATES:,}"
            )
            raise LimitError(message, fix="try fewer values")
        return [dict(zip(grid, values, strict=True)) for values in product(*value_lists)]

    def _get_wrapped_estimator(self) -> Estimator | None:
        return self.estimator

    @property
    def best_estimator_(self) -> Any:
        """The estimator that was fitted on all rows with `best_params_`."""
        return self.inner_

    @property
    def read_data(self) -> Callable[..., tuple[Dataset, Labels | None]]:
        """The `read_data` method of the tuned estimator, if it has one."""
        inner = self.inner_ if self.is_fitted else self.estimator
        if not isinstance(inner, DatasetReader):
            raise UnavailableAttributeError(f"{inner!r} has no read_data")
        return inner.read_data

    def save(self, path: PathLike) -> None:
        """Write `best_estimator_` in its own format, without the search results.

        Parameters
        ----------
        path : str or path-like
            The output file.
        """
        self._check_is_fitted()
        self.inner_.save(path)

    def _format_results(self) -> list[str]:
        return [
            f"% {'chose' if parameters is self.best_params_ else 'tried'} "
            + ", ".join(f"{name}={value}" for name, value in parameters.items())
            + f": {self.measure_.name} {self.measure_.format_value(score)} in tuning"
            for parameters, score in self.results_
            if len(self.results_) <= MAX_LISTED_CANDIDATES or parameters is self.best_params_
        ]

    def _format_comments(self) -> list[str]:
        return self._format_results() + super()._format_comments()

    def __str__(self) -> str:
        if not self.is_fitted:
            return repr(self)
        return "\n".join([*self._format_results(), str(self.inner_)])


def _choose_measure(estimator: Estimator) -> str | None:
    """Return `roc_auc` for a scorecard, as accuracy on a rare class favours having no rules."""
    return "roc_auc" if isinstance(get_final_estimator(estimator), Scorecard) else None
