"""The base class of estimators that convert data to a table, and so can be pipeline steps."""

import sys
from collections.abc import Collection, Iterable
from typing import Any, Self

import numpy as np
lazy import pandas as pd
lazy from sklearn import get_config
lazy from sklearn.utils import Tags, TransformerTags

from symml.data.dataset import Dataset, Labels
from symml.data.frames import to_frame
from symml.data.table import Table
from symml.errors import ModelError
from symml.learners.base.estimator import Estimator
from symml.learners.serialization.redaction import TestedValues
from symml.logic.classifiers import Test
from symml.logic.program import Statement

OUTPUT_CONTAINERS = ("default", "pandas", "polars")


class BaseTransformer(Estimator):
    """A subclass implements `fit`, `transform_table` and `_get_output_headers`.

    By default every output column depends on every required input column, and the output columns
    cannot be defined in the knowledge base language.
    """

    def transform_table(self, X: Dataset) -> Table:
        """Transform `X` to a table, regardless of `set_output`.

        Parameters
        ----------
        X : Dataset
            Rows with the training columns, which are matched by name if they have names.

        Returns
        -------
        Table
            One output row for each input row.
        """
        raise NotImplementedError

    def transform(self, X: Dataset) -> Any:
        """Transform `X` with the fitted transformer.

        Parameters
        ----------
        X : Dataset
            Rows with the training columns, which are matched by name if they have names.

        Returns
        -------
        Table or DataFrame
            One output row for each input row, in the container that `set_output` selects.
        """
        table = self.transform_table(X)
        container = vars(self).get("_sklearn_output_config", {}).get("transform")
        if container is None and "sklearn" in sys.modules:
            container = get_config()["transform_output"]
        if container == "polars":
            return to_frame(table)
        if container == "pandas":
            index = X.index if isinstance(X, pd.DataFrame) else None
            columns = {column.name: column.to_numpy() for column in to_frame(table)}
            return pd.DataFrame(columns, index=index)
        return table

    def fit_transform(self, X: Dataset, y: Labels | None = None) -> Any:
        """Fit the transformer to `X`, and transform `X`.

        Parameters
        ----------
        X : Dataset
            The training data: a table, a data frame, an array, a list of rows, a dict of columns or
            first-order observations.
        y : array-like of shape (row_count,) or str, default=None
            The labels, or the name of the column of `X` that holds them, if the estimator uses
            labels.

        Returns
        -------
        Table or DataFrame
            The result of `transform(X)`.
        """
        return self.fit(X, y).transform(X)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Select the container that `transform` returns.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, default=None
            `"default"` is a `Table`. None leaves the selection unchanged.

        Returns
        -------
        self
            This transformer.
        """
        if transform not in (None, *OUTPUT_CONTAINERS):
            allowed_values = ", ".join(OUTPUT_CONTAINERS)
            raise ModelError(f"transform must be one of {{{allowed_values}}}, got {transform!r}")
        if transform:
            self._sklearn_output_config = {"transform": transform}
        return self

    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> np.ndarray:
        """Return the headers of the output columns.

        Parameters
        ----------
        input_features : iterable of str, default=None
            New headers for the input columns. They apply to the output columns that have an input
            column's header.

        Returns
        -------
        ndarray of str
            One header for each output column.
        """
        self._check_is_fitted()
        headers = [attribute.column for attribute in self.schema_]
        new_headers = (
            {} if input_features is None else dict(zip(headers, input_features, strict=False))
        )
        return np.array(
            [new_headers.get(header, header) for header in self._get_output_headers()], object
        )

    def _get_output_headers(self) -> list[str]:
        raise NotImplementedError

    def find_source_names(self, names: Iterable[str]) -> set[str]:
        """Return the names of the input columns on which the output columns `names` depend."""
        return self.required_names_

    def _trace_tested_values(self, tested_values: TestedValues) -> TestedValues:
        """Return the tested values of the input columns, given the output's `tested_values`."""
        return self._collect_tested_values()

    def build_statements(self, names: Collection[str]) -> list[Statement] | None:
        """Return statements that define the output columns `names`, or None if none can."""
        return None

    def rewrite_test(self, test: Test) -> Test:
        """Return the form of `test` for a knowledge base that includes `build_statements`."""
        return test

    @property
    def boolean_output_names(self) -> set[str]:
        """The output columns for which `false` is the absence of a fact in a knowledge base."""
        return set()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags()
        return tags
