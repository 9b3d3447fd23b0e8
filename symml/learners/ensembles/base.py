"""Base classes of ensembles, which fit members and aggregate their outputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from symml.data.dataset import Dataset, select_rows
from symml.data.table import Table
from symml.data.targets import Target
from symml.errors import ModelError
from symml.learners.base.meta_estimator import MetaEstimator, fit_weighted, get_final_estimator
from symml.learners.base.relational_input import EstimatorInput, RelationalInputMixin
from symml.learners.base.supervised import BaseClassifier, BaseRegressor, SupervisedEstimator
from symml.learners.explanation_text import format_count, format_truncated_list, format_value
from symml.learners.serialization.redaction import TestedValues, merge_tested_values
from symml.models.classifier import is_first_order
from symml.models.labels import align_labels
from symml.parallel import run_parallel
from symml.progress import suppress_notes_and_progress
lazy from symml.learners.bayes.naive_bayes import NaiveBayes
lazy from symml.learners.linear import LinearRegression
lazy from symml.learners.neighbours.learner import KNN, KNNRegressor
lazy from symml.learners.tree.learner import DecisionTree, DecisionTreeRegressor

type EnsembleMember = BaseClassifier | BaseRegressor | MetaEstimator
"""A supervised estimator, or a pipeline or search that ends in one."""

type NamedMembers = Sequence[EnsembleMember | tuple[str, EnsembleMember]]
"""Members, each optionally with a name."""


class BaseEnsemble(RelationalInputMixin, SupervisedEstimator):
    """Averages the outputs of `estimators_`, weighted by `estimator_weights_`.

    A member's output has one row per input row, with a column per class or, in regression, one
    column. Members receive first-order data without propositionalization.
    """

    estimators_: Sequence[EnsembleMember]
    estimator_weights_: np.ndarray
    classes_: np.ndarray
    random_state: int | None = 0
    n_jobs: int | None = None
    _uses_soft_voting = True  # whether a member's output is probabilities or a one-hot vote

    def has_valid_state(self) -> bool:
        are_fitted = all(member.is_fitted for member in self.estimators_)
        return are_fitted and self.estimator_weights_.shape == (len(self.estimators_),)

    def _collect_tested_values(self) -> TestedValues:
        return merge_tested_values(member._collect_tested_values() for member in self.estimators_)

    def _is_relational_input(self, X: Dataset) -> bool:
        return is_first_order(X)

    def _validate_input(self, X: Dataset) -> Any:
        """Validate `X` and make a table C-contiguous, so that each tree need not copy it."""
        table = super()._validate_input(X)
        if self.has_relational_input_:
            return table
        return replace(table, values=np.ascontiguousarray(table.values))

    def _validate_member(self, member: EnsembleMember) -> EnsembleMember:
        """Return `member`, or raise ModelError unless it predicts this ensemble's target type."""
        if not isinstance(get_final_estimator(member), SupervisedEstimator):
            hint = "use one of symml's learners, as in bagging(tree) or Bagging(DecisionTree())"
            raise ModelError(f"{member!r} cannot be a member of an ensemble", fix=hint)
        if member.regression != self.regression:
            actual, expected = ("numbers", "classes")
            if self.regression:
                actual, expected = expected, actual
            message = f"{member!r} predicts {actual}, not {expected}"
            raise ModelError(message, fix="choose another member, or another target")
        return member

    def _run_jobs[T](self, jobs: Sequence[Callable[[], T]]) -> list[T]:
        self._validate_numeric_parameter("n_jobs", -1024, 1024, integer=True, allow_none=True)
        return run_parallel(jobs, "fitting members", self.n_jobs)

    def _generate_seeds(self, count: int) -> list[int]:
        self._validate_numeric_parameter("random_state", 0, integer=True, allow_none=True)
        return np.random.default_rng(self.random_state).integers(2**31 - 1, size=count).tolist()

    def _decode_labels(self, y: np.ndarray) -> Target:
        """Return the original labels, which members' rules and class weights refer to."""
        return Target(self.target_, y if self.regression else self.classes_[y])

    def _predict_member_codes(self, member: EnsembleMember, X: EstimatorInput) -> np.ndarray:
        """Return the index in `classes_` of the class that `member` predicts for each row."""
        with suppress_notes_and_progress():
            return align_labels(member.predict(X), self.classes_)[1]

    def _compute_member_outputs(self, member: EnsembleMember, X: EstimatorInput) -> np.ndarray:
        with suppress_notes_and_progress():
            if self.regression:
                return member.predict(X)[:, None]
            assert not isinstance(member, BaseRegressor)
            outputs = np.zeros((len(X), len(self.classes_)))
            if self._uses_soft_voting:
                class_indices = align_labels(member.classes_, self.classes_)[1]
                outputs[:, class_indices] = member.predict_proba(X)
            else:
                outputs[np.arange(len(X)), self._predict_member_codes(member, X)] = 1
            return outputs

    def _aggregate_outputs(self, X: EstimatorInput) -> np.ndarray:
        """Return the weighted mean of the members' outputs."""
        pairs = zip(self.estimators_, self.estimator_weights_, strict=True)
        total = sum(weight * self._compute_member_outputs(member, X) for member, weight in pairs)
        return total / self.estimator_weights_.sum()

    def _proba(self, table: Table) -> np.ndarray:
        """Return the probabilities, rounded so that ties are exact and the first class wins."""
        return self._aggregate_outputs(table).round(12)

    def _predict(self, table: Table) -> np.ndarray:
        return self._aggregate_outputs(table)[:, 0]

    def _collect_member_predictions(self, X: EstimatorInput) -> np.ndarray:
        """Return predicted values or class codes, of shape (row_count, member_count)."""
        predict_member = (
            self._compute_member_outputs if self.regression else self._predict_member_codes
        )
        return np.column_stack([predict_member(member, X) for member in self.estimators_])

    def explain(self, X: Dataset) -> list[str]:
        """Explain the prediction for each row.

        Parameters
        ----------
        X : table-like or observations
            The input rows.

        Returns
        -------
        list of str
            Each prediction, with a summary of the members' predictions.
        """
        member_predictions = self._collect_member_predictions(self._validate_input(X))
        pairs = zip(self.predict(X), member_predictions, strict=True)
        return [
            f"{format_value(prediction)}: {self._format_member_predictions(row)}"
            for prediction, row in pairs
        ]

    def _format_member_predictions(self, member_predictions: np.ndarray) -> str:
        members_text = format_count(len(member_predictions), "member")
        if self.regression:
            minimum = format_value(member_predictions.min())
            maximum = format_value(member_predictions.max())
            return f"the mean of {members_text}, which say from {minimum} to {maximum}"
        counts = np.bincount(member_predictions)
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        vote_texts = [f"{counts[code]} for {format_value(self.classes_[code])}" for code in order]
        return f"of {members_text}, {format_truncated_list(vote_texts)}"


class HeterogeneousEnsemble(BaseEnsemble):
    """An ensemble of different estimators, which `member_names_` names."""

    estimators: NamedMembers | None
    member_names_: list[str]

    def _build_default_members(self) -> NamedMembers:
        if self.regression:
            return [DecisionTreeRegressor(), KNNRegressor(), LinearRegression()]
        return [DecisionTree(), KNN(), NaiveBayes()]

    def _resolve_members(self) -> list[tuple[str, EnsembleMember]]:
        """Return (name, member) pairs. An unnamed entry of `estimators` is named by its repr."""
        entries = self._build_default_members() if self.estimators is None else self.estimators
        if not isinstance(entries, list | tuple) or not entries:
            hint = "list the learners, as in voting(tree, knn, naive_bayes)"
            raise ModelError(f"estimators must be a non-empty list, got {entries!r}", fix=hint)
        named_members = [
            entry if isinstance(entry, tuple | list) and len(entry) == 2 else (repr(entry), entry)
            for entry in entries
        ]
        names = _deduplicate_names([str(name) for name, _ in named_members])
        members = [self._validate_member(member) for _, member in named_members]
        return list(zip(names, members, strict=True))

    @property
    def named_estimators_(self) -> dict[str, EnsembleMember]:
        return dict(zip(_deduplicate_names(self.member_names_), self.estimators_, strict=True))

    def _format_member_predictions(self, member_predictions: np.ndarray) -> str:
        prediction_texts = map(
            format_value,
            member_predictions if self.regression else self.classes_[member_predictions],
        )
        pairs = zip(self.member_names_, prediction_texts, strict=True)
        return ", ".join(f"{name} says {text}" for name, text in pairs)


def _deduplicate_names(names: Sequence[str]) -> list[str]:
    """Return the names, each repeat followed by its position, as in `KNN() #2`."""
    return [f"{name} #{k + 1}" if name in names[:k] else name for k, name in enumerate(names)]


def fit_member(
    estimator: EnsembleMember,
    X: EstimatorInput,
    y: Target,
    weights: np.ndarray,
    seed: int | None = None,
) -> EnsembleMember:
    """Return a clone of `estimator`, fitted on the rows with positive `weights`.

    If `seed` is not None, it replaces every `random_state` parameter of the clone.
    """
    member, row_indices = estimator.clone(), np.flatnonzero(weights)
    if seed is not None:
        seed_keys = [
            key for key in member.get_params() if key.rpartition("__")[2] == "random_state"
        ]
        member.set_params(**dict.fromkeys(seed_keys, seed))
        get_final_estimator(member)._is_resampled = True
    if len(row_indices) < len(weights):
        X, y, weights = select_rows(X, row_indices), y[row_indices], weights[row_indices]
    with suppress_notes_and_progress():
        return fit_weighted(member, X, y, None if (weights == 1).all() else weights)


def compute_sample_size(row_count: int, max_samples: float) -> int:
    """Return the sample size. `max_samples` is a fraction of `row_count` or, above 1, a count."""
    return max(1, round(max_samples if max_samples > 1 else max_samples * row_count))


def draw_sample_weights(
    weights: np.ndarray, seed: int, max_samples: float = 1.0, with_replacement: bool = True
) -> np.ndarray:
    """Draw a sample of size `max_samples`, and return each row's weight in it.

    With replacement, rows are drawn with probability proportional to `weights`, and the result is
    the draw count. Without, rows are drawn uniformly and keep their `weights`.
    """
    rng, row_indices = np.random.default_rng(seed), np.flatnonzero(weights)
    sample_size = compute_sample_size(len(row_indices), max_samples)
    if not with_replacement:
        return weights * np.bincount(
            rng.permutation(row_indices)[:sample_size], minlength=len(weights)
        )
    if weights.min() < weights.max():
        return rng.multinomial(sample_size, weights / weights.sum()).astype(float)
    drawn_indices = rng.integers(len(weights), size=sample_size)
    return np.bincount(drawn_indices, minlength=len(weights)).astype(float)
