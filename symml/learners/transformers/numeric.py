"""Steps that modify columns in place: imputation, scaling, binning and outlier handling."""

from dataclasses import dataclass, replace

import numpy as np

from symml.data.column_statistics import ColumnStatistics
from symml.data.dataset import Labels
from symml.data.table import Table
from symml.errors import ModelError
from symml.learners.base.estimator import ObjectState
from symml.learners.serialization.redaction import TestedValues, redact_value
from symml.learners.transformers.base import ColumnBlock, ColumnSelection, Transformer
from symml.logic.schema import CATEGORY, DATE, NUMBER, Attribute, format_category
from symml.logic.terms import Constant
from symml.preparation import binning
from symml.preparation.outliers import compute_fences
from symml.progress import track_progress

INDICATOR_PROTOTYPE = Attribute("flag", CATEGORY, ("false", "true"))


def _is_number(attribute: Attribute) -> bool:
    return attribute.kind == NUMBER


@dataclass(eq=False, repr=False)
class Impute(Transformer):
    """Replace missing values with a statistic of the training values, or with a constant.

    Parameters
    ----------
    columns : str or sequence of str, default=()
        The columns to impute. By default, all.
    method : {"median", "mean", "mode"}, default="median"
        The statistic for numeric columns. Categorical columns always use the mode.
    value : str, number or None, default=None
        A constant to use instead of the statistic.
    flag : bool, default=False
        Whether to add a boolean `NAME_missing` column for each column with missing training values.

    Attributes
    ----------
    fill_values_ : dict of int to float or str
        The replacement for each column index.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.

    Examples
    --------
    >>> Impute().fit_transform({"age": [20, 30, 70, None]}).row(3)
    {'age': 30}
    """

    columns: ColumnSelection = ()
    method: str = "median"
    value: Constant | None = None
    flag: bool = False

    def _fit(self, table: Table, y: Labels | None) -> None:
        self._validate_choice_parameter("method", ["median", "mean", "mode"])
        self.fill_values_: dict[int, float | str] = {}
        self.indicators_: dict[int, tuple[Attribute, ...]] = {}
        for j in self._select_columns(table, lambda a: True, ""):
            attribute, is_missing = table.attributes[j], np.isnan(table.values[:, j])
            if self.value is not None or not is_missing.all():
                self.fill_values_[j] = self._compute_fill_value(
                    attribute, table.values[~is_missing, j]
                )
            if self.flag and j in self.fill_values_ and is_missing.any():
                self.indicators_[j] = self._create_attributes(
                    [f"{attribute.column}_missing"], INDICATOR_PROTOTYPE, attribute
                )
        self._mark_modified(table, self.fill_values_)

    def _redact_state(self, state: ObjectState, tested_values: TestedValues) -> ObjectState:
        if self.is_fitted and self.value is None:
            state["fill_values_"] = {
                j: redact_value(self.schema_[j], fill_value, tested_values)
                if isinstance(fill_value, str)
                else fill_value
                for j, fill_value in self.fill_values_.items()
            }
        return super()._redact_state(state, tested_values)

    def _compute_fill_value(self, attribute: Attribute, present_values: np.ndarray) -> float | str:
        if self.value is not None:
            try:
                return (attribute.encode if attribute.is_ordered else format_category)(self.value)
            except ValueError:
                message = (
                    f"{self.value} cannot fill {attribute.column}, which is a {attribute.kind}"
                )
                raise ModelError(message, fix="name the columns that it should fill") from None
        if attribute.is_ordered and self.method != "mode":
            return float(
                np.median(present_values) if self.method == "median" else present_values.mean()
            )
        unique_values, counts = np.unique(present_values, return_counts=True)
        mode = float(unique_values[counts.argmax()])
        return mode if attribute.is_ordered else attribute.categories[int(mode)]

    def apply_to_table(self, table: Table) -> Table:
        blocks: dict[int, ColumnBlock] = {}
        for j, fill_value in self.fill_values_.items():
            attribute, is_missing = table.attributes[j], np.isnan(table.values[:, j])
            if isinstance(fill_value, str):
                categories = tuple(dict.fromkeys([*attribute.categories, fill_value]))
                attribute = replace(attribute, categories=categories)
                fill_value = categories.index(fill_value)
            columns = [np.where(is_missing, fill_value, table.values[:, j])]
            if j in self.indicators_:
                columns.append(is_missing)
            blocks[j] = (attribute, *self.indicators_.get(j, ())), np.column_stack(columns)
        return self._replace_columns(table, blocks)


class Scale(Transformer):
    """Rescale numeric columns.

    Parameters
    ----------
    columns : str or sequence of str, default=()
        The columns to scale. By default, every numeric or date column.
    method : {"zscore", "minmax"}, default="zscore"
        "zscore" gives mean 0 and standard deviation 1, and "minmax" the range [0, 1].

    Attributes
    ----------
    centre_ : ndarray
        The value subtracted from each scaled column.
    scale_ : ndarray
        The divisor of each scaled column.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.

    Examples
    --------
    >>> Scale(method="minmax").fit_transform({"age": [20, 30, 60]}).row(1)
    {'age': 0.25}
    """

    def __init__(self, columns: ColumnSelection = (), method: str = "zscore") -> None:
        self.columns, self.method = columns, method

    def _fit(self, table: Table, y: Labels | None) -> None:
        self._validate_choice_parameter("method", ["zscore", "minmax"])
        self.column_indices_ = self._select_columns(table, lambda a: a.is_ordered, "numbers")
        statistics = ColumnStatistics.from_values(table.values[:, self.column_indices_])
        is_zscore = self.method == "zscore"
        self.centre_ = statistics.mean if is_zscore else statistics.minimum
        self.scale_ = statistics.compute_divisors("standard" if is_zscore else "range")
        self._mark_modified(table, self.column_indices_)

    def apply_to_table(self, table: Table) -> Table:
        scaled = (table.values[:, self.column_indices_] - self.centre_) / self.scale_
        numeric_attributes = [
            [replace(table.attributes[j], kind=NUMBER)] for j in self.column_indices_
        ]
        blocks = zip(numeric_attributes, scaled.T, strict=True)
        return self._replace_columns(table, dict(zip(self.column_indices_, blocks, strict=True)))

    def has_valid_state(self) -> bool:
        return self.centre_.shape == self.scale_.shape == (len(self.column_indices_),)


class Bin(Transformer):
    """Discretise numeric columns into intervals.

    Parameters
    ----------
    columns : str or sequence of str, default=()
        The columns to bin. By default, every numeric or date column.
    method : {"frequency", "width", "entropy"}, default="frequency"
        Bins of equal frequency or equal width, or cut points chosen from the labels by entropy.
    n_bins : int, default=5
        The maximum number of bins. The "entropy" method ignores it.

    Attributes
    ----------
    cut_points_ : dict of int to ndarray
        The cut points for each column index.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.

    Examples
    --------
    >>> Bin(n_bins=2).fit_transform({"age": [20, 30, 50, 70]}).row(0)
    {'age': 'up to 40'}
    """

    def __init__(
        self, columns: ColumnSelection = (), method: str = "frequency", n_bins: int = 5
    ) -> None:
        self.columns, self.method, self.n_bins = columns, method, n_bins

    def _fit(self, table: Table, y: Labels | None) -> None:
        self._validate_choice_parameter("method", ["frequency", "width", "entropy"])
        self._validate_numeric_parameter("n_bins", 2, 10_000, integer=True)
        classes = self._encode_classes(y, len(table)) if self.method == "entropy" else None
        self.cut_points_: dict[int, np.ndarray] = {}
        indices = self._select_columns(table, lambda attribute: attribute.is_ordered, "numbers")
        for j in track_progress(indices, "binning"):
            values, is_date = table.values[:, j], table.attributes[j].kind == DATE
            if classes is None:
                compute_cut_points = (
                    binning.compute_equal_width_cuts
                    if self.method == "width"
                    else binning.compute_equal_frequency_cuts
                )
                self.cut_points_[j] = compute_cut_points(values, self.n_bins, is_date)
            else:
                self.cut_points_[j] = binning.compute_entropy_cuts(
                    values, classes, 1.0 * (classes >= 0), is_date
                )
        self._mark_modified(table, self.cut_points_)

    def apply_to_table(self, table: Table) -> Table:
        blocks: dict[int, ColumnBlock] = {}
        for j, cut_points in self.cut_points_.items():
            attribute = binning.build_binned_attribute(table.attributes[j], cut_points)
            blocks[j] = [attribute], binning.assign_bins(table.values[:, j], cut_points)
        return self._replace_columns(table, blocks)


@dataclass(eq=False, repr=False)
class Outliers(Transformer):
    """Detect outliers in numeric columns, and clip, remove or flag them.

    Parameters
    ----------
    columns : str or sequence of str, default=()
        The columns to check. By default, every numeric column.
    method : {"iqr", "zscore"}, default="iqr"
        An outlier is more than `factor` interquartile ranges beyond a quartile, or more than
        `factor` standard deviations from the mean.
    factor : float or None, default=None
        None means 1.5 for "iqr" and 3 for "zscore".
    action : {"clip", "missing", "flag", "drop"}, default="clip"
        Clip the value, make it missing, add a boolean `NAME_outlier` column, or drop the row from
        training.

    Attributes
    ----------
    limits_ : dict of int to tuple of float
        The lower and upper limit for each column index.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.

    Examples
    --------
    >>> Outliers().fit_transform({"age": [20, 22, 24, 26, 200]}).row(4)
    {'age': 32}
    """

    columns: ColumnSelection = ()
    method: str = "iqr"
    factor: float | None = None
    action: str = "clip"

    def _fit(self, table: Table, y: Labels | None) -> None:
        self._validate_choice_parameter("method", ["iqr", "zscore"])
        self._validate_choice_parameter("action", ["clip", "missing", "flag", "drop"])
        self._validate_numeric_parameter("factor", 1e-9, allow_none=True)
        indices = self._select_columns(table, _is_number, "numbers")
        self.limits_ = {
            j: compute_fences(table.values[:, j], self.method, self.factor) for j in indices
        }
        flagged_attributes = {
            j: table.attributes[j] for j in sorted(indices) if self.action == "flag"
        }
        self.indicators_ = {
            j: self._create_attributes(
                [f"{attribute.column}_outlier"], INDICATOR_PROTOTYPE, attribute
            )
            for j, attribute in flagged_attributes.items()
        }
        self._mark_modified(table, indices if self.action in ("clip", "missing") else ())

    def apply_to_table(self, table: Table) -> Table:
        if self.action == "drop":
            return table
        blocks: dict[int, ColumnBlock] = {}
        for j in self.limits_:
            attribute = table.attributes[j]
            values = table.values[:, j]
            is_outlier = self._find_outliers(table, j)
            if self.action == "flag":
                blocks[j] = (attribute, *self.indicators_[j]), np.column_stack([values, is_outlier])
            else:
                replacement = values.clip(*self.limits_[j]) if self.action == "clip" else np.nan
                blocks[j] = [attribute], np.where(is_outlier, replacement, values)
        return self._replace_columns(table, blocks)

    def select_training_rows(self, table: Table, y: Labels | None) -> np.ndarray | None:
        if self.action != "drop" or not self.limits_:
            return None
        return ~np.any([self._find_outliers(table, j) for j in self.limits_], axis=0)

    def _find_outliers(self, table: Table, j: int) -> np.ndarray:
        low, high = self.limits_[j]
        return (table.values[:, j] < low) | (table.values[:, j] > high)
