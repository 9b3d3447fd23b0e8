"""A predicate's facts as columns of term ids, with hash indexes for joins."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from symml.learners.relational.kernels import probe_hash_table
from symml.logic.clauses import Atom, Predicate
from symml.logic.terms import Term

NULL_ID = -1
"""The id of no value: a missing value, or an output of a literal that has no solution."""
HASH_MULTIPLIER = 0x2545F4914F6CDD1D  # a large odd multiplier, which hashes several ids to one key


@dataclass
class ArgumentProfile:
    """The type of one argument of a relation, and the tests that it allows.

    Two arguments can be joined if their `type_mask` bits intersect. `type_name` names variables.
    """

    distinct_count: int
    type_mask: int = 0
    type_name: str = ""
    is_numeric: bool = False
    is_date: bool = False
    allows_constants: bool = False
    is_identifier: bool = False

    @property
    def is_ordered(self) -> bool:
        return self.is_numeric or self.is_date


class FactIndex:
    """A hash index that groups facts by their values in `columns`. Group -1 is empty.

    A fact with a missing value in one of the columns is in no group.
    """

    def __init__(self, columns: Sequence[np.ndarray]) -> None:
        keys = _compute_row_keys(columns)
        complete_rows = np.flatnonzero(
            np.logical_and.reduce([column != NULL_ID for column in columns])
        )
        self.fact_indices = complete_rows[np.argsort(keys[complete_rows], kind="stable")]
        self.keys, starts, counts = np.unique(
            keys[self.fact_indices], return_index=True, return_counts=True
        )
        self.group_starts = np.append(starts, 0)
        self.group_sizes = np.append(counts, 0)
        self.slots = np.full(4 << len(self.keys).bit_length(), -1, np.int32)
        probe_hash_table(self.keys, self.slots, self.keys, np.empty(len(self.keys), np.int64), True)

    def find_groups(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        group_indices = np.empty(len(columns[0]), np.int64)
        probe_hash_table(self.keys, self.slots, _compute_row_keys(columns), group_indices, False)
        return group_indices


def _compute_row_keys(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Return one int64 key per row. Rows of several columns are hashed."""
    keys = columns[0].astype(np.int64)
    for column in columns[1:]:
        keys = keys * HASH_MULTIPLIER + column
    return keys


@dataclass(eq=False)
class BackgroundRelation:
    """A predicate's distinct facts, as one array of term ids per argument.

    If `is_local`, the facts belong to observations, and an extra first column identifies the
    observation. Each of `modes` is a tuple of the argument positions that a call must bind.
    """

    name: str
    columns: np.ndarray
    is_local: bool = False
    is_computed: bool = False  # known only for the terms that it was called with
    arguments: list[ArgumentProfile] = field(default_factory=list)
    modes: list[tuple[int, ...]] = field(default_factory=list)
    _indexes: dict[tuple[int, ...], FactIndex] = field(default_factory=dict)

    @property
    def predicate(self) -> Predicate:
        return self.name, len(self.columns) - self.is_local

    def get_index(self, positions: tuple[int, ...]) -> FactIndex:
        if positions not in self._indexes:
            self._indexes[positions] = FactIndex([self.columns[j] for j in positions])
        return self._indexes[positions]

    def build_atom(self, args: Sequence[Term]) -> Atom:
        return Atom(self.name, tuple(args[self.is_local :]))


def deduplicate_rows(columns: np.ndarray) -> np.ndarray:
    """Return `columns` without duplicate rows, in order of first occurrence."""
    return columns[:, np.sort(np.unique(_compute_row_keys(list(columns)), return_index=True)[1])]
