"""Steps that select columns or rows."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symml.data.dataset import Labels
from symml.data.table import Table
from symml.errors import ModelError
from symml.learners.transformers.base import (
    ColumnSelection,
    Transformer,
    append_target,
    resolve_column_indices,
)
from symml.logic.classifiers import OTHERWISE, ClassifierBlock
from symml.logic.parser import parse_program
from symml.logic.syntax.literals import unquote
from symml.logic.syntax.source_text import QUOTED
from symml.models.classifier import Classifier
from symml.models.schema import find_required_attributes
from symml.preparation.feature_scores import compute_column_gain
from symml.progress import track_progress

TESTED_HEADER_PATTERN = re.compile(
    rf"({QUOTED}|\w+)(?=\s*(?:[<>=]|!=|(?:not\s+)?\bin\b|\bis\b))|{QUOTED}"
)


class Drop(Transformer):
    """Remove the named columns.

    Parameters
    ----------
    columns : str or sequence of str, default=()
        The columns to remove.

    Attributes
    ----------
    removed_names_ : set of str
        The attribute names of the columns that are removed.

    Examples
    --------
    >>> Drop("age").fit_transform({"age": [30], "job": ["cook"]}).row(0)
    {'job': 'cook'}
    """

    def __init__(self, columns: ColumnSelection = ()) -> None:
        self.columns = columns

    def _fit(self, table: Table, y: Labels | None) -> None:
        self.removed_names_ = {
            table.attributes[j].name for j in resolve_column_indices(table, self.columns)
        }


class Keep(Transformer):
    """Remove all but the named columns.

    Parameters
    ----------
    columns : str or sequence of str, default=()
        The columns to retain.

    Attributes
    ----------
    removed_names_ : set of str
        The attribute names of the columns that are removed.

    Examples
    --------
    >>> Keep("age").fit_transform({"age": [30], "job": ["cook"]}).row(0)
    {'age': 30}
    """

    def __init__(self, columns: ColumnSelection = ()) -> None:
        self.columns = columns

    def _fit(self, table: Table, y: Labels | None) -> None:
        indices = resolve_column_indices(table, self.columns)
        self.removed_names_ = {
            attribute.name for j, attribute in enumerate(table.attributes) if j not in indices
        }


class Select(Transformer):
    """Select the `k` columns with the highest information gain.

    Parameters
    ----------
    k : int, default=10
        The number of columns to retain.

    Attributes
    ----------
    gains_ : dict of str to float
        The information gain of every column, in decreasing order.
    removed_names_ : set of str
        The attribute names of the columns that are removed.

    Raises
    ------
    ModelError
        From `fit`, if `k` is invalid or there are no labels.

    Examples
    --------
    >>> X = {"job": ["cook", "vet"] * 10, "town": ["Ely"] * 10 + ["Rye"] * 10}
    >>> Select(k=1).fit_transform(X, ["no", "yes"] * 10).row(0)
    {'job': 'cook'}
    """

    def __init__(self, k: int = 10) -> None:
        self.k = k

    def _fit(self, table: Table, y: Labels | None) -> None:
        self._validate_numeric_parameter("k", 1, integer=True)
        classes = self._encode_classes(y, len(table))
        is_labelled = classes >= 0
        column_indices = self._select_columns(table, lambda attribute: True, "")
        gains = {}
        for j in track_progress(column_indices, "weighing columns"):
            column = table.attributes[j]
            gains[column.name] = compute_column_gain(
                column, table.values[is_labelled, j], classes[is_labelled]
            )
        self.gains_ = dict(sorted(gains.items(), key=lambda pair: -round(pair[1], 12)))
        self.removed_names_ = {attribute.name for attribute in table.attributes}.difference(
            [*self.gains_][: self.k]
        )


class DropRows(Transformer):
    """Exclude from training each row that meets any of the conditions. Prediction drops no rows.

    Parameters
    ----------
    conditions : str or sequence of str, default=()
        Each is a rule body such as `age is missing and job = cook`, "missing" for rows with any
        missing value, or "duplicates" for repeats of an earlier row.

    Attributes
    ----------
    schema_ : tuple of Attribute
        The training columns.

    Raises
    ------
    ModelError
        From `fit`, if there is no condition.

    Examples
    --------
    >>> from symml import LinearRegression, Pipeline
    >>> model = Pipeline([DropRows("age > 120"), LinearRegression()])
    >>> model.fit({"age": [10, 20, 999]}, [1.5, 2.5, 0.0]).predict({"age": [30]}).round(1).tolist()
    [3.5]
    """

    def __init__(self, conditions: str | Sequence[str] = ()) -> None:
        self.conditions = conditions

    def _fit(self, table: Table, y: Labels | None) -> None:
        if not self.conditions:
            hint = "write drop_rows(age > 120), drop_rows(missing) or drop_rows(duplicates)"
            raise ModelError("drop_rows has no condition", fix=hint)

    def select_training_rows(self, table: Table, y: Labels | None) -> np.ndarray:
        table = append_target(table, y)
        conditions = [self.conditions] if isinstance(self.conditions, str) else self.conditions
        return ~np.any([_match_condition(table, condition) for condition in conditions], axis=0)


def _match_condition(table: Table, condition: str) -> np.ndarray:
    if condition == "missing":
        return np.isnan(table.values).any(axis=1)
    if condition == "duplicates":
        return find_duplicate_rows(table)
    declarations = " ".join(
        str(replace(attribute, categories=attribute.levels)) for attribute in table.attributes
    )
    body = TESTED_HEADER_PATTERN.sub(lambda match: _resolve_attribute_name(table, match), condition)
    rule = f"if {body} then yes"
    program_source = f"classifier 'drop rows' {{ {declarations}\n{rule}.\n{OTHERWISE} no. }}"
    program = parse_program(program_source, "drop_rows")
    for name in find_required_attributes(program.find(ClassifierBlock)[0], program):
        table.get_column_index(name)
    return Classifier(program).get_rule_indices(table) == 0


def _resolve_attribute_name(table: Table, regex_match: re.Match[str]) -> str:
    """Return the attribute name for a matched header on the left of a test, or the match itself."""
    header = (
        regex_match[0]
        if regex_match[1] is None or regex_match[0][0] not in "'\""
        else unquote(regex_match[0])
    )
    matching_names = (
        attribute.name
        for attribute in table.attributes
        if regex_match[1] and attribute.column == header
    )
    return next(matching_names, regex_match[0])


def find_duplicate_rows(table: Table) -> np.ndarray:
    """Return the mask of the rows that equal an earlier row."""
    rows = np.ascontiguousarray(np.nan_to_num(table.values, nan=np.inf) + 0.0)
    is_duplicate = np.ones(len(table), bool)
    is_duplicate[np.unique(rows.view(f"V{rows.shape[1] * 8}"), return_index=True)[1]] = False
    return is_duplicate
