"""First-order observations as graphs of anonymous objects and their relations."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symml.errors import DataError
from symml.logic.clauses import Atom, Clause, Predicate
from symml.logic.program import Observation
from symml.logic.subsumption import make_letter_variable
from symml.logic.terms import Term, Var

THIS, OBJECT, NUMBER, VALUE = "this", "object", "number", "value"
MIN_IDENTIFIER_COUNT = 10
# The fraction of an argument's values that must be known objects for it to have the OBJECT role.
MIN_SYMBOL_OBJECT_FRACTION = 0.1
MIN_INTEGER_OBJECT_FRACTION = 0.9  # small integers often equal object identifiers by chance

type ArgumentRoles = dict[Predicate, tuple[str, ...]]
"""The role of each argument of each predicate: THIS (the observation), OBJECT, NUMBER or VALUE."""

type ArgumentColumn = list[tuple[int, Term]]
"""One argument of a predicate: an (observation index, term) pair for each fact."""


def infer_roles(observations: Sequence[Observation]) -> ArgumentRoles:
    """Return the role of each argument. Object names are arbitrary; values are compared.

    A fact's subject is its first argument other than the observation. A subject is an object if
    the fact is unary (`short(c1)`), or if further arguments follow and it also occurs elsewhere.
    Any other argument holds objects if it refers to such subjects, or if all its terms are unique.
    """
    columns = _build_argument_columns(observations)
    columns_by_position = {
        (predicate, j): column
        for predicate, predicate_columns in columns.items()
        for j, column in enumerate(predicate_columns)
    }
    observation_terms = set(enumerate(observation.name for observation in observations))
    this_positions = {
        position
        for position, column in columns_by_position.items()
        if observation_terms.issuperset(column)
    }
    mention_counts = Counter(
        cell
        for position in columns_by_position.keys() - this_positions
        for cell in set(columns_by_position[position])
    )
    subject_positions = set()
    for predicate, predicate_columns in columns.items():
        j = next(
            (j for j in range(len(predicate_columns)) if (predicate, j) not in this_positions),
            len(predicate_columns),
        )
        is_described = j + 1 < len(predicate_columns) and any(
            mention_counts[cell] > 1 for cell in predicate_columns[j]
        )
        is_unary = (j, len(predicate_columns)) == (0, 1)
        if (is_described or is_unary) and float not in _collect_term_types(predicate_columns[j]):
            subject_positions.add((predicate, j))
    object_cells = {
        cell for position in subject_positions for cell in columns_by_position[position]
    }
    object_cells |= {cell for cell in observation_terms if isinstance(cell[1], str)}
    fixed_roles = dict.fromkeys(subject_positions, OBJECT) | dict.fromkeys(this_positions, THIS)
    return {
        predicate: tuple(
            fixed_roles.get((predicate, j)) or _infer_role(argument_column, object_cells)
            for j, argument_column in enumerate(predicate_columns)
        )
        for predicate, predicate_columns in sorted(columns.items())
    }


def as_clauses(observations: Sequence[Observation], head: str = "example") -> list[Clause]:
    """Convert observations to clauses in which variables replace the object names.

    Parameters
    ----------
    observations : sequence of Observation
        The first-order observations.
    head : str, default="example"
        The predicate name of each clause's head.

    Returns
    -------
    list of Clause
        One clause `head(This) :- facts` for each observation.

    Examples
    --------
    >>> from symml.logic.parser import parse_program
    >>> program = parse_program("observation t { car(t, c), short(c) }.")
    >>> print(*as_clauses(program.find(Observation)))
    example(This) :- car(This, A), short(A).
    """
    roles = infer_roles(observations)

    def lift_fact(fact: Atom, variables: dict[Term, Var]) -> Atom:
        args = [
            variables.setdefault(term, make_letter_variable(len(variables) - 1))
            if role in (THIS, OBJECT)
            else term
            for role, term in zip(roles[fact.predicate], fact.args, strict=True)
        ]
        return Atom(fact.name, tuple(args))

    clauses = []
    for observation in observations:
        variables: dict[Term, Var] = {observation.name: Var("This")}
        body = tuple(lift_fact(fact, variables) for fact in observation.facts)
        clauses.append(Clause(Atom(head, (Var("This"),)), body))
    return clauses


def _infer_role(column: ArgumentColumn, object_cells: set[tuple[int, Term]]) -> str:
    term_types, distinct_cells = _collect_term_types(column), set(column)
    object_fraction = len(distinct_cells & object_cells) / len(distinct_cells)
    if term_types <= {int, float}:
        is_object = object_fraction > MIN_INTEGER_OBJECT_FRACTION and float not in term_types
        return OBJECT if is_object else NUMBER
    distinct_term_count = len({term for _, term in distinct_cells})
    is_identifier = MIN_IDENTIFIER_COUNT <= distinct_term_count == len(distinct_cells)
    return OBJECT if object_fraction > MIN_SYMBOL_OBJECT_FRACTION or is_identifier else VALUE


def _collect_term_types(column: ArgumentColumn) -> set[type]:
    return {type(term) for _, term in column}


def _build_argument_columns(
    observations: Sequence[Observation],
) -> dict[Predicate, list[ArgumentColumn]]:
    return {
        predicate: [list(zip(observation_indices, terms, strict=True)) for terms in arguments]
        for predicate, (observation_indices, *arguments) in _group_by_predicate(
            observations
        ).items()
    }


def _group_by_predicate(
    observations: Sequence[Observation],
) -> dict[Predicate, list[tuple[Any, ...]]]:
    """Return each predicate's distinct facts as columns: observation indices, then arguments."""
    rows: dict[Predicate, dict[tuple[Term, ...], None]] = defaultdict(dict)
    for observation_index, observation in enumerate(observations):
        if not isinstance(observation, Observation):
            message = f"expected first-order observations, got {type(observation).__name__}"
            raise DataError(message, fix="write each as `observation NAME { ... }.`")
        for fact in observation.facts:
            rows[fact.name, len(fact.args)][observation_index, *fact.args] = None
    return {predicate: list(zip(*facts, strict=True)) for predicate, facts in rows.items()}


@dataclass(frozen=True, eq=False)
class NodeRelation:
    """One predicate's facts. An argument holds nodes, floats or terms, according to its role."""

    observation_indices: np.ndarray
    arguments: tuple[np.ndarray, ...]


class ObjectGraph:
    """The objects of many observations as numbered nodes, and the facts about them.

    The nodes of observation i start at `node_offsets[i]`: the observation, its objects, and one
    unused node. Facts of a predicate that is not in `roles` are ignored.
    """

    def __init__(self, observations: Sequence[Observation], roles: ArgumentRoles) -> None:
        self.observations, self.roles = observations, roles
        self._node_indices: list[dict[Term, int]] = [
            {observation.name: 0} for observation in observations
        ]
        facts = _group_by_predicate(observations)
        self.relations = {
            predicate: self._build_relation(
                predicate, facts.get(predicate) or [()] * (predicate[1] + 1)
            )
            for predicate in roles
        }
        node_counts = [len(node_indices) + 1 for node_indices in self._node_indices]
        self.node_offsets = np.cumsum([0, *node_counts])
        self.observation_indices = np.repeat(np.arange(len(node_counts)), node_counts)
        for predicate, relation in self.relations.items():
            for j in self.find_argument_indices(predicate, THIS, OBJECT):
                relation.arguments[j][:] += self.node_offsets[relation.observation_indices]

    def find_argument_indices(self, predicate: Predicate, *roles: str) -> list[int]:
        """Return the indices of the arguments of `predicate` that have one of `roles`."""
        return [j for j, role in enumerate(self.roles[predicate]) if role in roles]

    def _build_relation(self, predicate: Predicate, columns: list[tuple[Any, ...]]) -> NodeRelation:
        observation_indices, *arguments = columns
        role_columns = zip(self.roles[predicate], arguments, strict=True)
        arrays = (
            self._encode_argument(predicate, role, zip(observation_indices, column, strict=True))
            for role, column in role_columns
        )
        return NodeRelation(np.array(observation_indices, np.intp), tuple(arrays))

    def _encode_argument(
        self, predicate: Predicate, role: str, cells: Iterable[tuple[int, Term]]
    ) -> np.ndarray:
        if role == VALUE:
            return np.fromiter((term for _, term in cells), object)
        if role == NUMBER:
            return np.array([self._validate_number(predicate, *cell) for cell in cells], float)
        node_indices = self._node_indices
        return np.array(
            [node_indices[i].setdefault(term, len(node_indices[i])) for i, term in cells], np.intp
        )

    def _validate_number(self, predicate: Predicate, observation_index: int, term: Term) -> float:
        if isinstance(term, int | float) and abs(term) < 1e308:
            return term
        observation = self.observations[observation_index]
        message = f"{predicate[0]} needs a finite number, but {observation.name} has {term}"
        raise DataError(message, observation.span, "leave out a fact whose value is not known")
