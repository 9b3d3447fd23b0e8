"""The base class of `Pipeline` and `Tune`, which fit another estimator and delegate to it."""

from collections.abc import Callable
from typing import Any

lazy from sklearn.utils import Tags

from symml.data.dataset import Dataset, Labels, SampleWeight
from symml.errors import ModelError
from symml.learners.base.estimator import Estimator
from symml.learners.serialization.redaction import TestedValues
from symml.models.label_validation import resolve_labels
from symml.models.linear_equation import LinearEquations, has_equations

DELEGATED_METHODS = (
    "predict",
    "predict_proba",
    "decision_function",
    "decide",
    "explain",
    "scores",
)


class UnavailableAttributeError(ModelError, AttributeError):
    """An AttributeError that makes a protocol check fail, with a message that states the cause."""


def get_final_estimator[T](estimator: T) -> T | Estimator:
    """Return the estimator inside any nested meta-estimators, or the innermost empty one."""
    if (
        isinstance(estimator, MetaEstimator)
        and (wrapped := estimator._get_wrapped_estimator()) is not None
    ):
        return get_final_estimator(wrapped)
    return estimator


def is_clusterer(estimator: object) -> bool:
    """Return whether `estimator`, of symml or of scikit-learn, is or ends in a clusterer."""
    return hasattr(get_final_estimator(estimator), "fit_predict")


def fit_weighted[T: Estimator](
    estimator: T, X: Dataset, y: Labels | None, sample_weight: SampleWeight | None
) -> T:
    """Fit `estimator`, passing `sample_weight` only if it is not None."""
    fit_arguments = {} if sample_weight is None else {"sample_weight": sample_weight}
    return estimator.fit(X, y, **fit_arguments)


class MetaEstimator(Estimator):
    """Delegates `DELEGATED_METHODS` and fitted attributes to the fitted estimator `inner_`."""

    inner_: Estimator

    def _get_wrapped_estimator(self) -> Estimator | None:
        """Return the unfitted estimator that `fit` clones, or None if there is none."""
        raise NotImplementedError

    def preprocess_input(self, X: Dataset) -> Dataset:
        """Convert raw rows to the input of `inner_`.

        Parameters
        ----------
        X : Dataset
            Rows with the training columns, which are matched by name if they have names.

        Returns
        -------
        Dataset
            `X` after any transformers.
        """
        return X

    @property
    def regression(self) -> bool:
        wrapped = self._get_wrapped_estimator()
        return isinstance(wrapped, Estimator) and wrapped.regression

    @property
    def build_equations(self) -> Callable[[], LinearEquations]:
        """The method that returns the equations of `inner_`, if it has any, in the raw columns."""
        if not has_equations(inner := self.inner_):
            raise UnavailableAttributeError(f"{inner!r} has no equations")
        return lambda: self._rewrite_equations(inner.build_equations())

    def _rewrite_equations(self, equations: LinearEquations) -> LinearEquations:
        return equations

    def _collect_tested_values(self) -> TestedValues:
        return self.inner_._collect_tested_values()

    def score(
        self, X: Dataset, y: Labels | None = None, sample_weight: SampleWeight | None = None
    ) -> float:
        """Return the score of `inner_`: accuracy for a classifier, or R² for a regressor.

        Parameters
        ----------
        X : Dataset
            Rows with the training columns, which are matched by name if they have names.
        y : array-like of shape (row_count,) or str, default=None
            The labels, or the name of the column of `X` that holds them. May be None if `X` holds
            labelled observations.
        sample_weight : array-like of shape (row_count,), default=None
            The non-negative weight of each row. If None, every weight is 1.

        Returns
        -------
        float
            The score.
        """
        self._check_is_fitted()
        if isinstance(y, str):  # the transformers would drop the target column
            X, y = resolve_labels(X, y)
        score_arguments = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self._call_inner("score", X, y, **score_arguments)

    def _call_inner(self, name: str, X: Dataset, *args: object, **kwargs: object) -> Any:
        """Call the method `name` of `inner_` on the prepared `X`."""
        self._check_is_fitted()
        return getattr(self.inner_, name)(self.preprocess_input(X), *args, **kwargs)

    def _format_comments(self) -> list[str]:
        """Return the comment lines that `str` prints above the model."""
        return self.inner_._format_comments() if isinstance(self.inner_, MetaEstimator) else []

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "inner_" or not vars(self):
            raise AttributeError(name)
        if hasattr(type(self), name):  # a property raised AttributeError, so raise its error again
            return object.__getattribute__(self, name)
        delegate = vars(self).get("inner_", self._get_wrapped_estimator())
        if not ((name in DELEGATED_METHODS or name.endswith("_")) and hasattr(delegate, name)):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        if name not in DELEGATED_METHODS:
            return getattr(delegate, name)

        def call_delegate(X: Dataset, *args: object, **kwargs: object) -> object:
            return self._call_inner(name, X, *args, **kwargs)

        call_delegate.__name__ = name
        return call_delegate

    def __sklearn_tags__(self) -> Tags:
        wrapped = self._get_wrapped_estimator()
        return super().__sklearn_tags__() if wrapped is None else wrapped.__sklearn_tags__()
