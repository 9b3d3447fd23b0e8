"""Frequent relational patterns, found level by level as in WARMR (Dehaspe and Toivonen, 1999).

Patterns that match the same objects are equivalent, and only the shortest is returned.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from heapq import nlargest
from itertools import chain, combinations, permutations, product

import numpy as np

from symml.data.objects import NUMBER, OBJECT, THIS, VALUE, ObjectGraph, infer_roles
from symml.logic.clauses import Atom, Predicate
from symml.logic.program import Observation
from symml.logic.schema import normalize_number
from symml.logic.terms import Term
from symml.preparation.relational.patterns import (
    NO_ARGUMENT,
    PatternAtom,
    find_satisfying_nodes,
    iter_atoms,
    iter_variables,
)

MAX_CONSTANT_COUNT = 2
MAX_DISCRETE_NUMBER_COUNT = 100

type PatternCandidate = tuple[tuple[PatternAtom, ...], int]
"""A conjunction of atoms, and the nodes that satisfy it as an integer bitset."""


@dataclass(frozen=True, eq=False)
class Pattern:
    """A frequent conjunction of atoms. `str(pattern)` formats it as a clause body.

    Attributes
    ----------
    steps : tuple of PatternAtom
        The conjunction as a tree of atoms about one object.
    counts : ndarray of shape (n_observations,)
        The number of objects in each observation that match the first variable.
    """

    steps: tuple[PatternAtom, ...]
    counts: np.ndarray

    @property
    def support(self) -> int:
        """The number of observations in which it holds."""
        return int(np.count_nonzero(self.counts))

    @property
    def body(self) -> tuple[Atom, ...]:
        """The atoms, in which the variable `This` is the observation."""
        new_variables = iter_variables()
        return tuple(iter_atoms(self.steps, next(new_variables), new_variables))

    def __str__(self) -> str:
        return ", ".join(map(str, self.body))


def frequent_patterns(
    observations: Sequence[Observation], min_count: int, max_length: int = 4, width: int = 1000
) -> list[Pattern]:
    """Find the conjunctions of atoms that hold in many observations.

    Parameters
    ----------
    observations : sequence of Observation
        The observations, each with its own facts.
    min_count : int
        The minimum number of observations in which a pattern must hold.
    max_length : int, default=4
        The maximum number of atoms in a pattern.
    width : int, default=1000
        The beam width: only this many of the most frequent patterns of each length are retained.

    Returns
    -------
    list of Pattern
        The patterns, shortest first.

    Examples
    --------
    >>> from symml import parse_observation
    >>> observations = [
    ...     parse_observation("observation t1 { has_car(this, c1), short(c1) }."),
    ...     parse_observation("observation t2 { has_car(this, c2), long(c2) }."),
    ... ]
    >>> [(str(pattern), pattern.support) for pattern in frequent_patterns(observations, 2)]
    [('has_car(This, A)', 2)]
    """
    objects = ObjectGraph(observations, infer_roles(observations))
    return PatternMiner(objects, min_count, width).mine_patterns(max_length)


class PatternMiner:
    """A level-wise beam search for the frequent patterns in an `ObjectGraph`."""

    def __init__(self, objects: ObjectGraph, min_count: int, beam_width: int) -> None:
        self.objects, self.min_count, self.beam_width = objects, max(min_count, 1), beam_width
        self.sentinel_bits = self._pack_nodes(objects.node_offsets[1:] - 1)
        self.node_bits = (1 << len(objects.observation_indices)) - 1 - self.sentinel_bits
        self.steps = [*self._iter_frequent_atoms(predicate) for predicate in objects.roles]

    def mine_patterns(self, max_length: int) -> list[Pattern]:
        """Return the frequent patterns, anchored at an atom that names the observation if any."""
        unit_candidates: list[PatternCandidate] = [
            ((step,), self._pack_nodes(step.find_facts(self.objects)[1])) for step in self.steps
        ]
        object_candidates = [
            candidate
            for candidate in unit_candidates
            if candidate[0][0].subject_index != NO_ARGUMENT
        ]
        anchors = self._select_frequent(
            [candidate for candidate in object_candidates if candidate[0][0].observation_indices],
            set(),
        )
        unanchored_bits = self._find_unanchored_nodes(anchors)
        levels = self._build_levels(
            object_candidates, max_length if unanchored_bits else max_length - 1
        )
        candidates = [
            candidate
            for candidate in unit_candidates
            if candidate[0][0].subject_index == NO_ARGUMENT
        ] + anchors
        seen = {bits for _, bits in anchors}
        for length, level in enumerate(levels, 1):
            candidates += self._select_frequent(
                [candidate for candidate in level if candidate[1] & unanchored_bits], seen
            )
            if length < max_length:
                candidates += self._select_frequent(_join_candidates(anchors, level), seen)
        starts = self.objects.node_offsets[:-1]
        counts = (
            np.add.reduceat(self._unpack_nodes(bits), starts, dtype=np.int32)
            for _, bits in candidates
        )
        return [
            Pattern(steps, pattern_counts)
            for (steps, _), pattern_counts in zip(candidates, counts, strict=True)
        ]

    def count_support(self, bits: int) -> int:
        """Return the number of observations that have a node in the bitset `bits`.

        Adding `node_bits` carries into an observation's sentinel bit if any of its nodes is set.
        """
        return ((bits + self.node_bits) & self.sentinel_bits).bit_count()

    def _build_levels(
        self, unit_candidates: list[PatternCandidate], max_length: int
    ) -> list[list[PatternCandidate]]:
        """Return the frequent patterns about one object, grouped by number of atoms."""
        seen: set[int] = set()
        levels = [self._select_frequent(unit_candidates, seen)]
        singles = [levels[0]]  # the patterns with one top-level atom, by length
        links = list(self._iter_links())
        for length in range(2, max_length + 1):
            joins = (
                _join_candidates(levels[length - n - 1], singles[n - 1]) for n in range(1, length)
            )
            levels.append(
                self._select_frequent(chain(*joins, self._extend_by_links(links, levels[-1])), seen)
            )
            singles.append([candidate for candidate in levels[-1] if len(candidate[0]) == 1])
        return levels[:max_length]

    def _select_frequent(
        self, candidates: Iterable[PatternCandidate], seen: set[int]
    ) -> list[PatternCandidate]:
        """Return the `beam_width` most frequent `candidates` not in `seen`, in original order."""

        def iter_new_candidates() -> Iterator[tuple[int, int, PatternCandidate]]:
            for index, candidate in enumerate(candidates):
                bits = candidate[1]
                support = self.count_support(bits)
                if support >= self.min_count and bits not in seen:
                    seen.add(bits)
                    yield support, -index, candidate

        most_frequent = nlargest(self.beam_width, iter_new_candidates())
        most_frequent.sort(key=lambda entry: -entry[1])
        return [candidate for *_, candidate in most_frequent]

    def _iter_links(self) -> Iterator[tuple[PatternAtom, np.ndarray, np.ndarray, int]]:
        for step in self.steps:
            for target_index in self.objects.find_argument_indices(step.predicate, OBJECT):
                if (
                    step.subject_index not in (target_index, NO_ARGUMENT)
                    and target_index not in step.observation_indices
                ):
                    link = replace(step, target_index=target_index)
                    subject_nodes, targets = link.find_targets(self.objects)
                    yield link, subject_nodes, targets, self._pack_nodes(targets)

    def _extend_by_links(
        self,
        links: list[tuple[PatternAtom, np.ndarray, np.ndarray, int]],
        level: list[PatternCandidate],
    ) -> Iterator[PatternCandidate]:
        for children, bits in level:
            mask = self._unpack_nodes(bits)
            for step, subject_nodes, targets, target_bits in links:
                if self.count_support(bits & target_bits) >= self.min_count:
                    yield (
                        (replace(step, children=children),),
                        self._pack_nodes(subject_nodes[mask[targets]]),
                    )

    def _find_unanchored_nodes(self, anchors: list[PatternCandidate]) -> int:
        """Return the bitset of objects over two facts from any anchor, or 0 if it is infrequent."""
        reached = np.zeros(len(self.objects.observation_indices), bool)
        for steps, _ in anchors:
            reached |= find_satisfying_nodes(steps, self.objects)
        for predicate, relation in [*self.objects.relations.items()] * 2:
            for i, j in permutations(self.objects.find_argument_indices(predicate, OBJECT), 2):
                reached[relation.arguments[j][reached[relation.arguments[i]]]] = True
        reached[self.objects.node_offsets[:-1]] = True
        bits = self.node_bits & ~self._pack_nodes(np.flatnonzero(reached))
        return bits if self.count_support(bits) >= self.min_count else 0

    def _iter_frequent_atoms(self, predicate: Predicate) -> Iterator[PatternAtom]:
        """Yield every frequent atom of `predicate`, with and without constants."""
        observation_indices = tuple(self.objects.find_argument_indices(predicate, THIS))
        argument_indices = self.objects.find_argument_indices(predicate, OBJECT)
        for constants in self._iter_frequent_constants(predicate):
            steps = [
                PatternAtom(predicate, subject_index, observation_indices, constants)
                for subject_index in argument_indices or [NO_ARGUMENT]
            ]
            steps += [
                PatternAtom(predicate, subject_index, (*observation_indices, j), constants)
                for subject_index, j in permutations(argument_indices, 2)
            ]
            for step in steps:
                _, subject_nodes = step.find_facts(self.objects)
                if self.count_support(self._pack_nodes(subject_nodes)) >= self.min_count:
                    yield step

    def _iter_frequent_constants(
        self, predicate: Predicate
    ) -> Iterator[tuple[tuple[int, Term], ...]]:
        """Yield the frequent bindings of up to `MAX_CONSTANT_COUNT` arguments to constants."""
        relation = self.objects.relations[predicate]
        argument_indices = self.objects.find_argument_indices(predicate, VALUE, NUMBER)
        columns = {
            j: relation.arguments[j]
            for j in argument_indices
            if _is_discrete(relation.arguments[j])
        }
        yield ()
        for fixed_indices in chain(
            *(combinations(columns, n + 1) for n in range(MAX_CONSTANT_COUNT))
        ):
            observations_by_values: dict[tuple[Term, ...], set[int]] = {}
            rows = zip(*(columns[j].tolist() for j in fixed_indices), strict=True)
            for observation_index, row in zip(
                relation.observation_indices.tolist(), rows, strict=True
            ):
                observations_by_values.setdefault(row, set()).add(observation_index)
            frequent = (
                row
                for row in observations_by_values
                if len(observations_by_values[row]) >= self.min_count
            )
            for row in sorted(frequent, key=str):
                values = (normalize_number(v) if isinstance(v, float) else v for v in row)
                yield tuple(zip(fixed_indices, values, strict=True))

    def _pack_nodes(self, nodes: np.ndarray) -> int:
        mask = np.zeros(len(self.objects.observation_indices), bool)
        mask[nodes] = True
        return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")

    def _unpack_nodes(self, bits: int) -> np.ndarray:
        size = len(self.objects.observation_indices)
        packed = np.frombuffer(bits.to_bytes(size // 8 + 1, "little"), np.uint8)
        return np.unpackbits(packed, count=size, bitorder="little").view(bool)


def _join_candidates(
    left_candidates: list[PatternCandidate], right_candidates: list[PatternCandidate]
) -> Iterator[PatternCandidate]:
    for (first, bits), (second, other_bits) in product(left_candidates, right_candidates):
        if common_bits := bits & other_bits:
            yield first + second, common_bits


def _is_discrete(column: np.ndarray) -> bool:
    """Return whether the values in `column` may be constants in a pattern: not measurements."""
    if column.dtype == object:
        return True
    is_integral = ((column % 1 == 0) & (abs(column) < 2**53)).all()
    return bool(is_integral) and len(np.unique(column)) <= MAX_DISCRETE_NUMBER_COUNT
