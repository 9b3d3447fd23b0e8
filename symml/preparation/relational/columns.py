"""One column of a propositionalized table: its values, and the goal that defines it."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import fsum

import numpy as np

from symml.data.objects import ObjectGraph
from symml.logic.classifiers import Test
from symml.logic.clauses import Aggregate, Atom, Compare, Literal, Not
from symml.logic.terms import Term, Var
from symml.preparation.relational.patterns import (
    NO_ARGUMENT,
    PatternAtom,
    find_satisfying_nodes,
    iter_atoms,
    iter_name_words,
)

EXTREMUM_FUNCTIONS = {"min": np.fmin, "max": np.fmax}


@dataclass(frozen=True)
class AggregateFeature:
    """An aggregate over the objects that satisfy `steps`.

    `function` is `count`, or the `min`, `max` or `mean` of the number that the last step reads.
    """

    function: str
    steps: tuple[PatternAtom, ...]

    @property
    def name(self) -> str:
        *_, last = self.steps
        if self.function == "count":
            return "_".join(["n", *iter_name_words(self.steps)])
        words = [self.function, *iter_name_words((last,))]
        if last.predicate[1] > 2:
            words.append(f"arg{last.target_index + 1}")
        if len(self.steps) > 1:
            words += ["of", *iter_name_words(self.steps[:-1])]
        return "_".join(words)

    def compute_values(self, objects: ObjectGraph) -> np.ndarray:
        """Return the value for each observation. The min, max or mean of no objects is NaN."""
        observation_count = len(objects.observations)
        if self.function == "count":
            return np.bincount(
                objects.observation_indices[find_satisfying_nodes(self.steps, objects)],
                minlength=observation_count,
            )
        nodes, numbers = self.steps[-1].find_targets(objects)
        is_selected = find_satisfying_nodes(self.steps[:-1], objects)[nodes]
        nodes, numbers = nodes[is_selected], numbers[is_selected]
        if self.function == "mean":
            return _compute_means(nodes, numbers, objects)
        extrema = np.full(observation_count, np.nan)
        EXTREMUM_FUNCTIONS[self.function].at(extrema, objects.observation_indices[nodes], numbers)
        return extrema

    def build_body(self, new_variables: Iterator[Var]) -> tuple[tuple[Term, ...], tuple[Atom, ...]]:
        """Return the terms that the aggregate ranges over, and its atoms."""
        subject: Term = 1 if self.steps[0].subject_index == NO_ARGUMENT else next(new_variables)
        body = tuple(iter_atoms(self.steps, subject, new_variables))
        if self.function == "count":
            return (subject,), body
        number = body[-1].args[self.steps[-1].target_index]
        return ((number,) if subject == 1 else (number, subject)), body

    def build_aggregate(self, result: Var, new_variables: Iterator[Var]) -> Aggregate:
        """Build the aggregate that binds `result` to the value for the observation `This`."""
        return Aggregate(result, self.function, *self.build_body(new_variables))

    def build_test_goals(self, test: Test, new_variables: Iterator[Var]) -> tuple[Literal, ...]:
        """Build goals equivalent to `test`, which is a bound on this column or `missing`."""
        if test.op == "missing":
            return (Not(self.build_body(new_variables)[1]),)
        op, [bound] = test.op, test.values
        if self.function == "count":
            op, bound = (">=", int(bound) + 1) if op == ">" else (op, int(bound))
            if (op, bound) in ((">=", 1), ("<=", 0)):
                body = self.build_body(new_variables)[1]
                return body if bound else (Not(body),)
        result = next(new_variables)
        return self.build_aggregate(result, new_variables), Compare(op, result, bound)


def _compute_means(nodes: np.ndarray, numbers: np.ndarray, objects: ObjectGraph) -> np.ndarray:
    """Return each observation's mean over distinct (object, number) pairs, as the engine does."""
    groups: list[list[float]] = [[] for _ in objects.observations]
    triples = zip(
        objects.observation_indices[nodes].tolist(), nodes.tolist(), numbers.tolist(), strict=True
    )
    for observation_index, _, number in set(triples):
        groups[observation_index].append(number)
    return np.array([fsum(group) / len(group) if group else np.nan for group in groups])
