"""First-order examples that share background knowledge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from symml.data.table import RowIndex
from symml.data.targets import Target
from symml.errors import DataError
from symml.logic.clauses import Atom, Predicate
from symml.logic.parser import parse_goal, parse_program
from symml.logic.program import Observation, Program, Statement
from symml.logic.schema import CATEGORY, Attribute
from symml.logic.syntax.term_printer import format_term
from symml.logic.terms import Constant, Term, iter_variables
lazy from symml.data.relational.reader import remove_target_leakage

POS: str = "pos"
NEG: str = "neg"


class HasProgram(Protocol):
    """A knowledge base, or a model that is written in the language."""

    @property
    def program(self) -> Program: ...


@dataclass(frozen=True, eq=False, repr=False)
class Examples:
    """First-order examples: ground atoms, rows of a database table, or observations.

    Create them with `Examples.of`. Indexing selects examples and keeps the background.

    Parameters
    ----------
    background : Program
        The facts and rules that describe the examples.
    name : str
        The name of the target predicate.
    rows : sequence of tuple
        The arguments of each example: for a database its key, for an observation its name.
    labels : ndarray of shape (example_count,), default=None
        The class of each example; "pos" or "neg" for atoms.
    source_observations : sequence of Observation, default=()
        The observations, if the examples were built from observations.
    types : mapping, default={}
        For a database, the argument types of each `(name, arity)` predicate.
    directives : tuple of Statement, default=()
        For a database, the target, keys and aggregates with which a model reads another.

    Examples
    --------
    >>> Examples.of("parent(ann, bob).", pos=["child(bob, ann)"], neg=["child(ann, bob)"])
    <2 examples of child>
    """

    background: Program
    name: str
    rows: Sequence[tuple[Term, ...]]
    labels: np.ndarray | None = None
    source_observations: Sequence[Observation] = ()
    types: Mapping[Predicate, tuple[str, ...]] = field(default_factory=dict)
    directives: tuple[Statement, ...] = ()

    @classmethod
    def of(
        cls,
        background: str | Program | HasProgram,
        pos: Sequence[str | Atom],
        neg: Sequence[str | Atom] = (),
    ) -> Examples:
        """Build examples from background knowledge and true and false atoms.

        Parameters
        ----------
        background : str, Program or KnowledgeBase
            The background knowledge. Clauses that would leak the target are removed.
        pos : sequence of str or Atom
            The positive examples, as ground atoms.
        neg : sequence of str or Atom, default=()
            The negative examples.

        Returns
        -------
        Examples
            The positive examples followed by the negative ones.

        Raises
        ------
        DataError
            Unless there is at least one example and all are ground atoms of one predicate.

        Examples
        --------
        >>> Examples.of("parent(ann, bob).", pos=["child(bob, ann)"]).rows
        [('bob', 'ann')]
        """
        if isinstance(background, str):
            background = parse_program(background)
        program = background if isinstance(background, Program) else background.program
        atoms = [_parse_ground_atom(example) for example in (*pos, *neg)]
        if len({atom.predicate for atom in atoms}) != 1:
            raise DataError("the examples must all be of one predicate, and there must be some")
        labels = np.array([POS] * len(pos) + [NEG] * len(neg), object)
        rows = [atom.args for atom in atoms]
        examples = cls(program, atoms[0].name, rows, labels)
        return remove_target_leakage(examples)

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<{len(self)} examples of {self.name}>"

    def __getitem__(self, selection: RowIndex) -> Examples:
        """Return the examples selected by an index, a slice, a mask or an index array."""
        indices = np.atleast_1d(np.arange(len(self))[selection]).tolist()
        return replace(
            self,
            rows=[self.rows[i] for i in indices],
            labels=None if self.labels is None else self.labels[indices],
            source_observations=[self.source_observations[i] for i in indices]
            if self.source_observations
            else (),
        )

    @property
    def predicate(self) -> Predicate:
        """The name and arity of the target predicate."""
        return self.name, len(self.rows[0])

    @property
    def has_boolean_labels(self) -> bool:
        """Whether the examples are true or false atoms, rather than objects with a class."""
        return not self.source_observations and not self.directives

    @property
    def target(self) -> Target | None:
        """The labels, as `y`."""
        return None if self.labels is None else Target(Attribute(self.name, CATEGORY), self.labels)

    def list_ids(self) -> list[str]:
        """Return the display name of each example.

        Returns
        -------
        list of str
            The text of each atom, the key of each row, or the name of each observation.
        """
        if self.has_boolean_labels:
            return [str(Atom(self.name, row)) for row in self.rows]
        return [str(key) for (key,) in self.rows]

    def to_observations(self) -> list[Observation]:
        """Convert the examples to observations, to be evaluated together with `background`.

        Returns
        -------
        list of Observation
            A unary example is named by its argument. Any other has facts `argument1(this, A)`,
            `argument2(this, B)` and so on.
        """
        if self.source_observations:
            return list(self.source_observations)
        labels = [None] * len(self) if self.labels is None else self.labels.tolist()
        return [
            self._build_observation(*labelled_row)
            for labelled_row in zip(self.rows, labels, strict=True)
        ]

    def _build_observation(self, row: tuple[Term, ...], label: Constant | None) -> Observation:
        if len(row) == 1 and isinstance(row[0], str | int | float):
            return Observation(row[0], (), label)
        name = f"{self.name}({', '.join(map(format_term, row))})"
        facts = (Atom(f"argument{k}", (name, term)) for k, term in enumerate(row, 1))
        return Observation(name, tuple(facts), label)


def _parse_ground_atom(example: str | Atom) -> Atom:
    atom, *extra_goals = parse_goal(example) if isinstance(example, str) else (example,)
    if (
        extra_goals
        or not isinstance(atom, Atom)
        or not atom.args
        or any(iter_variables(*atom.args))
    ):
        raise DataError(f"{example} cannot be an example", fix="give one atom with no variables")
    return atom
