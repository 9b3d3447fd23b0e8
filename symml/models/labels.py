"""Conversion between class labels and constants of the language, and class counts per rule."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from symml.data.table import Table
from symml.logic.classifiers import Rule
from symml.logic.schema import BOOLEAN, Attribute, format_category, normalize_number
from symml.logic.terms import Constant
lazy from symml.data.dataset import Labels

ROW_COUNT_KEY = "rows"
"""The only key in the counts of a rule with a numeric target."""


def to_constant(label: object) -> Constant:
    """Convert `label` to a constant. Booleans become the symbols `true` and `false`."""
    label = label.item() if isinstance(label, np.generic) else label
    return label if type(label) is int or type(label) is float else format_category(label)


def to_label_array(labels: Sequence[Constant], target: Attribute | None) -> np.ndarray:
    """Convert constants to an array whose dtype matches the type of `target`."""
    if target and target.kind == BOOLEAN:
        return np.array([label == "true" for label in labels])
    return np.array(
        labels, dtype=object if any(isinstance(label, str) for label in labels) else None
    )


def decode_column(table: Table, column_index: int) -> np.ndarray:
    """Return a column of `table` as constants, with None for a missing value."""
    decode = table.attributes[column_index].decode
    codes, inverse = np.unique(table.values[:, column_index], return_inverse=True)
    constants = [decode(code) if code == code else None for code in codes.tolist()]
    return np.array(constants, object)[inverse]


def factorize_labels(labels: Labels | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct `labels`, numbers first, and each label's index among them."""
    labels = np.asarray(labels)
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)
    items = labels.tolist()
    distinct = sorted(set(items), key=lambda label: (isinstance(label, str), label))
    code_by_label = {label: code for code, label in enumerate(distinct)}
    codes = np.fromiter(map(code_by_label.__getitem__, items), np.intp, len(items))
    has_text = any(isinstance(label, str) for label in distinct)
    return np.array(distinct, dtype=object if has_text else None), codes


def align_labels(labels: Labels | None, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `classes` extended by any new `labels`, and each label's index in that array.

    Labels match by their text, so that a file's `1` and `TRUE` are a model's `'1'` and `True`.
    """
    distinct, codes = factorize_labels(labels)
    all_classes = classes.tolist()
    code_by_text = {
        format_category(label).casefold(): code for code, label in enumerate(all_classes)
    }
    code_by_text |= {format_category(label): code for code, label in enumerate(all_classes)}
    code_by_value = {label: code for code, label in enumerate(all_classes)}  # as True is to 1
    code_map = []
    for label in distinct.tolist():
        text = format_category(label)
        fallback_code = code_by_text.get(
            text.casefold(), code_by_value.get(label, len(all_classes))
        )
        code_map.append(code_by_text.get(text, fallback_code))
        if code_map[-1] == len(all_classes):
            all_classes.append(label)
    return np.array(all_classes, dtype=object), np.array(code_map, dtype=np.intp)[codes]


def count_by_group(
    groups: np.ndarray, codes: np.ndarray, shape: tuple[int, int], weights: np.ndarray | None = None
) -> np.ndarray:
    """Sum `weights` by group and class code, into an array of `shape` (n_groups, n_classes)."""
    flat_indices = groups.astype(np.intp) * shape[1] + codes
    return np.bincount(flat_indices, weights, shape[0] * shape[1]).reshape(shape)


def attach_rule_counts(
    rules: Sequence[Rule], classes: Iterable[object], counts: np.ndarray
) -> list[Rule]:
    """Return `rules` with counts, where rule k decided `counts[k, c]` examples of class c."""
    class_names = [to_constant(label) for label in classes]
    return [
        replace(rule, counts=sort_label_counts(class_names, row))
        for rule, row in zip(rules, counts.tolist(), strict=True)
    ]


def sort_label_counts(
    names: Sequence[Constant], counts: Sequence[float]
) -> tuple[tuple[Constant, float], ...]:
    """Return (name, count) pairs for the nonzero `counts`, largest first."""
    pairs = sorted(zip(names, counts, strict=True), key=lambda pair: -pair[1])
    return tuple((name, normalize_number(count)) for name, count in pairs if count)
