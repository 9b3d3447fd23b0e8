"""The base class of table transformers: column selection, and tracking of each output's sources."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from symml.data.dataset import Dataset, Labels
from symml.data.frames import as_table
from symml.data.table import Table
from symml.data.targets import Target
from symml.errors import DataError, ModelError
from symml.learners.base.transformer import BaseTransformer
from symml.learners.serialization.redaction import TestedValues, collect_all_values
from symml.logic.program import Statement
from symml.logic.schema import Attribute, make_attribute_names
from symml.models.label_validation import resolve_labels
from symml.models.labels import factorize_labels
from symml.preparation.feature_scores import encode_classes, is_continuous_target
from symml.progress import suppress_notes_and_progress

type ColumnSelection = str | Sequence[str]
type ColumnBlock = tuple[Sequence[Attribute], np.ndarray]


class Transformer(BaseTransformer):
    """A table-to-table step. A subclass implements `_fit` and `apply_to_table`.

    `output_sources_` maps each added or modified column to its source columns, and
    `removed_names_` lists the removed columns. Every other column passes through unchanged.
    """

    columns: ColumnSelection = ()
    output_sources_: dict[str, tuple[str, ...]]
    removed_names_: set[str]

    def fit(self, X: Dataset, y: Labels | None = None) -> Self:
        """Fit the step on training rows.

        Parameters
        ----------
        X : table-like
            The training rows.
        y : array-like, str or None, default=None
            The labels, or the name of the column of `X` that contains them.

        Returns
        -------
        self
            The fitted step.
        """
        X, y = resolve_labels(X, y)
        table = as_table(X)
        with suppress_notes_and_progress():
            self._fit_schema(table)
        self.output_sources_, self.removed_names_ = {}, set()
        try:
            self._fit(table, y)
        except BaseException:
            del self.schema_
            raise
        finally:
            vars(self).pop("_reserved_names", None)
        retained_names = {attribute.name for attribute in table.attributes} - self.removed_names_
        self.required_names_ = self.find_source_names(retained_names | set(self.output_sources_))
        return self

    def transform_table(self, X: Dataset) -> Table:
        self._check_is_fitted()
        return self.apply_to_table(
            as_table(X, self.schema_, self.required_names_, type(self).__name__)
        )

    def _get_output_headers(self) -> list[str]:
        missing_row = Table(self.schema_, np.full((1, len(self.schema_)), np.nan))
        return [attribute.column for attribute in self.apply_to_table(missing_row).attributes]

    def _collect_tested_values(self) -> TestedValues:
        """Return all values of the required columns, for a step that is saved alone or last."""
        return collect_all_values(self.required_attributes_) | {
            name: set() for name in self.output_sources_ if name not in self.required_names_
        }

    def _trace_tested_values(self, tested_values: TestedValues) -> TestedValues:
        return {
            name: tested_values.get(name, set()) for name in self.find_source_names(tested_values)
        }

    def _fit(self, table: Table, y: Labels | None) -> None:
        raise NotImplementedError

    def apply_to_table(self, table: Table) -> Table:
        """Transform a `table` that has the training columns, with any category lists."""
        return self._replace_columns(table, {})

    def select_training_rows(self, table: Table, y: Labels | None) -> np.ndarray | None:
        """Return the mask of the rows to train on, or None for all. Prediction drops no rows."""
        return None

    def find_source_names(self, names: Iterable[str]) -> set[str]:
        return {*self.output_sources_.get(name, (name,)) for name in names}

    def build_statements(self, names: Collection[str]) -> list[Statement] | None:
        return None if self.output_sources_.keys() & names else []

    def _select_columns(
        self, table: Table, is_eligible: Callable[[Attribute], bool], type_description: str
    ) -> list[int]:
        """Return the indices of `columns` or, by default, of all eligible non-identifier columns.

        Raise ModelError, citing `type_description`, if a named column is not eligible.
        """
        if not (indices := resolve_column_indices(table, self.columns)):
            return [
                j
                for j, candidate in enumerate(table.attributes)
                if candidate.name in self.required_names_ and is_eligible(candidate)
            ]
        for attribute in (table.attributes[j] for j in indices):
            if not is_eligible(attribute):
                requirement = f"{type(self).__name__} takes {type_description}"
                message = f"{requirement}, and {attribute.column} is not one"
                raise ModelError(message, fix="leave that column out of the step")
        return indices

    def _mark_modified(self, table: Table, indices: Iterable[int]) -> None:
        """Record that the columns at `indices` are modified in place."""
        self.output_sources_ |= {
            table.attributes[j].name: (table.attributes[j].name,) for j in indices
        }

    def _create_attributes(
        self, headers: Iterable[str], prototype: Attribute, source: Attribute
    ) -> tuple[Attribute, ...]:
        """Return copies of `prototype` with unique names and headers, derived from `source`."""
        reserved_headers, reserved_names = self._reserved_names
        collisions = (
            (header, header in reserved_headers or header in self.output_sources_)
            for header in headers
        )
        headers = [
            f"{header} ({source.column})" if is_reserved else header
            for header, is_reserved in collisions
        ]
        names = make_attribute_names(headers, reserved_names)
        reserved_names.update(names)
        self.output_sources_ |= dict.fromkeys(names, (source.name,))
        names_and_headers = zip(names, headers, strict=True)
        return tuple(
            replace(prototype, name=name, label="" if name == header else header)
            for name, header in names_and_headers
        )

    @cached_property
    def _reserved_names(self) -> tuple[set[str], set[str]]:
        """The input headers, and the attribute names of the inputs and of the outputs so far."""
        headers = {attribute.column for attribute in self.schema_}
        names = {attribute.name for attribute in self.schema_}
        return headers, names

    def _replace_columns(self, table: Table, blocks: dict[int, ColumnBlock]) -> Table:
        """Return `table` without `removed_names_`, and with `blocks[j]` replacing column j.

        An index past the last column appends its block.
        """
        if not blocks and not self.removed_names_:
            return table
        retained_blocks = {
            j: ([attribute], table.values[:, j])
            for j, attribute in enumerate(table.attributes)
            if attribute.name not in self.removed_names_
        }
        ordered_blocks = [block for _, block in sorted((retained_blocks | blocks).items())]
        attributes = tuple(*block for block, _ in ordered_blocks)
        if not attributes:
            raise ModelError(f"{self!r} leaves no column", fix="keep at least one")
        return Table(
            attributes, np.vstack([values.T for _, values in ordered_blocks], dtype=float).T
        )

    def _encode_classes(self, y: Labels | None, row_count: int) -> np.ndarray:
        """Return each label's class code, or -1 if it is missing. A numeric target is binned."""
        if y is None:
            raise ModelError(f"{self!r} needs labels", fix="specify a target")
        labels = np.asarray(y).ravel()
        if len(labels) != row_count:
            raise DataError(f"there are {row_count} rows but {len(labels)} labels")
        is_labelled = np.not_equal(labels, np.array(None)) & (labels == labels)
        unique_labels, codes = factorize_labels(labels[is_labelled])
        if is_continuous_target(unique_labels[codes]):
            codes = encode_classes(unique_labels[codes], is_continuous=True)
        class_codes_by_row = np.full(row_count, -1)
        class_codes_by_row[is_labelled] = codes
        return class_codes_by_row


def resolve_column_indices(table: Table, columns: ColumnSelection) -> list[int]:
    """Return the distinct indices of `columns`, which is one name or several."""
    names = columns if isinstance(columns, list | tuple | set) else [columns]
    return list(dict.fromkeys(table.get_column_index(str(name)) for name in names))


def recode_categories(
    attribute: Attribute, codes: np.ndarray, categories: Sequence[str]
) -> np.ndarray:
    """Return each value's index in `categories`, or NaN if it is missing or not listed."""
    code_by_category = {category: code for code, category in enumerate(categories)}
    recoded = [code_by_category.get(category, np.nan) for category in attribute.categories]
    new_codes = np.array([*recoded, np.nan])
    return new_codes[np.nan_to_num(codes, nan=-1).astype(np.intp)]


def append_target(table: Table, y: Labels | None) -> Table:
    """Return `table` with `y` as its last column if `y` is a `Target`, and otherwise unchanged."""
    if not isinstance(y, Target):
        return table
    return concatenate_columns(table, as_table({y.name: y.values}, [y.attribute]))


def concatenate_columns(left: Table, right: Table) -> Table:
    """Return the columns of both tables. On a name collision, the column of `left` is renamed."""
    right_names = {
        text for attribute in right.attributes for text in (attribute.name, attribute.column)
    }
    reserved_names = right_names | {attribute.name for attribute in left.attributes}
    left_attributes = [
        _rename_attribute(attribute, reserved_names)
        if {attribute.name, attribute.column} & right_names
        else attribute
        for attribute in left.attributes
    ]
    return Table((*left_attributes, *right.attributes), np.hstack([left.values, right.values]))


def _rename_attribute(attribute: Attribute, reserved_names: set[str]) -> Attribute:
    [name] = make_attribute_names([attribute.name], reserved_names)
    return replace(attribute, name=name, label=f"{attribute.column} ({name.rpartition('_')[2]})")
