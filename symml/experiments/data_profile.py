"""Column statistics of a table, and warnings about identifiers, leakage and imbalance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from symml.data.dataset import Dataset
from symml.data.frames import as_table
from symml.data.table import IDENTIFIER_HEADER, Table
from symml.experiments.learner_selection import MINORITY_FRACTION_THRESHOLD
from symml.learners.transformers.selection import find_duplicate_rows
from symml.logic.schema import NUMBER, Attribute
from symml.logic.terms import Constant
from symml.measures.information import entropy
from symml.preparation.feature_scores import (
    compute_column_gain,
    encode_classes,
    is_continuous_target,
)
from symml.preparation.outliers import compute_fences
from symml.preparation.vocabulary import is_text
from symml.progress import track_progress

MIN_ROWS_FOR_WARNINGS = 20  # with fewer rows, unique values and perfect predictors occur by chance
LEAKAGE_GAIN_THRESHOLD = 0.95
LEAKAGE_CORRELATION_THRESHOLD = 0.99
MAX_DISPLAYED_VALUES = 3
MAX_VALUE_WIDTH = 24  # characters of a category in the summary
MIN_ID_DISTINCT_FRACTION = 0.95  # an identifier column may have a few repeated values
MAX_ID_RANGE_RATIO = 1.5  # range over distinct values; integer identifiers are nearly consecutive


@dataclass(frozen=True)
class DataProfile:
    """The result of `describe`.

    Attributes
    ----------
    rows : int
        The number of rows.
    target : str or None
        The header of the target column.
    columns : list of dict
        Each column's `column`, `type`, `missing`, `distinct`, `outliers`, `gain` and `values`.
        `gain` is the information gain as a fraction of the target's entropy.
    classes : dict
        The row count of each class. Empty if the target is numeric or absent.
    warnings : list of str
        Likely problems, such as identifiers and target leakage.
    """

    rows: int
    target: str | None
    columns: list[dict[str, Any]]
    classes: dict[Constant, int]
    warnings: list[str]


def describe(X: Dataset, target: str | None = None) -> DataProfile:
    """Summarize each column of a table, and detect likely problems for learning.

    Parameters
    ----------
    X : Table, DataFrame, dict of columns or array
        The table.
    target : str, optional
        The target column. If given, class balance and target leakage are checked too.

    Returns
    -------
    DataProfile

    Raises
    ------
    DataError
        If `X` has no column `target`.

    Examples
    --------
    >>> profile = describe({"age": [31, None, 45], "paid": ["yes", "no", "yes"]}, "paid")
    >>> profile.columns[0]["missing"], profile.classes
    (1, {'yes': 2, 'no': 1})
    """
    table = as_table(X)
    attribute_columns = list(zip(table.attributes, table.values.T, strict=True))
    columns = [
        _summarize_column(attribute, values)
        for attribute, values in track_progress(attribute_columns, "describing")
    ]
    warnings = []
    for (attribute, values), column in zip(attribute_columns, columns, strict=True):
        warnings += _collect_column_warnings(attribute, values, column)
    classes: dict[Constant, int] = {}
    if target is not None:
        target_index = table.get_column_index(target)
        target_attribute, target_values = attribute_columns[target_index]
        target = target_attribute.column
        classes = _count_classes(target_attribute, target_values)
        warnings += _detect_leakage(table, target_index, columns)
        warnings += _collect_imbalance_warnings(classes)
    if duplicate_count := int(find_duplicate_rows(table).sum()):
        warnings.append(
            f"{duplicate_count:,} of {len(table):,} rows repeat an earlier one; "
            "if they are copies, they flatter cross-validation"
        )
    return DataProfile(len(table), target, columns, classes, warnings)


def _summarize_column(attribute: Attribute, values: np.ndarray) -> dict[str, Any]:
    present_values = values[~np.isnan(values)]
    distinct_values, counts = np.unique(present_values, return_counts=True)
    column_type = "text" if is_text(attribute, values) else attribute.kind
    outlier_count, summary = None, ""
    if attribute.is_ordered and len(present_values):
        statistics = (
            attribute.decode(value)
            for value in (distinct_values[0], distinct_values[-1], np.median(present_values))
        )
        summary = "{} to {}, median {}".format(
            *(f"{value:.6g}" if type(value) is float else value for value in statistics)
        )
        low, high = compute_fences(present_values, "iqr")
        outlier_count = int(((present_values < low) | (present_values > high)).sum())
    elif column_type != "text":
        most_frequent_indices = np.argsort(-counts, kind="stable")[:MAX_DISPLAYED_VALUES]
        texts = [
            f"{str(attribute.decode(distinct_values[k]))[:MAX_VALUE_WIDTH]} ({counts[k]})"
            for k in most_frequent_indices
        ]
        if len(distinct_values) > MAX_DISPLAYED_VALUES:
            texts.append("...")
        summary = ", ".join(texts)
    return {
        "column": attribute.column,
        "type": column_type,
        "missing": len(values) - len(present_values),
        "distinct": len(distinct_values),
        "outliers": outlier_count,
        "gain": None,
        "values": summary,
    }


def _collect_column_warnings(
    attribute: Attribute, values: np.ndarray, column: dict[str, Any]
) -> list[str]:
    name, present_count = attribute.column, len(values) - column["missing"]
    if not present_count:
        return [f"{name} is empty"]
    if column["distinct"] == 1 and not column["missing"] and present_count > 1:
        return [f"{name} has one value, so it says nothing"]
    if column["type"] == "text":
        return [f"{name} is free text; count its words with words({attribute.name})"]
    if _is_identifier(attribute, values[~np.isnan(values)], column["distinct"]):
        return [f"{name} looks like an id; leave it out with drop({attribute.name})"]
    if IDENTIFIER_HEADER.search(name) and column["distinct"] >= MIN_ROWS_FOR_WARNINGS:
        return [f"{name} looks like an id that rows share; keep them together with --group"]
    if column["missing"] > present_count:
        return [f"{name} is missing in most rows"]
    return []


def _is_identifier(attribute: Attribute, present_values: np.ndarray, distinct_count: int) -> bool:
    has_identifier_header = bool(IDENTIFIER_HEADER.search(attribute.column))
    if distinct_count < MIN_ID_DISTINCT_FRACTION * len(present_values) or (
        distinct_count < MIN_ROWS_FOR_WARNINGS and not has_identifier_header
    ):
        return False
    if not attribute.is_ordered:
        return True
    is_integer = attribute.kind == NUMBER and not (present_values % 1).any()
    return is_integer and (
        has_identifier_header or np.ptp(present_values) < MAX_ID_RANGE_RATIO * distinct_count
    )


def _count_classes(attribute: Attribute, values: np.ndarray) -> dict[Constant, int]:
    """Return each class's row count, in descending order, or {} for a numeric target."""
    present_values = values[~np.isnan(values)]
    if attribute.is_ordered and is_continuous_target(present_values):
        return {}
    distinct_values, counts = np.unique(present_values, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return {attribute.decode(distinct_values[k]): int(counts[k]) for k in order}


def _collect_imbalance_warnings(classes: dict[Constant, int]) -> list[str]:
    majority_fraction = max(classes.values(), default=0) / max(1, sum(classes.values()))
    if majority_fraction <= 1 - MINORITY_FRACTION_THRESHOLD:
        return []
    majority_class = next(iter(classes))
    return [
        f"always saying {majority_class} is {majority_fraction:.1%} accurate; "
        "judge by another measure"
    ]


def _detect_leakage(table: Table, target_index: int, columns: list[dict[str, Any]]) -> list[str]:
    """Set `gain` in each of `columns`, and return warnings for near-perfect predictors."""
    target = table.attributes[target_index]
    table = table[~np.isnan(table.values[:, target_index])]
    target_values = table.values[:, target_index]
    is_continuous = target.is_ordered and is_continuous_target(target_values)
    classes = encode_classes(target_values, is_continuous)
    if not len(target_values):
        return []
    target_entropy = entropy(np.bincount(classes))
    is_target_identifier = classes.max() >= max(MIN_ROWS_FOR_WARNINGS, len(target_values) / 2)
    if not target_entropy or is_target_identifier:
        return []
    has_enough_rows = len(target_values) >= MIN_ROWS_FOR_WARNINGS
    warnings = []
    for j, attribute in enumerate(track_progress(table.attributes, "scoring columns")):
        if j == target_index:
            continue
        values = table.values[:, j]
        gain = compute_column_gain(attribute, values, classes) / target_entropy
        columns[j]["gain"] = gain
        is_correlated = (
            is_continuous
            and attribute.is_ordered
            and _compute_absolute_correlation(values, target_values) > LEAKAGE_CORRELATION_THRESHOLD
        )
        if has_enough_rows and (gain > LEAKAGE_GAIN_THRESHOLD or is_correlated):
            warnings.append(
                f"{attribute.column} alone all but gives {target.column}; "
                "it is a leak unless it is known beforehand"
            )
    return warnings


def _compute_absolute_correlation(values: np.ndarray, target_values: np.ndarray) -> float:
    is_present = ~np.isnan(values)
    if (
        is_present.sum() < MIN_ROWS_FOR_WARNINGS
        or not np.ptp(values[is_present])
        or not np.ptp(target_values[is_present])
    ):
        return 0.0
    return abs(float(np.corrcoef(values[is_present], target_values[is_present])[0, 1]))
