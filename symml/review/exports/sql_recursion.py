"""Recursive predicates as recursive common table expressions, which allow one self-reference."""

from collections.abc import Mapping

from symml.logic.clauses import Atom, Clause, Compare
from symml.logic.terms import Var
from symml.logic.unification import match
from symml.review.definitions import iter_atoms
from symml.review.exports.code_generator import CodeBranch
from symml.review.exports.sql_expressions import format_disjunction
from symml.review.exports.sql_select import (
    JoinCondition,
    Selection,
    format_select,
    format_union,
    list_column_names,
    list_conditions,
    list_scans,
)


def linearize_transitivity(clauses: list[Clause]) -> list[Clause]:
    """Replace `p(X, Z) :- p(X, Y), p(Y, Z).` by a linear step for each of the other `clauses`."""
    if not clauses:
        return clauses
    name = clauses[0].head.name
    x, y, z = map(Var, ("#x", "#y", "#z"))
    first, second, head = Atom(name, (x, y)), Atom(name, (y, z)), Atom(name, (x, z))
    patterns = (head, first, second), (head, second, first)
    base_clauses = [
        clause
        for clause in clauses
        if not any(_is_variant(pattern, (clause.head, *clause.body)) for pattern in patterns)
    ]
    callees = (atom.predicate for clause in base_clauses for atom in iter_atoms(clause.body))
    if len(base_clauses) == len(clauses) or head.predicate in callees:
        return clauses
    step_clauses = []
    for base_clause in base_clauses:
        start, end = base_clause.head.args
        body = first, Compare("=", y, start), *base_clause.body
        step_clauses.append(Clause(Atom(name, (x, end)), body))
    return [*base_clauses, *step_clauses]


def _is_variant(left: object, right: object) -> bool:
    return match(left, right) is not None and match(right, left) is not None


def format_recursive_step(
    selections: list[Selection], name: str, alias: str, arities: Mapping[str, int]
) -> str:
    """Return the recursive `selections` as one SELECT that scans the relation `name` once.

    Each selection scans it as `alias`. Each gets a number, and its other relations, whose `arities`
    are given by name, are joined only to the rows with that number.
    """
    if len(selections) == 1:
        return format_select(*selections[0])
    joins, alternatives, arms_by_selection = [], [], []
    for number, (values, branch) in enumerate(selections, 1):
        branch_joins, conditions = _build_outer_joins(branch, alias, f"c.n = {number}", arities)
        joins += branch_joins
        alternatives.append(" AND ".join(conditions))
        arms_by_selection.append([f"WHEN {number} THEN {value}" for value in values])
    columns = [f"CASE c.n {' '.join(arms)} END" for arms in zip(*arms_by_selection, strict=True)]
    numbers = format_union([f"SELECT {n} AS n" for n in range(1, len(selections) + 1)])
    source = " ".join([f"{name} AS {alias} CROSS JOIN ({numbers}) AS c", *joins])
    return (
        f"SELECT {', '.join(columns) or 1} FROM {source} WHERE {format_disjunction(alternatives)}"
    )


def _build_outer_joins(
    branch: CodeBranch, recursive_alias: str, selector: str, arities: Mapping[str, int]
) -> tuple[list[str], list[str]]:
    """Return a LEFT JOIN for each other relation of `branch`, and the conditions on a result row.

    `selector` is the condition that holds on the rows of this branch.
    """
    conditions = list_conditions(branch)
    equalities = [condition for condition in conditions if isinstance(condition, JoinCondition)]
    joins, match_tests = [], []
    joined_aliases = {recursive_alias}
    for name, alias in list_scans(branch):
        if alias == recursive_alias:
            continue
        joined_aliases.add(alias)
        join_conditions = [
            equality
            for equality in equalities
            if alias in equality.aliases and equality.aliases <= joined_aliases
        ]
        joins.append(f"LEFT JOIN {name} AS {alias} ON {' AND '.join([selector, *join_conditions])}")
        column_names = list_column_names(arities[name])
        match_tests.append(
            format_disjunction([f"{alias}.{column} IS NOT NULL" for column in column_names])
        )
    return joins, [selector, *match_tests, *conditions]
