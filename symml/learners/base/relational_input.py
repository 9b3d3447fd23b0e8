"""A mixin for estimators that can use first-order observations without propositionalization."""

from typing import Any

import numpy as np

from symml.data.dataset import Dataset, Labels
from symml.data.observations import are_observations
from symml.data.table import Table
from symml.errors import DataError
from symml.learners.base.estimator import Estimator
from symml.logic.program import Observation
from symml.models.block_model import extract_observations

type EstimatorInput = Table | list[Observation]
"""The rows of a table, or first-order observations."""


class RelationalInputMixin(Estimator):
    """If `_is_relational_input(X)`, `_fit` and prediction get observations instead of a table."""

    has_relational_input_: bool

    def _is_relational_input(self, X: Dataset) -> bool:
        raise NotImplementedError

    def _fit_schema(self, X: Dataset, y: Labels | None = None) -> Any:
        is_relational = self._is_relational_input(X := extract_observations(X))
        observations = self._validate_observations(X) if is_relational else None
        if is_relational:
            X = Table((), np.empty((1, 0)))  # observations have no columns, so the schema is empty
        table = super()._fit_schema(X, y)
        self.has_relational_input_ = is_relational
        return observations or table

    def _validate_input(self, X: Dataset) -> Any:
        self._check_is_fitted()
        if self.has_relational_input_:
            return self._validate_observations(X)
        return super()._validate_input(X)

    def _validate_observations(self, X: Dataset) -> list[Observation]:
        if isinstance(X := extract_observations(X), Observation):
            return [X]
        if not are_observations(X):
            message = f"this {type(self).__name__} takes first-order observations, not a table"
            raise DataError(message, fix="write each as `observation NAME { ... }.`")
        return list(X)
