"""The SELECT statement for a branch of a rule body, with its columns and joins."""

from collections.abc import Mapping, Sequence
from typing import Self

from symml.review.exports.code_generator import CodeBranch
from symml.review.exports.sql_expressions import join_in_groups

UNION = "\n    UNION "
type Selection = tuple[list[str], CodeBranch]
"""The expressions to select, and the branch that supplies their tables and conditions."""


class RelationColumn(str):
    """The SQL for a column of the relation that is scanned as `alias`."""

    alias: str

    def __new__(cls, alias: str, column_name: str) -> Self:
        column = super().__new__(cls, f"{alias}.{column_name}")
        column.alias = alias
        return column


class JoinCondition(str):
    """The SQL for the equality of two columns, of the relations scanned as `aliases`."""

    aliases: frozenset[str]

    def __new__(cls, left: RelationColumn, right: RelationColumn) -> Self:
        condition = super().__new__(cls, f"{left} = {right}")
        condition.aliases = frozenset([left.alias, right.alias])
        return condition


def list_column_names(arity: int) -> list[str]:
    """Return a relation's column names. A proposition has one column, which holds 1."""
    return [f"a{number}" for number in range(1, max(arity, 1) + 1)]


def list_scans(branch: CodeBranch) -> list[tuple[str, str]]:
    """Return the name and alias of each relation that `branch` scans."""
    return [(name, alias) for name, alias in branch.steps if name]


def list_conditions(branch: CodeBranch) -> list[str]:
    """Return the distinct conditions of `branch`, in order."""
    return list(dict.fromkeys(condition for name, condition in branch.steps if not name))


def format_select(values: Sequence[str], branch: CodeBranch, distinct: bool = False) -> str:
    """Return the query that selects `values` for each solution of `branch`."""
    clauses = ["SELECT DISTINCT" if distinct else "SELECT", ", ".join(values) or "1"]
    if scans := list_scans(branch):
        clauses += ["FROM", ", ".join(f"{name} AS {alias}" for name, alias in scans)]
    if conditions := list_conditions(branch):
        clauses += ["WHERE", join_in_groups(" AND ", conditions)]
    return " ".join(clauses)


def format_outputs(expressions_by_alias: Mapping[str, str], source: str) -> str:
    """Return the query that adds columns to the table expression `source`, whose alias is `t`."""
    columns = (
        f",\n  {expression} AS {alias}" for alias, expression in expressions_by_alias.items()
    )
    return f"SELECT t.*{''.join(columns)}\nFROM {source} AS t\n"


def format_union(queries: Sequence[str]) -> str:
    return join_in_groups(UNION, queries, "SELECT * FROM ({}) AS u")


def format_case(conditions: Sequence[str], results: Sequence[str]) -> str:
    """Return the result of the first condition that holds. The last result is the default."""
    pairs = zip(conditions, results, strict=False)
    arms = "".join(f"    WHEN {condition}\n      THEN {result}\n" for condition, result in pairs)
    return f"CASE\n{arms}    ELSE {results[-1]}\n  END" if arms else results[-1]
