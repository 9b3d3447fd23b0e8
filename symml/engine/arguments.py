"""Validation and conversion of the arguments of `KnowledgeBase`'s methods."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from symml.engine.column_encoding import build_fact_table
from symml.engine.fact_import import FactRows, extract_columns
from symml.errors import DataError, QueryError
from symml.logic.clauses import Literal
from symml.logic.facts import is_ground_fact
from symml.logic.parser import add_full_stop, parse_goal, parse_program
from symml.logic.program import Facts, FactTable, Observation, Program
from symml.logic.sources import resolve_paths
from symml.logic.syntax.operator_table import OperatorTable

type GoalLike = str | Literal | Sequence[Literal]


def to_literals(goal: GoalLike, operators: OperatorTable | None = None) -> tuple[Literal, ...]:
    if isinstance(goal, str):
        return parse_goal(goal, operators)
    literals = (goal,) if isinstance(goal, Literal) else goal
    if isinstance(literals, Sequence) and all(isinstance(part, Literal) for part in literals):
        return tuple(literals)
    raise QueryError(f"{goal!r} is not a goal", fix='write it as text, such as "parent(ann, X)"')


def to_observation_list(observations: Observation | Iterable[Observation]) -> list[Observation]:
    observation_list = (
        [observations] if isinstance(observations, Observation | str) else list(observations)
    )
    for observation in observation_list:
        if not isinstance(observation, Observation):
            fix = "read one with parse_observation"
            raise DataError(f"{observation!r} is not an Observation", fix=fix)
    return observation_list


def to_program(statements: str | Program, operators: OperatorTable | None = None) -> Program:
    """Parse `statements` if it is text. The final full stop is optional."""
    if isinstance(statements, Program):
        return statements
    if not isinstance(statements, str):
        raise DataError(
            f"{statements!r} is not a statement", fix='write it as text, such as "p(a)."'
        )
    return resolve_paths(parse_program(add_full_stop(statements), operators=operators), Path())


def is_fact_statement(statement: object) -> bool:
    return isinstance(statement, Facts) or is_ground_fact(statement)


def to_fact_table(name: str, rows: FactRows) -> FactTable | None:
    if not isinstance(name, str) or not name:
        fix = 'pass the name as a string, such as "edge"'
        raise DataError(f"{name!r} cannot name a predicate", fix=fix)
    columns = extract_columns(rows)
    return build_fact_table(name, columns) if columns else None
