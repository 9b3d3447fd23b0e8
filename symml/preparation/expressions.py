"""Compilation of a formula such as `bmi = weight / height ** 2` to clauses, and its evaluation."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from symml.data.table import Table
from symml.engine.arithmetic import EvaluationError, apply_to_arrays
from symml.engine.symbol_table import MAX_EXACT_INTEGER
from symml.errors import LanguageError
from symml.logic.blocks.conditions import CANONICAL_EQUALITY_OPERATORS, ORDER_OPERATORS
from symml.logic.clauses import Atom, Clause, Compare, Literal, Not, Or
from symml.logic.operators import COMPARISONS, CONSTANTS, find_operator
from symml.logic.ordinals import build_comparison
from symml.logic.schema import CATEGORY, NUMBER, Attribute, format_category
from symml.logic.terms import Struct, Term, Var, fold_term
from symml.logic.unification import map_leaves

ROW, VALUE = Var("Row"), Var("Value")
COMPARISON_OPERATORS = ("=", "!=", "<", "<=", ">", ">=")


def build_formula_clauses(
    name: str, formula: Term, find_attribute: Callable[[str], Attribute]
) -> list[Clause]:
    """Build the clauses that define the column `name` as `formula`.

    The clauses fail where the formula is undefined, as in a division by zero. `find_attribute`
    returns the attribute for a name, or raises ValueError if there is none.

    >>> formula = Struct("/", ("age", 2))
    >>> print(*build_formula_clauses("half", formula, lambda name: Attribute(name, "number")))
    half(Row, Value) :- age(Row, Age), Value is Age / 2.
    """
    columns: dict[Term, Attribute] = {}

    def bind_leaf(leaf: Term) -> Term:
        if isinstance(leaf, int | float):
            return leaf
        try:
            attribute = find_attribute(leaf.name if isinstance(leaf, Var | Struct) else leaf)
        except ValueError:
            if isinstance(leaf, str) and leaf in CONSTANTS:
                return CONSTANTS[leaf]  # as a name, it could not stand alone in a comparison
            raise
        variable = Var(attribute.name.capitalize())
        is_valid_name = variable not in (ROW, VALUE) and variable.name[0].isascii()
        variable = variable if is_valid_name else Var(f"V_{attribute.name}")
        while columns.setdefault(variable, attribute) != attribute:
            variable = Var(f"{variable.name}_")
        return variable

    cases, expressions = _build_cases(formula, bind_leaf, columns)
    if not columns:
        raise LanguageError(f"the formula for {name} uses no column")
    body = [Atom(attribute.name, (ROW, variable)) for variable, attribute in columns.items()]
    guards = [*_iter_domain_guards(expression) for expression in expressions]
    return [
        Clause(Atom(name, (ROW, value)), (*body, *guards, final_goal))
        for value, final_goal in cases
    ]


def _build_cases(
    formula: Term, bind_leaf: Callable[[Term], Term], columns: Mapping[Term, Attribute]
) -> tuple[list[tuple[Term, Literal]], list[Term]]:
    """Return the value and final goal of each clause, and the expressions that they evaluate."""
    op = (
        CANONICAL_EQUALITY_OPERATORS.get(formula.name, formula.name)
        if isinstance(formula, Struct)
        else ""
    )
    if isinstance(formula, Struct) and op in COMPARISON_OPERATORS and len(formula.args) == 2:
        left = map_leaves(formula.args[0], bind_leaf)
        if (column := columns.get(left)) and column.levels and op in ORDER_OPERATORS:
            membership = _build_level_comparison(op, left, formula.args[1], column)
            return [("true", membership), ("false", Not((membership,)))], []
        test = _build_comparison(op, left, formula.args[1], column, bind_leaf)
        return [("true", test), ("false", Not((test,)))], [test.left, test.right]
    value = map_leaves(formula, bind_leaf)
    return [(VALUE, Compare("=" if isinstance(value, Var) else "is", VALUE, value))], [value]


def _build_comparison(
    op: str, left: Term, right: Term, column: Attribute | None, bind_leaf: Callable[[Term], Term]
) -> Compare:
    """Build a comparison. Opposite a category or date, a name that is not a column is a value."""
    if column is None or column.kind == NUMBER:
        return Compare({"=": "=:=", "!=": "=\\="}.get(op, op), left, map_leaves(right, bind_leaf))
    text = right.name if isinstance(right, Var) else format_category(right)
    try:
        return Compare(op, left, text if text in column.categories else bind_leaf(text))
    except ValueError:
        return Compare(op, left, text if column.kind == CATEGORY else right)


def _build_level_comparison(op: str, left: Term, right: Term, column: Attribute) -> Or:
    """Return an ordinal's comparison as alternatives, since clauses compare symbols as text."""
    level = right.name if isinstance(right, Var) else format_category(right)
    if level not in column.levels:
        fix = f"choose from {', '.join(column.levels[:20])}"
        raise LanguageError(f"{level} is not a level of {column.column}", fix=fix)
    levels = build_comparison(column, op, level).values
    return Or(tuple((Compare("=", left, category),) for category in levels))


def _iter_domain_guards(term: Term) -> Iterator[Compare | Not]:
    """Yield the conditions under which the expression `term` is defined, innermost first."""
    if isinstance(term, Struct) and term.args:
        for operand in term.args:
            yield from _iter_domain_guards(operand)
        if (operator := find_operator(term)) and operator.domain_guards:
            yield from operator.domain_guards(*term.args)


def evaluate_formula(clause: Clause, table: Table) -> np.ndarray | None:
    """Evaluate the first `clause` of a formula on `table`: numbers, or 1 and 0 for true and false.

    Return None if the engine must evaluate it instead: for a non-numeric column, an evaluation
    error, or a number too large for a float to represent exactly.
    """
    pairs = zip(table.attributes, table.values.T, strict=True)
    numeric_columns = {
        attribute.name: column for attribute, column in pairs if attribute.kind == NUMBER
    }
    atoms = [literal for literal in clause.body if isinstance(literal, Atom)]
    if any(atom.name not in numeric_columns for atom in atoms):
        return None
    columns = {atom.args[1]: numeric_columns[atom.name] for atom in atoms}
    row_indices = np.flatnonzero(~np.any([np.isnan(column) for column in columns.values()], axis=0))
    *guards, final_goal = (literal for literal in clause.body if isinstance(literal, Compare | Not))
    values = np.full(len(table), np.nan)
    try:
        for guard in guards:
            row_indices = row_indices[
                np.broadcast_to(_evaluate_literal(guard, columns, row_indices), len(row_indices))
            ]
        values[row_indices] = _evaluate_literal(final_goal, columns, row_indices)
    except EvaluationError:
        return None
    return values + 0.0


def _evaluate_literal(
    goal: Literal, columns: Mapping[Term, np.ndarray], row_indices: np.ndarray
) -> np.ndarray:
    """Return the truth of a comparison or negation, or the value of `is`, for `row_indices`."""
    if isinstance(goal, Not):
        outcomes = np.broadcast_arrays(
            *(_evaluate_literal(literal, columns, row_indices) for literal in goal.body)
        )
        return ~np.all(outcomes, axis=0)
    assert isinstance(goal, Compare)
    right = _evaluate_term(goal.right, columns, row_indices)
    if goal.op not in COMPARISONS:
        return right
    return COMPARISONS[goal.op](_evaluate_term(goal.left, columns, row_indices), right)


def _evaluate_term(
    term: Term, columns: Mapping[Term, np.ndarray], row_indices: np.ndarray
) -> np.ndarray:
    """Evaluate `term` for `row_indices`, or raise `EvaluationError` if only the engine can."""

    def read_operand(leaf: Var | str | float) -> np.ndarray | None:
        values = columns[leaf][row_indices] if isinstance(leaf, Var) else leaf
        return np.asarray(values, float) if np.all(np.abs(values) < MAX_EXACT_INTEGER) else None

    if (values := fold_term(term, read_operand, apply_to_arrays)) is None:
        raise EvaluationError
    return values
