"""Conversion between table rows and propositional observations."""

from collections.abc import Iterable, Sequence
from typing import TypeGuard

import numpy as np

from symml.data.inference.raw_table import RawTable, build_keyed_table
from symml.data.table import Table
from symml.errors import DataError
from symml.logic.clauses import Atom
from symml.logic.program import Observation
from symml.logic.schema import format_category, normalize_number
from symml.logic.terms import Constant
lazy from symml.data.dataset import Labels


def to_observations(table: Table, labels: Labels | None = None) -> list[Observation]:
    """Convert the rows of a table to observations named `row1`, `row2` and so on.

    Parameters
    ----------
    table : Table
        The rows. Each value becomes a fact; a missing value produces none.
    labels : array-like of shape (row_count,), default=None
        The class of each row.

    Returns
    -------
    list of Observation
        One observation for each row.

    Raises
    ------
    DataError
        If `labels` and `table` differ in length.

    Examples
    --------
    >>> from symml.data.frames import as_table
    >>> print(to_observations(as_table({"job": ["cook"]}), ["yes"])[0].facts[0])
    job(row1, cook)
    """
    classes = [None] * len(table) if labels is None else np.asarray(labels, object).tolist()
    if len(classes) != len(table):
        raise DataError(f"there are {len(classes)} labels for {len(table)} rows")
    names = (f"row{i + 1}" for i in range(len(table)))
    return [
        Observation(name, _build_facts(name, table.row(i)), _to_constant(classes[i]))
        for i, name in enumerate(names)
    ]


def _build_facts(name: str, row: dict[str, Constant]) -> tuple[Atom, ...]:
    return tuple(Atom(attribute, (name, value)) for attribute, value in row.items())


def _to_constant(label: object) -> Constant | None:
    label = label.item() if isinstance(label, np.generic) else label
    if label is None or label != label:
        return None
    if isinstance(label, float):
        return normalize_number(label)
    return label if type(label) is int else format_category(label)


def build_observation_table(observations: Iterable[Observation]) -> RawTable:
    """Return propositional `observations` as a raw table. Raise DataError for any other."""
    rows = []
    for observation in observations:
        if (row := _to_row(observation)) is None:
            message = f"observation {observation.name} is not a row of a table"
            fix = "give each attribute one value, or use a learner for first-order data"
            raise DataError(message, observation.span, fix)
        rows.append(row)
    return build_keyed_table(rows, parse_dates=True)


def _to_row(observation: Observation) -> dict[str, Constant] | None:
    row: dict[str, Constant] = {}
    for fact in observation.facts:
        if len(fact.args) != 2 or fact.args[0] != observation.name:
            return None
        value = fact.args[1]
        if not isinstance(value, Constant) or row.setdefault(fact.name, value) != value:
            return None
    return row


def are_observations(X: object) -> TypeGuard[Sequence[Observation]]:
    return isinstance(X, list | tuple) and bool(X) and isinstance(X[0], Observation)


def is_propositional(observations: Iterable[Observation]) -> bool:
    """Return whether every fact is `attribute(observation, value)`, one for each attribute."""
    return all(_to_row(observation) is not None for observation in observations)


def extract_labels(observations: Iterable[Observation]) -> np.ndarray:
    """Return the labels, as text unless all are numeric. Raise DataError if one is missing."""
    labels = []
    for observation in observations:
        if observation.label is None:
            fix = f"write `observation {observation.name} is CLASS {{ ... }}`"
            raise DataError(f"observation {observation.name} has no class", observation.span, fix)
        labels.append(observation.label)
    if any(isinstance(label, str) for label in labels):
        return np.array([format_category(label) for label in labels], object)
    return np.array(labels)
