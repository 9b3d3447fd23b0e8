"""Selecting the facts and clauses that may match a call, by the symbols in its arguments.

A *path* locates a subterm: the index of an argument, then of one of its arguments, and so on.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

from symml.engine.prolog.flattening import FlatClause, Primitive
from symml.engine.prolog.terms import MachineTerm, Variable, dereference, from_source_term, unify
from symml.logic.terms import Var

MAX_PATH_LENGTH = 3
MIN_KEY_COUNT = 4
MAX_OPEN_CLAUSES = 8
"""A path is not indexed if more clauses have a variable on it, since each key repeats them."""
UNBOUND = object()
"""The key of a path that meets an unbound variable."""

type Path = tuple[int, ...]


def find_key(args: Sequence[MachineTerm], path: Path) -> Hashable:
    """Return the constant or the functor at `path`, `UNBOUND`, or None if there is no such path."""
    term = dereference(args[path[0]])
    for index in path[1:]:
        if type(term) is not tuple or index >= len(term):
            return UNBOUND if type(term) is list else None
        term = dereference(term[index])
    if type(term) is tuple:
        return term[0], len(term)
    return UNBOUND if type(term) is list else term


def _iter_bound_paths(term: MachineTerm, path: Path) -> Iterator[Path]:
    """Yield `path`, where `term` is, and the paths below it, unless they end at a variable."""
    if type(term := dereference(term)) is not list:
        yield path
    if type(term) is tuple and len(path) < MAX_PATH_LENGTH:
        for index in range(1, len(term)):
            yield from _iter_bound_paths(term[index], (*path, index))


class FactIndex:
    """Rows of ground terms, with a hash index for each pattern of bound paths in a call."""

    def __init__(self, rows: Sequence[tuple]) -> None:
        self._rows = rows
        self._flat_indexes: dict[tuple[int, ...], dict[object, list[tuple]]] = {}
        self._deep_indexes: dict[tuple[Path, ...], dict[object, list[tuple]]] = {}

    def find_rows(self, *args: MachineTerm) -> Sequence[tuple]:
        """Return, in order, rows that include all those that unify with `args`."""
        positions, key = [], []
        for position, term in enumerate(args):
            while type(term) is list and term[0] is not None:
                term = term[0]
            if type(term) is tuple:
                return self._find_rows_by_paths(args)
            if type(term) is not list:
                positions.append(position)
                key.append(term)
        if not positions:
            return self._rows
        index = self._flat_indexes.get(tuple(positions))
        if index is None:
            index = self._flat_indexes[tuple(positions)] = self._build_flat_index(positions)
        return index.get(tuple(key) if key[1:] else key[0], ())

    def _build_flat_index(self, positions: Sequence[int]) -> dict[object, list[tuple]]:
        index: defaultdict[object, list[tuple]] = defaultdict(list)
        get_key = itemgetter(*positions)
        for row in self._rows:
            key = get_key(row)
            if tuple not in map(type, key if len(positions) > 1 else (key,)):
                index[key].append(row)
        return index

    def _find_rows_by_paths(self, args: Sequence[MachineTerm]) -> Sequence[tuple]:
        paths = tuple(*_iter_bound_paths(term, (position,)) for position, term in enumerate(args))
        if (index := self._deep_indexes.get(paths)) is None:
            index = defaultdict(list)
            for row in self._rows:
                index[tuple([find_key(row, path) for path in paths])].append(row)
            self._deep_indexes[paths] = index
        return index.get(tuple([find_key(args, path) for path in paths]), ())


class ClauseIndex(NamedTuple):
    """Clause numbers by their key at `path`. Those in `open_numbers` match every key."""

    path: Path
    numbers_by_key: dict[Hashable, list[int]]
    open_numbers: list[int]

    def list_numbers(self, key: Hashable) -> list[int]:
        return sorted(self.numbers_by_key.get(key, []) + self.open_numbers)


def build_clause_indexes(clauses: Sequence[FlatClause]) -> list[ClauseIndex]:
    """Return an index for each path that tells `clauses` apart, the most selective first."""
    heads = list(map(_instantiate_head, clauses))
    arguments = (*enumerate(head) for head in heads[: MAX_OPEN_CLAUSES + 1])  # a sample
    paths = dict.fromkeys(*_iter_bound_paths(term, (position,)) for position, term in arguments)
    indexes = []
    for path in paths:
        numbers_by_key: defaultdict[Hashable, list[int]] = defaultdict(list)
        for number, head in enumerate(heads):
            numbers_by_key[find_key(head, path)].append(number)
        open_numbers = numbers_by_key.pop(UNBOUND, [])
        if len(open_numbers) <= MAX_OPEN_CLAUSES and len(numbers_by_key) >= MIN_KEY_COUNT:
            indexes.append(ClauseIndex(path, numbers_by_key, open_numbers))
    return sorted(indexes, key=lambda index: -len(index.numbers_by_key))


def _instantiate_head(clause: FlatClause) -> list[MachineTerm]:
    """Return the head's arguments after any leading unifications, as a grammar rule has."""
    variables: dict[Var, Variable] = {}
    args = [from_source_term(term, variables) for term in clause.head]
    for goal in clause.goals:
        if not isinstance(goal, Primitive) or goal.name != "=":
            break
        left, right = (from_source_term(term, variables) for term in goal.args)
        unify(left, right, [], is_checked=True)
    return args
