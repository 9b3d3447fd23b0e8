"""Steps that turn categories into numbers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symml.data.dataset import Labels
from symml.data.table import Table
from symml.errors import ModelError
from symml.learners.base.estimator import ObjectState
from symml.learners.serialization.redaction import TestedValues
from symml.learners.transformers.base import (
    ColumnBlock,
    ColumnSelection,
    Transformer,
    recode_categories,
)
from symml.logic.schema import NUMBER, Attribute, format_category
from symml.preparation.encoding import MAX_CATEGORY_COUNT, MatrixEncoder


def _is_category(attribute: Attribute) -> bool:
    return not attribute.is_ordered


class OneHot(Transformer):
    """Replace each categorical column with one 0/1 indicator column per training category.

    A column with missing training values also gets an indicator for them.

    Parameters
    ----------
    columns : str or sequence of str, default=()
        The columns to encode. By default, every categorical column.
    max_categories : int or None, default=256
        Only this many of a column's most frequent categories get an indicator. None means all.

    Attributes
    ----------
    output_sources_ : dict of str to tuple of str
        The source columns of each column that is added or modified.
    removed_names_ : set of str
        The attribute names of the columns that are removed.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.

    Examples
    --------
    >>> OneHot().fit_transform({"job": ["cook", "vet"]}).row(0)
    {'job_cook': 1, 'job_vet': 0}
    """

    def __init__(
        self, columns: ColumnSelection = (), max_categories: int | None = MAX_CATEGORY_COUNT
    ) -> None:
        self.columns, self.max_categories = columns, max_categories

    def _fit(self, table: Table, y: Labels | None) -> None:
        self._validate_numeric_parameter("max_categories", 1, integer=True, allow_none=True)
        self.encoders_: dict[int, tuple[MatrixEncoder, tuple[Attribute, ...]]] = {}
        for j in self._select_columns(table, _is_category, "categories"):
            source = table.attributes[j]
            encoder = MatrixEncoder.fit(
                table.select_columns([j]), max_categories=self.max_categories
            )
            values = [(*source.categories, "(missing)")[code] for code in encoder.indicators[:, 1]]
            headers = [f"{source.column}={value}" for value in values]
            self.encoders_[j] = (
                encoder,
                self._create_attributes(headers, Attribute("", NUMBER), source),
            )
            self.removed_names_.add(source.name)

    def _trace_tested_values(self, tested_values: TestedValues) -> TestedValues:
        traced = super()._trace_tested_values(tested_values)
        for encoder, indicator_attributes in self.encoders_.values():
            source, codes = encoder.attributes[0], encoder.indicators[:, 1].tolist()
            for code, indicator in zip(codes, indicator_attributes, strict=True):
                if code >= 0 and indicator.name in tested_values:
                    traced[source.name] = traced[source.name] | {source.categories[code]}
        return traced

    def _get_private_names(self, tested_values: TestedValues) -> list[str]:
        if not self.is_fitted:
            return []
        indicator_attributes = (
            indicator for _, indicators in self.encoders_.values() for indicator in indicators
        )
        return [
            text
            for indicator in indicator_attributes
            if indicator.name not in tested_values
            for text in (indicator.name, indicator.column)
        ]

    def apply_to_table(self, table: Table) -> Table:
        blocks: dict[int, ColumnBlock] = {}
        for j, (encoder, indicator_attributes) in self.encoders_.items():
            fitted_categories, values = encoder.attributes[0].categories, table.values[:, j]
            codes = np.nan_to_num(
                recode_categories(table.attributes[j], values, fitted_categories),
                nan=len(fitted_categories),
            )
            codes[np.isnan(values)] = np.nan
            blocks[j] = (
                indicator_attributes,
                encoder.transform(Table(encoder.attributes, codes[:, None])),
            )
        return self._replace_columns(table, blocks)


class Ordinal(Transformer):
    """Replace each category with its index in an order, starting from 0.

    A category that is not in the fitted order becomes a missing value.

    Parameters
    ----------
    columns : str or sequence of str, default=()
        The columns to encode. By default, every categorical column.
    order : sequence of str, default=()
        The categories in increasing order. By default, an ordinal column's levels, followed by
        the training categories in the column's own order.

    Attributes
    ----------
    orders_ : dict of int to list of str
        The order for each encoded column index.

    Raises
    ------
    ModelError
        From `fit`, if a named column is numeric, or `order` omits a training category.

    Examples
    --------
    >>> Ordinal(order=["low", "high"]).fit_transform({"risk": ["high", "low"]}).row(0)
    {'risk': 1}
    """

    def __init__(self, columns: ColumnSelection = (), order: Sequence[str] = ()) -> None:
        self.columns, self.order = columns, order

    def _fit(self, table: Table, y: Labels | None) -> None:
        self.orders_: dict[int, list[str]] = {}
        for j in self._select_columns(table, _is_category, "categories"):
            attribute, codes = table.attributes[j], np.unique(table.values[:, j])
            observed_categories = [
                attribute.categories[int(code)] for code in codes[~np.isnan(codes)]
            ]
            default_order = list(dict.fromkeys([*attribute.levels, *observed_categories]))
            self.orders_[j] = [format_category(value) for value in self.order] or default_order
            if omitted_categories := sorted(set(observed_categories).difference(self.orders_[j])):
                omitted = omitted_categories[0]
                message = f"{attribute.column} has the value {omitted}, which order leaves out"
                raise ModelError(message, fix="list every value, or name the columns to encode")
        self._mark_modified(table, self.orders_)

    def _redact_state(self, state: ObjectState, tested_values: TestedValues) -> ObjectState:
        if self.is_fitted:
            state["orders_"] = {
                j: order if self.schema_[j].name in tested_values else []
                for j, order in self.orders_.items()
            }
        return super()._redact_state(state, tested_values)

    def _trace_tested_values(self, tested_values: TestedValues) -> TestedValues:
        orders = {self.schema_[j].name: set(order) for j, order in self.orders_.items()}
        traced = super()._trace_tested_values(tested_values)
        return {name: orders.get(name, values) for name, values in traced.items()}

    def apply_to_table(self, table: Table) -> Table:
        blocks: dict[int, ColumnBlock] = {}
        for j, order in self.orders_.items():
            numeric_attribute = replace(table.attributes[j], kind=NUMBER, categories=())
            blocks[j] = (
                [numeric_attribute],
                recode_categories(table.attributes[j], table.values[:, j], order),
            )
        return self._replace_columns(table, blocks)
