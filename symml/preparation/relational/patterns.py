"""Conjunctions with shared variables, and the objects that satisfy them.

A pattern is a tree of atoms about one object, each of which may link to another object. It is
therefore evaluated on sets of objects, in time linear in the facts, with no table of bindings.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from weakref import WeakKeyDictionary

import numpy as np

from symml.data.objects import ObjectGraph
from symml.logic.clauses import Atom, Predicate
from symml.logic.subsumption import make_letter_variable
from symml.logic.terms import Term, Var

OBSERVATION_VARIABLE = Var("This")
NO_ARGUMENT = -1
_anonymous_variable_ids = count()
# Patterns share their atoms, so each atom's matching facts are cached.
_fact_cache: WeakKeyDictionary[ObjectGraph, dict] = WeakKeyDictionary()


@dataclass(frozen=True)
class PatternAtom:
    """An atom about the object at `subject_index`, or about the observation if it has none.

    The arguments at `observation_indices` are the observation, and `constants` binds others.
    Argument `target_index` is an object that satisfies `children`, or the number to aggregate.
    """

    predicate: Predicate
    subject_index: int = NO_ARGUMENT
    observation_indices: tuple[int, ...] = ()
    constants: tuple[tuple[int, Term], ...] = ()
    target_index: int = NO_ARGUMENT
    children: tuple[PatternAtom, ...] = ()

    def find_facts(self, objects: ObjectGraph) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the matching facts, ignoring `children`, and their subjects."""
        cache = _fact_cache.setdefault(objects, {})
        key = (self.predicate, self.subject_index, self.observation_indices, self.constants)
        if key not in cache:
            cache[key] = self._match_facts(objects)
        return cache[key]

    def _match_facts(self, objects: ObjectGraph) -> tuple[np.ndarray, np.ndarray]:
        relation = objects.relations[self.predicate]
        observation_nodes = objects.node_offsets[relation.observation_indices]
        is_match = np.ones(len(observation_nodes), bool)
        for j in self.observation_indices:
            is_match &= relation.arguments[j] == observation_nodes
        for j, value in self.constants:
            is_match &= relation.arguments[j] == value
        subject_nodes = (
            observation_nodes
            if self.subject_index == NO_ARGUMENT
            else relation.arguments[self.subject_index]
        )
        return np.flatnonzero(is_match), subject_nodes[is_match]

    def find_targets(self, objects: ObjectGraph) -> tuple[np.ndarray, np.ndarray]:
        """Return the subject node and the argument at `target_index` of each matching fact."""
        fact_indices, subject_nodes = self.find_facts(objects)
        targets = objects.relations[self.predicate].arguments[self.target_index]
        return subject_nodes, targets[fact_indices]


def find_satisfying_nodes(steps: tuple[PatternAtom, ...], objects: ObjectGraph) -> np.ndarray:
    """Return a mask of the nodes that satisfy all `steps`."""
    is_satisfied = np.ones(len(objects.observation_indices), bool)
    for step in steps:
        if step.children:
            subject_nodes, targets = step.find_targets(objects)
            subject_nodes = subject_nodes[find_satisfying_nodes(step.children, objects)[targets]]
        else:
            subject_nodes = step.find_facts(objects)[1]
        is_satisfied &= np.bincount(subject_nodes, minlength=len(is_satisfied)) > 0
    return is_satisfied


def iter_variables() -> Iterator[Var]:
    return map(make_letter_variable, count())


def iter_atoms(
    steps: tuple[PatternAtom, ...], subject: Term, new_variables: Iterator[Var]
) -> Iterator[Atom]:
    """Yield the atoms of `steps` about `subject`, with other variables from `new_variables`."""
    for step in steps:
        target = next(new_variables) if step.target_index != NO_ARGUMENT else subject
        args: dict[int, Term] = {
            step.subject_index: subject,
            step.target_index: target,
            **dict(step.constants),
        }
        args |= dict.fromkeys(step.observation_indices, OBSERVATION_VARIABLE)
        name, arity = step.predicate
        yield Atom(
            name,
            tuple(args.get(j, Var(f"_#{next(_anonymous_variable_ids)}")) for j in range(arity)),
        )
        yield from iter_atoms(step.children, target, new_variables)


def iter_name_words(steps: tuple[PatternAtom, ...]) -> Iterator[str]:
    """Yield the predicate names and constants in `steps`, from which a column name is built."""
    for step in steps:
        if set(range(step.subject_index)) - {*step.observation_indices, *dict(step.constants)}:
            yield "in"  # the object is not the atom's subject
        yield step.predicate[0].removeprefix("has_")
        yield from (str(value).replace("-", "minus_") for _, value in step.constants)
        yield from iter_name_words(step.children)


def count_atoms(steps: tuple[PatternAtom, ...]) -> int:
    """Return the number of atoms in `steps`, including nested ones."""
    return sum(1 + count_atoms(step.children) for step in steps)
